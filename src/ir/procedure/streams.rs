//! Finds the elements that move through their arrays in step with a loop's count.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::loops::MOST_FOLLOWED;
use super::{Computation, Counter, Element, Flow, Linear, Loop, Place, Procedure, Statement, StepId, Variable};

/// So that a stride times a slope stays far from an overflow.
const STEEPEST: u64 = 1 << 16;

/// A loop that counts, with its streams.
pub(crate) struct Counted<'p> {
    pub shape: Loop,
    pub counter: Counter,
    pub streams: Vec<Stream<'p>>,
    /// The stream of each load or store that has one, by the step with which it fails.
    pub stream_of: HashMap<StepId, usize>,
    /// Streams that a round reaches one after another with nothing seen between them, and their steps, by the first's.
    /// One test there serves for them all.
    pub groups: BTreeMap<StepId, Vec<(usize, StepId)>>,
    pub relay: Option<Relay>,
}

/// A stream that loads what another has stored in the last round, which can therefore stay in a register.
#[derive(Clone, Copy)]
pub(crate) struct Relay {
    pub load: usize,
    pub store: usize,
}

/// Elements of which each index stays as it is, or moves by a constant, from one round to the next.
pub(crate) struct Stream<'p> {
    pub element: &'p Element,
    pub is_store: bool,
    pub slopes: SmallVec<[i64; 3]>,
    /// Whether every round reaches it, before anything else that can fail or be seen. It may then fail at the start.
    pub comes_first: bool,
    /// An earlier stream of the same elements. One of the two loads, and the other stores.
    pub twin: Option<usize>,
}

impl Stream<'_> {
    pub fn moves(&self) -> bool {
        self.slopes.iter().any(|&slope| slope != 0)
    }

    /// For a store, the stream that has loaded the same elements before it.
    pub fn loaded_by(&self) -> Option<usize> {
        self.twin.filter(|_| self.is_store)
    }
}

impl<'p> Counted<'p> {
    pub fn new(procedure: &'p Procedure, flow: &Flow<'p>, shape: Loop, counter: Counter) -> Self {
        let mut own = Counted {
            shape,
            counter,
            streams: Vec::new(),
            stream_of: HashMap::new(),
            groups: BTreeMap::new(),
            relay: None,
        };
        for id in own.shape.blocks.clone() {
            let (mut leader, mut comes_first) = (None, id == counter.body);
            for statement in &procedure.blocks[id].statements {
                let (element, is_store) = match statement {
                    Statement::Load(_, element) => (Some(element), false),
                    Statement::Store(element, _) => (Some(element), true),
                    Statement::Assign(_, computation) if !matches!(computation, Computation::Exact(..)) => continue,
                    _ => (None, false),
                };
                let stream = element
                    .and_then(|element| Some((own.add_stream(flow, element, is_store, comes_first)?, element.failure)));
                if let Some((stream, failure)) = stream.filter(|(stream, _)| !own.streams[*stream].comes_first) {
                    let group = own.groups.entry(*leader.get_or_insert(failure)).or_default();
                    group.extend(group.iter().all(|known| known.0 != stream).then_some((stream, failure)));
                }
                if stream.is_none() || is_store {
                    (leader, comes_first) = (None, false);
                }
            }
        }
        let relay = own.pairs(flow).find(|&relay| own.is_undisturbed(procedure, relay));
        Counted { relay, ..own }
    }

    /// Those whose indices fit.
    fn pairs(&self, flow: &Flow<'p>) -> impl Iterator<Item = Relay> {
        let linear = move |index: Variable| self.shape.linear(flow, self.counter.position, index);
        let lags = move |(&load, &store): (&Variable, &Variable)| match linear(load).zip(linear(store)) {
            Some((load, store)) => store == Linear { constant: load.constant.wrapping_add(load.slope), ..load },
            None => {
                flow.are_equal(load, store, MOST_FOLLOWED)
                    && self.shape.slope(flow, self.counter.position, load) == Some(0)
            }
        };
        let with =
            move |is_store: bool| (0..self.streams.len()).filter(move |&at| self.streams[at].is_store == is_store);
        with(true).flat_map(move |store| with(false).map(move |load| Relay { load, store })).filter(move |relay| {
            let [load, store] = [relay.load, relay.store].map(|stream| self.streams[stream].element);
            load.slot == store.slot && load.indices.iter().zip(&store.indices).all(lags)
        })
    }

    /// Whether on each way through a round, the load comes before any store, and the store is the last.
    fn is_undisturbed(&self, procedure: &Procedure, relay: Relay) -> bool {
        // What the last store may have been, as bits.
        const NONE: u8 = 1;
        const OTHER: u8 = 2;
        const OWN: u8 = 4;
        let mut entries = HashMap::<_, _>::from_iter([(self.shape.head, NONE)]);
        for &id in &self.shape.blocks {
            let mut last = entries.get(&id).copied().unwrap_or(NONE);
            for statement in &procedure.blocks[id].statements {
                let is = |element: &Element, stream: usize| self.stream_of.get(&element.failure) == Some(&stream);
                last = match statement {
                    Statement::Load(to, element)
                        if is(element, relay.load) && (last != NONE || procedure.variables[*to].is_complex()) =>
                    {
                        return false;
                    }
                    Statement::Store(element, _) if is(element, relay.store) => OWN,
                    Statement::Store(..) => OTHER,
                    Statement::Step(_) => return false,
                    _ => last,
                };
            }
            for to in procedure.blocks[id].end.targets() {
                if to <= id && (to != self.shape.head || last != OWN) {
                    return false;
                }
                *entries.entry(to).or_default() |= last;
            }
        }
        true
    }

    fn add_stream(
        &mut self,
        flow: &Flow<'p>,
        element: &'p Element,
        is_store: bool,
        comes_first: bool,
    ) -> Option<usize> {
        (!self.shape.makes(Place::Array(element.slot))).then_some(())?;
        let slope = |&index: &Variable| {
            self.shape.slope(flow, self.counter.position, index).filter(|slope| slope.unsigned_abs() <= STEEPEST)
        };
        let slopes = element.indices.iter().map(slope).collect::<Option<_>>()?;
        let is_it = |stream: &Stream<'_>| {
            let mut pairs = stream.element.indices.iter().zip(&element.indices);
            (stream.element.slot, stream.element.is_from_start) == (element.slot, element.is_from_start)
                && pairs.all(|(&a, &b)| flow.are_equal(a, b, MOST_FOLLOWED))
        };
        let twin = self.streams.iter().position(|own| is_it(own) && own.is_store != is_store);
        let place =
            self.streams.iter().position(|own| is_it(own) && own.is_store == is_store).unwrap_or(self.streams.len());
        if place == self.streams.len() {
            self.streams.push(Stream { element, is_store, slopes, comes_first, twin });
        }
        self.stream_of.insert(element.failure, place);
        Some(place)
    }
}
