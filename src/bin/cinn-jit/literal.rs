//! Numbers and nested lists of them, as typed on the command line.

use std::str::FromStr;

use cinn_jit::{DType, Scalar, Tensor};

use crate::Result;

const MAX_RANK: usize = 8;

/// A Python number.
#[derive(Clone, Copy)]
pub enum Number {
    Bool(bool),
    Int(i128),
    Float(f64),
    Complex(f64, f64),
}

impl FromStr for Number {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let digits = text.replace('_', "");
        let hexadecimal = digits.strip_prefix("0x").and_then(|digits| i128::from_str_radix(digits, 16).ok());
        match text {
            "True" | "true" => Ok(Number::Bool(true)),
            "False" | "false" => Ok(Number::Bool(false)),
            _ if let Some(value) = hexadecimal.or_else(|| digits.parse().ok()) => Ok(Number::Int(value)),
            _ if let Some(number) = complex(&digits) => Ok(number),
            _ => digits.parse().map(Number::Float).map_err(|_| format!("`{text:.60}` is not a number")),
        }
    }
}

/// `2j` or `1-2.5e-3j`.
fn complex(text: &str) -> Option<Number> {
    let text = text.strip_suffix('j')?.replace(' ', "");
    let split = |(at, _)| Some(Number::Complex(text[..at].parse().ok()?, text[at..].parse().ok()?));
    text.match_indices(['+', '-']).find_map(split).or_else(|| Some(Number::Complex(0.0, text.parse().ok()?)))
}

impl From<Scalar> for Number {
    fn from(value: Scalar) -> Self {
        match value.dtype() {
            DType::Bool => Number::Bool(value.to_bits() != 0),
            DType::U64 => Number::Int(value.to_bits().into()),
            dtype if dtype.is_float() => Number::Float(value.to_f64()),
            dtype if dtype.is_complex() => Number::Complex(value.parts()[0].to_f64(), value.parts()[1].to_f64()),
            _ => Number::Int((value.cast(DType::I64).to_bits() as i64).into()),
        }
    }
}

impl Number {
    /// A float dtype rounds. Any other must hold the number exactly.
    fn to_scalar(self, dtype: DType) -> Result<Scalar> {
        let whole = match self {
            Number::Bool(value) => value.into(),
            Number::Int(value) => value,
            Number::Float(value) if dtype.is_float() || dtype.is_complex() => {
                return Ok(Scalar::from(value).cast(dtype));
            }
            Number::Complex(real, imaginary) if dtype.is_complex() => {
                return Ok(Scalar::complex(real, imaginary).cast(dtype));
            }
            Number::Complex(..) => return Err(format!("a complex number does not fit in {dtype}").into()),
            Number::Float(value) if value.fract() == 0.0 && value.abs() <= 2f64.powi(53) => value as i128,
            Number::Float(value) => return Err(format!("{value:?} is not an exact {dtype}").into()),
        };
        let wide = i64::try_from(whole).map(Scalar::from).or_else(|_| u64::try_from(whole).map(Scalar::from));
        let value = wide.unwrap_or((whole as f64).into()).cast(dtype);
        match Number::from(value) {
            Number::Bool(held) if i128::from(held) == whole => Ok(value),
            Number::Int(held) if held == whole => Ok(value),
            Number::Float(_) | Number::Complex(..) => Ok(value),
            _ => Err(format!("{whole} does not fit in {dtype}").into()),
        }
    }
}

/// A number, or a rectangular nest of lists, with no dtype yet.
#[derive(Clone)]
pub struct Literal {
    shape: Vec<usize>,
    numbers: Vec<Number>,
}

impl From<Number> for Literal {
    fn from(number: Number) -> Self {
        Literal { shape: Vec::new(), numbers: vec![number] }
    }
}

impl FromStr for Literal {
    type Err = String;

    fn from_str(mut text: &str) -> std::result::Result<Self, String> {
        let literal = Literal::take(&mut text, 0)?;
        match text.trim() {
            "" => Ok(literal),
            rest => Err(format!("`{rest:.60}` follows the end of the list")),
        }
    }
}

impl Literal {
    /// The number, unless this is a list.
    pub fn bare(&self) -> Option<Number> {
        self.shape.is_empty().then(|| self.numbers[0])
    }

    /// The dtype that `numpy.array` would choose.
    pub fn natural_dtype(&self) -> DType {
        let any = |test: fn(&Number) -> bool| self.numbers.iter().any(test);
        if any(|number| matches!(number, Number::Complex(..))) {
            DType::C128
        } else if self.numbers.is_empty() || any(|number| matches!(number, Number::Float(_))) {
            DType::F64
        } else if any(|number| matches!(number, Number::Int(value) if *value > i64::MAX.into())) {
            DType::U64
        } else if any(|number| matches!(number, Number::Int(_))) {
            DType::I64
        } else {
            DType::Bool
        }
    }

    pub fn to_tensor(&self, dtype: DType) -> Result<Tensor> {
        let scalars = self.numbers.iter().map(|number| number.to_scalar(dtype)).collect::<Result<Vec<_>>>()?;
        Ok(Tensor::from_fn(dtype, &self.shape, |at| scalars[at])?)
    }

    /// Takes one number or list from the front of `text`.
    fn take(text: &mut &str, depth: usize) -> std::result::Result<Literal, String> {
        if !eat(text, '[') {
            let (number, rest) = text.split_at(text.find([',', ']']).unwrap_or(text.len()));
            *text = rest;
            return match number.trim() {
                "" if rest.is_empty() => Err("a `]` is missing".into()),
                number => number.parse::<Number>().map(Literal::from),
            };
        }
        if depth == MAX_RANK {
            return Err(format!("lists nest at most {MAX_RANK} deep"));
        }
        let mut items: Vec<Literal> = Vec::new();
        while !eat(text, ']') {
            items.push(Literal::take(text, depth + 1)?);
            if !eat(text, ',') && !text.starts_with(']') {
                return Err("a `,` or a `]` is missing".into());
            }
        }
        let inner = items.first().map_or(&[][..], |item| &item.shape);
        if let Some(other) = items.iter().find(|item| item.shape != inner) {
            return Err(format!("the list is ragged: it has items of shapes {inner:?} and {:?}", other.shape));
        }
        let shape = [&[items.len()], inner].concat();
        Ok(Literal { shape, numbers: items.into_iter().flat_map(|item| item.numbers).collect() })
    }
}

/// Skips spaces, and then `mark` if it is next.
fn eat(text: &mut &str, mark: char) -> bool {
    *text = text.trim_start();
    text.strip_prefix(mark).map(|rest| *text = rest).is_some()
}
