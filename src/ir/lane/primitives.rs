//! Arithmetic on lanes. Each method is one primitive, or the rewrite of one that some target lacks.

use std::ops;

use super::range::Range;
use super::{Inst, Lanes, Prim, Ty, ValueId};

/// A value in lane code. Operators work on it, with plain numbers on either side.
#[derive(Clone, Copy)]
pub(crate) struct Lane<'a> {
    pub lanes: &'a Lanes,
    pub id: ValueId,
    pub ty: Ty,
}

/// A lane, or a number that becomes a constant of its neighbour's type.
pub(crate) trait IntoLane<'a>: Copy {
    fn beside(self, other: Lane<'a>) -> Lane<'a>;
}

impl<'a> IntoLane<'a> for Lane<'a> {
    fn beside(self, other: Lane<'a>) -> Lane<'a> {
        if other.ty.is_mask() && self.ty.is_mask() { self.convert(other.ty) } else { self }
    }
}

impl<'a> IntoLane<'a> for f64 {
    fn beside(self, other: Lane<'a>) -> Lane<'a> {
        other.lanes.float(other.ty, self)
    }
}

/// Beside a float this is its value; beside anything else, its bits.
impl<'a> IntoLane<'a> for i64 {
    fn beside(self, other: Lane<'a>) -> Lane<'a> {
        if other.ty.is_float() { (self as f64).beside(other) } else { other.with_bits(self as u64) }
    }
}

macro_rules! binary_methods {
    ($($(#[$doc:meta])* $name:ident $prim:ident,)+) => {$(
        $(#[$doc])*
        pub fn $name(self, other: impl IntoLane<'a>) -> Self {
            self.binary(Prim::$prim, other)
        }
    )+};
}

macro_rules! unary_methods {
    ($($name:ident $prim:ident,)+) => {$(
        pub fn $name(self) -> Self {
            self.op(self.ty, Prim::$prim, &[self])
        }
    )+};
}

impl<'a> Lane<'a> {
    pub fn op(self, ty: Ty, prim: Prim, args: &[Lane<'a>]) -> Self {
        self.lanes.push(ty, Inst::Op(prim, args.iter().map(|arg| arg.id).collect()))
    }

    fn binary(self, prim: Prim, other: impl IntoLane<'a>) -> Self {
        let other = other.beside(self);
        debug_assert_eq!(self.ty, other.ty, "the operands of {prim:?}");
        self.op(if prim.compares() { self.ty.mask() } else { self.ty }, prim, &[self, other])
    }

    /// The argument of the `prim` that made this value, if one did.
    pub fn made_by(self, prim: Prim) -> Option<Self> {
        match self.lanes.inst(self.id) {
            Inst::Op(found, args) if found == prim => Some(self.lanes.lane(args[0])),
            _ => None,
        }
    }

    pub fn range(self) -> Range {
        self.lanes.state.borrow().ranges[self.id as usize]
    }

    /// The two floats whose product this is, if it is one.
    pub fn factors(self) -> Option<[Self; 2]> {
        match self.lanes.inst(self.id) {
            Inst::Op(Prim::Mul, args) if self.ty.is_float() => Some([args[0], args[1]].map(|id| self.lanes.lane(id))),
            _ => None,
        }
    }

    /// A constant of this lane's type.
    pub fn constant(self, value: impl IntoLane<'a>) -> Self {
        value.beside(self)
    }

    /// A constant of this lane's type, by its bits.
    pub fn with_bits(self, bits: u64) -> Self {
        self.lanes.bits(self.ty, bits)
    }

    /// The bits of a constant, zero-extended.
    pub fn known_bits(self) -> Option<u64> {
        match self.lanes.inst(self.id) {
            Inst::Const(bits) => Some(bits),
            _ => None,
        }
    }

    /// The value of a float constant.
    pub fn known_float(self) -> Option<f64> {
        let bits = self.known_bits().filter(|_| self.ty.is_float())?;
        Some(if self.ty.is_64() { f64::from_bits(bits) } else { f32::from_bits(bits as u32).into() })
    }

    unary_methods! { sqrt Sqrt, floor Floor, ceil Ceil, trunc Trunc, rint Rint, }

    binary_methods! {
        /// `!self & other`.
        and_not AndNot,
        /// The low halves of two `I64`s, unsigned, to their whole product.
        mul_halves MulHalves,
        /// The high half of the product of two `I32`s from 0 to 65,535.
        mul_high MulHigh,
        /// By a count in each lane; the width or more, or a negative count, gives 0.
        shl_each Shl,
        /// Logical; counts as for `shl_each`.
        shr_each Shr,
    }

    /// Arithmetic; the width or more, or a negative count, leaves only the sign.
    pub fn sar_each(self, count: Self) -> Self {
        let sign = self.sar(self.ty.bits() - 1);
        (self ^ sign).shr_each(count) ^ sign
    }

    /// An arithmetic shift right by less than the width. `>>` is the logical one.
    pub fn sar(self, count: u32) -> Self {
        match self.ty {
            _ if count == 0 => self,
            Ty::I64 if count == 63 => self.lt(0).bitcast(Ty::I64),
            Ty::I64 => ((self >> count) ^ (1i64 << (63 - count))) - (1i64 << (63 - count)),
            _ => self.op(self.ty, Prim::SarBy(count as u8), &[self]),
        }
    }

    fn fused(self, prim: Prim, factor: Self, term: Self) -> Self {
        debug_assert!(self.ty.is_float() && factor.ty == self.ty && term.ty == self.ty);
        match prim {
            _ if self.lanes.features.fma => self.op(self.ty, prim, &[self, factor, term]),
            Prim::Fma => self * factor + term,
            Prim::Fms => self * factor - term,
            _ => term - self * factor,
        }
    }

    /// `self * factor + term`: rounded once where the CPU has FMA, else twice. So are the next two.
    pub fn mul_add(self, factor: impl IntoLane<'a>, term: impl IntoLane<'a>) -> Self {
        self.fused(Prim::Fma, factor.beside(self), term.beside(self))
    }

    /// `self * factor - term`.
    pub fn mul_sub(self, factor: impl IntoLane<'a>, term: impl IntoLane<'a>) -> Self {
        self.fused(Prim::Fms, factor.beside(self), term.beside(self))
    }

    /// `term - self * factor`.
    pub fn neg_mul_add(self, factor: impl IntoLane<'a>, term: impl IntoLane<'a>) -> Self {
        self.fused(Prim::Fnma, factor.beside(self), term.beside(self))
    }

    /// `if self < other { self } else { other }`, so a NaN on either side gives `other`. Integers are signed.
    pub fn min(self, other: impl IntoLane<'a>) -> Self {
        if self.ty == Ty::I64 { self.lt(other).select(self, other) } else { self.binary(Prim::Min, other) }
    }

    /// `if self > other { self } else { other }`, so a NaN on either side gives `other`. Integers are signed.
    pub fn max(self, other: impl IntoLane<'a>) -> Self {
        if self.ty == Ty::I64 { self.gt(other).select(self, other) } else { self.binary(Prim::Max, other) }
    }

    pub fn min_unsigned(self, other: impl IntoLane<'a>) -> Self {
        if self.ty == Ty::I64 { self.below(other).select(self, other) } else { self.binary(Prim::MinUnsigned, other) }
    }

    pub fn max_unsigned(self, other: impl IntoLane<'a>) -> Self {
        let other = other.beside(self);
        if self.ty == Ty::I64 { other.below(self).select(self, other) } else { self.binary(Prim::MaxUnsigned, other) }
    }

    pub fn eq(self, other: impl IntoLane<'a>) -> Self {
        if self.ty.is_mask() { !(self ^ other) } else { self.binary(Prim::Eq, other) }
    }

    /// True for a NaN.
    pub fn ne(self, other: impl IntoLane<'a>) -> Self {
        if self.ty.is_float() { self.binary(Prim::Ne, other) } else { !self.eq(other) }
    }

    /// Integers are signed, here and in the next three.
    pub fn lt(self, other: impl IntoLane<'a>) -> Self {
        if self.ty.is_mask() { self.and_not(other) } else { self.binary(Prim::Lt, other) }
    }

    pub fn le(self, other: impl IntoLane<'a>) -> Self {
        if self.ty.is_float() { self.binary(Prim::Le, other) } else { !self.gt(other) }
    }

    pub fn gt(self, other: impl IntoLane<'a>) -> Self {
        other.beside(self).lt(self)
    }

    pub fn ge(self, other: impl IntoLane<'a>) -> Self {
        other.beside(self).le(self)
    }

    /// Less than, for unsigned integers.
    pub fn below(self, other: impl IntoLane<'a>) -> Self {
        (self ^ self.sign_bit()).lt(other.beside(self) ^ self.sign_bit())
    }

    pub fn is_nan(self) -> Self {
        self.ne(self)
    }

    /// `if self { yes } else { no }`, for a mask of either width.
    pub fn select(self, yes: Self, no: impl IntoLane<'a>) -> Self {
        let no = no.beside(yes);
        debug_assert!(self.ty.is_mask() && yes.ty == no.ty);
        if let Some(opposite) = self.negated() {
            return opposite.select(no, yes);
        }
        let mask = self.convert(yes.ty.mask());
        match (yes.known_bits(), no.known_bits()) {
            (_, Some(0)) => mask.bitcast(yes.ty) & yes,
            (Some(0), _) => mask.bitcast(yes.ty).and_not(no),
            _ => self.op(yes.ty, Prim::Select, &[mask, yes, no]),
        }
    }

    /// `x`, if this is `!x`.
    pub(super) fn negated(self) -> Option<Self> {
        let Inst::Op(Prim::Xor, args) = self.lanes.inst(self.id) else { return None };
        let all_ones = u64::MAX >> (64 - self.ty.bits());
        (self.lanes.lane(args[1]).known_bits() == Some(all_ones)).then(|| self.lanes.lane(args[0]))
    }

    /// The constant whose top bit alone is set: -0 for a float.
    pub fn sign_bit(self) -> Self {
        self.with_bits(1 << (self.ty.bits() - 1))
    }

    /// For floats and signed integers.
    pub fn abs(self) -> Self {
        if self.ty.is_float() { self & self.with_bits(u64::MAX >> (65 - self.ty.bits())) } else { self.max(-self) }
    }

    pub fn copysign(self, sign: Self) -> Self {
        self.abs() | (sign & sign.sign_bit())
    }

    /// The same bits as another type of their width. It costs nothing.
    pub fn bitcast(self, ty: Ty) -> Self {
        debug_assert_eq!(self.ty.bits(), ty.bits());
        let source = self.made_by(Prim::Bitcast).unwrap_or(self);
        match source.known_bits() {
            _ if source.ty == ty => source,
            Some(bits) => self.lanes.bits(ty, bits),
            None => self.op(ty, Prim::Bitcast, &[source]),
        }
    }

    pub fn to_bits(self) -> Self {
        self.bitcast(self.ty.int())
    }

    /// The float with these bits.
    pub fn as_float(self) -> Self {
        self.bitcast(self.ty.float())
    }

    /// The conversions of [`Prim::Convert`]. [`Lane::cast`] has all the others.
    pub fn convert(self, ty: Ty) -> Self {
        debug_assert!(self.ty.is_mask() == ty.is_mask());
        debug_assert!(!matches!((self.ty, ty), (Ty::I64, Ty::F32 | Ty::F64) | (Ty::F32 | Ty::F64, Ty::I64)));
        if self.ty == ty {
            return self;
        }
        if ty.is_mask() {
            if let Some(opposite) = self.negated() {
                return !opposite.convert(ty);
            }
            if let Some(original) = self.made_by(Prim::Convert) {
                return original;
            }
        }
        self.op(ty, Prim::Convert, &[self])
    }

    /// This value, except where `rare` is set: there, what `slow` gives. That is compiled out of line, once for each
    /// distinct code, and costs nothing for a vector without such a lane. It sees every lane of any other vector.
    pub fn or_else(self, rare: Self, slow: impl FnOnce() -> Self) -> Self {
        let (rare, slow) = (rare.convert(self.ty.mask()), slow());
        debug_assert!(slow.ty == self.ty && !self.ty.is_mask());
        self.op(self.ty, Prim::Rarely, &[rare, slow, self])
    }

    /// `self * 2^exponent`, rounded once, for a `self` from 2^-20 to 2^20 in magnitude and a whole float `exponent` of any
    /// size. It is one instruction with [`Features::scale`](super::Features), and a dozen without.
    pub fn scale(self, exponent: Self) -> Self {
        if self.lanes.features.scale {
            return self.binary(Prim::Scale, exponent);
        }
        let (mantissa, bias, limit) = if self.ty.is_64() { (52, 1023.0, 1200.0) } else { (23, 127.0, 200.0) };
        let power = |whole: Self| ((whole + (2f64.powi(mantissa) + bias)).to_bits() << mantissa as u32).as_float();
        let exponent = exponent.max(-limit).min(limit);
        let half = (exponent * 0.5).floor();
        self * power(half) * power(exponent - half)
    }

    /// Like [`Lane::or_else`], with what the symbol `name` gives for `args`.
    pub fn or_call(self, rare: Self, name: &str, args: &[Self]) -> Self {
        self.or_else(rare, || self.lanes.call(name, args, self.ty))
    }

    fn multiply(self, other: Self) -> Self {
        if self.ty.is_float() {
            return self.binary(Prim::Mul, other);
        }
        match (self.known_bits(), other.known_bits()) {
            (Some(_), None) => other.multiply(self),
            (_, Some(bits)) if bits.is_power_of_two() => self << bits.trailing_zeros(),
            _ if self.ty == Ty::I32 => self.binary(Prim::Mul, other),
            (_, Some(bits)) if bits.wrapping_sub(1).is_power_of_two() => self + (self << (bits - 1).trailing_zeros()),
            (_, Some(..=0xffff_ffff)) => self.mul_halves(other) + ((self >> 32).mul_halves(other) << 32),
            _ => self.mul_halves(other) + (((self >> 32).mul_halves(other) + self.mul_halves(other >> 32)) << 32),
        }
    }

    fn and(self, other: Self) -> Self {
        match (self.negated(), other.negated()) {
            (Some(opposite), _) => opposite.and_not(other),
            (_, Some(opposite)) => opposite.and_not(self),
            _ => self.binary(Prim::And, other),
        }
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident |$a:ident, $b:ident| $body:expr;)+) => {$(
        impl<'a, T: IntoLane<'a>> ops::$trait<T> for Lane<'a> {
            type Output = Lane<'a>;

            fn $method(self, other: T) -> Lane<'a> {
                let ($a, $b) = (self, other);
                $body
            }
        }

        impl<'a> ops::$trait<Lane<'a>> for f64 {
            type Output = Lane<'a>;

            fn $method(self, other: Lane<'a>) -> Lane<'a> {
                self.beside(other).$method(other)
            }
        }
    )+};
}

operators! {
    Add add |a, b| a.binary(Prim::Add, b);
    Sub sub |a, b| a.binary(Prim::Sub, b);
    Mul mul |a, b| a.multiply(b.beside(a));
    Div div |a, b| a.binary(Prim::Div, b);
    BitAnd bitand |a, b| a.and(b.beside(a));
    BitOr bitor |a, b| a.binary(Prim::Or, b);
    BitXor bitxor |a, b| a.binary(Prim::Xor, b);
}

impl ops::Neg for Lane<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        if self.ty.is_float() { self ^ self.sign_bit() } else { self.with_bits(0) - self }
    }
}

impl ops::Not for Lane<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.negated().unwrap_or_else(|| self ^ self.with_bits(u64::MAX))
    }
}

impl ops::Shl<u32> for Lane<'_> {
    type Output = Self;

    /// For integers, by less than the width.
    fn shl(self, count: u32) -> Self {
        if count == 0 { self } else { self.op(self.ty, Prim::ShlBy(count as u8), &[self]) }
    }
}

impl ops::Shr<u32> for Lane<'_> {
    type Output = Self;

    /// Logical, for integers, by less than the width.
    fn shr(self, count: u32) -> Self {
        if count == 0 { self } else { self.op(self.ty, Prim::ShrBy(count as u8), &[self]) }
    }
}
