//! The view that integers and slices pick of an array, as arithmetic in variables.

use hashbrown::HashMap;
use smallvec::SmallVec;

use crate::base::tensor::DType;
use crate::ir::procedure::{Computation, Element, Pick, Place, Slot, Step, Variable, Writer};

/// An operand of a run: such a view, or else a scalar.
pub(super) type Operand = Result<Window, Variable>;

#[derive(Clone)]
pub(super) struct Window {
    pub slot: Slot,
    axes: SmallVec<[Axis; 3]>,
}

#[derive(Clone, Copy, PartialEq)]
enum Axis {
    /// An index that has been checked, and may count from the end.
    At(Variable),
    /// Without a `first`, it starts at 0.
    Along {
        first: Option<Variable>,
        count: Variable,
        step: i64,
    },
    New,
}

/// What an axis has been picked by: its array, its place, and its numbers or their values.
type Key = (Slot, usize, Pick, SmallVec<[Result<i64, Variable>; 3]>);

impl Window {
    /// Those of a run, unless one has no axis or a step that is no constant.
    pub fn all(
        writer: &mut Writer,
        step: &Step,
        windows: &[Option<Vec<Pick>>],
        constants: &HashMap<Variable, i64>,
    ) -> Option<Vec<Operand>> {
        let (mut operands, mut known) = (Vec::new(), Vec::<(Key, Axis)>::new());
        for (picks, places) in step.operands(windows) {
            let mut inputs = places.iter();
            let slot = match *inputs.next()? {
                Place::Array(slot) => slot,
                scalar => {
                    operands.push(Err(scalar.variable()?));
                    continue;
                }
            };
            let (rank, mut axes, mut axis) = (writer.procedure.slots[slot].1, SmallVec::new(), 0);
            for &pick in picks.unwrap_or(&vec![Pick::Slice([false; 3]); rank]) {
                let numbers = inputs.by_ref().take(pick.numbers()).map(Place::variable).collect::<Option<Vec<_>>>()?;
                let key =
                    (slot, axis, pick, numbers.iter().map(|own| constants.get(own).copied().ok_or(*own)).collect());
                let own = match (known.iter().find(|known| known.0 == key), pick) {
                    (Some(known), _) => known.1,
                    (None, Pick::Integer) => Axis::At(numbers[0]),
                    (None, Pick::NewAxis) => Axis::New,
                    (None, Pick::Slice(given)) => {
                        let mut numbers = numbers.iter().copied();
                        let [start, stop, step] = given.map(|is_given| is_given.then(|| numbers.next()).flatten());
                        let step = step.map_or(Some(1), |step| constants.get(&step).copied());
                        let step =
                            step.filter(|step| (1..=super::LARGEST_NUMBER as u64).contains(&step.unsigned_abs()))?;
                        let size = writer.assign(DType::I64, Computation::Size(slot, axis));
                        slice(writer, size, [start, stop], step)
                    }
                };
                known.push((key, own));
                axes.push(own);
                axis += usize::from(pick != Pick::NewAxis);
            }
            (rank > 0 && axis == rank).then_some(())?;
            operands.push(Ok(Window { slot, axes }));
        }
        Some(operands)
    }

    pub fn lengths(&self, writer: &mut Writer) -> Vec<Variable> {
        let length = |axis: &Axis| match *axis {
            Axis::At(_) => None,
            Axis::Along { count, .. } => Some(count),
            Axis::New => Some(writer.constant(1i64)),
        };
        self.axes.iter().filter_map(length).collect()
    }

    pub fn element(&self, writer: &mut Writer, indices: &[Variable]) -> Element {
        let mut indices = indices.iter().copied();
        let index = |axis: &Axis| match *axis {
            Axis::At(index) => Some(index),
            Axis::Along { first, step, .. } => Some(nth(writer, first, step, indices.next()?)),
            Axis::New => indices.next().and(None),
        };
        let indices = self.axes.iter().filter_map(index).collect();
        let is_from_start = !self.axes.iter().any(|axis| matches!(axis, Axis::At(_)));
        Element { is_from_start, ..writer.element(self.slot, indices) }
    }

