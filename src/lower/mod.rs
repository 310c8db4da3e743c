//! Turns groups into a program: buffers, stages that run in order, and the strips of lane code that they call.

mod buffers;
mod piece;
mod program;
mod strip;

use hashbrown::HashMap;

pub(crate) use piece::BAD_INDEX_SYMBOL;
pub(crate) use program::{Access, Buffer, BufferId, Group, Matmul, Operand, Pass, Piece, Place, Program, Role, Stage};
pub(crate) use strip::{Fragment, Reducer, Store, Strip};

use crate::fuse::{self, Engine, Fusion, IndexId, PassId};
use crate::graph::{Form, Graph, NodeId};
use crate::lane::Features;

struct Lowering<'a> {
    graph: &'a Graph,
    passes: &'a [fuse::Pass],
    home: &'a [Option<PassId>],
    indices: &'a mut fuse::Indices,
    features: Features,
    /// Roughly the registers that computing each node takes.
    registers: Vec<u8>,
    buffers: buffers::Buffers,
    /// Pieces that differ only in their operands share a strip.
    strips: HashMap<Strip, usize>,
}

pub(crate) fn lower(graph: &Graph, fusion: &mut Fusion, features: Features) -> Program {
    let buffers = buffers::Buffers::new(graph, fusion);
    let Fusion { passes, groups, home, indices, .. } = fusion;
    let mut lowering = Lowering {
        graph,
        passes,
        home,
        indices,
        features,
        registers: register_needs(graph, home),
        buffers,
        strips: HashMap::new(),
    };
    let stages: Vec<Stage> = groups.iter().map(|group| lowering.stage(group)).collect();
    let mut strips: Vec<_> = lowering.strips.into_iter().collect();
    strips.sort_unstable_by_key(|(_, id)| *id);
    let (buffers, slots) = lowering.buffers.share_slots(&stages);
    Program { buffers, slots, stages, strips: strips.into_iter().map(|(strip, _)| strip).collect() }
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
    fn stage(&mut self, members: &[PassId]) -> Stage {
        let (graph, first) = (self.graph, &self.passes[members[0]]);
        // Nodes are listed last first, so a host call comes after its results.
        let root = first.roots[first.roots.len() - 1];
        let mut group = Group {
            shared: first.shared.iter().map(|&axis| first.space[axis].clone()).collect(),
            matmul: None,
            passes: vec![],
        };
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
                return Stage::Host { call, inputs, results: results.collect() };
            }
            (Engine::Reshape, _) => {
                return Stage::Reshape { source: self.whole_input(root, 0), buffer: self.buffers.of(root) };
            }
            (Engine::Matmul, _) => {
                let operands = [self.whole_input(root, 0), self.whole_input(root, 1)];
                group.matmul = Some(Matmul { operands, result: self.buffers.of(root), shared: first.shared.clone() });
            }
            _ => {}
        }
        for &id in &members[usize::from(group.matmul.is_some())..] {
            let pass = &self.passes[id];
            let (space, shared) = (pass.space.clone(), pass.shared.clone());
            group.passes.push(Pass { space, reduced: pass.reduced, shared, pieces: self.pieces(id) });
        }
        Stage::Group(group)
    }

    fn whole_input(&mut self, id: NodeId, slot: usize) -> Access {
        let input = self.graph.nodes[id].inputs[slot];
        let shape = self.graph.nodes[input].shape.clone();
        let whole = self.indices.identity(&shape);
        let (buffer, index) = self.in_memory(input, whole);
        Access { buffer, index: self.indices[index].clone(), shape }
    }

    /// Looks through views for the buffer that holds node `id`.
    fn in_memory(&mut self, mut id: NodeId, mut index: IndexId) -> (BufferId, IndexId) {
        while self.home[id].is_none() && matches!(self.graph.nodes[id].form, Form::View(_)) {
            index = self.indices.of_input(self.graph, id, 0, index);
            id = self.graph.nodes[id].inputs[0];
        }
        (self.buffers.of(id), index)
    }
}
