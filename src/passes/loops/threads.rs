//! Whether the rounds of a loop can go to several threads, as far as its text tells.
//!
//! They can if each array that they write has an axis along which every round keeps to a place of its own.

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::vectors::cost_of;
use super::{Carried, Verdict, refuse};
use crate::base::error::Span;
use crate::ir::graph::{Form, Graph, Monoid};
use crate::ir::procedure::{
    Action, Counter, End, Flow, Linear, Loop, Outside, Pick, Place, Procedure, Role, Slot, Statement, Step, Variable,
};

/// About the instructions that take as long as waking a thread does, a few times over.
const LEAST_COST: usize = 1 << 19;

pub(crate) struct Threads {
    pub shape: Loop,
    pub counter: Counter,
    pub carried: Vec<(Variable, Carried)>,
    pub outside: Outside,
    pub written: Vec<Written>,
    /// Whether the user vouches for its rounds, and for what an error leaves. `written` is then empty.
    pub is_trusted: bool,
    /// Whether it adds up floats in blocks of rounds. That changes their bits, so it does so even on one thread.
    pub has_blocks: bool,
    /// The fewest rounds that may be worth an offer.
    pub least_rounds: usize,
}

/// An array from before the loop that it writes.
pub(crate) struct Written {
    pub slot: Slot,
    /// The axis along which each round has a place of its own, and the index of that.
    pub own: (usize, Linear),
    /// Each other axis along which all stores have one index that no round changes.
    pub fixed: Vec<(usize, Linear)>,
}

/// Some elements of an array from before the loop: along each axis, those at one index or any.
#[derive(Clone, PartialEq)]
struct Region {
    root: Slot,
    indices: SmallVec<[Option<Variable>; 3]>,
}

/// All that the rounds touch of the arrays from before them.
struct Touches<'t> {
    shape: &'t Loop,
    /// For each array that the loop makes, the regions that it may be a view of.
    views: HashMap<Slot, Vec<Region>>,
    /// Each with whether it is written.
    found: Vec<(Region, bool, Option<Span>)>,
    /// Whether the user's word can stand in for a proof. It cannot for a kernel's gather, which may read an index again after
    /// it has checked that; nor for `total += row` on a whole array, which Numba takes for a reduction.
    bears_races: bool,
}

impl Threads {
    pub(super) fn of(
        procedure: &Procedure,
        runs: &[Graph],
        flow: &Flow<'_>,
        (shape, counter, carried): (&Loop, Counter, &Verdict<Vec<(Variable, Carried)>>),
        is_nest: bool,
    ) -> Verdict<Self> {
        let exits = Vec::from_iter(shape.early_exits(procedure));
        if let Some(&exit) = exits.iter().find(|&&exit| !procedure.only_fails(exit)) {
            return refuse("it may end early", procedure.blocks[exit].span);
        }
        let (mut carried, mut has_blocks) = (carried.clone()?, false);
        for (variable, kind) in &mut carried {
            match *kind {
                Carried::Total { restarts: false, .. } if procedure.variables[*variable].is_integer() => {}
                Carried::Total { restarts: false, .. } if !is_nest && procedure.unordered.contains(variable) => {
                    has_blocks = true
                }
                Carried::Total { restarts: false, is_once: true, .. } => {}
                Carried::Total { restarts: true, .. } => {
                    return refuse("a total may start afresh, as one does that begins as the integer 0", None);
                }
                Carried::Total { .. } => {
                    return refuse("it adds up or multiplies floats, whose order counts outside a `prange`", None);
                }
                Carried::Kept(Some(value)) => *kind = Carried::Settled(value),
                Carried::Kept(None) => return refuse("a round needs a variable that the last one has computed", None),
                Carried::Same | Carried::Settled(_) | Carried::Last => {}
            }
        }
        let (mut touches, mut has_runs) = (Touches::new(procedure, shape), false);
        for statement in
            shape.statements(procedure).chain(exits.iter().flat_map(|&id| &procedure.blocks[id].statements))
        {
            match statement {
                Statement::Load(_, element) | Statement::Store(element, _) => {
                    let regions = touches.regions(element.slot, element.indices.iter().copied().map(Some).collect());
                    touches.add(
                        regions,
                        matches!(statement, Statement::Store(..)),
                        procedure.steps[element.failure].span,
                    );
                }
                Statement::Step(step) => {
                    has_runs |= matches!(procedure.steps[*step].action, Action::Run { .. });
                    touches.step(&procedure.steps[*step], runs)?;
                }
                Statement::Assign(..) | Statement::FailIf(..) => {}
            }
        }
        let is_trusted =
            procedure.blocks[shape.head].role == Role::Parallel { is_trusted: true } && touches.bears_races;
        let written = if is_trusted { Vec::new() } else { touches.written(flow, counter.position)? };
        let cost = shape.statements(procedure).map(cost_of).sum::<usize>();
        let least_rounds = if is_nest || has_runs { 3 } else { LEAST_COST / cost.clamp(1, LEAST_COST / 4) };
        let outside = shape.outside(procedure, flow, &exits);
        Ok(Threads { shape: shape.clone(), counter, carried, outside, written, is_trusted, has_blocks, least_rounds })
    }

    /// The places of the totals of floats among the carried variables. The terms of each are noted, and then taken in order.
    pub fn float_totals(&self, procedure: &Procedure) -> impl Iterator<Item = (usize, Monoid)> {
        self.carried.iter().enumerate().filter_map(|(at, own)| match own.1 {
            Carried::Total { monoid, .. } if procedure.variables[own.0].is_float() => Some((at, monoid)),
            _ => None,
        })
    }

