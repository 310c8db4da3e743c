//! A function of the symbol registry, as an op.

use std::sync::Arc;

use super::{Arg, Call, Expr, Rule};
use crate::base::error::{Result, bail};
use crate::cinn::registry::Operator;
use crate::ir::graph::{Form, Function, OpPatternKind};

impl Operator {
    /// Defines the op as a pure function of the symbol registry, which is called for each element. The arguments
    /// broadcast, and are cast to its dtypes.
    #[must_use]
    pub fn set_symbol(self, symbol: &str) -> Self {
        let symbol = symbol.to_owned();
        let apply = Arc::new(move |call: &Call<'_>| call_function(call, &symbol).map(Arg::from));
        self.set_attr(Rule::ATTRIBUTE, Rule::Custom { needs: Some(OpPatternKind::ElementWise), apply })
    }
}

fn call_function(call: &Call<'_>, name: &str) -> Result<Expr> {
    let symbol = call.builder.registries().symbols.lookup(name);
    let Some(function) = symbol.as_ref().and_then(|symbol| symbol.function()) else {
        bail!(Name, "`{}` needs the function `{name}`, which is not registered with a signature", call.name());
    };
    call.check_count(function.params.len())?;
    let input = |(arg, dtype): (&Arg, _)| call.builder.cast(&call.value(arg)?, dtype);
    let inputs = call.args.iter().zip(function.params.iter().copied()).map(input).collect::<Result<Vec<_>>>()?;
    // Generated code imports by name, and so do the runtime, the built-in ops and Cranelift. The prefix keeps a
    // user's `cinn_matmul` or `floorf` apart from theirs.
    let imported = Function { name: format!("user.{name}").into(), ..function.clone() };
    let mut draft = call.builder.draft();
    let functions = &mut draft.graph.functions;
    let place = functions.iter().position(|known| known.name == imported.name).unwrap_or_else(|| {
        functions.push(imported);
        functions.len() - 1
    });
    if functions[place].address != function.address {
        bail!(Name, "the function `{name}` was replaced while this kernel was being built");
    }
    drop(draft);
    call.elementwise(Form::Call(place), &inputs, function.result)
}
