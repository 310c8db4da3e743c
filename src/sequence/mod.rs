//! Turns a graph that has updates or loops into steps on memory.
//!
//! Such a graph is still one of values: an update gives a new tensor. Here each value that must be stored gets a
//! **store**, which an update takes over from a value that nothing needs any more. What lies between updates and loops
//! becomes **segments**: graphs that only compute, and are fused and compiled as any kernel is. A segment is given
//! **windows** on stores, so it sees no index that a loop moves, and its plan serves every iteration.

mod loops;
mod print;
mod region;

use std::collections::BTreeSet;

use self::region::{Hold, Region};
use crate::graph::{Checks, Graph, IndexMap, Iterations, Measure, Node, Shape, Size};
use crate::tensor::DType;

#[derive(Default)]
pub(crate) struct Sequence {
    /// How many of the arguments are inputs.
    pub inputs: usize,
    pub stores: Vec<Store>,
    pub transfers: Vec<Transfer>,
    pub steps: Vec<Step>,
}

pub(crate) type StoreId = usize;

/// Memory for one tensor at a time.
pub(crate) struct Store {
    pub dtype: DType,
    pub shape: Shape,
    /// Its place among the inputs and then the outputs, if it is the caller's.
    pub argument: Option<usize>,
    /// Whether a loop replaces all of it, which is quickest by an exchange of memory.
    is_replaced: bool,
}

/// A view of a store.
#[derive(Clone)]
pub(crate) struct Window {
    pub store: StoreId,
    /// `None` for all of it.
    pub index: Option<IndexMap>,
    pub shape: Shape,
}

#[derive(Clone)]
pub(crate) enum Operand {
    Window(Window),
    /// An `i64` of rank 0.
    Size(Size),
}

/// Reads all its inputs, and then writes its outputs, which are in different stores.
pub(crate) struct Transfer {
    pub action: Action,
    pub inputs: Vec<Operand>,
    pub outputs: Vec<Window>,
    /// The named sizes that its layouts and its plan depend on. Others only move its windows.
    pub depends: Vec<usize>,
}

pub(crate) enum Action {
    /// Runs the segment at this place.
    Compute(usize),
    Copy,
    /// A copy of a whole store that nothing reads afterwards.
    Move,
    Measure(Measure),
}

pub(crate) enum Step {
    /// A place in [`Sequence::transfers`].
    Transfer(usize),
    Loop(Box<Repeat>),
}

pub(crate) struct Repeat {
    pub iterations: Iterations,
    /// What holds throughout if it does in the first iteration and the last.
    pub at_ends: Checks,
    pub in_each: Checks,
    /// What is the same in every iteration, and so runs only in the first.
    pub entry: Vec<Step>,
    pub body: Vec<Step>,
}

/// A sequence that is being made, and its segments.
#[derive(Default)]
struct Draft {
    sequence: Sequence,
    segments: Vec<Graph>,
}

/// The steps of `graph`, and the segments that they run. They expect each updated parameter to be in its output.
pub(crate) fn sequence(graph: &Graph) -> (Sequence, Vec<Graph>) {
    let (mut draft, count) = (Draft::default(), graph.params.len());
    let outputs = graph.outputs.iter().map(|&id| (graph.nodes[id].dtype, &graph.nodes[id].shape));
    for (place, (dtype, shape)) in
        graph.params.iter().map(|param| (param.dtype, &param.shape)).chain(outputs).enumerate()
    {
        let store = draft.store(dtype, shape);
        draft.sequence.stores[store].argument = Some(place);
    }
    let param = |place: usize| match graph.updated.iter().position(|&updated| updated == place) {
        Some(output) => (draft.whole(count + output), Hold::Lent),
        None => (draft.whole(place), Hold::Read),
    };
    let params = Vec::from_iter((0..count).map(param));
    let mut region = Region::new(graph, &mut draft, params);
    region.effects();
    let mut targets = Vec::new();
    for (output, &id) in graph.outputs.iter().enumerate() {
        let target = region.draft.whole(count + output);
        match region.store_of(id).map(|(store, _)| (store, &mut region.draft.sequence.stores[store])) {
            Some((store, _)) if store == target.store => {}
            // It is made in the output from the start.
            Some((_, Store { argument: argument @ None, is_replaced: false, .. })) if output >= graph.updated.len() => {
                *argument = Some(count + output);
            }
            _ => targets.push((id, Some(target))),
        }
    }
    region.transfer(targets);
    (draft.sequence.steps, draft.sequence.inputs) = (region.steps, count);
    (draft.sequence, draft.segments)
}

impl Sequence {
    /// Calls `visit` on each named size that the layout of a window depends on.
    pub fn visit_layout(&self, Window { store, index, shape }: &Window, visit: &mut impl FnMut(usize)) {
        let steps = index.iter().flat_map(|map| &map.0).flat_map(|index| &index.terms).map(|term| &term.1);
        shape.iter().chain(&self.stores[*store].shape).chain(steps).for_each(|size| size.visit_names(visit));
    }
}

impl Draft {
    fn store(&mut self, dtype: DType, shape: &Shape) -> StoreId {
        self.sequence.stores.push(Store { dtype, shape: shape.clone(), argument: None, is_replaced: false });
        self.sequence.stores.len() - 1
    }

    fn whole(&self, store: StoreId) -> Window {
        Window { store, index: None, shape: self.sequence.stores[store].shape.clone() }
    }

    fn step(&mut self, action: Action, inputs: Vec<Operand>, outputs: Vec<Window>) -> Step {
        let mut depends = BTreeSet::new();
        let mut note = |named| _ = depends.insert(named);
        let windows = inputs.iter().filter_map(Operand::window).chain(&outputs);
        windows.for_each(|window| self.sequence.visit_layout(window, &mut note));
        if let Action::Compute(segment) = action {
            let Graph { nodes, host_calls, .. } = &self.segments[segment];
            let results = host_calls.iter().flat_map(|call| &call.results).flat_map(|result| &result.1);
            nodes.iter().flat_map(Node::sizes).chain(results).for_each(|size| size.visit_names(&mut note));
        }
        self.sequence.transfers.push(Transfer { action, inputs, outputs, depends: depends.into_iter().collect() });
        Step::Transfer(self.sequence.transfers.len() - 1)
    }
}

impl Operand {
    pub fn window(&self) -> Option<&Window> {
        if let Operand::Window(window) = self { Some(window) } else { None }
    }
}
