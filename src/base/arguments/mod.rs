//! What a kernel can be called with.

#[cfg(feature = "ndarray")]
mod arrays;

use std::fmt;
use std::mem::MaybeUninit;

use crate::base::error::{Error, Result, bail, error};
use crate::base::tensor::Address;
use crate::base::tensor::{DType, Element, Layout, MAX_RANK, RawView, Scalar, Tensor, TensorView, TensorViewMut};

/// An argument of a kernel: a borrowed slice, `Vec`, tensor or `ndarray` array, a view, or a number.
///
/// Make one with `.into()`, or a list of them with [`inputs!`](crate::inputs). A [`Function`](crate::Function) also takes
/// a string, a dtype, [`Input::NONE`] and an [`Input::tuple`].
#[derive(Clone, Copy, Debug)]
pub struct Input<'a>(Source<'a>);

#[derive(Clone, Copy, Debug)]
enum Source<'a> {
    View(TensorView<'a>),
    /// The same, where copying the layout would cost too much.
    Borrowed(&'a RawView),
    /// Borrowed for `'a`. A view would do, but building its layout would be a third of the cost of a small call.
    Slice {
        dtype: DType,
        data: Address,
        len: usize,
    },
    Scalar {
        dtype: DType,
        bytes: Aligned,
        weak: bool,
    },
    Output(usize),
    Setting(Setting<'a>),
    /// An array that no view can describe. `From` cannot fail, so the call does.
    #[cfg_attr(not(feature = "ndarray"), expect(dead_code))]
    TooLarge,
}

/// An argument that is no data. A function is specialised on it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Setting<'a> {
    None,
    Text(&'a str),
    DType(DType),
    Tuple(&'a [Input<'a>]),
}

#[derive(Clone, Copy, Debug)]
#[repr(align(8))]
struct Aligned([u8; 16]);

/// An argument's memory, with its layout borrowed.
pub(crate) struct Found<'a> {
    pub dtype: DType,
    pub data: *mut u8,
    pub shape: &'a [usize],
    pub strides: &'a [isize],
}

impl<'a> From<&'a RawView> for Found<'a> {
    #[inline]
    fn from(raw: &'a RawView) -> Self {
        Found { dtype: raw.dtype, data: raw.data, shape: raw.layout.shape(), strides: raw.layout.strides() }
    }
}

#[cold]
fn too_large() -> Error {
    error!(Limit, "an array's size overflows, or its rank is above the limit of {MAX_RANK}")
}

impl<'a> Input<'a> {
    /// # Safety
    /// `raw` must describe what a `TensorView<'a>` may.
    #[inline]
    pub(crate) unsafe fn borrowing(raw: &'a RawView) -> Self {
        Input(Source::Borrowed(raw))
    }

    /// Python's `None`.
    pub const NONE: Self = Input(Source::Setting(Setting::None));

    /// A tuple.
    pub fn tuple(items: &'a [Input<'a>]) -> Self {
        Input(Source::Setting(Setting::Tuple(items)))
    }

    pub(crate) fn as_setting(&self) -> Option<Setting<'a>> {
        if let Source::Setting(setting) = self.0 { Some(setting) } else { None }
    }
}

