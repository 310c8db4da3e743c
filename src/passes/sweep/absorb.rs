//! Turns each sweep of a graph into a host call, which takes its elementwise producers with it.

use std::collections::BTreeMap;
use std::sync::Arc;

use smallvec::smallvec;

use super::chunks::{Operand, Operands, Producer};
use super::sink::sink;
use super::{compress, scan, scatter};
use crate::base::error::{Result, error};
use crate::base::tensor::{TensorView, TensorViewMut};
use crate::ir::graph::{Form, Graph, HostCall, Node, NodeId, OpPatternKind, Param, Shape, Size};
use crate::passes::simplify::simplify;

/// `compile` makes the kernel of a sweep's producers. Without `merge`, they stay where they are.
pub(crate) fn absorb(mut graph: Graph, merge: bool, compile: &dyn Fn(Graph) -> Result<Box<Producer>>) -> Result<Graph> {
    if !graph.nodes.iter().any(|node| node.form.is_sweep()) {
        return Ok(graph);
    }
    if merge {
        graph = sink(graph);
    }
    let uses = uses(&graph);
    let (mut nodes, mut moved) = (Vec::<Node>::new(), Vec::new());
    for id in 0..graph.nodes.len() {
        let mut node = graph.nodes[id].clone();
        let is_sweep = node.form.is_sweep();
        if is_sweep {
            node = host_call(&mut graph, id, merge.then_some(&uses), compile)?;
        }
        node.inputs.iter_mut().for_each(|input| *input = moved[*input]);
        nodes.push(node);
        if is_sweep {
            nodes.push(Node {
                form: Form::HostResult(0),
                inputs: smallvec![nodes.len() - 1],
                ..graph.nodes[id].clone()
            });
        }
        moved.push(nodes.len() - 1);
    }
    graph.nodes = nodes;
    graph.outputs.iter_mut().for_each(|output| *output = moved[*output]);
    Ok(simplify(graph))
}

/// How often each node is read.
pub(super) fn uses(graph: &Graph) -> Vec<usize> {
    let mut uses = vec![0; graph.nodes.len()];
    graph.nodes.iter().flat_map(|node| &node.inputs).chain(&graph.outputs).for_each(|&id| uses[id] += 1);
    uses
}

/// The `Host` node for sweep `id`. It takes the input that is read whole, if there is one, and then the leaves.
fn host_call(
    graph: &mut Graph,
    id: NodeId,
    uses: Option<&[usize]>,
    compile: &dyn Fn(Graph) -> Result<Box<Producer>>,
) -> Result<Node> {
    let node = graph.nodes[id].clone();
    let (whole, swept) = match node.form {
        Form::Scatter { .. } => (Some(node.inputs[0]), &node.inputs[1..]),
        Form::Compress(_) if graph.nodes[node.inputs[0]].form == Form::Iota => (Some(node.inputs[1]), &[][..]),
        Form::Compress(_) => (Some(node.inputs[1]), &node.inputs[..1]),
        _ => (None, &node.inputs[..]),
    };
    let absorbed = uses.map_or(Vec::new(), |uses| absorbed(graph, swept, uses));
    let read = absorbed.iter().flat_map(|&id| &graph.nodes[id].inputs);
    let mut leaves =
        Vec::from_iter(read.filter(|&&id| !matches!(graph.nodes[id].form, Form::Const(_))).chain(swept).copied());
    leaves.retain(|id| absorbed.binary_search(id).is_err());
    leaves.sort_unstable();
    leaves.dedup();

    let operand =
        |id: &NodeId| leaves.binary_search(id).map_or(Operand::Computed(graph.nodes[*id].dtype), Operand::Leaf);
    let computed = Vec::from_iter(swept.iter().copied().filter(|id| leaves.binary_search(id).is_err()));
    let producer = (!computed.is_empty()).then(|| compile(producers(graph, &leaves, &absorbed, &computed)));
    let operands = Operands {
        list: swept.iter().map(operand).collect(),
        producer: producer.transpose()?,
        cost: absorbed.iter().map(|&id| graph.op(&graph.nodes[id]).cost as usize).sum(),
    };
    let form = node.form.clone();
    let run = move |inputs: &[TensorView<'_>], results: &mut [TensorViewMut<'_>]| match form {
        Form::Scan { monoid, axis } => scan::run(&operands.over(inputs), monoid, axis, &mut results[0]),
        Form::Scatter { monoid, axis, through } => {
            scatter::run(&operands.over(&inputs[1..]), inputs[0], (monoid, through), axis, &mut results[0])
        }
        _ if operands.list.is_empty() => compress::positions(inputs[0], &mut results[0]),
        Form::Compress(axis) => compress::run(&operands.over(&inputs[1..]), inputs[0], axis, &mut results[0]),
        _ => Err(error!(Internal, "{form:?} is not a sweep")),
    };
    let results = vec![(node.dtype, node.shape.clone())];
    graph.host_calls.push(HostCall {
        run: Arc::new(run),
        results,
        takes_strides: true,
        takes_mask: matches!(node.form, Form::Compress(_)),
    });

    graph.absorbed.extend(absorbed.iter().map(|&id| (graph.host_calls.len() - 1, graph.nodes[id].clone())));
    Ok(Node {
        form: Form::Host(graph.host_calls.len() - 1),
        inputs: whole.into_iter().chain(leaves).collect(),
        shape: Shape::new(),
        ..node
    })
}

