//! The values that a 32-bit integer can take, as far as its instructions show.

use super::{Code, Format, Inst, Prim, Ty};

/// The least and the greatest value of an `I32` or a mask. Anything else has [`ANY`].
pub(crate) type Range = (i64, i64);

const ANY: Range = signed(32);

pub(crate) fn is_within(inner: Range, outer: Range) -> bool {
    outer.0 <= inner.0 && inner.1 <= outer.1
}

pub(crate) const fn signed(bits: u32) -> Range {
    (-(1 << (bits - 1)), (1 << (bits - 1)) - 1)
}

pub(crate) const fn unsigned(bits: u32) -> Range {
    (0, (1 << bits) - 1)
}

impl Code {
    /// That of the next value, given those of the values so far.
    pub(super) fn next_range(&self, ranges: &[Range]) -> Range {
        let range = match self.values[ranges.len()] {
            (Ty::M32, _) => (-1, 0),
            (Ty::I32, Inst::Const(bits)) => (i64::from(bits as i32), i64::from(bits as i32)),
            (Ty::I32, Inst::Load { format, .. } | Inst::Gather { format, .. }) => match format {
                Format::U8 | Format::U16 => unsigned(8 * format.size() as u32),
                _ => signed(8 * format.size() as u32),
            },
            // The last two, which leaves out a `Select`'s mask.
            (Ty::I32, Inst::Op(prim, ref args)) => {
                result(prim, ranges[args[args.len().saturating_sub(2)] as usize], ranges[args[args.len() - 1] as usize])
            }
            _ => ANY,
        };
        if is_within(range, ANY) { range } else { ANY }
    }
}

/// Before it wraps.
fn result(prim: Prim, a: Range, b: Range) -> Range {
    let both = (a.0.min(b.0), a.1.max(b.1));
    let all_ones = |value: i64| (value.max(0) as u64 + 1).next_power_of_two() as i64 - 1;
    match prim {
        Prim::Add => (a.0 + b.0, a.1 + b.1),
        Prim::Sub => (a.0 - b.1, a.1 - b.0),
        Prim::Mul => [a.0 * b.0, a.0 * b.1, a.1 * b.0, a.1 * b.1]
            .into_iter()
            .fold((0, 0), |range, end| (range.0.min(end), range.1.max(end))),
        Prim::MulHigh => (0, (a.1 * b.1) >> 16),
        Prim::And if both.0 >= 0 => (0, a.1.min(b.1)),
        Prim::And | Prim::AndNot if b.0 >= 0 => (0, b.1),
        Prim::And if a.0 >= 0 => (0, a.1),
        Prim::Or | Prim::Xor if both.0 >= 0 => (0, all_ones(both.1)),
        Prim::And | Prim::AndNot | Prim::Or | Prim::Xor => {
            (!all_ones(both.1.max(!both.0)), all_ones(both.1.max(!both.0)))
        }
        Prim::Select | Prim::Rarely | Prim::Bitcast => both,
        Prim::Min => (both.0, a.1.min(b.1)),
        Prim::Max => (a.0.max(b.0), both.1),
        Prim::ShlBy(count) => (a.0 << count, a.1 << count),
        Prim::ShrBy(count) if a.0 < 0 => unsigned(32 - u32::from(count)),
        Prim::ShrBy(count) | Prim::SarBy(count) => (a.0 >> count, a.1 >> count),
        _ => ANY,
    }
}
