//! An address that threads share.

/// The plan keeps the threads' accesses apart.
#[derive(Clone, Copy, Default, Debug, PartialEq, Eq)]
pub(crate) struct Address(pub *mut u8);

impl Address {
    pub const NULL: Address = Address(std::ptr::null_mut());
}

// SAFETY: an address is only a number; whoever goes through it answers for the access.
unsafe impl Send for Address {}
// SAFETY: as above.
unsafe impl Sync for Address {}
