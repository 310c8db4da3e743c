//! Takes what an instruction has built of scalars out of the run, and writes it as statements.
//!
//! A scalar that needs an array, as a sum does, is **pending**: it has a variable, which the run is to give its value.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::base::error::{Result, error};
use crate::base::sketch::Holder;
use crate::base::tensor::DType;
use crate::front::builder::{Arg, Expr, Term, TermId, Value as Built, is_comparison};
use crate::front::trace::machine::Machine;
use crate::front::trace::value::{ListId, Value};
use crate::ir::graph::{Affine, Form, IndexMap, Node, NodeId, Size};
use crate::ir::procedure::{Computation, Place, Variable};

/// A scalar that takes more steps than this is left to the run, so that writing it needs little stack.
const MOST_NESTED: usize = 160;

/// A node or a term of the run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Node(NodeId),
    Term(TermId),
    /// One element of a node that is a vector.
    Element(NodeId, i64),
}

impl<'p> Machine<'p> {
    pub fn outer(&self, variable: Variable, weak: bool) -> Expr {
        self.builder.wrap(Built::Outer { variable, dtype: self.native.writer.dtype(variable), weak })
    }

    /// `value`, with nothing in it that ends with the run. Of lists, only those from `first_list` on are new.
    pub fn settled(&mut self, value: Value<'p>, first_list: ListId) -> Result<Value<'p>> {
        Ok(match value {
            Value::Data(Arg::Expr(x)) if x.rank() == 0 => self.lasting(&x)?.into(),
            Value::Data(arg @ (Arg::Expr(_) | Arg::Tuple(_))) => {
                let adopted = self.adopt(arg);
                self.settled(adopted, first_list)?
            }
            Value::Data(Arg::Slice(parts)) => {
                let lasting = |part: &Arg| part.as_expr().map_or(Ok(part.clone()), |x| self.lasting(x).map(Arg::from));
                let [start, stop, step] = parts.each_ref().map(lasting);
                Value::Data(Arg::slice(start?, stop?, step?))
            }
            Value::Tuple(ref items) if !is_settled(&value) && self.object_of(&value).is_none() => {
                let holder = self.holder(&value).unwrap_or(Holder::Tuple);
                let items = items.iter().map(|item| self.settled(item.clone(), first_list)).collect::<Result<_>>()?;
                self.held_by(holder, items)
            }
            Value::List(list) | Value::Table(_, list) if list >= first_list => {
                for place in 0..self.lists[list].len() {
                    self.lists[list][place] =
                        self.settled(self.lists[list][place].clone(), first_list.max(list + 1))?;
                }
                value
            }
            _ => value,
        })
    }

    /// A scalar as a literal, a constant or a variable.
    pub fn lasting(&mut self, x: &Expr) -> Result<Expr> {
        let source = match x.value {
            Built::Node { id, weak, .. } => match self.node(id).form {
                Form::Const(value) => return Ok(self.builder.wrap(Built::Fixed { value, weak })),
                _ => Source::Node(id),
            },
            Built::Deferred { term, .. } => Source::Term(term),
            Built::Size(_) => Source::Node(self.builder.node_of(x)?),
            _ => return x.clone().checked(),
        };
        let variable =
            if self.is_scalar_code(source, 0) { self.write_scalar(source)? } else { self.postpone(x, source) };
        Ok(self.outer(variable, x.is_weak()))
    }

    /// The variable of a lasting scalar, with a value by now. That may end the run.
    pub fn variable(&mut self, x: &Expr) -> Result<Variable> {
        match x.value {
            Built::Outer { variable, .. } => {
                if self.native.run.is_pending(Place::Scalar(variable)) {
                    self.end_run()?;
                }
                Ok(variable)
            }
            Built::Fixed { value, .. } => Ok(self.native.writer.constant(value)),
            _ => {
                Ok(self.native.writer.constant(x.as_literal().ok_or_else(|| error!(Internal, "a scalar has ended"))??))
            }
        }
    }

    pub(super) fn is_pending(&self, value: &Value<'p>) -> bool {
        let Value::Data(Arg::Expr(Expr { value: Built::Outer { variable, .. }, .. })) = value else { return false };
        self.native.run.is_pending(Place::Scalar(*variable))
    }

    fn postpone(&mut self, x: &Expr, source: Source) -> Variable {
        let variable = self.native.writer.variable(x.element());
        self.builder.draft().outer.insert(variable, x.value.clone());
        self.native.run.add(Place::Scalar(variable));
        self.native.run.is_scalar_code.insert(source, false);
        variable
    }

    fn node(&self, id: NodeId) -> Node {
        self.builder.draft().graph.nodes[id].clone()
    }

    fn term(&self, term: TermId) -> Term {
        self.builder.draft().terms.get(term).clone()
    }

    /// The value of a term that is a whole number.
    fn literal(&self, term: TermId) -> Option<i64> {
        match self.term(term) {
            Term::Int(value) => value.try_into().ok(),
            Term::Input(id) if let Form::Const(value) = self.node(id).form => {
                Some(value.to_f64() as i64).filter(|whole| *whole as f64 == value.to_f64())
            }
            _ => None,
        }
    }

    fn is_float(&self, term: TermId) -> bool {
        matches!(self.term(term), Term::Input(id) if self.node(id).dtype.is_float())
    }

    pub(super) fn is_scalar_code(&mut self, source: Source, depth: usize) -> bool {
        if let Some(&known) = self.native.run.is_scalar_code.get(&source) {
            return known;
        }
        let all = |this: &mut Self, sources: &[Source]| sources.iter().all(|&own| this.is_scalar_code(own, depth + 1));
        let is_code = depth < MOST_NESTED
            && match source {
                Source::Element(id, place) => match self.node(id) {
                    Node { form: Form::Param(_), .. } => true,
                    Node { form: Form::Map, .. } if self.node(id).dtype.is_complex() => false,
                    _ => self.sources_at(id, place).is_some_and(|sources| all(self, &sources)),
                },
                Source::Node(id) => match self.node(id) {
                    Node { shape, .. } if !shape.is_empty() => false,
                    Node { form: Form::Const(_), .. } => true,
                    Node { form: Form::Param(param), .. } => {
                        matches!(self.builder.draft().inputs[param], Place::Scalar(_))
                    }
                    Node { form: Form::Size(size), .. } => self.has_places(&size),
                    Node { form: Form::Map | Form::Complex | Form::Part(_), inputs, .. } => {
                        all(self, &Vec::from_iter(inputs.into_iter().map(Source::Node)))
                    }
                    Node { form: Form::View(_), .. } => {
                        self.sources_at(id, 0).is_some_and(|sources| all(self, &sources))
                    }
                    Node { form: Form::HostResult(_), .. } => {
                        let term = self.builder.draft().terms.of_node(id);
                        term.is_some_and(|term| all(self, &[Source::Term(term)]))
                    }
                    _ => false,
                },
                // The run has 128 bits for an int. Outside loops, that is worth more than the time that it takes.
                Source::Term(term) => match self.term(term) {
                    Term::Int(value) => i64::try_from(value).is_ok(),
                    Term::Input(id) => {
                        (self.native.depth > 0 || self.node(id).dtype != DType::U64) && all(self, &[Source::Node(id)])
                    }
                    Term::Apply(op, operands) => {
                        let fits = match &*op {
                            "multiply" | "left_shift" | "power" if operands.iter().any(|&own| self.is_float(own)) => {
                                true
                            }
                            "multiply" | "left_shift" => self.native.depth > 0,
                            "power" => {
                                self.native.depth > 0 && self.literal(operands[1]).is_some_and(|exponent| exponent >= 0)
                            }
                            _ => true,
                        };
                        fits && all(self, &operands.map(Source::Term))
                    }
                },
            };
        self.native.run.is_scalar_code.insert(source, is_code);
        is_code
    }

    pub(super) fn write_scalar(&mut self, source: Source) -> Result<Variable> {
        if let Some(&known) = self.native.run.written.get(&source) {
            return Ok(known);
        }
        let variable = match source {
            Source::Node(id) if matches!(self.node(id).form, Form::View(_)) => self.write_element(id, 0)?,
            Source::Node(id) => self.write_node(id)?,
            Source::Element(id, place) => self.write_element(id, place)?,
            Source::Term(term) => match self.term(term) {
                Term::Int(value) => self.native.writer.constant(value as i64),
                Term::Input(id) => self.write_scalar(Source::Node(id))?,
                Term::Apply(op, operands) => self.write_operator(&op, operands)?,
            },
        };
        self.native.run.written.insert(source, variable);
        Ok(variable)
    }

    /// What an element of a vector is made of, if that is other single values. So the items of a short vector that
    /// `np.array` has made of scalars stay scalars.
    fn sources_at(&self, id: NodeId, mut place: i64) -> Option<Vec<Source>> {
        let at = |input: NodeId, place: i64| match &self.node(input).shape[..] {
            [] => Some(Source::Node(input)),
            [size] => Some(Source::Element(input, if *size == Size::ONE { 0 } else { place })),
            _ => None,
        };
        let Node { form, inputs, .. } = self.node(id);
        match form {
            Form::Map => inputs.iter().map(|&input| at(input, place)).collect(),
            Form::View(IndexMap(map)) => {
                let moved = |index: &Affine| {
                    index.terms.iter().try_fold(index.offset.as_const()?, |sum, term| {
                        sum.checked_add(term.1.as_const()?.checked_mul(place)?)
                    })
                };
                Some(vec![at(inputs[0], map.first().map_or(Some(0), moved).filter(|place| *place >= 0)?)?])
            }
            Form::Concat(_) => {
                for &input in &inputs {
                    match self.node(input).shape[0].as_const()? {
                        length if place < length => return Some(vec![at(input, place)?]),
                        length => place -= length,
                    }
                }
                None
            }
            _ => None,
        }
    }

    fn write_element(&mut self, id: NodeId, place: i64) -> Result<Variable> {
        let (node, mut inputs) = (self.node(id), SmallVec::new());
        for source in self.sources_at(id, place).into_iter().flatten() {
            inputs.push(self.write_scalar(source)?);
        }
        let input = if let Form::Param(param) = node.form { Some(self.builder.draft().inputs[param]) } else { None };
        match (&node.form, input) {
            (_, Some(Place::Array(slot))) => self.load_element(slot, &[self.builder.int(place.into())]),
            (Form::Map, _) => {
                let op = Arc::new(self.builder.draft().graph.op(&node).clone());
                Ok(self.native.writer.assign(node.dtype, Computation::Map(op, inputs)))
            }
            _ => inputs.first().copied().ok_or_else(|| error!(Internal, "an element cannot be written")),
        }
    }

    fn write_node(&mut self, id: NodeId) -> Result<Variable> {
        let (node, unwritable) = (self.node(id), || error!(Internal, "a scalar cannot be written"));
        let mut inputs = Vec::new();
        for &input in node.inputs.iter().filter(|_| !matches!(node.form, Form::HostResult(_))) {
            inputs.push(self.write_scalar(Source::Node(input))?);
        }
        let writer = &mut self.native.writer;
        Ok(match &node.form {
            Form::Const(value) => writer.constant(*value),
            Form::Param(param) if let Place::Scalar(variable) = self.builder.draft().inputs[*param] => variable,
            Form::Size(size) => self.write_size(size, true).ok_or_else(unwritable)?,
            Form::Complex => writer.assign(node.dtype, Computation::Complex([inputs[0], inputs[1]])),
            Form::Part(part) => writer.assign(node.dtype, Computation::Part(inputs[0], *part)),
            Form::Map => {
                let op = Arc::new(self.builder.draft().graph.op(&node).clone());
                if !node.dtype.is_complex() {
                    return Ok(writer.assign(node.dtype, Computation::Map(op, inputs.into())));
                }
                let parts = [0, 1].map(|part| {
                    let own = |&input: &Variable| match writer.dtype(input) {
                        dtype if dtype.is_complex() => writer.assign(dtype.part(), Computation::Part(input, part)),
                        _ => input,
                    };
                    let operands = inputs.iter().map(own).collect();
                    writer.assign(node.dtype.part(), Computation::Map(op.clone(), operands))
                });
                writer.assign(node.dtype, Computation::Complex(parts))
            }
            _ => {
                let term = self.builder.draft().terms.of_node(id).ok_or_else(unwritable)?;
                let number = self.write_scalar(Source::Term(term))?;
                self.native.writer.narrowed(number, node.dtype)
            }
        })
    }

    fn write_operator(&mut self, op: &Arc<str>, terms: [TermId; 2]) -> Result<Variable> {
        let (literal, [a, b]) = (self.literal(terms[1]), terms.map(|term| self.write_scalar(Source::Term(term))));
        let writer = &mut self.native.writer;
        let a = writer.widened(a?);
        let b = if terms[0] == terms[1] { a } else { writer.widened(b?) };
        if writer.dtype(a) == DType::I64 && writer.dtype(b) == DType::I64 {
            let result = writer.on_ints(op, a, b, literal);
            if let ("add", Some(offset)) = (&**op, literal) {
                self.native.offsets.insert(result, (a, offset));
            }
            return Ok(result);
        } else if is_comparison(op) {
            return Ok(writer.compare_across(op, [a, b]));
        }
        let (a, b) = (writer.cast(a, DType::F64), writer.cast(b, DType::F64));
        let (name, mut operands) = match (&**op, op.strip_prefix("math.")) {
            ("floor" | "ceil" | "trunc", _) => return Ok(writer.whole(op, a)),
            ("divide" | "floor_divide" | "remainder", _) => return Ok(writer.divided(op, a, b, literal.is_some())),
            ("power", _) | (_, Some("pow")) => ("power", vec![self.outer(a, false), self.outer(b, false)]),
            (_, Some(name @ ("hypot" | "fmod"))) => (name, vec![self.outer(a, false), self.outer(b, false)]),
            (name, function) => (function.unwrap_or(name), vec![self.outer(a, false)]),
        };
        // A whole exponent makes products.
        let exponent = literal.filter(|_| name == "power");
        if let (Some(whole), [_, b]) = (exponent, &mut operands[..]) {
            *b = self.builder.int(whole.into());
        }
        let result = self.builder.op(name, &operands).and_then(|result| self.lasting(&result))?;
        let result = self.variable(&result)?;
        self.native.writer.check_float(op, [a, b], result, exponent.is_none());
        Ok(result)
    }
}

fn is_settled(value: &Value<'_>) -> bool {
    match value {
        Value::Data(Arg::Expr(x)) => !matches!(x.value, Built::Node { .. } | Built::Size(_) | Built::Deferred { .. }),
        Value::Data(Arg::Tuple(_) | Arg::Slice(_)) | Value::List(_) | Value::Table(..) => false,
        Value::Tuple(items) => items.iter().all(is_settled),
        _ => true,
    }
}
