//! What needs less than a sort: partitions, the greatest few, and searches. A NaN is greater than all else.

use hashbrown::HashSet;

use super::axes::swap;
use super::gather::as_i64;
use super::host::{Lines, call_function};
use super::keys::{Keys, Word, room};
use super::reshape::{last_axis_or_flat, ravel};
use super::{Definition, typing};
use crate::base::error::{Exception, Result, bail, error};
use crate::base::tensor::{DType, Element, TensorView, TensorViewMut, with_element};
use crate::base::threads;
use crate::front::builder::{Arg, Call, Expr, common_dtype};
use crate::ir::graph::OpPatternKind::NonFusible;
use crate::ir::graph::Size;

pub(super) static OPS: &[Definition] = &[
    Definition::new("partition", NonFusible, &["a", "kth"], "Has the kth elements in their sorted places", |call| {
        partitioned(call, None, partition)
    })
    .optional(&["axis", "kind"]),
    Definition::new("argpartition", NonFusible, &["a", "kth"], "The indices that partition", |call| {
        partitioned(call, Some(DType::I64), argpartition)
    })
    .optional(&["axis", "kind"]),
    Definition::of_many("top_k", NonFusible, &["x", "k"], "The k greatest or least in order, and their indices", top_k)
        .optional(&["axis", "largest"]),
    Definition::new(
        "searchsorted",
        NonFusible,
        &["a", "v"],
        "Where each of v would go in the sorted vector a",
        searchsorted,
    )
    .optional(&["side", "sorter"]),
    Definition::new(
        "isin",
        NonFusible,
        &["element", "test_elements"],
        "Whether each element is among the others",
        isin,
    )
    .optional(&["assume_unique", "invert"]),
];

/// Roughly the nanoseconds that an element takes.
const COST: usize = 2;
/// Up to this many values are compared one by one, which fuses.
const FEW_VALUES: i64 = 16;

