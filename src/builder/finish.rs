//! From a draft, whose nodes are in one list, to a graph in which each loop has its body, and nothing is dead.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::draft::{Draft, simplest};
use super::stages::{Slot, Unknown};
use crate::error::{Error, Result, error};
use crate::graph::{Excerpt, Form, Graph, Loop, Measure, Node, NodeId, Requirement, Size};

impl Draft {
    pub(super) fn finish(&self, outputs: Vec<NodeId>) -> Result<Graph> {
        let mut graph = match self.stages.is_used {
            true => Sorter::new(self, &outputs).top(outputs)?,
            false => Graph { outputs, ..self.graph.clone() },
        };
        unify(&mut graph, &self.simpler);
        Ok(graph)
    }

    /// Calls `visit` on the node of each measured size that a node needs.
    fn visit_measures(&self, id: NodeId, visit: &mut dyn FnMut(NodeId)) {
        let (node, stages) = (&self.graph.nodes[id], &self.stages);
        let (stage, iterations) = match node.form {
            Form::Loop(place) => (Some(stages.loops[place].stage), Some(&stages.loops[place].iterations)),
            Form::Measure(stage) => (Some(stage), None),
            _ => (None, None),
        };
        let checked = stage.map(|stage| &stages.list[stage - 1].checks).into_iter().flat_map(|checks| {
            checks.requirements.iter().flat_map(Requirement::sizes).chain(checks.abbreviations.iter().map(|own| &own.1))
        });
        let ends = iterations.into_iter().flat_map(|iterations| [&iterations.first, &iterations.count]);
        for named in self.graph.sizes_of(node).chain(checked).chain(ends).flat_map(Size::names) {
            let stage = self.stage_of_name(named).checked_sub(1);
            stage.and_then(|stage| stages.list[stage].node).into_iter().for_each(&mut *visit);
        }
    }
}

/// Requirements hold before the nodes of their stage run, so even the nodes that came before one may rely on it.
fn unify(graph: &mut Graph, simpler: &HashMap<Size, Size>) {
    if !simpler.is_empty() {
        let results = graph.host_calls.iter_mut().flat_map(|call| &mut call.results).map(|result| &mut result.1);
        for size in graph.nodes.iter_mut().map(|node| &mut node.shape).chain(results).flatten() {
            *size = simplest(simpler, size);
        }
    }
}

struct Sorter<'d> {
    draft: &'d Draft,
    is_live: Vec<bool>,
    /// Each as a loop, and a place among its slots.
    live_slots: HashSet<(usize, usize)>,
    /// The loops whose bodies are being made, outermost first.
    open: Vec<usize>,
    /// Whether it has nothing but counts to measure, which is done by [phases](Graph::take_phases).
    is_phased: bool,
    /// Whether a size has been measured, in the part that has been made so far.
    has_measured: bool,
}

/// The graph of the whole draft or of one body, as it is being made.
struct Part<'d> {
    excerpt: Excerpt<'d>,
    /// The nodes from outside that have become parameters, after those that the loop carries.
    captured: Vec<NodeId>,
}

impl<'d> Part<'d> {
    fn new(whole: &'d Graph) -> Box<Self> {
        Box::new(Part { excerpt: Excerpt::new(whole), captured: Vec::new() })
    }
}

impl<'d> Sorter<'d> {
    fn new(draft: &'d Draft, outputs: &[NodeId]) -> Self {
        let nodes = &draft.graph.nodes;
        let (mut is_live, mut live_slots) = (vec![false; nodes.len()], HashSet::new());
        // These stay even if nothing reads them, since what they require may fail.
        let stays = |&id: &NodeId| match nodes[id].form {
            Form::Measure(stage) => !draft.stages.list[stage - 1].checks.requirements.is_empty(),
            _ => matches!(nodes[id].form, Form::Param(_) | Form::Loop(_)),
        };
        let mut pending = Vec::from_iter((0..nodes.len()).filter(stays).chain(outputs.iter().copied()));
        while let Some(id) = pending.pop() {
            if std::mem::replace(&mut is_live[id], true) {
                continue;
            }
            pending.extend(&nodes[id].inputs);
            draft.visit_measures(id, &mut |measure| pending.push(measure));
            let (by, slot) = match nodes[id].form {
                Form::HostResult(slot) if let Form::Loop(by) = nodes[nodes[id].inputs[0]].form => (by, slot),
                Form::Unknown(place) => match draft.stages.unknowns[place] {
                    Unknown::Carried { by, slot } => (by, slot),
                    Unknown::Same(outer) => {
                        pending.push(outer);
                        continue;
                    }
                    Unknown::Unsettled => continue,
                },
                _ => continue,
            };
            let Slot { initial, next, .. } = draft.stages.loops[by].slots[slot];
            live_slots.insert((by, slot));
            pending.extend([initial, next]);
        }
        let is_phased = nodes.iter().zip(&is_live).all(|(node, is_live)| match node.form {
            Form::Measure(stage) if *is_live => {
                draft.graph.is_measured(&Size::named(draft.stages.list[stage - 1].size))
            }
            Form::Update(_) | Form::Loop(_) => !is_live,
            _ => true,
        });
        Sorter { draft, is_live, live_slots, open: Vec::new(), is_phased, has_measured: false }
    }

