//! Which lists and tuples are data, whose length is not compiled in.

use cinn_jit::host::{Items, Kind, Sequence};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PyList, PyTuple};

use crate::array::{self, Array};

/// Up to this many numbers are each a value of their own, so that a loop over them is unrolled and fuses.
pub const SHORT: usize = 32;
const MOST_LAYERS: usize = 8;

/// Which of Python's own sequences `object` is, and its length.
pub fn exactly(object: &Bound<'_, PyAny>) -> Option<(Sequence, usize)> {
    match object.cast_exact::<PyList>() {
        Ok(list) => Some((Sequence::List, list.len())),
        Err(_) => object.cast_exact::<PyTuple>().ok().map(|tuple| (Sequence::Tuple, tuple.len())),
    }
}

/// [`Kind::Numbers`], if `sequence` starts with a number, however deep, and seems to hold at least `least` of them.
pub fn as_numbers(sequence: &Bound<'_, PyAny>, least: usize) -> Option<Kind> {
    let (mut layers, mut first) = (Vec::new(), sequence.clone());
    while let Some(layer) = exactly(&first).filter(|_| layers.len() < MOST_LAYERS) {
        layers.push(layer);
        first = first.get_item(0).ok()?;
    }
    let count = layers.iter().fold(1, |count: usize, layer| count.saturating_mul(layer.1));
    let is_pythons = first.is_exact_instance_of::<PyFloat>()
        || first.is_exact_instance_of::<PyInt>()
        || first.is_exact_instance_of::<PyBool>()
        || first.is_exact_instance_of::<PyComplex>();
    (count >= least && (is_pythons || array::is_scalar(&first))).then(|| {
        let items = match is_like(sequence, &layers, &first) {
            true if is_pythons => Items::Python,
            true if Array::of_scalar(&first).is_ok_and(|scalar| scalar.is_some()) => Items::NumPy,
            _ => Items::Mixed,
        };
        Kind::Numbers { layers: layers.iter().map(|layer| layer.0).collect(), items }
    })
}

/// Whether `object` is made of these layers, down to numbers of the type of `first` that one dtype holds.
fn is_like(object: &Bound<'_, PyAny>, layers: &[(Sequence, usize)], first: &Bound<'_, PyAny>) -> bool {
    let Some((own, inner)) = layers.split_first() else {
        return object.get_type_ptr() == first.get_type_ptr()
            && (!object.is_exact_instance_of::<PyInt>() || object.extract::<i64>().is_ok());
    };
    let is_fit = |item: Bound<'_, PyAny>| is_like(&item, inner, first);
    exactly(object) == Some(*own)
        && match object.cast_exact::<PyList>() {
            Ok(list) => list.iter().all(is_fit),
            Err(_) => object.cast_exact::<PyTuple>().is_ok_and(|tuple| tuple.iter().all(is_fit)),
        }
}