    /// The variables that go with an offer.
    pub fn handed(&self) -> impl Iterator<Item = Variable> {
        self.carried.iter().map(|own| own.0).chain(self.outside.variables.iter().copied())
    }
}

impl<'t> Touches<'t> {
    fn new(procedure: &Procedure, shape: &'t Loop) -> Self {
        let (mut own, mut has_grown) =
            (Touches { shape, views: HashMap::new(), found: Vec::new(), bears_races: true }, true);
        while std::mem::take(&mut has_grown) {
            for block in shape.blocks.iter().map(|&id| &procedure.blocks[id]) {
                for statement in &block.statements {
                    let Statement::Step(step) = statement else { continue };
                    let Step { action, inputs, outputs, .. } = &procedure.steps[*step];
                    has_grown |= match action {
                        Action::Index { picks, .. } => own.note_view(outputs[0], own.picked(Some(picks), inputs)),
                        Action::Rearrange { .. } => own.note_view(outputs[0], own.picked(None, inputs)),
                        _ => false,
                    };
                }
                if let End::Jump(to, args) = &block.end {
                    for (&param, arg) in procedure.blocks[*to].params.iter().zip(args) {
                        has_grown |= own.note_view(param, own.picked(None, arg.as_slice()));
                    }
                }
            }
        }
        own
    }

    /// Says whether any of the regions is new.
    fn note_view(&mut self, view: Place, mut regions: Vec<Region>) -> bool {
        let Place::Array(slot) = view else { return false };
        let known = self.views.entry(slot).or_default();
        regions.retain(|region| !known.contains(region));
        known.extend(regions.iter().cloned());
        !regions.is_empty()
    }

    fn regions(&self, slot: Slot, indices: SmallVec<[Option<Variable>; 3]>) -> Vec<Region> {
        match self.shape.makes(Place::Array(slot)) {
            true => self.views.get(&slot).cloned().unwrap_or_default(),
            false => vec![Region { root: slot, indices }],
        }
    }

    /// What `picks` make of the first input, with their numbers from the others.
    fn picked(&self, picks: Option<&[Pick]>, inputs: &[Place]) -> Vec<Region> {
        let [Place::Array(slot), numbers @ ..] = inputs else { return Vec::new() };
        let (mut indices, mut at) = (SmallVec::new(), 0);
        for &pick in picks.into_iter().flatten().filter(|&&pick| pick != Pick::NewAxis) {
            indices.push(numbers.get(at).and_then(Place::variable).filter(|_| pick == Pick::Integer));
            at += pick.numbers();
        }
        self.regions(*slot, indices)
    }

    fn add(&mut self, regions: Vec<Region>, is_written: bool, span: Option<Span>) {
        self.found.extend(regions.into_iter().map(|region| (region, is_written, span)));
    }

    fn step(&mut self, step: &Step, runs: &[Graph]) -> Verdict<()> {
        match &step.action {
            Action::Index { .. } | Action::Pack | Action::Zeros | Action::Fail(_) => {}
            // A reshape may copy.
            Action::Rearrange { .. } | Action::Scatter => {
                for (at, input) in step.inputs.iter().enumerate() {
                    let is_written = at == 0 && matches!(step.action, Action::Scatter);
                    self.add(self.picked(None, &[*input]), is_written, step.span);
                }
            }
            Action::Run { kernel, has_target, windows } if runs[*kernel].is_pure() => {
                let inputs = &step.inputs[..];
                let is_whole = *has_target
                    && windows.last() == Some(&None)
                    && self.picked(None, &inputs[inputs.len() - 1..]).iter().any(|own| own.indices.is_empty());
                self.bears_races &= !is_whole
                    && !runs[*kernel]
                        .nodes
                        .iter()
                        .any(|node| matches!(node.form, Form::Gather { .. }) || node.form.is_sweep());
                for (at, (picks, places)) in step.operands(windows).enumerate() {
                    self.add(self.picked(picks, places), *has_target && at + 1 == windows.len(), step.span);
                }
            }
            Action::Run { .. } => return refuse("it calls a kernel that may do more than compute", step.span),
            Action::Apply(_) => return refuse("it uses a container, or calls its host", step.span),
            _ => return refuse("it calls a function that is not inlined", step.span),
        }
        Ok(())
    }

    fn written(&self, flow: &Flow<'_>, position: Variable) -> Verdict<Vec<Written>> {
        let mut written = Vec::<Written>::new();
        for (region, _, span) in self.found.iter().filter(|touch| touch.1) {
            if written.iter().any(|known| known.slot == region.root) {
                continue;
            }
            let index = |region: &Region, axis: usize| self.shape.linear(flow, position, (*region.indices.get(axis)?)?);
            let shared = |axis: usize, counts_loads: bool| {
                let own = index(region, axis)?;
                let mut all =
                    self.found.iter().filter(|touch| touch.0.root == region.root && (touch.1 || counts_loads));
                all.all(|touch| index(&touch.0, axis).as_ref() == Some(&own)).then_some((axis, own))
            };
            let axes = 0..region.indices.len();
            let Some(own) = axes.clone().filter_map(|axis| shared(axis, true)).find(|own| own.1.slope != 0) else {
                return refuse("a round may use an element that another one stores", *span);
            };
            let fixed = axes.filter_map(|axis| shared(axis, false)).filter(|own| own.1.slope == 0).collect();
            written.push(Written { slot: region.root, own, fixed });
        }
        Ok(written)
    }
}
