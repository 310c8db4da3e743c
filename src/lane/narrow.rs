//! Integer code in lanes of 8 or 16 bits, of which a vector holds more.
//!
//! A narrow lane holds the low bits of a value. Those of a sum, a product or a bitwise op depend only on those of its
//! arguments. A comparison or a right shift needs whole values, so each of its arguments must be proved to fit.

use super::{Code, Format, Inst, Lane, Prim, Ty, ValueId};

/// The least and the greatest value of an `I32` or a mask.
type Range = (i64, i64);

const ANY: Range = (i32::MIN as i64, i32::MAX as i64);

fn is_within(inner: Range, outer: Range) -> bool {
    outer.0 <= inner.0 && inner.1 <= outer.1
}

fn signed(bits: u32) -> Range {
    (-(1 << (bits - 1)), (1 << (bits - 1)) - 1)
}

fn unsigned(bits: u32) -> Range {
    (0, (1 << bits) - 1)
}

/// What takes the place of an instruction.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    None,
    To(Prim),
    /// A comparison of unsigned lanes.
    Below,
    /// This value, with the sign of its low bits extended.
    Extend(ValueId, u32),
}

pub(crate) struct Narrowing {
    bits: u32,
    /// `None` for a value that narrow lanes cannot compute.
    values: Vec<Option<(Range, Change)>>,
}

impl Narrowing {
    /// How to compute `results` in lanes of `bits`, if that can be done.
    pub fn new(code: &Code, results: impl IntoIterator<Item = ValueId>, bits: u32) -> Option<Self> {
        if code.values.iter().any(|(ty, _)| !matches!(ty, Ty::I32 | Ty::M32)) {
            return None;
        }
        let mut narrowing = Narrowing { bits, values: Vec::with_capacity(code.values.len()) };
        for (_, inst) in &code.values {
            let value = narrowing.analyse(code, inst);
            narrowing
                .values
                .push(value.map(|(range, change)| (if is_within(range, ANY) { range } else { ANY }, change)));
        }
        results.into_iter().all(|result| narrowing.values[result as usize].is_some()).then_some(narrowing)
    }

