//! Sizes that are known only at the call.
//!
//! A size is a polynomial in a normal form, so that `n * 4 // 2` and `n + n` compare equal.

use std::ops;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use crate::base::error::{Error, Result, error};

/// The most operations in one size, counted as a tree. It bounds the time to compare, hash or evaluate one.
const MAX_WEIGHT: u32 = 512;

/// An integer that depends on the named sizes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Size {
    Const(i64),
    Symbolic(Arc<Polynomial>),
    /// The result of arithmetic that overflowed, divided by 0 or grew too complex. Evaluating it is an error.
    Invalid,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Polynomial {
    weight: u32,
    /// Sorted by their factors, which differ; no coefficient is 0.
    terms: Terms,
}

type Term = (SmallVec<[Atom; 2]>, i64);
type Terms = SmallVec<[Term; 2]>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Atom {
    Named(usize),
    /// A named size that may be negative.
    Signed(usize),
    /// Rounded down. A divisor of 0 gives 0.
    Quotient(Size, Size),
    /// `max(x, 0)`, from which `min` and `max` are built.
    Positive(Size),
}

/// One step in working out a size.
pub(crate) enum Operation<T> {
    Const(i64),
    Named(usize),
    /// By the name of its op.
    Apply(&'static str, T, T),
}

impl Size {
    pub const ZERO: Size = Size::Const(0);
    pub const ONE: Size = Size::Const(1);

    /// The size with this place in [`Graph::size_names`](super::Graph).
    pub fn named(index: usize) -> Size {
        Atom::Named(index).into()
    }

    /// The same for one that may be negative, as an integer parameter may.
    pub fn signed(index: usize) -> Size {
        Atom::Signed(index).into()
    }

    /// Calls `visit` on the place of each named size in it.
    pub fn visit_names(&self, visit: &mut impl FnMut(usize)) {
        let Size::Symbolic(polynomial) = self else { return };
        polynomial.terms.iter().flat_map(|term| &term.0).for_each(|atom| atom.visit_names(visit));
    }

    pub fn as_const(&self) -> Option<i64> {
        if let Size::Const(value) = self { Some(*value) } else { None }
    }

    pub fn as_named(&self) -> Option<usize> {
        let Size::Symbolic(polynomial) = self else { return None };
        match &polynomial.terms[..] {
            [(atoms, 1)] if let [Atom::Named(index)] = atoms[..] => Some(index),
            _ => None,
        }
    }

    /// The named sizes that it depends on. Some may come twice.
    pub fn names(&self) -> SmallVec<[usize; 4]> {
        let mut names = SmallVec::new();
        self.visit_names(&mut |named| names.push(named));
        names
    }

    fn terms(&self) -> Option<Terms> {
        match self {
            Size::Const(0) => Some(Terms::new()),
            Size::Const(value) => Some(smallvec![(SmallVec::new(), *value)]),
            Size::Symbolic(polynomial) => Some(polynomial.terms.clone()),
            Size::Invalid => None,
        }
    }

    fn from_terms(mut unsorted: Terms) -> Option<Size> {
        unsorted.sort_unstable();
        let mut terms = Terms::new();
        for (atoms, coefficient) in unsorted {
            match terms.last_mut() {
                Some(last) if last.0 == atoms => last.1 = last.1.checked_add(coefficient)?,
                _ => terms.push((atoms, coefficient)),
            }
        }
        terms.retain(|term| term.1 != 0);
        let weight = terms.iter().flat_map(|term| &term.0).map(Atom::weight).fold(0, u32::saturating_add);
        match &terms[..] {
            [] => Some(Size::ZERO),
            [(atoms, value)] if atoms.is_empty() => Some(Size::Const(*value)),
            _ => (weight <= MAX_WEIGHT).then(|| Size::Symbolic(Arc::new(Polynomial { weight, terms }))),
        }
    }

    fn weight(&self) -> u32 {
        match self {
            Size::Const(_) => 0,
            Size::Symbolic(polynomial) => polynomial.weight,
            Size::Invalid => MAX_WEIGHT,
        }
    }

    /// Whether a few more steps of arithmetic might make this too complex, if it is not already.
    pub fn is_unwieldy(&self) -> bool {
        self.weight() > MAX_WEIGHT / 8
    }

