//! Moves costly elementwise work from before a selection to after it, where only what is kept pays for it.
//!
//! The builder puts each selection off, since a total or an assignment then needs none. This is for those that are left.

use std::collections::BTreeMap;

use super::absorb::{absorbed, uses};
use crate::ir::graph::{Form, Graph, Node, NodeId, Size};
use crate::passes::simplify::simplify;

/// About what it costs to select one more operand.
const COST_OF_AN_OPERAND: u32 = 10;

pub(super) fn sink(mut graph: Graph) -> Graph {
    let (uses, mut nodes, mut moved) = (uses(&graph), Vec::<Node>::new(), Vec::<NodeId>::new());
    for node in &graph.nodes {
        let mut push = |mut own: Node, instead: &BTreeMap<NodeId, NodeId>| {
            own.inputs
                .iter_mut()
                .for_each(|input| *input = instead.get(input).copied().unwrap_or_else(|| moved[*input]));
            nodes.push(own);
            nodes.len() - 1
        };
        let mut selected = BTreeMap::new();
        let Some((work, operands)) = costly_work(&graph, node, &uses) else {
            let id = push(node.clone(), &selected);
            moved.push(id);
            continue;
        };
        for id in operands {
            let (inputs, dtype) = ([id, node.inputs[1]][..].into(), graph.nodes[id].dtype);
            selected.insert(id, push(Node { inputs, dtype, ..node.clone() }, &BTreeMap::new()));
        }
        for id in work {
            let own = push(Node { shape: node.shape.clone(), ..graph.nodes[id].clone() }, &selected);
            selected.insert(id, own);
        }
        moved.push(selected[&node.inputs[0]]);
    }
    if nodes.len() == graph.nodes.len() {
        return graph;
    }
    graph.nodes = nodes;
    graph.outputs.iter_mut().for_each(|output| *output = moved[*output]);
    simplify(graph)
}

/// For a selection: the nodes to move, and those of their operands that are then selected.
fn costly_work(graph: &Graph, node: &Node, uses: &[usize]) -> Option<(Vec<NodeId>, Vec<NodeId>)> {
    let Form::Compress(axis) = node.form else { return None };
    let (work, whole) = (absorbed(graph, &node.inputs[..1], uses), &graph.nodes[node.inputs[0]].shape);
    let stretches = |id: &NodeId| {
        graph.nodes[*id].shape.iter().nth_back(whole.len() - 1 - axis).is_none_or(|size| *size == Size::ONE)
    };
    let inputs = work.iter().flat_map(|&id| &graph.nodes[id].inputs).copied();
    let mut operands = Vec::from_iter(inputs.filter(|id| work.binary_search(id).is_err() && !stretches(id)));
    operands.sort_unstable();
    operands.dedup();
    let cost = work.iter().map(|&id| graph.op(&graph.nodes[id]).cost).sum::<u32>();
    let pays = !operands.is_empty() && cost >= COST_OF_AN_OPERAND * operands.len() as u32;
    (pays && operands.iter().all(|&id| graph.nodes[id].shape == *whole)).then_some((work, operands))
}
