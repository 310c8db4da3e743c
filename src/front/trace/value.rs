//! What an expression can stand for while a text is being traced.

use std::rc::Rc;
use std::sync::Arc;

use super::arrays::ArrayId;
use super::foreign::Foreign;
use super::iterable::Iterable;
use super::machine::EnvId;
use super::native::{Collection, Either, Generator};
use super::numbers::Numbers;
use super::read::ReadId;
use crate::base::error::{Error, Result, Span, bail};
use crate::base::objects::Sequence;
use crate::base::sketch::{Container, Sketch};
use crate::base::tensor::DType;
use crate::front::builder::{Arg, Expr};
use crate::front::parse::program::{Action, Def, Program};
use crate::ir::procedure::ObjectId;

/// A place among the machine's lists.
pub(super) type ListId = usize;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Module {
    Numpy,
    /// `numpy.lib`, and its `stride_tricks`.
    Lib,
    /// `numpy.linalg`.
    Linalg,
    Math,
    /// `builtins`.
    Python,
    Scipy,
    /// `scipy.special`.
    Special,
    /// The registered symbols. It is only ever the prefix of a function.
    Symbols,
    /// Likewise, the steps of the prelude.
    Steps,
}

impl Module {
    pub fn path(self) -> &'static str {
        match self {
            Module::Numpy => "numpy",
            Module::Lib => "numpy.lib.stride_tricks",
            Module::Linalg => "numpy.linalg",
            Module::Math => "math",
            Module::Python => "builtins",
            Module::Scipy => "scipy",
            Module::Special => "scipy.special",
            Module::Symbols | Module::Steps => "cinn_jit",
        }
    }

    /// Whether its functions take a list for an array.
    pub fn is_of_arrays(self) -> bool {
        matches!(self, Module::Numpy | Module::Special | Module::Symbols)
    }
}

