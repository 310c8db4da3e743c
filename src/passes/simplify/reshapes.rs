//! Moves reshapes out of the way of fusion. One that merges axes reads stored elements, and so cuts a chain in two.

use hashbrown::HashMap;
use smallvec::smallvec;

use super::rewrite;
use crate::base::tensor::MAX_AXES;
use crate::ir::graph::{Affine, Axes, Dot, Form, Graph, IndexMap, Monoid, Node, NodeId, OpPatternKind, Shape, Size};

/// Lets a product sum over the axes that a reshape of an operand would merge, as one of weights with a scale for each
/// group of terms does.
pub(super) fn multiply_through_reshapes(graph: &mut Graph) {
    rewrite(graph, |new, _, mut node| {
        for slot in 0..2 {
            if let Form::Dot(dot) = &node.form
                && let Some((dot, source)) = unmerged(&new.nodes, dot, node.inputs[slot], slot)
            {
                (node.form, node.inputs[slot]) = (Form::Dot(Box::new(dot)), source);
            }
        }
        new.add(node)
    });
}

/// The same product, of the value from before the reshape that `input` is a view of; and that value.
fn unmerged(nodes: &[Node], dot: &Dot, mut input: NodeId, slot: usize) -> Option<(Dot, NodeId)> {
    let (mut map, operand) = (dot.maps[slot].clone(), &nodes[input].shape);
    while let Form::View(view) = &nodes[input].form
        && nodes[input].kind <= OpPatternKind::Injective
    {
        (map, input) = (view.after(&map), nodes[input].inputs[0]);
    }
    let (merged, &source) = (&nodes[input].shape, nodes[input].inputs.first()?);
    let (apart, is_computed) = (&nodes[source].shape, matches!(nodes[source].form, Form::Map | Form::Concat(_)));
    let added = apart.len().checked_sub(merged.len()).filter(|_| nodes[input].form == Form::Reshape && is_computed)?;
    let at =
        (0..merged.len()).find(|&at| merged[..at] == apart[..at] && merged[at + 1..] == apart[at + added + 1..])?;
    let (axis, rank) = (map.0[at].plain_axis()?, dot.summed.iter().next_back()? + 1);
    // A slice of the merged axis would need part of a group.
    let is_whole = |(index, size): (&Affine, &Size)| index.plain_axis() == Some(axis) && *size == merged[at];
    let is_summed = dot.summed.contains(axis) && dot.maps[slot].0.iter().zip(operand).any(is_whole);
    let sizes = [&vec![Size::ONE; axis][..], &apart[at..=at + added]].concat();
    let whole = Affine::row_major(&sizes, axis..axis + added + 1);
    let moved =
        |old: usize| if old == axis { whole.clone() } else { Affine::axis(if old < axis { old } else { old + added }) };
    let space = IndexMap((0..rank).map(moved).collect());
    let mut maps = dot.maps.each_ref().map(|own| own.after(&space));
    maps[slot] = map.after(&space);
    maps[slot].0.splice(at..=at, (axis..=axis + added).map(Affine::axis));
    let summed = dot.summed.union(Axes::from_iter(rank..(rank + added).min(MAX_AXES)));
    (is_summed && rank + added <= MAX_AXES).then_some((Dot { maps, summed }, source))
}

/// Turns `sum(reshape(a) * 2)` into `sum(a * 2)`: a reduction over all axes does not care for their shape.
pub(super) fn reduce_through_reshapes(graph: &mut Graph) {
    // For each new node, one that has the same elements in the same order, in the shape from before a reshape.
    let mut sources = HashMap::<NodeId, NodeId>::new();
    rewrite(graph, |new, _, node| {
        let source_of = |input: &NodeId| sources.get(input).copied();
        let shape = node.inputs.iter().find_map(source_of).map(|source| new.nodes[source].shape.clone());
        let source = match (&node.form, shape) {
            (Form::Reshape, _) => source_of(&node.inputs[0]).or(Some(node.inputs[0])),
            (Form::Map | Form::Call(_), Some(shape)) => {
                let unshaped = |input: &NodeId| match &new.nodes[*input].shape {
                    own if own.is_empty() => Some(*input),
                    own => source_of(input).filter(|&source| *own == node.shape && new.nodes[source].shape == shape),
                };
                let inputs = node.inputs.iter().map(unshaped).collect::<Option<_>>();
                inputs.map(|inputs| new.add(Node { inputs, shape, ..node.clone() }))
            }
            (&Form::Reduce { monoid, axes }, Some(shape))
                if monoid != Monoid::First && axes.iter().count() == new.nodes[node.inputs[0]].shape.len() =>
            {
                let (form, inputs) =
                    (Form::Reduce { monoid, axes: (0..shape.len()).collect() }, smallvec![sources[&node.inputs[0]]]);
                let total = new.add(Node { form, inputs, shape: Shape::new(), ..node.clone() });
                let (form, kind) = (Form::View(IndexMap(vec![])), OpPatternKind::Broadcast);
                return new.fold(Node { form, kind, inputs: smallvec![total], ..node });
            }
            _ => None,
        };
        let id = new.add(node);
        sources.extend(source.filter(|&source| !new.nodes[source].shape.is_empty()).map(|source| (id, source)));
        id
    });
}

/// Turns `reshape(a * b + 1)` into `reshape(a) * reshape(b) + 1`.
///
/// A reshape reads stored elements, so left where it is, it would cut the chain off from its consumer.
pub(super) fn raise_reshapes(graph: &mut Graph) {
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
                Form::View(_) | Form::Dot(_) => true,
                Form::Map | Form::Call(_) => users[input] == Users::Chain(reshape),
                _ => false,
            };
            stays[reshape] |= id == reshape || (fuses && !nodes[input].shape.is_empty());
        }
    }
    chains.into_iter().map(|chain| chain.filter(|&reshape| !stays[reshape])).collect()
}
