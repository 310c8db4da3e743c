//! Complex values: making them, taking them apart, and which body an op has for them.

use super::apply::Op;
use super::{Arg, Builder, Call, Expr, Rule};
use crate::base::error::{Error, Result, bail, error};
use crate::base::tensor::{DType, Scalar};
use crate::ir::graph::{Form, Monoid, Node, OpId, OpPatternKind};

/// The elementwise ops that are the same on each part.
const LINEAR: [&str; 5] = ["add", "subtract", "negative", "where", "astype"];
/// Beside those and the Injective ops, the ops whose own rule is right for complex values.
const UNCHANGED: &str =
    "positive broadcast_to full zeros ones full_like zeros_like ones_like empty empty_like select sum
    cumsum outer all any logical_not logical_and logical_or logical_xor nonzero flatnonzero compress scatter
    put_along_axis real imag conjugate complex power ufunc.reduce ufunc.accumulate ufunc.at _checked";

fn is_complex(arg: &Arg) -> bool {
    match arg {
        Arg::Expr(x) => x.element().is_complex(),
        Arg::Tuple(items) => items.iter().any(is_complex),
        _ => false,
    }
}

pub(super) fn undefined_for_complex(name: &str) -> Error {
    error!(Type, "`{name}` is not defined for complex numbers; take `abs`, `real` or `imag` of them first")
}

impl Op {
    /// The name of the library's op that stands in for this one on these arguments, if one must.
    pub(super) fn for_complex(&self, args: &[Arg], keywords: &[(&str, Arg)]) -> Option<String> {
        let Rule::BuiltIn { needs, .. } = self.rule else { return None };
        let is_own = || {
            needs == OpPatternKind::Injective
                || UNCHANGED.split_ascii_whitespace().chain(LINEAR).any(|name| name == &*self.name)
        };
        let has_complex = args.iter().chain(keywords.iter().map(|(_, arg)| arg)).any(is_complex);
        (has_complex && !is_own()).then(|| format!("_complex_{}", self.name))
    }
}

impl Builder {
    /// The literal `value * 1j`.
    pub(crate) fn imaginary(&self, value: f64) -> Expr {
        self.constant(Scalar::complex(0.0, value)).weakened(true)
    }

    /// The real part of a complex value, or else the imaginary one.
    pub(crate) fn part(&self, z: &Expr, part: usize) -> Result<Expr> {
        let (dtype, id) = (z.element().part(), self.node_of(z)?);
        let node = self.draft().graph.nodes[id].clone();
        if let Form::Compress(_) = node.form {
            // Like any other elementwise step, it goes before a selection.
            let whole = self.node_of(&self.part(&self.node(node.inputs[0]), part)?)?;
            let id = self.draft().push(Node { dtype, inputs: [whole, node.inputs[1]][..].into(), ..node });
            return Ok(self.node(id));
        }
        let (op, kind, form) = (OpId::LEAF, OpPatternKind::ElementWise, Form::Part(part));
        let id = self.draft().push(Node::new(op, kind, form, &[id], dtype, node.shape));
        Ok(self.node(id).weakened(z.is_weak()))
    }

    /// A cast from a real dtype to a complex one, or back.
    pub(super) fn cast_across(&self, x: &Expr, dtype: DType) -> Result<Expr> {
        if dtype.is_complex() {
            return self.op("_paired", [&self.cast(x, dtype.part())?, &self.int(0)]);
        }
        if dtype == DType::Bool {
            return self.op("logical_or", [&self.part(x, 0)?, &self.part(x, 1)?]);
        } else if x.is_weak() {
            bail!(Type, "a Python complex cannot become {dtype}; take its `real` or its `abs`");
        }
        self.warn(format!("this drops the imaginary part of {x:?}; if that is meant, take its `real` first"));
        self.cast(&self.part(x, 0)?, dtype)
    }
}

impl Call<'_> {
    /// From two parts of one dtype, `f32` or `f64`, which broadcast.
    pub fn complex(&self, real: &Expr, imaginary: &Expr) -> Result<Expr> {
        let dtype = if real.element() == DType::F32 { DType::C64 } else { DType::C128 };
        self.elementwise(Form::Complex, &[real.clone(), imaginary.clone()], dtype)
    }

    /// A node may be complex, or have a complex input, only if it can be done to each part alike.
    pub(super) fn check_complex(&self, form: &Form, inputs: &[Expr], dtype: DType) -> Result<()> {
        if !dtype.is_complex() && inputs.iter().all(|input| !input.element().is_complex()) {
            return Ok(());
        }
        let is_linear = match form {
            Form::View(_)
            | Form::Reshape
            | Form::Concat(_)
            | Form::Gather { .. }
            | Form::Compress(_)
            | Form::Complex => true,
            Form::Reduce { monoid, .. } | Form::Scan { monoid, .. } => *monoid == Monoid::Sum,
            Form::Scatter { monoid, .. } => monoid.is_none_or(|monoid| monoid == Monoid::Sum),
            Form::Map => LINEAR.contains(&self.name()),
            _ => false,
        };
        if is_linear && dtype.is_complex() { Ok(()) } else { Err(undefined_for_complex(self.name())) }
    }
}
