//! The lane code of one variant: its members joined, at its width, with each gather checked and addressed.

use super::{Access, Order, Target, Variant};
use crate::base::tensor::DType;
use crate::ir::graph::Monoid;
use crate::ir::lane::{Code, Features, Format, Fragment, Inst, Lane, Lanes, Narrowing, Prim, Ty, ValueId};
use crate::passes::lower::{Gather, Sink, Strip};

/// `fn(status, index, size) -> i64`, which records the index if it is out of range, and gives 0.
pub(crate) const BAD_INDEX_SYMBOL: &str = "cinn_report_index";

pub(super) struct Body {
    pub code: Code,
    pub stores: Vec<Stored>,
    pub totals: Vec<Total>,
    pub searches: Vec<Search>,
    pub routines: Vec<Fragment>,
    /// Whether a run is likely to be long.
    pub is_flat: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Stored {
    pub operand: u32,
    pub format: Format,
    pub value: ValueId,
}

/// A value that is accumulated. Only the total is stored.
pub(super) struct Total {
    pub to: Stored,
    /// If present, the value is multiplied by this as it is added, with one rounding.
    pub factor: Option<ValueId>,
    pub identity: ValueId,
    /// Whether a lane that is seen twice changes nothing.
    pub is_idempotent: bool,
    /// Of an accumulator and a value, or of two accumulators.
    pub combine: Fragment,
    /// From an accumulator to what is stored.
    pub finish: Fragment,
}

/// A search for the first greatest of a key, which is a float or a signed integer as wide as a lane. A NaN is greatest.
///
/// The best key of each total goes to its operand, and where it was found to `places`. Down the rows, that is the row,
/// as wide as the key. Along the run it is the vector's number and, 8 bytes on, the lane.
pub(super) struct Search {
    pub key: Stored,
    pub places: u32,
    pub least: ValueId,
}

impl Body {
    pub fn new(strips: &[Strip], variant: &Variant, target: &Target) -> Self {
        let lanes = Lanes::new(target.features_at(variant.width.vector_bytes));
        let (mut stores, mut searches, mut wiring) = (vec![], vec![], &variant.wiring[..]);
        let mut terms: Vec<Terms<'_>> = vec![];
        for strip in variant.members.iter().map(|&strip| &strips[strip]) {
            let member = Member { lanes: &lanes, strip, variant, operands: &wiring[..strip.ports.len()] };
            wiring = &wiring[strip.ports.len()..];
            let values = member.values();
            for store in &strip.stores {
                let (operand, value) = (member.operands[store.operand as usize], values[store.value as usize]);
                let dtype = strip.ports[store.operand as usize].dtype;
                match store.sink {
                    Sink::Element(Format::F16) if variant.is_widened(operand) => {
                        stores.push(Stored::new(operand, Format::Bits32, value));
                    }
                    Sink::Element(Format::F16) if !lanes.features.f16 => {
                        let (bits, format) = value.round_to(DType::F16).encode(DType::F16);
                        stores.push(Stored::new(operand, format, bits));
                    }
                    Sink::Element(format) => stores.push(Stored::new(operand, format, value)),
                    Sink::Place { monoid, dtype, position } => {
                        searches.push(member.search(operand, value, monoid, dtype, position));
                    }
                    Sink::Total { monoid, is_fused } => match terms.iter_mut().find(|terms| terms.operand == operand) {
                        Some(terms) => {
                            terms.value = match value.factors().filter(|_| is_fused && monoid == Monoid::Sum) {
                                Some([a, b]) => a.mul_add(b, terms.value),
                                None => combine(monoid, terms.dtype, terms.value, value),
                            }
                        }
                        None => {
                            let dtype = if dtype == DType::Bool { DType::U8 } else { dtype };
                            terms.push(Terms { operand, monoid, dtype, value, is_fused });
                        }
                    },
                }
            }
        }
        let totals = match variant.order {
            Order::Elementwise => {
                stores.extend(terms.iter().map(Terms::finished));
                vec![]
            }
            Order::AlongRun | Order::DownRows => terms.iter().map(Terms::total).collect(),
        };
        let is_flat = strips[variant.members[0]].is_flat;
        Body { code: lanes.finish(), stores, totals, searches, routines: vec![], is_flat }.outlined()
    }

    /// A routine's own code. Its one operand holds two vectors for each argument, and takes the result in the first's place.
    pub fn of_routine(routine: &Fragment) -> Self {
        let format = if routine.code.ty(routine.result).is_64() { Format::Bits64 } else { Format::Bits32 };
        let stores = vec![Stored { operand: 0, format, value: routine.result }];
        Body { code: routine.code.clone(), stores, totals: vec![], searches: vec![], routines: vec![], is_flat: false }
            .outlined()
    }

