//! The systems that are ported from CINN: packed values and registries.

pub(crate) mod registry;
pub(crate) mod value;
