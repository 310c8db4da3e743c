//! Sizes and shapes that come as text from Rust or from C.

use super::op::expand;
use crate::base::error::{Result, error};
use crate::front::builder::{Arg, Builder, Dim, Expr};
use crate::ir::graph::Size;

/// Requires each parameter's size that is a formula to be what that gives. One may use the sizes of later parameters,
/// so this comes last.
pub(crate) fn hold_to_formulas(builder: &Builder) -> Result<()> {
    let (params, names) = {
        let graph = &builder.draft().graph;
        (graph.params.clone(), graph.size_names.clone())
    };
    for param in &params {
        for (size, text) in param.shape.iter().filter_map(|size| Some((size, &names[size.as_named()?]))) {
            if Dim::Named(text.clone()).is_formula() {
                let formula = size_formula(builder, text, |name| builder.named_size(name));
                let formula =
                    formula.map_err(|error| error.within(&format!("the size `{text}` of `{}`", param.name)))?;
                builder
                    .draft()
                    .agree(size, &formula, |_| format!("parameter `{}` must have the size {text}", param.name))?;
            }
        }
    }
    Ok(())
}

/// The expression `text`, with the values that `named` has for its words.
pub(crate) fn evaluate(builder: &Builder, text: &str, named: impl Fn(&str) -> Option<Expr>) -> Result<Arg> {
    let mut words = Vec::from_iter(text.split(|letter: char| !unicode_ident::is_xid_continue(letter)));
    words.sort_unstable();
    words.dedup();
    let (names, values): (Vec<_>, Vec<_>) =
        words.into_iter().filter_map(|word| Some((word, Arg::from(named(word)?)))).unzip();
    expand(&format!("def formula({}): return ({text})", names.join(", ")), builder, &values, &[])
}

/// The same as a size.
pub(crate) fn size_formula(builder: &Builder, text: &str, named: impl Fn(&str) -> Option<Expr>) -> Result<Size> {
    let value = evaluate(builder, text, named)?;
    value.as_expr().and_then(|value| builder.formula(value)).ok_or_else(|| error!(Type, "it must be an integer"))
}
