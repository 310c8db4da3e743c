//! The same elements in another shape. Unless axes merge, that is a view.

use super::Definition;
use crate::base::error::{Result, bail};
use crate::front::builder::{Call, Condition, Expr};
use crate::ir::graph::OpPatternKind::Injective;
use crate::ir::graph::{Affine, Form, IndexMap, Shape, Size};

pub(super) static OPS: &[Definition] = &[
    Definition::new(
        "reshape",
        Injective,
        &["a", "shape"],
        "The same elements in another shape; one size may be -1",
        reshape,
    ),
    Definition::new("ravel", Injective, &["a"], "The elements along one axis", |call| ravel(call, &call.tensor("a")?))
        .aliases(&["flatten"]),
];

const UNKNOWN: Size = Size::Const(-1);

fn reshape(call: &Call<'_>) -> Result<Expr> {
    let (x, wanted) = (call.tensor("a")?, call.required("shape")?.items());
    call.check_rank(wanted.len())?;
    let size = |arg| call.size(arg).and_then(|size| if size == UNKNOWN { Ok(size) } else { call.length(size) });
    let mut shape = representatives(call, &wanted.iter().map(size).collect::<Result<Shape>>()?);
    let mut have = x.sizes();
    let (count, text) = (Size::product(&have), call.builder.draft().graph.show_shape(&shape));
    let mut known: Shape = shape.iter().filter(|size| **size != UNKNOWN).cloned().collect();
    if let Some(place) = shape.iter().position(|size| *size == UNKNOWN) {
        if known.len() + 1 < shape.len() || known.contains(&Size::ZERO) {
            bail!(Type as ValueError, "`reshape` cannot work out the -1 in {text}");
        }
        // Cancelling first gives `n // 4` where the whole counts would give `(rows * n) // (rows * 4)`.
        known.retain(|size| have.iter().position(|other| other == size).map(|at| have.remove(at)).is_none());
        let (left, divisor) = (Size::product(&have), Size::product(&known));
        shape[place] = left.exact_div(&divisor).unwrap_or_else(|| left.floor_div(&divisor));
        known.push(shape[place].clone());
    }
    let fits = Condition::Equal(Size::product(&have), Size::product(&known));
    call.require(fits, &[&count], &format!("cannot give {{}} elements the shape {text}"))?;
    reshape_to(call, &x, &shape)
}

pub(super) fn ravel(call: &Call<'_>, x: &Expr) -> Result<Expr> {
    reshape_to(call, x, &[Size::product(&x.sizes())])
}

/// `x` and the argument `axis`; without that, `x` as a vector.
pub(super) fn axis_or_flat(call: &Call<'_>, x: &Expr) -> Result<(Expr, usize)> {
    match call.get("axis") {
        Some(axis) => Ok((x.clone(), call.axis(axis, x.rank())?)),
        None => Ok((ravel(call, x)?, 0)),
    }
}

/// The same where the default is the last axis, and only `None` asks for a vector.
pub(super) fn last_axis_or_flat(call: &Call<'_>, x: &Expr) -> Result<(Expr, usize)> {
    if call.given("axis").is_some() {
        axis_or_flat(call, x)
    } else {
        Ok((x.clone(), call.axis(&(-1).into(), x.rank())?))
    }
}

/// `shape` must have as many elements as `x`.
pub(super) fn reshape_to(call: &Call<'_>, x: &Expr, shape: &[Size]) -> Result<Expr> {
    let shape = representatives(call, shape);
    let unmerged = match call.producer(x) {
        Some((Form::Reshape, input)) => input,
        _ => x.clone(),
    };
    for source in [&unmerged, x] {
        if let Some(map) = splitting(call, &source.sizes(), &shape) {
            return call.view(source, map, shape);
        }
    }
    call.push(Form::Reshape, &[unmerged], x.element(), shape)
}

fn representatives(call: &Call<'_>, shape: &[Size]) -> Shape {
    let draft = call.builder.draft();
    shape.iter().map(|size| draft.representative(size)).collect()
}

/// The index map, if each old axis is a run of new ones. Runs are matched from both ends, and the element count
/// vouches for one that is left in the middle.
fn splitting(call: &Call<'_>, old: &[Size], new: &[Size]) -> Option<IndexMap> {
    let is_run = |axis: usize, run: &[Size]| call.builder.draft().representative(&Size::product(run)) == old[axis];
    let mut map = vec![Affine::fixed(Size::ZERO); old.len()];
    let mut pending = &Vec::from_iter((0..old.len()).filter(|&axis| old[axis] != Size::ONE))[..];
    let (mut start, mut end) = (0, new.len());
    loop {
        match *pending {
            [] => return Some(IndexMap(map)),
            [only] => (map[only], pending) = (Affine::row_major(new, start..end), &[]),
            [first, ..] if let Some(cut) = (start + 1..=end).find(|&cut| is_run(first, &new[start..cut])) => {
                (map[first], start, pending) = (Affine::row_major(new, start..cut), cut, &pending[1..]);
            }
            [.., last] => {
                let cut = (start..end).rev().find(|&cut| is_run(last, &new[cut..end]))?;
                (map[last], end, pending) = (Affine::row_major(new, cut..end), cut, &pending[..pending.len() - 1]);
            }
        }
    }
}
