//! Adds blocks and statements to a procedure, one after another.

use std::sync::Arc;

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::{
    Action, Block, BlockId, Bounds, Computation, Element, End, ObjectId, Place, Procedure, Slot, Statement, Step,
    StepId, Variable,
};
use crate::base::error::{Error, Span};
use crate::base::tensor::{DType, Scalar};
use crate::ir::graph::Size;

#[derive(Default)]
pub(crate) struct Writer {
    pub procedure: Procedure,
    /// Where the next statement goes.
    pub block: BlockId,
    /// The place in the text that it is for.
    pub span: Option<Span>,
    pub bounds: HashMap<Variable, Bounds>,
    /// The integers that are known as formulas of the signature's named sizes.
    pub formulas: HashMap<Variable, Size>,
}

/// How much had been written at some time.
#[derive(Clone, Copy)]
pub(crate) struct Progress {
    block: BlockId,
    statements: usize,
    blocks: usize,
    pub routines: usize,
}

impl Writer {
    pub fn variable(&mut self, dtype: DType) -> Variable {
        self.procedure.variables.push(dtype);
        self.procedure.variables.len() - 1
    }

    pub fn slot(&mut self, dtype: DType, rank: usize) -> Slot {
        self.procedure.slots.push((dtype, rank));
        self.procedure.slots.len() - 1
    }

    pub fn object(&mut self) -> ObjectId {
        self.procedure.objects += 1;
        self.procedure.objects - 1
    }

    pub fn dtype(&self, variable: Variable) -> DType {
        self.procedure.variables[variable]
    }

    pub fn new_block(&mut self, params: Vec<Place>) -> BlockId {
        self.procedure.blocks.push(Block { params, span: self.span, ..Block::default() });
        self.procedure.blocks.len() - 1
    }

    pub fn end(&mut self, end: End) {
        self.procedure.blocks[self.block].end = end;
    }

    pub fn push(&mut self, statement: Statement) {
        self.procedure.blocks[self.block].statements.push(statement);
    }

    pub fn assign(&mut self, dtype: DType, computation: Computation) -> Variable {
        let variable = self.variable(dtype);
        self.bounds.extend(self.bounds_of(dtype, &computation).map(|bounds| (variable, bounds)));
        self.formulas.extend(self.formula_of(dtype, &computation).map(|formula| (variable, formula)));
        self.push(Statement::Assign(variable, computation));
        variable
    }

    pub fn constant(&mut self, value: impl Into<Scalar>) -> Variable {
        let value = value.into();
        self.assign(value.dtype(), Computation::Const(value))
    }

    /// A step that no statement takes yet.
    pub fn step(&mut self, action: Action, inputs: Vec<Place>, outputs: Vec<Place>) -> StepId {
        self.procedure.steps.push(Step { action, inputs, outputs, span: self.span });
        self.procedure.steps.len() - 1
    }

    pub fn take(&mut self, action: Action, inputs: Vec<Place>, outputs: Vec<Place>) {
        let step = self.step(action, inputs, outputs);
        self.push(Statement::Step(step));
    }

    /// A step that fails with what `error` makes of the values of `shown`.
    pub fn failure(
        &mut self,
        shown: &[Variable],
        error: impl Fn(&[Scalar]) -> Error + Send + Sync + 'static,
    ) -> StepId {
        self.step(Action::Fail(Arc::new(error)), shown.iter().copied().map(Place::Scalar).collect(), Vec::new())
    }

    pub fn fail_if(
        &mut self,
        condition: Variable,
        shown: &[Variable],
        error: impl Fn(&[Scalar]) -> Error + Send + Sync + 'static,
    ) {
        let step = self.failure(shown, error);
        self.push(Statement::FailIf(condition, step));
    }

    pub fn element(&mut self, slot: Slot, indices: SmallVec<[Variable; 3]>) -> Element {
        let inputs = [Place::Array(slot)].into_iter().chain(indices.iter().copied().map(Place::Scalar)).collect();
        let is_from_start = indices.iter().all(|&index| *self.bounds(index).start() >= 0);
        Element { slot, indices, is_from_start, failure: self.step(Action::BadElement, inputs, Vec::new()) }
    }

    pub fn progress(&self) -> Progress {
        let Procedure { blocks, routines, .. } = &self.procedure;
        let statements = blocks[self.block].statements.len();
        Progress { block: self.block, statements, blocks: blocks.len(), routines: routines.len() }
    }

    /// Takes back all that has been written since.
    pub fn go_back_to(&mut self, Progress { block, statements, blocks, routines }: Progress) {
        self.block = block;
        self.procedure.blocks.truncate(blocks);
        self.procedure.routines.truncate(routines);
        self.procedure.blocks[block].statements.truncate(statements);
        self.end(End::Stop);
    }
}
