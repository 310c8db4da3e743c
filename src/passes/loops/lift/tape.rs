//! The segments of a lifted loop as they are written, and their operands.
//!
//! They share one body of lane code. A value that a later segment needs goes through a **column** of scratch memory.

use hashbrown::HashMap;

use super::Parts;
use crate::base::tensor::{DType, Scalar};
use crate::ir::graph::Monoid;
use crate::ir::lane::{Code, Inst, Lane, Lanes, Prim, Ty, ValueId};
use crate::ir::procedure::Slot;
use crate::passes::lower::{Port, Role, Sink, Store, Strip};

/// No term of one of Python's ints is larger, so that a stretch of them cannot overflow.
const LARGEST_TERM: i64 = 1 << 40;

/// What an operand is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    /// A part of one of the variables that go with the offer.
    Handed(usize, usize),
    Address(Slot),
    Size(Slot, usize),
    Stride(Slot, usize),
    /// That of the first lane, and how far each lane is from that.
    Position,
    Lane,
    /// A part of a track's elements.
    Loaded(usize, usize),
    Stored(usize, usize),
    /// A byte for each round, which says whether it stores to this track. Only a track that some rounds pass by has one.
    Written(usize),
    Column(usize),
    /// Holds the terms for the float at this place among the carried variables. Its columns are in the terms' order.
    Terms(usize, usize),
    /// The sum of the terms for such a total, if their order is free.
    Sum(usize),
    /// Minus the number of lanes that raise the alarm, or go round again, in its low 32 bits.
    Alarms,
    Again,
    /// A gather names this, but has an address in each lane.
    Anywhere,
}

pub(crate) struct Lifted {
    /// Those that are loaded or stored, each with its place among all `count` of them.
    pub operands: Vec<(usize, Source, DType)>,
    pub count: usize,
    pub strips: Vec<Strip>,
    pub segments: Vec<Segment>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Segment {
    pub has_alarm: bool,
    /// The one to go back to while a lane goes round again.
    pub repeats_from: Option<usize>,
}

/// A value, and the segment that computes it.
#[derive(Clone, Copy)]
pub(super) struct Made<'a> {
    pub lane: Lane<'a>,
    segment: usize,
}

/// A column that a loop updates.
pub(super) struct Column<'a> {
    operand: u32,
    pub value: Made<'a>,
}

/// All of a [`Lifted`] but the code.
#[derive(Default)]
pub(super) struct Draft {
    operands: Vec<(Source, DType)>,
    segments: Vec<(Segment, Vec<Store>)>,
}

pub(super) struct Tape<'a> {
    pub lanes: &'a Lanes,
    draft: Draft,
    alarm: Option<Lane<'a>>,
    /// How later segments get a value.
    spilled: HashMap<(ValueId, usize), Lane<'a>>,
}

impl Lifted {
    /// The tracks that only some rounds store to.
    pub fn tracks_with_gaps(&self) -> impl Iterator<Item = usize> {
        self.operands.iter().filter_map(|own| if let Source::Written(track) = own.1 { Some(track) } else { None })
    }
}

impl Draft {
    pub fn with_code(self, code: &Code) -> Lifted {
        let port = |&(_, dtype): &(Source, DType)| Port { role: Role::Read, dtype, is_fixed: false, may_widen: false };
        let strip =
            |stores| Strip::new(code.clone(), stores, self.operands.iter().map(port).collect(), Vec::new(), true);
        let (segments, strips): (_, Vec<Strip>) =
            self.segments.into_iter().map(|(segment, stores)| (segment, strip(stores))).unzip();
        let mut lifted = Lifted { operands: Vec::new(), count: self.operands.len(), strips, segments };
        let stores = || lifted.strips.iter().flat_map(|strip| &strip.stores);
        let needed = code.values.iter().zip(code.needed_by(stores().map(|store| store.value)));
        let loads = needed.filter_map(|((_, inst), is_needed)| match *inst {
            Inst::Load { operand, .. } if is_needed => Some(operand),
            _ => None,
        });
        let used = std::collections::BTreeSet::from_iter(loads.chain(stores().map(|store| store.operand)));
        let operand = |place: u32| (place as usize, self.operands[place as usize].0, self.operands[place as usize].1);
        lifted.operands = used.into_iter().map(operand).collect();
        lifted
    }
}

