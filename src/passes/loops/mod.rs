//! Decides which of a procedure's loops can run in vectors, and which on threads.
//!
//! Either is only an **offer**: the loop's scalar code stays, hands its next rounds to the runtime, and goes on from
//! wherever that has stopped. So an overlap, an error or a `break` needs no code of its own.

mod carried;
mod lift;
mod outline;
mod rows;
mod threads;
mod totals;
mod vectors;

pub(crate) use self::carried::Carried;
pub(crate) use self::lift::{Lifted, Source};
pub(crate) use self::rows::Rows;
pub(crate) use self::threads::{Threads, Written};
pub(crate) use self::totals::with_free_totals;
pub(crate) use self::vectors::{Track, Vectors};
use crate::base::error::Span;
use crate::ir::graph::Graph;
use crate::ir::procedure::{Action, Counted, Flow, Loop, Procedure, Recursion, Refill, Role, Statement};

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

/// How a procedure stands to threads.
#[derive(Clone, Copy)]
pub(crate) enum Sharing<'a> {
    /// Its loops may go on them. It has runs with these graphs.
    Open(&'a [Graph]),
    /// It is one thread's share of a loop.
    Done,
    /// The same, with only the user's word that no other thread stores to what it reads.
    Racing,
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
    pub is_innermost: bool,
    pub refills: Vec<Refill>,
    /// Present if its code is to follow its streams.
    pub counted: Option<Counted<'p>>,
    pub vectors: Verdict<Vectors>,
    pub threads: Verdict<Threads>,
}

impl<'p> Survey<'p> {
    pub fn of(procedure: &'p Procedure, sharing: Sharing<'_>, routine: usize) -> Self {
        const UNCOUNTED: &str = "it does not count its rounds beforehand";
        let flow = Flow::of(procedure, routine);
        let shapes = Loop::all(procedure, &flow);
        let (mut loops, mut all_rounds) = (Vec::<Surveyed<'p>>::new(), Vec::new());
        for (at, shape) in shapes.iter().enumerate() {
            let (inner, counter) = (shape.inner(&shapes[at + 1..]), shape.counter(procedure, &flow));
            let rounds = counter.map(|counter| (counter, Carried::all(procedure, &flow, (shape, &inner), counter)));
            let is_within = loops.iter().any(|outer| outer.threads.is_ok() && outer.shape.contains(shape.head));
            let threads = match (&rounds, sharing) {
                (None, _) => refuse(UNCOUNTED, None),
                _ if procedure.blocks[shape.head].role == Role::Elements => refuse("it is short", None),
                (Some((counter, carried)), Sharing::Open(runs)) if !is_within => {
                    Threads::of(procedure, runs, &flow, (shape, *counter, carried), !inner.is_empty())
                }
                _ => refuse("a loop around it does", None),
            };
            loops.push(Surveyed {
                shape: shape.clone(),
                is_innermost: inner.is_empty(),
                refills: shape.refills(procedure, &flow),
                counted: None,
                vectors: refuse(UNCOUNTED, None),
                threads,
            });
            all_rounds.push((rounds, inner));
        }
        for (at, (shape, (rounds, inner))) in shapes.iter().zip(all_rounds).enumerate().rev() {
            let Some((counter, carried)) = rounds else { continue };
            let steps = shape.statements(procedure).filter_map(|statement| match statement {
                Statement::Step(step) => Some(&procedure.steps[*step]),
                _ => None,
            });
            let steps = Vec::from_iter(steps);
            if let Some(step) = steps.iter().find(|step| !matches!(step.action, Action::Apply(_))) {
                loops[at].vectors =
                    refuse("it works on whole arrays, or calls a function that is not inlined", step.span);
            } else if loops[at + 1..].iter().any(|own| own.vectors.is_ok() && shape.contains(own.shape.head)) {
                loops[at].vectors = refuse("a loop inside it does", None);
            } else {
                let counted = Counted::new(procedure, &flow, shape.clone(), counter);
                let vectors = match steps.first() {
                    Some(step) => refuse("it uses a container, or calls its host", step.span),
                    None => carried.and_then(|carried| Vectors::of(procedure, &flow, (&counted, carried), &inner)),
                };
                // A strip may load an index again after it has checked that.
                let is_unsafe = |own: &Vectors| matches!(sharing, Sharing::Racing) && !own.tables.is_empty();
                let mut vectors = vectors
                    .and_then(|own| if is_unsafe(&own) { refuse("its indices may change", None) } else { Ok(own) });
                if let (Ok(own), Some(outer)) =
                    (&mut vectors, shapes[..at].iter().rfind(|outer| outer.contains(shape.head)))
                {
                    own.rows = Rows::of(procedure, &flow, outer, (own, &counted));
                }
                loops[at].counted = (inner.is_empty() || vectors.is_ok()).then_some(counted);
                loops[at].vectors = vectors;
            }
        }
        Survey { flow, loops, recursion: procedure.recursion(routine) }
    }
}
