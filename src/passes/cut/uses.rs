//! Where each node of a graph with control flow is last needed.

use crate::base::error::{Result, bail};
use crate::ir::graph::{Control, Form, Graph, NodeId, Size};

/// A loop, or one side of a branch.
struct Region {
    /// The controls that it lies between.
    start: NodeId,
    end: NodeId,
    parent: usize,
}

/// The nodes that one reads, for their values or as sizes.
pub(super) fn sources(graph: &Graph, id: NodeId) -> impl Iterator<Item = NodeId> {
    let names = graph.sizes_of(&graph.nodes[id]).flat_map(Size::names);
    graph.nodes[id].inputs.iter().copied().chain(names.filter_map(|named| graph.measure_of(named)))
}

/// Whether a node is better made again than stored, and reads no memory.
pub(super) fn is_trivial(graph: &Graph, id: NodeId) -> bool {
    let source = if let Form::View(_) = graph.nodes[id].form { graph.nodes[id].inputs[0] } else { id };
    matches!(graph.nodes[source].form, Form::Const(_) | Form::Iota)
        && sources(graph, id).chain(sources(graph, source)).all(|own| own == source)
}

/// The regions, of which the first is the whole graph, and the innermost one of each node.
fn regions(graph: &Graph) -> Result<(Vec<Region>, Vec<usize>)> {
    let (mut regions, mut homes, mut open) = (vec![Region { start: 0, end: NodeId::MAX, parent: 0 }], Vec::new(), 0);
    for (id, node) in graph.nodes.iter().enumerate() {
        homes.push(open);
        if let Some(Control::Again | Control::Else | Control::Join) = node.control() {
            (regions[open].end, open) = (id, regions[open].parent);
        }
        if let Some(Control::Loop | Control::If | Control::Else) = node.control() {
            regions.push(Region { start: id, end: NodeId::MAX, parent: open });
            open = regions.len() - 1;
        }
    }
    if open != 0 {
        bail!(Argument, "a loop or a branch of this builder has failed, or is still being built");
    }
    Ok((regions, homes))
}

/// For each node that is needed, its last reader. Where a loop reads one from before it, that is the node after the loop.
pub(super) fn last_uses(graph: &Graph) -> Result<Vec<Option<NodeId>>> {
    let ((regions, homes), end) = (regions(graph)?, graph.nodes.len());
    let note = |last: &mut [Option<NodeId>], source: NodeId, reader: NodeId| {
        let node = &graph.nodes[source];
        let is_anywhere = matches!(node.form, Form::Param(_) | Form::Control(_)) || is_trivial(graph, source);
        if regions[homes[source]].end < reader && !is_anywhere {
            bail!(Argument, "a value that was made inside a loop or a branch is used outside it; have that give it");
        }
        let (mut region, mut until) = (homes.get(reader).copied().unwrap_or(0), reader);
        while region != 0 && regions[region].start > source {
            if graph.nodes[regions[region].start].control() == Some(&Control::Loop) {
                until = regions[region].end + 1;
            }
            region = regions[region].parent;
        }
        last[source] = last[source].max(Some(until));
        Ok(())
    };
    let mut last = vec![None; end];
    graph.outputs.iter().try_for_each(|&output| note(&mut last, output, end))?;
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        if node.control().is_some_and(Control::has_effect) {
            last[id].get_or_insert(id);
        }
        if last[id].is_some() {
            sources(graph, id).try_for_each(|source| note(&mut last, source, id))?;
        }
    }
    Ok(last)
}