/// The dtype in which a lane is stored as it is.
fn dtype_of(ty: Ty) -> DType {
    match ty {
        Ty::F32 => DType::F32,
        Ty::F64 => DType::F64,
        Ty::I32 | Ty::M32 => DType::I32,
        Ty::I64 | Ty::M64 => DType::I64,
    }
}

impl<'a> Tape<'a> {
    pub fn new(lanes: &'a Lanes) -> Self {
        let draft = Draft { operands: Vec::new(), segments: vec![Default::default()] };
        Tape { lanes, draft, alarm: None, spilled: HashMap::new() }
    }

    pub fn finish(mut self) -> Draft {
        self.cut();
        self.draft.segments.pop();
        self.draft
    }

    fn current(&self) -> usize {
        self.draft.segments.len() - 1
    }

    pub fn made(&self, lane: Lane<'a>) -> Made<'a> {
        Made { lane, segment: self.current() }
    }

    /// A value, as the current segment has it.
    pub fn here(&mut self, Made { lane, segment }: Made<'a>) -> Lane<'a> {
        if segment == self.current() || matches!(self.lanes.inst(lane.id), Inst::Const(_) | Inst::Load { .. }) {
            return lane;
        } else if let Some(&loaded) = self.spilled.get(&(lane.id, segment)) {
            return loaded;
        }
        let loaded = self.column(segment, lane).1;
        *self.spilled.entry((lane.id, segment)).or_insert(loaded)
    }

    fn operand(&mut self, source: Source, dtype: DType) -> u32 {
        let operands = &mut self.draft.operands;
        operands.iter().position(|own| *own == (source, dtype)).unwrap_or_else(|| {
            operands.push((source, dtype));
            operands.len() - 1
        }) as u32
    }

    fn put(&mut self, segment: usize, operand: u32, value: Lane<'a>) {
        let value = if value.ty.is_mask() { value.to_bits() } else { value };
        let (value, format) = value.encode(self.draft.operands[operand as usize].1);
        self.draft.segments[segment].1.push(Store { operand, value: value.id, sink: Sink::Element(format) });
    }

    /// Stores a value in a new column, and gives that with its load.
    fn column(&mut self, segment: usize, value: Lane<'a>) -> (u32, Lane<'a>) {
        let operand = self.operand(Source::Column(self.draft.operands.len()), dtype_of(value.ty));
        self.put(segment, operand, value);
        let loaded = self.lanes.load(operand, dtype_of(value.ty));
        (operand, if value.ty.is_mask() { loaded.lt(0) } else { loaded })
    }

    /// A column that the next segments start with `first` in.
    pub fn keep(&mut self, first: Made<'a>) -> Column<'a> {
        let first = self.here(first);
        let (operand, lane) = self.column(self.current(), first);
        Column { operand, value: Made { lane, segment: self.current() + 1 } }
    }

    pub fn update(&mut self, column: &Column<'a>, next: Made<'a>) {
        let next = self.here(next);
        self.put(
            self.current(),
            column.operand,
            if next.ty.is_mask() { next.convert(column.value.lane.ty) } else { next },
        );
    }

    pub fn store(&mut self, source: Source, dtype: DType, value: Made<'a>) {
        let (operand, value) = (self.operand(source, dtype), self.here(value));
        self.put(self.current(), operand, value);
    }

    pub fn load_integer(&mut self, source: Source) -> Lane<'a> {
        self.lanes.load(self.operand(source, DType::I64), DType::I64)
    }

    pub fn load_parts(&mut self, source: impl Fn(usize) -> Source, dtype: DType) -> Parts<'a> {
        let load = |part: usize| {
            let operand = self.operand(source(part), dtype.part());
            self.made(self.lanes.load(operand, dtype.part()))
        };
        (0..1 + usize::from(dtype.is_complex())).map(load).collect()
    }

    pub fn gather(&mut self, address: Lane<'a>, dtype: DType) -> Lane<'a> {
        self.lanes.gather(self.operand(Source::Anywhere, DType::U8), address, dtype)
    }

    pub fn constant(&self, value: Scalar) -> Parts<'a> {
        let parts = if value.dtype().is_complex() { value.parts().to_vec() } else { vec![value] };
        parts.into_iter().map(|part| self.made(self.lanes.scalar(part))).collect()
    }

    pub fn zero(&self, dtype: DType) -> Parts<'a> {
        self.constant(Scalar::from_i128(dtype, 0))
    }

