//! The expression evaluator of a small query engine. A tree that is known only at run time becomes one fused loop, which
//! reads Arrow's columns where they lie, and writes straight into the buffer of a new one.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type};
use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int32Array, Int64Array, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Schema};
use cinn_jit::{Builder, Compiler, DType, Element, Expr, Input, Kernel, Output, Scalar};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// An expression, as a planner would hand it over.
pub enum Node {
    Column(&'static str),
    Literal(Scalar),
    /// One of `+ - * < > and`.
    Binary(Box<Node>, &'static str, Box<Node>),
}

pub fn literal(value: impl Into<Scalar>) -> Node {
    Node::Literal(value.into())
}

pub fn binary(left: Node, operator: &'static str, right: Node) -> Node {
    Node::Binary(left.into(), operator, right.into())
}

/// An expression that is compiled for a schema. It serves batches of any length, from any thread.
pub struct Compiled(Kernel);

impl Compiled {
    pub fn new(node: &Node, schema: &Schema) -> Result<Self> {
        let compiler = Compiler::new();
        let builder = compiler.builder("expression");
        let result = translate(node, schema, &builder, &mut HashMap::new())?;
        // An engine has threads of its own, each with its batch.
        Ok(Compiled(compiler.build(&builder, &[result])?.with_threads(1)))
    }

    pub fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let inputs = self.0.params().iter().map(|param| borrow(batch, param.name())).collect::<Result<Vec<_>>>()?;
        let rows = batch.num_rows();
        Ok(match self.0.output_dtypes()[0] {
            DType::F64 => Arc::new(Float64Array::from(self.run::<f64>(&inputs, rows)?)),
            DType::I64 => Arc::new(Int64Array::from(self.run::<i64>(&inputs, rows)?)),
            DType::I32 => Arc::new(Int32Array::from(self.run::<i32>(&inputs, rows)?)),
            DType::Bool => Arc::new(pack(&self.run(&inputs, rows)?)),
            other => return Err(format!("this engine has no columns of {other}").into()),
        })
    }

    fn run<T: Element>(&self, inputs: &[Input<'_>], rows: usize) -> Result<Vec<T>> {
        let mut values = Vec::new();
        self.0.call_into(inputs, &mut [Output::append(&mut values, &[rows])?])?;
        Ok(values)
    }
}

/// Each column becomes a parameter at its first use.
fn translate(node: &Node, schema: &Schema, builder: &Builder, columns: &mut HashMap<&str, Expr>) -> Result<Expr> {
    Ok(match node {
        Node::Column(name) => {
            let dtype = match schema.field_with_name(name)?.data_type() {
                DataType::Float64 => DType::F64,
                DataType::Int64 => DType::I64,
                DataType::Int32 => DType::I32,
                other => return Err(format!("this engine cannot compute on `{name}`, which holds {other}").into()),
            };
            columns.entry(name).or_insert_with(|| builder.tensor(name, dtype, ["rows"])).clone()
        }
        Node::Literal(value) => builder.constant(*value),
        Node::Binary(left, operator, right) => {
            let (left, right) =
                (translate(left, schema, builder, columns)?, translate(right, schema, builder, columns)?);
            match *operator {
                "+" => left + right,
                "-" => left - right,
                "*" => left * right,
                "<" => left.lt(right),
                ">" => left.gt(right),
                "and" => left & right,
                other => return Err(format!("unknown operator `{other}`").into()),
            }
        }
    })
}

fn borrow<'a>(batch: &'a RecordBatch, name: &str) -> Result<Input<'a>> {
    let column = batch.column_by_name(name).ok_or_else(|| format!("the batch has no column `{name}`"))?;
    Ok(match column.data_type() {
        _ if column.null_count() > 0 => return Err(format!("this engine has no nulls, but `{name}` does").into()),
        DataType::Float64 => column.as_primitive::<Float64Type>().values()[..].into(),
        DataType::Int64 => column.as_primitive::<Int64Type>().values()[..].into(),
        DataType::Int32 => column.as_primitive::<Int32Type>().values()[..].into(),
        other => return Err(format!("this engine cannot compute on `{name}`, which holds {other}").into()),
    })
}

/// A kernel writes a byte for each `bool`, and Arrow keeps a bit. One product gathers the low bits of eight bytes.
fn pack(flags: &[bool]) -> BooleanArray {
    let byte =
        |flags: &[bool; 8]| (u64::from_le_bytes(flags.map(u8::from)).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    let (whole, rest) = flags.as_chunks();
    let last = std::array::from_fn(|at| rest.get(at) == Some(&true));
    BooleanBuffer::new(whole.iter().chain([&last]).map(byte).collect::<Vec<u8>>().into(), 0, flags.len()).into()
}