#[derive(Clone)]
pub(super) enum Value<'p> {
    /// A number, or something that is no tensor and no tuple.
    Data(Arg),
    Array(ArrayId),
    Tuple(Rc<[Value<'p>]>),
    List(ListId),
    /// A set of constants, or a dict whose keys are. The list has those, or the pairs.
    Table(Container, ListId),
    Collection(Rc<Collection<'p>>),
    Generator(Rc<Generator<'p>>),
    /// What only the host knows: the thing at a path, and an object of the class at a path.
    Hosted(Arc<str>),
    Opaque(ObjectId, Arc<str>),
    Numbers(Rc<Numbers>),
    Iterable(Rc<Iterable<'p>>),
    /// One of NumPy's scalar types, such as `np.float32`. Only a dtype equals strings and `None`.
    Class(DType),
    Module(Module),
    /// An op, a registered function or one of Python's own, and the prefix that it was written with.
    Function(Option<Module>, &'p str),
    Method(Rc<Value<'p>>, &'p str),
    /// A ufunc and one of its methods, as in `np.add.reduce`.
    Ufunc(&'p str, &'p str),
    /// What `finfo` or `iinfo` gives.
    Limits(DType),
    Def(Rc<Closure<'p>>),
    /// Something from outside the text, of which only members can be used, and its description.
    Object(ReadId, &'p str),
    Foreign(Rc<Foreign<'p>>),
    /// An object whose class derives from one of Python's numbers, as an `IntEnum` does. It is this number in Python's
    /// own arithmetic, but NumPy does not take it for weak.
    Derived(ReadId, Expr),
    /// What an import could not find. That is an error only if the name is used.
    Missing(Error),
    /// What `errstate` gives.
    Context,
    Either(Rc<Either<'p>>),
    /// What a name holds on a way that has not assigned to it.
    Unbound,
    /// What it holds where ways meet that have given it values which no places can carry.
    Lost,
}

/// A def, and what it has beside its text.
#[derive(Clone)]
pub(super) struct Closure<'p> {
    pub program: &'p Program<'p>,
    pub def: &'p Def<'p>,
    /// One for each parameter that has one.
    pub defaults: Vec<Value<'p>>,
    /// The variables around it, if it is nested.
    pub env: Option<EnvId>,
    /// The object that its outer names come from, if it is or is inside a host's. Only the former has no `env`, and has
    /// its defaults there too.
    pub outside: Option<ReadId>,
    /// The first argument of a bound method.
    pub receiver: Option<Value<'p>>,
    /// Whether its arguments have been held to the signatures that a decorator has given it.
    pub has_its_types: bool,
}

impl<'p> Closure<'p> {
    /// One that is not nested, and has no defaults of its own.
    pub fn new(program: &'p Program<'p>, def: &'p Def<'p>, outside: Option<ReadId>) -> Self {
        Closure { program, def, defaults: Vec::new(), env: None, outside, receiver: None, has_its_types: false }
    }

    pub fn place_of_return(&self) -> Option<Span> {
        let body = &self.program.routines[self.def.body];
        body.iter().rfind(|instruction| instruction.action == Action::Return).map(|instruction| instruction.span)
    }
}

impl From<Expr> for Value<'_> {
    /// For a number.
    fn from(expr: Expr) -> Self {
        Value::Data(Arg::Expr(expr))
    }
}

impl<'p> Value<'p> {
    pub fn none() -> Self {
        Value::Data(Arg::None)
    }

    pub fn describe(&self) -> &str {
        match self {
            Value::Data(Arg::Expr(_)) | Value::Array(_) | Value::Derived(..) => "a number or a tensor",
            Value::Data(Arg::None) => "`None`",
            Value::Data(Arg::Ellipsis) => "`...`",
            Value::Data(Arg::DType(_)) | Value::Class(_) => "a dtype",
            Value::Data(Arg::Str(_)) => "a string",
            Value::Data(Arg::Tuple(_)) | Value::Tuple(_) => "a tuple",
            Value::Data(Arg::Slice(_)) => "a slice",
            Value::List(_) => "a list",
            Value::Table(Container::Set, _) => "a set",
            Value::Table(..) => "a dict",
            Value::Collection(own) if own.is_list() => "a list whose length only the call knows",
            Value::Collection(_) => "a dict or a set whose keys only the call knows",
            Value::Generator(_) => "a generator",
            Value::Hosted(path) => path,
            Value::Opaque(_, class) if &**class == Sketch::STR => "a string that only the call knows",
            Value::Opaque(_, class) => class,
            Value::Iterable(_) => "a range or an iterator",
            Value::Context => "a context",
            Value::Either(_) => "a value whose type only the call can tell",
            Value::Lost | Value::Unbound => "a variable",
            Value::Numbers(numbers) => numbers.describe(),
            Value::Object(_, description) => description,
            Value::Foreign(foreign) => foreign.description,
            Value::Module(_) | Value::Missing(_) => "a module",
            Value::Limits(_) => "the limits of a dtype",
            Value::Function(..) | Value::Method(..) | Value::Ufunc(..) | Value::Def(_) => {
                "a function that is not called"
            }
        }
    }

    /// A function, for an error about its call.
    pub fn as_called(&self) -> String {
        match self {
            Value::Function(_, name) | Value::Method(_, name) => format!("`{name}`"),
            Value::Ufunc(ufunc, method) => format!("`{ufunc}.{method}`"),
            _ => "this call".into(),
        }
    }

    /// Whether both are certain to be one value, in a procedure.
    pub fn is_same(&self, other: &Value<'p>) -> bool {
        fn is_same_arg(a: &Arg, b: &Arg) -> bool {
            match (a, b) {
                (Arg::Expr(a), Arg::Expr(b)) => a.is_same_scalar(b),
                (Arg::None, Arg::None) | (Arg::Ellipsis, Arg::Ellipsis) => true,
                (Arg::DType(a), Arg::DType(b)) => a == b,
                (Arg::Str(a), Arg::Str(b)) => a == b,
                (Arg::Slice(a), Arg::Slice(b)) => a.iter().zip(b.iter()).all(|(a, b)| is_same_arg(a, b)),
                _ => false,
            }
        }
        match (self, other) {
            (Value::Data(a), Value::Data(b)) => is_same_arg(a, b),
            (Value::Array(a), Value::Array(b))
            | (Value::List(a), Value::List(b))
            | (Value::Table(_, a), Value::Table(_, b))
            | (Value::Opaque(a, _), Value::Opaque(b, _)) => a == b,
            (Value::Collection(a), Value::Collection(b)) => (a.object, a.part) == (b.object, b.part),
            (Value::Hosted(a), Value::Hosted(b)) => a == b,
            (Value::Generator(a), Value::Generator(b)) => Rc::ptr_eq(a, b),
            (Value::Object(a, _), Value::Object(b, _)) | (Value::Derived(a, _), Value::Derived(b, _)) => a == b,
            (Value::Class(a), Value::Class(b)) | (Value::Limits(a), Value::Limits(b)) => a == b,
            (Value::Module(a), Value::Module(b)) => a == b,
            (Value::Function(a, name), Value::Function(b, other)) => (a, name) == (b, other),
            (Value::Ufunc(a, name), Value::Ufunc(b, other)) => (a, name) == (b, other),
            (Value::Method(a, name), Value::Method(b, other)) => name == other && a.is_same(b),
            (Value::Tuple(a), Value::Tuple(b)) => Rc::ptr_eq(a, b),
            (Value::Numbers(a), Value::Numbers(b)) => Rc::ptr_eq(a, b),
            (Value::Iterable(a), Value::Iterable(b)) => Rc::ptr_eq(a, b),
            (Value::Def(a), Value::Def(b)) => Rc::ptr_eq(a, b),
            (Value::Foreign(a), Value::Foreign(b)) => Rc::ptr_eq(a, b),
            (Value::Either(a), Value::Either(b)) => Rc::ptr_eq(a, b),
            (Value::Missing(a), Value::Missing(b)) => a.message() == b.message(),
            _ => matches!(
                (self, other),
                (Value::Context, Value::Context) | (Value::Unbound, Value::Unbound) | (Value::Lost, Value::Lost)
            ),
        }
    }

    pub fn present(self) -> Result<Self> {
        if let Value::Missing(error) = self { Err(error) } else { Ok(self) }
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Value::Data(Arg::None))
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Value::Data(Arg::Str(_))) || matches!(self, Value::Opaque(_, class) if &**class == Sketch::STR)
    }

    /// Whether it is an object that exists only at run time.
    pub fn is_late(&self) -> bool {
        matches!(self, Value::Collection(_) | Value::Opaque(..))
    }

    pub fn is_late_list(&self) -> bool {
        matches!(self, Value::Collection(own) if own.is_list())
    }

    pub fn is_sequence(&self) -> bool {
        matches!(self, Value::Tuple(_) | Value::List(_))
    }

    /// Which of Python's sequences it is, however it is held.
    pub fn sequence(&self) -> Option<Sequence> {
        match self {
            Value::Tuple(_) => Some(Sequence::Tuple),
            Value::List(_) => Some(Sequence::List),
            Value::Numbers(numbers) => Some(numbers.sequence()),
            _ => None,
        }
    }

    pub fn as_foreign(&self) -> Option<&Foreign<'p>> {
        if let Value::Foreign(foreign) = self { Some(foreign) } else { None }
    }

    /// What it is to Python's own arithmetic.
    pub fn underived(self) -> Self {
        if let Value::Derived(_, number) = self { number.into() } else { self }
    }

    /// Whether it is a number or an array.
    pub fn is_tensor(&self) -> bool {
        matches!(self, Value::Array(_) | Value::Data(Arg::Expr(_)))
    }

    /// Whether it is one of NumPy's arrays or scalars, whose operators convert the other operand.
    pub fn is_numpys(&self) -> bool {
        matches!(self, Value::Array(_)) || matches!(self, Value::Data(Arg::Expr(x)) if !x.is_weak())
    }

    pub fn tuple_items(&self) -> &[Value<'p>] {
        if let Value::Tuple(items) = self { items } else { &[] }
    }

    pub fn as_array(&self) -> Option<ArrayId> {
        if let Value::Array(array) = self { Some(*array) } else { None }
    }

    pub fn is_python_number(&self) -> bool {
        matches!(self, Value::Data(Arg::Expr(x)) if x.is_weak())
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Value::Data(Arg::Expr(x)) if x.element().is_integer())
    }

    /// How often a sequence is repeated by a product with this, if it is. Any integer scalar does that in Python.
    pub fn repeats(&self) -> Result<Option<i128>> {
        let Value::Data(Arg::Expr(x)) = self else { return Ok(None) };
        if x.rank() > 0 || x.element().is_float() {
            return Ok(None);
        }
        match x.as_float().or_else(|| Some(x.as_size()?.as_const()? as f64)) {
            Some(times) => Ok(Some(times as i128)),
            None => bail!(
                Type,
                "`*` repeats a tuple or a list, so the count must be a constant; to multiply its items, write \
                 `array(items)`"
            ),
        }
    }

    pub fn as_dtype(&self) -> Option<DType> {
        match self {
            Value::Data(Arg::DType(dtype)) | Value::Class(dtype) => Some(*dtype),
            // `astype(float)` and `dtype=int`.
            Value::Function(None, "complex") => Some(DType::C128),
            Value::Function(None, "float") => Some(DType::F64),
            Value::Function(None, "int") => Some(DType::I64),
            Value::Function(Some(Module::Python), "bool") => Some(DType::Bool),
            _ => None,
        }
    }
}

/// The argument `dtype`, unless it is left out or `None`.
pub(super) fn to_dtype(given: Option<&Value<'_>>) -> Result<Option<DType>> {
    match given {
        None | Some(Value::Data(Arg::None)) => Ok(None),
        Some(Value::Data(Arg::Str(text))) => DType::quoted(text).map(Some),
        Some(other) if let Some(dtype) = other.as_dtype() => Ok(Some(dtype)),
        Some(other) => bail!(Type, "expected a dtype, but this is {}", other.describe()),
    }
}

/// The value of an integer that is known at compile time.
pub(super) fn integer(arg: &Arg) -> Option<i128> {
    if let Arg::Expr(expr) = arg { expr.as_index() } else { None }
}

/// The place that an integer key names among `len` items.
pub(super) fn place(len: usize, key: &Arg) -> Result<usize> {
    let Some(index) = integer(key) else { bail!(Type, "the index of a tuple or a list must be a constant integer") };
    match usize::try_from(if index < 0 { index + len as i128 } else { index }) {
        Ok(place) if place < len => Ok(place),
        _ => bail!(Type as IndexError, "index {index} is out of range for a tuple or a list of length {len}"),
    }
}

/// `items[start:stop:step]`.
pub(super) fn slice<T: Clone>(items: &[T], parts: &[Arg; 3]) -> Result<Vec<T>> {
    let [start, stop, step] = parts.each_ref().map(|part| match (part, integer(part)) {
        (Arg::None, value) | (_, value @ Some(_)) => Ok(value),
        _ => bail!(Type, "a tuple's slice must be made of constant integers"),
    });
    let (len, step) = (items.len() as i128, step?.unwrap_or(1));
    let (least, greatest) = if step < 0 { (-1, len - 1) } else { (0, len) };
    let clamp = |bound: i128| if bound < 0 { bound + len } else { bound }.clamp(least, greatest);
    let (start, stop) = (start?.map(clamp), stop?.map(clamp));
    let stride = step.unsigned_abs().min(items.len() as u128 + 1) as usize;
    let pick = |at: i128| items[at as usize].clone();
    Ok(match step {
        0 => bail!(Type as ValueError, "a slice's step cannot be 0"),
        1.. => (start.unwrap_or(least)..stop.unwrap_or(greatest)).step_by(stride).map(pick).collect(),
        _ => (stop.unwrap_or(least) + 1..=start.unwrap_or(greatest)).rev().step_by(stride).map(pick).collect(),
    })
}
