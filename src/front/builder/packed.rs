//! Graph values and named sizes inside a [`CinnValue`].

use std::sync::Arc;

use super::{Expr, Value};
use crate::base::error::{Error, Result, bail};
use crate::cinn::value::CinnValue;

/// A named size: CINN's `Var`. It converts to and from the [`Expr`] that [`Builder::size`](super::Builder::size) gives.
#[derive(Clone, Debug)]
pub struct Var(Expr);

impl Var {
    /// The name that the parameters give it.
    pub fn name(&self) -> String {
        format!("{:?}", self.0)
    }
}

impl TryFrom<Expr> for Var {
    type Error = Error;

    fn try_from(value: Expr) -> Result<Var> {
        let value = value.checked()?;
        match &value.value {
            Value::Size(size) if size.as_named().is_some() => Ok(Var(value)),
            _ => bail!(Type, "{value:?} is not a named size"),
        }
    }
}

impl From<Var> for Expr {
    fn from(size: Var) -> Expr {
        size.0
    }
}

impl From<Var> for CinnValue {
    fn from(size: Var) -> CinnValue {
        CinnValue::from_opaque_var(Arc::new(size))
    }
}

impl From<Expr> for CinnValue {
    fn from(value: Expr) -> CinnValue {
        let is_tensor = value.rank() > 0;
        CinnValue::from_opaque_expr(Arc::new(value), is_tensor)
    }
}

impl TryFrom<&CinnValue> for Var {
    type Error = Error;

    fn try_from(value: &CinnValue) -> Result<Var> {
        value.opaque_var().cloned()
    }
}

impl TryFrom<&CinnValue> for Expr {
    type Error = Error;

    fn try_from(value: &CinnValue) -> Result<Expr> {
        value.opaque_expr().cloned()
    }
}
