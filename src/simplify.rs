//! Makes a graph smaller and easier to fuse, without changing any value.

use std::hash::BuildHasher;
use std::mem;

use hashbrown::hash_table::Entry;
use hashbrown::{DefaultHashBuilder, HashTable};
use smallvec::{SmallVec, smallvec};

use crate::graph::{Form, Graph, IndexMap, Node, NodeId, OpInfo};
use crate::tensor::{Scalar, Tensor};

/// Merges equal nodes, folds constants, moves reshapes out of the way of fusion, and drops what no output needs.
pub(crate) fn simplify(mut graph: Graph) -> Graph {
    rewrite(&mut graph, |new, _, node| new.fold(node));
    remove_dead(&mut graph);
    // This needs to know each node's users, so it follows the merging and the removal.
    if graph.nodes.iter().any(|node| node.form == Form::Reshape) {
        raise_reshapes(&mut graph);
    }
    graph
}

/// Rebuilds the graph in order. `rule` takes each node's old id and the node over new inputs, and gives its new id.
fn rewrite(graph: &mut Graph, mut rule: impl FnMut(&mut Nodes<'_>, NodeId, Node) -> NodeId) {
    let count = graph.nodes.len();
    let (nodes, table) = (Vec::with_capacity(count), HashTable::with_capacity(count));
    let mut new = Nodes { ops: &graph.ops, nodes, table, hasher: DefaultHashBuilder::default() };
    let mut moved = Vec::with_capacity(count);
    for (id, mut node) in mem::take(&mut graph.nodes).into_iter().enumerate() {
        node.inputs.iter_mut().for_each(|input| *input = moved[*input]);
        moved.push(rule(&mut new, id, node));
    }
    graph.nodes = new.nodes;
    graph.outputs.iter_mut().for_each(|output| *output = moved[*output]);
}

/// Nodes that all differ.
struct Nodes<'a> {
    ops: &'a [OpInfo],
    nodes: Vec<Node>,
    table: HashTable<(u64, NodeId)>,
    hasher: DefaultHashBuilder,
}

impl Nodes<'_> {
    fn add(&mut self, node: Node) -> NodeId {
        let hash = self.hasher.hash_one(&node);
        match self.table.entry(hash, |&(_, id)| self.nodes[id] == node, |&(hash, _)| hash) {
            Entry::Occupied(entry) => entry.get().1,
            Entry::Vacant(entry) => {
                entry.insert((hash, self.nodes.len()));
                self.nodes.push(node);
                self.nodes.len() - 1
            }
        }
    }

    /// The node of rank 0 that `id` repeats, if it is a view of one.
    fn repeated(&self, id: NodeId) -> Option<NodeId> {
        let node = &self.nodes[id];
        matches!(&node.form, Form::View(map) if map.0.is_empty()).then(|| node.inputs[0])
    }

    /// Adds `node`, computing on single values wherever its inputs only repeat them.
    fn fold(&mut self, mut node: Node) -> NodeId {
        match node.form {
            Form::View(_) | Form::Reshape => {
                let input = node.inputs[0];
                if let Some(single) = self.repeated(input).or(self.nodes[input].shape.is_empty().then_some(input)) {
                    if node.shape.is_empty() {
                        return single;
                    }
                    (node.form, node.inputs) = (Form::View(IndexMap(Vec::new())), smallvec![single]);
                }
            }
            Form::Map if node.shape.is_empty() => node = self.constant(&node).unwrap_or(node),
            Form::Map if let Some(&view) = node.inputs.iter().find(|&&input| self.repeated(input).is_some()) => {
                let bare: SmallVec<[_; 3]> =
                    node.inputs.iter().map(|&input| self.repeated(input).unwrap_or(input)).collect();
                if bare.iter().all(|&input| self.nodes[input].shape.is_empty()) {
                    let (dtype, shape) = (node.dtype, mem::take(&mut node.shape));
                    let single = self.fold(Node { inputs: bare, ..node });
                    node = Node { inputs: smallvec![single], dtype, shape, ..self.nodes[view].clone() };
                } else if bare.iter().any(|&input| self.nodes[input].shape == node.shape) {
                    node.inputs = bare;
                }
            }
            _ => {}
        }
        self.add(node)
    }

    /// The constant that a `Map` of rank 0 equals, if its op is exact and its inputs are constants.
    fn constant(&self, node: &Node) -> Option<Node> {
        let op = &self.ops[node.op.0 as usize];
        let reference = op.reference.filter(|_| op.exact)?;
        let value = |&input: &NodeId| if let Form::Const(value) = self.nodes[input].form { Some(value) } else { None };
        let values: SmallVec<[Scalar; 3]> = node.inputs.iter().map(value).collect::<Option<_>>()?;
        let vector = |value: Scalar| Tensor::from(value).reshape(&[1]).ok();
        let inputs: Vec<_> = values.into_iter().map(vector).collect::<Option<_>>()?;
        let mut output = Tensor::zeros(node.dtype, &[1]).ok()?;
        reference(&Vec::from_iter(inputs.iter().map(Tensor::view)), &mut output.view_mut()).ok()?;
        let form = Form::Const(output.scalars().next()?);
        Some(Node { form, dtype: node.dtype, ..self.nodes[*node.inputs.first()?].clone() })
    }
}

