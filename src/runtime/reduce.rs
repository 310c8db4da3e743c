//! Merges the partial results of a reduction's blocks, in a tree that depends only on their number.
//!
//! That makes a sum as accurate as a pairwise one, and the same whichever thread takes which branch.

use std::ops::Range;

use half::{bf16, f16};

use super::loops::{ROW, RUN};
use super::memory::Address;
use super::stream::Stream;
use super::threads;
use super::walk::{Position, Walk, Worker};
use crate::backend::Order;
use crate::graph::Monoid;
use crate::lower::Role;
use crate::tensor::{DType, Plane, copy_plane};

/// The most branches that threads share out, for all tiles together.
pub(super) const MAX_BRANCHES: usize = 256;

fn halves(blocks: Range<usize>) -> [Range<usize>; 2] {
    let middle = blocks.start + blocks.len() / 2;
    [blocks.start..middle, middle..blocks.end]
}

impl Walk<'_> {
    fn reductions(&self) -> impl Iterator<Item = (&Stream, Monoid)> {
        self.streams
            .iter()
            .filter_map(|stream| if let Role::Reduce(monoid) = stream.role { Some((stream, monoid)) } else { None })
    }

    pub fn partial_stride(&self, stream: &Stream) -> isize {
        match (self.nest.order, stream.role) {
            (Order::DownRows, _) => 0,
            (_, Role::Reduce(Monoid::First)) => size_of::<i32>() as isize,
            _ => stream.size() as isize,
        }
    }

    /// The axis along which a tile has several totals, and how many.
    fn totals(&self, position: &Position) -> (usize, usize) {
        let axis = if self.nest.order == Order::AlongRun { ROW } else { RUN };
        let along = &self.nest.axes()[axis];
        (axis, if along.reduced { 1 } else { along.length(position[axis]) })
    }

    /// Reduces some blocks of the tile at `position`, and says where in the worker's scratch the totals are.
    ///
    /// # Safety
    /// See [`Walk`].
    pub unsafe fn reduce(
        &self,
        worker: &mut Worker,
        position: &mut Position,
        blocks: Range<usize>,
        level: usize,
    ) -> *mut u8 {
        let totals = worker.scratch.start().wrapping_add(self.nest.partials + level * self.nest.level_bytes);
        // SAFETY: passed on from the caller; the scratch has a level for each halving.
        unsafe {
            match blocks.len() {
                0 => self.fill_identity(position, totals),
                1 => {
                    self.seek(position, blocks.start, true);
                    self.call(worker, position, Some(totals));
                    self.widen_positions(position, totals);
                    if self.nest.order == Order::AlongRun && self.nest.axes()[ROW].reduced {
                        self.fold_rows(self.shape(position)[ROW], totals);
                    }
                }
                _ => {
                    let [first, second] = halves(blocks);
                    self.reduce(worker, position, first, level);
                    let others = self.reduce(worker, position, second, level + 1);
                    self.merge(position, totals, others);
                }
            }
        }
        totals
    }

    /// Runs a nest that has too few tiles for its threads, by sharing out the branches of each tile's tree.
    ///
    /// # Safety
    /// See [`Walk`]. `results` must have room for [`MAX_BRANCHES`] levels, and the nest have no more tiles than that.
    pub unsafe fn share_blocks(&self, workers: &mut [Worker], results: Address) {
        let nest = self.nest;
        let depth = (MAX_BRANCHES / nest.tiles).min(nest.blocks).min(16 * workers.len()).ilog2();
        let result = |task: usize| { results }.0.wrapping_add(task * nest.level_bytes);
        threads::share(workers, nest.tiles << depth, |worker, tasks| {
            self.start(worker);
            for task in tasks {
                let blocks =
                    (0..depth).rev().fold(0..nest.blocks, |blocks, bit| halves(blocks)[task >> bit & 1].clone());
                let mut position = Position::default();
                self.seek(&mut position, task >> depth, false);
                // SAFETY: passed on from the caller; each task has its own result.
                unsafe {
                    std::ptr::copy_nonoverlapping(
                        self.reduce(worker, &mut position, blocks, 0),
                        result(task),
                        nest.level_bytes,
                    )
                };
            }
        });
        let mut position = Position::default();
        for tile in 0..nest.tiles {
            self.seek(&mut position, tile, false);
            let first = tile << depth;
            // SAFETY: every result has been written, and the threads are done.
            unsafe {
                for distance in (0..depth).map(|level| 1 << level) {
                    (first..first + (1 << depth))
                        .step_by(2 * distance)
                        .for_each(|task| self.merge(&position, result(task), result(task + distance)));
                }
                self.deliver(&position, result(first));
            }
        }
    }

    /// Copies a tile's totals to their outputs.
    ///
    /// # Safety
    /// See [`Walk`]. `totals` must come from [`Walk::reduce`] at this position.
    pub unsafe fn deliver(&self, position: &Position, totals: *mut u8) {
        let (axis, count) = self.totals(position);
        for (stream, _) in self.reductions() {
            let from =
                Plane { data: totals.wrapping_add(stream.scratch), row_stride: 0, stride: stream.size() as isize };
            let to = Plane { data: self.corner(stream, position), row_stride: 0, stride: stream.strides[axis] };
            // SAFETY: passed on from the caller.
            unsafe { copy_plane(stream.size(), to, from, 1, count) };
        }
    }

    unsafe fn fill_identity(&self, position: &Position, totals: *mut u8) {
        for (stream, monoid) in self.reductions() {
            let identity = monoid.identity(stream.dtype).to_bits().to_le_bytes();
            for at in 0..self.totals(position).1 {
                // SAFETY: a level has room for the tile's totals.
                unsafe { totals.add(stream.scratch + at * stream.size()).copy_from(identity.as_ptr(), stream.size()) };
            }
        }
    }

    unsafe fn merge(&self, position: &Position, totals: *mut u8, others: *mut u8) {
        for (stream, monoid) in self.reductions() {
            // SAFETY: both levels hold this tile's totals.
            unsafe {
                combine(
                    monoid,
                    stream.dtype,
                    totals.add(stream.scratch),
                    others.add(stream.scratch),
                    self.totals(position).1,
                )
            };
        }
    }

    /// Turns the places that a strip has found within its tile into indices.
    unsafe fn widen_positions(&self, position: &Position, totals: *mut u8) {
        for pair in self.streams.windows(2).filter(|pair| pair[0].role == Role::Position) {
            let (counter, found) = (&pair[0], totals.wrapping_add(pair[1].scratch));
            let (across, along) = if self.nest.order == Order::AlongRun { (ROW, RUN) } else { (RUN, ROW) };
            let first = self.corner(counter, position).addr() as isize;
            // Backwards, since each index takes the room of two places.
            for at in (0..self.shape(position)[across]).rev() {
                // SAFETY: the strip has written an `i32` for each, and a level has room for as many `i64`s.
                unsafe {
                    let index = match found.cast::<i32>().add(at).read() {
                        i32::MAX => i64::MAX,
                        place => {
                            (first + at as isize * counter.strides[across] + place as isize * counter.strides[along])
                                as i64
                        }
                    };
                    found.cast::<i64>().add(at).write(index);
                }
            }
        }
    }

    /// Merges the totals of rows that are themselves reduced.
    unsafe fn fold_rows(&self, rows: usize, totals: *mut u8) {
        for (stream, monoid) in self.reductions() {
            let (totals, mut left) = (totals.wrapping_add(stream.scratch), rows);
            while left > 1 {
                let kept = left.div_ceil(2);
                // SAFETY: the strip has written a total for each row, and the two halves are apart.
                unsafe { combine(monoid, stream.dtype, totals, totals.add(kept * stream.size()), left - kept) };
                left = kept;
            }
        }
    }
}

