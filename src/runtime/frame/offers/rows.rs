//! How many of the rows that a loop offers one call of its strip can take.

use crate::base::tensor::place_among;
use std::ops::Range;

use smallvec::SmallVec;

use super::lines::{Line, are_apart};
use crate::backend::Offer;
use crate::passes::loops::{Rows, Track, Vectors};
use crate::runtime::frame::words::Words;
use crate::runtime::frame::{Frame, WORK_BETWEEN_POLLS};

/// Some rows in which each track stays inside its array, and on its side of index 0.
pub(super) struct Block {
    pub rows: usize,
    /// For each track, the bytes from one row to the next.
    pub advances: SmallVec<[isize; 8]>,
    /// And the addresses that it has in all of them.
    addresses: SmallVec<[Range<usize>; 8]>,
}

impl Block {
    /// `lines` are the first row, which has `count` rounds.
    pub fn of(
        (vectors, rows): (&Vectors, &Rows),
        (lines, count): (&[Line], usize),
        frame: &Frame<'_>,
        (words, offer): (&Words, Offer),
    ) -> Option<Self> {
        let value =
            |variable| vectors.handed().position(|own| own == variable).map(|at| words.get(offer.item(at)) as i64);
        let (mut most, mut advances) =
            ((words.get(offer.rows()) as usize).min(WORK_BETWEEN_POLLS / count), SmallVec::new());
        for (track, indices) in vectors.tracks.iter().zip(&rows.indices) {
            let mut advance = 0isize;
            for ((along, down), (size, stride)) in
                indices.iter().zip(frame.held(track.slot)?.layout().axes()).filter(|axis| axis.0.1 != 0)
            {
                let place = |position: usize| place_among(along.at(position as i64, value)?, size);
                let (first, last) = (place(0)?, place(count - 1)?);
                let room = if *down > 0 { size - 1 - first.max(last) } else { first.min(last) };
                most = most.min(1 + room / usize::try_from(down.unsigned_abs()).ok()?);
                advance = advance.checked_add(stride.checked_mul(isize::try_from(*down).ok()?)?)?;
            }
            advances.push(advance.checked_mul(track.dtype.size() as isize)?);
        }
        let further = most.checked_sub(1).filter(|&further| further > 0)? as isize;
        let addresses = |((line, advance), track): ((&Line, &isize), &Track)| {
            let (first, distance, whole) =
                (line.addresses(count), advance.checked_mul(further)?, frame.held(track.slot)?.raw().addresses());
            let all =
                first.start.checked_add_signed(distance.min(0))?..first.end.checked_add_signed(distance.max(0))?;
            (whole.start <= all.start && all.end <= whole.end).then_some(all)
        };
        let addresses = lines.iter().zip(&advances).zip(&vectors.tracks).map(addresses).collect::<Option<_>>()?;
        Some(Block { rows: most, advances, addresses })
    }

    /// Whether, in every row, the tracks that are `stored` to lie to the others as they do in the first, or apart.
    pub fn is_like_its_first_row(&self, stored: &[usize]) -> bool {
        stored.iter().all(|&own| {
            let mut others = self.advances.iter().zip(&self.addresses);
            others.all(|(&advance, addresses)| {
                advance == self.advances[own] || are_apart(addresses, &self.addresses[own])
            })
        })
    }
}
