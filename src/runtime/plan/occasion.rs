//! What a plan was made for, so that a step of a loop can keep its plan while the loop's index changes its sizes.
//!
//! A plan serves again if all that it depends on is the same. It also follows the length of a nest that is one loop, as in
//! `a[i, :i] @ x[:i]`, since the planner would only cut such a nest into other blocks.

use super::model::{Aliasing, Argument, Nest, Plan, PlannedTask, ROW, RUN};
use super::planner::Request;
use super::{WORK_PER_THREAD, blocks};
use crate::base::error::Result;
use crate::ir::graph::Size;
use crate::passes::lower::{Bounds, BufferView, LoweredPass, Piece, Program, Task};

/// The sizes in a program that are not constants. With each length of a pass of one piece comes that pass's number.
#[derive(Default)]
pub struct Variables(Vec<(Size, Option<usize>)>);

#[derive(Default)]
pub struct Occasion {
    /// Of the [`Variables`].
    values: Vec<i64>,
    arguments: Vec<Argument>,
    aliasing: Vec<Aliasing>,
}

impl Variables {
    pub fn of(program: &Program, arguments: usize) -> Self {
        let mut others = Vec::from_iter(program.buffers[arguments..].iter().flat_map(|buffer| &buffer.shape));
        for task in &program.tasks {
            let views = match task {
                Task::Host { inputs, .. } => inputs,
                Task::Reshape { source, .. } => std::slice::from_ref(source),
                Task::Group(_) => &[],
            };
            others.extend(views.iter().flat_map(|BufferView { index, shape, .. }| index.sizes().chain(shape)));
        }
        let passes = || program.groups().flat_map(|group| &group.passes);
        let products = passes().flat_map(|pass| &pass.product);
        let inner = products.flat_map(|own| own.packs.iter().chain(&own.from_panels).chain([&own.unpack]));
        others.extend(inner.flat_map(|pass| pass.space.iter().chain(placing_sizes(pass))));
        others.extend(passes().flat_map(placing_sizes));
        others.sort_unstable();
        others.dedup();
        let lengths = passes().enumerate().flat_map(|(at, pass)| {
            let is_whole = pass.pieces.iter().all(|piece| piece.bounds.is_empty() && piece.piecewise.is_empty());
            pass.space.iter().map(move |size| (size, is_whole.then_some(at)))
        });
        let all = lengths.chain(others.into_iter().map(|size| (size, None)));
        Variables(all.filter(|own| own.0.as_const().is_none()).map(|(size, pass)| (size.clone(), pass)).collect())
    }

    pub fn evaluate(&self, sizes: &[i64], values: &mut Vec<i64>) -> Result<()> {
        values.clear();
        self.0.iter().try_for_each(|(size, _)| size.eval(sizes).map(|value| values.push(value)))
    }
}

/// The sizes that say where a pass finds its operands.
fn placing_sizes(pass: &LoweredPass) -> impl Iterator<Item = &Size> {
    fn of_bounds(bounds: &Bounds) -> impl Iterator<Item = &Size> {
        bounds.iter().flat_map(|(index, size)| index.terms.iter().map(|term| &term.1).chain([&index.offset, size]))
    }
    let parts = pass.pieces.iter().flat_map(|piece| &piece.piecewise).flat_map(|(_, parts)| parts);
    let bounds = pass.pieces.iter().map(|piece| &piece.bounds).chain(parts.map(|part| &part.0)).flat_map(of_bounds);
    pass.pieces.iter().flat_map(Piece::every_operand).flat_map(|operand| operand.index.sizes()).chain(bounds)
}

impl Occasion {
    pub fn set(&mut self, request: Request<'_>, values: &[i64]) {
        values.clone_into(&mut self.values);
        Argument::copy_all(&mut self.arguments, request.arguments);
        request.aliasing.clone_into(&mut self.aliasing);
    }

    /// Afterwards it is that of no request, since each has an output.
    pub fn clear(&mut self) {
        self.arguments.clear();
    }

    pub fn is(&self, request: Request<'_>, values: &[i64]) -> bool {
        self.values == values && self.has_arguments(request, |old, new| old.layout == new.layout)
    }

    /// Whether [`Occasion::lengthen`] can make of `plan` what the planner would make for `request`.
    pub fn may_lengthen(&self, plan: &Plan, request: Request<'_>, variables: &Variables, values: &[i64]) -> bool {
        let follows = |(pass, old, new): (Option<usize>, i64, i64)| {
            pass.and_then(|pass| plan.only_nest(pass)).is_some_and(|at| can_follow(&plan.nests[at], old, new))
        };
        let keeps_strides = |old: &Argument, new: &Argument| {
            let mut axes = old.layout.axes().zip(new.layout.axes());
            axes.all(|(old, new)| old == new || (old.1 == new.1 && old.0.min(new.0) > 1))
        };
        let is_plain = |task: &PlannedTask| match task {
            PlannedTask::Group(group) => group.tiling.count == 1,
            _ => matches!(task, PlannedTask::Set { .. }),
        };
        self.changes(variables, values).all(follows)
            && self.has_arguments(request, keeps_strides)
            && plan.tasks.iter().all(is_plain)
            && !request.program.tasks.iter().any(|task| matches!(task, Task::Reshape { .. }))
    }

    pub fn lengthen(&self, plan: &mut Plan, request: Request<'_>, variables: &Variables, values: &[i64]) {
        for (pass, _, new) in self.changes(variables, values) {
            let Some(at) = pass.and_then(|pass| plan.only_nest(pass)) else { continue };
            let nest = &mut plan.nests[at];
            nest.loops[RUN].extent = new as usize;
            let cost = request.program.strips[plan.members[nest.members.start]].cost;
            blocks::cut(nest, cost, &mut plan.cursors[nest.cursors.clone()]);
            plan.staging_bytes = plan.staging_bytes.max(nest.staging_bytes());
        }
        let outputs = plan.outputs.iter_mut().zip(&request.arguments[request.aliasing.len()..]);
        outputs.for_each(|(written, argument)| written.layout.copy(&argument.layout));
    }

    fn has_arguments(&self, request: Request<'_>, agree: impl Fn(&Argument, &Argument) -> bool) -> bool {
        self.arguments.len() == request.arguments.len()
            && self.aliasing == request.aliasing
            && self.arguments.iter().zip(request.arguments).all(|(old, new)| old.dtype == new.dtype && agree(old, new))
    }

    /// Each as its pass, its old value and its new one.
    fn changes<'a>(
        &'a self,
        variables: &'a Variables,
        values: &'a [i64],
    ) -> impl Iterator<Item = (Option<usize>, i64, i64)> {
        let all = variables.0.iter().zip(&self.values).zip(values).map(|((own, &old), &new)| (own.1, old, new));
        all.filter(|(_, old, new)| old != new)
    }
}

/// Whether a nest is one loop, which fills the widest vectors and is not worth a second thread at either length.
fn can_follow(nest: &Nest, old: i64, new: i64) -> bool {
    let is_one_loop = nest.loops.len() == ROW + 1 && nest.loops[ROW].extent == 1 && nest.members.len() == 1;
    let (old, new) = (old as usize, new.max(0) as usize);
    is_one_loop
        && nest.may_stretch
        && nest.tile_copies == 0
        && !nest.bypasses_cache
        && nest.loops[RUN].extent == old
        && old.min(new) >= nest.width.lanes()
        && (nest.work + 1).saturating_mul(old.max(new)) / old < WORK_PER_THREAD
}
