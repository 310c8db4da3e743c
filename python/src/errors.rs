//! Errors on their way between Rust and Python.

use std::cell::RefCell;

use cinn_jit::{Error, ErrorKind};
use pyo3::prelude::*;

thread_local! {
    /// What Python raised while the compiler was asking an object, which can only answer with an [`Error`].
    static PENDING: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

const RAISED: &str = "Python raised an exception";

/// An error that [`to_python`] turns back into `raised`.
pub fn from_python(raised: PyErr) -> Error {
    PENDING.replace(Some(raised));
    Error::new(ErrorKind::Host, RAISED)
}

#[cold]
pub fn to_python(py: Python<'_>, error: Error) -> PyErr {
    match PENDING.take() {
        Some(raised) if error.message() == RAISED => raised,
        _ => named(py, &error.python_exception(), &error.to_string()),
    }
}

/// The package's exception that is also the built-in one of this name.
#[cold]
pub fn named(py: Python<'_>, name: &str, message: &str) -> PyErr {
    let made = py.import("cinn_jit._errors").and_then(|errors| errors.call_method1("named", (name, message)));
    made.map_or_else(|failure| failure, PyErr::from_value)
}

#[cold]
pub fn warn(py: Python<'_>, warnings: Vec<String>) -> PyResult<()> {
    warnings.into_iter().try_for_each(|text| py.import("cinn_jit._errors")?.call_method1("warn", (text,)).map(drop))
}

pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for cinn_jit::Result<T> {
    #[inline]
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| to_python(py, error))
    }
}
