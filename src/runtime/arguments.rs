//! What a kernel can be called with.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use crate::error::{Result, bail};
use crate::tensor::{DType, Element, Layout, RawView, Scalar, Tensor, TensorView, TensorViewMut};

/// An argument of a kernel. Make one with `.into()`, from a slice, a tensor, a view or a number.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a>(Source<'a>);

#[derive(Clone, Copy, Debug)]
enum Source<'a> {
    View(TensorView<'a>),
    Scalar { dtype: DType, bytes: Aligned, weak: bool },
    Output(usize),
}

#[derive(Clone, Copy, Debug)]
#[repr(align(8))]
struct Aligned([u8; 8]);

impl Input<'_> {
    /// What output `index` holds before the call, which so updates it in place.
    pub fn output(index: usize) -> Self {
        Input(Source::Output(index))
    }

    /// A number that acts as a Python literal does in a bare expression: it takes the dtype of what it meets.
    pub fn weak(value: impl Into<Scalar>) -> Self {
        let value = value.into();
        let dtype = match value.dtype() {
            DType::Bool => DType::Bool,
            DType::U64 if i64::try_from(value.to_bits()).is_err() => DType::F64,
            dtype if dtype.is_float() => DType::F64,
            _ => DType::I64,
        };
        Input(Source::Scalar { dtype, bytes: Aligned(value.cast(dtype).to_bits().to_le_bytes()), weak: true })
    }

    pub(crate) fn is_weak(&self) -> bool {
        matches!(self.0, Source::Scalar { weak: true, .. })
    }

    /// The memory of this input. A scalar's is inside `self`.
    #[inline]
    pub(crate) fn resolve<'s>(&'s self, outputs: &'s [Output<'_>]) -> Result<(DType, *mut u8, &'s Layout)> {
        let raw = match &self.0 {
            Source::View(view) => view.raw(),
            Source::Scalar { dtype, bytes, .. } => return Ok((*dtype, bytes.0.as_ptr().cast_mut(), &Layout::SCALAR)),
            Source::Output(index) => match outputs.get(*index) {
                Some(output) if output.is_initialised => &output.raw,
                Some(_) => bail!(Argument, "an input is to be read from output {index}, which is uninitialised"),
                None => bail!(Argument, "an input is to be read from output {index}, but the call has no such output"),
            },
        };
        Ok((raw.dtype, raw.data, &raw.layout))
    }

    /// This input as a view, for as long as nothing writes to `outputs`.
    pub(crate) fn view<'s>(&'s self, outputs: &'s [Output<'_>]) -> Result<TensorView<'s>> {
        let (dtype, data, layout) = self.resolve(outputs)?;
        // SAFETY: the memory is initialised, and borrowed by `self` or by one of `outputs`.
        Ok(unsafe { TensorView::from_raw(RawView { dtype, data, layout: *layout }) })
    }
}

impl<'a> From<TensorView<'a>> for Input<'a> {
    #[inline]
    fn from(view: TensorView<'a>) -> Self {
        Input(Source::View(view))
    }
}

impl<'a> From<&'a Tensor> for Input<'a> {
    #[inline]
    fn from(tensor: &'a Tensor) -> Self {
        tensor.view().into()
    }
}

impl From<Scalar> for Input<'_> {
    #[inline]
    fn from(value: Scalar) -> Self {
        Input(Source::Scalar { dtype: value.dtype(), bytes: Aligned(value.to_bits().to_le_bytes()), weak: false })
    }
}

impl<T: Element> From<T> for Input<'_> {
    #[inline]
    fn from(value: T) -> Self {
        Scalar::from(value).into()
    }
}

/// Where a kernel writes one result. Make one with `.into()`, from a mutable slice, tensor or view.
#[derive(Debug)]
pub struct Output<'a> {
    raw: RawView,
    is_initialised: bool,
    borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> Output<'a> {
    /// Memory that holds nothing yet, such as a `Vec`'s spare capacity, in row-major order. After a call that
    /// succeeds, all of it is initialised.
    pub fn uninit<T: Element>(data: &'a mut [MaybeUninit<T>], shape: &[usize]) -> Result<Self> {
        let raw = RawView::of_slice(data.as_mut_ptr().cast::<T>(), data.len()).with_shape(shape)?;
        Ok(Output { raw, is_initialised: false, borrow: PhantomData })
    }

    /// For a tensor from [`Tensor::uninit`].
    pub(crate) fn unwritten(tensor: &'a mut Tensor) -> Self {
        Output { raw: *tensor.raw(), is_initialised: false, borrow: PhantomData }
    }

    #[inline]
    pub(crate) fn raw(&self) -> &RawView {
        &self.raw
    }
}

impl<'a> From<TensorViewMut<'a>> for Output<'a> {
    #[inline]
    fn from(view: TensorViewMut<'a>) -> Self {
        Output { raw: *view.raw(), is_initialised: true, borrow: PhantomData }
    }
}

impl<'a> From<&'a mut Tensor> for Output<'a> {
    #[inline]
    fn from(tensor: &'a mut Tensor) -> Self {
        tensor.view_mut().into()
    }
}

macro_rules! from_sequences {
    ($($sequence:ty $(, const $length:ident)?;)+) => {$(
        impl<'a, T: Element $(, const $length: usize)?> From<&'a $sequence> for Input<'a> {
            #[inline]
            fn from(data: &'a $sequence) -> Self {
                TensorView::from(&data[..]).into()
            }
        }

        impl<'a, T: Element $(, const $length: usize)?> From<&'a mut $sequence> for Output<'a> {
            #[inline]
            fn from(data: &'a mut $sequence) -> Self {
                TensorViewMut::from(&mut data[..]).into()
            }
        }
    )+};
}

from_sequences! { [T]; Vec<T>; [T; N], const N; }
