//! Every element as an unsigned key of the same order, so that one algorithm on plain integers serves all dtypes.

use crate::base::error::{Result, error};
use crate::base::tensor::{DType, Element};

/// A one-to-one map from a dtype's bits to unsigned integers of the same width and order.
#[derive(Clone, Copy)]
pub(super) struct Keys {
    /// The sign bit, if the dtype has one.
    pub sign: u64,
    all: u64,
    /// The bits of a float's fraction, which is also how many NaNs it has of each sign.
    fraction: u64,
}

impl Keys {
    #[inline(always)]
    pub fn of(dtype: DType) -> Keys {
        let fraction_bits = match dtype {
            DType::BF16 => 7,
            DType::F16 => 10,
            DType::F32 => 23,
            DType::F64 => 52,
            _ => 0,
        };
        let sign = u64::from(dtype.is_float() || dtype.is_signed()) << (dtype.bits() - 1);
        Keys { sign, all: u64::MAX >> (64 - dtype.bits()), fraction: (1 << fraction_bits) - 1 }
    }

    /// Negative floats run backwards. That puts the negative NaNs first, and the subtraction wraps them to the end.
    #[inline(always)]
    pub fn encode(self, bits: u64) -> u64 {
        (bits ^ self.flip(bits & self.sign != 0)).wrapping_sub(self.fraction) & self.all
    }

    #[inline(always)]
    pub fn decode(self, key: u64) -> u64 {
        let flipped = key.wrapping_add(self.fraction);
        flipped ^ self.flip(flipped & self.sign == 0)
    }

    #[inline(always)]
    fn flip(self, is_negative: bool) -> u64 {
        if is_negative && self.fraction != 0 { self.all } else { self.sign }
    }

    /// A key that is the same for both zeros, and for all NaNs.
    #[inline(always)]
    pub fn rank<T: Element>(self, value: T) -> u64 {
        match value.partial_cmp(&T::default()) {
            None => self.all,
            Some(order) => self.encode(if order.is_eq() { 0 } else { value.to_raw() }),
        }
    }
}

pub(super) trait Word: Copy + Default + Ord + Into<u128> + Send + Sync {
    fn low(bits: u128) -> Self;
}

macro_rules! words {
    ($($type:ty),+) => {$(
        impl Word for $type {
            #[inline(always)]
            fn low(bits: u128) -> Self {
                bits as $type
            }
        }
    )+};
}

words!(u32, u64, u128);

/// Room for a line. Too long a one is an error, not an abort.
pub(super) fn room<W: Clone + Default>(len: usize) -> Result<Vec<W>> {
    let mut words = Vec::new();
    words
        .try_reserve_exact(len)
        .map_err(|_| error!(Limit as MemoryError, "cannot allocate room to order {len} elements"))?;
    words.resize(len, W::default());
    Ok(words)
}
