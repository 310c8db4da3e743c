//! The op registry.

use cinn_jit::OpPatternKind::{Broadcast, ElementWise, Injective, NonFusible, OutFusible, Reduction};
use cinn_jit::{OpRegistry, Operator};
use pyo3::prelude::*;

use crate::errors::{self, OrRaise};

#[pyfunction]
pub fn register_op(py: Python<'_>, name: String, text: &str, kind: &str) -> PyResult<()> {
    let kinds = [ElementWise, Broadcast, Injective, Reduction, OutFusible, NonFusible];
    let Some(kind) = kinds.into_iter().find(|known| known.to_string() == kind) else {
        return Err(errors::named(py, "ValueError", &format!("the kind must be one of {kinds:?}, not {kind:?}")));
    };
    let operator = Operator::new(name).set_def(text).or_raise(py)?;
    OpRegistry::global().register(operator.set_pattern(kind)).map(drop).or_raise(py)
}
