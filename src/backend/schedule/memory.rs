//! Loads and stores. Neither touches a byte before an operand's first element or after its last, and no store
//! touches one between them.

use smallvec::SmallVec;

use super::{Parts, Scheduler};
use crate::backend::body::Stored;
use crate::backend::steps::{Action, At, Reg, part_count};
use crate::backend::{Access, CACHE_LINE};
use crate::ir::lane::{Format, Inst, Prim, Ty};

/// Element `i + first` of an operand that takes `step` elements for each along the run.
fn element(operand: u32, format: Format, step: i32, first: u32) -> At {
    let stride = step * format.size() as i32;
    At { operand, stride, offset: stride * first as i32 }
}

impl Scheduler<'_> {
    /// The elements in one machine vector.
    fn count(&self, ty: Ty) -> usize {
        self.lanes as usize / part_count(ty)
    }

    /// One vector from element `i + first` on, or without that the row's one value.
    pub(super) fn load(&mut self, operand: u32, format: Format, ty: Ty, first: Option<u32>, offset: &[Reg]) -> Reg {
        match (first, self.variant.access(operand)) {
            (Some(first), Access::Step(step)) if step != 1 => self.load_spaced(operand, format, ty, step, first),
            _ => {
                let at = element(operand, format, first.is_some().into(), first.unwrap_or(0));
                self.emit(Action::Load { at, format, is_single: first.is_none() }, ty, offset)
            }
        }
    }

    /// Reads all that lies between the ends, in windows of which the last moves back, and picks the elements out.
    fn load_spaced(&mut self, operand: u32, format: Format, ty: Ty, step: i8, first: u32) -> Reg {
        let (count, size, vector_bytes) = (self.count(ty), format.size(), self.variant.width.vector_bytes);
        let spacing = usize::from(step.unsigned_abs()) * size;
        let span = (count - 1) * spacing + size;
        // AVX2 moves little across the halves of a vector, so each half loads its own elements where that spares a move.
        let halves = if vector_bytes == 32 && span >= 16 && step > 1 && format != Format::F16 && (size < 4 || step == 2)
        {
            2
        } else {
            1
        };
        let (in_half, window) = (count / halves, (vector_bytes / halves).min(1 << span.ilog2()));
        let half_span = (in_half - 1) * spacing + size;
        let start = |half: usize, index: usize| {
            (half * in_half * spacing + (index * window).min(half_span.saturating_sub(window))).min(span - window)
        };
        let lowest = element(operand, format, step.into(), first + if step < 0 { count as u32 - 1 } else { 0 });
        let windows: SmallVec<[Reg; 4]> = (0..half_span.div_ceil(window))
            .map(|index| {
                let at = At { offset: lowest.offset + start(0, index) as i32, ..lowest };
                let load = match halves {
                    1 => Action::LoadBytes { at, bytes: window as u32 },
                    _ => Action::LoadHalves { at, gap: (start(1, index) - start(0, index)) as i32 },
                };
                self.emit(load, Ty::I32, &[])
            })
            .collect();
        // A signed element goes to the top of its lane, from where a shift extends it.
        let lane_bytes = if format == Format::F16 { size } else { vector_bytes / count };
        let below = if matches!(format, Format::I8 | Format::I16) { lane_bytes - size } else { 0 };
        let picked = self.pick(&windows, count * lane_bytes, |byte| {
            let (lane, within) = (byte / lane_bytes, (byte % lane_bytes).checked_sub(below).filter(|&at| at < size)?);
            let from = if step < 0 { count - 1 - lane } else { lane } * spacing + within;
            let (half, index) = (lane / in_half, (from - lane / in_half * in_half * spacing) / window);
            Some((index, half * window + from - start(half, index)))
        });
        match format {
            Format::F16 => self.emit(Action::UnpackHalves, ty, &[picked]),
            _ if below > 0 => self.op(Prim::SarBy(8 * below as u8), ty, &[picked]),
            _ => picked,
        }
    }

    pub(super) fn gather(
        &mut self,
        table: Option<u32>,
        format: Format,
        [ty, from]: [Ty; 2],
        at: Parts,
        part: usize,
    ) -> Reg {
        match (ty.is_64(), from.is_64()) {
            (true, false) => {
                let places = self.emit(Action::Widen { from, high: part == 1 }, Ty::I64, &at[..1]);
                self.emit(Action::Gather { table, format, from: Ty::I64 }, ty, &[places])
            }
            (true, true) => self.emit(Action::Gather { table, format, from }, ty, &[at[part]]),
            (false, _) => self.emit(Action::Gather { table, format, from }, ty, &at[..part_count(from)]),
        }
    }

    /// Asks for the cache lines that one turn of the wide loop will need later.
    pub(super) fn prefetch(&mut self, copies: usize) {
        let (body, variant) = (self.body, self.variant);
        variant.ahead().for_each(|operand| self.mark(Action::Prefetch(At { operand, stride: 0, offset: 0 })));
        if self.variant.operands.iter().all(|&(_, distance)| distance == 0) {
            return;
        }
        let loads = body.code.values.iter().zip(&self.rates).filter_map(|((_, inst), rate)| match *inst {
            Inst::Load { operand, format } if rate.is_some() => Some((operand, format)),
            _ => None,
        });
        let stores = body.stores.iter().filter(|_| !self.variant.bypasses_cache).map(|to| (to.operand, to.format));
        for (operand, format) in loads.chain(stores).collect::<Vec<_>>() {
            let (Access::Step(step), distance @ 1..) = self.variant.operands[operand as usize] else { continue };
            let at = element(operand, format, step.into(), 0);
            for line in (0..copies * self.lanes as usize * at.stride.unsigned_abs() as usize).step_by(CACHE_LINE) {
                let offset = (distance as i32 + line as i32) * at.stride.signum();
                self.mark(Action::Prefetch(At { offset, ..at }));
            }
        }
    }

    /// An emitter may leave a loaded value in memory until it is used, and only a dense store can be over that memory.
    /// So those come last.
    pub(super) fn store_elements(&mut self, copies: usize, bypasses_cache: bool) {
        let (stores, variant) = (&self.body.stores, self.variant);
        for store in stores {
            match variant.access(store.operand) {
                Access::Step(-1) => self.store_spaced(&[*store], -1, copies),
                Access::Zipped { place: 0, count, .. } => {
                    let member = |place: u8| {
                        let wanted = Access::Zipped { leader: store.operand as u16, place, count };
                        *stores.iter().find(|store| variant.access(store.operand) == wanted).expect("a zip is whole")
                    };
                    self.store_spaced(&Vec::from_iter((0..count).map(member)), count.into(), copies);
                }
                _ => {}
            }
        }
        for store in stores.iter().filter(|store| variant.access(store.operand) == Access::Step(1)) {
            let values = self.values[store.value as usize];
            self.store_dense(store, self.body.code.ty(store.value), &values[..copies], bypasses_cache);
        }
    }

    /// Stores one vector of each value, of which only the `fresh` lanes change. All that is loaded is used before any store.
    pub(super) fn store_fresh(&mut self, fresh: Reg) {
        let body = self.body;
        let blended = Vec::from_iter(body.stores.iter().map(|store| {
            let ty = body.code.ty(store.value);
            self.parts(part_count(ty), |this, part| {
                let old = this.load(store.operand, store.format, ty, Some(part as u32 * this.lanes / 2), &[]);
                this.where_fresh(fresh, (ty, part), [this.values[store.value as usize][0][part], old])
            })
        }));
        for (store, parts) in body.stores.iter().zip(blended) {
            self.store_dense(store, body.code.ty(store.value), &[parts], false);
        }
    }

    pub(super) fn store_dense(&mut self, store: &Stored, ty: Ty, copies: &[Parts], bypasses_cache: bool) {
        let vectors: SmallVec<[Reg; 8]> = copies.iter().flat_map(|parts| &parts[..part_count(ty)]).copied().collect();
        let to_fill = (self.variant.width.lane_bytes / store.format.size()).max(1);
        // The head of a loop that bypasses the cache aligns only as many bytes as one vector's elements take.
        let fills = !self.variant.width.has_mask_registers() && !bypasses_cache && store.format != Format::F16;
        let mut first = 0;
        for together in vectors.chunks(if fills && vectors.len().is_multiple_of(to_fill) { to_fill } else { 1 }) {
            let (at, count) =
                (element(store.operand, store.format, 1, first), (self.count(ty) * together.len()) as u32);
            let packed = self.pack(store.format, ty, together);
            self.emit(Action::Store { at, bytes: count * store.format.size() as u32, bypasses_cache }, ty, &[packed]);
            first += count;
        }
    }

    pub(super) fn pack(&mut self, format: Format, ty: Ty, vectors: &[Reg]) -> Reg {
        if format.size() < self.variant.width.lane_bytes {
            self.emit(Action::Pack(format), ty, vectors)
        } else {
            vectors[0]
        }
    }

    /// Stores one value backwards, or several that interleave.
    fn store_spaced(&mut self, stores: &[Stored], step: i32, copies: usize) {
        let (Stored { operand, format, .. }, types) = (stores[0], |store: &Stored| self.body.code.ty(store.value));
        let ty = types(&stores[0]);
        let (count, size) = (self.count(ty), format.size());
        for (index, (copy, part)) in
            (0..copies).flat_map(|copy| (0..part_count(ty)).map(move |part| (copy, part))).enumerate()
        {
            let sources: SmallVec<[Reg; 4]> = stores
                .iter()
                .map(|store| self.pack(store.format, ty, &[self.values[store.value as usize][copy][part]]))
                .collect();
            let lowest = element(operand, format, step, (index * count + if step < 0 { count - 1 } else { 0 }) as u32);
            for start in (0..stores.len()).map(|piece| piece * count * size) {
                let piece = self.pick(&sources, count * size, |byte| {
                    let place = (start + byte) / size;
                    let lane = if step < 0 { count - 1 - place } else { place / stores.len() };
                    Some((place % stores.len(), lane * size + byte % size))
                });
                let at = At { offset: lowest.offset + start as i32, ..lowest };
                self.emit(Action::Store { at, bytes: (count * size) as u32, bypasses_cache: false }, ty, &[piece]);
            }
        }
    }
}