impl Input<'_> {
    #[cfg(feature = "ndarray")]
    const TOO_LARGE: Self = Input(Source::TooLarge);

    /// What output `index` holds before the call, which so updates it in place.
    pub fn output(index: usize) -> Self {
        Input(Source::Output(index))
    }

    /// A number that acts as a Python literal does in a bare expression: it takes the dtype of what it meets.
    pub fn weak(value: impl Into<Scalar>) -> Self {
        let value = value.into();
        let dtype = match value.dtype() {
            DType::Bool => DType::Bool,
            DType::U64 if i64::try_from(value.to_bits()).is_err() => DType::U64,
            dtype if dtype.is_float() => DType::F64,
            dtype if dtype.is_complex() => DType::C128,
            _ => DType::I64,
        };
        Input(Source::Scalar { dtype, bytes: Aligned(value.cast(dtype).to_bytes()), weak: true })
    }

    /// The index that [`Input::output`] was given, if that made it.
    pub(crate) fn as_output(&self) -> Option<usize> {
        if let Source::Output(index) = self.0 { Some(index) } else { None }
    }

    pub(crate) fn is_weak(&self) -> bool {
        matches!(self.0, Source::Scalar { weak: true, .. })
    }

    /// The memory of this input. A scalar's is inside `self`.
    #[inline(always)]
    pub(crate) fn resolve<'s>(&'s self, outputs: &'s [Output<'_>]) -> Result<Found<'s>> {
        match &self.0 {
            Source::View(view) => Ok(view.raw().into()),
            Source::Borrowed(raw) => Ok((*raw).into()),
            Source::Slice { dtype, data, len } => {
                Ok(Found { dtype: *dtype, data: data.0, shape: std::slice::from_ref(len), strides: &[1] })
            }
            Source::Scalar { dtype, bytes, .. } => {
                Ok(Found { dtype: *dtype, data: bytes.0.as_ptr().cast_mut(), shape: &[], strides: &[] })
            }
            _ => self.among(outputs).map(Found::from),
        }
    }

    #[inline(never)]
    fn among<'s>(&self, outputs: &'s [Output<'_>]) -> Result<&'s RawView> {
        let index = match self.0 {
            Source::Output(index) => index,
            Source::Setting(_) => {
                bail!(
                    Argument,
                    "an input must be a tensor or a number; only a `Function` takes a string, a dtype, `None` or a tuple"
                )
            }
            _ => return Err(too_large()),
        };
        match outputs.get(index) {
            Some(Output { raw, memory: Memory::Initialised, .. }) => Ok(raw),
            Some(output) => {
                output.check()?;
                bail!(Argument, "an input is to be read from output {index}, which is uninitialised")
            }
            None => bail!(Argument, "an input is to be read from output {index}, but the call has no such output"),
        }
    }

    /// As [`RawView::as_parts`]. A reference to an output stays one.
    pub(crate) fn as_parts(&self) -> Input<'_> {
        match self.view(&[]) {
            // SAFETY: these are the same bytes.
            Ok(view) if view.dtype().is_complex() => unsafe { TensorView::from_raw(view.raw().as_parts()) }.into(),
            _ => *self,
        }
    }

    /// The same input, with a view in place of a reference to one of `outputs`.
    ///
    /// # Safety
    /// It may only be passed to a kernel, and only while the memory of `outputs` is borrowed.
    pub(crate) unsafe fn detached(&self, outputs: &[Output<'_>]) -> Result<Self> {
        let Source::Output(_) = self.0 else { return Ok(*self) };
        // SAFETY: `among` has checked that the memory is initialised, and the caller keeps it alive.
        Ok(Input(Source::View(unsafe { TensorView::from_raw(*self.among(outputs)?) })))
    }

    /// This input as a view, for as long as nothing writes to `outputs`.
    pub(crate) fn view<'s>(&'s self, outputs: &'s [Output<'_>]) -> Result<TensorView<'s>> {
        let Found { dtype, data, shape, strides } = self.resolve(outputs)?;
        // SAFETY: the memory is initialised, and borrowed by `self` or by one of `outputs`.
        Ok(unsafe { TensorView::from_raw(RawView { dtype, data, layout: Layout::from_parts(shape, strides) }) })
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

impl<'a> From<&'a str> for Input<'a> {
    fn from(text: &'a str) -> Self {
        Input(Source::Setting(Setting::Text(text)))
    }
}

impl From<DType> for Input<'_> {
    fn from(dtype: DType) -> Self {
        Input(Source::Setting(Setting::DType(dtype)))
    }
}

impl From<Scalar> for Input<'_> {
    #[inline]
    fn from(value: Scalar) -> Self {
        Input(Source::Scalar { dtype: value.dtype(), bytes: Aligned(value.to_bytes()), weak: false })
    }
}

impl<T: Element> From<T> for Input<'_> {
    #[inline]
    fn from(value: T) -> Self {
        Scalar::from(value).into()
    }
}

/// Where a kernel writes one result: a mutably borrowed slice, `Vec`, tensor or `ndarray` array, or a view.
///
/// Make one with `.into()`, or a list of them with [`outputs!`](crate::outputs). It must have the result's dtype and
/// shape, which [`Kernel::output_shapes`](crate::Kernel::output_shapes) gives.
#[derive(Debug)]
pub struct Output<'a> {
    raw: RawView,
    memory: Memory<'a>,
}

#[derive(Debug)]
enum Memory<'a> {
    Initialised,
    Uninitialised,
    /// The spare capacity of a `Vec`, which has `len` elements once it is written.
    Spare {
        vec: &'a mut dyn Grow,
        len: usize,
    },
    /// As for an input.
    #[cfg_attr(not(feature = "ndarray"), expect(dead_code))]
    TooLarge,
}

trait Grow: fmt::Debug + Send + Sync {
    /// # Safety
    /// As for [`Vec::set_len`].
    unsafe fn grow_to(&mut self, len: usize);
}

impl<T: Element> Grow for Vec<T> {
    unsafe fn grow_to(&mut self, len: usize) {
        // SAFETY: passed on from the caller.
        unsafe { self.set_len(len) }
    }
}

impl<'a> Output<'a> {
    /// New elements at the end of `vec`, in row-major order. They are written straight into its spare capacity, which
    /// is reserved here, and `vec` gets longer only when a call succeeds.
    ///
    /// ```
    /// use cinn_jit::{Output, inputs};
    ///
    /// let kernel = cinn_jit::compile("def steps(x: i32[n]): return x[1:] - x[:-1]")?;
    /// let mut steps: Vec<i32> = Vec::new();
    /// for batch in [&[1, 4, 9][..], &[5, 3]] {
    ///     let shapes = kernel.output_shapes(&inputs![batch])?;
    ///     kernel.call_into(&inputs![batch], &mut [Output::append(&mut steps, &shapes[0])?])?;
    /// }
    /// assert_eq!(steps, [3, 5, -2]);
    /// # Ok::<(), cinn_jit::Error>(())
    /// ```
    pub fn append<T: Element>(vec: &'a mut Vec<T>, shape: &[usize]) -> Result<Self> {
        let layout = Layout::dense(T::DTYPE, shape)?;
        vec.try_reserve(layout.count())
            .map_err(|_| error!(Limit as MemoryError, "cannot allocate {}{shape:?}", T::DTYPE))?;
        let raw = RawView { dtype: T::DTYPE, data: vec.as_mut_ptr().wrapping_add(vec.len()).cast(), layout };
        Ok(Output { raw, memory: Memory::Spare { len: vec.len() + layout.count(), vec } })
    }

