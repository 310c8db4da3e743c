//! Carries out a plan's steps.

use super::matmul::{Matrix, Panel};
use super::memory::{Address, Memory, SPARE_BYTES};
use super::nest::WORK_PER_THREAD;
use super::plan::{Base, GroupPlan, Located, Plan, Product, Step};
use super::reduce::MAX_BRANCHES;
use super::symbols::Status;
use super::threads;
use super::tiling::Tiling;
use super::walk::{Bases, Walk, Worker};
use crate::backend::{Entry, HEADER_VALUES};
use crate::error::Result;
use crate::graph::{Graph, HostCall};
use crate::tensor::{DType, RawView, Tensor, TensorView, TensorViewMut};
use crate::value::PodValue;

/// The memory that a plan runs in.
#[derive(Default)]
pub(super) struct Resources {
    /// What each [`Base::Table`] stands for.
    pub addresses: Vec<Address>,
    scratch: Vec<Memory>,
    workers: Vec<Worker>,
    /// How many of the workers have the memory that the plan asks for.
    equipped: usize,
    /// The results of the branches of a shared reduction.
    branches: Memory,
    status: Status,
    /// Set once a plan that is one call has run. The first worker then holds its values, and only addresses change.
    repeat: Option<Entry>,
}

impl Resources {
    pub fn allocate(&mut self, plan: &Plan) -> Result<()> {
        self.scratch.resize_with(self.scratch.len().max(plan.table.len()), Memory::default);
        self.addresses.clear();
        for (memory, &bytes) in self.scratch.iter_mut().zip(&plan.table) {
            self.addresses.push(Address(memory.reserve(bytes)?));
        }
        (self.equipped, self.repeat) = (0, None);
        Ok(())
    }

    #[cold]
    fn equip(&mut self, plan: &Plan, threads: usize) -> Result<()> {
        self.workers.resize_with(self.workers.len().max(threads), Worker::default);
        for worker in &mut self.workers[..threads] {
            worker.args.resize(HEADER_VALUES + 2 * plan.most_operands, PodValue::from_i64(0));
            worker.staged.resize(plan.most_operands, (Address(std::ptr::null_mut()), [0, 0]));
            worker.tile.reserve(plan.tile_bytes.next_multiple_of(SPARE_BYTES))?;
            worker.scratch.reserve(plan.scratch_bytes.max(SPARE_BYTES))?;
        }
        if threads > 1 {
            self.branches.reserve(
                plan.nests
                    .iter()
                    .map(|nest| nest.level_bytes * nest.blocks.saturating_mul(nest.tiles).min(MAX_BRANCHES))
                    .max()
                    .unwrap_or(0),
            )?;
        }
        self.equipped = threads;
        Ok(())
    }

    /// # Safety
    /// `allocate` must have been called with `plan`, and the first addresses must be those of arguments with the
    /// layouts and overlaps that it was made for.
    #[inline]
    pub unsafe fn execute(&mut self, plan: &Plan, graph: &Graph, thread_limit: Option<usize>) -> Result<()> {
        let Some(entry) = self.repeat else {
            // SAFETY: passed on from the caller.
            unsafe { self.run_steps(plan, graph, thread_limit) }?;
            self.repeat = plan.only_call().and_then(|nest| nest.entry);
            return Ok(());
        };
        let args = &mut self.workers[0].args[..HEADER_VALUES + 2 * plan.streams.len()];
        for (packed, stream) in args[HEADER_VALUES..].chunks_exact_mut(2).zip(&plan.streams) {
            if let Base::Table(at) = stream.base {
                packed[0] = PodValue::from_pointer(self.addresses[at].0.wrapping_offset(stream.offset));
            }
        }
        // SAFETY: this is the call that `run_steps` made, on other memory of the same layouts.
        unsafe { entry(args.as_ptr(), args.len() as i32) };
        Ok(())
    }

