//! Finds the small branches on data, which are quicker to run both sides of than to mispredict.

use std::collections::BTreeSet;

use super::{BlockId, Computation, Element, End, Flow, Place, Procedure, Statement, Variable};

/// About the instructions that a mispredicted branch wastes, if every fourth is one.
const MOST_COST: u32 = 24;
/// How far back a condition is searched for data.
const MOST_FOLLOWED: usize = 6;

/// The blocks between a branch and the one where all its ways meet. Only the branch leads into them.
pub(crate) struct Diamond {
    pub blocks: Vec<BlockId>,
    pub meeting: BlockId,
}

impl Diamond {
    /// The one that starts with the branch at the end of `start`.
    pub fn after(
        procedure: &Procedure,
        flow: &Flow<'_>,
        start: BlockId,
        is_stream: impl Fn(&Element) -> bool,
    ) -> Option<Diamond> {
        let End::Branch(condition, yes, no) = procedure.blocks[start].end else { return None };
        is_of_data(flow, condition, 0).then_some(())?;
        // A choice between floats would be a branch again, or a detour through the integer registers.
        let is_selectable =
            |param: &Place| matches!(*param, Place::Scalar(own) if !procedure.variables[own].part().is_float());
        let (mut blocks, mut open, mut cost) = (Vec::new(), BTreeSet::from([yes, no]), 0);
        loop {
            let id = open.pop_first()?;
            let block = &procedure.blocks[id];
            block.params.iter().all(is_selectable).then_some(())?;
            if open.is_empty() {
                return Some(Diamond { blocks, meeting: id });
            }
            let targets = block.end.targets();
            cost += block.statements.iter().map(|own| cost_of(own, &is_stream)).sum::<Option<u32>>()?
                + block.params.len() as u32;
            let is_closed = flow.sources(id).iter().all(|source| *source == start || blocks.contains(source));
            if cost > MOST_COST || !is_closed || targets.is_empty() || targets.iter().any(|&target| target <= id) {
                return None;
            }
            open.extend(targets);
            blocks.push(id);
        }
    }
}

fn cost_of(statement: &Statement, is_stream: impl Fn(&Element) -> bool) -> Option<u32> {
    Some(match statement {
        // Its index is checked, and its address chosen, without a branch.
        Statement::Load(_, element) if !is_stream(element) => 6,
        Statement::Store(element, _) if !is_stream(element) => 12,
        Statement::Assign(_, Computation::Map(op, _)) if matches!(&*op.name, "floor_divide" | "remainder") => 8,
        Statement::Assign(_, Computation::Map(op, _)) => (op.exact && op.cost <= 3).then_some(1)?,
        Statement::Assign(_, Computation::Exact(..)) | Statement::FailIf(..) | Statement::Load(..) => 2,
        Statement::Assign(..) => 0,
        Statement::Store(..) => 3,
        Statement::Step(_) => return None,
    })
}

/// A condition on counters and flags alone, or that looks for a NaN, is taken to be easy to predict.
fn is_of_data(flow: &Flow<'_>, variable: Variable, depth: usize) -> bool {
    let any = |operands: &[Variable]| {
        depth < MOST_FOLLOWED && operands.iter().any(|&operand| is_of_data(flow, operand, depth + 1))
    };
    match flow.definition(variable) {
        Some(Computation::Map(op, _)) if matches!(&*op.name, "isnan" | "isinf" | "isfinite") => false,
        Some(Computation::Map(op, operands)) => matches!(&*op.name, "remainder" | "bitwise_and") || any(operands),
        Some(Computation::Exact(_, operands, _)) => any(operands),
        _ => flow.is_loaded(variable),
    }
}
