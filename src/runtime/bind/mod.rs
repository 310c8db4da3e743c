//! Binds a call's arguments: checks them against the signature and each other, and finds the named sizes.

mod binding;
mod overlap;
mod signature;

pub(super) use binding::{Binding, Change};
pub(crate) use overlap::{check_disjoint, check_updates, may_overlap};
pub(crate) use signature::{bind_inputs, check_output, check_outputs, ordered, output_shapes};
