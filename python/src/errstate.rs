//! NumPy's settings for floating-point errors, of which compiled code can honour only those that raise nothing.

use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::sync::{MutexExt, PyOnceLock};

use crate::errors;

/// Fails if the caller has asked NumPy to do more than warn.
#[inline]
pub fn check(py: Python<'_>) -> PyResult<()> {
    static CURRENT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    /// NumPy makes a new object for each change, and asking what is in one takes a microsecond.
    static QUIET: Mutex<Option<Py<PyAny>>> = Mutex::new(None);
    let find = || {
        Ok::<_, PyErr>(py.import("numpy._core._ufunc_config")?.getattr("_extobj_contextvar")?.getattr("get")?.unbind())
    };
    let settings = CURRENT.get_or_try_init(py, find)?.call0(py)?;
    if QUIET.lock_py_attached(py).is_ok_and(|quiet| quiet.as_ref().is_some_and(|quiet| quiet.is(&settings))) {
        return Ok(());
    }
    for mode in py.import("numpy")?.call_method0("geterr")?.call_method0("values")?.try_iter()? {
        if let mode @ ("raise" | "call") = &*mode?.extract::<String>()? {
            let message = format!(
                "NumPy is set to '{mode}' on floating-point errors, which compiled code does not notice; call this inside \
                 `with np.errstate(all='ignore')`"
            );
            return Err(errors::named(py, "NotImplementedError", &message));
        }
    }
    drop(QUIET.lock_py_attached(py).map(|mut quiet| quiet.replace(settings)));
    Ok(())
}
