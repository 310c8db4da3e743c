//! Running a call's kernel into NumPy's arrays.

use cinn_jit::host::{Datum, Items, ProcedureCall, Returned, Sequence};
use cinn_jit::{BoundCall, DType, Output, OutputLayout};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use smallvec::SmallVec;

use crate::array::{self, Array, Strides};
use crate::bridge::{Bridge, Made};
use crate::errors::{self, OrRaise};
use crate::threads;
use crate::value::Value;

/// Less work than this takes a few microseconds, and getting the GIL back from a busy thread takes milliseconds.
const TINY: u64 = 1 << 14;

/// Gives one of a call's objects by the place that [`Returned`] has for it.
pub type Objects<'a, 'py> = dyn Fn(usize) -> Option<&'a Value<'py>> + 'a;

/// NumPy's argument `order`.
#[derive(Clone, Copy)]
pub enum Order {
    Keep,
    RowMajor,
    ColumnMajor,
    /// Column-major if that is what keeping the order gives, and otherwise row-major.
    Either,
}

impl Order {
    pub fn parse(py: Python<'_>, text: &str) -> PyResult<Self> {
        Ok(match text {
            "K" | "k" => Order::Keep,
            "C" | "c" => Order::RowMajor,
            "F" | "f" => Order::ColumnMajor,
            "A" | "a" => Order::Either,
            _ => {
                return Err(errors::named(
                    py,
                    "ValueError",
                    &format!("order must be 'C', 'F', 'A' or 'K', not '{text}'"),
                ));
            }
        })
    }

    /// An array that has been made already, in this order.
    fn arranged(self, array: Bound<'_, PyAny>) -> PyResult<Bound<'_, PyAny>> {
        let letter = match self {
            Order::Keep => return Ok(array),
            Order::RowMajor => "C",
            Order::ColumnMajor => "F",
            Order::Either => "A",
        };
        array.call_method1("copy", (letter,))
    }

    #[inline]
    fn allocate<'py>(self, py: Python<'py>, layout: &OutputLayout) -> PyResult<Array<'py>> {
        let (dtype, shape) = (layout.dtype(), layout.shape());
        let after = |sizes: &[usize]| sizes.iter().map(|&size| size.max(1) as isize).product();
        let by_rows = || Strides::from_iter((0..shape.len()).map(|axis| after(&shape[axis + 1..])));
        let by_columns = || Strides::from_iter((0..shape.len()).map(|axis| after(&shape[..axis])));
        match self {
            Order::Keep => Array::empty(py, dtype, shape, layout.strides()),
            Order::Either if by_columns()[..] != *layout.strides() => Array::empty(py, dtype, shape, &by_rows()),
            Order::RowMajor => Array::empty(py, dtype, shape, &by_rows()),
            Order::ColumnMajor | Order::Either => Array::empty(py, dtype, shape, &by_columns()),
        }
    }
}

/// Runs the call into new arrays. `threads` overrides the kernel's own option.
pub fn into_new<'py>(
    py: Python<'py>,
    call: &BoundCall<'_>,
    order: Order,
    threads: Option<usize>,
    objects: &Objects<'_, 'py>,
) -> PyResult<Bound<'py, PyAny>> {
    if let Some(procedure) = call.procedure() {
        return run_procedure(py, &procedure.or_raise(py)?, (call, order), threads, objects);
    }
    let mut arrays = SmallVec::<[Array<'py>; 4]>::new();
    for layout in call.outputs() {
        arrays.push(order.allocate(py, &layout.or_raise(py)?)?);
    }
    run(py, call, &arrays, threads)?;
    if matches!(call.returned(), Returned::Output(_))
        && let Some(only) = arrays.pop()
    {
        return only.into_result();
    }
    let results = arrays.into_iter().map(Array::into_result).collect::<PyResult<Vec<_>>>()?;
    arrange(py, (call.returned(), &[]), &mut |place| Ok(results[place].clone()), objects)
}

