//! The sizes that Rust has given a builder's parameters as formulas.

use super::op::expand;
use crate::base::error::{Result, error};
use crate::front::builder::{Arg, Builder, Dim};
use crate::ir::graph::Size;

/// Requires each such size to be what its text gives. A formula may use the sizes of later parameters, so this comes last.
pub(crate) fn hold_to_formulas(builder: &Builder) -> Result<()> {
    let (params, names) = {
        let graph = &builder.draft().graph;
        (graph.params.clone(), graph.size_names.clone())
    };
    for param in &params {
        for (size, text) in param.shape.iter().filter_map(|size| Some((size, &names[size.as_named()?]))) {
            if Dim::Named(text.clone()).is_formula() {
                let formula = evaluate(builder, text);
                builder.set_span(None);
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

fn evaluate(builder: &Builder, text: &str) -> Result<Size> {
    let mut words = Vec::from_iter(text.split(|letter: char| !letter.is_alphanumeric() && letter != '_'));
    words.sort_unstable();
    words.dedup();
    let (names, sizes): (Vec<_>, Vec<_>) =
        words.into_iter().filter_map(|word| Some((word, Arg::from(builder.named_size(word)?)))).unzip();
    let value = expand(&format!("def size({}): return ({text})", names.join(", ")), builder, &sizes, &[])?;
    value.as_expr().and_then(|value| builder.formula(value)).ok_or_else(|| error!(Type, "it must be an integer"))
}
