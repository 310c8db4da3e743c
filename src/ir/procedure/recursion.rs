//! Finds the routines that can call themselves with no help from the runtime.

use super::{Action, Place, Procedure, Statement, Step, Variable};

/// So that a few dozen of its frames fit the stack that a step can count on.
const MOST_STATEMENTS: usize = 256;

/// A routine that makes no array or container, and passes those that it gets on to itself as they are.
pub(crate) struct Recursion<'p> {
    /// The steps that it starts with. The last gives its arguments, and the others the procedure's inputs.
    pub opening: Vec<&'p Step>,
}

impl Procedure {
    pub fn recursion(&self, routine: usize) -> Option<Recursion<'_>> {
        let blocks = (routine > 0).then(|| self.blocks_of(routine))?;
        let statements = || blocks.iter().flat_map(|&id| &self.blocks[id].statements);
        let step =
            |statement: &Statement| if let Statement::Step(step) = statement { Some(&self.steps[*step]) } else { None };
        let opens = |step: &&Step| matches!(step.action, Action::Inputs(_) | Action::Enter);
        let opening = Vec::from_iter(statements().map_while(step).take_while(opens));
        let params = &opening.last().filter(|last| matches!(last.action, Action::Enter))?.outputs;
        let are_scalars = |places: &[Place]| places.iter().all(|place| place.variable().is_some());
        let is_plain = |step: &Step| match &step.action {
            Action::Call { routine: called, present } => {
                let is_passed_on =
                    |(param, arg): (&Place, Option<Place>)| param.variable().is_some() || arg == Some(*param);
                *called == routine
                    && are_scalars(&step.outputs)
                    && params.iter().zip(step.spread(present)).all(is_passed_on)
            }
            Action::Return { .. } => are_scalars(&step.inputs),
            action => matches!(action, Action::Fail(_)),
        };
        let is_small = statements().nth(MOST_STATEMENTS).is_none() && self.slots.len() < MOST_STATEMENTS / 8;
        let keeps_arrays = blocks.iter().all(|&id| are_scalars(&self.blocks[id].params));
        (is_small && keeps_arrays && statements().filter_map(step).skip(opening.len()).all(is_plain))
            .then_some(Recursion { opening })
    }
}

impl Recursion<'_> {
    /// All that its opening gives.
    pub fn places(&self) -> impl Iterator<Item = Place> {
        self.opening.iter().flat_map(|step| &step.outputs).copied()
    }

    pub fn variables(&self) -> impl Iterator<Item = Variable> {
        self.places().filter_map(|place| place.variable())
    }
}

impl Step {
    /// Its inputs, among the places that are not `present`.
    pub fn spread(&self, present: &[bool]) -> impl Iterator<Item = Option<Place>> {
        let mut inputs = self.inputs.iter().copied();
        present.iter().map(move |is_present| is_present.then(|| inputs.next()).flatten())
    }
}