    #[inline(never)]
    unsafe fn run_steps(&mut self, plan: &Plan, graph: &Graph, thread_limit: Option<usize>) -> Result<()> {
        let threads =
            if plan.useful_threads > 1 { threads::available(thread_limit).min(plan.useful_threads) } else { 1 };
        if threads > self.equipped {
            self.equip(plan, threads)?;
        }
        for step in &plan.steps {
            let bases = Bases {
                table: &self.addresses,
                status: Address((&raw mut self.status).cast()),
                tile: Address(std::ptr::null_mut()),
            };
            // SAFETY: the plan keeps each step inside its buffers, and orders every read after the write that it needs.
            unsafe {
                match step {
                    Step::Group(group) => {
                        run_group(plan, group, bases, &mut self.workers[..threads], Address(self.branches.start()))
                    }
                    _ => run_outside_group(plan, step, graph, bases)?,
                }
            }
            self.status.take()?;
        }
        Ok(())
    }
}

impl Located {
    fn at(&self, bases: Bases<'_>) -> RawView {
        RawView { dtype: self.dtype, data: bases.of(self.base).wrapping_offset(self.offset), layout: self.layout }
    }
}

#[inline(never)]
unsafe fn run_outside_group(plan: &Plan, step: &Step, graph: &Graph, bases: Bases<'_>) -> Result<()> {
    // SAFETY: passed on from the caller.
    unsafe {
        match step {
            Step::Copy { from, to } => to.at(bases).copy_from(&from.at(bases)),
            Step::Read { variable, to } => {
                let bytes = graph.variables[*variable].read().to_bits().to_le_bytes();
                to.at(bases).data.copy_from(bytes.as_ptr(), to.dtype.size());
            }
            Step::Host { call, inputs, results } => {
                run_host(
                    &graph.host_calls[*call],
                    &plan.host_views[inputs.clone()],
                    &plan.host_views[results.clone()],
                    bases,
                )?;
            }
            Step::Group(_) => {}
        }
    }
    Ok(())
}

fn workers_for(work: usize, workers: &mut [Worker]) -> &mut [Worker] {
    let count = (work / WORK_PER_THREAD).clamp(1, workers.len());
    &mut workers[..count]
}

/// Threads take whole tiles of the group; or, if it has only one, parts of each nest.
unsafe fn run_group(plan: &Plan, group: &GroupPlan, bases: Bases<'_>, workers: &mut [Worker], branches: Address) {
    let walks = |shape: usize| {
        plan.nests[group.nests[shape].clone()].iter().map(|nest| (nest, &plan.streams[nest.streams.clone()]))
    };
    if group.tiling.count == 1 && group.product.is_none() {
        for (nest, streams) in walks(0) {
            let (walk, workers) = (Walk { nest, streams, bases, origin: &[] }, workers_for(nest.work, workers));
            if workers.len() > 1 && nest.blocks > 1 && nest.tiles < (4 * workers.len()).min(MAX_BRANCHES) {
                // SAFETY: passed on from the caller, who has made room in `branches`.
                unsafe { walk.share_blocks(workers, branches) };
            } else {
                // SAFETY: passed on from the caller; each tile goes to one thread.
                threads::share(workers, nest.tiles, |worker, tiles| unsafe { walk.tiles(worker, tiles) });
            }
        }
        return;
    }
    threads::share(workers_for(group.work, workers), group.tiling.count, |worker, tiles| {
        let bases = Bases { tile: Address(worker.tile.start()), ..bases };
        for tile in tiles {
            let (origin, shape) = group.tiling.locate(tile);
            let origin = &origin[..];
            // SAFETY: passed on from the caller; each tile goes to one thread.
            unsafe {
                if let Some(product) = &group.product {
                    (product.multiply)(&product.panel(&group.tiling, origin, shape, bases));
                }
                walks(shape)
                    .for_each(|(nest, streams)| Walk { nest, streams, bases, origin }.tiles(worker, 0..nest.tiles));
            }
        }
    });
}

