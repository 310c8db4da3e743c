//! The expression evaluator of a small query engine. A tree that is known only at run time becomes one fused loop, which
//! reads Arrow's columns where they lie, and writes straight into the buffer of a new one.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type};
use arrow_array::{ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray, RecordBatch};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_schema::{DataType, Schema};
use cinn_jit::{Builder, Compiler, DType, Element, Expr, Input, Kernel, Output, Scalar};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// An expression, as a planner would hand it over.
pub enum Node {
    Column(&'static str),
    Literal(Scalar),
    /// One of `+ - * < > and`. It is null if either side is.
    Binary(Box<Node>, &'static str, Box<Node>),
}

pub fn literal(value: impl Into<Scalar>) -> Node {
    Node::Literal(value.into())
}

pub fn binary(left: Node, operator: &'static str, right: Node) -> Node {
    Node::Binary(left.into(), operator, right.into())
}

/// A query that is compiled for a schema. It serves batches of any length, from any thread.
///
/// Its kernel gives the values, and then their validity bitmap if they may be null.
pub struct Compiled {
    kernel: Kernel,
    /// The length of its result, unless that is at most the batch's.
    groups: Option<usize>,
}

impl Compiled {
    /// `SELECT node`.
    pub fn new(node: &Node, schema: &Schema) -> Result<Self> {
        let mut query = Query::new(schema);
        let column = query.translate(node)?;
        query.compile(column, None)
    }

    /// `SELECT node WHERE filter`.
    pub fn filtered(node: &Node, filter: &Node, schema: &Schema) -> Result<Self> {
        let mut query = Query::new(schema);
        let (column, filter) = (query.translate(node)?, query.translate(filter)?);
        if column.values.dtype()? == DType::Bool {
            return Err("this engine filters only numbers".into());
        }
        let keep = query.unless_null(filter);
        let valid = column.valid.map(|valid| pack(&query.unpack(&valid).index(&keep)));
        query.compile(Column { values: column.values.index(&keep), valid }, None)
    }

    /// `SELECT sum(node) GROUP BY key`, for keys that are below `groups`, as a dictionary's are. Nulls are skipped.
    pub fn summed(node: &Node, key: &Node, groups: usize, schema: &Schema) -> Result<Self> {
        let mut query = Query::new(schema);
        let (column, key) = (query.translate(node)?, query.translate(key)?);
        let amounts = query.unless_null(Column { values: column.values, valid: both(column.valid, key.valid.clone()) });
        let zeros = query.builder.call("zeros", &[(groups as i64).into(), amounts.dtype()?.into()], &[]);
        let args = ["add".into(), zeros.into(), query.unless_null(key).into(), amounts.into()];
        query.compile(Column { values: query.builder.call("ufunc.at", &args, &[]), valid: None }, Some(groups))
    }

    pub fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let params = self.kernel.params();
        let bitmaps = params.iter().map(|param| bitmap(batch, param.name().strip_suffix(VALID)?)).collect::<Vec<_>>();
        let inputs = params.iter().zip(&bitmaps).map(|(param, bitmap)| match bitmap {
            Some(bitmap) => Ok(bitmap[..batch.num_rows().div_ceil(8)].into()),
            None => borrow(batch, param.name()),
        });
        let (inputs, rows) = (inputs.collect::<Result<Vec<_>>>()?, self.groups.unwrap_or(batch.num_rows()));
        match self.kernel.output_dtypes()[0] {
            DType::F64 => self.primitive::<Float64Type>(&inputs, rows),
            DType::I64 => self.primitive::<Int64Type>(&inputs, rows),
            DType::I32 => self.primitive::<Int32Type>(&inputs, rows),
            DType::U8 => {
                let (bits, valid) = self.run::<u8>(&inputs, rows.div_ceil(8), rows)?;
                Ok(Arc::new(BooleanArray::new(BooleanBuffer::new(bits.into(), 0, rows), nulls(valid, rows))))
            }
            other => Err(format!("this engine has no columns of {other}").into()),
        }
    }

    fn primitive<T: ArrowPrimitiveType<Native: Element>>(&self, inputs: &[Input<'_>], rows: usize) -> Result<ArrayRef> {
        let (values, valid) = self.run::<T::Native>(inputs, rows, rows)?;
        let nulls = nulls(valid, values.len());
        Ok(Arc::new(PrimitiveArray::<T>::new(values.into(), nulls)))
    }

    /// A filter's length is known only after the call, which grows each `Vec` by as much of its room as it has used.
    fn run<T: Element>(&self, inputs: &[Input<'_>], room: usize, rows: usize) -> Result<(Vec<T>, Vec<u8>)> {
        let (mut values, mut valid) = (Vec::new(), Vec::new());
        let mut outputs = vec![Output::append(&mut values, &[room])?];
        if self.kernel.output_dtypes().len() > 1 {
            outputs.push(Output::append(&mut valid, &[rows.div_ceil(8)])?);
        }
        self.kernel.call_within(inputs, &mut outputs)?;
        drop(outputs);
        Ok((values, valid))
    }
}

/// What follows a column's name in that of its bitmap.
const VALID: &str = " is valid";

/// A value for each row, and, if it may be null, a bit.
#[derive(Clone)]
struct Column {
    values: Expr,
    valid: Option<Expr>,
}

struct Query<'a> {
    schema: &'a Schema,
    builder: Builder,
    columns: HashMap<&'static str, Column>,
}

impl<'a> Query<'a> {
    fn new(schema: &'a Schema) -> Self {
        Query { schema, builder: Compiler::new().builder("query"), columns: HashMap::new() }
    }

    /// Each column becomes a parameter at its first use, and so does its bitmap.
    fn translate(&mut self, node: &Node) -> Result<Column> {
        Ok(match node {
            Node::Column(name) => {
                let (field, builder) = (self.schema.field_with_name(name)?, &self.builder);
                let dtype = match field.data_type() {
                    DataType::Float64 => DType::F64,
                    DataType::Int64 => DType::I64,
                    DataType::Int32 => DType::I32,
                    other => return Err(format!("this engine cannot compute on `{name}`, which holds {other}").into()),
                };
                let declare = || Column {
                    values: builder.tensor(name, dtype, ["rows"]),
                    valid: field.is_nullable().then(|| builder.tensor(&format!("{name}{VALID}"), DType::U8, ["bytes"])),
                };
                self.columns.entry(name).or_insert_with(declare).clone()
            }
            Node::Literal(value) => Column { values: self.builder.constant(*value), valid: None },
            Node::Binary(left, operator, right) => {
                let (left, right) = (self.translate(left)?, self.translate(right)?);
                let (valid, left, right) = (both(left.valid, right.valid), left.values, right.values);
                let values = match *operator {
                    "+" => left + right,
                    "-" => left - right,
                    "*" => left * right,
                    "<" => left.lt(right),
                    ">" => left.gt(right),
                    "and" => left & right,
                    other => return Err(format!("unknown operator `{other}`").into()),
                };
                Column { values, valid }
            }
        })
    }

    fn unpack(&self, bits: &Expr) -> Expr {
        bits.call("unpackbits", &[], &[("count", self.builder.size("rows").into()), ("bitorder", "little".into())])
            .ne(0)
    }

    /// The values, with 0 or false for each null.
    fn unless_null(&self, Column { values, valid }: Column) -> Expr {
        valid.map_or_else(|| values.clone(), |valid| self.unpack(&valid).select(&values, values.apply("zeros_like")))
    }

    fn compile(&self, Column { values, valid }: Column, groups: Option<usize>) -> Result<Compiled> {
        let values = if values.dtype()? == DType::Bool { pack(&values) } else { values };
        let kernel = Compiler::new().build(&self.builder, &Vec::from_iter([values].into_iter().chain(valid)))?;
        // An engine has threads of its own, each with its batch.
        Ok(Compiled { kernel: kernel.with_threads(1), groups })
    }
}

fn both(a: Option<Expr>, b: Option<Expr>) -> Option<Expr> {
    a.into_iter().chain(b).reduce(|a, b| a & b)
}

fn pack(flags: &Expr) -> Expr {
    flags.call("packbits", &[], &[("bitorder", "little".into())])
}

fn nulls(valid: Vec<u8>, rows: usize) -> Option<NullBuffer> {
    (!valid.is_empty()).then(|| BooleanBuffer::new(valid.into(), 0, rows).into())
}

/// A column's validity from bit 0 on, which is a copy only if it has none, or if a slice starts within a byte.
fn bitmap(batch: &RecordBatch, name: &str) -> Option<Buffer> {
    let all_valid = || BooleanBuffer::new_set(batch.num_rows()).into_inner();
    Some(batch.column_by_name(name)?.nulls().map_or_else(all_valid, |nulls| nulls.inner().sliced()))
}

fn borrow<'a>(batch: &'a RecordBatch, name: &str) -> Result<Input<'a>> {
    let column = batch.column_by_name(name).ok_or_else(|| format!("the batch has no column `{name}`"))?;
    Ok(match column.data_type() {
        DataType::Float64 => column.as_primitive::<Float64Type>().values()[..].into(),
        DataType::Int64 => column.as_primitive::<Int64Type>().values()[..].into(),
        DataType::Int32 => column.as_primitive::<Int32Type>().values()[..].into(),
        other => return Err(format!("this engine cannot compute on `{name}`, which holds {other}").into()),
    })
}
