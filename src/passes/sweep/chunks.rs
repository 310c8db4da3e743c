//! Gives a sweep its operands as slices, a chunk at a time.

use std::ops::Range;

use smallvec::SmallVec;

use crate::base::arguments::{Input, Output};
use crate::base::error::Result;
use crate::base::tensor::{DType, MAX_AXES, Tensor, TensorView, scratch};
use crate::base::threads;

/// A kernel from the leaves to the operands that are computed.
pub(crate) type Producer = dyn Fn(&[Input<'_>], &mut [Output<'_>]) -> Result<()> + Send + Sync;

/// The elements of a chunk: enough to hide the call of the producer, and few enough for the second-level cache.
pub(super) const CHUNK: usize = 8192;

type PerAxis = SmallVec<[usize; MAX_AXES]>;

#[derive(Clone, Copy)]
pub(super) enum Operand {
    Leaf(usize),
    /// The producer's next output.
    Computed(DType),
}

/// Where the operands of a sweep come from. They have one shape, to which the leaves broadcast.
pub(super) struct Operands {
    pub list: Vec<Operand>,
    pub producer: Option<Box<Producer>>,
    /// Roughly the producer's vector instructions for one element.
    pub cost: usize,
}

impl Operands {
    pub fn over<'a>(&'a self, leaves: &'a [TensorView<'a>]) -> Space<'a> {
        let mut shape = PerAxis::from_elem(1, leaves.iter().map(|leaf| leaf.shape().len()).max().unwrap_or(0));
        for leaf in leaves {
            let sizes = shape.iter_mut().rev().zip(leaf.shape().iter().rev());
            sizes.filter(|(_, own)| **own != 1).for_each(|(size, own)| *size = *own);
        }
        Space { operands: self, leaves, shape }
    }
}

/// The operands of one call.
pub(super) struct Space<'a> {
    operands: &'a Operands,
    leaves: &'a [TensorView<'a>],
    shape: PerAxis,
}

impl<'a> Space<'a> {
    /// The elements of the axes before `axis`, of that axis, and of those after it.
    pub fn around(&self, axis: usize) -> [usize; 3] {
        [self.shape[..axis].iter().product(), self.shape[axis], self.shape[axis + 1..].iter().product()]
    }

    /// The threads that the sweep is worth.
    pub fn threads(&self) -> usize {
        threads::worth(self.shape.iter().product::<usize>().saturating_mul(8 + self.operands.cost) / 8)
    }

    /// The space must not be empty.
    pub fn chunks(&'a self, most: usize) -> Chunks<'a> {
        let (mut split, mut inner) = (self.shape.len() - 1, 1);
        while split > 0 && inner * self.shape[split] <= most {
            (split, inner) = (split - 1, inner * self.shape[split]);
        }
        let step = (most / inner).min(self.shape[split]);
        Chunks { space: self, split, inner, step, across: self.shape[split].div_ceil(step) }
    }
}

/// A space, cut into boxes that follow each other in row-major order. Each is `step` indices along the axis `split`, by
/// the whole of each later axis.
pub(super) struct Chunks<'a> {
    space: &'a Space<'a>,
    split: usize,
    inner: usize,
    step: usize,
    /// How many there are along `split`.
    across: usize,
}

