//! Runs a stretch of a loop's rounds as strips, a chunk at a time. A chunk that raises the alarm is left to the scalar code.
//!
//! The loop's own code has checked that each track stays inside its array, and that what it stores to is writable.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use smallvec::SmallVec;

use super::chunks::{Binding, CHUNK, Outcome};
use super::likeness::Likeness;
use super::lines::{Line, are_apart};
use super::rows::Block;
use super::{IS_EAGER, entry, has_settled, last_rounds};
use crate::backend::{Access, Imports, Module, Order, Variant, Width};
use crate::base::error::Result;
use crate::base::threads::with_room;
use crate::ir::procedure::Slot;
use crate::passes::loops::{Carried, Lifted, Rows, Source, Track, Vectors};
use crate::passes::lower::{Sink, Strip};
use crate::runtime::frame::words::Words;
use crate::runtime::frame::{Frame, Linker, MachineCode};

/// The instructions that a loop has run before it is worth the time to compile its strips.
const WARM_COST: usize = 1 << 18;
/// The rounds of a chunk, where an alarm need not be an error.
const SPECULATIVE_CHUNK: usize = 128;
/// With a loop inside, each lane waits for the slowest, so a chunk is only this many vectors.
const VECTORS_IN_STEP: usize = 2;
/// The instructions of a round that pay for copying one of its elements.
const COPY_COST: usize = 4;
const MOST_LAYOUTS: usize = 8;
/// Rows that cost no more than this wait for memory. They are seldom aligned, and 256-bit vectors straddle half as many lines.
const LIGHT_COST: usize = 16;

/// The step of each operand that is loaded from a track, and whether the strips update any track in place.
type Layout = (SmallVec<[i8; 16]>, bool);

pub(in crate::runtime::frame) struct VectorLoop {
    vectors: Vectors,
    first_track: usize,
    /// The places of the tracks that it stores to.
    stored: Vec<usize>,
    last_rounds: usize,
    /// Whether it has a variable that must have settled.
    settles: bool,
    /// The rounds that it has been offered before it is lifted.
    seen: AtomicUsize,
    lifted: OnceLock<Option<Lifted>>,
    modules: Mutex<Vec<(Layout, Arc<Module>)>>,
}

/// What one call keeps of a loop between its offers.
#[derive(Default)]
pub(super) struct Workspace {
    lines: Vec<Line>,
    /// What `way` was found for, beside the advances of `lines`: the words, and the tracks that are updated and direct.
    occasion: Option<(*mut u8, u32, u32)>,
    way: Option<Way>,
    /// How many chunks in a row have not paid.
    misses: u32,
}

struct Way {
    binding: Binding,
    /// The most rounds at a time.
    chunk: usize,
    /// Keeps the bits of a number of rounds that may be taken.
    mask: usize,
    lanes: usize,
    /// Present if one call of one strip takes a chunk.
    likeness: Option<Likeness>,
    /// Whether that call can take several rows, and has not found them to overlap.
    takes_rows: bool,
    /// The arrays that only some rounds store to.
    gaps: Vec<Slot>,
}

impl VectorLoop {
    pub fn new(vectors: Vectors) -> Self {
        let (first_track, seen, lifted, modules) =
            (vectors.handed().count(), 0.into(), OnceLock::new(), Mutex::default());
        let (stored, last_rounds) = (
            (0..vectors.tracks.len()).filter(|&at| vectors.tracks[at].is_stored).collect(),
            last_rounds(&vectors.carried),
        );
        let settles = vectors.carried.iter().any(|own| matches!(own.1, Carried::Settled(_)));
        VectorLoop { vectors, first_track, stored, last_rounds, settles, seen, lifted, modules }
    }

    /// Takes an offer that is like the last one, or else does nothing that is seen.
    #[inline(always)]
    pub fn take_again(&self, (code, place): (&MachineCode, usize), frame: &mut Frame<'_>, words: &Words) -> Option<()> {
        let (offer, has_alarm) = (code.exchange.offer, self.lifted.get()?.as_ref()?.segments.first()?.has_alarm);
        let may_spoil = |&at: &usize| frame.dies_with_call(code, self.vectors.tracks[at].slot);
        (!has_alarm || self.stored.iter().all(may_spoil)).then_some(())?;
        self.has_settled(code, frame, words).then_some(())?;
        let gaps = &frame.memo.workspaces.get(place)?.as_ref()?.way.as_ref()?.gaps;
        gaps.iter().all(|&slot| frame.is_own(slot)).then_some(())?;
        let Workspace { lines, way, .. } = &mut **frame.memo.workspaces.get_mut(place)?.as_mut()?;
        let Some(Way { binding, chunk, lanes, likeness: Some(likeness), takes_rows, .. }) = way else { return None };
        (!*takes_rows || words.get(offer.rows()) == 1).then_some(())?;
        let count = words.get(offer.rounds()) as usize - self.last_rounds;
        ((*lanes..=*chunk).contains(&count) && likeness.holds(lines, count, words)).then_some(())?;
        // SAFETY: the loop's code has checked its tracks for the rounds that it offers, and they lie as `way` needs.
        unsafe { binding.run_in_place((lines, count), words) }.then_some(())?;
        words.set(offer.position, words.get(offer.position).wrapping_add(count as u64));
        words.set(offer.rounds(), self.last_rounds as u64);
        Some(())
    }

