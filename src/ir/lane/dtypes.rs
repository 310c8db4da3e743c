//! The 13 dtypes on the four lane types: loads, stores, rounding and casts.

use super::range::{is_within, signed, unsigned};
use super::{Format, Inst, Lane, Lanes, Prim, Ty};
use crate::base::tensor::{DType, Scalar};

const TWO_52: f64 = (1u64 << 52) as f64;
const TWO_32: f64 = (1u64 << 32) as f64;

/// The format that moves a dtype's bits unchanged.
fn plain_format(dtype: DType) -> Format {
    match dtype {
        DType::I8 => Format::I8,
        DType::U8 | DType::Bool => Format::U8,
        DType::I16 => Format::I16,
        DType::U16 | DType::F16 | DType::BF16 => Format::U16,
        DType::I32 | DType::U32 | DType::F32 => Format::Bits32,
        DType::I64 | DType::U64 | DType::F64 => Format::Bits64,
        DType::C64 | DType::C128 => unreachable!("complex values are split before fusion"),
    }
}

impl Lanes {
    pub fn scalar(&self, value: Scalar) -> Lane<'_> {
        match value.dtype() {
            DType::Bool => self.boolean(value.to_bits() != 0),
            dtype if dtype.is_half() && value.to_f64().is_nan() => self.bits(Ty::I32, value.to_bits()).decode(dtype),
            dtype if dtype.is_half() => self.float(Ty::F32, value.to_f64()),
            dtype if dtype.is_float() => self.bits(Ty::of(dtype), value.to_bits()),
            dtype => self.bits(Ty::of(dtype), value.to_i128() as u64),
        }
    }

    pub fn load(&self, operand: u32, dtype: DType) -> Lane<'_> {
        let plain = self.read(dtype, |format| Inst::Load { operand, format });
        if dtype == DType::F16 && self.features.f16 {
            let converted = self.push(Ty::F32, Inst::Load { operand, format: Format::F16 });
            self.state.borrow_mut().half_bits.insert((converted.id, dtype), plain.id);
            return converted;
        }
        plain.decode(dtype)
    }

    pub fn gather<'a>(&'a self, operand: u32, index: Lane<'a>, dtype: DType) -> Lane<'a> {
        self.read(dtype, |format| Inst::Gather { operand, at: index.id, format }).decode(dtype)
    }

    fn read(&self, dtype: DType, inst: impl Fn(Format) -> Inst) -> Lane<'_> {
        self.push(if dtype.size() < 4 { Ty::I32 } else { Ty::of(dtype) }, inst(plain_format(dtype)))
    }
}

impl<'a> Lane<'a> {
    /// From the bits of `dtype`, as a load leaves them, to its value.
    fn decode(self, dtype: DType) -> Self {
        let value = match dtype {
            DType::Bool => return self.gt(0),
            DType::BF16 => (self << 16).as_float(),
            DType::F16 => {
                // The product moves the exponent's bias, and normalises a subnormal.
                let magnitude = self & 0x7fff;
                let finite = ((magnitude << 13).as_float() * 2f64.powi(112)).to_bits();
                let special = magnitude.gt(0x7bff).select(self.constant(0x7f80_0000), 0);
                (finite | special | ((self ^ magnitude) << 16)).as_float()
            }
            _ => return self,
        };
        self.lanes.state.borrow_mut().half_bits.insert((value.id, dtype), self.id);
        value
    }

    /// What to store for a value of `dtype`, and in which format.
    pub fn encode(self, dtype: DType) -> (Self, Format) {
        let state = self.lanes.state.borrow();
        let (bits, unrounded) = (state.half_bits.get(&(self.id, dtype)), state.unrounded.get(&(self.id, dtype)));
        let (bits, source) = (bits.copied(), unrounded.map_or(self, |&id| Lane { id, ..self }));
        drop(state);
        match dtype {
            DType::Bool => (self.cast(DType::Bool, DType::U8), Format::U8),
            DType::F16 if bits.is_none() && self.lanes.features.f16 => (source, Format::F16),
            DType::F16 | DType::BF16 => (self.half_bits(dtype), Format::U16),
            _ => (self, plain_format(dtype)),
        }
    }