    /// Whether this may pass 64 bits for tensors that fit in memory: it has a large factor, or is like `n * n * m`.
    pub fn is_steep(&self) -> bool {
        let Size::Symbolic(polynomial) = self else { return false };
        polynomial.terms.iter().any(|(atoms, coefficient)| {
            let repeats = atoms.len() > 2 && atoms.windows(2).any(|pair| pair[0] == pair[1]);
            repeats || coefficient.unsigned_abs() > u32::MAX.into()
        })
    }

    /// Whether this is at least 0 for every call. `false` means only that no proof was found.
    pub fn is_never_negative(&self) -> bool {
        let Some(terms) = self.terms() else { return false };
        let Some((atoms, coefficient)) = terms.iter().find(|term| term.1 < 0) else {
            return terms.iter().flat_map(|term| &term.0).all(Atom::is_never_negative);
        };
        // One subtracted atom may be replaced by something no smaller, as in `n - n // 2` or `n - max(n - 2, 0)`.
        let [atom] = &atoms[..] else { return false };
        let single = terms.iter().filter(|term| term.1 < 0).count() == 1;
        let bound = match atom {
            Atom::Quotient(a, Size::Const(1..)) if single && a.is_never_negative() => a.clone(),
            Atom::Positive(a) if single => match a.terms() {
                Some(mut terms) if terms.iter().flat_map(|term| &term.0).all(Atom::is_never_negative) => {
                    terms.retain(|term| term.1 > 0);
                    Size::from_terms(terms).unwrap_or(Size::Invalid)
                }
                _ => return false,
            },
            _ => return false,
        };
        (self + &(&(&bound - &atom.clone().into()) * &Size::Const(*coefficient))).is_never_negative()
    }

    /// `max(self, 0)`.
    pub fn positive_part(&self) -> Size {
        match self {
            Size::Const(value) => return Size::Const(0.max(*value)),
            _ if self.is_never_negative() => return self.clone(),
            _ if (&Size::ZERO - self).is_never_negative() => return Size::ZERO,
            _ => {}
        }
        // `max(max(x, 0) - c, 0)` is `max(x - c, 0)`, which keeps a slice of a slice as simple as one slice.
        if let Size::Symbolic(polynomial) = self
            && let [(constant, c @ ..0), (atoms, 1)] = &polynomial.terms[..]
            && let ([], [Atom::Positive(inner)]) = (&constant[..], &atoms[..])
        {
            return (inner + &Size::Const(*c)).positive_part();
        }
        Atom::Positive(self.clone()).into()
    }

    pub fn magnitude(&self) -> Size {
        &self.positive_part() + &(&Size::ZERO - self).positive_part()
    }

    pub fn larger(&self, other: &Size) -> Size {
        let (a, b) = if self > other { (self, other) } else { (other, self) };
        b + &(a - b).positive_part()
    }

    pub fn smaller(&self, other: &Size) -> Size {
        let (a, b) = if self > other { (self, other) } else { (other, self) };
        a - &(a - b).positive_part()
    }

    /// `self / divisor`, if that divides term by term. A symbolic divisor is taken not to be 0.
    pub fn exact_div(&self, divisor: &Size) -> Option<Size> {
        if self == divisor && *self != Size::ZERO {
            return Some(Size::ONE);
        }
        let [(factors, scale)] = &divisor.terms()?[..] else { return None };
        let mut terms = self.terms()?;
        for (atoms, coefficient) in &mut terms {
            for factor in factors {
                atoms.remove(atoms.iter().position(|atom| atom == factor)?);
            }
            *coefficient = coefficient.checked_div(*scale).filter(|_| *coefficient % scale == 0)?;
        }
        Size::from_terms(terms)
    }

    /// Python's `//`. A symbolic divisor that is 0 at the call gives 0.
    pub fn floor_div(&self, divisor: &Size) -> Size {
        match (self, divisor) {
            (_, Size::Const(0)) => Size::Invalid,
            (Size::Const(a), Size::Const(b)) => floor_div(*a, *b).map_or(Size::Invalid, Size::Const),
            (_, Size::Const(_)) if let Some(quotient) = self.exact_div(divisor) => quotient,
            _ => Atom::Quotient(self.clone(), divisor.clone()).into(),
        }
    }

