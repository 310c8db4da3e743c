//! A value in a kernel that is being built.

use std::fmt;

use super::deferred::TermId;
use super::number::Number;
use super::{Arg, Builder};
use crate::base::error::{Error, Result, error};
use crate::base::tensor::{DType, Scalar};
use crate::ir::graph::{Form, NodeId, Shape, Size, invalid_size};

/// A tensor, scalar or size in the kernel that a [`Builder`] is building. It is cheap to clone.
///
/// Operators mean what they mean in NumPy: `/` is true division, `%` takes the divisor's sign, and `!` is `~`.
/// Rust numbers beside an `Expr` are weak, like Python's: `x * 0.5` keeps the float dtype of `x`.
/// A failed step gives an `Expr` that carries its error to all that is computed from it.
#[derive(Clone)]
pub struct Expr {
    /// Absent from a bare number, and from an error.
    pub(super) builder: Option<Builder>,
    pub(crate) value: Value,
}

/// The first five are Python's numbers. They become nodes only once their dtype is known.
#[derive(Clone)]
pub(crate) enum Value {
    Bool(bool),
    Int(i128),
    Float(f64),
    /// Never a constant, which is an `Int`.
    Size(Size),
    /// An int that is worked out at the call. It may also be a size, which can overflow where the term does not.
    Deferred {
        term: TermId,
        size: Option<Size>,
    },
    /// A weak node is a Python number that is known only at the call and that its dtype holds, such as `1 / n`.
    Node {
        id: NodeId,
        dtype: DType,
        rank: usize,
        weak: bool,
    },
    /// A scalar in a variable of the procedure that this graph is a run of. Unlike a node, it outlives the run.
    Outer {
        variable: usize,
        dtype: DType,
        weak: bool,
    },
    /// The same for a constant.
    Fixed {
        value: Scalar,
        weak: bool,
    },
    Error(Error),
}

impl From<Size> for Value {
    fn from(size: Size) -> Value {
        match size {
            Size::Const(value) => Value::Int(value.into()),
            Size::Invalid => Value::Error(invalid_size()),
            size => Value::Size(size),
        }
    }
}

impl From<Number> for Value {
    fn from(number: Number) -> Value {
        match number {
            Number::Bool(value) => Value::Bool(value),
            Number::Int(value) => Value::Int(value),
            Number::Float(value) => Value::Float(value),
        }
    }
}

macro_rules! methods {
    ($(#[doc = $doc:literal] $method:ident($arg:ident: $type:ident) => $via:ident $op:literal;)+) => {$(
        #[doc = $doc]
        pub fn $method(&self, $arg: impl Into<$type>) -> Expr {
            self.$via($op, $arg.into())
        }
    )+};
}

impl Expr {
    /// The dtype, or the error that this carries. A weak number has the dtype that it would have as a result.
    pub fn dtype(&self) -> Result<DType> {
        self.clone().checked().map(|value| value.element())
    }

    /// The sizes, as weak integers, or the error that this carries.
    pub fn shape(&self) -> Result<Vec<Expr>> {
        self.dtype()?;
        let size = |size: Size| Expr { builder: self.builder.clone(), value: size.into() };
        Ok(self.sizes().into_iter().map(size).collect())
    }

    /// The value of a weak integer that is known at compile time, such as a fixed size.
    pub fn as_int(&self) -> Option<i128> {
        if let Value::Int(value) = self.value { Some(value) } else { None }
    }

    /// The builder that this belongs to. A bare number or an error may have none.
    pub fn builder(&self) -> Option<&Builder> {
        self.builder.as_ref()
    }

    /// This value, or the error that it carries.
    pub fn checked(self) -> Result<Expr> {
        if let Value::Error(error) = self.value { Err(error) } else { Ok(self) }
    }

    /// Applies an op of one argument, such as `"exp"`.
    pub fn apply(&self, op: &str) -> Expr {
        self.call(op, &[], &[])
    }

    /// Calls an op with this as its first argument: `x.call("sum", &[], &[("keepdims", true.into())])`.
    pub fn call(&self, op: &str, args: &[Arg], keywords: &[(&str, Arg)]) -> Expr {
        let args = Vec::from_iter(std::iter::once(self.into()).chain(args.iter().cloned()));
        builder_of(args.iter().filter_map(Arg::as_expr), op).map(|builder| builder.call(op, &args, keywords)).into()
    }

