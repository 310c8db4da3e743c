//! An operand's way through a nest.

use super::loops::LOOPS;
use super::plan::Base;
use crate::backend::Class;
use crate::lower::Role;
use crate::tensor::{DType, MAX_AXES};

/// Strides are in bytes, or for a counted operand in its values.
pub(super) struct Stream {
    pub role: Role,
    pub dtype: DType,
    pub base: Base,
    pub offset: isize,
    pub strides: [isize; LOOPS],
    /// The stride along each of the group's shared axes.
    pub shared: [isize; MAX_AXES],
    pub is_in_place: bool,
    /// If it comes from main memory and this nest is the one to prefetch it, the bytes in one tile of the group, or 0
    /// if the group has only one.
    pub prefetch: Option<usize>,
    pub may_bypass_cache: bool,
    pub class: Class,
    /// Whether the strip sees a copy of each tile, laid out as its class demands.
    pub is_staged: bool,
    /// Where its staging tile lies in the thread's scratch, or its partial result in each level.
    pub scratch: usize,
}

impl Stream {
    pub fn new(role: Role, dtype: DType, base: Base, offset: isize) -> Self {
        let (strides, shared) = Default::default();
        Stream {
            role,
            dtype,
            base,
            offset,
            strides,
            shared,
            is_in_place: false,
            prefetch: None,
            may_bypass_cache: false,
            class: Class::Fixed,
            is_staged: false,
            scratch: 0,
        }
    }

    /// The bytes of one element as the strip sees it.
    pub fn size(&self) -> usize {
        match self.role {
            Role::Position => 4,
            role if role.is_counted() => 8,
            _ => self.dtype.size(),
        }
    }

    pub fn steps_by_one(&self, axis: usize) -> bool {
        self.strides[axis] == self.dtype.size() as isize
    }

    /// Whether `outer` carries on where `inner` ends.
    pub fn continues(&self, inner: usize, extent: usize, outer: usize) -> bool {
        self.strides[inner].checked_mul(extent as isize) == Some(self.strides[outer])
    }
}
