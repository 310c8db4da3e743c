//! Where a routine's blocks are entered from, and where its variables get their values.

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::loops::MOST_FOLLOWED;
use super::{BlockId, Computation, End, LONGEST_AXIS, Procedure, Statement, Variable};
use crate::base::tensor::DType;

pub(crate) struct Flow<'p> {
    /// Those that the routine can reach, in their order.
    pub blocks: Vec<BlockId>,
    sources: HashMap<BlockId, SmallVec<[BlockId; 2]>>,
    definitions: HashMap<Variable, &'p Statement>,
    /// For each parameter of a block, the variables that it is given.
    arguments: HashMap<Variable, SmallVec<[Variable; 2]>>,
}

impl End {
    pub fn targets(&self) -> SmallVec<[BlockId; 2]> {
        match *self {
            End::Stop => SmallVec::new(),
            End::Jump(to, _) => SmallVec::from_slice(&[to]),
            End::Branch(_, yes, no) => [yes, no].into(),
        }
    }
}

impl<'p> Flow<'p> {
    pub fn of(procedure: &'p Procedure, routine: usize) -> Self {
        let mut flow = Flow {
            blocks: procedure.blocks_of(routine),
            sources: HashMap::new(),
            definitions: HashMap::new(),
            arguments: HashMap::new(),
        };
        for &id in &flow.blocks {
            let block = &procedure.blocks[id];
            block.end.targets().into_iter().for_each(|target| flow.sources.entry(target).or_default().push(id));
            if let End::Jump(to, args) = &block.end {
                let pairs = procedure.blocks[*to].params.iter().zip(args);
                for (param, arg) in pairs.filter_map(|(param, arg)| param.variable().zip((*arg)?.variable())) {
                    flow.arguments.entry(param).or_default().push(arg);
                }
            }
            for statement in &block.statements {
                if let Statement::Assign(to, _) | Statement::Load(to, _) = statement {
                    flow.definitions.insert(*to, statement);
                }
            }
        }
        flow
    }

    pub fn sources(&self, block: BlockId) -> &[BlockId] {
        self.sources.get(&block).map_or(&[], |sources| sources)
    }

    pub fn definition(&self, variable: Variable) -> Option<&'p Computation> {
        if let Statement::Assign(_, computation) = self.definitions.get(&variable)? { Some(computation) } else { None }
    }

    pub fn arguments(&self, param: Variable) -> &[Variable] {
        self.arguments.get(&param).map_or(&[], |arguments| arguments)
    }

    /// Whether an `i64` starts as a size or a constant of that order, and only ever moves by 1. To overflow, it would have to be
    /// counted up for decades.
    pub fn is_tally(&self, variable: Variable) -> bool {
        let (mut seen, mut next) = (SmallVec::<[_; MOST_FOLLOWED]>::from_slice(&[variable]), 0);
        while let Some(&own) = seen.get(next) {
            let sources = match self.definition(own) {
                Some(Computation::Size(..)) => &[],
                _ if self.constant(own).is_some_and(|start| start.unsigned_abs() <= LONGEST_AXIS as u64) => &[],
                Some(step)
                    if let Some(("add" | "subtract", operands @ [_, by])) = step.as_builtin()
                        && matches!(self.constant(*by), Some(-1 | 1)) =>
                {
                    &operands[..1]
                }
                None if !self.arguments(own).is_empty() && next < MOST_FOLLOWED => self.arguments(own),
                _ => return false,
            };
            for source in sources {
                seen.extend((!seen.contains(source)).then_some(*source));
            }
            next += 1;
        }
        true
    }

    pub fn is_loaded(&self, variable: Variable) -> bool {
        matches!(self.definitions.get(&variable), Some(Statement::Load(..)))
    }

    /// The value of an `i64` that is a constant.
    pub fn constant(&self, variable: Variable) -> Option<i64> {
        let Computation::Const(value) = self.definition(variable)? else { return None };
        (value.dtype() == DType::I64).then(|| value.to_bits() as i64)
    }

    /// Whether two `i64`s are made in one way, as far as `depth` operations show.
    pub fn are_equal(&self, a: Variable, b: Variable, depth: usize) -> bool {
        let all = |a: &[Variable], b: &[Variable]| {
            depth > 0 && a.len() == b.len() && a.iter().zip(b).all(|(&a, &b)| self.are_equal(a, b, depth - 1))
        };
        a == b
            || match (self.definition(a), self.definition(b)) {
                (Some(Computation::Const(a)), Some(Computation::Const(b))) => a == b,
                (Some(Computation::Size(a, axis)), Some(Computation::Size(b, other))) => (a, axis) == (b, other),
                (Some(Computation::Exact(op, a, _)), Some(Computation::Exact(other, b, _))) => op == other && all(a, b),
                (Some(Computation::Map(op, a)), Some(Computation::Map(other, b))) => {
                    op.name == other.name
                        && matches!(&*op.name, "add" | "subtract")
                        && !op.is_custom
                        && !other.is_custom
                        && all(a, b)
                }
                _ => false,
            }
    }
}