    pub fn select(&mut self, mask: Lane<'a>, yes: &[Made<'a>], no: &[Made<'a>]) -> Parts<'a> {
        let one = |(&yes, &no): (&Made<'a>, &Made<'a>)| {
            let (yes, no) = (self.here(yes), self.here(no));
            self.made(if yes.id == no.id { yes } else { mask.select(yes, no) })
        };
        yes.iter().zip(no).map(one).collect()
    }

    pub fn alarm(&mut self, mask: Lane<'a>) {
        self.alarm = Some(self.alarm.map_or(mask, |earlier| earlier | mask));
    }

    fn sum(&mut self, source: Source, value: Lane<'a>) {
        let (operand, segment) = (self.operand(source, dtype_of(value.ty)), self.current());
        let sink = Sink::Total { monoid: Monoid::Sum, is_fused: false };
        self.draft.segments[segment].1.push(Store { operand, value: value.id, sink });
    }

    /// Adds up the terms of a carried variable, in any order.
    pub fn total(&mut self, at: usize, terms: &[Made<'a>], is_exact: bool) {
        let terms = Vec::from_iter(terms.iter().map(|&term| self.here(term)));
        for term in terms.iter().filter(|&&term| is_exact && !is_small(term)) {
            self.alarm(term.gt(LARGEST_TERM) | term.lt(-LARGEST_TERM));
        }
        terms.into_iter().reduce(|sum, term| sum + term).into_iter().for_each(|sum| self.sum(Source::Sum(at), sum));
    }

    /// Ends a segment, and gives the number of the next.
    pub fn cut(&mut self) -> usize {
        let segment = self.current();
        if let Some(alarm) = self.alarm.take() {
            self.sum(Source::Alarms, alarm.to_bits());
            self.draft.segments[segment].0.has_alarm = true;
        }
        self.draft.segments.push(Default::default());
        segment + 1
    }

    /// Ends the last segment of a loop.
    pub fn repeat(&mut self, first: usize, again: Lane<'a>) {
        self.sum(Source::Again, again.to_bits());
        let next = self.cut();
        self.draft.segments[next - 1].0.repeats_from = Some(first);
    }
}

/// Whether it is a choice between small constants, as a count's term is.
fn is_small(term: Lane<'_>) -> bool {
    let is_small_at = |id: ValueId| is_small(term.lanes.lane(id));
    let is_mask = |id: ValueId| term.lanes.lane(id).made_by(Prim::Bitcast).is_some_and(|own| own.ty.is_mask());
    match term.lanes.inst(term.id) {
        Inst::Const(bits) => (-LARGEST_TERM..=LARGEST_TERM).contains(&(bits as i64)),
        Inst::Op(Prim::Select, args) => is_small_at(args[1]) && is_small_at(args[2]),
        Inst::Op(Prim::And | Prim::AndNot, args) => is_mask(args[0]) && is_small_at(args[1]),
        _ => false,
    }
}
