//! NumPy's objects that make a tensor when they are indexed, as in `np.mgrid[0:3, 0:1:5j]` and `np.r_[0, x]`.

use super::machine::Machine;
use super::value::Value;
use crate::base::error::{Result, bail};
use crate::base::tensor::DType;
use crate::front::builder::{Arg, Expr, common_dtype};

pub(super) const GRIDS: [&str; 4] = ["mgrid", "ogrid", "r_", "c_"];

impl<'p> Machine<'p> {
    /// Indexes one of [`GRIDS`].
    pub fn grid(&mut self, name: &str, key: &Value<'p>) -> Result<Value<'p>> {
        let is_many = matches!(key, Value::Tuple(_));
        let mut parts = Vec::new();
        for item in if is_many { key.tuple_items() } else { std::slice::from_ref(key) } {
            self.budget.op()?;
            parts.push(match item {
                Value::Data(Arg::Slice(bounds)) => self.ruler(bounds)?,
                _ if name.ends_with("grid") => bail!(Type, "`{name}` takes slices, not {}", item.describe()),
                _ => self.tensor(item.clone())?,
            });
        }
        let (builder, dtype) = (&self.builder, common_dtype(&parts));
        let parts = parts.iter().map(|part| builder.cast(part, dtype).map(Arg::from)).collect::<Result<Vec<_>>>()?;
        let lattice = |is_sparse: bool| {
            builder.apply_op(
                "meshgrid",
                &parts,
                &[("indexing", "ij".into()), ("sparse", builder.boolean(is_sparse).into())],
            )
        };
        let made = match name {
            "r_" => {
                let vectors = parts.iter().map(|part| builder.apply_op("atleast_1d", std::slice::from_ref(part), &[]));
                builder.apply_op("concatenate", &[Arg::Tuple(vectors.collect::<Result<_>>()?)], &[])?
            }
            "c_" if parts.iter().filter_map(Arg::as_expr).all(|part| part.rank() <= 2) => {
                builder.apply_op("column_stack", &[Arg::Tuple(parts[..].into())], &[])?
            }
            "c_" => bail!(Type as NotImplementedError, "`c_` takes rank 2 at most; write `concatenate(..., axis=-1)`"),
            _ if !is_many => parts[0].clone(),
            "ogrid" => lattice(true)?,
            _ => builder.apply_op("stack", &[lattice(false)?], &[])?,
        };
        Ok(self.adopt(made))
    }

    /// The numbers of a slice. An imaginary step is their count, and the stop is then the last of them.
    fn ruler(&mut self, [start, stop, step]: &[Arg; 3]) -> Result<Expr> {
        let or =
            |bound: &Arg, default| if let Arg::None = bound { self.builder.int(default).into() } else { bound.clone() };
        let (op, third) = match step.as_expr().filter(|step| step.element().is_complex()) {
            Some(count) => {
                let count = self.builder.cast(&self.builder.part(count, 1)?.apply("abs").checked()?, DType::I64)?;
                ("linspace", count.into())
            }
            None => ("arange", or(step, 1)),
        };
        self.builder.call_op(op, &[or(start, 0), stop.clone(), third])
    }
}
