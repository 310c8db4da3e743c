//! A counted loop runs in **stretches**, in each of which no stream crosses an end of an axis.
//!
//! Before a stretch, each stream's first element is located and checked, and the stretch is cut to the rounds that keep
//! it inside its array. A round then only adds a stride. So a negative index or an error needs no second copy of the loop.

use crate::passes::loops::Surveyed;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, InstBuilder, StackSlot, StackSlotData, StackSlotKind, Type, Value, types};
use cranelift_frontend::Variable as Register;
use hashbrown::HashMap;
use smallvec::SmallVec;
use std::rc::Rc;

use super::elements::{Located, Values};
use super::scalars::{access, type_of};
use super::{Emitter, ROUNDS_BETWEEN_POLLS};
use crate::ir::lane::Ty;
use crate::ir::procedure::{Arithmetic, Computation, Counted, Element, Statement, StepId, Stream, Variable};

/// The stretch of the loop that is being emitted.
pub(super) struct Stretch<'a> {
    pub counted: &'a Counted<'a>,
    /// The position that it ends before.
    end: Pinned,
    /// Where it joins the way on which vectors have taken all its rounds.
    finished: Option<Block>,
    /// What is then left of the rounds before a poll, unless a loop inside counts too.
    rounds: Option<Pinned>,
    streams: Vec<Cursor>,
    /// What moves from one round to the next, and by how much.
    movers: Vec<(Register, Advance)>,
    /// For each group, whether any of its streams is outside its array.
    groups: HashMap<StepId, Pinned>,
    /// The same for all, if it has several.
    any_outside: Option<Pinned>,
    /// For its relay: what the last round has stored, and what this one has.
    relayed: Option<[Register; 2]>,
}

/// With more streams than this, those that move alike share a register, which is the loop's position if that can be.
const MOST_POINTERS: usize = 4;

/// The general registers that are left to what a round computes.
const TEMPORARIES: usize = 5;

/// A value that stays as it is for a stretch. Left to itself, Cranelift would work some of these out in every round, and
/// would spill the round's own values to keep others in registers. So each goes to the stack, and is loaded either where
/// it is used or, if there is a register to spare, once before the rounds.
#[derive(Clone, Copy)]
enum Pinned {
    OnStack(StackSlot, Type),
    Loaded(Value),
}

#[derive(Clone, Copy)]
enum Advance {
    Known(i64),
    Pinned(Pinned),
}

/// Where a stream is. Its address is the sum of the parts that it has.
#[derive(Clone, Copy)]
struct Cursor {
    fixed: Option<Pinned>,
    moving: Option<Moving>,
}

#[derive(Clone, Copy)]
enum Moving {
    Own(Register),
    /// The loop's position, shifted left by so many bits. An instruction does that as it forms the address.
    Position(u32),
}

/// Where a stream is in the first round of a stretch, and how far it moves in each.
#[derive(Clone, Copy)]
pub(super) struct Start {
    pub address: Value,
    pub advance: Option<Value>,
    /// `None` if that has been checked.
    pub is_inside: Option<Value>,
}

