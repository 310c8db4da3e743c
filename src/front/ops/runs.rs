//! Sorts a line that is made of a few runs, each rising or falling, by merging those.

use smallvec::SmallVec;

use super::keys::room;
use crate::base::error::Result;
use crate::base::tensor::Element;

/// Each level of merges costs about a third of a quicksort.
const MOST_RUNS: usize = 4;

/// A shorter line is sorted too quickly to be worth a look.
const LEAST_LEN: usize = 512;

/// Fills `sorted` with what `item` makes of the indices in their stable order, or says that the line has too many runs.
/// `value` gives an item's element.
pub(super) fn merge_runs<T: Element, U: Copy + Default>(
    line: &[T],
    sorted: &mut [U],
    item: impl Fn(usize) -> U,
    value: impl Fn(U) -> T,
) -> Result<bool> {
    let (mut runs, mut start) = (SmallVec::<[_; MOST_RUNS]>::new(), 0);
    while start < line.len() {
        // A NaN ends a run. Equal elements rise, so that they keep their order.
        let rest = &line[start..];
        if runs.len() == MOST_RUNS || line.len() < LEAST_LEN || rest[0].partial_cmp(&rest[0]).is_none() {
            return Ok(false);
        }
        let falls = rest.len() > 1 && rest[1] < rest[0];
        let len = if falls { run_length(rest, |a, b| b < a) } else { run_length(rest, |a, b| a <= b) };
        runs.push((start..start + len, falls));
        start += len;
    }
    for (run, falls) in runs.iter().cloned() {
        let slots = sorted[run.clone()].iter_mut();
        match falls {
            true => slots.zip(run.rev()).for_each(|(slot, at)| *slot = item(at)),
            false => slots.zip(run).for_each(|(slot, at)| *slot = item(at)),
        }
    }
    for width in [1, 2] {
        for pair in runs.chunks(2 * width).filter(|pair| pair.len() > width) {
            merge(
                &mut sorted[pair[0].0.start..pair[pair.len() - 1].0.end],
                pair[width].0.start - pair[0].0.start,
                &value,
            )?;
        }
    }
    Ok(true)
}

/// The items before `middle` are in order, and so are the others.
fn merge<T: PartialOrd, U: Copy + Default>(items: &mut [U], middle: usize, value: impl Fn(U) -> T) -> Result<()> {
    let mut earlier = room(middle)?;
    earlier.copy_from_slice(&items[..middle]);
    let mut later = middle;
    for (done, item) in earlier.into_iter().enumerate() {
        while later < items.len() && value(items[later]) < value(item) {
            items[done + later - middle] = items[later];
            later += 1;
        }
        items[done + later - middle] = item;
    }
    Ok(())
}

/// How many elements at the start each follow the one before.
fn run_length<T: Copy>(line: &[T], follows: impl Fn(T, T) -> bool) -> usize {
    const BLOCK: usize = 16;
    let is_whole =
        |(a, b): &(&[T; BLOCK], &[T; BLOCK])| a.iter().zip(*b).fold(true, |all, (&a, &b)| all & follows(a, b));
    let whole = BLOCK * line.as_chunks().0.iter().zip(line[1..].as_chunks().0).take_while(is_whole).count();
    1 + whole + line[whole..].windows(2).take_while(|pair| follows(pair[0], pair[1])).count()
}
