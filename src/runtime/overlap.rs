//! Whether two views share memory.

use std::ops::Range;

use super::Output;
use crate::error::{Result, bail};
use crate::tensor::RawView;

/// `spans` is only room to work in.
pub(crate) fn check_disjoint(outputs: &[Output<'_>], spans: &mut Vec<(Range<usize>, usize)>) -> Result<()> {
    spans.clear();
    spans.extend(outputs.iter().map(|output| output.raw().addresses()).zip(0..));
    spans.sort_unstable_by_key(|(span, _)| span.start);
    for (at, (span, a)) in spans.iter().enumerate() {
        let mut close = spans[at + 1..].iter().take_while(|(later, _)| later.start < span.end);
        if let Some((_, b)) = close.find(|(_, b)| may_overlap(outputs[*a].raw(), outputs[*b].raw())) {
            bail!(Argument, "outputs {} and {} overlap each other", a.min(b), a.max(b));
        }
    }
    Ok(())
}

/// `false` is certain. It also covers views that interleave, such as two columns of one table.
pub(super) fn may_overlap(a: &RawView, b: &RawView) -> bool {
    let (a_range, b_range) = (a.addresses(), b.addresses());
    if a_range.is_empty() || b_range.is_empty() || a_range.end <= b_range.start || b_range.end <= a_range.start {
        return false;
    }
    // Modulo one of the strides, the axes that step by its multiples vanish, and each view covers one short arc.
    let arc = |view: &RawView, period: usize| {
        let partial = byte_steps(view).filter(|(_, step)| !step.is_multiple_of(period));
        partial.map(|(size, step)| (size - 1) * step).sum::<usize>() + view.dtype.size()
    };
    !byte_steps(a).chain(byte_steps(b)).any(|(_, period)| {
        let gap = (b_range.start % period + period - a_range.start % period) % period;
        arc(a, period) <= gap && arc(b, period) <= period - gap
    })
}

/// The size and the distance in bytes of each axis that moves.
fn byte_steps(view: &RawView) -> impl Iterator<Item = (usize, usize)> + '_ {
    let moving = view.layout.axes().filter(|&(size, stride)| size > 1 && stride != 0);
    moving.map(|(size, stride)| (size, stride.unsigned_abs() * view.dtype.size()))
}
