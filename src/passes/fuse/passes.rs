//! Places each node, from the outputs back: inlined wherever it is used, or stored by one pass.

use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;

use super::rules::{self, Bond, bond};
use super::summary::{Summary, by_liveness, own_cost, summarise};
use super::{Engine, Extreme, Fusion, IndexId, Pass, PassId, Read, Reason};
use crate::base::tensor::MAX_AXES;
use crate::ir::graph::{Affine, Axes, Form, Graph, Monoid, NodeId, OpPatternKind, Shape, Size};

/// A place where a node's value is needed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Site {
    pass: PassId,
    index: IndexId,
    need: Need,
}

/// What a reader needs of a value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Value,
    /// An address for each of its parts.
    Parts,
    Address,
}

/// How full a pass is.
#[derive(Clone, Copy, Default)]
struct Load {
    cost: u32,
    pieces: usize,
    /// The places along each axis at which a piecewise operand changes.
    seams: [usize; MAX_AXES],
    temporaries: usize,
    locates: bool,
    sources: u128,
    /// The last search that reached this pass.
    visited: usize,
}

struct Placer<'a> {
    graph: &'a Graph,
    merge: bool,
    fusion: Fusion,
    loads: Vec<Load>,
    summaries: Vec<Summary>,
    sites: Vec<SmallVec<[Site; 2]>>,
    by_space: HashMap<&'a Shape, Vec<PassId>>,
    known_seams: HashSet<(PassId, Affine)>,
    searches: usize,
}

/// How many of the latest passes over a space are tried for a merge, and how many edges are followed to rule out a
/// cycle. Both only bound the time: giving up costs a merge.
const CANDIDATES: usize = 8;
const SEARCH_STEPS: usize = 256;

pub(super) fn place(graph: &Graph, merge: bool) -> Fusion {
    let count = graph.nodes.len();
    let mut is_output = vec![false; count];
    for &output in &graph.outputs {
        is_output[output] = true;
        if graph.nodes[output].form == Form::Reshape {
            is_output[graph.nodes[output].inputs[0]] = true;
        }
    }
    let fusion = Fusion { home: vec![None; count], is_piecewise: vec![false; count], ..Fusion::default() };
    let mut placer = Placer {
        graph,
        merge,
        fusion,
        loads: vec![],
        summaries: summarise(graph, &is_output),
        sites: vec![SmallVec::new(); count],
        by_space: HashMap::new(),
        known_seams: HashSet::new(),
        searches: 0,
    };
    by_liveness(graph).into_iter().rev().for_each(|id| placer.place(id, is_output[id]));
    placer.fusion
}

impl<'a> Placer<'a> {
    fn place(&mut self, id: NodeId, is_output: bool) {
        let node = &self.graph.nodes[id];
        let mut sites = std::mem::take(&mut self.sites[id]);
        sites.sort_unstable();
        sites.dedup();
        match node.form {
            Form::Param(_) | Form::Variable(_) => return,
            // These cost nothing to make again, so only a reader that needs an address reads a stored one.
            Form::Const(_) => sites.retain(|site| site.need == Need::Address),
            Form::Size(_) | Form::Iota => sites.retain(|site| site.need > Need::Value),
            Form::Concat(_) if self.summaries[id].is_shift => {
                self.fusion.is_piecewise[id] = self.summaries[id].is_held
                    || sites.iter().any(|site| site.need == Need::Parts)
                    || !sites.chunk_by(|a, b| a.pass == b.pass).all(|sites| self.can_split(id, sites));
            }
            _ => {}
        }
        if sites.is_empty() && !is_output && self.fusion.home[id].is_none() {
            return;
        }
        let Some(reason) = self.reason_to_store(id, &sites).or(is_output.then_some(Reason::Output)) else {
            return sites.iter().for_each(|&site| self.compute(id, site));
        };
        let pass = self.home_for(id, &sites);
        self.fusion.home[id] = Some(pass);
        let readers = sites.iter().filter(|site| site.pass != pass);
        if !is_output {
            for sites in sites.chunk_by(|a, b| a.pass == b.pass).filter(|sites| sites[0].pass != pass) {
                let is_awaited = sites.iter().any(|site| self.is_large(id, site));
                self.fusion.passes[sites[0].pass].awaited += usize::from(is_awaited);
            }
        }
        let home = &mut self.fusion.passes[pass];
        home.readers.extend(readers.map(|site| Read { by: site.pass, node: id, index: site.index, reason }));
        home.roots.push(id);
        home.follows_product |= self.summaries[id].follows_product;
        self.loads[pass].temporaries += usize::from(!is_output && !matches!(node.form, Form::Reduce { .. }));
        if !matches!(node.form, Form::HostResult(_)) {
            let index = self.fusion.indices.identity(&node.shape);
            self.compute(id, Site { pass, index, need: Need::Value });
        }
    }

