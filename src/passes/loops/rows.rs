//! Finds the loops that do nothing but repeat one that runs in vectors. One offer can then take many of their rounds, as
//! the **rows** of a strip. Those run in order, so a row may use what an earlier one has stored.

use smallvec::SmallVec;

use super::Vectors;
use crate::ir::procedure::{
    BlockId, Computation, Counted, Counter, End, Flow, Linear, Loop, Procedure, Statement, Variable,
};

pub(crate) struct Rows {
    /// These two are the outer loop's.
    pub head: BlockId,
    pub counter: Counter,
    /// For each variable that is handed over, whether it may change from row to row.
    pub varies: Vec<bool>,
    /// For each track: each of its indices along a row, and what the next row adds to that.
    pub indices: Vec<SmallVec<[(Linear, i64); 3]>>,
}

impl Rows {
    pub(super) fn of(
        procedure: &Procedure,
        flow: &Flow<'_>,
        outer: &Loop,
        (vectors, counted): (&Vectors, &Counted<'_>),
    ) -> Option<Self> {
        let (inner, counter) = (&vectors.shape, outer.counter(procedure, flow)?);
        let [before, after] = [counter.body, counter.latch].map(|id| &procedure.blocks[id]);
        let End::Jump(to, starts) = &before.end else { return None };
        let slope = |variable: Variable| outer.slope(flow, counter.position, variable);
        // The rows that are taken at once skip these.
        let cannot_fail = |statement: &Statement| match *statement {
            Statement::Assign(to, Computation::Exact(..)) => slope(to) == Some(0) || flow.is_tally(to),
            _ => matches!(statement, Statement::Assign(..)),
        };
        let only_repeats = (*to, counter.latch) == (inner.head, vectors.counter.exit)
            && outer.blocks.len() == inner.blocks.len() + 3
            && procedure.blocks[outer.head].params.len() == 1
            && matches!(starts[..], [Some(start)] if flow.constant(start.variable()?) == Some(0))
            && slope(vectors.counter.count) == Some(0)
            && before.statements.iter().chain(&after.statements).all(cannot_fail);
        only_repeats.then_some(())?;
        let index = |&index: &Variable| {
            let along = inner.linear(flow, vectors.counter.position, index)?;
            let add = |sum: i64, &(variable, factor): &(Variable, i64)| {
                sum.checked_add(slope(variable)?.checked_mul(factor)?)
            };
            along.terms.iter().try_fold(0, add).map(|down| (along.clone(), down))
        };
        let elements = vectors.tracks.iter().map(|track| counted.streams[track.stream].element);
        let indices = elements.map(|element| element.indices.iter().map(index).collect()).collect::<Option<_>>()?;
        let varies = vectors.handed().map(|variable| slope(variable) != Some(0)).collect();
        Some(Rows { head: outer.head, counter, varies, indices })
    }
}
