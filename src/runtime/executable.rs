//! A program with its code, and the workspaces of the calls that run it.

use std::ops::Range;
use std::sync::{Mutex, PoisonError, TryLockError};

use super::arguments::Found;
use super::execute::Resources;
use super::memory::Address;
use super::plan::{Aliasing, Plan};
use super::{Code, Input, Output, Sizes, bind_inputs, check_outputs, overlap};
use crate::error::Result;
use crate::graph::Graph;
use crate::lower::Program;
use crate::tensor::RawView;

pub(crate) struct Executable {
    pub program: Program,
    pub code: Code,
    /// Enough for calls from one thread at a time, at the cost of one lock.
    first: Mutex<Workspace>,
    spare: Mutex<Vec<Workspace>>,
}

/// A view, and the bytes that it reaches from its address.
type Argument = (RawView, Range<isize>);

/// All that one call needs, kept for the next: if that has the same shapes, it only puts in its addresses.
#[derive(Default)]
struct Workspace {
    /// The inputs, then the outputs.
    arguments: Vec<Argument>,
    is_bound: bool,
    sizes: Sizes,
    spans: Vec<(Range<usize>, usize)>,
    aliasing: Vec<Aliasing>,
    is_planned: bool,
    plan: Plan,
    resources: Resources,
}

impl Executable {
    pub fn new(program: Program, code: Code) -> Self {
        Executable { program, code, first: Mutex::default(), spare: Mutex::default() }
    }

    pub fn call(
        &self,
        graph: &Graph,
        inputs: &[Input<'_>],
        outputs: &mut [Output<'_>],
        threads: Option<usize>,
    ) -> Result<()> {
        match self.first.try_lock() {
            Ok(mut workspace) => workspace.call(self, graph, inputs, outputs, threads),
            Err(TryLockError::WouldBlock | TryLockError::Poisoned(_)) => {
                let spare = || self.spare.lock().unwrap_or_else(PoisonError::into_inner);
                let mut workspace = spare().pop().unwrap_or_default();
                let outcome = workspace.call(self, graph, inputs, outputs, threads);
                spare().push(workspace);
                outcome
            }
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
        if !self.take_addresses(graph, inputs, outputs)? {
            self.bind(graph, inputs, outputs)?;
        }
        if outputs.len() > 1 {
            overlap::check_disjoint(outputs, &mut self.spans)?;
        }
        self.find_aliases(&owner.program);
        if !self.is_planned {
            self.replan(owner)?;
        }
        for (address, (view, _)) in self.resources.addresses.iter_mut().zip(&self.arguments) {
            *address = Address(view.data);
        }
        // SAFETY: the plan was made for exactly these layouts and overlaps, and the arguments borrow their memory.
        unsafe { self.resources.execute(&self.plan, graph, threads) }
    }

    #[cold]
    #[inline(never)]
    fn replan(&mut self, owner: &Executable) -> Result<()> {
        let arguments = self.arguments.iter().map(|(view, _)| view);
        self.plan.make(&owner.program, &owner.code, &self.sizes, arguments, &self.aliasing)?;
        self.resources.allocate(&self.plan)?;
        self.is_planned = true;
        Ok(())
    }

    /// Takes the arguments' addresses, if all else about them is as it was in the last call.
    fn take_addresses(&mut self, graph: &Graph, inputs: &[Input<'_>], outputs: &[Output<'_>]) -> Result<bool> {
        if !self.is_bound || inputs.len() != graph.params.len() || outputs.len() != graph.outputs.len() {
            return Ok(false);
        }
        let (known_inputs, known_outputs) = self.arguments.split_at_mut(inputs.len());
        for ((known, _), input) in known_inputs.iter_mut().zip(inputs) {
            if !take(known, input.resolve(outputs)?) {
                return Ok(false);
            }
        }
        Ok(known_outputs
            .iter_mut()
            .zip(outputs.iter().map(Output::raw))
            .all(|((known, _), raw)| take(known, raw.into())))
    }

    #[cold]
    #[inline(never)]
    fn bind(&mut self, graph: &Graph, inputs: &[Input<'_>], outputs: &[Output<'_>]) -> Result<()> {
        (self.is_bound, self.is_planned) = (false, false);
        bind_inputs(graph, inputs, outputs, &mut self.sizes)?;
        check_outputs(graph, outputs, &self.sizes)?;
        self.arguments.clear();
        for view in inputs
            .iter()
            .map(|input| Ok(*input.view(outputs)?.raw()))
            .chain(outputs.iter().map(|output| Ok(*output.raw())))
        {
            let view: RawView = view?;
            let (reach, size) = (view.layout.reach(), view.dtype.size() as isize);
            self.arguments.push((view, reach.start * size..reach.end * size));
        }
        self.aliasing.resize(inputs.len(), Aliasing::None);
        self.is_bound = true;
        Ok(())
    }

    fn find_aliases(&mut self, program: &Program) {
        let (inputs, outputs) = self.arguments.split_at(self.aliasing.len());
        for (index, (input, known)) in inputs.iter().zip(&mut self.aliasing).enumerate() {
            let is_close = outputs.iter().any(|output| ranges_meet(input, output));
            if is_close || !matches!(known, Aliasing::None) {
                let found = aliasing(program, &self.arguments, index, inputs.len(), *known);
                self.is_planned &= std::mem::replace(known, found) == found;
            }
        }
    }
}

/// How an input relates to the outputs, which start at `first_output`. `known` is how it did in the last call.
#[inline(never)]
fn aliasing(program: &Program, arguments: &[Argument], index: usize, first_output: usize, known: Aliasing) -> Aliasing {
    let (input, mut found) = (&arguments[index], Aliasing::None);
    for (buffer, output) in arguments.iter().enumerate().skip(first_output) {
        if ranges_meet(input, output) && overlap::may_overlap(&input.0, &output.0) {
            let is_same = input.0.data == output.0.data && input.0.layout == output.0.layout && input.1 == output.1;
            let is_safe = found == Aliasing::None
                && is_same
                && (known == Aliasing::InPlace(buffer) || program.can_overwrite(index, buffer));
            found = if is_safe { Aliasing::InPlace(buffer) } else { Aliasing::Copied };
        }
    }
    found
}

/// Takes an argument's address, and says whether all else about it is as it was.
#[inline(always)]
fn take(known: &mut RawView, found: Found<'_>) -> bool {
    known.data = found.data;
    known.dtype == found.dtype && known.layout.is(found.shape, found.strides)
}

#[inline]
fn ranges_meet((a, a_reach): &Argument, (b, b_reach): &Argument) -> bool {
    let distance = b.data.addr().wrapping_sub(a.data.addr()) as isize;
    distance.wrapping_add(b_reach.start) < a_reach.end && a_reach.start < distance.wrapping_add(b_reach.end)
}
