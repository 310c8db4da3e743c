//! Finds the short vectors that each round of a loop makes only for the next one, so that one array can serve them all.

use super::{Action, End, Flow, Loop, Place, Procedure, Slot, Statement, StepId};

/// A step that packs a vector, and the parameter of the loop's head that gets it.
pub(crate) struct Refill {
    pub pack: StepId,
    pub param: Slot,
}

impl Loop {
    /// It is empty unless all the arrays and objects that a round passes on are such, or are those that it was given.
    pub fn refills(&self, procedure: &Procedure, flow: &Flow<'_>) -> Vec<Refill> {
        let (&[_, latch], params) = (flow.sources(self.head), &procedure.blocks[self.head].params) else {
            return Vec::new();
        };
        let End::Jump(_, args) = &procedure.blocks[latch].end else { return Vec::new() };
        let refill = |(&param, &arg): (&Place, &Option<Place>)| {
            let is_pack = |step: &StepId| {
                matches!(procedure.steps[*step].action, Action::Pack) && Some(procedure.steps[*step].outputs[0]) == arg
            };
            let step = |own: &Statement| if let Statement::Step(step) = *own { Some(step) } else { None };
            let (pack, Place::Array(slot)) = (self.statements(procedure).filter_map(step).find(is_pack)?, param) else {
                return None;
            };
            let mut uses = 0;
            flow.blocks
                .iter()
                .for_each(|&id| procedure.visit_uses(id, |place| uses += usize::from(Some(place) == arg)));
            (uses == 1 && !self.may_keep(procedure, param)).then_some(Refill { pack, param: slot })
        };
        let changed =
            params.iter().zip(args).filter(|(param, arg)| param.variable().is_none() && **arg != Some(**param));
        changed.map(refill).collect::<Option<_>>().unwrap_or_default()
    }

    /// Whether a round may leave another way to an array: a view, another name, or an item of a container.
    fn may_keep(&self, procedure: &Procedure, array: Place) -> bool {
        let keeps =
            |own: &Statement| matches!(own, Statement::Step(step) if procedure.steps[*step].inputs.contains(&array));
        let passes = |end: &End| matches!(end, End::Jump(_, args) if args.contains(&Some(array)));
        self.statements(procedure).any(keeps) || self.blocks.iter().any(|&id| passes(&procedure.blocks[id].end))
    }
}
