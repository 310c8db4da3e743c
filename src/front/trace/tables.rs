//! Dicts and sets, however they are held: item by item with constants for keys, late, or as the caller's own object.

use super::iterable::{Iterable, Kind as Over};
use super::machine::Machine;
use super::native::Part;
use super::value::{ListId, Value, integer};
use crate::base::error::{Result, bail, error};
use crate::base::objects::{Kind, Sequence};
use crate::base::sketch::{Container, Holder, Sketch};
use crate::front::builder::Arg;
use crate::ir::graph::Size;
use crate::ir::procedure::Operation;

const LATE_KEY: &str = "cannot have a key that only the call knows";

impl<'p> Machine<'p> {
    /// Which of Python's containers it is.
    pub fn container(&self, value: &Value<'p>) -> Option<Container> {
        match value {
            Value::Table(container, _) => Some(*container),
            Value::Collection(collection) if collection.is_whole() => Some(collection.class.container()),
            &Value::Object(id, _) if let Some(Kind::Container(container)) = self.outside.as_ref()?.kind(id) => {
                Some(*container)
            }
            _ => (value.sequence() == Some(Sequence::List)).then_some(Container::List),
        }
    }

    /// Whether it is a dict or a set.
    pub fn is_table(&self, value: &Value<'p>) -> bool {
        self.container(value).is_some_and(|container| container != Container::List)
    }

    /// Whether it is a constant.
    pub fn is_known(&mut self, key: &Value<'p>) -> bool {
        matches!(key, Value::Def(_)) || self.sketch(key, &mut None, 0).is_ok_and(|sketch| sketch.is_constant())
    }

    /// The keys of one that is not late.
    pub fn keys_of(&mut self, table: &Value<'p>) -> Result<Vec<Value<'p>>> {
        match *table {
            Value::Table(Container::Set, list) => Ok(self.list(list).to_vec()),
            Value::Table(_, list) => {
                Ok(self.list(list).iter().flat_map(|pair| pair.tuple_items().first()).cloned().collect())
            }
            _ => match self.known("cinn_jit.keys", std::slice::from_ref(table))? {
                Sketch::Items(_, keys) => keys.iter().map(|key| self.constant(key)).collect(),
                _ => Err(self.want_late(table, "must be short, with constants for keys")),
            },
        }
    }

    /// The place of a key in one that the text has made.
    fn find(&mut self, table: &Value<'p>, key: &Value<'p>) -> Result<Option<usize>> {
        if !self.is_known(key) || self.container(key).is_some() {
            return Err(self.want_late(table, LATE_KEY));
        }
        for (place, own) in self.keys_of(table)?.iter().enumerate() {
            match self.equals(own, key)?.as_const() {
                Some(0) => {}
                Some(_) => return Ok(Some(place)),
                None => return Err(self.want_late(table, LATE_KEY)),
            }
        }
        Ok(None)
    }

    fn existing(&mut self, table: &Value<'p>, key: &Value<'p>) -> Result<usize> {
        let found = self.find(table, key)?;
        found.ok_or_else(|| {
            error!(
                Name as KeyError,
                "there is no key {}",
                self.argument(key).map_or(key.describe().into(), |key| key.describe())
            )
            .certain()
        })
    }

    pub fn entry(&mut self, table: &Value<'p>, key: &Value<'p>) -> Result<Value<'p>> {
        match (table, key) {
            _ if self.container(table) == Some(Container::Set) => bail!(Type, "a set has no items to pick"),
            (&Value::Table(_, list), _) => {
                self.existing(table, key).map(|place| self.lists[list][place].tuple_items()[1].clone())
            }
            (&Value::Object(id, description), Value::Data(key @ Arg::Str(_))) => self.object_item(id, description, key),
            (&Value::Object(id, description), Value::Data(key)) if integer(key).is_some_and(|place| place >= 0) => {
                self.object_item(id, description, key)
            }
            _ => Err(self.want_late(table, LATE_KEY)),
        }
    }

