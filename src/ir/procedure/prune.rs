//! What a procedure needs, and what it may write.

use crate::base::sketch::Effect;

use hashbrown::{HashMap, HashSet};

use super::{Action, Computation, End, Operation, Place, Procedure, Statement, Step, StepId};

/// All that `roots` lead to by `leads`.
fn closure(roots: Vec<Place>, leads: &HashMap<Place, Vec<Place>>) -> HashSet<Place> {
    let (mut found, mut pending) = (HashSet::new(), roots);
    while let Some(place) = pending.pop() {
        if found.insert(place) {
            pending.extend(leads.get(&place).into_iter().flatten());
        }
    }
    found
}

impl Procedure {
    /// Removes what neither has an effect nor goes into one. `is_checked` says which runs do have one, since they can fail.
    ///
    /// It gives the places that are needed, and a run is left with all its outputs.
    pub fn prune(&mut self, is_checked: impl Fn(usize) -> bool) -> HashSet<Place> {
        let has_effect = |procedure: &Procedure, statement: &Statement| match statement {
            Statement::Assign(_, computation) => matches!(computation, Computation::Exact(..)),
            Statement::Step(step) => match procedure.steps[*step].action {
                Action::Pack | Action::Rearrange { .. } => false,
                Action::Apply(ref own) => own.operation.has_effect(),
                Action::Index { may_fail, .. } => may_fail,
                Action::Run { kernel, has_target, .. } => has_target || is_checked(kernel),
                _ => true,
            },
            _ => true,
        };
        let (mut roots, mut leads) = (Vec::new(), HashMap::<Place, Vec<Place>>::new());
        for statement in self.statements() {
            let (reads, gives) = self.effects(statement);
            if has_effect(self, statement) {
                roots.extend(reads);
            } else {
                gives.into_iter().for_each(|place| leads.entry(place).or_default().extend(&reads));
            }
        }
        self.moves().for_each(|(param, arg)| leads.entry(param).or_default().push(arg));
        for block in &self.blocks {
            if let End::Branch(condition, ..) = block.end {
                roots.push(Place::Scalar(condition));
            }
        }
        let needed = closure(roots, &leads);
        for id in 0..self.blocks.len() {
            let mut statements = std::mem::take(&mut self.blocks[id].statements);
            statements.retain(|own| has_effect(self, own) || self.effects(own).1.iter().any(|to| needed.contains(to)));
            self.blocks[id].statements = statements;
            if let End::Jump(to, args) = &self.blocks[id].end {
                let kept = self.blocks[*to].params.iter().zip(args).filter(|(param, _)| needed.contains(*param));
                self.blocks[id].end = End::Jump(*to, kept.map(|(_, arg)| *arg).collect());
            }
        }
        self.blocks.iter_mut().for_each(|block| block.params.retain(|param| needed.contains(param)));
        needed
    }

    /// Starts each routine with the inputs whose values it uses, and with those of `containers` that give such values.
    pub fn take_inputs(&mut self, containers: &[StepId]) {
        for routine in 0..self.routines.len() {
            let mut used = HashSet::new();
            self.blocks_of(routine).into_iter().for_each(|id| self.visit_uses(id, |place| _ = used.insert(place)));
            let (places, outputs): (Vec<_>, _) =
                self.inputs.iter().copied().enumerate().filter(|input| used.contains(&input.1)).unzip();
            let inputs = (!places.is_empty()).then_some(self.steps.len());
            self.steps.push(Step { action: Action::Inputs(places), inputs: Vec::new(), outputs, span: None });
            let steps = containers.iter().copied().filter(|&step| used.contains(&self.steps[step].outputs[0]));
            self.blocks[self.routines[routine]]
                .statements
                .splice(..0, inputs.into_iter().chain(steps).map(Statement::Step));
        }
    }

    /// Whether an array that it makes may be seen after it has failed, since a container or the host has got that.
    pub fn lends_arrays(&self) -> bool {
        let lends = |step: &Step| step.inputs.iter().any(|input| matches!(input, Place::Array(_)));
        self.steps.iter().any(|step| matches!(step.action, Action::Apply(_)) && lends(step))
    }

    /// The inputs that a store or a run may write, through any views. Only those are asked for their memory to write.
    pub fn written_inputs(&self) -> Vec<usize> {
        let (mut roots, mut leads) = (Vec::new(), HashMap::<Place, Vec<Place>>::new());
        let (mut passed, mut received) = (Vec::<Place>::new(), Vec::<Place>::new());
        for statement in self.statements() {
            let step = match statement {
                Statement::Store(element, _) => {
                    roots.push(Place::Array(element.slot));
                    continue;
                }
                Statement::Step(step) => &self.steps[*step],
                _ => continue,
            };
            match step.action {
                Action::Run { has_target: true, .. } => {
                    roots.extend(step.inputs.iter().rfind(|input| matches!(input, Place::Array(_))))
                }
                Action::Index { .. } | Action::Rearrange { .. } => {
                    leads.entry(step.outputs[0]).or_default().push(step.inputs[0])
                }
                Action::Scatter => roots.push(step.inputs[0]),
                Action::Apply(ref own) if matches!(own.operation, Operation::Host { effect: Effect::Writes, .. }) => {
                    roots.extend(&step.inputs)
                }
                // What a routine or a container gives may be anything that any has been given.
                Action::Call { .. } | Action::Return { .. } | Action::Enter | Action::Apply(_) => {
                    passed.extend(&step.inputs);
                    received.extend(&step.outputs);
                }
                _ => {}
            }
        }
        self.moves().for_each(|(param, arg)| leads.entry(param).or_default().push(arg));
        for to in received {
            leads.entry(to).or_default().extend(
                passed.iter().filter(|&&from| matches!((from, to), (Place::Array(from), Place::Array(to)) if self.slots[from].0 == self.slots[to].0)),
            );
        }
        let written = closure(roots, &leads);
        (0..self.inputs.len()).filter(|&input| written.contains(&self.inputs[input])).collect()
    }
}
