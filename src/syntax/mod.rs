//! Text to a graph.
//!
//! The parser turns tokens into instructions for a stack machine, and the machine runs them against the builder.

mod advice;
mod annotations;
mod arrays;
mod assign;
mod budget;
mod builtins;
mod call;
mod containers;
mod entry;
mod expression;
mod flow;
mod foreign;
mod generators;
mod grids;
mod import;
mod iterable;
mod lexer;
mod libraries;
mod literal;
mod machine;
mod names;
mod native;
mod numbers;
mod op;
mod operators;
mod outside;
mod parser;
mod program;
mod read;
mod results;
mod series;
mod statement;
#[cfg(test)]
mod tests;

mod value;
mod views;

pub(crate) use self::entry::{
    Entry, ExpressionParam, Outline, Traced, Untraced, outline, parse, parse_expression, trace,
};
pub(crate) use self::op::{expand, required_params};
pub(crate) use self::read::{Data, Read, ReadId, Reader, SCOPE};
use crate::error::{Error, error};

const MAX_SOURCE: usize = 1 << 20;
const MAX_NESTING: usize = 200;
const MAX_PARAMS: usize = 1024;

fn too_deep() -> Error {
    error!(Limit, "the nesting is too deep; the limit is {MAX_NESTING}")
}
