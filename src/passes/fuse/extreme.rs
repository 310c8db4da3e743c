//! `argmax` and `argmin` in one pass.
//!
//! The graph defines them in two, which is how the interpreter finds them: the extreme, then the first element that
//! equals it or is a NaN. A strip can keep the best value so far beside its place, and needs only the source.

use smallvec::{SmallVec, smallvec};

use crate::ir::graph::{Form, Graph, Monoid, NodeId};

/// The extreme whose place a [`Monoid::First`] is.
pub(crate) struct Extreme {
    pub monoid: Monoid,
    pub of: NodeId,
    /// The nodes between the two, which are not computed.
    pub skipped: SmallVec<[NodeId; 4]>,
}

impl Extreme {
    /// `None` for any other node.
    pub fn located_by(graph: &Graph, id: NodeId) -> Option<Self> {
        let node = &graph.nodes[id];
        let Form::Reduce { monoid: Monoid::First, axes } = node.form else { return None };
        // Users can register their own ops under these names, but none of those is a `Map`.
        let inputs = |id: NodeId, name: &str| {
            let node = &graph.nodes[id];
            (node.form == Form::Map && *graph.op(node).name == *name).then_some(&node.inputs[..])
        };
        let by_definition = || {
            let (test, nan) = match inputs(node.inputs[0], "bitwise_or") {
                Some(&[test, nan]) => (test, Some(nan)),
                _ => (node.inputs[0], None),
            };
            let &[of, peak] = inputs(test, "equal")? else { return None };
            let Form::Reduce { monoid: monoid @ (Monoid::Max | Monoid::Min), axes: over } = graph.nodes[peak].form
            else {
                return None;
            };
            let sees_nans = nan.map_or(!graph.nodes[of].dtype.is_float(), |nan| inputs(nan, "isnan") == Some(&[of]));
            let skipped = [node.inputs[0], test, peak].into_iter().chain(nan).collect();
            (over == axes && graph.nodes[peak].inputs[0] == of && sees_nans).then_some(Extreme { monoid, of, skipped })
        };
        // The first true element is the first greatest.
        Some(by_definition().unwrap_or(Extreme { monoid: Monoid::Max, of: node.inputs[0], skipped: smallvec![] }))
    }
}
