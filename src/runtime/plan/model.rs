//! What a plan is: tasks in order, down to the offset and the strides of each operand.

use std::ops::Range;

use smallvec::SmallVec;

pub use super::tiles::{Origin, SHAPES, SharedAxis, Tiling};
use crate::backend::{Access, Order, RegisterTile, Variant, Width};
use crate::base::tensor::{DType, Layout, MAX_AXES, Scalar};
use crate::ir::graph::Axes;
use crate::passes::lower::{BufferId, Port, Role};

/// Room for a run and rows of length 1, where a space has no better ones.
pub const LOOPS: usize = MAX_AXES + 2;
pub const RUN: usize = 0;
pub const ROW: usize = 1;

/// An input or an output, as far as a plan depends on it.
#[derive(Clone, Copy)]
pub struct Argument {
    pub dtype: DType,
    pub layout: Layout,
}

/// How an input relates to the outputs' memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Aliasing {
    None,
    /// It is this output, element for element, and is never read after being written.
    InPlace(BufferId),
    Copied,
}

#[derive(Default)]
pub struct Plan {
    pub tasks: Vec<PlannedTask>,
    /// What the ranges in a task or a nest are of.
    pub nests: Vec<Nest>,
    /// Where those of each pass start, for each shape of tile in turn.
    pub first_nests: Vec<usize>,
    pub products: Vec<PlannedProduct>,
    pub cursors: Vec<Cursor>,
    pub members: Vec<usize>,
    pub wiring: Vec<u32>,
    pub host_views: Vec<Located>,
    /// Each output, in the shape in which it is written.
    pub outputs: Vec<Located>,
    /// The bytes of each stretch of scratch memory. They follow the arguments in the table of addresses.
    pub scratch: Vec<usize>,
    /// The bytes that each thread needs for a tile's buffers, and for staging and partial results.
    pub tile_bytes: usize,
    pub staging_bytes: usize,
    /// The most threads that some task can keep busy.
    pub useful_threads: usize,
}

/// What an offset counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    /// A place in the call's table of addresses.
    Table(usize),
    /// The thread's own memory for one tile.
    Tile,
    /// Where a bad index is reported.
    Status,
    Zero,
}

/// A tensor whose address is not known until the call.
#[derive(Clone, Copy)]
pub struct Located {
    pub base: Base,
    /// In bytes.
    pub offset: isize,
    pub dtype: DType,
    pub layout: Layout,
}

#[allow(clippy::large_enum_variant)] // Most tasks are groups, so boxing them would save nothing.
pub enum PlannedTask {
    /// Stores one value.
    Set {
        value: Known,
        to: Located,
    },
    Copy {
        from: Located,
        to: Located,
    },
    Host {
        call: usize,
        inputs: Range<usize>,
        results: Range<usize>,
    },
    Group(PlannedGroup),
}

#[derive(Clone, Copy, Debug)]
pub enum Known {
    Constant(Scalar),
    /// A place in the graph's registered variables.
    Variable(usize),
}

pub struct PlannedGroup {
    pub tiling: Tiling,
    /// Where the nests for each shape of tile start, and where the last end.
    pub bounds: [u32; SHAPES + 1],
    /// An estimate of the time, in nanoseconds.
    pub work: usize,
}

/// A product within one tile of its group. It is a group itself, whose tiles are its blocks.
pub struct PlannedProduct {
    pub group: PlannedGroup,
    /// What it writes in the first such tile.
    pub result: Located,
}

/// What a tile runs, in turn.
pub enum Part<'a> {
    Nest(usize),
    Product(&'a PlannedProduct),
}

