//! Runs a sequence: walks its loops, and gives each segment the windows that it has in this iteration.
//!
//! Nothing here trusts the sequence with memory. Each window is checked against its store, how the windows of a step
//! overlap is found from their addresses, and a segment then runs a plan that was proved for just those layouts.

mod stores;
mod transfer;
mod window;

use std::sync::{Mutex, PoisonError};

use self::stores::Stores;
use self::transfer::Running;
use super::bind::{check_disjoint, may_overlap};
use super::execute::DefaultFloatMode;
use super::plan::Drafts;
use super::{Executable, Input, Output, Sizes, bind_inputs, check_outputs};
use crate::error::Result;
use crate::graph::{Graph, Poll};
use crate::sequence::{Repeat, Sequence, Step};
use crate::tensor::scratch::Block;
use crate::tensor::{RawView, Tensor};
use crate::threads::on_hosts_stack;

/// About a tenth of a millisecond, in elements.
const WORK_BETWEEN_POLLS: usize = 1 << 18;
const WORK_OF_A_STEP: usize = 128;

/// A segment's graph and code.
pub(crate) type Segment<'a> = (&'a Graph, &'a Executable);

pub(crate) struct Sequencer {
    pub sequence: Sequence,
    /// One for each call that has run at once.
    idle: Mutex<Vec<Workspace>>,
}

/// All that one call needs, kept for the next.
#[derive(Default)]
struct Workspace {
    sizes: Sizes,
    stores: Stores,
    /// For each transfer.
    running: Vec<Running>,
    drafts: Drafts,
    /// For whichever segment is running.
    scratch: Block,
    spans: Vec<(std::ops::Range<usize>, usize)>,
}

/// One call.
struct Run<'a> {
    sequence: &'a Sequence,
    segments: &'a dyn Fn(usize) -> Result<Segment<'a>>,
    workspace: &'a mut Workspace,
    threads: Option<usize>,
    poll: Option<Poll>,
    work: usize,
}

impl Sequencer {
    pub fn new(sequence: Sequence) -> Self {
        Sequencer { sequence, idle: Mutex::default() }
    }

    /// `graph` is the one that the sequence was made from.
    pub fn call<'a>(
        &self,
        (graph, segments): (&Graph, &dyn Fn(usize) -> Result<Segment<'a>>),
        inputs: &[Input<'_>],
        outputs: &mut [Output<'_>],
        (threads, poll): (Option<usize>, Option<Poll>),
    ) -> Result<()> {
        let _mode = DefaultFloatMode::enter();
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let mut workspace = idle().pop().unwrap_or_default();
        let segments = &|segment| segments(segment);
        let mut run = Run { sequence: &self.sequence, segments, workspace: &mut workspace, threads, poll, work: 0 };
        let outcome = run.call(graph, inputs, outputs);
        workspace.scratch.release();
        workspace.stores.release();
        workspace.running.iter_mut().for_each(Running::release);
        idle().push(workspace);
        outcome.map_err(|error| graph.locate(error))
    }
}

impl Run<'_> {
    fn call(&mut self, graph: &Graph, inputs: &[Input<'_>], outputs: &[Output<'_>]) -> Result<()> {
        let Workspace { sizes, stores, running, spans, .. } = &mut *self.workspace;
        bind_inputs(graph, inputs, outputs, sizes)?;
        check_outputs(graph, outputs, sizes)?;
        check_disjoint(outputs, spans)?;
        let mut is_changed = stores.start(self.sequence, inputs.len() + outputs.len());
        for (place, input) in inputs.iter().enumerate() {
            is_changed |= stores.set_argument(place, *input.view(outputs)?.raw());
        }
        // An output is written long before the last input is read, so one that overlaps an input waits elsewhere.
        let mut stand_ins = Vec::new();
        for (place, output) in outputs.iter().map(Output::raw).enumerate() {
            let updated = graph.updated.get(place).map(|&param| (param, stores.argument(param)));
            let itself = updated.filter(|(_, old)| old.data == output.data && old.layout == output.layout);
            let meets = |param| itself.is_none_or(|own| own.0 != param) && may_overlap(&stores.argument(param), output);
            let mut view = *output;
            if (0..inputs.len()).any(meets) {
                let stand_in = Tensor::zeros(output.dtype, output.layout.shape())?;
                view = *stand_in.raw();
                stand_ins.push((stand_in, output));
            }
            if let Some((_, old)) = updated.filter(|(_, old)| old.data != view.data && has_type_of(old, &view)) {
                // SAFETY: the two have one type, and were just found or made to be apart.
                unsafe { view.copy_from(&old) };
            }
            is_changed |= stores.set_argument(inputs.len() + place, view);
        }
        running.resize_with(self.sequence.transfers.len(), Running::default);
        if is_changed {
            running.iter_mut().for_each(Running::forget_layouts);
        }
        self.steps(&self.sequence.steps)?;
        // SAFETY: each stand-in is memory of its own, of its output's type.
        stand_ins.iter().for_each(|(stand_in, output)| unsafe { output.copy_from(stand_in.raw()) });
        Ok(())
    }

    fn steps(&mut self, steps: &[Step]) -> Result<()> {
        for step in steps {
            match step {
                Step::Transfer(transfer) => self.transfer(*transfer)?,
                Step::Loop(repeat) => self.repeat(repeat)?,
            }
        }
        Ok(())
    }

    fn repeat(&mut self, Repeat { iterations, at_ends, in_each, entry, body }: &Repeat) -> Result<()> {
        let values = iterations.values(&self.workspace.sizes)?;
        for end in [values.clone().next(), values.clone().next_back()].into_iter().flatten() {
            self.workspace.sizes[iterations.index] = end;
            at_ends.apply(&mut self.workspace.sizes)?;
        }
        let mut entry = &entry[..];
        for value in values {
            self.workspace.sizes[iterations.index] = value;
            in_each.apply(&mut self.workspace.sizes)?;
            if !entry.is_empty() {
                self.steps(std::mem::take(&mut entry))?;
            }
            self.steps(body)?;
            self.work = self.work.saturating_add(WORK_OF_A_STEP);
            if self.work > WORK_BETWEEN_POLLS {
                self.work = 0;
                self.poll.map_or(Ok(()), on_hosts_stack)?;
            }
        }
        Ok(())
    }
}

fn has_type_of(a: &RawView, b: &RawView) -> bool {
    (a.dtype, a.layout.shape()) == (b.dtype, b.layout.shape())
}