    /// The narrow form of value `id`, given those before it, if it differs from the instruction as it stands.
    pub fn rewrite<'a>(&self, code: &Code, id: usize, earlier: &[Lane<'a>]) -> Option<Lane<'a>> {
        let Inst::Op(_, args) = &code.values[id].1 else { return None };
        let arg = |at: usize| earlier[args[at] as usize];
        Some(match self.values[id]?.1 {
            Change::None => return None,
            Change::To(prim) => arg(0).op(Ty::I32, prim, &[arg(0), arg(args.len() - 1)][..args.len()]),
            Change::Below => (arg(0) ^ (1i64 << (self.bits - 1))).lt(arg(1) ^ (1i64 << (self.bits - 1))),
            Change::Extend(value, bits) => (earlier[value as usize] << (self.bits - bits)).sar(self.bits - bits),
        })
    }

    fn analyse(&self, code: &Code, inst: &Inst) -> Option<(Range, Change)> {
        let range = match *inst {
            Inst::Const(bits) => (i64::from(bits as i32), i64::from(bits as i32)),
            Inst::Load { format, .. } if 8 * format.size() as u32 > self.bits => return None,
            Inst::Load { format: format @ (Format::U8 | Format::U16), .. } => unsigned(8 * format.size() as u32),
            Inst::Load { format: format @ (Format::I8 | Format::I16), .. } => signed(8 * format.size() as u32),
            Inst::Op(Prim::SarBy(count), ref args)
                if let Inst::Op(Prim::ShlBy(left), source) = code.inst(args[0])
                    && let kept = 32 - u32::from(count)
                    && (*left == count && (kept == self.bits || (kept, self.bits) == (8, 16))) =>
            {
                return self.values[source[0] as usize].map(|_| (signed(kept), Change::Extend(source[0], kept)));
            }
            Inst::Op(prim, ref args) => {
                let range = |value: ValueId| self.values[value as usize].map(|(range, _)| range);
                range(args[0])?;
                // The last two, which leaves out a `Select`'s mask.
                let (a, b) = (range(args[args.len().saturating_sub(2)])?, range(args[args.len() - 1])?);
                let fills_lane = (b.0, b.1) == (unsigned(self.bits).1, unsigned(self.bits).1);
                return match prim {
                    Prim::And if fills_lane => Some((unsigned(self.bits), Change::Extend(args[0], self.bits))),
                    _ => self.result(prim, a, b),
                };
            }
            _ => return None,
        };
        Some((range, Change::None))
    }

    /// The range of a primitive's result before it wraps.
    fn result(&self, prim: Prim, a: Range, b: Range) -> Option<(Range, Change)> {
        let both = (a.0.min(b.0), a.1.max(b.1));
        let (is_signed, is_unsigned) = (is_within(both, signed(self.bits)), is_within(both, unsigned(self.bits)));
        let by_sign = |range: Range, otherwise: Change| match (is_signed, is_unsigned) {
            (true, _) => Some((range, Change::None)),
            (_, true) => Some((range, otherwise)),
            _ => None,
        };
        let range = match prim {
            Prim::Add => (a.0 + b.0, a.1 + b.1),
            Prim::Sub => (a.0 - b.1, a.1 - b.0),
            Prim::And | Prim::AndNot if b.0 >= 0 => (0, b.1),
            Prim::And if a.0 >= 0 => (0, a.1),
            Prim::Or | Prim::Xor if both.0 >= 0 => (0, (both.1 as u64 + 1).next_power_of_two() as i64 - 1),
            Prim::And | Prim::AndNot | Prim::Or | Prim::Xor if is_signed => signed(self.bits),
            Prim::And | Prim::AndNot | Prim::Or | Prim::Xor => ANY,
            Prim::Select | Prim::Bitcast => both,
            Prim::Min => return by_sign((both.0, a.1.min(b.1)), Change::To(Prim::MinUnsigned)),
            Prim::Max => return by_sign((a.0.max(b.0), both.1), Change::To(Prim::MaxUnsigned)),
            Prim::Lt => return by_sign((-1, 0), Change::Below),
            Prim::Eq => return by_sign((-1, 0), Change::None),
            // x86 neither multiplies nor shifts bytes.
            _ if self.bits == 8 => return None,
            Prim::Mul => [a.0 * b.0, a.0 * b.1, a.1 * b.0, a.1 * b.1]
                .into_iter()
                .fold((0, 0), |range, end| (range.0.min(end), range.1.max(end))),
            Prim::ShlBy(count @ ..16) => (a.0 << count, a.1 << count),
            Prim::ShrBy(count @ ..16) if is_unsigned => (a.0 >> count, a.1 >> count),
            Prim::SarBy(count @ ..16) => return by_sign((a.0 >> count, a.1 >> count), Change::To(Prim::ShrBy(count))),
            _ => return None,
        };
        Some((range, Change::None))
    }
}

#[cfg(test)]
mod tests {
    use super::Narrowing;
    use crate::lane::{Features, Lane, Lanes};
    use crate::tensor::DType::{self, I8, I16, U8, U16};

    fn least_bits(dtype: DType, body: for<'a> fn(Lane<'a>, Lane<'a>) -> Lane<'a>) -> u32 {
        let lanes = Lanes::new(Features { fma: false, f16: false, scale: false });
        let result = body(lanes.load(0, dtype), lanes.load(1, dtype)).id;
        let code = lanes.finish();
        [8, 16].into_iter().find(|&bits| Narrowing::new(&code, [result], bits).is_some()).unwrap_or(32)
    }

    #[test]
    fn only_what_needs_whole_values_must_fit() {
        assert_eq!(least_bits(U8, |a, b| (a + b).round_to(U8).lt(a)), 8);
        assert_eq!(least_bits(I8, |a, b| (a - b).round_to(I8).max(b)), 8);
        assert_eq!(least_bits(U8, |a, b| (a + b).min(255)), 16);
        assert_eq!(least_bits(U8, |a, b| (a * b) >> 8), 16);
        assert_eq!(least_bits(U8, |a, b| (a * b).min(255)), 16);
        assert_eq!(least_bits(U16, |a, b| (a * b).round_to(U16) >> 3), 16);
        assert_eq!(least_bits(U16, |a, b| a.lt(b)), 16);
        assert_eq!(least_bits(I8, |a, b| (a * b).lt(a).select(a, b)), 16);
        assert_eq!(least_bits(U8, |a, b| (a * b - a).min(255)), 32);
        assert_eq!(least_bits(U8, |a, b| (a - b) >> 1), 32);
        assert_eq!(least_bits(U16, |a, b| (a + b) >> 1), 32);
        assert_eq!(least_bits(I16, |a, b| (a + b).max(0)), 32);
        assert_eq!(least_bits(I16, |a, _| a.eq(0xffff)), 32);
    }
}