    fn outlined(mut self) -> Self {
        let results: Vec<ValueId> = self.results().collect();
        self.routines = self.code.outline(results);
        // What only the routines call is theirs alone.
        let is_needed = self.code.needed_by(self.results());
        if !self
            .code
            .values
            .iter()
            .zip(is_needed)
            .any(|((_, inst), is_needed)| is_needed && matches!(inst, Inst::Call { .. }))
        {
            self.code.callees.clear();
        }
        self
    }

    /// The values that the loops take.
    pub fn results(&self) -> impl Iterator<Item = ValueId> + '_ {
        let totals =
            self.totals.iter().flat_map(|total| [total.to.value, total.identity].into_iter().chain(total.factor));
        let searches = self.searches.iter().flat_map(|search| [search.key.value, search.least]);
        self.stores.iter().map(|store| store.value).chain(totals).chain(searches)
    }
}

impl Stored {
    fn new(operand: u32, format: Format, value: Lane<'_>) -> Self {
        assert_eq!(value.ty.is_64(), format == Format::Bits64, "a value is stored at another width");
        Stored { operand, format, value: value.id }
    }
}

/// What the members give to one total, combined.
struct Terms<'a> {
    operand: u32,
    monoid: Monoid,
    dtype: DType,
    value: Lane<'a>,
    is_fused: bool,
}

fn combine<'a>(monoid: Monoid, dtype: DType, total: Lane<'a>, value: Lane<'a>) -> Lane<'a> {
    // In a lane of its own width, an unsigned value fills the sign bit.
    let dtype = if matches!(dtype, DType::U8 | DType::U16) { DType::U32 } else { dtype };
    match monoid {
        Monoid::Sum => total + value,
        Monoid::Product => total * value,
        Monoid::Max => total.maximum(value, dtype),
        Monoid::Min | Monoid::First => total.minimum(value, dtype),
    }
}

impl<'a> Terms<'a> {
    fn finish<'b>(&self, total: Lane<'b>) -> (Lane<'b>, Format) {
        let may_leave_dtype = matches!(self.monoid, Monoid::Sum | Monoid::Product);
        if may_leave_dtype { total.round_to(self.dtype) } else { total }.encode(self.dtype)
    }

    fn identity(&self) -> Lane<'a> {
        self.value.lanes.scalar(self.monoid.identity(self.dtype))
    }

    fn finished(&self) -> Stored {
        // A sum of negative zeros starts from a positive one.
        let needs_identity = self.monoid == Monoid::Sum && self.dtype.is_float();
        let (value, format) = self.finish(if needs_identity { self.value + self.identity() } else { self.value });
        Stored::new(self.operand, format, value)
    }

    fn total(&self) -> Total {
        let (ty, features) = (Ty::of(self.dtype), self.value.lanes.features);
        assert_eq!(self.value.ty, ty, "a total has its terms' type");
        let (combine, ()) = fragment(features, ty, |total, value| (combine(self.monoid, self.dtype, total, value), ()));
        let (finish, format) = fragment(features, ty, |total, _| self.finish(total));
        let factors = self.value.factors().filter(|_| self.is_fused && self.monoid == Monoid::Sum && features.fma);
        Total {
            to: Stored::new(self.operand, format, factors.map_or(self.value, |factors| factors[0])),
            factor: factors.map(|factors| factors[1].id),
            identity: self.identity().id,
            is_idempotent: matches!(self.monoid, Monoid::Max | Monoid::Min),
            combine,
            finish,
        }
    }
}

/// A function of two values of one type, all of whose values have that width.
pub(super) fn fragment<T>(
    features: Features,
    ty: Ty,
    body: impl for<'a> FnOnce(Lane<'a>, Lane<'a>) -> (Lane<'a>, T),
) -> (Fragment, T) {
    let lanes = Lanes::new(features);
    let (result, extra) = body(lanes.push(ty, Inst::Arg(0)), lanes.push(ty, Inst::Arg(1)));
    let result = result.id;
    (Fragment { code: lanes.finish(), result }, extra)
}

/// One strip, as it is copied into a body.
struct Member<'a, 's> {
    lanes: &'a Lanes,
    strip: &'s Strip,
    variant: &'s Variant,
    /// For each of its ports.
    operands: &'s [u32],
}

