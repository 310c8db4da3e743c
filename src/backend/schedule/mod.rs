//! Lays a body out as loops over machine vectors: hoists invariants, splits 64-bit values in two, and interleaves
//! several vectors so that one's latency hides behind the others' work.

mod memory;
mod search;
mod shuffle;
mod totals;
mod unroll;

use std::ops::Range;

use hashbrown::HashMap;
use smallvec::SmallVec;

use self::search::Searching;
use self::totals::Accumulating;
use self::unroll::{MAX_COPIES, Unroll};
use super::body::Body;
use super::steps::{Action, At, Loop, Pointer, Reg, Step, Steps, part_count};
use super::{Access, Order, Target, Variant};
use crate::ir::lane::{Fragment, Inst, Prim, Ty, ValueId};

/// A value's machine vectors. A 32-bit or uniform value has the same one twice.
type Parts = [Reg; 2];
/// Those of each interleaved copy of the body.
type Copies = [Parts; MAX_COPIES];

/// How often a value changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rate {
    Fixed,
    Row,
    Run,
}

struct Scheduler<'a> {
    body: &'a Body,
    variant: &'a Variant,
    target: &'a Target,
    lanes: u32,
    interleaves: bool,
    steps: Steps,
    /// `None` for a value that nothing needs.
    rates: Vec<Option<Rate>>,
    values: Vec<Copies>,
    constants: HashMap<(Action, Ty), Reg>,
    totals: Vec<Accumulating<'a>>,
    searches: Vec<Searching<'a>>,
}

pub(super) fn schedule(body: &Body, variant: &Variant, target: &Target) -> Steps {
    let mut scheduler = Scheduler::new(body, variant, target);
    let Unroll { copies, interleaves } = match variant.tile {
        Some(tile) => Unroll { copies: tile.copies, interleaves: true },
        None => Unroll::choose(body, &scheduler.rates, variant.width, target),
    };
    scheduler.interleaves = interleaves;
    scheduler.steps.list.reserve(body.code.values.len() * (copies + 2) + 32);
    scheduler.declare_totals(copies);
    scheduler.declare_searches(copies);
    scheduler.steps.accumulators = scheduler.steps.registers;
    scheduler.compute(Rate::Fixed, 1);
    match variant.order {
        Order::Elementwise | Order::AlongRun => scheduler.along_run(copies),
        Order::DownRows => scheduler.down_rows(copies),
    }
    scheduler.steps
}

/// One vector's worth of a routine, with no loop.
pub(super) fn schedule_routine(body: &Body, variant: &Variant, target: &Target) -> Steps {
    let mut scheduler = Scheduler::new(body, variant, target);
    [Rate::Fixed, Rate::Run].into_iter().for_each(|rate| scheduler.compute(rate, 1));
    let (result, bytes) = (body.stores[0].value, variant.width.vector_bytes as u32);
    let (ty, parts) = (body.code.ty(result), scheduler.values[result as usize][0]);
    for (part, &vector) in (0..).zip(&parts[..part_count(ty)]) {
        let at = At { operand: 0, stride: 0, offset: part * bytes as i32 };
        scheduler.emit(Action::Store { at, bytes, bypasses_cache: false }, ty, &[vector]);
    }
    scheduler.steps
}

