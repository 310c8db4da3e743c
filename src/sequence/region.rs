//! The steps of one graph or body. Nothing is computed until an update, a loop or the end needs it, so that as much as
//! can be is fused.

use std::collections::{BTreeMap, BTreeSet};

use super::{Action, Draft, Operand, Step, StoreId, Window};
use crate::graph::{Excerpt, Form, Graph, IndexMap, NodeId, Size};

/// Stands among a node's users for the end of the region.
const END: NodeId = NodeId::MAX;
/// The builder joins a view of a view, unless its sizes grow too complex.
const MOST_JOINED_VIEWS: usize = 3;

/// What a region may do with the store that a node is in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Hold {
    Read,
    /// Write it too.
    Lent,
    /// Use it for another value as well, once that node is dead.
    Own,
}

/// A node to compute, and the window to write it to. Without one, it gets a store, and is there from then on.
pub(super) type Target = (NodeId, Option<Window>);

pub(super) struct Region<'r> {
    pub graph: &'r Graph,
    pub draft: &'r mut Draft,
    pub steps: Vec<Step>,
    pub stored: Vec<Option<(Window, Hold)>>,
    pub users: Vec<Vec<NodeId>>,
    /// For each node, its uses that are still to come.
    pub remaining: Vec<usize>,
    /// Whether a node needs its inputs no longer.
    pub is_done: Vec<bool>,
    free: Vec<StoreId>,
    /// The nodes from here on may need a size that has not been measured yet.
    horizon: NodeId,
}

impl<'r> Region<'r> {
    pub fn new(graph: &'r Graph, draft: &'r mut Draft, params: Vec<(Window, Hold)>) -> Self {
        let (mut users, mut stored) = (vec![Vec::new(); graph.nodes.len()], vec![None; graph.nodes.len()]);
        for (id, node) in graph.nodes.iter().enumerate() {
            node.inputs.iter().for_each(|&input| users[input].push(id));
            if let Form::Param(param) = node.form {
                let (window, hold) = params[param].clone();
                stored[id] = Some((Window { shape: node.shape.clone(), ..window }, hold));
            }
        }
        graph.outputs.iter().for_each(|&output| users[output].push(END));
        let (remaining, is_done) = (users.iter().map(Vec::len).collect(), vec![false; graph.nodes.len()]);
        let mut region =
            Region { graph, draft, steps: Vec::new(), stored, users, remaining, is_done, free: Vec::new(), horizon: 0 };
        // A graph without loops may have nodes that nothing needs.
        for id in (0..graph.nodes.len()).rev() {
            if region.remaining[id] == 0 && !matches!(graph.nodes[id].form, Form::Loop(_) | Form::Measure(_)) {
                region.retire(id);
            }
        }
        region
    }

    /// Takes the updates, the loops and the measures in order.
    pub fn effects(&mut self) {
        let nodes = &self.graph.nodes;
        for (id, node) in nodes.iter().enumerate() {
            if id >= self.horizon {
                let measure = nodes[id + 1..].iter().position(|node| matches!(node.form, Form::Measure(_)));
                self.horizon = measure.map_or(nodes.len(), |distance| id + 1 + distance);
            }
            match &node.form {
                _ if self.is_done[id] => {}
                Form::Update(map) => self.update(id, map),
                Form::Loop(place) => self.repeat(id, &self.graph.loops[*place]),
                Form::Measure(place) => {
                    let inputs = self.windows(&node.inputs).into_iter().map(Operand::Window).collect();
                    self.push(Action::Measure(self.graph.measures[*place].clone()), inputs, Vec::new());
                    self.retire(id);
                }
                _ => {}
            }
        }
    }

    fn update(&mut self, id: NodeId, map: &IndexMap) {
        let (base, value) = (self.graph.nodes[id].inputs[0], self.graph.nodes[id].inputs[1]);
        let ((whole, hold), mut targets) = self.claim(base, id);
        let shape = self.graph.nodes[value].shape.clone();
        targets.push((value, Some(Window { store: whole.store, index: Some(map.clone()), shape })));
        self.transfer(targets);
        self.give_up(base, whole.store);
        (self.stored[id], self.is_done[id]) = (Some((whole, hold)), true);
    }

