//! A procedure's inputs and results, and the pruning that decides what its runs store.

use super::runs::{Extent, Root};
use crate::builder::{Arg, Expr, Value as Built};
use crate::error::Result;
use crate::graph::{Graph, retain};
use crate::host::Returned;
use crate::procedure::{Action, End, Place, Procedure};
use crate::syntax::machine::Machine;
use crate::syntax::value::Value;

/// A procedure, and the graph of each of its runs.
pub(crate) struct Composite {
    pub procedure: Procedure,
    pub runs: Vec<Graph>,
    /// Whether some sizes must agree, which a size of 1 need not.
    pub broadcasts: bool,
}

impl<'p> Machine<'p> {
    /// The value of `param`, a parameter of the signature that has just been declared.
    pub fn input(&mut self, param: &Expr, name: &str, is_array: bool) -> Value<'p> {
        let (place, value) = if is_array {
            let extents = param
                .sizes()
                .iter()
                .map(|size| size.as_const().map_or(Extent::Any, |size| Extent::Fixed(size as usize)))
                .collect();
            let slot = self.new_slot(param.element(), extents, Some(Root::Caller));
            self.label(slot, name);
            (Place::Array(slot), Value::Array(slot))
        } else {
            let variable = self.native.writer.variable(param.element());
            (Place::Scalar(variable), self.outer(variable, param.is_weak()).into())
        };
        let step = self.native.writer.step(Action::Input(self.native.inputs.len()), Vec::new(), vec![place]);
        self.native.inputs.push(step);
        value
    }

    pub(super) fn is_pending(&self, value: &Value<'p>) -> bool {
        matches!(value, Value::Data(Arg::Expr(Expr { value: Built::Outer { variable, .. }, .. })) if self.native.run.is_pending(Place::Scalar(*variable)))
    }

    /// Ends the call with `value`. Its first output says which `return` this is.
    pub(super) fn give_result(&mut self, value: Value<'p>) -> Result<()> {
        let mut outputs = vec![self.builder.int(self.native.results.len() as i128).into()];
        let returned = self.flatten(value, false, &mut outputs, 0)?;
        let outputs = outputs.into_iter().map(|output| self.settled(output, usize::MAX)).collect::<Result<Vec<_>>>()?;
        self.end_run()?;
        let mut inputs = Vec::new();
        for output in outputs {
            inputs.push(match output {
                Value::Array(slot) => Place::Array(slot),
                other => Place::Scalar(self.tensor(other).and_then(|number| self.variable(&number))?),
            });
        }
        self.native.writer.take(Action::Return { present: vec![true; inputs.len()] }, inputs, Vec::new());
        self.native.writer.end(End::Stop);
        self.native.results.push(returned);
        self.native.is_dead = true;
        Ok(())
    }

    pub fn finish_procedure(&mut self) -> (Composite, Returned) {
        let native = std::mem::take(&mut self.native);
        let (mut procedure, mut runs) = (native.writer.procedure, native.graphs);
        // A run that stores less may need less of the one before it.
        loop {
            let may_fail =
                |run: &Graph| !run.requirements.is_empty() || !run.late_requirements.is_empty() || run.has_gather();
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
        (Composite { procedure, runs: kept, broadcasts: native.broadcasts }, Returned::Choice(0, native.results))
    }
}
