//! Arrays, which can change and can be views of each other, on top of the builder's values, which can do neither.
//!
//! One graph can follow only an assignment to all of an array that has no views. For any other it takes a procedure, in
//! which an array is a slot.

use super::machine::Machine;
use super::value::Value;
use crate::base::error::Result;
use crate::front::builder::{Arg, Expr};

pub(super) type ArrayId = usize;

#[derive(Default)]
pub(super) struct Arrays(Vec<Array>);

struct Array {
    value: Expr,
    /// The array whose memory it has, or may have.
    root: ArrayId,
    /// The parameter that it is, if any.
    param: Option<Expr>,
    is_shared: bool,
    is_written: bool,
    is_row_major: bool,
}

impl Arrays {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The array whose memory this has, and whether that is a parameter.
    pub fn root_of(&self, array: ArrayId) -> (ArrayId, bool) {
        (self.0[array].root, self.0[self.0[array].root].param.is_some())
    }

    /// `value`, which may have the memory of `parent`.
    pub fn new_view(&mut self, value: Expr, parent: ArrayId) -> ArrayId {
        self.0[parent].is_shared = true;
        self.add(value, self.0[parent].root)
    }

    fn add(&mut self, value: Expr, root: ArrayId) -> ArrayId {
        let is_shared = root != self.0.len();
        self.0.push(Array { value, root, param: None, is_shared, is_written: false, is_row_major: false });
        self.0.len() - 1
    }

    /// Whether any of `results` may share memory with another, or with a parameter.
    pub fn share_memory(&self, results: &[Value<'_>]) -> bool {
        let mut roots = Vec::from_iter(results.iter().filter_map(Value::as_array).map(|array| self.root_of(array)));
        roots.sort_unstable();
        roots.windows(2).any(|pair| pair[0] == pair[1]) || roots.iter().any(|root| root.1)
    }
}

impl<'p> Machine<'p> {
    /// An array with memory of its own.
    pub fn new_array(&mut self, value: Expr) -> ArrayId {
        if self.is_native() { self.lazy_array(value) } else { self.arrays.add(value, self.arrays.len()) }
    }

    /// A new array, which is in row-major order whatever it is made of.
    pub fn row_major_array(&mut self, value: Expr) -> Value<'p> {
        let array = self.new_array(self.builder.row_major(value));
        self.arrays.0.get_mut(array).into_iter().for_each(|own| own.is_row_major = true);
        Value::Array(array)
    }

    /// A value that nothing else refers to.
    pub fn adopt(&mut self, arg: Arg) -> Value<'p> {
        match arg {
            Arg::Expr(tensor) if tensor.rank() > 0 => Value::Array(self.new_array(tensor)),
            Arg::Tuple(items) => Value::Tuple(items.iter().map(|item| self.adopt(item.clone())).collect()),
            other => Value::Data(other),
        }
    }

    /// The same for the parameter of the signature that has just been declared.
    pub fn adopt_param(&mut self, param: Expr, name: &str, is_array: bool) -> Value<'p> {
        if self.is_native() {
            return self.input(&param, name, is_array);
        }
        let value = self.adopt(param.clone().into());
        value.as_array().into_iter().for_each(|array| self.arrays.0[array].param = Some(param.clone()));
        value
    }

    /// Keeps the name of the variable that gets `value`, for errors and explanations.
    pub fn note_name(&mut self, value: &Value<'p>, name: &str) {
        let computed = match value {
            &Value::Array(slot) if self.is_native() => {
                self.label(slot, name);
                self.value_in_run(slot)
            }
            &Value::Array(array) => Some(&self.arrays.0[array].value),
            Value::Data(Arg::Expr(x)) => Some(x),
            _ => None,
        };
        if let Some(x) = computed.filter(|_| !self.is_op && !self.program.is_prelude && !name.contains(' ')) {
            self.builder.with_origin(x, |origin| _ = origin.name.get_or_insert_with(|| name.into()));
        }
    }

    /// What an array holds now.
    pub fn read(&mut self, array: ArrayId) -> Result<Expr> {
        self.note_for_generators(array, false);
        self.peek(array)
    }

    /// The same, where that is no use of it.
    pub fn peek(&mut self, array: ArrayId) -> Result<Expr> {
        if self.is_native() { self.value_of(array) } else { Ok(self.arrays.0[array].value.clone()) }
    }

    /// Assigns to all of an array.
    pub fn write(&mut self, array: ArrayId, value: Expr) -> Result<()> {
        self.note_for_generators(array, true);
        if self.is_native() {
            return self.write_slot(array, &value);
        }
        let own = &mut self.arrays.0[array];
        if own.is_shared || (self.is_python && own.param.is_some()) {
            return Err(self.outgrow());
        }
        let value = self.builder.fitted(&value, &own.value)?;
        (own.value, own.is_written) = (if own.is_row_major { self.builder.row_major(value) } else { value }, true);
        Ok(())
    }

    /// The parameters that have been assigned to.
    pub fn updated_params(&self) -> Vec<ArrayId> {
        if self.is_native() {
            return self.written_slots();
        }
        (0..self.arrays.len()).filter(|&id| self.arrays.0[id].is_written && self.arrays.0[id].param.is_some()).collect()
    }

    /// Tells the builder what those hold at the end.
    pub fn update_params(&self) -> Result<()> {
        let mut written = self.arrays.0.iter().filter(|array| array.is_written);
        written
            .try_for_each(|array| array.param.as_ref().map_or(Ok(()), |param| self.builder.update(param, &array.value)))
    }
}