    /// Converts to `dtype`.
    pub fn cast(&self, dtype: DType) -> Expr {
        self.with("astype", dtype.into())
    }

    /// NumPy's `where`: `yes` where this is true, else `no`.
    pub fn select(&self, yes: impl Into<Expr>, no: impl Into<Expr>) -> Expr {
        call_op("where", &[self.into(), yes.into().into(), no.into().into()])
    }

    methods! {
        /// `self == other`, element by element.
        eq(other: Expr) => binary "equal";
        /// `self != other`, element by element.
        ne(other: Expr) => binary "not_equal";
        /// `self < other`, element by element.
        lt(other: Expr) => binary "less";
        /// `self <= other`, element by element.
        le(other: Expr) => binary "less_equal";
        /// `self > other`, element by element.
        gt(other: Expr) => binary "greater";
        /// `self >= other`, element by element.
        ge(other: Expr) => binary "greater_equal";
        /// Python's `self ** exponent`.
        pow(exponent: Expr) => binary "power";
        /// Python's `self // divisor`.
        floor_div(divisor: Expr) => binary "floor_divide";
        /// Python's `self @ other`.
        matmul(other: Expr) => binary "matmul";
        /// The larger, element by element; a NaN wins.
        maximum(other: Arg) => with "maximum";
        /// The smaller, element by element; a NaN wins.
        minimum(other: Arg) => with "minimum";
        /// Python's `self[key]`: `x.index(0)`, `x.index((.., 1..))`, `x.index(&indices)`.
        index(key: Arg) => with "getitem";
        /// The same elements in another shape, such as `(&rows, -1)`.
        reshape(shape: Arg) => with "reshape";
        /// The sum over an axis, a tuple of them, or all for [`Arg::None`].
        sum(axis: Arg) => with "sum";
        /// The mean, over axes as for [`Expr::sum`].
        mean(axis: Arg) => with "mean";
        /// The greatest element, over axes as for [`Expr::sum`].
        max(axis: Arg) => with "max";
        /// The least element, over axes as for [`Expr::sum`].
        min(axis: Arg) => with "min";
    }

    fn with(&self, op: &str, arg: Arg) -> Expr {
        call_op(op, &[self.into(), arg])
    }

    pub(super) fn binary(&self, op: &str, other: Expr) -> Expr {
        super::weak::operator(op, &[self.clone(), other]).into()
    }
}

fn call_op(op: &str, args: &[Arg]) -> Expr {
    builder_of(args.iter().filter_map(Arg::as_expr), op).and_then(|builder| builder.call_op(op, args)).into()
}

/// Queries for rules, which see no errors: a [`Call`](super::Call) has passed those on already.
impl Expr {
    pub(crate) fn element(&self) -> DType {
        match self.value {
            Value::Node { dtype, .. } | Value::Outer { dtype, .. } => dtype,
            Value::Fixed { value, .. } => value.dtype(),
            Value::Bool(_) => DType::Bool,
            Value::Int(value) if value > i64::MAX.into() => DType::U64,
            Value::Int(_) | Value::Size(_) | Value::Deferred { .. } => DType::I64,
            Value::Float(_) | Value::Error(_) => DType::F64,
        }
    }

    pub(crate) fn rank(&self) -> usize {
        if let Value::Node { rank, .. } = self.value { rank } else { 0 }
    }

    pub(crate) fn sizes(&self) -> Shape {
        match (&self.value, &self.builder) {
            (Value::Node { id, rank: 1.., .. }, Some(builder)) => builder.draft().shape(*id),
            _ => Shape::new(),
        }
    }

    pub(crate) fn is_weak(&self) -> bool {
        match self.value {
            Value::Node { weak, .. } | Value::Outer { weak, .. } | Value::Fixed { weak, .. } => weak,
            _ => true,
        }
    }

    /// The value of a literal number.
    pub(super) fn as_number(&self) -> Option<Number> {
        match self.value {
            Value::Bool(value) => Some(Number::Bool(value)),
            Value::Int(value) => Some(Number::Int(value)),
            Value::Float(value) => Some(Number::Float(value)),
            _ => None,
        }
    }

