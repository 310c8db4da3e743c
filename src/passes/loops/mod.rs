//! Decides which of a procedure's loops can run in vectors, and which on threads.
//!
//! Either is only an **offer**: the loop's scalar code stays, hands its next rounds to the runtime, and goes on from
//! wherever that has stopped. So an overlap, an error or a `break` needs no code of its own.

mod carried;
mod lift;
mod outline;
mod threads;
mod vectors;

pub(crate) use self::carried::Carried;
pub(crate) use self::lift::{Lifted, Source};
pub(crate) use self::threads::Threads;
pub(crate) use self::vectors::Vectors;
use crate::base::error::Span;
use crate::ir::graph::Graph;
use crate::ir::procedure::{Action, Counted, Flow, Loop, Procedure, Recursion, Statement};

/// What keeps a loop from one of the two.
#[derive(Clone, Copy)]
pub(crate) struct Obstacle {
    pub reason: &'static str,
    /// Without one, it is the loop as a whole.
    pub span: Option<Span>,
}

pub(crate) type Verdict<T> = Result<T, Obstacle>;

fn refuse<T>(reason: &'static str, span: Option<Span>) -> Verdict<T> {
    Err(Obstacle { reason, span })
}

/// The ways in which one routine repeats itself.
pub(crate) struct Survey<'p> {
    pub flow: Flow<'p>,
    /// Each comes before those inside it.
    pub loops: Vec<Surveyed<'p>>,
    pub recursion: Option<Recursion<'p>>,
}

pub(crate) struct Surveyed<'p> {
    pub shape: Loop,
    /// Present if its code is to follow its streams.
    pub counted: Option<Counted<'p>>,
    pub vectors: Verdict<Vectors>,
    pub threads: Verdict<Threads>,
}

impl<'p> Survey<'p> {
    /// Without the graphs of its `runs`, no loop goes on threads.
    pub fn of(procedure: &'p Procedure, runs: Option<&[Graph]>, routine: usize) -> Self {
        const UNCOUNTED: &str = "it does not count its rounds beforehand";
        let flow = Flow::of(procedure, routine);
        let shapes = Loop::all(procedure, &flow);
        let counters = Vec::from_iter(shapes.iter().map(|shape| shape.counter(procedure, &flow)));
        let mut loops = Vec::<Surveyed<'p>>::new();
        for (at, (shape, counter)) in shapes.iter().zip(&counters).enumerate() {
            let is_within = loops.iter().any(|outer| outer.threads.is_ok() && outer.shape.contains(shape.head));
            let threads = match (counter, runs) {
                (None, _) => refuse(UNCOUNTED, None),
                (Some(counter), Some(runs)) if !is_within => {
                    let is_nest = shapes.get(at + 1).is_some_and(|next| shape.contains(next.head));
                    Threads::of(procedure, runs, &flow, (shape, *counter), is_nest)
                }
                _ => refuse("a loop around it does", None),
            };
            loops.push(Surveyed { shape: shape.clone(), counted: None, vectors: refuse(UNCOUNTED, None), threads });
        }
        for (at, shape) in shapes.iter().enumerate().rev() {
            let Some(counter) = counters[at] else { continue };
            let inner = Vec::from_iter((at + 1..shapes.len()).filter(|&own| shape.contains(shapes[own].head)));
            let steps = shape.statements(procedure).filter_map(|statement| match statement {
                Statement::Step(step) => Some(&procedure.steps[*step]),
                _ => None,
            });
            let steps = Vec::from_iter(steps);
            if let Some(step) = steps.iter().find(|step| !matches!(step.action, Action::Apply(_))) {
                loops[at].vectors =
                    refuse("it works on whole arrays, or calls a function that is not inlined", step.span);
            } else if inner.iter().any(|&own| loops[own].vectors.is_ok()) {
                loops[at].vectors = refuse("a loop inside it does", None);
            } else {
                let counted = Counted::new(procedure, &flow, shape.clone(), counter);
                let vectors = match steps.first() {
                    Some(step) => refuse("it uses a container, or calls its host", step.span),
                    None => Vectors::of(procedure, &flow, &counted, inner.iter().map(|&own| &shapes[own])),
                };
                loops[at].counted = (inner.is_empty() || vectors.is_ok()).then_some(counted);
                loops[at].vectors = vectors;
            }
        }
        Survey { flow, loops, recursion: procedure.recursion(routine) }
    }
}
