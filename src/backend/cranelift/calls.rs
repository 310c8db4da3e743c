//! Calls to routines, and to the host one lane at a time.

use cranelift_codegen::ir::{InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, types};
use cranelift_frontend::Variable;

use super::{Emitter, Slot};
use crate::backend::HEADER_VALUES;
use crate::backend::steps::{Step, part_count};

impl Emitter<'_> {
    pub(super) fn call(&mut self, step: &Step, callee: usize) {
        let (function, callee) = self.callees[callee];
        for (part, result) in step.results().enumerate() {
            let vector = self.each_lane(step.ty, |this, lane| {
                let (mut vectors, mut scalars) = (&step.args[..], vec![]);
                for &param in &callee.params {
                    scalars.push(this.lane(vectors, param, 2 * part as u8 + lane));
                    vectors = &vectors[part_count(param)..];
                }
                let call = this.builder.ins().call(function, &scalars);
                this.builder.inst_results(call)[0]
            });
            self.values[result as usize] = Slot::Value(vector);
        }
    }

    pub(super) fn patch(&mut self, step: &Step, routine: usize) {
        let (args, guard) = (&step.args[..step.args.len() - 1], step.args[step.args.len() - 1]);
        let ty = self.vector_type(step.ty);
        let mut results: Vec<Variable> = vec![];
        for &usual in &args[..part_count(step.ty)] {
            let (result, usual) = (self.builder.declare_var(ty), self.get(usual, ty));
            self.builder.def_var(result, usual);
            results.push(result);
        }
        let (rare, after) = (self.builder.create_block(), self.builder.create_block());
        let guard = self.get(guard, self.vector_type(step.ty.mask()));
        let any = self.builder.ins().vany_true(guard);
        self.builder.ins().brif(any, rare, &[], after, &[]);
        self.builder.set_cold_block(rare);

        self.builder.switch_to_block(rare);
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, 16 * args.len() as u32, 4);
        let slot = self.builder.create_sized_stack_slot(slot);
        let memory = self.builder.ins().stack_addr(types::I64, slot, 0);
        for (offset, &arg) in (0..).step_by(16).zip(args) {
            let vector = self.get(arg, ty);
            self.builder.ins().store(MemFlagsData::trusted(), vector, memory, offset);
        }
        let no_operands = self.builder.ins().iconst(types::I32, HEADER_VALUES as i64);
        self.builder.ins().call(self.routines[routine], &[memory, no_operands]);
        for (offset, &result) in (0..).step_by(16).zip(&results) {
            let patched = self.builder.ins().load(ty, MemFlagsData::trusted(), memory, offset);
            self.builder.def_var(result, patched);
        }
        self.builder.ins().jump(after, &[]);

        self.builder.switch_to_block(after);
        for (to, result) in step.results().zip(results) {
            self.values[to as usize] = Slot::Value(self.builder.use_var(result));
        }
    }
}
