//! Cuts a graph whose sizes depend on values into graphs whose sizes do not.
//!
//! A phase works out some counts. The next is called with a tensor of each such length, and so has it as a named size.
//! Nothing after this step knows that a size can come from a value.

use super::{Form, Graph, IndexMap, Node, NodeId, OpId, OpPatternKind, Param, Requirement, Shape, Size};
use crate::tensor::DType;

/// A graph that runs before the outputs' shapes are known. Each of its outputs is a further parameter of all later
/// phases: the first `counts` as the length of a `u8` vector, and the others as they are.
pub(crate) struct Phase {
    pub graph: Graph,
    pub counts: usize,
}

impl Requirement {
    pub fn sizes(&self) -> impl Iterator<Item = &Size> {
        [&self.left, &self.right].into_iter().chain(&self.shown)
    }
}

impl Graph {
    /// Gives the earlier phases, and leaves the last in `self`. With `carries`, a costly value that two of them need is
    /// passed on; without, it is computed again.
    pub fn take_phases(&mut self, carries: bool) -> Vec<Phase> {
        let mut phases = Vec::from_iter(self.take_rehearsal());
        while !self.measured.is_empty() {
            let is_needed = self.needed(&|_| false);
            let mut waits = Vec::<bool>::with_capacity(self.nodes.len());
            for node in &self.nodes {
                let has_unknown_size = self.sizes_of(node).any(|size| self.is_measured(size));
                waits.push(has_unknown_size || node.inputs.iter().any(|&input| waits[input]));
            }
            let is_wanted = |&(place, _): &(usize, NodeId)| self.mentioned(place, &is_needed);
            let ready = self.measured.iter().copied().filter(|&(_, count)| !waits[count]).filter(is_wanted);
            let ready = Vec::from_iter(ready);
            if ready.is_empty() {
                self.measured.clear();
                break;
            }
            let counts = ready.iter().map(|&(_, count)| count).collect();
            let mut phase =
                Graph { outputs: counts, updated: vec![], measured: vec![], late_requirements: vec![], ..self.clone() };
            self.measured.retain(|measured| !ready.contains(measured));
            for &(place, _) in &ready {
                self.add_param(DType::U8, [Size::named(place)][..].into());
            }
            if carries {
                self.carry_from(&mut phase);
            }
            let (late, settled) = std::mem::take(&mut self.late_requirements)
                .into_iter()
                .partition(|requirement| requirement.sizes().any(|size| self.is_measured(size)));
            self.late_requirements = late;
            self.requirements.extend::<Vec<_>>(settled);
            phases.push(Phase { graph: phase, counts: ready.len() });
        }
        phases
    }

    /// A graph with loops or updates measures its sizes as it runs. If an output has such a size, all of it runs once
    /// beforehand, on copies.
    fn take_rehearsal(&mut self) -> Option<Phase> {
        let abbreviations = self.measures.iter().flat_map(|measure| &measure.checks.abbreviations).map(|known| known.0);
        let late = Vec::from_iter(self.measures.iter().map(|measure| measure.size).chain(abbreviations));
        let is_late = |size: &Size| size.mentions(|named| late.contains(&named));
        if !self.outputs.iter().any(|&id| self.nodes[id].shape.iter().any(is_late)) {
            return None;
        }
        let mut graph = Graph { outputs: vec![], updated: vec![], ..self.clone() };
        let node = |form, inputs: &[NodeId], dtype, shape| Node {
            op: OpId::LEAF,
            kind: OpPatternKind::ElementWise,
            form,
            inputs: inputs.into(),
            dtype,
            shape,
        };
        for output in 0..self.outputs.len() {
            let (id, mut shape) = (self.outputs[output], self.nodes[self.outputs[output]].shape.clone());
            for size in shape.iter_mut().filter(|size| is_late(size)) {
                graph.outputs.push(graph.nodes.len());
                graph.nodes.push(node(Form::Size(size.clone()), &[], DType::I64, Shape::new()));
                self.size_names.push(size.show(&self.size_names));
                *size = Size::named(self.size_names.len() - 1);
                self.add_param(DType::U8, [size.clone()][..].into());
            }
            if shape != self.nodes[id].shape {
                self.outputs[output] = self.nodes.len();
                self.nodes.push(node(Form::View(IndexMap::identity(&shape)), &[id], self.nodes[id].dtype, shape));
            }
        }
        Some(Phase { counts: graph.outputs.len(), graph })
    }

