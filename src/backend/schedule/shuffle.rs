//! Moves bytes from any places in several vectors to any places in one.
//!
//! Every target can move 32-bit words anywhere, and bytes within a block of 16. So the words that a block needs are
//! brought into it, four at a time, and their bytes are then put in order.

use smallvec::SmallVec;

use super::Scheduler;
use crate::backend::steps::{Action, NOTHING, Reg};
use crate::ir::lane::{Prim, Ty};

const BLOCK: usize = 16;
const WORD: usize = 4;
const WORDS_IN_BLOCK: usize = BLOCK / WORD;

/// One of the sources, and a byte or a word of it.
pub(super) type Origin = (usize, usize);

impl Scheduler<'_> {
    /// The vector whose first `count` bytes come from where `origin` says, or are 0. The others are unspecified.
    pub(super) fn pick(&mut self, sources: &[Reg], count: usize, origin: impl Fn(usize) -> Option<Origin>) -> Reg {
        let width = self.variant.width.vector_bytes;
        let is_whole_word = |at: usize| {
            let first = origin(at).filter(|first| first.1 % WORD == 0);
            (0..WORD).all(|byte| first.is_some_and(|(source, from)| origin(at + byte) == Some((source, from + byte))))
        };
        if width == 64 && self.target.permutes_bytes && !(0..count).step_by(WORD).all(is_whole_word) {
            let picked = self.pick_units(
                sources,
                &Vec::from_iter((0..width).map(|byte| origin(Some(byte).filter(|&byte| byte < count)?))),
            );
            if (0..count).all(|byte| origin(byte).is_some()) {
                return picked;
            }
            let kept = (0..width).map(|byte| if byte < count && origin(byte).is_some() { u8::MAX } else { 0 });
            let (kept, _) = self.table(kept.collect(), Ty::I32);
            return self.op(Prim::And, Ty::I32, &[picked, kept]);
        }
        let word_of = |(source, byte): Origin| (source, byte / WORD);
        let mut needs = vec![SmallVec::<[Origin; BLOCK]>::new(); width / BLOCK];
        for (byte, word) in (0..count).filter_map(|byte| Some((byte, word_of(origin(byte)?)))) {
            if !needs[byte / BLOCK].contains(&word) {
                needs[byte / BLOCK].push(word);
            }
        }
        let layers = needs.iter().map(|words| words.len().div_ceil(WORDS_IN_BLOCK)).max().unwrap_or(0);
        let mut picked = None;
        for layer in 0..layers {
            let words: Vec<Option<Origin>> = (0..width / WORD)
                .map(|word| needs[word / WORDS_IN_BLOCK].get(layer * WORDS_IN_BLOCK + word % WORDS_IN_BLOCK).copied())
                .collect();
            let slot = |byte: usize| {
                let from = origin(Some(byte).filter(|&byte| byte < count)?)?;
                let block = &words[byte / BLOCK * WORDS_IN_BLOCK..][..WORDS_IN_BLOCK];
                Some((block.iter().position(|word| *word == Some(word_of(from)))? * WORD, from.1))
            };
            let is_ordered =
                (0..count).all(|byte| slot(byte).is_some_and(|(at, from)| at + from % WORD == byte % BLOCK));
            let only = words.iter().flatten().next().map_or(0, |word| word.0);
            let are_near = (0..words.len()).all(|at| {
                words[at].is_none_or(|word| word.0 == only && word.1 / WORDS_IN_BLOCK == at / WORDS_IN_BLOCK)
            });
            let mut vector = if are_near && !is_ordered { sources[only] } else { self.pick_units(sources, &words) };
            if !is_ordered {
                let place = |(at, from): (usize, usize)| if are_near { from % BLOCK } else { at + from % WORD } as u8;
                vector = self.shuffle_bytes(vector, (0..width).map(|byte| slot(byte).map_or(NOTHING, place)));
            }
            picked = Some(picked.map_or(vector, |earlier| self.op(Prim::Or, Ty::I32, &[earlier, vector])));
        }
        picked.expect("some byte is wanted")
    }

    /// The same for words, or for bytes where the target can move those anywhere, of which those with no origin are unspecified.
    fn pick_units(&mut self, sources: &[Reg], words: &[Option<Origin>]) -> Reg {
        let mut used = (0..sources.len()).filter(|&source| words.iter().flatten().any(|word| word.0 == source));
        let first = used.next().expect("some word is wanted");
        let second = used.next().unwrap_or(first);
        let mut vector = sources[first];
        for (round, next) in [second].into_iter().chain(used).enumerate() {
            let place = |(at, word): (usize, &Option<Origin>)| match *word {
                Some((source, word)) if round == 0 && source == first => word as u8,
                Some((source, word)) if source == next => (words.len() + word) as u8,
                Some((source, _)) if source < next => at as u8,
                _ => NOTHING,
            };
            vector = self.permute([vector, sources[next]], words.iter().enumerate().map(place));
        }
        vector
    }

    /// There is a place for each word, or for each byte.
    pub(super) fn permute(&mut self, [a, b]: [Reg; 2], places: impl ExactSizeIterator<Item = u8>) -> Reg {
        let unit = self.variant.width.vector_bytes / places.len();
        let table = places.flat_map(|place| u32::from(place).to_le_bytes().into_iter().take(unit));
        let (vector, table) = self.table(table.collect(), Ty::I32);
        self.emit(if unit == 1 { Action::PermuteBytes } else { Action::Permute(table) }, Ty::I32, &[a, b, vector])
    }

    pub(super) fn shuffle_bytes(&mut self, source: Reg, bytes: impl Iterator<Item = u8>) -> Reg {
        let (vector, table) = self.table(bytes.collect(), Ty::I32);
        self.emit(Action::ShuffleBytes(table), Ty::I32, &[source, vector])
    }
}
