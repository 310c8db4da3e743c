//! The arguments of one call, kept for the next, so that what has not changed is not checked again.

use std::ops::Range;

use super::signature::size_in;
use super::{bind_inputs, check_outputs, overlap};
use crate::base::arguments::{Found, Input, Output};
use crate::base::error::Result;
use crate::base::tensor::Address;
use crate::base::tensor::RawView;
use crate::ir::graph::Graph;
use crate::passes::lower::{Program, Stretch};
use crate::runtime::plan::{Aliasing, Argument};
use crate::runtime::sizes::Sizes;

#[derive(Default)]
pub(in crate::runtime) struct Binding {
    /// The inputs, then the outputs.
    pub arguments: Vec<Argument>,
    pub addresses: Vec<Address>,
    pub sizes: Sizes,
    /// For each input.
    pub aliasing: Vec<Aliasing>,
    /// The bytes that each argument reaches from its address.
    reaches: Vec<Range<isize>>,
    /// The inputs whose elements are read. It does not matter what the others overlap.
    read: Vec<usize>,
    is_bound: bool,
    spans: Vec<(Range<usize>, usize)>,
}

/// How much a call differs from the last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::runtime) enum Change {
    Addresses,
    /// Also the length that the program's [`Stretch`] speaks of.
    Length,
    Other,
}