/// One box of a pass, as loops that are cut into blocks. A block is what one call of a strip covers.
pub struct Nest {
    /// The run, the rows, then the outer loops from the inside out.
    pub loops: Loops,
    /// The kept and the reduced loops that have more than one block.
    pub moving: [Axes; 2],
    pub order: Order,
    pub width: Width,
    /// Whether a block's rows are laid end to end as one run.
    pub is_folded: bool,
    /// The blocks along the kept loops, and for each of them those along the reduced ones.
    pub kept_blocks: usize,
    pub reduced_blocks: usize,
    /// The longest that the run could be and still be one block.
    pub longest_run: usize,
    /// Whether such a run, if it fills a vector, would be planned alike.
    pub may_stretch: bool,
    /// Whether reductions go through partial results, and not straight to their outputs.
    pub has_partials: bool,
    /// Whether its totals are merged into those that another nest has left in the outputs.
    pub adds_to_outputs: bool,
    /// Where the partial results start in the thread's staging memory, and the bytes for each level of their tree.
    pub partials: usize,
    pub level_bytes: usize,
    /// An estimate of the time, in nanoseconds.
    pub work: usize,
    pub bypasses_cache: bool,
    /// The product in whose blocks it runs.
    pub product: Option<usize>,
    /// If its members are a product's register tile, the vectors of lanes in each; or else 0.
    pub tile_copies: usize,
    /// Whether such a tile reads an operand where it lies, from far away.
    pub is_streamed: bool,
    pub cursors: Range<usize>,
    /// As in a [`Variant`].
    pub members: Range<usize>,
    pub wiring: Range<usize>,
}

pub type Loops = SmallVec<[Loop; LOOPS]>;

#[derive(Clone, Copy)]
pub struct Loop {
    pub extent: usize,
    /// The last block takes whatever is left, which may be a little more than `block`.
    pub block: usize,
    pub blocks: usize,
    pub is_reduced: bool,
    /// The innermost axis of the space that it walks, and whether it goes on along others.
    pub axis: u8,
    pub is_merged: bool,
}

/// An operand's way through a nest. Strides are in bytes, or for a counted operand in its values.
#[derive(Clone, Copy)]
pub struct Cursor {
    pub port: Port,
    pub base: Base,
    pub offset: isize,
    /// Along each loop; while the loops are being arranged, along each axis of the space.
    pub strides: [isize; LOOPS],
    /// Along each of the group's shared axes; and from [`MAX_AXES`] on, along each axis of a product's blocks.
    pub shared: [isize; 2 * MAX_AXES],
    pub access: Access,
    /// How many bytes ahead the strip prefetches it.
    pub lookahead: u32,
    /// Where its copy lies in the thread's staging memory, or its partial result in each level.
    pub staging: usize,
    /// For a [`Role::Locate`], the type of the keys that the strip stores.
    pub key: DType,
    /// And whether those are 0 or 1.
    pub finds_true: bool,
    pub hints: Hints,
}

/// What the planner has noted of an operand. The executor reads none of it.
#[derive(Clone, Copy, Default)]
pub struct Hints {
    pub is_in_place: bool,
    /// Whether other boxes of the pass find it elsewhere. They can share their code if it always moves along the run.
    pub is_piecewise: bool,
    /// If it comes from main memory and this nest is the one to prefetch it, the bytes in one tile of the group, or 0
    /// if the group has only one.
    pub prefetch: Option<u32>,
    pub may_bypass_cache: bool,
}

/// The copy of one block of a staged operand.
pub struct StagedShape {
    /// Of the elements that are copied.
    pub rows: usize,
    pub columns: usize,
    /// The rows that the strip sees, the elements in each, and how many that is after padding to one vector.
    pub strip_rows: usize,
    pub run: usize,
    pub padded_run: usize,
}

impl Default for Argument {
    fn default() -> Self {
        Argument { dtype: DType::U8, layout: Layout::default() }
    }
}

impl Argument {
    /// Like `clone_from`, but it copies only the axes that there are.
    pub fn copy_all(to: &mut Vec<Argument>, from: &[Argument]) {
        to.resize_with(from.len(), Argument::default);
        for (to, from) in to.iter_mut().zip(from) {
            to.dtype = from.dtype;
            to.layout.copy(&from.layout);
        }
    }

