//! Tensors with random strides, in memory that shows a write outside their elements.

use cinn_jit::{DType, Scalar, Tensor, TensorView, TensorViewMut};

use crate::choices::Choices;

const UNTOUCHED: u8 = 0xa5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Data {
    /// Small whole numbers, whose sums are exact in any order.
    Whole,
    /// Fractions, whose sums show the order.
    Fractions,
    /// Special values, and any bit patterns.
    Awkward,
}

pub struct Array {
    words: Vec<u64>,
    dtype: DType,
    shape: Vec<usize>,
    pub strides: Vec<isize>,
    /// The place of the first element, in elements.
    offset: usize,
}

impl Data {
    fn draw(self, choices: &mut Choices<'_>, dtype: DType) -> u64 {
        const SPECIAL: &[f64] = &[0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 88.0, -104.0, 1e22, f64::INFINITY, f64::NAN];
        let bits = choices.bits();
        let value: Scalar = match self {
            Data::Awkward if bits.is_multiple_of(3) && dtype != DType::Bool => return choices.bits(),
            Data::Awkward if bits % 3 == 1 => SPECIAL[choices.bits() as usize % SPECIAL.len()].into(),
            Data::Awkward | Data::Fractions if dtype.is_float() => (f64::from(bits as i32) / 3e8).into(),
            _ if dtype == DType::Bool => (!bits.is_multiple_of(3)).into(),
            _ if dtype.name().starts_with('u') => (bits % 10).into(),
            _ => ((bits % 19) as i64 - 9).into(),
        };
        value.cast(dtype).to_bits()
    }
}

impl Array {
    /// Row-major half the time. Otherwise the axes are permuted, reversed, spaced out or, if `may_repeat`, broadcast.
    pub fn blank(choices: &mut Choices<'_>, dtype: DType, shape: &[usize], may_repeat: bool) -> Array {
        let is_odd = choices.one_in(2);
        let mut rarely = |count| is_odd && choices.one_in(count);
        let mut order = Vec::from_iter((0..shape.len()).rev());
        (1..order.len()).for_each(|at| order.swap(at, if rarely(2) { at - 1 } else { at }));
        if rarely(4) {
            order.reverse();
        }
        let (mut strides, mut offset, mut span) = (vec![0; shape.len()], 0, 1);
        for axis in order {
            if may_repeat && rarely(8) {
                continue;
            }
            let step = span * (1 + usize::from(rarely(6))) + usize::from(rarely(6));
            let is_reversed = rarely(5);
            strides[axis] = if is_reversed { -(step as isize) } else { step as isize };
            offset += if is_reversed { step * shape[axis].saturating_sub(1) } else { 0 };
            span = step * shape[axis].max(1);
        }
        let margin = 16 + choices.below(16);
        let words = vec![u64::from_ne_bytes([UNTOUCHED; 8]); ((span + 2 * margin) * dtype.size()).div_ceil(8)];
        Array { words, dtype, shape: shape.to_vec(), strides, offset: offset + margin }
    }

    pub fn random(choices: &mut Choices<'_>, dtype: DType, shape: &[usize], data: Data, may_repeat: bool) -> Array {
        let mut array = Array::blank(choices, dtype, shape, may_repeat);
        // A prime period, so that no row or tile repeats its neighbour.
        let period = 1021.min(array.words.len() * 8 / dtype.size());
        let pattern = Vec::from_iter(
            (0..period).flat_map(|_| data.draw(choices, dtype).to_le_bytes().into_iter().take(dtype.size())),
        );
        array.bytes().chunks_mut(pattern.len()).for_each(|chunk| chunk.copy_from_slice(&pattern[..chunk.len()]));
        array
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the words are initialised, and any bytes make a word.
        unsafe { std::slice::from_raw_parts_mut(self.words.as_mut_ptr().cast(), self.words.len() * 8) }
    }

    pub fn view(&self) -> TensorView<'_> {
        let first = self.words.as_ptr().cast::<u8>().wrapping_add(self.offset * self.dtype.size());
        // SAFETY: `blank` has made room for every element.
        unsafe { TensorView::from_raw_parts(self.dtype, first, &self.shape, &self.strides) }.unwrap()
    }

    pub fn view_mut(&mut self) -> TensorViewMut<'_> {
        let first = self.words.as_mut_ptr().cast::<u8>().wrapping_add(self.offset * self.dtype.size());
        // SAFETY: as in `view`.
        unsafe { TensorViewMut::from_raw_parts(self.dtype, first, &self.shape, &self.strides) }.unwrap()
    }

    pub fn to_tensor(&self) -> Tensor {
        self.view().to_tensor().unwrap()
    }

    /// Whether an array that was blank has changed anywhere but in its elements, which are erased.
    pub fn has_stray_writes(&mut self) -> bool {
        let (size, offset) = (self.dtype.size(), self.offset as isize);
        let mut places = vec![offset];
        for (&length, &stride) in self.shape.iter().zip(&self.strides) {
            places = places.iter().flat_map(|&place| (0..length as isize).map(move |at| place + at * stride)).collect();
        }
        let bytes = self.bytes();
        places.into_iter().for_each(|place| bytes[place as usize * size..][..size].fill(UNTOUCHED));
        self.words.iter().any(|&word| word != u64::from_ne_bytes([UNTOUCHED; 8]))
    }
}
