//! Proves that writes land on the elements of an output, and together on all of them.
//!
//! Each write is turned from offsets and strides back into a box of indices. Boxes that meet face to face are joined,
//! and the output is covered when one of them is the whole.

use std::ops::Range;

use smallvec::SmallVec;

use crate::base::tensor::{Layout, MAX_AXES};

/// Evenly spaced elements, in a form that does not depend on the order or the direction in which they are walked.
#[derive(PartialEq, Default)]
pub(super) struct Lattice {
    /// In bytes, like the strides.
    lowest: isize,
    /// As stride and count, by rising stride.
    axes: SmallVec<[(usize, usize); 4]>,
}

impl Lattice {
    /// The elements must have been found to lie inside a buffer, so nothing here overflows.
    pub fn new(offset: isize, axes: impl Iterator<Item = (usize, isize)>) -> Self {
        let mut lattice = Lattice { lowest: offset, axes: SmallVec::new() };
        for (count, stride) in axes.filter(|&(count, _)| count > 1) {
            lattice.lowest += stride.min(0) * (count as isize - 1);
            lattice.axes.push((stride.unsigned_abs(), count));
        }
        lattice.axes.sort_unstable();
        lattice
    }

    pub fn of_layout(offset: isize, layout: &Layout, size: usize) -> Self {
        Lattice::new(offset, layout.axes().map(|(count, stride)| (count, stride.wrapping_mul(size as isize))))
    }

    /// The same elements with as few axes as can be.
    pub fn merged(mut self) -> Self {
        self.axes.dedup_by(|outer, inner| {
            // Stretches may overlap, as a product's vectors do.
            let steps = outer.0.checked_div(inner.0).filter(|steps| steps * inner.0 == outer.0 && *steps <= inner.1);
            inner.1 += steps.map_or(0, |steps| steps * (outer.1 - 1));
            steps.is_some()
        });
        self
    }

    /// The indices along this lattice's axes that `part` takes, if it is a box of them.
    fn locate(&self, part: Lattice) -> Option<IndexBox> {
        let mut found = IndexBox::default();
        let mut offset = usize::try_from(part.lowest - self.lowest).ok()?;
        for (range, &(stride, _)) in found.iter_mut().zip(&self.axes).rev() {
            let start = offset.checked_div(stride)?;
            (*range, offset) = (start..start + 1, offset - start * stride);
        }
        for (mut stride, mut count) in part.merged().axes {
            while count > 1 {
                let axis = self.axes.iter().position(|own| own.0 == stride).filter(|&axis| found[axis].len() == 1)?;
                let taken = count.min(self.axes[axis].1);
                (count % taken == 0).then_some(())?;
                (found[axis].end, count, stride) = (found[axis].start + taken, count / taken, stride * taken);
            }
        }
        (offset == 0 && found.iter().zip(&self.axes).all(|(range, own)| range.end <= own.1)).then_some(found)
    }
}

type IndexBox = [Range<usize>; MAX_AXES];

#[derive(Default)]
pub(super) struct Coverage {
    elements: Lattice,
    /// The latest last.
    written: SmallVec<[IndexBox; 4]>,
    pub is_whole: bool,
}

impl Coverage {
    pub fn start(&mut self, elements: Lattice, is_empty: bool) {
        self.written.clear();
        (self.elements, self.is_whole) = (elements, is_empty);
    }

    /// Like [`Coverage::add`], for a write that only changes what another has written.
    pub fn holds(&self, write: Lattice) -> Option<()> {
        self.elements.locate(write).map(drop)
    }

    /// Fails if the write is not a box of the output's elements.
    pub fn add(&mut self, write: Lattice) -> Option<()> {
        if write == self.elements {
            self.is_whole = true;
            return Some(());
        }
        let mut latest = self.elements.locate(write)?;
        while let Some(joined) = self.written.last().and_then(|earlier| join(earlier, &latest)) {
            self.written.pop();
            latest = joined;
        }
        self.is_whole |= latest.iter().zip(&self.elements.axes).all(|(range, own)| *range == (0..own.1));
        self.written.push(latest);
        Some(())
    }
}

fn join(a: &IndexBox, b: &IndexBox) -> Option<IndexBox> {
    let mut differing = (0..MAX_AXES).filter(|&axis| a[axis] != b[axis]);
    let axis = differing.next().filter(|_| differing.next().is_none())?;
    let mut joined = a.clone();
    joined[axis] = a[axis].start.min(b[axis].start)..a[axis].end.max(b[axis].end);
    (a[axis].end == b[axis].start || b[axis].end == a[axis].start).then_some(joined)
}
