//! Sums of products, which is what a matrix product, a contraction and a convolution all are.

use super::{Axes, Graph, IndexMap, Node, Shape};

/// Its space is the node's shape, followed by the axes that are summed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Dot {
    /// From the space to each input. Every summed axis is the whole of some axis of one of them.
    pub maps: [IndexMap; 2],
    pub summed: Axes,
}

impl Dot {
    /// Fails only for a node that is not well typed.
    pub fn checked_space(&self, graph: &Graph, node: &Node) -> Option<Shape> {
        let mut space = node.shape.clone();
        for axis in self.summed.iter() {
            let inputs = self.maps.iter().zip(&node.inputs);
            let mut axes = inputs.flat_map(|(map, &input)| map.0.iter().zip(&graph.nodes[input].shape));
            let (_, size) = axes.find(|(index, _)| axis == space.len() && index.plain_axis() == Some(axis))?;
            space.push(size.clone());
        }
        Some(space)
    }

    pub fn space(&self, graph: &Graph, node: &Node) -> Shape {
        self.checked_space(graph, node).expect("the graph has been verified")
    }
}