    #[inline(always)]
    fn has_settled(&self, code: &MachineCode, frame: &Frame<'_>, words: &Words) -> bool {
        !self.settles || has_settled(frame.procedure, &self.vectors.carried, (words, code.exchange.offer))
    }

    /// It is at `place` among those of `code`.
    #[inline(never)]
    pub fn take(&self, (code, place): (&MachineCode, usize), frame: &mut Frame<'_>, words: &Words) -> Result<()> {
        let offer = code.exchange.offer;
        let Some(lifted) = self.lifted(frame, &code.linker, words.get(offer.rounds()) as usize) else { return Ok(()) };
        if !self.has_settled(code, frame, words) {
            words.set(offer.rounds(), 1);
            return Ok(());
        }
        let mut workspace = entry(&mut frame.memo.workspaces, place).take().unwrap_or_else(|| self.workspace());
        let outcome = self.run((code, lifted), frame, words, &mut workspace);
        frame.memo.workspaces[place] = Some(workspace);
        outcome
    }

    #[inline]
    fn lifted(&self, frame: &Frame<'_>, linker: &Linker, rounds: usize) -> Option<&Lifted> {
        if let Some(lifted) = self.lifted.get() {
            return lifted.as_ref();
        }
        let rounds = if rounds < self.vectors.least_rounds() { rounds * Vectors::ROWS_APART } else { rounds };
        let (seen, is_eager) = (self.seen.fetch_add(rounds, Ordering::Relaxed) + rounds, self.is_eager());
        let pays = |lifted: &Lifted| cost(lifted) < self.width(lifted, linker).lanes() * self.vectors.cost * 2;
        let lift = || self.vectors.lift(frame.procedure, linker.target.features()).filter(|own| is_eager || pays(own));
        (is_eager || seen * self.vectors.cost >= WARM_COST).then(|| self.lifted.get_or_init(lift).as_ref())?
    }

    fn width(&self, lifted: &Lifted, linker: &Linker) -> Width {
        linker.target.widths(4)[usize::from(self.vectors.rows.is_some() && cost(lifted) <= LIGHT_COST)]
    }

    fn is_eager(&self) -> bool {
        IS_EAGER || !self.vectors.unordered.is_empty()
    }

    #[cold]
    fn workspace(&self) -> Box<Workspace> {
        let line = |track: &Track| Line { first: std::ptr::null_mut(), advance: 0, size: track.dtype.size() };
        Box::new(Workspace { lines: self.vectors.tracks.iter().map(line).collect(), ..Workspace::default() })
    }