    fn is_full(&self, pass: PassId) -> bool {
        self.loads[pass].cost > rules::MAX_PASS_COST || self.fusion.passes[pass].awaited >= rules::MAX_AWAITED
    }

    /// Whether storing node `id` takes memory in proportion to the space of the pass that reads it at `site`.
    fn is_large(&self, id: NodeId, site: &Site) -> bool {
        let (nodes, reader) = (&self.graph.nodes, &self.fusion.passes[site.pass]);
        let mut source = id;
        while matches!(nodes[source].form, Form::Reshape | Form::View(_)) {
            source = nodes[source].inputs[0];
        }
        !matches!(nodes[source].form, Form::Param(_) | Form::Const(_) | Form::Reduce { .. })
            && (reader.space == nodes[id].shape || (reader.split.is_empty() && !self.is_repeated(site)))
    }

    /// Computes node `id` at `site`, which makes its inputs needed in the same pass.
    fn compute(&mut self, id: NodeId, site: Site) {
        let node = &self.graph.nodes[id];
        let (pass, load) = (&mut self.fusion.passes[site.pass], &mut self.loads[site.pass]);
        if pass.nodes.last() != Some(&id) {
            pass.nodes.push(id);
        }
        pass.kind = pass.kind.max(node.kind);
        load.cost = load.cost.saturating_add(own_cost(self.graph, node));
        load.sources |= self.summaries[id].sources;
        if let Some(extreme) = Extreme::located_by(self.graph, id) {
            load.locates = true;
            pass.nodes.extend(extreme.skipped);
            let index = self.fusion.indices.identity(&self.graph.nodes[extreme.of].shape);
            return self.sites[extreme.of].push(Site { index, ..site });
        }
        let is_piecewise = self.fusion.is_piecewise[id];
        if let Form::Concat(axis) = node.form {
            let second = self.fusion.indices.of_input(self.graph, id, 1, site.index);
            let seam = &self.fusion.indices[second].0[axis];
            pass.split = seam.terms.iter().fold(pass.split, |split, term| split.with(term.0));
            match seam.terms[..] {
                _ if !is_piecewise => load.pieces = load.pieces.saturating_mul(node.inputs.len()),
                [(along, _)] if self.known_seams.insert((site.pass, seam.clone())) => {
                    load.seams[along] += node.inputs.len() - 1;
                }
                _ => {}
            }
        }
        for (slot, &input) in node.inputs.iter().enumerate() {
            let gathered = matches!(node.form, Form::Gather { .. }) && slot == 0;
            let need = match gathered || matches!(pass.engine, Engine::Host | Engine::Reshape) {
                true => Need::Address,
                false => site.need.max(if is_piecewise { Need::Parts } else { Need::Value }),
            };
            let index = self.fusion.indices.of_input(self.graph, id, slot, site.index);
            self.sites[input].push(Site { pass: site.pass, index, need });
        }
    }

    fn reason_to_store(&self, id: NodeId, sites: &[Site]) -> Option<Reason> {
        let node = &self.graph.nodes[id];
        if let Form::View(view) = &node.form
            && node.kind <= OpPatternKind::Injective
        {
            let is_unwieldy = |site: &Site| view.after(&self.fusion.indices[site.index]).sizes().any(Size::is_unwieldy);
            return sites.iter().any(is_unwieldy).then_some(Reason::TooLarge);
        }
        let reader = |site: &Site| &self.fusion.passes[site.pass];
        if matches!(node.form, Form::Reshape) || sites.iter().any(|site| reader(site).engine == Engine::Reshape) {
            return Some(Reason::Reshaped);
        }
        if !self.merge {
            return Some(Reason::Disabled);
        }
        let strictest = sites.iter().map(|site| reader(site).kind).max().unwrap_or(OpPatternKind::ElementWise);
        if bond(node.kind, strictest) != Bond::Inline || matches!(node.form, Form::Reduce { .. } | Form::Dot(_)) {
            return Some(Reason::Apart);
        }
        let offered = if self.fusion.is_piecewise[id] { Need::Parts } else { Need::Value };
        if sites.iter().any(|site| site.need > offered) {
            return Some(Reason::ReadFromMemory);
        }
        if let Some(site) = sites.iter().find(|site| self.is_full(site.pass)) {
            return Some(if reader(site).awaited >= rules::MAX_AWAITED { Reason::Awaited } else { Reason::TooLarge });
        }
        if !sites.chunk_by(|a, b| a.pass == b.pass).all(|sites| self.can_split(id, sites)) {
            return Some(Reason::Pieces);
        }
        let Summary { cost, follows_product, .. } = self.summaries[id];
        let budget = |site: &Site| if self.is_hoisted(site) { rules::HOISTED_BUDGET } else { rules::RECOMPUTE_BUDGET };
        let is_packed = |site: &Site| reader(site).engine == Engine::Product && !node.shape.is_empty();
        // What follows a product costs no more to store than the product itself would.
        if sites.iter().any(is_packed) && cost > if follows_product { 0 } else { rules::PACKING_BUDGET } {
            return Some(if cost > rules::PACKING_BUDGET { Reason::Packed } else { Reason::Operand });
        }
        // A panel has all of an operand, and so repeats what lacks either its own axes or the summed ones.
        let is_stretched = |site: &Site| {
            let (used, reduced) = (self.fusion.indices[site.index].axes(), reader(site).reduced);
            !used.iter().any(|axis| reduced.contains(axis)) || used.iter().all(|axis| reduced.contains(axis))
        };
        let is_costly = |site: &Site| {
            if is_packed(site) { cost > rules::RECOMPUTE_BUDGET && is_stretched(site) } else { cost > budget(site) }
        };
        if sites.iter().any(|site| is_costly(site) && self.is_repeated(site)) {
            return Some(Reason::Broadcast);
        }
        let repeats = sites.len().saturating_sub(1) as u32;
        sites.iter().any(|site| cost.saturating_mul(repeats) > budget(site)).then_some(Reason::Reused)
    }

