//! The host functions that math code calls, by symbol name.

use crate::ir::lane::Lane;

type Symbols<Function> = &'static [(&'static str, Function)];

/// Lists functions of `libm`. Those on `f32` compute in `f64`, and round once.
macro_rules! symbols {
    ($float:ident $params:tt: $($name:ident)+) => {
        &[$((concat!("cinn_", stringify!($name), "_", stringify!($float)), symbols!(@wrap $float $params $name))),+]
    };
    (@wrap $float:ident ($($param:ident),+) $name:ident) => {{
        extern "C" fn wrapper($($param: $float),+) -> $float {
            libm::$name($($param.into()),+) as $float
        }
        wrapper
    }};
}

pub(crate) const HOST_F32_1: Symbols<extern "C" fn(f32) -> f32> = symbols!(f32(x): sin cos tan);
pub(crate) const HOST_F64_1: Symbols<extern "C" fn(f64) -> f64> = symbols!(f64(x): sin cos tan);
pub(crate) const HOST_F32_2: Symbols<extern "C" fn(f32, f32) -> f32> = symbols!(f32(x, y): fmod);
pub(crate) const HOST_F64_2: Symbols<extern "C" fn(f64, f64) -> f64> = symbols!(f64(x, y): fmod);

/// The name of the symbol for `function` on the type of `x`.
pub fn symbol(function: &str, x: Lane<'_>) -> String {
    format!("cinn_{function}_f{}", x.ty.bits())
}
