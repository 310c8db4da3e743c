//! `cinn_jit._native`: the part of the Python package that every call passes through.
//!
//! Whatever is rare, such as finding a function's source or converting a pandas Series, is left to Python.

mod array;
mod bridge;
mod code;
mod errors;
mod errstate;
mod fork;
mod function;
mod loan;
mod ops;
mod random;
mod run;
mod sequence;
mod sketch;
mod threads;
mod value;

// Every class is frozen and `Sync`, and the library has locks of its own.
#[pyo3::pymodule(gil_used = false)]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::code::{Code, Import};
    #[pymodule_export]
    use crate::fork::{after_fork_in_child, after_fork_in_parent, before_fork};
    #[pymodule_export]
    use crate::function::{Caller, Function};
    #[pymodule_export]
    use crate::ops::register_op;
    #[pymodule_export]
    use crate::threads::{get_threads, set_threads};
    #[pymodule_export]
    use crate::value::Sort;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// The first use of NumPy's C interface imports it, and panics if that fails, as it may on a thread's small stack.
    #[pymodule_init]
    fn load_numpy(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.py().import("numpy")?;
        crate::array::descr_of(module.py(), cinn_jit::DType::F64).map(drop)
    }
}