    /// Whether some loop of the pass leaves the index as it is, or goes back over it as a sliding window does.
    fn is_repeated(&self, site: &Site) -> bool {
        let (index, space) = (&self.fusion.indices[site.index], &self.fusion.passes[site.pass].space);
        let overlaps = |at: &Affine| {
            let steps = || at.terms.iter().filter_map(|(axis, step)| Some((*axis, step.as_const()?.unsigned_abs())));
            let reach = |(axis, step): (usize, u64)| {
                step.saturating_mul(space.get(axis).and_then(Size::as_const).map_or(2, i64::unsigned_abs))
            };
            steps().any(|inner| steps().any(|outer| outer.0 != inner.0 && (inner.1..reach(inner)).contains(&outer.1)))
        };
        let used = index.axes();
        space.iter().enumerate().any(|(axis, size)| *size != Size::ONE && !used.contains(axis))
            || index.0.iter().any(overlaps)
    }

    /// Whether the value will be computed outside the innermost loop.
    fn is_hoisted(&self, site: &Site) -> bool {
        let (pass, used) = (&self.fusion.passes[site.pass], self.fusion.indices[site.index].axes());
        used.is_empty()
            || pass.space.iter().rposition(|size| *size != Size::ONE).is_some_and(|last| {
                let is_long = pass.space[last].as_const().is_none_or(|size| size >= 32);
                is_long && !used.contains(last) && (pass.reduced.is_empty() || pass.reduced.contains(last))
            })
    }

    /// Whether one pass can be cut into boxes, in each of which a concatenation is just one of its inputs.
    fn can_split(&self, id: NodeId, sites: &[Site]) -> bool {
        let node = &self.graph.nodes[id];
        let Form::Concat(axis) = node.form else { return true };
        let (pass, load) = (&self.fusion.passes[sites[0].pass], &self.loads[sites[0].pass]);
        let has_room = if self.fusion.is_piecewise[id] {
            let boxes = load.seams.iter().fold(load.pieces, |boxes, seams| boxes.saturating_mul(seams + 1));
            boxes.saturating_mul(load.cost as usize).saturating_mul(sites.len()) <= rules::MAX_BOXES_BY_COST
        } else {
            let pieces = sites.iter().fold(load.pieces, |pieces, _| pieces.saturating_mul(node.inputs.len()));
            pieces <= rules::MAX_PIECES || (pieces == node.inputs.len() && load.cost <= 2 * rules::RECOMPUTE_BUDGET)
        };
        // The boxes' totals are added one after another, which is accurate enough only for the few parts of a shift.
        let may_cut_reduction = self.summaries[id].is_shift && !load.locates;
        has_room
            && pass.engine != Engine::Product
            && sites.iter().all(|site| match self.fusion.indices[site.index].0[axis].terms[..] {
                [] => true,
                [(along, _)] => may_cut_reduction || !pass.reduced.contains(along),
                _ => false,
            })
    }

