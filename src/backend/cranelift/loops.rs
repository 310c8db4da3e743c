//! The loops over rows and along a run.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, InstBuilder};

use super::Emitter;
use crate::backend::steps::Loop;

impl Emitter<'_> {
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
        let Some((top, after)) = self.loops.pop() else { return };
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
        self.builder.switch_to_block(after);
    }

    /// Cranelift has no stores that bypass the cache, so it never meets a `Head` loop.
    fn continue_while(&mut self, kind: Loop, top: Block, after: Block) {
        let needed = if let Loop::Wide(elements) = kind { elements.into() } else { 1 };
        let (position, last) = (self.builder.use_var(self.position), self.builder.ins().iadd_imm_s(self.run, -needed));
        let more = self.builder.ins().icmp(IntCC::SignedLessThanOrEqual, position, last);
        self.builder.ins().brif(more, top, &[], after, &[]);
    }
}
