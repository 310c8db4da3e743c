//! `cinn_jit._native`: the part of the Python package that every call passes through.
//!
//! Whatever is rare, such as finding a function's source or converting a pandas Series, is left to Python.

mod array;
mod code;
mod errors;
mod function;
mod ops;
mod run;
mod sequence;
mod threads;
mod value;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::code::{Code, Import};
    #[pymodule_export]
    use crate::function::{Caller, Function};
    #[pymodule_export]
    use crate::ops::register_op;
    #[pymodule_export]
    use crate::threads::{get_threads, set_threads, wait_for_calls};
    #[pymodule_export]
    use crate::value::Sort;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
