//! One call of a function, once its kernel is known.

use std::fmt;

use smallvec::SmallVec;

use super::objects::Objects;
use super::variant::Variant;
use crate::compile::{Kernel, ProcedureCall};
use crate::error::{Result, bail, error};
use crate::graph::Graph;
use crate::host::{Object, Returned};
use crate::runtime::{self, Array, Datum, Input, Output, Sizes};
use crate::syntax::SCOPE;
use crate::tensor::{DType, Layout, Tensor};
use crate::threads::with_room;

/// A kernel, and the inputs that make it do what one call of a [`Function`](crate::Function) asks.
pub struct BoundCall<'a> {
    variant: &'a Variant,
    /// The variant's, or its last phase once the others have run.
    kernel: &'a Kernel,
    inputs: SmallVec<[Input<'a>; 6]>,
    /// The objects of the parameters that the kernel assigns to, or of all those of a procedure.
    updated: Vec<&'a dyn Writable>,
    sizes: Sizes,
    is_first: bool,
}

trait Writable {
    fn output(&self) -> Option<Output<'_>>;
}

impl<O: Object> Writable for O {
    fn output(&self) -> Option<Output<'_>> {
        Object::output(self)
    }
}

/// What to allocate for one output.
#[derive(Clone, Debug)]
pub struct OutputLayout {
    dtype: DType,
    layout: Layout,
}

impl<'a> BoundCall<'a> {
    #[inline]
    pub(super) fn new(variant: &'a Variant, is_first: bool) -> Self {
        BoundCall {
            variant,
            kernel: &variant.kernel,
            inputs: SmallVec::new(),
            updated: Vec::new(),
            sizes: Sizes::new(),
            is_first,
        }
    }

    /// Fails if the kernel refuses their sizes.
    #[inline]
    pub(super) fn take_inputs<O: Object>(&mut self, objects: &'a Objects<'_, O>) -> Result<()> {
        for input in self.variant.params.iter().filter_map(|&id| objects.get(id)?.input()) {
            self.inputs.push(*input);
        }
        for object in self.variant.graph.updated.iter().filter_map(|&param| objects.get(self.variant.params[param])) {
            self.updated.push(object);
        }
        runtime::bind_inputs(&self.variant.graph, &self.inputs, &[], &mut self.sizes)?;
        if let Some(procedure) = &self.variant.procedure {
            if procedure.broadcasts && self.sizes.contains(&1) {
                bail!(Argument, "a size of 1 needs a kernel of its own");
            }
            self.updated.extend(
                self.variant.params.iter().filter_map(|&id| objects.get(id).map(|object| object as &dyn Writable)),
            );
        }
        Ok(())
    }

    /// Finds any sizes that depend on values first, since `then` may ask for the outputs' shapes.
    #[inline]
    pub(super) fn hand_to<R>(&self, then: impl FnOnce(&BoundCall<'_>) -> R) -> Result<R> {
        let Some((kernel, findings)) = self.kernel.settle(&self.inputs, &[])? else { return Ok(then(self)) };
        // The box keeps it off the host's stack, which may be small.
        let settled = with_room(|| {
            let inputs = findings.after(&self.inputs)?;
            let (sizes, updated) = (kernel.sizes(&inputs)?, self.updated.clone());
            Ok(Box::new(BoundCall { kernel: &kernel, sizes, inputs, updated, ..*self }))
        })?;
        Ok(then(&settled))
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.variant.graph
    }

    /// The call to make instead of the kernel's, if the function has become a procedure.
    pub fn procedure(&self) -> Option<Result<ProcedureCall<'_>>> {
        let (variant, procedure) = (self.variant, self.variant.procedure.as_ref()?);
        let argument = |param: usize| {
            let (id, view) = (variant.params[param], self.inputs[param].view(&[])?);
            let is_array = variant.reads[id].data.as_ref().is_some_and(|data| data.is_array);
            let is_writable = procedure.written.contains(&param) && self.updated[param].output().is_some();
            Ok(match view.get(&[]).filter(|_| !is_array) {
                Some(number) => Datum::Scalar(number),
                // SAFETY: the call borrows the objects, and this one has agreed to be written if it is to be.
                None => Datum::Array(unsafe { Array::of_argument(id - SCOPE - 1, view, is_writable) }),
            })
        };
        Some(
            (0..self.inputs.len())
                .map(argument)
                .collect::<Result<_>>()
                .map(|inputs| ProcedureCall::new(procedure, inputs)),
        )
    }

