//! Finds the innermost loops that count, and the elements that move through their arrays in step with the count.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;

use super::{Arithmetic, BlockId, Computation, Element, End, Flow, Place, Procedure, Statement, StepId, Variable};
use crate::base::tensor::DType;

/// An index is followed through this many operations at most.
const MOST_FOLLOWED: usize = 12;

/// A loop that goes round while `position < count`, adds 1 to that position each time, and takes no step.
pub(crate) struct Counted<'p> {
    pub head: BlockId,
    /// The first block of a round, and the one that ends it.
    pub body: BlockId,
    pub latch: BlockId,
    pub position: Variable,
    pub count: Variable,
    /// The variables that get their values in it.
    inside: HashSet<Variable>,
    pub streams: Vec<Stream<'p>>,
    /// The stream of each load or store that has one, by the step with which it fails.
    pub stream_of: HashMap<StepId, usize>,
    /// Streams that a round reaches one after another with nothing seen between them, and their steps, by the first's.
    /// One test there serves for them all.
    pub groups: BTreeMap<StepId, Vec<(usize, StepId)>>,
}

/// Elements of which each index stays as it is, or moves by 1, from one round to the next.
pub(crate) struct Stream<'p> {
    pub element: &'p Element,
    pub is_store: bool,
    pub slopes: SmallVec<[i64; 3]>,
    /// Whether every round reaches it, before anything else that can fail or be seen. It may then fail at the start.
    pub comes_first: bool,
    /// An earlier stream that loads the elements which this one stores.
    pub twin: Option<usize>,
}

impl<'p> Counted<'p> {
    /// The loop whose way back starts at `latch`, if it is one.
    pub fn ending_at(procedure: &'p Procedure, flow: &Flow<'p>, latch: BlockId) -> Option<Self> {
        let End::Jump(head, args) = &procedure.blocks[latch].end else { return None };
        let (head, top) = (*head, &procedure.blocks[*head]);
        let (&End::Branch(condition, body, _), [Statement::Assign(test, Computation::Map(op, operands))]) =
            (&top.end, &top.statements[..])
        else {
            return None;
        };
        let [position, count] = operands[..] else { return None };
        let Some(Place::Scalar(next)) = args[top.params.iter().position(|param| *param == Place::Scalar(position))?]
        else {
            return None;
        };
        let blocks = flow.loop_blocks(head, latch)?;
        let statements = || blocks.iter().flat_map(|&id| &procedure.blocks[id].statements);
        let params = || blocks.iter().flat_map(|&id| &procedure.blocks[id].params);
        let places = params().copied().chain(statements().flat_map(|statement| procedure.effects(statement).1));
        let inside = places.map(|place| place.variable()).collect::<Option<HashSet<_>>>()?;
        let is_next = matches!(flow.definition(next), Some(Computation::Map(op, operands))
            if &*op.name == "add" && !op.is_custom && operands[0] == position && flow.constant(operands[1]) == Some(1));
        let is_counted =
            (*test, &*op.name, op.is_custom, procedure.variables[position]) == (condition, "less", false, DType::I64);
        if !is_counted
            || !is_next
            || !blocks.contains(&body)
            || inside.contains(&count)
            || statements().any(|own| matches!(own, Statement::Step(_)))
        {
            return None;
        }
        let mut own = Counted {
            head,
            body,
            latch,
            position,
            count,

            inside,
            streams: Vec::new(),
            stream_of: HashMap::new(),
            groups: BTreeMap::new(),
        };
        for &id in &blocks {
            let (mut leader, mut comes_first) = (None, id == body);
            for statement in &procedure.blocks[id].statements {
                let (element, is_store) = match statement {
                    Statement::Load(_, element) => (Some(element), false),
                    Statement::Store(element, _) => (Some(element), true),
                    Statement::Assign(_, computation) if !matches!(computation, Computation::Exact(..)) => continue,
                    _ => (None, false),
                };
                let stream = element
                    .and_then(|element| Some((own.add_stream(flow, element, is_store, comes_first)?, element.failure)));
                if let Some((stream, failure)) = stream.filter(|(stream, _)| !own.streams[*stream].comes_first) {
                    let group = own.groups.entry(*leader.get_or_insert(failure)).or_default();
                    group.extend(group.iter().all(|known| known.0 != stream).then_some((stream, failure)));
                }
                if stream.is_none() || is_store {
                    (leader, comes_first) = (None, false);
                }
            }
        }
        Some(own)
    }

    pub fn is_inside(&self, variable: Variable) -> bool {
        self.inside.contains(&variable)
    }

    fn add_stream(
        &mut self,
        flow: &Flow<'p>,
        element: &'p Element,
        is_store: bool,
        comes_first: bool,
    ) -> Option<usize> {
        let slope = |&index: &Variable| self.slope(flow, index, 0).filter(|slope| slope.unsigned_abs() <= 1);
        let slopes = element.indices.iter().map(slope).collect::<Option<_>>()?;
        let is_it = |stream: &Stream<'_>| {
            (stream.element.slot, stream.element.is_from_start) == (element.slot, element.is_from_start)
                && stream
                    .element
                    .indices
                    .iter()
                    .zip(&element.indices)
                    .all(|(&a, &b)| flow.are_equal(a, b, MOST_FOLLOWED))
        };
        let twin = self.streams.iter().position(|own| is_it(own) && !own.is_store);
        let place =
            self.streams.iter().position(|own| is_it(own) && own.is_store == is_store).unwrap_or(self.streams.len());
        if place == self.streams.len() {
            self.streams.push(Stream { element, is_store, slopes, comes_first, twin });
        }
        self.stream_of.insert(element.failure, place);
        Some(place)
    }

    /// What a round adds to a variable, in arithmetic that wraps, if that is a constant.
    pub fn slope(&self, flow: &Flow<'p>, variable: Variable, depth: usize) -> Option<i64> {
        if variable == self.position || !self.is_inside(variable) {
            return Some((variable == self.position).into());
        }
        let (op, operands) = match flow.definition(variable).filter(|_| depth < MOST_FOLLOWED)? {
            Computation::Const(_) | Computation::Size(..) => return Some(0),
            Computation::Exact(Arithmetic::Add, operands, _) => ("add", &operands[..]),
            Computation::Exact(Arithmetic::Subtract, operands, _) => ("subtract", &operands[..]),
            Computation::Exact(Arithmetic::Multiply, operands, _) => ("multiply", &operands[..]),
            Computation::Map(op, operands) if !op.is_custom && op.exact => (&*op.name, &operands[..]),
            _ => return None,
        };
        let slopes = operands
            .iter()
            .map(|&operand| self.slope(flow, operand, depth + 1))
            .collect::<Option<SmallVec<[_; 3]>>>()?;
        match (op, &slopes[..]) {
            _ if slopes.iter().all(|&slope| slope == 0) => Some(0),
            ("add", &[a, b]) => a.checked_add(b),
            ("subtract", &[a, b]) => a.checked_sub(b),
            ("multiply", &[a, 0]) => a.checked_mul(flow.constant(operands[1])?),
            ("multiply", &[0, b]) => b.checked_mul(flow.constant(operands[0])?),
            _ => None,
        }
    }
}
