//! What a kernel is given of a frame's arrays.

use smallvec::SmallVec;

use super::{Array, Frame, views};
use crate::base::arguments::{Input, Output};
use crate::base::error::{Result, error};
use crate::base::tensor::{RawView, Scalar, TensorViewMut};
use crate::ir::procedure::{Pick, Place};
use crate::runtime::bind::may_overlap;

pub(super) struct Operands<'a> {
    pub inputs: SmallVec<[Input<'a>; 12]>,
    /// The arrays among them, and the target.
    arrays: SmallVec<[&'a RawView; 12]>,
    pub target: Option<Target<'a>>,
}

/// Writable memory for a run's first result.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    raw: &'a RawView,
    /// Whether no input has any of its elements at other indices.
    pub is_apart: bool,
}

impl Target<'_> {
    fn view(&self) -> TensorViewMut<'_> {
        // SAFETY: it is of an array that may be written, and is only given to a kernel or assigned from another array.
        unsafe { TensorViewMut::from_raw(*self.raw) }
    }

    #[inline]
    pub fn output(&self) -> Output<'_> {
        self.view().into()
    }

    /// Copies an array that has memory of its own.
    pub fn assign(&self, source: &Array) -> Result<()> {
        self.view().assign(source.view())
    }
}

impl<'a> Operands<'a> {
    #[inline]
    pub fn new() -> Self {
        Operands { inputs: SmallVec::new(), arrays: SmallVec::new(), target: None }
    }

    /// Takes one operand for each of `windows`, of which the last may be the target. Those that pick are put in `room`.
    #[inline]
    pub fn gather<'w>(
        &mut self,
        frame: &'a Frame<'_>,
        (places, scalars): (&[Place], &[Scalar]),
        (windows, has_target): (impl ExactSizeIterator<Item = Option<&'w [Pick]>>, bool),
        room: &'a mut [RawView],
    ) -> Result<()> {
        let (mut places, mut scalars, mut room, count) =
            (places.iter(), scalars.iter(), room.iter_mut(), windows.len());
        for (place, window) in windows.enumerate() {
            let Some(&Place::Array(slot)) = places.next() else {
                self.inputs.extend(scalars.next().map(|&value| Input::from(value)));
                continue;
            };
            let array = frame.array(slot)?;
            let mut raw = array.raw();
            if let Some(picks) = window {
                let (view, before) =
                    (room.next().ok_or_else(|| error!(Internal, "a window has no room"))?, scalars.len());
                views::pick(raw, picks, &mut scalars, view)?;
                (raw, places) = (view, places.as_slice()[before - scalars.len()..].iter());
            }
            if has_target && place + 1 == count {
                array.check_writable()?;
                let is_shifted = |other: &&RawView| {
                    !(other.data == raw.data && other.layout == raw.layout) && may_overlap(raw, other)
                };
                self.target = Some(Target { raw, is_apart: !self.arrays.iter().any(is_shifted) });
            } else {
                // SAFETY: the frame holds the array, and a kernel allows its inputs to overlap its outputs.
                self.inputs.push(unsafe { Input::borrowing(raw) });
            }
            self.arrays.push(raw);
        }
        Ok(())
    }

    /// The elements of each array.
    pub fn counts(&self) -> impl Iterator<Item = usize> {
        self.arrays.iter().map(|raw| raw.layout.count())
    }
}
