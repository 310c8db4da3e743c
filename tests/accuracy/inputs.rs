//! The points `[x, y]` at which a function is checked. For a function of `x` alone, `y` repeats it.

use std::f64::consts::{FRAC_PI_2, LN_2};

use cinn_jit::Scalar;

use crate::Function;
use crate::bound::Format;

/// C99's special cases, the ends of each format, and the arguments at which `exp` overflows and underflows.
pub fn special(function: &Function) -> Vec<[f64; 2]> {
    let ordinary = [0.0, 0.5, 1.0, 2.0, 3.0, 88.72, 89.4, 103.9, 709.78, 710.4, 745.1, 65504.0, 8_388_609.0, 1e22];
    let narrow = [f32::from_bits(1), f32::MIN_POSITIVE, 1f32.next_down(), 1f32.next_up(), f32::MAX].map(f64::from);
    let wide = [f64::from_bits(1), f64::MIN_POSITIVE, 1f64.next_down(), 1f64.next_up(), f64::MAX];
    let magnitudes = ordinary.into_iter().chain(narrow).chain(wide).chain([f64::INFINITY, f64::NAN]);
    let values = Vec::from_iter(magnitudes.flat_map(|x| [x, -x]));
    match function.binary {
        true => values.iter().flat_map(|&x| values.iter().map(move |&y| [x, y])).collect(),
        false => values.iter().map(|&x| [x, x]).collect(),
    }
}

/// All the values of a half float.
pub fn every(format: Format) -> impl Iterator<Item = [f64; 2]> {
    (0..1 << 16).map(move |bits| [Scalar::from_bits(format.dtype, bits).to_f64(); 2])
}

/// About `count` values of `f32`, at an odd stride through its bit patterns.
pub fn spread_f32(count: usize) -> impl Iterator<Item = [f64; 2]> {
    (0..=u32::MAX).step_by((1 << 32) / count + 1).map(|bits| [f32::from_bits(bits).into(); 2])
}

/// The same points on every run.
pub fn random(function: &Function, format: Format) -> impl Iterator<Item = [f64; 2]> {
    let (mut random, binary) = (Random(1), function.binary);
    std::iter::repeat_with(move || {
        let x = format.round(random.value(format));
        let y = match random.below(4) {
            _ if !binary => x,
            // `x ** y` is then anywhere in the format's range.
            0 => random.signed_unit() * f64::from(format.max_exponent) * LN_2 / x.abs().ln(),
            1 => x * 2.0 * random.signed_unit(),
            _ => random.value(format),
        };
        [x, y]
    })
}

/// Knuth's linear congruential generator. Only its high bits are good.
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        self.0
    }

    pub fn below(&mut self, count: usize) -> usize {
        (self.bits() >> 32) as usize % count
    }

    fn signed_unit(&mut self) -> f64 {
        self.bits() as i64 as f64 / (1u64 << 63) as f64
    }

    fn value(&mut self, format: Format) -> f64 {
        let unit = self.signed_unit();
        match self.below(10) {
            0 => Scalar::from_bits(format.dtype, self.bits() >> (64 - 8 * format.dtype.size())).to_f64(),
            1 => libm::ldexp(unit, self.below(80) as i32 - 40),
            2 => 1.0 + libm::ldexp(unit, -(self.below(24) as i32)),
            3 => libm::ldexp(unit, self.below(32) as i32).round() * FRAC_PI_2,
            4 => (unit * 40.0).round(),
            kind => unit * [1.0, 4.0, 28.0, 110.0, 760.0][kind - 5],
        }
    }
}
