//! Reductions: the four monoids, and all that is built from them. Half floats are computed in `f32`, and round once.

use super::Definition;
use super::axes::{broadcast_to, drop_axes};
use super::typing::working;
use crate::base::error::{Exception, Result, bail};
use crate::base::tensor::DType;
use crate::front::builder::{Arg, Call, Expr, RuleOfOne, common_float};
use crate::ir::graph::{Axes, Form, Monoid, OpPatternKind, Size};

const fn reduction(name: &'static str, description: &'static str, rule: RuleOfOne) -> Definition {
    Definition::new(name, OpPatternKind::Reduction, &["a"], description, rule)
        .optional(&["axis"])
        .keywords(&["keepdims"])
}

/// One that has an identity, or can be given a start.
const fn total(name: &'static str, description: &'static str, rule: RuleOfOne) -> Definition {
    reduction(name, description, rule).keywords(&["keepdims", "initial", "where"])
}

pub(super) static OPS: &[Definition] = &[
    total("sum", "The sum, with integers in 64 bits", |call| accumulate(call, Monoid::Sum))
        .aliases(&["reduce_sum"])
        .optional(&["axis", "dtype"]),
    total("prod", "The product, with integers in 64 bits", |call| accumulate(call, Monoid::Product))
        .aliases(&["reduce_prod"])
        .optional(&["axis", "dtype"]),
    total("max", "The greatest element; a NaN wins", |call| extreme(call, Monoid::Max))
        .aliases(&["amax", "reduce_max"]),
    total("min", "The least element; a NaN wins", |call| extreme(call, Monoid::Min)).aliases(&["amin", "reduce_min"]),
    reduction("all", "Whether no element is 0", |call| logical(call, Monoid::Min))
        .aliases(&["reduce_all"])
        .keywords(&["keepdims", "where"]),
    reduction("any", "Whether some element is not 0", |call| logical(call, Monoid::Max))
        .aliases(&["reduce_any"])
        .keywords(&["keepdims", "where"]),
    reduction("argmax", "The index of the first NaN, else of the first greatest", |call| locate(call, Monoid::Max)),
    reduction("argmin", "The index of the first NaN, else of the first least", |call| locate(call, Monoid::Min)),
    reduction("mean", "The arithmetic mean", mean).optional(&["axis", "dtype"]).keywords(&["keepdims", "where"]),
    reduction("var", "The variance, from the mean of a first pass", |call| spread(call, false))
        .optional(&["axis", "dtype"])
        .keywords(&["ddof", "correction", "keepdims", "where"]),
    reduction("std", "The square root of the variance", |call| spread(call, true))
        .optional(&["axis", "dtype"])
        .keywords(&["ddof", "correction", "keepdims", "where"]),
    reduction("logsumexp", "log(sum(exp(a))), without overflow", logsumexp),
    reduction("softmax", "exp(a) / sum(exp(a)), by default along the last axis", softmax).keywords(&[]),
    reduction("log_softmax", "a - logsumexp(a), by default along the last axis", log_softmax).keywords(&[]),
];

/// The axes that a call reduces.
#[derive(Clone, Copy)]
pub(super) struct Over<'a> {
    pub call: &'a Call<'a>,
    pub axes: Axes,
    pub keepdims: bool,
}

impl<'a> Over<'a> {
    fn of(call: &'a Call<'a>) -> Result<(Expr, Self)> {
        let x = call.tensor("a")?;
        let over = Over { call, axes: call.axes(x.rank())?, keepdims: call.flag("keepdims")? };
        Ok((x, over))
    }

    /// Like [`Over::of`], but for the last axis unless `axis` is given.
    fn last(call: &'a Call<'a>) -> Result<(Expr, Self)> {
        let (x, over) = Over::of(call)?;
        let axes = if call.given("axis").is_some() { over.axes } else { (0..x.rank()).last().into_iter().collect() };
        Ok((x, Over { axes, keepdims: true, ..over }))
    }

    fn kept(self) -> Self {
        Over { keepdims: true, ..self }
    }

    pub fn reduce(self, monoid: Monoid, x: &Expr) -> Result<Expr> {
        let (builder, dtype) = (self.call.builder, x.dtype()?);
        let monoid = match monoid {
            _ if self.axes.is_empty() => return Ok(x.clone()),
            Monoid::Sum | Monoid::Product if dtype.is_half() => {
                return builder.cast(&self.node(monoid, &builder.cast(x, DType::F32)?, DType::F32)?, dtype);
            }
            Monoid::Sum if dtype == DType::Bool => Monoid::Max,
            Monoid::Product if dtype == DType::Bool => Monoid::Min,
            _ => monoid,
        };
        self.node(monoid, x, if monoid == Monoid::First { DType::I64 } else { dtype })
    }

