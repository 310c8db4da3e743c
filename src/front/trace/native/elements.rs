//! Subscripts of arrays: loads, stores, and the views that integers and slices pick.

use super::extents::{Extent, Extents};
use crate::base::error::{Result, bail};
use crate::base::tensor::{DType, MAX_RANK};
use crate::front::builder::{Arg, Expr};
use crate::front::trace::machine::Machine;
use crate::front::trace::value::Value;
use crate::ir::procedure::{Action, Computation, Element, Pick, Place, Slot, Statement, Variable, out_of_range};

/// A key of integers, slices and new axes, with an item for each axis.
struct Basic {
    picks: Vec<Pick>,
    numbers: Vec<Expr>,
    /// Those of the view.
    extents: Extents,
    /// Whether NumPy gives a scalar for it, and no view.
    is_element: bool,
}

impl<'p> Machine<'p> {
    /// `array[key]`.
    pub fn item_of(&mut self, array: Slot, key: Value<'p>) -> Result<Value<'p>> {
        self.note_for_generators(array, false);
        let Some(basic) = self.basic(array, &key) else {
            let (array, key) = self.narrowed(array, key)?;
            let (key, whole) = (self.key(key)?, self.value_of(array)?);
            let picked = self.builder.index(&whole, &key)?;
            return self.settled(picked.into(), usize::MAX);
        };
        let is_literal = basic.numbers.iter().all(|number| number.as_index().is_some());
        if !basic.is_element {
            return self.view(array, basic, key).map(Value::Array);
        } else if basic.picks.is_empty() || (is_literal && self.native.run.is_pending(Place::Array(array))) {
            let (key, whole) = (self.key(key)?, self.value_of(array)?);
            return self.builder.index(&whole, &key).and_then(|element| self.lasting(&element)).map(Value::from);
        }
        self.load_element(array, &basic.numbers).map(|variable| self.outer(variable, false).into())
    }

    pub(super) fn load_element(&mut self, array: Slot, indices: &[Expr]) -> Result<Variable> {
        let element = self.element(array, indices)?;
        let variable = self.native.writer.variable(self.type_of_slot(array).0);
        self.native.writer.push(Statement::Load(variable, element));
        Ok(variable)
    }

    /// `array[key] = value`.
    pub fn assign_item(&mut self, array: Slot, key: Value<'p>, value: Value<'p>) -> Result<()> {
        let (dtype, basic) = (self.type_of_slot(array).0, self.basic(array, &key));
        let value = match value.underived() {
            Value::Data(Arg::Expr(number)) => {
                let number = self.as_element(&number, dtype, basic.is_some())?;
                self.lasting(&number)?.into()
            }
            value => value,
        };
        self.note_for_generators(array, true);
        let Some(basic) = basic else {
            return self.narrowed(array, key).and_then(|(array, key)| self.scatter(array, key, value));
        };
        match &value {
            Value::Data(Arg::Expr(number)) if basic.is_element && !basic.picks.is_empty() => {
                self.end_run()?;
                let (element, number) = (self.element(array, &basic.numbers)?, self.variable(number)?);
                self.native.writer.push(Statement::Store(element, number));
                return Ok(());
            }
            // `x[key] += y` has written there already.
            &Value::Array(view) if self.is_picked(view, array, &basic) => return Ok(()),
            &Value::Array(other) if basic.is_element && self.type_of_slot(other).1 > 0 => {
                bail!(Type as ValueError, "an element cannot be given an array; pick one element of that")
            }
            _ => {}
        }
        let is_whole = basic.picks.iter().all(|pick| *pick == Pick::Slice([false; 3]));
        let target = if is_whole { array } else { self.view(array, basic, key)? };
        let value = self.tensor_for(value, dtype)?;
        self.write_slot(target, &value)
    }

    /// NumPy takes a scalar through one of Python's ints on its way into integers, but for one of its own that goes into
    /// unsigned ones or through a mask or indices.
    fn as_element(&mut self, number: &Expr, dtype: DType, is_basic: bool) -> Result<Expr> {
        let is_checked = number.is_weak()
            || (dtype.is_signed() && is_basic && crate::front::builder::promote(number.element(), dtype) != dtype);
        match self.is_python && dtype.is_integer() && is_checked && !number.element().is_complex() {
            true => self.builder.cast(&self.builder.math("trunc", std::slice::from_ref(number))?, dtype),
            false => self.builder.cast(number, dtype),
        }
    }

    fn basic(&mut self, array: Slot, key: &Value<'p>) -> Option<Basic> {
        let items = if let Value::Tuple(items) = key { items } else { std::slice::from_ref(key) };
        let is = |item: &Value<'_>, arg: Arg| matches!(item, Value::Data(own) if std::mem::discriminant(own) == std::mem::discriminant(&arg));
        let ellipses = items.iter().filter(|item| is(item, Arg::Ellipsis)).count();
        let indexed = items.len() - ellipses - items.iter().filter(|item| item.is_none()).count();
        let mut axes = self.native.arrays[array].extents.clone().into_iter();
        let whole = axes.len().checked_sub(indexed).filter(|_| ellipses < 2)?;
        let mut basic = Basic { picks: Vec::new(), numbers: Vec::new(), extents: Extents::new(), is_element: false };
        for item in items.iter().chain((ellipses == 0).then_some(&Value::Data(Arg::Ellipsis))) {
            match item {
                Value::Data(Arg::Expr(index)) | Value::Derived(_, index) if index.element().is_integer() => {
                    basic.picks.push(axes.next().map(|_| Pick::Integer)?);
                    basic.numbers.push(index.clone());
                }
                Value::Data(Arg::None) => {
                    basic.picks.push(Pick::NewAxis);
                    basic.extents.push(Extent::Fixed(1));
                }
                Value::Data(Arg::Ellipsis) => {
                    basic.picks.extend(std::iter::repeat_n(Pick::Slice([false; 3]), whole));
                    basic.extents.extend(axes.by_ref().take(whole));
                }
                Value::Data(Arg::Slice(parts)) => {
                    let parts = parts.each_ref().map(Arg::as_expr);
                    parts.iter().flatten().all(|part| part.element().is_integer() && part.rank() == 0).then_some(())?;
                    basic.picks.push(Pick::Slice(parts.map(|part| part.is_some())));
                    basic.numbers.extend(parts.into_iter().flatten().cloned());
                    basic.extents.push(self.sliced(axes.next()?, parts));
                }
                _ => return None,
            }
        }
        basic.is_element = basic.extents.is_empty() && ellipses == 0;
        (basic.extents.len() <= MAX_RANK).then_some(basic)
    }

    /// In a loop: the view that a key's slices and leading integers pick, and the key into that. A mask or indices cost as
    /// much as the array that they go into.
    fn narrowed(&mut self, array: Slot, key: Value<'p>) -> Result<(Slot, Value<'p>)> {
        let (items, all) = (key.tuple_items(), Value::Data((..).into()));
        let is_integer = |item: &&Value<'p>| matches!(item, Value::Data(Arg::Expr(own)) if own.element().is_integer());
        let (integers, mut rest) = items.split_at(items.iter().take_while(is_integer).count());
        // NumPy moves the new axes to the front if a slice comes between those integers and the indices.
        if self.native.depth == 0 || !integers.is_empty() && rest.first().and_then(Value::as_array).is_none() {
            return Ok((array, key));
        }
        let mut picks = integers.to_vec();
        for item in rest {
            match *item {
                Value::Data(Arg::Slice(_)) => picks.push(item.clone()),
                Value::Array(own) if let (DType::Bool, rank) = self.type_of_slot(own) => {
                    picks.extend(vec![all.clone(); rank])
                }
                _ if item.as_array().is_some() || is_integer(&item) => picks.push(all.clone()),
                _ => return Ok((array, key)),
            }
        }
        let is_slice = |item: &Value<'p>| matches!(item, Value::Data(Arg::Slice(_)));
        let picks = Value::Tuple(picks.into());
        let Some(basic) = self.basic(array, &picks).filter(|own| !own.numbers.is_empty()) else {
            return Ok((array, key));
        };
        while rest.split_last().is_some_and(|(last, _)| is_slice(last)) {
            rest = &rest[..rest.len() - 1];
        }
        let rest = rest.iter().map(|item| if is_slice(item) { &all } else { item }).cloned().collect();
        Ok((self.view(array, basic, picks)?, Value::Tuple(rest)))
    }

    /// An index as an `i64`. One that does not fit is out of range whatever it is.
    fn index_variable(&mut self, index: &Expr) -> Result<Variable> {
        if let Some(literal) = index.as_int() {
            return Ok(self.native.writer.constant(literal.clamp(i64::MIN.into(), i64::MAX.into()) as i64));
        }
        let mut variable = self.variable(index)?;
        let writer = &mut self.native.writer;
        if writer.dtype(variable) == DType::U64 {
            let greatest = writer.constant(i64::MAX as u64);
            variable = writer.apply("minimum", &[variable, greatest]);
        }
        Ok(writer.cast(variable, DType::I64))
    }

    /// The array that `view` is of and the key, if that only fixes some of its indices.
    fn fixed_in(&self, view: Slot) -> Option<&(Slot, Vec<Pick>, Vec<Expr>)> {
        self.native.arrays[view].picked.as_ref().filter(|picked| {
            picked.1.iter().all(|pick| matches!(pick, Pick::Integer | Pick::Slice([false, false, false])))
        })
    }

    /// A row's size is taken from its matrix, as its elements are, so that most rows need no step to make them.
    pub(super) fn size_of_axis(&mut self, mut slot: Slot, mut axis: usize) -> Variable {
        while let Some((parent, picks, _)) = self.fixed_in(slot) {
            let mut kept = picks.iter().enumerate().filter(|pick| *pick.1 != Pick::Integer);
            (slot, axis) = (*parent, kept.nth(axis).map_or(axis, |kept| kept.0));
        }
        let variable = self.native.writer.assign(DType::I64, Computation::Size(slot, axis));
        let formula = self.formula_of(self.native.arrays[slot].extents[axis]).filter(|_| !self.is_python);
        self.native.writer.formulas.extend(formula.map(|formula| (variable, formula)));
        variable
    }

    pub(super) fn element(&mut self, mut slot: Slot, indices: &[Expr]) -> Result<Element> {
        if self.native.run.is_pending(Place::Array(slot)) {
            self.end_run()?;
        }
        let mut indices = indices.to_vec();
        while let Some((parent, picks, numbers)) = self.fixed_in(slot) {
            let (mut fixed, mut free) = (numbers.iter().cloned(), indices.into_iter());
            indices = picks
                .iter()
                .filter_map(|pick| if *pick == Pick::Integer { fixed.next() } else { free.next() })
                .collect();
            slot = *parent;
        }
        let indices = indices.iter().map(|index| self.index_variable(index)).collect::<Result<_>>()?;
        Ok(self.native.writer.element(slot, indices))
    }

    fn view(&mut self, array: Slot, Basic { picks, numbers, extents, .. }: Basic, key: Value<'p>) -> Result<Slot> {
        let mut inputs = vec![Place::Array(array)];
        for number in &numbers {
            inputs.push(Place::Scalar(self.index_variable(number)?));
        }
        let (mut numbered, mut has_odd_step) = (0, false);
        for pick in &picks {
            numbered += pick.numbers();
            if let Pick::Slice([_, _, true]) = pick {
                has_odd_step |= numbers[numbered - 1].as_index().is_none_or(|step| step == 0);
            }
        }
        // A graph takes a step of unknown sign to be positive.
        if has_odd_step {
            self.end_run()?;
        }
        let mut value = None;
        if self.native.run.is_pending(Place::Array(array)) {
            let (key, whole) = (self.key(key)?, self.value_of(array)?);
            value = Some(self.builder.index(&whole, &self.builder.with_sizes(&key)?)?);
        }
        // The run checks what it indexes.
        if value.is_none() {
            self.check_integers(array, &picks, &inputs[1..]);
        }
        let action = Action::Index { picks: picks.clone(), may_fail: has_odd_step };
        let view = self.add_view(action, inputs, (self.type_of_slot(array).0, extents), value);
        self.native.arrays[view].picked = Some((array, picks, numbers));
        Ok(view)
    }

    fn check_integers(&mut self, array: Slot, picks: &[Pick], mut numbers: &[Place]) {
        for (axis, pick) in picks.iter().filter(|pick| **pick != Pick::NewAxis).enumerate() {
            if let (Pick::Integer, Some(&Place::Scalar(index))) = (pick, numbers.first()) {
                let size = self.size_of_axis(array, axis);
                let writer = &mut self.native.writer;
                let mut is_outside = writer.test("less_equal", &[size, index]);
                if *writer.bounds(index).start() < 0 {
                    let least = writer.apply("negative", &[size]);
                    let is_under = writer.test("less", &[index, least]);
                    is_outside = writer.or(is_under, is_outside);
                }
                writer.fail_if(is_outside, &[index, size], move |values| {
                    out_of_range(values[0].to_i128() as i64, axis, values[1].to_i128() as usize)
                });
            }
            numbers = &numbers[pick.numbers()..];
        }
    }

    fn is_picked(&self, view: Slot, array: Slot, key: &Basic) -> bool {
        self.native.arrays[view].picked.as_ref().is_some_and(|(parent, picks, numbers)| {
            (*parent, picks) == (array, &key.picks)
                && numbers.iter().zip(&key.numbers).all(|(a, b)| a.is_same_scalar(b))
        })
    }

    /// The number in an array of rank 0. Any other value is left as it is.
    pub(super) fn unboxed(&mut self, value: Value<'p>) -> Result<Value<'p>> {
        match value {
            Value::Array(array) if self.type_of_slot(array).1 == 0 => self.item_of(array, Value::Tuple([].into())),
            _ => Ok(value),
        }
    }
}
