//! What an expression can stand for while the graph is being built.

use std::rc::Rc;
use std::sync::Arc;

use super::program::{Action, Def, Program};
use super::read::ReadId;
use crate::builder::{Arg, Expr};
use crate::error::{Error, Result, Span, bail};
use crate::tensor::DType;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Module {
    Numpy,
    /// `numpy.lib`, and its `stride_tricks`.
    Lib,
    Math,
    /// `builtins`.
    Python,
    Scipy,
    /// `scipy.special`.
    Special,
    /// Any other. It is only ever the prefix of a function.
    Unknown,
}

#[derive(Clone)]
pub(super) enum Value<'p> {
    Data(Arg),
    /// The same as a tuple, except as an index.
    List(Arc<[Arg]>),
    Module(Module),
    /// An op, a registered function or one of Python's own, and the prefix that it was written with.
    Function(Option<Module>, &'p str),
    Method(Expr, &'p str),
    /// A ufunc and one of its methods, as in `np.add.reduce`.
    Ufunc(&'p str, &'p str),
    /// What `finfo` or `iinfo` gives.
    Limits(DType),
    Def(Rc<Closure<'p>>),
    /// Something from outside the text, of which only members can be used, and its description.
    Object(ReadId, &'p str),
    /// What an import could not find. That is an error only if the name is used.
    Missing(Error),
}

/// A def, and what it has beside its text.
#[derive(Clone)]
pub(super) struct Closure<'p> {
    pub program: &'p Program<'p>,
    pub def: &'p Def<'p>,
    /// One for each parameter that has one.
    pub defaults: Vec<Value<'p>>,
    /// The object that its defaults and outer names come from instead, if it is a host's.
    pub outside: Option<ReadId>,
    /// The first argument of a bound method.
    pub receiver: Option<Value<'p>>,
}

impl Closure<'_> {
    pub fn place_of_return(&self) -> Option<Span> {
        let body = &self.program.instructions[self.def.body.clone()];
        body.iter().find(|instruction| instruction.action == Action::Return).map(|instruction| instruction.span)
    }
}

impl From<Expr> for Value<'_> {
    fn from(expr: Expr) -> Self {
        Value::Data(Arg::Expr(expr))
    }
}

impl Value<'_> {
    pub fn describe(&self) -> &str {
        match self {
            Value::Data(Arg::Expr(_)) => "a number or a tensor",
            Value::Data(Arg::None) => "`None`",
            Value::Data(Arg::Ellipsis) => "`...`",
            Value::Data(Arg::DType(_)) => "a dtype",
            Value::Data(Arg::Str(_)) => "a string",
            Value::Data(Arg::Tuple(_)) => "a tuple",
            Value::Data(Arg::Slice(_)) => "a slice",
            Value::List(_) => "a list",
            Value::Object(_, description) => description,
            Value::Module(_) | Value::Missing(_) => "a module",
            Value::Limits(_) => "the limits of a dtype",
            Value::Function(..) | Value::Method(..) | Value::Ufunc(..) | Value::Def(_) => {
                "a function that is not called"
            }
        }
    }

    pub fn present(self) -> Result<Self> {
        if let Value::Missing(error) = self { Err(error) } else { Ok(self) }
    }

    /// The items of a tuple or a list.
    pub fn items(&self) -> Option<&Arc<[Arg]>> {
        match self {
            Value::Data(Arg::Tuple(items)) | Value::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn is_python_number(&self) -> bool {
        matches!(self, Value::Data(Arg::Expr(x)) if x.is_weak())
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

    /// A list of `items` if this is a list, and otherwise a tuple.
    pub fn with_items(&self, items: Arc<[Arg]>) -> Self {
        if matches!(self, Value::List(_)) { Value::List(items) } else { Value::Data(Arg::Tuple(items)) }
    }

    pub fn into_arg(self) -> Result<Arg> {
        match self {
            Value::Data(arg) => Ok(arg),
            Value::List(items) => Ok(Arg::Tuple(items)),
            // `astype(float)` and `dtype=int`.
            Value::Function(None, "float") => Ok(Arg::DType(DType::F64)),
            Value::Function(None, "int") => Ok(Arg::DType(DType::I64)),
            Value::Function(Some(Module::Python), "bool") => Ok(Arg::DType(DType::Bool)),
            _ => bail!(Type, "expected a value, but this is {}", self.describe()),
        }
    }
}

/// The value of an integer that is known at compile time.
pub(super) fn integer(arg: &Arg) -> Option<i128> {
    if let Arg::Expr(expr) = arg { expr.as_index() } else { None }
}

/// `items[key]`, for an integer key.
pub(super) fn item<T: Clone>(items: &[T], key: &Arg) -> Result<T> {
    let Some(index) = integer(key) else { bail!(Type, "a tuple's index must be a constant integer or a slice") };
    let counted = if index < 0 { index + items.len() as i128 } else { index };
    match usize::try_from(counted).ok().and_then(|at| items.get(at)) {
        Some(item) => Ok(item.clone()),
        None => bail!(Type as IndexError, "index {index} is out of range for a tuple of length {}", items.len()),
    }
}

/// `items[start:stop:step]`.
pub(super) fn slice(items: &[Arg], parts: &[Arg; 3]) -> Result<Arc<[Arg]>> {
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