impl Binding {
    #[inline]
    pub fn bind(
        &mut self,
        graph: &Graph,
        program: &Program,
        inputs: &[Input<'_>],
        outputs: &[Output<'_>],
    ) -> Result<Change> {
        let is_alike = self.is_bound && inputs.len() == graph.params.len() && outputs.len() == graph.outputs.len();
        let keeps_value = |&(size, param): &(usize, usize)| size_in(&inputs[param], outputs) == Some(self.sizes[size]);
        let is_alike = is_alike && graph.size_params.iter().all(keeps_value);
        let change = match &program.stretch {
            _ if is_alike && self.take_addresses(inputs, outputs)? => Change::Addresses,
            Some(stretch) if is_alike && self.take_length(stretch, inputs, outputs)? => Change::Length,
            _ => {
                if self.arguments.is_empty() {
                    self.read = (0..graph.params.len()).filter(|&input| program.reads(input)).collect();
                }
                self.take_layouts(graph, inputs, outputs).map(|()| Change::Other)?
            }
        };
        if outputs.len() > 1 {
            overlap::check_disjoint(outputs, 0, &mut self.spans)?;
        }
        Ok(if self.find_aliasing(program) { Change::Other } else { change })
    }

    /// Says whether that of any input is new.
    #[inline]
    fn find_aliasing(&mut self, program: &Program) -> bool {
        let mut is_new = false;
        for at in 0..self.read.len() {
            let input = self.read[at];
            let is_close = (self.aliasing.len()..self.addresses.len()).any(|output| self.ranges_meet(input, output));
            is_new |= (is_close || self.aliasing[input] != Aliasing::None) && self.update_aliasing(program, input);
        }
        is_new
    }

    /// Takes the arguments' addresses, if all else about them is as it was in the last call.
    #[inline]
    fn take_addresses(&mut self, inputs: &[Input<'_>], outputs: &[Output<'_>]) -> Result<bool> {
        let mut known = self.arguments.iter().zip(&mut self.addresses);
        let mut take = |found: Found<'_>| {
            known.next().is_some_and(|(argument, address)| {
                *address = Address(found.data);
                argument.dtype == found.dtype && argument.layout.is(found.shape, found.strides)
            })
        };
        for input in inputs {
            if !take(input.resolve(outputs)?) {
                return Ok(false);
            }
        }
        Ok(outputs.iter().all(|output| take(output.raw().into())))
    }

    /// Takes the arguments, if they differ only as `stretch` allows, and those that do are dense.
    #[inline(never)]
    fn take_length(&mut self, stretch: &Stretch, inputs: &[Input<'_>], outputs: &[Output<'_>]) -> Result<bool> {
        let (mut old_length, mut length) = (None, None);
        self.is_bound = false;
        for (at, (argument, &follows)) in self.arguments.iter_mut().zip(&stretch.follows).enumerate() {
            let found = find(at, inputs, outputs)?;
            if follows {
                let own = found.shape.first().copied().unwrap_or(0);
                let old = argument.layout.replace_length(own);
                if own == 0 || (*old_length.get_or_insert(old), *length.get_or_insert(own)) != (old, own) {
                    return Ok(false);
                }
            }
            if argument.dtype != found.dtype || !argument.layout.is(found.shape, found.strides) {
                return Ok(false);
            }
            if follows {
                let Some(count) = argument.layout.dense_count() else { return Ok(false) };
                self.reaches[at] = 0..(count * found.dtype.size()) as isize;
            }
            self.addresses[at] = Address(found.data);
        }
        stretch.sizes.iter().for_each(|&named| self.sizes[named] = length.unwrap_or(0) as i64);
        self.is_bound = true;
        Ok(true)
    }

    #[inline(never)]
    fn take_layouts(&mut self, graph: &Graph, inputs: &[Input<'_>], outputs: &[Output<'_>]) -> Result<()> {
        self.is_bound = false;
        bind_inputs(graph, inputs, outputs, &mut self.sizes)?;
        check_outputs(graph, outputs, &self.sizes)?;
        let count = inputs.len() + outputs.len();
        self.arguments.resize_with(count, Argument::default);
        self.addresses.resize(count, Address::NULL);
        self.reaches.resize(count, 0..0);
        self.aliasing.resize(inputs.len(), Aliasing::None);
        for (at, argument) in self.arguments.iter_mut().enumerate() {
            let found = find(at, inputs, outputs)?;
            argument.dtype = found.dtype;
            argument.layout.set(found.shape, found.strides);
            (self.addresses[at], self.reaches[at]) = (Address(found.data), argument.bytes());
        }
        self.is_bound = true;
        Ok(())
    }

    #[inline]
    fn ranges_meet(&self, a: usize, b: usize) -> bool {
        let distance = self.addresses[b].0.addr().wrapping_sub(self.addresses[a].0.addr()) as isize;
        let (a, b) = (&self.reaches[a], &self.reaches[b]);
        distance.wrapping_add(b.start) < a.end && a.start < distance.wrapping_add(b.end)
    }

    /// Finds how an input relates to the outputs, and says whether that is news.
    #[inline(never)]
    fn update_aliasing(&mut self, program: &Program, input: usize) -> bool {
        let view = |at: usize| {
            let Argument { dtype, layout } = self.arguments[at];
            RawView { dtype, data: self.addresses[at].0, layout }
        };
        let (known, mut found) = (self.aliasing[input], Aliasing::None);
        for output in (self.aliasing.len()..self.arguments.len()).filter(|&output| self.ranges_meet(input, output)) {
            let is_same = self.addresses[input] == self.addresses[output]
                && self.arguments[input].layout == self.arguments[output].layout
                && self.reaches[input] == self.reaches[output];
            if is_same || overlap::may_overlap(&view(input), &view(output)) {
                let is_safe = found == Aliasing::None
                    && is_same
                    && (known == Aliasing::InPlace(output) || program.can_overwrite(input, output));
                found = if is_safe { Aliasing::InPlace(output) } else { Aliasing::Copied };
            }
        }
        std::mem::replace(&mut self.aliasing[input], found) != found
    }
}

/// One of the inputs and then the outputs.
#[inline(always)]
fn find<'a>(at: usize, inputs: &'a [Input<'_>], outputs: &'a [Output<'_>]) -> Result<Found<'a>> {
    match inputs.get(at) {
        Some(input) => input.resolve(outputs),
        None => Ok(outputs[at - inputs.len()].raw().into()),
    }
}
