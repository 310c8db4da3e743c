//! One run of array statements: its kernel, and the memory for what it gives.

use std::sync::OnceLock;

use smallvec::SmallVec;

use crate::compile::{Compiler, Kernel};
use crate::error::{Error, Result};
use crate::graph::{Form, Graph, Orders, retain};
use crate::runtime::{self, Array, Datum, Input, Output, Results, Sizes, Target};
use crate::tensor::{Scalar, Tensor, TensorViewMut};

pub(super) struct Run {
    pub graph: Graph,
    orders: Orders,
    outputs: Vec<Made>,
    /// Whether it may fail after it has begun to write.
    may_fail: bool,
    kernel: OnceLock<Result<Kernel>>,
}

/// What an output is.
#[derive(Clone, Copy, PartialEq)]
enum Made {
    Scalar,
    Array,
    /// An array that the kernel is spared, since the allocator gives it for nothing.
    Zeros,
}

impl Run {
    /// `are_scalars` is about the outputs after the target.
    pub fn new(graph: Graph, has_target: bool, are_scalars: Vec<bool>) -> Self {
        let made = |(&id, is_scalar): (&usize, bool)| match (&graph.nodes[id].form, graph.nodes[id].inputs.first()) {
            _ if is_scalar => Made::Scalar,
            (Form::View(_), Some(&input))
                if has_known_sizes(&graph)
                    && matches!(graph.nodes[input].form, Form::Const(value) if value.to_bytes() == [0; 16]) =>
            {
                Made::Zeros
            }
            _ => Made::Array,
        };
        let others = graph.outputs[usize::from(has_target)..].iter().zip(are_scalars).map(made);
        let outputs = has_target.then_some(Made::Array).into_iter().chain(others).collect();
        Run { orders: Orders::new(&graph), outputs, may_fail: graph.may_fail(), kernel: OnceLock::new(), graph }
    }

    fn kernel(&self, compiler: &Compiler) -> Result<&Kernel> {
        let compile = || {
            let mut graph = self.graph.clone();
            retain(&mut graph.outputs, &Vec::from_iter(self.outputs.iter().map(|made| *made != Made::Zeros)));
            crate::threads::with_room(|| compiler.pipeline(graph))
        };
        self.kernel.get_or_init(compile).as_ref().map_err(Clone::clone)
    }

    pub fn explain(&self, compiler: &Compiler) -> String {
        self.kernel(compiler).map_or_else(|error| format!("{error}\n"), |kernel| kernel.explain().to_string())
    }

    /// The first output goes to `target`, if there is one, and the others to `results`.
    pub fn call(
        &self,
        compiler: &Compiler,
        threads: Option<usize>,
        inputs: &[Input<'_>],
        target: Option<Target<'_>>,
        results: &mut Results,
    ) -> Result<()> {
        let direct = target.filter(|target| target.is_apart && !self.may_fail && has_known_sizes(&self.graph));
        if has_known_sizes(&self.graph) {
            self.compute(compiler, threads, inputs, direct, results).map_err(|error| self.explained(error, inputs))?;
        } else {
            let kernel = self.kernel(compiler)?;
            let tensors =
                threads.map_or_else(|| kernel.call(inputs), |count| kernel.with_threads(count).call(inputs))?;
            results.extend(tensors.into_iter().zip(&self.outputs).map(|(tensor, made)| match tensor.view().get(&[]) {
                Some(value) if *made == Made::Scalar => Datum::Scalar(value),
                _ => Datum::Array(Array::new(tensor)),
            }));
        }
        match target.filter(|_| direct.is_none()).map(|target| (target, results.remove(0))) {
            Some((target, Datum::Array(result))) => target.assign(&result),
            _ => Ok(()),
        }
    }

    fn compute(
        &self,
        compiler: &Compiler,
        threads: Option<usize>,
        inputs: &[Input<'_>],
        target: Option<Target<'_>>,
        results: &mut Results,
    ) -> Result<()> {
        let (graph, first, mut sizes) = (&self.graph, usize::from(target.is_some()), Sizes::new());
        if self.outputs.is_empty() || self.outputs[first..].iter().any(|made| *made != Made::Scalar) {
            runtime::bind_inputs(graph, inputs, &[], &mut sizes)?;
        }
        for output in first..self.outputs.len() {
            results.push(match self.outputs[output] {
                Made::Scalar => Datum::Scalar(false.into()),
                _ => Datum::Array(self.allocate(output, &sizes, inputs)?),
            });
        }
        let mut cells = SmallVec::<[u128; 4]>::from_elem(0, results.len());
        let dtypes = || graph.outputs[first..].iter().map(|&id| graph.nodes[id].dtype);
        {
            let mut outputs = SmallVec::<[Output<'_>; 4]>::new();
            if let Some(target) = &target {
                outputs.push(target.output());
            }
            for (((result, cell), made), dtype) in
                results.iter().zip(&mut cells).zip(&self.outputs[first..]).zip(dtypes())
            {
                match result {
                    _ if *made == Made::Zeros => {}
                    Datum::Array(array) => outputs.push(array.output()?),
                    // SAFETY: the cell is borrowed, and has room for one element of any dtype.
                    Datum::Scalar(_) => outputs.push(
                        unsafe { TensorViewMut::from_raw_parts(dtype, (&raw mut *cell).cast(), &[], &[]) }?.into(),
                    ),
                }
            }
            if !outputs.is_empty() {
                self.kernel(compiler)?.call_on_threads(inputs, &mut outputs, threads)?;
            }
        }
        for ((result, cell), dtype) in results.iter_mut().zip(&cells).zip(dtypes()) {
            if let Datum::Scalar(value) = result {
                *value = Scalar::from_word(dtype, *cell);
            }
        }
        Ok(())
    }

    fn allocate(&self, output: usize, sizes: &[i64], inputs: &[Input<'_>]) -> Result<Array> {
        let node = &self.graph.nodes[self.graph.outputs[output]];
        let shape =
            node.shape.iter().map(|size| Ok(size.eval(sizes)? as usize)).collect::<Result<SmallVec<[_; 4]>>>()?;
        let array = Array::new(match self.outputs[output] {
            Made::Zeros => Tensor::zeros(node.dtype, &shape)?,
            // SAFETY: a call that succeeds writes every element, and after one that fails the arrays are only dropped.
            _ => unsafe { Tensor::uninit(node.dtype, &shape) }?,
        });
        match (shape.len() > 1).then(|| runtime::ordered(&self.orders, output, &shape, inputs)) {
            Some(ordered) if !ordered.is_dense() => array.remapped(0, &shape, ordered.strides()),
            _ => Ok(array),
        }
    }

    /// The better words for an error that a requirement has given.
    #[cold]
    fn explained(&self, error: Error, inputs: &[Input<'_>]) -> Error {
        let mut sizes = Sizes::new();
        let is_refused = runtime::bind_inputs(&self.graph, inputs, &[], &mut sizes)
            .is_err_and(|own| own.message() == error.message());
        let broken = self
            .graph
            .requirements
            .iter()
            .find(|own| is_refused && own.check(&sizes).is_err_and(|own| own.message() == error.message()));
        broken.and_then(|own| Some(own.error_in_run(&own.values(&sizes).ok()?))).unwrap_or(error)
    }
}

/// Whether the outputs' shapes can be told before it runs.
fn has_known_sizes(graph: &Graph) -> bool {
    graph.measured.is_empty() && graph.measures.is_empty()
}
