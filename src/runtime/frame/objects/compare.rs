//! Python's equality, order and hashing.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use super::Datum;
use crate::base::error::{Error, Result, bail};
use crate::base::sketch::{Container, Sketch};
use crate::base::tensor::{DType, Scalar};
use crate::ir::procedure::nan_has_no_place;

/// Whether the comparison holds that the op of this name stands for.
pub(super) fn holds(op: &str, a: &Datum, b: &Datum) -> Result<bool> {
    Ok(match op {
        "equal" => are_equal(a, b)?,
        "not_equal" => !are_equal(a, b)?,
        "less" => order(a, b)?.is_some_and(Ordering::is_lt),
        "less_equal" => order(a, b)?.is_some_and(Ordering::is_le),
        "greater" => order(a, b)?.is_some_and(Ordering::is_gt),
        _ => order(a, b)?.is_some_and(Ordering::is_ge),
    })
}

/// `a is b`, for what has a place of its own in memory.
pub(super) fn is_one(a: &Datum, b: &Datum) -> bool {
    match (a, b) {
        (Datum::List(a), Datum::List(b)) => Rc::ptr_eq(a, b),
        (Datum::Table(a), Datum::Table(b)) => Rc::ptr_eq(a, b),
        (Datum::Opaque(a), Datum::Opaque(b)) => Rc::ptr_eq(a, b),
        _ => false,
    }
}

#[inline]
pub(super) fn are_equal(a: &Datum, b: &Datum) -> Result<bool> {
    match (a, b) {
        (Datum::Real(x), Datum::Real(y)) if x.dtype == y.dtype && x.dtype.is_integer() => Ok(x.bits == y.bits),
        _ => are_others_equal(a, b),
    }
}

fn are_others_equal(a: &Datum, b: &Datum) -> Result<bool> {
    let all = |a: &[Datum], b: &[Datum]| Ok::<_, Error>(a.len() == b.len() && first_difference(a, b)?.is_none());
    Ok(match (a, b) {
        _ if is_one(a, b) => true,
        _ if let Some(((x, x_is_weak), (y, y_is_weak))) = a.as_number().zip(b.as_number()) => {
            let ([x, x_imaginary], [y, y_imaginary]) = (parts(x), parts(y));
            if x.to_f64().is_nan() && y.to_f64().is_nan() {
                return Err(nan_has_no_place());
            }
            let are_weak = [x_is_weak, y_is_weak];
            [(x, y), (x_imaginary, y_imaginary)]
                .into_iter()
                .all(|(x, y)| order_of_reals([x, y], are_weak) == Some(Ordering::Equal))
        }
        (Datum::Array(_), _) | (_, Datum::Array(_)) => {
            bail!(Type as ValueError, "an array in a container cannot be compared as a whole")
        }
        (Datum::Tuple(a), Datum::Tuple(b)) => all(&a.items, &b.items)?,
        (Datum::List(a), Datum::List(b)) => all(&a.items()?, &b.items()?)?,
        (Datum::Table(a), Datum::Table(b)) => {
            let (a, b) = (a.borrow(), b.borrow());
            (a.container(), a.len()) == (b.container(), b.len()) && a.is_within(&b)?
        }
        (Datum::Constant(a), Datum::Constant(b)) if a == b => true,
        _ if is_unknown(a) || is_unknown(b) => {
            bail!(Type as NotImplementedError, "only Python can compare {a} with {b}")
        }
        _ => matches!((a, b), (Datum::None, Datum::None)),
    })
}

/// Whether its class may have an `==` of its own.
fn is_unknown(datum: &Datum) -> bool {
    matches!(datum, Datum::Opaque(_))
        || matches!(datum, Datum::Constant(constant) if !matches!(**constant, Sketch::Text(_)))
}

fn parts(number: Scalar) -> [Scalar; 2] {
    if number.dtype().is_complex() { number.parts() } else { [number, 0i64.into()] }
}

fn first_difference<'d>(a: &'d [Datum], b: &'d [Datum]) -> Result<Option<(&'d Datum, &'d Datum)>> {
    for (a, b) in a.iter().zip(b) {
        if !are_equal(a, b)? {
            return Ok(Some((a, b)));
        }
    }
    Ok(None)
}

/// `None` if neither comes first and they are not equal, as with a NaN.
#[inline]
pub(super) fn order(a: &Datum, b: &Datum) -> Result<Option<Ordering>> {
    match (a, b) {
        (Datum::Real(x), Datum::Real(y)) => {
            Ok(order_of_reals([x, y].map(|own| Scalar::of_real(own.dtype, own.bits)), [x.is_weak, y.is_weak]))
        }
        _ => order_of_others(a, b),
    }
}

