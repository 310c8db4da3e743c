//! Merges the partial results of a reduction's blocks, in a tree that depends only on their number.
//!
//! That makes a sum as accurate as a pairwise one, and the same whichever thread takes which branch.

use crate::ir::graph::Monoid;
use std::cmp::Reverse;
use std::ops::Range;

use super::merge::{self, Best};
use super::threads;
use super::walk::{Position, Walk, Worker};
use crate::backend::Order;
use crate::base::tensor::Address;
use crate::base::tensor::{DType, Plane, copy_plane};
use crate::passes::lower::Role;
use crate::runtime::plan::{Cursor, ROW, RUN};

/// The most branches that threads share out, for all blocks together.
pub(super) const MAX_BRANCHES: usize = 256;
/// The bytes between rows' keys, and between their places, as a strip stores them along the run.
const KEY_BYTES: usize = 8;
const PLACE_BYTES: usize = 16;

/// The nest's `level_bytes` of memory, holding the totals of one block. Only this module makes one.
#[derive(Clone, Copy)]
pub(super) struct Level(*mut u8);

impl Level {
    fn of(self, cursor: &Cursor) -> *mut u8 {
        self.0.wrapping_add(cursor.staging)
    }
}

fn halves(blocks: Range<usize>) -> [Range<usize>; 2] {
    let middle = blocks.start + blocks.len() / 2;
    [blocks.start..middle, middle..blocks.end]
}

/// The bytes between an operand's totals in a level.
fn spacing(cursor: &Cursor) -> usize {
    if cursor.port.role == Role::Locate { size_of::<Best>() } else { cursor.size() }
}

