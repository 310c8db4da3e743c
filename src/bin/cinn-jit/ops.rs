//! `ops`.

use std::io::Write;

use cinn_jit::{OpRegistry, Operator};
use clap::Args;
use serde_json::{Value, json};

use crate::Result;
use crate::terminal::{Align::Left, table};

#[derive(Args)]
#[command(after_help = "Examples:\n  cinn-jit ops | grep Reduction\n  cinn-jit ops --json")]
pub struct Ops {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Ops {
    pub fn execute(self, out: &mut impl Write) -> Result<()> {
        let mut ops = OpRegistry::global().list();
        ops.sort_by_key(|op| (op.pattern(), op.name().to_owned()));
        if self.json {
            let entries = ops.iter().map(|op| {
                let aliases = Value::from_iter(op.aliases());
                json!({"name": op.name(), "kind": kind(op), "aliases": aliases, "description": op.description()})
            });
            return Ok(writeln!(out, "{:#}", Value::from_iter(entries))?);
        }
        let rows = Vec::from_iter(ops.iter().map(|op| [op.name().into(), kind(op), described(op)]));
        Ok(table(out, [("op", Left), ("kind", Left), ("description", Left)], &rows)?)
    }
}

fn kind(op: &Operator) -> String {
    op.pattern().map(|kind| kind.to_string()).unwrap_or_default()
}

fn described(op: &Operator) -> String {
    let slow_path = if op.may_call_host() { "; may call the host for each element" } else { "" };
    match Vec::from_iter(op.aliases()).join(", ").as_str() {
        "" => format!("{}{slow_path}", op.description()),
        aliases => format!("{} (also {aliases}){slow_path}", op.description()),
    }
}
