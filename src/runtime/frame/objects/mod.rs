//! Python's own values at run time. Each says what it is, so no operation relies on what the front end has inferred.

mod boxing;
mod compare;
mod items;
mod lists;
mod shortcut;
mod stack;
mod table;

use std::any::Any;
use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

pub(super) use self::boxing::{Boxer, unbox};
pub use self::items::List;
pub(super) use self::shortcut::{Errand, Shortcut};
pub use self::table::Table;
use super::Array;
use crate::base::error::{Error, Result, bail, error};
use crate::base::sketch::{Record, Sketch};
use crate::base::tensor::{DType, Scalar};
use crate::ir::procedure::Operation;

/// What a function computes with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Datum {
    /// A real number. [`Datum::number`] makes one, and [`Datum::as_number`] reads it.
    Real(Real),
    /// The same for a complex one, which would double the size of every item.
    Complex(Rc<(Scalar, bool)>),
    /// An array, which may have rank 0.
    Array(Array),
    /// `None`.
    None,
    /// A tuple.
    Tuple(Rc<Tuple>),
    /// A list.
    List(Rc<List>),
    /// A dict or a set.
    Table(Rc<RefCell<Table>>),
    /// A string, a dtype, or what else a sketch says all of.
    Constant(Rc<Sketch>),
    /// An object of the host's.
    Opaque(Rc<Box<dyn Any>>),
}

const _: () = assert!(size_of::<Datum>() <= 16);

/// What [`Datum::Real`] holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Real {
    dtype: DType,
    is_weak: bool,
    bits: u64,
}

/// The parts of a tuple.
#[derive(Debug)]
pub struct Tuple {
    /// Present for a namedtuple.
    pub record: Option<Arc<Record>>,
    /// In order.
    pub items: Vec<Datum>,
}

/// What a function needs of its caller while it runs.
pub trait Host {
    /// It is called every few milliseconds at least, but not during one array statement. An error ends the call.
    ///
    /// Unless the thread `is_alone`, others go on with the call meanwhile, and may hold locks.
    fn poll(&self, _is_alone: bool) -> Result<()> {
        Ok(())
    }

    /// The caller's container at this place. It is the same each time, and its changes are the host's to pass on.
    fn argument(&self, _place: usize) -> Result<Datum> {
        bail!(Argument, "this call has no host to take a container from")
    }

    /// Makes the call that an [`Answer::Late`](crate::host::Answer::Late) has named. The arguments are the question's.
    fn call(&self, name: &str, _args: &[Datum], _keywords: &[Arc<str>]) -> Result<Datum> {
        bail!(Argument, "this call has no host to run `{name}`")
    }

    /// A quicker way to make the call that has just been made, for other numbers among its arguments.
    fn quick(&self, _name: &str, _args: &[Datum], _keywords: &[Arc<str>]) -> Option<Quick> {
        None
    }
}

/// Takes the dtype that is expected, and the numbers. It gives the bits of the result, or leaves the call to [`Host::call`].
pub type Quick = Rc<dyn Fn(DType, &[Scalar]) -> Option<u64>>;

impl Datum {
    /// One of Python's numbers if it `is_weak`, and else one of NumPy's.
    #[inline]
    pub fn number(number: Scalar, is_weak: bool) -> Self {
        match number.dtype() {
            dtype if dtype.is_complex() => Datum::Complex(Rc::new((number, is_weak))),
            dtype => Datum::Real(Real { dtype, is_weak, bits: number.to_bits() }),
        }
    }

