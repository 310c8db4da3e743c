//! Gives an array statement in a loop a second form, as loops over its elements, for the rounds in which it is small.
//!
//! A kernel has to be bound and planned, which takes as long as a thousand elements do. These loops are ordinary ones, so
//! their accesses are checked and their rounds are offered to vectors. One test before them leaves all else to the kernel:
//! large arrays, sizes that do not agree, and a target that overlaps what is read.

mod elements;
mod windows;

use std::ops::RangeInclusive;

use hashbrown::HashMap;

use self::elements::Elements;
use self::windows::Window;
use crate::base::tensor::DType;
use crate::ir::graph::{Form, Graph, Monoid, Node, NodeId, Size};
use crate::ir::procedure::{
    Action, Computation, End, Place, Procedure, Role, Statement, Step, StepId, Variable, Writer,
};

/// The elements of a loop that vectors can take; of one with rows, each of which is an offer; and of any other.
const MOST_IN_LINE: i64 = 4096;
const MOST_IN_ROWS: i64 = 256;
const MOST_IN_ORDER: i64 = 96;

/// These bound the time to compile.
const MOST_NODES: usize = 64;
const MOST_RANK: usize = 3;
const MOST_RUNS: usize = 16;

/// No arithmetic on sizes overflows for integers below this.
const LARGEST_NUMBER: i64 = 1 << 30;

/// The procedure with those forms, if it has any such statement.
pub(crate) fn with_small_forms(procedure: &Procedure, runs: &[Graph]) -> Option<Procedure> {
    let is_back = |(id, end): (usize, &End)| if let End::Jump(to, _) = *end { Some(to..=id) } else { None };
    let loops: Vec<RangeInclusive<_>> =
        procedure.blocks.iter().map(|block| &block.end).enumerate().filter_map(is_back).collect();
    let mut chosen = Vec::new();
    for (id, block) in procedure.blocks.iter().enumerate() {
        let depth = loops.iter().filter(|own| own.contains(&id)).count();
        for statement in block.statements.iter().filter(|_| depth > 0) {
            if let Statement::Step(step) = *statement
                && let Action::Run { kernel, has_target, .. } = procedure.steps[step].action
                && is_simple(&runs[kernel], has_target)
            {
                chosen.push((std::cmp::Reverse(depth), step));
            }
        }
    }
    chosen.first()?;
    chosen.sort_unstable();
    chosen.truncate(MOST_RUNS);

    let constant = |statement: &Statement| match *statement {
        Statement::Assign(to, Computation::Const(value)) if value.dtype() == DType::I64 => {
            Some((to, value.to_bits() as i64))
        }
        _ => None,
    };
    let constants = HashMap::from_iter(procedure.statements().filter_map(constant));
    let (mut writer, mut order) = (Writer { procedure: procedure.clone(), ..Writer::default() }, Vec::new());
    for (id, block) in procedure.blocks.iter().enumerate() {
        let first_new = writer.procedure.blocks.len();
        writer.block = id;
        for statement in std::mem::take(&mut writer.procedure.blocks[id].statements) {
            let start = writer.progress();
            match statement {
                Statement::Step(step) if chosen.iter().any(|own| own.1 == step) => {
                    if write_both(&mut writer, (&procedure.steps[step], step), runs, &constants).is_none() {
                        writer.go_back_to(start);
                        writer.push(statement);
                    }
                }
                _ => writer.push(statement),
            }
        }
        writer.end(block.end.clone());
        order.extend([id].into_iter().chain(first_new..writer.procedure.blocks.len()));
    }
    writer.procedure.reorder(&order);
    Some(writer.procedure)
}

fn is_single(node: &Node) -> bool {
    node.shape.iter().all(|size| *size == Size::ONE)
}

fn is_simple(graph: &Graph, has_target: bool) -> bool {
    let is_simple = |node: &Node| match node.form {
        _ if node.dtype.is_complex() || node.shape.len() > MOST_RANK => false,
        Form::Param(_) | Form::Const(_) | Form::Size(_) | Form::Iota | Form::View(_) => true,
        Form::Map => graph.op(node).lanes.is_some(),
        // It must not fail after a store.
        Form::Gather { clip, .. } => clip || !has_target || is_single(node),
        Form::Reduce { .. } => is_single(node),
        _ => false,
    };
    // The order of a new array's axes is the kernel's to choose.
    let are_vectors = graph.outputs[usize::from(has_target)..].iter().all(|&id| graph.nodes[id].shape.len() < 2);
    graph.is_straight()
        && !graph.outputs.is_empty()
        && graph.nodes.len() <= MOST_NODES
        && are_vectors
        && graph.nodes.iter().all(is_simple)
}

/// Writes the test, the loops and the step, and goes on where those meet.
fn write_both(
    writer: &mut Writer,
    (step, id): (&Step, StepId),
    runs: &[Graph],
    constants: &HashMap<Variable, i64>,
) -> Option<()> {
    let Action::Run { kernel, has_target, windows } = &step.action else { return None };
    writer.span = step.span;
    let (graph, mut operands) = (&runs[*kernel], Window::all(writer, step, windows, constants)?);
    let target = if *has_target { Some(operands.pop()?.ok()?) } else { None };
    let mut elements = Elements::new(writer, graph, operands);
    let mut conditions = elements.size_conditions()?;
    if let Some(target) = &target {
        conditions.extend(elements.target_conditions(target)?);
    }
    let is_small = conditions.into_iter().reduce(|all, own| elements.writer.and(all, own));
    let is_small = is_small.unwrap_or_else(|| elements.writer.constant(true));
    let [small, large] = [(); 2].map(|()| elements.writer.new_block(Vec::new()));
    elements.writer.end(End::Branch(is_small, small, large));
    elements.writer.block = small;
    let results = elements.write(&step.outputs, target.as_ref())?;

    let another = |place: &Place| match *place {
        Place::Array(slot) => Place::Array(writer.slot(writer.procedure.slots[slot].0, writer.procedure.slots[slot].1)),
        _ => Place::Scalar(writer.variable(place.variable().map_or(DType::Bool, |own| writer.dtype(own)))),
    };
    let outputs = Vec::from_iter(step.outputs.iter().map(another));
    let meeting = writer.new_block(step.outputs.clone());
    writer.end(End::Jump(meeting, results.into_iter().map(Some).collect()));
    writer.block = large;
    writer.procedure.blocks[large].role = Role::Rare;
    writer.push(Statement::Step(id));
    writer.end(End::Jump(meeting, outputs.iter().copied().map(Some).collect()));
    (writer.procedure.steps[id].outputs, writer.block) = (outputs, meeting);
    Some(())
}