    /// The 16 bits of a half float. Those that it came from are reused, which keeps a NaN's too.
    fn half_bits(self, dtype: DType) -> Self {
        let known = self.lanes.state.borrow().half_bits.get(&(self.id, dtype)).copied();
        match known {
            Some(id) => self.lanes.lane(id),
            None if dtype == DType::BF16 => self.to_bits() >> 16,
            None => self.nearest_f16_bits(),
        }
    }

    fn nearest_f16_bits(self) -> Self {
        let magnitude = self.constant(65520.0).min(self.abs());
        let bits = magnitude.to_bits();
        // Beside 0.5, an f32 has the spacing of the f16 subnormals, so the addition does the rounding.
        let subnormal = (magnitude + 0.5).to_bits() - 0x3f00_0000;
        let normal = (bits + (0xfff - (112 << 23)) + ((bits >> 13) & 1)) >> 13;
        let rounded = magnitude.lt(2f64.powi(-14)).select(subnormal, normal);
        self.is_nan().select(bits.constant(0x7e00), rounded) | ((self.to_bits() >> 16) & 0x8000)
    }

    /// Brings the result of arithmetic back into `dtype`: a narrow integer wraps, and a half float is rounded.
    pub fn round_to(self, dtype: DType) -> Self {
        match dtype {
            DType::I8 | DType::I16 if is_within(self.range(), signed(dtype.bits())) => self,
            DType::U8 | DType::U16 if is_within(self.range(), unsigned(dtype.bits())) => self,
            DType::I8 | DType::I16 => (self << (32 - dtype.bits())).sar(32 - dtype.bits()),
            DType::U8 | DType::U16 => self & ((1i64 << dtype.bits()) - 1),
            DType::F16 if self.lanes.features.f16 => {
                let rounded = self.op(Ty::F32, Prim::RoundHalf, &[self]);
                self.lanes.state.borrow_mut().unrounded.insert((rounded.id, dtype), self.id);
                rounded
            }
            DType::F16 => self.nearest_f16_bits().decode(dtype),
            DType::BF16 => {
                let bits = self.to_bits();
                let carried = (bits + 0x7fff + ((bits >> 16) & 1)) | self.is_nan().bitcast(Ty::I32);
                let rounded = (carried & !0xffff).as_float();
                let high = carried >> 16;
                self.lanes.state.borrow_mut().half_bits.insert((rounded.id, dtype), high.id);
                rounded
            }
            _ => self,
        }
    }

    /// The bits of a `from` as a `to` of the same size.
    pub fn reinterpret(self, from: DType, to: DType) -> Self {
        if from == to {
            return self;
        }
        if from.size() >= 4 {
            return self.bitcast(Ty::of(to));
        }
        let bits = match from {
            DType::Bool => self.cast(from, DType::U8),
            _ if from.is_half() => self.half_bits(from),
            _ => self,
        };
        match to {
            DType::Bool => bits.ne(0),
            _ if to.is_half() && from.is_signed() => bits.round_to(DType::U16).decode(to),
            _ if to.is_half() => bits.decode(to),
            _ => bits.round_to(to),
        }
    }

    /// Converts between any two dtypes, as the kernel language defines it.
    pub fn cast(self, from: DType, to: DType) -> Self {
        match (from, to) {
            _ if from == to => self,
            (_, DType::Bool) => self.ne(0),
            (DType::Bool, _) => self.select(self.lanes.scalar(Scalar::from_i128(to, 1)), 0),
            _ if from.is_float() && to.is_float() => self.round_float(to),
            _ if from.is_float() => self.saturate(to),
            _ if to.is_float() => self.integer_to_float(from, to),
            _ => {
                let ((least, greatest), (floor, ceiling)) = (from.integer_range(), to.integer_range());
                let moved = self.convert(Ty::of(to));
                match from {
                    DType::U32 if to.size() == 8 => moved & 0xffff_ffff,
                    _ if floor <= least && greatest <= ceiling => moved,
                    _ => moved.round_to(to),
                }
            }
        }
    }

    fn round_float(self, to: DType) -> Self {
        if !(self.ty == Ty::F64 && to.is_half()) {
            return self.convert(Ty::of(to)).round_to(to);
        }
        // Rounding to odd first leaves the second rounding with all it needs to know about the dropped bits.
        let nearest = self.convert(Ty::F32);
        let (back, exact) = (nearest.convert(Ty::F64).abs(), self.abs());
        let as_int = |mask: Self| mask.convert(Ty::M32).bitcast(Ty::I32);
        ((nearest.to_bits() + as_int(back.gt(exact))) | (as_int(back.ne(exact)) & 1)).as_float().round_to(to)
    }

