//! Shapes and strides.

use super::DType;
use crate::base::error::{Result, bail};

/// The highest rank of a parameter or of any value in a kernel's text.
pub(crate) const MAX_RANK: usize = 8;
/// One more, for the axis that a matrix product adds when it is written as a sum.
pub(crate) const MAX_AXES: usize = MAX_RANK + 1;

/// A shape, with strides in elements. The product of its non-zero sizes, in bytes, fits an `isize`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Layout {
    rank: usize,
    shape: [usize; MAX_AXES],
    strides: [isize; MAX_AXES],
}

impl Layout {
    /// The layout that `shape` and `strides` were borrowed from.
    pub fn from_parts(shape: &[usize], strides: &[isize]) -> Self {
        let mut layout = Layout::default();
        layout.set(shape, strides);
        layout
    }

    /// Becomes the layout that `shape` and `strides` were borrowed from.
    #[inline]
    pub fn set(&mut self, shape: &[usize], strides: &[isize]) {
        self.rank = shape.len();
        for (own, other) in self.shape.iter_mut().zip(&mut self.strides).zip(shape.iter().zip(strides)) {
            (*own.0, *own.1) = (*other.0, *other.1);
        }
    }

    /// Like an assignment, but it copies only the axes that there are.
    #[inline]
    pub fn copy(&mut self, other: &Layout) {
        self.set(other.shape(), other.strides());
    }

    #[inline]
    pub fn clear(&mut self) {
        self.rank = 0;
    }

    /// Adds a last axis. Only a layout that some tensor has may be kept.
    #[inline]
    pub fn push(&mut self, size: usize, stride: isize) {
        (self.shape[self.rank], self.strides[self.rank]) = (size, stride);
        self.rank += 1;
    }

    /// Changes the size of the first axis, and gives the old one. Only a layout that some tensor has may be kept.
    #[inline]
    pub fn replace_length(&mut self, length: usize) -> usize {
        std::mem::replace(&mut self.shape[0], length)
    }

    #[inline]
    pub fn is(&self, shape: &[usize], strides: &[isize]) -> bool {
        let mut axes = self.shape.iter().zip(&self.strides).zip(shape.iter().zip(strides));
        self.rank == shape.len() && axes.all(|(own, other)| own == other)
    }

    /// The layout of a slice.
    #[inline]
    pub fn vector(len: usize) -> Self {
        Layout { rank: 1, shape: [len; MAX_AXES], strides: [1; MAX_AXES] }
    }

    /// Row-major order with no gaps.
    #[inline]
    pub fn dense(dtype: DType, shape: &[usize]) -> Result<Self> {
        let mut layout = Layout::default();
        layout.set_dense(dtype, shape)?;
        Ok(layout)
    }

    #[inline]
    pub fn strided(dtype: DType, shape: &[usize], strides: &[isize]) -> Result<Self> {
        let mut layout = Layout::default();
        layout.set_strided(dtype, shape, strides)?;
        Ok(layout)
    }

    /// This and the next spare a copy. After an error the layout must not be used.
    #[inline]
    fn set_dense(&mut self, dtype: DType, shape: &[usize]) -> Result<()> {
        if shape.len() > MAX_AXES {
            bail!(Limit, "a tensor has rank {}, but the limit is {MAX_RANK}", shape.len());
        }
        self.rank = shape.len();
        let mut count = 1usize;
        for (axis, &size) in shape.iter().enumerate().rev() {
            (self.shape[axis], self.strides[axis]) = (size, count as isize);
            count = count.saturating_mul(size.max(1));
        }
        if count.saturating_mul(dtype.size()) > isize::MAX as usize {
            bail!(Limit, "the size of a tensor of shape {shape:?} overflows");
        }
        Ok(())
    }