impl<'a> Scheduler<'a> {
    fn new(body: &'a Body, variant: &'a Variant, target: &'a Target) -> Self {
        let rate_of = |operand: u32| match variant.access(operand) {
            Access::Fixed => Rate::Fixed,
            access if access.moves_along_run() => Rate::Run,
            _ => Rate::Row,
        };
        let mut pointers = vec![Pointer { is_hot: false, has_rows: false, is_in_step: false }; variant.operands.len()];
        let mut uses = |operand: u32, is_hot: bool| {
            let access = variant.access(operand);
            let is_in_step = access == Access::PerRow && variant.tile.is_some_and(|tile| tile.rows_in_step);
            pointers[operand as usize] = Pointer { is_hot, has_rows: access != Access::Fixed, is_in_step };
        };
        let mut rates: Vec<Option<Rate>> = Vec::with_capacity(body.code.values.len());
        for ((_, inst), is_needed) in body.code.values.iter().zip(body.code.needed_by(body.results())) {
            rates.push(is_needed.then(|| match *inst {
                Inst::Load { operand, .. } | Inst::Gather { operand, .. } => {
                    uses(operand, rate_of(operand) == Rate::Run || variant.order == Order::DownRows);
                    rate_of(operand)
                }
                Inst::Arg(_) => Rate::Run,
                _ => inst.uses().filter_map(|value| rates[value as usize]).max().unwrap_or(Rate::Fixed),
            }));
        }
        if !variant.operands.is_empty() {
            body.stores.iter().for_each(|store| uses(store.operand, true));
        }
        variant.ahead().for_each(|operand| uses(operand, true));
        // Down the rows, a total stays where it is.
        let searched = body.searches.iter().flat_map(|search| [search.key.operand, search.places]);
        for operand in body.totals.iter().map(|total| total.to.operand).chain(searched) {
            pointers[operand as usize].has_rows = variant.order == Order::AlongRun;
        }
        Scheduler {
            body,
            variant,
            target,
            lanes: variant.width.lanes() as u32,
            interleaves: false,
            steps: Steps {
                width: variant.width,
                pointers,
                is_register_tile: variant.tile.is_some(),
                ..Steps::default()
            },
            rates,
            values: vec![Default::default(); body.code.values.len()],
            constants: HashMap::new(),
            totals: vec![],
            searches: vec![],
        }
    }

    fn along_run(&mut self, copies: usize) {
        /// Up to this size, a reduction gets a loop for single vectors, since short rows spend their time there.
        const SMALL_BODY: usize = 64;
        let (bypasses_cache, reduces) = (self.variant.bypasses_cache, self.variant.order == Order::AlongRun);
        self.repeat(Loop::Rows, |this| {
            this.compute(Rate::Row, 1);
            this.start_reductions(copies);
            this.mark(Action::Rewind);
            if let (true, Some(store)) = (bypasses_cache, this.body.stores.first()) {
                let head = Loop::Head { operand: store.operand, format: store.format };
                this.repeat(head, |this| this.turn(1, false, false));
            }
            if copies > 1 || bypasses_cache || reduces {
                this.repeat(Loop::Wide(copies as u32 * this.lanes), |this| this.turn(copies, bypasses_cache, false));
            }
            this.merge_copies(copies);
            if copies > 1 && reduces && this.body.code.values.len() <= SMALL_BODY {
                this.repeat(Loop::Wide(this.lanes), |this| this.turn(1, false, false));
            }
            this.repeat(Loop::Narrow, |this| this.turn(1, false, true));
            this.store_row_totals();
            this.store_row_places(copies);
        });
    }

    fn down_rows(&mut self, copies: usize) {
        self.mark(Action::Rewind);
        let wide = (copies > 1).then_some((Loop::Wide(copies as u32 * self.lanes), copies));
        for (columns, copies) in wide.into_iter().chain([(Loop::Narrow, 1)]) {
            self.repeat(columns, |this| {
                this.start_reductions(copies);
                this.repeat(Loop::Rows, |this| {
                    if this.variant.tile.is_none() {
                        this.compute(Rate::Row, 1);
                    }
                    this.turn(copies, false, false);
                });
                if this.variant.tile.is_some_and(|tile| tile.adds) {
                    this.add_stored_totals(copies, columns == Loop::Narrow);
                }
                this.store_column_totals(copies);
                this.store_column_places(copies);
            });
        }
    }

    fn start_reductions(&mut self, copies: usize) {
        self.start_totals(copies);
        self.start_searches(copies);
    }

    fn repeat(&mut self, kind: Loop, body: impl FnOnce(&mut Self)) {
        self.mark(Action::Begin(kind));
        body(self);
        self.mark(Action::End(kind));
    }

    /// With `overlaps`, some lanes may have been seen before. They must not count twice, nor be updated twice.
    fn turn(&mut self, copies: usize, bypasses_cache: bool, overlaps: bool) {
        if !overlaps {
            self.prefetch(copies);
        }
        if self.variant.tile.is_some() {
            return self.turn_of_tile(copies, overlaps);
        }
        self.compute(Rate::Run, copies);
        let fresh = self.fresh_lanes(overlaps);
        (0..self.totals.len()).for_each(|total| self.add_to_total(total, copies, fresh));
        self.advance_searches(copies);
        match fresh.filter(|_| self.variant.keeps_stored) {
            Some(fresh) => self.store_fresh(fresh),
            None => self.store_elements(copies, bypasses_cache),
        }
    }

