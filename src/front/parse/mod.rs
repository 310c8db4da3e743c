//! Text to instructions for a stack machine.

mod annotation;
mod exceptions;
mod expression;
mod import;
mod lexer;
mod literal;
mod parser;
pub(super) mod program;
mod statement;
mod strings;

pub(super) use self::parser::Parser;
pub(super) use self::statement::not_used;
use crate::base::error::{Error, error};

pub(super) const MAX_SOURCE: usize = 1 << 20;
pub(super) const MAX_NESTING: usize = 200;
const MAX_PARAMS: usize = 1024;

pub(super) fn too_deep() -> Error {
    error!(Limit, "the nesting is too deep; the limit is {MAX_NESTING}")
}
