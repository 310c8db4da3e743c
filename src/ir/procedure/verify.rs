//! Checks what the machine code takes for granted, without trusting the front end.
//!
//! A load or a store is then safe: its slot has a value on every way to it, the runtime holds that value to the slot's
//! dtype and rank, and the code checks each index against the sizes that the runtime has given it.

use hashbrown::{HashMap, HashSet};

use super::{Action, BlockId, Computation, Element, End, Place, Procedure, Statement, Variable};
use crate::base::error::{Result, bail};
use crate::base::tensor::DType;

impl Procedure {
    pub fn verify(&self) -> Result<()> {
        self.routines
            .iter()
            .enumerate()
            .try_for_each(|(routine, &entry)| self.verify_routine(entry, &self.blocks_of(routine)))
    }

    fn verify_routine(&self, entry: BlockId, blocks: &[BlockId]) -> Result<()> {
        let (mut dominators, mut homes) = (HashMap::<BlockId, BlockId>::new(), HashMap::<Place, BlockId>::new());
        let mut failures = HashSet::new();
        for &id in blocks {
            let block = &self.blocks[id];
            let dominates = |dominators: &HashMap<_, _>, home: BlockId| {
                std::iter::successors(Some(id), |own| dominators.get(own).copied()).find(|own| *own <= home)
                    == Some(home)
            };
            let is_known = |homes: &HashMap<_, _>, place: &Place| {
                homes.get(place).is_some_and(|&home| dominates(&dominators, home))
            };
            let mut is_sound = block.params.iter().all(|param| id != entry && homes.insert(*param, id).is_none());
            for statement in &block.statements {
                if let Statement::Load(_, element) | Statement::Store(element, _) = statement {
                    is_sound &= failures.insert(element.failure);
                }
                let (reads, gives) = self.effects(statement);
                is_sound &= reads.iter().all(|place| is_known(&homes, place)) && self.is_typed(statement);
                is_sound &= gives.iter().all(|place| homes.insert(*place, id).is_none());
            }
            match &block.end {
                End::Stop => {
                    let is_last = |action: &Action| {
                        matches!(action, Action::Return { .. } | Action::Fail(_) | Action::Call { .. })
                    };
                    is_sound &= matches!(block.statements.last(), Some(Statement::Step(step)) if is_last(&self.steps[*step].action));
                }
                End::Jump(to, args) => {
                    let params = &self.blocks[*to].params;
                    let fits = |(param, arg): (&Place, &Option<Place>)| {
                        arg.is_none_or(|arg| is_known(&homes, &arg) && self.type_of(arg) == self.type_of(*param))
                    };
                    is_sound &= params.len() == args.len() && params.iter().zip(args).all(fits);
                }
                &End::Branch(condition, yes, no) => {
                    is_sound &= is_known(&homes, &Place::Scalar(condition)) && self.variables[condition] == DType::Bool;
                    is_sound &= [yes, no].iter().all(|&to| to > id && self.blocks[to].params.is_empty());
                }
            }
            let successors = block.end.targets();
            // A way back leads to a block that has been passed on every way here, and so changes no dominator.
            is_sound &= successors.iter().all(|&to| to > id || (to > entry && dominates(&dominators, to)));
            if !is_sound {
                bail!(Internal, "block {id} of this function is not well formed:\n{self}");
            }
            for to in successors.into_iter().filter(|&to| to > id) {
                let (mut one, mut other) = (id, dominators.get(&to).copied().unwrap_or(id));
                while one != other {
                    let later = if one > other { &mut one } else { &mut other };
                    *later = dominators.get(later).copied().unwrap_or(blocks[0]);
                }
                dominators.insert(to, one);
            }
        }
        Ok(())
    }

    pub(super) fn type_of(&self, place: Place) -> (DType, Option<usize>) {
        match place {
            Place::Scalar(variable) => (self.variables[variable], None),
            Place::Array(slot) => (self.slots[slot].0, Some(self.slots[slot].1)),
            // The runtime looks at an object before each use, so all are of one type, which no array has.
            Place::Object(_) => (DType::Bool, Some(usize::MAX)),
        }
    }

    fn is_typed(&self, statement: &Statement) -> bool {
        let dtype = |variable: &Variable| self.variables[*variable];
        let holds = |element: &Element, value: &Variable| {
            self.slots[element.slot] == (dtype(value), element.indices.len())
                && !element.indices.is_empty()
                && element.indices.iter().all(|index| dtype(index) == DType::I64)
        };
        match statement {
            Statement::Assign(to, computation) => match computation {
                Computation::Const(value) => value.dtype() == dtype(to),
                Computation::Map(op, operands) => {
                    let inputs = Vec::from_iter(operands.iter().map(dtype));
                    op.lanes.is_some() && op.accepts.is_some_and(|accepts| accepts(&inputs, dtype(to)))
                }
                Computation::Exact(_, [a, b], _) => [to, a, b].iter().all(|own| dtype(own) == DType::I64),
                Computation::Size(slot, axis) => *axis < self.slots[*slot].1 && dtype(to) == DType::I64,
                Computation::Spares(_) => dtype(to) == DType::Bool,
                Computation::Complex(parts) => {
                    dtype(to).is_complex() && parts.iter().all(|part| dtype(part) == dtype(to).part())
                }
                Computation::Part(z, part) => dtype(z).is_complex() && dtype(z).part() == dtype(to) && *part < 2,
            },
            Statement::Load(value, element) | Statement::Store(element, value) => holds(element, value),
            Statement::FailIf(condition, _) => dtype(condition) == DType::Bool,
            Statement::Step(_) => true,
        }
    }
}
