//! The words on a routine's stack, in which its machine code and the runtime talk.

use crate::backend::Exchange;
use crate::base::tensor::{DType, Scalar};

pub(super) struct Words {
    first: *mut u64,
    len: usize,
}

impl Words {
    /// # Safety
    /// It must be the room that the code of `exchange` has passed with a request, which lasts as long as this does. The
    /// code stores only some of the words, and no other may be read.
    pub unsafe fn new(first: *mut u64, exchange: &Exchange) -> Self {
        Words { first, len: exchange.words }
    }

    #[inline]
    pub fn address(&self, at: usize) -> *mut u8 {
        assert!(at < self.len);
        self.first.wrapping_add(at).cast()
    }

    #[inline]
    pub fn get(&self, at: usize) -> u64 {
        // SAFETY: it is within the room, and the code stores each input before it asks.
        unsafe { self.address(at).cast::<u64>().read() }
    }

    #[inline]
    pub fn set(&self, at: usize, word: u64) {
        // SAFETY: it is within the room.
        unsafe { self.address(at).cast::<u64>().write(word) }
    }

    /// The first `size` bytes of a word, or all of it. A load that is wider than the store before it would have to wait.
    #[inline(always)]
    pub fn bits(&self, at: usize, size: usize) -> u64 {
        let address = self.address(at);
        // SAFETY: as for `get`.
        unsafe {
            match size {
                8.. => address.cast::<u64>().read(),
                4.. => address.cast::<u32>().read().into(),
                2.. => address.cast::<u16>().read().into(),
                _ => address.read().into(),
            }
        }
    }

    #[inline]
    pub fn scalar(&self, at: usize, dtype: DType) -> Scalar {
        let high = if dtype.size() > 8 { self.get(at + 1) } else { 0 };
        Scalar::from_word(dtype, u128::from(self.bits(at, dtype.size())) | u128::from(high) << 64)
    }

    #[inline]
    pub fn set_scalar(&self, at: usize, value: Scalar) {
        for (place, word) in (at..).zip(value.to_bytes().as_chunks().0) {
            self.set(place, u64::from_ne_bytes(*word));
        }
    }
}
