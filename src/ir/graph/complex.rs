//! Splits complex values into pairs of reals, so that no later stage knows of them.
//!
//! A complex argument becomes a real one with a last axis of 2. Whatever else is complex only moves elements, or is
//! linear, and so is done to each part alike: the other ops have been written out on the parts by now.

use smallvec::{SmallVec, smallvec};

use super::{Affine, Form, Graph, IndexMap, Node, NodeId, OpPatternKind, Param, Shape, Size};
use crate::base::tensor::{DType, Scalar};

struct Splitter<'g> {
    old: &'g Graph,
    nodes: Vec<Node>,
    /// The parts of each old node. A real one is both of its own.
    moved: Vec<[NodeId; 2]>,
}

fn parts(dtype: DType) -> usize {
    1 + usize::from(dtype.is_complex())
}

impl Splitter<'_> {
    fn push(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn view(&mut self, source: NodeId, map: IndexMap, shape: Shape, kind: OpPatternKind) -> NodeId {
        self.push(Node { form: Form::View(map), kind, inputs: smallvec![source], shape, ..self.nodes[source].clone() })
    }

    /// The parts of a tensor whose last axis is 2.
    fn unpack(&mut self, pairs: NodeId, shape: &Shape) -> [NodeId; 2] {
        [0, 1].map(|part| {
            let mut map = IndexMap::identity(shape);
            map.0.push(Affine::fixed(Size::Const(part)));
            self.view(pairs, map, shape.clone(), OpPatternKind::Injective)
        })
    }

    fn pack(&mut self, parts: [NodeId; 2]) -> NodeId {
        let (shape, kind) = (self.nodes[parts[0]].shape.clone(), OpPatternKind::Injective);
        let inputs = parts.map(|part| self.view(part, IndexMap::identity(&shape), with_last(&shape, 1), kind));
        let (form, shape) = (Form::Concat(shape.len()), with_last(&shape, 2));
        self.push(Node { form, inputs: inputs[..].into(), shape, ..self.nodes[inputs[0]].clone() })
    }

    /// The new nodes of these old ones, with two for each that is complex.
    fn spread<'a>(&'a self, ids: &'a [NodeId]) -> impl Iterator<Item = NodeId> + 'a {
        ids.iter().flat_map(|&id| &self.moved[id][..parts(self.old.nodes[id].dtype)]).copied()
    }

    fn split(&mut self, node: &Node) -> [NodeId; 2] {
        let inputs = [0, 1].map(|part| SmallVec::from_iter(node.inputs.iter().map(|&input| self.moved[input][part])));
        let on_part = |part: usize| Node { dtype: node.dtype.part(), inputs: inputs[part].clone(), ..node.clone() };
        match node.form {
            Form::Part(part) => [inputs[part][0]; 2],
            _ if !node.dtype.is_complex() => [self.push(on_part(0)); 2],
            Form::Complex => [0, 1].map(|part| match inputs[0][part] {
                part if self.nodes[part].shape == node.shape => part,
                part => {
                    let map = IndexMap::broadcast(&self.nodes[part].shape, node.shape.len());
                    self.view(part, map, node.shape.clone(), OpPatternKind::Broadcast)
                }
            }),
            Form::Const(value) => {
                value.parts().map(|part: Scalar| self.push(Node { form: Form::Const(part), ..on_part(0) }))
            }
            Form::Param(_) => {
                let pairs = self.push(Node { shape: with_last(&node.shape, 2), ..on_part(0) });
                self.unpack(pairs, &node.shape)
            }
            _ => [0, 1].map(|part| self.push(on_part(part))),
        }
    }
}

fn with_last(shape: &Shape, size: i64) -> Shape {
    shape.iter().cloned().chain([Size::Const(size)]).collect()
}

impl Graph {
    pub fn has_complex(&self) -> bool {
        self.nodes.iter().any(|node| node.dtype.is_complex())
    }

    pub fn split_complex(&self) -> Graph {
        let mut new = Splitter { old: self, nodes: Vec::new(), moved: Vec::new() };
        for node in &self.nodes {
            let parts = new.split(node);
            new.moved.push(parts);
        }
        let outputs = Vec::from_iter(self.outputs.iter().map(|&output| match self.nodes[output].dtype.is_complex() {
            true => new.pack(new.moved[output]),
            false => new.moved[output][0],
        }));
        let param = |param: &Param| match param.dtype.is_complex() {
            true => Param { name: param.name.clone(), dtype: param.dtype.part(), shape: with_last(&param.shape, 2) },
            false => param.clone(),
        };
        Graph {
            params: self.params.iter().map(param).collect(),
            measured: self.measured.iter().map(|&(size, count)| (size, new.moved[count][0])).collect(),
            ordered_like: Vec::new(),
            row_major: new.spread(&self.row_major).collect(),
            nodes: new.nodes,
            outputs,
            ..self.clone()
        }
    }
}
