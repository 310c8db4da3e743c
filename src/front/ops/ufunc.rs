//! The methods of NumPy's ufuncs. Each op takes the ufunc's name first: `np.add.reduce(x)` is `ufunc.reduce("add", x)`.

use super::axes::insert_axes;
use super::reduce::total_dtype;
use super::scan::scan;
use super::{Definition, scatter};
use crate::base::error::{Result, bail};
use crate::base::tensor::DType;
use crate::front::builder::{Arg, Call, Expr, promote};
use crate::ir::graph::Monoid;
use crate::ir::graph::OpPatternKind::{Injective, NonFusible, Reduction};

pub(super) static OPS: &[Definition] = &[
    Definition::new(
        "ufunc.reduce",
        Reduction,
        &["ufunc", "array"],
        "add.reduce(x) and its kin, by default along axis 0",
        reduce,
    )
    .optional(&["axis", "dtype"])
    .keywords(&["keepdims", "initial", "where"]),
    Definition::new(
        "ufunc.accumulate",
        NonFusible,
        &["ufunc", "array"],
        "maximum.accumulate(x) and its kin",
        accumulate,
    )
    .optional(&["axis", "dtype"]),
    Definition::new(
        "ufunc.outer",
        Injective,
        &["ufunc", "A", "B"],
        "subtract.outer(a, b): the op on every pair",
        outer,
    ),
    Definition::new(
        "ufunc.at",
        NonFusible,
        &["ufunc", "a", "indices", "b"],
        "The a that add.at(a, indices, b) leaves",
        at,
    ),
];

/// The ufuncs that have totals, and the reduction that each stands for.
const TOTALS: [(&str, &str, Monoid); 6] = [
    ("add", "sum", Monoid::Sum),
    ("multiply", "prod", Monoid::Product),
    ("maximum", "max", Monoid::Max),
    ("minimum", "min", Monoid::Min),
    ("logical_or", "any", Monoid::Max),
    ("logical_and", "all", Monoid::Min),
];

fn ufunc<'a>(call: &'a Call<'_>) -> Result<&'a str> {
    match call.required("ufunc")? {
        Arg::Str(name) => Ok(name),
        other => Err(call.needs("the name of an op", other)),
    }
}

fn total(call: &Call<'_>, name: &str) -> Result<(&'static str, Monoid)> {
    let Some(&(_, reduction, monoid)) = TOTALS.iter().find(|total| total.0 == name) else {
        let (method, known) = (call.name().trim_start_matches("ufunc."), TOTALS.map(|total| total.0).join(", "));
        bail!(Type as NotImplementedError, "`{name:.80}.{method}` is left out; `{method}` is there for {known}");
    };
    if matches!(reduction, "any" | "all") && call.dtype()?.is_some_and(|dtype| dtype != DType::Bool) {
        bail!(Type, "`{name}` gives bool, so its `dtype` must be that");
    }
    Ok((reduction, monoid))
}

fn reduce(call: &Call<'_>) -> Result<Expr> {
    let (mut x, (reduction, _)) = (call.tensor("array")?, total(call, ufunc(call)?)?);
    let first = if x.rank() == 0 { Arg::None } else { 0.into() };
    let mut keywords = vec![("axis", call.given("axis").cloned().unwrap_or(first))];
    keywords
        .extend(["keepdims", "initial", "where"].into_iter().filter_map(|name| Some((name, call.get(name)?.clone()))));
    match call.dtype()? {
        Some(dtype) if matches!(reduction, "sum" | "prod") => keywords.push(("dtype", dtype.into())),
        Some(dtype) => x = call.builder.cast(&x, dtype)?,
        None => {}
    }
    x.call(reduction, &[], &keywords).checked()
}

fn accumulate(call: &Call<'_>) -> Result<Expr> {
    let (x, (reduction, monoid)) = (call.tensor("array")?, total(call, ufunc(call)?)?);
    let axis = call.axis(call.get("axis").unwrap_or(&0.into()), x.rank())?;
    let dtype = match reduction {
        "sum" | "prod" => total_dtype(call, &x)?,
        "any" | "all" => DType::Bool,
        _ => call.dtype()?.unwrap_or(x.element()),
    };
    scan(call, &call.builder.cast(&x, dtype)?, monoid, axis)
}

fn outer(call: &Call<'_>) -> Result<Expr> {
    let (a, b) = (call.tensor("A")?, call.tensor("B")?);
    let spread = insert_axes(call, &a, (a.rank()..(a.rank() + b.rank()).min(16)).collect())?;
    call.builder.op(ufunc(call)?, [&spread, &b])
}

fn at(call: &Call<'_>) -> Result<Expr> {
    let (x, values, name) = (call.tensor("a")?, call.operand("b")?, ufunc(call)?);
    let sort = |dtype: DType| (dtype.is_complex(), dtype.is_float());
    if sort(values.element()) > sort(x.element()) {
        bail!(Type, "`{name}.at` cannot keep {} values in {x:?}; cast them first", values.element());
    }
    // NumPy takes each step in the common dtype. Integers' sums and products wrap alike in any, and floats keep their order.
    let own = x.element();
    let is_alike = match name {
        _ if values.is_weak() => true,
        "maximum" | "minimum" => !promote(own, values.element()).is_integer(),
        "add" | "subtract" | "multiply" => own.is_integer(),
        _ => true,
    };
    let common = if is_alike { own } else { promote(own, values.element()) };
    let (x, values) = (call.builder.cast(&x, common)?, call.builder.cast(&values, common)?);
    let (values, name) = if name == "subtract" { ((-values).checked()?, "add") } else { (values, name) };
    let (reduction, monoid) = total(call, name)?;
    if matches!(reduction, "any" | "all") && x.element() != DType::Bool {
        return Err(call.needs("a tensor of bool", &x.into()));
    }
    call.builder.cast(
        &scatter::at_key(
            call,
            &x,
            call.required("indices")?,
            &values,
            Some((monoid, (common != own).then(|| own.part()))),
        )?,
        own,
    )
}
