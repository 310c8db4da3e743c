//! The math functions. Their lane code is in [`math`], and their references use `libm`.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use super::loops::reference;
use super::{Definition, typing};
use crate::ir::graph::Leeway;
use crate::ir::lane::math;

/// Name, cost, description, and the reference for `f64`. Without one for `f32`, that goes through `f64`.
macro_rules! function {
    ($name:ident, $cost:literal, $description:literal, $wide:path $(, $narrow:path)?) => {
        Definition::unary(stringify!($name), $description, typing::float).rounded(
            $cost,
            |x, types| math::$name(x[0]).round_to(types.output),
            reference!((x) f32 => function!(@narrow (x) $wide $(, $narrow)?), f64 => $wide(x)),
        )
    };
    ($name:ident(a, b), $cost:literal, $description:literal, $wide:path $(, $narrow:path)?) => {
        Definition::binary(stringify!($name), $description, typing::float).rounded(
            $cost,
            |x, types| math::$name(x[0], x[1]).round_to(types.output),
            reference!((a, b) f32 => function!(@narrow (a, b) $wide $(, $narrow)?), f64 => $wide(a, b)),
        )
    };
    (@narrow ($($x:ident),+) $wide:path) => { $wide($(f64::from($x)),+) as f32 };
    (@narrow ($($x:ident),+) $wide:path, $narrow:path) => { $narrow($($x),+) };
}

pub(super) static OPS: &[Definition] = &[
    function!(rsqrt, 10, "1 / sqrt(x)", rsqrt, rsqrt_f32),
    function!(cbrt, 25, "The cube root", libm::cbrt, libm::cbrtf),
    function!(exp, 12, "e ** x", libm::exp, libm::expf).leeway(Leeway::Tight),
    function!(exp2, 11, "2 ** x", libm::exp2, libm::exp2f).leeway(Leeway::Tight),
    function!(expm1, 16, "exp(x) - 1, accurate near 0", libm::expm1, libm::expm1f),
    function!(log, 18, "The natural logarithm", libm::log, libm::logf).leeway(Leeway::Tight),
    function!(log2, 18, "The logarithm to base 2", libm::log2, libm::log2f).leeway(Leeway::Tight),
    function!(log10, 18, "The logarithm to base 10", libm::log10, libm::log10f),
    function!(log1p, 22, "log(1 + x), accurate near 0", libm::log1p, libm::log1pf),
    function!(sin, 18, "The sine, of radians", libm::sin, libm::sinf).leeway(Leeway::Periodic),
    function!(cos, 18, "The cosine, of radians", libm::cos, libm::cosf).leeway(Leeway::Periodic),
    function!(tan, 26, "The tangent, of radians", libm::tan, libm::tanf).leeway(Leeway::Periodic),
    function!(arcsin, 22, "The inverse sine", libm::asin, libm::asinf).aliases(&["asin"]),
    function!(arccos, 22, "The inverse cosine", libm::acos, libm::acosf).aliases(&["acos"]),
    function!(arctan, 22, "The inverse tangent", libm::atan, libm::atanf).aliases(&["atan"]),
    function!(sinh, 24, "The hyperbolic sine", libm::sinh),
    function!(cosh, 20, "The hyperbolic cosine", libm::cosh),
    function!(tanh, 20, "The hyperbolic tangent", libm::tanh, libm::tanhf),
    function!(arcsinh, 36, "The inverse hyperbolic sine", libm::asinh).aliases(&["asinh"]),
    function!(arccosh, 36, "The inverse hyperbolic cosine", arccosh).aliases(&["acosh"]),
    function!(arctanh, 30, "The inverse hyperbolic tangent", libm::atanh).aliases(&["atanh"]),
    function!(erf, 22, "The error function", libm::erf, libm::erff),
    function!(erfc, 36, "1 - erf(x), accurate for large x", libm::erfc),
    function!(sigmoid, 18, "1 / (1 + exp(-x))", sigmoid, sigmoid_f32).aliases(&["expit"]).leeway(Leeway::Flushes),
    function!(silu, 18, "x * sigmoid(x)", silu, silu_f32).leeway(Leeway::Flushes),
    function!(gelu, 26, "x * (1 + erf(x / sqrt(2))) / 2", gelu).leeway(Leeway::Absolute),
    function!(softplus, 34, "log(1 + exp(x))", softplus),
    function!(arctan2(a, b), 30, "The angle of the point (b, a)", libm::atan2, libm::atan2f).aliases(&["atan2"]),
    function!(hypot(a, b), 14, "sqrt(a * a + b * b), without overflow", libm::hypot, libm::hypotf),
    function!(logaddexp(a, b), 36, "log(exp(a) + exp(b)), without overflow", logaddexp).leeway(Leeway::Absolute),
];

fn rsqrt(x: f64) -> f64 {
    1.0 / x.sqrt()
}

fn rsqrt_f32(x: f32) -> f32 {
    1.0 / x.sqrt()
}

/// `libm` gives finite results for some large negative arguments.
fn arccosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + libm::exp(-x))
}

fn sigmoid_f32(x: f32) -> f32 {
    1.0 / (1.0 + libm::expf(-x))
}

fn silu(x: f64) -> f64 {
    x / (1.0 + libm::exp(-x))
}

fn silu_f32(x: f32) -> f32 {
    x / (1.0 + libm::expf(-x))
}

fn gelu(x: f64) -> f64 {
    x * (0.5 * libm::erfc(-x * FRAC_1_SQRT_2))
}

fn softplus(x: f64) -> f64 {
    logaddexp(x, 0.0)
}

fn logaddexp(a: f64, b: f64) -> f64 {
    if a == b { a + LN_2 } else { a.max(b) + libm::log1p(libm::exp(-(a - b).abs())) }
}
