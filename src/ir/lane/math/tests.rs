//! Each function against `libm` in `f64`, on both float types, with and without FMA.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2};

use super::evaluator::{Evaluator, decode, random_bits};
use super::exp::exp_nonpositive;
use super::*;
use crate::ir::lane::{Lane, Ty};

/// How far a result may be from the truth.
#[derive(Clone, Copy)]
enum Bound {
    Exact,
    Ulps(f64),
    /// 4 ULP of the result or of 1.
    Absolute,
    /// 4 ULP, or 0 for a tiny result.
    Flushing,
}
use Bound::{Absolute, Exact, Flushing, Ulps};

impl Bound {
    fn allows(self, function: &Evaluator, got: f64, truth: f64) -> bool {
        // For `f64` the reference is no more precise than the result, and gets a ULP of its own.
        let (tiny, epsilon, slack) = match function.ty {
            Ty::F32 => (f32::MIN_POSITIVE.into(), f32::EPSILON.into(), 0.0),
            _ => (f64::MIN_POSITIVE, f64::EPSILON, 1.0),
        };
        let within = |ulps: f64, floor: f64| {
            let binade = f64::from_bits(truth.abs().max(floor).to_bits() & f64::INFINITY.to_bits());
            truth.is_finite() && (got - truth).abs() <= (ulps + slack) * (binade * epsilon)
        };
        match self {
            _ if got.to_bits() == function.round(truth).to_bits() => true,
            _ if got.is_nan() || truth.is_nan() => got.is_nan() && truth.is_nan(),
            Exact => false,
            Ulps(ulps) => !(got == 0.0 && truth == 0.0) && within(ulps, tiny),
            Absolute => within(4.0, 1.0),
            Flushing => within(4.0, tiny) || got.abs().max(truth.abs()) < 1000.0 * tiny,
        }
    }
}

fn edges() -> Vec<f64> {
    let ordinary = [0.0, 1e-9, 0.5, 1.0, 1.5, 2.0, 3.0, 88.72, 89.4, 103.9, 709.78, 710.4, 745.1, 8_388_609.0, 1e22];
    let narrow = [f32::from_bits(1), f32::MIN_POSITIVE, 1f32.next_down(), 1f32.next_up(), f32::MAX].map(f64::from);
    let wide = [f64::from_bits(1), f64::MIN_POSITIVE, 1f64.next_down(), 1f64.next_up(), f64::MAX, f64::INFINITY];
    ordinary.into_iter().chain(narrow).chain(wide).chain([f64::NAN]).flat_map(|x| [x, -x]).collect()
}

/// Any bits, values of several sizes, and values near 1 and near the multiples of `pi / 2`.
fn samples(ty: Ty, seed: u64) -> impl Iterator<Item = f64> {
    random_bits(seed).take(2000).map(move |state| {
        let unit = state as i64 as f64 / 2f64.powi(63);
        match (state >> 20) % 9 {
            0 => Some(decode(ty, state >> (64 - ty.bits()))).filter(|x| !x.is_nan()).unwrap_or(0.0),
            1 => 1.0 + unit * 1e-3,
            2 => (unit * 2e5).round() * FRAC_PI_2,
            kind => unit * [1.0, 4.0, 20.0, 110.0, 760.0, 1e12][kind as usize - 3],
        }
    })
}

/// At a zero or an infinity, a whole or infinite result must be exact.
fn check_at(function: &Evaluator, reference: impl Fn(f64, f64) -> f64, bound: Bound, x: f64, y: f64) {
    let (x, y) = (function.round(x), function.round(y));
    let (got, truth) = (function.at(x, y), reference(x, y));
    let is_limit = [x, y].iter().any(|arg| *arg == 0.0 || arg.is_infinite()) && truth == truth.round();
    let bound = if is_limit { Exact } else { bound };
    let Evaluator { ty, fma, .. } = function;
    assert!(bound.allows(function, got, truth), "{ty:?}, fma={fma}, at ({x:e}, {y:e}): {got:e} is not {truth:e}");
}

