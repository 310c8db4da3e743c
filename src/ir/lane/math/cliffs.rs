//! Tests that no value makes a function slow, by counts that are the same on every CPU.

use super::evaluator::{Evaluator, random_bits};
use super::*;
use crate::ir::lane::{Features, Lane, Ty};

type Function = for<'a> fn(Lane<'a>, Lane<'a>) -> Lane<'a>;

macro_rules! functions {
    ($($unary:ident)+; $($binary:ident)+; $($name:literal $other:expr,)+) => {
        &[$((stringify!($unary), |x, _| $unary(x)),)+ $((stringify!($binary), $binary),)+ $(($name, $other),)+]
    };
}

const FUNCTIONS: &[(&str, Function)] = functions! {
    exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh erf erfc
    cbrt rsqrt sigmoid silu gelu softplus;
    power arctan2 hypot logaddexp fmod;
    "x ** 2.4" |x, _| power(x, x.constant(2.4)),
    "x ** -2.5" |x, _| power(x, x.constant(-2.5)),
    "10 ** x" |x, _| power(x.constant(10.0), x),
    "x % 0.7" |x, _| fmod(x, x.constant(0.7)),
};

fn with_fma(function: Function, ty: Ty, scale: bool) -> Evaluator {
    Evaluator::new(function, ty, Features { fma: true, scale, ..Features::default() })
}

/// Pairs of either sign: half are spread evenly over the exponents, and half over the range of `exp`.
fn pairs(ty: Ty) -> impl Iterator<Item = (f64, f64)> {
    let (exponents, logarithms) = if ty.is_64() { (1024.0, 760.0) } else { (128.0, 110.0) };
    let mut bits = random_bits(1);
    let mut unit = move || bits.next().map_or(0.0, |bits| bits as i64 as f64 / 2f64.powi(63));
    let mut value =
        move || if unit() < 0.0 { (unit() * exponents).exp2().copysign(unit()) } else { unit() * logarithms };
    std::iter::repeat_with(move || (value(), value())).take(3000)
}

#[test]
fn with_fma_no_function_calls_the_host() {
    for (name, function) in FUNCTIONS {
        assert!(![Ty::F32, Ty::F64].iter().any(|ty| with_fma(*function, *ty, false).calls_host()), "{name}");
    }
}

#[test]
fn normal_arguments_and_results_make_no_subnormal_steps() {
    let mut slow = vec![];
    for ((name, function), ty) in FUNCTIONS.iter().flat_map(|entry| [(entry, Ty::F32), (entry, Ty::F64)]) {
        let function = with_fma(*function, ty, false);
        // Half of a value must be normal too.
        let is_normal = |value: f64| value.is_finite() && value.abs() >= 4.0 * function.smallest_normal();
        let is_ordinary = |&(x, y): &(f64, f64)| is_normal(x) && is_normal(y) && is_normal(function.at(x, y));
        let ordinary = Vec::from_iter(pairs(ty).filter(is_ordinary));
        assert!(ordinary.len() > 100, "{name} is hardly tested on {ty:?}");
        let found = ordinary.iter().find(|(x, y)| function.subnormal_steps(*x, *y) > 0);
        slow.extend(found.map(|(x, y)| format!("{name} on {ty:?} at ({x:e}, {y:e})")));
    }
    assert!(slow.is_empty(), "{slow:#?}");
}

#[test]
fn a_subnormal_square_is_counted() {
    let naive = with_fma(|x, _| x * (x * x + 1.0), Ty::F32, false);
    assert_eq!([1e-10, 1e-20].map(|x| naive.subnormal_steps(x, x)), [0, 1]);
}

#[test]
fn an_instruction_that_scales_changes_no_bits() {
    for ((name, function), ty) in FUNCTIONS.iter().flat_map(|entry| [(entry, Ty::F32), (entry, Ty::F64)]) {
        let [plain, scaling] = [false, true].map(|scale| with_fma(*function, ty, scale));
        for (x, y) in pairs(ty).take(1000) {
            let (a, b) = (plain.at(x, y), scaling.at(x, y));
            assert!(a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan()), "{name} on {ty:?} at ({x:e}, {y:e})");
        }
    }
}
