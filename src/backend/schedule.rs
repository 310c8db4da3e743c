//! Lays a strip out as loops over machine vectors: hoists invariants, splits 64-bit values in two, and interleaves
//! several vectors so that one's latency hides behind the others' work.

use smallvec::SmallVec;

use super::steps::{Action, Loop, Reg, Step, Steps, part_count};
use super::unroll::{MAX_COPIES, Unroll};
use super::{Class, Isa, Order, Variant};
use crate::lane::{Format, Inst, Prim, Ty, ValueId};
use crate::lower::{Fragment, Reducer, Store, Strip};

/// A value's machine vectors. A 32-bit or uniform value has the same one twice.
type Parts = [Reg; 2];

const CACHE_LINE: u32 = 64;

struct Scheduler<'a> {
    strip: &'a Strip,
    variant: &'a Variant,
    isa: Isa,
    lanes: u32,
    interleaves: bool,
    steps: Steps,
    /// How often each value changes; `None` if nothing needs it.
    classes: Vec<Option<Class>>,
    /// Each value's vectors, in each interleaved copy of the body.
    values: Vec<[Parts; MAX_COPIES]>,
    /// Each reducing store, with its accumulators in each copy.
    totals: Vec<(&'a Store, &'a Reducer, [Parts; MAX_COPIES])>,
}

pub(super) fn schedule(strip: &Strip, variant: &Variant, isa: Isa) -> Steps {
    let classes = classify(strip, variant);
    let Unroll { copies, interleaves } = Unroll::choose(strip, &classes, isa);
    let mut scheduler = Scheduler {
        strip,
        variant,
        isa,
        lanes: isa.lanes(strip) as u32,
        steps: Steps::default(),
        classes,
        interleaves,
        values: vec![Default::default(); strip.code.values.len()],
        totals: vec![],
    };
    scheduler.steps.list.reserve(strip.cost * (copies + 2) + 32);
    for store in &strip.stores {
        if let Some(reducer) = &store.reducer {
            let mut accumulators = [Parts::default(); MAX_COPIES];
            for parts in &mut accumulators[..copies] {
                *parts = scheduler.parts(part_count(strip.code.ty(store.value)), |scheduler, _| scheduler.register());
            }
            scheduler.totals.push((store, reducer, accumulators));
        }
    }
    scheduler.steps.accumulators = scheduler.steps.registers;
    scheduler.compute(Class::Fixed, 1);
    match variant.order {
        Order::AlongRun => scheduler.along_run(copies),
        Order::DownRows => scheduler.down_rows(copies),
    }
    scheduler.steps
}

fn classify(strip: &Strip, variant: &Variant) -> Vec<Option<Class>> {
    let results = strip.stores.iter().flat_map(|store| store.reducer.iter().map(|r| r.identity).chain([store.value]));
    let mut classes: Vec<Option<Class>> = Vec::with_capacity(strip.code.values.len());
    for ((_, inst), needed) in strip.code.values.iter().zip(strip.code.needed_by(results)) {
        classes.push(needed.then(|| match *inst {
            Inst::Load { operand, .. } => variant.classes[operand as usize].min(Class::Run),
            Inst::Gather { site, .. } if variant.contiguous[site as usize] => Class::Run,
            _ => inst.uses().filter_map(|value| classes[value as usize]).max().unwrap_or(Class::Fixed),
        }));
    }
    classes
}

