//! One call of a function, as the subject of a check.

use super::Workload;
use super::cases::Case;
use super::layout::Layout;
use crate::ir::graph::Graph;
use crate::{Input, Result};

#[derive(Clone)]
pub(super) struct Example {
    pub graph: Graph,
    /// The call's own arguments.
    pub case: Case,
    pub workload: Workload,
}

impl Example {
    pub fn new(graph: &Graph, arguments: &[Input<'_>]) -> Result<Self> {
        let (mut graph, mut workload, mut inputs) = (graph.clone(), Workload::default(), Vec::new());
        name_equal_sizes_alike(&mut graph);
        for (param, input) in graph.params.iter().zip(arguments) {
            let view = input.view(&[])?;
            for (size, &found) in param.shape.iter().zip(view.shape()) {
                workload = workload.with_size(&size.show(&graph.size_names), found);
            }
            if let Some(value) = view.get(&[]).filter(|value| value.dtype().is_integer()) {
                workload = workload.with_value(&param.name, value.to_f64());
            }
            inputs.push((view.to_tensor()?.into_parts(), Layout::Dense));
        }
        Ok(Example { graph, case: Case { inputs, output_layout: Layout::Dense }, workload })
    }
}

/// Each axis of each argument has a size of its own. Cases choose a size for each name, and would seldom hit on
/// sizes that agree.
fn name_equal_sizes_alike(graph: &mut Graph) {
    for requirement in graph.requirements.iter().filter(|requirement| requirement.equal) {
        if let (Some(left), Some(right)) = (requirement.left.as_named(), requirement.right.as_named()) {
            let (kept, dropped) = (graph.size_names[left].clone(), graph.size_names[right].clone());
            graph.size_names.iter_mut().filter(|name| **name == dropped).for_each(|name| name.clone_from(&kept));
        }
    }
}
