//! Views, as arithmetic on an array's address, sizes and strides.

use std::slice::Iter;

use smallvec::SmallVec;

use super::array::{Array, place};
use crate::base::arguments::Input;
use crate::base::error::{Error, Result, error};
use crate::base::tensor::{DType, Layout, RawView, Scalar};
use crate::ir::graph::{Form, Graph, IndexMap};
use crate::ir::procedure::{Pick, Sharing, slice_of};
use crate::runtime::{Sizes, bind_inputs};

type Shape = SmallVec<[usize; 8]>;
type Strides = SmallVec<[isize; 8]>;

/// Makes `view` describe `whole[key]`, where `picks` has an item for each of its axes. That stays among its elements.
#[inline]
pub(super) fn pick(whole: &RawView, picks: &[Pick], numbers: &mut Iter<'_, Scalar>, view: &mut RawView) -> Result<()> {
    let offset = pick_layout(&whole.layout, picks, numbers, &mut view.layout)?;
    (view.dtype, view.data) = (whole.dtype, whole.data.wrapping_offset(offset * whole.dtype.size() as isize));
    Ok(())
}

/// The same for a layout alone. Gives the offset of the view's first element.
#[inline]
pub(crate) fn pick_layout(
    whole: &Layout,
    picks: &[Pick],
    numbers: &mut Iter<'_, Scalar>,
    view: &mut Layout,
) -> Result<isize> {
    let (mut axes, mut offset) = (whole.axes().enumerate(), 0);
    let mut number = || numbers.next().map_or(0, |number| number.to_bits() as i64);
    view.clear();
    for pick in picks {
        let own = if let Pick::NewAxis = pick { Some((0, (1, 0))) } else { axes.next() };
        let (axis, (size, stride)) = own.ok_or_else(|| error!(Internal, "a key has too many items"))?;
        let (first, count, step) = match *pick {
            Pick::Integer => {
                offset += place(number(), size, axis)? as isize * stride;
                continue;
            }
            Pick::Slice([false, false, false]) | Pick::NewAxis => (0, size, 1),
            Pick::Slice(given) => slice_of(size, given.map(|is_given| is_given.then(&mut number)))?,
        };
        offset += first * stride;
        view.push(count, stride * step);
    }
    axes.next().map_or(Ok(offset), |_| Err(error!(Internal, "a key has too few items")))
}

/// The one output of `graph`, which only rearranges its first parameter, `array`.
pub(super) fn rearrange(array: &Array, graph: &Graph, inputs: &[Input<'_>], sharing: Sharing) -> Result<Array> {
    let mut sizes = Sizes::new();
    bind_inputs(graph, inputs, &[], &mut sizes).map_err(Error::without_place)?;
    let copy = |array: &Array| array.view().to_tensor().map(Array::new);
    let mut view = if sharing == Sharing::Dense && !array.layout().is_dense() { copy(array)? } else { array.clone() };
    let chain =
        std::iter::successors(Some(&graph.nodes[graph.outputs[0]]), |node| Some(&graph.nodes[*node.inputs.first()?]));
    for node in SmallVec::<[_; 4]>::from_iter(chain).into_iter().rev() {
        let shape = node.shape.iter().map(|size| Ok(size.eval(&sizes)?.max(0) as usize)).collect::<Result<Shape>>()?;
        view = match &node.form {
            Form::Param(_) => view,
            Form::View(map) => through(&view, map, &shape, &sizes)?,
            Form::Reshape => {
                let source = if view.layout().reshaped(node.dtype, &shape).is_some() { view } else { copy(&view)? };
                let layout = source.layout().reshaped(node.dtype, &shape);
                source.remapped(
                    0,
                    &shape,
                    layout.ok_or_else(|| error!(Internal, "a copy has no such shape"))?.strides(),
                )?
            }
            Form::Part(part) => {
                let parts = view.as_parts();
                parts.remapped(*part as isize, &shape, &parts.layout().strides()[..shape.len()])?
            }
            Form::Map => view.reinterpreted(node.dtype)?,
            _ => return Err(error!(Internal, "a view does more than rearrange")),
        };
    }
    Ok(if sharing == Sharing::ReadOnly { view.read_only() } else { view })
}

fn through(array: &Array, map: &IndexMap, shape: &[usize], sizes: &[i64]) -> Result<Array> {
    let (mut offset, mut strides) = (0isize, Strides::from_elem(0, shape.len()));
    for (index, &stride) in map.0.iter().zip(array.layout().strides()).filter(|_| !shape.contains(&0)) {
        offset = offset.saturating_add(stride.saturating_mul(index.offset.eval(sizes)? as isize));
        for (axis, step) in index.terms.iter().filter(|term| shape[term.0] > 1) {
            strides[*axis] = strides[*axis].saturating_add(stride.saturating_mul(step.eval(sizes)? as isize));
        }
    }
    array.remapped(offset, shape, &strides)
}

/// `array[indices] = values`. Those are in row-major order without gaps, and no element is written unless all can be.
pub(super) fn scatter(array: &Array, values: &Array, indices: &[&Array]) -> Result<()> {
    if let [mask] = indices
        && mask.dtype() == DType::Bool
    {
        return array.write_where(values, mask);
    }
    array.check_writable()?;
    let columns =
        indices.iter().map(|indices| indices.view().as_slice::<i64>()).collect::<Result<SmallVec<[_; 4]>>>()?;
    let offset = |at: usize| {
        let mut axes = columns.iter().zip(array.layout().axes()).enumerate();
        axes.try_fold(0, |offset, (axis, (column, (size, stride)))| {
            Ok(offset + place(column[at], size, axis)? as isize * stride)
        })
    };
    let count = columns.iter().map(|column| column.len()).min().unwrap_or(0);
    let offsets = (0..count).map(offset).collect::<Result<Vec<_>>>()?;
    if values.shape().contains(&0) {
        return Ok(());
    }
    array.write_blocks(indices.len(), &offsets, values)
}

/// Why the code could not reach an element of `array`.
pub(super) fn bad_element(array: &Array, indices: &[Scalar]) -> Error {
    let problem = array.element(indices).and_then(|_| array.check_writable());
    problem.err().unwrap_or_else(|| error!(Internal, "an element that is there could not be reached"))
}