    fn top(mut self, outputs: Vec<NodeId>) -> Result<Graph> {
        let whole = &self.draft.graph;
        let mut part = Part::new(whole);
        // A global becomes a parameter where it is first met, which may be in a loop.
        (0..whole.nodes.len())
            .filter(|&id| matches!(whole.nodes[id].form, Form::Param(_)))
            .for_each(|id| part.excerpt.copy(id));
        self.copy_nodes(&mut part, 0..whole.nodes.len())?;
        outputs.iter().try_for_each(|&output| self.reach(&mut part, output).map(drop))?;
        let row_major = whole.row_major.iter().filter_map(|id| part.excerpt.moved.get(id)).copied().collect();
        Ok(Graph {
            params: whole.params.clone(),
            size_params: whole.size_params.clone(),
            abbreviations: whole.abbreviations.clone(),
            requirements: whole.requirements.clone(),
            dense: whole.dense.clone(),
            warnings: whole.warnings.clone(),
            row_major,
            ..part.excerpt.finish(outputs)
        })
    }

    /// Copies the live nodes in `range`, but for those of the loops in it.
    fn copy_nodes(&mut self, part: &mut Part<'d>, range: std::ops::Range<NodeId>) -> Result<()> {
        let (draft, mut id) = (self.draft, range.start);
        let loops = &draft.stages.loops;
        let mut inner = self.open.last().map_or(0, |&own| own + 1);
        while id < range.end {
            // Loops are listed as they start, so those inside one follow it.
            if let Some(skipped) = loops.get(inner).filter(|skipped| skipped.nodes.start <= id) {
                (id, inner) = (id.max(skipped.nodes.end), inner + 1);
                continue;
            }
            if self.is_live[id] && !matches!(draft.graph.nodes[id].form, Form::Unknown(_) | Form::Param(_)) {
                self.copy_node(part, id)?;
            }
            id += 1;
        }
        Ok(())
    }

    fn copy_node(&mut self, part: &mut Part<'d>, id: NodeId) -> Result<()> {
        let (draft, node) = (self.draft, &self.draft.graph.nodes[id]);
        if !node.sizes().all(|size| self.has_value(size)) {
            return Err(escaped());
        }
        let (form, inputs) = match node.form {
            Form::Loop(place) => {
                let (made, inputs) = self.body(place)?;
                part.excerpt.graph.loops.push(made);
                (Form::Loop(part.excerpt.graph.loops.len() - 1), inputs)
            }
            Form::HostResult(slot) if let Form::Loop(by) = draft.graph.nodes[node.inputs[0]].form => {
                let before = (0..slot).filter(|&slot| self.live_slots.contains(&(by, slot))).count();
                (Form::HostResult(before), node.inputs.to_vec())
            }
            Form::Measure(stage) if self.is_phased => {
                let (stage, count) = (&draft.stages.list[stage - 1], self.reach(part, node.inputs[0])?);
                part.excerpt.graph.measured.push((stage.size, count));
                part.excerpt.graph.late_requirements.extend_from_slice(&stage.checks.requirements);
                return Ok(());
            }
            Form::Measure(stage) => {
                self.has_measured = true;
                let (stage, measures) = (&draft.stages.list[stage - 1], &mut part.excerpt.graph.measures);
                measures.push(Measure { size: stage.size, checks: stage.checks.clone() });
                (Form::Measure(measures.len() - 1), node.inputs.to_vec())
            }
            _ => {
                node.inputs.iter().try_for_each(|&input| self.reach(part, input).map(drop))?;
                part.excerpt.copy(id);
                return Ok(());
            }
        };
        let inputs = inputs.into_iter().map(|input| self.reach(part, input)).collect::<Result<_>>()?;
        part.excerpt.add(id, Node { form, inputs, ..node.clone() });
        Ok(())
    }

