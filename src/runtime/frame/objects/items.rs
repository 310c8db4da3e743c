//! How a list holds its items.

use std::cell::{Ref, RefCell, RefMut};

use super::{Datum, Real, too_large};
use crate::base::error::Result;
use crate::base::tensor::DType;

/// Up to this length a packed list grows fourfold, which copies a third as much as doubling does.
const QUICK_GROWTH: usize = 1 << 20;

/// A list. One that has only had numbers of one dtype appended is **packed**: it holds little more than their bits,
/// until an operation needs more.
#[derive(Debug)]
pub struct List(RefCell<Items>);

/// At most one of `packed` and `boxed` has any capacity.
#[derive(Debug)]
pub(super) struct Items {
    dtype: DType,
    packed: Vec<Packed>,
    boxed: Vec<Datum>,
}

#[derive(Clone, Copy, Debug)]
#[repr(C, packed)]
struct Packed {
    bits: u64,
    is_weak: bool,
}

impl List {
    pub(super) fn new(boxed: Vec<Datum>) -> Self {
        List(RefCell::new(Items { dtype: DType::I64, packed: Vec::new(), boxed }))
    }

    /// Its items.
    pub fn to_vec(&self) -> Vec<Datum> {
        let items = self.0.borrow();
        items.unpacked().chain(items.boxed.iter().cloned()).collect()
    }

    pub(super) fn len(&self) -> usize {
        self.0.borrow().len()
    }

    /// For what needs no unpacking.
    #[inline(always)]
    pub(super) fn as_it_is(&self) -> Option<RefMut<'_, Items>> {
        self.0.try_borrow_mut().ok()
    }

    pub(super) fn items(&self) -> Result<Ref<'_, Vec<Datum>>> {
        self.unpack().map(|()| Ref::map(self.0.borrow(), |items| &items.boxed))
    }

    pub(super) fn items_mut(&self) -> Result<RefMut<'_, Vec<Datum>>> {
        self.unpack().map(|()| RefMut::map(self.0.borrow_mut(), |items| &mut items.boxed))
    }

    fn unpack(&self) -> Result<()> {
        if self.0.borrow().packed.capacity() > 0 {
            let (items, mut boxed) = (&mut *self.0.borrow_mut(), Vec::new());
            boxed.try_reserve(items.packed.len()).map_err(too_large)?;
            boxed.extend(items.unpacked());
            (items.packed, items.boxed) = (Vec::new(), boxed);
        }
        Ok(())
    }

    pub(super) fn append(&self, item: Datum) -> Result<()> {
        if let Datum::Real(real) = item
            && let items = &mut *self.0.borrow_mut()
            && items.boxed.capacity() == 0
            && (items.packed.is_empty() || items.dtype == real.dtype)
        {
            items.dtype = real.dtype;
            let (len, packed) = (items.packed.len(), &mut items.packed);
            let more = if len == packed.capacity() && len < QUICK_GROWTH { 3 * len + 1 } else { 1 };
            return packed.try_reserve(more).map(|()| packed.push(real.packed())).map_err(too_large);
        }
        let mut items = self.items_mut()?;
        items.try_reserve(1).map(|()| items.push(item)).map_err(too_large)
    }
}

impl Real {
    #[inline(always)]
    fn packed(self) -> Packed {
        Packed { bits: self.bits, is_weak: self.is_weak }
    }
}

/// Each of these that gives `None` has changed nothing.
impl Items {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.packed.len() + self.boxed.len()
    }

    #[inline(always)]
    fn real_of(&self, Packed { bits, is_weak }: Packed) -> Real {
        Real { dtype: self.dtype, is_weak, bits }
    }

    fn unpacked(&self) -> impl Iterator<Item = Datum> {
        self.packed.iter().map(|&packed| Datum::Real(self.real_of(packed)))
    }

    #[inline(always)]
    pub fn real(&self, place: usize) -> Option<Real> {
        match self.packed.get(place) {
            Some(&packed) => Some(self.real_of(packed)),
            None if let Datum::Real(real) = self.boxed.get(place)? => Some(*real),
            None => None,
        }
    }

    #[inline(always)]
    pub fn replace(&mut self, place: usize, real: Real) -> Option<()> {
        match self.packed.get_mut(place) {
            Some(packed) => (self.dtype == real.dtype).then(|| *packed = real.packed()),
            None if let Datum::Real(item) = self.boxed.get_mut(place)? => {
                *item = real;
                Some(())
            }
            None => None,
        }
    }

    /// It takes only the room that there is.
    #[inline(always)]
    pub fn push(&mut self, real: Real) -> Option<()> {
        if self.packed.len() < self.packed.capacity() {
            return (self.dtype == real.dtype).then(|| self.packed.push(real.packed()));
        }
        // `push` would build the item elsewhere, a field at a time, and then wait to load that whole.
        self.boxed.spare_capacity_mut().first_mut()?.write(Datum::Real(real));
        // SAFETY: the next item has just been written.
        unsafe { self.boxed.set_len(self.boxed.len() + 1) };
        Some(())
    }

    /// The last item must be a real number, which owns nothing.
    #[inline(always)]
    pub fn forget_last(&mut self) {
        if self.packed.pop().is_none() {
            std::mem::forget(self.boxed.pop());
        }
    }
}
