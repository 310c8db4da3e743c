//! The proof that a plan is sound. It trusts the arguments' layouts and what each strip's code does, and nothing that
//! the graph, the fusion or the planner says.

use std::ops::Range;

use smallvec::SmallVec;

use super::access::key_of;
use super::coverage::{Coverage, Lattice};
use super::model::{Argument, Base, Cursor, Located, Nest, Plan, PlannedGroup, PlannedTask, Product, ROW, RUN, Tiling};
use super::planner::Request;
use crate::backend::{Access, Order};
use crate::error::{Result, error};
use crate::lower::{Role, Sink, Strip};
use crate::tensor::DType;

/// A plan in which every operand stays inside its buffer at its dtype, all scratch is large enough, no input is
/// written, and every element of every output is.
#[derive(Default)]
pub struct CheckedPlan(Plan);

/// Room to work in, kept so that a call with new sizes allocates nothing.
#[derive(Default)]
pub struct Checker(Vec<Coverage>);

/// What does not hold.
type Proof<T = ()> = std::result::Result<T, &'static str>;

fn require(holds: bool, otherwise: &'static str) -> Proof {
    if holds { Ok(()) } else { Err(otherwise) }
}

impl CheckedPlan {
    /// Lets `change` make the plan anew, and proves it for the request's arguments and strips. A failure leaves a plan
    /// that does nothing.
    #[inline]
    pub fn remake(
        &mut self,
        change: impl FnOnce(&mut Plan) -> Result<()>,
        request: Request<'_>,
        checker: &mut Checker,
    ) -> Result<()> {
        let (strips, arguments, inputs) = (&request.program.strips, request.arguments, request.aliasing.len());
        let outcome = change(&mut self.0).and_then(|()| {
            checker.0.resize_with(arguments.len() - inputs, Coverage::default);
            let proof = Prover { plan: &self.0, strips, arguments, inputs, outputs: &mut checker.0 }.plan();
            proof.map_err(|flaw| error!(Internal, "the call was not run, since {flaw}"))
        });
        outcome.inspect_err(|_| self.0 = Plan::default())
    }

    /// Gives a plan that is one call along dense arguments the length of these, if the proof carries over: each operand
    /// is still the whole of its argument, or its first element. They must have the dtypes that it was proved for.
    #[inline]
    pub fn stretch(&mut self, arguments: &[Argument]) -> Option<usize> {
        let (nest, mut run) = (self.0.only_call().filter(|nest| nest.may_stretch)?, None);
        for cursor in &self.0.cursors {
            let (Base::Table(entry), 0) = (cursor.base, cursor.offset) else { return None };
            let count = arguments.get(entry)?.layout.dense_count()?;
            match cursor.access {
                Access::Step(1) if *run.get_or_insert(count) == count => {}
                Access::Fixed | Access::PerRow if count == 1 => {}
                _ => return None,
            }
        }
        let run =
            run.filter(|run| (nest.width.lanes()..=nest.longest_run).contains(run) && nest.loops[ROW].extent == 1)?;
        let own = &mut self.0.nests[0].loops[RUN];
        (own.extent, own.block) = (run, run);
        Some(run)
    }
}

impl std::ops::Deref for CheckedPlan {
    type Target = Plan;

    fn deref(&self) -> &Plan {
        &self.0
    }
}

struct Prover<'a> {
    plan: &'a Plan,
    strips: &'a [Strip],
    arguments: &'a [Argument],
    inputs: usize,
    outputs: &'a mut [Coverage],
}

