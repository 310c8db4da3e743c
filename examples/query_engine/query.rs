//! A filter and a projection on Arrow columns: `cargo run -p query-engine --example query`.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, Float64Array, Int32Array, RecordBatch};
use query_engine::Node::Column;
use query_engine::{Compiled, Result, binary, literal};

fn main() -> Result<()> {
    let orders = RecordBatch::try_from_iter([
        ("price", Arc::new(Float64Array::from_iter_values((1..=12).map(|row| f64::from(row) * 10.0))) as ArrayRef),
        ("discount", Arc::new(Float64Array::from([0.5, 0.25, 0.0].repeat(4)))),
        ("quantity", Arc::new(Int32Array::from([1, 30].repeat(6)))),
    ])?;

    // SELECT price * (1 - discount) * quantity FROM orders WHERE quantity < 24 AND discount > 0.1
    let net = binary(Column("price"), "*", binary(literal(1.0), "-", Column("discount")));
    let projection = binary(net, "*", Column("quantity"));
    let filter =
        binary(binary(Column("quantity"), "<", literal(24)), "and", binary(Column("discount"), ">", literal(0.1)));
    let (projection, filter) =
        (Compiled::new(&projection, &orders.schema())?, Compiled::new(&filter, &orders.schema())?);

    for (batch, expected) in [(orders.clone(), &[5.0, 37.5, 35.0, 82.5][..]), (orders.slice(3, 5), &[37.5, 35.0])] {
        let (values, keep) = (projection.evaluate(&batch)?, filter.evaluate(&batch)?);
        let result = arrow_select::filter::filter(&values, keep.as_boolean())?;
        let result = &result.as_primitive::<Float64Type>().values()[..];
        assert_eq!(result, expected);
        println!("{} rows in, {result:?} out", batch.num_rows());
    }
    Ok(())
}
