//! Runs a graph op by op over whole tensors.
//!
//! This is the reference for the generated code and the baseline for its speed, so it shares nothing with lowering.

mod allowed;
mod bounds;
mod chunks;
mod dot;
mod faults;
mod ledger;
mod loops;
mod pool;
mod procedure;
mod reduce;
mod sweeps;
#[cfg(test)]
mod tests;
mod value;

use hashbrown::HashMap;
use smallvec::SmallVec;

pub use self::allowed::Allowed;
use self::chunks::{for_each_chunk, run_of};
use self::faults::Faults;
pub(crate) use self::ledger::Ledger;
use self::pool::Pool;
pub(crate) use self::procedure::run_routine;
use self::value::{PerAxis, Value};
use crate::base::error::{Result, error};
use crate::base::tensor::{Scalar, Tensor, TensorView};
use crate::ir::graph::{Form, Graph, HostCall, Node, NodeId, Size};

/// The outputs of `graph`, for inputs that fit its parameters and named sizes that meet its requirements.
pub(crate) fn run(graph: &Graph, sizes: &[i64], inputs: &[TensorView<'_>]) -> Result<Vec<Tensor>> {
    let variables = Vec::from_iter(graph.variables.iter().map(|variable| variable.read()));
    let call = Call { graph, sizes, variables: &variables, faults: Faults::default(), pool: &Pool::default() };
    let outputs = call.evaluate(inputs.iter().map(|&input| Value::of_input(input)).collect::<Result<_>>()?);
    outputs.map_err(|error| graph.locate(error))?.into_iter().map(Value::into_tensor).collect()
}

/// The most elements of any node that an output needs.
pub(crate) fn largest_value(graph: &Graph, sizes: &[i64]) -> Result<usize> {
    let count = |node: &Node| {
        node.shape.iter().try_fold(1usize, |count, size| Ok(count.saturating_mul(size.eval(sizes)?.max(0) as usize)))
    };
    let mut needed = graph.nodes.iter().zip(last_uses(graph)).filter(|(_, last_use)| last_use.is_some());
    needed.try_fold(0, |most: usize, (node, _)| count(node).map(|count| most.max(count)))
}

/// For each node that an output needs, the last node that reads it; past the end for an output.
fn last_uses(graph: &Graph) -> Vec<Option<NodeId>> {
    let mut last = vec![None; graph.nodes.len()];
    for &output in &graph.outputs {
        last[output] = Some(graph.nodes.len());
    }
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        if last[id].is_some() {
            node.inputs.iter().for_each(|&input| _ = last[input].get_or_insert(id));
        }
    }
    last
}

/// The state of one run of a graph.
struct Call<'a> {
    graph: &'a Graph,
    sizes: &'a [i64],
    variables: &'a [Scalar],
    faults: Faults,
    pool: &'a Pool,
}

