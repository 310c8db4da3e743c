//! Decides how a strip reaches each operand.

use super::loops::SHORT_RUN;
use super::model::{Cursor, Nest, ROW, RUN};
use super::unroll::MAX_SHORT;
use crate::backend::{Access, Order, Target};
use crate::base::tensor::DType;
use crate::passes::lower::{Role, Sink, Strip};

pub(super) fn choose<'a>(
    nest: &Nest,
    target: &Target,
    members: impl Iterator<Item = &'a Strip>,
    mut wiring: &[u32],
    cursors: &mut [Cursor],
) {
    let run = nest.loops[RUN].extent;
    let is_padded = run.saturating_mul(if nest.is_folded { nest.loops[ROW].extent } else { 1 }) < nest.width.lanes();
    // In these the elements of a run are not evenly spaced, or do not fill a vector.
    let is_irregular = is_padded || nest.is_folded;
    let widens = target.widens_halves_apart() && !is_irregular && run >= SHORT_RUN / 2 && nest.tile_copies == 0;
    for cursor in cursors.iter_mut() {
        let (role, size) = (cursor.port.role, cursor.port.dtype.size() as isize);
        let is_dense = !is_padded && cursor.steps_by_one(RUN) && (!nest.is_folded || cursor.continues(RUN, run, ROW));
        let moves = cursor.strides[RUN] != 0 || (nest.is_folded && cursor.strides[ROW] != 0);
        let step = (!is_irregular && !is_dense && cursor.strides[RUN] % size == 0).then(|| cursor.strides[RUN] / size);
        cursor.access = match (role, step) {
            _ if cursor.partial_bytes().is_some() && nest.order == Order::AlongRun => Access::PerRow,
            (Role::Position | Role::Locate, _) => Access::Step(1),
            _ if widens && cursor.port.may_widen && is_dense => Access::Widened,
            (Role::Write, _) if cursor.hints.is_in_place => [Access::Staged, Access::Updated][usize::from(is_dense)],
            _ if cursor.port.is_fixed => Access::Fixed,
            // A single element is given the code for a long run, which is most often there already.
            _ if !moves && !role.is_output() && !cursor.hints.is_piecewise && run > 1 => Access::PerRow,
            _ if is_dense && !role.is_counted() => Access::Step(1),
            (Role::Read | Role::Write, Some(-1)) => Access::Step(-1),
            (Role::Read, Some(step)) if (2..=MAX_SHORT as isize).contains(&step) => Access::Step(step as i8),
            _ => Access::Staged,
        };
    }
    if nest.members.len() > 1 && !is_irregular {
        (0..cursors.len()).for_each(|leader| zip(cursors, leader));
    }
    for strip in members {
        let (operands, rest) = wiring.split_at(strip.ports.len());
        let operand = |port: u32| operands[port as usize] as usize;
        for gather in &strip.gathers {
            let is_uniform = gather.index_from.iter().all(|&port| !cursors[operand(port)].access.moves_along_run());
            let (size, stride) = (cursors[operand(gather.size)].offset, cursors[operand(gather.stride)].offset);
            let source = &mut cursors[operand(gather.source)];
            let stays = source.strides[RUN] == 0 && (!nest.is_folded || source.strides[ROW] == 0);
            source.access = match is_uniform {
                true if stays => Access::TableRow { is_single: true },
                true if source.steps_by_one(RUN) && !is_irregular => Access::TableRow { is_single: false },
                false if stays && stride == source.port.dtype.size() as isize && i32::try_from(size).is_ok() => {
                    Access::Table
                }
                _ => Access::Scattered,
            };
        }
        for store in &strip.stores {
            if let Sink::Place { dtype, .. } = store.sink {
                cursors[operand(store.operand)].key = key_of(dtype, nest.width.lane_bytes);
                cursors[operand(store.operand)].finds_true = dtype == DType::Bool;
            }
        }
        wiring = rest;
    }
}

/// Finds the stores that fill the gaps in those of `leader`.
fn zip(cursors: &mut [Cursor], leader: usize) {
    let (first, size) = (cursors[leader], cursors[leader].port.dtype.size() as isize);
    let is_free = |cursor: &Cursor| {
        cursor.port.role == Role::Write && cursor.access == Access::Staged && !cursor.hints.is_in_place
    };
    let Some(count) =
        (2..=MAX_SHORT as u8).find(|&count| is_free(&first) && first.strides[RUN] == size * isize::from(count))
    else {
        return;
    };
    let is_at = |cursor: &Cursor, place: u8| {
        is_free(cursor)
            && (cursor.base, cursor.port.dtype, cursor.strides, cursor.shared)
                == (first.base, first.port.dtype, first.strides, first.shared)
            && cursor.offset == first.offset.wrapping_add(size * isize::from(place))
    };
    if (0..count).all(|place| cursors.iter().any(|cursor| is_at(cursor, place))) {
        for cursor in cursors {
            if let Some(place) = (0..count).find(|&place| is_at(cursor, place)) {
                cursor.access = Access::Zipped { leader: leader as u16, place, count };
            }
        }
    }
}

/// The type of the keys by which a strip searches values of `dtype`.
pub(super) fn key_of(dtype: DType, lane_bytes: usize) -> DType {
    match (dtype, lane_bytes) {
        (DType::F64, _) => DType::F64,
        _ if dtype.is_float() => DType::F32,
        (DType::I64 | DType::U64, _) => DType::I64,
        (_, 1) => DType::I8,
        (_, 2) => DType::I16,
        _ => DType::I32,
    }
}
