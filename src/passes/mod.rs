//! A graph to strips of lane code.

pub(crate) mod cut;
pub(crate) mod fuse;
pub(crate) mod loops;
pub(crate) mod lower;
pub(crate) mod simplify;
pub(crate) mod small;
pub(crate) mod sweep;