    #[inline]
    fn run(
        &self,
        (code, lifted): (&MachineCode, &Lifted),
        frame: &mut Frame<'_>,
        words: &Words,
        workspace: &mut Workspace,
    ) -> Result<()> {
        let (Workspace { lines, occasion, way, misses }, offer) = (workspace, code.exchange.offer);
        let (position, offered) = (words.get(offer.position) as i64, words.get(offer.rounds()) as usize);

        for (at, line) in (self.first_track..).zip(&mut *lines) {
            line.first = std::ptr::with_exposed_provenance_mut(words.get(offer.item(at)) as usize);
            let advance = words.get(offer.item(at) + 1) as isize;
            if std::mem::replace(&mut line.advance, advance) != advance {
                (*occasion, *way) = (None, None);
            }
        }
        let Some(updated) = self.check(frame, lines, offered) else { return Ok(()) };
        let now = (words.address(0), updated, self.direct((code, lifted), frame, updated));
        if *occasion != Some(now) {
            (*occasion, *way) = (None, None);
            (*way, *occasion) = (self.way((code, lifted), words, lines, (updated, now.2))?, Some(now));
        }
        let Some(Way { binding, chunk, mask, lanes, takes_rows, .. }) = way else { return Ok(()) };
        if let Some(rows) = self.vectors.rows.as_ref().filter(|_| *takes_rows && offered <= *chunk)
            && let Some(block) = Block::of((&self.vectors, rows), (lines, offered), frame, (words, offer))
        {
            *takes_rows = block.is_like_its_first_row(&self.stored);
            if *takes_rows {
                // SAFETY: the block is inside the arrays, and each of its rows lies as `way` needs.
                unsafe { binding.run_rows((lines, offered), &block, words) };
                words.set(offer.position, offered as u64);
                words.set(offer.rounds(), 0);
                words.set(offer.further_rows(), block.rows as u64 - 1);
                return frame.count_work(block.rows * offered);
            }
        }
        let (count, mut done, mut rest) = ((offered - self.last_rounds) & *mask, 0, offered);
        while count - done >= *lanes {
            let left = count - done;
            let rounds = done..done + if left > *chunk { (*chunk).min(left - *lanes) } else { left };
            // SAFETY: the loop's code has checked its tracks for the rounds that it offers, and `way` is for this occasion.
            let outcome = unsafe { binding.run(lifted, (lines, rounds.clone()), frame, words) }?;
            if !matches!(outcome, Outcome::Alarm) {
                done = rounds.end;
                words.set(offer.position, position.wrapping_add(done as i64) as u64);
            }
            if matches!(outcome, Outcome::Done) {
                *misses = 0;
                continue;
            }
            rest = rounds.len() << *misses;
            *misses = if self.vectors.unordered.is_empty() { (*misses + 1).min(8) } else { 0 };
            break;
        }
        words.set(offer.rounds(), rest.min(offered - done) as u64);
        Ok(())
    }

    /// Unless one round may use what another stores, it gives the tracks whose elements a round loads and stores, as bits.
    #[inline]
    fn check(&self, frame: &Frame<'_>, lines: &[Line], count: usize) -> Option<u32> {
        let (tracks, mut updated) = (&self.vectors.tracks, 0);
        for &at in &self.stored {
            let (line, addresses) = (lines[at], lines[at].addresses(count));
            (line.advance.unsigned_abs() >= line.size).then_some(())?;
            updated |= u32::from(tracks[at].is_loaded) << at;
            for (place, &other) in lines.iter().enumerate() {
                if place != at && !are_apart(&addresses, &other.addresses(count)) && !line.takes_turns(other) {
                    (line == other && tracks[place].is_early && !tracks[place].is_stored).then_some(())?;
                    updated |= 1 << at;
                }
            }
        }
        for &slot in &self.vectors.tables {
            let table = frame.held(slot)?;
            let fits = |(size, stride): (usize, isize)| {
                u32::try_from(size).is_ok_and(|size| size > 0)
                    && (size == 1 || u32::try_from(stride.saturating_mul(table.dtype().size() as isize)).is_ok())
            };
            let is_apart = |&at: &usize| are_apart(&table.raw().addresses(), &lines[at].addresses(count));
            (table.layout().axes().all(fits) && self.stored.iter().all(is_apart)).then_some(())?;
        }
        Some(updated)
    }

    /// The tracks that a strip may store to before it knows of an alarm, as bits. After an error, the scalar code does the
    /// chunk again, up to the round that fails. And a strip stores to every element, which would undo what another thread
    /// does to those that the loop passes by.
    #[inline]
    fn direct(&self, (code, lifted): (&MachineCode, &Lifted), frame: &Frame<'_>, updated: u32) -> u32 {
        let (tracks, has_alarm) = (&self.vectors.tracks, lifted.segments[lifted.segments.len() - 1].has_alarm);
        let may_spoil = |at: usize| {
            !self.vectors.speculates && updated >> at & 1 == 0 && frame.dies_with_call(code, tracks[at].slot)
        };
        let is_direct = |&at: &usize| {
            (!has_alarm || may_spoil(at))
                && (frame.is_own(tracks[at].slot) || lifted.tracks_with_gaps().all(|own| own != at))
        };
        self.stored.iter().copied().filter(is_direct).fold(0, |bits, at| bits | 1 << at)
    }