impl Walk<'_> {
    fn reductions(&self) -> impl Iterator<Item = &Cursor> {
        self.cursors.iter().filter(|cursor| cursor.port.role.reduces())
    }

    /// The address and the row stride at which the strip stores an operand's partial results.
    pub(super) fn partial_for_strip(&self, cursor: &Cursor, level: *mut u8) -> (*mut u8, isize) {
        let (skipped, stride) = match cursor.port.role {
            Role::Locate => (self.nest.most_totals() * size_of::<Best>(), KEY_BYTES),
            Role::Position => (0, PLACE_BYTES),
            _ => (0, cursor.size()),
        };
        (level.wrapping_add(cursor.staging + skipped), stride as isize)
    }

    /// The loop along which a block has several totals, and how many.
    fn totals(&self, position: &Position) -> (usize, usize) {
        let at = if self.nest.order == Order::AlongRun { ROW } else { RUN };
        let along = &self.nest.loops[at];
        (at, if along.is_reduced { 1 } else { along.length(position[at]) })
    }

    /// Reduces some of the blocks at the kept `position`, in this level of the worker's memory and those above.
    pub(super) fn reduce(
        &self,
        worker: &mut Worker,
        position: &mut Position,
        blocks: Range<usize>,
        level: usize,
    ) -> Level {
        assert!(level < self.nest.levels() && blocks.end <= self.nest.reduced_blocks);
        let totals = Level(worker.staging.0.wrapping_add(self.nest.partials + level * self.nest.level_bytes));
        match blocks.len() {
            0 => self.fill_identities(position, totals),
            1 => {
                self.seek(position, blocks.start, true);
                self.call(worker, position, Some(totals.0));
                self.read_searches(position, totals);
                // Rows that are themselves reduced.
                let mut left = if self.nest.order == Order::AlongRun && self.nest.loops[ROW].is_reduced {
                    self.shape(position)[ROW]
                } else {
                    1
                };
                while left > 1 {
                    let kept = left.div_ceil(2);
                    self.merge(totals, totals, kept, left - kept);
                    left = kept;
                }
            }
            _ => {
                let [first, second] = halves(blocks);
                self.reduce(worker, position, first, level);
                if self.is_decided(position, totals) {
                    return totals;
                }
                let others = self.reduce(worker, position, second, level + 1);
                self.merge(totals, others, 0, self.totals(position).1);
            }
        }
        totals
    }

    /// Whether later blocks can change nothing, as once `any` has found a true element.
    fn is_decided(&self, position: &Position, totals: Level) -> bool {
        let has_one_loop = || self.nest.loops.iter().filter(|own| own.is_reduced && own.extent > 1).count() == 1;
        let all = |cursor: &Cursor, is_final: &dyn Fn(*mut u8) -> bool| {
            (0..self.totals(position).1).all(|at| is_final(totals.of(cursor).wrapping_add(at * spacing(cursor))))
        };
        self.cursors.iter().all(|cursor| match cursor.port.role {
            Role::Reduce(monoid @ (Monoid::Max | Monoid::Min)) if cursor.port.dtype == DType::Bool => {
                // SAFETY: a level holds the block's totals, each of the cursor's type.
                all(cursor, &|total| (unsafe { total.read() } != 0) == (monoid == Monoid::Max))
            }
            Role::Locate => {
                // SAFETY: as above.
                let has_found = |best: *mut u8| unsafe { best.cast::<Best>().read() }.key == 1;
                cursor.finds_true && has_one_loop() && all(cursor, &has_found)
            }
            role => matches!(role, Role::Read | Role::Index | Role::Position),
        })
    }

    /// Runs a nest that has too few kept blocks for its threads, by sharing out the branches of each one's tree.
    pub(super) fn share_branches(&self, workers: &mut [Worker], results: Address) {
        let nest = self.nest;
        let depth = (MAX_BRANCHES / nest.kept_blocks).min(nest.reduced_blocks).min(16 * workers.len()).ilog2();
        let result = |task: usize| Level({ results }.0.wrapping_add(task * nest.level_bytes));
        threads::share(workers, nest.kept_blocks << depth, |worker, tasks| {
            self.start(worker);
            for task in tasks {
                let blocks = (0..depth)
                    .rev()
                    .fold(0..nest.reduced_blocks, |blocks, bit| halves(blocks)[task >> bit & 1].clone());
                let mut position = Position::default();
                self.seek(&mut position, task >> depth, false);
                let totals = self.reduce(worker, &mut position, blocks, 0);
                // SAFETY: the executor has a level for each of this many tasks, and each task goes to one thread.
                unsafe { std::ptr::copy_nonoverlapping(totals.0, result(task).0, nest.level_bytes) };
            }
        });
        let mut position = Position::default();
        for block in 0..nest.kept_blocks {
            self.seek(&mut position, block, false);
            let first = block << depth;
            for distance in (0..depth).map(|level| 1 << level) {
                for task in (first..first + (1 << depth)).step_by(2 * distance) {
                    self.merge(result(task), result(task + distance), 0, self.totals(&position).1);
                }
            }
            self.deliver(&position, result(first));
        }
    }

    /// Copies a block's totals to their outputs.
    pub(super) fn deliver(&self, position: &Position, totals: Level) {
        let (along, count) = self.totals(position);
        for cursor in self.reductions() {
            let index = if cursor.port.role == Role::Locate { std::mem::offset_of!(Best, index) } else { 0 };
            let from =
                Plane { data: totals.of(cursor).wrapping_add(index), row_stride: 0, stride: spacing(cursor) as isize };
            let to = Plane { data: self.corner(cursor, position), row_stride: 0, stride: cursor.strides[along] };
            // SAFETY: the plan has proved that the outputs' block is inside their buffers, and that a level holds it.
            unsafe {
                match cursor.port.role {
                    Role::Reduce(monoid) if self.nest.adds_to_outputs => (0..count).for_each(|at| {
                        merge::combine(monoid, cursor.port.dtype, to.at(0, at), from.at(0, at), 1);
                    }),
                    _ => copy_plane(cursor.size(), to, from, 1, count),
                }
            }
        }
    }

    fn fill_identities(&self, position: &Position, totals: Level) {
        for cursor in self.reductions() {
            let bits = if let Role::Reduce(monoid) = cursor.port.role {
                monoid.identity(cursor.port.dtype).to_bits()
            } else {
                0
            };
            let identity = u128::from(bits).to_le_bytes();
            for at in 0..self.totals(position).1 {
                // SAFETY: a level has room for the block's totals.
                unsafe { totals.of(cursor).add(at * spacing(cursor)).copy_from(identity.as_ptr(), spacing(cursor)) };
            }
        }
    }

    /// Merges `count` of the others' totals, from `first` on, into the first of `totals`.
    fn merge(&self, totals: Level, others: Level, first: usize, count: usize) {
        for cursor in self.reductions() {
            let (totals, others) = (totals.of(cursor), others.of(cursor).wrapping_add(first * spacing(cursor)));
            // SAFETY: both hold that many totals; in one level, `first` is at least `count`.
            unsafe {
                match cursor.port.role {
                    Role::Reduce(monoid) => merge::combine(monoid, cursor.port.dtype, totals, others, count),
                    _ => merge::each::<Best>(totals, others, count, Ord::max),
                }
            }
        }
    }

    /// Turns the keys and the places that a strip has stored for one block into [`Best`]s.
    fn read_searches(&self, position: &Position, totals: Level) {
        for pair in self.cursors.windows(2).filter(|pair| pair[1].port.role == Role::Locate) {
            match pair[1].key {
                DType::I8 => self.read_search::<i8, u8>(pair, position, totals, i64::from),
                DType::I16 => self.read_search::<i16, u16>(pair, position, totals, i64::from),
                DType::I32 => self.read_search::<i32, u32>(pair, position, totals, i64::from),
                DType::F32 => self.read_search::<f32, u32>(pair, position, totals, |key| merge::ordered(key.into())),
                DType::F64 => self.read_search::<f64, u64>(pair, position, totals, merge::ordered),
                _ => self.read_search::<i64, u64>(pair, position, totals, i64::from),
            }
        }
    }

    fn read_search<Key, Place: Into<u64>>(
        &self,
        pair: &[Cursor],
        position: &Position,
        totals: Level,
        order: impl Fn(Key) -> i64,
    ) {
        let (counter, shape, lanes) = (&pair[0], self.shape(position), self.nest.width.lanes());
        let [places, keys] = [0, 1].map(|at| self.partial_for_strip(&pair[at], totals.0).0);
        let (first, is_along_run) =
            (self.corner(counter, position).addr() as isize, self.nest.order == Order::AlongRun);
        let (across, along) = if is_along_run { (ROW, RUN) } else { (RUN, ROW) };
        for at in 0..shape[across] {
            // SAFETY: the strip has stored a key and a place of these types for each, and a level has room for a `Best`.
            unsafe {
                let place = |offset: usize| places.add(offset).cast::<Place>().read().into() as usize;
                let (key, place) = match is_along_run {
                    true => (
                        at * KEY_BYTES,
                        (place(at * PLACE_BYTES) * lanes).min(shape[RUN] - lanes) + place(at * PLACE_BYTES + 8),
                    ),
                    false => (at * size_of::<Key>(), place(at * size_of::<Place>())),
                };
                let index = first + at as isize * counter.strides[across] + place as isize * counter.strides[along];
                let best = Best { key: order(keys.add(key).cast::<Key>().read()), index: Reverse(index as i64) };
                totals.of(&pair[1]).cast::<Best>().add(at).write(best);
            }
        }
    }
}
