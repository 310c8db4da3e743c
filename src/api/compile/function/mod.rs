//! Functions without types, which are compiled for each kind of call that they get.

mod argument;
mod bound;
mod objects;
mod variant;

use std::fmt;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use smallvec::SmallVec;

pub use self::argument::Argument;
use self::argument::Lent;
pub use self::bound::{BoundCall, OutputLayout};
use self::objects::Objects;
use self::variant::Variant;
use super::{Compiler, Kernel};
use crate::base::arguments::Output;
use crate::base::error::Result;
use crate::base::objects::Object;
use crate::base::source::Source;
use crate::base::tensor::Tensor;
use crate::base::threads::with_room;
use crate::front::trace::{self, Entry, SCOPE};

const MOST_VARIANTS: usize = 256;

/// A `def` that takes its dtypes and ranks from each call, and keeps the kernels that this has needed.
///
/// Sizes and numbers stay open, so a new length or a new value compiles nothing. Only where the text cannot do
/// without the value, as for an axis or a size of 1 that broadcasts, is a kernel specialised on it.
///
/// ```
/// use cinn_jit::{Compiler, Input, TensorView, inputs};
///
/// let total = Compiler::new().function("def total(x, axis=0, scale=1): return scale * x.sum(axis)")?;
/// let x = TensorView::new(&[1f32, 2.0, 3.0, 4.0], &[2, 2])?;
/// assert_eq!(total.call(&inputs![x], &[])?[0].as_slice::<f32>()?, [4.0, 6.0]);
///
/// let keywords = [("axis", Input::weak(1)), ("scale", Input::weak(0.5))];
/// assert_eq!(total.call(&inputs![x], &keywords)?[0].as_slice::<f32>()?, [1.5, 3.5]);
/// assert!(total.explain().contains("specialised on axis = 1\n"));
/// # Ok::<(), cinn_jit::Error>(())
/// ```
#[derive(Clone)]
pub struct Function(Arc<Shared>);

struct Shared {
    compiler: Compiler,
    source: Source,
    entry: Entry,
    params: Vec<String>,
    typed: Option<Kernel>,
    /// Replaced as a whole, so that no lock is held while an object answers or a kernel runs.
    kept: Mutex<Arc<Kept>>,
}

#[derive(Clone, Default)]
struct Kept {
    /// The most specialised come first, since a general one may fit a call's types and still refuse its sizes.
    variants: Vec<Arc<Variant>>,
    /// How many have been compiled, which serves as a clock.
    compiles: u64,
}

impl Compiler {
    /// The last `def` of `source`, whose parameters need no types.
    pub fn function(&self, source: &str) -> Result<Function> {
        let source = Source::unnamed(source);
        let trace::Outline { params, is_typed } = trace::outline(&source, Entry::File)?;
        let typed = is_typed.then(|| self.compile(source.text())).transpose()?;
        Ok(Function::new(self, source, Entry::File, params, typed))
    }

    /// One `def` or `lambda` of a [`host`](crate::host), whose defaults and outer names come from each call's scope.
    /// A mistake in it shows only when it is called.
    #[doc(hidden)]
    pub fn host_function(&self, source: &Source) -> Function {
        let params = trace::outline(source, Entry::Def).map(|outline| outline.params).unwrap_or_default();
        Function::new(self, source.clone(), Entry::Def, params, None)
    }

    /// A bare expression, whose variables come from each call's scope.
    #[doc(hidden)]
    pub fn host_expression(&self, text: &str) -> Result<Function> {
        let source = Source::unnamed(text);
        trace::outline(&source, Entry::Expression)?;
        Ok(Function::new(self, source, Entry::Expression, Vec::new(), None))
    }
}

impl Function {
    fn new(compiler: &Compiler, source: Source, entry: Entry, params: Vec<String>, typed: Option<Kernel>) -> Self {
        let (compiler, kept) = (compiler.clone(), Mutex::default());
        Function(Arc::new(Shared { compiler, source, entry, params, typed, kept }))
    }

    /// The names of its parameters.
    pub fn params(&self) -> &[String] {
        &self.0.params
    }

    /// What [`Compiler::compile`] gives, if every parameter has a type after all.
    #[doc(hidden)]
    pub fn kernel(&self) -> Option<&Kernel> {
        self.0.typed.as_ref()
    }