impl Chunks<'_> {
    /// The place of a chunk's first element.
    pub fn start(&self, chunk: usize) -> usize {
        (chunk / self.across * self.space.shape[self.split] + chunk % self.across * self.step) * self.inner
    }

    /// About `count` ranges that together are all the chunks, and that cut only the first `axes` axes.
    pub fn parts(&self, count: usize, axes: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let along = |axes: Range<usize>| self.across * self.space.shape[axes].iter().product::<usize>();
        let (all, grain) = (along(0..self.split), if axes > self.split { 1 } else { along(axes..self.split) });
        let length = (all / grain).div_ceil(count) * grain;
        (0..all).step_by(length).map(move |start| start..all.min(start + length))
    }

    /// Calls `visit` with the place of each of these chunks, and its elements of each operand, dense.
    pub fn visit(
        &self,
        chunks: impl Iterator<Item = usize>,
        visit: &mut dyn FnMut(usize, &[TensorView<'_>]) -> Result<()>,
    ) -> Result<()> {
        let Space { operands, leaves, shape: whole } = self.space;
        let mut buffers = SmallVec::<[Option<Tensor>; 2]>::new();
        for operand in &operands.list {
            let dtype = match *operand {
                Operand::Leaf(leaf) => Some(leaves[leaf].dtype()).filter(|_| !leaves[leaf].raw().layout.is_dense()),
                Operand::Computed(dtype) => Some(dtype),
            };
            buffers
                .push(dtype.map(|dtype| scratch::take_vector(dtype, self.step * self.inner..=usize::MAX)).transpose()?);
        }
        // Of the chunks so far. An operand that repeats one value is still in its buffer up to there.
        let mut longest = 0;
        for chunk in chunks {
            let (origin, shape) = self.locate(chunk);
            let count = shape.iter().product();
            let mut parts = SmallVec::<[TensorView<'_>; 4]>::new();
            for leaf in *leaves {
                let (first, mut sizes, mut offset) =
                    (whole.len() - leaf.shape().len(), PerAxis::from_slice(leaf.shape()), 0);
                for (axis, size) in sizes.iter_mut().enumerate().filter(|(_, size)| **size != 1) {
                    (*size, offset) =
                        (shape[first + axis], offset + origin[first + axis] as isize * leaf.strides()[axis]);
                }
                parts.push(leaf.remapped(offset, &sizes, leaf.strides())?);
            }
            let mut outputs = SmallVec::<[Output<'_>; 2]>::new();
            for (operand, buffer) in operands.list.iter().zip(&mut buffers) {
                let Some(buffer) = buffer else { continue };
                match *operand {
                    Operand::Computed(_) => outputs.push(buffer.front_mut(&shape)?.into()),
                    Operand::Leaf(leaf) if count <= longest && leaves[leaf].strides().iter().all(|&by| by == 0) => {}
                    Operand::Leaf(leaf) => buffer.front_mut(&shape)?.assign(parts[leaf])?,
                }
            }
            if let Some(producer) = &operands.producer {
                producer(&SmallVec::<[_; 4]>::from_iter(parts.iter().copied().map(Input::from)), &mut outputs)?;
            }
            drop(outputs);
            longest = longest.max(count);
            let mut runs = SmallVec::<[TensorView<'_>; 2]>::new();
            for (operand, buffer) in operands.list.iter().zip(&buffers) {
                runs.extend(match (operand, buffer) {
                    (_, Some(buffer)) => Some(buffer.view().remapped(0, &[count], &[1])?),
                    (&Operand::Leaf(leaf), None) => Some(parts[leaf]),
                    _ => None,
                });
            }
            visit(self.start(chunk), &runs)?;
        }
        buffers.into_iter().flatten().for_each(scratch::give);
        Ok(())
    }

    /// A chunk's first indices, and its shape.
    fn locate(&self, chunk: usize) -> (PerAxis, PerAxis) {
        let (mut origin, mut shape) = (PerAxis::from_elem(0, self.space.shape.len()), self.space.shape.clone());
        origin[self.split] = chunk % self.across * self.step;
        shape[self.split] = self.step.min(shape[self.split] - origin[self.split]);
        let mut outer = chunk / self.across;
        for axis in (0..self.split).rev() {
            (origin[axis], outer, shape[axis]) = (outer % shape[axis], outer / shape[axis], 1);
        }
        (origin, shape)
    }
}

/// How many parts to cut the work into, so that threads which start late still finish together.
pub(super) fn parts_for(threads: usize) -> usize {
    if threads == 1 { 1 } else { 4 * threads }
}
