//! Python's arithmetic on `i64` and `f64`, with the checks that make it raise where Python's does.

use std::sync::Arc;

use crate::base::tensor::{DType, Scalar};
use crate::front::builder::{NEGATIVE_POWER, is_comparison, unfit};
use crate::front::ops;
use crate::ir::procedure::{Arithmetic, Computation, Variable, Writer};

/// The first float that no `i64` holds.
const PAST_I64: f64 = -(i64::MIN as f64);

impl Writer {
    /// A scalar as the `i64` or the `f64` that holds its value.
    pub(crate) fn widened(&mut self, a: Variable) -> Variable {
        if self.dtype(a) == DType::U64 {
            let is_wide = self.compare("greater", a, i64::MAX);
            self.refuse(is_wide, &"add".into(), a, a);
        }
        self.cast(a, if self.dtype(a).is_float() { DType::F64 } else { DType::I64 })
    }

    /// One of Python's numbers as `dtype`, which an int must fit.
    pub(super) fn narrowed(&mut self, a: Variable, dtype: DType) -> Variable {
        if self.dtype(a) == DType::I64 && dtype.is_integer() && dtype != DType::I64 {
            let (least, greatest) = dtype.integer_range();
            let (is_under, is_over) = (
                self.compare("less", a, least as i64),
                self.compare("greater", a, greatest.min(i64::MAX.into()) as i64),
            );
            let is_outside = self.or(is_under, is_over);
            self.fail_if(is_outside, &[a], move |values| unfit(values[0], dtype));
        }
        self.cast(a, dtype)
    }

    /// An operator on ints. A unary one has its operand twice. `literal` is the value of `b`, if that is known; a power
    /// needs one that is not negative.
    pub(super) fn on_ints(&mut self, op: &Arc<str>, a: Variable, b: Variable, literal: Option<i64>) -> Variable {
        match &**op {
            "positive" | "floor" | "ceil" | "trunc" => a,
            "add" => self.exact(Arithmetic::Add, a, b),
            "subtract" => self.exact(Arithmetic::Subtract, a, b),
            "multiply" => self.exact(Arithmetic::Multiply, a, b),
            "negative" => {
                let zero = self.constant(0i64);
                self.exact(Arithmetic::Subtract, zero, a)
            }
            NEGATIVE_POWER => {
                let fails = self.cast(a, DType::Bool);
                self.refuse(fails, op, a, a);
                a
            }
            "invert" => self.apply(op, &[a]),
            "divide" => {
                self.check_divisor(op, a, b, literal.is_some());
                self.assign(DType::F64, Computation::Map(Arc::new(ops::python_quotient()), [a, b][..].into()))
            }
            "floor_divide" | "remainder" => {
                if &**op == "floor_divide" && literal.is_none_or(|divisor| divisor == -1) {
                    let (is_least, is_negation) = (self.compare("equal", a, i64::MIN), self.compare("equal", b, -1));
                    let overflows = self.and(is_least, is_negation);
                    self.refuse(overflows, op, a, b);
                }
                self.divided(op, a, b, literal.is_some())
            }
            "power" => match literal.unwrap_or(0) {
                0 => self.constant(1i64),
                exponent => (0..exponent.ilog2()).rev().fold(a, |power, bit| {
                    let squared = self.exact(Arithmetic::Multiply, power, power);
                    if exponent >> bit & 1 == 0 { squared } else { self.exact(Arithmetic::Multiply, squared, a) }
                }),
            },
            "left_shift" | "right_shift" => {
                if literal.is_none_or(|count| count < 0) {
                    let is_negative = self.compare("less", b, 0);
                    self.refuse(is_negative, op, a, b);
                }
                let shifted = self.apply(op, &[a, b]);
                if &**op == "left_shift" {
                    let restored = self.apply("right_shift", &[shifted, b]);
                    let has_lost_bits = self.test("not_equal", &[restored, a]);
                    self.refuse(has_lost_bits, op, a, b);
                }
                shifted
            }
            _ if is_comparison(op) => self.test(op, &[a, b]),
            _ => self.apply(op, &[a, b]),
        }
    }

