//! Cuts a pass into cells: boxes in each of which every operand lies in one place.

use std::ops::Range;

use crate::base::error::Result;
use crate::base::tensor::MAX_AXES;
use crate::passes::lower::{Bounds, LoweredPass, Operand, Piece};

/// A range along each axis of a pass.
pub(super) type Ranges = [Range<usize>; MAX_AXES];

#[derive(Clone)]
pub(super) struct Cell {
    pub piece: usize,
    pub ranges: Ranges,
    /// Where its choices of parts start in [`Cells::choices`].
    first_choice: usize,
}

/// The cells of one pass, in an order in which each completes a box with some of those before it.
#[derive(Default)]
pub(super) struct Cells {
    pub list: Vec<Cell>,
    /// For each cell, the part of each piecewise operand.
    choices: Vec<usize>,
    chosen: Vec<usize>,
}

impl Cells {
    /// `whole` is the part of the pass that one tile covers.
    pub fn cut(&mut self, pass: &LoweredPass, whole: Ranges, sizes: &[i64]) -> Result<()> {
        self.list.clear();
        self.choices.clear();
        self.chosen.clear();
        if whole.iter().any(Range::is_empty) {
            // With nothing to reduce, any piece can write the identities.
            if (0..MAX_AXES).all(|axis| !whole[axis].is_empty() || pass.reduced.contains(axis)) {
                self.choices.resize(pass.pieces[0].piecewise.len(), 0);
                self.list.push(Cell { piece: 0, ranges: whole, first_choice: 0 });
            }
            return Ok(());
        }
        for (index, piece) in pass.pieces.iter().enumerate() {
            if let Some(ranges) = within(&whole, &piece.bounds, sizes)? {
                self.split(index, piece, ranges, sizes)?;
            }
        }
        Ok(())
    }

    fn split(&mut self, index: usize, piece: &Piece, ranges: Ranges, sizes: &[i64]) -> Result<()> {
        let Some((_, parts)) = piece.piecewise.get(self.chosen.len()) else {
            self.list.push(Cell { piece: index, ranges, first_choice: self.choices.len() });
            self.choices.extend_from_slice(&self.chosen);
            return Ok(());
        };
        for (part, (bounds, _)) in parts.iter().enumerate() {
            if let Some(inner) = within(&ranges, bounds, sizes)? {
                self.chosen.push(part);
                self.split(index, piece, inner, sizes)?;
                self.chosen.pop();
            }
        }
        Ok(())
    }

    /// One of the operands of a cell's piece, and whether it is piecewise.
    pub fn operand<'p>(&self, cell: &Cell, piece: &'p Piece, port: usize) -> (&'p Operand, bool) {
        match piece.piecewise.binary_search_by_key(&port, |(own, _)| *own) {
            Ok(at) => (&piece.piecewise[at].1[self.choices[cell.first_choice + at]].1, true),
            Err(_) => (&piece.operands[port], false),
        }
    }
}

/// The part of `ranges` that is inside `bounds`, unless that is nothing.
fn within(ranges: &Ranges, bounds: &Bounds, sizes: &[i64]) -> Result<Option<Ranges>> {
    let mut ranges = ranges.clone();
    for (index, size) in bounds {
        let (axis, step) = match index.terms.first() {
            Some((axis, step)) => (*axis, step.eval(sizes)?),
            None => (0, 0),
        };
        let inside = solve(index.offset.eval(sizes)?, step, size.eval(sizes)?);
        ranges[axis] = ranges[axis].start.max(inside.start)..ranges[axis].end.min(inside.end);
        if ranges[axis].is_empty() {
            return Ok(None);
        }
    }
    Ok(Some(ranges))
}

/// The `i` for which `0 <= offset + step * i < size`.
fn solve(offset: i64, step: i64, size: i64) -> Range<usize> {
    let (offset, step, size) = (i128::from(offset), i128::from(step), i128::from(size));
    let (low, high) = match step.signum() {
        0 => return 0..if (0..size).contains(&offset) { usize::MAX } else { 0 },
        1 => (-offset, size - offset),
        _ => (offset - size + 1, offset + 1),
    };
    let ceiling = |bound: i128| (bound.clamp(0, i64::MAX.into()) as usize).div_ceil(step.unsigned_abs() as usize);
    ceiling(low)..ceiling(high)
}
