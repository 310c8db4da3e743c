//! A graph's nodes one element at a time, and the loops around those.

use std::sync::Arc;

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::is_single;
use super::windows::{Operand, Window, from_start};
use crate::base::tensor::DType;
use crate::ir::graph::{Affine, Form, Graph, Monoid, NodeId, Operation, Size};
use crate::ir::procedure::{Action, Computation, Element, End, Place, Role, Statement, Variable, Writer};

/// Views of shared nodes could otherwise double the code at each level.
const MOST_ELEMENTS: usize = 256;

type Indices = SmallVec<[Variable; 3]>;

pub(super) struct Elements<'e> {
    pub writer: &'e mut Writer,
    pub graph: &'e Graph,
    pub operands: Vec<Operand>,
    zero: Variable,
    /// These two are computed outside any loop.
    sizes: HashMap<Size, Variable>,
    singles: HashMap<NodeId, Variable>,
    /// Those of the round that is being written.
    known: HashMap<(NodeId, Indices), Variable>,
}

/// Writes a round for its indices and the total so far, and gives the next total.
type Round<'r, 'e> = dyn FnMut(&mut Elements<'e>, &[Variable], Option<Variable>) -> Option<Option<Variable>> + 'r;

impl<'e> Elements<'e> {
    pub fn new(writer: &'e mut Writer, graph: &'e Graph, operands: Vec<Operand>) -> Self {
        let (zero, (sizes, singles, known)) = (writer.constant(0i64), Default::default());
        Elements { writer, graph, operands, zero, sizes, singles, known }
    }

    pub fn size(&mut self, size: &Size) -> Option<Variable> {
        if let Some(&known) = self.sizes.get(size) {
            return Some(known);
        }
        let variable = match size.as_named() {
            Some(named) if let Some((param, axis)) = self.graph.origin_of(named) => match self.operands[param] {
                Ok(ref window) => *window.lengths(self.writer).get(axis)?,
                Err(number) => self.writer.cast(number, DType::I64),
            },
            Some(named) => self.size(&self.graph.abbreviations.iter().find(|known| known.0 == named)?.1)?,
            None => size.compute(&mut |operation| match operation {
                Operation::Const(value) => Some(self.writer.constant(value)),
                Operation::Named(named) => self.size(&Size::named(named)),
                Operation::Apply(op, a, b) => Some(self.writer.apply(op, &[a, b])),
            })?,
        };
        Some(*self.sizes.entry(size.clone()).or_insert(variable))
    }

    /// Computes every output, and gives those after the target. They are to be such as `places`.
    pub fn write(&mut self, places: &[Place], target: Option<&Window>) -> Option<Vec<Place>> {
        let graph = self.graph;
        for (id, node) in graph.nodes.iter().enumerate() {
            let is_index = matches!(node.form, Form::View(_) | Form::Size(_));
            for size in node.sizes().skip(if is_index { node.shape.len() } else { usize::MAX }) {
                self.size(size)?;
            }
            if let Form::Gather { axis, .. } = node.form {
                self.size(&graph.nodes[node.inputs[0]].shape[axis])?;
            }
            // An operand may be there for its sizes alone, but then it still has its one element.
            if is_single(node) {
                let value = self.compute(id, &Indices::from_elem(self.zero, node.shape.len()))?;
                self.singles.insert(id, value);
            }
        }
        let result = |(&id, place): (&NodeId, &Place)| match (place, &graph.nodes[id].shape[..]) {
            (Place::Scalar(_), []) => self.singles.get(&id).copied().map(Place::Scalar),
            (Place::Array(_), [length]) => {
                let (length, slot) = (self.size(length)?, self.writer.slot(graph.nodes[id].dtype, 1));
                self.writer.take(Action::Zeros, vec![Place::Scalar(length)], vec![Place::Array(slot)]);
                self.store(id, |writer, indices| writer.element(slot, indices.into())).map(|()| Place::Array(slot))
            }
            _ => None,
        };
        let results = graph.outputs[usize::from(target.is_some())..].iter().zip(places).map(result).collect();
        if let Some(target) = target {
            self.store(graph.outputs[0], |writer, indices| target.element(writer, indices))?;
        }
        results
    }

    fn store(&mut self, id: NodeId, element: impl Fn(&mut Writer, &[Variable]) -> Element) -> Option<()> {
        let round = &mut |this: &mut Self, indices: &[Variable], _| {
            let (value, element) = (this.value(id, indices)?, element(this.writer, indices));
            this.writer.push(Statement::Store(element, value));
            Some(None)
        };
        self.for_each(&self.graph.nodes[id].shape, &mut Indices::new(), None, round).map(drop)
    }

    /// Writes the loops over the axes of `shape` that have no index yet, and gives the total after them.
    fn for_each(
        &mut self,
        shape: &[Size],
        indices: &mut Indices,
        total: Option<Variable>,
        round: &mut Round<'_, 'e>,
    ) -> Option<Option<Variable>> {
        let Some(size) = shape.get(indices.len()) else {
            self.known.clear();
            return round(self, indices, total);
        };
        if *size == Size::ONE {
            indices.push(self.zero);
            return self.for_each(shape, indices, total, round);
        }
        let (count, position) = (self.size(size)?, self.writer.variable(DType::I64));
        let carried = total.map(|total| self.writer.variable(self.writer.dtype(total)));
        let all = |total: Option<Variable>, position| total.into_iter().chain([position]).map(Place::Scalar);
        let head = self.writer.new_block(all(carried, position).collect());
        self.writer.end(End::Jump(head, all(total, self.zero).map(Some).collect()));
        self.writer.block = head;
        self.writer.procedure.blocks[head].role = Role::Elements;
        self.writer.procedure.unordered.extend(carried);
        let goes_on = self.writer.test("less", &[position, count]);
        let [body, after] = [(); 2].map(|()| self.writer.new_block(Vec::new()));
        self.writer.end(End::Branch(goes_on, body, after));
        self.writer.block = body;
        self.writer.bounds.insert(position, 0..=super::MOST_IN_LINE.into());
        indices.push(position);
        let (total, next) = (self.for_each(shape, indices, carried, round)?, self.writer.plus(position, 1));
        self.writer.end(End::Jump(head, all(total, next).map(Some).collect()));
        self.writer.block = after;
        self.known.clear();
        Some(carried)
    }

    fn value(&mut self, id: NodeId, indices: &[Variable]) -> Option<Variable> {
        if let Some(&known) = self.singles.get(&id).or_else(|| self.known.get(&(id, indices.into()))) {
            return Some(known);
        }
        (self.known.len() < MOST_ELEMENTS).then_some(())?;
        let value = self.compute(id, indices)?;
        self.known.insert((id, indices.into()), value);
        Some(value)
    }

    /// The indices at which a node is read, if it broadcasts to one that has these.
    fn stretched(&self, id: NodeId, indices: &[Variable]) -> Indices {
        let shape = &self.graph.nodes[id].shape;
        let index = |(size, &index): (&Size, &Variable)| if *size == Size::ONE { self.zero } else { index };
        shape.iter().zip(&indices[indices.len() - shape.len()..]).map(index).collect()
    }

    fn compute(&mut self, id: NodeId, indices: &[Variable]) -> Option<Variable> {
        let node = &self.graph.nodes[id];
        Some(match node.form {
            Form::Param(param) => match &self.operands[param] {
                Ok(window) => {
                    let (element, loaded) = (window.element(self.writer, indices), self.writer.variable(node.dtype));
                    self.writer.push(Statement::Load(loaded, element));
                    loaded
                }
                Err(scalar) => *scalar,
            },
            Form::Const(value) => self.writer.constant(value),
            Form::Size(ref size) => self.size(size)?,
            Form::Iota => indices[0],
            Form::Map => {
                let operands = node
                    .inputs
                    .iter()
                    .map(|&input| self.value(input, &self.stretched(input, indices)))
                    .collect::<Option<_>>()?;
                self.writer.assign(node.dtype, Computation::Map(Arc::new(self.graph.op(node).clone()), operands))
            }
            Form::View(ref map) => {
                let moved = map.0.iter().map(|index| self.affine(index, indices)).collect::<Option<Indices>>()?;
                self.value(node.inputs[0], &moved)?
            }
            Form::Gather { axis, clip } => {
                let [source, chooser] = [node.inputs[0], node.inputs[1]];
                let (index, mut moved) =
                    (self.value(chooser, &self.stretched(chooser, indices))?, self.stretched(source, indices));
                let size = self.size(&self.graph.nodes[source].shape[axis])?;
                moved[axis] = if clip { self.clipped(index, size) } else { self.checked(index, size) };
                self.value(source, &moved)?
            }
            Form::Reduce { monoid, .. } => self.reduce(monoid, node.inputs[0], node.dtype)?,
            _ => return None,
        })
    }

    fn affine(&mut self, index: &Affine, indices: &[Variable]) -> Option<Variable> {
        let mut sum = if index.offset == Size::ZERO { None } else { Some(self.size(&index.offset)?) };
        for (axis, step) in &index.terms {
            let factor = if *step == Size::ONE { None } else { Some(self.size(step)?) };
            let term = factor.map_or(indices[*axis], |factor| self.writer.apply("multiply", &[indices[*axis], factor]));
            sum = Some(sum.map_or(term, |sum| self.writer.apply("add", &[sum, term])));
        }
        sum.or(Some(self.zero))
    }

    fn clipped(&mut self, index: Variable, size: Variable) -> Variable {
        let (last, place) = (self.writer.plus(size, -1), self.writer.apply("maximum", &[index, self.zero]));
        self.writer.apply("minimum", &[place, last])
    }

    fn checked(&mut self, index: Variable, size: Variable) -> Variable {
        let writer = &mut *self.writer;
        let place = from_start(writer, index, size);
        let unsigned = [size, place].map(|own| writer.cast(own, DType::U64));
        let is_outside = writer.test("less_equal", &unsigned);
        writer.fail_if(is_outside, &[index, size], |shown| {
            Graph::index_error(shown[0].to_bits() as i64, shown[1].to_bits() as i64)
        });
        place
    }

    /// Over all the axes of `input`.
    fn reduce(&mut self, monoid: Monoid, input: NodeId, dtype: DType) -> Option<Variable> {
        let (shape, identity) = (&self.graph.nodes[input].shape, self.writer.constant(monoid.identity(dtype)));
        let place = Affine::row_major(shape, 0..shape.len());
        let round = &mut |this: &mut Self, indices: &[Variable], total: Option<Variable>| {
            let mut term = this.value(input, indices)?;
            if monoid == Monoid::First {
                let place = this.affine(&place, indices)?;
                term = this.writer.apply("where", &[term, place, identity]);
            }
            let op = match monoid {
                Monoid::Max if dtype == DType::Bool => "bitwise_or",
                Monoid::Min if dtype == DType::Bool => "bitwise_and",
                _ => monoid.op(),
            };
            Some(Some(this.writer.apply(op, &[total?, term])))
        };
        for (_, step) in place.terms.iter().filter(|_| monoid == Monoid::First) {
            self.size(step)?;
        }
        self.for_each(shape, &mut Indices::new(), Some(identity), round)?
    }
}
