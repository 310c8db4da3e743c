//! One call of a function, once its kernel is known.

use std::fmt;

use smallvec::SmallVec;

use super::objects::Objects;
use super::variant::Variant;
use crate::api::compile::procedure::{Compiled, Poll};
use crate::api::compile::{Kernel, ProcedureCall};
use crate::base::arguments::{Input, Output};
use crate::base::error::{Result, bail, error};
use crate::base::objects::{Object, Returned};
use crate::base::tensor::{DType, Layout, Tensor};
use crate::front::trace::{Role, SCOPE};
use crate::ir::graph::Graph;
use crate::runtime::{self, Sizes};

/// A kernel, and the inputs that make it do what one call of a [`Function`](crate::Function) asks.
pub struct BoundCall<'a> {
    variant: &'a Variant,
    inputs: SmallVec<[Input<'a>; 6]>,
    /// The objects of the parameters that the kernel assigns to.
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
        BoundCall { variant, inputs: SmallVec::new(), updated: Vec::new(), sizes: Sizes::new(), is_first }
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
        if self.variant.kernel.procedure().is_some_and(|own| own.composite.broadcasts)
            && self.sizes_of_axes().any(|size| size == 1)
        {
            bail!(Argument, "a size of 1 needs a kernel of its own");
        }
        Ok(())
    }

    /// The values of the named sizes that are not those of numbers.
    fn sizes_of_axes(&self) -> impl Iterator<Item = i64> {
        let axes = self.variant.graph.params.iter().flat_map(|param| &param.shape);
        axes.filter_map(|size| Some(self.sizes[size.as_named()?]))
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.variant.graph
    }

    /// The call to make instead of the kernel's, if this one needs a procedure. It runs once, and then tells its results.
    #[inline]
    pub fn procedure(&self) -> Option<Result<ProcedureCall<'_>>> {
        let compiled = self.kernel().procedure_for(&self.inputs, &[]).transpose()?;
        let argument = |compiled: &Compiled, param: usize| {
            let (place, view) = (self.variant.params[param] - SCOPE - 1, self.inputs[param].view(&[])?);
            let written = self.variant.graph.updated.iter().position(|&own| own == param);
            // SAFETY: the call borrows the objects, and this one has agreed to be written if it is to be.
            unsafe {
                compiled.argument((param, place), view, written.is_some_and(|at| self.updated[at].output().is_some()))
            }
        };
        Some(compiled.and_then(|compiled| {
            let inputs = (0..self.inputs.len()).map(|param| argument(compiled, param)).collect::<Result<_>>()?;
            Ok(ProcedureCall { compiled, inputs })
        }))
    }

    /// The kernel to call. That of a host's own def cannot be, if there is a [procedure](BoundCall::procedure).
    pub fn kernel(&self) -> &Kernel {
        &self.variant.kernel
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
        let Some(procedure) =
            self.procedure().filter(|_| self.kernel().procedure().is_some_and(|own| !own.composite.is_typed))
        else {
            return self.kernel().call_updating(&self.inputs, self.updated()?);
        };
        let results = procedure?.run(None, &Poll(|| Ok(())))?;
        let copy = |place: usize| match &results[place] {
            Some(result) => result.clone().into_array()?.view().to_tensor(),
            None => Err(error!(Internal, "a result has no value")),
        };
        self.returned().outputs(&results).into_iter().map(copy).collect()
    }

    /// How the kernel's other outputs make up the result.
    pub fn returned(&self) -> &Returned {
        &self.variant.returned
    }

    /// The places of the caller's containers whose items are inputs of their own. A call that changes one of those, as an
    /// item of another, has not seen that under all its names.
    pub fn unchanging(&self) -> impl Iterator<Item = usize> {
        self.variant
            .reads
            .iter()
            .skip(SCOPE + 1)
            .enumerate()
            .filter(|read| read.1.role == Role::Items)
            .map(|read| read.0)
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

    /// The layout of each output after the updated ones. It has no gaps, and keeps the inputs' order of axes as NumPy's
    /// results do. Where a size depends on values, this runs the kernel on copies.
    pub fn outputs(&self) -> impl Iterator<Item = Result<OutputLayout>> {
        let kernel = self.kernel();
        let found = kernel.is_late().then(|| kernel.output_shapes(&self.inputs));
        let layouts = runtime::output_shapes(kernel.written(), &self.sizes).zip(kernel.output_dtypes());
        layouts.enumerate().skip(self.updated.len()).map(move |(output, (layout, &dtype))| {
            let layout = found
                .as_ref()
                .map_or(layout, |shapes| Layout::dense(dtype, &shapes.as_ref().map_err(Clone::clone)?[output]))?;
            let shape = &layout.shape()[..kernel.output_rank(output)];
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