    /// Few registers are free, so each value waits until a total needs it.
    fn turn_of_tile(&mut self, copies: usize, overlaps: bool) {
        let (fresh, mut next) = (self.fresh_lanes(overlaps), 0);
        for at in 0..self.totals.len() {
            let total = self.totals[at].0;
            let end = next.max(total.to.value.max(total.factor.unwrap_or(0)) as usize + 1);
            if self.variant.order == Order::DownRows {
                self.compute_some(Rate::Row, 1, next..end);
            }
            self.compute_some(Rate::Run, copies, next..end);
            self.add_to_total(at, copies, fresh);
            next = end;
        }
    }

    /// Computes the values of one rate.
    fn compute(&mut self, rate: Rate, copies: usize) {
        self.compute_some(rate, copies, 0..self.values.len());
    }

    fn compute_some(&mut self, rate: Rate, copies: usize, ids: Range<usize>) {
        let together = if self.interleaves { copies } else { 1 };
        for first in (0..copies).step_by(together) {
            for id in ids.clone() {
                if self.rates[id] != Some(rate) {
                    continue;
                }
                for copy in first..first + together {
                    self.values[id][copy] = self.value(id as ValueId, rate, copy);
                }
                if rate != Rate::Run {
                    self.values[id] = [[self.values[id][0][0]; 2]; MAX_COPIES];
                }
            }
        }
    }

    fn value(&mut self, id: ValueId, rate: Rate, copy: usize) -> Parts {
        let code = &self.body.code;
        let (ty, inst) = (code.ty(id), code.inst(id));
        let inputs: SmallVec<[Parts; 4]> = inst.uses().map(|value| self.values[value as usize][copy]).collect();
        let (action, vectors): (_, SmallVec<[Reg; 4]>) = match inst {
            Inst::Call { callee, args } => {
                let vectors = args.iter().zip(&inputs).flat_map(|(&arg, parts)| &parts[..part_count(code.ty(arg))]);
                (Action::Call(*callee), vectors.copied().collect())
            }
            Inst::Patch { routine, args, guard } => {
                let guard = match inputs[args.len()] {
                    [low, high] if low == high => low,
                    both => self.op(Prim::Or, code.ty(*guard), &both),
                };
                (Action::Patch(*routine), inputs[..args.len()].iter().flatten().copied().chain([guard]).collect())
            }
            _ => {
                let count = if rate == Rate::Run { part_count(ty) } else { 1 };
                return self.parts(count, |this, part| this.part(id, rate, &inputs, copy, part));
            }
        };
        let low = self.emit(action, ty, &vectors);
        [low, if ty.is_64() { self.register() } else { low }]
    }

    fn part(&mut self, id: ValueId, rate: Rate, inputs: &[Parts], copy: usize, part: usize) -> Reg {
        let code = &self.body.code;
        let ty = code.ty(id);
        let first = copy as u32 * self.lanes + part as u32 * self.lanes / 2;
        match *code.inst(id) {
            Inst::Const(bits) => self.constant(Action::Const(bits), ty),
            Inst::Arg(index) => {
                let bytes = self.variant.width.vector_bytes as u32;
                let at = At { operand: 0, stride: 0, offset: ((2 * index + part as u32) * bytes) as i32 };
                self.emit(Action::LoadBytes { at, bytes }, ty, &[])
            }
            Inst::Load { operand, format } => self.load(operand, format, ty, (rate == Rate::Run).then_some(first), &[]),
            Inst::Gather { operand, format, at } => match self.variant.access(operand) {
                Access::TableRow { is_single } => {
                    self.load(operand, format, ty, (!is_single).then_some(first), &inputs[0][..1])
                }
                access => self.gather(
                    (access == Access::Table).then_some(operand),
                    format,
                    [ty, code.ty(at)],
                    inputs[0],
                    part,
                ),
            },
            Inst::Op(prim, ref args) => match code.ty(args[args.len() - 1]) {
                from if from.bits() < ty.bits() => {
                    self.emit(Action::Widen { from, high: part == 1 }, ty, &inputs[0][..1])
                }
                from if from.bits() > ty.bits() => self.emit(Action::Narrow(from), ty, &inputs[0]),
                from => self.convert(
                    prim,
                    from,
                    ty,
                    &SmallVec::<[Reg; 4]>::from_iter(inputs.iter().map(|parts| parts[part])),
                ),
            },
            Inst::Call { .. } | Inst::Patch { .. } => unreachable!("a call gives all its parts at once"),
        }
    }

