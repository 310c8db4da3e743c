//! Parsed text, as instructions for a stack machine.
//!
//! With no tree, nothing recurses to parse, evaluate or drop an expression, however long or deep it is.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use crate::error::Span;

pub(super) type Name<'a> = Cow<'a, str>;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Action<'a> {
    /// Stands where an `Open` would, had the brackets held a tuple.
    Nothing,
    Int(i128),
    Float(f64),
    Bool(bool),
    Text(Arc<str>),
    None,
    Ellipsis,
    /// `called` says that arguments follow.
    Load {
        name: Name<'a>,
        called: bool,
    },
    Attribute {
        name: Name<'a>,
        called: bool,
    },
    /// An operator, by its op's name.
    Unary(&'static str),
    Binary(&'static str),
    /// Takes a value and a key.
    Index,
    /// Takes a start, a stop and a step.
    Slice,
    /// Starts the items that the matching `Tuple`, `List` or `Call` takes.
    Open,
    /// Replaces a tuple with its items.
    Spread,
    /// Makes a value a keyword argument.
    Keyword(Name<'a>),
    Tuple,
    List,
    /// Also takes the function, from under its arguments.
    Call,
    Duplicate,
    Store(Name<'a>),
    /// Replaces a tuple with `count` values, the first on top. The one at `rest` is a list of all that are left over.
    Unpack {
        count: usize,
        rest: Option<usize>,
    },
    /// Gives what a dotted path stands for. With `is_member`, the statement is `from ... import`.
    Import {
        path: Box<[Name<'a>]>,
        is_member: bool,
    },
    ImportAll(Box<[Name<'a>]>),
    /// Takes the defaults of this def, and binds its name.
    Define(usize),
    Return,
}

#[derive(Clone, Debug)]
pub(super) struct Instruction<'a> {
    pub action: Action<'a>,
    pub span: Span,
}

/// A place in [`Program::instructions`].
pub(super) type Routine = Range<usize>;

#[derive(Default)]
pub(super) struct Program<'a> {
    pub instructions: Vec<Instruction<'a>>,
    /// What is outside the defs, in order.
    pub top_level: Vec<Routine>,
    pub defs: Vec<Def<'a>>,
}

pub(super) struct Def<'a> {
    pub name: Name<'a>,
    pub span: Span,
    pub params: Vec<Param<'a>>,
    /// How many of the parameters may be given by position.
    pub positional: usize,
    /// The place of the result annotation among the tokens.
    pub annotation: Option<usize>,
    pub body: Routine,
}

pub(super) struct Param<'a> {
    pub name: Name<'a>,
    pub span: Span,
    /// Its place among the tokens. Only the kernel's are read, so a helper's may be anything.
    pub annotation: Option<usize>,
    pub has_default: bool,
}

/// An annotation such as `f32[rows, 3]`.
pub(super) struct Type<'a> {
    pub dtype: Name<'a>,
    pub sizes: Vec<Routine>,
    pub span: Span,
}

/// The annotations of the last def that are types of the language.
pub(super) struct Signature<'a> {
    pub params: Vec<Option<Type<'a>>>,
    pub results: Option<Vec<Type<'a>>>,
}

impl Signature<'_> {
    pub fn is_complete(&self) -> bool {
        self.params.iter().all(Option::is_some)
    }
}
