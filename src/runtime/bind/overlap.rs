//! Whether two views share memory.

use std::ops::Range;

use smallvec::SmallVec;

use crate::base::arguments::{Input, Output};
use crate::base::error::{Result, bail};
use crate::base::tensor::{MAX_AXES, RawView};
use crate::ir::graph::Graph;

/// The most choices to try. Views of one array need a few for each axis, and only contrived strides need more.
const MAX_TRIES: usize = 1 << 14;

/// The first `shared` may overlap each other. `spans` is only room to work in.
pub(crate) fn check_disjoint(
    outputs: &[Output<'_>],
    shared: usize,
    spans: &mut Vec<(Range<usize>, usize)>,
) -> Result<()> {
    spans.clear();
    spans.extend(outputs.iter().map(|output| output.raw().addresses()).zip(0..));
    spans.sort_unstable_by_key(|(span, _)| span.start);
    for (at, (span, a)) in spans.iter().enumerate() {
        let mut close = spans[at + 1..].iter().take_while(|(later, _)| later.start < span.end);
        if let Some((_, b)) =
            close.find(|(_, b)| *a.max(b) >= shared && may_overlap(outputs[*a].raw(), outputs[*b].raw()))
        {
            bail!(Argument, "outputs {} and {} overlap each other", a.min(b), a.max(b));
        }
    }
    Ok(())
}

/// A graph takes its parameters for different arrays, so a write to one would not show in another that overlaps it.
pub(crate) fn check_updates(graph: &Graph, inputs: &[Input<'_>], outputs: &[Output<'_>]) -> Result<()> {
    for (&updated, input) in graph.updated.iter().filter_map(|param| Some((param, inputs.get(*param)?))) {
        let written = input.view(outputs)?;
        for (place, (param, other)) in graph.params.iter().zip(inputs).enumerate() {
            if place != updated && may_overlap(written.raw(), other.view(outputs)?.raw()) {
                let (name, other) = (&graph.params[updated].name, &param.name);
                bail!(Argument, "`{name}` is assigned to, and shares memory with `{other}`; pass a copy of one");
            }
        }
    }
    Ok(())
}

/// Whether the views share a byte. `false` is certain, and `true` is but for strides that take too long to settle.
pub(crate) fn may_overlap(a: &RawView, b: &RawView) -> bool {
    let (a_range, b_range) = (a.addresses(), b.addresses());
    if a_range.is_empty() || b_range.is_empty() || a_range.end <= b_range.start || b_range.end <= a_range.start {
        return false;
    }
    // Walking up from the lowest byte of `a` and down from the highest of `b`, the two must meet.
    let mut ways = SmallVec::<[Way; 2 * MAX_AXES + 2]>::new();
    for view in [a, b] {
        let size = view.dtype.size();
        let axes = view.layout.axes().map(|(count, stride)| (count, stride.unsigned_abs() * size)).chain([(size, 1)]);
        for (count, stride) in axes.filter(|&(count, stride)| count > 1 && stride > 0) {
            match ways.iter_mut().find(|way| way.stride == stride) {
                Some(way) => way.most += count - 1,
                None => ways.push(Way { stride, most: count - 1 }),
            }
        }
    }
    ways.sort_unstable_by_key(|way| std::cmp::Reverse(way.stride));
    can_cover(&ways, b_range.end - 1 - a_range.start, &mut { MAX_TRIES })
}

/// Up to `most` steps of `stride` bytes.
struct Way {
    stride: usize,
    most: usize,
}

/// Whether some steps along each way add up to `distance`, or the tries run out.
fn can_cover(ways: &[Way], distance: usize, tries: &mut usize) -> bool {
    let [way, shorter @ ..] = ways else { return distance == 0 };
    // Single bytes fill any gap below their number. Every longer stride is a multiple of their divisor.
    let slack = ways.last().filter(|last| last.stride == 1).map_or(0, |last| last.most);
    let divisor =
        ways.iter().filter(|way| way.stride > 1).fold(0, |divisor, way| greatest_divisor(divisor, way.stride));
    if divisor > 0 && distance % divisor > slack {
        return false;
    }
    let rest = shorter.iter().fold(0usize, |rest, way| rest.saturating_add(way.stride * way.most));
    (distance.saturating_sub(rest).div_ceil(way.stride)..=way.most.min(distance / way.stride)).any(|steps| {
        *tries = tries.saturating_sub(1);
        *tries == 0 || can_cover(shorter, distance - steps * way.stride, tries)
    })
}

fn greatest_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_divisor(b, a % b) }
}
