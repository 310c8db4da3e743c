//! Late lists where NumPy takes an array. Its dtype and rank depend on the items, and even on whether there are any.

use super::classes::VALUES;
use super::collections::Collection;
use super::extents::{Extent, Extents};
use super::types::Type;
use crate::base::error::{Result, bail};
use crate::base::tensor::{DType, MAX_RANK};
use crate::front::builder::promote;
use crate::front::parse::program::Action;
use crate::front::trace::machine::Machine;
use crate::front::trace::value::{Module, Value};
use crate::ir::procedure::Operation;

/// The functions that take the items of a list one by one. The prelude has them for a late one.
pub(in crate::front::trace) const JOINS: [&str; 5] = ["concatenate", "stack", "vstack", "hstack", "column_stack"];

/// Adds each shape that an array of such a value may have after `outer`, with its dtype unless it has no elements.
fn add_leaves(own: &Type<'_>, outer: &Extents, leaves: &mut Vec<(Extents, Option<DType>)>) {
    let after = |inner: &[Extent]| Extents::from_iter(outer.iter().chain(inner).copied());
    match own {
        _ if outer.len() > MAX_RANK => {}
        &Type::Scalar(dtype, _) => leaves.push((outer.clone(), Some(dtype))),
        Type::Array(dtype, extents) => leaves.push((after(extents), Some(*dtype))),
        Type::Items { items, .. } => {
            items.iter().for_each(|item| add_leaves(item, &after(&[Extent::Fixed(items.len())]), leaves))
        }
        Type::Collection(class) => {
            class.part(VALUES).iter().for_each(|item| add_leaves(item, &after(&[Extent::Any]), leaves));
            leaves.push((after(&[Extent::Any]), None));
        }
        Type::Either(options) => options.iter().for_each(|option| add_leaves(option, outer, leaves)),
        _ => {}
    }
}

impl<'p> Machine<'p> {
    /// `np.array(list, dtype)`.
    pub fn stacked(&mut self, list: &Collection<'p>, dtype: Option<DType>) -> Result<Value<'p>> {
        let mut leaves = Vec::new();
        add_leaves(&Type::Collection(list.class.clone()), &Extents::new(), &mut leaves);
        let mut options = Vec::new();
        for (extents, own) in leaves.iter().filter(|leaf| leaf.0.len() <= MAX_RANK) {
            let others = leaves
                .iter()
                .filter(|other| other.0.len() == extents.len())
                .filter_map(|other| Some(promote(other.1?, (*own)?)));
            options.extend(
                others
                    .chain(own.or(Some(DType::F64)))
                    .map(|found| Type::Array(dtype.unwrap_or(found), extents.clone())),
            );
        }
        match options.into_iter().reduce(Type::or) {
            None | Some(Type::Lost) => bail!(
                Type as NotImplementedError,
                "the items of this list may make too many types of array; give it a `dtype`"
            ),
            result => self.operate(Operation::Stack(dtype, promote), &[list.viewed(list.part)], result.as_ref()),
        }
    }

    /// Makes arrays of the late lists among an instruction's operands, which start at these places, where NumPy would.
    pub(super) fn stack_operands(&mut self, action: &Action<'p>, (first, first_keyword): (usize, usize)) -> Result<()> {
        let start = match (action, &self.stack[first..]) {
            _ if self.native.writer.procedure.objects == 0 => return Ok(()),
            (Action::Call, [Value::Function(None | Some(Module::Numpy), name), Value::Collection(_), ..])
                if JOINS.contains(name) || matches!(*name, "array" | "asarray") =>
            {
                first + 2
            }
            (Action::Call, [Value::Function(prefix, name), ..])
                if prefix.map_or_else(|| self.builder.knows(name), Module::is_of_arrays) =>
            {
                first
            }
            (Action::Call, [Value::Method(owner, _), ..]) if owner.is_numpys() => first,
            (Action::Call, [Value::Ufunc(..) | Value::Class(_), ..]) => first,
            (Action::Binary(_) | Action::InPlace(_), [Value::Array(_), _])
            | (Action::Binary(_), [_, Value::Array(_)])
            | (Action::Index, [Value::Array(_), _]) => first,
            (&Action::StoreItem { is_last }, operands) if operands[usize::from(!is_last)].as_array().is_some() => first,
            _ => return Ok(()),
        };
        for place in start..self.stack.len() {
            self.stack[place] = self.with_arrays(self.stack[place].clone(), 0)?;
        }
        for place in first_keyword..self.keywords.len() {
            self.keywords[place].1 = self.with_arrays(self.keywords[place].1.clone(), 0)?;
        }
        Ok(())
    }

    fn with_arrays(&mut self, value: Value<'p>, depth: usize) -> Result<Value<'p>> {
        match (&value, self.holder(&value)) {
            (Value::Collection(list), _) if list.is_list() => self.stacked(list, None),
            (_, Some(holder)) if self.any_within(&value, depth, &Value::is_late_list) => {
                let items = self
                    .items_within(&value)
                    .to_vec()
                    .into_iter()
                    .map(|item| self.with_arrays(item, depth + 1))
                    .collect::<Result<_>>()?;
                Ok(self.frozen(holder, items))
            }
            _ => Ok(value),
        }
    }
}