    /// A store that holds `base`, for `user` to write to. What still needs the old elements must be computed first.
    ///
    /// That is the use that `user` makes of `base`, once [`Region::give_up`] has followed.
    pub fn claim(&mut self, base: NodeId, user: NodeId) -> ((Window, Hold), Vec<Target>) {
        if self.window(base).is_none() && !self.is_cheap(base) {
            self.transfer(vec![(base, None)]);
        }
        let Some(held @ (_, Hold::Lent | Hold::Own)) = self.stored[base].clone() else {
            let fresh = self.fresh(base);
            self.transfer(vec![(base, Some(fresh.clone()))]);
            self.remaining[base] += 1;
            return ((fresh, Hold::Own), Vec::new());
        };
        let readers = self.readers(base, user);
        if readers.is_none() {
            let fresh = self.fresh(base);
            self.push(Action::Copy, vec![Operand::Window(held.0.clone())], vec![fresh.clone()]);
            self.stored[base] = Some((fresh, Hold::Own));
        }
        (held, readers.into_iter().flatten().map(|reader| (reader, None)).collect())
    }

    /// Ends the use of `base` that has claimed `store`.
    pub fn give_up(&mut self, base: NodeId, store: StoreId) {
        self.stored[base].take_if(|(window, _)| window.store == store);
        self.release(base);
    }

    /// The nodes that read `base` and outlive `user`; or `None` if a copy of `base` is needed, or is cheaper.
    fn readers(&self, base: NodeId, user: NodeId) -> Option<Vec<NodeId>> {
        let nodes = &self.graph.nodes;
        let waiting = |id: NodeId| self.users[id].iter().copied().filter(|&next| next == END || !self.is_done[next]);
        let is_view = |id: NodeId| id < self.horizon && matches!(nodes[id].form, Form::View(_));
        let uses = nodes[user].inputs.iter().filter(|&&input| input == base).count();
        if uses > 1 || waiting(base).any(|next| next > user && !is_view(next)) {
            return None;
        }
        let (mut readers, mut pending) = (BTreeSet::new(), Vec::from_iter(waiting(base).filter(|&next| next != user)));
        while let Some(id) = pending.pop() {
            if readers.insert(id) {
                pending.extend(waiting(id).filter(|&next| next < user));
            }
        }
        // An update reads its value before it writes, but a loop reads its inputs throughout.
        let is_spent =
            |next: NodeId| readers.contains(&next) || (next == user && matches!(nodes[user].form, Form::Update(_)));
        let lasting = Vec::from_iter(readers.iter().copied().filter(|&id| !waiting(id).all(is_spent)));
        let is_large = |&&id: &&NodeId| is_view(id) && nodes[id].shape.len() >= nodes[base].shape.len();
        (lasting.iter().filter(is_large).count() < 2).then_some(lasting)
    }

    /// Where these nodes are, once those that are nowhere have been computed.
    pub fn windows(&mut self, ids: &[NodeId]) -> Vec<Window> {
        let missing = BTreeSet::from_iter(ids.iter().copied().filter(|&id| self.window(id).is_none()));
        self.transfer(missing.into_iter().map(|id| (id, None)).collect());
        ids.iter().filter_map(|&id| self.window(id)).collect()
    }

    /// The store that a node fills, if it may be written.
    pub fn store_of(&self, id: NodeId) -> Option<(StoreId, Hold)> {
        self.stored[id].as_ref().filter(|held| held.1 != Hold::Read).map(|(window, hold)| (window.store, *hold))
    }

    /// Where a node is, if it is stored or is a view of one that is.
    fn window(&self, id: NodeId) -> Option<Window> {
        let (mut source, mut index) = (id, None::<IndexMap>);
        let joined =
            |inner: &IndexMap, outer: Option<IndexMap>| outer.map_or(inner.clone(), |outer| inner.after(&outer));
        for _ in 0..=MOST_JOINED_VIEWS {
            match (&self.stored[source], &self.graph.nodes[source].form) {
                (Some((window, _)), _) => {
                    let index = window.index.as_ref().map(|inner| joined(inner, index.clone())).or(index);
                    let is_valid = index.iter().flat_map(IndexMap::sizes).all(|size| *size != Size::Invalid);
                    return is_valid.then(|| Window {
                        store: window.store,
                        index,
                        shape: self.graph.nodes[id].shape.clone(),
                    });
                }
                // A segment does better to see that one number is repeated.
                (None, Form::View(map)) if !map.0.is_empty() => {
                    (source, index) = (self.graph.nodes[source].inputs[0], Some(joined(map, index)));
                }
                _ => break,
            }
        }
        None
    }

    /// Whether a node is better made again than stored.
    pub fn is_cheap(&self, id: NodeId) -> bool {
        matches!(self.graph.nodes[id].form, Form::View(_) | Form::Reshape | Form::Const(_) | Form::Size(_) | Form::Iota)
    }

