//! Walks the blocks of a nest, and calls its strip on each.

use std::ops::Range;

use super::reduce::MAX_BRANCHES;
use super::symbols::Status;
use super::threads;
use crate::backend::{Access, HEADER_VALUES};
use crate::base::tensor::Address;
use crate::base::tensor::RawView;
use crate::cinn::value::PodValue;
use crate::passes::lower::Role;
use crate::runtime::library::Entries;
use crate::runtime::plan::{Base, CheckedPlan, Cursor, LOOPS, Located, Nest, Plan, ROW, RUN};

/// A smaller call may have more operands than a larger one did. With this many to start from, it allocates nothing.
const SPARE_OPERANDS: usize = 16;

/// One thread's memory.
#[derive(Default)]
pub(super) struct Worker {
    pub args: Vec<PodValue>,
    /// For each operand, the block that its staging memory holds.
    pub staged: Vec<(Address, [usize; 2])>,
    pub tile: Address,
    pub staging: Address,
}

impl Worker {
    pub fn equip(&mut self, plan: &Plan) {
        let operands =
            plan.nests.iter().map(|nest| nest.cursors.len()).fold(SPARE_OPERANDS.max(self.staged.len()), usize::max);
        self.args.resize(HEADER_VALUES + 2 * operands, PodValue::from_i64(0));
        self.staged.resize(operands, (Address::NULL, [0, 0]));
    }
}

/// The addresses that a [`Base`] stands for.
#[derive(Clone, Copy)]
pub(super) struct Bases<'a> {
    pub table: &'a [Address],
    pub status: &'a Status,
    pub tile: Address,
}

impl Bases<'_> {
    #[inline]
    pub fn of(&self, base: Base) -> *mut u8 {
        if let Base::Table(entry) = base { self.table[entry].0 } else { self.outside_table(base) }
    }

    /// Apart from `of`, since a jump table for all four is mispredicted on many virtual machines.
    #[inline(never)]
    fn outside_table(&self, base: Base) -> *mut u8 {
        match base {
            Base::Tile => self.tile.0,
            Base::Status => std::ptr::from_ref(self.status).cast_mut().cast(),
            Base::Table(_) | Base::Zero => std::ptr::null_mut(),
        }
    }

    /// An empty view may be anywhere in the plan, and is given an address that is fit for a slice.
    pub fn view(&self, located: &Located) -> RawView {
        let data = match located.layout.count() {
            0 => std::ptr::dangling_mut::<u64>().cast(),
            _ => self.of(located.base).wrapping_offset(located.offset),
        };
        RawView { dtype: located.dtype, data, layout: located.layout }
    }
}

/// A nest of a checked plan, at one tile of its group.
pub(super) struct Walk<'a> {
    pub nest: &'a Nest,
    pub cursors: &'a [Cursor],
    entries: Entries,
    bases: Bases<'a>,
    /// Where the group's tile starts along each shared axis that is cut.
    origin: &'a [(usize, usize)],
}

/// A block's place along each of the nest's loops, counted in blocks.
pub(super) type Position = [usize; LOOPS];

impl<'a> Walk<'a> {
    /// # Safety
    /// `entries` must be the nest's, `bases` the memory that the plan was proved for, and `origin` that of a tile of
    /// the nest's shape on which no other walk is under way. Any worker that it is given must be equipped for the plan.
    pub unsafe fn new(
        plan: &'a CheckedPlan,
        nest: usize,
        entries: Entries,
        bases: Bases<'a>,
        origin: &'a [(usize, usize)],
    ) -> Self {
        let nest = &plan.nests[nest];
        Walk { nest, cursors: plan.cursors(nest), entries, bases, origin }
    }

    /// Runs all of the nest, on as many threads as there are workers.
    pub fn share(&self, workers: &mut [Worker], branches: Address) {
        let nest = self.nest;
        if workers.len() > 1 && nest.reduced_blocks > 1 && nest.kept_blocks < (4 * workers.len()).min(MAX_BRANCHES) {
            self.share_branches(workers, branches);
        } else {
            threads::share(workers, nest.kept_blocks, |worker, blocks| self.blocks(worker, blocks));
        }
    }

    /// Sets the kept or the reduced loops of `position` from a block's number among those.
    #[inline]
    pub fn seek(&self, position: &mut Position, mut index: usize, is_reduced: bool) {
        for at in self.nest.moving[usize::from(is_reduced)].iter() {
            let blocks = self.nest.loops[at].blocks;
            (position[at], index) = if index < blocks { (index, 0) } else { (index % blocks, index / blocks) };
        }
    }

    /// The address of an operand's first element in a block.
    #[inline(always)]
    pub fn corner(&self, cursor: &Cursor, position: &Position) -> *mut u8 {
        let mut offset = cursor.offset;
        for &(shared, start) in self.origin {
            offset = offset.wrapping_add(cursor.shared[shared].wrapping_mul(start as isize));
        }
        for at in self.nest.moving[0].union(self.nest.moving[1]).iter() {
            offset = offset
                .wrapping_add(cursor.strides[at].wrapping_mul((position[at] * self.nest.loops[at].block) as isize));
        }
        self.bases.of(cursor.base).wrapping_offset(offset)
    }

