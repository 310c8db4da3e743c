//! Finds the arrays whose last axis has no gaps, so that an index along it needs no stride.

use super::{Action, Pick, Place, Procedure, Slot, Step};
use crate::ir::graph::{Graph, Orders};

impl Procedure {
    /// For each slot, whether it always holds such an array, given which inputs are. The runtime holds it to that.
    pub fn dense_slots(&self, runs: &[Graph], is_dense_input: impl Fn(usize) -> bool) -> Vec<bool> {
        let (mut is_dense, mut follows) = (vec![true; self.slots.len()], Vec::from_iter(self.moves()));
        let steps = Vec::from_iter(self.taken_steps().into_iter().map(|step| &self.steps[step]));
        for step in &steps {
            for (at, &output) in step.outputs.iter().enumerate() {
                let Place::Array(slot) = output else { continue };
                let sources = match &step.action {
                    Action::Inputs(places) => is_dense_input(places[at]).then(Vec::new),
                    Action::Pack | Action::Zeros => Some(Vec::new()),
                    Action::Index { picks, .. } => keeps_last_axis(picks).then(|| vec![step.inputs[0]]),
                    Action::Run { kernel, .. } => self.models(&runs[*kernel], step, (at, slot)),
                    // Any routine's arguments of its type, which is simpler than to match them up.
                    Action::Enter => {
                        let calls = steps.iter().filter(|own| matches!(own.action, Action::Call { .. }));
                        let args = calls.flat_map(|call| &call.inputs).copied();
                        Some(args.filter(|&arg| self.type_of(arg) == self.type_of(output)).collect())
                    }
                    _ => None,
                };
                is_dense[slot] = sources.is_some();
                follows.extend(sources.into_iter().flatten().map(|source| (output, source)));
            }
        }
        loop {
            let is_lost = |pair: &(Place, Place)| match *pair {
                (Place::Array(to), Place::Array(from)) if is_dense[to] && !is_dense[from] => Some(to),
                _ => None,
            };
            let lost = Vec::from_iter(follows.iter().filter_map(is_lost));
            if lost.is_empty() {
                return is_dense;
            }
            lost.into_iter().for_each(|slot| is_dense[slot] = false);
        }
    }

    /// The inputs of a run that one of its outputs is dense if they are.
    fn models(&self, graph: &Graph, step: &Step, (output, slot): (usize, Slot)) -> Option<Vec<Place>> {
        let Action::Run { has_target, windows, .. } = &step.action else { return None };
        if !graph.is_straight() || self.slots[slot].1 < 2 {
            return graph.is_straight().then(Vec::new);
        }
        let params = Orders::new(graph).models(graph, usize::from(*has_target) + output)?;
        let has_windows = windows.iter().any(Option::is_some);
        params.into_iter().map(|param| (!has_windows).then(|| step.inputs[param])).collect()
    }
}

fn keeps_last_axis(picks: &[Pick]) -> bool {
    matches!(picks.last(), Some(Pick::Slice([_, _, false]) | Pick::NewAxis))
}
