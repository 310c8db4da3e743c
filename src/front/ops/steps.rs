//! Steps that the library's defs take, and that the language itself has no words for.

use super::Definition;
use super::axes::rearrange;
use super::host::checked;
use super::reshape::{ravel, reshape_to};
use crate::base::error::{Exception, Result, bail, error};
use crate::base::tensor::DType;
use crate::front::builder::{Arg, Call, Expr};
use crate::ir::graph::OpPatternKind::{Injective, NonFusible};
use crate::ir::graph::{Graph, Shape, Size};

pub(super) static OPS: &[Definition] = &[
    Definition::new("_number", Injective, &["x"], "A list as a tensor. A number stays weak", |call| call.operand("x")),
    Definition::of_many("_tuple", Injective, &["x"], "One number as a tuple of it", |call| {
        call.required("x")?.items().iter().map(|item| call.value(item)).collect()
    }),
    Definition::new("_spread", NonFusible, &["counts", "total"], "Each index, as often as its count says", |call| {
        let (counts, total) =
            (call.builder.cast(&call.tensor("counts")?, DType::I64)?, call.size(call.required("total")?)?);
        super::host::call_function(call, &[counts], (DType::I64, [total].into_iter().collect()), |inputs, indices| {
            spread(inputs[0].as_slice()?, indices.as_mut_slice()?)
        })
    }),
    Definition::new("_size", NonFusible, &["count"], "A count as a size", |call| {
        let count = call.operand("count")?;
        if !count.element().is_integer() {
            return Err(call.needs("an integer for a count", &count.into()));
        }
        Ok(call.builder.integer(call.measure(&count)?))
    }),
    Definition::new(
        "_integer",
        Injective,
        &["x"],
        "One integer, in 64 bits so that it does not wrap",
        |call| match call.operand("x")? {
            x if x.rank() > 0 || x.element().is_float() || x.element().is_complex() => {
                bail!(Type, "it needs an integer, not {x:?}")
            }
            x if x.is_weak() && x.element().is_integer() => Ok(x),
            x => call.builder.cast(&x, DType::I64),
        },
    ),
    Definition::new(
        "_shaped",
        Injective,
        &["x", "shape"],
        "The tensor, which may not broadcast to this shape",
        |call| {
            let (x, shape) = (call.tensor("x")?, call.shape(call.required("shape")?)?);
            let sizes = x.sizes();
            let conflict =
                |graph: &Graph| format!("the shape {} must be {}", graph.show_shape(&sizes), graph.show_shape(&shape));
            let mut draft = call.builder.draft();
            if sizes.len() != shape.len() {
                bail!(Type as ValueError, "{}", conflict(&draft.graph));
            }
            sizes.iter().zip(&shape).try_for_each(|(size, wanted)| draft.agree(size, wanted, conflict).map(drop))?;
            Ok(x)
        },
    ),
    Definition::new(
        "_long",
        Injective,
        &["x", "least", "message"],
        "The tensor, whose last axis must be this long",
        |call| {
            let (x, least) = (call.tensor("x")?, call.size(call.required("least")?)?);
            let size = x.sizes().pop().unwrap_or(Size::ONE);
            call.builder.demand(least, size, Exception::ValueError, message(call)?)?;
            Ok(x)
        },
    ),
    Definition::new("_checked", NonFusible, &["value", "condition", "message"], "The value, or an error", |call| {
        let exception = match call.get("exception") {
            Some(Arg::Str(name)) => Exception::named(name),
            _ => Exception::ValueError,
        };
        checked(
            call,
            &call.tensor("value")?,
            &call.tensor("condition")?,
            error!(Argument, "{}", message(call)?).raising(exception),
        )
    })
    .optional(&["exception"]),
    Definition::new(
        "_merged",
        Injective,
        &["a", "axis"],
        "The axes that a reduction would take, as one last axis",
        merged,
    ),
    Definition::of_many("_lines", Injective, &["a", "axis"], "An axis last, and where to move it back to", |call| {
        let x = call.tensor("a")?;
        let Some(axis) = call.get("axis") else { return Ok(vec![ravel(call, &x)?, call.builder.int(0)]) };
        let axis = call.axis(axis, x.rank())?;
        Ok(vec![merged(call)?, call.builder.int(axis as i128)])
    }),
];

fn message<'a>(call: &'a Call<'_>) -> Result<&'a str> {
    let Arg::Str(message) = call.required("message")? else { bail!(Internal, "a message must be a string") };
    Ok(message)
}

fn merged(call: &Call<'_>) -> Result<Expr> {
    let x = call.tensor("a")?;
    let (axes, sizes) = (call.axes(x.rank())?, x.sizes());
    let kept = || (0..sizes.len()).filter(|&axis| !axes.contains(axis));
    let shape: Shape =
        kept().map(|axis| sizes[axis].clone()).chain([Size::product(axes.iter().map(|axis| &sizes[axis]))]).collect();
    reshape_to(call, &rearrange(call, &x, kept().chain(axes.iter()).map(Some))?, &shape)
}

fn spread(counts: &[i64], indices: &mut [i64]) -> Result<()> {
    let mut next = 0;
    for (index, &count) in (0..).zip(counts) {
        let Some(count) = usize::try_from(count).ok().filter(|&count| count <= indices.len() - next) else {
            return Err(error!(Argument, "`repeat` got a negative count, or counts that add up to too much"));
        };
        // A short fill takes no branch on its length, and the next index writes over what is too much.
        match indices[next..].first_chunk_mut::<4>() {
            Some(slots) if count <= slots.len() => slots.fill(index),
            _ => indices[next..][..count].fill(index),
        }
        next += count;
    }
    Ok(())
}
