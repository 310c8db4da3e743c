//! Walks the tiles of a nest, and calls its strip on each.

use std::ops::Range;

use super::loops::{LOOPS, ROW, RUN};
use super::memory::{Address, Memory};
use super::nest::Nest;
use super::plan::Base;
use super::staging::Stage;
use super::stream::Stream;
use crate::backend::HEADER_VALUES;
use crate::lower::Role;
use crate::value::PodValue;

/// One thread's memory.
#[derive(Default)]
pub(super) struct Worker {
    pub args: Vec<PodValue>,
    /// For each operand, the tile that its staging memory holds.
    pub staged: Vec<(Address, [usize; 2])>,
    pub tile: Memory,
    pub scratch: Memory,
}

/// The addresses that a [`Base`] stands for.
#[derive(Clone, Copy)]
pub(super) struct Bases<'a> {
    pub table: &'a [Address],
    pub status: Address,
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
            Base::Status => self.status.0,
            Base::Table(_) | Base::Zero => std::ptr::null_mut(),
        }
    }
}

/// A nest at one tile of its group.
///
/// Its methods are unsafe with one condition: the plan's buffers are valid at `bases`, the worker has the memory that
/// the plan asks for, and no other thread works on the same tiles.
pub(super) struct Walk<'a> {
    pub nest: &'a Nest,
    pub streams: &'a [Stream],
    pub bases: Bases<'a>,
    /// Where the group's tile starts along each shared axis that is cut.
    pub origin: &'a [(usize, usize)],
}

/// A tile's place along each of the nest's axes, counted in tiles.
pub(super) type Position = [usize; LOOPS];

