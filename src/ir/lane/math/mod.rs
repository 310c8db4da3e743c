//! The transcendental functions, on `F32` and `F64` lanes.
//!
//! Each is straight-line code that holds its bound over the whole domain, with C99's special values, with or without
//! FMA. None uses a table or an estimate instruction, so a lane's result depends only on its arguments and on whether
//! the CPU has FMA. Only without FMA does any call the host: `tan`, and the rare lanes of `sin`, `cos` and `fmod`.
//!
//! Many CPUs take over a hundred cycles to produce a subnormal. With FMA, no step does so unless an argument or the
//! result is nearly subnormal itself.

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
