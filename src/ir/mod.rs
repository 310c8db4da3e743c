//! The three forms of a program: a procedure runs graphs, whose elementwise ops are lane code.

pub(crate) mod graph;
pub(crate) mod lane;
pub(crate) mod procedure;
