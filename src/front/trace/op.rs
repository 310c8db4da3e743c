//! A def as the body of an op.

use super::machine::Machine;
use super::native::Mode;
use super::results::Results;
use super::sites::Sites;
use super::value::Value;
use crate::base::error::Result;
use crate::base::objects::Returned;
use crate::front::builder::{Arg, Builder, Dim, Expr};
use crate::front::parse::Parser;
use crate::ir::graph::{Graph, Size};

/// How many arguments the last def of `source` needs. It fails unless that text is in the language.
pub(crate) fn required_params(source: &str) -> Result<usize> {
    let mut parser = Parser::new(source)?;
    parser.file()?;
    let def = parser.kernel();
    Ok(def.params[..def.positional].iter().filter(|param| !param.has_default).count())
}

/// Calls the last def of `source`. It sees none of the kernel's names, and its errors point into `source`.
///
/// Its nodes join the caller's graph, unless it needs a procedure, which that graph then calls.
pub(crate) fn expand(source: &str, builder: &Builder, args: &[Arg], keywords: &[(&str, Arg)]) -> Result<Arg> {
    let mut parser = Parser::new(source)?;
    parser.file()?;
    parser.refuse_annotated_sizes()?;
    let program = parser.into_program();
    let mut machine = Machine::new(&program, builder.clone(), Mode::Graph);
    // An op's list of a length that is not a constant is worth a kernel for that length.
    (machine.is_op, machine.sites) = (true, Sites::closed());
    let outcome = machine.run_top_level().and_then(|closure| {
        machine.stack = args.iter().map(|arg| machine.adopt(arg.clone())).collect();
        machine.keywords = keywords.iter().map(|(name, arg)| (*name, machine.adopt(arg.clone()))).collect();
        let locals = machine.bind(&closure, 0, 0)?;
        machine.inline(closure, locals).and_then(|result| machine.argument(&result))
    });
    if machine.mode != Mode::Outgrown {
        return outcome;
    }
    let (signature, returned, passed) = Sites::default().settle(|sites| {
        let name = program.last_def.map_or("", |def| &program.defs[def].name);
        let mut machine = Machine::new(&program, Builder::with_registries(name, builder.registries()), Mode::Procedure);
        machine.with_sites(sites, |machine| machine.as_procedure(builder, args, keywords))
    })?;
    Ok(arranged(&returned, &builder.call_procedure(signature, &passed)?))
}

fn arranged(returned: &Returned, results: &[Expr]) -> Arg {
    match returned {
        Returned::Output(place) => (&results[*place]).into(),
        Returned::Tuple(items) | Returned::List(items) => {
            Arg::Tuple(items.iter().map(|item| arranged(item, results)).collect())
        }
        _ => Arg::None,
    }
}

impl<'p> Machine<'p> {
    /// The signature of an op's procedure, its results, and the caller's values that it takes.
    fn as_procedure(
        &mut self,
        caller: &Builder,
        args: &[Arg],
        keywords: &[(&'p str, Arg)],
    ) -> Result<(Graph, Returned, Vec<Expr>)> {
        self.is_op = true;
        let (closure, mut passed) = (self.run_top_level()?, Vec::new());
        self.stack = args.iter().map(|arg| self.passed(caller, arg, &mut passed)).collect::<Result<_>>()?;
        for (name, arg) in keywords {
            let value = self.passed(caller, arg, &mut passed)?;
            self.keywords.push((name, value));
        }
        let locals = self.bind(&closure, 0, 0)?;
        self.run_entry(closure, locals, (None, Results::Nested))
            .map(|(signature, returned)| (signature, returned, passed))
    }

    /// An argument as the procedure sees it. Each value in it that is no constant is added to `passed`.
    fn passed(&mut self, caller: &Builder, arg: &Arg, passed: &mut Vec<Expr>) -> Result<Value<'p>> {
        let x = match arg {
            Arg::Expr(x) => x,
            Arg::Tuple(items) => {
                return items
                    .iter()
                    .map(|item| self.passed(caller, item, passed))
                    .collect::<Result<_>>()
                    .map(Value::Tuple);
            }
            Arg::Slice(parts) => {
                let [start, stop, step] = parts
                    .each_ref()
                    .map(|part| self.passed(caller, part, passed).and_then(|part| self.argument(&part)));
                return Ok(Value::Data(Arg::slice(start?, stop?, step?)));
            }
            _ => return Ok(Value::Data(arg.clone())),
        };
        if let Some(constant) = self.builder.constant_like(x) {
            return Ok(constant.into());
        }
        let dim = |size: &Size| match size.as_const() {
            Some(size) => Dim::Fixed(size as usize),
            None => Dim::Named(size.show(&caller.draft().graph.size_names)),
        };
        let name = format!("argument{}", passed.len());
        let param = self.signature.declare(&name, x.element(), &Vec::from_iter(x.sizes().iter().map(dim)))?;
        passed.push(caller.strong(x)?);
        Ok(self.adopt_param(param.weakened(x.is_weak()), &name, x.rank() > 0))
    }
}
