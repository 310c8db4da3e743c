//! Runs a stretch of a loop's rounds as strips, a chunk at a time. A chunk that raises the alarm is left to the scalar code.
//!
//! The loop's own code has checked that each track stays inside its array, and that what it stores to is writable.

use crate::base::threads::with_room;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use smallvec::SmallVec;

use super::chunks::{CHUNK, Outcome, Stretch, Workspace};
use super::lines::{Line, are_apart};
use super::{IS_EAGER, entry, has_settled, last_rounds};
use crate::backend::{Access, Imports, Module, Order, Variant, Width};
use crate::base::error::Result;

use crate::ir::procedure::BlockId;
use crate::passes::loops::{Lifted, Source, Vectors};
use crate::passes::lower::{Sink, Strip};
use crate::runtime::frame::words::Words;
use crate::runtime::frame::{Frame, Linker, MachineCode};

/// The instructions that a loop has run before it is worth the time to compile its strips.
const WARM_COST: usize = 1 << 18;
/// The rounds of a chunk, where an alarm need not be an error.
const SPECULATIVE_CHUNK: usize = 128;
/// With a loop inside, each lane waits for the slowest, so a chunk is only this many vectors.
const VECTORS_IN_STEP: usize = 4;
/// The instructions of a round that pay for copying one of its elements.
const COPY_COST: usize = 4;
const MOST_LAYOUTS: usize = 8;

/// The step of each operand that is loaded from a track.
pub(super) type Steps = SmallVec<[i8; 16]>;

pub(in crate::runtime::frame) struct VectorLoop {
    vectors: Vectors,
    first_track: usize,
    /// The rounds that it has been offered before it is lifted.
    seen: AtomicUsize,
    lifted: OnceLock<Option<Lifted>>,
    modules: Mutex<Vec<(Steps, Arc<Module>)>>,
}

impl VectorLoop {
    pub fn new(vectors: Vectors) -> Self {
        let (first_track, seen, lifted, modules) =
            (vectors.handed().count(), 0.into(), OnceLock::new(), Mutex::default());
        VectorLoop { vectors, first_track, seen, lifted, modules }
    }

    pub fn head(&self) -> BlockId {
        self.vectors.shape.head
    }

    /// It is at `place` among those of `code`.
    #[inline]
    pub fn take(&self, (code, place): (&MachineCode, usize), frame: &mut Frame<'_>, words: &Words) -> Result<()> {
        let offer = code.exchange.offer;
        if let Some(Some(workspace)) = frame.memo.workspaces.get_mut(place)
            && workspace.repeat(words, offer).is_some()
        {
            return Ok(());
        }
        let Some(lifted) = self.lifted(frame, &code.linker, words.get(offer.rounds()) as usize) else { return Ok(()) };
        if !has_settled(frame.procedure, &self.vectors.carried, (words, offer)) {
            words.set(offer.rounds(), 1);
            return Ok(());
        }
        let mut workspace = entry(&mut frame.memo.workspaces, place).take().unwrap_or_else(|| Workspace::new(lifted));
        let outcome = self.run((code, lifted), frame, words, &mut workspace);
        frame.memo.workspaces[place] = Some(workspace);
        outcome
    }

    #[inline]
    fn lifted(&self, frame: &Frame<'_>, linker: &Linker, rounds: usize) -> Option<&Lifted> {
        if let Some(lifted) = self.lifted.get() {
            return lifted.as_ref();
        }
        let seen = self.seen.fetch_add(rounds, Ordering::Relaxed) + rounds;
        let pays = |lifted: &Lifted| {
            lifted.strips.iter().map(|strip| strip.cost).sum::<usize>() < width(linker).lanes() * self.vectors.cost * 2
        };
        let lift = || self.vectors.lift(frame.procedure, linker.target.features()).filter(|own| IS_EAGER || pays(own));
        (IS_EAGER || seen * self.vectors.cost >= WARM_COST).then(|| self.lifted.get_or_init(lift).as_ref())?
    }

