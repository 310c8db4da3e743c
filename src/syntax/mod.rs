//! Text to a graph.
//!
//! The parser turns tokens into instructions for a stack machine, and the machine runs them against the builder.

mod advice;
mod arrays;
mod assign;
mod budget;
mod builtins;
mod call;
mod containers;
mod expression;
mod flow;
mod foreign;
mod generators;
mod grids;
mod hints;
mod import;
mod iterable;
mod kernel;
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
mod rolled;
mod series;
mod statement;
#[cfg(test)]
mod tests;
mod untyped;
mod value;
mod views;

use self::hints::with_hints;
use self::machine::Machine;
pub(crate) use self::native::Composite;
pub(crate) use self::op::{expand, required_params};
use self::parser::Parser;
pub(crate) use self::read::{Data, Read, ReadId, Reader, SCOPE};
pub(crate) use self::untyped::{Entry, Outline, Traced, Untraced, outline, trace};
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
        let (name, program) = (parser.kernel().name.clone(), parser.into_program());
        with_hints(0, |hints| {
            Machine::new(&program, Builder::with_registries(&name, registries), hints).kernel(&signature)
        })
    })
}

/// The graph of one expression over `params`, or of a tuple of them.
pub(crate) fn parse_expression(text: &str, params: &[ExpressionParam<'_>], registries: &Registries) -> Result<Graph> {
    with_source(text, || {
        let mut parser = Parser::new(text)?;
        let routine = parser.bare_expression()?;
        let program = parser.into_program();
        let mut machine = Machine::new(&program, Builder::with_registries("eval", registries), Default::default());
        machine.is_expression = true;
        for ExpressionParam { name, dtype, shape, weak } in params {
            let builder = &mut machine.builder;
            let param = if *weak { builder.declare_weak(name, *dtype) } else { builder.declare(name, *dtype, shape) };
            let value = machine.adopt(param?.into());
            machine.globals.insert(name, value);
        }
        let whole = Span { start: 0, end: text.len() as u32 };
        let outputs = machine.evaluate(routine).and_then(|result| machine.outputs(result));
        if machine.arrays.written > 0 {
            return Err(error!(Type, "a bare expression cannot assign to an array; write a `def`").at(whole));
        }
        outputs.and_then(|outputs| machine.builder.finish(&outputs)).map_err(|error| error.at(whole))
    })
}

fn with_source(source: &str, build: impl FnOnce() -> Result<Graph>) -> Result<Graph> {
    let sources = [Source::unnamed(source)];
    let mut graph = build().map_err(|error| error.in_source(&sources))?;
    graph.source = Some(sources.into());
    Ok(graph)
}
