//! Ops whose body is a host kernel: the user's, and what the built-in ones share.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use super::sort;
use crate::base::error::{Error, ErrorKind, Result, bail};
use crate::base::tensor::{DType, TensorView, TensorViewMut};
use crate::base::threads;
use crate::cinn::registry::{Attributes, KernelFrame, KernelRegistry, Operator};
use crate::cinn::value::{CinnValue, CinnValuePack};
use crate::front::builder::{Arg, Call, Expr, Rule, Value};
use crate::ir::graph::{Form, HostCall, OpPatternKind, Shape};

impl KernelRegistry {
    /// The registry that kernels use unless they are given another. It starts with the built-in host kernels.
    pub fn global() -> Arc<KernelRegistry> {
        static GLOBAL: LazyLock<Arc<KernelRegistry>> = LazyLock::new(|| Arc::new(KernelRegistry::with_builtins()));
        GLOBAL.clone()
    }

    /// A registry of its own, with the host kernels of `sort` and `argsort`.
    pub fn with_builtins() -> KernelRegistry {
        type Run = fn(&mut KernelFrame<'_>) -> Result<()>;
        let registry = KernelRegistry::new();
        for (name, body) in [("sort", sort::sort as Run), ("argsort", sort::argsort)] {
            let added = registry.add_kernel(name, body).and_then(|()| registry.add_kernel_attr_names(name, &["axis"]));
            added.expect("the built-in names are distinct");
        }
        registry
    }
}

impl Operator {
    /// Defines the op as the host kernel of this name, and makes it `NonFusible`.
    ///
    /// The op takes `num_inputs` tensors or numbers by position. Its keyword arguments are literals, and become the
    /// kernel's attributes: `bool`, `i64`, `f64`, a string (for a dtype too), or a pack for a tuple.
    /// `results` runs while a kernel is built, and gives the dtype and shape of each result. Sizes are integers, or
    /// arithmetic on those of [`Expr::shape`].
    ///
    /// ```
    /// use cinn_jit::{KernelRegistry, OpRegistry, Operator};
    ///
    /// // lag(x, by=2) drops the last 2 elements of an f32 vector, and puts zeros in front.
    /// KernelRegistry::global().add_kernel("lag", |frame| {
    ///     let (x, by) = (frame.arg(0)?.as_slice::<f32>()?, frame.attr::<i64>("by")?);
    ///     let y = frame.result(0)?.as_mut_slice()?;
    ///     y.iter_mut().skip(by as usize).zip(x).for_each(|(y, x)| *y = *x);
    ///     Ok(())
    /// })?;
    /// let lag = Operator::new("lag").set_host_kernel("lag", |args, _| Ok(vec![(args[0].dtype()?, args[0].shape()?)]));
    /// OpRegistry::global().register(lag)?;
    /// # Ok::<(), cinn_jit::Error>(())
    /// ```
    #[must_use]
    pub fn set_host_kernel(
        self,
        kernel: &str,
        results: impl Fn(&[Expr], &Attributes) -> Result<Vec<(DType, Vec<Expr>)>> + Send + Sync + 'static,
    ) -> Self {
        let kernel = kernel.to_owned();
        let apply = move |call: &Call<'_>| {
            let (inputs, attrs) = (inputs(call)?, attributes(call)?);
            let types = catch_unwind(AssertUnwindSafe(|| results(&inputs, &attrs))).map_err(|panic| {
                Error::from_panic(ErrorKind::Host, &format!("the result rule of `{}`", call.name()), &*panic)
            })??;
            let types = types.into_iter().map(|(dtype, shape)| Ok((dtype, call.shape(&shape.into())?)));
            match &call_host(call, &kernel, &inputs, attrs, types.collect::<Result<_>>()?)?[..] {
                [] => bail!(Type, "the result rule of `{}` gave no result", call.name()),
                [result] => Ok(result.into()),
                results => Ok(results.to_vec().into()),
            }
        };
        let rule = Rule::Custom { needs: Some(OpPatternKind::NonFusible), apply: Arc::new(apply) };
        self.set_pattern(OpPatternKind::NonFusible).set_attr(Rule::ATTRIBUTE, rule)
    }
}

fn inputs(call: &Call<'_>) -> Result<Vec<Expr>> {
    call.without_keywords().check_count(call.num_inputs())?;
    call.args.iter().map(|arg| call.builder.strong(&call.value(arg)?)).collect()
}

/// A keyword that is `None` counts as left out.
fn attributes(call: &Call<'_>) -> Result<Attributes> {
    let literal = |arg: &Arg| -> Result<CinnValue> {
        Ok(match arg {
            Arg::Expr(_) => match call.value(arg)?.value {
                Value::Bool(value) => value.into(),
                Value::Int(value) if let Ok(value) = i64::try_from(value) => value.into(),
                Value::Float(value) => value.into(),
                _ => return Err(call.needs("a 64-bit literal for a keyword (pass any other value by position)", arg)),
            },
            Arg::DType(dtype) => dtype.name().into(),
            Arg::Str(text) => (&**text).into(),
            _ => return Err(call.needs("numbers, dtypes, strings or flat tuples of them for its keywords", arg)),
        })
    };
    let mut attrs = Vec::new();
    for (place, (name, arg)) in call.keywords.iter().enumerate() {
        call.check_keyword_is_new(place)?;
        match arg {
            Arg::None => {}
            Arg::Tuple(items) => {
                let items = items.iter().map(literal).collect::<Result<Vec<_>>>()?;
                attrs.push((*name, CinnValuePack::make(items)?.into()));
            }
            _ => attrs.push((*name, literal(arg)?)),
        }
    }
    Ok(attrs.into_iter().collect())
}