/// That of two tuples or lists, which the first items that are not equal decide.
fn order_of_items(a: &[Datum], b: &[Datum]) -> Result<Option<Ordering>> {
    for (a, b) in a.iter().zip(b) {
        let is_real = |item: &Datum| matches!(item, Datum::Real(_));
        match (is_real(a) && is_real(b)).then(|| order(a, b)).transpose()?.flatten() {
            Some(Ordering::Equal) => {}
            None if are_equal(a, b)? => {}
            None => return order(a, b),
            decided => return Ok(decided),
        }
    }
    Ok(Some(a.len().cmp(&b.len())))
}

fn order_of_others(a: &Datum, b: &Datum) -> Result<Option<Ordering>> {
    match (a, b) {
        (Datum::Tuple(a), Datum::Tuple(b)) => order_of_items(&a.items, &b.items),
        (Datum::List(a), Datum::List(b)) => order_of_items(&a.items()?, &b.items()?),
        (Datum::Table(a), Datum::Table(b))
            if [a, b].iter().all(|table| table.borrow().container() == Container::Set) =>
        {
            let (a, b) = (a.borrow(), b.borrow());
            Ok((a.is_within(&b)? || b.is_within(&a)?).then(|| a.len().cmp(&b.len())))
        }
        (Datum::Constant(a), Datum::Constant(b)) if let (Sketch::Text(a), Sketch::Text(b)) = (&**a, &**b) => {
            Ok(Some(a.cmp(b)))
        }
        (Datum::Array(_), _) | (_, Datum::Array(_)) => {
            bail!(Type as ValueError, "an array in a container cannot be compared as a whole")
        }
        _ => bail!(Type, "`<` is not defined between a `{}` and a `{}`", a.class(), b.class()),
    }
}

#[inline]
fn order_of_reals([x, y]: [Scalar; 2], are_weak: [bool; 2]) -> Option<Ordering> {
    match (x.dtype(), y.dtype()) {
        (DType::I64, DType::I64) => Some((x.to_bits() as i64).cmp(&(y.to_bits() as i64))),
        (DType::F64, DType::F64) => f64::from_bits(x.to_bits()).partial_cmp(&f64::from_bits(y.to_bits())),
        (a, b) if !a.is_float() && !b.is_float() => Some(x.to_i128().cmp(&y.to_i128())),
        // Python's own comparison is exact, and NumPy's converts a Python number to the other's dtype.
        _ if are_weak == [true; 2] => {
            x.to_f64().partial_cmp(&y.to_f64()).map(|rough| rough.then_with(|| whole(x).cmp(&whole(y))))
        }
        (_, b) if are_weak[0] && b.is_float() => x.cast(b).to_f64().partial_cmp(&y.to_f64()),
        (a, _) if are_weak[1] && a.is_float() => x.to_f64().partial_cmp(&y.cast(a).to_f64()),
        _ => x.to_f64().partial_cmp(&y.to_f64()),
    }
}

/// Its value, if that is a whole number.
#[inline]
fn whole(number: Scalar) -> Option<i128> {
    if !number.dtype().is_float() {
        return Some(number.to_i128());
    }
    Some(number.to_f64()).filter(|value| value.fract() == 0.0).map(|value| value as i128)
}

/// The value of a number that equals an `i64`.
#[inline]
pub(super) fn as_whole(key: &Datum) -> Option<i64> {
    let (number, _) = key.as_number()?;
    let [real, imaginary] = parts(number);
    whole(real).filter(|_| whole(imaginary) == Some(0))?.try_into().ok()
}

/// Numbers that have one value hash alike, whatever their types.
#[inline]
pub(super) fn hash(key: &Datum, state: &mut impl Hasher) -> Result<()> {
    match key {
        Datum::Real(real) if real.dtype == DType::I64 => state.write_u64(real.bits),
        _ => hash_other(key, state)?,
    }
    Ok(())
}

fn hash_other(key: &Datum, state: &mut impl Hasher) -> Result<()> {
    match key {
        _ if let Some((number, _)) = key.as_number() => match parts(number) {
            parts if parts.iter().any(|part| part.to_f64().is_nan()) => return Err(nan_has_no_place()),
            [real, _] => state.write_u64(whole(real).map_or(real.to_f64().to_bits(), |whole| whole as u64)),
        },
        Datum::Tuple(tuple) => tuple.items.iter().try_for_each(|item| hash(item, state))?,
        Datum::None => {}
        _ if is_unknown(key) => {
            bail!(Type as NotImplementedError, "a key must be a number, a string, `None` or a tuple of them")
        }
        Datum::Constant(text) => text.hash(state),
        _ => bail!(Type, "a `{}` cannot be a key, since it can change", key.class()),
    }
    Ok(())
}