    fn splice(&mut self, fragment: &Fragment, args: [Reg; 2]) -> Reg {
        let mut vectors = SmallVec::<[Reg; 16]>::new();
        for (ty, inst) in &fragment.code.values {
            let vector = match inst {
                Inst::Const(bits) => self.constant(Action::Const(*bits), *ty),
                Inst::Op(prim, inputs) => {
                    let from = fragment.code.ty(inputs[inputs.len() - 1]);
                    let args = SmallVec::<[Reg; 4]>::from_iter(inputs.iter().map(|&input| vectors[input as usize]));
                    self.convert(*prim, from, *ty, &args)
                }
                Inst::Arg(index) => args[*index as usize],
                _ => unreachable!("a fragment touches no memory"),
            };
            vectors.push(vector);
        }
        vectors[fragment.result as usize]
    }

    /// A primitive from one type to another of its width.
    fn convert(&mut self, prim: Prim, from: Ty, ty: Ty, args: &[Reg]) -> Reg {
        let changes_register = self.variant.width.has_mask_registers() && from.is_mask() != ty.is_mask();
        if prim == Prim::Bitcast && !changes_register { args[0] } else { self.emit(Action::Op(prim, from), ty, args) }
    }

    fn op(&mut self, prim: Prim, ty: Ty, args: &[Reg]) -> Reg {
        self.emit(Action::Op(prim, ty), if prim.compares() { ty.mask() } else { ty }, args)
    }

    /// Makes the last step write to an accumulator, in place of `result`.
    fn assign(&mut self, accumulator: Reg, result: Reg) {
        let last = self.steps.list.last_mut().filter(|last| last.to == result);
        last.expect("the last step gives the new value").to = accumulator;
    }

    fn parts(&mut self, count: usize, mut make: impl FnMut(&mut Self, usize) -> Reg) -> Parts {
        let low = make(self, 0);
        [low, if count == 2 { make(self, 1) } else { low }]
    }

    /// Accumulators for some copies of a value.
    fn accumulators(&mut self, ty: Ty, copies: usize) -> Copies {
        let mut all = Copies::default();
        all[..copies].fill_with(|| self.parts(part_count(ty), |this, _| this.register()));
        all
    }

    fn set_all(&mut self, accumulators: &[Parts], ty: Ty, value: Reg) {
        for &to in accumulators.iter().flat_map(|parts| &parts[..part_count(ty)]) {
            self.steps.list.push(Step { action: Action::Copy, to, ty, args: [value][..].into() });
        }
    }

    fn register(&mut self) -> Reg {
        self.steps.registers += 1;
        self.steps.registers - 1
    }

    fn emit(&mut self, action: Action, ty: Ty, args: &[Reg]) -> Reg {
        let to = self.register();
        self.steps.list.push(Step { action, to, ty, args: args.into() });
        to
    }

    fn mark(&mut self, action: Action) {
        self.emit(action, Ty::I32, &[]);
    }

    fn constant(&mut self, action: Action, ty: Ty) -> Reg {
        let known = self.constants.get(&(action, ty)).copied();
        known.unwrap_or_else(|| {
            let made = self.emit(action, ty, &[]);
            *self.constants.entry((action, ty)).or_insert(made)
        })
    }

    /// A constant with these bytes, and its number.
    fn table(&mut self, bytes: Vec<u8>, ty: Ty) -> (Reg, u32) {
        let tables = &mut self.steps.tables;
        let table = tables.iter().position(|known| *known == bytes).unwrap_or_else(|| {
            tables.push(bytes);
            tables.len() - 1
        }) as u32;
        (self.constant(Action::Table(table), ty), table)
    }
}
