//! For a binding to a language whose functions and values a [`Function`](crate::Function) is to use as they are.
//!
//! The compiler asks an [`Object`] only for what the text uses, and remembers what it asked. Each later call asks the
//! same again, so a kernel is reused exactly while the answers are of the same [`Kind`], dtype and rank.

use std::sync::Arc;

use crate::error::Result;
use crate::runtime::{Input, Output};
pub use crate::source::Source;
use crate::tensor::DType;

/// An argument of a [`Function`](crate::Function), or anything that can be reached from one or from its scope.
pub trait Object: Sized {
    /// What it is.
    fn kind(&self) -> &Kind;

    /// Its elements, if it is [`Kind::Data`].
    fn input(&self) -> Option<&Input<'_>>;

    /// The same elements to write to, if it is data that a function may assign to.
    fn output(&self) -> Option<Output<'_>> {
        None
    }

    /// What it holds under `key`, if anything.
    fn member(&self, key: &Key) -> Result<Option<Self>>;
}

/// All that a kernel depends on about an [`Object`], apart from the dtype and shape of data.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Kind {
    /// A tensor or a number.
    Data,
    /// A Python int that no dtype holds.
    Int(i128),
    /// `None`.
    None,
    /// `...`.
    Ellipsis,
    /// A string.
    Str(Arc<str>),
    /// A dtype.
    DType(DType),
    /// A tuple of this many [`Key::Item`]s.
    Tuple(usize),
    /// A list of this many.
    List(usize),
    /// A slice, whose items are its start, stop and step.
    Slice,
    /// What this dotted path would import, such as `numpy`, `math.sqrt` or `builtins.sum`.
    Import(Arc<str>),
    /// One `def` or `lambda`. Its annotations are ignored, and its defaults and outer names are its members.
    Def(Source),
    /// A bound method, whose items are a [`Kind::Def`] and its first argument.
    Method,
    /// Anything else, with the name of its type. Only its members can be used.
    Other(Arc<str>),
}

/// A way from one [`Object`] to another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Key {
    /// What a name means in a def or a scope, where the text does not bind it.
    Name(Arc<str>),
    /// The default of a def's parameter.
    Default(Arc<str>),
    /// `object.name`.
    Attribute(Arc<str>),
    /// `object[0]`.
    Item(usize),
    /// `object['name']`.
    Entry(Arc<str>),
}

/// How a function's result is made of its kernel's outputs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Returned {
    /// The one at this place among [`BoundCall::outputs`](crate::BoundCall::outputs).
    Output(usize),
    /// An argument that the function has assigned to, by its place among the positional ones and then the keywords.
    Argument(usize),
    /// `None`.
    None,
    /// A tuple.
    Tuple(Vec<Returned>),
    /// A list.
    List(Vec<Returned>),
}

impl Object for Input<'_> {
    fn kind(&self) -> &Kind {
        &Kind::Data
    }

    fn input(&self) -> Option<&Input<'_>> {
        Some(self)
    }

    fn member(&self, _: &Key) -> Result<Option<Self>> {
        Ok(None)
    }
}