    /// From the lowest byte to just past the highest, counted from the first element.
    #[inline]
    pub fn bytes(&self) -> Range<isize> {
        let (reach, size) = (self.layout.reach(), self.dtype.size() as isize);
        reach.start * size..reach.end * size
    }
}

impl Plan {
    pub fn cursors(&self, nest: &Nest) -> &[Cursor] {
        &self.cursors[nest.cursors.clone()]
    }

    /// Fills in the variant that runs `nest` through the cache.
    pub fn variant(&self, nest: &Nest, variant: &mut Variant) {
        self.members[nest.members.clone()].clone_into(&mut variant.members);
        self.wiring[nest.wiring.clone()].clone_into(&mut variant.wiring);
        variant.operands.clear();
        variant
            .operands
            .extend(self.cursors(nest).iter().map(|cursor| (cursor.access.as_compiled(), cursor.lookahead)));
        (variant.order, variant.width, variant.bypasses_cache) = (nest.order, nest.width, false);
        variant.tile = (nest.tile_copies > 0).then(|| {
            let mut strides = self.cursors(nest).iter().filter(|own| own.access == Access::PerRow);
            let first = strides.next().filter(|_| nest.order == Order::DownRows);
            let is_alike = |own: &Cursor| {
                own.port.role == Role::Read && first.is_some_and(|first| first.strides[ROW] == own.strides[ROW])
            };
            let rows_in_step = first.is_some_and(is_alike) && strides.all(is_alike);
            RegisterTile { copies: nest.tile_copies, adds: nest.adds_to_outputs && !nest.has_partials, rows_in_step }
        });
    }

    /// The nests of `group` for one shape of tile, with those of a product within it as one part.
    pub fn parts(&self, group: &PlannedGroup, shape: usize) -> impl Iterator<Item = Part<'_>> {
        let (mut nests, is_outer) = (group.nests(shape), group.tiling.first_slot == 0);
        std::iter::from_fn(move || {
            let at = nests.next()?;
            let Some(product) = self.nests[at].product.filter(|_| is_outer) else { return Some(Part::Nest(at)) };
            nests.start = nests.start.max(self.products[product].group.all_nests().end);
            Some(Part::Product(&self.products[product]))
        })
    }

    /// The place of a pass's nest, if it has just one. Each group must be one tile.
    pub fn only_nest(&self, pass: usize) -> Option<usize> {
        let (start, end) = (*self.first_nests.get(pass)?, self.first_nests.get(pass + 1));
        (end.map_or(self.nests.len(), |&end| end) == start + 1).then_some(start)
    }

    /// The nest, if the whole plan is one call of a strip on the arguments themselves.
    pub fn only_call(&self) -> Option<&Nest> {
        let ([PlannedTask::Group(group)], [nest]) = (&self.tasks[..], &self.nests[..]) else { return None };
        let is_whole = nest.product.is_none() && group.tiling.count == 1 && nest.kept_blocks == 1;
        (is_whole && self.staging_bytes == 0 && !nest.bypasses_cache).then_some(nest)
    }
}

impl Located {
    pub fn bytes(&self) -> usize {
        self.layout.count() * self.dtype.size()
    }
}

impl PlannedGroup {
    pub fn nests(&self, shape: usize) -> Range<usize> {
        self.bounds[shape] as usize..self.bounds[shape + 1] as usize
    }

    pub fn all_nests(&self) -> Range<usize> {
        self.bounds[0] as usize..self.bounds[SHAPES] as usize
    }
}

impl Loop {
    /// One of length 1, along which every stride is 0.
    pub fn unit(is_reduced: bool) -> Self {
        Loop { extent: 1, block: 1, blocks: 1, is_reduced, axis: LOOPS as u8 - 1, is_merged: false }
    }

    #[inline]
    pub fn length(&self, index: usize) -> usize {
        if index + 1 == self.blocks { self.extent - index * self.block } else { self.block }
    }

