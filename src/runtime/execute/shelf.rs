//! The plans that one step of a loop has had, for the iterations that have such sizes again.

use super::Executor;
use crate::base::error::Result;
use crate::runtime::library::{Entries, Library};
use crate::runtime::plan::{self, CheckedPlan, Drafts, Occasion, Request, Variables};

/// Enough for each length under a vector, and for one plan that follows the others.
const MOST_SHELVED: usize = 20;
/// In nanoseconds. Beside more work than this, planning is cheap.
const LITTLE_WORK: usize = 2000;

#[derive(Default)]
pub(in crate::runtime) struct Shelf {
    variables: Option<Variables>,
    values: Vec<i64>,
    /// That of the executor's own plan.
    current: Occasion,
    others: Vec<Shelved>,
}

#[derive(Default)]
struct Shelved {
    occasion: Occasion,
    plan: CheckedPlan,
    entries: Vec<Entries>,
}

impl Shelf {
    /// Gives `executor` a plan for `request`. Every call must have the same executor, program and library.
    pub fn load(
        &mut self,
        executor: &mut Executor,
        request: Request<'_>,
        library: &Library,
        drafts: &mut Drafts,
    ) -> Result<()> {
        let Shelf { variables, values, current, others } = self;
        let variables = variables.get_or_insert_with(|| Variables::of(request.program, request.arguments.len()));
        variables.evaluate(request.sizes, values)?;
        if current.is(request, values) {
            return Ok(());
        }
        (executor.equipped, executor.repeats) = (0, false);
        let follows = |occasion: &Occasion, plan: &CheckedPlan| occasion.may_lengthen(plan, request, variables, values);
        let mut is_near = follows(current, &executor.plan);
        if !is_near {
            let found =
                others.iter().position(|own| own.occasion.is(request, values) || follows(&own.occasion, &own.plan));
            is_near = found.is_some();
            let has_room = others.len() < MOST_SHELVED && executor.is_worth_shelving();
            if !is_near && has_room {
                others.push(Shelved::default());
            }
            if let Some(Shelved { occasion, plan, entries }) =
                found.or(has_room.then(|| others.len() - 1)).map(|at| &mut others[at])
            {
                std::mem::swap(current, occasion);
                std::mem::swap(&mut executor.plan, plan);
                std::mem::swap(&mut executor.entries, entries);
            }
        }
        let outcome = if !is_near {
            executor.load(request, library, |plan| plan::plan(request, plan, drafts))
        } else if current.is(request, values) {
            return Ok(());
        } else {
            let lengthen = |plan: &mut _| {
                current.lengthen(plan, request, variables, values);
                Ok(())
            };
            executor.plan.remake(lengthen, request, &mut executor.checker)
        };
        outcome.map(|()| current.set(request, values)).inspect_err(|_| current.clear())
    }
}

impl Executor {
    fn is_worth_shelving(&self) -> bool {
        let work = self.plan.nests.iter().map(|nest| nest.work).fold(0, usize::saturating_add);
        !self.plan.tasks.is_empty() && self.plan.useful_threads == 1 && work < LITTLE_WORK
    }
}
