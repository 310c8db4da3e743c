//! Interval arithmetic over a graph: every result that the language's error bounds and freedoms allow.
//!
//! One tolerance cannot suit a whole kernel, since a subtraction or a comparison magnifies a last-place error without
//! limit. So each element carries its own range. Where no useful one is known, anything is allowed.

use std::iter::{once, repeat_n};
use std::rc::Rc;

use smallvec::SmallVec;

use super::{Allowed, Call, Faults, Value, last_uses, reduce};
use crate::base::error::{Result, error};
use crate::base::tensor::{DType, Scalar, Tensor};
use crate::ir::graph::{Axes, Dot, Form, Leeway, Monoid, Node, NodeId, OpInfo};

/// The interpreter's value of a node, and what is allowed for each of its elements.
#[derive(Clone)]
pub(super) struct Bounded<'a> {
    pub value: Value<'a>,
    pub allowed: Rc<Vec<Allowed>>,
}

/// For a list as long as a tensor, whose memory the system may refuse. `items` must know its length.
fn extend<T>(list: &mut Vec<T>, items: impl Iterator<Item = T>) -> Result<()> {
    let count = items.size_hint().0;
    list.try_reserve(count).map_err(|_| error!(Limit as MemoryError, "cannot allocate room to bound the errors"))?;
    list.extend(items);
    Ok(())
}

pub(super) fn collect<T>(items: impl Iterator<Item = T>) -> Result<Vec<T>> {
    let mut list = Vec::new();
    extend(&mut list, items).map(|()| list)
}

