//! Whether the rounds of a loop can be the lanes of a vector, as far as its text tells.

use hashbrown::HashMap;

use super::{Carried, Rows, Verdict, refuse};
use crate::base::tensor::DType;
use crate::ir::graph::Monoid;
use crate::ir::procedure::{
    Computation, Counted, Counter, End, Flow, Loop, Outside, Procedure, Slot, Statement, StepId, Stream, Variable,
};

const MOST_STATEMENTS: usize = 1000;
const MOST_TRACKS: usize = 32;

// Costs are in the instructions of a scalar round, which has to have more than vectors would add.
const GATHER_COST: usize = 5;
/// A float's terms are added in order, which takes as long as in the scalar loop.
const ORDERED_COST: usize = 12;
const BRANCH_COST: usize = 8;
const OFFER_COST: usize = 700;
/// A guess at the rounds of a loop inside.
const INNER_ROUNDS: usize = 8;

pub(crate) struct Vectors {
    pub shape: Loop,
    pub counter: Counter,
    pub inner: Vec<Loop>,
    pub carried: Vec<(Variable, Carried)>,
    pub outside: Outside,
    pub tracks: Vec<Track>,
    /// That of each load or store that has one, by the step with which it fails.
    pub track_of: HashMap<StepId, usize>,
    /// The variables that are their indices.
    pub indices: Vec<Variable>,
    /// Those that cannot overflow.
    pub tallies: Vec<Variable>,
    /// The sums of floats that each lane has a part of. That changes their bits, so only a call's arguments may decide
    /// whether such a loop's offer is taken.
    pub unordered: Vec<Variable>,
    /// The arrays that any other load reads.
    pub tables: Vec<Slot>,
    /// Whether a round may do what only the scalar code can, without failing.
    pub speculates: bool,
    pub cost: usize,
    pub rows: Option<Rows>,
}

/// A stream and its twin.
pub(crate) struct Track {
    pub stream: usize,
    pub slot: Slot,
    pub dtype: DType,
    pub moves: bool,
    pub is_loaded: bool,
    pub is_stored: bool,
    /// Whether all its loads come before all of a round's stores.
    pub is_early: bool,
}

