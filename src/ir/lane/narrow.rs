//! Integer code in lanes of 8 or 16 bits, of which a vector holds more.
//!
//! A narrow lane holds the low bits of a value. Those of a sum, a product or a bitwise op depend only on those of its
//! arguments. A comparison or a right shift needs whole values, so each of its arguments must be proved to fit.

use super::range::{Range, is_within, signed, unsigned};
use super::{Code, Inst, Lane, Prim, Ty, ValueId};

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
    ranges: Vec<Range>,
    /// `None` for a value that narrow lanes cannot compute.
    changes: Vec<Option<Change>>,
}

impl Narrowing {
    /// How to compute `results` in lanes of `bits`, if that can be done.
    pub fn new(code: &Code, results: impl IntoIterator<Item = ValueId>, bits: u32) -> Option<Self> {
        if code.values.iter().any(|(ty, _)| !matches!(ty, Ty::I32 | Ty::M32)) {
            return None;
        }
        let mut narrowing = Narrowing { bits, ranges: vec![], changes: vec![] };
        for (_, inst) in &code.values {
            narrowing.changes.push(narrowing.change(code, inst));
            narrowing.ranges.push(code.next_range(&narrowing.ranges));
        }
        results.into_iter().all(|result| narrowing.changes[result as usize].is_some()).then_some(narrowing)
    }

    /// The narrow form of value `id`, given those before it, if it differs from the instruction as it stands.
    pub fn rewrite<'a>(&self, code: &Code, id: usize, earlier: &[Lane<'a>]) -> Option<Lane<'a>> {
        let Inst::Op(_, args) = &code.values[id].1 else { return None };
        let arg = |at: usize| earlier[args[at] as usize];
        Some(match self.changes[id]? {
            Change::None => return None,
            Change::To(prim) => arg(0).op(Ty::I32, prim, &[arg(0), arg(args.len() - 1)][..args.len()]),
            Change::Below => (arg(0) ^ (1i64 << (self.bits - 1))).lt(arg(1) ^ (1i64 << (self.bits - 1))),
            Change::Extend(value, bits) => (earlier[value as usize] << (self.bits - bits)).sar(self.bits - bits),
        })
    }

    fn change(&self, code: &Code, inst: &Inst) -> Option<Change> {
        let (prim, args) = match inst {
            Inst::Const(_) => return Some(Change::None),
            Inst::Load { format, .. } => return (8 * format.size() as u32 <= self.bits).then_some(Change::None),
            Inst::Op(prim, args) => (*prim, args),
            _ => return None,
        };
        if let (Prim::SarBy(count), Inst::Op(Prim::ShlBy(left), source)) = (prim, code.inst(args[0]))
            && let kept = 32 - u32::from(count)
            && (*left == count && (kept == self.bits || (kept, self.bits) == (8, 16)))
        {
            return self.changes[source[0] as usize].map(|_| Change::Extend(source[0], kept));
        }
        args.iter().try_for_each(|&arg| self.changes[arg as usize].map(drop))?;
        let all_fit = |range: Range| args.iter().all(|&arg| is_within(self.ranges[arg as usize], range));
        let (is_signed, is_unsigned) = (all_fit(signed(self.bits)), all_fit(unsigned(self.bits)));
        let by_sign = |otherwise: Change| if is_signed { Some(Change::None) } else { is_unsigned.then_some(otherwise) };
        match prim {
            Prim::And if *code.inst(args[1]) == Inst::Const((1 << self.bits) - 1) => {
                Some(Change::Extend(args[0], self.bits))
            }
            Prim::Add | Prim::Sub | Prim::And | Prim::AndNot | Prim::Or | Prim::Xor => Some(Change::None),
            Prim::Select | Prim::Bitcast => Some(Change::None),
            Prim::Min => by_sign(Change::To(Prim::MinUnsigned)),
            Prim::Max => by_sign(Change::To(Prim::MaxUnsigned)),
            Prim::Lt => by_sign(Change::Below),
            Prim::Eq => by_sign(Change::None),
            // x86 neither multiplies nor shifts bytes.
            _ if self.bits == 8 => None,
            Prim::Mul | Prim::MulHigh | Prim::ShlBy(..16) => Some(Change::None),
            Prim::ShrBy(..16) => is_unsigned.then_some(Change::None),
            Prim::SarBy(count @ ..16) => by_sign(Change::To(Prim::ShrBy(count))),
            Prim::SarBy(_) => is_signed.then_some(Change::To(Prim::SarBy(15))),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Narrowing;
    use crate::base::tensor::DType::{self, I8, I16, U8, U16};
    use crate::ir::lane::{Features, Lane, Lanes};

    fn least_bits(dtype: DType, body: for<'a> fn(Lane<'a>, Lane<'a>) -> Lane<'a>) -> u32 {
        let lanes = Lanes::new(Features::default());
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
