//! One step: finds its windows, settles how they overlap, and computes or copies.

use super::stores::Stores;
use super::window::Frame;
use super::{Run, Workspace, has_type_of};
use crate::error::{Result, bail};
use crate::lower::Program;
use crate::runtime::address::Address;
use crate::runtime::bind::may_overlap;
use crate::runtime::execute::{Executor, Shelf};
use crate::runtime::plan::{Aliasing, Argument, Request};
use crate::sequence::{Action, Operand, Sequence, Transfer};
use crate::tensor::scratch::Block;
use crate::tensor::{DType, Layout, RawView};

/// What a transfer keeps from one run to the next. Its lists have the inputs first, and then the outputs.
#[derive(Default)]
pub(super) struct Running {
    /// The values of the sizes that the frames were fitted to.
    sizes: Vec<i64>,
    is_fitted: bool,
    frames: Vec<Frame>,
    windows: Vec<Argument>,
    /// What the plan is for: the windows, but for an output that is written to its detour first.
    arguments: Vec<Argument>,
    addresses: Vec<Address>,
    /// For each input: room for its value if it is a size.
    numbers: Vec<i64>,
    aliasing: Vec<Aliasing>,
    pairs: Vec<Pair>,
    /// For each output.
    detours: Vec<Detour>,
    has_detour: bool,
    is_settled: bool,
    is_planned: bool,
    executor: Executor,
    shelf: Shelf,
    work: usize,
}

/// An input and an output that are windows on one store.
struct Pair {
    input: usize,
    output: usize,
    /// In bytes, when `overlap` was last worked out.
    distance: Option<isize>,
    overlap: Overlap,
}

#[derive(Clone, Copy, PartialEq)]
enum Overlap {
    None,
    /// Element for element.
    Same,
    Other,
}

/// Where an output waits until the inputs that it overlaps have been read.
#[derive(Default)]
struct Detour {
    is_taken: bool,
    block: Block,
    target: Option<Address>,
}

impl Run<'_> {
    #[inline]
    pub(super) fn transfer(&mut self, place: usize) -> Result<()> {
        let Workspace { sizes, stores, running, drafts, scratch, .. } = &mut *self.workspace;
        let (transfer, running) = (&self.sequence.transfers[place], &mut running[place]);
        if !running.is_fitted || transfer.depends.iter().zip(&running.sizes).any(|(&named, &old)| sizes[named] != old) {
            running.fit(transfer, self.sequence, stores, sizes)?;
        }
        running.locate(transfer, stores, sizes)?;
        self.work = self.work.saturating_add(running.work);
        let segment =
            if let Action::Compute(segment) = transfer.action { Some((self.segments)(segment)?) } else { None };
        if !running.is_settled {
            running.settle(segment.map(|(_, executable)| &executable.program))?;
        }
        if running.has_detour {
            running.take_detours()?;
        }
        match (&transfer.action, segment) {
            (_, Some((graph, executable))) => {
                let Running { executor, shelf, arguments, aliasing, is_planned, .. } = running;
                if !*is_planned {
                    let (program, library) = (&executable.program, &executable.library);
                    let request = Request { program, target: &library.target, sizes, arguments, aliasing };
                    shelf.load(executor, request, library, drafts)?;
                    *is_planned = true;
                }
                // SAFETY: the plan was proved for these layouts and overlaps. Each address is that of a window that is
                // inside its store, of a detour or of a number; and `fit` has checked that the outputs may be written.
                unsafe { executor.run(&running.addresses, scratch, graph, self.threads) }?;
            }
            (Action::Measure(measure), _) => {
                let from = running.view(0);
                if from.dtype != DType::I64 || from.layout.count() != 1 {
                    bail!(Internal, "a size is measured from what is not one integer");
                }
                // SAFETY: this is one `i64`, inside its store.
                sizes[measure.size] = unsafe { from.data.cast::<i64>().read() };
                measure.checks.apply(sizes)?;
            }
            (Action::Move, _) if running.frames.iter().all(|frame| frame.argument.is_none()) => {
                stores.exchange(running.frames[0].store, running.frames[1].store);
            }
            _ => {
                let (from, to) = (running.view(0), running.view(1));
                if !has_type_of(&from, &to) {
                    bail!(Internal, "a copy changes its type");
                }
                // SAFETY: as for a segment. An output that overlaps the input has taken its detour.
                unsafe { to.copy_from(&from) };
            }
        }
        if running.has_detour {
            running.end_detours(stores);
        }
        Ok(())
    }
}

