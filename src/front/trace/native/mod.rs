//! The machine's other way to run: it writes a procedure, in which a graph is only one run of array statements.
//!
//! The instructions that compute are performed against the builder, as for a graph. What differs is around them:
//!
//! - [`control`] follows each way through branches, loops and calls, and [`ways`] and [`types`] join them again.
//! - [`choices`] performs an instruction once for each type that its operands may have.
//! - [`scalars`] turns what it has built of scalars into statements, with the checks of [`python`].
//! - [`operations`] writes the steps on whole values, such as those of [`collections`].
//! - [`runs`] keeps its arrays lazy until something needs their memory, which [`elements`] reads and writes.

mod choices;
mod classes;
mod collections;
mod consumers;
mod control;
mod elements;
mod extents;
mod finish;
mod fixed;
mod handlers;
mod lifting;
mod liveness;
mod loops;
mod operations;
mod primitives;
mod python;
mod ranges;
mod routines;
mod runs;
mod scalars;
mod scatters;
mod short;
mod stacking;
mod types;
mod ways;

use std::rc::{Rc, Weak};

use hashbrown::{HashMap, HashSet};

pub(super) use self::choices::Either;
use self::classes::Classes;
pub(super) use self::collections::{Collection, Part};
use self::consumers::Consumer;
pub(super) use self::consumers::Generator;
use self::control::{Activation, Exit};
use self::handlers::Guard;
use self::routines::Routine;
use self::runs::{Array, Run};
pub(super) use self::stacking::JOINS;
use super::machine::Machine;
use super::value::ListId;
use crate::base::error::{Error, Mistake, error};
use crate::base::objects::Returned;
use crate::ir::graph::{Graph, Size};
use crate::ir::procedure::{StepId, Variable, Writer};

/// What a machine is making.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// One graph, if that will do.
    Graph,
    /// It has stopped, since that will not.
    Outgrown,
    Procedure,
    /// A procedure beside a graph, for the calls whose arguments overlap. It is specialised on no more than that is.
    Spare,
}

#[derive(Default)]
pub(super) struct Native<'p> {
    writer: Writer,
    /// Whether no way leads to the next instruction.
    pub is_dead: bool,
    /// By their slots.
    arrays: Vec<Array>,
    run: Run,
    /// Those of [`Extent::Formula`](extents::Extent::Formula).
    formulas: Vec<Size>,
    /// The graph of each run that has ended.
    graphs: Vec<Graph>,
    broadcasts: bool,
    /// The steps that give the caller's containers, which each routine takes as it starts.
    inputs: Vec<StepId>,
    /// The ints that are another plus a constant.
    offsets: HashMap<Variable, (Variable, i64)>,
    /// The defs that are running in the current routine.
    activations: Vec<Activation<'p>>,
    exits: Vec<Exit<'p>>,
    /// From the second on.
    routines: Vec<Routine<'p>>,
    /// What each `return` of the function itself gives.
    results: Vec<Returned>,
    /// How many loops that stay loops, and routines, the next instruction is in.
    pub depth: usize,
    /// How many branches have been written.
    forks: usize,
    /// How often the next instruction is written, for unrolled loops and for the types of its operands.
    copies: usize,
    cases: usize,
    /// The errors that are Python's too, and so are raised only by a call that comes to them.
    pub mistakes: Vec<Mistake>,
    /// The first error on a way through a loop. The types that a later round brings may show that way to be fine.
    postponed: Option<Error>,
    /// For each way that is waiting to be joined, how many lists there were when it was left.
    waiting: Vec<Weak<ListId>>,
    /// The lists that a join has copied, and the copies.
    frozen: HashSet<ListId>,
    classes: Classes<'p>,
    /// That of the innermost generator that is running, and how many are.
    consumer: Option<Rc<Consumer<'p>>>,
    consumers: usize,
    guards: Vec<Guard>,
    /// What the innermost handler that is running has caught, unless that may be of several classes.
    caught: Option<Error>,
}

impl Native<'_> {
    pub fn start() -> Self {
        let mut native = Native { copies: 1, cases: 1, ..Native::default() };
        let entry = native.writer.new_block(Vec::new());
        native.writer.procedure.routines.push(entry);
        native
    }

    pub fn slots(&self) -> usize {
        self.arrays.len()
    }

    pub fn steps(&self) -> usize {
        self.writer.procedure.steps.len()
    }

    pub fn is_frozen(&self, list: ListId) -> bool {
        self.frozen.contains(&list)
    }

    /// A list that is known while compiling cannot change on some ways and not on others.
    pub fn may_change(&self, list: ListId) -> bool {
        !self.frozen.contains(&list) && self.waiting.iter().filter_map(Weak::upgrade).all(|lists| list >= *lists)
    }
}

impl Machine<'_> {
    pub fn is_native(&self) -> bool {
        matches!(self.mode, Mode::Procedure | Mode::Spare)
    }

    pub fn is_consumed(&self) -> bool {
        self.native.consumer.is_some()
    }

    /// Stops a machine that is trying to make do with one graph.
    pub fn outgrow(&mut self) -> Error {
        if self.mode == Mode::Graph {
            self.mode = Mode::Outgrown;
        }
        error!(Internal, "this function needs a procedure")
    }

    /// Keeps the lists that there are now from changing, for as long as it is held.
    fn hold_lists(&mut self) -> Rc<ListId> {
        let hold = Rc::new(self.lists.len());
        self.native.waiting.retain(|earlier| earlier.strong_count() > 0);
        self.native.waiting.push(Rc::downgrade(&hold));
        hold
    }
}
