//! Updates, loops and measured sizes.

use super::{Call, Faults, Value};
use crate::error::{Result, error};
use crate::graph::{Form, Graph, Loop, Node};
use crate::threads::on_hosts_stack;

impl<'a> Call<'a> {
    /// A run of `graph` that starts from this one's sizes.
    pub(super) fn of(&self, graph: &'a Graph) -> Call<'a> {
        Call { graph, sizes: self.sizes.clone(), faults: Faults::default(), ..*self }
    }

    /// The results of a node that takes its inputs for its own.
    pub(super) fn effect(&mut self, node: &Node, mut inputs: Vec<Value<'a>>) -> Result<Vec<Value<'a>>> {
        match &node.form {
            Form::Loop(place) => self.repeat(&self.graph.loops[*place], inputs, Call::evaluate),
            Form::Update(map) if let (Some(part), Some(whole)) = (inputs.pop(), inputs.pop()) => {
                Ok(vec![whole.updated(map, part, &self.sizes)?])
            }
            Form::Measure(place) if let Some(value) = inputs.pop().and_then(|input| input.view().get(&[])) => {
                let measure = &self.graph.measures[*place];
                self.sizes[measure.size] = value.to_i128() as i64;
                measure.checks.apply(&mut self.sizes).map(|()| Vec::new())
            }
            _ => Err(error!(Internal, "the interpreter cannot run `{}`", self.graph.label(node))),
        }
    }

    /// What a loop carries at its end. `run` takes a run of the body from its parameters to its outputs.
    pub(super) fn repeat<T: Clone>(
        &self,
        Loop { iterations, checks, body, .. }: &'a Loop,
        mut carried: Vec<T>,
        run: impl Fn(Call<'a>, Vec<T>) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let captured = carried.split_off(body.outputs.len());
        for index in iterations.values(&self.sizes)? {
            let mut call = self.of(body);
            call.sizes[iterations.index] = index;
            checks.apply(&mut call.sizes)?;
            carried.extend_from_slice(&captured);
            carried = run(call, carried)?;
            self.poll.map_or(Ok(()), on_hosts_stack)?;
        }
        Ok(carried)
    }
}
