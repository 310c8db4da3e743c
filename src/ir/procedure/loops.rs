//! A routine's loops, and which of them count.

use std::collections::BTreeSet;

use hashbrown::HashSet;
use smallvec::SmallVec;

use super::{Action, Arithmetic, BlockId, Computation, End, Flow, Place, Procedure, Statement, Variable};
use crate::base::tensor::{DType, Scalar};

/// An index is followed through this many operations at most.
pub(super) const MOST_FOLLOWED: usize = 12;

#[derive(Clone)]
pub(crate) struct Loop {
    pub head: BlockId,
    /// Those from which a way leads back to the head, in their order. The head is the first.
    pub blocks: Vec<BlockId>,
    /// The places that get their values in it.
    inside: HashSet<Place>,
}

/// How a loop goes round while `position < count`, and adds 1 to that position each time.
#[derive(Clone, Copy)]
pub(crate) struct Counter {
    /// The first block of a round, the one that ends it, and the one after the last round.
    pub body: BlockId,
    pub latch: BlockId,
    pub exit: BlockId,
    pub position: Variable,
    pub next: Variable,
    pub count: Variable,
}

/// What a loop uses that is made before it.
#[derive(Clone, Default)]
pub(crate) struct Outside {
    pub constants: Vec<(Variable, Scalar)>,
    pub variables: Vec<Variable>,
    pub slots: Vec<super::Slot>,
}

/// `slope * position + constant`, plus multiples of variables from before the loop, in arithmetic that wraps.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Linear {
    pub slope: i64,
    pub constant: i64,
    /// In the order of the variables.
    pub terms: SmallVec<[(Variable, i64); 2]>,
}

impl Loop {
    /// Each comes before those inside it.
    pub fn all(procedure: &Procedure, flow: &Flow<'_>) -> Vec<Loop> {
        let one = |&head: &BlockId| {
            let mut pending = Vec::from_iter(flow.sources(head).iter().copied().filter(|&source| source >= head));
            pending.first()?;
            let (mut blocks, mut inside) = (BTreeSet::from([head]), HashSet::new());
            while let Some(block) = pending.pop() {
                if blocks.insert(block) {
                    pending.extend(flow.sources(block));
                }
            }
            for block in blocks.iter().map(|&id| &procedure.blocks[id]) {
                inside.extend(block.params.iter().copied());
                block.statements.iter().for_each(|statement| inside.extend(procedure.effects(statement).1));
            }
            Some(Loop { head, blocks: blocks.into_iter().collect(), inside })
        };
        flow.blocks.iter().filter_map(one).collect()
    }

    pub fn contains(&self, block: BlockId) -> bool {
        self.blocks.binary_search(&block).is_ok()
    }

