//! Carries out a checked plan.
//!
//! What the plan's proof covers is not checked again here. An `unsafe` block says which part of it is relied on.

mod groups;
mod halves;
mod host;
mod merge;
mod reduce;
mod shelf;
mod staging;
mod symbols;
mod walk;

pub(super) use shelf::Shelf;
pub(crate) use symbols::{register_symbols, symbols_used};

use self::groups::Running;
use self::reduce::MAX_BRANCHES;
use self::symbols::Status;
use self::walk::{Bases, Worker};
use super::library::{Entries, Library};
use super::plan::{Argument, Base, CheckedPlan, Checker, Known, Origin, Plan, PlannedTask, Request};
use super::stopwatch;
use crate::backend::{CACHE_LINE, HEADER_VALUES};
use crate::base::error::Result;
use crate::base::tensor::Address;
use crate::base::tensor::scratch::Block;
use crate::base::threads;
use crate::cinn::value::PodValue;
use crate::ir::graph::Graph;

/// A plan, with its code and the places in scratch memory that it uses.
#[derive(Default)]
pub(super) struct Executor {
    plan: CheckedPlan,
    checker: Checker,
    /// For each nest.
    entries: Vec<Entries>,
    /// What each [`Base::Table`] stands for.
    addresses: Vec<Address>,
    workers: Vec<Worker>,
    /// The results of the branches of a shared reduction.
    branches: Address,
    /// How many threads there are workers for.
    equipped: usize,
    /// The bytes of scratch that they need, and its address when the places in it were last worked out.
    scratch: (usize, Address),
    status: Box<Status>,
    /// Set once a plan that is one call has run. The first worker then holds its values, and only addresses change.
    repeats: bool,
}

impl Executor {
    /// Takes the plan that `make` writes, if it is sound for the request's arguments.
    pub fn load(
        &mut self,
        request: Request<'_>,
        library: &Library,
        make: impl FnOnce(&mut Plan) -> Result<()>,
    ) -> Result<()> {
        (self.equipped, self.repeats) = (0, false);
        let strips = &request.program.strips;
        let make_and_link = |plan: &mut Plan| make(plan).and_then(|()| library.link(strips, plan, &mut self.entries));
        self.plan.remake(make_and_link, request, &mut self.checker)
    }

    /// Keeps the plan and its code, if it needs no more than another length. Says whether it did.
    #[inline]
    pub fn stretch(&mut self, arguments: &[Argument]) -> bool {
        let Some(shape) = self.repeats.then(|| self.plan.stretch(arguments)).flatten() else { return false };
        self.workers[0].args[..HEADER_VALUES].copy_from_slice(&shape.map(|length| PodValue::from_i64(length as i64)));
        true
    }

    /// # Safety
    /// `arguments` must be the addresses of memory with the layouts and the overlaps that the plan was requested for,
    /// which nothing else writes meanwhile, nor reads if it is an output. The library must still be alive.
    #[inline]
    pub unsafe fn run(
        &mut self,
        arguments: &[Address],
        scratch: &mut Block,
        graph: &Graph,
        thread_limit: Option<usize>,
    ) -> Result<()> {
        if !self.repeats {
            // SAFETY: this function's own condition.
            let outcome = unsafe { self.run_tasks(arguments, scratch, graph, thread_limit) };
            self.repeats = outcome.is_ok() && self.scratch.0 == 0 && self.plan.only_call().is_some();
            return outcome;
        }
        let args = &mut self.workers[0].args[..HEADER_VALUES + 2 * self.plan.cursors.len()];
        for (packed, cursor) in args[HEADER_VALUES..].chunks_exact_mut(2).zip(&self.plan.cursors) {
            if let Base::Table(entry) = cursor.base
                && let Some(address) = arguments.get(entry)
            {
                packed[0] = PodValue::from_pointer(address.0.wrapping_offset(cursor.offset));
            }
        }
        // SAFETY: this is the one call that the plan makes, as `run_tasks` packed it, at the new addresses.
        unsafe { (self.entries[0].through_cache)(args.as_ptr(), args.len() as i32) };
        self.status.take()
    }

