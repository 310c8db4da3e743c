//! Writes the rounds of a loop as strips, with one round in each lane.
//!
//! A branch becomes a mask, and a store waits for the last strip. A loop inside cuts the code into **segments**, of which
//! the runtime repeats its own until no lane goes round again. A lane that has left it keeps its last round's parameters,
//! and so computes that round's values again and again. Whatever only the scalar code can do raises the **alarm**.

mod statements;
mod tape;

use std::collections::BTreeMap;

use hashbrown::HashMap;
use smallvec::SmallVec;

pub(crate) use self::tape::{Lifted, Source};
use self::tape::{Made, Tape};
use super::vectors::cost_of;
use super::{Carried, Vectors};
use crate::base::tensor::DType;
use crate::ir::graph::Monoid;
use crate::ir::lane::{Features, Lane, Lanes};
use crate::ir::procedure::{BlockId, End, Loop, Place, Procedure, Variable};

/// A cheap loop inside goes round several times in each segment, up to this cost, to pay for its columns and its call.
const COST_OF_A_SEGMENT: usize = 128;
const MOST_ROUNDS_AT_ONCE: usize = 4;

type Parts<'a> = SmallVec<[Made<'a>; 2]>;

#[derive(Clone)]
enum Held<'a> {
    /// A complex number has two parts.
    Number(Parts<'a>),
    /// The total at this place among the carried variables, with the terms that the round has given it so far.
    Total(usize, Vec<Made<'a>>),
}

/// The lanes that come to a block, and what they bring.
#[derive(Clone)]
struct Way<'a> {
    /// `None` for all of them.
    mask: Option<Made<'a>>,
    args: Vec<Option<Held<'a>>>,
    /// What the round has stored to each track.
    stored: Vec<Option<Stored<'a>>>,
}

#[derive(Clone)]
struct Stored<'a> {
    parts: Parts<'a>,
    /// The lanes that have stored, unless all on the way have. The others hold what they have loaded.
    mask: Option<Made<'a>>,
}

struct Lifter<'a> {
    procedure: &'a Procedure,
    vectors: &'a Vectors,
    tape: Tape<'a>,
    values: HashMap<Variable, Held<'a>>,
    /// The ways to the blocks that are still to come, and back to the heads of loops.
    pending: BTreeMap<BlockId, Way<'a>>,
    way: Way<'a>,
}

impl Vectors {
    /// `None` if a loop inside adds to a total.
    pub fn lift(&self, procedure: &Procedure, features: Features) -> Option<Lifted> {
        let lanes = Lanes::new(features);
        let draft = {
            let way = Way { mask: None, args: Vec::new(), stored: vec![None; self.tracks.len()] };
            let pending = BTreeMap::from([(self.counter.body, way.clone())]);
            let (tape, values) = (Tape::new(&lanes), HashMap::new());
            let mut lifter = Lifter { procedure, vectors: self, tape, values, pending, way };
            lifter.start();
            lifter.blocks(&self.shape, false)?;
            lifter.finish()?;
            lifter.tape.finish()
        };
        Some(draft.with_code(&lanes.finish()))
    }
}

impl<'a> Lifter<'a> {
    fn start(&mut self) {
        let vectors = self.vectors;
        for (at, variable) in vectors.handed().enumerate() {
            let parts = self.tape.load_parts(|part| Source::Handed(at, part), self.procedure.variables[variable]);
            let held = match vectors.carried.get(at).map(|own| own.1) {
                Some(Carried::Total { .. }) => Held::Total(at, Vec::new()),
                Some(Carried::Settled(value)) => Held::Number(self.tape.constant(value)),
                _ => Held::Number(parts),
            };
            self.values.insert(variable, held);
        }
        for &(variable, value) in &vectors.outside.constants {
            self.values.insert(variable, Held::Number(self.tape.constant(value)));
        }
        let [first, step] = [Source::Position, Source::Lane].map(|source| self.tape.load_integer(source));
        let position = self.tape.made(first + step);
        self.values.insert(vectors.counter.position, Held::Number([position][..].into()));
    }

    /// Those after the head, and with `is_inner` that too.
    fn blocks(&mut self, shape: &'a Loop, is_inner: bool) -> Option<()> {
        for &id in &shape.blocks[usize::from(!is_inner)..] {
            let inner = self.vectors.inner.iter().find(|own| own.head == id && id != shape.head);
            // One that no way waits for has been done with a loop inside.
            let Some(way) = self.pending.remove(&id) else { continue };
            self.way = Way { mask: way.mask.filter(|_| is_inner || !self.pending.is_empty()), ..way };
            match inner {
                Some(inner) => self.inner_loop(inner)?,
                None => self.block(id)?,
            }
        }
        Some(())
    }

