//! A program with its code, and the workspaces of the calls that run it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::bind::{Binding, Change};
use super::execute::{DefaultFloatMode, Executor, Shelf};
use super::library::Library;
use super::plan::{self, Aliasing, Argument, Drafts, Plan, Request};
use super::sizes::evaluate;
use super::{Sizes, bind_inputs, stopwatch};
use crate::backend::{Imports, Listing, Target};
use crate::base::arguments::{Input, Output};
use crate::base::error::Result;
use crate::base::tensor::Layout;
use crate::base::tensor::scratch::Block;
use crate::ir::graph::Graph;
use crate::passes::lower::Program;

/// Every named size of the call whose code is compiled up front: long enough for the widest vectors, with many divisors.
const TYPICAL_SIZE: i64 = 192;

pub(crate) struct Executable {
    pub program: Program,
    pub(super) library: Library,
    /// Whether it runs in a loop, whose index may change its sizes.
    is_step: bool,
    /// Enough for calls from one thread at a time, at the cost of one lock.
    first: Mutex<Workspace>,
    spare: Mutex<Vec<Workspace>>,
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
        self.plan_apart(graph, &target, &sizes, vec![])
    }

    /// The plan for a call with `arguments`, then row-major ones, of which none shares memory with another.
    fn plan_apart(&self, graph: &Graph, target: &Target, sizes: &[i64], mut arguments: Vec<Argument>) -> Result<Plan> {
        for buffer in &self.program.buffers[arguments.len()..graph.params.len() + graph.outputs.len()] {
            arguments.push(Argument { dtype: buffer.dtype, layout: evaluate(buffer.dtype, &buffer.shape, sizes)? });
        }
        let (aliasing, mut plan) = (&vec![Aliasing::None; graph.params.len()], Plan::default());
        let request = Request { program: &self.program, target, sizes, arguments: &arguments, aliasing };
        plan::plan(request, &mut plan, &mut Drafts::default())?;
        Ok(plan)
    }

    /// The plan for a call on `inputs` into new tensors, or without them for a typical call.
    fn plan_for(&self, graph: &Graph, inputs: Option<&[Input<'_>]>) -> Result<Plan> {
        let Some(inputs) = inputs else { return self.typical_plan(graph) };
        let mut sizes = Sizes::new();
        bind_inputs(graph, inputs, &[], &mut sizes)?;
        let argument = |input: &Input<'_>| {
            input
                .resolve(&[])
                .map(|found| Argument { dtype: found.dtype, layout: Layout::from_parts(found.shape, found.strides) })
        };
        self.plan_apart(graph, &self.library.target, &sizes, inputs.iter().map(argument).collect::<Result<_>>()?)
    }

    pub fn show_plan(&self, graph: &Graph, inputs: Option<&[Input<'_>]>) -> Result<String> {
        let outputs = (0..graph.outputs.len()).map(|output| format!("out{output}"));
        let names = Vec::from_iter(graph.params.iter().map(|param| param.name.clone()).chain(outputs));
        Ok(self.plan_for(graph, inputs)?.show(&names))
    }

    pub fn listing(&self, graph: &Graph, inputs: Option<&[Input<'_>]>) -> Result<Listing> {
        self.library.listing(&self.program.strips, &self.plan_for(graph, inputs)?)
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
