//! A procedure that tells the stopwatch which of its outermost loops it is in.
//!
//! No mark is inside a loop, where it would cost more than a round, and keep the loop out of vectors and threads.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Compiled, Form};
use crate::base::error::Result;
use crate::base::sketch::{Effect, Sketch};
use crate::ir::procedure::{Action, Application, BlockId, Flow, Loop, Operation, Procedure, Statement, Step};
use crate::runtime::stopwatch::{self, Account};
use crate::runtime::{Datum, MachineCode};

/// A mark calls the host by this name, which no function has, with the head of the loop that it comes before.
pub(super) const MARK: &str = "<stopwatch>";

pub(super) type Timed = Option<(Procedure, MachineCode)>;

pub(super) fn pass_mark(args: &[Datum]) -> Datum {
    let head = args.first().and_then(Datum::as_number);
    stopwatch::switch(head.map_or(Account::Rest, |(head, _)| Account::Loop(head.to_i128() as usize)));
    Datum::None
}

impl Compiled {
    /// `None` if it has no loop, or no machine code.
    pub(super) fn timed(&self, form: Form) -> Result<&Timed> {
        let compile = || {
            if !self.procedure(form).has_loops() || self.native(form)?.is_none() {
                return Ok(None);
            }
            let marked = with_marks(self.procedure(form));
            let code = self.code_of(&marked, form, None)?;
            Ok(Some((marked, code)))
        };
        self.timed[form as usize].get_or_init(|| compile().map(Box::new)).as_deref().map_err(Clone::clone)
    }

    /// The line of the loop in an [`Account::Loop`]. For one in an op's text, it is that of the call.
    pub fn line_of_loop(&self, head: BlockId) -> Option<usize> {
        let (sources, span) = (self.source.as_deref()?, self.procedure(Form::Dense).blocks.get(head)?.span);
        std::iter::successors(span, |span| sources.first()?.caller_of(*span)).find_map(|span| span.line_in(sources))
    }
}

fn with_marks(procedure: &Procedure) -> Procedure {
    let (flow, mut outermost) = (Flow::of(procedure, 0), Vec::<Loop>::new());
    for shape in Loop::all(procedure, &flow) {
        if !outermost.iter().any(|outer| outer.contains(shape.head)) {
            outermost.push(shape);
        }
    }
    let is_outside = |block: &BlockId| !outermost.iter().any(|shape| shape.contains(*block));
    let mut marked = procedure.clone();
    for shape in &outermost {
        let targets = shape.blocks.iter().flat_map(|&block| procedure.blocks[block].end.targets());
        for exit in BTreeSet::from_iter(targets.filter(|exit| is_outside(exit) && !procedure.only_fails(*exit))) {
            let mark = mark(&mut marked, None);
            marked.blocks[exit].statements.insert(0, mark);
        }
        for entry in flow.sources(shape.head).iter().copied().filter(is_outside) {
            let mark = mark(&mut marked, Some(shape.head));
            marked.blocks[entry].statements.push(mark);
        }
    }
    marked
}

fn mark(procedure: &mut Procedure, head: Option<BlockId>) -> Statement {
    let operation = Operation::Host { name: MARK.into(), keywords: Vec::new(), effect: Effect::Other };
    let args = Vec::from_iter(head.map(|head| Sketch::Int(head as i128)));
    let action = Action::Apply(Arc::new(Application { operation, args, result: Sketch::None }));
    procedure.steps.push(Step { action, inputs: Vec::new(), outputs: Vec::new(), span: None });
    Statement::Step(procedure.steps.len() - 1)
}
