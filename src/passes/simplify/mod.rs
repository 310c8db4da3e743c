//! Makes a graph smaller and easier to fuse, without changing any value.

mod reshapes;

use std::hash::BuildHasher;
use std::mem;

use hashbrown::hash_table::Entry;
use hashbrown::{DefaultHashBuilder, HashTable};
use smallvec::{SmallVec, smallvec};

use crate::base::tensor::{Scalar, Tensor};
use crate::ir::graph::{Form, Graph, IndexMap, Node, NodeId, OpInfo};

/// Merges equal nodes, folds constants, moves reshapes out of the way of fusion, and drops what no output needs.
pub(crate) fn simplify(mut graph: Graph) -> Graph {
    rewrite(&mut graph, |new, _, node| new.fold(node));
    remove_dead(&mut graph);
    // This needs to know each node's users, so it follows the merging and the removal.
    if graph.nodes.iter().any(|node| node.form == Form::Reshape) {
        reshapes::multiply_through_reshapes(&mut graph);
        reshapes::reduce_through_reshapes(&mut graph);
        remove_dead(&mut graph);
        reshapes::raise_reshapes(&mut graph);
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
            Form::View(ref map)
                if self.nodes[node.inputs[0]].shape == node.shape && *map == IndexMap::identity(&node.shape) =>
            {
                return node.inputs[0];
            }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::front::builder::Registries;
    use crate::front::trace::parse;

    /// Checks the nodes other than parameters that are left of `body`: a constant's value, or else the op's name.
    #[track_caller]
    fn leaves(body: &str, expected: &str) {
        let source = format!("def k(a: f32[m, n], b: f32[m, n], v: f32[n], s: f32): {body}");
        let before = parse(&source, &Registries::global()).unwrap();
        let after = simplify(before.clone());
        let describe = |node: &Node| match node.form {
            Form::Param(_) => None,
            Form::Const(value) => Some(value.to_string()),
            Form::View(_) => Some("view".into()),
            _ => Some(after.op(node).name.to_string()),
        };
        assert_eq!(Vec::from_iter(after.nodes.iter().filter_map(describe)).join(" "), expected);

        let input = |shape: &[usize]| Tensor::from_fn(crate::DType::F32, shape, |at| (at as f32 + 0.1).into()).unwrap();
        let inputs = [input(&[2, 3]), input(&[2, 3]), input(&[3]), input(&[])];
        let run = |graph| crate::interp::run(graph, &[2, 3], &inputs.each_ref().map(Tensor::view)).unwrap();
        assert_eq!(run(&before), run(&after));
    }

    #[test]
    fn drops_merges_and_folds() {
        leaves("t = exp(a); return a + b", "add");
        leaves("return a * (f32(2) + f32(1)) - a * 3", "3.0 multiply subtract");
        leaves("return f32(16777216) + f32(1), i32(7) // i32(0)", "16777216.0 0");
        leaves("return a + ones_like(a) * 2", "2.0 add");
        leaves("return full((m, n), s).T * 2", "2.0 multiply view");
    }

    #[test]
    fn keeps_what_a_value_or_a_shape_needs() {
        leaves("return a + 0, log(exp(a))", "0.0 add exp log");
        leaves("return a * exp(f32(1))", "1.0 exp multiply");
        leaves("return v + ones_like(a)", "1.0 view add");
    }

    #[test]
    fn raises_reshapes() {
        leaves("return (a * b + s).ravel()", "reshape reshape multiply add");
        leaves("t = -a; return (t * a + t).ravel()", "reshape negative multiply add");
        leaves("t = -a; return t, exp(t).ravel()", "negative reshape exp");
        leaves("return exp(a + v).ravel()", "add exp reshape");
        leaves("return exp(a.T).ravel()", "view exp reshape");
        leaves("return exp(a @ b.T).ravel()", "view matmul exp reshape");
    }
}
