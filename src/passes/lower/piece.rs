//! Writes the lane code of a pass, once for each choice of inputs at its concatenations.

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::{Bounds, BufferId, Gather, Lowering, Operand, Piece, Port, Role, Sink, Store, Strip};
use crate::base::tensor::DType;
use crate::ir::graph::{Affine, Form, IndexMap, NodeId, Size};
use crate::ir::lane::{Inst, Lane, Lanes, Prim, Signature, Ty};
use crate::passes::fuse::{Extreme, GATHER_AXIS, IndexId, PassId};

/// A node at an index.
type Element = (NodeId, IndexId);

/// The input taken at a concatenation, and how many it has.
type Choice = (usize, usize);

impl Lowering<'_> {
    pub(super) fn pieces(&mut self, pass: PassId) -> Vec<Piece> {
        let mut pieces = vec![];
        // Counts through the choices like an odometer, whose later wheels depend on the earlier ones.
        let mut choices: Vec<Choice> = vec![];
        loop {
            let roots = &self.passes[pass].roots;
            pieces.push(
                self.write(pass, &mut choices, |writer| roots.iter().rev().map(|&root| writer.store(root)).collect()),
            );
            while choices.pop_if(|(taken, count)| *taken + 1 == *count).is_some() {}
            match choices.last_mut() {
                Some((taken, _)) => *taken += 1,
                None => return pieces,
            }
        }
    }

    pub(super) fn write(
        &mut self,
        pass: PassId,
        choices: &mut Vec<Choice>,
        stores: impl FnOnce(&mut Writer<'_, '_, '_>) -> Vec<Store>,
    ) -> Piece {
        let lanes = Lanes::new(self.features);
        let own = &self.passes[pass];
        let mut writer = Writer {
            lowering: self,
            lanes: &lanes,
            pass,
            choices,
            values: HashMap::with_capacity(own.nodes.len().min(64) * 2),
            piece: Piece { bounds: vec![], strip: 0, operands: vec![], piecewise: vec![] },
            ports: vec![],
            gathers: vec![],
        };
        let stores = stores(&mut writer);
        let Writer { piece, ports, gathers, .. } = { writer };
        let strip = Strip::new(lanes.finish(), stores, ports, gathers, own.space.len() == 1);
        let next = self.strips.len();
        Piece { strip: *self.strips.entry(strip).or_insert(next), ..piece }
    }

    /// The input that concatenation `id` is in one slot, and the bound within which it is.
    fn slot(&mut self, (id, index): Element, axis: usize, slot: usize) -> (Element, (Affine, Size)) {
        let (input, inner) = (self.graph.nodes[id].inputs[slot], self.indices.of_input(self.graph, id, slot, index));
        ((input, inner), (self.indices[inner].0[axis].clone(), self.graph.nodes[input].shape[axis].clone()))
    }

    /// Adds the parts of a piecewise operand that lie within `bounds`.
    fn parts(&mut self, (id, index): Element, axis: usize, bounds: &Bounds, parts: &mut Vec<(Bounds, Operand)>) {
        for slot in 0..self.graph.nodes[id].inputs.len() {
            let (input, bound) = self.slot((id, index), axis, slot);
            let ((id, index), bounds) = (self.through_views(input), [&bounds[..], &[bound]].concat());
            let buffer = match self.graph.nodes[id].form {
                Form::Concat(axis) if self.home[id].is_none() => {
                    self.parts((id, index), axis, &bounds, parts);
                    continue;
                }
                Form::Const(value) => self.buffers.constant(value),
                _ => self.buffers.of(id),
            };
            parts.push((bounds, Operand { role: Role::Read, buffer, index: self.indices[index].clone() }));
        }
    }
}

pub(super) struct Writer<'w, 'g, 'a> {
    pub lowering: &'w mut Lowering<'g>,
    lanes: &'a Lanes,
    pass: PassId,
    choices: &'w mut Vec<Choice>,
    values: HashMap<Element, Lane<'a>>,
    piece: Piece,
    ports: Vec<Port>,
    gathers: Vec<Gather>,
}