    fn block(&mut self, id: BlockId) -> Option<()> {
        let block = &self.procedure.blocks[id];
        for (param, arg) in block.params.iter().filter_map(Place::variable).zip(std::mem::take(&mut self.way.args)) {
            let unused = || Held::Number(self.tape.zero(self.procedure.variables[param]));
            self.values.insert(param, arg.unwrap_or_else(unused));
        }
        block.statements.iter().try_for_each(|statement| self.statement(statement))?;
        match block.end {
            End::Stop => return None,
            End::Jump(to, ref args) => {
                let args = args.iter().map(|arg| self.values.get(&arg.as_ref()?.variable()?).cloned()).collect();
                self.enter(to, Way { args, ..self.way.clone() })?;
            }
            End::Branch(condition, yes, no) => {
                let (holds, shape) = (self.number(condition)?[0], &self.vectors.shape);
                for (to, other, holds) in [(yes, no, holds), (no, yes, !holds)] {
                    if !shape.contains(to) {
                        self.alarm(holds);
                        continue;
                    }
                    let mask = if shape.contains(other) { Some(self.masked(holds)) } else { None };
                    let mask = mask.map(|mask| self.tape.made(mask)).or(self.way.mask);
                    self.enter(to, Way { mask, ..self.way.clone() })?;
                }
            }
        }
        Some(())
    }

    /// Where `condition` holds on the current way.
    fn masked(&mut self, condition: Lane<'a>) -> Lane<'a> {
        self.way.mask.map_or(condition, |mask| self.tape.here(mask) & condition)
    }

    fn alarm(&mut self, condition: Lane<'a>) {
        let condition = self.masked(condition);
        self.tape.alarm(condition);
    }

    fn enter(&mut self, to: BlockId, mut way: Way<'a>) -> Option<()> {
        if let Some(other) = self.pending.remove(&to) {
            let (mask, others) = (self.tape.here(way.mask?), self.tape.here(other.mask?));
            for (own, other) in way.args.iter_mut().zip(other.args) {
                *own = match (own.take(), other) {
                    (Some(own), Some(other)) => Some(self.choose((mask, own), (others, other))?),
                    (own, other) => own.or(other),
                };
            }
            for (track, (own, other)) in way.stored.iter_mut().zip(other.stored).enumerate() {
                if own.is_some() || other.is_some() {
                    *own = Some(self.choose_stored(track, mask, [own.take(), other]));
                }
            }
            way.mask = Some(self.tape.made(mask | others));
        }
        self.pending.insert(to, way);
        Some(())
    }

    /// Each of the two where its mask is set.
    fn choose(&mut self, (mask, own): (Lane<'a>, Held<'a>), (others, other): (Lane<'a>, Held<'a>)) -> Option<Held<'a>> {
        Some(match (own, other) {
            (Held::Number(own), Held::Number(other)) => Held::Number(self.tape.select(mask, &own, &other)),
            (Held::Total(at, mut own), Held::Total(place, mut other)) if at == place => {
                let count = own.len().max(other.len());
                [&mut own, &mut other].into_iter().for_each(|terms| terms.resize(count, self.identity(at)));
                Held::Total(at, self.tape.select(mask, &own, &other).into_vec())
            }
            (total @ Held::Total(..), Held::Number(_)) => {
                self.tape.alarm(others);
                total
            }
            (Held::Number(_), total) => {
                self.tape.alarm(mask);
                total
            }
            _ => return None,
        })
    }

