//! Runs a stretch of a loop's rounds as strips, a chunk at a time. A chunk that raises the alarm is left to the scalar code.
//!
//! The loop's own code has checked that each track stays inside its array, and that what it stores to is writable.

use crate::base::threads::with_room;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use smallvec::SmallVec;

use super::chunks::{Binding, CHUNK, Outcome};
use super::lines::{Line, are_apart};
use super::{IS_EAGER, entry, has_settled, last_rounds};
use crate::backend::{Access, Imports, Module, Order, Variant, Width};
use crate::base::error::Result;

use crate::ir::procedure::BlockId;
use crate::passes::loops::{Carried, Lifted, Source, Track, Vectors};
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

/// The step of each operand that is loaded from a track.
type Steps = SmallVec<[i8; 16]>;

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
    modules: Mutex<Vec<(Steps, Arc<Module>)>>,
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

    pub fn head(&self) -> BlockId {
        self.vectors.shape.head
    }

    /// It is at `place` among those of `code`.
    #[inline]
    pub fn take(&self, (code, place): (&MachineCode, usize), frame: &mut Frame<'_>, words: &Words) -> Result<()> {
        let offer = code.exchange.offer;
        let Some(lifted) = self.lifted(frame, &code.linker, words.get(offer.rounds()) as usize) else { return Ok(()) };
        if self.settles && !has_settled(frame.procedure, &self.vectors.carried, (words, offer)) {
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
        let (seen, is_eager) = (self.seen.fetch_add(rounds, Ordering::Relaxed) + rounds, self.is_eager());
        let pays = |lifted: &Lifted| {
            lifted.strips.iter().map(|strip| strip.cost).sum::<usize>() < width(linker).lanes() * self.vectors.cost * 2
        };
        let lift = || self.vectors.lift(frame.procedure, linker.target.features()).filter(|own| is_eager || pays(own));
        (is_eager || seen * self.vectors.cost >= WARM_COST).then(|| self.lifted.get_or_init(lift).as_ref())?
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
                *occasion = None;
            }
        }
        let Some(updated) = self.check(frame, lines, offered) else { return Ok(()) };
        let now = (words.address(0), updated, self.direct((code, lifted), frame, updated));
        if *occasion != Some(now) {
            *occasion = None;
            (*way, *occasion) = (self.way((code, lifted), words, lines, (updated, now.2))?, Some(now));
        }
        let Some(Way { binding, chunk, mask, lanes }) = way else { return Ok(()) };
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
    /// chunk again, up to the round that fails.
    #[inline]
    fn direct(&self, (code, lifted): (&MachineCode, &Lifted), frame: &Frame<'_>, updated: u32) -> u32 {
        if !lifted.segments[lifted.segments.len() - 1].has_alarm {
            return u32::MAX;
        }
        let may_spoil = |at: &&usize| {
            !self.vectors.speculates
                && updated >> **at & 1 == 0
                && frame.dies_with_call(code, self.vectors.tracks[**at].slot)
        };
        self.stored.iter().filter(may_spoil).fold(0, |bits, at| bits | 1 << at)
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
        let (vectors, lanes, has_loops) = (&self.vectors, width(&code.linker).lanes(), lifted.segments.len() > 1);
        let (mut steps, mut copies, mut has_columns) = (Steps::new(), 0, false);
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
                Source::Lane | Source::Terms(..) | Source::Alarms => has_columns = true,
                _ => {}
            }
        }
        if copies * COPY_COST > vectors.cost && !self.is_eager() {
            return Ok(None);
        }
        let modules = &mut *self.modules.lock().unwrap_or_else(PoisonError::into_inner);
        if (modules.len() < MOST_LAYOUTS || self.is_eager()) && modules.iter().all(|known| known.0 != steps) {
            modules.push((steps.clone(), Arc::new(with_room(|| self.compile(lifted, &steps, &code.linker))?)));
        }
        let Some((_, module)) = modules.iter().find(|known| known.0 == steps) else { return Ok(None) };
        let binding =
            Binding::new((vectors, lifted), (module.clone(), lanes), (&code.exchange, words), (lines, direct));
        let chunk = match () {
            _ if has_loops => VECTORS_IN_STEP * lanes,
            _ if vectors.speculates => SPECULATIVE_CHUNK,
            _ if has_columns || binding.copies() => CHUNK,
            _ => usize::MAX,
        };
        // A strip's last vector goes back over elements that it has already done.
        let mask = if has_loops || direct & updated != 0 { !(lanes - 1) } else { !0 };
        Ok(Some(Way { binding, chunk, mask, lanes }))
    }

    #[cold]
    fn compile(&self, lifted: &Lifted, steps: &[i8], linker: &Linker) -> Result<Module> {
        let (mut operands, mut steps) = (vec![(Access::Scattered, 0); lifted.count], steps.iter());
        for &(place, source, _) in &lifted.operands {
            operands[place].0 = match source {
                Source::Loaded(track, _) if self.vectors.tracks[track].moves => {
                    Access::Step(*steps.next().unwrap_or(&1))
                }
                Source::Lane | Source::Stored(..) | Source::Column(_) | Source::Terms(..) => Access::Step(1),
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
                width: width(linker),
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

#[inline]
fn width(linker: &Linker) -> Width {
    linker.target.widths(4)[0]
}
