//! Sums of products over named axes: `einsum`, and the contractions that are shorthand for one.

use std::cell::RefCell;

use smallvec::SmallVec;

use super::Definition;
use super::axes::rearrange;
use super::reduce::Over;
use super::typing::{operands, working};
use crate::base::error::{Result, bail};
use crate::base::tensor::{DType, MAX_AXES};
use crate::front::builder::{Arg, Call, Expr, common_dtype, promote};
use crate::ir::graph::OpPatternKind::OutFusible;
use crate::ir::graph::{Affine, Dot, Form, IndexMap, Monoid, Shape, Size};

const EINSUM_OPERANDS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

pub(super) static OPS: &[Definition] = &[
    Definition::new("einsum", OutFusible, &["subscripts", "a"], "Sums products over the letters left out", einsum)
        .optional(EINSUM_OPERANDS.split_at(1).1)
        .keywords(&["dtype", "optimize"]),
    Definition::new("tensordot", OutFusible, &["a", "b"], "Sums products over pairs of axes", tensordot)
        .optional(&["axes"]),
    Definition::new("inner", OutFusible, &["a", "b"], "Sums products over the last axis of each", |call| {
        let (a, b) = (call.tensor("a")?, call.tensor("b")?);
        let last = a.rank().checked_sub(1).zip(b.rank().checked_sub(1));
        over_pairs(call, [a, b], last.as_slice())
    }),
    Definition::new("vecdot", OutFusible, &["x1", "x2"], "The dot products along one axis", vecdot)
        .keywords(&["axis", "dtype"]),
];

/// What an axis is called. Axes of one name move together.
pub(super) type Label = usize;
pub(super) type Labels = SmallVec<[Label; 8]>;

/// A tensor with a different label for each axis.
#[derive(Clone)]
pub(super) struct Labelled {
    pub x: Expr,
    pub labels: Labels,
}

