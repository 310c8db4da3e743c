//! A def as the body of an op.

use super::machine::Machine;
use super::parser::Parser;
use super::value::Value;
use crate::builder::{Arg, Builder};
use crate::error::Result;

/// The parameters that the last def of `source` needs, and whether its text is in the language.
pub(crate) fn required_params(source: &str) -> Result<usize> {
    let mut parser = Parser::new(source)?;
    parser.file()?;
    let def = &parser.program.defs[parser.program.defs.len() - 1];
    Ok(def.params[..def.positional].iter().filter(|param| !param.has_default).count())
}

/// Calls the last def of `source`. It sees none of the kernel's names, and its errors point into `source`.
pub(crate) fn expand(source: &str, builder: &Builder, args: &[Arg], keywords: &[(&str, Arg)]) -> Result<Arg> {
    let mut parser = Parser::new(source)?;
    parser.file()?;
    let program = parser.into_program();
    let mut machine = Machine::new(&program, builder.clone());
    machine.is_op = true;
    let closure = machine.run_top_level()?;
    machine.stack.extend(args.iter().cloned().map(Value::Data));
    machine.keywords.extend(keywords.iter().map(|(name, arg)| (*name, Value::Data(arg.clone()))));
    let locals = machine.bind(&closure, 0, 0)?;
    machine.inline(closure, locals)?.into_arg()
}
