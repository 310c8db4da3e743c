//! Compile options, typed and as text.

use std::str::FromStr;

use crate::backend::Isa;
use crate::base::error::{Error, Result, bail, error};

/// What runs a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// Generated machine code.
    #[default]
    Jit,
    /// The reference interpreter: one op at a time, on one thread.
    Interp,
}

/// How to compile. The text form is space-separated, as in `threads=1 isa=cranelift`.
///
/// ```
/// use cinn_jit::{Isa, Options};
///
/// assert_eq!("threads=1 isa=cranelift".parse::<Options>()?, Options::default().threads(1).isa(Isa::Cranelift));
/// # Ok::<(), cinn_jit::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Options {
    pub(super) threads: Option<usize>,
    pub(super) isa: Isa,
    pub(super) backend: Backend,
    pub(super) fuse: bool,
    pub(super) contract: bool,
}

impl Default for Options {
    fn default() -> Self {
        Options { threads: None, isa: Isa::default(), backend: Backend::Jit, fuse: true, contract: false }
    }
}

impl Options {
    /// The most threads that work on one call, the caller's included; 0 counts as 1. The default is the number of CPUs
    /// that the process may use. With 1, no thread is started.
    #[must_use]
    pub fn threads(self, count: usize) -> Self {
        Options { threads: Some(count.max(1)), ..self }
    }

    /// The vector instructions to use. One that the CPU lacks fails the compile.
    #[must_use]
    pub fn isa(self, isa: Isa) -> Self {
        Options { isa, ..self }
    }

    /// What runs the kernel.
    #[must_use]
    pub fn backend(self, backend: Backend) -> Self {
        Options { backend, ..self }
    }

    /// Whether to fuse. Without it, every op but a view is a group of its own.
    #[must_use]
    pub fn fuse(self, fuse: bool) -> Self {
        Options { fuse, ..self }
    }

    /// Whether a float product and the sum or difference that takes it may round once, as one instruction. That is
    /// faster and no less accurate, but the last bit then differs from NumPy's, and depends on the CPU and the fusion.
    #[must_use]
    pub fn contract(self, contract: bool) -> Self {
        Options { contract, ..self }
    }
}

impl FromStr for Options {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.split_whitespace().try_fold(Options::default(), |options, item| {
            let (name, value) = item.split_once('=').unwrap_or((item, ""));
            let refuse = |allowed: &str| error!(Option, "option `{name}` must be {allowed}, but is `{value}`");
            Ok(match name {
                "threads" => options.threads(
                    value.parse().ok().filter(|&count| count > 0).ok_or_else(|| refuse("a count of 1 or more"))?,
                ),
                "isa" => options.isa(
                    *Isa::ALL
                        .iter()
                        .find(|isa| isa.to_string() == value)
                        .ok_or_else(|| refuse("cranelift, avx2 or avx512"))?,
                ),
                "backend" => options.backend(match value {
                    "jit" => Backend::Jit,
                    "interp" => Backend::Interp,
                    _ => return Err(refuse("jit or interp")),
                }),
                "fuse" => options.fuse(value.parse().map_err(|_| refuse("true or false"))?),
                "contract" => options.contract(value.parse().map_err(|_| refuse("true or false"))?),
                _ => bail!(Option, "unknown option `{name}`; the options are threads, isa, backend, fuse and contract"),
            })
        })
    }
}
