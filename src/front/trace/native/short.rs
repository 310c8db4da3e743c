//! In a loop, a vector of a few elements is computed as scalars, and so is arithmetic on what a run has reduced. A
//! kernel would cost more than their work.

use std::sync::Arc;

use super::scalars::Source;
use crate::base::error::Result;
use crate::front::builder::{Expr, Value as Built};
use crate::front::trace::machine::Machine;
use crate::ir::graph::{Form, NodeId, Requirement};
use crate::ir::procedure::{Action, Computation, Place, Slot, Statement, Variable};

const LONGEST: i64 = 8;

impl Machine<'_> {
    /// The elements of `value`, if it is such a vector.
    pub(super) fn short_vector(&mut self, value: &Expr) -> Option<Vec<Source>> {
        let (sizes, id) = (value.sizes(), self.builder.node_of(value).ok()?);
        let length = sizes
            .first()?
            .as_const()
            .filter(|length| self.native.depth > 0 && sizes.len() == 1 && (1..=LONGEST).contains(length))?;
        (0..length)
            .map(|place| Some(Source::Element(id, place)).filter(|&element| self.is_scalar_code(element, 0)))
            .collect()
    }

    /// The node of a pending scalar, if that is arithmetic on those before it. Any other is the run's to give.
    pub(super) fn follows_run(&mut self, variable: Variable) -> Option<NodeId> {
        let Some(&Built::Node { id, dtype, .. }) =
            self.builder.draft().outer.get(&variable).filter(|_| self.native.depth > 0)
        else {
            return None;
        };
        let is_map = self.builder.draft().graph.nodes[id].form == Form::Map && !dtype.is_complex();
        // Two variables may stand for one node, which the run then gives to both.
        if is_map
            && !self.native.run.written.contains_key(&Source::Node(id))
            && self.is_scalar_code(Source::Node(id), 0)
        {
            return Some(id);
        }
        self.native.run.is_scalar_code.insert(Source::Node(id), true);
        self.native.run.written.insert(Source::Node(id), variable);
        None
    }

    pub(super) fn write_after_run(&mut self, variable: Variable, id: NodeId) -> Result<()> {
        let node = self.builder.draft().graph.nodes[id].clone();
        let inputs = self.write_all(&Vec::from_iter(node.inputs.iter().copied().map(Source::Node)))?;
        let op = Arc::new(self.builder.draft().graph.op(&node).clone());
        self.native.writer.push(Statement::Assign(variable, Computation::Map(op, inputs.into())));
        self.native.run.written.insert(Source::Node(id), variable);
        Ok(())
    }

    pub(super) fn write_all(&mut self, elements: &[Source]) -> Result<Vec<Variable>> {
        elements.iter().map(|&element| self.write_scalar(element)).collect()
    }

    pub(super) fn pack_vector(&mut self, slot: Slot, elements: &[Source]) -> Result<()> {
        let inputs = self.write_all(elements)?.into_iter().map(Place::Scalar).collect();
        self.native.writer.take(Action::Pack, inputs, vec![Place::Array(slot)]);
        Ok(())
    }

    pub(super) fn store_vector(&mut self, slot: Slot, values: Vec<Variable>) -> Result<()> {
        for (place, value) in (0..).zip(values) {
            let element = self.element(slot, &[self.builder.int(place)])?;
            self.native.writer.push(Statement::Store(element, value));
        }
        Ok(())
    }

    /// Checks what a run that computes nothing requires of sizes, unless only the run can. Says whether it has.
    pub(super) fn check_sizes(&mut self) -> bool {
        let (requirements, needs_cutting) = {
            let graph = &self.builder.draft().graph;
            (graph.requirements.clone(), !graph.is_straight())
        };
        if needs_cutting || !requirements.iter().flat_map(Requirement::sizes).all(|size| self.has_places(size)) {
            return false;
        }
        for requirement in requirements {
            let sizes = Vec::from_iter(requirement.sizes().filter_map(|size| self.write_size(size, true)));
            self.native.broadcasts |= requirement.equal;
            self.native.writer.require(requirement, &sizes);
        }
        true
    }
}
