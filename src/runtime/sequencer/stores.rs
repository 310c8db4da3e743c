//! The memory of a sequence's stores.

use crate::backend::CACHE_LINE;
use crate::error::Result;
use crate::runtime::address::Address;
use crate::sequence::{Sequence, StoreId};
use crate::tensor::{DType, Layout, RawView, Tensor};

/// Beyond this, memory that has to grow gets no more than it needs.
const MOST_SPARE_BYTES: usize = 1 << 20;

/// Initialised bytes on a cache-line boundary.
pub(super) struct Block {
    start: Address,
    bytes: usize,
    _owner: Option<Tensor>,
}

impl Default for Block {
    fn default() -> Self {
        Block { start: Address(std::ptr::dangling_mut::<u64>().cast()), bytes: 0, _owner: None }
    }
}

impl Block {
    /// Makes room for `bytes`. Growing loses the contents.
    #[inline]
    pub fn reserve(&mut self, bytes: usize) -> Result<*mut u8> {
        if bytes > self.bytes {
            self.grow(bytes)?;
        }
        Ok(self.start.0)
    }

    /// A value that grows with a loop's index should not allocate in each iteration.
    #[cold]
    fn grow(&mut self, bytes: usize) -> Result<()> {
        let bytes = bytes.max(std::mem::take(self).bytes.min(MOST_SPARE_BYTES) * 2);
        let owner = Tensor::zeros(DType::U8, &[bytes.saturating_add(CACHE_LINE)])?;
        let data = owner.raw().data;
        let start = Address(data.wrapping_add(data.addr().next_multiple_of(CACHE_LINE) - data.addr()));
        *self = Block { start, bytes, _owner: Some(owner) };
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

#[derive(Default)]
pub(super) struct Stores {
    /// The inputs, then the outputs or what stands in for them.
    arguments: Vec<RawView>,
    /// For each store, though one that is an argument has no use for it.
    blocks: Vec<Block>,
}

impl Stores {
    /// Says whether this is the first call.
    pub fn start(&mut self, sequence: &Sequence, arguments: usize) -> bool {
        let is_first = self.arguments.len() != arguments;
        self.arguments.resize(arguments, RawView::of_slice::<u8>(std::ptr::dangling_mut(), 0));
        self.blocks.resize_with(sequence.stores.len(), Block::default);
        is_first
    }

    /// Says whether it has another type or layout than in the last call.
    pub fn set_argument(&mut self, place: usize, view: RawView) -> bool {
        let old = std::mem::replace(&mut self.arguments[place], view);
        old.dtype != view.dtype || old.layout != view.layout
    }

    pub fn argument(&self, place: usize) -> RawView {
        self.arguments[place]
    }

    pub fn layout(&self, argument: usize) -> (DType, &Layout) {
        (self.arguments[argument].dtype, &self.arguments[argument].layout)
    }

    /// The first element of a store, which has room for `bytes` unless it is an argument.
    #[inline]
    pub fn address(&mut self, store: StoreId, argument: Option<usize>, bytes: usize) -> Result<*mut u8> {
        match argument {
            Some(place) => Ok(self.arguments[place].data),
            None => self.blocks[store].reserve(bytes),
        }
    }

    pub fn block(&mut self, store: StoreId) -> &mut Block {
        &mut self.blocks[store]
    }

    pub fn exchange(&mut self, a: StoreId, b: StoreId) {
        self.blocks.swap(a, b);
    }

    pub fn bytes(&self) -> usize {
        self.blocks.iter().map(Block::bytes).sum()
    }

    pub fn give_back_memory(&mut self) {
        self.blocks.clear();
    }
}
