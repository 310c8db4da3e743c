//! What a host kernel sees of one call.

use crate::base::error::{Error, ErrorKind, Result, bail, error};
use crate::base::tensor::{TensorView, TensorViewMut};
use crate::cinn::value::{Buffer, CinnValue, PodValue};

/// The named attributes of a call of a host kernel. It collects from pairs of a name and a value.
#[derive(Clone, Debug, Default)]
pub struct Attributes(Vec<(String, CinnValue)>);

impl Attributes {
    /// The attribute of this name, if there is one.
    pub fn find(&self, name: &str) -> Option<&CinnValue> {
        self.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    /// The attribute of this name, which must be there and be exactly a `T`.
    pub fn get<T: for<'v> TryFrom<&'v CinnValue, Error = Error>>(&self, name: &str) -> Result<T> {
        let Some(value) = self.find(name) else { bail!(Name, "the attribute `{name}` is missing") };
        value.get().map_err(|error| error!(Type, "attribute `{name}`: {error}"))
    }

    /// The names and values, in the order given.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &CinnValue)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }
}

impl<Name: Into<String>, Value: Into<CinnValue>> FromIterator<(Name, Value)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (Name, Value)>>(pairs: I) -> Self {
        Attributes(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

/// The arguments, named attributes, results and error of one call of a host kernel.
///
/// In a compiled kernel, arguments and results are in row-major order without gaps, and results start as zeros.
/// Arguments and attributes outlive a borrow of the frame, so they stay usable while a result is written.
#[derive(Debug)]
pub struct KernelFrame<'a> {
    args: &'a [TensorView<'a>],
    attrs: &'a Attributes,
    results: Vec<TensorViewMut<'a>>,
    error: Option<Error>,
}

impl<'a> KernelFrame<'a> {
    /// A frame with no error.
    pub fn new(args: &'a [TensorView<'a>], attrs: &'a Attributes, results: Vec<TensorViewMut<'a>>) -> Self {
        KernelFrame { args, attrs, results, error: None }
    }

    /// The arguments. A scalar has rank 0.
    pub fn args(&self) -> &'a [TensorView<'a>] {
        self.args
    }

    /// The argument at `index`.
    pub fn arg(&self, index: usize) -> Result<TensorView<'a>> {
        let count = self.args.len();
        self.args
            .get(index)
            .copied()
            .ok_or_else(|| error!(Argument, "there is no argument {index}: the call has {count}"))
    }

    /// The attributes, by name.
    pub fn attrs(&self) -> &'a Attributes {
        self.attrs
    }

    /// The attribute of this name, which must be there and be exactly a `T`.
    pub fn attr<T: for<'v> TryFrom<&'v CinnValue, Error = Error>>(&self, name: &str) -> Result<T> {
        self.attrs.get(name)
    }

    /// All the results, to write several at once.
    pub fn results(&mut self) -> &mut [TensorViewMut<'a>] {
        &mut self.results
    }

    /// The result at `index`.
    pub fn result(&mut self, index: usize) -> Result<&mut TensorViewMut<'a>> {
        let count = self.results.len();
        self.results.get_mut(index).ok_or_else(|| error!(Argument, "there is no result {index}: the call has {count}"))
    }

    /// Runs `body` on the arguments and then the results as packed buffer pointers, which is what a function with
    /// CINN's signature takes. The pointers are valid until `body` returns, and only results may be written.
    pub fn with_packed<R>(&mut self, body: impl FnOnce(&[PodValue]) -> R) -> Result<R> {
        let views = self.args.iter().copied().chain(self.results.iter().map(TensorViewMut::view));
        let mut buffers = views.map(Buffer::of).collect::<Result<Vec<_>>>()?;
        let packed: Vec<PodValue> = buffers.iter_mut().map(|buffer| std::ptr::from_mut(buffer).into()).collect();
        Ok(body(&packed))
    }

    /// Fails the call, as returning an error does. The first report is kept.
    pub fn report_error(&mut self, message: impl Into<String>) {
        self.error.get_or_insert_with(|| Error::new(ErrorKind::Host, message));
    }

    /// Why the call failed, if it did.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }
}