    fn has_value(&self, size: &Size) -> bool {
        let stage = self.draft.stage_of(size).checked_sub(1).map(|stage| &self.draft.stages.list[stage]);
        stage.and_then(|stage| stage.within).is_none_or(|within| self.open.contains(&within))
    }

    /// The id in `part` of a node that is there, or comes from outside it.
    fn reach(&self, part: &mut Part<'d>, id: NodeId) -> Result<NodeId> {
        if let Some(&moved) = part.excerpt.moved.get(&id) {
            return Ok(moved);
        }
        let (nodes, stages) = (&self.draft.graph.nodes, &self.draft.stages);
        let is_number = |id: NodeId| matches!(nodes[id].form, Form::Const(_) | Form::Size(_) | Form::Iota);
        // These cost nothing to make again, and a body's code is better for seeing them.
        if is_number(id) && nodes[id].sizes().all(|size| self.has_value(size)) {
            part.excerpt.copy(id);
            return Ok(part.excerpt.moved[&id]);
        }
        let Some(&own) = self.open.last() else { return Err(escaped()) };
        let is_outside = match nodes[id].form {
            Form::Param(_) => true,
            Form::Unknown(place) => match stages.unknowns[place] {
                Unknown::Same(outer) => {
                    let moved = self.reach(part, outer)?;
                    part.excerpt.moved.insert(id, moved);
                    return Ok(moved);
                }
                Unknown::Carried { by, .. } => self.open.contains(&by),
                Unknown::Unsettled => false,
            },
            _ => id < stages.loops[own].nodes.start,
        };
        match nodes[id].form {
            _ if !is_outside => return Err(escaped()),
            Form::View(_) if is_number(nodes[id].inputs[0]) => {
                self.reach(part, nodes[id].inputs[0])?;
                part.excerpt.copy(id);
            }
            _ => {
                part.excerpt.param(id);
                part.captured.push(id);
            }
        }
        Ok(part.excerpt.moved[&id])
    }

    /// A loop, and the nodes that are its inputs. It recurses, so it keeps what is large off the stack.
    fn body(&mut self, place: usize) -> Result<(Arc<Loop>, Vec<NodeId>)> {
        let (draft, own) = (self.draft, &self.draft.stages.loops[place]);
        let is_live = |(slot, _): &(usize, &Slot)| self.live_slots.contains(&(place, *slot));
        let slots = Vec::from_iter(own.slots.iter().enumerate().filter(is_live).map(|(_, slot)| *slot));
        if !self.has_value(&own.iterations.count) {
            return Err(escaped());
        }
        let mut part = Part::new(&draft.graph);
        for Slot { initial, current, .. } in &slots {
            part.excerpt.param(current.unwrap_or(*initial));
            if current.is_none() {
                part.excerpt.moved.remove(initial);
            }
        }
        let is_foreseen = !self.has_measured;
        self.open.push(place);
        self.copy_nodes(&mut part, own.nodes.clone())?;
        slots.iter().try_for_each(|slot| self.reach(&mut part, slot.next).map(drop))?;
        self.open.pop();
        self.has_measured = !is_foreseen;
        Ok(self.close_body(part, place, &slots))
    }

    fn close_body(&self, part: Box<Part<'d>>, place: usize, slots: &[Slot]) -> (Arc<Loop>, Vec<NodeId>) {
        let (draft, own, is_foreseen) = (self.draft, &self.draft.stages.loops[place], !self.has_measured);
        let mut body = part.excerpt.finish(slots.iter().map(|slot| slot.next));
        unify(&mut body, &own.simpler);
        let (iterations, checks) = (own.iterations.clone(), draft.stages.list[own.stage - 1].checks.clone());
        let inputs = slots.iter().map(|slot| slot.initial).chain(part.captured).collect();
        (Arc::new(Loop { iterations, checks, is_foreseen, body }), inputs)
    }
}

fn escaped() -> Error {
    error!(Argument, "a value that was made inside a loop is used outside it; have the loop carry it")
}