    /// Runs it into new tensors. The arguments are [`Input`](crate::Input)s.
    ///
    /// ```
    /// use cinn_jit::{Compiler, DType, Input, inputs};
    ///
    /// let total = Compiler::new().function("def total(x, axis, dtype): return x.sum(axis, dtype)")?;
    /// assert_eq!(total.call(&inputs![&[200u8, 100], Input::NONE, DType::U8], &[])?[0].item::<u8>()?, 44);
    /// # Ok::<(), cinn_jit::Error>(())
    /// ```
    pub fn call<'a, A: Clone + Into<Argument<'a>>>(&self, args: &[A], keywords: &[(&str, A)]) -> Result<Vec<Tensor>> {
        self.call_mut(args, keywords, &mut [])
    }

    /// The same for a function that assigns to some arguments. Each of those is an
    /// [`Input::output`](crate::Input::output), which stands for one of `arrays`.
    ///
    /// ```
    /// use cinn_jit::{Compiler, Input, inputs, outputs};
    ///
    /// let (mut x, clear) = ([1, 2, 3], Compiler::new().function("def clear(x, k): x[:k] = 0")?);
    /// clear.call_mut(&inputs![Input::output(0), 2], &[], &mut outputs![&mut x])?;
    /// assert_eq!(x, [0, 0, 3]);
    /// # Ok::<(), cinn_jit::Error>(())
    /// ```
    pub fn call_mut<'a, A>(&self, args: &[A], keywords: &[(&str, A)], arrays: &mut [Output<'_>]) -> Result<Vec<Tensor>>
    where
        A: Clone + Into<Argument<'a>>,
    {
        let lend = |arg: &A| Lent::new(arg.clone().into(), arrays);
        let keywords = keywords.iter().map(|(name, arg)| Ok((*name, lend(arg)?))).collect::<Result<Vec<_>>>()?;
        self.bind(None, &args.iter().map(lend).collect::<Result<SmallVec<[_; 4]>>>()?, &keywords, |call| call.call())?
    }

    /// Finds or compiles the kernel for a call, checks the sizes, and hands it to `then`. Nothing is run.
    ///
    /// Only the function or expression of a [`host`](crate::host) has a `scope`.
    #[doc(hidden)]
    pub fn bind<O: Object, R>(
        &self,
        scope: Option<&O>,
        args: &[O],
        keywords: &[(&str, O)],
        then: impl FnOnce(&BoundCall<'_>) -> R,
    ) -> Result<R> {
        self.bind_objects(scope, args, keywords, |call, _| then(call))
    }

    /// The same, where `then` also gets a function that gives the object at each place that [`BoundCall::returned`]
    /// names.
    #[doc(hidden)]
    pub fn bind_objects<O: Object, R>(
        &self,
        scope: Option<&O>,
        args: &[O],
        keywords: &[(&str, O)],
        then: impl for<'o> FnOnce(&BoundCall<'_>, &'o dyn Fn(usize) -> Option<&'o O>) -> R,
    ) -> Result<R> {
        let (kept, versions) = (self.kept().clone(), self.0.compiler.versions());
        let mut objects = Objects::new(scope, args, keywords);
        for variant in kept.variants.iter().filter(|variant| variant.versions == versions) {
            if objects.replay(variant)? {
                let mut call = BoundCall::new(variant, false);
                if call.take_inputs(&objects).is_ok() {
                    variant.last_use.store(kept.compiles, Ordering::Relaxed);
                    objects.check_aligned(&variant.aligned)?;
                    return Ok(then(&call, &|place| objects.get(SCOPE + 1 + place)));
                }
            }
        }
        let variant = with_room(|| Variant::compile(&self.0, &mut objects).map(Arc::new))?;
        self.keep(&variant);
        let mut call = BoundCall::new(&variant, true);
        call.take_inputs(&objects)?;
        Ok(then(&call, &|place| objects.get(SCOPE + 1 + place)))
    }

    /// For each kernel that it keeps: its parameters, what it is specialised on, and how it is fused.
    pub fn explain(&self) -> String {
        let kept = self.kept().clone();
        Vec::from_iter(kept.variants.iter().map(|variant| variant.explain())).join("\n")
    }

    fn kept(&self) -> MutexGuard<'_, Arc<Kept>> {
        self.0.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn keep(&self, new: &Arc<Variant>) {
        let mut kept = self.kept();
        let Kept { variants, compiles } = Arc::make_mut(&mut kept);
        variants.retain(|variant| variant.versions == new.versions);
        let stalest = (0..variants.len()).min_by_key(|&at| variants[at].last_use.load(Ordering::Relaxed));
        if let Some(stalest) = stalest.filter(|_| variants.len() == MOST_VARIANTS) {
            variants.remove(stalest);
        }
        new.last_use.store(*compiles, Ordering::Relaxed);
        *compiles += 1;
        variants.insert(variants.partition_point(|variant| variant.pins >= new.pins), new.clone());
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Function").field("params", &self.0.params).finish_non_exhaustive()
    }
}
