//! The test that an offer differs from an earlier one only in its length and its addresses, and has its tracks apart.
//!
//! An inner loop makes such offers by the thousand, so all that does not change is worked out once.

use super::lines::Line;
use crate::runtime::frame::words::Words;

pub(super) struct Likeness {
    /// Those that the strips are bound to.
    words: *mut u8,
    /// The word of the first track.
    first: usize,
    pairs: Vec<Pair>,
}

/// A track that is stored to, and another. They overlap if the distance from the first to the second, plus `shift`, is
/// from 0 to just under `reach`. Each of those two is its value for one round, and what each further round adds.
struct Pair {
    tracks: [usize; 2],
    shift: [usize; 2],
    reach: [usize; 2],
}

impl Likeness {
    pub fn new(lines: &[Line], stored: &[usize], (words, first): (&Words, usize)) -> Self {
        let pair = |tracks: [usize; 2]| {
            let [own, other] = tracks.map(|track| lines[track]);
            let shift = [other.size - 1, other.advance.max(0).abs_diff(own.advance.min(0))];
            let reach =
                [own.size + other.size - 1, own.advance.unsigned_abs().wrapping_add(other.advance.unsigned_abs())];
            Pair { tracks, shift, reach }
        };
        let with_others = |&own: &usize| {
            (0..lines.len())
                .filter(move |other| *other > own || !stored.contains(other))
                .map(move |other| pair([own, other]))
        };
        Likeness { words: words.address(0), first, pairs: stored.iter().flat_map(with_others).collect() }
    }

    /// Moves `lines`, which it was made for, to the addresses of the offer in `words`.
    #[inline(always)]
    pub fn holds(&self, lines: &mut [Line], count: usize, words: &Words) -> bool {
        let mut is_alike = words.address(0) == self.words;
        for (line, word) in lines.iter_mut().zip((self.first..).step_by(2)) {
            is_alike &= words.get(word + 1) as isize == line.advance;
            line.first = std::ptr::with_exposed_provenance_mut(words.get(word) as usize);
        }
        let at = |[first, further]: [usize; 2]| first.wrapping_add(further.wrapping_mul(count - 1));
        for &Pair { tracks: [own, other], shift, reach } in &self.pairs {
            is_alike &=
                lines[other].first.addr().wrapping_sub(lines[own].first.addr()).wrapping_add(at(shift)) >= at(reach);
        }
        is_alike
    }
}
