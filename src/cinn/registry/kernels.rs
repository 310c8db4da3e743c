//! Host kernels, by name.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::{Attributes, KernelFrame, Registry};
use crate::base::error::{Error, ErrorKind, Exception, Result, bail, error};
use crate::base::tensor::{DType, TensorView, TensorViewMut};
use crate::ir::graph::{HostCall, Shape};

type Body = dyn Fn(&mut KernelFrame<'_>) -> Result<()> + Send + Sync;

/// A Rust function over whole tensors, from a [`KernelRegistry`].
pub struct HostKernel {
    name: String,
    body: Box<Body>,
}

impl HostKernel {
    /// The name that it is registered under.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Runs the kernel. An error that it returns or reports, or a panic, stays in the frame and comes back as
    /// [`ErrorKind::Host`], unless it is this crate's own for want of memory.
    pub fn call(&self, frame: &mut KernelFrame<'_>) -> Result<()> {
        match catch_unwind(AssertUnwindSafe(|| (self.body)(frame))) {
            Ok(Ok(())) => {}
            Ok(Err(error)) if error.exception() == Exception::MemoryError => {
                frame.report_error(error.message());
                return Err(error);
            }
            Ok(Err(error)) => frame.report_error(error.message()),
            Err(panic) => frame.report_error(Error::from_panic(ErrorKind::Host, "it", &*panic).message()),
        }
        match frame.error() {
            Some(error) => bail!(Host, "the host kernel `{}` failed: {error}", self.name),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for HostKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HostKernel").field(&self.name).finish()
    }
}

/// The host kernels that NonFusible ops call, and the names of their attributes.
#[derive(Debug, Default)]
pub struct KernelRegistry {
    kernels: Registry<HostKernel>,
    attr_names: Registry<Vec<String>>,
}

impl KernelRegistry {
    /// A registry with no kernels, not even the built-in ones.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a kernel under a new name.
    pub fn add_kernel(
        &self,
        name: &str,
        kernel: impl Fn(&mut KernelFrame<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let added = self.kernels.register(name, HostKernel { name: name.into(), body: Box::new(kernel) });
        added.map(drop).map_err(|_| error!(Name, "a host kernel called `{name}` is already registered"))
    }

    /// Declares, once, the attributes that a kernel takes; any other is then an error at compile time. The kernel
    /// may be added later.
    pub fn add_kernel_attr_names(&self, name: &str, attrs: &[&str]) -> Result<()> {
        let added = self.attr_names.register(name, attrs.iter().map(|attr| attr.to_string()).collect());
        added.map(drop).map_err(|_| error!(Name, "the attributes of the host kernel `{name}` are already declared"))
    }

    /// The kernel of this name.
    pub fn get_kernel(&self, name: &str) -> Option<Arc<HostKernel>> {
        self.kernels.find(name)
    }

    /// The attributes that were declared for a kernel.
    pub fn kernel_attr_names(&self, name: &str) -> Option<Vec<String>> {
        self.attr_names.find(name).map(|names| names.to_vec())
    }

    /// The kernels' names, sorted.
    pub fn kernel_list(&self) -> Vec<String> {
        self.kernels.list_all_names()
    }

    /// The number of kernels.
    pub fn len(&self) -> usize {
        self.kernels.len()
    }

    /// Whether there are no kernels.
    pub fn is_empty(&self) -> bool {
        self.kernels.is_empty()
    }

    /// Changes at every modification.
    #[inline]
    pub(crate) fn version(&self) -> u64 {
        self.kernels.version() + self.attr_names.version()
    }

    /// Finds a kernel and binds it to its attributes, for a graph to keep.
    pub(crate) fn bind(&self, name: &str, attrs: Attributes, results: Vec<(DType, Shape)>) -> Result<HostCall> {
        let kernel = self.get_kernel(name).ok_or_else(|| error!(Name, "no host kernel is called `{name}`"))?;
        if let Some(declared) = self.attr_names.find(name)
            && let Some((unknown, _)) = attrs.iter().find(|(attr, _)| declared.iter().all(|known| known != attr))
        {
            bail!(Name, "the host kernel `{name}` has no attribute `{unknown}`; it takes {declared:?}");
        }
        let run = move |args: &[TensorView<'_>], results: &mut [TensorViewMut<'_>]| {
            kernel.call(&mut KernelFrame::new(args, &attrs, results.iter_mut().map(TensorViewMut::reborrow).collect()))
        };
        Ok(HostCall::new(Arc::new(run), results))
    }
}
