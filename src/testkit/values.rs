//! The values that tests are made of, and the distance between two.

use crate::{DType, Scalar};

/// Steele, Lea and Flood's SplitMix64.
pub(super) struct SplitMix(pub u64);

impl SplitMix {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    /// Uniform in `0..1`.
    pub fn fraction(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    pub fn below(&mut self, count: usize) -> usize {
        (self.bits() % count as u64) as usize
    }

    pub fn choose<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }
}

/// Ties, the ends of the integers and of the half floats, and where `exp` and range reduction give out.
const FLOAT_EDGES: [f64; 17] = [
    0.0,
    1.0,
    0.5,
    2.0,
    2.5,
    3.0,
    0.1,
    std::f64::consts::PI,
    1e-4,
    20.0,
    89.0,
    255.5,
    720.0,
    65520.0,
    2147483648.0,
    1e22,
    f64::INFINITY,
];

/// The values of `dtype` at which ops go wrong, each once.
pub(super) fn edges(dtype: DType) -> Vec<Scalar> {
    let (width, from_bits) = (8 * dtype.size() as i64, |bits| Scalar::from_bits(dtype, bits));
    let (float, sign) = (|value: f64| Scalar::from(value).cast(dtype).to_bits(), 1u64 << (width - 1));
    let all: Vec<Scalar> = if dtype.is_float() {
        let (infinity, smallest_normal) = (float(f64::INFINITY), float(2.0) - float(1.0));
        let neighbours = [1, smallest_normal, float(0.5) - 1, float(1.0) + 1, infinity - 1, float(f64::NAN)];
        FLOAT_EDGES
            .map(float)
            .into_iter()
            .chain(neighbours)
            .flat_map(|bits| [bits, bits ^ sign])
            .map(from_bits)
            .collect()
    } else {
        let small = [0, 1, -1, 2, -2, 3, 7, -7, 100, width - 1, width, 128, 255, 65536, (1 << 24) + 1, (1 << 53) + 1];
        let ends = [sign - 1, sign, sign + 1, sign >> 1, 0x5555_5555_5555_5555].map(from_bits);
        small.into_iter().map(|value| Scalar::from(value).cast(dtype)).chain(ends).collect()
    };
    all.iter().enumerate().filter(|(at, value)| !all[..*at].contains(value)).map(|(_, &value)| value).collect()
}

/// Whether the bits are equal, or both are NaNs.
pub(super) fn same(a: Scalar, b: Scalar) -> bool {
    a == b || (a.dtype() == b.dtype() && a.to_f64().is_nan() && b.to_f64().is_nan())
}

/// How many floats apart two floats of one dtype are, unless one is a NaN.
pub(super) fn ulps(a: Scalar, b: Scalar) -> Option<u128> {
    let sign = 1u64 << (8 * a.dtype().size() - 1);
    let place = |value: Scalar| {
        let size = i128::from(value.to_bits() & !sign);
        (!value.to_f64().is_nan()).then_some(if value.to_bits() & sign == 0 { size } else { -size })
    };
    Some(place(a)?.abs_diff(place(b)?)).filter(|_| a.dtype().is_float())
}
