//! What a straight graph is compiled to.

use super::{Explanation, Stage, explain};
use crate::base::arguments::Input;
use crate::base::error::Result;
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

impl Fused {
    pub fn explain(&self) -> Explanation {
        Explanation::new(&self.graph, &self.fusion)
    }

    pub fn emit(&self, stage: Stage, inputs: Option<&[Input<'_>]>) -> Result<String> {
        explain::emit(stage, &self.graph, &self.fusion, self.executable.as_deref(), inputs)
    }
}