    fn node(self, monoid: Monoid, x: &Expr, dtype: DType) -> Result<Expr> {
        let size =
            |(axis, size)| if self.axes.contains(axis) { self.keepdims.then_some(Size::ONE) } else { Some(size) };
        let shape = x.sizes().into_iter().enumerate().filter_map(size).collect();
        self.call.push(Form::Reduce { monoid, axes: self.axes }, std::slice::from_ref(x), dtype, shape)
    }

    /// The number of elements of `x` in each result.
    fn count(self, x: &Expr) -> Size {
        let sizes = x.sizes();
        Size::product(self.axes.iter().map(|axis| &sizes[axis]))
    }

    /// The argument `where`, in the shape of `x`.
    fn mask(self, x: &Expr) -> Result<Option<Expr>> {
        let Some(given) = self.call.get("where") else { return Ok(None) };
        match self.call.value(given)? {
            mask if mask.element() != DType::Bool => Err(self.call.needs("bools for `where`", given)),
            mask if mask.as_float() == Some(1.0) => Ok(None),
            mask => broadcast_to(self.call, &mask, x.sizes()).map(Some),
        }
    }

    /// Like [`Over::reduce`], of the argument `initial` and the elements that the argument `where` leaves.
    fn total(self, monoid: Monoid, x: &Expr) -> Result<Expr> {
        let (builder, dtype) = (self.call.builder, x.dtype()?);
        let terms = match self.mask(x)? {
            Some(mask) => builder.op("where", [&mask, x, &builder.constant(monoid.identity(dtype))])?,
            None => x.clone(),
        };
        let total = self.reduce(monoid, &terms)?;
        let Some(given) = self.call.get("initial") else { return Ok(total) };
        let initial = builder.cast(&self.call.value(given)?, dtype)?;
        if initial.rank() > 0 {
            return Err(self.call.needs("one number for `initial`", given));
        }
        builder.op(monoid.op(), [&initial, &total])
    }

    /// How many elements of `x` count towards each result.
    fn terms(self, x: &Expr) -> Result<Expr> {
        match self.mask(x)? {
            Some(mask) => self.reduce(Monoid::Sum, &self.call.builder.cast(&mask, DType::I64)?),
            None => Ok(self.call.builder.integer(self.count(x))),
        }
    }

    fn mean(self, x: &Expr) -> Result<Expr> {
        let count = self.terms(x)?;
        let count = if count.is_weak() || !x.element().is_float() { count } else { count.cast(x.element()) };
        (self.total(Monoid::Sum, x)? / count).checked()
    }

    fn require_elements(self, x: &Expr) -> Result<()> {
        let (sizes, message) = (x.sizes(), "of no elements is not defined, and an axis has size 0");
        self.axes.iter().try_for_each(|axis| self.call.at_most(&Size::ONE, &sizes[axis], &[], message))
    }

    /// What to subtract before `exp`: the greatest element, unless that is not finite.
    fn finite_peak(self, x: &Expr) -> Result<Expr> {
        let peak = self.kept().reduce(Monoid::Max, x)?;
        peak.apply("isfinite").select(&peak, 0).checked()
    }
}

/// The dtype in which the elements of `x` are summed or multiplied.
pub(super) fn total_dtype(call: &Call<'_>, x: &Expr) -> Result<DType> {
    Ok(call.dtype()?.unwrap_or(match x.element() {
        dtype if dtype.is_float() || dtype.is_complex() => dtype,
        dtype if dtype.is_unsigned() => DType::U64,
        _ => DType::I64,
    }))
}

fn accumulate(call: &Call<'_>, monoid: Monoid) -> Result<Expr> {
    let (x, over) = Over::of(call)?;
    let dtype = total_dtype(call, &x)?;
    over.total(monoid, &call.builder.cast(&x, dtype)?)
}

fn extreme(call: &Call<'_>, monoid: Monoid) -> Result<Expr> {
    if let [Arg::Expr(a), Arg::Expr(b)] = call.args
        && (a.rank() == 0 || b.as_index().is_none())
    {
        bail!(
            Type,
            "the second argument of `{}` is an axis; to choose between two values, use `{}`",
            call.name(),
            monoid.op()
        );
    }
    let (x, over) = Over::of(call)?;
    if call.get("initial").is_none() {
        if over.mask(&x)?.is_some() {
            bail!(Type as ValueError, "`{}` has no identity, so with `where` it needs `initial`", call.name());
        }
        over.require_elements(&x)?;
    }
    over.total(monoid, &x)
}

fn logical(call: &Call<'_>, monoid: Monoid) -> Result<Expr> {
    let (x, over) = Over::of(call)?;
    over.total(monoid, &call.builder.cast(&x, DType::Bool)?)
}

