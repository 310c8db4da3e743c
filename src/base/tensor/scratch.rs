//! The process's one pool of memory that calls are done with.
//!
//! New memory costs a page fault every 4 KiB, which is more than most kernels do. So a call takes its scratch from
//! here and gives it back, and no kernel or thread holds any in between.
//!
//! Each thread uses one shelf, so that calls seldom meet at a lock. Nobody waits for one either, but goes to the
//! allocator: in a forked child, a lock may belong to a thread that is gone.

use std::mem::MaybeUninit;
use std::ops::RangeInclusive;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{DType, Tensor, ask_for_huge_pages};
use crate::base::error::{Result, error};

/// The most that the pool holds, on all shelves together.
const POOL_BYTES: usize = 64 << 20;
/// A larger piece would drive out too many others, and is freed.
const LARGEST_BYTES: usize = POOL_BYTES / 4;
/// It bounds the time of a search.
const PIECES_ON_A_SHELF: usize = 64;
/// What a [`Block`] may keep for itself. That is about the size of a plan, and spares the shortest calls the lock.
const OWN_BYTES: usize = 8 << 10;
/// A smaller call may stage more than a larger one did. With this much to spare, it still allocates nothing.
const SLACK_BYTES: usize = 64 << 10;

/// Each has its oldest piece first.
static SHELVES: [Shelf; 64] = [const { Shelf(Mutex::new(Vec::new())) }; _];
static HELD_BYTES: AtomicUsize = AtomicUsize::new(0);
static CLOCK: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static SHELF: &'static Shelf = {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        &SHELVES[THREADS.fetch_add(1, Relaxed) % SHELVES.len()]
    };
}

/// Pieces, with the times at which they were given.
#[repr(align(64))]
struct Shelf(Mutex<Vec<(Piece, usize)>>);

enum Piece {
    Lines(Lines),
    Tensor(Tensor),
}

type Lines = Vec<MaybeUninit<Line>>;

#[repr(align(64))]
struct Line(#[allow(dead_code, reason = "reached through raw pointers")] [u8; 64]);

fn bytes_of(lines: &Lines) -> usize {
    lines.capacity() * size_of::<Line>()
}

impl Piece {
    fn bytes(&self) -> usize {
        match self {
            Piece::Lines(lines) => bytes_of(lines),
            Piece::Tensor(tensor) => tensor.len() * tensor.dtype().size(),
        }
    }

    /// The smallest that fits, and of those the latest, which is the most likely to be in cache.
    fn take(fits: impl Fn(&Piece) -> bool) -> Option<Piece> {
        let mut pieces = SHELF.with(|&shelf| shelf).0.try_lock().ok()?;
        let best = (0..pieces.len()).rev().filter(|&at| fits(&pieces[at].0)).min_by_key(|&at| pieces[at].0.bytes())?;
        Some(remove(&mut pieces, best))
    }

    fn give(self) {
        let bytes = self.bytes();
        if bytes == 0 || bytes > LARGEST_BYTES {
            return;
        }
        let Ok(mut pieces) = SHELF.with(|&shelf| shelf).0.try_lock() else { return };
        if pieces.len() == PIECES_ON_A_SHELF {
            remove(&mut pieces, 0);
        }
        pieces.push((self, CLOCK.fetch_add(1, Relaxed)));
        HELD_BYTES.fetch_add(bytes, Relaxed);
        drop(pieces);
        while HELD_BYTES.load(Relaxed) > POOL_BYTES && take_stalest().is_some() {}
    }
}

fn remove(pieces: &mut Vec<(Piece, usize)>, at: usize) -> Piece {
    let (piece, _) = pieces.remove(at);
    HELD_BYTES.fetch_sub(piece.bytes(), Relaxed);
    piece
}

#[cold]
fn take_stalest() -> Option<Piece> {
    let open = SHELVES.iter().filter_map(|shelf| shelf.0.try_lock().ok());
    let mut stalest = open.filter(|pieces| !pieces.is_empty()).min_by_key(|pieces| pieces[0].1)?;
    Some(remove(&mut stalest, 0))
}

/// A vector of one of these lengths, which may hold anything.
pub(crate) fn take_vector(dtype: DType, lengths: RangeInclusive<usize>) -> Result<Tensor> {
    find_vector(dtype, lengths.clone()).map_or_else(|| Tensor::zeros(dtype, &[*lengths.start()]), Ok)
}

/// The same, if the pool has one.
pub(crate) fn find_vector(dtype: DType, lengths: RangeInclusive<usize>) -> Option<Tensor> {
    let fits = |piece: &_| matches!(piece, Piece::Tensor(old) if old.dtype() == dtype && lengths.contains(&old.len()));
    if let Piece::Tensor(old) = Piece::take(fits)? { Some(old) } else { None }
}

pub(crate) fn give(tensor: Tensor) {
    let len = tensor.len();
    if let Ok(vector) = tensor.reshape(&[len]) {
        Piece::Tensor(vector).give();
    }
}

/// Uninitialised bytes on a cache-line boundary, which are the pool's unless they are few.
#[derive(Default)]
pub(crate) struct Block {
    lines: Lines,
    /// Its own, while `lines` are the pool's.
    set_aside: Lines,
}

impl Block {
    /// Makes room for `bytes`. Growing loses the contents.
    #[inline]
    pub fn reserve(&mut self, bytes: usize) -> Result<*mut u8> {
        if bytes > bytes_of(&self.lines) {
            self.grow(bytes)?;
        }
        Ok(self.lines.as_mut_ptr().cast())
    }

    /// Makes the allocations for any small size now, both its own and the pool's.
    pub fn prepare(&mut self) -> Result<()> {
        self.reserve(OWN_BYTES)?;
        self.reserve(OWN_BYTES + 1).map(drop)
    }

    /// Gives back what is the pool's. That loses the contents.
    #[inline]
    pub fn release(&mut self) {
        if bytes_of(&self.lines) > OWN_BYTES {
            Piece::Lines(std::mem::replace(&mut self.lines, std::mem::take(&mut self.set_aside))).give();
        }
    }

    /// Sizes are rounded up, so that what grows with a loop's index does not allocate in each iteration.
    #[inline(never)]
    fn grow(&mut self, bytes: usize) -> Result<()> {
        if bytes <= OWN_BYTES {
            return allocate(bytes.next_power_of_two()).map(|lines| self.lines = lines);
        }
        self.release();
        let lines = match Piece::take(|piece| matches!(piece, Piece::Lines(lines) if bytes_of(lines) >= bytes)) {
            Some(Piece::Lines(lines)) => lines,
            _ if bytes > LARGEST_BYTES => allocate(bytes)?,
            _ => allocate((bytes + SLACK_BYTES).next_multiple_of(bytes.next_power_of_two() / 16).min(LARGEST_BYTES))?,
        };
        self.set_aside = std::mem::replace(&mut self.lines, lines);
        Ok(())
    }
}

#[cold]
fn allocate(bytes: usize) -> Result<Lines> {
    let mut lines = Lines::new();
    lines
        .try_reserve_exact(bytes.div_ceil(size_of::<Line>()))
        .map_err(|_| error!(Limit as MemoryError, "cannot allocate {bytes} bytes for intermediate results"))?;
    ask_for_huge_pages(lines.as_mut_ptr().cast(), bytes);
    Ok(lines)
}