    pub fn product<'a>(sizes: impl IntoIterator<Item = &'a Size>) -> Size {
        sizes.into_iter().fold(Size::ONE, |product, size| &product * size)
    }

    /// The value, given those of the named sizes.
    #[inline]
    pub fn eval(&self, named: &[i64]) -> Result<i64> {
        match self {
            Size::Const(value) => Ok(*value),
            _ => self.value(named).ok_or_else(invalid_size),
        }
    }

    fn value(&self, named: &[i64]) -> Option<i64> {
        let terms = match self {
            Size::Const(value) => return Some(*value),
            Size::Symbolic(polynomial) => &polynomial.terms,
            Size::Invalid => return None,
        };
        let atom = |atom: &Atom| match atom {
            Atom::Named(index) | Atom::Signed(index) => named.get(*index).copied(),
            Atom::Quotient(a, b) => floor_div(a.value(named)?, b.value(named)?),
            Atom::Positive(a) => Some(a.value(named)?.max(0)),
        };
        terms.iter().try_fold(0i64, |sum, (atoms, coefficient)| {
            sum.checked_add(atoms.iter().try_fold(*coefficient, |product, factor| product.checked_mul(atom(factor)?))?)
        })
    }

    /// Works it out in other terms, which `step` makes one operation at a time.
    pub fn compute<T>(&self, step: &mut impl FnMut(Operation<T>) -> Option<T>) -> Option<T> {
        let mut sum = None;
        for (atoms, coefficient) in self.terms()? {
            let is_scaled = coefficient != 1 || atoms.is_empty();
            let mut product = if is_scaled { Some(step(Operation::Const(coefficient))?) } else { None };
            for atom in &atoms {
                let operation = match atom {
                    Atom::Named(index) | Atom::Signed(index) => Operation::Named(*index),
                    Atom::Quotient(a, b) => Operation::Apply("floor_divide", a.compute(step)?, b.compute(step)?),
                    Atom::Positive(a) => Operation::Apply("maximum", a.compute(step)?, step(Operation::Const(0))?),
                };
                let factor = step(operation)?;
                product = Some(match product {
                    Some(product) => step(Operation::Apply("multiply", product, factor))?,
                    None => factor,
                });
            }
            sum = match sum {
                Some(sum) => Some(step(Operation::Apply("add", sum, product?))?),
                None => product,
            };
        }
        sum.or_else(|| step(Operation::Const(0)))
    }

    /// The same formula of other sizes, which `named` gives.
    pub fn substituted(&self, named: &mut impl FnMut(usize) -> Option<Size>) -> Option<Size> {
        let size = self.compute(&mut |operation| match operation {
            Operation::Const(value) => Some(Size::Const(value)),
            Operation::Named(name) => named(name),
            Operation::Apply(op, a, b) => fold_sizes(op, &a, &b),
        });
        size.filter(|size| *size != Size::Invalid)
    }

    /// The size as it could be written in a kernel.
    pub fn show(&self, names: &[String]) -> String {
        let Some(terms) = self.terms() else { return "?".into() };
        let bracketed = |size: &Size| match size.as_const().is_some() || size.as_named().is_some() {
            true => size.show(names),
            false => format!("({})", size.show(names)),
        };
        let mut text = String::new();
        for (atoms, coefficient) in terms.iter().rev() {
            let scale =
                (coefficient.unsigned_abs() != 1 || atoms.is_empty()).then(|| coefficient.unsigned_abs().to_string());
            let alone = scale.is_none() && atoms.len() == 1 && *coefficient > 0;
            let factors = atoms.iter().map(|atom| match atom {
                Atom::Named(index) | Atom::Signed(index) => names[*index].clone(),
                Atom::Quotient(a, b) if alone => format!("{} // {}", bracketed(a), bracketed(b)),
                Atom::Quotient(a, b) => format!("({} // {})", bracketed(a), bracketed(b)),
                Atom::Positive(a) => format!("max({}, 0)", a.show(names)),
            });
            text += match (text.is_empty(), *coefficient < 0) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            };
            text += &scale.into_iter().chain(factors).collect::<Vec<_>>().join(" * ");
        }
        if text.is_empty() { "0".into() } else { text }
    }
}