/// The least index at which the extreme is. Where that is a NaN, nothing equals it, and only the NaNs are left.
fn locate(call: &Call<'_>, monoid: Monoid) -> Result<Expr> {
    if let Some(axes @ Arg::Tuple(_)) = call.get("axis") {
        return Err(call.needs("one axis or None", axes));
    }
    let (x, over) = Over::of(call)?;
    over.require_elements(&x)?;
    let is_extreme = x.eq(over.kept().reduce(monoid, &x)?);
    let is_extreme = if x.element().is_float() { is_extreme | x.apply("isnan") } else { is_extreme };
    if over.axes.is_empty() { Ok(call.builder.constant(0i64)) } else { over.reduce(Monoid::First, &is_extreme) }
}

/// The input of a mean in the dtype that it is summed in, and the dtype of the result.
fn for_mean(call: &Call<'_>, x: &Expr) -> Result<(Expr, DType)> {
    let dtype = call.dtype()?.unwrap_or(if x.element().is_float() { x.element() } else { DType::F64 });
    Ok((call.builder.cast(&call.builder.cast(x, dtype)?, working(dtype))?, dtype))
}

fn mean(call: &Call<'_>) -> Result<Expr> {
    let (x, over) = Over::of(call)?;
    let (x, dtype) = for_mean(call, &x)?;
    call.builder.cast(&over.mean(&x)?, dtype)
}

fn spread(call: &Call<'_>, root: bool) -> Result<Expr> {
    let (x, over) = Over::of(call)?;
    let (x, dtype) = for_mean(call, &x)?;
    if !dtype.is_float() {
        bail!(Type, "`{}` needs a float for its `dtype`, not {dtype}", call.name());
    }
    let squares = over.total(Monoid::Sum, &(&x - over.kept().mean(&x)?).apply("square"))?;
    let count = over.terms(&x)?;
    let is_zero = |ddof: &Arg| ddof.as_expr().and_then(Expr::as_float) == Some(0.0);
    let ddof = match (call.get("ddof"), call.get("correction")) {
        (Some(ddof), Some(_)) if !is_zero(ddof) => {
            bail!(Type as ValueError, "`{}` got both `ddof` and `correction`", call.name())
        }
        (ddof, correction) => correction.or(ddof),
    };
    let freedom = match ddof {
        Some(given) => match call.value(given)? {
            ddof if ddof.rank() > 0 => {
                return Err(call.needs("one number for `ddof`", given).raising(Exception::ValueError));
            }
            // A narrow or unsigned `ddof` would make the difference wrap.
            ddof if !ddof.is_weak() => (count - ddof.cast(DType::F64)).cast(squares.element()).maximum(0),
            ddof => call.builder.cast(&(count - ddof), squares.element())?.maximum(0),
        },
        None if count.is_weak() => count,
        None => count.cast(squares.element()),
    };
    let variance = squares / freedom;
    call.builder.cast(&if root { variance.apply("sqrt") } else { variance }, dtype)
}

/// Runs `body` in the working float of `x`, and rounds its result once.
fn in_float(call: &Call<'_>, x: &Expr, body: impl FnOnce(Expr) -> Result<Expr>) -> Result<Expr> {
    let dtype = common_float(std::slice::from_ref(x));
    call.builder.cast(&body(call.builder.cast(x, working(dtype))?)?, dtype)
}

fn logsumexp(call: &Call<'_>) -> Result<Expr> {
    let (x, over) = Over::of(call)?;
    let x = if x.element().is_float() { x } else { call.builder.cast(&x, DType::F64)? };
    in_float(call, &x, |x| {
        let peak = over.finite_peak(&x)?;
        // The peaks each give 1, which would absorb small terms, so they are counted apart.
        let shifted = x - &peak;
        let is_peak = shifted.eq(0);
        let others = over.reduce(Monoid::Sum, &is_peak.select(0, shifted.apply("exp")).checked()?)?;
        let peaks = over.reduce(Monoid::Sum, &call.builder.cast(&is_peak, others.element())?)?;
        let log = (others + (peaks - 1)).apply("log1p");
        Ok(log + if over.keepdims { peak } else { drop_axes(call, &peak, over.axes)? })
    })
}

fn softmax(call: &Call<'_>) -> Result<Expr> {
    let (x, over) = Over::last(call)?;
    in_float(call, &x, |x| {
        let weights = (&x - over.reduce(Monoid::Max, &x)?).apply("exp");
        Ok(&weights * over.reduce(Monoid::Sum, &weights)?.apply("reciprocal"))
    })
}

fn log_softmax(call: &Call<'_>) -> Result<Expr> {
    let (x, over) = Over::last(call)?;
    in_float(call, &x, |x| {
        let shifted = &x - over.finite_peak(&x)?;
        Ok(&shifted - over.reduce(Monoid::Sum, &shifted.apply("exp"))?.apply("log"))
    })
}