    /// The columns and rows of a block.
    #[inline]
    pub fn shape(&self, position: &Position) -> [usize; 2] {
        [RUN, ROW].map(|at| self.nest.loops[at].length(position[at]))
    }

    /// Forgets what is staged, since another nest has used the memory.
    #[inline]
    pub fn start(&self, worker: &mut Worker) {
        if self.nest.partials > 0 {
            worker.staged[..self.cursors.len()].iter_mut().for_each(|(_, shape)| *shape = [0, 0]);
        }
    }

    /// Runs these of the blocks along the kept loops, each with all its blocks along the reduced ones.
    pub fn blocks(&self, worker: &mut Worker, blocks: Range<usize>) {
        self.start(worker);
        let mut position = Position::default();
        let (nest, mut blocks) = (self.nest, blocks.start..blocks.end.min(self.nest.kept_blocks));
        let is_plain = nest.partials == 0 && self.entries.past_cache.is_none();
        let outer = nest.moving[0].iter().next().filter(|&at| at > ROW && is_plain);
        while let Some(block) = blocks.next() {
            self.seek(&mut position, block, false);
            if nest.has_partials {
                let totals = self.reduce(worker, &mut position, 0..nest.reduced_blocks, 0);
                self.deliver(&position, totals);
                continue;
            }
            self.call(worker, &position, None);
            if let Some(at) = outer {
                let more = (nest.loops[at].blocks - 1 - position[at]).min(blocks.len());
                self.call_again(worker, at, more);
                blocks.start += more;
            }
        }
        #[cfg(target_arch = "x86_64")]
        if self.entries.past_cache.is_some() {
            // SAFETY: every x86-64 CPU has SSE.
            unsafe { std::arch::x86_64::_mm_sfence() };
        }
    }

    /// Runs the strip on one block. Reductions go to `partials`, if given.
    pub fn call(&self, worker: &mut Worker, position: &Position, partials: Option<*mut u8>) {
        let (nest, shape, staging) = (self.nest, self.shape(position), worker.staging.0);
        let [rows, run] = nest.strip_shape(shape);
        let args = &mut worker.args[..HEADER_VALUES + 2 * self.cursors.len()];
        let (header, operands) = args.split_at_mut(HEADER_VALUES);
        header[0] = PodValue::from_i64(rows as i64);
        header[1] = PodValue::from_i64(run.max(nest.width.lanes()) as i64);
        let mut copies_out = false;
        for ((cursor, packed), held) in self.cursors.iter().zip(operands.chunks_exact_mut(2)).zip(&mut worker.staged) {
            let (role, corner) = (cursor.port.role, self.corner(cursor, position));
            let (address, row_stride) = match partials {
                Some(partials) if cursor.partial_bytes().is_some() => self.partial_for_strip(cursor, partials),
                // A number that has no rows waits in the place of its row stride.
                _ if role.is_counted() && cursor.access == Access::Fixed => (
                    (&raw mut packed[1]).cast::<u8>().wrapping_add(PodValue::PAYLOAD_OFFSET),
                    corner.expose_provenance() as isize,
                ),
                _ if nest.stages(cursor, run) => {
                    copies_out |= role == Role::Write;
                    self.stage(cursor, staging, corner, shape, held)
                }
                _ => (corner, cursor.strides[ROW]),
            };
            packed[0] = PodValue::from_pointer(address);
            packed[1] = PodValue::from_i64(row_stride as i64);
        }
        let entry = self.entries.past_cache.filter(|_| self.outputs_line_up(operands, rows));
        // SAFETY: the entry was compiled for these accesses, and the plan has proved that each stays inside its operand.
        unsafe { entry.unwrap_or(self.entries.through_cache)(args.as_ptr(), args.len() as i32) };
        if copies_out {
            for cursor in
                self.cursors.iter().filter(|cursor| cursor.port.role == Role::Write && nest.stages(cursor, run))
            {
                self.drain(cursor, staging, self.corner(cursor, position), shape);
            }
        }
    }

    /// Repeats the last call, which staged nothing, for the next `count` places along an outer loop.
    fn call_again(&self, worker: &mut Worker, along: usize, count: usize) {
        let args = &mut worker.args[..HEADER_VALUES + 2 * self.cursors.len()];
        for _ in 0..count {
            for (cursor, packed) in self.cursors.iter().zip(args[HEADER_VALUES..].chunks_exact_mut(2)) {
                packed[0].advance(cursor.strides[along]);
            }
            // SAFETY: as for the call before, since this is the next block of the same loops.
            unsafe { (self.entries.through_cache)(args.as_ptr(), args.len() as i32) };
        }
    }

    /// Whether all outputs reach a vector boundary at the same place in every row, as stores past the cache need.
    fn outputs_line_up(&self, operands: &[PodValue], rows: usize) -> bool {
        let outputs =
            self.cursors.iter().zip(operands.chunks_exact(2)).filter(|(cursor, _)| cursor.port.role.is_output());
        let mut phases = outputs.map(|(cursor, packed)| {
            let phase = |bytes: u64| bytes as usize / cursor.size() % self.nest.width.lanes();
            (phase(packed[0].payload()), if rows > 1 { phase(packed[1].payload()) } else { 0 })
        });
        let first = phases.next();
        phases.all(|phase| Some(phase) == first)
    }
}
