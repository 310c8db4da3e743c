//! The compiler's questions as Python's objects, and Python's answers as sketches.

use std::sync::Arc;

use cinn_jit::host::{Answer, Container, Effect, Holder, Length, Question, Record, Sketch};
use cinn_jit::{DType, Scalar};
use numpy::PyArrayDescr;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyComplex, PyDict, PyFloat, PyInt, PyList, PySet, PyString, PyTuple};

use crate::array::{self, Array};
use crate::errors;
use crate::run::Objects;
use crate::value::Value;

/// No container of the compiler's holds others deeper than this, so one that holds itself is refused too.
const MOST_NESTED: usize = 12;

pub fn questions(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    MODULE.get_or_try_init(py, || py.import("cinn_jit._questions").map(Bound::unbind)).map(|module| module.bind(py))
}

pub fn answer<'py>(py: Python<'py>, question: &Question, objects: &Objects<'_, 'py>) -> PyResult<Answer> {
    let args = question.args.iter().map(|arg| to_python(py, arg, objects)).collect::<PyResult<Vec<_>>>();
    if let ([Sketch::Import(path), _], Ok([_, object])) = (&question.args[..], args.as_deref())
        && &**path == "cinn_jit.layout"
    {
        return Ok(type_of(object, 0)?
            .map_or_else(|problem| Answer::Raises("NotImplementedError".into(), problem), Answer::Known));
    }
    let keywords = Vec::from_iter(question.keywords.iter().map(|keyword| &**keyword));
    let (sort, name, value): (String, String, Bound<'py, PyAny>) =
        questions(py)?.call_method1("answer", (args?, keywords))?.extract()?;
    let effect = match &*sort {
        "raises" => return Ok(Answer::Raises(name, value.extract()?)),
        "known" => return constant(&value).map(Answer::Known),
        "pure" => Effect::None,
        "writes" => Effect::Writes,
        _ => Effect::Other,
    };
    let mut result = Sketch::NEVER;
    for example in value.try_iter()? {
        match type_of(&example?, 0)? {
            Ok(own) => result = merged(result, own),
            Err(problem) => return Ok(Answer::Raises("NotImplementedError".into(), problem)),
        }
    }
    Ok(Answer::Late { name: name.into(), result, effect })
}

/// A constant, or else an instance of one of the classes in `_questions` that stand for types.
pub fn to_python<'py>(py: Python<'py>, sketch: &Sketch, objects: &Objects<'_, 'py>) -> PyResult<Bound<'py, PyAny>> {
    let stand_in = |class: &str, args: Bound<'py, PyTuple>| questions(py)?.call_method1(class, args);
    match sketch {
        Sketch::None => Ok(py.None().into_bound(py)),
        Sketch::Ellipsis => Ok(py.Ellipsis().into_bound(py)),
        Sketch::Int(value) => Ok(value.into_pyobject(py)?.into_any()),
        Sketch::Number(number, true) => Ok(number_to_python(py, *number)),
        Sketch::Number(number, false) => Array::scalar(py, *number),
        Sketch::Text(text) => Ok(PyString::new(py, text).into_any()),
        Sketch::DType(dtype) => Ok(array::descr_of(py, *dtype)?.into_any()),
        Sketch::Import(path) => questions(py)?.call_method1("resolve", (&**path,)),
        Sketch::Argument(place) => objects(*place)
            .and_then(Value::object)
            .cloned()
            .ok_or_else(|| errors::named(py, "TypeError", "this object cannot be passed on")),
        Sketch::Items(holder, items) => {
            holding(py, holder, items.iter().map(|item| to_python(py, item, objects)).collect::<PyResult<_>>()?)
        }
        Sketch::Scalar(dtype, is_weak) => {
            stand_in("AnyScalar", (array::descr_of(py, *dtype)?, *is_weak == Some(true)).into_pyobject(py)?)
        }
        Sketch::Array(dtype, lengths) => {
            let sizes = lengths.iter().map(|length| match length {
                Length::Any => None,
                Length::Fixed(size) => Some(*size),
                Length::AtMostOne => Some(1),
            });
            stand_in("AnyArray", (array::descr_of(py, *dtype)?, PyTuple::new(py, sizes)?).into_pyobject(py)?)
        }
        Sketch::Container(container, _) => {
            stand_in("AnyObject", (format!("builtins.{}", container.name()),).into_pyobject(py)?)
        }
        Sketch::Opaque(class) => stand_in("AnyObject", (&**class,).into_pyobject(py)?),
        _ => stand_in("AnyObject", ("builtins.object",).into_pyobject(py)?),
    }
}