impl Vectors {
    /// The loop takes no step.
    pub(super) fn of(
        procedure: &Procedure,
        flow: &Flow<'_>,
        (counted, carried): (&Counted<'_>, Vec<(Variable, Carried)>),
        inner: &[&Loop],
    ) -> Verdict<Self> {
        let Counted { shape, counter, streams, stream_of, .. } = counted;
        let span = |step: StepId| procedure.steps[step].span;

        let (mut tracks, mut track_of, mut tables) = (Vec::<Track>::new(), HashMap::new(), Vec::new());
        let (mut indices, mut tallies, mut cost, mut overhead, mut has_stored) =
            (Vec::new(), vec![counter.next], 0, 0, false);
        for &id in &shape.blocks[1..] {
            let (block, is_inner) = (&procedure.blocks[id], inner.iter().any(|own| own.contains(id)));
            let weight = if is_inner { INNER_ROUNDS } else { 1 };
            if block.params.iter().any(|param| param.variable().is_none()) {
                return refuse("it chooses between arrays", block.span);
            }
            cost += weight * (block.statements.iter().map(cost_of).sum::<usize>())
                + if matches!(block.end, End::Branch(..)) { weight * BRANCH_COST } else { 0 };
            for statement in &block.statements {
                if let Statement::Assign(to, Computation::Exact(..)) = *statement {
                    tallies.extend(flow.is_tally(to).then_some(to));
                }
                let (Statement::Load(_, element) | Statement::Store(element, _)) = statement else { continue };
                let (is_store, stream) = (matches!(statement, Statement::Store(..)), stream_of.get(&element.failure));
                let stream = match stream.map(|&own| streams[own].twin.unwrap_or(own)) {
                    Some(stream) if !is_store || (streams[stream].moves() && !is_inner) => stream,
                    _ if is_store => {
                        return refuse("it stores to elements that do not follow one another", span(element.failure));
                    }
                    _ => {
                        tables.extend((!tables.contains(&element.slot)).then_some(element.slot));
                        overhead += weight * GATHER_COST;
                        continue;
                    }
                };
                let at = tracks.iter().position(|track| track.stream == stream).unwrap_or(tracks.len());
                if at == tracks.len() {
                    let (slot, dtype, moves) = (element.slot, procedure.slots[element.slot].0, streams[stream].moves());
                    tracks.push(Track {
                        stream,
                        slot,
                        dtype,
                        moves,
                        is_loaded: false,
                        is_stored: false,
                        is_early: true,
                    });
                }
                tracks[at].is_stored |= is_store;
                tracks[at].is_loaded |= !is_store;
                tracks[at].is_early &= is_store || !has_stored;
                has_stored |= is_store;
                track_of.insert(element.failure, at);
                indices.extend(&element.indices);
            }
        }
        for stored in tracks.iter().filter(|track| track.is_stored) {
            let own = &streams[stored.stream];
            let crosses = |other: &Track| is_shifted(flow, counted, own, &streams[other.stream]);
            if tables.contains(&stored.slot) || tracks.iter().any(crosses) {
                return refuse("a round may use an element that another one stores", span(own.element.failure));
            }
        }
        let speculates = !shape.early_exits(procedure).all(|exit| procedure.only_fails(exit))
            || carried.iter().any(|own| matches!(own.1, Carried::Kept(_)));
        let mut unordered = Vec::new();
        for &(variable, kind) in carried.iter().filter(|own| procedure.variables[own.0].is_float()) {
            let Carried::Total { monoid, restarts, .. } = kind else { continue };
            if monoid == Monoid::Sum
                && !restarts
                && !speculates
                && inner.is_empty()
                && procedure.unordered.contains(&variable)
            {
                unordered.push(variable);
                cost += ORDERED_COST;
            } else {
                overhead += ORDERED_COST;
            }
        }
        if tracks.len() > MOST_TRACKS || shape.statements(procedure).nth(MOST_STATEMENTS).is_some() {
            return refuse("it is too long", None);
        } else if cost <= overhead && unordered.is_empty() {
            return refuse("it does little but look up elements, or add floats in their order", None);
        }
        let (outside, inner) = (shape.outside(procedure, flow, &[]), inner.iter().copied().cloned().collect());
        let (shape, counter) = (shape.clone(), *counter);
        Ok(Vectors {
            shape,
            counter,
            inner,
            carried,
            outside,
            tracks,
            track_of,
            indices,
            tallies,
            unordered,
            tables,
            speculates,
            cost,
            rows: None,
        })
    }

    /// They fill the widest vector.
    pub const FEWEST_ROUNDS: usize = 16;

    /// A loop that is too short for an offer of its own makes one at every so many rows, if it has as many more.
    pub const ROWS_APART: usize = 8;

    /// The fewest rounds that are worth an offer.
    pub fn least_rounds(&self) -> usize {
        (OFFER_COST / self.cost).clamp(Vectors::FEWEST_ROUNDS, 96)
    }

    /// The variables that go with an offer.
    pub fn handed(&self) -> impl Iterator<Item = Variable> {
        self.carried.iter().map(|own| own.0).chain(self.outside.variables.iter().copied())
    }
}

pub(super) fn cost_of(statement: &Statement) -> usize {
    match statement {
        Statement::Assign(_, Computation::Map(op, _)) => op.cost.max(1) as usize,
        Statement::Assign(_, Computation::Exact(..)) => 2,
        Statement::Assign(..) => 0,
        _ => 1,
    }
}

/// Whether two streams walk one line of an array, a few rounds apart.
fn is_shifted(flow: &Flow<'_>, counted: &Counted<'_>, a: &Stream<'_>, b: &Stream<'_>) -> bool {
    let linear = |index: Variable| counted.shape.linear(flow, counted.counter.position, index);
    let is_beside = |(&a, &b): (&Variable, &Variable)| {
        a == b
            || linear(a).zip(linear(b)).is_some_and(|(a, b)| {
                (a.slope, &a.terms) == (b.slope, &b.terms)
                    && a.constant
                        .wrapping_sub(b.constant)
                        .checked_rem(a.slope)
                        .map_or(a.constant == b.constant, |rest| rest == 0)
            })
    };
    !std::ptr::eq(a, b)
        && a.element.slot == b.element.slot
        && a.element.indices.iter().zip(&b.element.indices).all(is_beside)
}
