//! The pipeline.

use std::fmt;
use std::sync::{Arc, LazyLock};

use smallvec::SmallVec;

use super::cache::Cache;
use super::complex::ComplexSignature;
use super::fused::Fused;
use super::procedure::Compiled;
use super::{Backend, Kernel, Options};
use crate::backend::{Imports, Target};
use crate::base::arguments::{Found, Input, Output};
use crate::base::error::{Result, bail, error};
use crate::base::tensor::Tensor;
use crate::base::threads::{DefaultFloatMode, with_room};
use crate::cinn::registry::{KernelRegistry, OpRegistry, RuntimeSymbols};
use crate::front::builder::{Builder, Dim, Expr, Registries};
use crate::front::ops;
use crate::front::trace::{self, ExpressionParam};
use crate::ir::graph::Graph;
use crate::passes::cut;
use crate::passes::fuse;
use crate::passes::lower;
use crate::passes::lower::Program;
use crate::passes::simplify;
use crate::passes::sweep;
use crate::runtime::{self, Executable};

/// Compiles kernels with one set of options and registries: the global ones, unless it is given its own.
///
/// ```
/// use cinn_jit::{Compiler, Options, inputs};
///
/// let compiler = Compiler::new().with_options(Options::default().threads(1));
/// let kernel = compiler.compile("def scale(x: f32[n], by: f32): return x * by")?;
/// let outputs = kernel.call(&inputs![&[1f32, 2.0], 10f32])?;
/// assert_eq!(outputs[0].as_slice::<f32>()?, [10.0, 20.0]);
/// # Ok::<(), cinn_jit::Error>(())
/// ```
#[derive(Clone)]
pub struct Compiler {
    options: Options,
    registries: Registries,
    /// Clones share it, until one is given other options or registries.
    cache: Arc<Cache>,
    /// Whether a kernel gets its code only when it is called. The layouts that a run will get cannot be guessed.
    is_lazy: bool,
}

impl Compiler {
    /// A graph that is not straight is a procedure, each of whose runs comes here again. Complex values become pairs of reals.
    pub(crate) fn pipeline(&self, mut written: Graph) -> Result<Kernel> {
        let Options { threads, isa, backend, .. } = self.options;
        if !isa.is_available() {
            bail!(Option, "option `isa` is {isa}, which this CPU or this build does not have");
        }
        written.forget_unused_measures();
        let composite = match written.composite() {
            None if !written.is_straight() => Some(Arc::new(cut::cut(&written)?)),
            traced => traced,
        };
        let procedure = composite.map(|composite| Compiled::new(self, composite, &written)).transpose()?;
        let complex = written.has_complex().then(|| ComplexSignature::of(&written));
        let written = if complex.is_some() { written.split_complex() } else { written };
        let fused = written.is_straight().then(|| self.fused(written.clone())).transpose()?;
        Ok(Kernel::new(written, (fused, procedure), complex, (backend, threads)))
    }

    /// The stages of a straight graph, in order. The producers of a sweep become a kernel of their own.
    pub(super) fn fused(&self, written: Graph) -> Result<Fused> {
        let Options { isa, backend, fuse, contract, .. } = self.options;
        written.verify()?;
        let mut graph = Box::new(sweep::absorb(simplify::simplify(written), fuse, &|producers| {
            let kernel = self.pipeline(producers)?.with_threads(1);
            Ok(Box::new(move |inputs, outputs| kernel.call_into(inputs, outputs)))
        })?);
        debug_assert!(graph.verify().is_ok(), "simplifying keeps the types");
        let mut fusion = fuse::fuse(&mut graph, fuse);
        let executable = match backend {
            Backend::Interp => None,
            Backend::Jit => {
                let target = Target::host(isa);
                let program = lower::lower(&graph, &mut fusion, target.features(), contract);
                let imports = imports(&graph, &program)?;
                Some(if self.is_lazy {
                    Executable::uncompiled(program, target, imports)
                } else {
                    Executable::new(&graph, program, target, imports)?
                })
            }
        };
        Ok(Fused { graph, fusion, executable })
    }

    /// A compiler with the default options and the global registries.
    pub fn new() -> Self {
        Compiler {
            options: Options::default(),
            registries: Registries::global(),
            cache: Arc::default(),
            is_lazy: false,
        }
    }