    /// What [`Datum::number`] has made it of. A result is one of Python's where [`Returned`](crate::host::Returned) says so.
    #[inline]
    pub fn as_number(&self) -> Option<(Scalar, bool)> {
        match self {
            Datum::Real(real) => Some((Scalar::of_real(real.dtype, real.bits), real.is_weak)),
            Datum::Complex(complex) => Some(**complex),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn scalar(number: Scalar) -> Self {
        Datum::number(number, false)
    }

    #[inline]
    fn python(number: impl Into<Scalar>) -> Self {
        Datum::number(number.into(), true)
    }

    /// A new list.
    pub fn list(items: Vec<Datum>) -> Self {
        Datum::List(Rc::new(List::new(items)))
    }

    fn pair(first: Datum, second: Datum) -> Self {
        Datum::Tuple(Rc::new(Tuple { record: None, items: vec![first, second] }))
    }

    #[inline]
    fn count(count: usize) -> Self {
        Datum::python(count as i64)
    }

    /// A result that only a number or an array can be, as an array.
    pub(crate) fn into_array(self) -> Result<Array> {
        match self {
            _ if let Some((number, _)) = self.as_number() => Ok(Array::new(number.into())),
            Datum::Array(array) => Ok(array),
            _ => bail!(Type, "a result must be a number or a tensor, but this is a `{}`", self.class()),
        }
    }

    #[inline(always)]
    fn index(&self) -> Result<i64> {
        match self {
            Datum::Real(Real { dtype: DType::I64, bits, .. }) => Ok(*bits as i64),
            _ => self.other_index(),
        }
    }

    fn other_index(&self) -> Result<i64> {
        match self {
            _ if let Some((number, _)) = self.as_number()
                && number.dtype().is_integer() =>
            {
                Ok(number.to_i128().min(i64::MAX.into()) as i64)
            }
            Datum::Real(Real { dtype: DType::Bool, is_weak: true, bits }) => Ok(*bits as i64),
            _ => bail!(Type, "a list takes an integer here, not a `{}`", self.class()),
        }
    }

    fn class(&self) -> &'static str {
        match self {
            Datum::Real(Real { dtype, is_weak: true, .. }) if dtype.is_integer() => "int",
            Datum::Real(Real { dtype, is_weak: true, .. }) if dtype.is_float() => "float",
            Datum::Real(real) => real.dtype.numpy_name(),
            Datum::Complex(complex) => complex.0.dtype().numpy_name(),
            Datum::Array(_) => "ndarray",
            Datum::None => "NoneType",
            Datum::Tuple(_) => "tuple",
            Datum::List(_) => "list",
            Datum::Table(table) => table.borrow().container().name(),
            Datum::Constant(constant) if matches!(**constant, Sketch::Text(_)) => "str",
            Datum::Constant(_) | Datum::Opaque(_) => "object",
        }
    }
}

impl fmt::Display for Datum {
    /// Enough to tell which key is missing.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            _ if let Some((number, _)) = self.as_number() => write!(f, "{number}"),
            Datum::None => write!(f, "None"),
            Datum::Tuple(tuple) => {
                write!(f, "({})", Vec::from_iter(tuple.items.iter().map(Datum::to_string)).join(", "))
            }
            Datum::Constant(constant) if let Sketch::Text(text) = &**constant => write!(f, "'{text}'"),
            _ => write!(f, "a `{}`", self.class()),
        }
    }
}

fn too_large<E>(_: E) -> Error {
    error!(Limit as MemoryError, "cannot allocate the memory for a container's items")
}

#[inline]
pub(super) fn apply(operation: &Operation, args: &mut [Datum], host: &dyn Host) -> Result<Datum> {
    match (operation, args) {
        (Operation::Make, [made]) => Ok(std::mem::replace(made, Datum::None)),
        (Operation::Argument(place), _) => host.argument(*place),
        (Operation::Host { name, keywords, .. }, args) => host.call(name, args, keywords),
        (Operation::Compare(op), [a, b]) => compare::holds(op, a, b).map(Datum::python),
        (Operation::Is, [a, b]) => Ok(Datum::python(compare::is_one(a, b))),
        (Operation::Strides, [Datum::Array(array)]) => {
            let bytes = |stride: &isize| Datum::python(stride.wrapping_mul(array.dtype().size() as isize) as i64);
            Ok(Datum::Tuple(Rc::new(Tuple { record: None, items: array.strides().iter().map(bytes).collect() })))
        }
        (Operation::Stack(dtype, promote), [items]) => stack::array_of(items, *dtype, *promote).map(Datum::Array),
        (_, [Datum::List(list), rest @ ..]) => lists::apply(operation, list, rest),
        (_, [Datum::Table(table), rest @ ..]) => table::apply(operation, table, rest),
        _ => Err(unfit(operation)),
    }
}

fn unfit(operation: &Operation) -> Error {
    error!(Internal, "`{}` cannot take these arguments", operation.name())
}