    pub fn has_key(&mut self, table: &Value<'p>, key: &Value<'p>) -> Result<Size> {
        match table {
            Value::Table(..) if !self.is_known(key) && self.items_within(table).len() <= 8 => {
                let keys = self.keys_of(table)?;
                self.contains(&Value::Tuple(keys.into()), key)
            }
            Value::Table(..) => Ok(Size::Const(self.find(table, key)?.is_some().into())),
            _ if self.is_known(key) => {
                Ok(Size::Const(self.host_holds("operator.contains", &[table.clone(), key.clone()])?.into()))
            }
            _ => Err(self.want_late(table, LATE_KEY)),
        }
    }

    /// A set takes no value.
    pub fn set_entry(&mut self, table: &Value<'p>, key: Value<'p>, value: Option<Value<'p>>) -> Result<()> {
        let list = self.list_to_change(table)?;
        match (self.find(table, &key)?, value) {
            (Some(place), Some(value)) => {
                let pair = &mut self.list_mut(list)?[place];
                *pair = Value::Tuple([pair.tuple_items()[0].clone(), value].into());
            }
            (None, value) => {
                self.list_mut(list)?.push(value.map_or(key.clone(), |value| Value::Tuple([key, value].into())))
            }
            _ => {}
        }
        Ok(())
    }

    /// The caller's own table can change only if it is late.
    fn list_to_change(&mut self, table: &Value<'p>) -> Result<ListId> {
        if let &Value::Table(_, list) = table { Ok(list) } else { Err(self.want_late(table, "cannot change")) }
    }

    /// Removes a key, and gives its value.
    pub fn take_entry(&mut self, table: &Value<'p>, key: &Value<'p>) -> Result<Value<'p>> {
        if let Value::Collection(collection) = table {
            return self.item_by(Operation::Pop, collection, key);
        }
        let (list, place) = (self.list_to_change(table)?, self.existing(table, key)?);
        Ok(self.list_mut(list)?.remove(place).tuple_items().get(1).cloned().unwrap_or(Value::none()))
    }

    /// A view of a dict that is not late.
    pub fn view_of(&mut self, table: &Value<'p>, part: Part) -> Result<Over<'p>> {
        if let &Value::Table(_, list) = table {
            return Ok(Over::Entries(list, part, self.list(list).len()));
        }
        let keys = self.keys_of(table)?;
        let mut item = |key: Value<'p>| match part {
            Part::Values => self.entry(table, &key),
            Part::Items => self.entry(table, &key).map(|value| Value::Tuple([key, value].into())),
            _ => Ok(key),
        };
        Ok(Over::Items(keys.into_iter().map(&mut item).collect::<Result<_>>()?, None))
    }

    pub fn unordered(&mut self, items: &Value<'p>) -> Result<Value<'p>> {
        Ok(match items {
            _ if self.container(items) != Some(Container::Set) => items.clone(),
            Value::Collection(set) => set.viewed(Part::Keys),
            _ => Value::Tuple(self.keys_of(items)?.into()),
        })
    }

    /// Those methods of one that is not late which the prelude does not have.
    pub fn table_method(&mut self, name: &str, table: &Value<'p>, args: &[Value<'p>]) -> Result<Value<'p>> {
        match (name, args) {
            ("keys" | "values" | "items", []) => {
                let view = self.view_of(table, Part::named(name))?;
                return Iterable::new(view, None).map(Value::Iterable);
            }
            ("add", [key]) => self.set_entry(table, key.clone(), None)?,
            ("clear", []) => self.list_to_change(table).and_then(|list| self.list_mut(list).map(Vec::clear))?,
            ("popitem", []) => {
                let list = self.list_to_change(table)?;
                return self.list_mut(list)?.pop().ok_or_else(|| error!(Name as KeyError, "the dict is empty"));
            }
            _ => bail!(Type, "`{name}` of {} cannot take these arguments", table.describe()),
        }
        Ok(Value::none())
    }

    /// A dict of these pairs or a set of these keys, which is late if a key is.
    pub fn table_of(&mut self, container: Container, items: Vec<Value<'p>>) -> Result<Option<Value<'p>>> {
        let table = self.holding(Holder::Container(container), Vec::new())?;
        for item in items {
            let (key, value) = match (container, item.tuple_items()) {
                (Container::Set, _) => (item, None),
                (_, [key, value]) => (key.clone(), Some(value.clone())),
                _ => return Ok(None),
            };
            if !self.is_known(&key) {
                return Ok(None);
            }
            self.set_entry(&table, key, value)?;
        }
        Ok(Some(table))
    }
}
