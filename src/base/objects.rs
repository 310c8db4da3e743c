//! What a function can ask of its host's objects, and what it can give back.

use std::sync::Arc;

use crate::base::arguments::{Input, Output};
use crate::base::error::Result;
use crate::base::sketch::{Answer, Container, Question};
use crate::base::source::Source;
use crate::base::tensor::DType;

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

    /// Whether data of rank 0 is an array all the same, and so can be assigned to.
    fn is_array(&self) -> bool {
        false
    }

    /// Whether both are one def or one other object. That tells recursion from a call of another closure of the same text.
    fn is_same(&self, _other: &Self) -> bool {
        false
    }

    /// What it holds under `key`, if anything.
    fn member(&self, key: &Key) -> Result<Option<Self>>;

    /// What a call gives that the language cannot make. `objects` finds what a [`Sketch::Argument`](crate::host::Sketch) stands
    /// for, and only a question that has one is asked again at later calls.
    fn answer<'a>(_question: &Question, _objects: &dyn Fn(usize) -> Option<&'a Self>) -> Result<Option<Answer>>
    where
        Self: 'a,
    {
        Ok(None)
    }

    /// Fails unless the elements of these foreign arrays go together by their places, whatever labels they have.
    fn check_aligned(_arrays: &[&Self]) -> Result<()> {
        Ok(())
    }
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
    /// A dict or a set, or a list of another class. Its items come from [`Object::answer`], or else the [`Host`](crate::host::Host).
    Container(Container),
    /// A long sequence of numbers, whose length is not compiled in. It has a [`Key::Length`] and a [`Key::Array`] too.
    Numbers {
        /// What it is, what its items are if they are sequences too, and so on.
        layers: Vec<Sequence>,
        /// What its numbers are.
        items: Items,
    },
    /// An instance of a class that derives from one of Python's numbers, which is its item 0.
    Derived,
    /// Another library's array or table, with the name of its type. Its methods are not compiled.
    Foreign(Arc<str>),
    /// A foreign array that is pandas' Series, of one of NumPy's dtypes.
    Series,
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

/// One of Python's sequences.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sequence {
    /// `list`.
    List,
    /// `tuple`.
    Tuple,
    /// `bytes`.
    Bytes,
}

/// The numbers in a sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Items {
    /// All are of one of Python's types, and the sequence is rectangular, with the same layers throughout.
    Python,
    /// The same for one of NumPy's types.
    NumPy,
    /// Anything else, so that an element of its array cannot stand for an item.
    Mixed,
}

/// A way to get an array from an object that is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Conversion {
    /// Its elements, for text that takes it for an array without saying so. It is an error if they are not all of its
    /// meaning, as where it has missing values or units.
    Plain,
    /// `np.asarray(object)`.
    AsArray,
    /// `np.frombuffer(object)`.
    FromBuffer,
    /// `np.from_dlpack(object)`.
    FromDlpack,
    /// `object.to_numpy()`.
    ToNumpy,
    /// `object.numpy()`.
    Numpy,
}

/// A way from one [`Object`] to another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Key {
    /// What a name means in a def or a scope, where the text does not bind it.
    Name(Arc<str>),
    /// The same in the scope of an expression that calls the name, where only what can be called counts.
    Function(Arc<str>),
    /// The default of a def's parameter.
    Default(Arc<str>),
    /// `object.name`.
    Attribute(Arc<str>),
    /// `object[0]`.
    Item(usize),
    /// `object['name']`.
    Entry(Arc<str>),
    /// In a def's scope: what a dotted path of the user's imports.
    Import(Arc<str>),
    /// The def or the method that a call of the object runs.
    Callee,
    /// `len(object)`.
    Length,
    /// The object as an array, of this dtype if the text asks for one.
    Array(Conversion, Option<DType>),
}

/// How a function's result is made of its kernel's outputs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Returned {
    /// The one at this place among [`BoundCall::outputs`](crate::BoundCall::outputs).
    Output(usize),
    /// An object of the caller's, by its place among the positional arguments, the keywords, and then the members that
    /// [`Function::bind_objects`](crate::Function::bind_objects) gives.
    Argument(usize),
    /// An output of rank 0, as one of Python's numbers.
    Number(usize),
    /// An output, as a sequence of numbers.
    Numbers(usize, Sequence, Items),
    /// An output, as the Series that is computed from the objects at these places.
    Series(usize, Vec<usize>),
    /// `None`.
    None,
    /// A tuple.
    Tuple(Vec<Returned>),
    /// A list.
    List(Vec<Returned>),
    /// The one of these whose place an output holds.
    Choice(usize, Vec<Returned>),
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
