//! Parsed text, as instructions for a stack machine.
//!
//! With no tree, nothing recurses to parse, evaluate or drop an expression, however long or deep it is.

use std::borrow::Cow;
use std::sync::Arc;

use crate::base::error::{Exception, Span};
use crate::base::source::Manner;

pub(in crate::front) type Name<'a> = Cow<'a, str>;

/// The name that each side of a conditional expression is assigned to, so that it is a branch like any other.
pub(in crate::front) const CHOICE: &str = "this choice";

#[derive(Clone, Debug, PartialEq)]
pub(in crate::front) enum Action<'a> {
    /// Stands where an `Open` would, had the brackets held a tuple.
    Nothing,
    Int(i128),
    Float(f64),
    Imaginary(f64),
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
    Not,
    Is,
    In,
    /// Takes a value and a key.
    Index,
    /// Takes a start, a stop and a step.
    Slice,
    /// Starts the items that the matching `Tuple`, `List` or `Call` takes.
    Open,
    /// Makes a tuple of a key and a value.
    Pair,
    /// Calls the def of the prelude, or the function of Python's, that has this name, on this many values.
    Builtin(&'static str, usize),
    /// Replaces a tuple with its items.
    Spread,
    /// Makes the items of a dict keyword arguments.
    SpreadKeywords,
    /// Makes a value a keyword argument.
    Keyword(Name<'a>),
    Tuple,
    List,
    /// Also takes the function, from under its arguments.
    Call,
    /// Repeats this many values.
    Duplicate(usize),
    /// Repeats a value, for `:=`.
    Keep,
    /// Give what a name holds after `del`, and where it has a value that is not known.
    Unbound,
    Lost,
    /// Stands for a statement that is left out, and says so if it is reached.
    Lacking(Arc<str>),
    /// Turns `a, b` into `b, a, b`, for a chain of comparisons.
    Tuck,
    /// Drops the result of a call that is a statement.
    Discard,
    /// Drops what a `with` has made.
    Enter,
    Store(Name<'a>),
    /// The first and the last step of `name += value`.
    LoadLocal(Name<'a>),
    StoreBack(Name<'a>),
    /// Loads and unbinds [`CHOICE`].
    TakeChoice,
    /// An operator such as `+=`, by its op's name.
    InPlace(&'static str),
    /// Takes a value, a tensor and a key; or with `is_last`, the value after those.
    StoreItem {
        is_last: bool,
    },
    /// Takes a value and its owner; or with `is_last`, the value after that.
    StoreAttribute {
        name: Name<'a>,
        is_last: bool,
    },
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
    /// Takes the defaults of this def, and gives the function.
    Define(usize),
    Return,
    Raise {
        exception: Exception,
        /// The path of its class, if that is none of the [`Exception`]s.
        other: Option<Arc<str>>,
        message: Arc<str>,
        /// Whether the message is an f-string.
        has_fields: bool,
    },
    /// A bare `raise`.
    RaiseAgain,
    /// The `len` instructions of its body are followed by those of each handler, and then by those of its `else`.
    Try {
        len: usize,
        handlers: Arc<[Handler]>,
        otherwise: usize,
    },
    /// Takes a condition. Each has its `Else`, `skip` instructions on, and that its `EndIf` likewise.
    If {
        skip: usize,
    },
    Else {
        skip: usize,
    },
    EndIf,
    /// Takes the left side of `and` or `or`. If that settles it, it skips the right side and the `Join`.
    ShortCircuit {
        stops_on: bool,
        skip: usize,
    },
    Join {
        stops_on: bool,
    },
    /// Follows the first comparison of `a < b < c`, whose `Both` is `skip` instructions on.
    Chain {
        skip: usize,
    },
    /// Ends `a < b < c`.
    Both,
    /// Takes what a `for` goes over, and gives each item to the `len` instructions that come before its `Next`.
    Iterate {
        len: usize,
        may_stay: bool,
    },
    /// The same for a `while`, whose first `test` instructions give its condition.
    While {
        test: usize,
        len: usize,
    },
    Next,
    /// Follows a `Next`. A `break` skips the `len` instructions after it.
    LoopElse {
        len: usize,
    },
    Break,
    Continue,
    /// Starts a comprehension, which has names of its own and `len` instructions; adds an item to a list; and ends it.
    Collect {
        len: usize,
        is_generator: bool,
    },
    Append,
    Collected {
        is_generator: bool,
    },
    /// Gives an item of a generator.
    Yield,
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::front) struct Handler {
    /// The last names of the classes that it catches.
    pub classes: Vec<Arc<str>>,
    pub len: usize,
}

#[derive(Clone, Debug)]
pub(in crate::front) struct Instruction<'a> {
    pub action: Action<'a>,
    pub span: Span,
}

impl<'a> Instruction<'a> {
    /// One that stands nowhere in the text.
    pub const fn of(action: Action<'a>) -> Self {
        Instruction { action, span: Span::NOWHERE }
    }
}

/// A place in [`Program::routines`].
pub(in crate::front) type Routine = usize;

#[derive(Default)]
pub(in crate::front) struct Program<'a> {
    pub routines: Vec<Vec<Instruction<'a>>>,
    /// What is outside the defs, in order.
    pub top_level: Vec<Routine>,
    /// One that is nested comes before the one that it is in.
    pub defs: Vec<Def<'a>>,
    /// The place of the last def that is not inside anything.
    pub last_def: Option<usize>,
    pub manner: Manner,
    /// Whether it is a def of the prelude.
    pub is_prelude: bool,
}

pub(in crate::front) struct Def<'a> {
    pub name: Name<'a>,
    pub span: Span,
    pub params: Vec<Param<'a>>,
    /// Its `*args` and its `**kwargs`.
    pub rest: Option<Name<'a>>,
    pub keywords: Option<Name<'a>>,
    pub is_generator: bool,
    /// How many of the parameters must be given by position, and how many may.
    pub unnamed: usize,
    pub positional: usize,
    /// The place of the result annotation among the tokens.
    pub annotation: Option<usize>,
    pub body: Routine,
}

impl<'a> Def<'a> {
    pub fn named(name: Name<'a>, span: Span) -> Self {
        let (params, rest, keywords, is_generator, unnamed, positional, annotation, body) = Default::default();
        Def { name, span, params, rest, keywords, is_generator, unnamed, positional, annotation, body }
    }

    /// Those of all its parameters.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.params.iter().map(|param| &param.name).chain(&self.rest).chain(&self.keywords).map(|name| &**name)
    }
}

pub(in crate::front) struct Param<'a> {
    pub name: Name<'a>,
    pub span: Span,
    /// Its place among the tokens. Only the kernel's are read, so a helper's may be anything.
    pub annotation: Option<usize>,
    pub has_default: bool,
}

/// An annotation such as `f32[rows, 3]`.
pub(in crate::front) struct Type<'a> {
    pub dtype: Name<'a>,
    /// Each with its text.
    pub sizes: Vec<(Routine, String)>,
    pub span: Span,
}

/// The annotations of the last def that are types of the language.
pub(in crate::front) struct Signature<'a> {
    pub params: Vec<Option<Type<'a>>>,
    pub results: Option<Vec<Type<'a>>>,
}

impl Signature<'_> {
    pub fn is_complete(&self) -> bool {
        self.params.iter().all(Option::is_some)
    }
}

impl Program<'_> {
    /// A name or a string of its own that has this text.
    pub fn spelling_of(&self, text: &str) -> Option<&str> {
        let mut words = self.routines.iter().flatten().filter_map(|instruction| match &instruction.action {
            Action::Keyword(name) => Some(&**name),
            Action::Text(text) => Some(&**text),
            _ => None,
        });
        words.find(|word| *word == text)
    }
}
