//! The accumulators of sums, products and extremes, and how their lanes become one total.

use smallvec::SmallVec;

use super::{Copies, Parts, Scheduler};
use crate::backend::body::Total;
use crate::backend::steps::{Action, At, Reg, part_count};
use crate::ir::lane::{Format, Fragment, Prim, Ty};

pub(super) type Accumulating<'a> = (&'a Total, Ty, Copies);

impl Scheduler<'_> {
    pub(super) fn declare_totals(&mut self, copies: usize) {
        for total in &self.body.totals {
            let ty = self.body.code.ty(total.to.value);
            let accumulators = self.accumulators(ty, copies);
            self.totals.push((total, ty, accumulators));
        }
    }

    pub(super) fn start_totals(&mut self, copies: usize) {
        for (total, ty, accumulators) in self.totals.clone() {
            self.set_all(&accumulators[..copies], ty, self.values[total.identity as usize][0][0]);
        }
    }

    /// With `overlaps`, the mask of the lanes that count, if some total or store minds.
    pub(super) fn fresh_lanes(&mut self, overlaps: bool) -> Option<Reg> {
        let minds = self.variant.keeps_stored || self.totals.iter().any(|(total, ..)| !total.is_idempotent);
        (overlaps && minds).then(|| self.emit(Action::Fresh, Ty::M32, &[]))
    }

    /// One part of a value, with the total's identity in the lanes that are not `fresh`.
    fn counted(&mut self, (total, ty): (&Total, Ty), value: Reg, part: usize, fresh: Option<Reg>) -> Reg {
        let Some(fresh) = fresh.filter(|_| !total.is_idempotent) else { return value };
        self.where_fresh(fresh, (ty, part), [value, self.values[total.identity as usize][0][0]])
    }

    /// One part of a value in the lanes that are `fresh`, and of another in the rest.
    pub(super) fn where_fresh(&mut self, fresh: Reg, (ty, part): (Ty, usize), [value, other]: [Reg; 2]) -> Reg {
        let mask = match ty.is_64() {
            true => self.emit(Action::Widen { from: Ty::M32, high: part == 1 }, Ty::M64, &[fresh]),
            false => fresh,
        };
        self.op(Prim::Select, ty, &[mask, value, other])
    }

    pub(super) fn add_to_total(&mut self, at: usize, copies: usize, fresh: Option<Reg>) {
        let (total, ty, accumulators) = self.totals[at];
        for (copy, part) in (0..copies).flat_map(|copy| (0..part_count(ty)).map(move |part| (copy, part))) {
            let mut term = |value: u32| self.counted((total, ty), self.values[value as usize][copy][part], part, fresh);
            let (value, factor, sum) = (term(total.to.value), total.factor.map(term), accumulators[copy][part]);
            let combined = match factor {
                Some(factor) => self.op(Prim::Fma, ty, &[value, factor, sum]),
                None => self.splice(&total.combine, [sum, value]),
            };
            self.assign(sum, combined);
        }
    }

    /// Adds what each total's operand holds to its accumulators. Lanes that are seen again have had their terms.
    pub(super) fn add_stored_totals(&mut self, copies: usize, overlaps: bool) {
        let fresh = self.fresh_lanes(overlaps);
        for (total, ty, accumulators) in self.totals.clone() {
            for (copy, part) in (0..copies).flat_map(|copy| (0..part_count(ty)).map(move |part| (copy, part))) {
                let first = (2 * copy + part) as u32 * self.lanes / 2;
                let terms = self.counted((total, ty), accumulators[copy][part], part, fresh);
                let stored = self.load(total.to.operand, total.to.format, ty, Some(first), &[]);
                let combined = self.splice(&total.combine, [terms, stored]);
                self.assign(accumulators[copy][part], combined);
            }
        }
    }

    /// Adds the copies' accumulators, in pairs, to the first's.
    pub(super) fn merge_copies(&mut self, copies: usize) {
        for (total, ty, accumulators) in self.totals.clone() {
            for half in (0..copies.ilog2()).rev().map(|level| 1 << level) {
                for (copy, part) in (0..half).flat_map(|copy| (0..part_count(ty)).map(move |part| (copy, part))) {
                    let sum = accumulators[copy][part];
                    let combined = self.splice(&total.combine, [sum, accumulators[copy + half][part]]);
                    self.assign(sum, combined);
                }
            }
        }
    }

    /// Totals that are alike share the work: as many as there are lanes in a block of 16 bytes end up side by side.
    pub(super) fn store_row_totals(&mut self) {
        let all = self.totals.clone();
        let is_alike =
            |a: &Accumulating<'_>, b: &Accumulating<'_>| (&a.0.combine, &a.0.finish) == (&b.0.combine, &b.0.finish);
        for alike in all.chunk_by(is_alike) {
            let (Total { combine, finish, .. }, ty, _) = alike[0];
            let lane_bytes = self.lane_bytes(ty);
            for together in alike.chunks(if lane_bytes >= 4 { 16 / lane_bytes } else { 1 }) {
                let mut vectors: SmallVec<[Reg; 4]> = together
                    .iter()
                    .map(|&(.., accumulators)| match accumulators[0] {
                        [low, high] if low == high => low,
                        both => self.splice(combine, both),
                    })
                    .collect();
                let mut folded = lane_bytes;
                if vectors.len() > 1 {
                    while folded < 16 {
                        vectors = vectors.chunks(2).map(|pair| self.fold_pair(combine, pair, lane_bytes)).collect();
                        folded *= 2;
                    }
                }
                let totals = self.fold_lanes(combine, vectors[0], ty, folded);
                let (totals, ty) = (self.splice(finish, [totals; 2]), finish.code.ty(finish.result));
                for (lane, (total, ..)) in together.iter().enumerate() {
                    self.store_lane(total.to.operand, 0, total.to.format, ty, totals, lane);
                }
            }
        }
    }

    /// Combines neighbouring lanes. Each block then has the first vector's results, followed by the second's.
    fn fold_pair(&mut self, combine: &Fragment, pair: &[Reg], lane_bytes: usize) -> Reg {
        let (words, per_lane) = (self.variant.width.vector_bytes / 4, lane_bytes / 4);
        let halves = [0, per_lane].map(|odd| {
            let place = |word: usize| {
                let (block, source, within) = (word / 4 * 4, word % 4 / 2, word % 2);
                (source * words + block + odd + within * 2 / per_lane) as u8
            };
            self.permute([pair[0], pair[pair.len() - 1]], (0..words).map(place))
        });
        self.splice(combine, halves)
    }

    /// Combines the lanes that are a multiple of `bytes` apart, and leaves the result in each of them.
    pub(super) fn fold_lanes(&mut self, combine: &Fragment, mut vector: Reg, ty: Ty, bytes: usize) -> Reg {
        let width = self.variant.width.vector_bytes;
        for distance in (bytes.ilog2()..width.ilog2()).rev().map(|level| 1u32 << level) {
            let swapped = match distance {
                4.. => self.emit(Action::Swap(distance), ty, &[vector]),
                _ => self.shuffle_bytes(vector, (0..width as u8).map(|byte| (byte % 16) ^ distance as u8)),
            };
            vector = self.splice(combine, [vector, swapped]);
        }
        vector
    }

    pub(super) fn lane_bytes(&self, ty: Ty) -> usize {
        if ty.is_64() { 8 } else { self.variant.width.lane_bytes }
    }

    /// Stores one of the first lanes, `offset` bytes into an operand's row.
    pub(super) fn store_lane(&mut self, operand: u32, offset: i32, format: Format, ty: Ty, vector: Reg, lane: usize) {
        let is_converted = format == Format::F16;
        let vector = if is_converted { self.pack(format, ty, &[vector]) } else { vector };
        let lane = if is_converted { lane } else { lane * self.lane_bytes(ty) / format.size() };
        let at = At { operand, stride: 0, offset };
        self.emit(Action::StoreLane { at, bytes: format.size() as u32, lane: lane as u8 }, ty, &[vector]);
    }

    pub(super) fn store_column_totals(&mut self, copies: usize) {
        for (total, _, accumulators) in self.totals.clone() {
            let ty = total.finish.code.ty(total.finish.result);
            let finish =
                |parts: &Parts| self.parts(part_count(ty), |this, part| this.splice(&total.finish, [parts[part]; 2]));
            let values: Vec<Parts> = accumulators[..copies].iter().map(finish).collect();
            self.store_dense(&total.to, ty, &values, false);
        }
    }
}
