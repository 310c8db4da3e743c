//! Keeping the elements that a mask selects. The mask is in memory, so each thread can count where its part begins.

use super::chunks::{CHUNK, Space, parts_for};
use crate::base::error::{Result, bail};
use crate::base::tensor::{Element, TensorView, TensorViewMut, with_element};
use crate::base::threads;

pub(super) fn run(space: &Space<'_>, mask: TensorView<'_>, axis: usize, result: &mut TensorViewMut<'_>) -> Result<()> {
    let (mask, selected) = (mask.as_slice()?, result.view().shape()[axis]);
    check_count(mask, selected)?;
    if result.view().is_empty() {
        return Ok(());
    }
    with_element!(result.view().dtype(), T => sweep::<T>(space, mask, axis, selected, result.as_mut_slice()?))
}

/// The indices at which the mask is true.
pub(super) fn positions(mask: TensorView<'_>, result: &mut TensorViewMut<'_>) -> Result<()> {
    let (mask, mut result) = (mask.as_slice::<bool>()?, result.as_mut_slice::<i64>()?);
    check_count(mask, result.len())?;
    let threads = threads::worth(mask.len() / 2);
    let length = mask.len().div_ceil(parts_for(threads)).max(1);
    let parts = (0..).step_by(length).zip(mask.chunks(length));
    let parts = parts.map_while(|(first, mask)| Some((first, mask, result.split_off_mut(..count(mask))?)));
    threads::each(threads, parts, |(first, mask, kept)| {
        keep(mask, kept, |at| (first + at) as i64);
        Ok(())
    })
}

fn count(mask: &[bool]) -> usize {
    // Sums that fit a byte take a whole vector at a time.
    mask.chunks(192).map(|flags| usize::from(flags.iter().fold(0u8, |sum, &flag| sum.wrapping_add(flag.into())))).sum()
}

fn check_count(mask: &[bool], wanted: usize) -> Result<()> {
    match count(mask) {
        found if found == wanted => Ok(()),
        found => bail!(Argument, "a mask selects {found} elements, where there must be {wanted}"),
    }
}

fn sweep<T: Element>(space: &Space<'_>, mask: &[bool], axis: usize, selected: usize, mut kept: &mut [T]) -> Result<()> {
    let ([_, len, inner], threads, chunks) = (space.around(axis), space.threads(), space.chunks(CHUNK));
    let kept_before = |place: usize| {
        let (block, row, column) = (place / (len * inner), place / inner % len, place % inner);
        (block * selected + count(&mask[..row])) * inner + if mask[row] { column } else { 0 }
    };
    let mut done = 0;
    let parts = chunks.parts(parts_for(threads), usize::MAX).map_while(|part| {
        let start = std::mem::replace(&mut done, kept_before(chunks.start(part.end)));
        kept.split_off_mut(..done - start).map(|kept| (part, kept))
    });
    threads::each(threads, parts, |(part, kept)| {
        let mut filled = 0;
        chunks.visit(part, &mut |start, runs| {
            let (mut x, mut row, mut column) = (runs[0].as_slice::<T>()?, start / inner % len, start % inner);
            while !x.is_empty() {
                let (run, rest) = x.split_at(x.len().min(if inner == 1 { len - row } else { inner - column }));
                if inner == 1 {
                    filled += keep(&mask[row..][..run.len()], &mut kept[filled..], |at| run[at]);
                } else if mask[row] {
                    kept[filled..][..run.len()].copy_from_slice(run);
                    filled += run.len();
                }
                (x, row, column) = (rest, if inner == 1 || row + 1 == len { 0 } else { row + 1 }, 0);
            }
            Ok(())
        })
    })
}

/// Gives the number of elements that it kept. With the flags as bits, the work is in proportion to that number.
fn keep<T>(mask: &[bool], kept: &mut [T], element: impl Fn(usize) -> T) -> usize {
    let byte = |flags: &[bool; 8]| u64::from_le_bytes(flags.map(u8::from)).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    let ((words, rest), mut filled) = (mask.as_chunks::<64>(), 0);
    let bits = |word: &[bool; 64]| word.as_chunks().0.iter().rev().fold(0, |bits, flags| bits << 8 | byte(flags));
    let whole = words.iter().map(|word| if word.iter().fold(false, |any, &flag| any | flag) { bits(word) } else { 0 });
    let last = rest.iter().rev().fold(0, |bits, &flag| bits << 1 | u64::from(flag));
    whole.chain([last]).enumerate().for_each(|(word, mut bits): (usize, u64)| {
        if bits == 0 {
            return;
        }
        let slots = &mut kept[filled..][..bits.count_ones() as usize];
        filled += slots.len();
        for slot in slots {
            *slot = element(64 * word + bits.trailing_zeros() as usize);
            bits &= bits - 1;
        }
    });
    filled
}
