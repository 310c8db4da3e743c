//! The graph of one run, in which each node that is placed is a parameter.

use std::collections::BTreeSet;

use hashbrown::HashMap;

use super::Cutter;
use crate::base::error::Result;
use crate::base::tensor::DType;
use crate::ir::graph::{Form, Graph, Node, NodeId, OpId, OpPatternKind, Param, Shape, Size};
use crate::ir::procedure::{Action, Place};

impl Cutter<'_> {
    /// Computes or copies nodes whose sizes are known, into `target` or else into new places.
    pub(super) fn add_run(&mut self, wanted: &[NodeId], target: Option<Place>) -> Result<Vec<Place>> {
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        // A run that is given the views which a loop moves keeps its plan.
        let mut views = if self.open.is_empty() { BTreeSet::new() } else { self.needed(wanted, |_| false) };
        views.retain(|&id| {
            let node = &self.graph.nodes[id];
            matches!(&node.form, Form::View(map) if map.sizes().any(|size| self.graph.is_measured(size)))
                && matches!(self.placed.get(&node.inputs[0]), Some(Place::Array(_)))
        });
        for &id in &views {
            let view = self.view(id)?;
            self.placed.insert(id, view);
        }
        let (graph, inputs) = self.excerpt(wanted)?;
        views.iter().for_each(|id| _ = self.placed.remove(id));

        let outputs = if target.is_some() { Vec::new() } else { self.places_like(wanted) };
        self.take_run(graph, inputs, outputs.clone(), target);
        Ok(outputs)
    }

    pub(super) fn take_run(
        &mut self,
        graph: Graph,
        mut inputs: Vec<Place>,
        outputs: Vec<Place>,
        target: Option<Place>,
    ) {
        inputs.extend(target);
        let action = Action::Run { kernel: self.runs.len(), has_target: target.is_some(), windows: Vec::new() };
        self.writer.take(action, inputs, outputs);
        self.runs.push(graph);
    }

    /// The graph that gives `wanted`, and the place of each of its parameters.
    pub(super) fn excerpt(&mut self, wanted: &[NodeId]) -> Result<(Graph, Vec<Place>)> {
        let whole = self.graph;
        let mut graph = Graph {
            name: whole.name.clone(),
            size_names: whole.size_names.clone(),
            ops: whole.ops.clone(),
            functions: whole.functions.clone(),
            variables: whole.variables.clone(),
            ..Graph::default()
        };
        let mut ids = self.needed(wanted, |_| false);
        ids.extend(Vec::from_iter(ids.iter().flat_map(|&id| &whole.nodes[id].inputs).chain(wanted).copied()));

        let (mut moved, mut inputs) = (HashMap::new(), Vec::new());
        for id in ids {
            let mut node = whole.nodes[id].clone();
            match self.placed.get(&id).filter(|_| !matches!(node.form, Form::Const(_))) {
                Some(&place) => {
                    let name = if let Form::Param(param) = node.form {
                        whole.params[param].name.clone()
                    } else {
                        format!("%{id}")
                    };
                    node = add_param(&mut graph, name, node.dtype, node.shape);
                    node.origin.name.clone_from(&whole.nodes[id].origin.name);
                    inputs.push(place);
                }
                None => node.inputs.iter_mut().for_each(|input| *input = moved[input]),
            }
            if let Form::Host(call) = &mut node.form {
                graph.host_calls.push(whole.host_calls[*call].clone());
                *call = graph.host_calls.len() - 1;
            }
            moved.insert(id, graph.nodes.len());
            graph.nodes.push(node);
        }

        let mut names =
            BTreeSet::from_iter(graph.nodes.iter().flat_map(|node| graph.sizes_of(node)).flat_map(Size::names));
        names.retain(|&named| graph.origin_of(named).is_none());
        for named in names {
            inputs.push(Place::Scalar(self.named_size(named)?));
            graph.size_params.push((named, graph.params.len()));
            let node = add_param(&mut graph, whole.size_names[named].clone(), DType::I64, Shape::new());
            graph.nodes.push(node);
        }
        graph.outputs = wanted.iter().map(|id| moved[id]).collect();
        graph.row_major = whole.row_major.iter().filter_map(|id| moved.get(id).copied()).collect();
        graph.ordered_like =
            whole.ordered_like.iter().filter_map(|(id, model)| Some((*moved.get(id)?, *moved.get(model)?))).collect();
        Ok((graph, inputs))
    }
}

/// Gives its node.
fn add_param(graph: &mut Graph, name: String, dtype: DType, shape: Shape) -> Node {
    // A parameter's size is a constant or one name.
    let declared = |size: &Size| {
        if size.as_const().is_some() || size.as_named().is_some() {
            return size.clone();
        }
        graph.size_names.push(format!("({})", size.show(&graph.size_names)));
        graph.abbreviations.push((graph.size_names.len() - 1, size.clone()));
        Size::named(graph.size_names.len() - 1)
    };
    let param = Param { name, dtype, shape: shape.iter().map(declared).collect() };
    graph.params.push(param);
    let form = Form::Param(graph.params.len() - 1);
    Node::new(OpId::LEAF, OpPatternKind::ElementWise, form, &[], dtype, shape)
}
