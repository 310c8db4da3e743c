//! A graph as one run of a procedure, whose scalars become its parameters as it uses them.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Arg, Builder, Expr, Value};
use crate::base::error::Result;
use crate::base::tensor::{DType, Scalar};
use crate::ir::graph::{Form, Node, OpId, OpInfo, OpPatternKind, Shape};
use crate::ir::procedure::Place;

impl Expr {
    pub(super) fn is_outer(&self) -> bool {
        matches!(self.value, Value::Outer { .. } | Value::Fixed { .. })
    }

    /// A literal as a scalar of its own dtype, unless none holds it.
    pub(crate) fn as_literal(&self) -> Option<Result<Scalar>> {
        self.as_number().map(|number| number.to_scalar(self.element()))
    }

    /// Whether two scalars that outlive their run are certain to have one type and one value.
    pub(crate) fn is_same_scalar(&self, other: &Expr) -> bool {
        self.is_weak() == other.is_weak()
            && match (&self.value, &other.value) {
                (Value::Bool(a), Value::Bool(b)) => a == b,
                (Value::Int(a), Value::Int(b)) => a == b,
                (Value::Float(a), Value::Float(b)) => a.to_bits() == b.to_bits(),
                (Value::Outer { variable: a, .. }, Value::Outer { variable: b, .. }) => a == b,
                (Value::Fixed { value: a, .. }, Value::Fixed { value: b, .. }) => a == b,
                _ => false,
            }
    }
}

impl Arg {
    pub(super) fn has_outer(&self) -> bool {
        match self {
            Arg::Expr(x) => x.is_outer(),
            Arg::Tuple(items) => items.iter().any(Arg::has_outer),
            Arg::Slice(parts) => parts.iter().any(Arg::has_outer),
            _ => false,
        }
    }
}

impl Builder {
    /// A literal or a constant of any builder, as one of this that outlives its run.
    pub(crate) fn constant_like(&self, x: &Expr) -> Option<Expr> {
        let value = match (&x.value, &x.builder) {
            (Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::Fixed { .. }, _) => x.value.clone(),
            (&Value::Node { id, weak, .. }, Some(owner))
                if let Form::Const(value) = owner.draft().graph.nodes[id].form =>
            {
                Value::Fixed { value, weak }
            }
            _ => return None,
        };
        Some(self.wrap(value))
    }

    /// `x` as a value of this graph. No op's rule sees any other.
    pub(crate) fn inner(&self, x: &Expr) -> Result<Expr> {
        let (variable, dtype, weak) = match x.value {
            Value::Fixed { value, weak } => return Ok(self.constant(value).weakened(weak)),
            Value::Outer { variable, dtype, weak } => (variable, dtype, weak),
            _ => return Ok(x.clone()),
        };
        let known = self.draft().outer.get(&variable).cloned();
        let own = match known {
            Some(value) => self.wrap(value),
            None => {
                let param = self.declare(&format!("v{variable}"), dtype, &[])?;
                let draft = &mut *self.draft();
                draft.inputs.push(Place::Scalar(variable));
                draft.outer.insert(variable, param.value.clone());
                param
            }
        };
        if weak { Ok(own.weakened(true)) } else { self.strong(&own) }
    }

    /// A node of an op that a procedure has applied to scalars. Those of `inputs` that are tensors have one shape.
    pub(crate) fn map_by(&self, op: &OpInfo, inputs: &[Expr], dtype: DType) -> Result<Expr> {
        let inputs = inputs.iter().map(|x| self.strong(&self.inner(x)?)).collect::<Result<Vec<_>>>()?;
        let shape = inputs.iter().map(Expr::sizes).max_by_key(Shape::len).unwrap_or_default();
        let inputs = inputs.iter().map(|x| self.node_of(x)).collect::<Result<Vec<_>>>()?;
        let mut draft = self.draft();
        let ops = &mut draft.graph.ops;
        let place =
            ops.iter().position(|own| own.name == op.name && !own.is_custom && !op.is_custom).unwrap_or_else(|| {
                ops.push(op.clone());
                ops.len() - 1
            });
        let rank = shape.len();
        let id = draft.push(Node::new(OpId(place as u32), OpPatternKind::Broadcast, Form::Map, &inputs, dtype, shape));
        Ok(self.wrap(Value::Node { id, dtype, rank, weak: false }))
    }

    pub(super) fn all_inner(&self, values: &[Expr]) -> Result<SmallVec<[Expr; 2]>> {
        values.iter().map(|x| self.inner(x)).collect()
    }

    pub(super) fn inner_arg(&self, arg: &Arg) -> Result<Arg> {
        Ok(match arg {
            Arg::Expr(x) => self.inner(x)?.into(),
            Arg::Tuple(items) => Arg::Tuple(items.iter().map(|item| self.inner_arg(item)).collect::<Result<_>>()?),
            Arg::Slice(parts) => {
                let [start, stop, step] = parts.each_ref().map(|part| self.inner_arg(part));
                Arg::Slice(Arc::new([start?, stop?, step?]))
            }
            _ => arg.clone(),
        })
    }
}
