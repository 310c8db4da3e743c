//! What keeps a graph from being one kernel: control flow, assignments, and sizes that depend on values.
//!
//! Such a graph is cut into the runs of a procedure, so no later stage knows any of this.

use std::sync::Arc;

use super::{Form, Graph, Node, NodeId, Size};

/// A node that stands between the others in their order. Its results are [`Form::HostResult`]s.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Control {
    /// Takes the first values of what a loop carries, and gives those that each round starts with.
    Loop,
    /// Leaves the loop unless its first input is true. The others are what it would leave.
    While,
    /// Takes the values for the next round, and gives those that the loop leaves.
    Again,
    /// Takes a condition.
    If,
    /// Each takes the values of one side, and the last gives those of the side that has run.
    Else,
    Join,
    /// Fails with this message unless its input is true.
    Require(Arc<str>),
    /// A place in [`Graph::late_requirements`].
    Check(usize),
    /// Gives its input in memory that may be written.
    Claim,
    /// Takes what a `Claim` has given, a view of that, and a value to write there. Gives the first.
    Assign,
    /// A place in [`Graph::callees`]. Its outputs are followed by all their sizes.
    Call(usize),
    /// Gives the results of [`Graph::body`], in a graph that is only the signature of that.
    Body,
}

impl Control {
    /// Whether it runs even if nothing reads its results.
    pub fn has_effect(&self) -> bool {
        !matches!(self, Control::Claim | Control::Assign | Control::Call(_))
    }

    /// Whether the nodes after it may run more or less often than those before.
    pub fn is_flow(&self) -> bool {
        matches!(self, Control::Loop | Control::While | Control::Again | Control::If | Control::Else | Control::Join)
    }
}

impl Node {
    pub fn control(&self) -> Option<&Control> {
        if let Form::Control(control) = &self.form { Some(control) } else { None }
    }
}

impl Graph {
    /// Whether it only computes values, whose sizes are known beforehand, and so can be fused as a whole.
    pub fn is_straight(&self) -> bool {
        self.measured.is_empty() && self.nodes.iter().all(|node| node.control().is_none())
    }

    /// Whether nothing but its results tells that it has run.
    pub fn is_pure(&self) -> bool {
        self.is_straight() && self.host_calls.is_empty()
    }

    pub fn is_signature(&self) -> bool {
        self.nodes.iter().any(|node| node.control() == Some(&Control::Body))
    }

    /// Whether `size` depends on a value.
    pub fn is_measured(&self, size: &Size) -> bool {
        self.latest_measured(size).is_some()
    }

    /// The last of the sizes that come from values on which `size` depends.
    pub fn latest_measured(&self, size: &Size) -> Option<usize> {
        if self.measured.is_empty() {
            return None;
        }
        size.names().into_iter().filter(|&named| self.measure_of(named).is_some()).max()
    }

    /// The node whose value a named size is, if any.
    pub fn measure_of(&self, named: usize) -> Option<NodeId> {
        self.measured.binary_search_by_key(&named, |measured| measured.0).ok().map(|at| self.measured[at].1)
    }

    /// Whether only running it tells the shape of this output.
    pub fn is_late(&self, output: usize) -> bool {
        self.nodes[self.outputs[output]].shape.iter().any(|size| *size == Size::Invalid || self.is_measured(size))
    }

    /// Every size that a node depends on.
    pub fn sizes_of<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Size> {
        let results = if let Form::Host(call) = node.form { &self.host_calls[call].results[..] } else { &[] };
        let checked =
            if let Some(&Control::Check(at)) = node.control() { self.late_requirements.get(at) } else { None };
        node.sizes()
            .chain(results.iter().flat_map(|(_, shape)| shape))
            .chain(checked.into_iter().flat_map(|requirement| requirement.sizes()))
    }

    /// Makes it straight if nothing needs a size that depends on values, as `sum(x[mask])` does not.
    pub fn forget_unused_measures(&mut self) {
        if self.measured.is_empty() || self.nodes.iter().any(|node| node.control().is_some()) {
            return;
        }
        let live = self.nodes.iter().zip(self.needed_nodes()).filter(|node| node.1);
        if !live.flat_map(|(node, _)| self.sizes_of(node)).any(|size| self.is_measured(size)) {
            self.measured.clear();
        }
    }
}
