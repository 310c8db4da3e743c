//! Cuts a graph that is not straight into the runs of a procedure.
//!
//! A node is **placed** once a variable or a slot holds its value. Nothing is placed until a control, a size or the end
//! needs it, so that as much as can be is fused.

mod excerpt;
mod place;
mod uses;

use hashbrown::HashMap;

use self::uses::{is_trivial, last_uses};
use crate::base::error::{Error, ErrorKind, Result, error};
use crate::base::tensor::DType;
use crate::ir::graph::{Control, Form, Graph, NodeId};
use crate::ir::procedure::{Action, BlockId, Composite, Computation, End, Place, Variable, Writer};

struct Cutter<'g> {
    graph: &'g Graph,
    last_uses: Vec<Option<NodeId>>,
    writer: Writer,
    runs: Vec<Graph>,
    placed: HashMap<NodeId, Place>,
    /// Those of each control, for the nodes that read them.
    results: HashMap<NodeId, Vec<Place>>,
    /// The checks that have not been made, up to the next change of flow.
    checks: Vec<NodeId>,
    /// The node that it has come to, and the one before which all that later nodes read is placed.
    at: NodeId,
    flushed: NodeId,
    /// The loops and branches around it, outermost first.
    open: Vec<Open>,
}

struct Open {
    /// A loop's head, or the end of a branch's first side.
    block: BlockId,
    /// What follows the loop, or the branch's other side.
    other: BlockId,
    /// What the head takes, or the first side gives.
    values: Vec<Place>,
}

/// The procedure gives the outputs after the updated ones.
pub(crate) fn cut(graph: &Graph) -> Result<Composite> {
    let (writer, runs, placed, results, checks, open) = Default::default();
    let mut cutter =
        Cutter { graph, last_uses: last_uses(graph)?, writer, runs, placed, results, checks, at: 0, flushed: 0, open };
    cutter.start();
    for (id, node) in graph.nodes.iter().enumerate() {
        cutter.at = id;
        match &node.form {
            _ if cutter.last_uses[id].is_none() => {}
            Form::Control(Control::Check(_)) => {}
            Form::Control(control) => cutter.control(control, &node.inputs)?,
            &Form::HostResult(place) if let Some(results) = cutter.results.get(&node.inputs[0]) => {
                cutter.placed.insert(id, results[place]);
            }
            _ => {}
        }
    }
    cutter.at = graph.nodes.len();
    cutter.finish()?;
    let Cutter { writer: Writer { mut procedure, .. }, runs, .. } = cutter;
    procedure.open_windows();
    Ok(Composite { procedure, runs, broadcasts: false, is_typed: true })
}

