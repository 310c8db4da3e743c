//! A window at the sizes of an iteration, and the check that it stays inside its store.

#![forbid(unsafe_code)]

use std::ops::{Range, RangeInclusive};

use smallvec::SmallVec;

use super::stores::Stores;
use crate::error::{Error, Result, error};
use crate::graph::Size;
use crate::runtime::plan::Argument;
use crate::runtime::sizes::{evaluate, evaluate_into};
use crate::sequence::{Sequence, StoreId, Window};
use crate::tensor::MAX_AXES;

/// All about a window that stays while only its offsets move.
#[derive(Default)]
pub(super) struct Frame {
    pub store: StoreId,
    pub argument: Option<usize>,
    pub is_whole: bool,
    /// Of the whole store.
    store_bytes: usize,
    /// The bytes from the store's first element to the window's, but for those of `slides`.
    offset: isize,
    slides: SmallVec<[Slide; 2]>,
    /// The bytes that it reaches from its first element.
    pub reach: Range<isize>,
    /// The named sizes that its layout depends on, and their values when it was fitted.
    depends: Vec<(usize, i64)>,
    pub is_fitted: bool,
}

/// An offset along one of the store's axes that is not a constant.
struct Slide {
    offset: Size,
    /// Where the window stays inside that axis.
    allowed: RangeInclusive<i64>,
    /// In bytes.
    stride: isize,
}

impl Frame {
    pub fn new(window: &Window, sequence: &Sequence) -> Self {
        let mut depends = Vec::new();
        sequence.visit_layout(window, &mut |named| depends.push((named, 0)));
        depends.sort_unstable();
        depends.dedup();
        let (argument, is_whole) = (sequence.stores[window.store].argument, window.index.is_none());
        Frame { store: window.store, argument, is_whole, depends, ..Frame::default() }
    }

    /// Fits it to `sizes`, and sets the type and layout of its `window` in `argument`, which must be the same each time.
    pub fn fit(
        &mut self,
        (window, argument): (&Window, &mut Argument),
        sequence: &Sequence,
        stores: &Stores,
        sizes: &[i64],
    ) -> Result<()> {
        if self.is_fitted && self.depends.iter().all(|&(named, old)| sizes[named] == old) {
            return Ok(());
        }
        self.is_fitted = false;
        let (store, made);
        let (dtype, whole) = match self.argument {
            Some(place) => stores.layout(place),
            None => {
                store = &sequence.stores[self.store];
                made = evaluate(store.dtype, &store.shape, sizes)?;
                (store.dtype, &made)
            }
        };
        let mut extents = [0; MAX_AXES];
        let shape = evaluate_into(&mut extents, &window.shape, sizes)?;
        (self.store_bytes, self.offset, argument.dtype) = (whole.count() * dtype.size(), 0, dtype);
        self.slides.clear();
        match &window.index {
            None if shape == whole.shape() => argument.layout.copy(whole),
            Some(_) if shape.contains(&0) => argument.layout.set_dense(dtype, shape)?,
            Some(map) if map.0.len() == whole.shape().len() => {
                let mut strides = [0isize; MAX_AXES];
                for (index, (size, stride)) in map.0.iter().zip(whole.axes()) {
                    let (mut least, mut most) = (0i128, size as i128 - 1);
                    for (axis, step) in index.terms.iter().filter(|term| shape[term.0] > 1) {
                        let step = step.eval(sizes)?;
                        let span = i128::from(step) * (shape[*axis] as i128 - 1);
                        (least, most) = (least.saturating_sub(span.min(0)), most.saturating_sub(span.max(0)));
                        strides[*axis] = strides[*axis].wrapping_add(stride.wrapping_mul(step as isize));
                    }
                    if least > most {
                        return Err(outside());
                    }
                    let (allowed, stride) = (least as i64..=most as i64, stride.wrapping_mul(dtype.size() as isize));
                    let slide = Slide { offset: index.offset.clone(), allowed, stride };
                    match slide.offset {
                        Size::Const(_) => self.offset += slide.bytes(sizes)?,
                        _ => self.slides.push(slide),
                    }
                }
                argument.layout.set_strided(dtype, shape, &strides[..shape.len()])?;
            }
            _ => return Err(outside()),
        }
        self.depends.iter_mut().for_each(|(named, value)| *value = sizes[*named]);
        (self.reach, self.is_fitted) = (argument.bytes(), true);
        Ok(())
    }

    /// Its first element, at these sizes. Those that it was fitted to must not have changed.
    #[inline]
    pub fn address(&self, stores: &mut Stores, sizes: &[i64]) -> Result<*mut u8> {
        let mut offset = self.offset;
        for slide in &self.slides {
            offset += slide.bytes(sizes)?;
        }
        Ok(stores.address(self.store, self.argument, self.store_bytes)?.wrapping_offset(offset))
    }
}

impl Slide {
    #[inline]
    fn bytes(&self, sizes: &[i64]) -> Result<isize> {
        let offset = self.offset.eval(sizes)?;
        if self.allowed.contains(&offset) { Ok(offset as isize * self.stride) } else { Err(outside()) }
    }
}

#[cold]
fn outside() -> Error {
    error!(Internal, "the call was stopped, since a window would leave its store")
}
