//! Lets a run pick its own views, which then need no steps and no slots.

use hashbrown::HashMap;

use super::{Action, Pick, Place, Procedure, Step};

impl Step {
    /// Each of a run's `windows` with its inputs: an array and the numbers that pick from it, or else one place.
    pub fn operands<'s>(
        &'s self,
        windows: &'s [Option<Vec<Pick>>],
    ) -> impl Iterator<Item = (Option<&'s [Pick]>, &'s [Place])> {
        let mut rest = &self.inputs[..];
        windows.iter().map_while(move |window| {
            let numbers = window.iter().flatten().map(|pick| pick.numbers()).sum::<usize>();
            Some((window.as_deref(), rest.split_off(..=numbers)?))
        })
    }
}

impl Procedure {
    /// Gives each run the array and the numbers of each input that an index has picked, in place of that input.
    pub fn open_windows(&mut self) {
        let (taken, mut views) = (self.taken_steps(), HashMap::new());
        for step in taken.iter().map(|&step| &self.steps[step]) {
            if let Action::Index { picks, .. } = &step.action {
                views.insert(step.outputs[0], (picks.clone(), step.inputs.clone()));
            }
        }
        for step in taken {
            let step = &mut self.steps[step];
            let Action::Run { windows, .. } = &mut step.action else { continue };
            *windows = step.inputs.iter().map(|input| views.get(input).map(|view| view.0.clone())).collect();
            let sources = |input: &Place| views.get(input).map_or_else(|| vec![*input], |view| view.1.clone());
            step.inputs = step.inputs.iter().flat_map(sources).collect();
        }
    }
}