impl Prover<'_> {
    fn plan(mut self) -> Proof {
        let plan = self.plan;
        require(plan.outputs.len() == self.outputs.len(), "an output is missing")?;
        for (at, (written, argument)) in plan.outputs.iter().zip(&self.arguments[self.inputs..]).enumerate() {
            let elements = |layout| Lattice::of_layout(0, layout, argument.dtype.size());
            let is_same = written.layout == argument.layout
                || elements(&written.layout).merged() == elements(&argument.layout).merged();
            let is_empty = argument.layout.count() == 0;
            require(is_empty || is_same, "an output is written in a shape that it does not have")?;
            self.outputs[at].start(elements(&written.layout), is_empty);
        }
        for task in &plan.tasks {
            match task {
                PlannedTask::Set { to, .. } => {
                    require(to.layout.count() == 1, "a value has no place")?;
                    self.write_whole(to)?;
                }
                PlannedTask::Copy { from, to } => {
                    require(
                        (from.dtype, from.layout.shape()) == (to.dtype, to.layout.shape()),
                        "a copy changes its type",
                    )?;
                    self.read_whole(from)?;
                    self.write_whole(to)?;
                }
                PlannedTask::Host { inputs, results, .. } => {
                    plan.host_views[inputs.clone()].iter().try_for_each(|input| self.read_whole(input))?;
                    plan.host_views[results.clone()].iter().try_for_each(|result| self.write_whole(result))?;
                }
                PlannedTask::Group(group) => self.group(group)?,
            }
        }
        require(self.outputs.iter().all(|output| output.is_whole), "part of an output would not be written")
    }

    /// The elements of `dtype` at `offset`, and any number of strides on along each axis, are inside `base`.
    #[inline]
    fn inside(&self, base: Base, dtype: DType, offset: isize, axes: impl Iterator<Item = (usize, isize)>) -> Proof {
        let room = match base {
            Base::Table(entry) if let Some(argument) = self.arguments.get(entry) => {
                require(argument.dtype == dtype, "an argument would be taken for another dtype")?;
                argument.bytes()
            }
            Base::Table(entry) => {
                0..self.plan.scratch.get(entry - self.arguments.len()).map_or(0, |&bytes| bytes as isize)
            }
            Base::Tile => 0..self.plan.tile_bytes as isize,
            Base::Status | Base::Zero => 0..0,
        };
        let (mut lowest, mut highest, mut all_bits) = (offset, offset, offset);
        for (count, stride) in axes.filter(|&(count, _)| count > 1) {
            let span = stride.saturating_mul(isize::try_from(count - 1).unwrap_or(isize::MAX));
            (lowest, highest) = (lowest.saturating_add(span.min(0)), highest.saturating_add(span.max(0)));
            all_bits |= stride;
        }
        let size = dtype.size() as isize;
        require(all_bits & (size - 1) == 0, "an operand is not aligned")?;
        require(room.start <= lowest && highest <= room.end - size, "an operand would leave its buffer")
    }

    /// The output that `base` is, if it is one. It fails for an input.
    fn output(&mut self, base: Base) -> Proof<Option<&mut Coverage>> {
        let Base::Table(entry) = base else { return Ok(None) };
        Ok(self.outputs.get_mut(entry.checked_sub(self.inputs).ok_or("an input would be written")?))
    }

    fn read_whole(&self, view: &Located) -> Proof {
        let axes = view.layout.axes().map(|(count, stride)| (count, stride.saturating_mul(view.dtype.size() as isize)));
        if view.layout.count() == 0 { Ok(()) } else { self.inside(view.base, view.dtype, view.offset, axes) }
    }

    fn write_whole(&mut self, view: &Located) -> Proof {
        self.read_whole(view)?;
        match self.output(view.base)? {
            Some(output) if view.layout.count() > 0 => {
                output.add(Lattice::of_layout(view.offset, &view.layout, view.dtype.size())).ok_or(OFF_ELEMENTS)
            }
            _ => Ok(()),
        }
    }

    fn group(&mut self, group: &PlannedGroup) -> Proof {
        let tiling = &group.tiling;
        if tiling.count == 0 {
            return Ok(());
        }
        let (mut count, mut next_bit) = (1, 1);
        for axis in tiling.axes.iter().filter(|axis| axis.tile != axis.extent || axis.ragged != 0) {
            require((1..axis.extent).contains(&axis.tile), "a tile is empty or too long")?;
            require(axis.ragged == if axis.extent % axis.tile == 0 { 0 } else { next_bit }, "a last tile is mislaid")?;
            (count, next_bit) = (count * axis.extent.div_ceil(axis.tile), next_bit + axis.ragged);
        }
        require(count == tiling.count && next_bit <= group.nests.len(), "the tiles are miscounted")?;
        if let Some(product) = &group.product {
            self.product(product, tiling)?;
        }
        for (shape, nests) in group.nests[..next_bit].iter().enumerate() {
            for nest in &self.plan.nests[nests.clone()] {
                let cursors = self.plan.cursors(nest);
                blocks_are_whole(nest)?;
                self.wiring(nest, cursors, tiling, shape)?;
                self.staging(nest, cursors)?;
                for (at, cursor) in cursors.iter().enumerate() {
                    require(access_fits(nest, cursors, at), "a strip would not find an operand where it lies")?;
                    match cursor.port.role {
                        Role::Read | Role::Write if nest.is_empty() => {}
                        role if role.is_output() => self.write(nest, cursors, at, tiling, shape)?,
                        Role::Read => self.walk(nest, cursor, tiling, shape, None)?,
                        _ => {}
                    }
                }
            }
        }
        Ok(())
    }

    fn product(&mut self, product: &Product, tiling: &Tiling) -> Proof {
        let [left, right, result] = &product.matrices;
        let is_float = matches!(result.dtype, DType::F32 | DType::F64);
        require(
            is_float && (left.dtype, right.dtype) == (result.dtype, result.dtype),
            "a product is not of one float type",
        )?;
        let rank = result.layout.shape().len();
        require(
            rank >= 2 && [left, right].iter().all(|side| side.layout.shape().len() == rank),
            "a product's ranks differ",
        )?;
        let (left_shape, right_shape) = (left.layout.shape(), right.layout.shape());
        for (axis, &stored) in result.layout.shape().iter().enumerate() {
            let shared =
                product.shared.iter().zip(&tiling.axes).find(|(own, _)| **own == axis).map(|(_, shared)| shared);
            let (extent, tile) = shared.map_or((1, 1), |shared| (shared.extent, shared.tile));
            let fits = match rank - axis {
                1 => right_shape[axis] == extent && left_shape[axis] == right_shape[axis - 1],
                2 => left_shape[axis] == extent,
                _ => [left_shape[axis], right_shape[axis]].iter().all(|&size| size == 1 || size == extent),
            };
            require(
                fits && stored == if result.base == Base::Tile { tile } else { extent },
                "a product's shapes differ",
            )?;
        }
        self.read_whole(left)?;
        self.read_whole(right)?;
        self.write_whole(result)
    }

    /// Each port has an operand of its own kind, and each gather stays inside its source at any index that it accepts.
    fn wiring(&self, nest: &Nest, cursors: &[Cursor], tiling: &Tiling, shape: usize) -> Proof {
        let mut wiring = &self.plan.wiring[nest.wiring.clone()];
        for strip in self.plan.members[nest.members.clone()].iter().map(|&strip| &self.strips[strip]) {
            let (operands, rest) = wiring.split_at_checked(strip.ports.len()).ok_or("a port has no operand")?;
            for (port, &operand) in strip.ports.iter().zip(operands) {
                let is_finished = matches!(port.role, Role::Reduce(_)) && nest.order == Order::Elementwise;
                let wanted = (if is_finished { Role::Write } else { port.role }, port.dtype);
                let found = cursors.get(operand as usize).map(|cursor| (cursor.port.role, cursor.port.dtype));
                require(found == Some(wanted), "a port has an operand of another kind")?;
            }
            require(strip.lane_bytes <= nest.width.lane_bytes, "a strip does not fit its lanes")?;
            let cursor = |port: u32| &cursors[operands[port as usize] as usize];
            for gather in strip.gathers.iter().filter(|_| !nest.is_empty()) {
                let (source, size, stride) = (cursor(gather.source), cursor(gather.size), cursor(gather.stride));
                let is_constant =
                    |own: &Cursor| own.base == Base::Zero && own.access == Access::Fixed && own.shared == [0; _];
                let is_dense = stride.offset == source.size() as isize && i32::try_from(size.offset).is_ok();
                let reports =
                    gather.status.map(cursor).is_none_or(|status| (status.base, status.offset) == (Base::Status, 0));
                let holds = is_constant(size) && is_constant(stride) && size.offset > 0 && reports;
                require(holds && (source.access != Access::Table || is_dense), "a gather's bounds are not fixed")?;
                self.walk(nest, source, tiling, shape, Some((size.offset as usize, stride.offset)))?;
            }
            for store in &strip.stores {
                if let Sink::Place { dtype, position, .. } = store.sink {
                    let is_paired = operands[position as usize] + 1 == operands[store.operand as usize];
                    let has_key = cursor(store.operand).key == key_of(dtype, nest.width.lane_bytes);
                    require(
                        is_paired && has_key && nest.has_partials && !nest.adds_to_outputs,
                        "a search has no room",
                    )?;
                }
            }
            wiring = rest;
        }
        Ok(())
    }

    fn staging(&self, nest: &Nest, cursors: &[Cursor]) -> Proof {
        let (mut staged, mut partial) = (0, 0);
        let take = |end: &mut usize, start: usize, bytes: usize| {
            require(
                std::mem::replace(end, start.saturating_add(bytes)) <= start && start.is_multiple_of(8),
                "staged copies overlap",
            )
        };
        for cursor in cursors {
            match cursor.partial_bytes() {
                Some(bytes) => take(&mut partial, cursor.staging, nest.most_totals().saturating_mul(bytes))?,
                None if matches!(cursor.access, Access::Step(_) | Access::Fixed) => {}
                None => {
                    let copies = nest.block_shapes().filter(|&shape| nest.stages(cursor, nest.strip_shape(shape)[1]));
                    let shapes = copies.map(|shape| nest.staged_shape(cursor, shape));
                    if let Some(elements) = shapes.map(|shape| shape.strip_rows.saturating_mul(shape.padded_run)).max()
                    {
                        take(&mut staged, cursor.staging, elements.saturating_mul(cursor.size()))?;
                    }
                }
            }
        }
        let needed = nest.partials.saturating_add(nest.levels().saturating_mul(nest.level_bytes));
        let is_aligned = (nest.partials | nest.level_bytes).is_multiple_of(8);
        let has_room = staged <= nest.partials && partial <= nest.level_bytes && needed <= self.plan.staging_bytes;
        require(is_aligned && has_room && (nest.has_partials || nest.reduced_blocks == 1), "scratch is too small")
    }

    /// All that a cursor passes over in the tiles of one shape is inside its buffer.
    #[inline]
    fn walk(
        &self,
        nest: &Nest,
        cursor: &Cursor,
        tiling: &Tiling,
        shape: usize,
        further: Option<(usize, isize)>,
    ) -> Proof {
        let (offset, axes) = path(nest, cursor, tiling, shape);
        self.inside(cursor.base, cursor.port.dtype, offset, axes.chain(further))
    }

    /// The members' writes to one output count as one.
    fn write(&mut self, nest: &Nest, cursors: &[Cursor], at: usize, tiling: &Tiling, shape: usize) -> Proof {
        let cursor = &cursors[at];
        self.walk(nest, cursor, tiling, shape, None)?;
        let is_sibling = |other: &&Cursor| other.port.role.is_output() && other.base == cursor.base;
        let has_siblings = nest.members.len() > 1;
        let Some(output) = self.output(cursor.base)? else { return Ok(()) };
        let mut spread = SmallVec::<[(usize, isize); 4]>::new();
        if has_siblings {
            if cursors[..at].iter().any(|earlier| is_sibling(&earlier)) {
                return Ok(());
            }
            let siblings = || cursors[at..].iter().filter(is_sibling);
            require(
                siblings().all(|other| (other.strides, other.shared) == (cursor.strides, cursor.shared)),
                OFF_ELEMENTS,
            )?;
            spread = as_axes(siblings().map(|other| other.offset.wrapping_sub(cursor.offset)).collect())
                .ok_or(OFF_ELEMENTS)?;
        }
        let (offset, axes) = path(nest, cursor, tiling, shape);
        // Along a reduced loop, a total stays where it is.
        let written = Lattice::new(offset, axes.filter(|&(_, stride)| stride != 0).chain(spread));
        if nest.adds_to_outputs && cursor.port.role.reduces() { output.holds(written) } else { output.add(written) }
            .ok_or(OFF_ELEMENTS)
    }
}

