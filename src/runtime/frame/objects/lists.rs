//! Lists, and heaps in them.

use crate::base::tensor::place_among;
use std::cmp::Ordering;

use super::{Datum, List, compare, too_large, unfit};
use crate::base::error::{Result, bail, error};
use crate::ir::procedure::{Operation, nan_has_no_place, slice_of};

#[inline]
fn place(items: &[Datum], index: &Datum) -> Result<usize> {
    let index = index.index()?;
    place_among(index, items.len())
        .ok_or_else(|| error!(Index, "index {index} is out of range for a list of length {}", items.len()))
}

fn room(count: usize) -> Result<Vec<Datum>> {
    let mut items = Vec::new();
    items.try_reserve_exact(count).map_err(too_large).map(|()| items)
}

/// No list holds itself, so none is borrowed while its items are compared.
#[inline]
pub(super) fn apply(operation: &Operation, list: &List, args: &mut [Datum]) -> Result<Datum> {
    let take = |arg: &mut Datum| std::mem::replace(arg, Datum::None);
    match (operation, args) {
        (Operation::Len, []) => return Ok(Datum::count(list.len())),
        (Operation::Get, [index]) => {
            let items = list.items()?;
            return Ok(items[place(&items, index)?].clone());
        }
        (Operation::Set, [index, item]) => {
            let place = place(&list.items()?, index)?;
            list.items_mut()?[place] = take(item);
        }
        (Operation::Add, [item]) => list.append(take(item))?,
        (Operation::Pop, [index]) => {
            let place = place(&list.items()?, index)?;
            return Ok(list.items_mut()?.remove(place));
        }
        (_, args) => return apply_to_many(operation, list, args),
    }
    Ok(Datum::None)
}

#[inline(never)]
fn apply_to_many(operation: &Operation, list: &List, args: &[Datum]) -> Result<Datum> {
    let len = list.len();
    match (operation, args) {
        (Operation::Insert, [index, item]) => {
            let index = index.index()?;
            let place = if index < 0 { index.saturating_add(len as i64) } else { index }.clamp(0, len as i64);
            list.items_mut()?.try_reserve(1).map_err(too_large)?;
            list.items_mut()?.insert(place as usize, item.clone());
        }
        (Operation::Contains, [wanted]) => {
            let found = list
                .items()?
                .iter()
                .map(|item| compare::are_equal(item, wanted))
                .find(|is_it| !matches!(is_it, Ok(false)));
            return Ok(Datum::python(found.transpose()?.is_some()));
        }
        (Operation::Clear, []) => list.items_mut()?.clear(),
        (Operation::Copy, []) => return sliced(&list.items()?, [None; 3]),
        (Operation::Slice, [start, stop, step]) => {
            let bound = |bound: &Datum| (!matches!(bound, Datum::None)).then(|| bound.index()).transpose();
            return sliced(&list.items()?, [bound(start)?, bound(stop)?, bound(step)?]);
        }
        (Operation::Extend, [Datum::List(other)]) => {
            let mut more = room(other.len())?;
            more.extend_from_slice(&other.items()?);
            list.items_mut()?.try_reserve(more.len()).map_err(too_large)?;
            list.items_mut()?.append(&mut more);
        }
        (Operation::Repeat, [times]) => {
            let count = len.saturating_mul(times.index()?.max(0) as usize);
            let mut items = room(count)?;
            items.extend(list.items()?.iter().cycle().take(count).cloned());
            return Ok(Datum::list(items));
        }
        (Operation::Sort, [Datum::List(keys), is_reversed]) if keys.len() == len => {
            let order = sorted_places(&keys.items()?, is_reversed.index()? != 0)?;
            let mut items = room(len)?;
            let mut unsorted = list.items_mut()?;
            items.extend(order.into_iter().map(|place| unsorted[place].clone()));
            *unsorted = items;
        }
        (Operation::Sort, _) => bail!(Argument, "a list has changed while it was sorted"),
        (Operation::Rise | Operation::Sink, [index]) => {
            let heap = &mut *list.items_mut()?;
            let start = place(heap, index)?;
            let (top, bottom) = if let Operation::Rise = operation { (0, start) } else { (start, sink(heap, start)?) };
            rise(heap, top, bottom)?;
        }
        _ => return Err(unfit(operation)),
    }
    Ok(Datum::None)
}

fn sliced(items: &[Datum], bounds: [Option<i64>; 3]) -> Result<Datum> {
    let (first, count, step) = slice_of(items.len(), bounds)?;
    let mut picked = room(count)?;
    picked.extend((0..count as isize).map(|at| items[(first + at * step) as usize].clone()));
    Ok(Datum::list(picked))
}

/// A merge sort, since the standard library's may panic where a comparison fails.
fn sorted_places(keys: &[Datum], is_reversed: bool) -> Result<Vec<usize>> {
    let overtaking = if is_reversed { Ordering::Greater } else { Ordering::Less };
    let (mut places, mut merged, mut width) = (Vec::from_iter(0..keys.len()), Vec::with_capacity(keys.len()), 1);
    while width < keys.len() {
        for pair in places.chunks(2 * width) {
            let (mut earlier, mut later) = pair.split_at(width.min(pair.len()));
            while let (Some(&a), Some(&b)) = (earlier.first(), later.first()) {
                let order = compare::order(&keys[b], &keys[a])?.ok_or_else(nan_has_no_place)?;
                merged.extend(if order == overtaking { later.split_off_first() } else { earlier.split_off_first() });
            }
            merged.extend(earlier.iter().chain(later));
        }
        std::mem::swap(&mut places, &mut merged);
        merged.clear();
        width *= 2;
    }
    Ok(places)
}

fn is_less(heap: &[Datum], a: usize, b: usize) -> Result<bool> {
    compare::order(&heap[a], &heap[b]).map(|order| order == Some(Ordering::Less))
}

fn rise(heap: &mut [Datum], top: usize, mut place: usize) -> Result<()> {
    while place > top && is_less(heap, place, (place - 1) / 2)? {
        heap.swap(place, (place - 1) / 2);
        place = (place - 1) / 2;
    }
    Ok(())
}

/// It goes all the way to a leaf, from which the item then rises. Only so do ties end up where `heapq` has them.
fn sink(heap: &mut [Datum], mut place: usize) -> Result<usize> {
    while 2 * place + 1 < heap.len() {
        let left = 2 * place + 1;
        let child = if left + 1 < heap.len() && !is_less(heap, left, left + 1)? { left + 1 } else { left };
        heap.swap(place, child);
        place = child;
    }
    Ok(place)
}
