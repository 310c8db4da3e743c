//! Long lists of numbers, and `bytes`. They mean what they do in Python, but are held as arrays, so that neither their
//! length nor their values are compiled in.

use std::rc::Rc;
use std::slice;

use super::arrays::ArrayId;
use super::machine::Machine;
use super::read::ReadId;
use super::value::{Module, Value, integer};
use crate::base::error::{Exception, Result, bail, error};
use crate::base::objects::{Conversion, Items, Key, Sequence};
use crate::base::tensor::DType;
use crate::front::builder::{Arg, Expr};
use crate::ir::graph::Size;

pub(super) struct Numbers {
    /// What it is, what its items are if they are sequences too, and so on.
    pub layers: Vec<Sequence>,
    pub items: Items,
    pub held: Held,
}

pub(super) enum Held {
    Outside(ReadId),
    Computed(ArrayId),
}

impl Numbers {
    pub fn sequence(&self) -> Sequence {
        self.layers[0]
    }

    pub fn is_uniform(&self) -> bool {
        self.items != Items::Mixed
    }

    pub fn describe(&self) -> &'static str {
        match self.sequence() {
            Sequence::List => "a list",
            Sequence::Tuple => "a tuple",
            Sequence::Bytes => "`bytes`",
        }
    }
}

impl<'p> Machine<'p> {
    fn computed(&mut self, layers: &[Sequence], items: Items, array: Expr) -> Value<'p> {
        let held = Held::Computed(self.new_array(array));
        Value::Numbers(Rc::new(Numbers { layers: layers.into(), items, held }))
    }

    /// What NumPy makes of it.
    pub fn numbers_as_array(&mut self, numbers: &Numbers) -> Result<Value<'p>> {
        match numbers.held {
            _ if numbers.sequence() == Sequence::Bytes => {
                bail!(
                    Type,
                    "NumPy takes `bytes` for one string; for its numbers, write `np.frombuffer(data, np.uint8)`"
                )
            }
            Held::Outside(id) if self.reads_plainly() => self.converted(id, Conversion::Plain, None),
            _ => self.held(numbers).map(|array| self.adopt(array.into())),
        }
    }

    /// `value` as a tensor that is to be cast to `dtype`. NumPy wraps an array's elements then, but not a list's.
    pub fn tensor_for(&mut self, value: Value<'p>, dtype: DType) -> Result<Expr> {
        let is_pythons = matches!(&value, Value::Numbers(numbers) if numbers.items == Items::Python);
        let array = self.tensor(value)?;
        if !is_pythons || !dtype.is_integer() || [dtype, DType::Bool].contains(&array.element()) {
            return Ok(array);
        }
        let (least, greatest) = dtype.integer_range();
        let whole = if array.element().is_float() { array.apply("trunc") } else { array.clone() };
        let compared = |op, bound| self.builder.operator(op, &[whole.clone(), self.builder.int(bound)]);
        let fits = compared("greater_equal", least)? & compared("less", greatest + 1)?;
        self.checked(array, fits, &format!("a list has a number that does not fit {dtype}"))
    }

    /// `value`, in a call that fails unless all of `condition` holds.
    pub fn checked(&self, value: Expr, condition: Expr, problem: &str) -> Result<Expr> {
        self.builder.call_op("_checked", &[value.into(), condition.into(), problem.into()])
    }

    pub fn held(&mut self, numbers: &Numbers) -> Result<Expr> {
        self.held_array(numbers).and_then(|array| self.tensor(array))
    }

    fn held_array(&mut self, numbers: &Numbers) -> Result<Value<'p>> {
        match (&numbers.held, numbers.sequence()) {
            (&Held::Computed(array), _) => Ok(Value::Array(array)),
            (&Held::Outside(id), Sequence::Bytes) => self.converted(id, Conversion::FromBuffer, Some(DType::U8)),
            (&Held::Outside(id), _) => self.converted(id, Conversion::AsArray, None),
        }
    }

    pub fn count_numbers(&mut self, numbers: &Numbers) -> Result<Size> {
        let (&Held::Outside(id), false) = (&numbers.held, numbers.is_uniform()) else {
            return Ok(self.held(numbers)?.sizes().remove(0));
        };
        let length = self.member(id, Key::Length)?.map(|length| self.tensor(length)).transpose()?;
        length.and_then(|length| self.builder.formula(&length)).ok_or_else(|| error!(Argument, "a list has no length"))
    }

    /// `value` as an ordinary tuple or list if it is [`Numbers`], for which its length must be a constant.
    pub fn spelt_out(&mut self, value: Value<'p>) -> Result<Value<'p>> {
        let Value::Numbers(numbers) = &value else { return Ok(value) };
        let is_list = numbers.sequence() == Sequence::List;
        match (&numbers.held, self.count_numbers(numbers)?.as_const()) {
            _ if numbers.sequence() == Sequence::Bytes => bail!(Type, "`bytes` cannot be used so; write `list(data)`"),
            (&Held::Outside(id), Some(len)) => self.outer_sequence(id, len as usize, is_list, 0),
            _ if numbers.is_uniform() => self.items(&value).and_then(|items| self.sequence(items, is_list)),
            _ => bail!(Type, "this long list holds several types, so its items cannot be used; write `np.array(...)`"),
        }
    }

    /// `numbers[key]`.
    pub fn numbers_item(&mut self, numbers: Rc<Numbers>, key: Value<'p>) -> Result<Value<'p>> {
        let part = self.argument(&key)?;
        let is_place = part.as_expr().is_some_and(|place| place.rank() == 0 && place.element().is_integer());
        if !is_place && !matches!(part, Arg::Slice(_)) {
            bail!(Type, "{} takes an integer or a slice as its index, not {}", numbers.describe(), part.describe());
        }
        if !numbers.is_uniform() {
            if let (&Held::Outside(id), Some(Ok(place))) = (&numbers.held, integer(&part).map(usize::try_from)) {
                let item = self.member(id, Key::Item(place))?;
                return item.ok_or_else(|| error!(Index, "index {place} is out of range for {}", numbers.describe()));
            }
            return self.spelt_out(Value::Numbers(numbers)).and_then(|items| self.index(items, key));
        }
        let picked = self.held_array(&numbers).and_then(|array| self.index(array, key.underived()))?;
        match (self.tensor(picked)?, &numbers.layers[usize::from(is_place)..]) {
            (item, []) if numbers.items == Items::NumPy => Ok(item.into()),
            (item, []) => self.python_number(item).map(Value::from),
            (rest, layers) => self.part_of(&numbers, layers, rest),
        }
    }

    /// A slice or a repetition of `whole`. An empty list has no dtype, so such a call gets a kernel of its own.
    fn part_of(&mut self, whole: &Numbers, layers: &[Sequence], array: Expr) -> Result<Value<'p>> {
        let count = array.sizes().remove(0);
        if layers[0] != Sequence::Bytes && count == Size::ZERO {
            return self.sequence(Vec::new(), layers[0] == Sequence::List);
        } else if layers[0] != Sequence::Bytes && !self.is_native() {
            self.builder.demand(
                Size::ONE,
                count,
                Exception::ValueError,
                "this part of a long list must not be empty",
            )?;
        }
        Ok(self.computed(layers, whole.items, array))
    }

    /// `x.item()`, for a scalar.
    pub fn python_number(&self, x: Expr) -> Result<Expr> {
        match x.element() {
            DType::Bool => Ok(x.weakened(true)),
            dtype if dtype.is_integer() => self.builder.math("trunc", slice::from_ref(&x)),
            dtype => {
                Ok(self.builder.cast(&x, if dtype.is_complex() { DType::C128 } else { DType::F64 })?.weakened(true))
            }
        }
    }

    /// Python's `+` of two sequences, or `*` of one and a count, if that is what this is. One of them is [`Numbers`].
    pub fn join_numbers(&mut self, op: &str, left: &Value<'p>, right: &Value<'p>) -> Result<Option<Value<'p>>> {
        let (numbers, other) = match (left, right) {
            (Value::Numbers(numbers), other) | (other, Value::Numbers(numbers)) => (numbers, other),
            _ => return Ok(None),
        };
        if !numbers.is_uniform() || numbers.layers.len() > 1 {
            return Ok(None);
        }
        match (op, other) {
            ("multiply", Value::Data(Arg::Expr(times))) if times.element().is_integer() => {
                let times =
                    self.builder.operator("maximum", &[self.python_number(times.clone())?, self.builder.int(0)])?;
                let repeated = self.held(numbers)?.call("tile", &[times.into()], &[]).checked()?;
                self.part_of(numbers, &numbers.layers, repeated).map(Some)
            }
            ("add", _) if other.sequence() == Some(numbers.sequence()) => {
                let dtype = self.held(numbers)?.element();
                let (mut parts, mut is_uniform) = (Vec::new(), true);
                for side in [left, right] {
                    let items = match side {
                        Value::Numbers(side) if side.is_uniform() && side.layers.len() == 1 => {
                            let array = self.held(side)?;
                            is_uniform &= (array.element(), side.items) == (dtype, numbers.items);
                            parts.push(Arg::Expr(array));
                            continue;
                        }
                        Value::Numbers(_) => return Ok(None),
                        _ => self.items(side)?,
                    };
                    for item in &items {
                        let Value::Data(Arg::Expr(number)) = item else { return Ok(None) };
                        is_uniform &= number.is_weak() == (numbers.items == Items::Python) && number.element() == dtype;
                    }
                    if !items.is_empty() {
                        parts.push(self.tensor(side.clone())?.into());
                    }
                }
                let joined = self.builder.call_op("concatenate", &[parts.into()])?;
                Ok(Some(self.computed(&numbers.layers, if is_uniform { numbers.items } else { Items::Mixed }, joined)))
            }
            _ => Ok(None),
        }
    }

    /// What one of Python's own functions gives for `numbers` and then `rest`, if it needs no single items.
    pub fn builtin_of_numbers(
        &mut self,
        function: &Value<'p>,
        numbers: &Numbers,
        rest: &[Value<'p>],
    ) -> Result<Option<Value<'p>>> {
        let (Value::Function(prefix, name), true) = (function, numbers.is_uniform()) else { return Ok(None) };
        let is_flat = numbers.layers.len() == 1;
        Ok(Some(match (prefix, *name, rest) {
            (None, "list" | "tuple", []) => {
                let own = if *name == "list" { Sequence::List } else { Sequence::Tuple };
                let array = self.held(numbers)?;
                let array =
                    if numbers.sequence() == Sequence::Bytes { self.builder.cast(&array, DType::I64)? } else { array };
                self.computed(&[&[own], &numbers.layers[1..]].concat(), numbers.items, array)
            }
            (Some(Module::Python), "min" | "max" | "any" | "all" | "sum", _)
                if is_flat && numbers.items == Items::NumPy =>
            {
                let values =
                    [self.held(numbers).map(|array| self.adopt(array.into()))?].into_iter().chain(rest.iter().cloned());
                self.call_function(function.clone(), values.collect(), Default::default())?
            }
            (Some(Module::Python), "min" | "max" | "any" | "all", []) if is_flat => {
                let array = self.held(numbers)?;
                let found = self.builtin(name, &[array.into()], &[])?;
                self.tensor(found).and_then(|found| self.python_number(found))?.into()
            }
            (Some(Module::Python), "sum", [] | [_]) if is_flat => {
                let array = self.held(numbers)?;
                let total = self.python_total(array)?.into();
                rest.iter().try_fold(total, |total, start| self.binary("add", start.clone(), total))?
            }
            _ => return Ok(None),
        }))
    }

    fn python_total(&self, array: Expr) -> Result<Expr> {
        if array.element() != DType::I64 {
            return self.python_number(array.apply("sum").checked()?);
        }
        // Python's ints do not wrap, and neither does the sum of the upper halves, or of the lower.
        let upper = self.python_number(array.call("right_shift", &[32.into()], &[]).apply("sum").checked()?)?;
        let lower = array.call("bitwise_and", &[u32::MAX.into()], &[]).cast(DType::U64).apply("sum").checked()?;
        let upper = self.builder.operator("multiply", &[upper, self.builder.int(1 << 32)])?;
        let lower = self.python_number(lower)?;
        self.builder.operator("add", &[upper, lower])
    }
}
