//! Sizes that come from values, and the selections that have such sizes.
//!
//! A selection is put off for as long as can be: `f(a[m], b[m])` is built as `f(a, b)[m]`, and `sum(a[m])` as a sum in
//! which the others count as 0. So one pass computes and selects, and a reduction selects nothing at all.

use smallvec::SmallVec;

use super::{Builder, Call, Expr, Value};
use crate::base::error::{Exception, Result, bail};
use crate::base::tensor::DType;
use crate::ir::graph::{Affine, Form, IndexMap, Monoid, Node, Shape, Size};

/// Each may need a run of its own, which is cut from all of the graph.
const MAX_MEASURED: usize = 64;

impl Builder {
    /// The value of a size as a node that needs no measuring, if it is a count times sizes that are known.
    pub(super) fn counted_value(&self, size: &Size) -> Result<Option<Expr>> {
        let found = {
            let graph = &self.draft().graph;
            graph
                .latest_measured(size)
                .and_then(|place| graph.measure_of(place).zip(size.exact_div(&Size::named(place))))
        };
        match found {
            None => Ok(None),
            Some((count, Size::ONE)) => Ok(Some(self.node(count))),
            Some((count, factor)) => self.op("multiply", [&self.node(count), &self.integer(factor)]).map(Some),
        }
    }
}

impl Call<'_> {
    /// The size that is the value of `count`: an integer of rank 0 that is never negative.
    pub fn measure(&self, count: &Expr) -> Result<Size> {
        if let Some(size) = count.as_size() {
            return Ok(size);
        }
        let count = self.builder.cast(count, DType::I64)?;
        if count.rank() > 0 {
            return Err(self.needs("one number for a size", &count.into()));
        }
        let id = self.builder.node_of(&count)?;
        let draft = &mut *self.builder.draft();
        if draft.graph.measured.len() >= MAX_MEASURED && draft.graph.measured.iter().all(|measured| measured.1 != id) {
            bail!(Limit, "a kernel may have at most {MAX_MEASURED} sizes that depend on values");
        }
        Ok(Size::named(draft.measure(id, format!("count{}", draft.graph.measured.len() + 1))))
    }

    /// The slices of `x` along `axis` at which a vector of `bool`s is true.
    pub fn compress(&self, x: &Expr, mask: &Expr, axis: usize) -> Result<Expr> {
        let (mut shape, length) = (x.sizes(), mask.sizes());
        let shapes = [&length[..], &shape[..]];
        let agree = || self.agree(&length[0], &shape[axis], "match a mask to an axis in", shapes).map(drop);
        self.builder.raising(Exception::IndexError, agree)?;
        shape[axis] = self.measure(&self.builder.op("sum", [mask])?)?;
        self.push(Form::Compress(axis), &[x.clone(), mask.clone()], x.element(), shape)
    }

    /// The node that made `x`, and its axis, if it is a selection.
    fn selection(&self, x: &Expr) -> Option<(Node, usize)> {
        let Value::Node { id, .. } = x.value else { return None };
        let node = &self.builder.draft().graph.nodes[id];
        if let Form::Compress(axis) = node.form { Some((node.clone(), axis)) } else { None }
    }

    /// What [`Call::push`] would give, if that can be had with the selection among its inputs put off or left out.
    pub(super) fn before_selection(
        &self,
        form: &Form,
        inputs: &[Expr],
        dtype: DType,
        shape: &Shape,
    ) -> Result<Option<Expr>> {
        let Some((selection, axis)) = inputs.iter().find_map(|input| self.selection(input)) else { return Ok(None) };
        let (source, mask) = (self.builder.node(selection.inputs[0]), self.builder.node(selection.inputs[1]));
        let (from_end, length) = (source.rank() - axis, mask.sizes()[0].clone());
        match *form {
            // The places of the true elements come straight from the mask, which arithmetic on all places would spoil.
            Form::Map | Form::Complex if self.builder.draft().graph.nodes[selection.inputs[0]].form != Form::Iota => {
                let whole = |input: &Expr| match self.selection(input) {
                    Some((other, axis))
                        if other.inputs[1] == selection.inputs[1] && input.rank() - axis == from_end =>
                    {
                        Some(self.builder.node(other.inputs[0]))
                    }
                    _ => input
                        .sizes()
                        .iter()
                        .nth_back(from_end - 1)
                        .is_none_or(|size| *size == Size::ONE)
                        .then(|| input.clone()),
                };
                let Some(inputs) = inputs.iter().map(whole).collect::<Option<SmallVec<[_; 3]>>>() else {
                    return Ok(None);
                };
                let (axis, mut whole_shape) = (shape.len() - from_end, shape.clone());
                whole_shape[axis] = length;
                let computed = self.builder.node_of(&self.push(form.clone(), &inputs, dtype, whole_shape)?)?;
                let inputs = [computed, selection.inputs[1]][..].into();
                let node = Node { form: Form::Compress(axis), inputs, dtype, shape: shape.clone(), ..selection };
                let id = self.builder.draft().push(node);
                Ok(Some(self.builder.node(id)))
            }
            Form::Reduce { monoid, axes } if axes.contains(axis) && monoid != Monoid::First => {
                let aligned = [length].into_iter().chain((1..from_end).map(|_| Size::ONE)).collect();
                let mask = self.view(&mask, IndexMap(vec![Affine::axis(0)]), aligned)?;
                let terms =
                    self.builder.op("where", [&mask, &source, &self.builder.constant(monoid.identity(dtype))])?;
                self.push(form.clone(), &[terms], dtype, shape.clone()).map(Some)
            }
            _ => Ok(None),
        }
    }
}
