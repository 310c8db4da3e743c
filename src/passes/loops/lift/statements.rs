//! A procedure's statements in lane code.

use smallvec::SmallVec;

use super::{Held, Lifter, Parts, Source, Stored};
use crate::base::tensor::DType;
use crate::ir::lane::{Lane, Signature};
use crate::ir::procedure::{Arithmetic, Computation, Element, Statement, Variable};

type Lanes<'a> = SmallVec<[Lane<'a>; 2]>;

impl<'a> Lifter<'a> {
    pub(super) fn number(&mut self, variable: Variable) -> Option<Lanes<'a>> {
        let Held::Number(parts) = self.values.get(&variable)? else { return None };
        Some(parts.iter().map(|&part| self.tape.here(part)).collect())
    }

    fn parts(&self, lanes: Lanes<'a>) -> Parts<'a> {
        lanes.into_iter().map(|lane| self.tape.made(lane)).collect()
    }

    /// The dtype in which a track is moved. A byte that no round stores to stays as it is, even if it is no `bool`.
    pub(super) fn storage(&self, track: usize) -> DType {
        Some(self.vectors.tracks[track].dtype).filter(|&dtype| dtype != DType::Bool).unwrap_or(DType::U8)
    }

    pub(super) fn load_track(&mut self, track: usize) -> Parts<'a> {
        self.tape.load_parts(|part| Source::Loaded(track, part), self.storage(track))
    }

    pub(super) fn statement(&mut self, statement: &Statement) -> Option<()> {
        let (procedure, vectors) = (self.procedure, self.vectors);
        let (to, lanes) = match statement {
            Statement::Assign(to, computation) if let Some(total) = self.add_term(computation) => {
                self.values.insert(*to, total);
                return Some(());
            }
            Statement::Assign(to, computation) => (*to, self.compute(*to, computation)?),
            Statement::Load(to, element) if let Some(&track) = vectors.track_of.get(&element.failure) => {
                let parts = self.way.stored[track].clone().map_or_else(|| self.load_track(track), |own| own.parts);
                let (from, dtype) = (self.storage(track), procedure.variables[*to]);
                (*to, parts.into_iter().map(|part| self.tape.here(part).cast(from, dtype)).collect())
            }
            Statement::Load(to, element) => (*to, self.gather(element)?),
            Statement::Store(element, value) => {
                let (track, dtype) = (*vectors.track_of.get(&element.failure)?, procedure.variables[*value]);
                let lanes =
                    self.number(*value)?.into_iter().map(|lane| lane.cast(dtype, self.storage(track))).collect();
                self.way.stored[track] = Some(Stored { parts: self.parts(lanes), mask: None });
                return Some(());
            }
            Statement::FailIf(condition, _) => return self.number(*condition).map(|holds| self.alarm(holds[0])),
            Statement::Step(_) => return None,
        };
        self.values.insert(to, Held::Number(self.parts(lanes)));
        Some(())
    }

    /// The total that a computation gives, if it takes one.
    fn add_term(&mut self, computation: &Computation) -> Option<Held<'a>> {
        let (op, &[a, b]) = computation.as_builtin()? else { return None };
        let (at, mut terms, term) = match (self.values.get(&a)?, self.values.get(&b)?) {
            (Held::Total(at, terms), _) => (*at, terms.clone(), b),
            (_, Held::Total(at, terms)) => (*at, terms.clone(), a),
            _ => return None,
        };
        let term = self.number(term)?[0];
        terms.push(self.tape.made(if op == "subtract" { -term } else { term }));
        Some(Held::Total(at, terms))
    }

    fn compute(&mut self, to: Variable, computation: &Computation) -> Option<Lanes<'a>> {
        let variables = &self.procedure.variables;
        let value = match computation {
            Computation::Const(value) => return Some(self.tape.constant(*value).iter().map(|own| own.lane).collect()),
            Computation::Map(op, operands) => {
                let args = operands.iter().map(|&own| Some(self.number(own)?[0])).collect::<Option<Vec<_>>>()?;
                let inputs = Vec::from_iter(operands.iter().map(|&own| variables[own]));
                op.lanes?(&args, Signature { inputs: &inputs, output: variables[to] })
            }
            Computation::Exact(arithmetic, [a, b], _) => {
                let (result, may_overflow) = exact(*arithmetic, self.number(*a)?[0], self.number(*b)?[0]);
                // An index that a small step had made wrap would be far outside its array.
                let is_small =
                    |operand: Lane<'_>| operand.known_bits().is_some_and(|bits| i32::try_from(bits as i64).is_ok());
                let is_checked = self.vectors.indices.contains(&to)
                    && *arithmetic != Arithmetic::Multiply
                    && (is_small(self.number(*a)?[0]) || is_small(self.number(*b)?[0]));
                if !self.vectors.tallies.contains(&to) && !is_checked {
                    self.alarm(may_overflow);
                }
                result
            }
            Computation::Size(slot, axis) => self.tape.load_integer(Source::Size(*slot, *axis)),
            Computation::Spares(_) => return None,
            Computation::Complex(parts) => return parts.iter().map(|&part| Some(self.number(part)?[0])).collect(),
            Computation::Part(z, part) => self.number(*z)?[*part],
        };
        Some([value][..].into())
    }

    /// The runtime sees to it that a table has elements, and that its sizes and strides fit 32 bits.
    fn gather(&mut self, &Element { slot, ref indices, is_from_start, .. }: &Element) -> Option<Lanes<'a>> {
        let mut address = self.tape.load_integer(Source::Address(slot));
        for (axis, &index) in indices.iter().enumerate() {
            let [size, stride] =
                [Source::Size, Source::Stride].map(|source| self.tape.load_integer(source(slot, axis)));
            let index = self.number(index)?[0];
            let place = if is_from_start { index } else { index + index.lt(0).select(size, 0) };
            let is_inside = place.below(size);
            self.alarm(!is_inside);
            address = address + is_inside.select(place, 0).mul_halves(stride);
        }
        let dtype = self.procedure.slots[slot].0;
        let offsets = (0..dtype.size()).step_by(dtype.part().size());
        Some(
            offsets
                .map(|at| self.tape.gather(if at == 0 { address } else { address + at as i64 }, dtype.part()))
                .collect(),
        )
    }
}

/// The result, and a mask that is set at least where that does not fit.
fn exact<'a>(arithmetic: Arithmetic, a: Lane<'a>, b: Lane<'a>) -> (Lane<'a>, Lane<'a>) {
    match (arithmetic, a.known_bits(), b.known_bits()) {
        (Arithmetic::Add, _, Some(term)) if term as i64 >= 0 => (a + b, a.gt(i64::MAX - term as i64)),
        (Arithmetic::Subtract, _, Some(term)) if term as i64 >= 0 => (a - b, a.lt(i64::MIN + term as i64)),
        (Arithmetic::Add, ..) => (a + b, ((a ^ (a + b)) & (b ^ (a + b))).lt(0)),
        (Arithmetic::Subtract, ..) => (a - b, ((a ^ b) & (a ^ (a - b))).lt(0)),
        (Arithmetic::Multiply, Some(_), None) => exact(arithmetic, b, a),
        (Arithmetic::Multiply, _, Some(factor)) => {
            let most = (i64::MAX as u64 / (factor as i64).unsigned_abs().max(1)) as i64;
            (a * b, a.gt(most) | a.lt(-most))
        }
        (Arithmetic::Multiply, ..) => {
            let estimate = a.cast(DType::I64, DType::F64) * b.cast(DType::I64, DType::F64);
            (a * b, estimate.abs().gt(9e18))
        }
    }
}