    /// The lengths of the first block and of the last.
    #[inline]
    pub fn lengths(&self) -> [usize; 2] {
        [self.length(0), self.length(self.blocks.saturating_sub(1))]
    }

    pub fn longest(&self) -> usize {
        self.lengths().into_iter().fold(0, usize::max)
    }
}

impl Nest {
    /// The rows and the run that the strip sees in a block of these columns and rows.
    #[inline]
    pub fn strip_shape(&self, [columns, rows]: [usize; 2]) -> [usize; 2] {
        if self.is_folded { [1, rows * columns] } else { [rows, columns] }
    }

    /// The columns and the rows of the blocks at the corners, among which is every shape that a block has.
    pub fn block_shapes(&self) -> impl Iterator<Item = [usize; 2]> + use<> {
        let ([a, b], [c, d]) = (self.loops[RUN].lengths(), self.loops[ROW].lengths());
        [[a, c], [a, d], [b, c], [b, d]].into_iter()
    }

    #[inline]
    pub fn shortest_run(&self) -> usize {
        self.strip_shape([RUN, ROW].map(|at| self.loops[at].lengths().into_iter().fold(usize::MAX, usize::min)))[1]
    }

    /// Whether the strip sees a copy of this operand in a block whose run has this length.
    #[inline]
    pub fn stages(&self, cursor: &Cursor, run: usize) -> bool {
        match cursor.access {
            Access::Staged | Access::Widened | Access::Scattered => true,
            Access::Updated => run & (self.width.lanes() - 1) != 0,
            Access::PerRow => cursor.port.role == Role::Index,
            _ => false,
        }
    }

    #[inline]
    pub fn staged_shape(&self, cursor: &Cursor, [columns, rows]: [usize; 2]) -> StagedShape {
        let moves = cursor.access != Access::PerRow;
        let is_folded = moves && self.is_folded;
        let columns = if moves { columns } else { 1 };
        let rows = if is_folded || cursor.strides[ROW] != 0 { rows } else { 1 };
        let [strip_rows, run] = if is_folded { [1, rows * columns] } else { [rows, columns] };
        StagedShape { rows, columns, strip_rows, run, padded_run: if moves { run.max(self.width.lanes()) } else { 1 } }
    }

    /// The most totals that a block has.
    pub fn most_totals(&self) -> usize {
        match self.order {
            Order::AlongRun => self.loops[ROW].longest(),
            _ => self.loops[RUN].longest().max(self.width.lanes()),
        }
    }

    /// Of the tree in which partial results are merged.
    pub fn levels(&self) -> usize {
        if self.has_partials { self.reduced_blocks.max(1).ilog2() as usize + 2 } else { 0 }
    }

    /// What a thread needs for its staged copies and its partial results.
    pub fn staging_bytes(&self) -> usize {
        self.partials + self.levels() * self.level_bytes
    }

    /// Whether it has no element, and so only writes the identities of its reductions.
    pub fn is_empty(&self) -> bool {
        self.reduced_blocks == 0
    }
}

impl Cursor {
    /// The bytes of one element as the strip sees it.
    #[inline]
    pub fn size(&self) -> usize {
        match self.access {
            Access::Scattered => 8,
            Access::Widened => 4,
            _ => self.port.dtype.size(),
        }
    }

    /// The bytes that it takes in a level of partial results, for each total.
    pub fn partial_bytes(&self) -> Option<usize> {
        match self.port.role {
            Role::Reduce(_) => Some(self.size()),
            // The best so far as two words, and the key as the strip stores it.
            Role::Locate => Some(24),
            Role::Position => Some(16),
            _ => None,
        }
    }

    pub fn steps_by_one(&self, axis: usize) -> bool {
        self.strides[axis] == self.port.dtype.size() as isize
    }

    /// Whether `outer` carries on where `inner` ends.
    pub fn continues(&self, inner: usize, extent: usize, outer: usize) -> bool {
        self.strides[inner].checked_mul(extent as isize) == Some(self.strides[outer])
    }
}
