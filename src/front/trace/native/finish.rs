//! A procedure's inputs and results, and the pruning that decides what its runs store.

use std::sync::Arc;

use super::runs::Root;
use crate::base::error::Result;
use crate::base::objects::Returned;
use crate::base::tensor::DType;
use crate::front::builder::Expr;
use crate::front::trace::machine::Machine;
use crate::front::trace::value::Value;
use crate::ir::graph::{Control, Graph, Node, Shape, retain};
use crate::ir::procedure::{Action, Composite, End, Place, Slot};

impl<'p> Machine<'p> {
    /// The value of `param`, a parameter of the signature that has just been declared.
    pub fn input(&mut self, param: &Expr, name: &str, is_array: bool) -> Value<'p> {
        let (place, value) = if is_array {
            let extents = param.sizes().into_iter().map(|size| self.extent(Some(size))).collect();
            let slot = self.new_slot(param.element(), extents, Some(Root::Caller));
            self.label(slot, name);
            (Place::Array(slot), Value::Array(slot))
        } else {
            let variable = self.native.writer.variable(param.element());
            if !self.is_python && param.element().is_integer() && param.element() != DType::U64 {
                self.native.writer.formulas.extend(self.signature.formula(param).map(|formula| (variable, formula)));
            }
            (Place::Scalar(variable), self.outer(variable, param.is_weak()).into())
        };

        self.native.writer.procedure.inputs.push(place);
        self.signature.draft().inputs.push(place);
        value
    }

    /// Ends the call with `value`. Its first output says which `return` this is.
    pub(super) fn give_result(&mut self, value: Value<'p>) -> Result<()> {
        let mut outputs = vec![self.builder.int(self.native.results.len() as i128).into()];
        let returned = self.flatten(value, false, &mut outputs, 0)?;
        self.native.results.push(returned);
        self.give(outputs).map(drop)
    }

    /// Ends the call with these outputs, and gives their places.
    fn give(&mut self, outputs: Vec<Value<'p>>) -> Result<Vec<Place>> {
        let outputs = outputs.into_iter().map(|output| self.settled(output, usize::MAX)).collect::<Result<Vec<_>>>()?;
        self.end_run()?;
        let mut inputs = Vec::new();
        for output in outputs {
            inputs.push(match output {
                Value::Array(slot) => Place::Array(slot),
                Value::Opaque(object, _) => Place::Object(object),
                other => Place::Scalar(self.tensor(other).and_then(|number| self.variable(&number))?),
            });
        }
        self.native.writer.take(Action::Return { present: vec![true; inputs.len()] }, inputs.clone(), Vec::new());
        self.native.writer.end(End::Stop);
        self.native.is_dead = true;
        Ok(inputs)
    }

    /// The slots of the parameters that have been assigned to.
    pub fn written_slots(&self) -> Vec<Slot> {
        let procedure = &self.native.writer.procedure;
        let slot = |input: usize| if let Place::Array(slot) = procedure.inputs[input] { Some(slot) } else { None };
        procedure.written_inputs().into_iter().filter_map(slot).collect()
    }

    /// The signature of a function each of whose ways has given its own result.
    pub fn finish_untyped(&mut self) -> Result<(Graph, Returned)> {
        let returned = Returned::Choice(0, std::mem::take(&mut self.native.results));
        Ok((self.finish_procedure(None)?, returned))
    }

    /// The signature of one that gives `outputs`. Each has memory of its own.
    pub fn finish_typed(&mut self, mut outputs: Vec<Value<'p>>) -> Result<Graph> {
        for at in 0..outputs.len() {
            if let Value::Array(slot) = outputs[at]
                && (self.native.arrays[slot].root != Root::Own(slot)
                    || outputs[..at].iter().any(|other| other.as_array() == Some(slot)))
            {
                let value = self.value_of(slot)?;
                outputs[at] = Value::Array(self.lazy_array(value));
            }
        }
        let places = if self.native.is_dead { Vec::new() } else { self.give(outputs)? };
        let type_of = |place: Place| match place {
            Place::Array(slot) => (self.type_of_slot(slot).0, self.formulas_of(slot)),
            Place::Scalar(variable) => (self.native.writer.dtype(variable), Shape::new()),
            Place::Object(_) => (DType::Bool, Shape::new()),
        };
        self.finish_procedure(Some(places.into_iter().map(type_of).collect()))
    }

    fn finish_procedure(&mut self, results: Option<Vec<(DType, Shape)>>) -> Result<Graph> {
        let native = std::mem::take(&mut self.native);
        let (mut procedure, mut runs) = (native.writer.procedure, native.graphs);
        // A run that stores less may need less of the one before it.
        loop {
            let may_fail = |run: &Graph| {
                !run.requirements.is_empty()
                    || run.has_gather()
                    || run
                        .nodes
                        .iter()
                        .filter_map(Node::control)
                        .any(|own| own.has_effect() || matches!(own, Control::Call(_)))
            };
            let (needed, mut has_shrunk) = (procedure.prune(|run| may_fail(&runs[run])), false);
            for step in procedure.taken_steps() {
                let step = &mut procedure.steps[step];
                let Action::Run { kernel, has_target, .. } = step.action else { continue };
                let wanted = step.outputs.iter().map(|place| needed.contains(place));
                let (run, mut is_stored) =
                    (&mut runs[kernel], Vec::from_iter(has_target.then_some(true).into_iter().chain(wanted)));
                run.keep_gathers(&mut is_stored);
                if is_stored.contains(&false) {
                    retain(&mut step.outputs, &is_stored[usize::from(has_target)..]);
                    retain(&mut run.outputs, &is_stored);
                    let is_kept = run.trim();
                    retain(&mut step.inputs, &is_kept);
                    has_shrunk |= is_kept.contains(&false);
                }
            }
            if !has_shrunk {
                break;
            }
        }
        procedure.open_windows();
        procedure.prune(|_| true);
        procedure.thread_jumps();
        procedure.take_inputs(&native.inputs);
        let mut kept = Vec::new();
        for step in procedure.taken_steps() {
            if let Action::Run { kernel, .. } = &mut procedure.steps[step].action {
                kept.push(std::mem::take(&mut runs[std::mem::replace(kernel, kept.len())]));
            }
        }
        let (warnings, updated) =
            (kept.iter().flat_map(|run| &run.warnings).cloned().collect(), procedure.written_inputs());
        let composite = Composite { procedure, runs: kept, broadcasts: native.broadcasts, is_typed: results.is_some() };
        Ok(Graph {
            warnings,
            ..self.signature.finish_signature(Arc::new(composite), updated, results.unwrap_or_default())?
        })
    }
}