fn call_host(
    call: &Call<'_>,
    kernel: &str,
    inputs: &[Expr],
    attrs: Attributes,
    results: Vec<(DType, Shape)>,
) -> Result<Vec<Expr>> {
    push_call(call, call.builder.registries().kernels.bind(kernel, attrs, results)?, inputs)
}

/// Calls a function that is in no registry, on dense inputs, for one result.
pub(super) fn call_function(
    call: &Call<'_>,
    inputs: &[Expr],
    result: (DType, Shape),
    run: impl Fn(&[TensorView<'_>], &mut TensorViewMut<'_>) -> Result<()> + Send + Sync + 'static,
) -> Result<Expr> {
    let run = move |inputs: &[TensorView<'_>], results: &mut [TensorViewMut<'_>]| run(inputs, &mut results[0]);
    Ok(push_call(call, HostCall::new(Arc::new(run), vec![result]), inputs)?.remove(0))
}

/// A copy of `value`. The call fails with `error` unless all of `condition` is true.
pub(super) fn checked(call: &Call<'_>, value: &Expr, condition: &Expr, error: Error) -> Result<Expr> {
    if value.element().is_complex() {
        let real = checked(call, &call.builder.part(value, 0)?, condition, error)?;
        return call.complex(&real, &call.builder.part(value, 1)?);
    }
    let inputs = [value.clone(), condition.apply("all").checked()?];
    call_function(call, &inputs, (value.element(), value.sizes()), move |inputs, result| {
        match inputs[1].as_slice()? {
            [true] => result.assign(inputs[0]),
            _ => Err(error.clone()),
        }
    })
}

fn push_call(call: &Call<'_>, bound: HostCall, inputs: &[Expr]) -> Result<Vec<Expr>> {
    let results = bound.results.clone();
    let place = {
        let calls = &mut call.builder.draft().graph.host_calls;
        calls.push(bound);
        calls.len() - 1
    };
    let host = [call.push(Form::Host(place), inputs, DType::Bool, Shape::new())?];
    let result = |(place, (dtype, shape))| call.push(Form::HostResult(place), &host, dtype, shape);
    results.into_iter().enumerate().map(result).collect()
}

/// Calls the host kernel of this op's name along one axis of `x`, for a result of the same shape.
pub(super) fn along_axis(call: &Call<'_>, x: &Expr, axis: usize, dtype: DType) -> Result<Expr> {
    let attrs = Attributes::from_iter([("axis", axis as i64)]);
    Ok(call_host(call, call.name(), std::slice::from_ref(x), attrs, vec![(dtype, x.sizes())])?.remove(0))
}

/// How the lines along a kernel's `axis` lie: `len` elements, `step` apart, in blocks of `len * step`.
#[derive(Clone, Copy)]
pub(super) struct Lines {
    pub len: usize,
    pub step: usize,
}

impl Lines {
    /// Those of the frame's argument, which must have the shape of its result. `None` if there are no elements.
    pub fn of(frame: &mut KernelFrame<'_>) -> Result<Option<Lines>> {
        let (x, axis) = (frame.arg(0)?, frame.attr::<i64>("axis")?);
        let shape = x.shape();
        let place = if axis < 0 { axis + shape.len() as i64 } else { axis };
        let Some([len, inner @ ..]) = usize::try_from(place).ok().and_then(|place| shape.get(place..)) else {
            bail!(Argument, "axis {axis} is out of range for shape {shape:?}");
        };
        if frame.result(0)?.view().shape() != shape {
            bail!(Argument, "the result must have the argument's shape {shape:?}");
        }
        Ok((!x.is_empty()).then(|| Lines { len: *len, step: inner.iter().product() }))
    }

    /// Those along the last axis of a dense tensor. `None` if there are no elements.
    pub fn last(x: TensorView<'_>) -> Option<Lines> {
        x.shape().last().filter(|_| !x.is_empty()).map(|&len| Lines { len, step: 1 })
    }

    /// Calls `body` on whole blocks of `x` and their results, on the threads that `cost` nanoseconds an element are worth.
    pub fn share<T: Sync, U: Send>(
        self,
        x: &[T],
        results: &mut [U],
        cost: usize,
        body: impl Fn(&[T], &mut [U], Lines) -> Result<()> + Sync,
    ) -> Result<()> {
        let blocks = x.len() / self.block();
        let (threads, each) = (threads::worth(x.len().saturating_mul(cost)).min(blocks), results.len() / blocks);
        let part = blocks.div_ceil(if threads == 1 { 1 } else { 4 * threads });
        let parts = x.chunks(part * self.block()).zip(results.chunks_mut(part * each));
        threads::each(threads, parts, |(x, results)| body(x, results, self))
    }

    pub fn block(self) -> usize {
        self.len * self.step
    }
}
