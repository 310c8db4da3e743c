//! The op registry.

use cinn_jit::OpPatternKind::{Broadcast, ElementWise, Injective, NonFusible, OutFusible, Reduction};
use cinn_jit::{OpRegistry, Operator};
use pyo3::prelude::*;

use crate::errors::{self, OrRaise};

/// Gives whether the name was an op's already.
#[pyfunction]
pub fn register_op(py: Python<'_>, name: String, text: &str, kind: &str) -> PyResult<bool> {
    let kinds = [ElementWise, Broadcast, Injective, Reduction, OutFusible, NonFusible];
    let Some(kind) = kinds.into_iter().find(|known| known.to_string() == kind) else {
        return Err(errors::named(py, "ValueError", &format!("the kind must be one of {kinds:?}, not {kind:?}")));
    };
    let was_taken = OpRegistry::global().find(&name).is_some();
    let operator = Operator::new(name).set_def(text).or_raise(py)?;
    OpRegistry::global().register(operator.set_pattern(kind)).map(|_| was_taken).or_raise(py)
}
