//! Gathers passes into groups, from the outputs back.
//!
//! A pass can join only the group of its earliest reader, or open one before all the others. So no merge makes a cycle.

use smallvec::SmallVec;

use super::rules;
use super::{Edge, Engine, Fusion, Pass, PassId, Read, Reason};
use crate::ir::graph::{Form, Graph, Node, OpPatternKind, Size};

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
        let is_earliest = |read: &&Read| Some(fusion.passes[read.by].group) == earliest;
        for read in pass.readers.iter().filter(|read| fusion.passes[read.by].group != group) {
            let (reader, node) = (&fusion.passes[read.by], &graph.nodes[read.node]);
            let reason = Reason::of_kinds(node.kind, reader.kind).unwrap_or_else(|| match outcome {
                Err(Some(Reason::Disabled)) => Reason::Disabled,
                Err(refusal) if is_earliest(&read) => refined(refusal.unwrap_or(read.reason), node, reader),
                _ if pass.readers.iter().filter(is_earliest).any(|own| own.node == read.node) => Reason::EarlierReader,
                _ => Reason::EarlierSibling,
            });
            fusion.cuts.push(Edge { to: reader.group, node: read.node, reader: reader.kind, reason });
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
    fusion.cuts.iter_mut().for_each(|cut| cut.to = last - cut.to);
}

/// What the reason for a whole pass, or for storing `node` at all, comes to for this node and this reader.
fn refined(reason: Reason, node: &Node, reader: &Pass) -> Reason {
    match reason {
        Reason::Apart | Reason::Output | Reason::OtherAxes if reader.engine == Engine::Product => Reason::Operand,
        Reason::OtherAxes | Reason::NothingShared if !matches!(node.form, Form::Reduce { .. } | Form::Dot(_)) => {
            if node.kind < OpPatternKind::Reduction { Reason::BesideReduction } else { Reason::Apart }
        }
        _ => reason,
    }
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
    // The parts of a running sum would wait for all their terms together again.
    if pass.awaited > 1 && members().any(|member| member.awaited >= rules::MAX_AWAITED) {
        return Err(Some(Reason::Awaited));
    }
    if let Some(reason) = reads().find_map(|read| Reason::of_kinds(pass.kind, fusion.passes[read.by].kind)) {
        return Err(Some(reason));
    }
    if members().any(|member| member.engine == Engine::Product) {
        may_precede_product(fusion, pass, group)?;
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
    let is_prefix = matched > 0 && axes[..matched].iter().all(Option::is_some);
    let (fits, refusal) = match pass.kind {
        // With nothing to share, the passes run one after another. That must not cost other passes their tiles.
        _ if outer_axes == 0 && (is_single || axes.is_empty()) && pass.split.is_empty() => (true, None),
        OpPatternKind::OutFusible => (is_prefix, Some(Reason::NothingShared)),
        OpPatternKind::Reduction => (matched > 0, Some(Reason::OtherAxes)),
        _ => (is_prefix, None),
    };
    // A product gives up the axes along which an operand stays, or is padded; but no other.
    let keeps_axes = |read: &Read| {
        let (reader, moves) = (&fusion.passes[read.by], fusion.indices[read.index].axes());
        reader.engine != Engine::Product
            || read.reason == Reason::Pieces
            || reader.shared.iter().zip(&axes).all(|(&axis, matched)| matched.is_some() || !moves.contains(axis))
    };
    let fits = fits && reads().all(keeps_axes);
    if fits { Ok(axes) } else { Err(refusal) }
}

/// A product is fastest on tiles of its own choice. So it gives them up only for the padding of an operand, or to
/// continue a chain: a product, then work on its rows, then a product of those rows.
fn may_precede_product(fusion: &Fusion, pass: &Pass, group: usize) -> Result<(), Option<Reason>> {
    let reads = || pass.readers.iter().filter(|read| fusion.passes[read.by].group == group);
    let of_products = || reads().filter(|read| fusion.passes[read.by].engine == Engine::Product);
    let gives_rows = |read: &Read| {
        let reader = &fusion.passes[read.by];
        let rows = (reader.space.len() - reader.reduced.iter().count()).saturating_sub(2);
        fusion.indices[read.index].axes().contains(rows)
    };
    let earliest = fusion.groups[group].last().map(|&id| &fusion.passes[id]);
    let is_chain_open = earliest.is_some_and(|earliest| earliest.engine == Engine::Loops && earliest.follows_product);
    let continues =
        pass.follows_product && of_products().all(gives_rows) && (is_chain_open || of_products().count() > 0);
    if continues || of_products().filter(|read| read.reason == Reason::Pieces).count() == reads().count() {
        return Ok(());
    }
    Err(match of_products().next() {
        Some(_) => None,
        None if pass.engine == Engine::Product => Some(Reason::SecondProduct),
        None => Some(Reason::BesideProduct),
    })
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