impl<'a> Call<'a> {
    fn evaluate(mut self, params: Vec<Value<'a>>) -> Result<Vec<Value<'a>>> {
        let (graph, mut params) = (self.graph, Vec::from_iter(params.into_iter().map(Some)));
        let last_uses = last_uses(graph);
        // A node has one value, but a host call has one for each result.
        let mut values = HashMap::<NodeId, SmallVec<[Value<'_>; 1]>>::new();
        for (id, node) in graph.nodes.iter().enumerate().filter(|(id, _)| last_uses[*id].is_some()) {
            let operands: SmallVec<[_; 3]> = node.inputs.iter().flat_map(|input| &values[input]).collect();
            let results = match node.form {
                Form::Param(place) => params[place].take().into_iter().collect(),
                Form::Host(index) => {
                    self.faults.check(&node.inputs)?;
                    self.host(&graph.host_calls[index], &operands)?
                }

                _ => [self.node(id, node, &operands)?].into(),
            };
            drop(operands);
            values.insert(id, results);
            for input in node.inputs.iter().filter(|input| last_uses[**input] == Some(id)) {
                self.faults.forget(*input);
                let freed = values.remove(input).into_iter().flatten().filter_map(Value::release);
                freed.for_each(|tensor| self.pool.give(tensor));
            }
        }
        self.faults.check(&graph.outputs)?;
        Ok(graph.outputs.iter().map(|output| values[output][0].clone()).collect())
    }

    fn node(&mut self, id: NodeId, node: &Node, inputs: &[&Value<'a>]) -> Result<Value<'a>> {
        let shape = self.shape(&node.shape)?;
        if shape.contains(&0) {
            return Ok(Tensor::zeros(node.dtype, &shape)?.into());
        }
        let value = match &node.form {
            Form::Const(value) => (*value).into(),
            Form::Size(size) => Scalar::from(size.eval(self.sizes)?).into(),
            Form::Variable(index) => self.variables[*index].into(),
            Form::View(map) => inputs[0].indexed(map, &shape, self.sizes)?,
            Form::Reshape => inputs[0].reshaped(&shape)?,
            Form::Reduce { monoid, axes } => reduce::reduce(inputs[0], *monoid, *axes, &shape)?,
            Form::Dot(dot) => {
                dot::dot(dot, [inputs[0], inputs[1]], &self.shape(&dot.space(self.graph, node))?, self.sizes)?
            }
            Form::HostResult(index) => inputs[*index].clone(),
            _ => {
                let mut output = self.pool.take(node.dtype, &shape)?;
                self.compute(node, inputs, &shape, &mut output)?;
                output.into()
            }
        };
        self.faults.follow(id, node, inputs, &shape, self.sizes)?;
        Ok(value)
    }

    /// Writes every element of a node that is not a view of another.
    fn compute(&mut self, node: &Node, inputs: &[&Value<'a>], shape: &[usize], output: &mut Tensor) -> Result<()> {
        let (op, count) = (self.graph.op(node), output.len());
        match (&node.form, op.reference) {
            (Form::Map, Some(reference)) => elementwise(inputs, shape, &mut |start, runs| {
                reference(runs, &mut run_of(output, start, runs.first().map_or(count, TensorView::len))?)
            }),
            (Form::Call(index), _) => elementwise(inputs, shape, &mut |start, runs| {
                loops::call(&self.graph.functions[*index], runs, output, start)
            }),
            (Form::Iota, _) => {
                output.as_mut_slice::<i64>()?.iter_mut().zip(0..).for_each(|(slot, index)| *slot = index);
                Ok(())
            }
            (Form::Concat(axis), _) => loops::concatenate(inputs, *axis, output),
            (&Form::Gather { axis, clip }, _) => {
                let size = inputs[0].view().shape()[axis];
                let mut report = |place, index| self.faults.report(shape, place, index, size);
                loops::gather(inputs[0], inputs[1], (axis, clip), output, &mut report)
            }
            (&Form::Scan { monoid, axis }, _) => sweeps::scan(inputs[0].view(), monoid, axis, output),
            (&Form::Scatter { monoid, axis, through }, _) => {
                sweeps::scatter([0, 1, 2].map(|at| inputs[at].view()), (monoid, through), axis, output)
            }
            (&Form::Compress(axis), _) => sweeps::compress(inputs[0].view(), inputs[1].view(), axis, output),
            _ => Err(error!(Internal, "the interpreter cannot run `{}`, which has no reference", op.name)),
        }
    }

    fn host(&self, call: &HostCall, inputs: &[&Value<'a>]) -> Result<SmallVec<[Value<'a>; 1]>> {
        let inputs = inputs.iter().map(|input| input.dense()).collect::<Result<Vec<_>>>()?;
        let results = call.results.iter().map(|(dtype, shape)| Tensor::zeros(*dtype, &self.shape(shape)?));
        let mut results = results.collect::<Result<Vec<_>>>()?;
        let views = Vec::from_iter(inputs.iter().map(Value::view));
        (call.run)(&views, &mut Vec::from_iter(results.iter_mut().map(Tensor::view_mut)))?;
        Ok(results.into_iter().map(Value::from).collect())
    }

    fn shape(&self, shape: &[Size]) -> Result<PerAxis<usize>> {
        let size = |size: &Size| {
            let value = size.eval(self.sizes)?;
            usize::try_from(value).map_err(|_| error!(Argument, "a size is {value}, but cannot be negative"))
        };
        shape.iter().map(size).collect()
    }
}

/// Visits the chunks of `inputs`, broadcast to `shape`.
fn elementwise(
    inputs: &[&Value<'_>],
    shape: &[usize],
    visit: &mut dyn FnMut(usize, &[TensorView<'_>]) -> Result<()>,
) -> Result<()> {
    let inputs = inputs.iter().map(|input| input.broadcast(shape)).collect::<Result<SmallVec<[_; 3]>>>()?;
    for_each_chunk(shape, &inputs.iter().map(Value::view).collect::<SmallVec<[_; 3]>>(), visit)
}