type Run = fn(&[TensorView<'_>], &mut TensorViewMut<'_>) -> Result<()>;

/// The tensor with the argument `axis` last, and that axis.
pub(super) fn axis_last(call: &Call<'_>, x: &Expr) -> Result<(Expr, usize)> {
    let (x, axis) = last_axis_or_flat(call, x)?;
    Ok((swap(call, &x, axis, x.rank() - 1)?, axis))
}

fn partitioned(call: &Call<'_>, dtype: Option<DType>, run: Run) -> Result<Expr> {
    let ((x, axis), ranks) = (axis_last(call, &call.tensor("a")?)?, call.tensor("kth")?);
    if let Some(kind) = call.get("kind").filter(|kind| !matches!(kind, Arg::Str(kind) if &**kind == "introselect")) {
        return Err(call.needs("the kind 'introselect'", kind).raising(Exception::ValueError));
    }
    if !ranks.element().is_integer() || ranks.rank() > 1 {
        return Err(call.needs("an integer, or a vector of them, for `kth`", &ranks.into()));
    }
    let (inputs, result) = ([x.clone(), as_i64(call, &ranks)?], (dtype.unwrap_or(x.element()), x.sizes()));
    swap(call, &call_function(call, &inputs, result, run)?, axis, x.rank() - 1)
}

/// Each once, in rising order.
fn ranks(given: TensorView<'_>, len: usize) -> Result<Vec<usize>> {
    let mut ranks = room(given.len())?;
    for (slot, &rank) in ranks.iter_mut().zip(given.as_slice::<i64>()?) {
        if !(-(len as i64)..len as i64).contains(&rank) {
            bail!(Argument, "kth is {rank}, which is out of range for an axis of size {len}");
        }
        *slot = rank.rem_euclid(len as i64) as usize;
    }
    ranks.sort_unstable();
    ranks.dedup();
    Ok(ranks)
}

/// Moves each of `ranks` to its sorted place. The words are those of the line from `first` on.
fn select<W: Word>(words: &mut [W], first: usize, ranks: &[usize]) {
    let (low, [rank, high @ ..]) = ranks.split_at(ranks.len() / 2) else { return };
    let (below, _, above) = words.select_nth_unstable(rank - first);
    select(below, first, low);
    select(above, rank + 1, high);
}

fn partition(inputs: &[TensorView<'_>], result: &mut TensorViewMut<'_>) -> Result<()> {
    fn typed<T: Element, W: Word>(x: &[T], result: &mut [T], len: usize, ranks: &[usize]) -> Result<()> {
        let (mut words, keys) = (room::<W>(len)?, Keys::of(T::DTYPE));
        for (line, result) in x.chunks_exact(len).zip(result.chunks_exact_mut(len)) {
            words.iter_mut().zip(line).for_each(|(word, value)| *word = W::low(keys.encode(value.to_raw()).into()));
            select(&mut words, 0, ranks);
            result
                .iter_mut()
                .zip(&words)
                .for_each(|(slot, &word)| *slot = T::from_raw(keys.decode(word.into() as u64)));
        }
        Ok(())
    }
    let Some(lines) = Lines::last(inputs[0]) else { return Ok(()) };
    let ranks = &ranks(inputs[1], lines.len)?;
    with_element!(inputs[0].dtype(), T => {
        let run = if size_of::<T>() == 8 { typed::<T, u64> } else { typed::<T, u32> };
        lines.share(inputs[0].as_slice()?, result.as_mut_slice()?, COST, |x, result, _| run(x, result, lines.len, ranks))
    })
}

fn argpartition(inputs: &[TensorView<'_>], result: &mut TensorViewMut<'_>) -> Result<()> {
    fn typed<T: Element>(x: &[T], result: &mut [i64], len: usize, ranks: &[usize]) -> Result<()> {
        let (from_start, from_end) =
            (ranks.last().map_or(0, |last| last + 1), ranks.first().map_or(0, |first| len - first));
        let (count, is_end) = (from_start.min(from_end), from_end < from_start);
        let (mut words, keys) = (room(if count > len / 16 { len } else { 2 * count + BLOCK })?, Keys::of(T::DTYPE));
        for (line, order) in x.chunks_exact(len).zip(result.chunks_exact_mut(len)) {
            if count > len / 16 {
                (0..).zip(&mut words).zip(line).for_each(|((at, word), value)| *word = paired(keys.rank(*value), at));
                select(&mut words, 0, ranks);
                order.iter_mut().zip(&words).for_each(|(slot, &word)| *slot = word as i64);
                continue;
            }
            // The few at one end take their places there, and those that they drive out take theirs.
            extremes(line, count, is_end, &mut words);
            let end = if is_end { len - count..len } else { 0..count };
            (0..).zip(&mut *order).for_each(|(at, slot)| *slot = at);
            let chosen = || words.iter().map(|&word| word as u64 as usize);
            chosen().filter(|at| end.contains(at)).for_each(|at| order[at] = -1);
            let mut driven_out = end.clone();
            for at in chosen().filter(|at| !end.contains(at)) {
                order[at] = driven_out.find(|&other| order[other] >= 0).unwrap_or(at) as i64;
            }
            chosen().enumerate().for_each(|(rank, at)| order[if is_end { len - 1 - rank } else { rank }] = at as i64);
        }
        Ok(())
    }
    let Some(lines) = Lines::last(inputs[0]) else { return Ok(()) };
    let ranks = &ranks(inputs[1], lines.len)?;
    with_element!(inputs[0].dtype(), T => {
        lines.share(inputs[0].as_slice()?, result.as_mut_slice()?, COST, |x, result, _| typed::<T>(x, result, lines.len, ranks))
    })
}

fn paired(key: u64, index: usize) -> u128 {
    u128::from(key) << 64 | index as u128
}

/// The elements that [`extremes`] passes over at once. Its list never has this many beyond twice its `count`.
const BLOCK: usize = 16;

/// Leaves the least `count` of a line in `best`, or else the greatest, in that order and [`paired`] with their indices.
///
/// Once there is a bound that they are all within, most blocks of the line are passed over by a few vector comparisons.
fn extremes<T: Element>(line: &[T], count: usize, are_greatest: bool, best: &mut Vec<u128>) {
    let (keys, mut bound) = (Keys::of(T::DTYPE), None);
    let key = |value: T| if are_greatest { !keys.rank(value) } else { keys.rank(value) };
    best.clear();
    for (start, block) in (0..).step_by(BLOCK).zip(line.chunks(BLOCK)).take_while(|_| count > 0) {
        let is_beaten = |(bound, block): (T, &[T; BLOCK])| match are_greatest {
            true => block.iter().fold(true, |all, value| all & (*value <= bound)),
            false => block.iter().fold(true, |all, value| all & (*value >= bound)),
        };
        if bound.zip(block.try_into().ok()).is_some_and(is_beaten) {
            continue;
        }
        let words = (start..).zip(block).map(|(at, &value)| (key(value), at));
        let limit = bound.map(key);
        best.extend(words.filter(|(key, _)| limit.is_none_or(|limit| *key < limit)).map(|(key, at)| paired(key, at)));
        if best.len() >= 2 * count {
            bound = Some(line[*best.select_nth_unstable(count - 1).1 as u64 as usize]);
            best.truncate(count);
        }
    }
    best.sort_unstable();
    best.truncate(count);
}

fn top_k(call: &Call<'_>) -> Result<Vec<Expr>> {
    let ((x, axis), count) = (axis_last(call, &call.tensor("x")?)?, call.length(call.size(call.required("k")?)?)?);
    let (mut shape, last) = (x.sizes(), x.rank() - 1);
    call.at_most(&count, &shape[last], &[&count, &shape[last]], "cannot take {} elements from an axis of size {}")?;
    shape[last] = count;
    let are_greatest = call.get("largest").is_none() || call.flag("largest")?;
    let run = move |inputs: &[TensorView<'_>], result: &mut TensorViewMut<'_>| {
        let (Some(lines), Some(kept)) = (Lines::last(inputs[0]), Lines::last(result.view())) else { return Ok(()) };
        with_element!(inputs[0].dtype(), T => lines.share(inputs[0].as_slice::<T>()?, result.as_mut_slice()?, 1, |x, result, _| {
            let mut best = room(lines.len.min(2 * kept.len + BLOCK))?;
            for (line, indices) in x.chunks_exact(lines.len).zip(result.chunks_exact_mut(kept.len)) {
                extremes(line, kept.len, are_greatest, &mut best);
                indices.iter_mut().zip(&best).for_each(|(slot, &word)| *slot = word as i64);
            }
            Ok(())
        }))
    };
    let indices = call_function(call, std::slice::from_ref(&x), (DType::I64, shape), run)?;
    let values = x.call("take_along_axis", &[(&indices).into()], &[]).checked()?;
    [values, indices].iter().map(|result| swap(call, result, axis, last)).collect()
}

fn searchsorted(call: &Call<'_>) -> Result<Expr> {
    let (mut sorted, values) = (call.tensor("a")?, call.tensor("v")?);
    if sorted.rank() != 1 {
        return Err(call.needs("a vector to search", &sorted.into()).raising(Exception::ValueError));
    }
    if let Some(sorter) = call.get("sorter") {
        let sorter = call.value(sorter)?;
        if !sorter.element().is_integer() || sorter.rank() != 1 {
            return Err(call.needs("a vector of integers for `sorter`", &sorter.into()));
        }
        call.agree(&sorted.sizes()[0], &sorter.sizes()[0], "pair", [&sorted.sizes(), &sorter.sizes()])?;
        sorted = call.builder.index(&sorted, &sorter.into())?;
    }
    let is_right = match call.get("side") {
        None => false,
        Some(Arg::Str(side)) if matches!(&**side, "left" | "right") => &**side == "right",
        Some(other) => return Err(call.needs("the side 'left' or 'right'", other).raising(Exception::ValueError)),
    };
    search(call, &sorted, &values, is_right)
}

fn search(call: &Call<'_>, sorted: &Expr, values: &Expr, is_right: bool) -> Result<Expr> {
    /// Several searches go in step, so that each one's loads overlap with the others'.
    fn places(keys: &[u64], wanted: &[u64; 8], is_right: bool) -> [usize; 8] {
        let is_before = |key: u64, wanted: u64| (key < wanted) | (is_right & (key == wanted));
        let (mut found, mut len) = ([0; 8], keys.len());
        while len > 0 {
            let half = len.div_ceil(2);
            for (at, &wanted) in found.iter_mut().zip(wanted) {
                *at = std::hint::select_unpredictable(is_before(keys[*at + half - 1], wanted), *at + half, *at);
            }
            len -= half;
        }
        found
    }
    fn typed<T: Element>(sorted: &[T], values: &[T], result: &mut [i64], is_right: bool) -> Result<()> {
        let (ranks, depth) = (Keys::of(T::DTYPE), sorted.len().max(2).ilog2() as usize);
        if values.len() * depth < sorted.len() {
            for (slot, &value) in result.iter_mut().zip(values) {
                let (wanted, key) = (ranks.rank(value), |other: &T| ranks.rank(*other));
                *slot =
                    sorted.partition_point(|other| key(other) < wanted || (is_right && key(other) == wanted)) as i64;
            }
            return Ok(());
        }
        let (mut keys, threads) = (room(sorted.len())?, threads::worth(values.len() * depth));
        keys.iter_mut().zip(sorted).for_each(|(key, value)| *key = ranks.rank(*value));
        let part = values.len().div_ceil(threads).max(1);
        threads::each(threads, values.chunks(part).zip(result.chunks_mut(part)), |(values, result)| {
            for (values, result) in values.chunks(8).zip(result.chunks_mut(8)) {
                let wanted = std::array::from_fn(|at| values.get(at).map_or(0, |value| ranks.rank(*value)));
                result.iter_mut().zip(places(&keys, &wanted, is_right)).for_each(|(slot, place)| *slot = place as i64);
            }
            Ok(())
        })
    }
    let dtype = common_dtype(&[sorted.clone(), values.clone()]);
    let inputs = [call.builder.cast(sorted, dtype)?, call.builder.cast(values, dtype)?];
    call_function(
        call,
        &inputs,
        (DType::I64, values.sizes()),
        move |inputs, result| with_element!(dtype, T => typed::<T>(inputs[0].as_slice()?, inputs[1].as_slice()?, result.as_mut_slice()?, is_right)),
    )
}

fn isin(call: &Call<'_>) -> Result<Expr> {
    call.flag("assume_unique")?;
    let (builder, x, given) = (call.builder, call.tensor("element")?, call.required("test_elements")?);
    let others = ravel(call, &call.tensor("test_elements")?)?;
    let found = match others.sizes().remove(0) {
        Size::Const(count @ ..=FEW_VALUES) => {
            // An integer literal is compared in the elements' own dtype, which is exact, and may be narrower.
            let literal =
                |at: i64| given.items().get(at as usize).and_then(Arg::as_expr).filter(|item| item.as_int().is_some());
            let are_literals = x.element().is_integer() && (0..count).all(|at| literal(at).is_some());
            let other = |at: i64| literal(at).filter(|_| are_literals).cloned().unwrap_or_else(|| others.index(at));
            (0..count).fold(x.call("zeros_like", &[DType::Bool.into()], &[]), |found, at| found | x.eq(other(at)))
        }
        _ => {
            // No dtype holds both `u64` and negative integers, but those that can match are the same in an `i64`.
            let common = typing::bool_as_i8(common_dtype(&[x.clone(), others.clone()]));
            let is_mixed = common.is_float() && x.element().is_integer() && others.element().is_integer();
            let dtype = if is_mixed { DType::I64 } else { common };
            let inputs = [builder.cast(&x, dtype)?, builder.cast(&others, dtype)?];
            let found = call_function(
                call,
                &inputs,
                (DType::Bool, x.sizes()),
                move |inputs, found| with_element!(dtype, T => members::<T>(inputs[0].as_slice()?, inputs[1].as_slice()?, found.as_mut_slice()?)),
            )?;
            if is_mixed { found & inputs[0].ge(0) } else { found }
        }
    };
    if call.flag("invert")? { !found } else { found }.checked()
}

/// By a bit for each key between the least and the greatest, if those take no more room than a set would.
fn members<T: Element>(x: &[T], others: &[T], found: &mut [bool]) -> Result<()> {
    fn mark<T: Element>(x: &[T], found: &mut [bool], has: impl Fn(u64) -> bool + Sync) -> Result<()> {
        let (keys, threads) = (Keys::of(T::DTYPE), threads::worth(x.len() * COST));
        let part = x.len().div_ceil(threads).max(1);
        threads::each(threads, x.chunks(part).zip(found.chunks_mut(part)), |(x, found)| {
            found.iter_mut().zip(x).for_each(|(slot, &value)| *slot = has(keys.rank(value)));
            Ok(())
        })
    }
    // A NaN equals nothing.
    let ranks = || {
        others.iter().filter(|value| value.partial_cmp(value).is_some()).map(|&value| Keys::of(T::DTYPE).rank(value))
    };
    let (least, greatest) =
        ranks().fold((u64::MAX, 0), |(least, greatest), rank| (least.min(rank), greatest.max(rank)));
    let last = greatest.saturating_sub(least) / 64;
    if last > (x.len() / 8 + 2 * others.len()) as u64 {
        let mut set = HashSet::new();
        set.try_reserve(others.len())
            .map_err(|_| error!(Limit as MemoryError, "cannot allocate a set of {} elements", others.len()))?;
        ranks().for_each(|rank| _ = set.insert(rank));
        return mark(x, found, |rank| set.contains(&rank));
    }
    // The word after the last stays 0, and stands for all that are out of range.
    let mut bits = room::<u64>(last as usize + 2)?;
    ranks().map(|rank| rank - least).for_each(|place| bits[(place / 64) as usize] |= 1 << (place % 64));
    mark(x, found, |rank| {
        bits[(rank.wrapping_sub(least) / 64).min(last + 1) as usize] >> (rank.wrapping_sub(least) % 64) & 1 == 1
    })
}
