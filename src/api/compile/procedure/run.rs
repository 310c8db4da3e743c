//! One run of array statements: its kernel, and the memory for what it gives.

use std::sync::OnceLock;

use smallvec::SmallVec;

use super::Runner;
use crate::api::compile::{Compiler, Kernel};
use crate::base::arguments::{Input, Output};
use crate::base::error::{Error, Result};
use crate::base::tensor::{Scalar, Tensor, TensorViewMut};
use crate::base::threads::with_room;
use crate::ir::graph::{Form, Graph, Orders, retain};
use crate::ir::procedure::Place;
use crate::runtime::{self, Array, Datum, Results, Sizes, Spare, Target};

pub(super) struct Run {
    pub graph: Graph,
    pub orders: Orders,
    outputs: Vec<Made>,
    /// Whether it may fail after it has begun to write.
    may_fail: bool,
    is_straight: bool,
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
    /// `places` are those of the outputs after the target.
    pub fn new(mut graph: Graph, has_target: bool, places: &[Place]) -> Self {
        graph.forget_unused_measures();
        let made = |(&id, place): (&usize, &Place)| match (&graph.nodes[id].form, graph.nodes[id].inputs.first()) {
            _ if place.variable().is_some() => Made::Scalar,
            (Form::View(_), Some(&input))
                if graph.is_straight()
                    && matches!(graph.nodes[input].form, Form::Const(value) if value.to_bytes() == [0; 16]) =>
            {
                Made::Zeros
            }
            _ => Made::Array,
        };
        let others = graph.outputs[usize::from(has_target)..].iter().zip(places).map(made);
        let outputs = has_target.then_some(Made::Array).into_iter().chain(others).collect();
        Run {
            orders: Orders::new(&graph),
            outputs,
            may_fail: graph.may_fail(),
            is_straight: graph.is_straight(),
            kernel: OnceLock::new(),
            graph,
        }
    }

    /// Whether the kernel gives this output of the graph.
    pub fn computes(&self, output: usize) -> bool {
        self.outputs[output] != Made::Zeros
    }

    pub fn kernel(&self, compiler: &Compiler) -> Result<&Kernel> {
        let compile = || {
            let mut graph = self.graph.clone();
            retain(&mut graph.outputs, &Vec::from_iter(self.outputs.iter().map(|made| *made != Made::Zeros)));
            with_room(|| compiler.pipeline(graph))
        };
        self.kernel.get_or_init(compile).as_ref().map_err(Clone::clone)
    }

    /// The first output goes to `target`, if there is one, and the others to `results`. It is at `place` among the runs.
    pub fn call(
        &self,
        (runner, place): (&Runner<'_>, usize),
        inputs: &[Input<'_>],
        target: Option<Target<'_>>,
        (results, spare): (&mut Results, &mut Spare),
    ) -> Result<()> {
        let direct = target.filter(|target| target.is_apart && !self.may_fail && self.is_straight);
        if let (Some(target), [_]) = (direct, &self.outputs[..]) {
            return runner
                .compute(place, inputs, &mut [target.output()])
                .map_err(|error| self.explained(error, inputs));
        } else if self.is_straight {
            self.compute((runner, place), inputs, direct, (results, spare))
                .map_err(|error| self.explained(error, inputs))?;
        } else {
            // An op's text is not the caller's, so an error in it is placed at the call.
            let data = self.kernel(&runner.compiled.compiler)?.run_procedure(inputs, runner.limits);
            let data = data.map_err(|error| if self.graph.is_signature() { error.without_place() } else { error })?;
            results.extend(data.into_iter().zip(&self.outputs).map(|(datum, made)| match datum {
                _ if *made != Made::Scalar
                    && let Some((number, _)) = datum.as_number() =>
                {
                    Datum::Array(Array::new(number.into()))
                }
                datum => datum,
            }));
        }
        match target.filter(|_| direct.is_none()).map(|target| (target, results.remove(0))) {
            Some((target, Datum::Array(result))) => target.assign(&result),
            _ => Ok(()),
        }
    }

    fn compute(
        &self,
        (runner, place): (&Runner<'_>, usize),
        inputs: &[Input<'_>],
        target: Option<Target<'_>>,
        (results, spare): (&mut Results, &mut Spare),
    ) -> Result<()> {
        let (graph, first, mut sizes) = (&self.graph, usize::from(target.is_some()), Sizes::new());
        if self.outputs.is_empty() || self.outputs[first..].iter().any(|made| *made != Made::Scalar) {
            runtime::bind_inputs(graph, inputs, &[], &mut sizes)?;
        }
        let mut rooms = runner
            .rooms
            .filter(|_| !sizes.is_empty() || graph.size_names.is_empty())
            .and_then(|rooms| rooms.offer(&runner.compiled.origins, place, (graph, &sizes)));
        for output in first..self.outputs.len() {
            results.push(match self.outputs[output] {
                Made::Scalar => Datum::scalar(false.into()),
                _ => Datum::Array(self.allocate(
                    output,
                    &sizes,
                    inputs,
                    (rooms.as_mut().and_then(|rooms| rooms[output].take()), spare),
                )?),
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
                    _ => outputs.push(
                        unsafe { TensorViewMut::from_raw_parts(dtype, (&raw mut *cell).cast(), &[], &[]) }?.into(),
                    ),
                }
            }
            if !outputs.is_empty() {
                runner.compute(place, inputs, &mut outputs)?;
            }
        }
        for ((result, cell), dtype) in results.iter_mut().zip(&cells).zip(dtypes()) {
            if let Datum::Real(_) = result {
                *result = Datum::scalar(Scalar::from_word(dtype, *cell));
            }
        }
        Ok(())
    }

    /// `room` is in row-major order, and is taken if that is the order of the result.
    fn allocate(
        &self,
        output: usize,
        sizes: &[i64],
        inputs: &[Input<'_>],
        (room, spare): (Option<Array>, &mut Spare),
    ) -> Result<Array> {
        let node = &self.graph.nodes[self.graph.outputs[output]];
        let dense = runtime::evaluate(node.dtype, &node.shape, sizes)?;
        let shape = dense.shape();
        let order = (shape.len() > 1)
            .then(|| runtime::ordered(&self.orders, output, shape, inputs))
            .filter(|order| !order.is_dense());
        let array = match (self.outputs[output], room) {
            (Made::Array, Some(room)) if order.is_none() => return Ok(room),
            (Made::Zeros, _) => Array::new(Tensor::zeros(node.dtype, shape)?),
            // SAFETY: a call that succeeds writes every element, and after one that fails the arrays are only dropped.
            _ => unsafe { spare.take(node.dtype, shape) }?,
        };
        match order {
            Some(order) => array.remapped(0, shape, order.strides()),
            None => Ok(array),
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
