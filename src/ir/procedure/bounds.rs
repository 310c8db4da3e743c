//! What is known of an integer. Its bounds show that most arithmetic on indices cannot overflow, and its formula tells
//! the shape of a result before the call.

use std::ops::RangeInclusive;

use super::{Arithmetic, Computation, Variable, Writer};
use crate::base::tensor::DType;
use crate::ir::graph::{Size, fold_sizes};

/// No axis of an array in a slot is longer.
pub(crate) const LONGEST_AXIS: usize = 1 << (usize::BITS - 4);

pub(crate) type Bounds = RangeInclusive<i128>;

impl Arithmetic {
    /// That of its op.
    pub fn name(self) -> &'static str {
        match self {
            Arithmetic::Add => "add",
            Arithmetic::Subtract => "subtract",
            Arithmetic::Multiply => "multiply",
        }
    }

    pub fn apply(self, a: i128, b: i128) -> i128 {
        match self {
            Arithmetic::Add => a + b,
            Arithmetic::Subtract => a - b,
            Arithmetic::Multiply => a.saturating_mul(b),
        }
    }
}

impl Writer {
    pub fn bounds(&self, variable: Variable) -> Bounds {
        self.bounds.get(&variable).cloned().unwrap_or_else(|| whole(self.dtype(variable)))
    }

    /// Those of a result that does not wrap, if they fit an `i64`.
    pub fn fitting(&self, arithmetic: Arithmetic, a: Variable, b: Variable) -> Option<Bounds> {
        let (a, b) = (self.bounds(a), self.bounds(b));
        let corners = [a.start(), a.end()].map(|&a| [b.start(), b.end()].map(|&b| arithmetic.apply(a, b)));
        within(*corners.as_flattened().iter().min()?..=*corners.as_flattened().iter().max()?, DType::I64)
    }

    pub fn formula(&self, variable: Variable) -> Option<Size> {
        let constant =
            || self.bounds.get(&variable).filter(|own| own.start() == own.end()).map(|own| *own.start() as i64);
        self.formulas.get(&variable).cloned().or_else(|| constant().map(Size::Const))
    }

    pub(super) fn formula_of(&self, dtype: DType, computation: &Computation) -> Option<Size> {
        let (op, operands) = match computation {
            _ if dtype != DType::I64 || self.formulas.is_empty() => return None,
            Computation::Exact(arithmetic, operands, _) => (arithmetic.name(), &operands[..]),
            Computation::Map(op, operands) if !op.is_custom => (&*op.name, &operands[..]),
            _ => return None,
        };
        let (a, b) = (self.formula(operands[0])?, self.formula(operands[operands.len() - 1])?);
        fold_sizes(if op == "astype" { "positive" } else { op }, &a, &b).filter(|formula| *formula != Size::Invalid)
    }

    /// What is known of a new variable beyond its dtype.
    pub(super) fn bounds_of(&self, dtype: DType, computation: &Computation) -> Option<Bounds> {
        let (op, operands) = match computation {
            _ if dtype != DType::I64 => return None,
            Computation::Const(value) => return Some(value.to_i128()..=value.to_i128()),
            Computation::Size(..) => return Some(0..=LONGEST_AXIS as i128),
            Computation::Map(op, operands) if !op.is_custom && self.dtype(operands[0]).is_integer() => {
                (&*op.name, operands)
            }
            _ => return None,
        };
        let (a, b) = (self.bounds(operands[0]), self.bounds(operands[operands.len() - 1]));
        match op {
            "astype" => within(a, dtype),
            "add" => self.fitting(Arithmetic::Add, operands[0], operands[1]),
            "subtract" => self.fitting(Arithmetic::Subtract, operands[0], operands[1]),
            "multiply" => self.fitting(Arithmetic::Multiply, operands[0], operands[1]),
            "maximum" => Some(*a.start().max(b.start())..=*a.end().max(b.end())),
            "minimum" => Some(*a.start().min(b.start())..=*a.end().min(b.end())),
            "floor_divide" if *b.start() > 0 => Some(*a.start().min(&0)..=*a.end().max(&0)),
            "remainder" | "bitwise_and" if *b.start() >= 0 => Some(0..=*b.end()),
            _ => None,
        }
    }
}

fn whole(dtype: DType) -> Bounds {
    let (least, greatest) = if dtype.is_integer() { dtype.integer_range() } else { (0, 1) };
    least..=greatest
}

fn within(bounds: Bounds, dtype: DType) -> Option<Bounds> {
    Some(bounds).filter(|bounds| whole(dtype).contains(bounds.start()) && whole(dtype).contains(bounds.end()))
}
