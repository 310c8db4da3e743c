//! A counted loop runs in **stretches**, in each of which no stream crosses an end of an axis.
//!
//! Before a stretch, each stream's first element is located and checked, and the stretch is cut to the rounds that keep
//! it inside its array. A round then only adds a stride. So a negative index or an error needs no second copy of the loop.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, InstBuilder, Value, types};
use cranelift_frontend::Variable as Register;
use smallvec::SmallVec;

use super::elements::{Located, Values};
use super::{Emitter, ROUNDS_BETWEEN_POLLS};
use crate::procedure::{Arithmetic, Computation, Counted, Element, Variable};

/// The stretch of the loop that is being emitted.
pub(super) struct Stretch<'a> {
    pub counted: Counted<'a>,
    /// The position that it ends before.
    end: Value,
    /// For each stream: its first address, whether that is inside the array, and its place among `offsets` if it moves.
    streams: Vec<(Value, Value, Option<usize>)>,
    /// How far the streams of one array that move alike have come, and how far they go in a round.
    offsets: Vec<(Register, Value)>,
}

impl<'a> Emitter<'a> {
    /// Starts a stretch of at least one round.
    pub(super) fn start_stretch(&mut self, counted: Counted<'a>, body: Block) {
        let (position, count, most) =
            (self.get(counted.position), self.get(counted.count), self.integer(ROUNDS_BETWEEN_POLLS));
        let left = self.builder.ins().isub(count, position);
        let (mut length, zero, one) = (self.builder.ins().umin(left, most), self.integer(0), self.integer(1));
        let (mut streams, mut offsets, mut movers) = (Vec::new(), Vec::new(), Vec::new());
        for stream in &counted.streams {
            let Element { slot, indices, failure } = stream.element;
            let indices = Values::from_iter(indices.iter().map(|&index| self.at_start(&counted, index)));
            let Located { address, is_inside, places } = self.locate(*slot, &indices, stream.is_store);
            if stream.comes_first {
                self.check(is_inside, true, *failure, Some(&indices));
            }
            let mut advance = None;
            for (axis, &slope) in stream.slopes.iter().enumerate().filter(|axis| *axis.1 != 0) {
                let (limit, stride) = (self.limit(*slot, axis, false), self.described(*slot, |home| home.stride(axis)));
                let room = if slope > 0 {
                    self.builder.ins().isub(limit, places[axis])
                } else {
                    self.builder.ins().iadd(places[axis], one)
                };
                // One that is outside may be inside in the next round.
                let room = if stream.comes_first { room } else { self.builder.ins().select(is_inside, room, one) };
                length = self.builder.ins().umin(length, room);
                let before = advance.unwrap_or(zero);
                advance = Some(if slope > 0 {
                    self.builder.ins().iadd(before, stride)
                } else {
                    self.builder.ins().isub(before, stride)
                });
            }
            let mover = advance.map(|advance| {
                movers.iter().position(|known| *known == (slot, &stream.slopes)).unwrap_or_else(|| {
                    let offset = self.builder.declare_var(types::I64);
                    self.builder.def_var(offset, zero);
                    movers.push((slot, &stream.slopes));
                    offsets.push((offset, advance));
                    offsets.len() - 1
                })
            });
            streams.push((address, is_inside, mover));
        }
        let end = self.builder.ins().iadd(position, length);
        self.count_rounds(length);
        self.builder.ins().jump(body, &[]);
        self.stretches.push(Stretch { counted, end, streams, offsets });
    }

    /// The value that a variable which has a slope would get in this round, if nothing overflowed.
    fn at_start(&mut self, counted: &Counted<'a>, variable: Variable) -> Value {
        let Some(computation) = self.flow.definition(variable).filter(|_| counted.is_inside(variable)) else {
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

    /// That of an element which is part of a stream.
    pub(super) fn streamed_address(&mut self, element: &Element, is_store: bool) -> Option<Value> {
        let (stretch, place) =
            self.stretches.iter().find_map(|own| Some((own, *own.counted.stream_of.get(&element.failure)?)))?;
        let ((mut address, is_inside, mover), comes_first) =
            (stretch.streams[place], stretch.counted.streams[place].comes_first);
        if let Some(offset) = mover.map(|mover| stretch.offsets[mover].0) {
            let offset = self.builder.use_var(offset);
            address = self.builder.ins().iadd(address, offset);
        }
        Some(match self.guard.filter(|_| is_store) {
            _ if !comes_first => self.checked(address, is_inside, element, is_store),
            Some(guard) => self.or_spare(address, guard),
            None => address,
        })
    }

    /// Ends a round, whose values the head's parameters have been given. It goes on after the last of the stretch.
    pub(super) fn end_round(&mut self, stretch: usize) {
        for (offset, advance) in self.stretches[stretch].offsets.clone() {
            let before = self.builder.use_var(offset);
            let after = self.builder.ins().iadd(before, advance);
            self.builder.def_var(offset, after);
        }
        let Stretch { counted, end, .. } = &self.stretches[stretch];
        let (body, position, end) = (self.blocks[&counted.body], counted.position, *end);
        let (position, after) = (self.get(position), self.builder.create_block());
        let goes_on = self.builder.ins().icmp(IntCC::NotEqual, position, end);
        self.builder.ins().brif(goes_on, body, &[], after, &[]);
        self.builder.switch_to_block(after);
    }
}
