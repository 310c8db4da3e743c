//! Python ints that are known only at the call, such as `10 ** k`.
//!
//! No dtype can stand for one: it may outgrow 64 bits, or turn out to be a float. So it stays a formula until it meets
//! a dtype. A host call then works it out with the arithmetic of literals, and fails where a literal would.

use std::collections::BTreeSet;
use std::sync::Arc;

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::number::Number;
use super::{Builder, Expr, Value};
use crate::base::error::{ErrorKind, Result, bail, error};
use crate::base::tensor::{DType, TensorView, TensorViewMut, with_element};
use crate::ir::graph::{Form, HostCall, Node, NodeId, OpId, OpInfo, OpPatternKind, Shape, Size};

/// A place in a list of terms. A term comes after its operands.
pub(crate) type TermId = usize;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Term {
    Int(i128),
    /// A node of rank 0; in a [`Formula`], a place among the host call's inputs.
    Input(NodeId),
    /// An operator, by the name of its op. A unary one has its operand twice.
    Apply(Arc<str>, [TermId; 2]),
}

/// The distinct terms of one builder.
#[derive(Default)]
pub(crate) struct Terms {
    list: Vec<Term>,
    places: HashMap<Term, TermId>,
    evaluated: HashMap<(TermId, DType), NodeId>,
    /// The op that their nodes belong to, once there is one.
    op: Option<OpId>,
}

impl Terms {
    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn get(&self, term: TermId) -> &Term {
        &self.list[term]
    }

    /// The term that a node is the value of.
    pub fn of_node(&self, id: NodeId) -> Option<TermId> {
        self.evaluated.iter().find(|evaluated| *evaluated.1 == id).map(|evaluated| evaluated.0.0)
    }

    /// Forgets the nodes from this one on.
    pub fn forget_from(&mut self, first: NodeId) {
        self.evaluated.retain(|_, id| *id < first);
    }

    fn add(&mut self, term: Term) -> TermId {
        *self.places.entry(term).or_insert_with_key(|term| {
            self.list.push(term.clone());
            self.list.len() - 1
        })
    }

    /// The terms that `result` needs, and the nodes that they read.
    fn formula(&self, result: TermId) -> (Formula, Vec<NodeId>) {
        let (mut needed, mut pending) = (BTreeSet::new(), vec![result]);
        while let Some(id) = pending.pop() {
            if let (true, Term::Apply(_, operands)) = (needed.insert(id), &self.list[id]) {
                pending.extend(operands);
            }
        }
        let (needed, mut inputs) = (Vec::from_iter(needed), Vec::new());
        let renumbered = |&id: &TermId| match &self.list[id] {
            Term::Int(value) => Term::Int(*value),
            Term::Input(node) => {
                inputs.push(*node);
                Term::Input(inputs.len() - 1)
            }
            Term::Apply(name, operands) => {
                Term::Apply(name.clone(), operands.map(|operand| needed.partition_point(|&id| id < operand)))
            }
        };
        (Formula(needed.iter().map(renumbered).collect()), inputs)
    }
}

/// Terms, of which the last is the result.
struct Formula(Vec<Term>);

impl Formula {
    fn run(&self, inputs: &[TensorView<'_>], result: &mut TensorViewMut<'_>) -> Result<()> {
        let mut values = SmallVec::<[Number; 8]>::new();
        for term in &self.0 {
            values.push(match term {
                Term::Int(value) => Number::Int(*value),
                Term::Input(place) => inputs[*place].get(&[]).ok_or_else(|| error!(Internal, "not a scalar"))?.into(),
                Term::Apply(name, [a, b]) => {
                    values[*a].apply(name, values[*b])?.ok_or_else(|| error!(Type, "a float has no `{name}`"))?
                }
            });
        }
        let (value, dtype) = (values[values.len() - 1], result.view().dtype());
        if let (Number::Float(value), true) = (value, dtype.is_integer()) {
            bail!(
                Type,
                "a negative power gives the float {value:?} where the kernel has {dtype}, and a dtype cannot depend \
                 on a value; make the base a float, as in `10.0 ** k`"
            );
        }
        let scalar = value.to_scalar(dtype)?;
        with_element!(dtype, T => result.as_mut_slice::<T>()?.fill(scalar.get().unwrap_or_default()));
        Ok(())
    }
}

impl Builder {
    /// Python's operator on one or two numbers, left for the call. `size` is the same value, if it is a size.
    pub(super) fn defer(&self, name: &str, args: &[Expr], size: Option<Size>) -> Result<Expr> {
        let operands = [self.term(&args[0])?, self.term(&args[args.len() - 1])?];
        let mut draft = self.draft();
        draft.count(0, 1)?;
        Ok(self.wrap(Value::Deferred { term: draft.terms.add(Term::Apply(name.into(), operands)), size }))
    }

    /// The number `x` as a node of `dtype`. The call fails unless it fits.
    pub(super) fn evaluate(&self, x: &Expr, dtype: DType) -> Result<Expr> {
        let term = self.term(x)?;
        let node = |id| self.wrap(Value::Node { id, dtype, rank: 0, weak: false });
        let draft = &mut *self.draft();
        if let Some(&id) = draft.terms.evaluated.get(&(term, dtype)) {
            return Ok(node(id));
        }
        let (formula, inputs) = draft.terms.formula(term);
        draft.count(0, formula.0.len())?;
        let run = move |inputs: &[TensorView<'_>], results: &mut [TensorViewMut<'_>]| {
            formula.run(inputs, &mut results[0]).map_err(|error| error.with_kind(ErrorKind::Argument))
        };
        draft.graph.host_calls.push(HostCall::new(Arc::new(run), vec![(dtype, Shape::new())]));
        let op = *draft.terms.op.get_or_insert_with(|| {
            draft.graph.ops.push(OpInfo::without_body("int"));
            OpId(draft.graph.ops.len() as u32 - 1)
        });
        // These belong to no op that is being applied, and so leave its kind as it is.
        let (kind, form) = (OpPatternKind::NonFusible, Form::Host(draft.graph.host_calls.len() - 1));
        let host = draft.push(Node::new(op, kind, form, &inputs, dtype, Shape::new()));
        let id = draft.push(Node::new(op, kind, Form::HostResult(0), &[host], dtype, Shape::new()));
        draft.terms.evaluated.insert((term, dtype), id);
        Ok(node(id))
    }

    fn term(&self, x: &Expr) -> Result<TermId> {
        let term = match x.value {
            Value::Deferred { term, .. } => return Ok(term),
            Value::Int(value) => Term::Int(value),
            _ => Term::Input(self.node_of(x)?),
        };
        Ok(self.draft().terms.add(term))
    }
}