impl Running {
    pub fn forget_layouts(&mut self) {
        self.is_fitted = false;
        self.frames.iter_mut().for_each(|frame| frame.is_fitted = false);
    }

    pub fn release(&mut self) {
        self.detours.iter_mut().for_each(|detour| detour.block.release());
    }

    #[inline(never)]
    fn fit(&mut self, transfer: &Transfer, sequence: &Sequence, stores: &Stores, sizes: &[i64]) -> Result<()> {
        (self.is_fitted, self.is_settled, self.is_planned) = (false, false, false);
        let Transfer { inputs, outputs, depends, .. } = transfer;
        if self.frames.is_empty() {
            self.prepare(transfer, sequence)?;
        }
        let windows = inputs.iter().map(Operand::window).chain(outputs.iter().map(Some));
        for ((window, frame), argument) in windows.zip(&mut self.frames).zip(&mut self.windows) {
            if let Some(window) = window {
                frame.fit((window, argument), sequence, stores, sizes)?;
            }
        }
        let is_tangled = |layout: &Layout| !layout.is_dense() && layout.may_overlap_itself();
        if self.windows[inputs.len()..].iter().any(|output| is_tangled(&output.layout)) {
            bail!(Argument, "the elements of a view that is assigned to overlap each other");
        }
        self.pairs.iter_mut().for_each(|pair| pair.distance = None);
        self.sizes.clear();
        self.sizes.extend(depends.iter().map(|&named| sizes[named]));
        self.work = self.windows.iter().map(|window| window.layout.count()).fold(0, usize::saturating_add);
        self.is_fitted = true;
        Ok(())
    }

    /// Makes room, and checks what no size has a say in: outputs are apart, and none is an input of the call.
    #[cold]
    fn prepare(&mut self, Transfer { inputs, outputs, .. }: &Transfer, sequence: &Sequence) -> Result<()> {
        let memory = |store: usize| sequence.stores[store].argument.ok_or(store);
        let mut written = Vec::from_iter(outputs.iter().map(|output| memory(output.store)));
        written.sort_unstable();
        let is_input = |memory: &Result<usize, usize>| memory.is_ok_and(|argument| argument < sequence.inputs);
        if written.windows(2).any(|pair| pair[0] == pair[1]) || written.iter().any(is_input) {
            bail!(Internal, "the call was stopped, since a step would write where it may not");
        }
        for (input, read) in inputs.iter().enumerate().filter_map(|(at, input)| Some((at, input.window()?))) {
            let output = outputs.iter().position(|output| memory(output.store) == memory(read.store));
            let pair = |output| Pair { input, output: inputs.len() + output, distance: None, overlap: Overlap::None };
            self.pairs.extend(output.map(pair));
        }
        let count = inputs.len() + outputs.len();
        let windows = inputs.iter().map(Operand::window).chain(outputs.iter().map(Some));
        self.frames.extend(windows.map(|window| window.map_or_else(Frame::default, |own| Frame::new(own, sequence))));
        self.windows.resize(count, Argument { dtype: DType::I64, layout: Layout::default() });
        self.addresses.resize(count, Address::NULL);
        self.numbers.resize(inputs.len(), 0);
        self.aliasing.resize(inputs.len(), Aliasing::None);
        self.detours.resize_with(outputs.len(), Detour::default);
        Ok(())
    }

