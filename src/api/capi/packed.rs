//! CINN's calling convention for Rust: the inputs and then the outputs, as packed values.

use std::fmt;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};

use super::{refusal, with_arguments};
use crate::backend::Module;
use crate::base::threads::with_room;
use crate::{Buffer, CinnValuePack, Error, ErrorKind, Kernel, PodValue, Result, TensorView, TensorViewMut};

/// The tensors of a packed call. A packed value holds only a pointer, so this is what borrows their memory.
///
/// ```
/// use cinn_jit::{Buffers, CinnValuePack, TensorView, TensorViewMut};
///
/// let kernel = cinn_jit::compile("def scale(x: f32[n], by: f32): return x * by")?;
/// let (x, mut y) = ([1f32, 2.0], [0f32; 2]);
/// let mut buffers = Buffers::default();
/// let input = buffers.lend(TensorView::new(&x, &[2])?)?;
/// let output = buffers.lend_mut(TensorViewMut::new(&mut y, &[2])?)?;
///
/// kernel.call_packed(&mut buffers, &[input, 10f32.into(), output])?;
/// kernel.call_pack(&mut buffers, &CinnValuePack::make([output, 2f32.into(), output])?)?;
/// drop(buffers);
/// assert_eq!(y, [20.0, 40.0]);
/// # Ok::<(), cinn_jit::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Buffers<'a> {
    /// Each with whether it may be written.
    lent: Vec<(Rc<Buffer>, bool)>,
    memory: PhantomData<&'a mut [u8]>,
}

impl<'a> Buffers<'a> {
    /// The value that stands for a tensor, which must be in row-major order without gaps.
    pub fn lend(&mut self, view: TensorView<'a>) -> Result<PodValue> {
        Buffer::of(view).map(|buffer| self.add(buffer, false))
    }

    /// The same for one that may be an output too.
    pub fn lend_mut(&mut self, view: TensorViewMut<'a>) -> Result<PodValue> {
        Buffer::of(view.view()).map(|buffer| self.add(buffer, true))
    }

    fn add(&mut self, buffer: Buffer, is_writable: bool) -> PodValue {
        let buffer = Rc::new(buffer);
        let value = Rc::as_ptr(&buffer).cast_mut().into();
        self.lent.push((buffer, is_writable));
        value
    }

    /// Whether `value` is one of its own, and may be written.
    fn access(&self, value: PodValue) -> Option<bool> {
        self.lent.iter().find(|(buffer, _)| PodValue::from(Rc::as_ptr(buffer).cast_mut()) == value).map(|lent| lent.1)
    }
}

/// A kernel as a function with CINN's signature, `void f(cinn_pod_value_t*, int32_t)`.
pub struct PackedEntry {
    module: Module,
    callee: Arc<Callee>,
}

struct Callee {
    kernel: Kernel,
    error: Mutex<Option<Error>>,
}

impl Kernel {
    /// Runs it as [`Kernel::call_into`] does, on its inputs and then its outputs. Each is a scalar, or a tensor that
    /// `buffers` has been lent.
    pub fn call_packed(&self, buffers: &mut Buffers<'_>, args: &[PodValue]) -> Result<()> {
        for (place, &value) in args.iter().enumerate() {
            let output = place.checked_sub(self.params().len());
            let problem = match buffers.access(value) {
                Some(false) if output.is_some() => "it is written, so it needs `lend_mut`".into(),
                None if value.type_code().dtype().is_none() => {
                    format!("the value is {}, which these buffers have not been lent", value.type_code())
                }
                _ => continue,
            };
            return Err(refusal(match output {
                Some(index) => format!("output {index}: {problem}"),
                None => format!("parameter `{}`: {problem}", self.params()[place]),
            }));
        }
        let count = i32::try_from(args.len()).map_err(|_| refusal("there are too many arguments"))?;
        // SAFETY: each pointer has just been found among `buffers`, which borrow that memory, mutably for an output.
        unsafe { self.call_raw(args.as_ptr(), count) }
    }

    /// # Safety
    /// As for [`with_arguments`].
    #[inline]
    unsafe fn call_raw(&self, args: *const PodValue, count: i32) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { with_arguments((self, self.params()), args, count, |inputs, outputs| self.call_into(inputs, outputs)) }
    }

    /// The same with the values of a pack.
    pub fn call_pack(&self, buffers: &mut Buffers<'_>, args: &CinnValuePack) -> Result<()> {
        self.call_packed(buffers, &args.to_vec().iter().map(|value| value.get()).collect::<Result<Vec<_>>>()?)
    }

    /// Compiles a function that calls this kernel, with its threads and its poll, for a runtime that wants an address.
    ///
    /// ```
    /// use cinn_jit::{Buffers, Tensor};
    ///
    /// let entry = cinn_jit::compile("def twice(x: i64): return x * 2")?.entry()?;
    /// let (mut result, mut buffers) = (Tensor::zeros(cinn_jit::DType::I64, &[])?, Buffers::default());
    /// let args = [21i64.into(), buffers.lend_mut(result.view_mut())?];
    /// // SAFETY: there are two values, and both the entry and the buffers are alive.
    /// unsafe { entry.function()(args.as_ptr(), 2) };
    /// entry.outcome()?;
    /// drop(buffers);
    /// assert_eq!(result.item::<i64>()?, 42);
    /// # Ok::<(), cinn_jit::Error>(())
    /// ```
    pub fn entry(&self) -> Result<PackedEntry> {
        let callee = Arc::new(Callee { kernel: self.clone(), error: Mutex::default() });
        let module = with_room(|| Module::of_closure(enter as *const u8, Arc::as_ptr(&callee).cast()))?;
        Ok(PackedEntry { module, callee })
    }
}

/// # Safety
/// As for [`PackedEntry::function`], whose code passes its own `callee`.
unsafe extern "C" fn enter(args: *const PodValue, count: i32, callee: &Callee) {
    // SAFETY: passed on from the caller.
    let call = || unsafe { callee.kernel.call_raw(args, count) };
    let outcome = catch_unwind(AssertUnwindSafe(call));
    if let Err(error) = outcome.unwrap_or_else(|panic| Err(Error::from_panic(ErrorKind::Host, "a call", &*panic))) {
        callee.error.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
    }
}

impl PackedEntry {
    /// The function. It may be called from any thread while this is alive, on arguments as for C's `cinn_jit_call`.
    pub fn function(&self) -> unsafe extern "C" fn(*const PodValue, i32) {
        self.module.entries[0]
    }

    /// The function returns nothing, so this gives the first error of the calls since it was last asked.
    pub fn outcome(&self) -> Result<()> {
        self.callee.error.lock().unwrap_or_else(PoisonError::into_inner).take().map_or(Ok(()), Err)
    }
}

impl fmt::Debug for PackedEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PackedEntry").field(&self.callee.kernel).finish()
    }
}