impl<'a> Emitter<'a> {
    fn pin(&mut self, value: Value) -> Pinned {
        let slot = self.builder.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 3));
        let address = self.builder.ins().stack_addr(types::I64, slot, 0);
        self.builder.ins().store(access(), value, address, 0);
        Pinned::OnStack(slot, self.builder.func.dfg.value_type(value))
    }

    fn pinned(&mut self, pinned: Pinned) -> Value {
        let (slot, ty) = match pinned {
            Pinned::OnStack(slot, ty) => (slot, ty),
            Pinned::Loaded(value) => return value,
        };
        let address = self.builder.ins().stack_addr(types::I64, slot, 0);
        self.builder.ins().load(ty, access(), address, 0)
    }

    /// Starts a stretch of at least one round, which ends before `until`.
    pub(super) fn start_stretch(&mut self, counted: &'a Counted<'a>, until: Option<Value>, own: &Surveyed<'_>) {
        let (position, count) = (self.get(counted.counter.position), self.get(counted.counter.count));
        let count = until.map_or(count, |until| self.builder.ins().smin(count, until));
        let (left, most) = (self.builder.ins().isub(count, position), self.integer(ROUNDS_BETWEEN_POLLS));
        let (mut length, mut starts) = (self.builder.ins().umin(left, most), Vec::<Start>::new());
        for stream in &counted.streams {
            let Element { indices, failure, .. } = stream.element;
            let indices = Values::from_iter(indices.iter().map(|&index| self.at_start(counted, index)));
            let mut first = self.locate(stream.element, &indices, stream.is_store);
            if stream.comes_first {
                let is_outside = self.not(first.is_inside);
                self.fail_if(is_outside, *failure, Some(&indices));
            } else {
                first.address = self.or_spare(first.address, first.is_inside);
            }
            let is_inside = (!stream.comes_first).then_some(first.is_inside);
            // A store to what a round has loaded is where that is, unless it fails first.
            starts.push(match stream.loaded_by() {
                Some(twin) => Start { is_inside, ..starts[twin] },
                None => Start { address: first.address, advance: self.follow(stream, &first, &mut length), is_inside },
            });
        }
        let finished = own.vectors.is_ok().then(|| self.builder.create_block());
        if let Some((vectors, finished)) = own.vectors.as_ref().ok().zip(finished) {
            length = self.offer_to_vectors(vectors, &mut starts, (length, finished));
        }
        let (streams, movers) = self.start_cursors(counted, &starts);
        let (mut groups, mut any) = (HashMap::new(), None);
        for (&leader, members) in &counted.groups {
            let are_inside = members
                .iter()
                .filter_map(|own| starts[own.0].is_inside)
                .reduce(|all, own| self.builder.ins().band(all, own));
            let Some(is_outside) = are_inside.map(|are_inside| self.not(are_inside)) else { continue };
            groups.insert(leader, self.pin(is_outside));
            any = Some(any.map_or(is_outside, |any| self.builder.ins().bor(any, is_outside)));
        }
        let any_outside = any.filter(|_| groups.len() > 1).map(|any| self.pin(any));
        let procedure = self.unit.procedure;
        let outside =
            if own.is_innermost { counted.shape.outside(procedure, self.flow, &[]).variables } else { Vec::new() };
        let outside = outside.into_iter().filter(|&variable| !procedure.variables[variable].is_complex());
        let outside = Vec::from_iter(outside.map(|variable| (variable, self.get(variable))));
        let outside = Vec::from_iter(outside.into_iter().map(|(variable, value)| (variable, self.pin(value))));
        self.count_rounds(length);
        let rounds = own.is_innermost.then(|| self.builder.use_var(self.rounds)).map(|rounds| self.pin(rounds));
        let position = self.get(counted.counter.position);
        let end = self.builder.ins().iadd(position, length);
        // After this store, Cranelift no longer knows what the others have left on the stack.
        let end = self.pin(end);
        let copies = Rc::from_iter(outside.into_iter().map(|(variable, pinned)| (variable, self.pinned(pinned))));
        self.copies.extend(counted.shape.blocks[1..].iter().map(|&id| (id, Rc::clone(&copies))));
        self.hold_descriptions(&counted.shape, &counted.shape.blocks[1..]);
        let relayed = counted.relay.map(|relay| {
            let dtype = self.unit.procedure.slots[counted.streams[relay.load].element.slot].0;
            let first = self.load(dtype, (starts[relay.load].address, 0));
            [(); 2].map(|()| {
                let register = self.builder.declare_var(type_of(Ty::of(dtype)));
                self.builder.def_var(register, first);
                register
            })
        });
        let mut stretch = Stretch { counted, end, finished, rounds, streams, movers, groups, any_outside, relayed };
        if own.is_innermost && !counted.shape.statements(procedure).any(|own| matches!(own, Statement::Step(_))) {
            self.use_spare_registers(&mut stretch);
        }
        self.stretches.push(stretch);
    }

    /// Gives a cursor for each stream, and the movers among their parts.
    fn start_cursors(&mut self, counted: &Counted<'a>, starts: &[Start]) -> (Vec<Cursor>, Vec<(Register, Advance)>) {
        let (mut cursors, mut movers, mut shared) = (Vec::<Cursor>::new(), Vec::new(), Vec::new());

        let is_crowded =
            counted.streams.iter().filter(|own| own.loaded_by().is_none() && own.moves()).count() > MOST_POINTERS;
        for (stream, &Start { address, advance, .. }) in counted.streams.iter().zip(starts) {
            let bytes = advance.and_then(|advance| self.known(advance));
            let key = bytes.ok_or((stream.element.slot, &stream.slopes));
            let cursor = match (advance, bytes) {
                _ if let Some(twin) = stream.loaded_by() => cursors[twin],
                (None, _) => Cursor { fixed: Some(self.pin(address)), moving: None },
                (_, Some(bytes @ (1 | 2 | 4 | 8))) if is_crowded => {
                    let passed = self.shifted_position(counted, bytes.ilog2());
                    let origin = self.builder.ins().isub(address, passed);
                    Cursor { fixed: Some(self.pin(origin)), moving: Some(Moving::Position(bytes.ilog2())) }
                }
                (Some(advance), _) => {
                    let known = shared.iter().find(|known: &&(_, _)| known.0 == key).map(|known| known.1);
                    let register = known.unwrap_or_else(|| {
                        let (register, first) =
                            (self.builder.declare_var(types::I64), if is_crowded { self.integer(0) } else { address });
                        self.builder.def_var(register, first);
                        shared.extend(is_crowded.then_some((key, register)));
                        movers
                            .push((register, bytes.map_or_else(|| Advance::Pinned(self.pin(advance)), Advance::Known)));
                        register
                    });
                    Cursor { fixed: is_crowded.then(|| self.pin(address)), moving: Some(Moving::Own(register)) }
                }
            };
            cursors.push(cursor);
        }
        (cursors, movers)
    }

    fn shifted_position(&mut self, counted: &Counted<'a>, bits: u32) -> Value {
        let (position, bits) = (self.get(counted.counter.position), self.integer(bits.into()));
        self.builder.ins().ishl(position, bits)
    }

    /// Loads as many of the values that every round needs as there are registers left for.
    fn use_spare_registers(&mut self, stretch: &mut Stretch<'a>) {
        let (procedure, counted) = (self.unit.procedure, stretch.counted);
        let (body, params) = (counted.counter.body, super::scalars(&procedure.blocks[counted.shape.head].params));
        let variables = self.copies[&body].iter().map(|copy| copy.0).chain(params.map(|param| param.1));
        let taken = variables.filter(|&own| !procedure.variables[own].part().is_float()).count()
            + self.held.get(&body).map_or(0, |held| held.len())
            + stretch.movers.len()
            + usize::from(stretch.relayed.is_some());
        let advances = stretch
            .movers
            .iter_mut()
            .filter_map(|own| if let Advance::Pinned(by) = &mut own.1 { Some(by) } else { None });
        let wanted =
            stretch.streams.iter_mut().filter_map(|own| own.fixed.as_mut()).chain(advances).chain([&mut stretch.end]);
        for pinned in
            wanted.chain(&mut stretch.any_outside).take(self.unit.registers.saturating_sub(taken + TEMPORARIES))
        {
            *pinned = Pinned::Loaded(self.pinned(*pinned));
        }
    }

    /// Cuts `length` to the rounds in which a stream stays as it is, inside or outside. Gives how far it moves in each.
    fn follow(&mut self, stream: &Stream<'a>, first: &Located, length: &mut Value) -> Option<Value> {
        let (slot, mut advance, one) = (stream.element.slot, None, self.integer(1));
        for (axis, &slope) in stream.slopes.iter().enumerate().filter(|axis| *axis.1 != 0) {
            let (limit, stride, place) = (self.limit(slot, axis, false), self.stride(slot, axis), first.places[axis]);
            let (factor, spacing) = (self.integer(slope), self.integer(slope.abs()));
            let step = match self.known(stride) {
                Some(bytes) => self.integer(bytes * slope),
                None => self.builder.ins().imul(stride, factor),
            };
            let mut room =
                if slope > 0 { self.builder.ins().isub(limit, place) } else { self.builder.ins().iadd(place, one) };
            if slope.abs() > 1 {
                let further = self.builder.ins().isub(room, one);
                let steps = self.builder.ins().udiv(further, spacing);
                room = self.builder.ins().iadd(steps, one);
            }
            // One that is outside may be inside in the next round.
            let room = if stream.comes_first { room } else { self.builder.ins().select(first.is_inside, room, one) };
            *length = self.builder.ins().umin(*length, room);
            advance = Some(advance.map_or(step, |before| self.builder.ins().iadd(before, step)));
        }
        advance
    }

    /// The value that a variable which has a slope would get in this round, if nothing overflowed.
    fn at_start(&mut self, counted: &Counted<'a>, variable: Variable) -> Value {
        let Some(computation) = self.flow.definition(variable).filter(|_| counted.shape.is_inside(variable)) else {
            return self.get(variable);
        };
        let variables = &self.unit.procedure.variables;
        match computation {
            Computation::Map(op, operands) => {
                let args = SmallVec::<[_; 3]>::from_iter(
                    operands.iter().map(|&own| (self.at_start(counted, own), variables[own])),
                );
                self.map(op, &args, variables[variable])
            }
            Computation::Exact(arithmetic, operands, _) => {
                let [a, b] = operands.map(|operand| self.at_start(counted, operand));
                match arithmetic {
                    Arithmetic::Add => self.builder.ins().iadd(a, b),
                    Arithmetic::Subtract => self.builder.ins().isub(a, b),
                    Arithmetic::Multiply => self.builder.ins().imul(a, b),
                }
            }
            _ => self.compute(variable, computation)[0],
        }
    }

    /// Makes the test of each group that an element leads. In a diamond, that waits until something could be seen.
    pub(super) fn check_stream(&mut self, element: &Element) {
        for place in 0..self.stretches.len() {
            match self.guard {
                _ if !self.stretches[place].groups.contains_key(&element.failure) => {}
                Some(guard) => self.deferred.push((place, element.failure, guard)),
                None => self.check_group(place, element.failure),
            }
        }
    }

    /// Makes the tests that have waited, behind one for them all.
    pub(super) fn settle_checks(&mut self) {
        let (deferred, guard) = (std::mem::take(&mut self.deferred), self.guard.take());
        let check_each = |this: &mut Self| {
            for &(place, leader, guard) in &deferred {
                this.guard = Some(guard);
                this.check_group(place, leader);
            }
        };
        match &deferred[..] {
            [first, _, ..]
                if deferred.iter().all(|own| own.0 == first.0)
                    && let Some(any) = self.stretches[first.0].any_outside =>
            {
                let (any, rare, after) = (self.pinned(any), self.cold_block(), self.builder.create_block());
                self.branch(any, rare, after);
                self.builder.switch_to_block(rare);
                check_each(self);
                self.builder.ins().jump(after, &[]);
                self.builder.switch_to_block(after);
            }
            _ => check_each(self),
        }
        self.guard = guard;
    }

    /// The address of an element that is part of a stream.
    pub(super) fn cursor(&mut self, element: &Element) -> Option<Value> {
        let (place, stream) = self.stream_of(element)?;
        let Cursor { fixed, moving } = self.stretches[place].streams[stream];
        let moving = moving.map(|moving| match moving {
            Moving::Own(register) => self.builder.use_var(register),
            Moving::Position(bits) => self.shifted_position(self.stretches[place].counted, bits),
        });
        let parts = [fixed.map(|fixed| self.pinned(fixed)), moving];
        parts.into_iter().flatten().reduce(|a, b| self.builder.ins().iadd(a, b))
    }

    /// The innermost stretch in which an element has a stream, and that stream.
    pub(super) fn stream_of(&self, element: &Element) -> Option<(usize, usize)> {
        let stream = |(place, own): (usize, &Stretch<'_>)| Some((place, *own.counted.stream_of.get(&element.failure)?));
        self.stretches.iter().enumerate().rev().find_map(stream)
    }

    /// The register that stands for an element of a relay.
    pub(super) fn relayed(&self, element: &Element) -> Option<Register> {
        let (place, stream) = self.stream_of(element)?;
        let (relay, registers) = self.stretches[place].counted.relay.zip(self.stretches[place].relayed)?;
        [relay.load, relay.store].iter().position(|&own| own == stream).map(|at| registers[at])
    }

    /// Fails for the first stream of a group that is outside its array, if any is.
    fn check_group(&mut self, stretch: usize, leader: StepId) {
        let (counted, is_outside) = (self.stretches[stretch].counted, self.stretches[stretch].groups[&leader]);
        let (is_outside, members) = (self.pinned(is_outside), &counted.groups[&leader]);
        let failing = self.leave_if(is_outside);
        self.aside(failing, |this| {
            for (done, &(stream, failure)) in members.iter().enumerate() {
                let Stream { element, is_store, .. } = counted.streams[stream];
                let indices = Values::from_iter(element.indices.iter().map(|&index| this.at_start(counted, index)));
                let next = (done + 1 < members.len()).then(|| {
                    let (is_inside, [next, own]) =
                        (this.locate(element, &indices, is_store).is_inside, [(); 2].map(|()| this.cold_block()));
                    this.branch(is_inside, next, own);
                    this.builder.switch_to_block(own);
                    next
                });
                this.fail(failure, Some(&indices));
                next.into_iter().for_each(|next| this.builder.switch_to_block(next));
            }
        });
    }

    /// Ends a round, whose values the head's parameters have been given. It goes on after the last of the stretch.
    pub(super) fn end_round(&mut self, stretch: usize) {
        for (register, advance) in self.stretches[stretch].movers.clone() {
            let advance = match advance {
                Advance::Known(bytes) => self.integer(bytes),
                Advance::Pinned(pinned) => self.pinned(pinned),
            };
            let before = self.builder.use_var(register);
            let after = self.builder.ins().iadd(before, advance);
            self.builder.def_var(register, after);
        }
        if let Some([last, own]) = self.stretches[stretch].relayed {
            let stored = self.builder.use_var(own);
            self.builder.def_var(last, stored);
        }
        let Stretch { counted, end, .. } = &self.stretches[stretch];
        let (body, position, end) = (self.blocks[&counted.counter.body], counted.counter.position, *end);
        let (next, end, after) = (self.get(position), self.pinned(end), self.builder.create_block());
        let goes_on = self.builder.ins().icmp(IntCC::NotEqual, next, end);
        self.builder.ins().brif(goes_on, body, &[], after, &[]);
        self.builder.switch_to_block(after);
        // Or else Cranelift would keep the round's own position for this, and add 1 again.
        self.builder.def_var(self.registers[&position][0], end);
        if let Some(rounds) = self.stretches[stretch].rounds.map(|rounds| self.pinned(rounds)) {
            self.builder.def_var(self.rounds, rounds);
        }
        if let Some(finished) = self.stretches[stretch].finished {
            self.builder.ins().jump(finished, &[]);
            self.builder.switch_to_block(finished);
        }
    }
}
