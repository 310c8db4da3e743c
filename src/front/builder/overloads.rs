//! Rust's operators on [`Expr`].

use std::ops;

use super::Expr;
use super::weak::operator;

macro_rules! binary {
    ($($trait:ident $method:ident $op:literal,)+) => {$(
        binary!(@impl $trait $method $op, [T: Into<Expr>] Expr, T);
        binary!(@impl $trait $method $op, [T: Into<Expr>] &Expr, T);
        // With one integer and one float type on the left, Rust can infer the type of `2 * x` and of `0.5 * x`.
        binary!(@impl $trait $method $op, [] i64, Expr);
        binary!(@impl $trait $method $op, [] i64, &Expr);
        binary!(@impl $trait $method $op, [] f64, Expr);
        binary!(@impl $trait $method $op, [] f64, &Expr);
    )+};
    (@impl $trait:ident $method:ident $op:literal, [$($generics:tt)*] $left:ty, $right:ty) => {
        impl<$($generics)*> ops::$trait<$right> for $left {
            type Output = Expr;

            fn $method(self, other: $right) -> Expr {
                operator($op, &[self.into(), other.into()]).into()
            }
        }
    };
}

binary! {
    Add add "add",
    Sub sub "subtract",
    Mul mul "multiply",
    Div div "divide",
    Rem rem "remainder",
    BitAnd bitand "bitwise_and",
    BitOr bitor "bitwise_or",
    BitXor bitxor "bitwise_xor",
    Shl shl "left_shift",
    Shr shr "right_shift",
}

macro_rules! unary {
    ($($trait:ident $method:ident $op:literal for $type:ty,)+) => {$(
        impl ops::$trait for $type {
            type Output = Expr;

            fn $method(self) -> Expr {
                operator($op, &[self.into()]).into()
            }
        }
    )+};
}

unary! {
    Neg neg "negative" for Expr,
    Neg neg "negative" for &Expr,
    Not not "invert" for Expr,
    Not not "invert" for &Expr,
}
