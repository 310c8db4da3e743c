//! A procedure as a kernel: it takes inputs, and its results go to the outputs of its signature.

use std::cell::Cell;

use smallvec::SmallVec;

use super::{Bound, Compiled, Limits, Runner};
use crate::base::arguments::{Input, Output};
use crate::base::error::{Result, bail, error};
use crate::base::tensor::{DType, RawView, TensorView, TensorViewMut};
use crate::ir::graph::Graph;
use crate::ir::procedure::Place;
use crate::runtime::{self, Array, Datum, may_overlap};

/// How large a caller's output is.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::api::compile) enum Fit {
    Exactly,
    /// The result goes at its start.
    Within,
}

/// The caller's outputs, which a run may write its results to in place of new arrays.
pub(in crate::api::compile) struct Rooms<'a> {
    signature: Bound<'a>,
    /// As [`Fit::place`].
    place: &'a Placer<'a>,
    /// For each output, whether no input overlaps it and no run has had it.
    is_free: &'a [Cell<bool>],
}

impl Fit {
    /// The part of output `index` that a result goes to.
    fn place(self, index: usize, output: &Output<'_>, dtype: DType, shape: &[usize]) -> Result<RawView> {
        let view = if self == Fit::Within { output.front_view(index, Some(shape))? } else { *output.raw() };
        runtime::check_output(index, &view, dtype, shape).map(|()| view)
    }
}

impl Rooms<'_> {
    /// Memory for each output of a run, if the caller has some for it. None is offered until all results are known to fit.
    pub(super) fn offer(
        &self,
        origins: &[Option<(usize, usize)>],
        run: usize,
        (graph, sizes): Bound<'_>,
    ) -> Option<SmallVec<[Option<Array>; 4]>> {
        origins.iter().flatten().find(|origin| origin.0 == run)?;
        let (mut rooms, signature) = (SmallVec::from_elem(None, graph.outputs.len()), self.signature.0);
        for (index, origin) in (signature.updated.len()..).zip(origins) {
            let own = origin.filter(|origin| origin.0 == run).map(|origin| origin.1);
            let (source, output, sizes) = match own {
                Some(output) => (graph, output, sizes),
                None if signature.is_late(index) => return None,
                None => (signature, index, self.signature.1),
            };
            let layout = runtime::output_shapes(source, sizes).nth(output)?.ok()?;
            let view = (self.place)(index, source.nodes[source.outputs[output]].dtype, layout.shape()).ok()?;
            if own.is_some() && view.layout.is_dense() && self.is_free[index].replace(false) {
                // SAFETY: the call has borrowed this output and nothing else reaches it. The run writes all of it first.
                rooms[output] = Some(unsafe { Array::of_argument(index, TensorView::from_raw(view), true) });
            }
        }
        Some(rooms)
    }
}

impl Compiled {
    /// An argument as the procedure takes it. A kernel's complex ones come as their parts.
    ///
    /// # Safety
    /// As for [`Array::of_argument`].
    pub unsafe fn argument(
        &self,
        (param, place): (usize, usize),
        view: TensorView<'_>,
        is_writable: bool,
    ) -> Result<Datum> {
        let procedure = &self.composite.procedure;
        let input = procedure.inputs[param];
        let (is_parts, is_scalar) = (procedure.input_dtype(param) != view.dtype(), matches!(input, Place::Scalar(_)));
        let array = match if is_parts { view.as_complex() } else { Ok(view) } {
            Ok(view) if is_scalar && let Some(number) = view.get(&[]) => return Ok(Datum::scalar(number)),
            // SAFETY: passed on from the caller.
            Ok(view) => unsafe { Array::of_argument(place, view, is_writable) },
            Err(_) => Array::new(view.to_tensor()?.into_complex()?),
        };
        Ok(array.view().get(&[]).filter(|_| is_scalar).map_or(Datum::Array(array), Datum::scalar))
    }

