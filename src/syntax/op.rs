//! A def as the body of an op.

use super::hints::with_hints;
use super::machine::Machine;
use super::parser::Parser;
use crate::builder::{Arg, Builder};
use crate::error::Result;

/// The parameters that the last def of `source` needs, and whether its text is in the language.
pub(crate) fn required_params(source: &str) -> Result<usize> {
    let mut parser = Parser::new(source)?;
    parser.file()?;
    let def = parser.kernel();
    Ok(def.params[..def.positional].iter().filter(|param| !param.has_default).count())
}

/// Calls the last def of `source`. It sees none of the kernel's names, and its errors point into `source`.
pub(crate) fn expand(source: &str, builder: &Builder, args: &[Arg], keywords: &[(&str, Arg)]) -> Result<Arg> {
    let mut parser = Parser::new(source)?;
    parser.file()?;
    let program = parser.into_program();
    with_hints(0, |hints| {
        let mut machine = Machine::new(&program, builder.clone(), hints);
        machine.is_op = true;
        let closure = machine.run_top_level()?;
        machine.stack = args.iter().map(|arg| machine.adopt(arg.clone())).collect();
        machine.keywords = keywords.iter().map(|(name, arg)| (*name, machine.adopt(arg.clone()))).collect();
        let locals = machine.bind(&closure, 0, 0)?;
        machine.inline(closure, locals).and_then(|result| machine.argument(&result))
    })
}