    /// The condition, if one is needed, that a store here leaves what is yet to be read of another view of its array: they lie
    /// apart along some axis, or that `is_in_step` and has the same elements.
    pub fn spares(&self, other: &Window, is_in_step: bool, writer: &mut Writer) -> Option<Variable> {
        if is_in_step && self.axes == other.axes {
            return None;
        }
        let [own, others] = [self, other].map(|window| window.axes.iter().copied().filter(|&axis| axis != Axis::New));
        let mut spares = is_in_step.then(|| self.is(other, writer)).flatten();
        for (axis, (a, b)) in own.zip(others).enumerate().filter(|(_, (a, b))| a != b) {
            let size = writer.assign(DType::I64, Computation::Size(self.slot, axis));
            let [a, b] = [a, b].map(|own| own.ends(writer, size));
            let (is_before, is_after) = (writer.test("less", &[a[1], b[0]]), writer.test("less", &[b[1], a[0]]));
            spares = [is_before, is_after].into_iter().chain(spares).reduce(|any, own| writer.or(any, own));
        }
        spares.or_else(|| Some(writer.constant(false)))
    }

    /// The condition that it has the elements of another view of its array, unless it cannot.
    fn is(&self, other: &Window, writer: &mut Writer) -> Option<Variable> {
        let mut pairs = Vec::new();
        for pair in self.axes.iter().zip(&other.axes).filter(|(a, b)| a != b) {
            match pair {
                (&Axis::At(a), &Axis::At(b)) => pairs.push([a, b]),
                (&Axis::Along { first, count, step }, &Axis::Along { first: start, count: length, step: by })
                    if step == by =>
                {
                    pairs.extend([
                        [first, start].map(|own| own.unwrap_or_else(|| writer.constant(0i64))),
                        [count, length],
                    ]);
                }
                _ => return None,
            }
        }
        let are_equal = Vec::from_iter(pairs.iter().map(|pair| writer.test("equal", pair)));
        are_equal.into_iter().reduce(|all, own| writer.and(all, own)).filter(|_| self.axes.len() == other.axes.len())
    }
}

impl Axis {
    /// Its least and its greatest place, if it has any.
    fn ends(self, writer: &mut Writer, size: Variable) -> [Variable; 2] {
        match self {
            Axis::At(index) => [from_start(writer, index, size); 2],
            Axis::Along { first, count, step } => {
                let last = writer.plus(count, -1);
                let (first, last) = (first.unwrap_or_else(|| writer.constant(0i64)), nth(writer, first, step, last));
                if step > 0 { [first, last] } else { [last, first] }
            }
            Axis::New => [size; 2],
        }
    }
}

fn nth(writer: &mut Writer, first: Option<Variable>, step: i64, index: Variable) -> Variable {
    let step = (step != 1).then(|| writer.constant(step));
    let distance = step.map_or(index, |step| writer.apply("multiply", &[index, step]));
    first.map_or(distance, |first| writer.apply("add", &[first, distance]))
}

pub(super) fn from_start(writer: &mut Writer, index: Variable, size: Variable) -> Variable {
    let (is_negative, from_end) = (writer.compare("less", index, 0), writer.apply("add", &[index, size]));
    writer.apply("where", &[is_negative, from_end, index])
}

/// What [`slice_of`](crate::ir::procedure::slice_of) works out.
fn slice(writer: &mut Writer, size: Variable, bounds: [Option<Variable>; 2], step: i64) -> Axis {
    if (bounds, step) == ([None; 2], 1) {
        return Axis::Along { first: None, count: size, step };
    }
    let zero = writer.constant(0i64);
    let [least, greatest] = [zero, size].map(|end| if step < 0 { writer.plus(end, -1) } else { end });
    let [start, stop] = bounds.map(|bound| {
        let place = from_start(writer, bound?, size);
        let place = writer.apply("maximum", &[place, least]);
        Some(writer.apply("minimum", &[place, greatest]))
    });
    let first = if step < 0 { start.or(Some(greatest)) } else { start };
    let mut count = match (first, stop.unwrap_or(if step < 0 { least } else { greatest })) {
        (None, end) => end,
        (Some(first), end) => {
            let distance = writer.apply("subtract", &if step < 0 { [first, end] } else { [end, first] });
            writer.apply("maximum", &[distance, zero])
        }
    };
    if step.abs() > 1 {
        let (padded, spacing) = (writer.plus(count, step.abs() - 1), writer.constant(step.abs()));
        count = writer.apply("floor_divide", &[padded, spacing]);
    }
    Axis::Along { first, count, step }
}
