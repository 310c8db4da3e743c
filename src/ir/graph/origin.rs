//! What the user has written for a node, so that it can be spoken of in their words.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::OpId;
use crate::base::error::Span;

/// It is no part of what a node computes, so all origins are equal.
#[derive(Clone, Debug, Default, Eq)]
pub(crate) struct Origin {
    /// The op that the user has applied, whatever that expands into, and a number for this one use of it.
    pub call: Option<(OpId, u32)>,
    /// For a parameter of a run, it is present if that is a view of the array which has the name.
    pub span: Option<Span>,
    /// The first variable that it has been assigned to.
    pub name: Option<Arc<str>>,
}

impl PartialEq for Origin {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Hash for Origin {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}
