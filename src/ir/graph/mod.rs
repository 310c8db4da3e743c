//! The typed graph that both front ends give, with its symbolic sizes.
//!
//! A graph carries a snapshot of whatever it took from the registries, so the later stages never look anything up,
//! and a kernel survives any change to a registry.

mod complex;
mod control;
mod dot;
mod index;
mod node;
mod op;
mod order;
mod origin;
mod print;
mod size;
mod trim;
mod verify;

pub(crate) use control::Control;
pub(crate) use dot::Dot;
pub(crate) use index::{Affine, IndexMap};
pub(crate) use node::{Axes, Form, Graph, Monoid, Node, NodeId, Param, Requirement, Shape, with_monoid};
pub use op::OpPatternKind;
pub(crate) use op::{Accepts, Function, HostCall, Leeway, OpId, OpInfo, Reference, Variable};
pub(crate) use order::Orders;
pub(crate) use origin::Origin;
pub(crate) use size::{Operation, Size, fold_sizes, invalid_size};
pub(crate) use trim::retain;
