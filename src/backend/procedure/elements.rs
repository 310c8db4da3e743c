//! The address of an element, whose every index is checked against the sizes that the runtime has given.

use std::collections::BTreeSet;
use std::rc::Rc;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};
use smallvec::SmallVec;

use super::Emitter;
use crate::ir::procedure::{Element, Loop, Place, Slot, Statement, Variable};

/// More would crowd a loop's own values out of the registers.
const MOST_HELD: usize = 7;

pub(super) type Values = SmallVec<[Value; 3]>;

/// Where some indices lead, whether they are in range or not.
pub(super) struct Located {
    pub address: Value,
    pub is_inside: Value,
    /// Along each axis, counted from its start.
    pub places: Values,
}

impl Emitter<'_> {
    pub(super) fn load_element(&mut self, to: Variable, element: &Element) {
        if let Some(register) = self.relayed(element) {
            self.check_stream(element);
            self.values.insert(Place::Scalar(to), [self.builder.use_var(register)][..].into());
        } else {
            let address = self.address(element, false);
            self.load_variable(to, (address, 0));
        }
    }

    pub(super) fn store_element(&mut self, element: &Element, value: Variable) {
        let address = self.address(element, true);
        self.store_variable(value, (address, 0));
        if let Some(register) = self.relayed(element) {
            let (stored, before) = (self.get(value), self.builder.use_var(register));
            let stored = self.guard.map_or(stored, |guard| self.select_bits(guard, stored, before));
            self.builder.def_var(register, stored);
        }
    }

    /// Comes before a loop. If its elements that are no streams need only a few words of their arrays, it loads those.
    pub(super) fn hold_descriptions(&mut self, shape: &Loop) {
        let (procedure, exchange, mut words) = (self.unit.procedure, self.unit.exchange, BTreeSet::new());
        if self.held.contains_key(&shape.head)
            || self.flow.sources(shape.head).iter().filter(|&&own| own < shape.head).count() > 1
        {
            return;
        }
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
            words.extend([home.address, if is_store { home.writable_rows() } else { home.size(0) }]);
            words.extend((1..rank).map(|axis| home.size(axis)));
            words.extend((0..rank - usize::from(exchange.is_dense[element.slot])).map(|axis| home.stride(axis)));
        }
        if words.len() <= MOST_HELD {
            let held = Rc::from_iter(words.into_iter().map(|word| (word, self.get_word(word))));
            self.held.extend(shape.blocks.iter().map(|&id| (id, Rc::clone(&held))));
        }
    }

    fn address(&mut self, element: &Element, is_store: bool) -> Value {
        self.check_stream(element);
        if let Some(address) = self.cursor(element) {
            return self.guard.filter(|_| is_store).map_or(address, |guard| self.or_spare(address, guard));
        }
        let indices = Values::from_iter(element.indices.iter().map(|&index| self.get(index)));
        if element.is_from_start
            || self.guard.is_some()
            || indices.iter().any(|&index| self.known(index).is_some_and(|index| index < 0))
        {
            let Located { address, is_inside, .. } = self.locate(element, &indices, is_store);
            return self.checked(address, is_inside, element, is_store);
        }
        // One comparison lets the usual index through, and a negative one goes the long way.
        let (rare, after) = (self.cold_block(), self.builder.create_block());
        for (axis, &index) in indices.iter().enumerate() {
            let (limit, next) = (self.limit(element.slot, axis, is_store), self.builder.create_block());
            let is_inside = self.builder.ins().icmp(IntCC::UnsignedLessThan, index, limit);
            self.builder.ins().brif(is_inside, next, &[], rare, &[]);
            self.builder.switch_to_block(next);
        }
        let address = self.address_at(element.slot, &indices);
        self.builder.ins().jump(after, &[address.into()]);
        self.builder.switch_to_block(rare);
        let Located { address, is_inside, .. } = self.locate(element, &indices, is_store);
        let failing = self.cold_block();
        self.builder.ins().brif(is_inside, after, &[address.into()], failing, &[]);
        self.builder.switch_to_block(failing);
        self.fail(element.failure, Some(&indices));
        self.builder.switch_to_block(after);
        self.builder.append_block_param(after, types::I64)
    }

    /// Fails unless `is_inside`. On the side of a branch that is not taken, it gives a place that does no harm instead.
    fn checked(&mut self, address: Value, is_inside: Value, element: &Element, is_store: bool) -> Value {
        self.check(is_inside, true, element.failure, None);
        match self.guard {
            Some(guard) => self.or_spare(address, if is_store { guard } else { is_inside }),
            None => address,
        }
    }

    /// `address` where `condition` holds, and else that of words which only a step gives a meaning.
    pub(super) fn or_spare(&mut self, address: Value, condition: Value) -> Value {
        let (spare, _) = self.word(0);
        self.builder.ins().select(condition, address, spare)
    }

    /// The size of an axis; or for a store along the first, 0 if the array is read-only.
    pub(super) fn limit(&mut self, slot: Slot, axis: usize, is_store: bool) -> Value {
        self.described(slot, |home| if is_store && axis == 0 { home.writable_rows() } else { home.size(axis) })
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
}
