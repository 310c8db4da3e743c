//! Turns groups into a program: buffers, tasks that run in order, and the strips of lane code that they call.

mod buffers;
mod overwrite;
mod piece;
mod product;
mod program;
mod stretch;
mod strip;

use hashbrown::HashMap;

pub(crate) use program::{
    Bounds, Buffer, BufferId, BufferView, LoweredGroup, LoweredPass, Operand, Piece, Place, Product, Program, Role,
    Task,
};
pub(crate) use stretch::Stretch;
pub(crate) use strip::{Gather, Port, Sink, Store, Strip};

use crate::ir::graph::{Form, Graph, NodeId};
use crate::ir::lane::Features;
use crate::passes::fuse::{self, Engine, Fusion, IndexId, PassId};

struct Lowering<'a> {
    graph: &'a Graph,
    passes: &'a [fuse::Pass],
    home: &'a [Option<PassId>],
    indices: &'a mut fuse::Indices,
    is_piecewise: &'a [bool],
    features: Features,
    /// Whether a product and a sum may round once.
    contracts: bool,
    /// Roughly the registers that computing each node takes.
    registers: Vec<u8>,
    buffers: buffers::Buffers,
    /// Pieces that differ only in their operands share a strip.
    strips: HashMap<Strip, usize>,
}

pub(crate) fn lower(graph: &Graph, fusion: &mut Fusion, features: Features, contracts: bool) -> Program {
    let buffers = buffers::Buffers::new(graph, fusion);
    let Fusion { passes, groups, home, indices, is_piecewise, .. } = fusion;
    let mut lowering = Lowering {
        graph,
        passes,
        home,
        indices,
        is_piecewise,
        features,
        contracts,
        registers: register_needs(graph, home),
        buffers,
        strips: HashMap::new(),
    };
    let tasks: Vec<Task> = groups.iter().map(|group| lowering.task(group)).collect();
    let mut strips: Vec<_> = lowering.strips.into_iter().collect();
    strips.sort_unstable_by_key(|(_, id)| *id);
    let (buffers, slots) = lowering.buffers.share_slots(&tasks);
    Program {
        stretch: Stretch::find(graph, &buffers, &tasks),
        buffers,
        slots,
        tasks,
        strips: strips.into_iter().map(|(strip, _)| strip).collect(),
    }
}

/// Sethi and Ullman's numbering, in which a math function counts for its temporaries.
fn register_needs(graph: &Graph, home: &[Option<PassId>]) -> Vec<u8> {
    let mut needs: Vec<u8> = Vec::with_capacity(graph.nodes.len());
    for node in &graph.nodes {
        let own = if node.form == Form::Map { 1 + (graph.op(node).cost / 4).min(4) as u8 } else { 0 };
        let inputs = node.inputs.iter().map(|&input| if home[input].is_some() { 0 } else { needs[input] });
        let [most, next] = inputs.fold([0, 0], |[most, next], need| [need.max(most), need.min(most).max(next)]);
        needs.push(own.max(most).max(if next > 0 { next.saturating_add(1) } else { 0 }));
    }
    needs
}

impl Lowering<'_> {
    fn task(&mut self, members: &[PassId]) -> Task {
        let (graph, first) = (self.graph, &self.passes[members[0]]);
        // Nodes are listed last first, so a host call comes after its results.
        let root = first.roots[first.roots.len() - 1];
        match (first.engine, &graph.nodes[root].form) {
            (Engine::Host, &Form::Host(call)) => {
                let mut results = vec![None; graph.host_calls[call].results.len()];
                for &result in &first.roots {
                    if let Form::HostResult(index) = graph.nodes[result].form {
                        results[index] = Some(self.buffers.of(result));
                    }
                }
                let inputs = (0..graph.nodes[root].inputs.len()).map(|slot| self.whole_input(root, slot)).collect();
                let types = graph.host_calls[call].results.iter();
                let results = results
                    .into_iter()
                    .zip(types)
                    .map(|(buffer, (dtype, shape))| buffer.unwrap_or_else(|| self.buffers.unread(*dtype, shape)));
                return Task::Host { call, inputs, results: results.collect() };
            }
            (Engine::Reshape, _) => {
                return Task::Reshape { source: self.whole_input(root, 0), buffer: self.buffers.of(root) };
            }
            _ => {}
        }
        let shared = first.shared.iter().map(|&axis| first.space[axis].clone()).collect();
        Task::Group(LoweredGroup { shared, passes: members.iter().map(|&id| self.pass(id)).collect() })
    }

    fn pass(&mut self, id: PassId) -> LoweredPass {
        let pass = &self.passes[id];
        if let Form::Dot(dot) = &self.graph.nodes[pass.roots[0]].form {
            return self.product(id, dot);
        }
        let (space, shared) = (pass.space.clone(), pass.shared.clone());
        LoweredPass { space, reduced: pass.reduced, shared, pieces: self.pieces(id), product: None }
    }

    fn whole_input(&mut self, id: NodeId, slot: usize) -> BufferView {
        let input = self.graph.nodes[id].inputs[slot];
        let shape = self.graph.nodes[input].shape.clone();
        let whole = self.indices.identity(&shape);
        let (stored, index) = self.through_views((input, whole));
        BufferView { buffer: self.buffers.of(stored), index: self.indices[index].clone(), shape }
    }

    /// The node that `id` is a view of, or else itself.
    fn through_views(&mut self, (mut id, mut index): (NodeId, IndexId)) -> (NodeId, IndexId) {
        while self.home[id].is_none() && matches!(self.graph.nodes[id].form, Form::View(_)) {
            index = self.indices.of_input(self.graph, id, 0, index);
            id = self.graph.nodes[id].inputs[0];
        }
        (id, index)
    }
}
