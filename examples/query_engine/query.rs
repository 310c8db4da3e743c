//! A filter and a group-by on Arrow columns with nulls: `cargo run -p query-engine --example query`.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, Float64Array, Int32Array, RecordBatch};
use query_engine::Node::Column;
use query_engine::{Compiled, Result, binary, literal};

fn main() -> Result<()> {
    let prices = (1..=12).map(|row| (row != 7).then_some(f64::from(row) * 10.0));
    let orders = RecordBatch::try_from_iter([
        ("price", Arc::new(Float64Array::from_iter(prices)) as ArrayRef),
        ("discount", Arc::new(Float64Array::from([0.5, 0.25, 0.0].repeat(4)))),
        ("quantity", Arc::new(Int32Array::from([Some(1), Some(30), Some(2), None].repeat(3)))),
        ("region", Arc::new(Int32Array::from([0, 1].repeat(6)))),
    ])?;
    let net = binary(Column("price"), "*", binary(literal(1.0), "-", Column("discount")));
    let numbers = |column: ArrayRef| Vec::from_iter(column.as_primitive::<Float64Type>());

    // SELECT price * (1 - discount) FROM orders WHERE quantity < 24 AND discount > 0.1
    let filter =
        binary(binary(Column("quantity"), "<", literal(24)), "and", binary(Column("discount"), ">", literal(0.1)));
    let query = Compiled::filtered(&net, &filter, &orders.schema())?;
    let expected = [Some(5.0), Some(37.5), None, Some(82.5)];
    for (batch, expected) in [(orders.clone(), &expected[..]), (orders.slice(3, 5), &expected[1..3])] {
        let result = numbers(query.evaluate(&batch)?);
        assert_eq!(result, expected);
        println!("{} rows in, {result:?} out", batch.num_rows());
    }

    // SELECT sum(price * (1 - discount)) FROM orders GROUP BY region
    let sums = numbers(Compiled::summed(&net, &Column("region"), 2, &orders.schema())?.evaluate(&orders)?);
    assert_eq!(sums, [Some(245.0), Some(325.0)]);
    println!("by region, {sums:?}");
    Ok(())
}
