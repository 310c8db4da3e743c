//! A routine that calls its own code, and passes scalars through the caller's words.
//!
//! The count of the packed signature says how: the runtime gives it as 1 more than the levels that may be called so. A
//! direct call gives the same below 0, and the caller's [`Link`](super::exchange::Link) for the packed values.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, BlockArg, FuncRef, InstBuilder, Value, types};

use super::scalars::{access, type_of};
use super::{Emitter, Exchange};
use crate::ir::lane::Ty;
use crate::ir::procedure::{Action, Place, Recursion, Statement, StepId};

/// What such a routine has been called with.
#[derive(Clone, Copy)]
pub(super) struct Entered<'a> {
    pub recursion: &'a Recursion<'a>,
    pub own: FuncRef,
    pub args: Value,
    pub count: Value,
}

impl<'a> Emitter<'a> {
    /// Where one of the words of a direct caller is.
    fn callers(&self, entered: Entered<'a>, word: usize) -> (Value, i32) {
        (entered.args, 8 * (word as i32 - self.unit.exchange.link.rounds as i32))
    }

    /// Goes on for a direct call, and gives the block for any other.
    fn if_direct(&mut self, entered: Entered<'a>) -> Block {
        let ([direct, other], zero) = ([(); 2].map(|()| self.builder.create_block()), self.constant(Ty::I32, 0));
        let is_direct = self.builder.ins().icmp(IntCC::SignedLessThan, entered.count, zero);
        self.builder.ins().brif(is_direct, direct, &[], other, &[]);
        self.builder.switch_to_block(direct);
        other
    }

    /// Takes the place of the opening steps.
    pub(super) fn open(&mut self, entered: Entered<'a>, opening: &'a [Statement]) {
        let (exchange, after, other) = (self.unit.exchange, self.builder.create_block(), self.if_direct(entered));
        for place in entered.recursion.places() {
            let Place::Array(slot) = place else { continue };
            for word in exchange.home(slot).address..exchange.home(slot).size(self.unit.procedure.slots[slot].1) {
                let (words, offset) = self.callers(entered, word);
                let value = self.builder.ins().load(types::I64, access(), words, offset);
                self.set_word(word, value);
            }
        }
        for (place, variable) in entered.recursion.variables().enumerate() {
            self.load_variable(variable, self.callers(entered, Exchange::scalar(place)));
        }
        let rounds = self.builder.ins().load(types::I64, access(), entered.args, 0);
        self.builder.def_var(self.rounds, rounds);
        let (args, one) = (self.opened(entered), self.integer(1));
        self.count_rounds(one);
        self.poll_and_go(after, &args);
        self.builder.switch_to_block(other);
        opening.iter().for_each(|statement| self.statement(statement));
        let args = self.opened(entered);
        self.builder.ins().jump(after, &args);
        self.builder.switch_to_block(after);
        for variable in entered.recursion.variables() {
            let parts =
                self.parts(variable).map(|part| self.builder.append_block_param(after, type_of(Ty::of(part.0))));
            self.values.insert(Place::Scalar(variable), parts.collect());
        }
    }

    fn opened(&mut self, entered: Entered<'a>) -> Vec<BlockArg> {
        entered.recursion.variables().flat_map(|variable| self.parts_of(variable)).map(BlockArg::from).collect()
    }

    /// Stores each that has a value, and zeros for the others.
    fn put_scalars(&mut self, all: impl Iterator<Item = Option<Place>>, at: impl Fn(&mut Self, usize) -> (Value, i32)) {
        for (place, value) in all.enumerate() {
            let (words, offset) = at(self, Exchange::scalar(place));
            match value.and_then(|own| own.variable()) {
                Some(variable) => self.store_variable(variable, (words, offset)),
                None => {
                    let zero = self.integer(0);
                    [0, 8]
                        .into_iter()
                        .for_each(|half| _ = self.builder.ins().store(access(), zero, words, offset + half));
                }
            }
        }
    }

    /// Takes a step that calls or returns, and leaves the scalars of its outputs where the runtime would.
    pub(super) fn recurse(&mut self, entered: Entered<'a>, id: StepId) {
        let (step, link, after) =
            (&self.unit.procedure.steps[id], self.unit.exchange.link, self.builder.create_block());
        let other = match &step.action {
            Action::Return { present } => {
                let other = self.if_direct(entered);
                self.put_scalars(step.spread(present), |this, word| this.callers(entered, word));
                let (rounds, one, (words, offset)) =
                    (self.builder.use_var(self.rounds), self.integer(1), self.callers(entered, link.has_returned()));
                self.builder.ins().store(access(), rounds, words, 0);
                self.builder.ins().store(access(), one, words, offset);
                self.builder.ins().jump(after, &[]);
                other
            }
            Action::Call { present, .. } => {
                let (one, [direct, other]) = (self.constant(Ty::I32, 1), [(); 2].map(|()| self.builder.create_block()));
                let more = self.builder.ins().iabs(entered.count);
                let levels = self.builder.ins().isub(more, one);
                self.builder.ins().brif(levels, direct, &[], other, &[]);
                self.builder.switch_to_block(direct);
                let count = self.builder.ins().ineg(levels);
                let inputs = entered.recursion.places().count() - present.len();
                let args = entered.recursion.places().take(inputs).map(Some).chain(step.spread(present));
                let args = entered.recursion.places().zip(args).filter(|pair| pair.0.variable().is_some());
                self.put_scalars(args.map(|pair| pair.1), Self::word);
                let (rounds, zero) = (self.builder.use_var(self.rounds), self.integer(0));
                self.set_word(link.rounds, rounds);
                self.set_word(link.session(), self.session);
                self.set_word(link.has_returned(), zero);
                let args = self.builder.ins().stack_addr(types::I64, self.words, 8 * link.rounds as i32);
                self.builder.ins().call(entered.own, &[args, count]);
                let [rounds, has_returned] = [link.rounds, link.has_returned()].map(|word| self.get_word(word));
                self.builder.def_var(self.rounds, rounds);
                self.builder.ins().brif(has_returned, after, &[], self.exit, &[]);
                other
            }
            _ => return self.take_step(id),
        };
        self.builder.switch_to_block(other);
        self.take_step(id);
        self.builder.ins().jump(after, &[]);
        self.builder.switch_to_block(after);
    }
}
