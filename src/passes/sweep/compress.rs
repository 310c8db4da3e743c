//! Keeping the elements that a mask selects. The mask is in memory, so each thread can count where its part begins.
//! It comes as bytes, of which any but 0 is true.

use super::chunks::{CHUNK, Space, parts_for};
use crate::base::error::{Error, Result, error};
use crate::base::tensor::{Element, TensorView, TensorViewMut, with_element};
use crate::base::threads;
use crate::base::widest::{in_wide_vectors, nonzero_bytes};

pub(super) fn run(space: &Space<'_>, mask: TensorView<'_>, axis: usize, result: &mut TensorViewMut<'_>) -> Result<()> {
    let (mask, selected) = (mask.as_slice::<u8>()?, result.view().shape()[axis]);
    if count(mask) != selected {
        return Err(miscounted(mask, selected));
    } else if result.view().is_empty() {
        return Ok(());
    }
    with_element!(result.view().dtype(), T => sweep::<T>(space, mask, axis, selected, result.as_mut_slice()?))
}

/// The indices at which the mask is true.
pub(super) fn positions(mask: TensorView<'_>, result: &mut TensorViewMut<'_>) -> Result<()> {
    let (mask, mut result) = (mask.as_slice::<u8>()?, result.as_mut_slice::<i64>()?);
    let (threads, wanted) = (threads::worth(mask.len() / 8), result.len());
    let length = mask.len().div_ceil(parts_for(threads)).max(1);
    let parts = (0..mask.len().max(1)).step_by(length).map(|first| {
        let own = &mask[first..mask.len().min(first + length)];
        let selected = if first + length < mask.len() { count(own).min(result.len()) } else { result.len() };
        (first, own, result.split_off_mut(..selected).unwrap_or_default())
    });
    threads::each(threads, parts, |(first, own, kept)| {
        let is_full = keep(own, kept, |at| (first + at) as i64) == Some(kept.len());
        if is_full { Ok(()) } else { Err(miscounted(mask, wanted)) }
    })
}

fn count(mask: &[u8]) -> usize {
    // Sums that fit a byte take a whole vector at a time.
    let few = |flags: &[u8]| usize::from(flags.iter().fold(0u8, |sum, &flag| sum.wrapping_add(flag.min(1))));
    in_wide_vectors(
        #[inline(always)]
        || {
            let (blocks, rest) = mask.as_chunks::<128>();
            blocks.iter().fold(few(rest), |sum, block| sum + few(block))
        },
    )
}

#[cold]
fn miscounted(mask: &[u8], wanted: usize) -> Error {
    error!(Argument, "a mask selects {} elements, where there must be {wanted}", count(mask))
}

fn sweep<T: Element>(space: &Space<'_>, mask: &[u8], axis: usize, selected: usize, mut kept: &mut [T]) -> Result<()> {
    let ([_, len, inner], threads, chunks) = (space.around(axis), space.threads(), space.chunks(CHUNK));
    let kept_before = |place: usize| {
        let (block, row, column) = (place / (len * inner), place / inner % len, place % inner);
        (block * selected + count(&mask[..row])) * inner + if mask[row] != 0 { column } else { 0 }
    };
    let has_any = |&chunk: &usize| {
        let (first, last) = (chunks.start(chunk) / inner, (chunks.start(chunk + 1) - 1) / inner);
        first / len != last / len || mask[first % len..=last % len].iter().any(|&flag| flag != 0)
    };
    let mut done = 0;
    let parts = chunks.parts(parts_for(threads), usize::MAX).map_while(|part| {
        let start = std::mem::replace(&mut done, kept_before(chunks.start(part.end)));
        kept.split_off_mut(..done.saturating_sub(start)).map(|kept| (part, kept))
    });
    threads::each(threads, parts, |(part, mut kept)| {
        chunks.visit(part.filter(has_any), &mut |start, runs| {
            let (mut x, mut row, mut column) = (runs[0].as_slice::<T>()?, start / inner % len, start % inner);
            while !x.is_empty() {
                let (run, rest) = x.split_at(x.len().min(if inner == 1 { len - row } else { inner - column }));
                let filled = match inner {
                    1 => keep(&mask[row..][..run.len()], kept, |at| run[at]),
                    _ if mask[row] == 0 => Some(0),
                    _ => kept.get_mut(..run.len()).map(|slots| slots.copy_from_slice(run)).map(|()| run.len()),
                };
                filled.and_then(|filled| kept.split_off_mut(..filled)).ok_or_else(|| miscounted(mask, selected))?;
                (x, row, column) = (rest, if inner == 1 || row + 1 == len { 0 } else { row + 1 }, 0);
            }
            Ok(())
        })
    })
}

/// Gives the number of elements that it kept, if they fit. With the flags as bits, the work is in proportion to that number.
fn keep<T>(mask: &[u8], kept: &mut [T], element: impl Fn(usize) -> T) -> Option<usize> {
    let ((words, rest), mut last) = (mask.as_chunks::<64>(), [0; 64]);
    last[..rest.len()].copy_from_slice(rest);
    let mut filled = 0;
    for (first, flags) in (0..).step_by(64).zip(words.iter().chain([&last])) {
        let mut bits = nonzero_bytes(flags);
        while bits != 0 {
            *kept.get_mut(filled)? = element(first + bits.trailing_zeros() as usize);
            (bits, filled) = (bits & (bits - 1), filled + 1);
        }
    }
    Some(filled)
}