    /// The kernel to call, unless there is a [procedure](BoundCall::procedure).
    pub fn kernel(&self) -> &Kernel {
        self.kernel
    }

    /// What to call it with.
    pub fn inputs(&self) -> &[Input<'a>] {
        &self.inputs
    }

    /// The arguments that it assigns to, which are the kernel's first outputs. Fails if one is read-only.
    #[inline]
    pub fn updated(&self) -> Result<Vec<Output<'_>>> {
        let graph = &self.variant.graph;
        let read_only = |&param: &usize| {
            error!(
                Argument,
                "`{}` is assigned to, but is read-only, or had to be copied to be read", graph.params[param].name
            )
        };
        self.updated
            .iter()
            .zip(&graph.updated)
            .map(|(&object, param)| object.output().ok_or_else(|| read_only(param)))
            .collect()
    }

    /// Runs it, and gives its results in new tensors.
    pub fn call(&self) -> Result<Vec<Tensor>> {
        let Some(procedure) = self.procedure() else { return self.kernel.call_updating(&self.inputs, self.updated()?) };
        let results = procedure?.run(None, &|| Ok(()))?;
        let copy = |place: usize| match &results[place] {
            Some(Datum::Scalar(number)) => Ok(Tensor::from(*number)),
            Some(Datum::Array(array)) => array.view().to_tensor(),
            None => Err(error!(Internal, "a result has no value")),
        };
        self.returned().outputs(&results).into_iter().map(copy).collect()
    }

    /// How the kernel's other outputs make up the result.
    pub fn returned(&self) -> &Returned {
        &self.variant.returned
    }

    /// Whether the kernel was compiled for this call, which is the time to show its warnings.
    pub fn is_first(&self) -> bool {
        self.is_first
    }

    /// Whether it may fail after it has begun to write its outputs, as for an index that is out of range.
    pub fn may_fail(&self) -> bool {
        self.variant.may_fail
    }

    /// A rough measure of how long it takes: the elements of all the values that it computes.
    pub fn work(&self) -> u64 {
        self.variant.work.eval(&self.sizes).map_or(u64::MAX, i64::unsigned_abs)
    }

    /// The layout of each output after the updated ones. It has no gaps, and keeps the inputs' order of axes as NumPy's results do.
    pub fn outputs(&self) -> impl Iterator<Item = Result<OutputLayout>> {
        let layouts = runtime::output_shapes(self.kernel.written(), &self.sizes).zip(self.kernel().output_dtypes());
        layouts.enumerate().skip(self.updated.len()).map(|(output, (layout, &dtype))| {
            let layout = layout?;
            let shape = &layout.shape()[..self.kernel.output_rank(output)];
            let layout = if shape.len() < 2 && !dtype.is_complex() {
                layout
            } else {
                runtime::ordered(&self.variant.orders, output, shape, &self.inputs)
            };
            Ok(OutputLayout { dtype, layout })
        })
    }

    /// For people: the kernel's parameters, what it is specialised on, and how it is fused.
    pub fn explain(&self) -> String {
        self.variant.explain()
    }
}

impl fmt::Debug for BoundCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BoundCall").field("kernel", self.kernel()).finish_non_exhaustive()
    }
}

impl OutputLayout {
    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The distance between neighbours along each axis, in elements.
    pub fn strides(&self) -> &[isize] {
        self.layout.strides()
    }
}
