//! A program with its code, and the workspaces of the calls that run it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::bind::{Binding, Change};
use super::execute::{Executor, Shelf};
use super::library::Library;
use super::plan::{self, Aliasing, Argument, Drafts, Legend, Plan, Request};
use super::sizes::evaluate;
use super::{Sizes, stopwatch};
use crate::backend::{Imports, Listing, Target};
use crate::base::arguments::{Input, Output};
use crate::base::error::Result;
use crate::base::tensor::Layout;
use crate::base::tensor::scratch::Block;
use crate::base::threads::DefaultFloatMode;
use crate::ir::graph::Graph;
use crate::passes::lower::Program;

/// Every named size of the call whose code is compiled up front: long enough for the widest vectors, with many divisors.
pub(crate) const TYPICAL_SIZE: i64 = 192;

pub(crate) struct Executable {
    pub program: Program,
    pub(super) library: Library,
    /// Whether it runs in a loop, whose index may change its sizes.
    is_step: bool,
    /// Enough for calls from one thread at a time, at the cost of one lock.
    first: Mutex<Workspace>,
    spare: Mutex<Vec<Workspace>>,
}

/// All that a plan needs to know of a call.
pub(crate) struct Layouts<'a> {
    pub sizes: &'a [i64],
    /// The inputs, then the outputs. One that is missing is in row-major order.
    pub arguments: Vec<Option<Layout>>,
}

/// All that one call needs, kept for the next: if that has the same shapes, it only puts in its addresses.
#[derive(Default)]
struct Workspace {
    binding: Binding,
    drafts: Drafts,
    executor: Executor,
    scratch: Block,
    /// Whether the executor's plan is for the binding's layouts.
    is_planned: bool,
    shelf: Shelf,
}

impl Executable {
    /// Compiles the code for a typical call: one on row-major arguments that fit the cache.
    pub fn new(graph: &Graph, program: Program, target: Target, imports: Imports) -> Result<Box<Self>> {
        let mut executable = Executable::uncompiled(program, target, imports);
        executable.is_step = false;
        // A kernel that cannot take such sizes gets all its code at its first call.
        if let Ok(plan) = executable.typical_plan(graph) {
            executable.library.link(&executable.program.strips, &plan, &mut vec![])?;
        }
        Ok(executable)
    }

    /// For a run, whose layouts cannot be guessed: it gets its code when it first runs.
    pub fn uncompiled(program: Program, target: Target, imports: Imports) -> Box<Self> {
        let library = Library::new(target, imports);
        Box::new(Executable { program, library, is_step: true, first: Mutex::default(), spare: Mutex::default() })
    }

    fn typical_plan(&self, graph: &Graph) -> Result<Plan> {
        let mut sizes = Sizes::from_elem(TYPICAL_SIZE, graph.size_names.len());
        for (place, length) in &graph.abbreviations {
            sizes[*place] = length.eval(&sizes)?;
        }
        let mut target = self.library.target.clone();
        target.cache_bytes = usize::MAX;
        self.plan_apart(graph, &target, &Layouts { sizes: &sizes, arguments: Vec::new() })
    }

    /// The plan for a call in which no argument shares memory with another.
    fn plan_apart(&self, graph: &Graph, target: &Target, call: &Layouts<'_>) -> Result<Plan> {
        let (sizes, mut arguments) = (call.sizes, Vec::new());
        for (at, buffer) in self.program.buffers[..graph.params.len() + graph.outputs.len()].iter().enumerate() {
            let dense = evaluate(buffer.dtype, &buffer.shape, sizes)?;
            let given = call.arguments.get(at).copied().flatten().filter(|given| given.shape() == dense.shape());
            arguments.push(Argument { dtype: buffer.dtype, layout: given.unwrap_or(dense) });
        }
        let (aliasing, mut plan) = (&vec![Aliasing::None; graph.params.len()], Plan::default());
        let request = Request { program: &self.program, target, sizes, arguments: &arguments, aliasing };
        plan::plan(request, &mut plan, &mut Drafts::default())?;
        Ok(plan)
    }

