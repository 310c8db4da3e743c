//! The proof that a plan is sound. It trusts the arguments' layouts and what each strip's code does, and nothing that
//! the graph, the fusion or the planner says.

use std::ops::Range;

use smallvec::SmallVec;

use super::access::key_of;
use super::coverage::{Coverage, Lattice};
use super::model::{
    Argument, Base, Cursor, Located, Nest, Part, Plan, PlannedGroup, PlannedProduct, PlannedTask, ROW, RUN, SHAPES,
    SharedAxis, Tiling,
};
use super::planner::Request;
use crate::backend::{Access, Order};
use crate::base::error::{Result, error};
use crate::base::tensor::{DType, MAX_AXES};
use crate::passes::lower::{Role, Sink, Strip};

/// A plan in which every operand stays inside its buffer at its dtype, all scratch is large enough, no input is
/// written, and every element of every output is.
#[derive(Default)]
pub struct CheckedPlan {
    plan: Plan,
    /// The bytes that each argument has in the proof.
    spans: Vec<Range<isize>>,
}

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

        let outcome = change(&mut self.plan).and_then(|()| {
            self.spans.clear();
            self.spans.extend(arguments.iter().map(Argument::bytes));
            checker.0.resize_with(arguments.len() - inputs, Coverage::default);
            let proof =
                Prover { plan: &self.plan, strips, arguments, inputs, outputs: &mut checker.0, block: None }.plan();
            proof.map_err(|flaw| error!(Internal, "the call was not run, since {flaw}"))
        });
        outcome.inspect_err(|_| self.plan = Plan::default())
    }

    /// Gives a plan that is one call the length of these arguments, if the proof carries over: each operand either stays
    /// in an argument that is as it was, or cuts a dense one into equal parts, one for each turn of the outer loop. They must
    /// have the dtypes that it was proved for. Gives the rows and the run.
    #[inline]
    pub fn stretch(&mut self, arguments: &[Argument]) -> Option<[usize; 2]> {
        let nest = self.plan.only_call().filter(|nest| !nest.is_folded)?;
        let mut shape = [RUN, ROW].map(|at| nest.loops[at].extent);
        let (along, mut length) = (if shape[ROW] == 1 { RUN } else { ROW }, None);
        for cursor in &self.plan.cursors {
            let Base::Table(entry) = cursor.base else { return None };
            let (argument, span, stride) = (arguments.get(entry)?, self.spans.get(entry)?, cursor.strides[along]);
            if stride == 0 {
                (argument.bytes() == *span).then_some(())?;
                continue;
            }
            let (bytes, part) = (argument.layout.dense_count()? * argument.dtype.size(), usize::try_from(stride).ok()?);
            let fills = |bytes: usize, length: usize| part.checked_mul(length) == Some(bytes);
            let holds = span.start == 0
                && fills(span.end as usize, shape[along])
                && fills(bytes, *length.get_or_insert_with(|| bytes / part))
                && (cursor.access != Access::Updated || along == ROW);
            holds.then_some(())?;
        }
        shape[along] = length?;
        let is_one_block =
            shape[ROW] > 0 && shape[RUN] >= nest.width.lanes() && shape[ROW] * shape[RUN] <= nest.longest_run;
        (is_one_block && if along == RUN { nest.may_stretch } else { nest.order == Order::Elementwise })
            .then_some(())?;
        let own = &mut self.plan.nests[0].loops[along];
        (own.extent, own.block) = (shape[along], shape[along]);
        self.spans.iter_mut().zip(arguments).for_each(|(span, argument)| *span = argument.bytes());
        Some([shape[ROW], shape[RUN]])
    }
}

impl std::ops::Deref for CheckedPlan {
    type Target = Plan;

    fn deref(&self) -> &Plan {
        &self.plan
    }
}

struct Prover<'a> {
    plan: &'a Plan,
    strips: &'a [Strip],
    arguments: &'a [Argument],
    inputs: usize,
    outputs: &'a mut [Coverage],
    /// Within a product: a cursor on its result, and what is written of the first block of one shape.
    block: Option<(&'a Cursor, Coverage)>,
}

/// The tiles of one shape of a group; and then, within a product, its blocks of one shape.
type Levels<'a> = [(&'a Tiling, usize)];

impl<'a> Prover<'a> {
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
                PlannedTask::Group(group) => {
                    for shape in shapes(&group.tiling)? {
                        require(
                            !group.tiling.is_triangular && group.tiling.first_slot == 0,
                            "a group leaves out tiles",
                        )?;
                        self.tile(group, &[(&group.tiling, shape)])?;
                    }
                }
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