impl<'a> Call<'a> {
    /// The outputs. Parameters that `are_given` are the caller's own, and not what an earlier run has computed.
    pub(super) fn bound_all(mut self, params: Vec<Bounded<'a>>, are_given: bool) -> Result<Vec<Bounded<'a>>> {
        let (graph, last_uses) = (self.graph, last_uses(self.graph));
        let mut nodes = Vec::from_iter(graph.nodes.iter().map(|_| Vec::<Bounded<'_>>::new()));
        for (id, node) in graph.nodes.iter().enumerate().filter(|(id, _)| last_uses[*id].is_some()) {
            let operands = Vec::from_iter(node.inputs.iter().flat_map(|&input| &nodes[input]));
            let values = Vec::from_iter(operands.iter().map(|operand| &operand.value));
            nodes[id] = match node.form {
                Form::Param(place) => vec![params[place].clone()],

                _ => {
                    let results = match node.form {
                        Form::Host(index) => self.host(&graph.host_calls[index], &values)?.into_vec(),

                        _ => vec![self.node(id, node, &values)?],
                    };
                    let bound = |value| {
                        Ok(Bounded { allowed: self.bound(id, node, &operands, &value, are_given)?.into(), value })
                    };
                    results.into_iter().map(bound).collect::<Result<_>>()?
                }
            };
            node.inputs.iter().filter(|&&input| last_uses[input] == Some(id)).for_each(|&input| nodes[input].clear());
        }
        self.faults.check(&graph.outputs)?;
        Ok(graph.outputs.iter().map(|&output| nodes[output][0].clone()).collect())
    }

    fn bound(
        &self,
        id: NodeId,
        node: &Node,
        inputs: &[&Bounded<'a>],
        value: &Value<'a>,
        are_given: bool,
    ) -> Result<Vec<Allowed>> {
        let result = value.view().to_tensor()?;
        let certain = |input: &&Bounded<'_>| input.allowed.iter().all(Allowed::is_certain);
        match node.form {
            _ if result.is_empty() => Ok(vec![]),
            Form::HostResult(index) => collect(inputs[index].allowed.iter().copied()),
            Form::View(_) | Form::Reshape | Form::Concat(_) => self.moved(id, node, inputs, None),
            Form::Gather { .. } | Form::Compress(_) if certain(&inputs[1]) => {
                self.moved(id, node, &inputs[..1], Some(&inputs[1].value))
            }
            Form::Map | Form::Call(_) => {
                let is_given = |&input: &NodeId| matches!(self.graph.nodes[input].form, Form::Param(_));
                elementwise(self.graph.op(node), inputs, &result, are_given && node.inputs.iter().all(is_given))
            }
            Form::Reduce { monoid: monoid @ (Monoid::Max | Monoid::Min), axes } => {
                extremes(inputs[0], monoid, axes, &result)
            }
            Form::Reduce { monoid, axes } if node.dtype.is_float() => total(inputs[0], monoid, axes, &result),
            Form::Reduce { monoid: Monoid::Sum, axes } if !certain(&inputs[0]) => count(inputs[0], axes, &result),
            Form::Reduce { monoid: Monoid::First, axes } => first(inputs[0], axes, &result),
            Form::Dot(ref dot) if node.dtype.is_float() => {
                product(dot, inputs, &self.shape(&dot.space(self.graph, node))?, self.sizes, &result)
            }
            _ => {
                let reproducible = inputs.iter().flat_map(|input| input.allowed.iter()).all(|input| input.reproducible);
                let is_certain = inputs.iter().all(certain);
                let allow = |value| if is_certain { Allowed::only(value) } else { Allowed::anything(result.dtype()) };
                collect(result.scalars().map(|value| allow(value).reproducible_if(reproducible)))
            }
        }
    }

    /// Runs a node that only moves elements on their places instead, to see where each comes from.
    fn moved(&self, id: NodeId, node: &Node, sources: &[&Bounded<'a>], by: Option<&Value<'a>>) -> Result<Vec<Allowed>> {
        let (mut all, mut numbered) = (vec![], vec![]);
        for source in sources {
            numbered.push(places(source.value.view().shape(), all.len())?);
            extend(&mut all, source.allowed.iter().copied())?;
        }
        let mut call = Call { faults: Faults::default(), ..*self };
        let node = Node { dtype: DType::U64, ..node.clone() };
        let origins = call.node(id, &node, &Vec::from_iter(numbered.iter().chain(by)))?.into_tensor()?;
        collect(origins.as_slice::<u64>()?.iter().map(|&origin| all[origin as usize]))
    }
}

/// A tensor that counts up from `first`.
fn places<'a>(shape: &[usize], first: usize) -> Result<Value<'a>> {
    let count: usize = shape.iter().product();
    Ok(Tensor::from(collect(first as u64..(first + count) as u64)?).reshape(shape)?.into())
}

/// For each element of `target`, the place in a tensor of `shape` that broadcasts to it.
fn broadcast_places(shape: &[usize], target: &[usize]) -> Result<Vec<u64>> {
    places(shape, 0)?.broadcast(target)?.into_tensor()?.into_vec()
}

/// The elements of `input`, each with the place of the result that it is reduced into.
fn terms<'a>(input: &'a Bounded<'_>, axes: Axes) -> Result<impl Iterator<Item = (usize, &'a Allowed)>> {
    let view = input.value.view();
    let kept = view.shape().iter().enumerate().map(|(axis, &size)| if axes.contains(axis) { 1 } else { size });
    let slots = broadcast_places(&Vec::from_iter(kept), view.shape())?;
    Ok(slots.into_iter().map(|slot| slot as usize).zip(input.allowed.iter()))
}

/// The gap between 1 and the next float, the smallest normal float, and the largest.
fn format(dtype: DType) -> (f64, f64, f64) {
    match dtype {
        DType::F16 => (2f64.powi(-10), 2f64.powi(-14), 65504.0),
        DType::BF16 => (2f64.powi(-7), f32::MIN_POSITIVE.into(), f32::MAX.into()),
        DType::F32 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into(), f32::MAX.into()),
        _ => (f64::EPSILON, f64::MIN_POSITIVE, f64::MAX),
    }
}

fn width(allowed: &Allowed) -> f64 {
    let ends = allowed.ends().filter(|[low, high]| low != high);
    ends.map_or(0.0, |[low, high]| high.to_f64() - low.to_f64())
}

/// Bounds each element by the op's results at the corners of its inputs' ranges. A NaN in inputs that `are_given` has
/// the caller's bits.
pub(super) fn elementwise(
    op: &OpInfo,
    inputs: &[&Bounded<'_>],
    result: &Tensor,
    are_given: bool,
) -> Result<Vec<Allowed>> {
    let dtype = result.dtype();
    let rounds = !op.exact && op.reference.is_some() && dtype.is_float();
    let origins = inputs.iter().map(|input| broadcast_places(input.value.view().shape(), result.shape()));
    let origins = origins.collect::<Result<Vec<_>>>()?;
    let operands = |at: usize| -> SmallVec<[Allowed; 3]> {
        inputs.iter().zip(&origins).map(|(input, origins)| input.allowed[origins[at] as usize]).collect()
    };
    let is_integer = |place: usize| inputs[place].value.view().dtype().is_integer();
    let (mut columns, mut owners) = (vec![vec![]; inputs.len()], vec![]);
    let mut all = collect(result.scalars().map(Allowed::only))?;
    for (at, own) in all.iter_mut().enumerate() {
        let operands = operands(at);
        let is_certain = operands.iter().all(Allowed::is_certain);
        let shows_nan = op.leeway == Leeway::ReadsNanBits && !are_given && operands.iter().any(|operand| operand.nan);
        // Integer ops wrap and mask, and nothing is known of a user's function.
        let is_erratic = (!is_certain && op.reference.is_none())
            || operands.iter().enumerate().any(|(place, operand)| is_integer(place) && operand.steps() > 1)
            || (rounds && operands.iter().any(|operand| width(operand).is_infinite()));
        let allowed = if shows_nan || is_erratic { Allowed::anything(dtype) } else { *own };
        *own = allowed.reproducible_if(!shows_nan && operands.iter().all(|operand| operand.reproducible));
        if !shows_nan && !is_erratic && (rounds || !is_certain) {
            extend(&mut owners, repeat_n(at, corners(inputs, &operands, &mut columns)?))?;
        }
    }
    // In `f64`, the reference of a narrower float is as good as the true value.
    let working = |dtype| if rounds { DType::F64 } else { dtype };
    let column = |column: &Vec<Scalar>| Tensor::from_fn(working(column[0].dtype()), &[column.len()], |at| column[at]);
    let mut samples = Tensor::zeros(working(dtype), &[owners.len()])?;
    if let Some(reference) = op.reference.filter(|_| !owners.is_empty()) {
        let columns = columns.iter().map(column).collect::<Result<Vec<_>>>()?;
        reference(&Vec::from_iter(columns.iter().map(Tensor::view)), &mut samples.view_mut())?;
    }
    for (&at, sample) in owners.iter().zip(samples.scalars()) {
        all[at] = if rounds { with_error(all[at], sample.to_f64(), dtype, op.leeway) } else { all[at].with(sample) };
    }
    for (at, allowed) in all.iter_mut().enumerate() {
        match op.leeway {
            Leeway::EitherZero if operands(at).iter().any(|operand| operand.has(-0.0)) => {
                *allowed = allowed.with_either_zero();
            }
            // A range this wide, or results this far apart, may hide a peak, a pole or a jump.
            Leeway::Periodic if !operands(at).iter().all(Allowed::is_certain) => {
                let spread: f64 = operands(at).iter().map(width).sum();
                let divisor = operands(at).get(1).and_then(Allowed::ends).map(|[low, _]| low.to_f64().abs());
                if spread > 1e-3 * divisor.unwrap_or(1.0) || (allowed.steps() > 64 && width(allowed) > 100.0 * spread) {
                    *allowed = Allowed::anything(dtype).reproducible_if(allowed.reproducible);
                }
            }
            _ => {}
        }
    }
    Ok(all)
}

/// Appends every combination of the operands' telling values to `columns`, and gives their number. Those values are
/// the ends, and inside them the points where ops turn or end, and where operands can be equal.
fn corners(inputs: &[&Bounded<'_>], operands: &[Allowed], columns: &mut [Vec<Scalar>]) -> Result<usize> {
    let telling = |(input, operand): (&&Bounded<'_>, &Allowed)| {
        let dtype = input.value.view().dtype();
        let mut values = SmallVec::<[Scalar; 4]>::from_iter(operand.ends().into_iter().flatten());
        values.dedup();
        if operand.steps() > 1 {
            let turns = [-1.0, -0.0, 0.0, 1.0].map(|turn| Scalar::from_f64(dtype, turn));
            let others = operands.iter().filter(|other| *other != operand).filter_map(|other| Some(other.ends()?[0]));
            values.extend(turns.into_iter().chain(others).filter(|&value| operand.contains(value)));
        }
        values.extend(operand.nan.then(|| Scalar::from_f64(dtype, f64::NAN)));
        values
    };
    let choices: SmallVec<[_; 3]> = inputs.iter().zip(operands).map(telling).collect();
    let count = choices.iter().map(|values| values.len()).product();
    for mut combination in 0..count {
        for (column, values) in columns.iter_mut().zip(&choices) {
            extend(column, once(values[combination % values.len()]))?;
            combination /= values.len();
        }
    }
    Ok(count)
}

/// Adds all that a math function may give where the reference gives `value`.
fn with_error(allowed: Allowed, value: f64, dtype: DType, leeway: Leeway) -> Allowed {
    if !value.is_finite() {
        return allowed.with_f64(value);
    }
    let (epsilon, smallest, _) = format(dtype);
    let bound = if leeway == Leeway::Tight { 2.0 } else { 4.0 };
    let ulps = match dtype {
        DType::F32 => bound,
        // Here the reference is rounded too, and keeps to the same bound.
        DType::F64 => 2.0 * bound,
        _ => 1.0,
    };
    let scale = value.abs().max(if leeway == Leeway::Absolute { 1.0 } else { smallest });
    let error = ulps * epsilon * f64::from_bits(scale.to_bits() >> 52 << 52);
    if leeway == Leeway::Absolute {
        return allowed.with_f64(value - error).with_f64(value + error);
    }
    let may_flush = leeway == Leeway::Flushes && dtype != DType::F16 && value.abs() < 1000.0 * smallest;
    let nearer = if may_flush { 0.0 } else { (value.abs() - error).max(0.0) };
    allowed.with_f64(nearer.copysign(value)).with_f64((value.abs() + error).copysign(value))
}

fn extremes(input: &Bounded<'_>, monoid: Monoid, axes: Axes, result: &Tensor) -> Result<Vec<Allowed>> {
    let mut all = collect(repeat_n((Allowed::only(monoid.identity(result.dtype())), false), result.len()))?;
    for (slot, term) in terms(input, axes)? {
        all[slot] = (all[slot].0.extreme(*term, monoid == Monoid::Max), all[slot].1 || term.has(-0.0));
    }
    collect(all.into_iter().map(|(allowed, zeros)| if zeros { allowed.with_either_zero() } else { allowed }))
}

/// From the first term that may be true, up to the first that must be, or else the last that may.
fn first(input: &Bounded<'_>, axes: Axes, result: &Tensor) -> Result<Vec<Allowed>> {
    let mut all = collect(result.scalars().map(Allowed::only))?;
    // For each result, the place of its next term, until one must be true.
    let mut places = collect(repeat_n(Some(0i64), all.len()))?;
    for (slot, term) in terms(input, axes)? {
        let Some(place) = places[slot] else { continue };
        let allowed = if term.contains(true.into()) { all[slot].with(place.into()) } else { all[slot] };
        all[slot] = allowed.reproducible_if(allowed.reproducible && term.reproducible);
        places[slot] = term.contains(false.into()).then_some(place + 1);
    }
    Ok(all)
}

/// An integer sum of uncertain terms, such as a count of comparisons.
fn count(input: &Bounded<'_>, axes: Axes, result: &Tensor) -> Result<Vec<Allowed>> {
    let mut sums = collect(repeat_n(([0i128; 2], true), result.len()))?;
    for (slot, term) in terms(input, axes)? {
        let ends = term.ends().ok_or_else(|| error!(Internal, "an integer has no range"))?;
        let (sum, reproducible) = sums[slot];
        sums[slot] = ([0, 1].map(|end| sum[end] + ends[end].to_i128()), reproducible && term.reproducible);
    }
    let (dtype, (least, greatest)) = (result.dtype(), result.dtype().integer_range());
    let allow = |[low, high]: [i128; 2]| match low == high || (least <= low && high <= greatest) {
        true => Allowed::only(Scalar::from_i128(dtype, low)).with(Scalar::from_i128(dtype, high)),
        false => Allowed::anything(dtype),
    };
    collect(sums.into_iter().map(|(ends, reproducible)| allow(ends).reproducible_if(reproducible)))
}

/// Two `f64` tensors: the size of each of the interpreter's elements, and that plus how far off it may be.
///
/// An infinity or a NaN counts as `neutral` where the terms `are_certain`, since any order then carries it through.
fn magnitudes<'a>(input: &Bounded<'_>, neutral: f64, are_certain: bool) -> Result<[Value<'a>; 2]> {
    let tensor = input.value.view().to_tensor()?;
    let pair = |(value, allowed): (Scalar, &Allowed)| match (value.to_f64(), allowed.ends()) {
        (value, Some([low, high])) if value.is_finite() && !allowed.nan => {
            (value.abs(), value.abs() + (value - low.to_f64()).max(high.to_f64() - value))
        }
        _ => (neutral, if are_certain { neutral } else { f64::INFINITY }),
    };
    let pairs = || tensor.scalars().zip(input.allowed.iter()).map(pair);
    let (near, far) = (collect(pairs().map(|pair| pair.0))?, collect(pairs().map(|pair| pair.1))?);
    Ok([Tensor::from(near).reshape(tensor.shape())?.into(), Tensor::from(far).reshape(tensor.shape())?.into()])
}

/// The range around a sum or product `value` that took `roundings` in a row. `near` and `far` are the same sum or
/// product of the two [`magnitudes`].
fn around(value: Scalar, near: f64, far: f64, roundings: usize) -> Allowed {
    let (dtype, (epsilon, smallest, largest)) = (value.dtype(), format(value.dtype()));
    // A rounding is off by half of `epsilon`, in the interpreter, in the generated code, and in `near` and `far`.
    let slack = roundings as f64 * (epsilon + f64::EPSILON);
    let error = (far - near).abs() + slack * (far + smallest);
    let allowed = match far + error < largest {
        true => Allowed::only(value).with_f64(value.to_f64() - error).with_f64(value.to_f64() + error),
        false => Allowed::anything(dtype),
    };
    allowed.reproducible_if(false)
}

/// The most additions that a term of a pairwise sum goes through.
const PAIRWISE_DEPTH: usize = 128;

/// A float sum or product, in any order.
fn total(input: &Bounded<'_>, monoid: Monoid, axes: Axes, result: &Tensor) -> Result<Vec<Allowed>> {
    let reduced = |value: &Value<'_>| -> Result<Vec<f64>> {
        reduce::reduce(value, monoid, axes, result.shape())?.into_tensor()?.into_vec()
    };
    let are_certain = input.allowed.iter().all(Allowed::is_certain);
    let [near, far] = magnitudes(input, monoid.identity(DType::F64).to_f64(), are_certain)?;
    let (mut farthest, mut roundings) = (reduced(&far)?, input.allowed.len() / result.len());
    if monoid == Monoid::Sum {
        roundings = roundings.min(PAIRWISE_DEPTH);
    } else {
        // Some order takes all the large factors first, and some all the small ones.
        let (_, smallest, largest) = format(result.dtype());
        let mut reach = collect(repeat_n((1.0, 1.0), result.len()))?;
        for ((slot, _), &factor) in terms(input, axes)?.zip(far.view().as_slice::<f64>()?) {
            let (small, large) = &mut reach[slot];
            *(if factor < 1.0 { small } else { large }) *= if factor == 0.0 { 1.0 } else { factor };
        }
        for (far, (small, large)) in farthest.iter_mut().zip(reach) {
            if small < 2.0 * smallest || large > largest / 2.0 {
                *far = f64::INFINITY;
            }
        }
    }
    let bounds = reduced(&near)?.into_iter().zip(farthest);
    collect(result.scalars().zip(bounds).map(|(value, (near, far))| around(value, near, far, roundings)))
}

fn product(
    dot: &Dot,
    inputs: &[&Bounded<'_>],
    space: &[usize],
    sizes: &[i64],
    result: &Tensor,
) -> Result<Vec<Allowed>> {
    let are_certain = inputs.iter().flat_map(|input| input.allowed.iter()).all(Allowed::is_certain);
    let (left, right) = (magnitudes(inputs[0], 0.0, are_certain)?, magnitudes(inputs[1], 0.0, are_certain)?);
    let multiplied = |which: usize| -> Result<Vec<f64>> {
        super::dot::dot(dot, [&left[which], &right[which]], space, sizes)?.into_tensor()?.into_vec()
    };
    let roundings = dot.summed.iter().map(|axis| space[axis]).product::<usize>() + 1;
    let bounds = multiplied(0)?.into_iter().zip(multiplied(1)?);
    collect(result.scalars().zip(bounds).map(|(value, (near, far))| around(value, near, far, roundings)))
}
