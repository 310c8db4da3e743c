//! Text to a graph.
//!
//! The parser turns tokens into instructions for a stack machine, and the machine runs them against the builder.

mod advice;
mod budget;
mod builtins;
mod call;
mod expression;
mod import;
mod kernel;
mod lexer;
mod literal;
mod machine;
mod names;
mod op;
mod outside;
mod parser;
mod program;
mod read;
#[cfg(test)]
mod tests;
mod untyped;
mod value;

use self::machine::Machine;
pub(crate) use self::op::{expand, required_params};
use self::parser::Parser;
pub(crate) use self::read::{Data, Read, ReadId, Reader, SCOPE};
pub(crate) use self::untyped::{Entry, Outline, Traced, outline, trace};
use crate::builder::{Builder, Dim, Registries};
use crate::error::{Error, Result, Span, error};
use crate::graph::Graph;
use crate::source::Source;
use crate::tensor::DType;

const MAX_SOURCE: usize = 1 << 20;
const MAX_NESTING: usize = 200;
const MAX_PARAMS: usize = 1024;

fn too_deep() -> Error {
    error!(Limit, "the nesting is too deep; the limit is {MAX_NESTING}")
}

/// A name that a bare expression may use, and the argument that it stands for.
pub(crate) struct ExpressionParam<'a> {
    pub name: &'a str,
    pub dtype: DType,
    /// Empty for a scalar.
    pub shape: Vec<Dim>,
    /// Whether this scalar promotes as a Python number does.
    pub weak: bool,
}

/// The graph of the last def in `source`.
pub(crate) fn parse(source: &str, registries: &Registries) -> Result<Graph> {
    with_source(source, || {
        let mut parser = Parser::new(source)?;
        parser.file()?;
        let signature = parser.signature()?;
        let program = parser.into_program();
        let builder = Builder::with_registries(&program.defs[program.defs.len() - 1].name, registries);
        Machine::new(&program, builder).kernel(&signature)
    })
}

/// The graph of one expression over `params`, or of a tuple of them.
pub(crate) fn parse_expression(text: &str, params: &[ExpressionParam<'_>], registries: &Registries) -> Result<Graph> {
    with_source(text, || {
        let mut parser = Parser::new(text)?;
        let routine = parser.bare_expression()?;
        let program = parser.into_program();
        let mut machine = Machine::new(&program, Builder::with_registries("eval", registries));
        for ExpressionParam { name, dtype, shape, weak } in params {
            let builder = &mut machine.builder;
            let param = if *weak { builder.declare_weak(name, *dtype) } else { builder.declare(name, *dtype, shape) };
            machine.globals.insert(name, param?.into());
        }
        let whole = Span { start: 0, end: text.len() as u32 };
        let outputs = machine.evaluate(&routine).and_then(|result| machine.outputs(result));
        outputs.and_then(|outputs| machine.builder.finish(&outputs)).map_err(|error| error.at(whole))
    })
}

fn with_source(source: &str, build: impl FnOnce() -> Result<Graph>) -> Result<Graph> {
    let sources = [Source::unnamed(source)];
    let mut graph = build().map_err(|error| error.in_source(&sources))?;
    graph.source = Some(sources.into());
    Ok(graph)
}
