//! Late lists, dicts and sets.

use std::rc::Rc;

use super::classes::{Class, KEYS, VALUES};
use super::types::Type;
use crate::base::error::{Result, bail};
use crate::base::sketch::{Container, Holder};
use crate::base::tensor::DType;
use crate::front::builder::Arg;
use crate::front::trace::iterable::Kind;
use crate::front::trace::machine::Machine;
use crate::front::trace::value::Value;
use crate::ir::procedure::{ObjectId, Operation, Variable};

#[derive(Clone)]
pub(in crate::front::trace) struct Collection<'p> {
    pub object: ObjectId,
    pub class: Class<'p>,
    pub part: Part,
}

/// A container itself, or one of a dict's views.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::front::trace) enum Part {
    Whole,
    Keys,
    Values,
    Items,
}

impl Part {
    /// That which a method gives.
    pub fn named(method: &str) -> Self {
        match method {
            "keys" => Part::Keys,
            "values" => Part::Values,
            _ => Part::Items,
        }
    }

    /// Of the pair of a key and its value.
    pub fn of<'p>(self, pair: Value<'p>) -> Value<'p> {
        match (self, pair.tuple_items()) {
            (Part::Whole | Part::Keys, [part, _]) | (Part::Values, [_, part]) => part.clone(),
            _ => pair,
        }
    }
}

impl<'p> Collection<'p> {
    pub fn is_whole(&self) -> bool {
        self.part == Part::Whole
    }

    pub fn is_list(&self) -> bool {
        self.class.container() == Container::List
    }

    pub fn viewed(&self, part: Part) -> Value<'p> {
        Value::Collection(Rc::new(Collection { part, ..self.clone() }))
    }

    fn whole(&self) -> Value<'p> {
        self.viewed(Part::Whole)
    }

    fn own_type(&self) -> Type<'p> {
        Type::Collection(self.class.clone())
    }

    fn value_type(&self) -> Option<Type<'p>> {
        if self.class.container() == Container::Set { Some(Type::Same(Value::none())) } else { self.class.part(VALUES) }
    }

    fn entry_type(&self) -> Option<Type<'p>> {
        Some(Type::Items { items: vec![self.class.part(KEYS)?, self.value_type()?], holder: Holder::Tuple })
    }
}

impl<'p> Machine<'p> {
    /// A late container with the items of one that is not, made here.
    pub fn collection_of(&mut self, known: &Value<'p>) -> Result<Value<'p>> {
        if !self.is_native() {
            return Err(self.outgrow());
        }
        let container = self.container(known).unwrap_or(Container::List);
        let class = self.native.classes.at(self.site(), container, 0);
        let items = self
            .items_within(known)
            .to_vec()
            .into_iter()
            .map(|item| self.settled(item, usize::MAX))
            .collect::<Result<Vec<_>>>()?;
        for item in &items {
            match (container, item.tuple_items()) {
                (Container::Dict, [key, value]) => {
                    self.admit(&class, KEYS, key).and_then(|()| self.admit(&class, VALUES, value))?
                }
                _ => self.admit(&class, class.members(), item)?,
            }
        }
        let known = self.held_by(Holder::Container(container), items);
        self.operate(Operation::Make, &[known], Some(&Type::Collection(class)))
    }

    /// Lets the keys or the values of a class be such as `item`.
    fn admit(&mut self, class: &Class<'p>, part: usize, item: &Value<'p>) -> Result<()> {
        class.widen(part, self.type_as_item(item, 0)?);
        if class.is_too_deep() {
            bail!(Type as NotImplementedError, "a container cannot hold itself, nor others more than 12 deep");
        }
        Ok(())
    }

    pub fn length_of_collection(&mut self, own: &Collection<'p>) -> Result<Value<'p>> {
        self.operate(Operation::Len, &[own.whole()], Some(&Type::python(DType::I64)))
    }

    /// Gets or removes the item at an index or a key.
    pub fn item_by(&mut self, operation: Operation, own: &Collection<'p>, key: &Value<'p>) -> Result<Value<'p>> {
        let key = self.unboxed(key.clone())?.underived();
        self.operate_on_items(operation, &[own.whole(), key], own.value_type())
    }

    /// `own[key]`.
    pub fn collection_item(&mut self, own: &Collection<'p>, key: &Value<'p>) -> Result<Value<'p>> {
        match key {
            _ if !own.is_whole() || own.class.container() == Container::Set => {
                bail!(Type, "a set, or a view of a dict, has no items to pick")
            }
            Value::Data(Arg::Slice(parts)) if own.is_list() => {
                let args = Vec::from_iter([own.whole()].into_iter().chain(parts.iter().cloned().map(Value::Data)));
                self.operate(Operation::Slice, &args, Some(&own.own_type()))
            }
            _ => self.item_by(Operation::Get, own, key),
        }
    }