fn check_unary(function: impl Fn(Lane<'_>) -> Lane<'_>, reference: impl Fn(f64) -> f64, bound: Bound) {
    for variant in Evaluator::variants(|x, _| function(x)) {
        for x in edges().into_iter().chain(samples(variant.ty, 1)) {
            check_at(&variant, |x, _| reference(x), bound, x, 1.0);
        }
    }
}

fn check_binary(function: for<'a> fn(Lane<'a>, Lane<'a>) -> Lane<'a>, reference: fn(f64, f64) -> f64, bound: Bound) {
    for variant in Evaluator::variants(function) {
        let pairs = edges().into_iter().flat_map(|x| edges().into_iter().map(move |y| (x, y)));
        for (x, y) in pairs.chain(samples(variant.ty, 1).zip(samples(variant.ty, 2))) {
            check_at(&variant, reference, bound, x, y);
        }
    }
}

macro_rules! accuracy_tests {
    ($check:ident: $($name:ident $reference:expr, $bound:expr;)+) => {$(
        #[test]
        fn $name() {
            super::$check(crate::ir::lane::math::$name, $reference, $bound);
        }
    )+};
}

mod accuracy {
    use super::{Absolute, Exact, FRAC_1_SQRT_2, Flushing, LN_2, Ulps};

    fn log_of_sum(x: f64, y: f64) -> f64 {
        if x == y { x + LN_2 } else { x.max(y) + libm::log1p(libm::exp(-(x - y).abs())) }
    }

    accuracy_tests! {
        check_unary:
        exp libm::exp, Ulps(2.0);
        exp2 libm::exp2, Ulps(2.0);
        expm1 libm::expm1, Ulps(4.0);
        log libm::log, Ulps(2.0);
        log2 libm::log2, Ulps(2.0);
        log10 libm::log10, Ulps(4.0);
        log1p libm::log1p, Ulps(4.0);
        sin libm::sin, Ulps(4.0);
        cos libm::cos, Ulps(4.0);
        tan libm::tan, Ulps(4.0);
        arcsin libm::asin, Ulps(4.0);
        arccos libm::acos, Ulps(4.0);
        arctan libm::atan, Ulps(4.0);
        sinh libm::sinh, Ulps(4.0);
        cosh libm::cosh, Ulps(4.0);
        tanh libm::tanh, Ulps(4.0);
        arcsinh libm::asinh, Ulps(4.0);
        arccosh |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }, Ulps(4.0);
        arctanh libm::atanh, Ulps(4.0);
        erf libm::erf, Ulps(4.0);
        erfc libm::erfc, Ulps(4.0);
        cbrt libm::cbrt, Ulps(2.0);
        rsqrt |x: f64| 1.0 / x.sqrt(), Ulps(2.0);
        sigmoid |x: f64| 1.0 / (1.0 + libm::exp(-x)), Flushing;
        silu |x: f64| x / (1.0 + libm::exp(-x)), Flushing;
        gelu |x: f64| 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2), Absolute;
        softplus |x| log_of_sum(x, 0.0), Ulps(4.0);
    }

    accuracy_tests! {
        check_binary:
        power libm::pow, Ulps(4.0);
        arctan2 libm::atan2, Ulps(4.0);
        hypot libm::hypot, Ulps(2.0);
        logaddexp log_of_sum, Absolute;
        fmod libm::fmod, Exact;
    }
}

#[test]
fn constant_exponents_and_bases_keep_the_bound_and_the_special_values() {
    for exponent in (-9..=9).map(|halves| f64::from(halves) / 2.0).chain([7.0, -64.0, 65.0, 2.25, f64::INFINITY]) {
        check_unary(|x| power(x, x.constant(exponent)), |x| libm::pow(x, exponent), Ulps(4.0));
    }
    for base in [2.0, 10.0, 0.75, 1.0, 0.0, -2.0] {
        check_unary(|y| power(y.constant(base), y), |y| libm::pow(base, y), Ulps(4.0));
    }
}

#[test]
fn powers_near_the_ends_of_the_range_keep_the_bound() {
    for variant in Evaluator::variants(power) {
        let log_of_result = if variant.ty == Ty::F32 { 87.0 } else { 708.0 };
        for x in (0..1000).map(|step| 0.7 + 0.00072 * f64::from(step)) {
            check_at(&variant, libm::pow, Ulps(4.0), x, log_of_result / x.ln());
            check_at(&variant, libm::pow, Ulps(4.0), x, -log_of_result / x.ln());
        }
    }
}

