//! Between the machine's values and their sketches.

use std::rc::Rc;
use std::sync::Arc;

use super::machine::Machine;
use super::read::{place_of, read_at};
use super::value::{Module, Value};
use crate::base::error::{Result, bail, error};
use crate::base::objects::Key;
use crate::base::sketch::{Container, Holder, Length, Record, Sketch};
use crate::base::tensor::DType;
use crate::front::builder::{Arg, Expr, Value as Built};
use crate::front::parse::{MAX_NESTING, too_deep};
use crate::ir::graph::Size;
use crate::ir::procedure::Place;

impl<'p> Machine<'p> {
    /// The class of a tuple, if it is a namedtuple that the text has made.
    pub fn record_of(&self, items: &Rc<[Value<'p>]>) -> Option<&Arc<Record>> {
        self.records.get(&items.as_ptr()).map(|record| &record.0)
    }

    /// What holds the items of `value`, if those are known one by one.
    pub fn holder(&self, value: &Value<'p>) -> Option<Holder> {
        match value {
            Value::Tuple(items) => Some(self.record_of(items).cloned().map_or(Holder::Tuple, Holder::Record)),
            Value::List(_) => Some(Holder::Container(Container::List)),
            Value::Table(container, _) => Some(Holder::Container(*container)),
            _ => None,
        }
    }

    /// Those items. A dict's are pairs.
    pub fn items_within<'v>(&'v self, value: &'v Value<'p>) -> &'v [Value<'p>] {
        if let Value::List(list) | Value::Table(_, list) = value { &self.lists[*list] } else { value.tuple_items() }
    }

    pub fn holding(&mut self, holder: Holder, items: Vec<Value<'p>>) -> Result<Value<'p>> {
        self.budget.walk(&items, 0).map(|()| self.held_by(holder, items))
    }

    /// The same for items that have been counted.
    pub fn held_by(&mut self, holder: Holder, items: Vec<Value<'p>>) -> Value<'p> {
        let Holder::Container(container) = holder else {
            let items = Rc::<[_]>::from(items);
            if let Holder::Record(record) = holder {
                self.records.insert(items.as_ptr(), (record, items.clone()));
            }
            return Value::Tuple(items);
        };
        self.lists.push(items);
        if container == Container::List {
            Value::List(self.lists.len() - 1)
        } else {
            Value::Table(container, self.lists.len() - 1)
        }
    }

    /// The same for the namedtuples from outside too.
    pub fn true_holder(&mut self, value: &Value<'p>) -> Result<Option<Holder>> {
        if let (Value::Tuple(_), Some(id)) = (value, self.object_of(value))
            && self.member(id, Key::Attribute("_fields".into()))?.is_some()
            && let Sketch::Items(holder, _) = self.known_of("cinn_jit.record", vec![Sketch::Argument(place_of(id))])?
        {
            return Ok(Some(holder));
        }
        Ok(self.holder(value))
    }

    /// With `places`, it adds those that make the value at run time, for which nothing may be pending.
    pub fn sketch(&mut self, value: &Value<'p>, places: &mut Option<Vec<Place>>, depth: usize) -> Result<Sketch> {
        if depth == MAX_NESTING / 8 {
            return Err(too_deep());
        }
        let add =
            |places: &mut Option<Vec<Place>>, place: Place| places.iter_mut().for_each(|places| places.push(place));
        Ok(match value {
            Value::Data(Arg::Expr(x)) if let Some(constant) = self.constant_sketch(x) => constant,
            Value::Data(Arg::Expr(x)) => {
                if places.is_some() {
                    add(places, Place::Scalar(self.variable(x)?));
                }
                Sketch::Scalar(x.element(), Some(x.is_weak()))
            }
            &Value::Array(array) if self.is_native() => {
                add(places, Place::Array(array));
                self.sketch_of_slot(array)
            }
            &Value::Array(array) => {
                let x = self.peek(array)?;
                let length = |size: &Size| size.as_const().map_or(Length::Any, |size| Length::Fixed(size as usize));
                Sketch::Array(x.element(), x.sizes().iter().map(length).collect())
            }
            Value::Data(Arg::None) => Sketch::None,
            Value::Data(Arg::Ellipsis) => Sketch::Ellipsis,
            Value::Data(Arg::DType(dtype)) => Sketch::DType(*dtype),
            Value::Data(Arg::Str(text)) => Sketch::Text(text.clone()),
            Value::Class(DType::BF16) => Sketch::DType(DType::BF16),
            Value::Class(dtype) => Sketch::Import(format!("numpy.{}", dtype.numpy_name()).into()),
            Value::Hosted(path) => Sketch::Import(path.clone()),
            Value::Module(module) => Sketch::Import(module.path().into()),
            Value::Function(prefix, name) => {
                Sketch::Import(format!("{}.{name}", prefix.unwrap_or(Module::Python).path()).into())
            }
            Value::Opaque(object, class) => {
                add(places, Place::Object(*object));
                Sketch::Opaque(class.clone())
            }
            Value::Collection(collection) if collection.is_whole() => {
                add(places, Place::Object(collection.object));
                Sketch::Container(collection.class.container(), Box::new([Sketch::NEVER; 2]))
            }
            Value::Either(either) if let Some((x, is_weak)) = either.as_maybe() => {
                [self.variable(x)?, is_weak].into_iter().for_each(|variable| add(places, Place::Scalar(variable)));
                Sketch::Scalar(x.element(), None)
            }
            Value::Either(either) => {
                add(places, Place::Scalar(either.tag));
                let mut options = Vec::new();
                for (tag, option) in either.cases() {
                    options.resize(tag as usize, Sketch::None);
                    options.push(self.sketch(option, places, depth + 1)?);
                }
                Sketch::Either(options)
            }
            _ if let Some(holder) = self.true_holder(value)? => {
                let items = self.items_within(value).to_vec();
                Sketch::Items(
                    holder,
                    items.iter().map(|item| self.sketch(item, places, depth + 1)).collect::<Result<_>>()?,
                )
            }
            _ if let Some(id) = self.object_of(value) => Sketch::Argument(place_of(id)),
            Value::Def(_) if places.is_none() => Sketch::Opaque("builtins.function".into()),
            Value::Iterable(_) | Value::Generator(_) if places.is_none() => Sketch::Opaque("builtins.iterable".into()),
            _ => bail!(Type as NotImplementedError, "{} cannot be passed on at run time", value.describe()),
        })
    }

    fn constant_sketch(&self, x: &Expr) -> Option<Sketch> {
        let constant = self.builder.constant_like(x)?;
        match constant.value {
            Built::Int(value) => Some(Sketch::Int(value)),
            Built::Fixed { value, weak } => Some(Sketch::Number(value, weak)),
            _ => Some(Sketch::Number(constant.as_literal()?.ok()?, true)),
        }
    }

    /// The value of a sketch that is a constant.
    pub fn constant(&mut self, sketch: &Sketch) -> Result<Value<'p>> {
        Ok(match sketch {
            Sketch::None => Value::none(),
            Sketch::Ellipsis => Value::Data(Arg::Ellipsis),
            Sketch::Int(value) => self.builder.int(*value).into(),
            &Sketch::Number(value, weak) => {
                let number = if weak { self.builder.number(value) } else { self.builder.constant(value) };
                if self.is_native() { self.lasting(&number)? } else { number }.into()
            }
            Sketch::Text(text) => Value::Data(Arg::Str(text.clone())),
            Sketch::DType(dtype) => Value::Data(Arg::DType(*dtype)),
            Sketch::Import(path) => {
                let names = Vec::from_iter(self.outside()?.keep(path.clone()).split('.'));
                let known = (!path.contains('#')).then(|| self.import(&names, false).present().ok()).flatten();
                known.unwrap_or_else(|| Value::Hosted(path.clone()))
            }
            Sketch::Argument(place) => {
                self.object(read_at(*place), 0)?.ok_or_else(|| error!(Argument, "there is no object {place}"))?
            }
            Sketch::Items(holder, items) => {
                let items = items.iter().map(|item| self.constant(item)).collect::<Result<_>>()?;
                self.holding(holder.clone(), items)?
            }
            _ => bail!(Argument, "the host has given a type where it must give a constant"),
        })
    }
}
