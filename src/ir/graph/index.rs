//! Affine index maps: how a view, or a loop, reaches the elements of a tensor.

use smallvec::SmallVec;

use super::{Axes, Size};

/// `offset + step * index[axis] + ...`, over the axes of whatever is indexing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Affine {
    pub offset: Size,
    /// Axis and step, by rising axis; no step is the constant 0.
    pub terms: SmallVec<[(usize, Size); 1]>,
}

impl Affine {
    pub fn fixed(offset: Size) -> Self {
        Affine { offset, terms: SmallVec::new() }
    }

    /// The index along `axis` itself.
    pub fn axis(axis: usize) -> Self {
        Affine::fixed(Size::ZERO).plus(axis, Size::ONE)
    }

    /// The flat index over some axes of `shape`.
    pub fn row_major(shape: &[Size], axes: impl DoubleEndedIterator<Item = usize>) -> Affine {
        let start = (Affine::fixed(Size::ZERO), Size::ONE);
        axes.rev().fold(start, |(index, step), axis| (index.plus(axis, step.clone()), &step * &shape[axis])).0
    }

    /// Adds `step * index[axis]`.
    pub fn plus(mut self, axis: usize, step: Size) -> Self {
        match self.terms.binary_search_by_key(&axis, |term| term.0) {
            Ok(at) => self.terms[at].1 = &self.terms[at].1 + &step,
            Err(at) => self.terms.insert(at, (axis, step)),
        }
        self.terms.retain(|term| term.1 != Size::ZERO);
        self
    }

    /// The axis, if this is nothing but its index.
    pub fn plain_axis(&self) -> Option<usize> {
        match &self.terms[..] {
            [(axis, step)] if *step == Size::ONE && self.offset == Size::ZERO => Some(*axis),
            _ => None,
        }
    }
}

/// One [`Affine`] for each axis of the tensor that is read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct IndexMap(pub Vec<Affine>);

impl IndexMap {
    /// Reads a tensor of `shape` from a space of that shape.
    pub fn identity(shape: &[Size]) -> Self {
        IndexMap::broadcast(shape, shape.len())
    }

    /// Reads a tensor of `shape` from a space of `rank` axes, whose last ones it lines up with.
    pub fn broadcast(shape: &[Size], rank: usize) -> Self {
        let along = |(axis, size): (usize, &Size)| match *size == Size::ONE {
            true => Affine::fixed(Size::ZERO),
            false => Affine::axis(rank - shape.len() + axis),
        };
        IndexMap(shape.iter().enumerate().map(along).collect())
    }

    /// The map from `outer`'s space, given that `outer` indexes the space that this map starts from.
    pub fn after(&self, outer: &IndexMap) -> Self {
        let substitute = |affine: &Affine| {
            let mut result = Affine::fixed(affine.offset.clone());
            for (axis, step) in &affine.terms {
                let inner = &outer.0[*axis];
                result.offset = &result.offset + &(step * &inner.offset);
                for (outer_axis, outer_step) in &inner.terms {
                    result = result.plus(*outer_axis, step * outer_step);
                }
            }
            result
        };
        IndexMap(self.0.iter().map(substitute).collect())
    }

    /// The axes that the index depends on.
    pub fn axes(&self) -> Axes {
        self.0.iter().flat_map(|affine| &affine.terms).map(|term| term.0).collect()
    }

    /// Every offset and step.
    pub fn sizes(&self) -> impl Iterator<Item = &Size> {
        self.0.iter().flat_map(|affine| affine.terms.iter().map(|term| &term.1).chain([&affine.offset]))
    }
}