    /// Computes `targets` in one step, and stores whatever else in it a later step needs. Writing a node to a window
    /// counts as one of its uses.
    pub fn transfer(&mut self, mut targets: Vec<Target>) {
        if targets.is_empty() {
            return;
        }
        let (graph, needed) = (self.graph, self.needed(&targets));
        let mut uses = BTreeMap::<NodeId, usize>::new();
        targets.iter().filter(|target| target.1.is_some()).for_each(|target| *uses.entry(target.0).or_default() += 1);
        let kept = BTreeSet::from_iter(targets.iter().filter(|target| target.1.is_none()).map(|target| target.0));
        for (&id, _) in needed.iter().rev().filter(|(_, operand)| operand.is_none()) {
            let lives_on = !kept.contains(&id) && uses.get(&id) != Some(&self.remaining[id]);
            if lives_on && self.is_cheap(id) {
                continue;
            }
            targets.extend(lives_on.then_some((id, None)));
            graph.nodes[id].inputs.iter().for_each(|&input| *uses.entry(input).or_default() += 1);
        }
        let action = match (&targets[..], needed.first_key_value()) {
            ([_], Some((_, Some(_)))) if needed.len() == 1 => Action::Copy,
            _ => {
                let mut excerpt = Excerpt::new(graph);
                needed
                    .iter()
                    .for_each(|(&id, given)| if given.is_some() { excerpt.param(id) } else { excerpt.copy(id) });
                self.draft.segments.push(excerpt.finish(targets.iter().map(|target| target.0)));
                Action::Compute(self.draft.segments.len() - 1)
            }
        };
        let outputs =
            Vec::from_iter(targets.iter().map(|(id, window)| window.clone().unwrap_or_else(|| self.fresh(*id))));
        self.push(action, needed.into_values().flatten().collect(), outputs.clone());
        for ((id, _), window) in targets.iter().zip(outputs).filter(|(target, _)| target.1.is_none()) {
            self.stored[*id] = Some((window, Hold::Own));
        }
        targets.iter().for_each(|(id, window)| if window.is_some() { self.release(*id) } else { self.retire(*id) });
    }

    /// The nodes that `targets` take, each with its operand if it is not to be computed.
    fn needed(&self, targets: &[Target]) -> BTreeMap<NodeId, Option<Operand>> {
        let (mut needed, mut pending) = (BTreeMap::new(), Vec::from_iter(targets.iter().map(|target| target.0)));
        while let Some(id) = pending.pop() {
            needed.entry(id).or_insert_with(|| match (self.window(id), &self.graph.nodes[id]) {
                (Some(window), _) => Some(Operand::Window(window)),
                (None, node) if let Form::Size(size) = &node.form => Some(Operand::Size(size.clone())),
                (None, node) => {
                    pending.extend(&node.inputs);
                    // A host call is made once, for all its results.
                    let results = self.users[id].iter().filter(|_| matches!(node.form, Form::Host(_)));
                    pending.extend(results.filter(|&&result| !self.is_done[result]));
                    None
                }
            });
        }
        needed
    }

    pub fn push(&mut self, action: Action, inputs: Vec<Operand>, outputs: Vec<Window>) {
        let step = self.draft.step(action, inputs, outputs);
        self.steps.push(step);
    }

    /// A store for a node, which is one whose value is dead if that is of its type.
    fn fresh(&mut self, id: NodeId) -> Window {
        let (node, stores) = (&self.graph.nodes[id], &self.draft.sequence.stores);
        let fits = |&at: &usize| stores[self.free[at]].dtype == node.dtype && stores[self.free[at]].shape == node.shape;
        let store = match (0..self.free.len()).rev().take(32).find(fits) {
            Some(at) => self.free.remove(at),
            None => self.draft.store(node.dtype, &node.shape),
        };
        self.draft.whole(store)
    }

    /// Ends a node's use of its inputs.
    pub fn retire(&mut self, id: NodeId) {
        if !std::mem::replace(&mut self.is_done[id], true) {
            self.graph.nodes[id].inputs.iter().for_each(|&input| self.release(input));
        }
    }

    /// Ends one use of a node.
    pub fn release(&mut self, id: NodeId) {
        let mut pending = vec![id];
        while let Some(id) = pending.pop() {
            self.remaining[id] -= 1;
            if self.remaining[id] == 0 && !matches!(self.graph.nodes[id].form, Form::Loop(_)) {
                self.free.extend(self.store_of(id).filter(|held| held.1 == Hold::Own).map(|held| held.0));
                if !std::mem::replace(&mut self.is_done[id], true) {
                    pending.extend(&self.graph.nodes[id].inputs);
                }
            }
        }
    }
}