/// A procedure's results, and the objects that have been made of them so far.
fn run_over<'py>(
    py: Python<'py>,
    call: &ProcedureCall<'_>,
    threads: Option<usize>,
    bridge: &Bridge<'_, 'py>,
) -> PyResult<(Vec<Option<Datum>>, Made<'py>)> {
    // SAFETY: the bridge attaches for all that it does with Python's objects, and those in data are only counted.
    let results = unsafe { threads::detach_here(py, || call.run(threads, bridge)) }.or_raise(py);
    let mut made = Made::new();
    let finished = bridge.finish(&mut made);
    results.and_then(|results| finished.map(|()| (results, made)))
}

fn run_procedure<'py>(
    py: Python<'py>,
    call: &ProcedureCall<'_>,
    (bound, order): (&BoundCall<'_>, Order),
    threads: Option<usize>,
    objects: &Objects<'_, 'py>,
) -> PyResult<Bound<'py, PyAny>> {
    let objects = &|place| objects(place);
    let bridge = Bridge::new(py, bound, objects);
    let (results, mut made) = run_over(py, call, threads, &bridge)?;
    let mut result = |place: usize| match &results[place] {
        Some(array @ Datum::Array(_)) => order.arranged(bridge.to_python(array, &mut made)?),
        Some(other) => bridge.to_python(other, &mut made),
        None => Err(errors::named(py, "RuntimeError", "a result has no value")),
    };
    arrange(py, (bound.returned(), &results), &mut result, objects)
}

/// Runs the call into `out`, which is one array or a tuple of them. With a rule for `casting`, a result is cast and
/// broadcast to fit, and an error leaves `out` as it was; without one, it must fit as it is.
pub fn into_given(
    call: &BoundCall<'_>,
    out: &Bound<'_, PyAny>,
    casting: Option<&str>,
    threads: Option<usize>,
) -> PyResult<()> {
    let py = out.py();
    if let Some(procedure) = call.procedure() {
        return procedure_into((call, &procedure.or_raise(py)?), out, casting, threads);
    }
    let (mut arrays, mut copies) = (SmallVec::<[Array<'_>; 4]>::new(), Vec::new());
    for (layout, target) in call.outputs().zip(targets(call, out, casting)?) {
        let layout = layout.or_raise(py)?;
        let direct = Array::taking(&target, layout.dtype(), layout.shape());
        arrays.push(match direct.filter(|_| casting.is_none() || !call.may_fail()) {
            Some(array) => array,
            None => {
                let array = Order::Keep.allocate(py, &layout)?;
                copies.push((target, array.object().clone()));
                array
            }
        });
    }
    run(py, call, &arrays, threads)?;
    copies.into_iter().try_for_each(|(target, result)| target.set_item(py.Ellipsis(), result))
}

/// The same for a procedure, whose results' shapes are known only once it has run.
fn procedure_into(
    (bound, call): (&BoundCall<'_>, &ProcedureCall<'_>),
    out: &Bound<'_, PyAny>,
    casting: Option<&str>,
    threads: Option<usize>,
) -> PyResult<()> {
    let py = out.py();
    let bridge = Bridge::new(py, bound, &|_| None);
    let (results, mut made) = run_over(py, call, threads, &bridge)?;
    let results = Vec::from_iter(results.into_iter().flatten());
    let types = results.iter().filter_map(|result| match result {
        _ if let Some((number, _)) = result.as_number() => Some((number.dtype(), &[][..])),
        Datum::Array(array) => Some((array.dtype(), array.shape())),
        _ => None,
    });
    for (target, result) in targets_for(&Vec::from_iter(types), out, casting)?.into_iter().zip(&results) {
        target.set_item(py.Ellipsis(), bridge.to_python(result, &mut made)?)?;
    }
    Ok(())
}

/// The array to write each result to. All are checked before any is written.
pub fn targets<'py>(
    call: &BoundCall<'_>,
    out: &Bound<'py, PyAny>,
    casting: Option<&str>,
) -> PyResult<SmallVec<[Bound<'py, PyAny>; 4]>> {
    let layouts = call.outputs().collect::<cinn_jit::Result<SmallVec<[_; 2]>>>().or_raise(out.py())?;
    targets_for(
        &SmallVec::<[_; 2]>::from_iter(layouts.iter().map(|layout| (layout.dtype(), layout.shape()))),
        out,
        casting,
    )
}

fn targets_for<'py>(
    types: &[(DType, &[usize])],
    out: &Bound<'py, PyAny>,
    casting: Option<&str>,
) -> PyResult<SmallVec<[Bound<'py, PyAny>; 4]>> {
    let (py, wanted) = (out.py(), types.len());
    let given: SmallVec<[_; 4]> = match out.cast::<PyTuple>() {
        Ok(several) => several.iter().collect(),
        Err(_) => [out.clone()].into_iter().collect(),
    };
    if given.len() != wanted {
        let message = format!("`out` must have an array for each of {wanted} result(s), but has {}", given.len());
        return Err(errors::named(py, "ValueError", &message));
    }
    let target = |(&(dtype, shape), given): (&(DType, &[usize]), Bound<'py, PyAny>)| {
        if Array::taking(&given, dtype, shape).is_some() {
            return Ok(given);
        }
        let (dtype, shape) = (array::descr_of(py, dtype)?, PyTuple::new(py, shape)?);
        py.import("cinn_jit._arrays")?.call_method1("to_target", (given, dtype, shape, casting))
    };
    types.iter().zip(given).map(target).collect()
}

