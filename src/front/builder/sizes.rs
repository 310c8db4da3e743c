//! Integers that turn out to be used as sizes: parameters, arithmetic on them, and elements of tensors.
//!
//! Nothing is a size until something needs it to be, since a plan depends on the value of each.

use super::deferred::{Term, TermId};
use super::draft::{Condition, Draft};
use super::number::is_division;
use super::{Builder, Expr, Value};
use crate::base::error::{Exception, Result};
use crate::base::tensor::DType;
use crate::ir::graph::{Form, NodeId, Size, fold_sizes};

/// The most operations that are looked at to make one size.
const MOST_STEPS: usize = 96;
/// A float with no more binary places than this multiplies a size exactly.
const FRACTION: i64 = 1 << 10;

/// A number, as a numerator and a denominator. That of an integer or a truth value is 1.
struct Ratio(Size, Size);

impl Ratio {
    fn whole(self) -> Option<Size> {
        (self.1 == Size::ONE && self.0 != Size::Invalid).then_some(self.0)
    }
}

impl From<Size> for Ratio {
    fn from(size: Size) -> Ratio {
        Ratio(size, Size::ONE)
    }
}

impl Builder {
    /// An integer or a truth value as a size, if that can be told from the arguments' sizes and integer parameters.
    pub(crate) fn formula(&self, x: &Expr) -> Option<Size> {
        if x.rank() > 0 || x.element().is_float() {
            return None;
        }
        let steps = &mut { MOST_STEPS };
        match (x.as_size(), &x.value) {
            (Some(size), _) => Some(size),
            (_, Value::Outer { .. } | Value::Fixed { .. }) => self.formula(&self.inner(x).ok()?),
            (_, Value::Bool(value)) => Some(Size::Const((*value).into())),
            (_, Value::Node { id, .. }) => self.draft().ratio_of_node(*id, steps)?.whole(),
            (_, Value::Deferred { term, .. }) => self.draft().ratio_of_term(*term, steps)?.whole(),
            _ => None,
        }
    }

    /// Any integer as a size. One that has no formula is measured while the call runs.
    pub(crate) fn size_of(&self, x: &Expr) -> Result<Option<Size>> {
        self.admit(x)?;
        if x.rank() > 0 || !x.element().is_integer() {
            return Ok(None);
        }
        if let Some(size) = self.formula(x) {
            return Ok(Some(size));
        }
        let held = if x.element() == DType::U64 && !x.is_weak() { x.minimum(i64::MAX) } else { x.clone() };
        let id = self.node_of(&self.cast(&held, DType::I64)?)?;
        Ok(Some(Size::signed(self.draft().measure(id, format!("%{id}")))))
    }

    /// Whether `truth`, which is 0 or 1, holds for the call that this kernel is made for, if there is one that tells.
    /// The kernel then takes only calls that agree.
    pub(crate) fn decide(&self, truth: &Size) -> Option<bool> {
        let draft = &mut *self.draft();
        let value = draft.example_of(truth)?;
        let (left, right) = if value > 0 { (Size::ONE, truth.clone()) } else { (truth.clone(), Size::ZERO) };
        draft.require_always(left, right, "this kernel is specialised on a condition that does not hold");
        Some(value > 0)
    }

    /// Requires `left <= right`, or else raises `exception`.
    pub(crate) fn demand(&self, left: Size, right: Size, exception: Exception, message: &str) -> Result<()> {
        self.raising(exception, || self.draft().require(Condition::AtMost(left, right), &[], |_| message.into()))
    }
}

impl Draft {
    fn example_of(&self, size: &Size) -> Option<i64> {
        let example = self.example.as_ref().filter(|_| !self.graph.is_measured(size))?;
        let mut sizes = vec![0; self.graph.size_names.len()];
        for (param, given) in self.graph.params.iter().zip(example) {
            let named = param.shape.iter().zip(given).filter_map(|(size, given)| Some((size.as_named()?, *given)));
            named.for_each(|(place, given)| sizes[place] = given);
        }
        for &(place, param) in &self.graph.size_params {
            sizes[place] = *example.get(param)?.first()?;
        }
        for (place, value) in &self.graph.abbreviations {
            sizes[*place] = value.eval(&sizes).ok()?;
        }
        size.eval(&sizes).ok()
    }

    fn size_of_param(&mut self, param: usize) -> Size {
        let known = self.graph.size_params.iter().find(|known| known.1 == param).map(|known| known.0);
        let place = known.unwrap_or_else(|| {
            let place = self.name_size(self.graph.params[param].name.clone());
            self.graph.size_params.push((place, param));
            place
        });
        if self.graph.params[param].dtype.is_signed() { Size::signed(place) } else { Size::named(place) }
    }

