//! A user's op as an expansion into other ops.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::base::error::{Error, ErrorKind, Result, bail, error};
use crate::cinn::registry::{Attributes, Operator};
use crate::cinn::value::{CinnValue, CinnValuePack};
use crate::front::builder::{Arg, Call, Expr, Rule, Var};

impl Operator {
    /// Defines the op in terms of others, so that it fuses as they do.
    ///
    /// `formula` runs while a kernel is built. It gets the op's `num_inputs` tensors or numbers, and gives an [`Expr`] or a
    /// `Result` of one.
    ///
    /// ```
    /// use cinn_jit::{OpPatternKind, OpRegistry, Operator};
    ///
    /// let mish = Operator::new("mish").set_formula(|x| &x[0] * x[0].apply("softplus").apply("tanh"));
    /// OpRegistry::with_builtins().register(mish.set_pattern(OpPatternKind::ElementWise))?;
    /// # Ok::<(), cinn_jit::Error>(())
    /// ```
    #[must_use]
    pub fn set_formula<R: Into<Expr>>(self, formula: impl Fn(&[Expr]) -> R + Send + Sync + 'static) -> Self {
        self.set_expansion(move |args| {
            let operand = |arg: &CinnValue| {
                arg.get()
                    .map_err(|_| error!(Type, "this op takes only tensors and numbers, but got {}", arg.type_code()))
            };
            CinnValuePack::make([formula(&args.to_vec().iter().map(operand).collect::<Result<Vec<_>>>()?).into()])
        })
    }

    /// Like [`Operator::set_formula`], in CINN's packed values, for an op with other arguments or several results.
    ///
    /// `expand` gets each tensor or number as an [`Expr`], a dtype or a string as a string, and a tuple as a pack.
    ///
    /// ```
    /// use cinn_jit::{CinnValuePack, Expr, Operator};
    ///
    /// let sincos = Operator::new("sincos").set_expansion(|args| {
    ///     let x: Expr = args.get(0)?.get()?;
    ///     CinnValuePack::make([x.apply("sin"), x.apply("cos")])
    /// });
    /// ```
    #[must_use]
    pub fn set_expansion(
        self,
        expand: impl Fn(&CinnValuePack) -> Result<CinnValuePack> + Send + Sync + 'static,
    ) -> Self {
        self.set_expansion_with(&[], move |args, _| expand(args))
    }

    /// Like [`Operator::set_expansion`], for an op that also takes these keywords. Each that is given, and is not
    /// `None`, arrives as an argument would.
    ///
    /// ```
    /// use cinn_jit::{CinnValuePack, Expr, Operator};
    ///
    /// let leaky = Operator::new("leaky").set_expansion_with(&["slope"], |args, keywords| {
    ///     let (x, slope): (Expr, Expr) = (args.get(0)?.get()?, keywords.get("slope").unwrap_or(0.01.into()));
    ///     CinnValuePack::make([x.gt(0).select(&x, &x * slope)])
    /// });
    /// ```
    #[must_use]
    pub fn set_expansion_with(
        self,
        keywords: &[&str],
        expand: impl Fn(&CinnValuePack, &Attributes) -> Result<CinnValuePack> + Send + Sync + 'static,
    ) -> Self {
        let names = Vec::from_iter(keywords.iter().map(|name| name.to_string()));
        let apply = move |call: &Call<'_>| {
            call.set_body_is_text(false);
            let keywords = named(call, &names)?;
            let args = CinnValuePack::make(call.args.iter().map(|arg| pack(call, arg)).collect::<Result<Vec<_>>>()?)?;
            let results = catch_unwind(AssertUnwindSafe(|| expand(&args, &keywords))).map_err(|panic| {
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
}

/// Checks the count of the arguments, and gives those by keyword.
fn named(call: &Call<'_>, names: &[String]) -> Result<Attributes> {
    if names.is_empty() {
        return call.check_count(call.num_inputs()).map(|()| Attributes::default());
    }
    call.without_keywords().check_count(call.num_inputs())?;
    for (place, (name, _)) in call.keywords.iter().enumerate() {
        if !names.iter().any(|known| known == name) {
            bail!(Type, "`{}` has no keyword `{name}`; it takes ({})", call.name(), names.join(", "));
        }
        call.check_keyword_is_new(place)?;
    }
    let given = call.keywords.iter().filter(|(_, arg)| !matches!(arg, Arg::None));
    given.map(|(name, arg)| Ok((*name, pack(call, arg)?))).collect()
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
