//! Turns a program, and the sizes and strides of a call, into a plan; and proves that the plan is sound.
//!
//! Planning is a function of its [`Request`] alone: it sees no address, and compiles nothing.

#![forbid(unsafe_code)]

mod access;
mod blocks;
mod cells;
mod check;
mod coverage;
mod group;
mod loops;
mod model;
mod nest;
mod occasion;
mod planner;
mod print;
mod product;
#[cfg(test)]
mod tests;
mod tiles;
mod tiling;
mod unroll;

pub(super) use check::{CheckedPlan, Checker};
pub(super) use model::{
    Aliasing, Argument, Base, Cursor, Known, LOOPS, Located, Nest, Origin, Part, Plan, PlannedGroup, PlannedProduct,
    PlannedTask, ROW, RUN, StagedShape,
};
pub(super) use occasion::{Occasion, Variables};
pub(super) use planner::{Drafts, Request, plan};
pub(crate) use print::Legend;

pub(super) use crate::base::threads::WORK_PER_THREAD;
