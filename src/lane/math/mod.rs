//! The transcendental functions, on `F32` and `F64` lanes.

use super::Lane;

macro_rules! called {
    ($narrow:ident $wide:ident $params:tt: $($name:ident $body:expr,)+) => {
        $(called!(@function $name $params);)+
        pub(crate) const $narrow: &[(&str, called!(@pointer f32 $params))] = &[$(called!(@host $name f32 $params $body)),+];
        pub(crate) const $wide: &[(&str, called!(@pointer f64 $params))] = &[$(called!(@host $name f64 $params $body)),+];
    };
    (@float $float:ident $param:ident) => { $float };
    (@pointer $float:ident ($($param:ident),+)) => { extern "C" fn($(called!(@float $float $param)),+) -> $float };
    (@function $name:ident ($($param:ident),+)) => {
        pub(crate) fn $name<'a>($($param: Lane<'a>),+) -> Lane<'a> {
            let args = [$($param),+];
            let name = format!("cinn_{}_f{}", stringify!($name), args[0].ty.bits());
            args[0].lanes.call(&name, &args, args[0].ty, None)
        }
    };
    (@host $name:ident $float:ident ($($param:ident),+) $body:expr) => {{
        #[allow(clippy::useless_conversion, clippy::unnecessary_cast)]
        extern "C" fn host($($param: $float),+) -> $float {
            ($body)($(f64::from($param)),+) as $float
        }
        (concat!("cinn_", stringify!($name), "_", stringify!($float)), host)
    }};
}

called! {
    HOST_F32_1 HOST_F64_1 (x):
    exp libm::exp, exp2 libm::exp2, expm1 libm::expm1, log libm::log, log2 libm::log2, log10 libm::log10,
    log1p libm::log1p, sin libm::sin, cos libm::cos, tan libm::tan, arcsin libm::asin, arccos libm::acos,
    arctan libm::atan, sinh libm::sinh, cosh libm::cosh, tanh libm::tanh, arcsinh libm::asinh, arccosh libm::acosh,
    arctanh libm::atanh, erf libm::erf, erfc libm::erfc, cbrt libm::cbrt, rsqrt |x: f64| 1.0 / x.sqrt(),
    sigmoid |x: f64| 1.0 / (1.0 + libm::exp(-x)), silu |x: f64| x / (1.0 + libm::exp(-x)),
    gelu |x: f64| 0.5 * x * libm::erfc(-x * std::f64::consts::FRAC_1_SQRT_2),
    softplus |x: f64| x.max(0.0) + libm::log1p(libm::exp(-x.abs())),
}

called! {
    HOST_F32_2 HOST_F64_2 (x, y):
    power libm::pow, arctan2 libm::atan2, hypot libm::hypot, fmod libm::fmod,
    logaddexp |x: f64, y: f64| x.max(y) + libm::log1p(libm::exp(if x == y { 0.0 } else { -(x - y).abs() })),
}