impl Scheduler<'_> {
    fn along_run(&mut self, copies: usize) {
        self.repeat(Loop::Rows, |this| {
            this.compute(Class::Row, 1);
            this.start_totals(copies);
            this.mark(Action::Rewind);
            if let (true, Some(Store { operand, format, .. })) = (this.variant.streams, this.strip.stores.first()) {
                this.repeat(Loop::Head { operand: *operand, format: *format }, |this| this.body(1, false, false));
            }
            if copies > 1 || this.variant.streams || !this.totals.is_empty() {
                this.repeat(Loop::Wide(copies as u32 * this.lanes), |this| {
                    this.body(copies, this.variant.streams, false)
                });
            }
            for (store, reducer, accumulators) in this.totals.clone() {
                for half in (0..copies.ilog2()).rev().map(|level| 1 << level) {
                    (0..half).for_each(|copy| {
                        this.accumulate(store, reducer, accumulators[copy], accumulators[copy + half])
                    });
                }
            }
            this.repeat(Loop::Narrow, |this| this.body(1, false, true));
            for (store, reducer, accumulators) in this.totals.clone() {
                let (ty, [low, high]) = (this.strip.code.ty(store.value), accumulators[0]);
                let mut total = if low == high { low } else { this.splice(&reducer.combine, [low, high]) };
                for level in (ty.bits().ilog2() - 3..(this.lanes * 4).ilog2()).rev() {
                    let swapped = this.emit(Action::Swap(1 << level), ty, &[total]);
                    total = this.splice(&reducer.combine, [total, swapped]);
                }
                let (value, ty) =
                    (this.splice(&reducer.finish, [total; 2]), reducer.finish.code.ty(reducer.finish.result));
                this.emit(Action::StoreFirst { operand: store.operand, format: store.format }, ty, &[value]);
            }
        });
    }

    fn down_rows(&mut self, copies: usize) {
        self.mark(Action::Rewind);
        let wide = (copies > 1).then_some((Loop::Wide(copies as u32 * self.lanes), copies));
        for (columns, copies) in wide.into_iter().chain([(Loop::Narrow, 1)]) {
            self.repeat(columns, |this| {
                this.start_totals(copies);
                this.repeat(Loop::Rows, |this| {
                    this.compute(Class::Row, 1);
                    this.body(copies, false, false);
                });
                for (store, reducer, accumulators) in this.totals.clone() {
                    let ty = reducer.finish.code.ty(reducer.finish.result);
                    let finish = |parts: &Parts| {
                        this.parts(part_count(ty), |this, part| this.splice(&reducer.finish, [parts[part]; 2]))
                    };
                    let values: Vec<Parts> = accumulators[..copies].iter().map(finish).collect();
                    this.store(store, ty, &values, false);
                }
            });
        }
    }

    fn repeat(&mut self, kind: Loop, body: impl FnOnce(&mut Self)) {
        self.mark(Action::Begin(kind));
        body(self);
        self.mark(Action::End(kind));
    }

    /// With `overlaps`, some lanes may have been seen before. Storing them again is harmless, but they must not count twice.
    fn body(&mut self, copies: usize, streams: bool, overlaps: bool) {
        if !overlaps {
            self.prefetch(copies);
        }
        self.compute(Class::Run, copies);
        let fresh = (overlaps && !self.totals.is_empty()).then(|| self.emit(Action::Fresh, Ty::M32, &[]));
        for (store, reducer, accumulators) in self.totals.clone() {
            let ty = self.strip.code.ty(store.value);
            for (copy, total) in accumulators[..copies].iter().enumerate() {
                let (mut value, identity) =
                    (self.values[store.value as usize][copy], self.values[reducer.identity as usize][0][0]);
                if let Some(fresh) = fresh {
                    value = self.parts(part_count(ty), |this, part| {
                        let widen = Action::Widen { from: Ty::M32, high: part == 1 };
                        let mask = if ty.is_64() { this.emit(widen, Ty::M64, &[fresh]) } else { fresh };
                        this.emit(Action::Op(Prim::Select, ty), ty, &[mask, value[part], identity])
                    });
                }
                self.accumulate(store, reducer, *total, value);
            }
        }
        for store in self.strip.stores.iter().filter(|store| store.reducer.is_none()) {
            let values = self.values[store.value as usize];
            self.store(store, self.strip.code.ty(store.value), &values[..copies], streams);
        }
    }

    /// Asks for the cache lines that one turn of the wide loop will need later.
    fn prefetch(&mut self, copies: usize) {
        let loads = self.strip.code.values.iter().zip(&self.classes).filter_map(|((_, inst), class)| match *inst {
            Inst::Load { operand, format } if class.is_some() => Some((operand, format)),
            _ => None,
        });
        let stores =
            self.strip.stores.iter().filter(|_| !self.variant.streams).map(|store| (store.operand, store.format));
        for (operand, format) in loads.chain(stores).collect::<Vec<_>>() {
            let Some(&distance @ 1..) = self.variant.lookahead.get(operand as usize) else { continue };
            for line in 0..(copies as u32 * self.lanes * format.size() as u32).div_ceil(CACHE_LINE) {
                self.mark(Action::Prefetch { operand, format, ahead: distance + line * CACHE_LINE });
            }
        }
    }

    fn store(&mut self, store: &Store, ty: Ty, copies: &[Parts], streams: bool) {
        let vectors: SmallVec<[Reg; 2 * MAX_COPIES]> =
            copies.iter().flat_map(|parts| &parts[..part_count(ty)]).copied().collect();
        let to_fill = (self.isa.lane_bytes(self.strip) / store.format.size()).max(1);
        // The head of a streaming loop aligns only as many bytes as one vector's elements take.
        let packs = self.isa == Isa::Avx2 && !streams && store.format != Format::F16 && vectors.len() >= to_fill;
        let mut at = 0;
        for together in vectors.chunks(if packs { to_fill } else { 1 }) {
            self.emit(Action::Store { operand: store.operand, format: store.format, at, streams }, ty, together);
            at += self.lanes * together.len() as u32 / part_count(ty) as u32;
        }
    }

    fn start_totals(&mut self, copies: usize) {
        for (store, reducer, accumulators) in &self.totals {
            let (ty, identity) = (self.strip.code.ty(store.value), self.values[reducer.identity as usize][0][0]);
            for &to in accumulators[..copies].iter().flat_map(|parts| &parts[..part_count(ty)]) {
                self.steps.list.push(Step { action: Action::Copy, to, ty, args: [identity][..].into() });
            }
        }
    }

    fn accumulate(&mut self, store: &Store, reducer: &Reducer, total: Parts, value: Parts) {
        for part in 0..part_count(self.strip.code.ty(store.value)) {
            let combined = self.splice(&reducer.combine, [total[part], value[part]]);
            if let Some(last) = self.steps.list.last_mut() {
                debug_assert_eq!(last.to, combined, "a reducer ends with its result");
                last.to = total[part];
            }
        }
    }

    fn splice(&mut self, fragment: &Fragment, args: [Reg; 2]) -> Reg {
        let mut vectors = SmallVec::<[Reg; 16]>::new();
        for (ty, inst) in &fragment.code.values {
            let vector = match inst {
                Inst::Const(bits) => self.emit(Action::Const(*bits), *ty, &[]),
                Inst::Op(prim, inputs) => {
                    let from = fragment.code.ty(inputs[inputs.len() - 1]);
                    self.op(*prim, from, *ty, inputs.iter().map(|&input| vectors[input as usize]).collect())
                }
                Inst::Arg(index) => args[*index as usize],
                _ => unreachable!("a fragment touches no memory"),
            };
            vectors.push(vector);
        }
        vectors[fragment.result as usize]
    }

    /// Computes the values of one class.
    fn compute(&mut self, class: Class, copies: usize) {
        let together = if self.interleaves { copies } else { 1 };
        for first in (0..copies).step_by(together) {
            for id in 0..self.values.len() {
                if self.classes[id] != Some(class) {
                    continue;
                }
                for copy in first..first + together {
                    self.values[id][copy] = self.value(id as ValueId, class, copy);
                }
                if class != Class::Run {
                    self.values[id] = [self.values[id][0]; MAX_COPIES];
                }
            }
        }
    }

    fn value(&mut self, id: ValueId, class: Class, copy: usize) -> Parts {
        let code = &self.strip.code;
        let ty = code.ty(id);
        let count = if class == Class::Run { part_count(ty) } else { 1 };
        let inputs: SmallVec<[Parts; 4]> =
            code.inst(id).uses().map(|value| self.values[value as usize][copy]).collect();
        if let Inst::Call { callee, args, guard } = code.inst(id) {
            let vectors = args.iter().zip(&inputs).flat_map(|(&arg, parts)| &parts[..part_count(code.ty(arg))]);
            let mut vectors: SmallVec<[Reg; 4]> = vectors.copied().collect();
            vectors.extend(guard.map(|guard| match inputs[args.len()] {
                [low, high] if low == high => low,
                both => self.emit(Action::Op(Prim::Or, code.ty(guard)), code.ty(guard), &both),
            }));
            let low = self.emit(Action::Call { callee: *callee, guarded: guard.is_some() }, ty, &vectors);
            let high = if ty.is_64() { self.register() } else { low };
            return [low, if class == Class::Run { high } else { low }];
        }
        self.parts(count, |this, part| {
            let at = this.offset(copy, part);
            match *code.inst(id) {
                Inst::Const(bits) => this.emit(Action::Const(bits), ty, &[]),
                Inst::Load { operand, .. } if this.variant.classes[operand as usize] == Class::Alternate => {
                    this.emit(Action::LoadAlternate { operand, at }, ty, &[])
                }
                Inst::Load { operand, format } if class == Class::Run => {
                    this.emit(Action::Load { operand, format, at }, ty, &[])
                }
                Inst::Load { operand, format } => this.emit(Action::Splat { operand, format }, ty, &[]),
                Inst::Gather { format, site, .. } if this.variant.contiguous[site as usize] => {
                    this.emit(Action::LoadVia { format, at }, ty, &inputs[0][..1])
                }
                Inst::Gather { format, .. } if ty.is_64() => this.emit(Action::Gather(format), ty, &[inputs[0][part]]),
                Inst::Gather { format, .. } => this.emit(Action::Gather(format), ty, &inputs[0]),
                Inst::Op(prim, ref args) => match code.ty(args[args.len() - 1]) {
                    from if from.bits() < ty.bits() => {
                        this.emit(Action::Widen { from, high: part == 1 }, ty, &inputs[0][..1])
                    }
                    from if from.bits() > ty.bits() => this.emit(Action::Narrow(from), ty, &inputs[0]),
                    from => this.op(prim, from, ty, inputs.iter().map(|parts| parts[part]).collect()),
                },
                Inst::Arg(_) | Inst::Call { .. } => unreachable!("a strip has no arguments, and calls are done above"),
            }
        })
    }

    fn op(&mut self, prim: Prim, from: Ty, ty: Ty, args: SmallVec<[Reg; 4]>) -> Reg {
        let prim = if prim == Prim::Rarely { Prim::Select } else { prim };
        if prim == Prim::Bitcast { args[0] } else { self.emit(Action::Op(prim, from), ty, &args) }
    }

    fn parts(&mut self, count: usize, mut make: impl FnMut(&mut Self, usize) -> Reg) -> Parts {
        let low = make(self, 0);
        [low, if count == 2 { make(self, 1) } else { low }]
    }

    /// The elements from `i` to one part of one copy.
    fn offset(&self, copy: usize, part: usize) -> u32 {
        copy as u32 * self.lanes + part as u32 * self.lanes / 2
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
}