    pub(super) fn lazy(&self) -> Self {
        Compiler { is_lazy: true, ..self.clone() }
    }

    /// The same with other options.
    #[must_use]
    pub fn with_options(self, options: Options) -> Self {
        Compiler { options, cache: Arc::default(), ..self }
    }

    /// The same with its own ops.
    #[must_use]
    pub fn with_ops(self, ops: impl Into<Arc<OpRegistry>>) -> Self {
        Compiler { registries: Registries { ops: ops.into(), ..self.registries }, cache: Arc::default(), ..self }
    }

    /// The same with its own symbols.
    #[must_use]
    pub fn with_symbols(self, symbols: impl Into<Arc<RuntimeSymbols>>) -> Self {
        Compiler {
            registries: Registries { symbols: symbols.into(), ..self.registries },
            cache: Arc::default(),
            ..self
        }
    }

    /// The same with its own host kernels.
    #[must_use]
    pub fn with_kernels(self, kernels: impl Into<Arc<KernelRegistry>>) -> Self {
        Compiler {
            registries: Registries { kernels: kernels.into(), ..self.registries },
            cache: Arc::default(),
            ..self
        }
    }

    /// Its options.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Its ops.
    pub fn ops(&self) -> &OpRegistry {
        &self.registries.ops
    }

    /// Its symbols.
    pub fn symbols(&self) -> &RuntimeSymbols {
        &self.registries.symbols
    }

    /// Its host kernels.
    pub fn kernels(&self) -> &KernelRegistry {
        &self.registries.kernels
    }

    /// Compiles the last `def` of `source`. Nothing is cached.
    pub fn compile(&self, source: &str) -> Result<Kernel> {
        let _mode = DefaultFloatMode::enter();
        with_room(|| self.pipeline(trace::parse(source, &self.registries)?))
    }

    /// An empty kernel on this compiler's registries, to fill in from Rust and pass to [`Compiler::build`].
    pub fn builder(&self, name: &str) -> Builder {
        Builder::with_registries(name, &self.registries)
    }

    /// Compiles the kernel that takes the builder's parameters and gives `outputs`.
    pub fn build(&self, builder: &Builder, outputs: &[Expr]) -> Result<Kernel> {
        let _mode = DefaultFloatMode::enter();
        with_room(|| trace::hold_to_formulas(builder).and_then(|()| self.pipeline(builder.finish(outputs)?)))
    }

    /// The kernel for a bare expression, or a tuple of them, typed from `inputs`. A size of 1 broadcasts.
    ///
    /// The 256 that were used last are kept, for all threads. The key is the text, the names, the dtypes, the ranks, which
    /// sizes are 1, which numbers are weak, and the state of the registries.
    pub fn expression(&self, text: &str, inputs: &[(&str, Input<'_>)]) -> Result<Kernel> {
        self.cached(text, inputs, &[])
    }

    /// Evaluates a bare expression into a new tensor.
    pub fn eval(&self, text: &str, inputs: &[(&str, Input<'_>)]) -> Result<Tensor> {
        let mut outputs = self.expression(text, inputs)?.call(&values(inputs))?;
        match outputs.len() {
            1 => Ok(outputs.remove(0)),
            count => bail!(Argument, "the expression gives {count} results; use `Compiler::expression` for several"),
        }
    }

    /// Evaluates a bare expression into the caller's memory. With [`Input::output`], that is an update in place.
    pub fn eval_into<'a>(&self, text: &str, inputs: &[(&str, Input<'_>)], output: impl Into<Output<'a>>) -> Result<()> {
        let mut outputs = [output.into()];
        self.cached(text, inputs, &outputs)?.call_into(&values(inputs), &mut outputs)
    }

    pub(super) fn registries(&self) -> &Registries {
        &self.registries
    }

    /// A kernel that is kept is stale once these have changed.
    #[inline]
    pub(super) fn versions(&self) -> [u64; 3] {
        let Registries { ops, symbols, kernels } = &self.registries;
        [ops.version(), symbols.version(), kernels.version()]
    }

    fn cached(&self, text: &str, inputs: &[(&str, Input<'_>)], outputs: &[Output<'_>]) -> Result<Kernel> {
        let mut key = SmallVec::<[u8; 256]>::new();
        for number in self.versions().into_iter().chain([text.len() as u64]) {
            key.extend_from_slice(&number.to_le_bytes());
        }
        key.extend_from_slice(text.as_bytes());
        for (name, input) in inputs {
            let Found { dtype, shape, .. } = input.resolve(outputs)?;
            let ones = shape.iter().fold(1u16, |ones, &size| ones << 1 | u16::from(size == 1)).to_le_bytes();
            key.extend_from_slice(name.as_bytes());
            // No byte of UTF-8 is 0xff, so it ends the name.
            key.extend_from_slice(&[0xff, dtype as u8, input.is_weak().into(), ones[0], ones[1]]);
        }
        self.cache.get_or_compile(&key, || {
            let _mode = DefaultFloatMode::enter();
            let params = inputs.iter().map(|(name, input)| {
                let Found { dtype, shape, .. } = input.resolve(outputs)?;
                let dim = |(axis, &size): (usize, &usize)| {
                    if size == 1 { Dim::Fixed(1) } else { Dim::Named(format!("{name}.shape[{axis}]")) }
                };
                Ok(ExpressionParam {
                    name,
                    dtype,
                    shape: shape.iter().enumerate().map(dim).collect(),
                    weak: input.is_weak(),
                })
            });
            let params = params.collect::<Result<Vec<_>>>()?;
            with_room(|| self.pipeline(trace::parse_expression(text, &params, &self.registries)?))
        })
    }
}

fn values<'a>(inputs: &[(&str, Input<'a>)]) -> SmallVec<[Input<'a>; 6]> {
    inputs.iter().map(|(_, input)| *input).collect()
}

