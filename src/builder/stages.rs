//! What a draft knows of its loops and measured sizes.
//!
//! Each of them starts a **stage**, at which one more named size has a value. What is required of sizes is checked at
//! the last stage that it speaks of, or in the innermost loop if that is later, since that loop may not run.

use std::ops::Range;

use hashbrown::{HashMap, HashSet};

use super::draft::{Condition, Draft};
use crate::error::{Result, bail};
use crate::graph::{Checks, Form, Iterations, Node, NodeId, OpId, OpInfo, OpPatternKind, Shape, Size};
use crate::tensor::DType;

/// The later stages recurse over loops.
const MAX_LOOP_DEPTH: usize = 32;

/// 0 is the start of the call, and the others are numbered as they come.
pub(crate) type StageId = usize;

#[derive(Default)]
pub(super) struct Stages {
    /// From stage 1 on.
    pub list: Vec<Stage>,
    /// For each named size, as far as any is not 0.
    of_size: Vec<StageId>,
    pub loops: Vec<DraftLoop>,
    /// Outermost first.
    open: Vec<OpenLoop>,
    /// What each [`Form::Unknown`] has turned out to be.
    pub unknowns: Vec<Unknown>,
    pub measured: HashMap<NodeId, Size>,
    /// Whether some node is dead, or belongs to a loop, so that finishing has to sort them out.
    pub is_used: bool,
}

pub(super) struct Stage {
    pub size: usize,
    pub checks: Checks,
    /// The loop outside which the size has no value.
    pub within: Option<usize>,
    /// The one that measures it, unless it is an index.
    pub node: Option<NodeId>,
}

#[derive(Clone, Copy)]
pub(super) enum Unknown {
    Unsettled,
    /// What a loop carries in this slot.
    Carried {
        by: usize,
        slot: usize,
    },
    /// A node from before the loop, which left it as it was.
    Same(NodeId),
}

pub(super) struct DraftLoop {
    pub stage: StageId,
    pub iterations: Iterations,
    pub nodes: Range<NodeId>,
    pub slots: Vec<Slot>,
    /// The sizes that are known to be equal inside it.
    pub simpler: HashMap<Size, Size>,
}

#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub initial: NodeId,
    pub current: Option<NodeId>,
    pub next: NodeId,
}

/// What holds outside a loop that is being built.
struct OpenLoop {
    place: usize,
    required: HashSet<Condition>,
    simpler: HashMap<Size, Size>,
}

impl Draft {
    /// The first stage at which `size` has a value.
    pub fn stage_of(&self, size: &Size) -> StageId {
        let mut stage = 0;
        if !self.stages.of_size.is_empty() {
            size.visit_names(&mut |named| stage = stage.max(self.stage_of_name(named)));
        }
        stage
    }

    pub(super) fn stage_of_name(&self, named: usize) -> StageId {
        self.stages.of_size.get(named).copied().unwrap_or(0)
    }

    /// That of the innermost loop that is being built.
    pub fn current_stage(&self) -> StageId {
        self.stages.open.last().map_or(0, |open| self.stages.loops[open.place].stage)
    }

    /// Adds a named size that has a value from `stage` on.
    pub(super) fn name_size(&mut self, name: String, stage: StageId) -> usize {
        let place = self.graph.size_names.len();
        self.graph.size_names.push(name);
        if stage > 0 {
            self.stages.of_size.resize(place, 0);
            self.stages.of_size.push(stage);
        }
        place
    }

    fn start_stage(&mut self, name: String, within: Option<usize>) -> StageId {
        let stage = self.stages.list.len() + 1;
        let size = self.name_size(name, stage);
        self.stages.list.push(Stage { size, checks: Checks::default(), within, node: None });
        self.stages.is_used = true;
        stage
    }

