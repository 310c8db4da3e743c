//! The functions at 192 bits, for finite arguments other than 0.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Neg, Sub};

use astro_float_num::{BigFloat, Consts, RoundingMode};

const BITS: usize = 192;
const ROUNDING: RoundingMode = RoundingMode::ToEven;
/// Past this, `exp` is too large or too small for any float to tell it from its limit.
const SATURATED: f64 = 2000.0;

thread_local! {
    static CONSTANTS: RefCell<Consts> = RefCell::new(Consts::new().expect("memory for the constants"));
}

#[derive(Clone)]
pub struct Real(BigFloat);

impl From<f64> for Real {
    /// By parts, since `BigFloat::from_f64` halves a subnormal.
    fn from(value: f64) -> Self {
        let (fraction, exponent) = libm::frexp(value);
        let mut big = BigFloat::from_f64(fraction, BITS);
        big.set_exponent(exponent);
        Real(big)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident),+) => {$(
        impl<T: Into<Real>> $trait<T> for Real {
            type Output = Real;

            fn $method(self, other: T) -> Real {
                Real(self.0.$method(&other.into().0, BITS, ROUNDING))
            }
        }
    )+};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Real {
    type Output = Real;

    fn neg(self) -> Real {
        Real(-self.0)
    }
}

macro_rules! from_the_crate {
    ($($name:ident)+) => {$(
        pub fn $name(self) -> Real {
            CONSTANTS.with_borrow_mut(|constants| Real(self.0.$name(BITS, ROUNDING, constants)))
        }
    )+};
}

fn pi() -> Real {
    CONSTANTS.with_borrow_mut(|constants| Real(constants.pi(BITS, ROUNDING)))
}

impl Real {
    from_the_crate!(ln log2 log10 sin cos tan asin acos atan sinh cosh asinh acosh atanh);

    /// Truncates, so that the result is in the same binade.
    pub fn to_f64(&self) -> f64 {
        let Some((words, _, _, exponent, _)) = self.0.as_raw_parts() else { return f64::NAN };
        let magnitude = libm::ldexp(words.last().map_or(0.0, |word| (word >> 11) as f64), exponent - 53);
        if self.0.is_negative() { -magnitude } else { magnitude }
    }

    fn abs(self) -> Real {
        Real(self.0.abs())
    }

    fn square(&self) -> Real {
        self.clone() * self.clone()
    }

    fn sqrt(self) -> Real {
        Real(self.0.sqrt(BITS, ROUNDING))
    }

    pub fn rsqrt(self) -> Real {
        Real::from(1.0) / self.sqrt()
    }

    pub fn cbrt(self) -> Real {
        Real(self.0.cbrt(BITS, ROUNDING))
    }

    pub fn exp(self) -> Real {
        let x = self.0.clamp(&Real::from(-SATURATED).0, &Real::from(SATURATED).0);
        CONSTANTS.with_borrow_mut(|constants| Real(x.exp(BITS, ROUNDING, constants)))
    }

    pub fn exp2(self) -> Real {
        Real::from(2.0).pow(self)
    }

    /// So small that its square is lost at `f64`'s precision.
    fn is_tiny(&self) -> bool {
        self.to_f64().abs() < 1e-25
    }

    pub fn expm1(self) -> Real {
        if self.is_tiny() { self } else { self.exp() - 1.0 }
    }

    pub fn log1p(self) -> Real {
        if self.is_tiny() { self } else { (self + 1.0).ln() }
    }

    pub fn tanh(self) -> Real {
        let grown = (self * 2.0).expm1();
        grown.clone() / (grown + 2.0)
    }

    /// By its series of positive terms.
    pub fn erf(self) -> Real {
        if self.to_f64().abs() > 4.0 {
            return Real::from(1.0) - self.erfc();
        }
        let (square, mut term, mut sum) = (self.square(), self.clone(), self);
        for n in 1..120 {
            term = term * square.clone() / (f64::from(n) + 0.5);
            sum = sum + term.clone();
        }
        sum * 2.0 * (-square).exp() / pi().sqrt()
    }

    /// By Laplace's continued fraction.
    pub fn erfc(self) -> Real {
        match self.to_f64() {
            ..-4.0 => Real::from(2.0) - (-self).erfc(),
            -4.0..=4.0 => Real::from(1.0) - self.erf(),
            _ => {
                let step = |rest, n| self.clone() + Real::from(f64::from(n) / 2.0) / rest;
                (-self.square()).exp() / pi().sqrt() / (1..100).rev().fold(self.clone(), step)
            }
        }
    }

    pub fn sigmoid(self) -> Real {
        Real::from(1.0) / ((-self).exp() + 1.0)
    }

    pub fn silu(self) -> Real {
        self.clone() * self.sigmoid()
    }

    pub fn gelu(self) -> Real {
        self.clone() * 0.5 * (-self / Real::from(2.0).sqrt()).erfc()
    }

    pub fn softplus(self) -> Real {
        self.logaddexp(0.0.into())
    }

    pub fn logaddexp(self, other: Real) -> Real {
        Real(BigFloat::max(&self.0, &other.0)) + (-(self - other).abs()).exp().log1p()
    }

    /// A negative base has a whole exponent, or else the result is NaN and is not measured here.
    pub fn pow(self, exponent: Real) -> Real {
        let is_negative = self.0.is_negative() && exponent.to_f64() % 2.0 != 0.0;
        let magnitude = (self.abs().ln() * exponent).exp();
        if is_negative { -magnitude } else { magnitude }
    }

    pub fn atan2(self, x: Real) -> Real {
        let half_turns = if x.0.is_negative() { self.to_f64().signum() } else { 0.0 };
        (self / x).atan() + pi() * half_turns
    }

    pub fn hypot(self, other: Real) -> Real {
        (self.square() + other.square()).sqrt()
    }
}
