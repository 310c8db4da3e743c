//! Gives nodes their places: by runs, and in a loop by scalar code where that can be.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Cutter;
use super::uses::sources;
use crate::base::error::{Result, error};
use crate::base::tensor::DType;
use crate::ir::graph::{Control, Form, IndexMap, NodeId, OpPatternKind, Operation, Size, invalid_size};
use crate::ir::procedure::{Action, Computation, Element, Place, Sharing, Statement, Variable};

impl Cutter<'_> {
    /// The nodes that have to be computed for `wanted`. The search does not go on past one that `is_given`.
    pub(super) fn needed(&self, wanted: &[NodeId], is_given: impl Fn(NodeId) -> bool) -> BTreeSet<NodeId> {
        let (mut needed, mut pending) = (BTreeSet::new(), wanted.to_vec());
        while let Some(id) = pending.pop() {
            if !self.placed.contains_key(&id) && needed.insert(id) && !is_given(id) {
                pending.extend(sources(self.graph, id));
            }
        }
        needed
    }

    pub(super) fn place(&mut self, wanted: &[NodeId]) -> Result<()> {
        self.measure(wanted)?;
        self.compute(wanted)
    }

    /// Places the nodes that are the sizes of `wanted` and of the checks that it has passed, and makes those checks.
    pub(super) fn measure(&mut self, wanted: &[NodeId]) -> Result<()> {
        let graph = self.graph;
        loop {
            self.check()?;
            let wanted = Vec::from_iter(wanted.iter().chain(self.checks.iter().filter(|&&id| id < self.at)).copied());
            let (needed, mut waiting, mut counts) = (self.needed(&wanted, |_| false), BTreeSet::new(), BTreeSet::new());
            for &id in &needed {
                let inputs = &graph.nodes[id].inputs;
                let own = Vec::from_iter(sources(graph, id).skip(inputs.len()).filter(|count| needed.contains(count)));
                if !own.is_empty() || inputs.iter().any(|input| waiting.contains(input)) {
                    waiting.insert(id);
                }
                counts.extend(own);
            }
            let mut ready = Vec::from_iter(counts.difference(&waiting).copied());
            if ready.is_empty() {
                return Ok(());
            }
            ready.extend(self.worth_keeping(&ready, &wanted));
            self.compute(&ready)?;
        }
    }

    /// What both `counts` and `wanted` need, and one of them would store anyway.
    fn worth_keeping(&self, counts: &[NodeId], wanted: &[NodeId]) -> Vec<NodeId> {
        let nodes = &self.graph.nodes;
        let selections =
            self.needed(wanted, |_| false).into_iter().filter(|&id| matches!(nodes[id].form, Form::Compress(_)));
        let masks = BTreeSet::from_iter(selections.map(|id| nodes[id].inputs[1]));
        let mut stored = self.needed(counts, |_| false);
        stored.retain(|id| match nodes[*id].form {
            Form::Host(_) | Form::View(_) => false,
            _ => masks.contains(id) || nodes[*id].kind > OpPatternKind::Injective,
        });
        self.needed(wanted, |id| stored.contains(&id) || counts.contains(&id)).intersection(&stored).copied().collect()
    }

    /// Makes each check whose sizes are known.
    fn check(&mut self) -> Result<()> {
        let (graph, placed) = (self.graph, &self.placed);
        let ready = self.checks.extract_if(.., |id| sources(graph, *id).all(|count| placed.contains_key(&count)));
        for id in Vec::from_iter(ready) {
            let Some(&Control::Check(place)) = graph.nodes[id].control() else { continue };
            let requirement = &graph.late_requirements[place];
            let sizes = requirement.sizes().map(|size| self.size(size)).collect::<Result<Vec<_>>>()?;
            self.writer.require(requirement.clone(), &sizes);
        }
        Ok(())
    }

    /// Places nodes whose sizes are known.
    fn compute(&mut self, wanted: &[NodeId]) -> Result<()> {
        self.write_scalars(wanted)?;
        let missing =
            Vec::from_iter(BTreeSet::from_iter(wanted.iter().copied().filter(|id| !self.placed.contains_key(id))));
        let places = self.add_run(&missing, None)?;
        self.placed.extend(missing.into_iter().zip(places));
        Ok(())
    }

    /// In a loop or a branch, places the scalars that need no run.
    fn write_scalars(&mut self, wanted: &[NodeId]) -> Result<()> {
        let graph = self.graph;
        for id in if self.open.is_empty() { BTreeSet::new() } else { self.needed(wanted, |_| false) } {
            let node = &graph.nodes[id];
            let inputs = node.inputs.iter().map(|&input| self.variable(input).ok()).collect();
            let variable = match (&node.form, inputs) {
                _ if !node.shape.is_empty() || node.dtype.is_complex() => continue,
                (Form::Const(value), _) => self.writer.constant(*value),
                (Form::Size(size), _) => self.size(size)?,
                (Form::Map, Some(inputs)) => {
                    self.writer.assign(node.dtype, Computation::Map(Arc::new(graph.op(node).clone()), inputs))
                }
                _ if let Some(element) = self.element(id)? => {
                    let variable = self.writer.variable(node.dtype);
                    self.writer.push(Statement::Load(variable, element));
                    variable
                }
                _ => continue,
            };
            self.placed.insert(id, Place::Scalar(variable));
        }
        Ok(())
    }

    /// The element that a node is, if it is one of an array that is placed.
    fn element(&mut self, id: NodeId) -> Result<Option<Element>> {
        let node = &self.graph.nodes[id];
        let (Form::View(IndexMap(map)), []) = (&node.form, &node.shape[..]) else { return Ok(None) };
        let Some(&Place::Array(slot)) = self.placed.get(&node.inputs[0]) else { return Ok(None) };
        let indices = map.iter().map(|index| self.size(&index.offset)).collect::<Result<_>>()?;
        Ok(Some(self.writer.element(slot, indices)))
    }

    /// A slot for a node that only rearranges a placed array.
    pub(super) fn view(&mut self, id: NodeId) -> Result<Place> {
        let (node, (graph, inputs)) = (&self.graph.nodes[id], self.excerpt(&[id])?);
        let view = Place::Array(self.writer.slot(node.dtype, node.shape.len()));
        self.writer.take(Action::Rearrange { graph: Arc::new(graph), sharing: Sharing::Possible }, inputs, vec![view]);
        Ok(view)
    }

    /// Writes a value to a view of an array that is placed.
    pub(super) fn assign(&mut self, window: NodeId, value: NodeId) -> Result<()> {
        self.measure(&[window, value])?;
        if let Some(element) = self.element(window)? {
            self.compute(&[value])?;
            let statement = Statement::Store(element, self.variable(value)?);
            self.writer.push(statement);
            return Ok(());
        }
        let target = self.view(window)?;
        self.add_run(&[value], Some(target)).map(drop)
    }

    /// A size, all of whose measured names are placed.
    fn size(&mut self, size: &Size) -> Result<Variable> {
        let variable = size.compute(&mut |operation| match operation {
            Operation::Const(value) => Some(self.writer.constant(value)),
            Operation::Named(named) => self.named_size(named).ok(),
            Operation::Apply(op, a, b) => Some(self.writer.on_sizes(op, a, b)),
        });
        variable.ok_or_else(invalid_size)
    }

    pub(super) fn named_size(&mut self, named: usize) -> Result<Variable> {
        let graph = self.graph;
        if let Some(count) = graph.measure_of(named) {
            return self.variable(count);
        } else if let Some((_, formula)) = graph.abbreviations.iter().find(|known| known.0 == named) {
            return self.size(formula);
        }
        match graph.origin_of(named).map(|(param, axis)| (self.writer.procedure.inputs[param], axis)) {
            Some((Place::Array(slot), axis)) => Ok(self.writer.assign(DType::I64, Computation::Size(slot, axis))),
            Some((Place::Scalar(variable), _)) => Ok(self.writer.widened(variable)),
            _ => Err(error!(Internal, "nothing sets the size `{}`", graph.size_names[named])),
        }
    }
}