/// The most nodes that one sweep takes, so that its kernel stays within the limit on parameters.
const MOST_ABSORBED: usize = 128;

/// In rising order, the elementwise nodes of the operands' shape that nothing else needs, or that are cheap to repeat.
pub(super) fn absorbed(graph: &Graph, operands: &[NodeId], uses: &[usize]) -> Vec<NodeId> {
    let (mut found, mut inner_uses) = (Vec::new(), BTreeMap::<NodeId, usize>::new());
    operands.iter().for_each(|&id| *inner_uses.entry(id).or_default() += 1);
    while let Some((id, inner)) = inner_uses.pop_last().filter(|_| found.len() < MOST_ABSORBED) {
        let node = &graph.nodes[id];
        let is_elementwise = matches!(node.form, Form::Map | Form::Call(_)) && node.kind <= OpPatternKind::Broadcast;
        if !is_elementwise || node.shape != graph.nodes[operands[0]].shape {
            continue;
        }
        if inner == uses[id] {
            node.inputs.iter().for_each(|&input| *inner_uses.entry(input).or_default() += 1);
            found.push(id);
        } else if graph.op(node).cost <= 1 {
            found.push(id);
        }
    }
    found.reverse();
    found
}

/// The kernel from `leaves` to `outputs`, in which each axis has a size of its own, so that it can take any chunk.
fn producers(graph: &Graph, leaves: &[NodeId], absorbed: &[NodeId], outputs: &[NodeId]) -> Graph {
    let rank = graph.nodes[outputs[0]].shape.len();
    let mut own = Graph {
        name: graph.name.clone(),
        size_names: (0..rank).map(|axis| format!("n{axis}")).collect(),
        ops: graph.ops.clone(),
        functions: graph.functions.clone(),
        ..Graph::default()
    };
    let mut moved = BTreeMap::new();
    let read = absorbed.iter().flat_map(|&id| &graph.nodes[id].inputs);
    let constants = read.filter(|&&id| matches!(graph.nodes[id].form, Form::Const(_)));
    for (place, &id) in leaves.iter().chain(constants).chain(absorbed).enumerate() {
        let mut node = graph.nodes[id].clone();
        for (size, axis) in node.shape.iter_mut().rev().zip((0..rank).rev()).filter(|(size, _)| **size != Size::ONE) {
            *size = Size::named(axis);
        }
        if place < leaves.len() {
            own.params.push(Param { name: format!("%{id}"), dtype: node.dtype, shape: node.shape.clone() });
            (node.form, node.kind, node.inputs) = (Form::Param(place), OpPatternKind::ElementWise, smallvec![]);
        }
        node.inputs.iter_mut().for_each(|input| *input = moved[input]);
        moved.insert(id, place);
        own.nodes.push(node);
    }
    own.outputs = outputs.iter().map(|id| moved[id]).collect();
    own
}