impl Product {
    fn panel(&self, tiling: &Tiling, origin: &[(usize, usize)], shape: usize, bases: Bases<'_>) -> Panel {
        let [left, _, result] = &self.matrices;
        let (rows, columns) = (result.layout.shape().len() - 2, result.layout.shape().len() - 1);
        let extent = |axis: usize| match self.shared[..tiling.axes().len()].iter().position(|&shared| shared == axis) {
            Some(shared) => tiling.extent(shape, shared),
            None => result.layout.shape()[axis],
        };
        // `depth` is the axis of an operand that the product sums over.
        let matrix = |located: &Located, depth: Option<usize>| {
            let (sizes, strides) = (located.layout.shape(), located.layout.strides());
            let moves = |axis: usize| Some(axis) != depth && sizes[axis] > 1 && located.base != Base::Tile;
            let starts = origin.iter().map(|&(shared, start)| (self.shared[shared], start as isize));
            let offset: isize =
                starts.filter(|(axis, _)| moves(*axis)).map(|(axis, start)| start * strides[axis]).sum();
            let data = located.at(bases).data.wrapping_offset(offset * located.dtype.size() as isize);
            let batch_stride = self.batch_axis.filter(|&axis| sizes[axis] > 1).map_or(0, |axis| strides[axis]);
            Matrix { data, batch_stride, row_stride: strides[rows], column_stride: strides[columns] }
        };
        Panel {
            is_f64: result.dtype == DType::F64,
            batch: self.batch_axis.map_or(1, extent),
            rows: extent(rows),
            columns: extent(columns),
            depth: left.layout.shape()[columns],
            left: matrix(left, Some(columns)),
            right: matrix(&self.matrices[1], Some(rows)),
            result: matrix(result, None),
        }
    }
}

/// A host kernel gets dense tensors, so anything else goes through a copy. So do `bool`s, which C may spell with any byte.
unsafe fn run_host(call: &HostCall, inputs: &[Located], results: &[Located], bases: Bases<'_>) -> Result<()> {
    // SAFETY: the inputs have been written, and nothing writes to them during this step.
    let inputs: Vec<TensorView<'_>> =
        inputs.iter().map(|input| unsafe { TensorView::from_raw(input.at(bases)) }).collect();
    let needs_copy = |view: &TensorView<'_>| !view.raw().layout.is_dense() || view.dtype() == DType::Bool;
    let copies =
        inputs.iter().map(|view| needs_copy(view).then(|| view.to_tensor()).transpose()).collect::<Result<Vec<_>>>()?;
    let inputs: Vec<_> =
        inputs.iter().zip(&copies).map(|(view, copy)| copy.as_ref().map_or(*view, Tensor::view)).collect();

    let stand_in = |result: &Located| {
        (!result.layout.is_dense()).then(|| Tensor::zeros(result.dtype, result.layout.shape())).transpose()
    };
    let mut stand_ins = results.iter().map(stand_in).collect::<Result<Vec<_>>>()?;
    // SAFETY: each result is this step's alone, and is zeroed before the host sees it.
    let zeroed = |raw: RawView| unsafe {
        raw.data.write_bytes(0, raw.layout.count() * raw.dtype.size());
        TensorViewMut::from_raw(raw)
    };
    let mut views: Vec<_> = results
        .iter()
        .zip(&mut stand_ins)
        .map(|(result, stand_in)| stand_in.as_mut().map_or_else(|| zeroed(result.at(bases)), Tensor::view_mut))
        .collect();
    (call.run)(&inputs, &mut views)?;
    for (result, stand_in) in results.iter().zip(&stand_ins) {
        if let Some(stand_in) = stand_in {
            // SAFETY: the stand-in has the result's dtype and shape, and memory of its own.
            unsafe { result.at(bases).copy_from(stand_in.raw()) };
        }
    }
    Ok(())
}
