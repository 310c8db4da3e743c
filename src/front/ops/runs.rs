//! Sorts a line that is made of a few runs, each rising or falling, by merging those.

use smallvec::SmallVec;

use super::keys::Keys;
use crate::base::tensor::Element;

/// Each element is compared with the head of each run, so with more a quicksort is faster.
const MOST_RUNS: usize = 6;

/// A shorter line is sorted too quickly to be worth a look.
const LEAST_LEN: usize = 512;

#[derive(Clone, Copy)]
struct Run {
    /// The key at `next`, which is its least.
    key: u64,
    next: usize,
    left: usize,
    step: isize,
}

/// Fills `sorted` with what `pick` makes of the indices in their stable order, or says that the line has too many runs.
pub(super) fn merge_runs<T: Element, U>(line: &[T], sorted: &mut [U], pick: impl Fn(usize) -> U) -> bool {
    let key = |at: usize| Keys::of(T::DTYPE).rank(line[at]);
    let (mut runs, mut start) = (SmallVec::<[Run; MOST_RUNS]>::new(), 0);
    while start < line.len() {
        if runs.len() == MOST_RUNS || line.len() < LEAST_LEN {
            return false;
        }
        // A NaN ends a run. Equal elements rise, so that they keep their order.
        let rest = &line[start..];
        let falls = rest.len() > 1 && rest[1] < rest[0];
        let len = if falls { run_length(rest, |a, b| b < a) } else { run_length(rest, |a, b| a <= b) };
        let (next, step) = if falls { (start + len - 1, -1) } else { (start, 1) };
        runs.push(Run { key: key(next), next, left: len, step });
        start += len;
    }
    let mut slots = sorted.iter_mut();
    while runs.len() > 1 {
        // The first of equal keys is that of the earliest run.
        let (best, _) = (1..runs.len())
            .fold((0, runs[0].key), |best, at| if runs[at].key < best.1 { (at, runs[at].key) } else { best });
        let run = &mut runs[best];
        slots.next().into_iter().for_each(|slot| *slot = pick(run.next));
        (run.next, run.left) = (run.next.wrapping_add_signed(run.step), run.left - 1);
        match run.left {
            0 => _ = runs.remove(best),
            _ => run.key = key(run.next),
        }
    }
    for Run { next, step, .. } in runs {
        (0..).zip(slots.by_ref()).for_each(|(at, slot)| *slot = pick(next.wrapping_add_signed(at * step)));
    }
    true
}

/// How many elements at the start each follow the one before.
fn run_length<T: Copy>(line: &[T], follows: impl Fn(T, T) -> bool) -> usize {
    const BLOCK: usize = 16;
    let is_whole =
        |(a, b): &(&[T; BLOCK], &[T; BLOCK])| a.iter().zip(*b).fold(true, |all, (&a, &b)| all & follows(a, b));
    let whole = BLOCK * line.as_chunks().0.iter().zip(line[1..].as_chunks().0).take_while(is_whole).count();
    1 + whole + line[whole..].windows(2).take_while(|pair| follows(pair[0], pair[1])).count()
}
