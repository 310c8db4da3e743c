//! Gathers passes into groups, from the outputs back.
//!
//! A pass can join only the group of its earliest reader, or open one before all the others. So no merge makes a cycle.

use smallvec::SmallVec;

use super::rules::{self, Bond, bond};
use super::{Edge, Engine, Fusion, Pass, PassId, Read, Reason};
use crate::graph::{Form, Graph, OpPatternKind, Size};

/// For each of a group's shared axes, the axis of a pass that it stands for, if any.
type Match = SmallVec<[Option<usize>; 4]>;

pub(super) fn gather(graph: &Graph, fusion: &mut Fusion, merge: bool) {
    for id in readers_first(&fusion.passes) {
        let pass = &fusion.passes[id];
        let earliest = pass.readers.iter().map(|read| fusion.passes[read.by].group).max();
        let outcome = match earliest {
            Some(group) if merge => shared_axes(graph, fusion, pass, group).map(|axes| (group, axes)),
            _ => Err(Some(Reason::Disabled)),
        };
        let group = outcome.as_ref().map_or(fusion.groups.len(), |(group, _)| *group);
        for read in &pass.readers {
            let to = fusion.passes[read.by].group;
            let reason = match (&outcome, read.reason) {
                _ if to == group => continue,
                // The node's own kind, where that is the obstacle, and not that of a view in its pass.
                (_, Reason::Kinds(own, reader)) if bond(own, reader) == Bond::None => read.reason,
                (Err(Some(reason)), _) if Some(to) == earliest => *reason,
                (_, Reason::Kinds(..)) if bond(pass.kind, fusion.passes[read.by].kind) != Bond::None => {
                    Reason::EarlierReader
                }
                _ => read.reason,
            };
            fusion.cuts.push(Edge { from: group, to, node: read.node, reason });
        }
        fusion.passes[id].shared = match outcome {
            Ok((_, axes)) => {
                for &member in &fusion.groups[group] {
                    let mut kept = axes.iter();
                    fusion.passes[member].shared.retain(|_| kept.next().is_some_and(Option::is_some));
                }
                axes.into_iter().flatten().collect()
            }
            Err(_) => {
                fusion.groups.push(vec![]);
                (0..pass.space.len()).filter(|&axis| can_tile(pass, axis)).collect()
            }
        };
        fusion.passes[id].group = group;
        fusion.groups[group].push(id);
    }

    let last = fusion.groups.len().saturating_sub(1);
    fusion.groups.reverse();
    fusion.groups.iter_mut().for_each(|group| group.reverse());
    fusion.passes.iter_mut().for_each(|pass| pass.group = last - pass.group);
    fusion.cuts.reverse();
    fusion.cuts.iter_mut().for_each(|cut| (cut.from, cut.to) = (last - cut.from, last - cut.to));
}

/// The passes, each after all that read it. A pass follows its last reader at once, so that the two can meet.
fn readers_first(passes: &[Pass]) -> Vec<PassId> {
    let mut producers = vec![SmallVec::<[PassId; 4]>::new(); passes.len()];
    for (id, pass) in passes.iter().enumerate() {
        pass.readers.iter().for_each(|read| producers[read.by].push(id));
    }
    let mut waiting: Vec<usize> = passes.iter().map(|pass| pass.readers.len()).collect();
    let mut ready: Vec<PassId> = (0..passes.len()).rev().filter(|&id| waiting[id] == 0).collect();
    let mut order = Vec::with_capacity(passes.len());
    while let Some(id) = ready.pop() {
        order.push(id);
        for &producer in producers[id].iter().rev() {
            waiting[producer] -= 1;
            if waiting[producer] == 0 {
                ready.push(producer);
            }
        }
    }
    order
}

fn can_tile(pass: &Pass, axis: usize) -> bool {
    !pass.reduced.contains(axis) && !pass.split.contains(axis) && pass.space[axis] != Size::ONE
}

/// The axes that `pass` would share with `group`. A refusal without a reason leaves the one that it is stored for.
fn shared_axes(graph: &Graph, fusion: &Fusion, pass: &Pass, group: usize) -> Result<Match, Option<Reason>> {
    let members = || fusion.groups[group].iter().map(|&id| &fusion.passes[id]);
    let first = &fusion.passes[fusion.groups[group][0]];
    let reads = || pass.readers.iter().filter(|read| fusion.passes[read.by].group == group);
    if pass.engine == Engine::Reshape || first.engine == Engine::Reshape {
        return Err(Some(Reason::Reshaped));
    }
    for reader in reads().map(|read| &fusion.passes[read.by]) {
        if bond(pass.kind, reader.kind) == Bond::None {
            return Err(Some(Reason::Kinds(pass.kind, reader.kind)));
        }
    }
    if members().any(|member| member.engine != Engine::Loops) {
        return Err(Some(Reason::Epilogue));
    }
    if members().count() >= rules::MAX_GROUP_PASSES {
        return Err(Some(Reason::TooLarge));
    }

    let agreed = |shared: usize| {
        let mut axes = reads().map(|read| producer_axis(graph, fusion, pass, read, shared));
        axes.next().flatten().filter(|&axis| axes.all(|other| other == Some(axis)))
    };
    let axes: Match = (0..first.shared.len()).map(agreed).collect();
    let (matched, is_single) = (axes.iter().flatten().count(), members().count() == 1);
    let outer_axes = (0..pass.space.len()).filter(|&axis| can_tile(pass, axis)).count();
    let (fits, refusal) = match pass.kind {
        // A product is computed along the shared axes alone, so they must be all that it has.
        OpPatternKind::OutFusible => (
            is_single && matched == axes.len() && matched == outer_axes && pass.space == first.space,
            Some(Reason::Epilogue),
        ),
        // With nothing to share, the passes run one after another. That must not cost other passes their tiles.
        _ if outer_axes == 0 && (is_single || axes.is_empty()) && pass.split.is_empty() => (true, None),
        OpPatternKind::Reduction => (matched > 0, Some(Reason::OtherAxes)),
        _ => (matched > 0 && axes[..matched].iter().all(Option::is_some), None),
    };
    if fits { Ok(axes) } else { Err(refusal) }
}

/// The axis of `pass` along which a tile of the reader needs exactly the same tile of the stored value.
fn producer_axis(graph: &Graph, fusion: &Fusion, pass: &Pass, read: &Read, shared: usize) -> Option<usize> {
    let (reader, node) = (&fusion.passes[read.by], &graph.nodes[read.node]);
    let along = reader.shared[shared];
    let mut users =
        fusion.indices[read.index].0.iter().enumerate().filter(|(_, at)| at.terms.iter().any(|term| term.0 == along));
    let (stored_axis, at) = users.next()?;
    if users.next().is_some() || at.plain_axis().is_none() || node.shape[stored_axis] != reader.space[along] {
        return None;
    }
    let axis = match node.form {
        Form::Reduce { axes, .. } if node.shape.len() < pass.space.len() => {
            (0..pass.space.len()).filter(|&axis| !axes.contains(axis)).nth(stored_axis)?
        }
        _ => stored_axis,
    };
    can_tile(pass, axis).then_some(axis)
}
