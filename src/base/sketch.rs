//! What is known of a value while compiling, in terms that a host shares.

use std::sync::Arc;

use crate::base::tensor::{DType, Scalar};

/// A constant, or else the type of a value that only the call knows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Sketch {
    /// `None`.
    None,
    /// `...`.
    Ellipsis,
    /// This Python int.
    Int(i128),
    /// This number, and whether it is one of Python's.
    Number(Scalar, bool),
    /// This string.
    Text(Arc<str>),
    /// This dtype.
    DType(DType),
    /// What this dotted path would import. The host may make up paths for the classes that it has to name.
    Import(Arc<str>),
    /// The caller's object at this place, counted as for [`Returned::Argument`](crate::host::Returned::Argument).
    Argument(usize),
    /// Any number of this dtype, and whether it is one of Python's, unless that may change too.
    Scalar(DType, Option<bool>),
    /// Any array of this dtype and these lengths.
    Array(DType, Vec<Length>),
    /// These items, and no others. Those of a dict are pairs.
    Items(Holder, Vec<Sketch>),
    /// Any number of keys and values. A list has no keys, and a set no values.
    Container(Container, Box<[Sketch; 2]>),
    /// An object of the host's, of the class at this path. If that is empty, it may be any value.
    Opaque(Arc<str>),
    /// One of these.
    Either(Vec<Sketch>),
}

/// What is known of the size of an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Length {
    /// Nothing.
    Any,
    /// It is this.
    Fixed(usize),
    /// It is 0 or 1, and so broadcasts.
    AtMostOne,
}

/// One of Python's classes whose items can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Container {
    /// `list`.
    List,
    /// `dict`.
    Dict,
    /// `set`.
    Set,
}

/// What has items.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Holder {
    /// A tuple.
    Tuple,
    /// A namedtuple.
    Record(Arc<Record>),
    /// A list, a dict or a set.
    Container(Container),
}

/// The class of a namedtuple.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Record {
    /// As for [`Sketch::Import`].
    pub path: Arc<str>,
    /// The names of its items.
    pub fields: Vec<String>,
}

/// A call that the language cannot make itself.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Question {
    /// What is called, and then its arguments.
    pub args: Vec<Sketch>,
    /// The names of the last of those.
    pub keywords: Vec<Arc<str>>,
}

/// What a host says of a [`Question`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// It gives this constant.
    Known(Sketch),
    /// The [`Host`](crate::host::Host) makes it when the function runs.
    Late {
        /// What to call it in `explain`.
        name: Arc<str>,
        /// The type of what it gives.
        result: Sketch,
        /// What else it does.
        effect: Effect,
    },
    /// It raises the built-in exception of this name, with this message.
    Raises(String, String),
}

/// What a call does beside giving its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Nothing, so it is made only if that is used.
    None,
    /// It may fail, or change something that is no array.
    Other,
    /// It writes to the arrays that it is given.
    Writes,
}

impl Container {
    /// As Python has it.
    pub fn name(self) -> &'static str {
        match self {
            Container::List => "list",
            Container::Dict => "dict",
            Container::Set => "set",
        }
    }
}

impl Length {
    pub(crate) fn allows(self, size: usize) -> bool {
        match self {
            Length::Any => true,
            Length::Fixed(fixed) => size == fixed,
            Length::AtMostOne => size <= 1,
        }
    }
}

impl Sketch {
    /// The path of the class of strings.
    pub const STR: &str = "builtins.str";

    /// No value has it.
    pub const NEVER: Sketch = Sketch::Either(Vec::new());

    /// Whether `holds` for it or for any part of it.
    pub(crate) fn has(&self, holds: fn(&Sketch) -> bool) -> bool {
        holds(self)
            || matches!(self, Sketch::Items(_, parts) | Sketch::Either(parts) if parts.iter().any(|part| part.has(holds)))
    }

    /// Whether it takes no place at run time.
    pub(crate) fn is_constant(&self) -> bool {
        !self.has(|part| {
            matches!(
                part,
                Sketch::Scalar(..) | Sketch::Array(..) | Sketch::Container(..) | Sketch::Opaque(_) | Sketch::Either(_)
            )
        })
    }
}