impl Cutter<'_> {
    fn start(&mut self) {
        let entry = self.writer.new_block(Vec::new());
        self.writer.procedure.routines.push(entry);
        for own in &self.graph.params {
            let place = self.new_place(own.dtype, own.shape.len());
            self.writer.procedure.inputs.push(place);
        }
        self.writer.take(
            Action::Inputs((0..self.graph.params.len()).collect()),
            Vec::new(),
            self.writer.procedure.inputs.clone(),
        );
        for (id, node) in self.graph.nodes.iter().enumerate() {
            if let Form::Param(param) = node.form {
                self.placed.insert(id, self.writer.procedure.inputs[param]);
            }
        }
        self.expect_checks(0);
    }

    fn new_place(&mut self, dtype: DType, rank: usize) -> Place {
        if rank == 0 { Place::Scalar(self.writer.variable(dtype)) } else { Place::Array(self.writer.slot(dtype, rank)) }
    }

    fn places_like(&mut self, ids: &[NodeId]) -> Vec<Place> {
        let nodes = &self.graph.nodes;
        ids.iter().map(|&id| self.new_place(nodes[id].dtype, nodes[id].shape.len())).collect()
    }

    /// A check is made as early as it can be, since the nodes before it rely on it too.
    fn expect_checks(&mut self, first: NodeId) {
        let controls = (first..self.graph.nodes.len()).filter_map(|id| Some((id, self.graph.nodes[id].control()?)));
        let checks = controls.take_while(|own| !own.1.is_flow()).filter(|own| matches!(own.1, Control::Check(_)));
        self.checks = checks.map(|own| own.0).collect();
    }

    /// Places `inputs`, and all before this node that is read after it.
    fn flush(&mut self, inputs: &[NodeId]) -> Result<()> {
        let (graph, at) = (self.graph, self.at);
        let lives_on = |&id: &NodeId| {
            self.last_uses[id] > Some(at)
                && !matches!(graph.nodes[id].form, Form::Host(_) | Form::Control(_))
                && !is_trivial(graph, id)
        };
        let wanted = Vec::from_iter((self.flushed..at).filter(lives_on).chain(inputs.iter().copied()));
        self.flushed = at;
        self.place(&wanted)
    }

    fn control(&mut self, control: &Control, inputs: &[NodeId]) -> Result<()> {
        if let Control::Loop | Control::If = control {
            self.open.push(Open { block: 0, other: 0, values: Vec::new() });
        }
        self.flush(if *control == Control::Assign { &[] } else { inputs })?;
        let results = match control {
            Control::Require(message) => {
                let (holds, error) = (self.variable(inputs[0])?, Error::new(ErrorKind::Argument, &**message));
                let fails = self.writer.not(holds);
                self.writer.fail_if(fails, &[], move |_| error.clone());
                Vec::new()
            }
            Control::Claim => self.claim(inputs)?,
            Control::Assign => {
                self.assign(inputs[1], inputs[2])?;
                vec![self.placed[&inputs[0]]]
            }
            &Control::Call(callee) => self.call(callee, inputs),
            _ => self.flow(control, inputs)?,
        };
        self.results.insert(self.at, results);
        Ok(())
    }

    fn flow(&mut self, control: &Control, inputs: &[NodeId]) -> Result<Vec<Place>> {
        let is_fork = matches!(control, Control::While | Control::If);
        let given = if is_fork { Vec::new() } else { self.claim(inputs)? };
        let mut open = self.open.pop().ok_or_else(|| error!(Internal, "a control is outside its loop or branch"))?;
        let jump = |to: BlockId, args: &[Place]| End::Jump(to, args.iter().copied().map(Some).collect());
        match control {
            _ if is_fork => {
                let (condition, [yes, no]) =
                    (self.variable(inputs[0])?, [(); 2].map(|()| self.writer.new_block(Vec::new())));
                self.writer.end(End::Branch(condition, yes, no));
                (self.writer.block, open.other) = (yes, no);
            }
            Control::Loop => {
                open.values = self.places_like(inputs);
                open.block = self.writer.new_block(open.values.clone());
                self.writer.end(jump(open.block, &given));
                self.writer.block = open.block;
            }
            Control::Again => {
                self.writer.end(jump(open.block, &given));
                self.writer.block = open.other;
            }
            Control::Else => (open.block, open.values) = (std::mem::replace(&mut self.writer.block, open.other), given),
            _ => {
                let params = self.places_like(inputs);
                let meeting = self.writer.new_block(params.clone());
                self.writer.end(jump(meeting, &given));
                self.writer.procedure.blocks[open.block].end = jump(meeting, &open.values);
                (self.writer.block, open.values) = (meeting, params);
            }
        }
        let results = open.values.clone();
        self.open.extend(Some(open).filter(|_| !matches!(control, Control::Again | Control::Join)));
        // These are placed only where they are used.
        self.placed.retain(|&id, _| !is_trivial(self.graph, id));
        self.expect_checks(self.at + 1);
        Ok(results)
    }

    fn variable(&self, id: NodeId) -> Result<Variable> {
        self.placed.get(&id).and_then(Place::variable).ok_or_else(|| error!(Internal, "%{id} has no variable"))
    }

    /// Whether the placed node `ids[at]` may be written or given away, since nothing else will read it.
    fn is_spent(&self, ids: &[NodeId], at: usize) -> bool {
        let is_callers =
            matches!(self.graph.nodes[ids[at]].form, Form::Param(param) if !self.graph.updated.contains(&param));
        self.last_uses[ids[at]] == Some(self.at) && !is_callers && !ids[..at].contains(&ids[at])
    }

    /// These placed nodes, of which each array has memory of its own.
    fn claim(&mut self, ids: &[NodeId]) -> Result<Vec<Place>> {
        let mut places = Vec::from_iter(ids.iter().map(|id| self.placed[id]));
        let shared =
            Vec::from_iter((0..ids.len()).filter(|&at| places[at].variable().is_none() && !self.is_spent(ids, at)));
        let copies = self.add_run(&Vec::from_iter(shared.iter().map(|&at| ids[at])), None)?;
        shared.into_iter().zip(copies).for_each(|(at, copy)| places[at] = copy);
        Ok(places)
    }

    fn call(&mut self, callee: usize, args: &[NodeId]) -> Vec<Place> {
        let callee = &*self.graph.callees[callee];
        let nodes = || callee.outputs.iter().map(|&id| &callee.nodes[id]);
        let mut results = Vec::from_iter(nodes().map(|node| self.new_place(node.dtype, node.shape.len())));
        self.take_run(callee.clone(), args.iter().map(|id| self.placed[id]).collect(), results.clone(), None);
        for (place, node) in nodes().enumerate() {
            let Place::Array(slot) = results[place] else { continue };
            let size = |axis| Place::Scalar(self.writer.assign(DType::I64, Computation::Size(slot, axis)));
            results.extend((0..node.shape.len()).map(size));
        }
        results
    }

    /// Every output is computed before any parameter is written.
    fn finish(&mut self) -> Result<()> {
        let (outputs, updated) = (&self.graph.outputs, &self.graph.updated);
        self.measure(outputs)?;
        let is_there = |at: usize| match (self.placed.get(&outputs[at]), updated.get(at)) {
            (place, Some(&param)) => place == Some(&self.writer.procedure.inputs[param]),
            (Some(Place::Array(_)), None) => updated.is_empty() && self.is_spent(outputs, at),
            (place, None) => place.is_some(),
        };
        let mut places = Vec::from_iter((0..outputs.len()).map(|at| is_there(at).then(|| self.placed[&outputs[at]])));
        let missing = Vec::from_iter((0..outputs.len()).filter(|&at| places[at].is_none()));
        let made = self.add_run(&Vec::from_iter(missing.iter().map(|&at| outputs[at])), None)?;
        for (at, place) in missing.into_iter().zip(made) {
            places[at] = Some(place);
            if let Some(&param) = updated.get(at) {
                self.placed.insert(outputs[at], place);
                self.add_run(&[outputs[at]], Some(self.writer.procedure.inputs[param]))?;
            }
        }
        let results = Vec::from_iter(places.into_iter().skip(updated.len()).flatten());
        self.writer.take(Action::Return { present: vec![true; results.len()] }, results, Vec::new());
        Ok(())
    }
}