    /// `None` if the tracks lie so that vectors would not pay.
    #[cold]
    fn way(
        &self,
        (code, lifted): (&MachineCode, &Lifted),
        words: &Words,
        lines: &[Line],
        (updated, mut direct): (u32, u32),
    ) -> Result<Option<Way>> {
        let (vectors, lanes, has_loops) =
            (&self.vectors, self.width(lifted, &code.linker).lanes(), lifted.segments.len() > 1);
        let (mut steps, mut copies, mut has_columns) = (SmallVec::new(), 0, false);
        for &(_, source, dtype) in &lifted.operands {
            match source {
                Source::Loaded(track, _) if vectors.tracks[track].moves => {
                    let step = lines[track].part(0, dtype.size()).step();
                    steps.push(step.unwrap_or(1));
                    copies += usize::from(step.is_none());
                }
                Source::Stored(track, _) if lines[track].advance != dtype.size() as isize => {
                    (direct, copies) = (direct & !(1 << track), copies + 1)
                }
                Source::Lane | Source::Terms(..) | Source::Written(_) | Source::Alarms => has_columns = true,
                _ => {}
            }
        }
        if copies * COPY_COST > vectors.cost && !self.is_eager() {
            return Ok(None);
        }
        let (layout, modules) = (
            (steps, direct & updated != 0 && !has_loops),
            &mut *self.modules.lock().unwrap_or_else(PoisonError::into_inner),
        );
        if (modules.len() < MOST_LAYOUTS || self.is_eager()) && modules.iter().all(|known| known.0 != layout) {
            modules.push((layout.clone(), Arc::new(with_room(|| self.compile(lifted, &layout, &code.linker))?)));
        }
        let Some((_, module)) = modules.iter().find(|known| known.0 == layout) else { return Ok(None) };
        let binding =
            Binding::new((vectors, lifted), (module.clone(), lanes), (&code.exchange, words), (lines, direct));
        let chunk = match () {
            _ if has_loops => VECTORS_IN_STEP * lanes,
            _ if vectors.speculates => SPECULATIVE_CHUNK,
            _ if has_columns || binding.copies() => CHUNK,
            _ => usize::MAX,
        };
        // A strip's last vector goes back over elements that it has already done, and a column is updated in place.
        let mask = if has_loops { !(lanes - 1) } else { !0 };
        let is_one_call = !has_loops && !vectors.speculates && !binding.copies() && vectors.tables.is_empty();
        let likeness = is_one_call
            .then(|| Likeness::new(lines, &self.stored, (words, code.exchange.offer.item(self.first_track))));
        let is_alike_in_all = |rows: &Rows| {
            lifted.operands.iter().all(|&(_, source, _)| match source {
                Source::Handed(item, _) => !rows.varies[item],
                _ => source != Source::Alarms,
            })
        };
        let takes_rows = is_one_call && vectors.rows.as_ref().is_some_and(is_alike_in_all);
        let gaps = lifted.tracks_with_gaps().map(|track| vectors.tracks[track].slot).collect();
        Ok(Some(Way { binding, chunk, mask, lanes, likeness, takes_rows, gaps }))
    }

    #[cold]
    fn compile(&self, lifted: &Lifted, (steps, updates): &Layout, linker: &Linker) -> Result<Module> {
        let (mut operands, mut steps) = (vec![(Access::Scattered, 0); lifted.count], steps.iter());
        for &(place, source, _) in &lifted.operands {
            operands[place].0 = match source {
                Source::Loaded(track, _) if self.vectors.tracks[track].moves => {
                    Access::Step(*steps.next().unwrap_or(&1))
                }
                Source::Lane | Source::Stored(..) | Source::Written(_) | Source::Column(_) | Source::Terms(..) => {
                    Access::Step(1)
                }
                Source::Loaded(..) if self.vectors.rows.is_some() => Access::PerRow,
                Source::Sum(_) | Source::Alarms | Source::Again => Access::PerRow,
                _ => Access::Fixed,
            };
        }
        let variant = |(member, strip): (usize, &Strip)| {
            let reduces = strip.stores.iter().any(|store| matches!(store.sink, Sink::Total { .. }));
            Variant {
                members: vec![member],
                wiring: (0..lifted.count as u32).collect(),
                operands: operands.clone(),
                order: if reduces { Order::AlongRun } else { Order::Elementwise },
                width: self.width(lifted, linker),
                keeps_stored: *updates,
                ..Variant::default()
            }
        };
        let import = |name: &String| Ok((name.clone(), (linker.find)(name)?));
        let imports =
            lifted.strips[0].code.callees.iter().map(|callee| import(&callee.name)).collect::<Result<Imports>>()?;
        let variants = Vec::from_iter(lifted.strips.iter().enumerate().map(variant));
        Module::new(&linker.target, &lifted.strips, &variants, &imports, None)
    }
}

fn cost(lifted: &Lifted) -> usize {
    lifted.strips.iter().map(|strip| strip.cost).sum()
}