    #[inline(never)]
    fn run(
        &self,
        (code, lifted): (&MachineCode, &Lifted),
        frame: &mut Frame<'_>,
        words: &Words,
        workspace: &mut Workspace,
    ) -> Result<()> {
        let (vectors, offer, lanes) = (&self.vectors, code.exchange.offer, width(&code.linker).lanes());
        let (position, offered) = (words.get(offer.position) as i64, words.get(offer.rounds()) as usize);
        if let Some((_, rest)) = workspace.rest.take().filter(|rest| rest.0 == position) {
            words.set(offer.rounds(), rest.min(offered) as u64);
            return Ok(());
        }
        workspace.habit = None;
        let mut lines = SmallVec::<[Line; 8]>::new();
        for (at, track) in (self.first_track..).zip(&vectors.tracks) {
            let first = std::ptr::with_exposed_provenance_mut(words.get(offer.item(at)) as usize);
            lines.push(Line { first, advance: words.get(offer.item(at) + 1) as isize, size: track.dtype.size() });
        }
        let Some(updated) = self.check(frame, &lines, offered) else { return Ok(()) };
        let may_alarm = lifted.segments[lifted.segments.len() - 1].has_alarm;
        let (mut steps, mut direct, mut copies, mut needs_chunks) = (Steps::new(), 0, 0, lifted.segments.len() > 1);
        for &(_, source, dtype) in &lifted.operands {
            match source {
                Source::Loaded(track, part) if vectors.tracks[track].moves => {
                    let step = lines[track].part(part, dtype.size()).step();
                    steps.push(step.unwrap_or(1));
                    copies += usize::from(step.is_none());
                }
                Source::Stored(track, _) => {
                    // After an error, the scalar code does the chunk again, up to the round that fails.
                    let may_spoil =
                        || updated >> track & 1 == 0 && frame.dies_with_call(code, vectors.tracks[track].slot);
                    let is_dense = lines[track].advance == dtype.size() as isize;
                    let is_direct = is_dense && (!may_alarm || (!vectors.speculates && may_spoil()));
                    (direct, copies) = (direct | u32::from(is_direct) << track, copies + usize::from(!is_dense));
                }
                Source::Lane | Source::Terms(..) | Source::Alarms => needs_chunks = true,
                _ => {}
            }
        }
        if (copies * COPY_COST > vectors.cost && !IS_EAGER) || !self.link(workspace, steps, (lifted, &code.linker))? {
            return Ok(());
        }
        // A strip's last vector goes back over elements that it has already done.

        let (mut count, has_loops) = (offered - last_rounds(&vectors.carried), lifted.segments.len() > 1);
        if has_loops || direct & updated != 0 {
            count &= !(lanes - 1);
        }
        let chunk = match () {
            _ if has_loops => VECTORS_IN_STEP * lanes,
            _ if vectors.speculates => SPECULATIVE_CHUNK,
            _ if needs_chunks || copies > 0 => CHUNK,
            _ => count,
        };
        let (stretch, mut done) = (Stretch { vectors, lifted, code, words, lines: &lines, direct, lanes }, 0);
        let is_one_call = !needs_chunks && copies == 0 && vectors.carried.is_empty() && vectors.tables.is_empty();
        let is_aliased = || (0..lines.len()).any(|at| updated >> at & 1 == 1 && !vectors.tracks[at].is_loaded);
        workspace.habit = (is_one_call && !is_aliased()).then(|| stretch.habit(self.first_track));
        while count - done >= lanes {
            let left = count - done;
            let rounds = done..done + if left > chunk { chunk.min(left - lanes) } else { left };
            let outcome = stretch.chunk(rounds.clone(), frame, workspace)?;
            if !matches!(outcome, Outcome::Alarm) {
                done = rounds.end;
                words.set(offer.position, position.wrapping_add(done as i64) as u64);
            }
            if matches!(outcome, Outcome::Done) {
                workspace.misses = 0;
                continue;
            }
            let rest = rounds.len() << workspace.misses;
            workspace.misses = (workspace.misses + 1).min(8);
            workspace.rest = (done > 0).then_some((position.wrapping_add(done as i64), rest));
            words.set(offer.rounds(), rest.min(offered) as u64);
            break;
        }
        Ok(())
    }

    /// Unless one round may use what another stores, it gives the tracks whose elements a round loads and stores, as bits.
    #[inline]
    fn check(&self, frame: &Frame<'_>, lines: &[Line], count: usize) -> Option<u32> {
        let (tracks, mut updated) = (&self.vectors.tracks, 0);
        let stored = || (0..lines.len()).filter(|&at| tracks[at].is_stored);
        for at in stored() {
            (lines[at].advance.unsigned_abs() >= lines[at].size).then_some(())?;
            updated |= u32::from(tracks[at].is_loaded) << at;
            for other in (0..lines.len()).filter(|&other| other != at && !lines[at].avoids(lines[other], count)) {
                (lines[at] == lines[other] && tracks[other].is_early && !tracks[other].is_stored).then_some(())?;
                updated |= 1 << at;
            }
        }
        for &slot in &self.vectors.tables {
            let table = frame.held(slot)?;
            let fits = |(size, stride): (usize, isize)| {
                u32::try_from(size).is_ok_and(|size| size > 0)
                    && (size == 1 || u32::try_from(stride.saturating_mul(table.dtype().size() as isize)).is_ok())
            };
            let is_apart = |at: usize| are_apart(&table.raw().addresses(), &lines[at].addresses(count));
            (table.layout().axes().all(fits) && stored().all(is_apart)).then_some(())?;
        }
        Some(updated)
    }

    /// Finds the code for these steps, unless it has had too many.
    #[inline]
    fn link(&self, workspace: &mut Workspace, steps: Steps, (lifted, linker): (&Lifted, &Linker)) -> Result<bool> {
        if workspace.code.as_ref().is_some_and(|known| known.0.iter().eq(&steps)) {
            return Ok(true);
        }
        let modules = &mut *self.modules.lock().unwrap_or_else(PoisonError::into_inner);
        if modules.len() < MOST_LAYOUTS && modules.iter().all(|known| known.0 != steps) {
            modules.push((steps.clone(), Arc::new(with_room(|| self.compile(lifted, &steps, linker))?)));
        }
        workspace.code = modules.iter().find(|known| known.0 == steps).cloned();
        Ok(workspace.code.is_some())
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