    #[inline]
    pub fn set_strided(&mut self, dtype: DType, shape: &[usize], strides: &[isize]) -> Result<()> {
        if shape.len() != strides.len() {
            bail!(Argument, "shape {shape:?} needs {} strides, but got {strides:?}", shape.len());
        }
        self.set_dense(dtype, shape)?;
        // The stride of an axis that is never stepped along may be anything, so keep it out of later arithmetic.
        if !shape.contains(&0) {
            for axis in (0..shape.len()).filter(|&axis| shape[axis] > 1) {
                self.strides[axis] = strides[axis];
            }
        }
        let reach = self.axes().map(|(size, stride)| size.saturating_sub(1).saturating_mul(stride.unsigned_abs()));
        if reach.fold(1, usize::saturating_add).saturating_mul(dtype.size()) > isize::MAX as usize {
            bail!(Limit, "strides {strides:?} overflow with shape {shape:?}");
        }
        Ok(())
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.rank]
    }

    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides[..self.rank]
    }

    /// Each axis as its size and stride.
    #[inline]
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + '_ {
        self.shape().iter().copied().zip(self.strides().iter().copied())
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.shape().iter().product()
    }

    #[inline]
    pub fn is_dense(&self) -> bool {
        self.dense_count().is_some() || self.count() == 0
    }

    /// The number of elements, if the strides are those of row-major order.
    #[inline]
    pub fn dense_count(&self) -> Option<usize> {
        self.axes()
            .rev()
            .try_fold(1, |count, (size, stride)| (size == 1 || stride == count as isize).then(|| count * size))
    }

    /// The offset of the lowest element and one past the highest. Empty for an empty tensor.
    pub fn reach(&self) -> std::ops::Range<isize> {
        if self.count() == 0 {
            return 0..0;
        }
        self.axes().fold(0..1, |reach, (size, stride)| {
            let last = (size as isize - 1) * stride;
            reach.start + last.min(0)..reach.end + last.max(0)
        })
    }

    /// Whether two indices might name one element: some stride does not clear the smaller ones.
    pub fn may_overlap_itself(&self) -> bool {
        let mut axes = [(0, 1); MAX_AXES];
        for (slot, (size, stride)) in axes.iter_mut().zip(self.axes()) {
            *slot = (stride.unsigned_abs(), size);
        }
        axes.sort_unstable();
        let mut covered = 0;
        let mut stepped = axes.iter().filter(|(_, size)| *size > 1);
        self.count() > 0
            && stepped.any(|&(stride, size)| {
                let overlaps = stride <= covered;
                covered += stride * (size - 1);
                overlaps
            })
    }

    /// That of the parts of complex elements, along a new last axis of 2.
    pub fn split_complex(&self) -> Self {
        let mut parts = Layout::default();
        self.axes().take(MAX_RANK).for_each(|(size, stride)| parts.push(size, stride.wrapping_mul(2)));
        parts.push(2, 1);
        parts
    }

    /// The same elements in row-major order under another shape of equal count, if strides can express that.
    pub fn reshaped(&self, dtype: DType, shape: &[usize]) -> Option<Self> {
        let mut layout = Layout::dense(dtype, shape).ok()?;
        if self.is_dense() {
            return Some(layout);
        }
        let mut old = self.axes().rev().filter(|&(size, _)| size != 1);
        // The elements left in the evenly spaced run that is being divided up, and their spacing.
        let (mut left, mut step) = (1, 1);
        for axis in (0..shape.len()).rev().filter(|&axis| shape[axis] != 1) {
            while left % shape[axis] != 0 {
                let (size, stride) = old.next()?;
                if left == 1 {
                    step = stride;
                } else if Some(stride) != step.checked_mul(left as isize) {
                    return None;
                }
                left *= size;
            }
            layout.strides[axis] = step;
            (left, step) = (left / shape[axis], step.wrapping_mul(shape[axis] as isize));
        }
        Some(layout)
    }
}

impl PartialEq for Layout {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.is(other.shape(), other.strides())
    }
}

/// The place that an index names among `len` items, as Python counts it, if there is one.
#[inline]
pub(crate) fn place_among(index: i64, len: usize) -> Option<usize> {
    let place = if index < 0 { index.wrapping_add(len as i64) } else { index } as usize;
    (place < len).then_some(place)
}