/// The counts and the strides that give these offsets, of which the first is 0, with the first axis changing fastest.
fn as_axes(mut offsets: SmallVec<[isize; 64]>) -> Option<SmallVec<[(usize, isize); 4]>> {
    let mut axes = SmallVec::new();
    while let [_, stride, ..] = offsets[..] {
        let line = |offsets: &[isize]| {
            1 + offsets.windows(2).take_while(|pair| pair[1].wrapping_sub(pair[0]) == stride).count()
        };
        let count = line(&offsets);
        offsets.chunks(count).all(|chunk| line(chunk) == count).then_some(())?;
        offsets = offsets.iter().step_by(count).copied().collect();
        axes.push((count, stride));
    }
    Some(axes)
}

const OFF_ELEMENTS: &str = "a write would miss the elements of its output";

/// A cursor's first offset in the tiles of one shape, and the count and the stride of each way in which it moves.
#[inline]
fn path<'a>(
    nest: &'a Nest,
    cursor: &'a Cursor,
    tiling: &'a Tiling,
    shape: usize,
) -> (isize, impl Iterator<Item = (usize, isize)> + 'a) {
    let cut = tiling.axes.iter().zip(cursor.shared).filter(|(axis, _)| axis.tile < axis.extent);
    let tiles = cut.map(move |(axis, stride)| -> (Range<usize>, _) {
        (axis.tiles(shape), stride.saturating_mul(axis.tile as isize))
    });
    let offset = tiles.clone().fold(cursor.offset, |offset, (tiles, stride)| {
        offset.saturating_add(stride.saturating_mul(tiles.start as isize))
    });
    let loops = nest.loops.iter().map(|own| own.extent).zip(cursor.strides);
    (offset, loops.chain(tiles.map(|(tiles, stride)| (tiles.len(), stride))))
}

