//! Assignments through masks and indices. In an array that Python's other threads may use, they touch no other element.

use super::runs::Root;
use crate::base::error::Result;
use crate::base::tensor::DType;
use crate::front::builder::{Arg, Expr};
use crate::front::trace::machine::Machine;
use crate::front::trace::value::Value;
use crate::ir::procedure::{Action, Place, Slot};

impl<'p> Machine<'p> {
    /// `array[key] = value`, for a key that picks no view.
    pub(super) fn scatter(&mut self, array: Slot, key: Value<'p>, value: Value<'p>) -> Result<()> {
        let dtype = self.type_of_slot(array).0;
        let (key, value, whole) = (self.key(key)?, self.tensor_for(value, dtype)?, self.value_of(array)?);
        let is_index = |item: &Arg| item.as_expr().is_some_and(|index| index.element().is_integer());
        if key.items().iter().all(is_index) && !self.native.run.is_pending(Place::Array(array)) {
            return self.scatter_by_indices((array, &whole), &key, &value);
        }
        let builder = self.builder.clone();
        let assign = |x: &Expr, value: &Expr| match key.picks_view() {
            true => x.assigned(key.clone(), value).checked(),
            false => builder.assign_scattered(x, &key, value),
        };
        let changed = match value.rank() {
            0 if self.is_exposed(array) => builder.strong(&builder.cast(&value, dtype)?)?,
            _ => assign(&whole, &value)?,
        };
        self.write_part(array, changed, |_, unset| assign(&unset, &builder.boolean(true)))
    }

    /// For a key of indices alone. `whole` is what the array holds.
    pub fn scatter_by_indices(&mut self, (array, whole): (Slot, &Expr), key: &Arg, value: &Expr) -> Result<()> {
        let picked = self.builder.index(whole, key)?;
        let leading = picked.rank() + key.items().len() - whole.rank();
        let shape = Arg::from(picked.shape()?[..leading].to_vec());
        let mut parts = vec![self.builder.fitted(value, &picked)?];
        for index in key.items().iter().filter_map(Arg::as_expr) {
            let index = if index.element() == DType::U64 { index.minimum(i64::MAX) } else { index.clone() };
            parts.push(
                self.builder
                    .call_op("broadcast_to", &[self.builder.cast(&index, DType::I64)?.into(), shape.clone()])?,
            );
        }
        let parts = Vec::from_iter(parts.into_iter().map(|part| self.builder.row_major(part)));
        self.take_scatter(array, parts)
    }

    /// Writes `changed`, which differs from the array only where `mark` sets the `bool`s of that shape that it is given.
    pub fn write_part(
        &mut self,
        array: Slot,
        changed: Expr,
        mark: impl FnOnce(&mut Self, Expr) -> Result<Expr>,
    ) -> Result<()> {
        if !self.is_exposed(array) {
            return self.write(array, changed);
        }

        let shape = self.value_of(array)?.shape()?;
        let unset = self.builder.call_op("zeros", &[shape.into(), DType::Bool.into()])?;
        let mask = mark(self, unset)?;
        self.take_scatter(array, vec![changed, mask])
    }

    /// Whether another thread may be writing to it.
    pub fn is_exposed(&self, array: Slot) -> bool {
        self.is_native() && self.is_python && !matches!(self.native.arrays[array].root, Root::Own(_))
    }

    fn take_scatter(&mut self, array: Slot, parts: Vec<Expr>) -> Result<()> {
        self.note_for_generators(array, true);
        let parts = Vec::from_iter(parts.into_iter().map(|part| self.lazy_array(part)));
        self.end_run()?;
        let inputs = [array].into_iter().chain(parts).map(Place::Array).collect();
        self.native.writer.take(Action::Scatter, inputs, Vec::new());
        Ok(())
    }
}
