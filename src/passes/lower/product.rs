//! Writes the lane code of a product in each way that a plan may want it, since only a call's sizes show which pays.

use super::piece::Writer;
use super::{BufferId, LoweredPass, Lowering, Operand, Piece, Product, Role, Sink, Store};
use crate::ir::graph::{Affine, Axes, Dot, IndexMap, Monoid, NodeId, Shape, Size};
use crate::ir::lane::Lane;
use crate::passes::fuse::PassId;

/// One operand of a product.
#[derive(Clone, Copy)]
struct Side<'s> {
    slot: usize,
    panel: BufferId,
    /// The product's, with 1 along each axis on which this operand stays.
    space: &'s Shape,
}

impl Lowering<'_> {
    pub(super) fn product(&mut self, id: PassId, dot: &Dot) -> LoweredPass {
        let pass = &self.passes[id];
        let (root, dtype) = (pass.roots[0], self.graph.nodes[pass.roots[0]].dtype);
        let only = |axes: Axes| {
            let size = |(axis, size): (usize, &Size)| if axes.contains(axis) { size.clone() } else { Size::ONE };
            Shape::from_iter(pass.space.iter().enumerate().map(size))
        };
        let lowered = |space: &Shape, reduced: Axes, piece: Piece| LoweredPass {
            space: space.clone(),
            reduced,
            shared: pass.shared.clone(),
            pieces: vec![piece],
            product: None,
        };
        let (panels, spaces) = (self.buffers.panels(dtype), dot.maps.each_ref().map(|map| only(map.axes())));
        let sides = [0, 1].map(|slot| Side { slot, panel: panels[slot], space: &spaces[slot] });
        let packs = sides.map(|side| {
            let piece = self.write(id, &mut vec![], |writer| {
                let value = writer.factor(root, side, false);
                vec![writer.element(value, dtype, side.panel, IndexMap::identity(side.space))]
            });
            lowered(side.space, Axes::default(), piece)
        });
        let (kept, result) = (&self.graph.nodes[root].shape, self.buffers.of(root));
        let mut multiply = |is_packed: [bool; 2]| {
            let piece = self.write(id, &mut vec![], |writer| {
                let [a, b] = sides.map(|side| writer.factor(root, side, is_packed[side.slot]));
                let operand = writer.operand(Role::Reduce(Monoid::Sum), dtype, result, IndexMap::identity(kept));
                vec![Store { operand, value: (a * b).id, sink: Sink::Total { monoid: Monoid::Sum, is_fused: true } }]
            });
            lowered(&pass.space, pass.reduced, piece)
        };
        let (in_place, from_panels) = (multiply([false; 2]), [[true, false], [false, true], [true; 2]].map(multiply));
        let unpack = self.write(id, &mut vec![], |writer| {
            let value = writer.load(dtype, panels[2], IndexMap::identity(kept));
            vec![writer.element(value, dtype, result, IndexMap::identity(kept))]
        });
        let is_symmetric = kept.len() == 2 && are_mirrored(&packs, pass.space.len());
        let unpack = lowered(kept, Axes::default(), unpack);
        let product = Product { packs, from_panels, unpack, panels, result, is_symmetric };
        LoweredPass { product: Some(Box::new(product)), ..in_place }
    }
}

impl<'a> Writer<'_, '_, 'a> {
    fn factor(&mut self, root: NodeId, side: Side<'_>, is_packed: bool) -> Lane<'a> {
        let graph = self.lowering.graph;
        if is_packed {
            return self.load(graph.nodes[root].dtype, side.panel, IndexMap::identity(side.space));
        }
        let whole = self.lowering.indices.identity(&graph.nodes[root].shape);
        let index = self.lowering.indices.of_input(graph, root, side.slot, whole);
        match self.lowering.through_views((graph.nodes[root].inputs[side.slot], index)) {
            // At the product's own dtype, to which a plan then holds the buffer.
            (stored, index) if self.is_loaded(stored) => self.load(
                graph.nodes[root].dtype,
                self.lowering.buffers.of(stored),
                self.lowering.indices[index].clone(),
            ),
            computed => self.value(computed),
        }
    }
}

/// Whether exchanging the first two axes turns one operand into the other.
fn are_mirrored(packs: &[LoweredPass; 2], rank: usize) -> bool {
    let exchange = IndexMap([1, 0].into_iter().chain(2..rank).map(Affine::axis).collect());
    let [left, right] = packs.each_ref().map(|pack| &pack.pieces[0]);
    let is_mirrored = |(a, b): (&Operand, &Operand)| {
        a.role.is_output() || (a.buffer == b.buffer && a.index.after(&exchange) == b.index)
    };
    left.strip == right.strip && left.operands.iter().zip(&right.operands).all(is_mirrored)
}
