//! The engine beside Arrow's own compute kernels, on one thread: `cargo bench -p query-engine`.
//!
//! Both allocate their result, and must give the same one. A time is the best of several rounds, for one batch.

#[path = "../../src/bin/cinn-jit/timing.rs"]
#[allow(dead_code, reason = "only `best` is needed here")]
mod timing;

use std::sync::Arc;
use std::time::Duration;

use arrow_arith::{boolean, numeric};
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Datum, Float64Array, Int32Array, RecordBatch};
use arrow_ord::cmp;
use query_engine::Node::Column;
use query_engine::{Compiled, Node, Result, binary, literal};
use timing::best;

const ROWS: i32 = 8192;

/// The usual way: one Arrow kernel, and one new array, for each node.
fn interpret(node: &Node, batch: &RecordBatch) -> Result<ArrayRef> {
    let operand = |node: &Node| -> Result<Box<dyn Datum>> {
        Ok(match node {
            Node::Literal(value) => match value.get::<i32>() {
                Some(value) => Box::new(Int32Array::new_scalar(value)),
                None => Box::new(Float64Array::new_scalar(value.to_f64())),
            },
            _ => Box::new(interpret(node, batch)?),
        })
    };
    let (left, operator, right) = match node {
        Node::Column(name) => return Ok(batch[*name].clone()),
        Node::Literal(_) => return Err("a literal is not a column".into()),
        Node::Binary(left, operator, right) => (&*operand(left)?, *operator, &*operand(right)?),
    };
    // The wrapping kernels are Arrow's faster ones, and wrap as ours do.
    Ok(match operator {
        "+" => numeric::add_wrapping(left, right)?,
        "-" => numeric::sub_wrapping(left, right)?,
        "*" => numeric::mul_wrapping(left, right)?,
        "<" => Arc::new(cmp::lt(left, right)?),
        ">" => Arc::new(cmp::gt(left, right)?),
        "and" => Arc::new(boolean::and(left.get().0.as_boolean(), right.get().0.as_boolean())?),
        other => return Err(format!("unknown operator `{other}`").into()),
    })
}

fn main() -> Result<()> {
    let scattered = |period: i32| (0..ROWS).map(move |row| row * 7919 % period);
    let cents = |period| Arc::new(Float64Array::from_iter_values(scattered(period).map(|x| f64::from(x) / 100.0)));
    let batch = RecordBatch::try_from_iter([
        ("price", cents(99_991) as ArrayRef),
        ("discount", cents(11)),
        ("tax", cents(9)),
        ("quantity", Arc::new(Int32Array::from_iter_values(scattered(50)))),
    ])?;

    let net = binary(Column("price"), "*", binary(literal(1.0), "-", Column("discount")));
    let few = || binary(Column("quantity"), "<", literal(24));
    let above = binary(Column("discount"), ">", literal(0.04));
    let between = binary(above, "and", binary(Column("discount"), "<", literal(0.08)));
    let expressions = [
        ("price * discount", binary(Column("price"), "*", Column("discount"))),
        ("price * (1 - discount) * (1 + tax)", binary(net, "*", binary(literal(1.0), "+", Column("tax")))),
        ("quantity < 24", few()),
        ("0.04 < discount < 0.08 and quantity < 24", binary(between, "and", few())),
    ];

    println!("{:42}{:>10}{:>10}{:>10}{:>10}", format!("{ROWS} rows"), "compile", "cinn-jit", "Arrow", "speed-up");
    for (name, node) in &expressions {
        let compiled = Compiled::new(node, batch.schema_ref())?;
        assert!(compiled.evaluate(&batch)?.to_data() == interpret(node, &batch)?.to_data(), "{name}");
        let compile = best(|| Compiled::new(node, batch.schema_ref()))?;
        let (ours, arrow) = (best(|| compiled.evaluate(&batch))?, best(|| interpret(node, &batch))?);
        let [compile, ours, arrow] = [compile, ours, arrow].map(Duration::from_secs_f64);
        println!("{name:42}{compile:>10.0?}{ours:>10.2?}{arrow:>10.2?}{:>9.2}x", arrow.div_duration_f64(ours));
    }
    Ok(())
}