    /// `a ** b` for ints, of which `b` is not negative.
    pub(super) fn natural_power(&mut self, a: Variable, b: Variable) -> Variable {
        let op: &Arc<str> = &"power".into();
        if self.bounds(a) == (2..=2) {
            let one = self.constant(1i64);
            return self.on_ints(&"left_shift".into(), one, b, None);
        }
        // Only a first power, or one of 2, is so near an end of `i64` that a float could be on the wrong side of it.
        let floats = [a, b].map(|operand| self.cast(operand, DType::F64));
        let estimate = self.apply(op, &floats);
        let [least, most] = [-1.0 - 1e-12, 1.0 - 1e-12].map(|end| self.constant(end * PAST_I64));
        let (is_below, is_above) = (self.test("less", &[estimate, least]), self.test("less", &[most, estimate]));
        let (is_outside, is_higher) = (self.or(is_below, is_above), self.compare("not_equal", b, 1));
        let overflows = self.and(is_outside, is_higher);
        self.refuse(overflows, op, a, b);
        self.apply(op, &[a, b])
    }

    /// A divisor that is a literal has been checked.
    fn check_divisor(&mut self, op: &Arc<str>, a: Variable, b: Variable, is_literal: bool) {
        if !is_literal {
            let is_zero = self.compare("equal", b, 0);
            self.refuse(is_zero, op, a, b);
        }
    }

    pub(super) fn divided(&mut self, op: &Arc<str>, a: Variable, b: Variable, is_literal: bool) -> Variable {
        self.check_divisor(op, a, b, is_literal);
        self.apply(op, &[a, b])
    }

    /// `floor`, `ceil` or `trunc` of a float, as an int.
    pub(super) fn whole(&mut self, op: &Arc<str>, a: Variable) -> Variable {
        let [least, past] = [-PAST_I64, PAST_I64].map(|bound| self.constant(bound));
        let (is_above, is_below) = (self.test("less_equal", &[least, a]), self.test("less", &[a, past]));
        let fits = self.and(is_above, is_below);
        let is_outside = self.not(fits);
        self.refuse(is_outside, op, a, a);
        let rounded = if &**op == "trunc" { a } else { self.apply(op, &[a]) };
        self.cast(rounded, DType::I64)
    }

    /// A comparison of an int with a float, in either order. It is exact, though the int may round to equal the float.
    pub(super) fn compare_across(&mut self, op: &str, operands: [Variable; 2]) -> Variable {
        let greatest = self.constant(Scalar::from(PAST_I64.next_down()));
        let floats = operands.map(|operand| match self.cast(operand, DType::F64) {
            float if float == operand => float,
            rounded => self.apply("minimum", &[rounded, greatest]),
        });
        let ints = operands.map(|operand| self.cast(operand, DType::I64));
        let (is_tie, of_ints, of_floats) = (self.test("equal", &floats), self.test(op, &ints), self.test(op, &floats));
        self.apply("where", &[is_tie, of_ints, of_floats])
    }

    /// Python raises where a function of finite floats is infinite, or one of numbers is NaN.
    pub(super) fn check_float(&mut self, op: &Arc<str>, [a, b]: [Variable; 2], result: Variable, may_be_nan: bool) {
        if &**op == "math.sqrt" {
            let is_negative = self.compare("less", a, 0);
            return self.refuse(is_negative, op, a, b);
        }
        let [mut is_finite, mut is_nan] = ["isfinite", "isnan"].map(|test| self.test(test, &[a]));
        if b != a && may_be_nan {
            let [is_other_finite, is_other_nan] = ["isfinite", "isnan"].map(|test| self.test(test, &[b]));
            (is_finite, is_nan) = (self.and(is_finite, is_other_finite), self.or(is_nan, is_other_nan));
        }
        let is_infinite = self.test("isinf", &[result]);
        let mut fails = self.and(is_infinite, is_finite);
        if may_be_nan {
            let (gives_nan, is_number) = (self.test("isnan", &[result]), self.not(is_nan));
            let is_outside = self.and(gives_nan, is_number);
            fails = self.or(fails, is_outside);
        }
        self.refuse(fails, op, a, b);
    }
}
