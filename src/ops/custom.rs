//! A user's op: an expansion into other ops, or a function of the symbol registry.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::Rule;
use crate::builder::{Arg, Call, Expr, Var};
use crate::error::{Error, ErrorKind, Result, bail, error};
use crate::graph::{Form, Function, OpPatternKind};
use crate::registry::Operator;
use crate::value::{CinnValue, CinnValuePack};

impl Operator {
    /// Defines the op in terms of others, so that it fuses as they do.
    ///
    /// `expand` runs while a kernel is built. It gets the op's `num_inputs` arguments: each tensor or number as an
    /// [`Expr`], a dtype or a string as a string, and a tuple as a pack. It gives one `Expr`, or several for a tuple.
    ///
    /// ```
    /// use cinn_jit::{CinnValuePack, Expr, OpPatternKind, OpRegistry, Operator};
    ///
    /// let mish = Operator::new("mish").set_pattern(OpPatternKind::ElementWise).set_expansion(|args| {
    ///     let x: Expr = args.get(0)?.get()?;
    ///     CinnValuePack::make([&x * x.apply("softplus").apply("tanh")])
    /// });
    /// OpRegistry::with_builtins().register(mish)?;
    /// # Ok::<(), cinn_jit::Error>(())
    /// ```
    #[must_use]
    pub fn set_expansion(
        self,
        expand: impl Fn(&CinnValuePack) -> Result<CinnValuePack> + Send + Sync + 'static,
    ) -> Self {
        let apply = move |call: &Call<'_>| {
            check_count(call, call.num_inputs())?;
            let args = CinnValuePack::make(call.args.iter().map(|arg| pack(call, arg)).collect::<Result<Vec<_>>>()?)?;
            let results = catch_unwind(AssertUnwindSafe(|| expand(&args))).map_err(|panic| {
                Error::from_panic(ErrorKind::Host, &format!("the expansion of `{}`", call.name()), &*panic)
            })??;
            let results = results.to_vec().iter().map(|result| unpack(call, result)).collect::<Result<Vec<_>>>()?;
            match &results[..] {
                [] => bail!(Type, "the expansion of `{}` gave no result", call.name()),
                [result] => Ok(result.into()),
                _ => Ok(results.into()),
            }
        };
        self.set_attr(Rule::ATTRIBUTE, Rule::Custom { needs: None, apply: Arc::new(apply) })
    }

    /// Defines the op as a pure function of the symbol registry, which is called for each element. The arguments
    /// broadcast, and are cast to its dtypes.
    #[must_use]
    pub fn set_symbol(self, symbol: &str) -> Self {
        let symbol = symbol.to_owned();
        let apply = Arc::new(move |call: &Call<'_>| call_function(call, &symbol).map(Arg::from));
        self.set_attr(Rule::ATTRIBUTE, Rule::Custom { needs: Some(OpPatternKind::ElementWise), apply })
    }
}

fn check_count(call: &Call<'_>, count: usize) -> Result<()> {
    if let Some((keyword, _)) = call.keywords.first() {
        bail!(Type, "`{}` takes its arguments by position, and has no `{keyword}`", call.name());
    }
    if call.args.len() != count {
        bail!(Type, "`{}` is registered with {count} input(s), but got {}", call.name(), call.args.len());
    }
    Ok(())
}

fn pack(call: &Call<'_>, arg: &Arg) -> Result<CinnValue> {
    let item = |item: &Arg| match item {
        // Through its builder, an expansion can use even a bare number in any op.
        Arg::Expr(_) => Ok(call.builder.wrap(call.value(item)?.value).into()),
        Arg::DType(dtype) => Ok(dtype.to_string().into()),
        Arg::Str(text) => Ok(text.to_string().into()),
        _ => Err(call.needs("values, dtypes, strings or flat tuples of them", item)),
    };
    match arg {
        Arg::Tuple(items) => {
            Ok(CinnValuePack::make(items.iter().map(item).collect::<Result<Vec<CinnValue>>>()?)?.into())
        }
        _ => item(arg),
    }
}

fn unpack(call: &Call<'_>, result: &CinnValue) -> Result<Expr> {
    let value = result.get::<Expr>().or_else(|_| result.get::<Var>().map(Expr::from));
    let value = value.map_err(|_| error!(Type, "the expansion of `{}` gave a {}", call.name(), result.type_code()))?;
    call.builder.admit(&value)?;
    Ok(call.builder.wrap(value.value))
}

fn call_function(call: &Call<'_>, name: &str) -> Result<Expr> {
    let symbol = call.builder.registries().symbols.lookup(name);
    let Some(function) = symbol.as_ref().and_then(|symbol| symbol.function()) else {
        bail!(Name, "`{}` needs the function `{name}`, which is not registered with a signature", call.name());
    };
    check_count(call, function.params.len())?;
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