#[cold]
pub(crate) fn invalid_size() -> Error {
    error!(Limit, "a size overflows 64 bits, or is too complex")
}

fn floor_div(a: i64, b: i64) -> Option<i64> {
    if b == 0 {
        return Some(0);
    }
    Some(a.checked_div(b)? - i64::from(a % b != 0 && (a < 0) != (b < 0)))
}

impl Atom {
    fn visit_names(&self, visit: &mut impl FnMut(usize)) {
        match self {
            Atom::Named(index) | Atom::Signed(index) => visit(*index),
            Atom::Quotient(a, b) => [a, b].into_iter().for_each(|size| size.visit_names(visit)),
            Atom::Positive(a) => a.visit_names(visit),
        }
    }

    fn weight(&self) -> u32 {
        match self {
            Atom::Named(_) | Atom::Signed(_) => 1,
            // Nesting weighs more than width, since it is what takes stack.
            Atom::Quotient(a, b) => 4 + a.weight() + b.weight(),
            Atom::Positive(a) => 4 + a.weight(),
        }
    }

    fn is_never_negative(&self) -> bool {
        match self {
            Atom::Named(_) | Atom::Positive(_) => true,
            Atom::Signed(_) => false,
            Atom::Quotient(a, b) => a.is_never_negative() && b.is_never_negative(),
        }
    }
}

impl From<Atom> for Size {
    fn from(atom: Atom) -> Size {
        Size::from_terms(smallvec![(smallvec![atom], 1)]).unwrap_or(Size::Invalid)
    }
}

impl ops::Add for &Size {
    type Output = Size;

    fn add(self, other: &Size) -> Size {
        let sum = || match (self, other) {
            (Size::Const(a), Size::Const(b)) => a.checked_add(*b).map(Size::Const),
            (Size::Const(0), size) | (size, Size::Const(0)) => Some(size.clone()),
            _ => Size::from_terms(self.terms()?.into_iter().chain(other.terms()?).collect()),
        };
        sum().unwrap_or(Size::Invalid)
    }
}

impl ops::Sub for &Size {
    type Output = Size;

    fn sub(self, other: &Size) -> Size {
        self + &(other * &Size::Const(-1))
    }
}

impl ops::Mul for &Size {
    type Output = Size;

    fn mul(self, other: &Size) -> Size {
        let product = || match (self, other) {
            (Size::Const(a), Size::Const(b)) => a.checked_mul(*b).map(Size::Const),
            (Size::Const(1), size) | (size, Size::Const(1)) => Some(size.clone()),
            _ => {
                let (left, right) = (self.terms()?, other.terms()?);
                if left.len() * right.len() > MAX_WEIGHT as usize {
                    return None;
                }
                let mut terms = Terms::new();
                for ((a, a_scale), (b, b_scale)) in left.iter().flat_map(|a| right.iter().map(move |b| (a, b))) {
                    let mut atoms: SmallVec<_> = a.iter().chain(b).cloned().collect();
                    atoms.sort_unstable();
                    terms.push((atoms, a_scale.checked_mul(*b_scale)?));
                }
                Size::from_terms(terms)
            }
        };
        product().unwrap_or(Size::Invalid)
    }
}

/// Python's operator on sizes, by the name of its op. A unary one ignores `b`.
pub(crate) fn fold_sizes(name: &str, a: &Size, b: &Size) -> Option<Size> {
    let count = b.as_const().filter(|count| (0..63).contains(count));
    Some(match name {
        "negative" => &Size::ZERO - a,
        "positive" => a.clone(),
        // A size cannot be compared with the ends of `i64` without overflow.
        "maximum" if b.as_const() != Some(i64::MIN) => a.larger(b),
        "minimum" if b.as_const() != Some(i64::MAX) => a.smaller(b),
        "add" => a + b,
        "subtract" => a - b,
        "multiply" => a * b,
        "floor_divide" => a.floor_div(b),
        "remainder" => a - &(b * &a.floor_div(b)),
        "power" => Size::product(std::iter::repeat_n(a, count? as usize)),
        "left_shift" => a * &Size::Const(1 << count?),
        "right_shift" => a.floor_div(&Size::Const(1 << count?)),
        _ => return None,
    })
}
