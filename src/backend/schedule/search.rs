//! The search for the first extreme. Each lane keeps its best key, and the turn of the loop that brought it.
//!
//! Counting turns, and not elements, lets a lane of 8 bits search a long run.

use super::{Copies, Scheduler};
use crate::backend::Order;
use crate::backend::body::{Search, Stored, fragment};
use crate::backend::steps::{Action, Reg, part_count};
use crate::base::tensor::DType;
use crate::ir::lane::{Fragment, Lane, Prim, Ty};

#[derive(Clone)]
pub(super) struct Searching<'a> {
    search: &'a Search,
    ty: Ty,
    best: Copies,
    found_at: Copies,
    /// The row, or the number along the run of the first copy's vector.
    turn: Reg,
}

impl Scheduler<'_> {
    pub(super) fn declare_searches(&mut self, copies: usize) {
        for search in &self.body.searches {
            let ty = self.body.code.ty(search.key.value);
            let (best, found_at) = (self.accumulators(ty, copies), self.accumulators(ty, copies));
            let turn = self.register();
            self.searches.push(Searching { search, ty, best, found_at, turn });
        }
    }

    pub(super) fn start_searches(&mut self, copies: usize) {
        for Searching { search, ty, best, found_at, turn } in self.searches.clone() {
            let zero = self.constant(Action::Const(0), ty.int());
            self.set_all(&best[..copies], ty, self.values[search.least as usize][0][0]);
            self.set_all(&found_at[..copies], ty.int(), zero);
            let start = self.emit(Action::Copy, ty.int(), &[zero]);
            self.assign(turn, start);
        }
    }

    fn function(&self, ty: Ty, body: impl for<'a> FnOnce(Lane<'a>, Lane<'a>) -> Lane<'a>) -> Fragment {
        fragment(self.target.features_at(self.variant.width.vector_bytes), ty, |a, b| (body(a, b), ())).0
    }

    pub(super) fn advance_searches(&mut self, copies: usize) {
        for Searching { search, ty, best, found_at, turn } in self.searches.clone() {
            let beats =
                self.function(
                    ty,
                    |key, best| if ty.is_float() { key.le(best).and_not(best.eq(best)) } else { best.lt(key) },
                );
            for (copy, part) in (0..copies).flat_map(|copy| (0..part_count(ty)).map(move |part| (copy, part))) {
                let key = self.values[search.key.value as usize][copy][part];
                let (best, found_at) = (best[copy][part], found_at[copy][part]);
                let is_better = self.splice(&beats, [key, best]);
                let kept = match ty {
                    Ty::I32 => self.op(Prim::Max, ty, &[best, key]),
                    _ => self.op(Prim::Select, ty, &[is_better, key, best]),
                };
                self.assign(best, kept);
                let kept = self.op(Prim::Select, ty.int(), &[is_better, turn, found_at]);
                self.assign(found_at, kept);
            }
            let vectors = if self.variant.order == Order::AlongRun { copies } else { 1 };
            let vectors = self.constant(Action::Const(vectors as u64), ty.int());
            let next = self.op(Prim::Add, ty.int(), &[turn, vectors]);
            self.assign(turn, next);
        }
    }

    /// Finds the best key of all lanes, then the first vector that had it, then the first lane of that.
    pub(super) fn store_row_places(&mut self, copies: usize) {
        for Searching { search, ty, best, found_at, .. } in self.searches.clone() {
            let (int, bytes) = (ty.int(), self.lane_bytes(ty));
            let greater = self.function(ty, |a, b| if ty.is_float() { a.maximum(b, DType::F32) } else { a.max(b) });
            let matches =
                self.function(ty, |key, peak| if ty.is_float() { key.eq(peak) | key.is_nan() } else { key.eq(peak) });
            let earlier = self.function(int, |a, b| a.min_unsigned(b));
            let vectors =
                Vec::from_iter((0..copies).flat_map(|copy| (0..part_count(ty)).map(move |part| (copy, part))));
            let fold = |this: &mut Self, combine: &Fragment, ty: Ty, all: Vec<Reg>| {
                let first = all[1..].iter().fold(all[0], |total, &next| this.splice(combine, [total, next]));
                this.fold_lanes(combine, first, ty, bytes)
            };
            let peak = fold(self, &greater, ty, vectors.iter().map(|&(copy, part)| best[copy][part]).collect());
            let never = self.constant(Action::Const(u64::MAX >> (64 - ty.bits())), int);
            let turns = Vec::from_iter(vectors.iter().map(|&(copy, part)| {
                let has_peak = self.splice(&matches, [best[copy][part], peak]);
                let ahead = self.constant(Action::Const(copy as u64), int);
                let turn = self.op(Prim::Add, int, &[found_at[copy][part], ahead]);
                self.op(Prim::Select, int, &[has_peak, turn, never])
            }));
            let turn = fold(self, &earlier, int, turns.clone());
            let count = self.lanes as usize / part_count(ty);
            let lanes = Vec::from_iter(vectors.iter().zip(turns).map(|(&(_, part), own)| {
                let numbers = (part * count..).take(count).flat_map(|lane| lane.to_le_bytes().into_iter().take(bytes));
                let (numbers, _) = self.table(numbers.collect(), int);
                let is_first = self.op(Prim::Eq, int, &[own, turn]);
                self.op(Prim::Select, int, &[is_first, numbers, never])
            }));
            let lane = fold(self, &earlier, int, lanes);
            self.store_lane(search.key.operand, 0, search.key.format, ty, peak, 0);
            self.store_lane(search.places, 0, search.key.format, int, turn, 0);
            self.store_lane(search.places, 8, search.key.format, int, lane, 0);
        }
    }

    pub(super) fn store_column_places(&mut self, copies: usize) {
        for Searching { search, ty, best, found_at, .. } in self.searches.clone() {
            self.store_dense(&search.key, ty, &best[..copies], false);
            self.store_dense(&Stored { operand: search.places, ..search.key }, ty.int(), &found_at[..copies], false);
        }
    }
}