pub fn holding<'py>(py: Python<'py>, holder: &Holder, items: Vec<Bound<'py, PyAny>>) -> PyResult<Bound<'py, PyAny>> {
    Ok(match holder {
        Holder::Tuple => PyTuple::new(py, items)?.into_any(),
        Holder::Record(record) => {
            questions(py)?.call_method1("resolve", (&*record.path,))?.call_method1("_make", (items,))?
        }
        Holder::Container(Container::List) => PyList::new(py, items)?.into_any(),
        Holder::Container(Container::Set) => PySet::new(py, items)?.into_any(),
        Holder::Container(Container::Dict) => PyDict::from_sequence(PyList::new(py, items)?.as_any())?.into_any(),
    })
}

pub fn number_to_python(py: Python<'_>, number: Scalar) -> Bound<'_, PyAny> {
    match number.dtype() {
        DType::Bool => PyBool::new(py, number.to_bits() != 0).to_owned().into_any(),
        DType::U64 => PyInt::new(py, number.to_bits()).into_any(),
        dtype if dtype.is_integer() => PyInt::new(py, number.cast(DType::I64).to_bits() as i64).into_any(),
        dtype if dtype.is_float() => PyFloat::new(py, number.to_f64()).into_any(),
        _ => PyComplex::from_doubles(py, number.parts()[0].to_f64(), number.parts()[1].to_f64()).into_any(),
    }
}

/// The value of a number, and whether it is one of Python's.
pub fn number_of(object: &Bound<'_, PyAny>) -> PyResult<Option<(Scalar, bool)>> {
    let own = if let Ok(float) = object.cast_exact::<PyFloat>() {
        float.value().into()
    } else if object.is_exact_instance_of::<PyInt>() {
        object
            .extract::<i64>()
            .map_err(|_| errors::named(object.py(), "OverflowError", "an int may have at most 64 bits here"))?
            .into()
    } else if let Ok(flag) = object.cast_exact::<PyBool>() {
        flag.is_true().into()
    } else if let Ok(z) = object.cast_exact::<PyComplex>() {
        Scalar::complex(z.real(), z.imag())
    } else {
        return Ok(Array::of_scalar(object)?.and_then(|array| Some((array.view().ok()?.get(&[])?, false))));
    };
    Ok(Some((own, true)))
}

/// What holds the items of a tuple or a container, and those. A dict's are pairs.
pub fn parts_of<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<(Holder, Vec<Bound<'py, PyAny>>)>> {
    let holder = if object.is_exact_instance_of::<PyTuple>() {
        Holder::Tuple
    } else if object.is_instance_of::<PyTuple>()
        && let Ok(fields) = object.getattr("_fields")
    {
        let path = questions(object.py())?.call_method1("path_of", (object.get_type(),))?.extract::<String>()?.into();
        Holder::Record(Arc::new(Record { path, fields: fields.extract()? }))
    } else if let Some(container) = container_of(object)? {
        Holder::Container(container)
    } else {
        return Ok(None);
    };
    // Without a GIL, another thread may change a dict or a set while this goes over it.
    let is_table = object.is_exact_instance_of::<PyDict>() || object.is_exact_instance_of::<PySet>();
    let steady = if is_table { object.call_method0("copy")? } else { object.clone() };
    let items = if holder == Holder::Container(Container::Dict) { steady.call_method0("items")? } else { steady };
    Ok(Some((holder, items.try_iter()?.collect::<PyResult<_>>()?)))
}

/// Numba's typed lists and dicts count too.
pub fn container_of(object: &Bound<'_, PyAny>) -> PyResult<Option<Container>> {
    Ok(if object.is_exact_instance_of::<PyList>() {
        Some(Container::List)
    } else if object.is_exact_instance_of::<PyDict>() {
        Some(Container::Dict)
    } else if object.is_exact_instance_of::<PySet>() {
        Some(Container::Set)
    } else {
        match object.get_type().fully_qualified_name()?.to_str()? {
            "numba.typed.typedlist.List" => Some(Container::List),
            "numba.typed.typeddict.Dict" => Some(Container::Dict),
            _ => None,
        }
    })
}

fn constant(object: &Bound<'_, PyAny>) -> PyResult<Sketch> {
    Ok(if object.is_none() {
        Sketch::None
    } else if object.is_exact_instance_of::<PyInt>() {
        Sketch::Int(object.extract()?)
    } else if let Some((number, is_weak)) = number_of(object)? {
        Sketch::Number(number, is_weak)
    } else if let Ok(text) = object.cast_exact::<PyString>() {
        Sketch::Text(text.to_string_lossy().into())
    } else if let Some(dtype) = object.cast::<PyArrayDescr>().ok().and_then(array::dtype_of) {
        Sketch::DType(dtype)
    } else if let Some((holder, items)) = parts_of(object)? {
        Sketch::Items(holder, items.iter().map(constant).collect::<PyResult<_>>()?)
    } else {
        Sketch::Import(questions(object.py())?.call_method1("path_of", (object,))?.extract::<String>()?.into())
    })
}

/// The type of a value inside `depth` others, or why it has none.
fn type_of(object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Result<Sketch, String>> {
    if let Some((number, is_weak)) = number_of(object)? {
        return Ok(Ok(Sketch::Scalar(number.dtype(), Some(is_weak))));
    } else if let Some(array) = Array::of(object) {
        let length = |&size: &usize| if size == 1 { Length::AtMostOne } else { Length::Any };
        return Ok(Ok(Sketch::Array(array.dtype(), array.shape().iter().map(length).collect())));
    } else if object.is_none() {
        return Ok(Ok(Sketch::None));
    } else if object.is_exact_instance_of::<PyString>() {
        return Ok(Ok(Sketch::Opaque(Sketch::STR.into())));
    }
    let Some((holder, items)) = parts_of(object)?.filter(|_| depth < MOST_NESTED) else {
        let path = questions(object.py())?.call_method1("opaque_class", (object,))?.extract::<Option<String>>()?;
        let problem = format!("a `{}` cannot be held or given at run time here", object.get_type().name()?);
        return Ok(path.map(|path| Sketch::Opaque(path.into())).ok_or(problem));
    };
    let (mut types, mut all) = (Vec::new(), Sketch::NEVER);
    for item in &items {
        match (type_of(item, depth + 1)?, &holder) {
            (Ok(own), Holder::Container(_)) => all = merged(all, own),
            (Ok(own), _) => types.push(own),
            (problem, _) => return Ok(problem),
        }
    }
    Ok(Ok(match (holder, all) {
        (Holder::Container(Container::Dict), Sketch::Items(_, pair))
            if let Ok(pair) = pair.clone().into_boxed_slice().try_into() =>
        {
            Sketch::Container(Container::Dict, pair)
        }
        (Holder::Container(Container::List), all) => Sketch::Container(Container::List, Box::new([Sketch::NEVER, all])),
        (Holder::Container(container), all) => Sketch::Container(container, Box::new([all, Sketch::NEVER])),
        (holder, _) => Sketch::Items(holder, types),
    }))
}

/// The type that holds both.
fn merged(known: Sketch, new: Sketch) -> Sketch {
    if known == new {
        return known;
    }
    let options = |sketch| if let Sketch::Either(options) = sketch { options } else { vec![sketch] };
    let mut all = options(known);
    for option in options(new) {
        match all.iter().enumerate().find_map(|(place, own)| Some((place, of_one_class(own, &option)?))) {
            Some((place, both)) => all[place] = both,
            // The compiler takes no more, and tuples of many lengths would make this slow.
            None if all.len() > 8 => {}
            None => all.push(option),
        }
    }
    if all.len() == 1 { all.remove(0) } else { Sketch::Either(all) }
}

fn of_one_class(a: &Sketch, b: &Sketch) -> Option<Sketch> {
    let each = |a: &[Sketch], b: &[Sketch]| Vec::from_iter(a.iter().zip(b).map(|(a, b)| merged(a.clone(), b.clone())));
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Sketch::Scalar(dtype, _), Sketch::Scalar(other, _)) if dtype == other => Sketch::Scalar(*dtype, None),
        (Sketch::Array(dtype, a), Sketch::Array(other, b)) if (dtype, a.len()) == (other, b.len()) => {
            Sketch::Array(*dtype, a.iter().zip(b).map(|(a, b)| if a == b { *a } else { Length::Any }).collect())
        }
        (Sketch::Items(holder, a), Sketch::Items(other, b)) if (holder, a.len()) == (other, b.len()) => {
            Sketch::Items(holder.clone(), each(a, b))
        }
        (Sketch::Container(container, a), Sketch::Container(other, b)) if container == other => {
            Sketch::Container(*container, each(&a[..], &b[..]).into_boxed_slice().try_into().ok()?)
        }
        _ => return None,
    })
}
