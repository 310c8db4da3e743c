//! The engine beside Arrow's own compute kernels and a plain loop, on one thread: `cargo bench -p query-engine`.
//!
//! All allocate their result, and must give the same one. A time is the best of several rounds, for one batch.

#[path = "../../src/base/timing.rs"]
#[allow(dead_code, reason = "only `best` is needed here")]
mod timing;

use std::sync::Arc;
use std::time::Duration;

use arrow_arith::{boolean, numeric};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type};
use arrow_array::{ArrayRef, Datum, Float64Array, Int32Array, RecordBatch};
use arrow_ord::cmp;
use arrow_select::filter::filter;
use query_engine::Node::Column;
use query_engine::{Compiled, Node, Result, binary, literal};
use timing::best;

const ROWS: i32 = 8192;
const GROUPS: usize = 25;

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
    let random = |seed: u64| {
        let next = |x: &u64| Some(x.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
        std::iter::successors(Some(seed), next).map(|x| (x >> 40) as i32).take(ROWS as usize)
    };
    let cents = |period| Arc::new(Float64Array::from_iter_values(scattered(period).map(|x| f64::from(x) / 100.0)));
    let batch = RecordBatch::try_from_iter([
        ("price", cents(99_991) as ArrayRef),
        ("discount", cents(11)),
        ("tax", cents(9)),
        ("quantity", Arc::new(Int32Array::from_iter_values(scattered(50)))),
        ("stock", Arc::new(Int32Array::from_iter(random(1).map(|x| (x % 10 > 0).then_some(x / 10 % 50))))),
        ("region", Arc::new(Int32Array::from_iter_values(random(2).map(|x| x % GROUPS as i32)))),
    ])?;

    let net = || binary(Column("price"), "*", binary(literal(1.0), "-", Column("discount")));
    let few = || binary(Column("quantity"), "<", literal(24));
    let above = binary(Column("discount"), ">", literal(0.04));
    let between = binary(above, "and", binary(Column("discount"), "<", literal(0.08)));
    let expressions = [
        ("price * discount", binary(Column("price"), "*", Column("discount"))),
        ("price * (1 - discount) * (1 + tax)", binary(net(), "*", binary(literal(1.0), "+", Column("tax")))),
        ("quantity < 24", few()),
        ("0.04 < discount < 0.08 and quantity < 24", binary(between, "and", few())),
    ];

    println!("{:42}{:>10}{:>10}{:>10}{:>10}", format!("{ROWS} rows"), "compile", "cinn-jit", "Arrow", "loop");
    let schema = batch.schema_ref();
    for (name, node) in &expressions {
        compare(name, &batch, || Compiled::new(node, schema), &[&|| interpret(node, &batch)])?;
    }

    let floats = |name: &str| batch[name].as_primitive::<Float64Type>().values();
    let (prices, discounts) = (floats("price"), floats("discount"));
    let (stock, regions) = (batch["stock"].as_primitive::<Int32Type>(), batch["region"].as_primitive::<Int32Type>());
    let nets = || prices.iter().zip(discounts).map(|(price, discount)| price * (1.0 - discount));
    let (net, low) = (net(), binary(Column("stock"), "<", literal(24)));
    let by_arrow = || Ok(filter(&interpret(&net, &batch)?, interpret(&low, &batch)?.as_boolean())?);
    let by_loop = || {
        let mut kept = Vec::with_capacity(ROWS as usize);
        kept.extend(nets().zip(stock).filter(|(_, stock)| stock.is_some_and(|stock| stock < 24)).map(|row| row.0));
        Ok(Arc::new(Float64Array::from(kept)) as ArrayRef)
    };
    compare(
        "net WHERE stock < 24, with nulls",
        &batch,
        || Compiled::filtered(&net, &low, schema),
        &[&by_arrow, &by_loop],
    )?;

    // Arrow has no kernel for the sums themselves, so a loop follows those for the expression.
    fn sums(regions: &Int32Array, amounts: impl Iterator<Item = f64>) -> Result<ArrayRef> {
        let mut sums = vec![0.0; GROUPS];
        regions.values().iter().zip(amounts).for_each(|(&region, amount)| sums[region as usize] += amount);
        Ok(Arc::new(Float64Array::from(sums)))
    }
    let by_arrow = || sums(regions, interpret(&net, &batch)?.as_primitive::<Float64Type>().values().iter().copied());
    let compile = || Compiled::summed(&net, &Column("region"), GROUPS, schema);
    compare("sum(net) GROUP BY region", &batch, compile, &[&by_arrow, &|| sums(regions, nets())])
}

fn compare(
    name: &str,
    batch: &RecordBatch,
    compile: impl Fn() -> Result<Compiled>,
    peers: &[&dyn Fn() -> Result<ArrayRef>],
) -> Result<()> {
    let compiled = compile()?;
    let (first, ours) = (best(compile)?, best(|| compiled.evaluate(batch))?);
    print!("{name:42}{:>10.0?}{:>10.2?}", Duration::from_secs_f64(first), Duration::from_secs_f64(ours));
    for peer in peers {
        assert!(compiled.evaluate(batch)?.to_data() == peer()?.to_data(), "{name}");
        print!("{:>10.2?}", Duration::from_secs_f64(best(peer)?));
    }
    println!();
    Ok(())
}
