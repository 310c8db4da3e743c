//! Single operations on variables.

use std::sync::Arc;

use crate::builder::refusal;
use crate::ops::primitive;
use crate::procedure::{Arithmetic, Computation, Variable, Writer};
use crate::tensor::DType;

impl Writer {
    fn map(&mut self, op: &str, operands: &[Variable], dtype: DType) -> Variable {
        self.assign(dtype, Computation::Map(Arc::new(primitive(op)), operands.into()))
    }

    /// An op that gives the dtype of its last operand.
    pub(super) fn apply(&mut self, op: &str, operands: &[Variable]) -> Variable {
        self.map(op, operands, self.dtype(operands[operands.len() - 1]))
    }

    /// An op that gives a `bool`.
    pub(super) fn test(&mut self, op: &str, operands: &[Variable]) -> Variable {
        self.map(op, operands, DType::Bool)
    }

    pub(super) fn compare(&mut self, op: &str, a: Variable, b: i64) -> Variable {
        let b = self.constant(crate::Scalar::from_i128(self.dtype(a), b.into()));
        self.test(op, &[a, b])
    }

    pub(super) fn not(&mut self, a: Variable) -> Variable {
        self.test("logical_not", &[a])
    }

    pub(super) fn and(&mut self, a: Variable, b: Variable) -> Variable {
        self.apply("bitwise_and", &[a, b])
    }

    pub(super) fn or(&mut self, a: Variable, b: Variable) -> Variable {
        self.apply("bitwise_or", &[a, b])
    }

    pub(super) fn cast(&mut self, a: Variable, dtype: DType) -> Variable {
        if self.dtype(a) == dtype { a } else { self.map("astype", &[a], dtype) }
    }

    /// `a + b` for `i64`s whose sum is known to fit.
    pub(super) fn plus(&mut self, a: Variable, b: i64) -> Variable {
        let b = self.constant(b);
        self.apply("add", &[a, b])
    }

    /// Python's arithmetic on `i64`s.
    pub(super) fn exact(&mut self, arithmetic: Arithmetic, a: Variable, b: Variable) -> Variable {
        if self.fitting(arithmetic, a, b).is_some() {
            return self.apply(&format!("{arithmetic:?}").to_lowercase(), &[a, b]);
        }
        let overflow = self.failure(&[], |_| refusal("add", 0i64.into(), 0i64.into()));
        self.assign(DType::I64, Computation::Exact(arithmetic, [a, b], overflow))
    }

    /// Fails as Python's operator does on `a` and `b`, where `condition` holds.
    pub(super) fn refuse(&mut self, condition: Variable, op: &Arc<str>, a: Variable, b: Variable) {
        let op = op.clone();
        self.fail_if(condition, &[a, b], move |values| refusal(&op, values[0], values[1]));
    }
}