    fn integer_to_float(self, from: DType, to: DType) -> Self {
        if from.size() < 4 || (from == DType::I32 && !to.is_half()) {
            return self.convert(Ty::of(to)).round_to(to);
        }
        let wide = match from {
            DType::I32 => self.convert(Ty::F64),
            DType::U32 if to == DType::F32 => {
                return (self >> 16).convert(Ty::F32) * 65536.0 + (self & 0xffff).convert(Ty::F32);
            }
            DType::U32 => (self ^ self.sign_bit()).convert(Ty::F64) + TWO_32 / 2.0,
            _ if to == DType::F64 => self.nearest_f64(from),
            _ => {
                // Past 2^53, the low bits fold into one sticky bit, so that the f64 is exact.
                let sticky = (self | ((self & 0x7ff) + 0x7ff)) & !0x7ff;
                let shifted = if from.is_signed() { self + (1i64 << 53) } else { self << 1 | (self & self.sign_bit()) };
                (shifted >> 54).eq(0).select(self, sticky).nearest_f64(from)
            }
        };
        wide.round_float(to)
    }

    /// Each half of a 64-bit integer becomes the mantissa of a float, exactly; only their sum rounds.
    fn nearest_f64(self, from: DType) -> Self {
        let (bias, offset) = if from.is_signed() { (1 << 31, 2f64.powi(63)) } else { (0, 0.0) };
        let high = ((self >> 32) ^ ((TWO_52 * TWO_32).to_bits() as i64 | bias)).as_float();
        let low = ((self & 0xffff_ffff) | TWO_52.to_bits() as i64).as_float();
        (high - (TWO_52 * TWO_32 + offset + TWO_52)) + low
    }

    fn saturate(self, to: DType) -> Self {
        let (least, greatest) = to.integer_range();
        // `max` gives its second operand for a NaN, which is the right answer when that is 0.
        let floored = if least == 0 { self.max(0.0) } else { self.eq(self).select(self, 0.0).max(least as f64) };
        let too_large = || self.ge((greatest + 1) as f64);
        match to {
            DType::I32 if self.ty == Ty::F32 => {
                let inside = floored.min(2_147_483_520.0).convert(Ty::I32);
                too_large().select(inside.constant(greatest as i64), inside)
            }
            DType::U32 => {
                let centred = floored.convert(Ty::F64).min(greatest as f64).trunc() - TWO_32 / 2.0;
                centred.convert(Ty::I32) ^ (1i64 << 31)
            }
            DType::I64 | DType::U64 => {
                // Added to 1.5 * 2^52, a small whole number lands in the low bits of the mantissa.
                let whole = floored.convert(Ty::F64).trunc();
                let high = (whole * (1.0 / TWO_32)).floor();
                let low = whole - high * TWO_32;
                let inside = ((high + 1.5 * TWO_52).to_bits() << 32) | ((low + TWO_52).to_bits() & 0xffff_ffff);
                too_large().select(inside.constant(greatest as i64), inside)
            }
            _ => floored.min(greatest as f64).convert(Ty::I32),
        }
    }

    /// The larger of two values of `dtype`; a NaN wins.
    pub fn maximum(self, other: Self, dtype: DType) -> Self {
        match dtype {
            DType::Bool => self | other,
            DType::U32 | DType::U64 => self.max_unsigned(other),
            _ => self.keeping_nan(other, Self::max),
        }
    }

    /// The smaller of two values of `dtype`; a NaN wins.
    pub fn minimum(self, other: Self, dtype: DType) -> Self {
        match dtype {
            DType::Bool => self & other,
            DType::U32 | DType::U64 => self.min_unsigned(other),
            _ => self.keeping_nan(other, Self::min),
        }
    }

    /// `pick` keeps a NaN in its second operand. One in its first is put back as a mask, whose bits are a NaN.
    fn keeping_nan(self, other: Self, pick: fn(Self, Self) -> Self) -> Self {
        let is_number = |lane: Self| lane.known_float().is_some_and(|value| !value.is_nan());
        if !self.ty.is_float() || is_number(other) {
            pick(other, self)
        } else if is_number(self) {
            pick(self, other)
        } else {
            pick(other, self) | other.is_nan().as_float()
        }
    }
}