    /// The first where `mask` is set.
    fn choose_stored(&mut self, track: usize, mask: Lane<'a>, sides: [Option<Stored<'a>>; 2]) -> Stored<'a> {
        let flag = |this: &Self, is_set: bool| this.tape.made(this.tape.lanes.boolean(is_set));
        let unstored = |this: &mut Self| Stored { parts: this.load_track(track), mask: Some(flag(this, false)) };
        let [yes, no] = sides.map(|side| side.unwrap_or_else(|| unstored(self)));
        let masks = [yes.mask, no.mask].map(|own| [own.unwrap_or_else(|| flag(self, true))]);
        let has_gaps = yes.mask.or(no.mask).is_some();
        let parts = self.tape.select(mask, &yes.parts, &no.parts);
        Stored { parts, mask: has_gaps.then(|| self.tape.select(mask, &masks[0], &masks[1])[0]) }
    }

    /// The term that changes no bit of a total.
    fn identity(&self, at: usize) -> Made<'a> {
        let (variable, kind) = self.vectors.carried[at];
        let monoid = if let Carried::Total { monoid, .. } = kind { monoid } else { Monoid::Sum };
        self.tape.constant(monoid.neutral(self.procedure.variables[variable]))[0]
    }

    fn inner_loop(&mut self, shape: &'a Loop) -> Option<()> {
        let (mut way, mut columns) = (self.way.clone(), Vec::new());
        for (param, arg) in self.procedure.blocks[shape.head].params.iter().zip(&mut way.args) {
            let unused = || Held::Number(self.tape.zero(self.procedure.variables[param.variable().unwrap_or(0)]));
            let Held::Number(first) = arg.take().unwrap_or_else(unused) else { return None };
            columns.push(Vec::from_iter(first.iter().map(|&part| self.tape.keep(part))));
            *arg = Some(Held::Number(columns.last()?.iter().map(|column| column.value).collect()));
        }
        let is_nest = self.vectors.inner.iter().any(|own| own.head != shape.head && shape.contains(own.head));
        let cost = shape.statements(self.procedure).map(cost_of).sum::<usize>();
        let (first, pending, mut again) = (self.tape.cut(), self.pending.clone(), None);
        for _ in 0..if is_nest { 1 } else { (COST_OF_A_SEGMENT / cost.max(1)).clamp(1, MOST_ROUNDS_AT_ONCE) } {
            // Only the ways out of the last of these rounds count.
            self.pending.clone_from(&pending);
            self.pending.insert(shape.head, way.clone());
            self.blocks(shape, true)?;
            let back = self.pending.remove(&shape.head)?;
            let goes_on = back.mask.map_or_else(|| self.tape.lanes.boolean(true), |mask| self.tape.here(mask));
            for pair in way.args.iter_mut().zip(back.args) {
                match pair {
                    (Some(Held::Number(own)), Some(Held::Number(next))) => *own = self.tape.select(goes_on, &next, own),
                    (_, Some(_)) => return None,
                    (_, None) => {}
                }
            }
            again = Some(goes_on);
        }
        for (columns, arg) in columns.iter().zip(way.args) {
            let Some(Held::Number(next)) = arg else { return None };
            columns.iter().zip(next).for_each(|(column, part)| self.tape.update(column, part));
        }
        self.tape.repeat(first, again?);
        Some(())
    }

    /// Ends the round.
    fn finish(&mut self) -> Option<()> {
        let Way { args, stored, .. } = self.pending.remove(&self.vectors.shape.head)?;
        self.way.mask = None;
        for (param, arg) in self.procedure.blocks[self.vectors.shape.head].params.iter().zip(args) {
            let Some(&(variable, kind)) = self.vectors.carried.iter().find(|own| Place::Scalar(own.0) == *param) else {
                continue;
            };
            match (kind, arg) {
                (Carried::Total { is_exact, .. }, Some(Held::Total(at, terms))) => {
                    let dtype = self.procedure.variables[variable];
                    match dtype.is_float() && !self.vectors.unordered.contains(&variable) {
                        true => (0..)
                            .zip(terms)
                            .for_each(|(place, term)| self.tape.store(Source::Terms(at, place), dtype, term)),
                        false => self.tape.total(at, &terms, is_exact),
                    }
                }
                (Carried::Kept(_), Some(Held::Number(next))) => {
                    for (old, new) in self.number(variable)?.into_iter().zip(next) {
                        let new = self.tape.here(new);
                        self.alarm(if old.ty.is_mask() { old ^ new } else { old.to_bits().ne(new.to_bits()) });
                    }
                }
                (Carried::Same | Carried::Settled(_) | Carried::Last, _) => {}
                _ => return None,
            }
        }
        for (track, stored) in stored.into_iter().enumerate() {
            let Some(Stored { parts, mask }) = stored else { continue };
            for (part, value) in parts.into_iter().enumerate() {
                self.tape.store(Source::Stored(track, part), self.storage(track).part(), value);
            }
            if let Some(mask) = mask {
                let flags = self.tape.here(mask).cast(DType::Bool, DType::U8);
                self.tape.store(Source::Written(track), DType::U8, self.tape.made(flags));
            }
        }
        Some(())
    }
}
