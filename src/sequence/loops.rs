//! The steps of a loop. Each value that it carries stays in one store throughout.

use hashbrown::HashSet;

use super::region::{Hold, Region};
use super::{Action, Operand, Repeat, Step, Window};
use crate::graph::{Checks, Form, Loop, NodeId, Requirement};

impl Region<'_> {
    pub(super) fn repeat(&mut self, id: NodeId, own: &Loop) {
        let (initial, captured) = self.graph.nodes[id].inputs.split_at(own.body.outputs.len());
        let mut carried = Vec::new();
        for &input in initial {
            let (held, readers) = self.claim(input, id);
            self.transfer(readers);
            self.give_up(input, held.0.store);
            carried.push(held);
        }
        let read = self.windows(captured).into_iter().map(|window| (window, Hold::Read));
        let params = carried.iter().map(|(window, _)| (window.clone(), Hold::Lent)).chain(read).collect();
        let mut body = Region::new(&own.body, self.draft, params);
        body.compute_invariants(own);
        let entry = std::mem::take(&mut body.steps);
        body.effects();
        body.carry_on(&carried);
        let (at_ends, in_each) = split_checks(own);
        let repeat = Repeat { iterations: own.iterations.clone(), at_ends, in_each, entry, body: body.steps };
        self.steps.push(Step::Loop(Box::new(repeat)));

        self.is_done[id] = true;
        captured.iter().for_each(|&input| self.release(input));
        for &result in &self.users[id] {
            if let Form::HostResult(slot) = self.graph.nodes[result].form {
                (self.stored[result], self.is_done[result]) = (Some(carried[slot].clone()), true);
            }
        }
    }

    /// Stores what no iteration changes, and keeps it for all of them.
    fn compute_invariants(&mut self, own: &Loop) {
        let (graph, measures) = (self.graph, &self.graph.measures);
        let checks = measures.iter().map(|measure| &measure.checks).chain([&own.checks]);
        let mut moving =
            HashSet::<usize>::from_iter(checks.flat_map(|checks| &checks.abbreviations).map(|known| known.0));
        moving.extend(measures.iter().map(|measure| measure.size).chain([own.iterations.index]));
        let mut varies: Vec<bool> = Vec::with_capacity(graph.nodes.len());
        for node in &graph.nodes {
            let by_form = match node.form {
                Form::Param(param) => param < graph.outputs.len(),
                Form::Update(_) | Form::Loop(_) | Form::Measure(_) => true,
                Form::Host(call) => {
                    let mut sizes = graph.host_calls[call].results.iter().flat_map(|result| &result.1);
                    sizes.any(|size| size.mentions(|named| moving.contains(&named)))
                }
                _ => node.sizes().any(|size| size.mentions(|named| moving.contains(&named))),
            };
            varies.push(by_form || node.inputs.iter().any(|&input| varies[input]));
        }
        let is_read_later = |&user: &NodeId| varies.get(user).is_none_or(|&varies| varies || self.is_cheap(user));
        let is_worth_it = |&id: &NodeId| {
            let is_value = !matches!(graph.nodes[id].form, Form::Param(_) | Form::Host(_));
            !varies[id] && is_value && !self.is_cheap(id) && self.users[id].iter().any(is_read_later)
        };
        self.transfer((0..graph.nodes.len()).filter(is_worth_it).map(|id| (id, None)).collect());
        for (id, stored) in self.stored.iter_mut().enumerate() {
            if let Some((_, hold)) = stored.as_mut().filter(|_| !varies[id]) {
                *hold = Hold::Read;
            }
        }
    }

    /// Leaves the next values where the next iteration looks for them.
    fn carry_on(&mut self, carried: &[(Window, Hold)]) {
        let (mut targets, mut moves) = (Vec::new(), Vec::new());
        for (&next, (target, _)) in self.graph.outputs.iter().zip(carried) {
            let is_single = self.graph.outputs.iter().filter(|&&other| other == next).count() == 1;
            match self.store_of(next) {
                Some((store, _)) if store == target.store => continue,
                Some((store, Hold::Own)) if is_single => moves.push((self.draft.whole(store), target.clone())),
                _ => targets.push((next, Some(target.clone()))),
            }
            self.draft.sequence.stores[target.store].is_replaced = true;
        }
        self.transfer(targets);
        for (from, to) in moves {
            self.push(Action::Move, vec![Operand::Window(from)], vec![to]);
        }
    }
}

/// Those that need checking only in the first iteration and the last, and the others.
fn split_checks(Loop { checks, iterations, .. }: &Loop) -> (Checks, Checks) {
    let is_abbreviation = |named| checks.abbreviations.iter().any(|known| known.0 == named);
    let is_linear = |Requirement { left, right, .. }: &Requirement| {
        [left, right].iter().all(|size| size.is_linear_in(iterations.index) && !size.mentions(is_abbreviation))
    };
    let (linear, others) = checks.requirements.iter().cloned().partition(is_linear);
    let with = |requirements| Checks { abbreviations: checks.abbreviations.clone(), requirements };
    (with(linear), with(others))
}