/// Drops the nodes that no output needs, other than parameters.
fn remove_dead(graph: &mut Graph) {
    let mut live = vec![false; graph.nodes.len()];
    graph.outputs.iter().for_each(|&output| live[output] = true);
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        live[id] |= matches!(node.form, Form::Param(_));
        if live[id] {
            node.inputs.iter().for_each(|&input| live[input] = true);
        }
    }
    let (mut moved, mut kept) = (Vec::with_capacity(live.len()), 0);
    graph.nodes.retain_mut(|node| {
        let keep = live[moved.len()];
        node.inputs.iter_mut().for_each(|input| *input = moved[*input]);
        moved.push(kept);
        kept += usize::from(keep);
        keep
    });
    graph.outputs.iter_mut().for_each(|output| *output = moved[*output]);
}

/// Turns `reshape(a * b + 1)` into `reshape(a) * reshape(b) + 1`.
///
/// A reshape reads stored elements, so left where it is, it would cut the chain off from its consumer.
fn raise_reshapes(graph: &mut Graph) {
    let chains = chains(graph);
    let reshapes: Vec<Option<Node>> = chains.iter().map(|chain| chain.map(|id| graph.nodes[id].clone())).collect();
    let old_inputs: Vec<_> = graph.nodes.iter().map(|node| node.inputs.clone()).collect();
    rewrite(graph, |new, id, mut node| {
        let Some(reshape) = &reshapes[id] else { return new.add(node) };
        if chains[id] == Some(id) {
            return node.inputs[0];
        }
        for (input, &old) in node.inputs.iter_mut().zip(&old_inputs[id]) {
            let Node { dtype, shape, .. } = &new.nodes[*input];
            if chains[old] != chains[id] && !shape.is_empty() {
                *input = new.add(Node { inputs: smallvec![*input], dtype: *dtype, ..reshape.clone() });
            }
        }
        new.add(Node { shape: reshape.shape.clone(), ..node })
    });
}

/// For each reshape that should move, and each node that it should move above, the reshape's id.
fn chains(graph: &Graph) -> Vec<Option<NodeId>> {
    #[derive(Clone, Copy, PartialEq)]
    enum Users {
        None,
        /// All are in the chain that ends with this reshape.
        Chain(NodeId),
        Others,
    }
    let nodes = &graph.nodes;
    let (mut users, mut chains) = (vec![Users::None; nodes.len()], vec![None; nodes.len()]);
    graph.outputs.iter().for_each(|&output| users[output] = Users::Others);
    for (id, node) in nodes.iter().enumerate().rev() {
        let lines_up = |&input: &NodeId| nodes[input].shape.is_empty() || nodes[input].shape == node.shape;
        chains[id] = match (&node.form, users[id]) {
            (Form::Reshape, _) => Some(id),
            (Form::Map, Users::Chain(reshape)) if !node.shape.is_empty() && node.inputs.iter().all(lines_up) => {
                Some(reshape)
            }
            _ => None,
        };
        let user = chains[id].map_or(Users::Others, Users::Chain);
        for &input in &node.inputs {
            users[input] = if users[input] == Users::None || users[input] == user { user } else { Users::Others };
        }
    }
    // Above a view, a matrix product or an op that nothing else stores, the reshape would only move the cut.
    let mut stays = vec![false; nodes.len()];
    for (id, reshape) in chains.iter().enumerate().filter_map(|(id, chain)| Some((id, (*chain)?))) {
        for &input in nodes[id].inputs.iter().filter(|&&input| chains[input] != Some(reshape)) {
            let fuses = match nodes[input].form {
                Form::View(_) | Form::Matmul => true,
                Form::Map | Form::Call(_) => users[input] == Users::Chain(reshape),
                _ => false,
            };
            stays[reshape] |= id == reshape || (fuses && !nodes[input].shape.is_empty());
        }
    }
    chains.into_iter().map(|chain| chain.filter(|&reshape| !stays[reshape])).collect()
}
