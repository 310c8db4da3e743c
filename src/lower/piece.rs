//! Writes the lane code of a pass, once for each choice of inputs at its concatenations.

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::{BufferId, Lowering, Operand, Piece, Role, Store, Strip};
use crate::fuse::{GATHER_AXIS, IndexId, PassId};
use crate::graph::{Affine, Form, IndexMap, Monoid, NodeId, Size};
use crate::lane::{Lane, Lanes, Signature, Ty};
use crate::tensor::DType;

/// `fn(status, index, size) -> i64`, which records the index if it is out of range, and gives 0.
pub(crate) const BAD_INDEX_SYMBOL: &str = "cinn_report_index";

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
            pieces.push(self.piece(pass, &mut choices));
            while choices.pop_if(|(taken, count)| *taken + 1 == *count).is_some() {}
            match choices.last_mut() {
                Some((taken, _)) => *taken += 1,
                None => return pieces,
            }
        }
    }

    fn piece(&mut self, pass: PassId, choices: &mut Vec<Choice>) -> Piece {
        let lanes = Lanes::new(self.features);
        let (graph, passes) = (self.graph, self.passes);
        let mut writer = Writer {
            lowering: self,
            lanes: &lanes,
            pass,
            choices,
            values: HashMap::with_capacity(passes[pass].nodes.len().min(64) * 2),
            bounds: vec![],
            operands: vec![],
            addresses: vec![],
        };
        let mut stores = vec![];
        for &root in passes[pass].roots.iter().rev() {
            let (node, buffer) = (&graph.nodes[root], writer.lowering.buffers.of(root));
            let (source, role) = match node.form {
                Form::Reduce { monoid, .. } => (node.inputs[0], Role::Reduce(monoid)),
                _ => (root, Role::Write),
            };
            let whole = writer.lowering.indices.identity(&graph.nodes[source].shape);
            let (mut value, mut dtype) = (writer.value((source, whole)), node.dtype);
            let mut index = writer.lowering.indices[whole].clone();
            if let Form::Reduce { monoid, axes } = node.form {
                if monoid == Monoid::First {
                    let place = IndexMap(vec![Affine::row_major(&graph.nodes[source].shape, axes.iter())]);
                    let position = writer.operand(Role::Position, writer.lowering.buffers.status, place);
                    (value, dtype) = (value.select(lanes.load(position, DType::I32), i64::from(i32::MAX)), DType::I32);
                }
                for axis in axes.iter().rev() {
                    match node.shape.len() == index.0.len() {
                        true => index.0[axis] = Affine::fixed(Size::ZERO),
                        false => drop(index.0.remove(axis)),
                    }
                }
            }
            let operand = writer.operand(role, buffer, index);
            stores.push(match role {
                Role::Reduce(monoid) => Store::reducing(operand, value, dtype, monoid),
                _ => Store::plain(operand, value, dtype),
            });
        }
        let Writer { bounds, operands, addresses, .. } = { writer };
        let is_fixed = |operand: &Operand| {
            operand.role == Role::GatherStride
                || (!operand.role.is_output() && operand.index.axes().iter().all(|axis| axis == GATHER_AXIS))
        };
        let strip = Strip::new(
            lanes.finish(),
            stores,
            operands.iter().map(is_fixed).collect(),
            &addresses,
            passes[pass].space.len() == 1,
        );
        let next = self.strips.len();
        Piece { bounds, strip: *self.strips.entry(strip).or_insert(next), operands }
    }
}

struct Writer<'w, 'g, 'a> {
    lowering: &'w mut Lowering<'g>,
    lanes: &'a Lanes,
    pass: PassId,
    choices: &'w mut Vec<Choice>,
    values: HashMap<Element, Lane<'a>>,
    bounds: Vec<(Affine, Size)>,
    operands: Vec<Operand>,
    addresses: Vec<u32>,
}

impl<'a> Writer<'_, '_, 'a> {
    /// Depth first, which keeps few values alive; and without recursion, since a chain may be long.
    fn value(&mut self, root: Element) -> Lane<'a> {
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

    fn is_loaded(&self, id: NodeId) -> bool {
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
            _ if self.is_loaded(id) => 0..0,
            Form::Gather { .. } => 1..2,
            Form::Concat(axis) => {
                if self.choices.len() == self.bounds.len() {
                    self.choices.push((0, node.inputs.len()));
                }
                let (slot, _) = self.choices[self.bounds.len()];
                let inner = self.lowering.indices.of_input(graph, id, slot, index);
                self.bounds.push((
                    self.lowering.indices[inner].0[axis].clone(),
                    graph.nodes[node.inputs[slot]].shape[axis].clone(),
                ));
                slot..slot + 1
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
                let operand =
                    self.operand(Role::Read, self.lowering.buffers.of(id), self.lowering.indices[index].clone());
                self.lanes.load(operand, node.dtype)
            }
            Form::Const(value) => self.lanes.scalar(*value),
            Form::Size(size) => self.size(size),
            Form::Iota => self.counted(Role::Index, self.lowering.buffers.status, self.lowering.indices[index].clone()),
            Form::Map if let Some(body) = graph.op(node).lanes => {
                let inputs: SmallVec<[DType; 3]> = node.inputs.iter().map(|&input| graph.nodes[input].dtype).collect();
                body(args, Signature { inputs: &inputs, output: node.dtype })
            }
            Form::Call(function) => self.lanes.call(&graph.functions[*function].name, args, Ty::of(node.dtype), None),
            Form::Gather { axis, clip } => self.gather((id, index), *axis, *clip, args[0]),
            // A view or a concatenation: the index has done all the work.
            _ => args[0],
        }
    }

    fn gather(&mut self, (id, index): Element, axis: usize, clip: bool, wanted: Lane<'a>) -> Lane<'a> {
        let graph = self.lowering.graph;
        let source = graph.nodes[id].inputs[0];
        let size = self.size(&graph.nodes[source].shape[axis]);
        let position = if clip {
            wanted.max(0).min(size - 1)
        } else {
            let position = wanted + wanted.lt(0).select(size, 0);
            let is_bad = (size - 1).below(position);
            let status = self.counted(Role::Address, self.lowering.buffers.status, IndexMap(vec![]));
            position.or_call(is_bad, BAD_INDEX_SYMBOL, &[status, wanted, size])
        };
        let index = self.lowering.indices.of_input(graph, id, 0, index);
        let (buffer, index) = self.lowering.in_memory(source, index);
        let index = self.lowering.indices[index].clone();
        let stride = self.counted(Role::GatherStride, buffer, index.clone());
        let site = self.addresses.len() as u32;
        self.addresses.push(self.operands.len() as u32);
        let address = self.counted(Role::Address, buffer, index) + position * stride;
        self.lanes.gather(address, graph.nodes[id].dtype, site)
    }

    fn size(&mut self, size: &Size) -> Lane<'a> {
        match size.as_const() {
            Some(value) => self.lanes.scalar(value.into()),
            None => {
                self.counted(Role::Index, self.lowering.buffers.status, IndexMap(vec![Affine::fixed(size.clone())]))
            }
        }
    }

    fn counted(&mut self, role: Role, buffer: BufferId, index: IndexMap) -> Lane<'a> {
        self.lanes.load(self.operand(role, buffer, index), DType::I64)
    }

    fn operand(&mut self, role: Role, buffer: BufferId, index: IndexMap) -> u32 {
        self.operands.push(Operand { role, buffer, index });
        self.operands.len() as u32 - 1
    }
}