    /// Runs it, and gives all its outputs. A parameter is updated in place if its input is its item of `updated`, and
    /// otherwise in a copy.
    pub fn results(
        &self,
        signature: &Graph,
        inputs: &[Input<'_>],
        (updated, rooms): (&[Output<'_>], Option<&Rooms<'_>>),
        limits: Limits<'_>,
    ) -> Result<Vec<Datum>> {
        Runner { rooms, ..self.runner(limits) }.outputs(signature, inputs, updated)
    }

    /// Runs it into the caller's outputs, and gives the shapes of the results.
    pub fn call_into(
        &self,
        bound @ (signature, sizes): Bound<'_>,
        inputs: &[Input<'_>],
        (outputs, fit): (&mut [Output<'_>], Fit),
        limits: Limits<'_>,
    ) -> Result<Vec<Vec<usize>>> {
        if fit == Fit::Exactly || outputs.len() != signature.outputs.len() {
            runtime::check_outputs(signature, outputs, sizes)?;
        }
        runtime::check_disjoint(outputs, signature.updated.len(), &mut Vec::new())?;
        let views = inputs.iter().map(|input| Ok(*input.view(&[])?.raw())).collect::<Result<SmallVec<[_; 4]>>>()?;
        let is_free = outputs
            .iter()
            .map(|output| Cell::new(!views.iter().any(|input| may_overlap(input, output.raw()))))
            .collect::<SmallVec<[_; 4]>>();
        // Nothing may be written before the outputs are known to fit, but only their own memory shows how arguments overlap.
        let is_late = (0..outputs.len()).any(|output| signature.is_late(output));
        let in_place =
            if is_late && runtime::check_updates(signature, inputs, &[]).is_ok() { 0 } else { signature.updated.len() };
        let mut inputs = SmallVec::<[Input<'_>; 6]>::from_slice(inputs);
        for (output, &param) in signature.updated[..in_place].iter().enumerate() {
            if fit == Fit::Exactly && is_free[output].get() {
                // SAFETY: the output has been found to have the input's type and to be apart from it, and is borrowed for the call.
                inputs[param] = unsafe {
                    outputs[output].raw().copy_from(&views[param]);
                    TensorView::from_raw(*outputs[output].raw())
                }
                .into();
            }
        }
        let place = |index: usize, dtype, shape: &[usize]| fit.place(index, &outputs[index], dtype, shape);
        let rooms = Rooms { signature: bound, place: &place, is_free: &is_free };
        let results = self.results(signature, &inputs, (&outputs[..in_place], Some(&rooms)), limits)?;

        let mut copies = SmallVec::<[_; 4]>::new();
        for (index, (result, output)) in results.into_iter().zip(&*outputs).enumerate() {
            let array = result.into_array()?;
            let array = if array.dtype().is_complex() { array.as_parts() } else { array };
            let place = fit.place(index, output, array.dtype(), array.shape())?;
            let is_there = place.data == array.as_ptr() && place.layout == array.raw().layout;
            let is_in_the_way = !is_there && outputs.iter().any(|other| may_overlap(array.raw(), other.raw()));
            copies.push((place, if is_in_the_way { Array::new(array.view().to_tensor()?) } else { array }, is_there));
        }
        let mut shapes = Vec::new();
        for (index, ((place, array, is_there), output)) in copies.into_iter().zip(outputs).enumerate() {
            let mut front = output.front(index, Some(array.shape()))?;
            // SAFETY: `place` is that of `front`, has the array's type, and is apart from it unless it is the array.
            unsafe {
                if !is_there {
                    TensorViewMut::from_raw(place).assign(array.view())?;
                }
                front.finish();
            }
            shapes.extend((fit == Fit::Within).then(|| array.shape().to_vec()));
        }
        Ok(shapes)
    }
}

impl Runner<'_> {
    pub(super) fn outputs(
        &self,
        signature: &Graph,
        inputs: &[Input<'_>],
        updated: &[Output<'_>],
    ) -> Result<Vec<Datum>> {
        if !self.compiled.composite.is_typed {
            bail!(Argument, "only a call can tell the types of this function's results; use `BoundCall::call`");
        }
        let argument = |(param, input): (usize, &Input<'_>)| {
            let view = input.view(&[])?;
            let is_view = |output: &Output<'_>| {
                let own = if output.raw().dtype == view.dtype() { *output.raw() } else { output.raw().as_parts() };
                own.data == view.raw().data && own.layout == view.raw().layout
            };
            let written = signature.updated.iter().position(|&own| own == param);
            if written.is_some_and(|output| !updated.get(output).is_some_and(is_view)) {
                let (copy, dtype) = (view.to_tensor()?, self.compiled.composite.procedure.input_dtype(param));
                return Ok(Datum::Array(Array::new(if dtype == copy.dtype() { copy } else { copy.into_complex()? })));
            }
            // SAFETY: the input is borrowed for longer than the results are used, and one that is written is an output too.
            unsafe { self.compiled.argument((param, param), view, written.is_some()) }
        };
        let arguments = inputs.iter().enumerate().map(argument).collect::<Result<SmallVec<[_; 4]>>>()?;
        let results = self
            .call(&arguments)?
            .into_iter()
            .map(|result| result.ok_or_else(|| error!(Internal, "a result has no value")));
        signature.updated.iter().map(|&param| Ok(arguments[param].clone())).chain(results).collect()
    }
}

/// Gives the memory of the output at a place, for a dtype and a shape.
type Placer<'a> = dyn Fn(usize, DType, &[usize]) -> Result<RawView> + 'a;
