//! What is known of each node before any is placed, and the order in which to place them.

use super::rules;
use crate::ir::graph::{Form, Graph, Node, NodeId, OpPatternKind};

#[derive(Clone, Copy, Default)]
pub(super) struct Summary {
    /// The cost of computing one element again, with all that would be inlined into it.
    pub cost: u32,
    /// A hashed set of the tensors that it comes from.
    pub sources: u128,
    /// The tensor whose elements it only moves about, between single values: itself, unless it is a view or a shift.
    origin: Option<NodeId>,
    /// The boxes, in each of which it is a plain view of its origin or a single value.
    parts: usize,
    /// Whether it is a concatenation of views of one tensor and of single values, as a roll or a pad is.
    pub is_shift: bool,
    /// Whether its origin will be in memory whatever becomes of this node.
    pub is_held: bool,
    /// Whether it is a product, or comes from one with no host kernel or reshape between.
    pub follows_product: bool,
}

pub(super) fn own_cost(graph: &Graph, node: &Node) -> u32 {
    match node.form {
        Form::Map => graph.op(node).cost.max(1),
        Form::Call(_) => rules::CALL_COST,
        Form::Gather { .. } => 4 * rules::RECOMPUTE_BUDGET,
        Form::Concat(_) | Form::Reduce { .. } => 1,
        _ => 0,
    }
}

pub(super) fn summarise(graph: &Graph, is_output: &[bool]) -> Vec<Summary> {
    let mut users = vec![0u32; graph.nodes.len()];
    graph.nodes.iter().flat_map(|node| &node.inputs).for_each(|&input| users[input] += 1);
    let mut summaries = Vec::<Summary>::with_capacity(graph.nodes.len());
    let mut tensors = 0;
    for (id, node) in graph.nodes.iter().enumerate() {
        let origin = (!node.shape.is_empty()).then_some(id);
        let mut summary = Summary { cost: own_cost(graph, node), origin, parts: 1, ..Summary::default() };
        // Storing a widening cast would only make more bytes to load than doing it again does.
        if let (Form::Map, &[input], 1) = (&node.form, &node.inputs[..], summary.cost)
            && graph.nodes[input].dtype.size() < node.dtype.size()
        {
            summary.cost = 0;
        }
        let remaps = matches!(node.form, Form::View(_) | Form::Concat(_));
        for (slot, &input) in node.inputs.iter().enumerate() {
            let producer = &graph.nodes[input];
            // A smaller input is under a broadcast, and answers for its own cost.
            let repeated = (remaps || producer.shape == node.shape) && (slot == 0 || input != node.inputs[0]);
            if repeated && !is_output[input] && producer.kind <= OpPatternKind::Injective {
                summary.cost = summary.cost.saturating_add(summaries[input].cost);
            }
            summary.sources |= summaries[input].sources;
            summary.follows_product |= summaries[input].follows_product && producer.shape.len() >= 2;
        }
        match node.form {
            Form::Dot(_) => summary.follows_product = true,
            Form::Host(_) | Form::Reshape => summary.follows_product = false,
            _ => {}
        }
        let is_tensor = matches!(node.form, Form::Param(_) | Form::Iota) && !node.shape.is_empty();
        if is_tensor || matches!(node.form, Form::Dot(_) | Form::HostResult(_)) {
            summary.sources = 1 << (tensors % u128::BITS);
            tensors += 1;
        }
        // A roll is two users of its source.
        let is_reused = users[id] > 2 || (users[id] == 2 && summary.cost > rules::RECOMPUTE_BUDGET);
        summary.is_held = is_output[id]
            || node.kind > OpPatternKind::Injective
            || matches!(node.form, Form::Param(_) | Form::Reshape)
            || (is_reused && node.form != Form::Iota);
        if remaps && node.kind <= OpPatternKind::Injective && !is_output[id] {
            summary = summary.moving(node, &summaries);
        }
        if matches!(node.form, Form::Reshape) || (summary.is_shift && summary.is_held) {
            summary.cost = 0;
        }
        summaries.push(summary);
    }
    summaries
}

impl Summary {
    /// Takes over the origin of the inputs of a view or a concatenation, if they have but one.
    fn moving(self, node: &Node, summaries: &[Summary]) -> Self {
        let inputs = || node.inputs.iter().map(|&input| &summaries[input]);
        let parts = inputs().map(|input| input.parts).sum();
        let moved = inputs().find(|input| input.origin.is_some());
        let origin = moved.and_then(|input| input.origin);
        if parts > rules::MAX_PIECES || inputs().any(|input| input.origin.is_some() && input.origin != origin) {
            return self;
        }
        let (is_shift, is_held) = (matches!(node.form, Form::Concat(_)), moved.is_some_and(|input| input.is_held));
        Summary { origin, parts, is_shift, is_held, ..self }
    }
}

/// The nodes, each after its inputs, in an order that keeps few values alive.
///
/// Text often computes all the terms of a sum before it adds any. Here a term waits until the sum is ready for it:
/// of a node's inputs, the one with the longest history goes first.
pub(super) fn by_liveness(graph: &Graph) -> Vec<NodeId> {
    let mut depths = Vec::<usize>::with_capacity(graph.nodes.len());
    for node in &graph.nodes {
        depths.push(node.inputs.iter().map(|&input| depths[input] + 1).max().unwrap_or(0));
    }
    let (mut order, mut is_seen) = (Vec::with_capacity(depths.len()), vec![false; depths.len()]);
    let mut pending: Vec<(NodeId, bool)> = graph.outputs.iter().map(|&output| (output, false)).collect();
    pending.sort_unstable_by(|a, b| b.cmp(a));
    while let Some((id, is_ready)) = pending.pop() {
        if is_ready {
            order.push(id);
        } else if !std::mem::replace(&mut is_seen[id], true) {
            pending.push((id, true));
            let first = pending.len();
            pending.extend(graph.nodes[id].inputs.iter().map(|&input| (input, false)));
            pending[first..].sort_unstable_by_key(|&(input, _)| (depths[input], std::cmp::Reverse(input)));
        }
    }
    order
}