impl Labelled {
    fn axis(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    fn size(&self, label: Label) -> Size {
        self.axis(label).map_or(Size::ONE, |axis| self.x.sizes()[axis].clone())
    }

    /// With these axes, of which it may lack some.
    fn arranged(&self, call: &Call<'_>, labels: &[Label]) -> Result<Expr> {
        rearrange(call, &self.x, labels.iter().map(|&label| self.axis(label)))
    }
}

/// Runs `body` on the operands in a dtype that a [`Form::Dot`] takes, and rounds its result once.
pub(super) fn widened(
    call: &Call<'_>,
    operands: &[Expr],
    body: impl FnOnce(Vec<Expr>) -> Result<Expr>,
) -> Result<Expr> {
    let (builder, dtype) = (call.builder, common_dtype(operands));
    let wide = match dtype {
        // A count in floats may stop growing, but never comes back to 0.
        DType::Bool => DType::F32,
        _ if !dtype.is_float() && dtype.size() < 4 => DType::I32,
        _ => working(dtype),
    };
    let operands = operands.iter().map(|x| builder.cast(&builder.coerce(x, dtype)?, wide));
    builder.cast(&body(operands.collect::<Result<_>>()?)?, dtype)
}

/// Adds a [`Form::Dot`] whose space has `summed` axes after `shape`.
pub(super) fn push_dot(
    call: &Call<'_>,
    inputs: &[Expr],
    maps: [IndexMap; 2],
    shape: Shape,
    summed: usize,
) -> Result<Expr> {
    let rank = shape.len() + summed;
    if rank > MAX_AXES {
        bail!(Limit, "`{}` would loop over {rank} axes at once, and the limit is {MAX_AXES}", call.name());
    }
    let dot = Dot { maps, summed: (shape.len()..rank).collect() };
    call.push(Form::Dot(Box::new(dot)), inputs, inputs[0].element(), shape)
}

/// The products of two tensors of one dtype, summed over every label that is not `kept`.
pub(super) fn contract(call: &Call<'_>, pair: [&Labelled; 2], kept: &[Label]) -> Result<Expr> {
    let [a, b] = pair;
    let mut labels = Labels::from_slice(kept);
    for &label in a.labels.iter().chain(&b.labels) {
        if !labels.contains(&label) {
            labels.push(label);
        }
    }
    // The summed axes go in the order in which memory is likely to have them, which is not that of a window's view.
    labels[kept.len()..].sort_by_key(|&label| a.axis(label).map(|axis| call.builder.source_axis(&a.x, axis)));
    let reuses = |[own, other]: [&Labelled; 2]| {
        kept.iter().any(|&label| own.size(label) != Size::ONE && other.size(label) == Size::ONE)
    };
    // If either is only a vector to the other, memory is the limit. A reduction lets more of the producers fuse.
    if labels.len() == kept.len() || !reuses([a, b]) || !reuses([b, a]) {
        let products = (a.arranged(call, &labels)? * b.arranged(call, &labels)?).checked()?;
        let axes = (kept.len()..labels.len()).collect();
        return Over { call, axes, keepdims: false }.reduce(Monoid::Sum, &products);
    }
    let [left, right] = pair.map(|side| Shape::from_iter(labels.iter().map(|&label| side.size(label))));
    let space = call.broadcast(&left, &right)?;
    let mut maps = [IndexMap(vec![]), IndexMap(vec![])];
    for (map, side) in maps.iter_mut().zip(pair) {
        for (label, size) in side.labels.iter().zip(side.x.sizes()) {
            let axis = labels.iter().position(|known| known == label).unwrap_or_default();
            let stays = call.stretches(&size, &space[axis])? || (size == Size::ONE && axis < kept.len());
            map.0.push(if stays { Affine::fixed(Size::ZERO) } else { Affine::axis(axis) });
        }
    }
    push_dot(call, &[a.x.clone(), b.x.clone()], maps, space[..kept.len()].into(), labels.len() - kept.len())
}

/// Sums over pairs of an axis of each. The result has the first's other axes, then the second's.
pub(super) fn over_pairs(call: &Call<'_>, operands: [Expr; 2], pairs: &[(usize, usize)]) -> Result<Expr> {
    let [left, right] = operands.each_ref().map(Expr::sizes);
    let mut labels = [(0..left.len()).collect::<Labels>(), (left.len()..left.len() + right.len()).collect()];
    for &(first, second) in pairs {
        call.agree(&left[first], &right[second], "multiply", [&left, &right])?;
        labels[1][second] = first;
    }
    let is_kept = |label: &Label| pairs.iter().all(|pair| pair.0 != *label);
    let kept = Labels::from_iter(labels.iter().flatten().copied().filter(is_kept));
    contract_widened(call, &operands, labels, &kept)
}

pub(super) fn contract_widened(call: &Call<'_>, pair: &[Expr], labels: [Labels; 2], kept: &[Label]) -> Result<Expr> {
    widened(call, pair, |wide| {
        let [a, b] = [0, 1].map(|side| Labelled { x: wide[side].clone(), labels: labels[side].clone() });
        contract(call, [&a, &b], kept)
    })
}

fn tensordot(call: &Call<'_>) -> Result<Expr> {
    let (a, b, two) = (call.tensor("a")?, call.tensor("b")?, Arg::from(2));
    let (first, second) = match call.get("axes").unwrap_or(&two) {
        Arg::Tuple(lists) if let [first, second] = &lists[..] => {
            (call.axis_list(first, a.rank())?, call.axis_list(second, b.rank())?)
        }
        count => match count.as_expr().and_then(Expr::as_int).and_then(|count| usize::try_from(count).ok()) {
            Some(count) if count <= a.rank().min(b.rank()) => {
                ((a.rank() - count..a.rank()).collect(), (0..count).collect())
            }
            _ => return Err(call.needs("two lists of axes, or a number of axes that both tensors have", count)),
        },
    };
    if first.len() != second.len() {
        bail!(Type as ValueError, "`tensordot` got {} axes of `a`, but {} of `b`", first.len(), second.len());
    }
    over_pairs(call, [a, b], &Vec::from_iter(first.into_iter().zip(second)))
}

fn vecdot(call: &Call<'_>) -> Result<Expr> {
    const SUMMED: Label = MAX_AXES;
    let (pair, last) = (operands(call)?, Arg::from(-1));
    let others = pair[0].rank().max(pair[1].rank()).saturating_sub(1);
    let labelled = |x: &Expr| {
        let axis = call.axis(call.get("axis").unwrap_or(&last), x.rank())?;
        let mut labels = Labels::from_iter(others + 1 - x.rank()..others);
        labels.insert(axis, SUMMED);
        Ok::<_, crate::Error>((labels, x.sizes()[axis].clone()))
    };
    let ((left, length), (right, other_length)) = (labelled(&pair[0])?, labelled(&pair[1])?);
    call.agree(&length, &other_length, "multiply", [&pair[0].sizes(), &pair[1].sizes()])?;
    contract_widened(call, &pair, [left, right], &Labels::from_iter(0..others))
}

fn einsum(call: &Call<'_>) -> Result<Expr> {
    let subscripts = call.required("subscripts")?;
    let Arg::Str(text) = subscripts else { return Err(call.needs("subscripts such as 'ij,jk->ik'", subscripts)) };
    let mut given = Vec::new();
    for arg in EINSUM_OPERANDS.iter().map_while(|name| call.given(name)) {
        let x = call.builder.strong(&call.value(arg)?)?;
        let dtype = call.dtype()?.unwrap_or(x.element());
        if promote(x.element(), dtype) != dtype {
            bail!(Type, "`einsum` cannot cast {} to {dtype} without loss; cast it first", x.element());
        }
        given.push(call.builder.cast(&x, dtype)?);
    }
    let (inputs, output) = super::subscripts::parse(text, &Vec::from_iter(given.iter().map(Expr::rank)))?;
    if let [x] = &given[..]
        && inputs[0].iter().all(|label| output.contains(label))
    {
        return diagonal(call, x, &inputs[0])?.arranged(call, &output);
    }
    widened(call, &given, |wide| {
        let terms = wide.iter().zip(&inputs).map(|(x, labels)| diagonal(call, x, labels));
        let mut terms = terms.collect::<Result<Vec<_>>>()?;
        for at in 0..terms.len() {
            let needed = still_needed(&terms, [at, at], &output);
            let axes = (0..terms[at].labels.len()).filter(|&axis| !needed.contains(&terms[at].labels[axis])).collect();
            let x = Over { call, axes, keepdims: false }.reduce(Monoid::Sum, &terms[at].x)?;
            terms[at] = Labelled { x, labels: needed };
        }
        // Both sides of a branch have to give one shape, and their number grows quickly with the terms.
        let has_one_size = |label: &Label| terms.iter().filter(|term| term.labels.contains(label)).count() == 1;
        let is_asked =
            call.get("optimize").is_some_and(|own| own.as_expr().is_none_or(|flag| flag.as_constant() != Some(0.0)));
        let may_branch = is_asked && (3..=4).contains(&terms.len()) && output.iter().all(has_one_size);
        // Inside a branch, it would be too late to find that a size of 1 has to stretch.
        for [first, second] in all_pairs(terms.len()).filter(|_| may_branch) {
            let sizes = |at: usize| Shape::from_iter(terms[first].labels.iter().map(|&label| terms[at].size(label)));
            call.broadcast(&sizes(first), &sizes(second))?;
        }
        contract_all(call, terms, &output, may_branch)
    })
}

fn all_pairs(count: usize) -> impl Iterator<Item = [usize; 2]> {
    (1..count).flat_map(|second| (0..second).map(move |first| [first, second]))
}

/// Sizes may not be known yet, so the pair that leaves the fewest axes goes first. If it `may_branch`, the call chooses
/// between those that tie.
fn contract_all(call: &Call<'_>, terms: Vec<Labelled>, output: &[Label], may_branch: bool) -> Result<Expr> {
    let mut pairs = Vec::from_iter(all_pairs(terms.len()));
    let Some(fewest) = pairs.iter().map(|&pair| still_needed(&terms, pair, output).len()).min() else {
        return terms[0].arranged(call, output);
    };
    pairs.retain(|&pair| still_needed(&terms, pair, output).len() == fewest);
    pairs.truncate(if may_branch { 3 } else { 1 });
    contract_cheapest(call, &terms, &pairs, output, may_branch)
}

/// Starts with that of `pairs` which leaves the fewest elements.
fn contract_cheapest(
    call: &Call<'_>,
    terms: &[Labelled],
    pairs: &[[usize; 2]],
    output: &[Label],
    may_branch: bool,
) -> Result<Expr> {
    let builder = call.builder;
    if let [pair] = *pairs {
        let labels = if terms.len() == 2 { output.into() } else { still_needed(terms, pair, output) };
        let mut rest = terms.to_vec();
        rest[pair[0]] = Labelled { x: contract(call, pair.map(|at| &terms[at]), &labels)?, labels };
        rest.remove(pair[1]);
        return contract_all(call, rest, output, may_branch);
    }
    let count = |pair: [usize; 2]| {
        let size = |&label: &Label| terms[pair[usize::from(terms[pair[0]].axis(label).is_none())]].size(label);
        let sizes = still_needed(terms, pair, output).iter().map(size).collect::<Vec<_>>();
        sizes.into_iter().fold(builder.constant(1.0), |count, size| count * builder.integer(size).cast(DType::F64))
    };
    let is_first = pairs[1..].iter().fold(builder.constant(true), |all, &other| all & count(pairs[0]).le(count(other)));
    let failure = RefCell::new(None);
    let side = |pairs: &[[usize; 2]]| {
        let result = contract_cheapest(call, terms, pairs, output, may_branch);
        Vec::from_iter(result.map_err(|error| _ = failure.borrow_mut().get_or_insert(error)))
    };
    let chosen = builder.branch(is_first, || side(&pairs[..1]), || side(&pairs[1..]));
    failure.into_inner().map_or(chosen, Err).map(|mut results| results.remove(0))
}

/// The labels of two terms that the output or another term has.
fn still_needed(terms: &[Labelled], pair: [usize; 2], output: &[Label]) -> Labels {
    let mut needed = Labels::new();
    for &label in pair.iter().flat_map(|&at| &terms[at].labels) {
        let is_elsewhere = (0..terms.len()).any(|at| !pair.contains(&at) && terms[at].labels.contains(&label));
        if (is_elsewhere || output.contains(&label)) && !needed.contains(&label) {
            needed.push(label);
        }
    }
    needed
}

/// The view in which the axes of one label are one axis.
fn diagonal(call: &Call<'_>, x: &Expr, written: &[Label]) -> Result<Labelled> {
    let (sizes, mut labels, mut shape, mut map) = (x.sizes(), Labels::new(), Shape::new(), vec![]);
    for (label, size) in written.iter().zip(&sizes) {
        let axis = labels.iter().position(|known| known == label).unwrap_or_else(|| {
            labels.push(*label);
            shape.push(size.clone());
            labels.len() - 1
        });
        shape[axis] = call.agree(&shape[axis], size, "take a diagonal of", [&sizes, &sizes])?;
        map.push(Affine::axis(axis));
    }
    Ok(Labelled { x: call.view(x, IndexMap(map), shape)?, labels })
}
