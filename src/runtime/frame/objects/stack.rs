//! `np.array` of a list, whose items may be numbers, arrays, or lists and tuples of them.

use super::{Datum, List, too_large};
use crate::base::error::{Result, bail};
use crate::base::tensor::{DType, Layout, Scalar, Tensor};
use crate::runtime::frame::Array;

pub(super) fn array_of(items: &Datum, dtype: Option<DType>, promote: fn(DType, DType) -> DType) -> Result<Array> {
    if let Datum::List(list) = items
        && let Some(vector) = plain_vector(list, dtype)?
    {
        return Ok(vector);
    }
    let (mut shape, mut common) = (Vec::new(), None);
    find_shape(items, &mut shape)?;
    each_leaf(items, &shape, &mut |leaf| {
        let own = match leaf {
            _ if let Some((number, _)) = leaf.as_number() => number.dtype(),
            Datum::Array(array) => array.dtype(),
            _ => bail!(Type, "an array cannot hold a `{}`", leaf.class()),
        };
        common = Some(common.map_or(own, |common| promote(common, own)));
        Ok(())
    })?;
    let (dtype, mut bytes) = (dtype.or(common).unwrap_or(DType::F64), Vec::new());
    bytes.try_reserve_exact(Layout::dense(dtype, &shape)?.count() * dtype.size()).map_err(too_large)?;
    let push = |bytes: &mut Vec<u8>, number: Scalar| {
        bytes.extend_from_slice(
            &if number.dtype() == dtype { number } else { number.cast(dtype) }.to_bytes()[..dtype.size()],
        );
    };
    each_leaf(items, &shape, &mut |leaf| {
        match leaf {
            _ if let Some((number, is_weak)) = leaf.as_number() => {
                push(&mut bytes, if is_weak { fitting(number, dtype)? } else { number })
            }
            Datum::Array(array) if array.dtype() == dtype => {
                bytes.extend_from_slice(array.view().to_tensor()?.as_bytes())
            }
            Datum::Array(array) => array.view().to_tensor()?.scalars().for_each(|number| push(&mut bytes, number)),
            _ => {}
        }
        Ok(())
    })?;
    Tensor::from_bytes(dtype, &shape, &bytes).map(Array::new)
}

/// The commonest case: numbers of 64 bits that have the dtype already.
fn plain_vector(list: &List, dtype: Option<DType>) -> Result<Option<Array>> {
    let Some(items) = list.as_it_is() else { return Ok(None) };
    let Some(dtype @ (DType::I64 | DType::F64)) = dtype.or_else(|| Some(items.real(0)?.dtype)) else { return Ok(None) };
    let mut vector = Tensor::zeros(dtype, &[items.len()])?;
    for (place, word) in vector.view_mut().as_mut_words::<u64>()?.iter_mut().enumerate() {
        match items.real(place) {
            Some(real) if real.dtype == dtype => *word = real.bits,
            _ => return Ok(None),
        }
    }
    Ok(Some(Array::new(vector)))
}

/// NumPy wraps its own numbers, but not Python's.
fn fitting(number: Scalar, dtype: DType) -> Result<Scalar> {
    if number.dtype().is_complex() && !dtype.is_complex() {
        bail!(Type, "an array of {dtype} cannot hold a complex number");
    } else if dtype.is_integer() && number.dtype() != dtype {
        let ((least, greatest), value) = (dtype.integer_range(), number.to_f64());
        if value.is_nan() {
            bail!(Argument, "an array of {dtype} cannot hold a NaN");
        } else if !(least..=greatest).contains(&if number.dtype().is_float() {
            value as i128
        } else {
            number.to_i128()
        }) {
            bail!(Argument as OverflowError, "{number} does not fit {dtype}");
        }
    }
    Ok(number)
}

/// That which the first items lead to.
fn find_shape(datum: &Datum, shape: &mut Vec<usize>) -> Result<()> {
    let mut of_items = |items: &[Datum]| {
        shape.push(items.len());
        items.first().map_or(Ok(()), |first| find_shape(first, shape))
    };
    match datum {
        Datum::List(list) => of_items(&list.items()?)?,
        Datum::Tuple(tuple) => of_items(&tuple.items)?,
        Datum::Array(array) => shape.extend(array.shape()),
        _ => {}
    }
    Ok(())
}

fn each_leaf(datum: &Datum, shape: &[usize], visit: &mut dyn FnMut(&Datum) -> Result<()>) -> Result<()> {
    match datum {
        Datum::List(list) if shape.first() == Some(&list.len()) => {
            list.items()?.iter().try_for_each(|item| each_leaf(item, &shape[1..], visit))
        }
        Datum::Tuple(tuple) if shape.first() == Some(&tuple.items.len()) => {
            tuple.items.iter().try_for_each(|item| each_leaf(item, &shape[1..], visit))
        }
        Datum::Array(array) if array.shape() == shape => visit(datum),
        _ if shape.is_empty() && !matches!(datum, Datum::List(_) | Datum::Tuple(_) | Datum::Array(_)) => visit(datum),
        _ => bail!(Argument, "the items of this list have different shapes, so they make no array"),
    }
}