    fn ratio_of_node(&mut self, id: NodeId, steps: &mut usize) -> Option<Ratio> {
        *steps = steps.checked_sub(1)?;
        let node = self.graph.nodes[id].clone();
        let op = self.graph.op(&node);
        let (name, dtype) = (op.name.clone(), node.dtype);
        let is_exact = dtype == DType::F64 || !(dtype.is_float() || dtype.is_complex());
        let ratio = match node.form {
            _ if !node.shape.is_empty() || !is_exact || op.is_custom => return None,
            Form::Size(size) => return Some(size.into()),
            Form::Const(value) if dtype == DType::F64 => return of_float(value.to_f64()),
            Form::Const(value) => return Some(Size::Const(value.to_i128().try_into().ok()?).into()),
            // A function without types is specialised on a flag.
            Form::Param(param) if dtype.is_integer() || (dtype == DType::Bool && self.example.is_none()) => {
                return Some(self.size_of_param(param).into());
            }
            Form::HostResult(_) => return self.ratio_of_term(self.terms.of_node(id)?, steps),
            Form::Map if node.inputs.len() <= 2 => {
                let a = self.ratio_of_node(*node.inputs.first()?, steps)?;
                let b = node.inputs.get(1).map_or(Some(Size::ZERO.into()), |&b| self.ratio_of_node(b, steps))?;
                match &*name {
                    "astype" if dtype == DType::Bool => self.combine("not_equal", a, b)?,
                    "astype" if dtype.is_integer() => self.combine("trunc", a, b)?,
                    "astype" => a,
                    "invert" | "logical_not" if dtype == DType::Bool => self.combine("equal", a, b)?,
                    "bitwise_and" | "logical_and" if dtype == DType::Bool => self.combine("minimum", a, b)?,
                    "bitwise_or" | "logical_or" | "add" if dtype == DType::Bool => self.combine("maximum", a, b)?,
                    name => self.combine(name, a, b)?,
                }
            }
            _ => return None,
        };
        // A size does not wrap.
        if dtype.is_integer() && dtype != DType::I64 {
            self.require_fit(&ratio.0, dtype).ok()?;
        }
        Some(ratio)
    }

    fn ratio_of_term(&mut self, term: TermId, steps: &mut usize) -> Option<Ratio> {
        *steps = steps.checked_sub(1)?;
        match self.terms.get(term).clone() {
            Term::Int(value) => Some(Size::Const(value.try_into().ok()?).into()),
            Term::Input(id) => self.ratio_of_node(id, steps),
            Term::Apply(name, [a, b]) => {
                let first = self.ratio_of_term(a, steps)?;
                let second =
                    if a == b { Ratio(first.0.clone(), first.1.clone()) } else { self.ratio_of_term(b, steps)? };
                self.combine(&name, first, second)
            }
        }
    }

    /// The op of this name. A unary one ignores `b`.
    fn combine(&mut self, name: &str, a: Ratio, b: Ratio) -> Option<Ratio> {
        let is_positive = |size: &Size| size.positive_part().smaller(&Size::ONE);
        let (a, b) = match name {
            "floor" | "ceil" | "trunc" => return rounded(name, a).map(Ratio::from),
            "multiply" if a.1 == Size::ONE && b.1 == Size::Const(FRACTION) => return Some(Ratio(&a.0 * &b.0, b.1)),
            "multiply" if b.1 == Size::ONE && a.1 == Size::Const(FRACTION) => return Some(Ratio(&a.0 * &b.0, a.1)),
            _ => (a.whole()?, b.whole()?),
        };
        if is_division(name) {
            self.require_divisor(&b).ok()?;
        }
        let size = match name {
            "divide" => return Some(Ratio(a, b)),
            "abs" | "absolute" => a.magnitude(),
            "square" => &a * &a,
            "less" => is_positive(&(&b - &a)),
            "greater" => is_positive(&(&a - &b)),
            "less_equal" => &Size::ONE - &is_positive(&(&a - &b)),
            "greater_equal" => &Size::ONE - &is_positive(&(&b - &a)),
            "not_equal" => is_positive(&(&a - &b).magnitude()),
            "equal" => &Size::ONE - &is_positive(&(&a - &b).magnitude()),
            _ => fold_sizes(name, &a, &b)?,
        };
        Some(self.abbreviate_signed(size).into())
    }
}

fn of_float(value: f64) -> Option<Ratio> {
    let exact = |value: f64| (value.fract() == 0.0 && value.abs() < 1e9).then_some(Size::Const(value as i64));
    exact(value).map(Ratio::from).or_else(|| Some(Ratio(exact(value * FRACTION as f64)?, Size::Const(FRACTION))))
}

fn rounded(name: &str, Ratio(top, bottom): Ratio) -> Option<Size> {
    let negated = |size: &Size| &Size::ZERO - size;
    Some(match name {
        _ if bottom == Size::ONE => top,
        "floor" => top.floor_div(&bottom),
        "ceil" if bottom.is_never_negative() => (&(&top + &bottom) - &Size::ONE).floor_div(&bottom),
        "ceil" => negated(&negated(&top).floor_div(&bottom)),
        _ if bottom.is_never_negative() => {
            &top.positive_part().floor_div(&bottom) - &negated(&top).positive_part().floor_div(&bottom)
        }
        _ => return None,
    })
}