impl<'a> Member<'a, '_> {
    fn values(&self) -> Vec<Lane<'a>> {
        let (code, bits) = (&self.strip.code, 8 * self.variant.width.lane_bytes as u32);
        let narrowing = (bits < 32).then(|| {
            Narrowing::new(code, self.strip.stores.iter().map(|store| store.value), bits)
                .expect("a strip gets only lanes that it fits")
        });
        let mut values: Vec<Lane<'a>> = Vec::with_capacity(code.values.len());
        for (id, (ty, inst)) in code.values.iter().enumerate() {
            let args: smallvec::SmallVec<[Lane<'a>; 4]> = inst.uses().map(|value| values[value as usize]).collect();
            let narrow = narrowing.as_ref().and_then(|narrowing| narrowing.rewrite(code, id, &values));
            values.push(narrow.unwrap_or_else(|| match *inst {
                Inst::Load { operand, format: Format::F16 } => {
                    let operand = self.operands[operand as usize];
                    self.lanes.load(operand, if self.variant.is_widened(operand) { DType::F32 } else { DType::F16 })
                }
                Inst::Load { operand, format } => {
                    self.lanes.push(*ty, Inst::Load { operand: self.operands[operand as usize], format })
                }
                Inst::Gather { operand, format, .. } => {
                    let gather = self.strip.gathers.iter().find(|gather| gather.source == operand);
                    // One that the strip does not list has its addresses already.
                    let at = gather.map_or(args[0], |gather| self.place(gather, args[0])).id;
                    self.lanes.push(*ty, Inst::Gather { operand: self.operands[operand as usize], at, format })
                }
                Inst::Op(prim, _) => self.primitive(*ty, prim, &args),
                Inst::Call { callee, .. } => self.lanes.call(&code.callees[callee as usize].name, &args, *ty),
                _ => self.lanes.push(*ty, inst.clone()),
            }));
        }
        values
    }

    fn primitive(&self, ty: Ty, prim: Prim, args: &[Lane<'a>]) -> Lane<'a> {
        // Where a mask has its own register, it takes an instruction to turn it into bits, and none to choose by it.
        let mask = |at: usize| {
            let is_worthwhile = self.variant.width.has_mask_registers() && !ty.is_mask();
            args[at].made_by(Prim::Bitcast).filter(|source| is_worthwhile && source.ty.is_mask())
        };
        let choose = |mask, yes, no| args[0].op(ty, Prim::Select, &[mask, yes, no]);
        match prim {
            Prim::And if let Some(mask) = mask(0) => choose(mask, args[1], args[1].with_bits(0)),
            Prim::AndNot if let Some(mask) = mask(0) => choose(mask, args[1].with_bits(0), args[1]),
            Prim::Or if let Some(mask) = mask(1) => choose(mask, args[0].with_bits(u64::MAX), args[0]),
            Prim::RoundHalf => args[0].round_to(DType::F16),
            Prim::Scale => args[0].scale(args[1]),
            _ => args[0].op(ty, prim, args),
        }
    }

    /// Where a gather reads, given an index that may be out of range: a place in a table, an offset in bytes from the
    /// start of a table's row, or an address.
    fn place(&self, gather: &Gather, index: Lane<'a>) -> Lane<'a> {
        let load = |port: u32| self.lanes.load(self.operands[port as usize], DType::I64);
        let access = self.variant.access(self.operands[gather.source as usize]);
        let short = index.made_by(Prim::Convert).filter(|short| short.ty == Ty::I32 && access == Access::Table);
        let (wanted, size) =
            short.map_or((index, load(gather.size)), |short| (short, load(gather.size).convert(Ty::I32)));
        let position = match gather.status {
            None => wanted.max(0).min(size - 1),
            Some(status) => {
                let position = match short {
                    Some(_) => wanted.min_unsigned(wanted + size),
                    None => wanted + wanted.lt(0).select(size, 0),
                };
                let report = || self.lanes.call(BAD_INDEX_SYMBOL, &[load(status), index, load(gather.size)], Ty::I64);
                position.or_else((size - 1).below(position), || report().convert(position.ty))
            }
        };
        match access {
            Access::Table => position,
            Access::TableRow { .. } => position * load(gather.stride),
            _ => load(gather.source) + position * load(gather.stride),
        }
    }

    fn search(&self, operand: u32, value: Lane<'a>, monoid: Monoid, dtype: DType, position: u32) -> Search {
        let bytes = if value.ty.is_64() { 8 } else { self.variant.width.lane_bytes };
        let sign = value.with_bits(1 << (8 * bytes - 1));
        let fills_sign = dtype.is_unsigned() && dtype.size() == bytes;
        let (key, least) = match (monoid == Monoid::Min, value.ty.is_float()) {
            _ if dtype == DType::Bool => (if monoid == Monoid::Min { value ^ 1 } else { value }, sign),
            (false, true) => (value, value.constant(f64::NEG_INFINITY)),
            (true, true) => (-value, value.constant(f64::NEG_INFINITY)),
            (false, false) => (if fills_sign { value ^ sign } else { value }, sign),
            (true, false) => {
                (if fills_sign { value ^ value.with_bits((1 << (8 * bytes - 1)) - 1) } else { !value }, sign)
            }
        };
        let format = [Format::I8, Format::I16, Format::Bits32, Format::Bits64][bytes.ilog2() as usize];
        Search { key: Stored::new(operand, format, key), places: self.operands[position as usize], least: least.id }
    }
}
