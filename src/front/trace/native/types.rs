//! What a value is where ways meet, and the places that carry it there.

use std::rc::Rc;
use std::sync::Arc;

use super::Either;
use super::classes::Class;
use super::collections::{Collection, Part};
use super::extents::{Extent, Extents};
use super::runs::Root;
use super::ways::CARRIED;
use crate::base::error::{Result, error};
use crate::base::sketch::Holder;
use crate::base::tensor::DType;
use crate::front::builder::Arg;
use crate::front::trace::machine::Machine;
use crate::front::trace::sites::Site;
use crate::front::trace::value::Value;
use crate::ir::procedure::Place;

/// The most types that one name may have.
const MOST_OPTIONS: usize = 8;

#[derive(Clone)]
pub(in crate::front::trace) enum Type<'p> {
    /// It is this on every way.
    Same(Value<'p>),
    /// With whether it is one of Python's numbers, unless only the call can tell.
    Scalar(DType, Option<bool>),
    Array(DType, Extents),
    Items {
        items: Vec<Type<'p>>,
        holder: Holder,
    },
    Collection(Class<'p>),
    Opaque(Arc<str>),
    /// No two of them are of one class.
    Either(Vec<Type<'p>>),
    /// No places can carry it.
    Lost,
}

impl<'p> Type<'p> {
    /// That of one of Python's numbers.
    pub fn python(dtype: DType) -> Self {
        Type::Scalar(dtype, Some(true))
    }

    pub fn is(&self, other: &Type<'p>) -> bool {
        let all = |a: &[Type<'p>], b: &[Type<'p>]| a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.is(b));
        match (self, other) {
            (Type::Same(a), Type::Same(b)) => a.is_same(b),
            (Type::Scalar(a, is_weak), Type::Scalar(b, other)) => (a, is_weak) == (b, other),
            (Type::Array(a, extents), Type::Array(b, other)) => (a, extents) == (b, other),
            (Type::Items { items: a, holder }, Type::Items { items: b, holder: other }) => holder == other && all(a, b),
            (Type::Collection(a), Type::Collection(b)) => a.is(b),
            (Type::Opaque(a), Type::Opaque(b)) => a == b,
            (Type::Either(a), Type::Either(b)) => all(a, b),
            _ => matches!((self, other), (Type::Lost, Type::Lost)),
        }
    }

    /// Whether the same places can carry both. An axis that broadcasts makes a class of its own.
    fn is_of_class(&self, other: &Type<'p>) -> bool {
        let stretches = |extent: &Extent| matches!(extent, Extent::Fixed(1) | Extent::AtMostOne);
        match (self, other) {
            (Type::Scalar(a, _), Type::Scalar(b, _)) => a == b,
            (Type::Array(a, extents), Type::Array(b, other)) => {
                a == b && extents.iter().map(stretches).eq(other.iter().map(stretches))
            }
            (Type::Items { items: a, holder }, Type::Items { items: b, holder: other }) => {
                (a.len(), holder) == (b.len(), other)
            }
            (Type::Collection(a), Type::Collection(b)) => a.container() == b.container(),
            _ => self.is(other),
        }
    }

    fn options(self) -> Vec<Type<'p>> {
        if let Type::Either(options) = self { options } else { vec![self] }
    }

    fn of_items(items: Vec<Type<'p>>, holder: Holder) -> Self {
        if items.iter().any(|item| matches!(item, Type::Lost)) { Type::Lost } else { Type::Items { items, holder } }
    }

    /// The type that holds both, which have no variables in them.
    pub fn or(self, other: Type<'p>) -> Self {
        let mut options = self.options();
        for option in other.options() {
            match options.iter_mut().find(|known| known.is_of_class(&option)) {
                Some(known) => *known = known.clone().or_of_class(option),
                None => options.push(option),
            }
        }
        match options.len() {
            count if count > MOST_OPTIONS || options.iter().any(|option| matches!(option, Type::Lost)) => Type::Lost,
            1 => options.remove(0),
            _ => Type::Either(options),
        }
    }

    fn or_of_class(self, other: Type<'p>) -> Self {
        let either = |(a, b): (Extent, Extent)| match a {
            _ if a == b => a,
            Extent::Fixed(1) | Extent::AtMostOne => Extent::AtMostOne,
            _ => Extent::Any,
        };
        match (self, other) {
            (Type::Scalar(dtype, a), Type::Scalar(_, b)) => Type::Scalar(dtype, a.filter(|_| a == b)),
            (Type::Array(dtype, a), Type::Array(_, b)) => {
                Type::Array(dtype, a.into_iter().zip(b).map(either).collect())
            }
            (Type::Items { items, holder }, Type::Items { items: other, .. }) => {
                Type::of_items(items.into_iter().zip(other).map(|(a, b)| a.or(b)).collect(), holder)
            }
            (Type::Collection(class), Type::Collection(other)) => {
                class.merge(&other);
                Type::Collection(class)
            }
            (same, _) => same,
        }
    }
}