impl<'a> Writer<'_, '_, 'a> {
    fn store(&mut self, root: NodeId) -> Store {
        let graph = self.lowering.graph;
        let (node, buffer) = (&graph.nodes[root], self.lowering.buffers.of(root));
        let extreme = Extreme::located_by(graph, root);
        let source = match (&extreme, &node.form) {
            (Some(extreme), _) => extreme.of,
            (_, Form::Reduce { .. }) => node.inputs[0],
            _ => root,
        };
        let (whole, dtype) = (self.lowering.indices.identity(&graph.nodes[source].shape), graph.nodes[source].dtype);
        let (value, mut index) = (self.value((source, whole)), self.lowering.indices[whole].clone());
        let Form::Reduce { monoid, axes } = node.form else {
            return self.element(value, node.dtype, buffer, index);
        };
        for axis in axes.iter().rev() {
            match node.shape.len() == index.0.len() {
                true => index.0[axis] = Affine::fixed(Size::ZERO),
                false => drop(index.0.remove(axis)),
            }
        }
        let (role, sink) = match extreme {
            Some(Extreme { monoid, .. }) => {
                let place = IndexMap(vec![Affine::row_major(&graph.nodes[source].shape, axes.iter())]);
                (Role::Locate, Sink::Place { monoid, dtype, position: self.counted(Role::Position, place) })
            }
            None => (Role::Reduce(monoid), Sink::Total { monoid, is_fused: self.lowering.contracts }),
        };
        let value = if dtype == DType::Bool { value.cast(dtype, DType::U8) } else { value };
        Store { operand: self.operand(role, node.dtype, buffer, index), value: value.id, sink }
    }

    pub fn element(&mut self, value: Lane<'a>, dtype: DType, buffer: BufferId, index: IndexMap) -> Store {
        let (value, format) = value.encode(dtype);
        Store { operand: self.operand(Role::Write, dtype, buffer, index), value: value.id, sink: Sink::Element(format) }
    }