    /// Those of the loops after it that are inside it.
    pub fn inner<'l>(&self, later: &'l [Loop]) -> Vec<&'l Loop> {
        later.iter().filter(|own| self.contains(own.head)).collect()
    }

    pub fn makes(&self, place: Place) -> bool {
        self.inside.contains(&place)
    }

    pub fn is_inside(&self, variable: Variable) -> bool {
        self.makes(Place::Scalar(variable))
    }

    pub fn statements<'p>(&self, procedure: &'p Procedure) -> impl Iterator<Item = &'p Statement> {
        self.blocks.iter().flat_map(|&id| &procedure.blocks[id].statements)
    }

    /// The blocks after it that a round may go to, as a `break`, a `return` or a `raise` does.
    pub fn early_exits(&self, procedure: &Procedure) -> impl Iterator<Item = BlockId> {
        self.blocks[1..].iter().flat_map(|&id| procedure.blocks[id].end.targets()).filter(|&to| !self.contains(to))
    }

    pub fn counter(&self, procedure: &Procedure, flow: &Flow<'_>) -> Option<Counter> {
        let (top, &[entry, latch]) = (&procedure.blocks[self.head], flow.sources(self.head)) else { return None };
        let (&End::Branch(condition, body, exit), [Statement::Assign(test, Computation::Map(op, operands))]) =
            (&top.end, &top.statements[..])
        else {
            return None;
        };
        let (&[position, count], End::Jump(_, args)) = (&operands[..], &procedure.blocks[latch].end) else {
            return None;
        };
        let next = args[top.params.iter().position(|param| *param == Place::Scalar(position))?]?.variable()?;
        let is_next = match flow.definition(next)? {
            Computation::Map(op, operands) if &*op.name == "add" && !op.is_custom => [operands[0], operands[1]],
            Computation::Exact(Arithmetic::Add, operands, _) => *operands,
            _ => return None,
        };
        let counts = (*test, &*op.name, op.is_custom) == (condition, "less", false)
            && (procedure.variables[position], is_next[0], flow.constant(is_next[1]))
                == (DType::I64, position, Some(1));
        (counts && entry < self.head && self.contains(body) && !self.contains(exit) && !self.is_inside(count))
            .then_some(Counter { body, latch, exit, position, next, count })
    }

    /// What its rounds use, with those of `more` blocks.
    pub fn outside(&self, procedure: &Procedure, flow: &Flow<'_>, more: &[BlockId]) -> Outside {
        let (mut outside, mut seen) = (Outside::default(), HashSet::new());
        for block in more.iter().map(|&id| &procedure.blocks[id]) {
            seen.extend(block.statements.iter().flat_map(|statement| procedure.effects(statement).1));
        }
        for &id in self.blocks[1..].iter().chain(more) {
            procedure.visit_uses(id, |place| match place {
                _ if self.makes(place) || !seen.insert(place) => {}
                Place::Scalar(variable) => match flow.definition(variable) {
                    Some(&Computation::Const(value)) => outside.constants.push((variable, value)),
                    _ => outside.variables.push(variable),
                },
                Place::Array(slot) => outside.slots.push(slot),
                Place::Object(_) => {}
            });
        }
        outside
    }

    /// What a round adds to a variable, in arithmetic that wraps, if that is a constant.
    pub fn slope(&self, flow: &Flow<'_>, position: Variable, variable: Variable) -> Option<i64> {
        self.slope_within(flow, position, variable, MOST_FOLLOWED)
    }

    fn slope_within(&self, flow: &Flow<'_>, position: Variable, variable: Variable, depth: usize) -> Option<i64> {
        if variable == position || !self.is_inside(variable) {
            return Some((variable == position).into());
        }
        let (op, operands) = match flow.definition(variable).filter(|_| depth > 0)? {
            Computation::Const(_) => return Some(0),
            Computation::Size(slot, _) => return (!self.makes(Place::Array(*slot))).then_some(0),
            Computation::Map(op, _) if !op.exact => return None,
            computation => computation.as_builtin()?,
        };
        let slope = |&operand: &Variable| self.slope_within(flow, position, operand, depth - 1);
        let slopes = operands.iter().map(slope).collect::<Option<SmallVec<[_; 3]>>>()?;
        match (op, &slopes[..]) {
            _ if slopes.iter().all(|&slope| slope == 0) => Some(0),
            ("add", &[a, b]) => a.checked_add(b),
            ("subtract", &[a, b]) => a.checked_sub(b),
            ("multiply", &[a, 0]) => a.checked_mul(flow.constant(operands[1])?),
            ("multiply", &[0, b]) => b.checked_mul(flow.constant(operands[0])?),
            _ => None,
        }
    }

    pub fn linear(&self, flow: &Flow<'_>, position: Variable, variable: Variable) -> Option<Linear> {
        self.linear_within(flow, position, variable, MOST_FOLLOWED)
    }

    fn linear_within(&self, flow: &Flow<'_>, position: Variable, variable: Variable, depth: usize) -> Option<Linear> {
        if let Some(constant) = flow.constant(variable) {
            return Some(Linear { constant, ..Linear::default() });
        } else if variable == position {
            return Some(Linear { slope: 1, ..Linear::default() });
        } else if !self.is_inside(variable) {
            return Some(Linear { terms: [(variable, 1)][..].into(), ..Linear::default() });
        }
        let (op, &[a, b]) = flow.definition(variable)?.as_builtin()? else { return None };
        let [a, b] = [a, b].map(|operand| self.linear_within(flow, position, operand, depth.checked_sub(1)?));
        let (a, b, is_constant) = (a?, b?, |own: &Linear| own.slope == 0 && own.terms.is_empty());
        match op {
            "add" => Some(a.plus(&b, 1)),
            "subtract" => Some(a.plus(&b, -1)),
            "multiply" if is_constant(&a) => Some(Linear::default().plus(&b, a.constant)),
            "multiply" if is_constant(&b) => Some(Linear::default().plus(&a, b.constant)),
            _ => None,
        }
    }
}

impl Linear {
    /// Its value at a position, if that fits, given those of its variables.
    pub fn at(&self, position: i64, value: impl Fn(Variable) -> Option<i64>) -> Option<i64> {
        let mut terms = self
            .terms
            .iter()
            .map(|&(variable, factor)| Some((value(variable)?, factor)))
            .chain([Some((position, self.slope))]);
        let add = |sum: i128, term: Option<(i64, i64)>| {
            term.and_then(|(a, b)| sum.checked_add(i128::from(a) * i128::from(b)))
        };
        terms.try_fold(self.constant.into(), add)?.try_into().ok()
    }

    fn plus(mut self, other: &Linear, factor: i64) -> Self {
        let add = |own: &mut i64, more: i64| *own = own.wrapping_add(more.wrapping_mul(factor));
        add(&mut self.slope, other.slope);
        add(&mut self.constant, other.constant);
        for &(variable, more) in &other.terms {
            let at = self.terms.binary_search_by_key(&variable, |term| term.0).unwrap_or_else(|at| {
                self.terms.insert(at, (variable, 0));
                at
            });
            add(&mut self.terms[at].1, more);
        }
        self
    }
}

impl Computation {
    /// The name and the operands of one of our own ops, whether it checks for an overflow or not.
    pub fn as_builtin(&self) -> Option<(&str, &[Variable])> {
        match self {
            Computation::Map(op, operands) if !op.is_custom => Some((&op.name, operands)),
            Computation::Exact(arithmetic, operands, _) => Some((arithmetic.name(), operands)),
            _ => None,
        }
    }
}

impl Procedure {
    /// Whether a block does nothing that is seen but to raise an exception.
    pub fn only_fails(&self, block: BlockId) -> bool {
        let [before @ .., Statement::Step(step)] = &self.blocks[block].statements[..] else { return false };
        matches!(self.steps[*step].action, Action::Fail(_))
            && self.blocks[block].params.is_empty()
            && before.iter().all(|own| matches!(own, Statement::Assign(..) | Statement::Load(..)))
    }

    /// Visits each place that a block's statements, their errors or its end read.
    pub fn visit_uses(&self, block: BlockId, mut visit: impl FnMut(Place)) {
        let block = &self.blocks[block];
        block.statements.iter().flat_map(|statement| self.effects(statement).0).for_each(&mut visit);
        match &block.end {
            End::Stop => {}
            End::Jump(_, args) => args.iter().flatten().copied().for_each(visit),
            End::Branch(condition, ..) => visit(Place::Scalar(*condition)),
        }
    }
}