impl<'p> Machine<'p> {
    /// The type of `value` that has none of its variables and slots in it.
    pub(super) fn general(&mut self, value: &Value<'p>) -> Type<'p> {
        if self.budget.work(1).is_err() {
            return Type::Lost;
        }
        let is_literal = |arg: &Arg| arg.as_expr().is_none_or(|x| x.as_constant().is_some());
        match value {
            Value::Data(Arg::Expr(x)) if x.as_literal().is_none_or(|literal| literal.is_ok()) => {
                Type::Scalar(x.element(), Some(x.is_weak()))
            }
            Value::Either(either) => match either.as_maybe() {
                Some((x, _)) => Type::Scalar(x.element(), None),
                None => Vec::from_iter(either.options.iter().map(|option| self.general(option)))
                    .into_iter()
                    .reduce(Type::or)
                    .unwrap_or(Type::Lost),
            },
            &Value::Array(slot) => Type::Array(self.type_of_slot(slot).0, self.native.arrays[slot].extents.clone()),
            Value::Collection(own) if own.is_whole() => Type::Collection(own.class.clone()),
            Value::Opaque(_, class) => Type::Opaque(class.clone()),
            _ if let Some(id) = self.object_of(value) => {
                self.sites.suspects.extend(self.container(value).map(|_| Site::Outside(id)));
                Type::Same(value.clone())
            }
            Value::Tuple(items) => Type::of_items(
                items.iter().map(|item| self.general(item)).collect(),
                self.holder(value).unwrap_or(Holder::Tuple),
            ),
            // A list that holds itself has no type.
            &Value::List(list) | &Value::Table(_, list) => {
                self.native.frozen.insert(list);
                self.sites.suspects.extend(self.sites.of_lists.get(&list));
                let items = std::mem::replace(&mut self.lists[list], vec![Value::Lost]);
                let types = items.iter().map(|item| self.general(item)).collect();
                self.lists[list] = items;
                Type::of_items(types, self.holder(value).unwrap_or(Holder::Tuple))
            }
            Value::Def(closure) if closure.receiver.as_ref().is_some_and(|own| self.object_of(own).is_none()) => {
                Type::Lost
            }
            Value::Data(Arg::Slice(parts)) if !parts.iter().all(is_literal) => Type::Lost,
            Value::Def(closure)
                if closure.env > self.env
                    || !closure.defaults.iter().all(|own| matches!(own, Value::Data(arg) if is_literal(arg))) =>
            {
                Type::Lost
            }
            Value::Numbers(_)
            | Value::Foreign(_)
            | Value::Iterable(_)
            | Value::Method(..)
            | Value::Collection(_)
            | Value::Generator(_)
            | Value::Lost => Type::Lost,
            _ => Type::Same(value.clone()),
        }
    }

    /// The type that holds `value` too.
    pub(super) fn widened(&mut self, old: &Type<'p>, value: &Value<'p>) -> Type<'p> {
        match (old, value) {
            (Type::Same(known), _) if known.is_same(value) => old.clone(),
            (Type::Same(known @ Value::Tuple(items)), Value::Tuple(_))
                if self.object_of(known).is_none()
                    && let Some(holder) = self.holder(known) =>
            {
                self.widened(&Type::Items { items: items.iter().cloned().map(Type::Same).collect(), holder }, value)
            }
            (Type::Items { items, holder }, Value::Tuple(values))
                if items.len() == values.len()
                    && self.holder(value).as_ref() == Some(holder)
                    && self.object_of(value).is_none() =>
            {
                Type::of_items(
                    items.iter().zip(values.iter()).map(|(item, value)| self.widened(item, value)).collect(),
                    holder.clone(),
                )
            }
            _ => self.without_places(old).or(self.general(value)),
        }
    }