    /// Adds the named size that an `i64` node of rank 0 holds when it has been computed.
    pub(super) fn measure(&mut self, id: NodeId, name: String) -> usize {
        let stage = self.start_stage(name, self.stages.open.last().map(|open| open.place));
        self.stages.list[stage - 1].node =
            Some(self.push_effect("int", Form::Measure(stage), &[id], DType::I64, Shape::new()));
        self.stages.list[stage - 1].size
    }

    /// The same for an integer of either sign.
    pub(super) fn measure_signed(&mut self, id: NodeId) -> Size {
        let known = self.stages.measured.get(&id).cloned();
        let size = known.unwrap_or_else(|| Size::signed(self.measure(id, format!("%{id}"))));
        self.stages.measured.insert(id, size.clone());
        size
    }

    /// A value of which only the type is known.
    pub(super) fn unknown(&mut self, dtype: DType, shape: Shape) -> NodeId {
        self.stages.unknowns.push(Unknown::Unsettled);
        self.stages.is_used = true;
        self.leaf(Form::Unknown(self.stages.unknowns.len() - 1), dtype, shape)
    }

    pub(super) fn settle(&mut self, unknown: NodeId, meaning: Unknown) {
        if let Form::Unknown(place) = self.graph.nodes[unknown].form {
            self.stages.unknowns[place] = meaning;
        }
    }

    /// Adds a node that no registered op makes, and that nothing fuses with.
    pub(super) fn push_effect(
        &mut self,
        name: &str,
        form: Form,
        inputs: &[NodeId],
        dtype: DType,
        shape: Shape,
    ) -> NodeId {
        let ops = &mut self.graph.ops;
        let op = ops.iter().position(|op| *op.name == *name && op.cost == 0).unwrap_or_else(|| {
            ops.push(OpInfo::without_body(name));
            ops.len() - 1
        });
        let (op, kind) = (OpId(op as u32), OpPatternKind::NonFusible);
        self.push(Node { op, kind, form, inputs: inputs.into(), dtype, shape })
    }

    /// The nodes from here on are the body. Gives the loop's place, and its index.
    pub(super) fn open_loop(&mut self, first: Size, is_reversed: bool) -> Result<(usize, Size)> {
        let (place, depth) = (self.stages.loops.len(), self.stages.open.len());
        if depth == MAX_LOOP_DEPTH {
            bail!(Limit, "the nesting of loops and branches that are not unrolled is too deep; the limit is 32");
        }
        // Each loop copies these tables.
        self.count(8, (self.required.len() + self.graph.size_names.len() + self.graph.nodes.len() / 16) / 2)?;
        let stage = self.start_stage(format!("loop{place}"), Some(place));
        let (index, start) = (self.stages.list[stage - 1].size, self.graph.nodes.len());
        let iterations = Iterations { index, first, is_reversed, count: Size::ZERO };
        let (nodes, slots, simpler) = (start..start, Vec::new(), HashMap::new());
        self.stages.loops.push(DraftLoop { stage, iterations, nodes, slots, simpler });
        self.stages.open.push(OpenLoop { place, required: self.required.clone(), simpler: self.simpler.clone() });
        Ok((place, Size::named(index)))
    }

    /// Ends the innermost body. Nothing that was made or learnt in it is used again.
    pub(super) fn close_loop(&mut self) {
        let Some(OpenLoop { place, required, simpler }) = self.stages.open.pop() else { return };
        let own = &mut self.stages.loops[place];
        (own.nodes.end, own.simpler) = (self.graph.nodes.len(), std::mem::replace(&mut self.simpler, simpler));
        let (start, stage) = (own.nodes.start, own.stage);
        self.required = required;
        self.nodes.retain(|entry| entry.1 < start);
        self.terms.forget_from(start);
        let mut measured = std::mem::take(&mut self.stages.measured);
        measured.retain(|_, size| self.stage_of(size) < stage);
        self.stages.measured = measured;
        let mut counts = std::mem::take(&mut self.graph.measured);
        counts.retain(|&(place, _)| self.stage_of(&Size::named(place)) < stage);
        self.graph.measured = counts;
    }
}
