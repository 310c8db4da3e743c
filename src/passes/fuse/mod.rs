//! Decides what is computed together.
//!
//! There are two levels. A **pass** is one loop nest, whose values stay in registers; only its roots are stored. A
//! **group** is a short list of passes that share their outer axes, and so run tile by tile while the tile is in cache.
//! Softmax is three passes and one group.

mod extreme;
mod groups;
mod indices;
mod passes;
mod rules;
mod summary;

use smallvec::SmallVec;

pub(crate) use extreme::Extreme;
pub(crate) use indices::{GATHER_AXIS, IndexId, Indices};
pub(crate) use rules::Reason;

use crate::ir::graph::{Axes, Form, Graph, IndexMap, Node, NodeId, OpPatternKind, Shape};

pub(crate) type PassId = usize;

/// What runs a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Engine {
    /// Generated code.
    Loops,
    /// Generated code too, for one [`Form::Dot`] and the producers of its operands.
    Product,
    Host,
    /// Nothing, if the strides at the call allow; otherwise a copy.
    Reshape,
}

pub(crate) struct Pass {
    pub engine: Engine,
    /// The highest kind of its nodes.
    pub kind: OpPatternKind,
    /// The sizes of its loops.
    pub space: Shape,
    pub reduced: Axes,
    /// The axes that a concatenation cuts into pieces.
    pub split: Axes,
    /// Whether it is a product, or works on what one gave.
    pub follows_product: bool,
    /// How many intermediate tensors it reads, which are all alive at once.
    pub awaited: usize,
    /// The nodes that it stores, last first.
    pub roots: Vec<NodeId>,
    /// Every node that it computes, last first.
    pub nodes: Vec<NodeId>,
    /// Where other passes read its roots.
    pub readers: Vec<Read>,
    /// Its own axis for each of its group's shared axes.
    pub shared: SmallVec<[usize; 4]>,
    pub group: usize,
}

/// One pass's use of a value that another stores.
#[derive(Clone, Copy)]
pub(crate) struct Read {
    pub by: PassId,
    pub node: NodeId,
    pub index: IndexId,
    /// Why the value is stored.
    pub reason: Reason,
}

/// An edge between two groups.
pub(crate) struct Edge {
    /// The group that reads `node`.
    pub to: usize,
    pub node: NodeId,
    /// The kind of the pass that reads it.
    pub reader: OpPatternKind,
    pub reason: Reason,
}

#[derive(Default)]
pub(crate) struct Fusion {
    pub passes: Vec<Pass>,
    /// Groups in the order in which they run, each with its passes in theirs.
    pub groups: Vec<Vec<PassId>>,
    /// For each node, the pass that stores it.
    pub home: Vec<Option<PassId>>,
    /// For each node, whether it is a concatenation that is read as one operand, from wherever each part lies.
    pub is_piecewise: Vec<bool>,
    pub cuts: Vec<Edge>,
    pub indices: Indices,
    /// The nodes from here on only copy a value to an output.
    pub first_copy: NodeId,
}

/// Groups the nodes of `graph`. Without `merge`, every op but a view is a group of its own.
pub(crate) fn fuse(graph: &mut Graph, merge: bool) -> Fusion {
    let first_copy = graph.nodes.len();
    give_outputs_their_own_nodes(graph);
    let mut fusion = Fusion { first_copy, ..passes::place(graph, merge) };
    groups::gather(graph, &mut fusion, merge);
    fusion
}

/// A node is stored in one place, so an output that lives elsewhere, or is returned twice, needs a copy.
fn give_outputs_their_own_nodes(graph: &mut Graph) {
    let mut taken = vec![false; graph.nodes.len()];
    let Graph { nodes, outputs, .. } = graph;
    let push_copy = |nodes: &mut Vec<Node>, id: NodeId| {
        let form = Form::View(IndexMap::identity(&nodes[id].shape));
        nodes.push(Node { form, kind: OpPatternKind::ElementWise, inputs: [id][..].into(), ..nodes[id].clone() });
    };
    for output in outputs {
        let is_taken = std::mem::replace(&mut taken[*output], true);
        match nodes[*output].form {
            // The reshape gets a source that nothing else reads, which the runtime can then lay over the output.
            Form::Reshape => {
                let reshape = nodes[*output].clone();
                push_copy(nodes, reshape.inputs[0]);
                nodes.push(Node { inputs: [nodes.len() - 1][..].into(), ..reshape });
            }
            Form::Param(_) | Form::Variable(_) => push_copy(nodes, *output),
            _ if is_taken => push_copy(nodes, *output),
            _ => continue,
        }
        *output = nodes.len() - 1;
    }
}
