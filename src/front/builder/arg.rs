//! The arguments of ops, and the sizes of parameters.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};
use std::sync::Arc;

use super::{Expr, Value};
use crate::base::tensor::DType;

/// One size of a tensor parameter.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dim {
    /// Known at compile time.
    Fixed(usize),
    /// Bound at each call. One with an operator in it is a formula of the other sizes, as in `(n + 7) // 8`.
    Named(String),
}

impl Dim {
    pub(crate) fn is_formula(&self) -> bool {
        matches!(self, Dim::Named(text) if text.contains(|letter| "+-*/%(<>&|^~".contains(letter)))
    }
}

impl From<usize> for Dim {
    fn from(size: usize) -> Dim {
        Dim::Fixed(size)
    }
}

impl From<&str> for Dim {
    /// Digits give a fixed size, so that one array can hold both sorts.
    fn from(text: &str) -> Dim {
        text.parse().map_or_else(|_| Dim::Named(text.into()), Dim::Fixed)
    }
}

impl From<String> for Dim {
    /// As for `&str`.
    fn from(text: String) -> Dim {
        text.as_str().into()
    }
}

/// An argument of an op: any Python value that NumPy takes there. Most Rust values convert with `into`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Arg {
    /// A tensor, a number or a size.
    Expr(Expr),
    /// `None`, which in an index is a new axis.
    None,
    /// `...`.
    Ellipsis,
    /// A dtype.
    DType(DType),
    /// A string, such as a `mode`. It converts from a `&str`.
    #[non_exhaustive]
    Str(Arc<str>),
    /// A tuple or a list. It converts from a Rust tuple, array or `Vec`.
    #[non_exhaustive]
    Tuple(Arc<[Arg]>),
    /// `start:stop:step`, from a range or [`Arg::slice`].
    #[non_exhaustive]
    Slice(Arc<[Arg; 3]>),
}

impl Arg {
    /// `start:stop:step`, with [`Arg::None`] for a part that is left out.
    pub fn slice(start: impl Into<Arg>, stop: impl Into<Arg>, step: impl Into<Arg>) -> Arg {
        Arg::Slice(Arc::new([start.into(), stop.into(), step.into()]))
    }

    pub(crate) fn as_expr(&self) -> Option<&Expr> {
        if let Arg::Expr(value) = self { Some(value) } else { None }
    }

    /// The items of a tuple, or else this alone.
    pub(crate) fn items(&self) -> &[Arg] {
        if let Arg::Tuple(items) = self { items } else { std::slice::from_ref(self) }
    }

    /// For an error about an argument of the wrong sort.
    pub(crate) fn describe(&self) -> String {
        match self {
            Arg::Expr(value) => format!("{value:?}"),
            Arg::None => "None".into(),
            Arg::Ellipsis => "`...`".into(),
            Arg::DType(dtype) => format!("the dtype {dtype}"),
            Arg::Str(text) => format!("'{text:.40}'"),
            Arg::Tuple(items) => format!("a tuple of {}", items.len()),
            Arg::Slice(_) => "a slice".into(),
        }
    }
}

macro_rules! numbers {
    ($($variant:ident($wide:ty): $($type:ty),+;)+) => {$($(
        impl From<$type> for Expr {
            /// A weak number.
            fn from(value: $type) -> Expr {
                Expr { builder: None, value: Value::$variant(value as $wide) }
            }
        }

        impl From<$type> for Arg {
            fn from(value: $type) -> Arg {
                Arg::Expr(value.into())
            }
        }
    )+)+};
}

numbers! {
    Bool(bool): bool;
    Int(i128): i8, i16, i32, i64, isize, u8, u16, u32, u64, usize;
    Float(f64): f32, f64;
}

macro_rules! conversions {
    ($([$($generics:tt)*] |$value:tt: $type:ty| $arg:expr;)+) => {$(
        impl<$($generics)*> From<$type> for Arg {
            fn from($value: $type) -> Arg {
                $arg
            }
        }
    )+};
}

conversions! {
    [] |value: Expr| Arg::Expr(value);
    [] |value: &Expr| Arg::Expr(value.clone());
    [] |dtype: DType| Arg::DType(dtype);
    [] |text: &str| Arg::Str(text.into());
    [] |_: RangeFull| Arg::slice(Arg::None, Arg::None, Arg::None);
    [T: Into<Arg>] |range: Range<T>| Arg::slice(range.start, range.end, Arg::None);
    [T: Into<Arg>] |range: RangeFrom<T>| Arg::slice(range.start, Arg::None, Arg::None);
    [T: Into<Arg>] |range: RangeTo<T>| Arg::slice(Arg::None, range.end, Arg::None);
    [T: Into<Arg>] |items: Vec<T>| Arg::Tuple(items.into_iter().map(Into::into).collect());
    [T: Into<Arg>, const N: usize] |items: [T; N]| Arg::Tuple(items.into_iter().map(Into::into).collect());
    [A: Into<Arg>, B: Into<Arg>] |(a, b): (A, B)| [a.into(), b.into()].into();
    [A: Into<Arg>, B: Into<Arg>, C: Into<Arg>] |(a, b, c): (A, B, C)| [a.into(), b.into(), c.into()].into();
    [A: Into<Arg>, B: Into<Arg>, C: Into<Arg>, D: Into<Arg>] |(a, b, c, d): (A, B, C, D)| {
        [a.into(), b.into(), c.into(), d.into()].into()
    };
}

impl std::fmt::Display for Dim {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Dim::Fixed(size) => size.fmt(f),
            Dim::Named(name) => name.fmt(f),
        }
    }
}