    pub fn load(&mut self, dtype: DType, buffer: BufferId, index: IndexMap) -> Lane<'a> {
        self.lanes.load(self.operand(Role::Read, dtype, buffer, index), dtype)
    }

    /// Depth first, which keeps few values alive; and without recursion, since a chain may be long.
    pub fn value(&mut self, root: Element) -> Lane<'a> {
        let mut stack: Vec<(Element, Option<SmallVec<[Element; 3]>>)> = vec![(root, None)];
        while let Some((element, inputs)) = stack.pop() {
            match inputs {
                Some(inputs) => {
                    let args: SmallVec<[Lane<'a>; 3]> = inputs.iter().map(|input| self.values[input]).collect();
                    let value = self.compute(element, &args);
                    self.values.insert(element, value);
                }
                None if self.values.contains_key(&element) => {}
                None => {
                    let inputs = self.inputs(element);
                    let at = stack.len() + 1;
                    stack.push((element, Some(inputs.clone())));
                    stack.extend(inputs.into_iter().map(|input| (input, None)));
                    // The input that needs the most registers goes first, while no sibling holds one.
                    stack[at..].sort_by_key(|((id, _), _)| (self.lowering.registers[*id], std::cmp::Reverse(*id)));
                }
            }
        }
        self.values[&root]
    }

    pub fn is_loaded(&self, id: NodeId) -> bool {
        match self.lowering.graph.nodes[id].form {
            Form::Param(_) | Form::Variable(_) => true,
            Form::Const(_) | Form::Size(_) | Form::Iota => false,
            _ => self.lowering.home[id].is_some_and(|home| home != self.pass),
        }
    }

    /// The values that `compute` needs.
    fn inputs(&mut self, (id, index): Element) -> SmallVec<[Element; 3]> {
        let graph = self.lowering.graph;
        let node = &graph.nodes[id];
        let slots = match node.form {
            _ if self.is_loaded(id) || self.lowering.is_piecewise[id] => 0..0,
            Form::Gather { .. } => 1..2,
            Form::Concat(axis) => {
                if self.choices.len() == self.piece.bounds.len() {
                    self.choices.push((0, node.inputs.len()));
                }
                let (input, bound) = self.lowering.slot((id, index), axis, self.choices[self.piece.bounds.len()].0);
                self.piece.bounds.push(bound);
                return [input][..].into();
            }
            _ => 0..node.inputs.len(),
        };
        slots.map(|slot| (node.inputs[slot], self.lowering.indices.of_input(graph, id, slot, index))).collect()
    }

    fn compute(&mut self, (id, index): Element, args: &[Lane<'a>]) -> Lane<'a> {
        let graph = self.lowering.graph;
        let node = &graph.nodes[id];
        match &node.form {
            _ if self.is_loaded(id) => {
                let (buffer, index) = (self.lowering.buffers.of(id), self.lowering.indices[index].clone());
                self.load(node.dtype, buffer, index)
            }
            Form::Concat(axis) if self.lowering.is_piecewise[id] => {
                let mut parts = vec![];
                self.lowering.parts((id, index), *axis, &vec![], &mut parts);
                let operand = self.operand(Role::Read, node.dtype, parts[0].1.buffer, parts[0].1.index.clone());
                self.ports[operand as usize].is_fixed = false;
                self.piece.piecewise.push((operand as usize, parts));
                self.lanes.load(operand, node.dtype)
            }
            Form::Const(value) => self.lanes.scalar(*value),
            Form::Size(Size::Const(value)) => self.lanes.scalar((*value).into()),
            Form::Size(size) => self.lanes.load(self.size(size), DType::I64),
            Form::Iota => self.lanes.load(self.counted(Role::Index, self.lowering.indices[index].clone()), DType::I64),
            Form::Map if let Some(body) = graph.op(node).lanes => {
                let inputs: SmallVec<[DType; 3]> = node.inputs.iter().map(|&input| graph.nodes[input].dtype).collect();
                let value = body(args, Signature { inputs: &inputs, output: node.dtype });
                if self.lowering.contracts { contracted(value, args).unwrap_or(value) } else { value }
            }
            Form::Call(function) => self.lanes.call(&graph.functions[*function].name, args, Ty::of(node.dtype)),
            Form::Gather { axis, clip } => self.gather((id, index), *axis, *clip, args[0]),
            // A view or a concatenation: the index has done all the work.
            _ => args[0],
        }
    }

    fn gather(&mut self, (id, index): Element, axis: usize, clip: bool, wanted: Lane<'a>) -> Lane<'a> {
        let graph = self.lowering.graph;
        let (input, dtype) = (graph.nodes[id].inputs[0], graph.nodes[id].dtype);
        let index = self.lowering.indices.of_input(graph, id, 0, index);
        let (stored, index) = self.lowering.through_views((input, index));
        let (buffer, index) = (self.lowering.buffers.of(stored), self.lowering.indices[index].clone());
        let source = self.operand(Role::Gathered, dtype, buffer, index.clone());
        let gather = Gather {
            source,
            size: self.size(&graph.nodes[input].shape[axis]),
            stride: self.operand(Role::GatherStride, DType::I64, buffer, index),
            status: (!clip).then(|| self.counted(Role::Status, IndexMap(vec![]))),
            index_from: vec![],
        };
        self.gathers.push(gather);
        self.lanes.gather(source, wanted, dtype)
    }

    fn size(&mut self, size: &Size) -> u32 {
        self.counted(Role::Index, IndexMap(vec![Affine::fixed(size.clone())]))
    }

    fn counted(&mut self, role: Role, index: IndexMap) -> u32 {
        self.operand(role, DType::I64, self.lowering.buffers.nowhere, index)
    }

    pub fn operand(&mut self, role: Role, dtype: DType, buffer: BufferId, index: IndexMap) -> u32 {
        let stays = !role.is_output() && index.axes().iter().all(|axis| axis == GATHER_AXIS);
        self.ports.push(Port { role, dtype, is_fixed: stays || role == Role::GatherStride, may_widen: false });
        self.piece.operands.push(Operand { role, buffer, index });
        self.ports.len() as u32 - 1
    }
}

/// `value` with one rounding, if it is the sum or the difference of the floats `args`, and one of them is a product.
fn contracted<'a>(value: Lane<'a>, args: &[Lane<'a>]) -> Option<Lane<'a>> {
    let (Inst::Op(prim, terms), &[a, b]) = (value.lanes.inst(value.id), args) else { return None };
    if !value.ty.is_float() || terms[..] != [a.id, b.id] {
        return None;
    }
    match (prim, a.factors(), b.factors()) {
        (Prim::Add, Some([x, y]), _) => Some(x.mul_add(y, b)),
        (Prim::Add, _, Some([x, y])) => Some(x.mul_add(y, a)),
        (Prim::Sub, Some([x, y]), _) => Some(x.mul_sub(y, b)),
        (Prim::Sub, _, Some([x, y])) => Some(x.neg_mul_add(y, a)),
        _ => None,
    }
}