    /// Finds the addresses, and notes whether any overlap is new.
    #[inline]
    fn locate(&mut self, transfer: &Transfer, stores: &mut Stores, sizes: &[i64]) -> Result<()> {
        for (at, (frame, address)) in self.frames.iter().zip(&mut self.addresses).enumerate() {
            *address = Address(match transfer.inputs.get(at) {
                Some(Operand::Size(size)) => {
                    self.numbers[at] = size.eval(sizes)?;
                    self.numbers.as_mut_ptr().wrapping_add(at).cast()
                }
                _ => frame.address(stores, sizes)?,
            });
        }
        for Pair { input, output, distance, overlap } in &mut self.pairs {
            let found = self.addresses[*output].0.addr().wrapping_sub(self.addresses[*input].0.addr()) as isize;
            if distance.replace(found) == Some(found) {
                continue;
            }
            let (read, written) = (&self.frames[*input].reach, &self.frames[*output].reach);
            let view = |at: usize| raw(&self.windows[at], self.addresses[at]);
            let now = match found {
                _ if found + written.start >= read.end || read.start >= found + written.end => Overlap::None,
                0 if self.windows[*input].layout == self.windows[*output].layout => Overlap::Same,
                _ if may_overlap(&view(*input), &view(*output)) => Overlap::Other,
                _ => Overlap::None,
            };
            self.is_settled &= std::mem::replace(overlap, now) == now;
        }
        Ok(())
    }

    /// For each output that overlaps inputs, chooses between writing in place, copying those, and a detour.
    #[inline(never)]
    fn settle(&mut self, program: Option<&Program>) -> Result<()> {
        self.is_planned = false;
        Argument::copy_all(&mut self.arguments, &self.windows);
        self.aliasing.fill(Aliasing::None);
        let inputs = self.aliasing.len();
        for (output, detour) in (inputs..).zip(&mut self.detours) {
            let pairs = || self.pairs.iter().filter(|pair| pair.output == output && pair.overlap != Overlap::None);
            let mut copied = 0;
            for &Pair { input, overlap, .. } in pairs() {
                let is_safe = overlap == Overlap::Same && program.is_some_and(|own| own.can_overwrite(input, output));
                self.aliasing[input] = if is_safe { Aliasing::InPlace(output) } else { Aliasing::Copied };
                copied = if is_safe { copied } else { self.windows[input].layout.count().saturating_add(copied) };
            }
            let (Argument { dtype, layout }, frame) = (&self.windows[output], &self.frames[output]);
            let is_free = program.is_none() || (frame.is_whole && frame.argument.is_none());
            detour.is_taken = copied > 0 && (is_free || copied >= layout.count());
            if detour.is_taken {
                pairs().for_each(|pair| self.aliasing[pair.input] = Aliasing::None);
                self.arguments[output].layout.set_dense(*dtype, layout.shape())?;
            }
        }
        (self.has_detour, self.is_settled) = (self.detours.iter().any(|detour| detour.is_taken), true);
        Ok(())
    }

    fn take_detours(&mut self) -> Result<()> {
        for (output, detour) in (self.aliasing.len()..).zip(&mut self.detours).filter(|(_, detour)| detour.is_taken) {
            let Argument { dtype, layout } = &self.arguments[output];
            let address = Address(detour.block.reserve(layout.count() * dtype.size())?);
            detour.target = Some(std::mem::replace(&mut self.addresses[output], address));
        }
        Ok(())
    }

    fn end_detours(&mut self, stores: &mut Stores) {
        for (output, detour) in (self.aliasing.len()..).zip(&mut self.detours).filter(|(_, detour)| detour.is_taken) {
            match (&self.frames[output], detour.target.take()) {
                (Frame { is_whole: true, argument: None, store, .. }, _) => {
                    std::mem::swap(stores.block(*store), &mut detour.block);
                }
                // SAFETY: the detour is memory of its own, which the step has filled, and has the window's type.
                (_, Some(target)) => unsafe {
                    raw(&self.windows[output], target).copy_from(&raw(&self.arguments[output], self.addresses[output]));
                },
                (_, None) => {}
            }
        }
    }

    fn view(&self, at: usize) -> RawView {
        raw(&self.arguments[at], self.addresses[at])
    }
}

fn raw(&Argument { dtype, layout }: &Argument, address: Address) -> RawView {
    RawView { dtype, data: address.0, layout }
}