    /// The plan for `call`, or else for a typical one.
    fn plan_for(&self, graph: &Graph, call: Option<Layouts<'_>>) -> Result<Plan> {
        let Some(call) = call else { return self.typical_plan(graph) };
        self.plan_apart(graph, &self.library.target, &call)
    }

    pub fn show_plan(&self, graph: &Graph, call: Option<Layouts<'_>>, legend: Legend<'_>) -> Result<String> {
        Ok(self.plan_for(graph, call)?.show(graph, legend))
    }

    pub fn listing(&self, graph: &Graph, call: Option<Layouts<'_>>) -> Result<Listing> {
        self.library.listing(&self.program.strips, &self.plan_for(graph, call)?)
    }

    pub fn call(
        &self,
        graph: &Graph,
        inputs: &[Input<'_>],
        outputs: &mut [Output<'_>],
        threads: Option<usize>,
    ) -> Result<()> {
        let _mode = DefaultFloatMode::enter();
        self.lease().call(graph, inputs, outputs, threads)
    }

    #[inline]
    pub fn lease(&self) -> Lease<'_> {
        let workspace = self.first.try_lock().map_err(|_| vec![self.spare().pop().unwrap_or_default()]);
        Lease { owner: self, workspace }
    }

    fn spare(&self) -> MutexGuard<'_, Vec<Workspace>> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A workspace that one thread has for as many calls as it likes.
pub(crate) struct Lease<'e> {
    owner: &'e Executable,
    /// The first, or else a spare one.
    workspace: Result<MutexGuard<'e, Workspace>, Vec<Workspace>>,
}

impl Lease<'_> {
    /// The thread must be in the default floating-point mode.
    #[inline]
    pub fn call(
        &mut self,
        graph: &Graph,
        inputs: &[Input<'_>],
        outputs: &[Output<'_>],
        threads: Option<usize>,
    ) -> Result<()> {
        let owner = self.owner;
        self.workspace().call(owner, graph, inputs, outputs, threads)
    }

    #[inline]
    fn workspace(&mut self) -> &mut Workspace {
        match &mut self.workspace {
            Ok(first) => first,
            Err(spare) => &mut spare[0],
        }
    }
}

impl Drop for Lease<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Err(spare) = &mut self.workspace {
            self.owner.spare().append(spare);
        }
    }
}

impl Workspace {
    fn call(
        &mut self,
        owner: &Executable,
        graph: &Graph,
        inputs: &[Input<'_>],
        outputs: &[Output<'_>],
        threads: Option<usize>,
    ) -> Result<()> {
        let was_planned = std::mem::take(&mut self.is_planned);
        let change = self.binding.bind(graph, &owner.program, inputs, outputs)?;
        let is_kept = was_planned
            && match change {
                Change::Addresses => true,
                Change::Length => !owner.is_step && self.executor.stretch(&self.binding.arguments),
                Change::Other => false,
            };
        if !is_kept {
            self.replan(owner)?;
        }
        self.is_planned = true;
        let outer = stopwatch::enter(graph);
        // SAFETY: the plan was proved for the binding's layouts, and the arguments borrow the memory at its addresses.
        let outcome = unsafe { self.executor.run(&self.binding.addresses, &mut self.scratch, graph, threads) };
        self.scratch.release();
        if let Some(outer) = outer {
            stopwatch::switch(outer);
        }
        outcome
    }

    #[inline(never)]
    fn replan(&mut self, owner: &Executable) -> Result<()> {
        let Binding { arguments, sizes, aliasing, .. } = &self.binding;
        let request = Request { program: &owner.program, target: &owner.library.target, sizes, arguments, aliasing };
        match owner.is_step {
            true => self.shelf.load(&mut self.executor, request, &owner.library, &mut self.drafts),
            false => self.executor.load(request, &owner.library, |plan| plan::plan(request, plan, &mut self.drafts)),
        }
    }
}