    /// `own[key] = value`.
    pub fn set_collection_item(&mut self, own: &Collection<'p>, key: Value<'p>, value: Value<'p>) -> Result<()> {
        match own.class.container() {
            Container::Dict if own.is_whole() => self.admit(&own.class, KEYS, &key)?,
            Container::List => {}
            _ => bail!(Type, "a set, or a view of a dict, has no items to assign to"),
        }
        self.admit(&own.class, VALUES, &value)?;
        self.operate(Operation::Set, &[own.whole(), key.underived(), value], None).map(drop)
    }

    /// `item in own`.
    pub fn collection_has(&mut self, own: &Collection<'p>, item: Value<'p>) -> Result<Value<'p>> {
        match own.part {
            Part::Whole | Part::Keys => {
                self.operate(Operation::Contains, &[own.whole(), item.underived()], Some(&Type::python(DType::Bool)))
            }
            _ => self.call_prelude("_is_among", &[item, own.viewed(own.part)], &[]),
        }
    }

    pub fn repeated(&mut self, list: &Value<'p>, times: Value<'p>) -> Result<Value<'p>> {
        let list = if let Value::Collection(_) = list { list.clone() } else { self.collection_of(list)? };
        let Value::Collection(own) = &list else { return Ok(Value::none()) };
        self.operate(Operation::Repeat, &[own.whole(), times], Some(&own.own_type()))
    }

    /// Those methods that the prelude does not have.
    pub fn collection_method(&mut self, name: &str, own: &Collection<'p>, args: &[Value<'p>]) -> Result<Value<'p>> {
        let all = [&[own.whole()], args].concat();
        match (name, args) {
            ("append" | "add", [item]) | ("insert", [_, item]) => {
                self.admit(&own.class, own.class.members(), item)?;
                self.operate(if name == "insert" { Operation::Insert } else { Operation::Add }, &all, None)
            }
            ("extend", [Value::Collection(other)]) if other.is_list() => {
                other.class.part(VALUES).into_iter().for_each(|items| own.class.widen(VALUES, items));
                self.operate(Operation::Extend, &all, None)
            }
            ("extend", [_]) => self.call_prelude("_append_each", &all, &[]),
            ("pop", [] | [_]) => {
                self.item_by(Operation::Pop, own, &args.first().cloned().unwrap_or_else(|| self.builder.int(-1).into()))
            }
            ("popitem", []) => self.operate_on_items(Operation::PopItem, &all, own.entry_type()),
            ("clear", []) => self.operate(Operation::Clear, &all, None),
            ("copy", []) => self.operate(Operation::Copy, &all, Some(&own.own_type())),
            ("keys" | "values" | "items", []) => Ok(own.viewed(Part::named(name))),
            _ => bail!(Type, "`{name}` of a {} cannot take these arguments", own.class.container().name()),
        }
    }

    /// What a loop goes over. It follows a list that changes, unless that is to be `reversed`.
    pub fn go_over(&mut self, own: &Rc<Collection<'p>>, is_reversed: bool) -> Result<Kind<'p>> {
        let operation = if own.is_list() { is_reversed.then_some(Operation::Len) } else { Some(Operation::Begin) };
        let count = operation
            .map(|operation| self.operate(operation, &[own.whole()], Some(&Type::python(DType::I64))))
            .transpose()?;
        Ok(Kind::Live(own.clone(), count))
    }

    pub(super) fn count_live(&mut self, own: &Collection<'p>, first_count: Option<&Value<'p>>) -> Result<Value<'p>> {
        match first_count {
            None => self.length_of_collection(own),
            Some(count) if own.is_list() => Ok(count.clone()),
            Some(count) => {
                self.operate(Operation::Unchanged, &[own.whole(), count.clone()], Some(&Type::python(DType::I64)))
            }
        }
    }

    pub(super) fn item_live(&mut self, own: &Collection<'p>, position: Variable) -> Result<Value<'p>> {
        let position = self.outer(position, true).into();
        if own.is_list() {
            return self.item_by(Operation::Get, own, &position);
        }
        self.operate_on_items(Operation::Entry, &[own.whole(), position], own.entry_type())
            .map(|pair| own.part.of(pair))
    }
}