/// Finds every symbol that `program` imports.
fn imports(graph: &Graph, program: &Program) -> Result<Imports> {
    let mut imports: Imports =
        graph.functions.iter().map(|function| (function.name.to_string(), function.address)).collect();
    for name in runtime::symbols_used(program) {
        if !imports.contains_key(name) {
            imports.insert(name.into(), built_in_symbol(name)?);
        }
    }
    Ok(imports)
}

/// Its address. These have a table that no user can reach.
pub(super) fn built_in_symbol(name: &str) -> Result<usize> {
    static BUILT_IN: LazyLock<RuntimeSymbols> = LazyLock::new(RuntimeSymbols::new);
    if BUILT_IN.lookup(name).is_none() {
        runtime::register_symbols(&BUILT_IN)?;
        ops::register_symbols(&BUILT_IN)?;
    }
    let symbol = BUILT_IN.lookup(name).ok_or_else(|| error!(Internal, "there is no built-in symbol `{name}`"))?;
    Ok(symbol.address().expose_provenance())
}

impl Default for Compiler {
    fn default() -> Self {
        Compiler::new()
    }
}

impl fmt::Debug for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiler").field("options", &self.options).finish_non_exhaustive()
    }
}

static DEFAULT: LazyLock<Compiler> = LazyLock::new(Compiler::new);

/// [`Compiler::compile`], with the default options and the global registries.
pub fn compile(source: &str) -> Result<Kernel> {
    DEFAULT.compile(source)
}

/// [`Compiler::eval`], with the default options and the global registries. [`eval!`](crate::eval!) is shorter, unless
/// the names are known only at run time.
///
/// ```
/// let (a, b) = (vec![1f32, 2.0], vec![3f32, 4.0]);
/// let result = cinn_jit::eval("a * b + 1", &[("a", (&a).into()), ("b", (&b).into())])?;
/// assert_eq!(result.into_vec::<f32>()?, [4.0, 9.0]);
/// # Ok::<(), cinn_jit::Error>(())
/// ```
pub fn eval(text: &str, inputs: &[(&str, Input<'_>)]) -> Result<Tensor> {
    DEFAULT.eval(text, inputs)
}

/// [`Compiler::eval_into`], with the default options and the global registries. [`eval_into!`](crate::eval_into!) is
/// shorter, unless the names are known only at run time.
///
/// ```
/// use cinn_jit::Input;
///
/// let mut x = vec![1f32, 2.0];
/// cinn_jit::eval_into("x * x", &[("x", Input::output(0))], &mut x)?;
/// assert_eq!(x, [1.0, 4.0]);
/// # Ok::<(), cinn_jit::Error>(())
/// ```
pub fn eval_into<'a>(text: &str, inputs: &[(&str, Input<'_>)], output: impl Into<Output<'a>>) -> Result<()> {
    DEFAULT.eval_into(text, inputs, output)
}