    pub(crate) fn as_float(&self) -> Option<f64> {
        self.as_number().map(Number::to_f64)
    }

    /// The value of a scalar that is known at compile time, be it weak or not. An integer may be rounded.
    pub(crate) fn as_constant(&self) -> Option<f64> {
        match (&self.value, &self.builder) {
            (Value::Node { id, rank: 0, .. }, Some(builder)) => match builder.draft().graph.nodes[*id].form {
                Form::Const(value) if !value.dtype().is_complex() => Some(value.to_f64()),
                _ => None,
            },
            (Value::Fixed { value, .. }, _) if !value.dtype().is_complex() => Some(value.to_f64()),
            _ => self.as_float(),
        }
    }

    /// The value of an integer that is known at compile time, be it weak or not.
    pub(crate) fn as_index(&self) -> Option<i128> {
        self.as_int().or_else(|| Some(self.as_size()?.as_const()?.into()))
    }

    /// Whether this is a Python int that is known only at the call.
    pub(crate) fn is_late_int(&self) -> bool {
        self.is_weak() && self.element().is_integer() && self.as_int().is_none()
    }

    /// Whether this is a Python int that an `i64` may not hold.
    pub(crate) fn may_outgrow_i64(&self) -> bool {
        match self.value {
            Value::Int(value) => i64::try_from(value).is_err(),
            Value::Node { dtype, weak, .. } | Value::Outer { dtype, weak, .. } => weak && dtype == DType::U64,
            _ => matches!(self.value, Value::Deferred { .. }),
        }
    }

    /// The value of an integer that depends on nothing but the named sizes.
    pub(crate) fn as_size(&self) -> Option<Size> {
        match (&self.value, &self.builder) {
            (Value::Int(value), _) => Some(i64::try_from(*value).map_or(Size::Invalid, Size::Const)),
            (Value::Size(size), _) => Some(size.clone()),
            (Value::Deferred { size, .. }, _) => size.clone(),
            (Value::Fixed { value, .. }, _) if value.dtype().is_integer() => {
                value.to_i128().try_into().ok().map(Size::Const)
            }
            (Value::Node { id, dtype, rank: 0, .. }, Some(builder)) if dtype.is_integer() => {
                match &builder.draft().graph.nodes[*id].form {
                    Form::Size(size) => Some(size.clone()),
                    Form::Const(value) => value.to_i128().try_into().ok().map(Size::Const),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    pub(crate) fn weakened(mut self, is_weak: bool) -> Expr {
        if let Value::Node { weak, .. } | Value::Outer { weak, .. } | Value::Fixed { weak, .. } = &mut self.value {
            *weak = is_weak;
        }
        self
    }
}

/// The builder of the first value that has one, unless an error comes before it.
pub(super) fn builder_of<'a>(values: impl IntoIterator<Item = &'a Expr>, op: &str) -> Result<&'a Builder> {
    let found = values.into_iter().find_map(|x| match &x.value {
        Value::Error(error) => Some(Err(error.clone())),
        _ => x.builder.as_ref().map(Ok),
    });
    found.unwrap_or_else(|| Err(error!(Argument, "`{op}` was given only bare numbers; use `Builder::call`")))
}

impl From<Result<Expr>> for Expr {
    /// An error becomes an `Expr` that carries it.
    fn from(result: Result<Expr>) -> Expr {
        result.unwrap_or_else(|error| Expr { builder: None, value: Value::Error(error) })
    }
}

impl From<&Expr> for Expr {
    fn from(value: &Expr) -> Expr {
        value.clone()
    }
}

impl fmt::Debug for Expr {
    /// A number, a size, a type such as `f32[rows, 3]`, or the error.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shape = self.sizes();
        let text = match (&self.value, &self.builder) {
            (Value::Bool(value), _) => if *value { "True" } else { "False" }.into(),
            (Value::Int(value), _) => value.to_string(),
            (Value::Float(value), _) => format!("{value:?}"),
            (Value::Error(error), _) => format!("{error:?}"),
            (Value::Size(size) | Value::Deferred { size: Some(size), .. }, Some(builder)) => {
                size.show(&builder.draft().graph.size_names)
            }
            (_, Some(builder)) => builder.draft().graph.show_type(self.element(), &shape),
            (_, None) => self.element().to_string(),
        };
        f.write_str(&text)
    }
}
