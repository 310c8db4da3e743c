//! The ways out of the usual path: conditions as branches, overflows, and the steps that fail.

use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Block, InstBuilder, InstructionData, Opcode, Value};

use super::{Emitter, Exchange, Request};
use crate::ir::lane::Ty;
use crate::ir::procedure::{Arithmetic, StepId, Variable};

impl Emitter<'_> {
    /// The operation on truth values that has given one, and its operands.
    fn logic(&self, condition: Value) -> Option<(Opcode, [Value; 2])> {
        let dfg = &self.builder.func.dfg;
        let InstructionData::Binary { opcode, args } = dfg.insts[dfg.value_def(condition).inst()?] else { return None };
        Some((opcode, args))
    }

    fn negation_of(&self, condition: Value) -> Option<Value> {
        let (opcode, [opposite, one]) = self.logic(condition)?;
        (opcode == Opcode::Bxor && self.known(one) == Some(1)).then_some(opposite)
    }

    /// Cranelift would keep a comparison's result in a register to flip it.
    pub(super) fn not(&mut self, condition: Value) -> Value {
        let dfg = &self.builder.func.dfg;
        if let Some(InstructionData::IntCompare { cond, args: [a, b], .. }) =
            dfg.value_def(condition).inst().map(|own| dfg.insts[own])
        {
            return self.builder.ins().icmp(cond.complement(), a, b);
        }
        self.negation_of(condition).unwrap_or_else(|| {
            let one = self.constant(Ty::M64, 1);
            self.builder.ins().bxor(condition, one)
        })
    }

    pub(super) fn branch(&mut self, condition: Value, yes: Block, no: Block) {
        match self.negation_of(condition) {
            Some(opposite) => self.branch(opposite, no, yes),
            None => _ = self.builder.ins().brif(condition, yes, &[], no, &[]),
        }
    }

    /// Goes on where `condition` is as `wanted`, and else at `other`. Each comparison in it is a branch of its own, which
    /// takes one instruction. Of two that must both fail, the first should be the one that seldom does.
    pub(super) fn expect(&mut self, condition: Value, wanted: bool, other: Block) {
        if let Some(opposite) = self.negation_of(condition) {
            return self.expect(opposite, !wanted, other);
        }
        let parts = self.logic(condition).filter(|own| matches!(own.0, Opcode::Band | Opcode::Bor));
        if let Some((_, parts)) = parts.filter(|own| (own.0 == Opcode::Band) == wanted) {
            return parts.into_iter().for_each(|part| self.expect(part, wanted, other));
        }
        let after = self.next_block();
        if let Some((_, [first, second])) = parts {
            let rare = self.cold_block();
            self.expect(first, wanted, rare);
            self.builder.ins().jump(after, &[]);
            self.builder.switch_to_block(rare);
            self.branch(second, if wanted { after } else { other }, if wanted { other } else { after });
        } else {
            self.branch(condition, if wanted { after } else { other }, if wanted { other } else { after });
        }
        self.builder.switch_to_block(after);
    }

    /// Goes on unless both `fails` and the guard hold, and else at the block that it gives.
    pub(super) fn leave_if(&mut self, fails: Value) -> Block {
        let (fails, failing) =
            (self.guard.map_or(fails, |guard| self.builder.ins().band(fails, guard)), self.cold_block());
        self.expect(fails, false, failing);
        failing
    }

    /// Writes a block that leaves the usual path for good. The current one must still be empty.
    pub(super) fn aside(&mut self, block: Block, write: impl FnOnce(&mut Self)) {
        let usual = self.builder.current_block();
        self.builder.switch_to_block(block);
        write(self);
        usual.into_iter().for_each(|usual| self.builder.switch_to_block(usual));
    }

    /// Takes a step that fails, if `fails` and the guard hold.
    pub(super) fn fail_if(&mut self, fails: Value, step: StepId, inputs: Option<&[Value]>) {
        let failing = self.leave_if(fails);

        self.aside(failing, |this| this.fail(step, inputs));
    }

    /// Takes a step that fails. `inputs` stand in for its `i64`s.
    pub(super) fn fail(&mut self, step: StepId, inputs: Option<&[Value]>) {
        if inputs.is_none() {
            self.hand_over(step);
        }
        for (place, &value) in inputs.into_iter().flatten().enumerate() {
            self.set_word(Exchange::scalar(place), value);
        }
        let request = self.integer(Request::Step(step).encode());
        self.builder.ins().jump(self.failure, &[request.into()]);
    }

    /// Python's arithmetic. Beside a constant, one comparison is quicker than Cranelift's way to read the flag.
    pub(super) fn exact(&mut self, to: Variable, arithmetic: Arithmetic, [a, b]: [Value; 2], step: StepId) -> Value {
        let [a, b] = if arithmetic != Arithmetic::Subtract && self.known(a).is_some() { [b, a] } else { [a, b] };
        let (least, greatest) = (i64::MIN, i64::MAX);
        let (result, overflows) = match (arithmetic, self.known(b)) {
            (Arithmetic::Add, Some(term @ 0..)) => {
                (self.builder.ins().iadd(a, b), self.compare(IntCC::SignedGreaterThan, a, greatest - term))
            }
            (Arithmetic::Subtract, Some(term @ 0..)) => {
                (self.builder.ins().isub(a, b), self.compare(IntCC::SignedLessThan, a, least + term))
            }
            (Arithmetic::Multiply, Some(factor @ 2..)) => {
                let (lowest, span) = (self.integer(least / factor), (greatest / factor).wrapping_sub(least / factor));
                let above = self.builder.ins().isub(a, lowest);
                (self.multiply(a, b), self.compare(IntCC::UnsignedGreaterThan, above, span))
            }
            (Arithmetic::Add, _) => self.builder.ins().sadd_overflow(a, b),
            (Arithmetic::Subtract, _) => self.builder.ins().ssub_overflow(a, b),
            (Arithmetic::Multiply, _) => self.builder.ins().smul_overflow(a, b),
        };
        if !self.flow.is_tally(to) {
            self.fail_if(overflows, step, None);
        }
        result
    }

    pub(super) fn compare(&mut self, condition: IntCC, a: Value, b: i64) -> Value {
        let b = self.integer(b);
        self.builder.ins().icmp(condition, a, b)
    }

    /// An address's arithmetic multiplies by 3, 5 or 9 in one cycle.
    pub(super) fn multiply(&mut self, a: Value, b: Value) -> Value {
        match [a, b].map(|own| self.known(own)) {
            [Some(_), None] => self.multiply(b, a),
            [_, Some(factor @ (3 | 5 | 9))] => {
                let count = self.integer((factor - 1).ilog2().into());
                let rest = self.builder.ins().ishl(a, count);
                self.builder.ins().iadd(a, rest)
            }
            _ => self.builder.ins().imul(a, b),
        }
    }
}
