//! Writes docs/ops.md from the registry.

use std::path::Path;

use crate::cinn::registry::{OpRegistry, Operator};
use crate::front::builder::Rule;

const BLESS: &str = "CINN_BLESS";
const INTRODUCTION: &str = "\
# Ops

<!-- Generated from the op registry by src/front/library/manual.rs. -->

The built-in ops, by the pattern kind that decides how they fuse. Each means what NumPy's function of that name means,
with the [defined edges](language.md#defined-edges) and the [accuracy](accuracy.md) of the language.
`cinn-jit ops` prints this list.

The parameters have NumPy's names; a description calls `x1` and `x2` a and b. Those in brackets are optional, and so
are those after `*`, which are given by keyword. An op marked † may call the host for some lanes: `power` for an
integer exponent past 63, and the others only on a CPU without FMA. All other elementwise ops are vector code throughout.
";

fn row(op: &Operator) -> String {
    let signature = match op.attr::<Rule>(Rule::ATTRIBUTE) {
        Some(Rule::Text { signature, .. }) => signature.to_string(),
        rule => rule.and_then(Rule::signature).expect("a built-in op has a signature").show(),
    };
    let mark = if op.may_call_host() { " †" } else { "" };
    let description = op.description().replace('|', "\\|").replace('*', "\\*");
    let aliases = Vec::from_iter(op.aliases().map(|alias| format!("`{alias}`"))).join(", ");
    format!("| `{}({signature})`{mark} | {description} | {aliases} |\n", op.name())
}

fn manual() -> String {
    let mut ops = OpRegistry::with_builtins().list();
    ops.sort_by_key(|op| (op.pattern(), op.name().to_owned()));
    let sections = ops.chunk_by(|a, b| a.pattern() == b.pattern()).map(|ops| {
        let kind = ops[0].pattern().expect("a built-in op has a kind");
        let rows = String::from_iter(ops.iter().map(|op| row(op)));
        format!("\n## {kind}\n\n| op | gives | other names |\n|---|---|---|\n{rows}")
    });
    INTRODUCTION.to_owned() + &String::from_iter(sections)
}

#[test]
fn the_page_is_current() -> std::io::Result<()> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/ops.md");
    if std::env::var_os(BLESS).is_some() {
        std::fs::write(&path, manual())?;
    }
    assert!(
        std::fs::read_to_string(&path)? == manual(),
        "docs/ops.md is stale; run `{BLESS}=1 cargo test --lib manual`"
    );
    Ok(())
}
