//! The address of an element, whose every index is checked against the sizes that the runtime has given.

use std::collections::BTreeSet;
use std::rc::Rc;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};
use smallvec::SmallVec;

use super::{Emitter, Parts};
use crate::ir::procedure::{BlockId, Element, Loop, Place, Slot, Statement, Variable};

const MOST_KNOWN: usize = 12;

/// Two indices are compared through this many operations.
const MOST_COMPARED: usize = 2;

pub(super) type Values = SmallVec<[Value; 3]>;

/// Where some indices lead, whether they are in range or not.
pub(super) struct Located {
    pub address: Value,
    pub is_inside: Value,
    /// Along each axis, counted from its start.
    pub places: Values,
}

/// What need not be done again on the way through a round.
#[derive(Clone, Default)]
pub(super) struct Known<'a> {
    places: SmallVec<[Checked; 4]>,
    /// The elements that have had these values since the last store.
    values: SmallVec<[(&'a Element, Parts); 2]>,
}

#[derive(Clone, Copy, PartialEq)]
struct Checked {
    slot: Slot,
    axis: usize,
    index: Variable,
    place: Value,
    is_writable: bool,
}

impl Known<'_> {
    pub fn forget_values(&mut self) {
        self.values.clear();
    }
}

impl<'a> Emitter<'a> {
    /// What holds on every way to a block. The head of a loop starts afresh.
    pub(super) fn known_at(&self, block: BlockId) -> Known<'a> {
        let both = |mut all: Known<'a>, other: Known<'a>| {
            all.places.retain(|own| other.places.contains(own));
            all.values.retain(|own| other.values.iter().any(|known| std::ptr::eq(known.0, own.0) && known.1 == own.1));
            all
        };
        self.flow
            .sources(block)
            .iter()
            .map(|source| self.left.get(source).cloned().unwrap_or_default())
            .reduce(both)
            .unwrap_or_default()
    }

    pub(super) fn load_element(&mut self, to: Variable, element: &'a Element) {
        self.check_stream(element);
        let is_it = |other: &Element| {
            let mut pairs = other.indices.iter().zip(&element.indices);
            other.slot == element.slot && pairs.all(|(&a, &b)| self.flow.are_equal(a, b, MOST_COMPARED))
        };
        if let Some((_, parts)) = self.known.values.iter().find(|known| is_it(known.0)) {
            self.values.insert(Place::Scalar(to), parts.clone());
        } else if let Some(register) = self.relayed(element) {
            self.values.insert(Place::Scalar(to), [self.builder.use_var(register)][..].into());
        } else {
            let address = self.address(element, false);
            self.load_variable(to, (address, 0));
            // Under a guard, only a stream has a check of its own that the next load still makes.
            if self.known.values.len() < MOST_KNOWN && (self.guard.is_none() || self.stream_of(element).is_some()) {
                let parts = self.parts_of(to);
                self.known.values.push((element, parts));
            }
        }
    }

    pub(super) fn store_element(&mut self, element: &'a Element, value: Variable) {
        self.check_stream(element);
        self.settle_checks();
        let address = self.address(element, true);
        self.store_variable(value, (address, 0));
        if let Some(register) = self.relayed(element) {
            let (stored, before) = (self.get(value), self.builder.use_var(register));
            let stored = self.guard.map_or(stored, |guard| self.select_bits(guard, stored, before));
            self.builder.def_var(register, stored);
        }
        let parts = self.parts_of(value);
        self.known.values = self.guard.is_none().then_some((element, parts)).into_iter().collect();
    }

    /// Comes just before a loop's rounds. If its elements that are no streams need only a few words of their arrays, it
    /// loads those.
    pub(super) fn hold_descriptions(&mut self, shape: &Loop, blocks: &[BlockId]) {
        let (procedure, exchange, mut words) = (self.unit.procedure, self.unit.exchange, BTreeSet::new());
        for statement in shape.statements(procedure) {
            let (element, is_store) = match statement {
                Statement::Load(_, element) => (element, false),
                Statement::Store(element, _) => (element, true),
                Statement::Step(_) => return,
                _ => continue,
            };
            if shape.makes(Place::Array(element.slot)) || self.is_stream(element) {
                continue;
            }
            let (home, rank) = (exchange.home(element.slot), element.indices.len());
            words.extend([
                home.address,
                if is_store && !exchange.is_own[element.slot] { home.writable_rows() } else { home.size(0) },
            ]);
            words.extend((1..rank).map(|axis| home.size(axis)));
            words.extend((0..rank - usize::from(exchange.is_dense[element.slot])).map(|axis| home.stride(axis)));
        }
        // More would crowd the loop's own values out of the registers.
        if words.len() <= self.unit.registers / 2 && !self.held.contains_key(&shape.head) {
            let held = Rc::from_iter(words.into_iter().map(|word| (word, self.get_word(word))));
            self.held.extend(blocks.iter().map(|&id| (id, Rc::clone(&held))));
        }
    }

    fn address(&mut self, element: &Element, is_store: bool) -> Value {
        if let Some(address) = self.cursor(element) {
            return self.guard.filter(|_| is_store).map_or(address, |guard| self.or_spare(address, guard));
        }
        let indices = Values::from_iter(element.indices.iter().map(|&index| self.get(index)));
        let Some(guard) = self.guard else {
            let places =
                Values::from_iter((0..indices.len()).map(|axis| self.place(element, (axis, &indices), is_store)));
            return self.address_at(element.slot, &places);
        };
        // On the side of a branch that is not taken, it gives a place that does no harm.
        let Located { address, is_inside, .. } = self.locate(element, &indices, is_store);
        let is_outside = self.not(is_inside);
        self.settle_checks();
        self.fail_if(is_outside, element.failure, None);
        self.or_spare(address, if is_store { guard } else { is_inside })
    }

    /// Checks one index, and counts it from the start of its axis.
    fn place(&mut self, element: &Element, (axis, indices): (usize, &[Value]), is_store: bool) -> Value {
        let (slot, index) = (element.slot, element.indices[axis]);
        let is_writable = is_store || axis > 0 || self.unit.exchange.is_own[slot];
        let is_it = |own: &&Checked| {
            (own.slot, own.axis) == (slot, axis) && self.flow.are_equal(own.index, index, MOST_COMPARED)
        };
        let known = self.known.places.iter().rfind(is_it).copied();
        if let Some(known) = known.filter(|known| known.is_writable || !is_store) {
            return known.place;
        }
        let (limit, mut place) = (self.limit(slot, axis, is_store), known.map_or(indices[axis], |known| known.place));
        let is_from_end = self
            .known(place)
            .map(|constant| constant < 0)
            .or((element.is_from_start || known.is_some()).then_some(false));
        if is_from_end == Some(true) {
            place = self.builder.ins().iadd(place, limit);
        }
        let is_outside = self.builder.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, place, limit);
        if is_from_end.is_some() {
            self.fail_if(is_outside, element.failure, Some(indices));
        } else {
            // One comparison lets the usual index through, and a negative one goes the long way.
            let ([rare, failing], after) = ([(); 2].map(|()| self.cold_block()), self.builder.create_block());
            self.builder.ins().brif(is_outside, rare, &[], after, &[place.into()]);
            self.builder.switch_to_block(rare);
            let wrapped = self.builder.ins().iadd(place, limit);
            let is_inside = self.builder.ins().icmp(IntCC::UnsignedLessThan, wrapped, limit);
            self.builder.ins().brif(is_inside, after, &[wrapped.into()], failing, &[]);
            self.builder.switch_to_block(failing);
            self.fail(element.failure, Some(indices));
            self.builder.switch_to_block(after);
            place = self.builder.append_block_param(after, types::I64);
        }
        if self.known.places.len() == MOST_KNOWN {
            self.known.places.remove(0);
        }
        self.known.places.push(Checked { slot, axis, index, place, is_writable });
        place
    }

    /// `address` where `condition` holds, and else that of words which only a step gives a meaning.
    pub(super) fn or_spare(&mut self, address: Value, condition: Value) -> Value {
        let (spare, _) = self.word(0);
        self.builder.ins().select(condition, address, spare)
    }

    /// The size of an axis; or for a store along the first, 0 if the array is read-only.
    pub(super) fn limit(&mut self, slot: Slot, axis: usize, is_store: bool) -> Value {
        let may_refuse = is_store && axis == 0 && !self.unit.exchange.is_own[slot];
        self.described(slot, |home| if may_refuse { home.writable_rows() } else { home.size(axis) })
    }

    pub(super) fn locate(
        &mut self,
        &Element { slot, is_from_start, .. }: &Element,
        indices: &[Value],
        is_store: bool,
    ) -> Located {
        let (mut places, mut are_inside) = (Values::new(), Values::new());
        for (axis, &index) in indices.iter().enumerate() {
            let limit = self.limit(slot, axis, is_store);
            places.push(if is_from_start {
                index
            } else {
                let sign = self.integer(63);
                let if_negative = self.builder.ins().sshr(index, sign);
                let from_end = self.builder.ins().band(limit, if_negative);
                self.builder.ins().iadd(index, from_end)
            });
            are_inside.push(self.builder.ins().icmp(IntCC::UnsignedLessThan, places[axis], limit));
        }
        let is_inside = are_inside[1..].iter().fold(are_inside[0], |all, &own| self.builder.ins().band(all, own));
        Located { address: self.address_at(slot, &places), is_inside, places }
    }

    fn address_at(&mut self, slot: Slot, places: &[Value]) -> Value {
        let first = self.described(slot, |home| home.address);
        places.iter().enumerate().fold(first, |address, (axis, &place)| {
            let stride = self.stride(slot, axis);
            let offset = self.builder.ins().imul(place, stride);
            self.builder.ins().iadd(address, offset)
        })
    }

    pub(super) fn spares(&mut self, slots: [Slot; 2]) -> Value {
        let [target, other] = slots.map(|slot| self.unit.exchange.reaches[slot].expect("such a slot has a reach"));
        let is_free = self.get_word(target + 2);
        let is_free = self.compare(IntCC::NotEqual, is_free, 0);
        if target == other {
            return is_free;
        }
        let [before, after] = [(target, other), (other, target)].map(|(low, high)| {
            let (end, start) = (self.get_word(low + 1), self.get_word(high));
            self.builder.ins().icmp(IntCC::UnsignedLessThanOrEqual, end, start)
        });
        let are_apart = self.builder.ins().bor(before, after);
        self.builder.ins().band(is_free, are_apart)
    }
}