    fn tile(&mut self, group: &PlannedGroup, levels: &Levels<'_>) -> Proof {
        let plan = self.plan;
        plan.parts(group, levels[levels.len() - 1].1).try_for_each(|part| match part {
            Part::Nest(nest) => self.nest(&plan.nests[nest], levels),
            Part::Product(product) => self.product(product, levels[0]),
        })
    }

    fn nest(&mut self, nest: &Nest, levels: &Levels<'_>) -> Proof {
        let cursors = self.plan.cursors(nest);
        blocks_are_whole(nest)?;
        self.wiring(nest, cursors, levels)?;
        self.staging(nest, cursors)?;
        for (at, cursor) in cursors.iter().enumerate() {
            require(access_fits(nest, cursors, at), "a strip would not find an operand where it lies")?;
            match cursor.port.role {
                Role::Read | Role::Write if nest.is_empty() => {}
                Role::Read if cursor.access == Access::Ahead => {}
                role if role.is_output() => self.write(nest, cursors, at, levels)?,
                Role::Read => self.walk(nest, cursor, levels, None)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// The nests of each shape of block must write all of that block. Then the blocks write all of the tile.
    fn product(&mut self, product: &PlannedProduct, tile: (&Tiling, usize)) -> Proof {
        let (PlannedProduct { group, result }, plan) = (product, self.plan);
        let (blocks, size) = (&group.tiling, result.dtype.size() as isize);
        let last = plan.nests[group.all_nests()].last().ok_or("a product has no loops")?;
        let first = plan.cursors(last).iter().find(|own| own.port.role.is_output()).ok_or("a product has no result")?;
        let kept = || blocks.axes.iter().zip(&first.shared[blocks.first_slot..]).take(result.layout.shape().len());
        let is_result = |((axis, stride), own): ((&SharedAxis, &isize), (usize, isize))| {
            axis.later == 0
                && (axis.extent, *stride) == (own.0, if own.0 > 1 { own.1.wrapping_mul(size) } else { *stride })
        };
        let is_square = matches!(&blocks.axes[..], [a, b, ..] if (a.extent, a.tile) == (b.extent, b.tile));
        let has_mirror = is_square && result.layout.shape().len() == 2 && tile.0.count == 1;
        let is_placed = (first.base, first.port.dtype) == (result.base, result.dtype) && blocks.first_slot == MAX_AXES;
        let holds = is_placed && kept().zip(result.layout.axes()).all(is_result) && blocks.is_triangular <= has_mirror;
        require(holds, "a product's blocks are not those of its result")?;
        let (offset, tiles) = across_tiles(result.offset, first, &[tile]);
        let whole = || kept().map(|(axis, &stride)| (axis.extent, stride)).chain(tiles.iter().copied());
        self.inside(result.base, result.dtype, offset, whole())?;
        let is_output = self.output(result.base)?.is_some();
        for shape in shapes(blocks)? {
            let mut block = Coverage::default();
            block.start(Lattice::new(result.offset, kept().map(|(axis, &stride)| (axis.length(shape), stride))), false);
            self.block = Some((first, block));
            self.tile(group, &[tile, (blocks, shape)])?;
            let is_written = self.block.take().is_some_and(|(_, block)| block.is_whole);
            require(is_written || blocks.adds(shape) || !is_output, "part of an output would not be written")?;
        }
        self.output(result.base)?.map_or(Ok(()), |output| output.add(Lattice::new(offset, whole())).ok_or(OFF_ELEMENTS))
    }

    /// Each port has an operand of its own kind, and each gather stays inside its source at any index that it accepts.
    fn wiring(&self, nest: &Nest, cursors: &[Cursor], levels: &Levels<'_>) -> Proof {
        let mut wiring = &self.plan.wiring[nest.wiring.clone()];
        for strip in self.plan.members[nest.members.clone()].iter().map(|&strip| &self.strips[strip]) {
            let (operands, rest) = wiring.split_at_checked(strip.ports.len()).ok_or("a port has no operand")?;
            for (port, &operand) in strip.ports.iter().zip(operands) {
                let is_finished = matches!(port.role, Role::Reduce(_)) && nest.order == Order::Elementwise;
                let wanted = (if is_finished { Role::Write } else { port.role }, port.dtype);
                let suits =
                    |own: &&Cursor| own.access != Access::Ahead && (own.access != Access::Widened || port.may_widen);
                let found = cursors.get(operand as usize).filter(suits);
                let found = found.map(|cursor| (cursor.port.role, cursor.port.dtype));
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
                self.walk(nest, source, levels, Some((size.offset as usize, stride.offset)))?;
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
    fn walk(&self, nest: &Nest, cursor: &Cursor, levels: &Levels<'_>, further: Option<(usize, isize)>) -> Proof {
        let (offset, tiles) = across_tiles(cursor.offset, cursor, levels);
        self.inside(cursor.base, cursor.port.dtype, offset, across_loops(nest, cursor).chain(tiles).chain(further))
    }

    /// The members' writes to one output count as one.
    fn write(&mut self, nest: &Nest, cursors: &[Cursor], at: usize, levels: &Levels<'_>) -> Proof {
        let cursor = &cursors[at];
        self.walk(nest, cursor, levels, None)?;
        let is_sibling = |other: &&Cursor| other.port.role.is_output() && other.base == cursor.base;
        let has_siblings = nest.members.len() > 1;
        if self.output(cursor.base)?.is_none() {
            return Ok(());
        }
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
        let (offset, tiles) = across_tiles(cursor.offset, cursor, if self.block.is_some() { &[] } else { levels });
        // Along a reduced loop, a total stays where it is.
        let axes = across_loops(nest, cursor).chain(tiles).filter(|&(_, stride)| stride != 0);
        let written = Lattice::new(offset, axes.chain(spread));
        let output = match &mut self.block {
            Some((first, block)) => ((first.base, first.shared) == (cursor.base, cursor.shared)).then_some(block),
            None => self.output(cursor.base)?,
        };
        let output = output.ok_or(OFF_ELEMENTS)?;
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

/// The shapes that some tile has, if the tiles are all of the axes.
fn shapes(tiling: &Tiling) -> Proof<impl Iterator<Item = usize>> {
    let (mut count, mut next_bit, mut is_summed) = (1usize, 1, false);
    let is_plain = |axis: &SharedAxis| axis.tile == axis.extent && axis.ragged + axis.later == 0;
    for axis in tiling.axes.iter().filter(|axis| tiling.count > 0 && !is_plain(axis)) {
        require((1..axis.extent).contains(&axis.tile), "a tile is empty or too long")?;
        require(axis.ragged == if axis.extent % axis.tile == 0 { 0 } else { next_bit }, "a last tile is mislaid")?;
        (count, next_bit) = (count.saturating_mul(axis.extent.div_ceil(axis.tile)), next_bit + axis.ragged);
        require(!is_summed && [0, next_bit].contains(&axis.later), "threads would share a sum")?;
        (next_bit, is_summed) = (next_bit + axis.later, axis.later != 0);
    }
    require([0, count].contains(&tiling.count) && next_bit <= SHAPES, "the tiles are miscounted")?;
    Ok((0..next_bit).filter(|&shape| tiling.count > 0 && tiling.has(shape)))
}

/// What `offset` is in the first tile of these shapes, and the count and the stride of each way that the tiles go.
#[inline]
fn across_tiles(mut offset: isize, cursor: &Cursor, levels: &Levels<'_>) -> (isize, SmallVec<[(usize, isize); 4]>) {
    let mut axes = SmallVec::new();
    for &(tiling, shape) in levels {
        for (axis, stride) in
            tiling.axes.iter().zip(&cursor.shared[tiling.first_slot..]).filter(|(axis, _)| axis.is_cut())
        {
            let (tiles, stride) = (axis.tiles(shape), stride.saturating_mul(axis.tile as isize));
            offset = offset.saturating_add(stride.saturating_mul(tiles.start as isize));
            axes.push((tiles.len(), stride));
        }
    }
    (offset, axes)
}

#[inline]
fn across_loops(nest: &Nest, cursor: &Cursor) -> impl Iterator<Item = (usize, isize)> {
    nest.loops.iter().map(|own| own.extent).zip(cursor.strides)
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
    let can_add = nest.has_partials || (nest.tile_copies > 0 && nest.order == Order::DownRows);
    require(can_add || !nest.adds_to_outputs, "a total would be overwritten")?;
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
        Access::Fixed if role.is_counted() => cursor.strides == [0; _],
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
        Access::Widened => is_direct && cursor.port.dtype == DType::F16 && cursor.steps_by_one(RUN) && !nest.is_folded,
        Access::Ahead => role == Role::Read,
        Access::Staged => is_direct || role == Role::Index,
        Access::Table | Access::TableRow { is_single: true } => role == Role::Gathered && stays(),
        Access::TableRow { is_single: false } => role == Role::Gathered && steps_by(1),
        Access::Scattered => role == Role::Gathered,
    }
}
