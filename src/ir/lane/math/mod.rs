//! The transcendental functions, on `F32` and `F64` lanes.
//!
//! Each is straight-line code that holds its bound over the whole domain, with C99's special values, with or without
//! FMA. None uses a table or an estimate instruction, so a lane's result depends only on its arguments and on whether
//! the CPU has FMA. Only without FMA does any call the host: `tan`, and the rare lanes of `sin`, `cos` and `fmod`.
//!
//! Many CPUs take over a hundred cycles to produce a subnormal. With FMA, no step does so unless an argument or the
//! result is nearly subnormal itself, which `cliffs` tests.
//!
//! Hard arguments take a rare path, which is vector code too. `scripts/fit_polynomials.py` fits the polynomials.
//!
//! | Function | Its rare path is for |
//! |---|---|
//! | `sin`, `cos`, `tan` | `f32` angles past 2^20 (2^18 for `tan`), which are reduced in `f64`; by a longer way, any past 2^40 |
//! | `fmod`, `%`, `//` | quotients from 2^23, or 2^52 in `f64`; 64-bit integers past 2^51 |
//! | the logarithms, `power` | an argument or base that is not positive and normal; a power far out of range |
//! | `cbrt` | zeros, subnormals, infinities and NaN |
//! | `sinh` | magnitudes past 86, or 707 in `f64` |

mod activation;
mod algebraic;
#[cfg(test)]
mod cliffs;
mod coefficients;
mod erf;
#[cfg(test)]
mod evaluator;
mod exp;
mod float;
mod host;
mod hyperbolic;
mod inverse_trig;
mod log;
mod power;
mod remainder;
#[cfg(test)]
mod tests;
mod trig;
mod turns;

pub(crate) use activation::{gelu, logaddexp, sigmoid, silu, softplus};
pub(crate) use algebraic::{cbrt, hypot, rsqrt};
pub(crate) use erf::{erf, erfc};
pub(crate) use exp::{exp, exp2, expm1};
pub(crate) use host::{HOST_F32_1, HOST_F32_2, HOST_F64_1, HOST_F64_2};
pub(crate) use hyperbolic::{arccosh, arcsinh, arctanh, cosh, sinh, tanh};
pub(crate) use inverse_trig::{arccos, arcsin, arctan, arctan2};
pub(crate) use log::{log, log1p, log2, log10};
pub(crate) use power::power;
pub(crate) use remainder::fmod;
pub(crate) use trig::{cos, sin, tan};