    /// The pass that will store node `id`: one that walks its space anyway, or else a new one.
    fn home_for(&mut self, id: NodeId, sites: &[Site]) -> PassId {
        let graph = self.graph;
        let node = &graph.nodes[id];
        let (engine, space, reduced) = match node.form {
            Form::Host(_) | Form::HostResult(_) => {
                let call = if let Form::Host(_) = node.form { id } else { node.inputs[0] };
                let pass = self.fusion.home[call].unwrap_or_else(|| self.open(Engine::Host, call, &node.shape));
                self.fusion.home[call] = Some(pass);
                return pass;
            }
            Form::Dot(ref dot) => {
                let pass = self.open(Engine::Product, id, &dot.space(graph, node));
                self.fusion.passes[pass].reduced = dot.summed;
                return pass;
            }
            Form::Reshape => (Engine::Reshape, &node.shape, Axes::default()),
            Form::Reduce { axes, .. } => (Engine::Loops, &graph.nodes[node.inputs[0]].shape, axes),
            _ => (Engine::Loops, &node.shape, Axes::default()),
        };
        let is_sociable = self.merge && engine == Engine::Loops && node.kind <= OpPatternKind::Reduction;
        let mut candidates = SmallVec::<[PassId; 2 * CANDIDATES]>::new();
        if is_sociable {
            let sources = self.summaries[id].sources;
            let neighbours = self.by_space.get(space).into_iter().flatten().rev().take(CANDIDATES).copied();
            candidates.extend(sites.iter().rev().take(CANDIDATES).map(|site| site.pass));
            let adds_temporary = !sites.is_empty() && reduced.is_empty();
            candidates.extend(neighbours.filter(|&pass| {
                let load = &self.loads[pass];
                space.is_empty()
                    || (load.sources & sources != 0 && !(adds_temporary && load.temporaries >= rules::MAX_TEMPORARIES))
            }));
        }
        let joined = candidates.into_iter().find(|&pass| self.can_join(pass, id, space, reduced, sites));
        let pass = joined.unwrap_or_else(|| self.open(engine, id, space));
        if is_sociable && joined.is_none() {
            self.by_space.entry(space).or_default().push(pass);
        }
        if !reduced.is_empty() {
            self.fusion.passes[pass].reduced = reduced;
        }
        pass
    }

    fn open(&mut self, engine: Engine, root: NodeId, space: &Shape) -> PassId {
        self.loads.push(Load { pieces: 1, ..Load::default() });
        self.fusion.passes.push(Pass {
            engine,
            kind: self.graph.nodes[root].kind,
            space: space.clone(),
            reduced: Axes::default(),
            split: Axes::default(),
            follows_product: false,
            awaited: 0,
            roots: vec![],
            nodes: vec![],
            readers: vec![],
            shared: SmallVec::new(),
            group: 0,
        });
        self.fusion.passes.len() - 1
    }

    fn can_join(&mut self, id: PassId, root: NodeId, space: &Shape, reduced: Axes, sites: &[Site]) -> bool {
        let node = &self.graph.nodes[root];
        let (pass, load) = (&self.fusion.passes[id], &self.loads[id]);
        let is_reduction = matches!(node.form, Form::Reduce { .. });
        let is_cut = reduced.iter().any(|axis| pass.split.contains(axis));
        let axes_agree = match reduced.is_empty() || pass.reduced == reduced {
            true => !is_cut || !matches!(node.form, Form::Reduce { monoid: Monoid::First, .. }),
            false => pass.reduced.is_empty() && !is_cut,
        };
        if pass.engine != Engine::Loops
            || pass.kind > OpPatternKind::Reduction
            || pass.space != *space
            || !axes_agree
            || self.is_full(id)
            || load.pieces > rules::MAX_PIECES
        {
            return false;
        }
        // Inside its own pass, a stored value exists only at the element that is being computed.
        let own = Site { pass: id, index: self.fusion.indices.identity(&node.shape), need: Need::Value };
        let is_ready =
            |site: &Site| site.pass != id || (*site == own && !is_reduction && node.kind < OpPatternKind::Reduction);
        sites.iter().all(is_ready)
            && self.can_split(root, &[own])
            && !self.may_lead_to(id, sites.iter().map(|site| site.pass).filter(|&pass| pass != id))
    }

    /// Whether `target` might read, at any remove, what one of `passes` stores.
    fn may_lead_to(&mut self, target: PassId, passes: impl Iterator<Item = PassId>) -> bool {
        self.searches += 1;
        let mut pending: SmallVec<[PassId; 16]> = passes.collect();
        let mut steps = 0;
        while let Some(pass) = pending.pop() {
            if std::mem::replace(&mut self.loads[pass].visited, self.searches) == self.searches {
                continue;
            }
            let readers = &self.fusion.passes[pass].readers;
            steps += readers.len();
            if pass == target || steps > SEARCH_STEPS {
                return true;
            }
            pending.extend(readers.iter().map(|read| read.by));
        }
        false
    }
}