impl Elements<'_> {
    /// That the sizes are as the graph needs them, and that none of its loops is long.
    fn size_conditions(&mut self) -> Option<Vec<Variable>> {
        let (graph, mut conditions) = (self.graph, Vec::new());
        for &(named, _) in &graph.size_params {
            let number = self.size(&Size::named(named))?;
            conditions.extend(
                [("greater_equal", 0), ("less", LARGEST_NUMBER)]
                    .map(|(op, bound)| self.writer.compare(op, number, bound)),
            );
        }
        for (param, operand) in graph.params.iter().zip(self.operands.clone()) {
            match operand {
                Ok(window) => conditions.extend(self.agree(&window, param.dtype, &param.shape)?),
                Err(scalar) => (self.writer.dtype(scalar) == param.dtype).then_some(())?,
            }
        }
        for requirement in &graph.requirements {
            let sides = [self.size(&requirement.left)?, self.size(&requirement.right)?];
            if sides[0] != sides[1] {
                conditions.push(self.writer.test(if requirement.equal { "equal" } else { "less_equal" }, &sides));
            }
        }
        let reductions = graph.nodes.iter().filter_map(|node| match node.form {
            Form::Reduce { monoid, .. } => Some((node.inputs[0], monoid == Monoid::Sum)),
            _ => None,
        });
        let mut limits = Vec::new();
        for (id, has_vectors) in reductions.chain(graph.outputs.iter().map(|&id| (id, true))) {
            let long = graph.nodes[id].shape.iter().filter(|size| **size != Size::ONE);
            let lengths = long.map(|size| self.size(size)).collect::<Option<Vec<_>>>()?;
            let most = if !has_vectors {
                MOST_IN_ORDER
            } else if lengths.len() > 1 {
                MOST_IN_ROWS
            } else {
                MOST_IN_LINE
            };
            let count = lengths.iter().copied().reduce(|count, length| self.writer.apply("multiply", &[count, length]));
            for limit in lengths.into_iter().chain(count).map(|length| (length, most)) {
                limits.extend((!limits.contains(&limit)).then_some(limit));
            }
        }
        conditions.extend(limits.into_iter().map(|(length, most)| self.writer.compare("less_equal", length, most)));
        Some(conditions)
    }

    fn agree(&mut self, window: &Window, dtype: DType, shape: &[Size]) -> Option<Vec<Variable>> {
        let lengths = window.lengths(self.writer);
        (self.writer.procedure.slots[window.slot].0 == dtype && lengths.len() == shape.len()).then_some(())?;
        let sizes = shape.iter().map(|size| self.size(size)).collect::<Option<Vec<_>>>()?;
        let pairs = sizes.into_iter().zip(lengths).filter(|(size, length)| size != length);
        Some(pairs.map(|pair| self.writer.test("equal", &<[_; 2]>::from(pair))).collect())
    }

    /// That the target fits, and that no store changes an element which is still to be read.
    fn target_conditions(&mut self, target: &Window) -> Option<Vec<Variable>> {
        let (graph, mut slots) = (self.graph, vec![target.slot]);
        let result = &graph.nodes[graph.outputs[0]];
        let mut conditions = self.agree(target, result.dtype, &result.shape)?;
        for (param, is_in_step) in reads(graph, graph.outputs[0]) {
            let Ok(window) = &self.operands[param] else { continue };
            if window.slot == target.slot {
                conditions.extend(target.spares(window, is_in_step, self.writer));
            } else if !slots.contains(&window.slot) {
                slots.push(window.slot);
            }
        }
        let others = &slots[usize::from(slots.len() > 1)..];
        conditions.extend(
            others.iter().map(|&other| self.writer.assign(DType::Bool, Computation::Spares([target.slot, other]))),
        );
        Some(conditions)
    }
}

/// The parameters that are read while a result is stored, and whether each only at the indices of the element.
fn reads(graph: &Graph, result: NodeId) -> Vec<(usize, bool)> {
    let (mut is_in_step, mut found) = (vec![None; result + 1], Vec::new());
    is_in_step[result] = Some(true);
    for (id, node) in graph.nodes[..=result].iter().enumerate().rev().filter(|(_, node)| !is_single(node)) {
        let Some(own) = is_in_step[id] else { continue };
        if let Form::Param(param) = node.form {
            found.push((param, own));
        }
        for &input in &node.inputs {
            let keeps_indices = match &node.form {
                Form::View(map) => map.0.iter().enumerate().all(|(axis, index)| index.plain_axis() == Some(axis)),
                form => *form == Form::Map,
            };
            let follows = own && keeps_indices && graph.nodes[input].shape.len() == node.shape.len();
            is_in_step[input] = Some(is_in_step[input].unwrap_or(true) && follows);
        }
    }
    found
}