    /// Memory that holds nothing yet, in row-major order. After a call that succeeds, all of it is initialised.
    pub fn uninit<T: Element>(data: &'a mut [MaybeUninit<T>], shape: &[usize]) -> Result<Self> {
        let raw = RawView::of_slice(data.as_mut_ptr().cast::<T>(), data.len()).with_shape(shape)?;
        Ok(Output { raw, memory: Memory::Uninitialised })
    }

    /// The same memory again, for an output that is initialised.
    ///
    /// # Safety
    /// Nothing but the one call that is given the result may use the memory meanwhile.
    pub(crate) unsafe fn alias(&self) -> Output<'_> {
        Output { raw: self.raw, memory: Memory::Initialised }
    }

    /// For a tensor from [`Tensor::uninit`].
    pub(crate) fn unwritten(tensor: &'a mut Tensor) -> Self {
        Output { raw: *tensor.raw(), memory: Memory::Uninitialised }
    }

    #[cfg(feature = "ndarray")]
    fn too_large() -> Self {
        // No result has this rank, so no earlier call's checks can stand in for this one's.
        let layout = Layout::dense(DType::U8, &[0; MAX_RANK + 1]).unwrap_or_default();
        Output { raw: RawView { dtype: DType::U8, data: std::ptr::dangling_mut(), layout }, memory: Memory::TooLarge }
    }

    /// As [`RawView::as_parts`].
    pub(crate) fn as_parts(&mut self) -> Output<'_> {
        let memory = match &mut self.memory {
            Memory::Initialised => Memory::Initialised,
            Memory::Uninitialised => Memory::Uninitialised,
            Memory::Spare { vec, len } => Memory::Spare { vec: &mut **vec, len: *len },
            Memory::TooLarge => Memory::TooLarge,
        };
        Output { raw: self.raw.as_parts(), memory }
    }

    /// The start of output `index`, for a result of `shape`. Any mistake but a lack of room is left for the call to find.
    pub(crate) fn front_view(&self, index: usize, shape: Option<&[usize]>) -> Result<RawView> {
        self.check()?;
        let (room, strides) = (self.raw.layout.shape(), self.raw.layout.strides());
        let shape = shape.filter(|shape| shape.len() == room.len()).unwrap_or(room);
        if shape.iter().zip(room).any(|(size, room)| size > room) {
            bail!(Argument, "output {index} has room for {room:?}, but the result has the shape {shape:?}");
        }
        let layout = match self.memory {
            Memory::Spare { .. } => Layout::dense(self.raw.dtype, shape)?,
            _ => Layout::from_parts(shape, strides),
        };
        Ok(RawView { layout, ..self.raw })
    }

    /// The same as an output.
    pub(crate) fn front(&mut self, index: usize, shape: Option<&[usize]>) -> Result<Output<'_>> {
        let raw = self.front_view(index, shape)?;
        let memory = match &mut self.memory {
            Memory::Spare { vec, len } => {
                Memory::Spare { vec: &mut **vec, len: *len - self.raw.layout.count() + raw.layout.count() }
            }
            _ => Memory::Uninitialised,
        };
        Ok(Output { raw, memory })
    }

    /// Fails for an array that no view can describe.
    pub(crate) fn check(&self) -> Result<()> {
        match self.memory {
            Memory::TooLarge => Err(too_large()),
            _ => Ok(()),
        }
    }

    /// # Safety
    /// Every element must have been written.
    #[inline]
    pub(crate) unsafe fn finish(&mut self) {
        if let Memory::Spare { vec, len } = &mut self.memory {
            // SAFETY: the capacity was reserved, and the caller vouches for the elements.
            unsafe { vec.grow_to(*len) }
        }
    }

    #[inline]
    pub(crate) fn raw(&self) -> &RawView {
        &self.raw
    }
}

impl<'a> From<TensorViewMut<'a>> for Output<'a> {
    #[inline]
    fn from(view: TensorViewMut<'a>) -> Self {
        Output { raw: *view.raw(), memory: Memory::Initialised }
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
                Input(Source::Slice { dtype: T::DTYPE, data: Address(data.as_ptr().cast_mut().cast()), len: data.len() })
            }
        }

        impl<'a, T: Element $(, const $length: usize)?> From<&'a mut $sequence> for Output<'a> {
            #[inline]
            fn from(data: &'a mut $sequence) -> Self {
                Output { raw: RawView::of_slice(data.as_mut_ptr(), data.len()), memory: Memory::Initialised }
            }
        }
    )+};
}

from_sequences! { [T]; Vec<T>; [T; N], const N; }
