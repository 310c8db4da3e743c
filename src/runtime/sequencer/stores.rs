//! The memory of a sequence's stores.

use crate::error::Result;
use crate::sequence::{Sequence, StoreId};
use crate::tensor::scratch::Block;
use crate::tensor::{DType, Layout, RawView};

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

    pub fn release(&mut self) {
        self.blocks.iter_mut().for_each(Block::release);
    }
}