    fn without_places(&mut self, own: &Type<'p>) -> Type<'p> {
        match own {
            Type::Same(value) => self.general(value),
            Type::Items { items, holder } => {
                Type::of_items(items.iter().map(|item| self.without_places(item)).collect(), holder.clone())
            }
            _ => own.clone(),
        }
    }

    /// A value of this type in new places, which it adds to `places`.
    pub(super) fn receive(&mut self, own: &Type<'p>, places: &mut Vec<Place>) -> Value<'p> {
        let object = |this: &mut Self, places: &mut Vec<Place>| {
            let object = this.native.writer.object();
            places.push(Place::Object(object));
            object
        };
        let mut variable = |this: &mut Self, dtype| {
            let variable = this.native.writer.variable(dtype);
            places.push(Place::Scalar(variable));
            variable
        };
        match own {
            Type::Same(value) => value.clone(),
            Type::Lost => Value::Lost,
            &Type::Scalar(dtype, is_weak) => {
                let number = variable(self, dtype);
                match is_weak {
                    Some(is_weak) => self.outer(number, is_weak).into(),
                    None => Either::maybe(self.outer(number, false), variable(self, DType::Bool)),
                }
            }
            Type::Array(dtype, extents) => {
                let slot = self.new_slot(*dtype, extents.clone(), Some(Root::Unknown));
                places.push(Place::Array(slot));
                Value::Array(slot)
            }
            Type::Items { items, holder } => {
                let items = Vec::from_iter(items.iter().map(|item| self.receive(item, places)));
                self.frozen(holder.clone(), items)
            }
            Type::Collection(class) => Value::Collection(Rc::new(Collection {
                object: object(self, places),
                class: class.clone(),
                part: Part::Whole,
            })),
            Type::Opaque(class) => Value::Opaque(object(self, places), class.clone()),
            Type::Either(options) => {
                let tag = variable(self, DType::I64);
                let options = (0..).zip(options).map(|(tag, option)| (tag, self.receive(option, places))).collect();
                Value::Either(Rc::new(Either::tagged(tag, options)))
            }
        }
    }

    /// A copy, which must not change, since what it is a copy of would not.
    pub(super) fn frozen(&mut self, holder: Holder, items: Vec<Value<'p>>) -> Value<'p> {
        self.native.frozen.extend(matches!(holder, Holder::Container(_)).then_some(self.lists.len()));
        self.held_by(holder, items)
    }

    /// What each place of these types gets for these values. Nothing may be pending.
    pub(super) fn send_all(&mut self, types: &[Type<'p>], values: &[Value<'p>]) -> Result<Vec<Option<Place>>> {
        let mut args = Vec::new();
        types.iter().zip(values).try_for_each(|(own, value)| self.send(own, Some(value), &mut args))?;
        Ok(args)
    }

    fn send(&mut self, own: &Type<'p>, value: Option<&Value<'p>>, args: &mut Vec<Option<Place>>) -> Result<()> {
        match (own, value) {
            (Type::Same(_) | Type::Lost, _) => {}
            (Type::Scalar(_, is_weak), None) => {
                args.extend(std::iter::repeat_n(None, 1 + usize::from(is_weak.is_none())))
            }
            (Type::Scalar(_, is_weak), Some(Value::Data(Arg::Expr(x)))) => {
                args.push(Some(Place::Scalar(self.variable(x)?)));
                args.extend(is_weak.is_none().then(|| Some(Place::Scalar(self.native.writer.constant(x.is_weak())))));
            }
            (Type::Scalar(_, None), Some(Value::Either(either))) if let Some((x, is_weak)) = either.as_maybe() => {
                args.extend([self.variable(x)?, is_weak].map(|variable| Some(Place::Scalar(variable))));
            }
            (Type::Array(..), _) => args.push(value.and_then(Value::as_array).map(Place::Array)),
            (Type::Collection(_) | Type::Opaque(_), None) => args.push(None),
            (Type::Collection(_), Some(Value::Collection(own))) => args.push(Some(Place::Object(own.object))),
            (Type::Opaque(_), Some(Value::Opaque(object, _))) => args.push(Some(Place::Object(*object))),
            (Type::Items { items, .. }, _) => {
                let values = value.map_or(&[][..], |value| self.items_within(value)).to_vec();
                items.iter().enumerate().try_for_each(|(at, item)| self.send(item, values.get(at), args))?;
            }
            (Type::Either(options), _) => self.send_either(options, value, args)?,
            _ => return Err(error!(Internal, "a value is not of the type that it is passed as")),
        }
        Ok(())
    }

    fn send_either(
        &mut self,
        options: &[Type<'p>],
        value: Option<&Value<'p>>,
        args: &mut Vec<Option<Place>>,
    ) -> Result<()> {
        let (tag, sources) = match value {
            Some(Value::Either(either)) if either.as_maybe().is_none() => {
                (Some(either.tag), Vec::from_iter(either.cases()))
            }
            _ => (None, Vec::from_iter(value.map(|value| (0, value)))),
        };
        let (mut values, mut tags) = (vec![None; options.len()], Vec::new());
        for (old, source) in sources {
            let class = self.general(source);
            let new = options.iter().position(|option| option.is_of_class(&class));
            let new = new.ok_or_else(|| {
                error!(Type as NotImplementedError, "the types of a value do not settle, and {CARRIED}")
            })?;
            values[new] = Some(source);
            tags.push((old, new as i64));
        }
        let writer = &mut self.native.writer;
        let first = tags.first().map(|first| writer.constant(first.1));
        let tag = match (tag, first) {
            (Some(tag), _) if tags.iter().all(|(old, new)| old == new) => Some(tag),
            (Some(tag), Some(first)) => Some(tags[1..].iter().fold(first, |otherwise, &(old, new)| {
                let (is_it, new) = (writer.compare("equal", tag, old), writer.constant(new));
                writer.apply("where", &[is_it, new, otherwise])
            })),
            _ => first,
        };
        args.push(tag.map(Place::Scalar));
        options.iter().zip(values).try_for_each(|(option, value)| self.send(option, value, args))
    }
}
