//! Running totals. Each line is taken in order, as NumPy takes it, and the speed comes from taking several at once.

use super::chunks::{CHUNK, Space, parts_for};
use crate::base::error::Result;
use crate::base::tensor::{Element, TensorViewMut, with_element};
use crate::base::threads;
use crate::ir::graph::{Monoid, with_monoid};

/// The lines along the last axis that are taken together, which hides the latency of each one's additions.
const LINES: usize = 4;

pub(super) fn run(space: &Space<'_>, monoid: Monoid, axis: usize, result: &mut TensorViewMut<'_>) -> Result<()> {
    if result.view().is_empty() {
        return Ok(());
    }
    let [_, len, inner] = space.around(axis);
    with_element!(result.view().dtype(), T => with_monoid!(monoid, combine => {
        sweep::<T>(space, axis, result.as_mut_slice()?, &|x, totals, start| match inner {
            1 => along_rows(x, totals, start, len, combine),
            _ => down_columns(x, totals, start, [len, inner], combine),
        })
    }))
}

/// Continues some totals, which start with a line, by the elements that belong at this place in them.
type Extend<'a, T> = dyn Fn(&[T], &mut [T], usize) + Sync + 'a;

fn sweep<T: Element>(space: &Space<'_>, axis: usize, mut totals: &mut [T], extend: &Extend<'_, T>) -> Result<()> {
    let ([_, len, inner], threads) = (space.around(axis), space.threads());
    let chunks = space.chunks(if inner == 1 && len <= CHUNK { CHUNK.max(LINES * len) } else { CHUNK });
    let parts = chunks.parts(parts_for(threads), axis).map_while(|part| {
        totals.split_off_mut(..chunks.start(part.end) - chunks.start(part.start)).map(|totals| (part, totals))
    });
    threads::each(threads, parts, |(part, totals)| {
        let first = chunks.start(part.start);
        chunks.visit(part, &mut |start, runs| runs[0].as_slice().map(|x| extend(x, totals, start - first)))
    })
}

fn along_rows<T: Copy>(mut x: &[T], totals: &mut [T], mut at: usize, len: usize, combine: impl Fn(T, T) -> T) {
    let mut into = at % len;
    while !x.is_empty() {
        let count = if into == 0 && x.len() >= LINES * len { LINES * len } else { x.len().min(len - into) };
        if count > len {
            let (lines, rest) = (&x[..count], &mut totals[at..at + count]);
            let lines: [&[T]; LINES] = std::array::from_fn(|line| &lines[line * len..][..len]);
            let mut running = lines.map(|line| line[0]);
            (0..LINES).for_each(|line| rest[line * len] = running[line]);
            for step in 1..len {
                for line in 0..LINES {
                    running[line] = combine(running[line], lines[line][step]);
                    rest[line * len + step] = running[line];
                }
            }
        } else {
            // Starting from the first element, and not from the identity, keeps a -0.
            let mut total = if into == 0 { x[0] } else { combine(totals[at - 1], x[0]) };
            totals[at] = total;
            for (slot, &value) in totals[at + 1..at + count].iter_mut().zip(&x[1..]) {
                total = combine(total, value);
                *slot = total;
            }
        }
        (x, at, into) = (&x[count..], at + count, 0);
    }
}

/// The lines lie side by side, so they fill the lanes of a vector.
fn down_columns<T: Copy>(
    mut x: &[T],
    totals: &mut [T],
    mut at: usize,
    [len, inner]: [usize; 2],
    combine: impl Fn(T, T) -> T,
) {
    let mut into = at % (len * inner);
    while !x.is_empty() {
        let count = x.len().min(if into < inner { inner - into } else { inner.min(len * inner - into) });
        let (earlier, rest) = totals.split_at_mut(at);
        if into < inner {
            rest[..count].copy_from_slice(&x[..count]);
        } else {
            for ((slot, &above), &value) in rest[..count].iter_mut().zip(&earlier[at - inner..]).zip(x) {
                *slot = combine(above, value);
            }
        }
        (x, at, into) = (&x[count..], at + count, if into + count == len * inner { 0 } else { into + count });
    }
}
