//! Takes short loops out of a nest, by giving it a member for each of their indices.
//!
//! The members run as one strip. So a pixel's channels are read and written together, a pooling window is reduced in
//! registers, and short rows share their loop and the adding up of their lanes.

use super::model::{Cursor, Loop, Loops, Nest, Plan};
use crate::backend::{Order, Target, Width};
use crate::passes::lower::{Role, Strip};

/// The longest loop that is taken out whole. Elements this far apart can still be picked out of vectors.
pub(super) const MAX_SHORT: usize = 4;
const WIDEST_WINDOW: usize = 7;
/// Bounds on the members together, which keep the time to plan and compile them short.
const MAX_COST: usize = 512;
const MAX_OPERANDS: usize = 96;
/// Reduced rows up to this length go several at a time.
const SHORT_ROW: usize = 64;
const ROWS_AT_ONCE: usize = 4;

/// A nest under construction. Its cursors, one for each port of each member, and its members are the plan's last.
pub(super) struct Draft<'a> {
    pub loops: Loops,
    pub plan: &'a mut Plan,
    pub strips: &'a [Strip],
    pub first_cursor: usize,
    pub first_member: usize,
}

impl Draft<'_> {
    fn cursors(&self) -> &[Cursor] {
        &self.plan.cursors[self.first_cursor..]
    }

    fn has_room(&self, times: usize) -> bool {
        let cost: usize = self.plan.members[self.first_member..].iter().map(|&strip| self.strips[strip].cost).sum();
        cost * times <= MAX_COST && self.cursors().len() * times <= MAX_OPERANDS
    }

    /// If the nest should first be cut in two, gives the axis and the length of the second part.
    pub fn unroll(
        &mut self,
        target: &Target,
        adds_to_outputs: bool,
        is_tiled: impl Fn(usize) -> bool,
    ) -> Option<(usize, usize)> {
        let least_run = target.widths(4)[2].lanes();
        let has_run = self.loops.iter().any(|own| own.extent >= least_run.max(MAX_SHORT + 1));
        if self.loops.len() < 2 || !has_run || self.loops.iter().any(|own| own.extent == 0) {
            return None;
        }
        if self.cursors().iter().any(|cursor| cursor.port.role == Role::Locate) {
            return None;
        }
        // Taking out more than one kept loop would only multiply the outputs.
        let mut has_spread = self.plan.members.len() > self.first_member + 1;
        let mut at = 0;
        while let Some(&own) = self.loops.get(at) {
            // A wide window keeps one of its axes as a loop.
            let is_window = own.is_reduced && self.loops[at + 1..].iter().any(|other| other.is_reduced);
            let is_wanted = own.extent <= if is_window { WIDEST_WINDOW } else { MAX_SHORT }
                && if own.is_reduced { !adds_to_outputs } else { !has_spread && self.is_interleaved(at) };
            if is_wanted && self.has_room(own.extent) {
                self.repeat(at, own.extent, 1);
                self.loops.remove(at);
                has_spread |= !own.is_reduced;
            } else {
                at += 1;
            }
        }
        let [run, rows, ..] = self.loops[..] else { return None };
        let has_short_rows = run.is_reduced && !rows.is_reduced && (2 * least_run..=SHORT_ROW).contains(&run.extent);
        if has_spread || !has_short_rows || rows.extent < 2 * ROWS_AT_ONCE || !self.has_room(ROWS_AT_ONCE) {
            return None;
        }
        let (axis, rest) = (usize::from(rows.axis), rows.extent % ROWS_AT_ONCE);
        if rest > 0 {
            return (!rows.is_merged && !is_tiled(axis)).then_some((axis, rest));
        }
        self.take_rows(1, ROWS_AT_ONCE);
        None
    }

    /// Makes a loop step by `count`, which divides it, with a member for each index between.
    pub fn take_rows(&mut self, at: usize, count: usize) {
        self.repeat(at, count, 1);
        self.loops[at].extent /= count;
        let (axis, cursors) = (usize::from(self.loops[at].axis), self.plan.cursors[self.first_cursor..].iter_mut());
        cursors.for_each(|cursor| cursor.strides[axis] = cursor.strides[axis].wrapping_mul(count as isize));
    }

    /// Cuts a loop down to `length`, with members for its start and for its end, which overlap to cover it.
    pub fn take_overlapping(&mut self, at: usize, length: usize) {
        self.repeat(at, 2, self.loops[at].extent - length);
        self.loops[at].extent = length;
    }

    /// Whether some operand steps less along a short loop than along a long one, and not just as a dense array would.
    fn is_interleaved(&self, at: usize) -> bool {
        let (short, in_memory) =
            (self.loops[at], || self.cursors().iter().filter(|cursor| !cursor.port.role.is_counted()));
        let axis = usize::from(short.axis);
        let Some(long) = self.loops.iter().find(|own| own.extent > MAX_SHORT).map(|own| usize::from(own.axis)) else {
            return false;
        };
        let is_inside =
            |cursor: &Cursor| (1..cursor.strides[long].unsigned_abs()).contains(&cursor.strides[axis].unsigned_abs());
        let folds = at == 0 && self.cursors().iter().all(|cursor| super::loops::folds_freely(cursor, short, long));
        in_memory().any(is_inside) && !folds
    }

    /// Repeats the members for `times` indices of a loop, `step` apart.
    fn repeat(&mut self, at: usize, times: usize, step: usize) {
        let (axis, plan) = (usize::from(self.loops[at].axis), &mut *self.plan);
        let (cursors, members) = (self.first_cursor..plan.cursors.len(), self.first_member..plan.members.len());
        for index in 1..times {
            plan.members.extend_from_within(members.clone());
            plan.cursors.extend_from_within(cursors.clone());
            for cursor in plan.cursors.iter_mut().rev().take(cursors.len()) {
                cursor.offset = cursor.offset.wrapping_add(cursor.strides[axis].wrapping_mul((index * step) as isize));
            }
        }
    }

    /// Merges the cursors that are alike, so that what the members compute from them is computed once.
    pub fn into_nest(self) -> Nest {
        let Draft { loops, plan, first_cursor, first_member, .. } = self;
        let (first_wire, count) = (plan.wiring.len(), plan.cursors.len() - first_cursor);
        if plan.members.len() == first_member + 1 {
            plan.wiring.extend(0..count as u32);
        } else {
            let (cursors, mut distinct) = (&mut plan.cursors[first_cursor..], 0);
            for at in 0..count {
                let known = cursors[..distinct].iter().position(|known| is_same(known, &cursors[at], &loops));
                plan.wiring.push(known.unwrap_or(distinct) as u32);
                if known.is_none() {
                    cursors[distinct] = cursors[at];
                    distinct += 1;
                }
            }
            plan.cursors.truncate(first_cursor + distinct);
        }
        Nest {
            loops,
            moving: Default::default(),
            order: Order::Elementwise,
            width: Width::default(),
            is_folded: false,
            kept_blocks: 1,
            reduced_blocks: 1,
            longest_run: 0,
            may_stretch: false,
            has_partials: false,
            adds_to_outputs: false,
            partials: 0,
            level_bytes: 0,
            work: 0,
            bypasses_cache: false,
            product: None,
            tile_copies: 0,
            is_streamed: false,
            cursors: first_cursor..plan.cursors.len(),
            members: first_member..plan.members.len(),
            wiring: first_wire..plan.wiring.len(),
        }
    }
}

/// A gather's source is never shared, since how it is reached depends on the gather's index.
fn is_same(a: &Cursor, b: &Cursor, loops: &[Loop]) -> bool {
    (a.offset, a.base, a.port, a.shared) == (b.offset, b.base, b.port, b.shared)
        && a.port.role != Role::Gathered
        && loops.iter().all(|own| a.strides[usize::from(own.axis)] == b.strides[usize::from(own.axis)])
}
