//! The loops over rows and along a run.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, InstBuilder};

use super::Emitter;
use crate::backend::steps::{Action, Loop};

/// On x86, Cranelift's multiply-add overwrites a factor. So each sum of a register tile ends a turn in another register,
/// and is moved back only once for this many.
const TURNS_AT_ONCE: usize = 3;

impl Emitter<'_> {
    pub(super) fn all_steps(&mut self) {
        let (list, mut innermost) = (&self.steps.list, None);
        for (at, step) in list.iter().enumerate() {
            match step.action {
                Action::Begin(kind) => innermost = (kind != Loop::Narrow).then_some(at + 1),
                Action::End(kind)
                    if let Some(first) = innermost.take()
                        && self.is_x86
                        && self.steps.is_register_tile =>
                {
                    for _ in 1..TURNS_AT_ONCE {
                        let next = self.builder.create_block();
                        self.go_round(kind, next);
                        self.builder.switch_to_block(next);
                        list[first..at].iter().for_each(|step| self.step(step));
                    }
                }
                _ => {}
            }
            self.step(step);
        }
    }

    fn lanes(&self) -> i64 {
        self.steps.width.lanes() as i64
    }

    pub(super) fn begin(&mut self, kind: Loop) {
        let (top, after) = (self.builder.create_block(), self.builder.create_block());
        self.loops.push((top, after));
        if kind == Loop::Rows {
            self.builder.def_var(self.rows_left, self.rows);
            self.pointers.iter().for_each(|&(current, first, _)| self.builder.def_var(current, first));
            self.builder.ins().jump(top, &[]);
        } else {
            self.continue_while(kind, top, after);
        }
        self.builder.switch_to_block(top);
        if kind == Loop::Narrow {
            let lanes = self.lanes();
            let (position, last) =
                (self.builder.use_var(self.position), self.builder.ins().iadd_imm_s(self.run, -lanes));
            let moved = self.builder.ins().smin(position, last);
            self.stale = self.builder.ins().isub(position, moved);
            self.builder.def_var(self.position, moved);
        }
    }

    pub(super) fn end(&mut self, kind: Loop) {
        let Some(&(top, after)) = self.loops.last() else { return };
        self.go_round(kind, top);
        self.loops.pop();
        self.builder.switch_to_block(after);
    }

    /// Ends a turn of the innermost loop, whose next one is at `top`.
    fn go_round(&mut self, kind: Loop, top: Block) {
        let Some(&(_, after)) = self.loops.last() else { return };
        let (counter, step) = match kind {
            Loop::Rows => (self.rows_left, -1),
            Loop::Wide(elements) => (self.position, elements.into()),
            Loop::Narrow | Loop::Head { .. } => (self.position, self.lanes()),
        };
        let count = self.builder.use_var(counter);
        let count = self.builder.ins().iadd_imm_s(count, step);
        self.builder.def_var(counter, count);
        if kind == Loop::Rows {
            for &(current, _, row_stride) in &self.pointers {
                let Some(row_stride) = row_stride else { continue };
                let row = self.builder.use_var(current);
                let next = self.builder.ins().iadd(row, row_stride);
                self.builder.def_var(current, next);
            }
            self.builder.ins().brif(count, top, &[], after, &[]);
        } else {
            self.continue_while(kind, top, after);
        }
    }

    /// Cranelift has no stores that bypass the cache, so it never meets a `Head` loop.
    fn continue_while(&mut self, kind: Loop, top: Block, after: Block) {
        let needed = if let Loop::Wide(elements) = kind { elements.into() } else { 1 };
        let (position, last) = (self.builder.use_var(self.position), self.builder.ins().iadd_imm_s(self.run, -needed));
        let more = self.builder.ins().icmp(IntCC::SignedLessThanOrEqual, position, last);
        self.builder.ins().brif(more, top, &[], after, &[]);
    }
}
