//! Single operations on variables.

use std::sync::Arc;

use crate::base::tensor::DType;
use crate::front::builder::refusal;
use crate::front::ops::primitive;
use crate::ir::graph::Requirement;
use crate::ir::procedure::{Arithmetic, Computation, Variable, Writer};

impl Writer {
    fn map(&mut self, op: &str, operands: &[Variable], dtype: DType) -> Variable {
        self.assign(dtype, Computation::Map(primitive(op), operands.into()))
    }

    /// An op that gives the dtype of its last operand.
    pub(crate) fn apply(&mut self, op: &str, operands: &[Variable]) -> Variable {
        self.map(op, operands, self.dtype(operands[operands.len() - 1]))
    }

    /// An op that gives a `bool`.
    pub(crate) fn test(&mut self, op: &str, operands: &[Variable]) -> Variable {
        self.map(op, operands, DType::Bool)
    }

    pub(crate) fn compare(&mut self, op: &str, a: Variable, b: i64) -> Variable {
        let b = self.constant(crate::Scalar::from_i128(self.dtype(a), b.into()));
        self.test(op, &[a, b])
    }

    pub(crate) fn not(&mut self, a: Variable) -> Variable {
        self.test("logical_not", &[a])
    }

    pub(crate) fn and(&mut self, a: Variable, b: Variable) -> Variable {
        self.apply("bitwise_and", &[a, b])
    }

    pub(crate) fn or(&mut self, a: Variable, b: Variable) -> Variable {
        self.apply("bitwise_or", &[a, b])
    }

    pub(crate) fn cast(&mut self, a: Variable, dtype: DType) -> Variable {
        if self.dtype(a) == dtype { a } else { self.map("astype", &[a], dtype) }
    }

    /// `a + b` for `i64`s whose sum is known to fit.
    pub(crate) fn plus(&mut self, a: Variable, b: i64) -> Variable {
        let b = self.constant(b);
        self.apply("add", &[a, b])
    }

    /// Python's arithmetic on `i64`s.
    pub(crate) fn exact(&mut self, arithmetic: Arithmetic, a: Variable, b: Variable) -> Variable {
        if self.fitting(arithmetic, a, b).is_some() {
            return self.apply(arithmetic.name(), &[a, b]);
        }
        let overflow = self.failure(&[], |_| refusal("add", 0i64.into(), 0i64.into()));
        self.assign(DType::I64, Computation::Exact(arithmetic, [a, b], overflow))
    }

    /// One step in working out a size.
    pub(crate) fn on_sizes(&mut self, op: &str, a: Variable, b: Variable) -> Variable {
        if op == "floor_divide" { self.apply(op, &[a, b]) } else { self.on_ints(&op.into(), a, b, None) }
    }

    /// `sizes` holds those of the requirement.
    pub(crate) fn require(&mut self, requirement: Requirement, sizes: &[Variable]) {
        let fails = self.test(if requirement.equal { "not_equal" } else { "greater" }, &sizes[..2]);
        self.fail_if(fails, sizes, move |sizes| {
            requirement.error_in_run(&Vec::from_iter(sizes.iter().map(|size| size.to_i128() as i64)))
        });
    }

    /// Fails as Python's operator does on `a` and `b`, where `condition` holds.
    pub(crate) fn refuse(&mut self, condition: Variable, op: &Arc<str>, a: Variable, b: Variable) {
        let op = op.clone();
        self.fail_if(condition, &[a, b], move |values| refusal(&op, values[0], values[1]));
    }
}
