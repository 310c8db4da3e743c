//! What a straight graph is compiled to.

use crate::ir::graph::Graph;
use crate::passes::fuse::Fusion;
use crate::runtime::Executable;

/// The graph after simplifying, with its groups and its code.
pub(super) struct Fused {
    pub graph: Box<Graph>,
    pub fusion: Fusion,
    /// `None` for the interpreter.
    pub executable: Option<Box<Executable>>,
}