    #[inline(never)]
    unsafe fn run_tasks(
        &mut self,
        arguments: &[Address],
        scratch: &mut Block,
        graph: &Graph,
        thread_limit: Option<usize>,
    ) -> Result<()> {
        let useful = self.plan.useful_threads;
        let threads = if useful > 1 { threads::available(thread_limit).min(useful) } else { 1 };
        if threads > self.equipped {
            self.equip(arguments.len(), scratch, threads)?;
        }
        let start = scratch.reserve(self.scratch.0)?;
        if start != self.scratch.1.0 {
            self.lay_out(start);
        }
        self.addresses[..arguments.len()].copy_from_slice(arguments);
        let (plan, branches) = (&self.plan, self.branches);
        let mut groups = 0..;
        for task in &plan.tasks {
            match task {
                PlannedTask::Group(_) | PlannedTask::Host { .. } => stopwatch::turn_to(graph, groups.next()),
                PlannedTask::Copy { .. } => stopwatch::turn_to(graph, None),
                PlannedTask::Set { .. } => {}
            }
            let bases = Bases { table: &self.addresses, status: &self.status, tile: Address::NULL };
            match task {
                PlannedTask::Group(group) => {
                    // SAFETY: the arguments are the plan's, and `lay_out` has given all the room that it asks for.
                    let running = unsafe { Running::new(plan, &self.entries, bases, branches) };
                    running.group(group, &mut Origin::new(), &mut self.workers[..threads]);
                }
                // SAFETY: the plan's views are inside their buffers, and a copy's two have one type.
                PlannedTask::Copy { from, to } => unsafe { bases.view(to).copy_from(&bases.view(from)) },
                PlannedTask::Set { value, to } => {
                    let value = match *value {
                        Known::Constant(value) => value,
                        Known::Variable(variable) => graph.variables[variable].read(),
                    };
                    // SAFETY: `to` is one element inside its buffer, and no element has more than 8 bytes.
                    unsafe { bases.view(to).data.copy_from(value.to_bits().to_le_bytes().as_ptr(), to.dtype.size()) };
                }
                PlannedTask::Host { call, inputs, results } => {
                    let [inputs, results] = [inputs, results].map(|views| &plan.host_views[views.clone()]);
                    // SAFETY: the plan's views are inside their buffers, and no other task is running.
                    let run = || unsafe { host::run(&graph.host_calls[*call], inputs, results, bases) };
                    threads::with_limit(thread_limit, run)?;
                }
            }
            self.status.take()?;
        }
        Ok(())
    }

    #[cold]
    fn equip(&mut self, arguments: usize, scratch: &mut Block, threads: usize) -> Result<()> {
        if self.workers.is_empty() {
            scratch.prepare()?;
        }
        self.addresses.resize(arguments + self.plan.scratch.len(), Address::NULL);
        self.workers.resize_with(self.workers.len().max(threads), Worker::default);
        self.workers[..threads].iter_mut().for_each(|worker| worker.equip(&self.plan));
        self.equipped = threads;
        self.lay_out(std::ptr::null_mut());
        Ok(())
    }

    /// Gives each buffer and each worker its place in the memory at `start`, and finds how large that must be.
    fn lay_out(&mut self, start: *mut u8) {
        let (plan, mut end) = (&self.plan, 0usize);
        let mut place = |bytes: usize| {
            let address = Address(start.wrapping_add(end));
            end = end.saturating_add(bytes.div_ceil(CACHE_LINE).saturating_mul(CACHE_LINE));
            address
        };
        for (address, &bytes) in self.addresses.iter_mut().rev().zip(plan.scratch.iter().rev()) {
            *address = place(bytes);
        }
        for worker in &mut self.workers[..self.equipped] {
            (worker.tile, worker.staging) = (place(plan.tile_bytes), place(plan.staging_bytes));
        }
        if self.equipped > 1 {
            let branches = plan
                .nests
                .iter()
                .map(|nest| nest.level_bytes * nest.reduced_blocks.saturating_mul(nest.kept_blocks).min(MAX_BRANCHES));
            self.branches = place(branches.max().unwrap_or(0));
        }
        self.scratch = (end, Address(start));
    }
}
