//! Writing at indices that a tensor holds. Values reach each element in their own order, as in NumPy.

use super::chunks::{CHUNK, Space, parts_for};
use crate::base::error::Result;
use crate::base::tensor::{DType, Element, Tensor, TensorView, TensorViewMut, cast_through, place_among, with_element};
use crate::base::threads;
use crate::ir::graph::{Graph, Monoid, with_monoid};

/// A thread fills a table of its own only if it has this many values for each element of that.
const VALUES_PER_SLOT: usize = 16;

/// The values are `[.., len, inner]`, and the table is `[.., size, inner]`.
#[derive(Clone, Copy)]
struct Extents {
    len: usize,
    size: usize,
    inner: usize,
}

pub(super) fn run(
    space: &Space<'_>,
    base: TensorView<'_>,
    (monoid, through): (Option<Monoid>, Option<DType>),
    axis: usize,
    result: &mut TensorViewMut<'_>,
) -> Result<()> {
    result.assign(base)?;
    let [outer, len, inner] = space.around(axis);
    if outer * len * inner == 0 {
        return Ok(());
    }
    let extents = Extents { len, size: base.shape()[axis], inner };
    with_element!(base.dtype(), T => {
        let table = result.as_mut_slice::<T>()?;
        match monoid {
            None => by_lines(space, axis, table, &|runs, table, start| place(runs, table, start, extents, |_, new| new)),
            Some(monoid) if let Some(dtype) = through => {
                let combine = with_monoid!(monoid, combine => combine as fn(T, T) -> T);
                let narrowed = |total, value| cast_through(combine(total, value), dtype);
                by_lines(space, axis, table, &|runs, table, start| place(runs, table, start, extents, narrowed))
            }
            Some(monoid) => with_monoid!(monoid, combine => {
                let write: &Write<'_, T> = &|runs, table, start| place(runs, table, start, extents, combine);
                // Only exact totals are the same in any order.
                match outer == 1 && !base.dtype().is_float() && len / VALUES_PER_SLOT / space.threads() > extents.size {
                    true => by_tables(space, table, write, (monoid, combine)),
                    false => by_lines(space, axis, table, write),
                }
            }),
        }
    })
}

/// Writes a chunk into a table, given its place among the values of that table.
type Write<'a, T> = dyn Fn(&[TensorView<'_>], &mut [T], usize) -> Result<()> + Sync + 'a;

/// Threads take different indices along the axes before `axis`.
fn by_lines<T: Element>(space: &Space<'_>, axis: usize, mut table: &mut [T], write: &Write<'_, T>) -> Result<()> {
    let ([outer, len, inner], threads, chunks) = (space.around(axis), space.threads(), space.chunks(CHUNK));
    let block = table.len() / outer;
    let parts = chunks.parts(parts_for(threads), axis).map_while(|part| {
        let blocks = (chunks.start(part.end) - chunks.start(part.start)) / (len * inner);
        table.split_off_mut(..blocks * block).map(|table| (part, table))
    });
    threads::each(threads, parts, |(part, table)| {
        let first = chunks.start(part.start);
        chunks.visit(part, &mut |start, runs| write(runs, table, start - first))
    })
}

/// Each thread but the first fills a table of its own, and those are merged.
fn by_tables<T: Element>(
    space: &Space<'_>,
    table: &mut [T],
    write: &Write<'_, T>,
    (monoid, combine): (Monoid, fn(T, T) -> T),
) -> Result<()> {
    let (threads, chunks) = (space.threads(), space.chunks(CHUNK));
    let zeros = |_| Tensor::zeros(T::DTYPE, &[table.len()])?.into_vec::<T>();
    let mut others = (1..threads).map(zeros).collect::<Result<Vec<_>>>()?;
    others.iter_mut().for_each(|other| other.fill(monoid.identity(T::DTYPE).get().unwrap_or_default()));
    let tables = [&mut *table].into_iter().chain(others.iter_mut().map(Vec::as_mut_slice));
    threads::each(threads, chunks.parts(threads, usize::MAX).zip(tables), |(part, table)| {
        chunks.visit(part, &mut |start, runs| write(runs, table, start))
    })?;
    for other in others {
        table.iter_mut().zip(other).for_each(|(total, other)| *total = combine(*total, other));
    }
    Ok(())
}

fn place<T: Element>(
    runs: &[TensorView<'_>],
    table: &mut [T],
    start: usize,
    Extents { len, size, inner }: Extents,
    combine: impl Fn(T, T) -> T + Copy,
) -> Result<()> {
    let (indices, values) = (&runs[0], runs[1].as_slice::<T>()?);
    let (mut block, mut into, mut done) = (start / (len * inner), start % (len * inner), 0);
    while done < values.len() {
        let run = done..values.len().min(done + len * inner - into);
        let (table, values) = (&mut table[block * size * inner..][..size * inner], &values[run.clone()]);
        if indices.dtype() == DType::I32 {
            into_line(&indices.as_slice::<i32>()?[run], values, table, combine)?;
        } else if inner == 1 {
            into_line(&indices.as_slice::<i64>()?[run], values, table, combine)?;
        } else {
            let mut column = into % inner;
            for (&index, &value) in indices.as_slice::<i64>()?[run].iter().zip(values) {
                let slot = &mut table[row(index, size)? * inner + column];
                (*slot, column) = (combine(*slot, value), if column + 1 == inner { 0 } else { column + 1 });
            }
        }
        (block, into, done) = (block + 1, 0, done + values.len());
    }
    Ok(())
}

fn into_line<T: Copy>(
    indices: &[impl Into<i64> + Copy],
    values: &[T],
    line: &mut [T],
    combine: impl Fn(T, T) -> T,
) -> Result<()> {
    for (&index, &value) in indices.iter().zip(values) {
        if let Some(slot) = line.get_mut(index.into() as usize) {
            *slot = combine(*slot, value);
        } else {
            // Indices from the end are rare, so the others take one comparison.
            std::hint::cold_path();
            let slot = &mut line[row(index.into(), line.len())?];
            *slot = combine(*slot, value);
        }
    }
    Ok(())
}

#[inline]
fn row(index: i64, size: usize) -> Result<usize> {
    place_among(index, size).ok_or_else(|| Graph::index_error(index, size as i64))
}