/// # Safety
/// Both addresses must hold `count` elements of `dtype`, and not overlap.
unsafe fn combine(monoid: Monoid, dtype: DType, totals: *mut u8, others: *const u8, count: usize) {
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    unsafe fn with_avx2(monoid: Monoid, dtype: DType, totals: *mut u8, others: *const u8, count: usize) {
        // SAFETY: passed on from the caller.
        unsafe { combine_typed(monoid, dtype, totals, others, count) }
    }
    // SAFETY: passed on from the caller; and the CPU is asked before AVX2 is used.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if std::arch::is_x86_feature_detected!("avx2") {
            return with_avx2(monoid, dtype, totals, others, count);
        }
        combine_typed(monoid, dtype, totals, others, count);
    }
}

#[inline(always)]
unsafe fn combine_typed(monoid: Monoid, dtype: DType, totals: *mut u8, others: *const u8, count: usize) {
    #[inline(always)]
    fn each<T: Copy>(totals: &mut [T], others: &[T], merge: impl Fn(T, T) -> T) {
        totals.iter_mut().zip(others).for_each(|(total, &other)| *total = merge(*total, other));
    }
    macro_rules! typed {
        ($type:ty, $add:ident, $multiply:ident) => {{
            // SAFETY: passed on from the caller.
            let (totals, others) = unsafe {
                (
                    std::slice::from_raw_parts_mut(totals.cast::<$type>(), count),
                    std::slice::from_raw_parts(others.cast(), count),
                )
            };
            let is_nan = |value: $type| value.partial_cmp(&value).is_none();
            match monoid {
                Monoid::Sum => each(totals, others, <$type>::$add),
                Monoid::Product => each(totals, others, <$type>::$multiply),
                Monoid::Max => each(totals, others, |a, b| if (a > b) | is_nan(a) { a } else { b }),
                Monoid::Min | Monoid::First => each(totals, others, |a, b| if (a < b) | is_nan(a) { a } else { b }),
            }
        }};
    }
    use std::ops::{Add, Mul};
    match dtype {
        DType::Bool | DType::U8 => typed!(u8, wrapping_add, wrapping_mul),
        DType::U16 => typed!(u16, wrapping_add, wrapping_mul),
        DType::U32 => typed!(u32, wrapping_add, wrapping_mul),
        DType::U64 => typed!(u64, wrapping_add, wrapping_mul),
        DType::I8 => typed!(i8, wrapping_add, wrapping_mul),
        DType::I16 => typed!(i16, wrapping_add, wrapping_mul),
        DType::I32 => typed!(i32, wrapping_add, wrapping_mul),
        DType::I64 => typed!(i64, wrapping_add, wrapping_mul),
        DType::F16 => typed!(f16, add, mul),
        DType::BF16 => typed!(bf16, add, mul),
        DType::F32 => typed!(f32, add, mul),
        DType::F64 => typed!(f64, add, mul),
    }
}