/// The blocks are all of the loops, and each is something that a strip can be called on.
fn blocks_are_whole(nest: &Nest) -> Proof {
    let mut counts = [1usize; 2];
    for (at, own) in nest.loops.iter().enumerate() {
        let is_whole = match own.blocks.checked_sub(1) {
            Some(last) => {
                own.block > 0 && last.saturating_mul(own.block) < own.extent && (at <= ROW || own.blocks == own.extent)
            }
            None => own.extent == 0 && own.is_reduced,
        };
        let kind = usize::from(own.is_reduced);
        let moves = nest.moving[kind].contains(at) == (own.blocks > 1) && !nest.moving[1 - kind].contains(at);
        require(is_whole && moves && (own.is_reduced <= (nest.order != Order::Elementwise)), "a loop is cut wrongly")?;
        counts[kind] = counts[kind].saturating_mul(own.blocks);
    }
    require(nest.loops.len() > ROW && counts == [nest.kept_blocks, nest.reduced_blocks], "the blocks are miscounted")?;
    let walks_as_cut = match nest.order {
        Order::Elementwise => true,
        Order::AlongRun => nest.loops[RUN].is_reduced && !nest.is_folded && nest.shortest_run() >= nest.width.lanes(),
        Order::DownRows => !nest.loops[RUN].is_reduced && nest.loops[ROW].is_reduced && !nest.is_folded,
    };
    require(walks_as_cut || nest.is_empty(), "a reduction goes the wrong way")
}

