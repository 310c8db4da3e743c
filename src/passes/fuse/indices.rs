//! Follows an index from a node down to its inputs. Fusion and lowering take the same steps.

use hashbrown::HashMap;

use crate::base::tensor::MAX_AXES;
use crate::ir::graph::{Affine, Form, Graph, IndexMap, NodeId, Size};

/// The axis that a gather moves along. No loop has it: its index comes from the data.
pub(crate) const GATHER_AXIS: usize = MAX_AXES;

/// An interned [`IndexMap`] from a pass's loops to a node's axes.
pub(crate) type IndexId = usize;

#[derive(Default)]
pub(crate) struct Indices {
    maps: Vec<IndexMap>,
    known: HashMap<IndexMap, IndexId>,
    /// Where each input of a concatenation starts.
    starts: HashMap<NodeId, Vec<Size>>,
}

impl std::ops::Index<IndexId> for Indices {
    type Output = IndexMap;

    fn index(&self, id: IndexId) -> &IndexMap {
        &self.maps[id]
    }
}

impl Indices {
    fn intern(&mut self, map: IndexMap) -> IndexId {
        *self.known.entry(map).or_insert_with_key(|map| {
            self.maps.push(map.clone());
            self.maps.len() - 1
        })
    }

    pub fn identity(&mut self, shape: &[Size]) -> IndexId {
        self.intern(IndexMap::identity(shape))
    }

    /// Where input `slot` of node `id` is read when the node is computed at `index`.
    pub fn of_input(&mut self, graph: &Graph, id: NodeId, slot: usize, index: IndexId) -> IndexId {
        let node = &graph.nodes[id];
        let input = &graph.nodes[node.inputs[slot]].shape;
        let outer = &self.maps[index];
        let broadcast = || IndexMap::broadcast(input, node.shape.len()).after(outer);
        let map = match node.form {
            Form::View(ref view) => view.after(outer),
            Form::Dot(ref dot) => dot.maps[slot].clone(),
            Form::Concat(axis) => {
                let starts = self.starts.entry(id).or_insert_with(|| {
                    let sizes = node.inputs.iter().map(|&input| &graph.nodes[input].shape[axis]);
                    sizes.scan(Size::ZERO, |end, size| Some(std::mem::replace(end, &*end + size))).collect()
                });
                let mut map = outer.clone();
                map.0[axis].offset = &map.0[axis].offset - &starts[slot];
                map
            }
            Form::Gather { axis, .. } if slot == 0 => {
                let mut map = broadcast();
                map.0[axis] = Affine::axis(GATHER_AXIS);
                map
            }
            Form::Map | Form::Call(_) | Form::Gather { .. } if *input == node.shape => return index,
            Form::Map | Form::Call(_) | Form::Gather { .. } => broadcast(),
            // The rest are always roots, and read the whole of each input.
            _ => IndexMap::identity(input),
        };
        self.intern(map)
    }
}
