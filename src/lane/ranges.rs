//! Whether integer code gives the same results in 16-bit lanes, of which a vector holds twice as many.
//!
//! The low 16 bits of a sum, a product or a bitwise op depend only on those of its arguments. A comparison or a right
//! shift needs whole values, so each of its arguments must be proved to fit.

use super::{Code, Format, Inst, Prim, Ty};

/// The least and the greatest value of an `I32` or a mask.
type Range = (i64, i64);

const ANY: Range = (i32::MIN as i64, i32::MAX as i64);
const SIGNED: Range = (i16::MIN as i64, i16::MAX as i64);
const UNSIGNED: Range = (0, u16::MAX as i64);

fn is_within(inner: Range, outer: Range) -> bool {
    outer.0 <= inner.0 && inner.1 <= outer.1
}

impl Code {
    pub fn fits_16_bits(&self) -> bool {
        let mut ranges: Vec<Range> = vec![];
        self.values.iter().all(|(ty, inst)| {
            let range = match inst {
                _ if !matches!(ty, Ty::I32 | Ty::M32) => None,
                Inst::Const(bits) => Some((i64::from(*bits as i32), i64::from(*bits as i32))),
                Inst::Load { format: Format::U8, .. } => Some((0, u8::MAX.into())),
                Inst::Load { format: Format::I8, .. } => Some((i8::MIN.into(), i8::MAX.into())),
                Inst::Load { format: Format::U16, .. } => Some(UNSIGNED),
                Inst::Load { format: Format::I16, .. } => Some(SIGNED),
                // The last two, which leaves out a `Select`'s mask.
                Inst::Op(prim, args) => result(
                    *prim,
                    ranges[args[args.len().saturating_sub(2)] as usize],
                    ranges[args[args.len() - 1] as usize],
                ),
                _ => None,
            };
            ranges.extend(range.map(|range| if is_within(range, ANY) { range } else { ANY }));
            range.is_some()
        })
    }
}

/// The range of a primitive's result before it wraps, or `None` if 16 bits are not enough to compute it.
fn result(prim: Prim, a: Range, b: Range) -> Option<Range> {
    let both = (a.0.min(b.0), a.1.max(b.1));
    let is_signed = is_within(both, SIGNED);
    Some(match prim {
        Prim::Add => (a.0 + b.0, a.1 + b.1),
        Prim::Sub => (a.0 - b.1, a.1 - b.0),
        Prim::Mul => [a.0 * b.0, a.0 * b.1, a.1 * b.0, a.1 * b.1]
            .into_iter()
            .fold((0, 0), |range, end| (range.0.min(end), range.1.max(end))),
        Prim::And | Prim::AndNot if b.0 >= 0 => (0, b.1),
        Prim::And if a.0 >= 0 => (0, a.1),
        Prim::Or | Prim::Xor if both.0 >= 0 => (0, (both.1 as u64 + 1).next_power_of_two() as i64 - 1),
        Prim::And | Prim::AndNot | Prim::Or | Prim::Xor => {
            if is_signed {
                SIGNED
            } else {
                ANY
            }
        }
        Prim::Select | Prim::Bitcast => both,
        Prim::ShlBy(count @ ..16) => (a.0 << count, a.1 << count),
        Prim::ShrBy(count) if is_within(a, UNSIGNED) => (a.0 >> count, a.1 >> count),
        Prim::SarBy(count) if is_signed => (a.0 >> count, a.1 >> count),
        Prim::Min if is_signed => (both.0, a.1.min(b.1)),
        Prim::Max if is_signed => (a.0.max(b.0), both.1),
        Prim::Lt if is_signed => (-1, 0),
        Prim::Eq if is_signed || is_within(both, UNSIGNED) => (-1, 0),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use crate::lane::{Features, Lane, Lanes};
    use crate::tensor::DType::{self, I8, I16, U8, U16};

    fn fits(dtype: DType, body: for<'a> fn(Lane<'a>, Lane<'a>) -> Lane<'a>) -> bool {
        let lanes = Lanes::new(Features { fma: false, f16: false, scale: false });
        body(lanes.load(0, dtype), lanes.load(1, dtype));
        lanes.finish().fits_16_bits()
    }

    #[test]
    fn only_what_needs_whole_values_must_fit() {
        assert!(fits(U8, |a, b| (a + b).min(255)));
        assert!(fits(U8, |a, b| (a * b) >> 8));
        assert!(fits(U16, |a, b| (a * b).round_to(U16) >> 3));
        assert!(fits(I8, |a, b| (a * b).lt(a).select(a, b)));
        assert!(!fits(U8, |a, b| (a * b).min(255)));
        assert!(!fits(U8, |a, b| (a - b) >> 1));
        assert!(!fits(U16, |a, b| a.lt(b)));
        assert!(!fits(U16, |a, b| (a + b) >> 1));
        assert!(!fits(I16, |a, b| (a + b).max(0)));
        assert!(!fits(I16, |a, _| a.eq(0xffff)));
    }
}