/// What the code for an access touches is what the cursor passes over.
#[inline]
fn access_fits(nest: &Nest, cursors: &[Cursor], at: usize) -> bool {
    let cursor = &cursors[at];
    let (role, size) = (cursor.port.role, cursor.size() as isize);
    let stays = || cursor.strides[RUN] == 0 && (!nest.is_folded || cursor.strides[ROW] == 0);
    let steps_by = |step: isize| {
        cursor.strides[RUN] == step * size
            && nest.shortest_run() >= nest.width.lanes()
            && (!nest.is_folded || cursor.continues(RUN, nest.loops[RUN].longest(), ROW))
    };
    let is_direct = matches!(role, Role::Read | Role::Write);
    match cursor.access {
        _ if nest.is_empty() => true,
        access if cursor.partial_bytes().is_some() => match nest.order {
            Order::AlongRun => access == Access::PerRow,
            Order::DownRows => {
                access.as_compiled() == Access::Step(1)
                    && (nest.has_partials || (access == Access::Step(1) && steps_by(1)))
            }
            Order::Elementwise => false,
        },
        Access::Fixed => !role.is_output() && role != Role::Gathered && stays(),
        Access::PerRow => matches!(role, Role::Read | Role::Index) && stays(),
        Access::Step(step) => is_direct && steps_by(step.into()) && (role == Role::Read || step.abs() == 1),
        Access::Updated => is_direct && steps_by(1),
        Access::Zipped { leader, place, count } => {
            let partners = cursors
                .iter()
                .filter(|other| matches!(other.access, Access::Zipped { leader: own, .. } if own == leader));
            let is_behind = |first: &Cursor| {
                (first.base, first.strides, first.shared) == (cursor.base, cursor.strides, cursor.shared)
                    && cursor.offset == first.offset.wrapping_add(size * isize::from(place))
            };
            role == Role::Write
                && steps_by(count.into())
                && partners.count() == count.into()
                && cursors.get(usize::from(leader)).is_some_and(is_behind)
        }
        Access::Staged => is_direct || role == Role::Index,
        Access::Table | Access::TableRow { is_single: true } => role == Role::Gathered && stays(),
        Access::TableRow { is_single: false } => role == Role::Gathered && steps_by(1),
        Access::Scattered => role == Role::Gathered,
    }
}