impl Walk<'_> {
    /// Sets the kept or the reduced axes of `position` from a tile's or a block's number.
    #[inline]
    pub fn seek(&self, position: &mut Position, mut index: usize, reduced: bool) {
        for at in self.nest.moving[usize::from(reduced)].iter() {
            let tiles = self.nest.axes()[at].tiles;
            (position[at], index) = if index < tiles { (index, 0) } else { (index % tiles, index / tiles) };
        }
    }

    /// The address of a stream's first element in a tile.
    #[inline(always)]
    pub fn corner(&self, stream: &Stream, position: &Position) -> *mut u8 {
        let mut offset = stream.offset;
        for &(shared, start) in self.origin {
            offset = offset.wrapping_add(stream.shared[shared].wrapping_mul(start as isize));
        }
        for at in self.nest.moving[0].union(self.nest.moving[1]).iter() {
            offset = offset
                .wrapping_add(stream.strides[at].wrapping_mul((position[at] * self.nest.axes()[at].tile) as isize));
        }
        self.bases.of(stream.base).wrapping_offset(offset)
    }

    /// The columns and rows of a tile.
    #[inline]
    pub fn shape(&self, position: &Position) -> [usize; 2] {
        [self.nest.axes()[RUN].length(position[RUN]), self.nest.axes()[ROW].length(position[ROW])]
    }

    /// Forgets what is staged, since another nest has used the memory.
    #[inline]
    pub fn start(&self, worker: &mut Worker) {
        if self.nest.partials > 0 {
            worker.staged[..self.streams.len()].iter_mut().for_each(|(_, shape)| *shape = [0, 0]);
        }
    }

    /// # Safety
    /// See [`Walk`].
    pub unsafe fn tiles(&self, worker: &mut Worker, tiles: Range<usize>) {
        self.start(worker);
        let mut position = Position::default();
        for tile in tiles {
            self.seek(&mut position, tile, false);
            // SAFETY: passed on from the caller.
            unsafe {
                if self.nest.has_partials {
                    let totals = self.reduce(worker, &mut position, 0..self.nest.blocks, 0);
                    self.deliver(&position, totals);
                } else {
                    self.call(worker, &position, None);
                }
            }
        }
        #[cfg(target_arch = "x86_64")]
        if self.nest.streaming_entry.is_some() {
            // SAFETY: every x86-64 CPU has SSE.
            unsafe { std::arch::x86_64::_mm_sfence() };
        }
    }

    /// Runs the strip on one tile. Reductions go to `partials`, if given.
    ///
    /// # Safety
    /// See [`Walk`].
    pub unsafe fn call(&self, worker: &mut Worker, position: &Position, partials: Option<*mut u8>) {
        let nest = self.nest;
        let shape @ [columns, rows] = self.shape(position);
        let (strip_rows, run) = if nest.is_folded { (1, rows * columns) } else { (rows, columns) };
        // The last vector of a ragged run goes back over elements that an update in place has already changed.
        let is_staged = |stream: &Stream| stream.is_staged || (stream.is_in_place && run & (nest.lanes - 1) != 0);
        let scratch = worker.scratch.start();
        let args = &mut worker.args[..HEADER_VALUES + 2 * self.streams.len()];
        let (header, operands) = args.split_at_mut(HEADER_VALUES);
        header[0] = PodValue::from_i64(strip_rows as i64);
        header[1] = PodValue::from_i64(run.max(nest.lanes) as i64);
        let mut copies_out = false;
        for (index, (stream, packed)) in self.streams.iter().zip(operands.chunks_exact_mut(2)).enumerate() {
            let corner = self.corner(stream, position);
            let (address, row_stride) = match (stream.role, partials) {
                (Role::Reduce(_), Some(partials)) => {
                    (partials.wrapping_add(stream.scratch), self.partial_stride(stream))
                }
                _ if is_staged(stream) => {
                    copies_out |= stream.role.is_output();
                    // SAFETY: passed on from the caller.
                    unsafe { self.stage(stream, scratch, corner, shape, &mut worker.staged[index]) }
                }
                _ => (corner, stream.strides[ROW]),
            };
            packed[0] = PodValue::from_pointer(address);
            packed[1] = PodValue::from_i64(row_stride as i64);
        }
        let entry = nest.streaming_entry.filter(|_| self.outputs_line_up(operands, strip_rows)).or(nest.entry);
        if let Some(entry) = entry {
            // SAFETY: the entry was compiled for these classes, and each operand covers the tile as its class says.
            unsafe { entry(args.as_ptr(), args.len() as i32) };
        }
        if copies_out {
            for stream in self.streams.iter().filter(|stream| stream.role == Role::Write && is_staged(stream)) {
                // SAFETY: passed on from the caller.
                unsafe { Stage::new(nest, stream, scratch, self.corner(stream, position), shape).drain() };
            }
        }
    }

    /// Fills a stream's staging tile, unless it is an output or `held` says that it has this tile already. Gives the
    /// address and the row stride for the strip.
    #[inline(never)]
    unsafe fn stage(
        &self,
        stream: &Stream,
        scratch: *mut u8,
        corner: *mut u8,
        shape: [usize; 2],
        held: &mut (Address, [usize; 2]),
    ) -> (*mut u8, isize) {
        let stage = Stage::new(self.nest, stream, scratch, corner, shape);
        // Positions count from the start of the tile, wherever that is.
        let tile = (Address(if stream.role == Role::Position { scratch } else { corner }), shape);
        if !stream.role.is_output() && std::mem::replace(held, tile) != tile {
            // SAFETY: passed on from the caller.
            unsafe { stage.fill() };
        }
        stage.for_strip()
    }

    /// Whether all outputs reach a vector boundary at the same place in every row, as streaming stores need.
    fn outputs_line_up(&self, operands: &[PodValue], rows: usize) -> bool {
        let outputs = self.streams.iter().zip(operands.chunks_exact(2)).filter(|(stream, _)| stream.role.is_output());
        let mut phases = outputs.map(|(stream, packed)| {
            let phase = |bytes: u64| bytes as usize / stream.size() % self.nest.lanes;
            (phase(packed[0].payload()), if rows > 1 { phase(packed[1].payload()) } else { 0 })
        });
        let first = phases.next();
        phases.all(|phase| Some(phase) == first)
    }
}
