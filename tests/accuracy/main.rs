//! The math functions, against their bounds in docs/accuracy.md. After a change to one, sweep it and update its row there.
//!
//! Each has a quick `sample`, and a `sweep` that includes every `f32`:
//! `cargo test --test accuracy -- --ignored --nocapture`. It prints the argument at which a function is worst.
//!
//! A sweep has every half float too, and 2^19 random `f64`s beside 2^19 that are spread over the `f32` values. A function of
//! two arguments gets 2^19 random pairs. These mix arbitrary bits, ranges around 0, whole numbers, and values near 1 and near
//! the multiples of π/2. Zeros, infinities, NaN, each format's ends and the thresholds of `exp` are added, in every pair.
//!
//! 1. **Search.** Kernels compare an `f32` function with its own `f64` version, in blocks of 512 consecutive inputs. Most
//!    blocks are cleared by their distance from the chord between their ends. The worst goes on to the next step.
//! 2. **Judge.** The compiled function is compared with the interpreter's `f64` result, which comes from `libm` and shares no
//!    code with it. That also checks the version that the search relies on. A wrong NaN, infinity, sign or limit counts as an
//!    infinite error.
//! 3. **Confirm.** The 512 worst results are measured again at 192 bits. Those are the page's figures, for a CPU with FMA.
//!
//! The unit tests in `src/ir/lane/math` add the hardest angles, and hold the code without FMA to the same bounds.

mod bound;
mod division;
mod inputs;
mod judge;
mod precise;
mod search;

use bound::{Bound, Format};
use cinn_jit::{DType, Result};
use judge::Worst;
use precise::Real;

/// An expression in `x`, or in `x` and `y`.
struct Function {
    text: &'static str,
    binary: bool,
    bound: Bound,
    precise: fn(Real, Real) -> Real,
}

struct Effort {
    samples: usize,
    /// How many of the worst results are measured again, in high precision.
    confirmed: usize,
    /// 1 to search every block of `f32` inputs.
    block_stride: usize,
}

const SAMPLE: Effort = Effort { samples: 1 << 13, confirmed: 8, block_stride: search::QUICK_STRIDE };
const SWEEP: Effort = Effort { samples: 1 << 19, confirmed: 512, block_stride: 1 };

fn worst_error(function: &Function, format: Format, effort: &Effort) -> Result<Worst> {
    let mut points = inputs::special(function);
    match format.dtype {
        DType::F16 | DType::BF16 if !function.binary && effort.block_stride == 1 => {
            points.extend(inputs::every(format))
        }
        DType::F32 if !function.binary && effort.block_stride == 1 => {}
        _ => points.extend(inputs::random(function, format).take(effort.samples)),
    }
    let mut searched = 0.0;
    match format.dtype {
        DType::F32 if !function.binary => {
            let (ulps, suspects) = search::worst_block(function, effort.block_stride)?;
            searched = ulps;
            points.extend(suspects);
        }
        // The search trusts the `f64` code on these.
        DType::F64 if !function.binary => points.extend(inputs::spread_f32(effort.samples)),
        _ => {}
    }
    let worst = judge::worst(function, format, &points, effort.confirmed)?;
    assert!(searched <= worst.ulps + 0.001, "the search found {searched} ULP, but only {worst} is confirmed");
    Ok(worst)
}

fn check(function: &Function, effort: &Effort) -> Result<()> {
    let (mut report, mut within) = (format!("{:16}", function.text), true);
    for format in Format::ALL {
        let worst = worst_error(function, format, effort)?;
        report += &format!(" | {} {worst}", format.dtype);
        within &= worst.ulps <= function.bound.ulps(format);
    }
    println!("{report}");
    assert!(within, "past its bound: {report}");
    Ok(())
}

macro_rules! functions {
    ($($name:ident $params:tt: $bound:expr, $precise:expr;)+) => {$(
        mod $name {
            use super::{Bound::*, *};

            pub const FUNCTION: Function = functions!(@new $name $params, $bound, $precise);

            #[test]
            fn sample() -> Result<()> {
                check(&FUNCTION, &SAMPLE)
            }

            #[test]
            #[ignore = "takes up to minutes"]
            fn sweep() -> Result<()> {
                check(&FUNCTION, &SWEEP)
            }
        }
    )+};
    (@new $name:ident (x), $bound:expr, $precise:expr) => {
        Function { text: concat!(stringify!($name), "(x)"), binary: false, bound: $bound, precise: |x, _| $precise(x) }
    };
    (@new $name:ident (x, y), $bound:expr, $precise:expr) => {
        Function { text: concat!(stringify!($name), "(x, y)"), binary: true, bound: $bound, precise: $precise }
    };
}

functions! {
    exp(x): Relative(2), Real::exp;
    exp2(x): Relative(2), Real::exp2;
    expm1(x): Relative(4), Real::expm1;
    log(x): Relative(2), Real::ln;
    log2(x): Relative(2), Real::log2;
    log10(x): Relative(4), Real::log10;
    log1p(x): Relative(4), Real::log1p;
    rsqrt(x): Relative(4), Real::rsqrt;
    cbrt(x): Relative(4), Real::cbrt;
    sin(x): Relative(4), Real::sin;
    cos(x): Relative(4), Real::cos;
    tan(x): Relative(4), Real::tan;
    arcsin(x): Relative(4), Real::asin;
    arccos(x): Relative(4), Real::acos;
    arctan(x): Relative(4), Real::atan;
    sinh(x): Relative(4), Real::sinh;
    cosh(x): Relative(4), Real::cosh;
    tanh(x): Relative(4), Real::tanh;
    arcsinh(x): Relative(4), Real::asinh;
    arccosh(x): Relative(4), Real::acosh;
    arctanh(x): Relative(4), Real::atanh;
    erf(x): Relative(4), Real::erf;
    erfc(x): Relative(4), Real::erfc;
    sigmoid(x): Flushing(4), Real::sigmoid;
    silu(x): Flushing(4), Real::silu;
    gelu(x): Absolute(4), Real::gelu;
    softplus(x): Relative(4), Real::softplus;
    power(x, y): Relative(4), Real::pow;
    arctan2(x, y): Relative(4), Real::atan2;
    hypot(x, y): Relative(4), Real::hypot;
    logaddexp(x, y): Absolute(4), Real::logaddexp;
}

#[test]
fn an_inaccurate_formula_is_caught() -> Result<()> {
    let naive = Function { text: "exp(x) - 1", ..expm1::FUNCTION };
    for format in Format::ALL.into_iter().filter(|format| format.dtype != DType::F64) {
        assert!(worst_error(&naive, format, &SAMPLE)?.ulps > 100.0, "{}", format.dtype);
    }
    Ok(())
}

#[test]
fn the_search_finds_one_wrong_input() -> Result<()> {
    // Every stride visits the first block, which holds 1e-43. No `f32` equals that number's `f64`.
    let faulty = Function { text: "where(x == 1e-43, 1.00001, exp(x))", ..exp::FUNCTION };
    let (_, points) = search::worst_block(&faulty, SAMPLE.block_stride)?;
    assert!(judge::worst(&faulty, Format::F32, &points, 1)?.to_string().ends_with("ULP at 1e-43"));
    Ok(())
}