#[test]
fn whole_results_are_exact() {
    for variant in Evaluator::variants(power) {
        for (base, exponent) in (2..200u64).flat_map(|base| (1..=7).map(move |n| (base, n))) {
            if base.pow(exponent) < 1 << 24 {
                check_at(&variant, |_, _| base.pow(exponent) as f64, Exact, base as f64, exponent.into());
            }
        }
    }
    for variant in Evaluator::variants(|x, _| cbrt(x)).iter().filter(|variant| variant.fma) {
        for root in (1..=256).map(f64::from) {
            check_at(variant, |_, _| root, Exact, root.powi(3), 1.0);
        }
    }
    for n in 0..=10 {
        let whole = f64::from(n);
        for (inverse, x) in
            [(log2 as fn(Lane<'_>) -> Lane<'_>, 1u64 << n), (log10, 10u64.pow(n)), (cbrt, n.pow(3).into())]
        {
            for variant in Evaluator::variants(|x, _| inverse(x)) {
                check_at(&variant, |_, _| whole, Exact, x as f64, 1.0);
            }
        }
    }
}

#[test]
fn bounded_functions_stay_within_one() {
    let peaks =
        [(sin as fn(Lane<'_>) -> Lane<'_>, 1.5705, 1.5711), (cos, 0.0, 1e-3), (tanh, 7.0, 21.0), (erf, 3.5, 6.0)];
    for (function, from, to) in peaks {
        for variant in Evaluator::variants(|x, _| function(x)) {
            for x in (0..1000).map(|step| from + (to - from) * f64::from(step) / 1000.0) {
                assert!(variant.at(x, 0.0) <= 1.0, "{:?} at {x}", variant.ty);
            }
        }
    }
}

#[test]
fn the_sine_reaches_one_and_never_passes_it() {
    for variant in Evaluator::variants(|x, _| sin(x)) {
        assert_eq!(variant.at(FRAC_PI_2, 0.0), 1.0);
        // Every `f32` whose sine is within 1 ULP of 1, and a sample of such `f64`s.
        let step = if variant.ty.is_64() { 4e-12 } else { f32::EPSILON.into() };
        for x in (-4000..4000).map(|steps| FRAC_PI_2 + step * f64::from(steps)) {
            assert!(variant.at(x, 0.0) <= 1.0, "{:?} at {x}", variant.ty);
        }
    }
}

#[test]
fn exp_nonpositive_has_the_bits_of_exp() {
    let variants = Evaluator::variants(|x, _| exp_nonpositive(x));
    for (short, full) in variants.iter().zip(Evaluator::variants(|x, _| exp(x))) {
        for x in edges().into_iter().chain(samples(full.ty, 3)) {
            check_at(short, |x, y| full.at(x, y), Exact, -x.abs(), 1.0);
        }
    }
}

/// For each exponent, the float that comes nearest to a multiple of `pi / 2`: the last convergent of a continued
/// fraction that its mantissa can hold.
fn hardest_angles(ty: Ty) -> Vec<f64> {
    let (precision, exponents) = if ty.is_64() { (53, -30..=971) } else { (24, -10..=104) };
    let distance = |x: f64| libm::atan(libm::tan(x).abs().min(1.0 / libm::tan(x).abs()));
    let hardest = |unit: f64| {
        let (mut before, mut count) = ((0.0, FRAC_PI_2), 1.0);
        loop {
            let next = before.0 + (before.1 / distance(count * unit)).floor() * count;
            if next >= 2f64.powi(precision) {
                return count * unit;
            }
            (before, count) = ((count, distance(count * unit)), next);
        }
    };
    exponents.map(|exponent| hardest(libm::scalbn(1.0, exponent))).collect()
}

#[test]
fn angles_of_every_size_keep_the_bound_where_they_cancel_most() {
    let functions =
        [(sin as fn(Lane<'_>) -> Lane<'_>, libm::sin as fn(f64) -> f64), (cos, libm::cos), (tan, libm::tan)];
    let [narrow, wide] = [Ty::F32, Ty::F64].map(hardest_angles);
    // The hardest of all in each type.
    assert!(narrow.contains(&libm::scalbn(16_367_173.0, 72)));
    assert!(wide.contains(&libm::scalbn(6_381_956_970_095_103.0, 797)));
    for (function, reference) in functions {
        for variant in Evaluator::variants(|x, _| function(x)) {
            for x in if variant.ty.is_64() { &wide } else { &narrow } {
                check_at(&variant, |x, _| reference(x), Ulps(4.0), *x, 1.0);
                check_at(&variant, |x, _| reference(x), Ulps(4.0), x * -0.77, 1.0);
            }
        }
    }
}

#[test]
fn remainders_are_exact_at_every_ratio() {
    let any_bits = |ty: Ty, seed| random_bits(seed).map(move |bits| decode(ty, bits >> (64 - ty.bits()))).take(5000);
    for variant in Evaluator::variants(fmod) {
        for (x, y) in any_bits(variant.ty, 1).zip(any_bits(variant.ty, 2)) {
            check_at(&variant, libm::fmod, Exact, x, y);
        }
    }
    for divisor in [0.7, -3.0, 1e-30, 1e-44, 1e25, 2f64.next_down(), 0.0, f64::INFINITY, f64::NAN] {
        for variant in Evaluator::variants(|x, _| fmod(x, x.constant(divisor))) {
            for x in edges().into_iter().chain(any_bits(variant.ty, 3).take(500)) {
                check_at(&variant, libm::fmod, Exact, x, divisor);
            }
        }
    }
}
