//! Reductions along any axes.
//!
//! A fold reduces blocks of neighbours along one axis, and folds repeat until one element is left. That makes a sum
//! pairwise while memory is read in order, whichever axis it is along.

use super::chunks::for_each_chunk;
use super::value::Value;
use crate::base::error::{Result, bail};
use crate::base::tensor::{Combine, DType, Element, Tensor, TensorView, with_element};
use crate::ir::graph::{Axes, Monoid};

/// The independent accumulators along the last axis.
const LANES: usize = 16;
/// The terms that one accumulator of a float sum takes in a row, as in NumPy.
const LEAF: usize = 16;

/// Reduces `source` to `shape`, which is not empty.
pub(super) fn reduce<'a>(source: &Value<'a>, monoid: Monoid, axes: Axes, shape: &[usize]) -> Result<Value<'a>> {
    let view = source.view();
    if monoid == Monoid::First {
        return first_true(view, axes, shape).map(Value::from);
    }
    let (dtype, sizes) = (view.dtype(), view.shape());
    let identity = Value::from(monoid.identity(dtype));
    if view.is_empty() {
        return identity.broadcast(shape);
    }
    let accumulate = accumulator(monoid, dtype)?;
    let rounds = dtype.is_float() && matches!(monoid, Monoid::Sum | Monoid::Product);
    let run = |fold: Fold, input: TensorView<'_>| -> Result<Value<'a>> {
        let count = input.len() / fold.len * fold.len.div_ceil(fold.block);
        let mut partial = identity.broadcast(&[count])?.view().to_tensor()?;
        for_each_chunk(input.shape(), &[input], &mut |start, runs| accumulate(fold, start, runs[0], &mut partial))?;
        Ok(partial.into())
    };
    if axes.iter().all(|axis| sizes[axis] == 1) {
        // Even one term is added to the identity, which turns -0 into +0.
        return run(Fold { len: 1, inner: view.len(), block: 1 }, view)?.reshaped(shape);
    }
    let (mut value, mut inner, mut len) = (source.clone(), 1, 1);
    for axis in (0..sizes.len()).rev() {
        if !axes.contains(axis) {
            inner *= sizes[axis];
            continue;
        }
        len *= sizes[axis];
        if axis > 0 && axes.contains(axis - 1) {
            continue;
        }
        let mut depth = LEAF;
        while len > 1 {
            let block = if rounds { depth * if inner == 1 { LANES } else { 1 } } else { len };
            value = run(Fold { len, inner, block }, value.view())?;
            (len, depth) = (len.div_ceil(block), 2);
        }
    }
    value.reshaped(shape)
}

fn first_true(view: TensorView<'_>, axes: Axes, shape: &[usize]) -> Result<Tensor> {
    let len: usize = axes.iter().map(|axis| view.shape()[axis]).product();
    let inner: usize = view.shape()[axes.iter().next_back().map_or(0, |last| last + 1)..].iter().product();
    let mut places = Tensor::from_fn(DType::I64, shape, |_| i64::MAX.into())?;
    let slots = places.as_mut_slice::<i64>()?;
    for_each_chunk(view.shape(), &[view], &mut |start, runs| {
        for (at, _) in (start..).zip(runs[0].as_slice::<bool>()?).filter(|(_, is_set)| **is_set) {
            let slot = &mut slots[at / (len * inner) * inner + at % inner];
            *slot = (*slot).min((at / inner % len) as i64);
        }
        Ok(())
    })?;
    Ok(places)
}

/// Takes `[outer, len, inner]` to `[outer, ceil(len / block), inner]`.
#[derive(Clone, Copy)]
struct Fold {
    len: usize,
    inner: usize,
    block: usize,
}

/// Merges the run of a fold's input that starts at this place into the fold's output.
type Accumulator = fn(Fold, usize, TensorView<'_>, &mut Tensor) -> Result<()>;

fn accumulator(monoid: Monoid, dtype: DType) -> Result<Accumulator> {
    macro_rules! typed {
        ($T:ty, $merge:expr) => {
            |fold, start, run, output| {
                fold.accumulate::<$T>(start, run.as_slice()?, output.as_mut_slice()?, $merge);
                Ok(())
            }
        };
    }
    macro_rules! arithmetic {
        ($float:tt, $integer:ident, $($T:ident)+) => {
            match dtype {
                DType::F32 => typed!(f32, |a, b| a $float b),
                DType::F64 => typed!(f64, |a, b| a $float b),
                $($T::DTYPE => typed!($T, $T::$integer),)+
                _ => bail!(Internal, "there is no {monoid:?} of {dtype}"),
            }
        };
    }
    Ok(match monoid {
        Monoid::Sum => arithmetic!(+, wrapping_add, i8 i16 i32 i64 u8 u16 u32 u64),
        Monoid::Product => arithmetic!(*, wrapping_mul, i8 i16 i32 i64 u8 u16 u32 u64),
        Monoid::Max => with_element!(dtype, T => typed!(T, T::larger)),
        Monoid::Min | Monoid::First => with_element!(dtype, T => typed!(T, T::smaller)),
    })
}

impl Fold {
    fn accumulate<T: Copy>(self, start: usize, mut run: &[T], output: &mut [T], merge: impl Fn(T, T) -> T) {
        let Fold { len, inner, block } = self;
        let (outer, mut row, mut column) = (start / inner / len, start / inner % len, start % inner);
        let mut slot = (outer * len.div_ceil(block) + row / block) * inner;
        let mut block_end = len.min(row - row % block + block);
        while !run.is_empty() {
            let taken = run.len().min(if inner == 1 { block_end - row } else { inner - column });
            let (piece, rest) = run.split_at(taken);
            if inner == 1 {
                output[slot] = fold(output[slot], piece, &merge);
            } else {
                for (total, &element) in output[slot + column..].iter_mut().zip(piece) {
                    *total = merge(*total, element);
                }
            }
            (run, column, row) = (rest, 0, row + if inner == 1 { taken } else { 1 });
            if row == block_end {
                row = if row == len { 0 } else { row };
                (slot, block_end) = (slot + inner, len.min(row + block));
            }
        }
    }
}

#[inline]
fn fold<T: Copy>(total: T, elements: &[T], merge: &impl Fn(T, T) -> T) -> T {
    let (groups, tail) = elements.as_chunks::<LANES>();
    let total = tail.iter().fold(total, |total, &element| merge(total, element));
    let Some((&(mut lanes), groups)) = groups.split_first() else { return total };
    for group in groups {
        for (lane, &element) in lanes.iter_mut().zip(group) {
            *lane = merge(*lane, element);
        }
    }
    for width in [8, 4, 2, 1] {
        for lane in 0..width {
            lanes[lane] = merge(lanes[lane], lanes[lane + width]);
        }
    }
    merge(total, lanes[0])
}
