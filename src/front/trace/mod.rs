//! Runs a text's instructions against the builder, and so makes a graph of it, or else a procedure.

mod advice;
mod annotations;
mod arrays;
mod assign;
mod budget;
mod builtins;
mod call;
mod containers;
mod defs;
mod dispatch;
mod entry;
mod flow;
mod foreign;
mod formulas;
mod gaps;
mod generators;
mod grids;
mod hosted;
mod import;
mod iterable;
mod libraries;
mod machine;
mod names;
mod native;
mod numbers;
mod op;
mod operators;
mod outside;
mod position;
mod prelude;
mod read;
mod relations;
mod results;
mod series;
mod sites;
mod sketches;
mod tables;
#[cfg(test)]
mod tests;
mod value;
mod views;

pub(crate) use self::entry::{
    Entry, ExpressionParam, Outline, Traced, Untraced, outline, parse, parse_expression, trace,
};
pub(crate) use self::formulas::{evaluate, hold_to_formulas, size_formula};
pub(crate) use self::op::{expand, required_params};
pub(crate) use self::read::{Data, Read, ReadId, Reader, Role, SCOPE};