#[inline]
fn run(py: Python<'_>, call: &BoundCall<'_>, arrays: &[Array<'_>], threads: Option<usize>) -> PyResult<()> {
    let limited = threads.map(|count| call.kernel().with_threads(count));
    let (kernel, inputs) = (limited.as_ref().unwrap_or(call.kernel()), call.inputs());
    let run = |outputs: &mut [Output<'_>]| match call.work() < TINY {
        true => kernel.call_into(inputs, outputs),
        false => threads::detach(py, || kernel.call_into(inputs, outputs)),
    };
    let outcome = match arrays {
        [only] if call.kernel().output_dtypes().len() == 1 => only.output().and_then(|output| run(&mut [output])),
        _ => call.updated().and_then(|mut all| {
            arrays.iter().try_for_each(|array| array.output().map(|output| all.push(output)))?;
            run(&mut all)
        }),
    };
    outcome.or_raise(py)
}

/// The Python value of `returned`, which a procedure's results have a say in.
fn arrange<'py>(
    py: Python<'py>,
    (returned, chosen_by): (&Returned, &[Option<Datum>]),
    result: &mut dyn FnMut(usize) -> PyResult<Bound<'py, PyAny>>,
    objects: &Objects<'_, 'py>,
) -> PyResult<Bound<'py, PyAny>> {
    let object = |place: usize| objects(place).and_then(Value::object).cloned();
    Ok(match returned.chosen(chosen_by) {
        Returned::Output(place) => result(*place)?,
        Returned::Argument(place) if let Some(object) = object(*place) => object,
        Returned::Number(place) => result(*place)?.call_method0(intern!(py, "item"))?,
        Returned::Numbers(place, Sequence::Bytes, _) => result(*place)?.call_method0("tobytes")?,
        Returned::Numbers(place, sequence, items) => {
            let list = match items {
                Items::Python => result(*place)?.call_method0("tolist")?.cast_into::<PyList>()?,
                _ => PyList::new(py, result(*place)?.try_iter()?.collect::<PyResult<Vec<_>>>()?)?,
            };
            if *sequence == Sequence::Tuple { list.to_tuple().into_any() } else { list.into_any() }
        }
        Returned::Series(place, sources) => {
            let sources = Vec::from_iter(sources.iter().copied().filter_map(object));
            py.import("cinn_jit._series")?.call_method1("labelled", (result(*place)?, sources))?
        }
        chosen @ (Returned::Tuple(items) | Returned::List(items)) => {
            let items = items.iter().map(|item| arrange(py, (item, chosen_by), result, objects));
            let list = PyList::new(py, items.collect::<PyResult<Vec<_>>>()?)?;
            if let Returned::Tuple(_) = chosen { list.to_tuple().into_any() } else { list.into_any() }
        }
        _ => py.None().into_bound(py),
    })
}