    /// Whether `size` depends on a value.
    pub fn is_measured(&self, size: &Size) -> bool {
        self.latest_measured(size).is_some()
    }

    /// The last of the sizes that come from values on which `size` depends.
    pub fn latest_measured(&self, size: &Size) -> Option<usize> {
        let is_measured = |place: &usize| self.measured.binary_search_by_key(place, |measured| measured.0).is_ok();
        if self.measured.is_empty() { None } else { size.names().into_iter().filter(is_measured).max() }
    }

    pub fn sizes_of<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Size> {
        let results = if let Form::Host(call) = node.form { &self.host_calls[call].results[..] } else { &[] };
        node.sizes().chain(results.iter().flat_map(|(_, shape)| shape))
    }

    fn mentioned(&self, place: usize, is_needed: &[bool]) -> bool {
        let nodes = self.nodes.iter().zip(is_needed).filter(|(_, is_needed)| **is_needed);
        let required = self.late_requirements.iter().flat_map(Requirement::sizes);
        nodes.flat_map(|(node, _)| self.sizes_of(node)).chain(required).any(|size| size.names().contains(&place))
    }

    /// For each node, whether the outputs or the requirements need it, for its value or as a count. The search does not
    /// go on past a node that `is_given`.
    fn needed(&self, is_given: &dyn Fn(NodeId) -> bool) -> Vec<bool> {
        let mut is_needed = vec![false; self.nodes.len()];
        let counts = |size: &Size| {
            let found = size.names().into_iter().map(|place| self.measured.binary_search_by_key(&place, |own| own.0));
            found.flatten().map(|at| self.measured[at].1)
        };
        let required = self.late_requirements.iter().flat_map(Requirement::sizes);
        required.flat_map(counts).chain(self.outputs.iter().copied()).for_each(|id| is_needed[id] = true);
        for (id, node) in self.nodes.iter().enumerate().rev() {
            if is_needed[id] && !is_given(id) {
                let sources = self.sizes_of(node).flat_map(counts).chain(node.inputs.iter().copied());
                sources.for_each(|id| is_needed[id] = true);
            }
        }
        is_needed
    }

    /// Makes outputs of what `phase` would store anyway, or this graph would, if this graph needs it.
    fn carry_from(&mut self, phase: &mut Graph) {
        let (is_known, is_needed) = (phase.needed(&|_| false), self.needed(&|_| false));
        let mut is_mask = vec![false; self.nodes.len()];
        for (node, _) in self.nodes.iter().zip(is_needed).filter(|(_, is_needed)| *is_needed) {
            if let Form::Compress(_) = node.form {
                is_mask[node.inputs[1]] = true;
            }
        }
        let is_carried = Vec::from_iter(self.nodes.iter().enumerate().map(|(id, node)| {
            let is_stored = match node.form {
                Form::Param(_) | Form::Host(_) | Form::View(_) => false,
                _ => is_mask[id] || node.kind > OpPatternKind::Injective,
            };
            is_known[id] && is_stored
        }));
        let is_needed = self.needed(&|id| is_carried[id]);
        for id in (0..is_carried.len()).filter(|&id| is_carried[id] && is_needed[id]) {
            phase.outputs.push(id);
            let (dtype, shape) = (self.nodes[id].dtype, self.nodes[id].shape.clone());
            let shape = shape.into_iter().map(|size| self.one_name_for(size)).collect();
            let form = self.add_param(dtype, shape);
            let node = &mut self.nodes[id];
            (node.form, node.kind, node.inputs) = (form, OpPatternKind::ElementWise, Default::default());
        }
    }

    /// A parameter's size is a constant or one name.
    fn one_name_for(&mut self, size: Size) -> Size {
        if size.as_const().is_some() || size.as_named().is_some() {
            return size;
        }
        self.size_names.push(format!("({})", size.show(&self.size_names)));
        self.abbreviations.push((self.size_names.len() - 1, size));
        Size::named(self.size_names.len() - 1)
    }

    fn add_param(&mut self, dtype: DType, shape: Shape) -> Form {
        self.params.push(Param { name: format!("earlier{}", self.params.len()), dtype, shape });
        Form::Param(self.params.len() - 1)
    }
}
