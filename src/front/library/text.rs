//! Ops whose body is a def: the user's, and the library's.

use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::base::source::Source;
use crate::base::threads::with_room;
use crate::cinn::registry::{OpRegistry, Operator};
use crate::front::builder::{Arg, Call, Rule};
use crate::front::trace;
use crate::ir::graph::OpPatternKind;

impl Operator {
    /// Defines the op as the last `def` of `source`, which needs no types, and may have defaults and keywords. It fuses
    /// as the ops that it uses do. A mistake in the syntax is reported here, and any other when a kernel uses the op.
    ///
    /// ```
    /// use cinn_jit::{OpPatternKind, OpRegistry, Operator, eval};
    ///
    /// let leaky = Operator::new("leaky").set_def("def leaky(x, slope=0.01): return where(x > 0, x, x * slope)")?;
    /// OpRegistry::global().register(leaky.set_pattern(OpPatternKind::ElementWise))?;
    /// assert_eq!(eval!("leaky(x, slope=0.5)", x = &[-2f32, 3.0])?.as_slice::<f32>()?, [-1.0, 3.0]);
    /// # Ok::<(), cinn_jit::Error>(())
    /// ```
    pub fn set_def(self, source: &str) -> Result<Self> {
        let source = [Source::unnamed(source)];
        let inputs = with_room(|| trace::required_params(source[0].text()).map_err(|error| error.in_source(&source)))?;
        let apply = move |call: &Call<'_>| {
            call.set_body_is_text(true);
            expand(call, source[0].text()).map_err(|error| {
                let line = error.span().and_then(|span| span.line_in(&source));
                let line = line.map_or(String::new(), |line| format!(", line {line}"));
                error.within(&format!("`{}`{line}", call.name()))
            })
        };
        Ok(self.set_num_inputs(inputs).set_attr(Rule::ATTRIBUTE, Rule::Custom { needs: None, apply: Arc::new(apply) }))
    }
}

fn expand(call: &Call<'_>, text: &str) -> Result<Arg> {
    trace::expand(text, call.builder, call.args, call.keywords)
}

/// The ops of one of the library's files, of which nothing is parsed yet.
///
/// Blocks are two blank lines apart. Each is a def whose docstring is `Kind: description`, or has lines `alias = name`.
/// A def whose name starts with an underscore is a step of others, and needs no docstring.
pub(super) fn operators(file: &'static str) -> impl Iterator<Item = Operator> {
    let blocks = || file.split("\n\n\n");
    let aliases = blocks().filter(|block| !block.contains("def ")).flat_map(str::lines);
    let aliases = Vec::from_iter(aliases.filter_map(|line| line.split_once(" = ")));
    blocks().filter_map(move |text| {
        let (name, rest) = text.split_once("def ")?.1.split_once('(')?;
        let (signature, body) = rest.split_once("):\n")?;
        let docstring = body.split("\"\"\"").nth(1).and_then(|docstring| docstring.split_once(": "));
        let (kind, description) = docstring.unwrap_or_default();
        let needs = OpPatternKind::named(kind).unwrap_or(OpPatternKind::Broadcast);
        let inputs = signature.split(", ").take_while(|param| !param.contains(['=', '*'])).count();
        let apply = move |call: &Call<'_>| expand(call, text).map_err(|error| from_library(error, call.name()));
        // Python's names have no dots, so `linalg.norm` is defined as `linalg__norm`.
        let operator =
            Operator::built_in(if name.contains("__") { name.replace("__", ".").into() } else { name.into() });
        let operator = operator.describe(description).set_num_inputs(inputs).set_pattern(needs);
        let own = aliases.iter().filter(|(_, target)| *target == name);
        let operator = own.fold(operator, |operator, (alias, _)| operator.add_alias(*alias));
        Some(operator.set_attr(Rule::ATTRIBUTE, Rule::Text { needs, signature, apply: Arc::new(apply) }))
    })
}

/// The user has never seen the library's text, so the error names only the op that they called.
fn from_library(error: Error, name: &str) -> Error {
    let message = error.message();
    let inner = message.strip_prefix("in `").and_then(|rest| Some(rest.split_once("`: ")?.1)).unwrap_or(message);
    let reworded = match inner.strip_prefix('`').and_then(|rest| rest.split_once("` ")) {
        _ if name.starts_with('_') => inner.into(),
        Some((op, rest)) if op.starts_with('_') || OpRegistry::global().find(op).is_some() => {
            format!("`{name}` {rest}")
        }
        _ => format!("in `{name}`: {inner}"),
    };
    error.reworded(reworded)
}
