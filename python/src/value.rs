//! Python's objects, as the compiler sees them.

use cinn_jit::host::{Key, Kind, Object};
use cinn_jit::{Error, ErrorKind, Input, Output, Scalar};
use numpy::PyArrayDescr;
use pyo3::exceptions::{PyKeyError, PyLookupError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyComplex, PyDict, PyFloat, PyInt, PyList, PySlice, PyString, PyTuple, PyType};

use crate::array::{self, Array, HeldInput};
use crate::code::{Code, Import};
use crate::errors::{self, OrRaise};

/// Where an object was found, which decides what a sequence of numbers is.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A list is an array.
    Argument,
    /// A variable of `evaluate`. A list or a tuple is an array, and there are no functions or other objects.
    Variable,
    /// What the function's own text refers to, and so means what it does in Python.
    Member,
}

pub enum Value<'py> {
    Data(HeldInput<'py>),
    /// Anything whose members, if it has any, are its attributes and items.
    Plain(Kind, Bound<'py, PyAny>),
    Function(Kind, Bound<'py, PyAny>, Bound<'py, Code>),
    /// The two mappings that `evaluate` takes its variables from.
    Variables([Bound<'py, PyAny>; 2]),
}

impl<'py> Value<'py> {
    #[inline]
    pub fn new(object: Bound<'py, PyAny>, role: Role) -> PyResult<Self> {
        match Array::of(&object) {
            Some(array) => Value::array(array),
            None => Value::other(object, role),
        }
    }

    #[inline]
    fn array(array: Array<'py>) -> PyResult<Self> {
        let py = array.object().py();
        HeldInput::array(array).or_raise(py).map(Value::Data)
    }

    fn other(object: Bound<'py, PyAny>, role: Role) -> PyResult<Self> {
        let number = |input| Ok(Value::Data(HeldInput::number(input)));
        let kind = if let Ok(float) = object.cast_exact::<PyFloat>() {
            return number(Input::weak(float.value()));
        } else if let Ok(flag) = object.cast_exact::<PyBool>() {
            return number(Input::weak(flag.is_true()));
        } else if object.is_exact_instance_of::<PyInt>() {
            match object.extract::<i64>().map(Input::weak).or_else(|_| object.extract::<u64>().map(Input::weak)) {
                Ok(input) => return number(input),
                Err(_) => Kind::Int(object.extract().map_err(|_| too_wide(object.py()))?),
            }
        } else if let Ok(z) = object.cast_exact::<PyComplex>() {
            return number(Input::weak(Scalar::complex(z.real(), z.imag())));
        } else if object.is_none() {
            Kind::None
        } else if let Some(known) = known(&object)? {
            return Value::described(object, known, role);
        } else if let Ok(text) = object.cast::<PyString>() {
            Kind::Str(text.to_string_lossy().into())
        } else if let Some(array) = Array::of_scalar(&object)? {
            return Value::array(array);
        } else if let Some(tuple) = object.cast::<PyTuple>().ok().filter(|_| role != Role::Variable) {
            Kind::Tuple(tuple.len())
        } else if let Some(list) = object.cast::<PyList>().ok().filter(|_| role == Role::Member) {
            Kind::List(list.len())
        } else if let Some(dtype) = object.cast::<PyArrayDescr>().ok().and_then(array::dtype_of) {
            Kind::DType(dtype)
        } else if object.is_exact_instance_of::<PySlice>() {
            Kind::Slice
        } else if object.is(object.py().Ellipsis()) {
            Kind::Ellipsis
        } else {
            static DESCRIBE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
            let describe = DESCRIBE.import(object.py(), "cinn_jit._objects", "describe")?;
            let description = describe.call1((&object, role == Role::Variable))?;
            return Value::described(object, description, role);
        };
        Ok(Value::Plain(kind, object))
    }

    /// `description` is what `describe` gives for `object`.
    fn described(object: Bound<'py, PyAny>, description: Bound<'py, PyAny>, role: Role) -> PyResult<Self> {
        static METHOD: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let py = object.py();
        let kind = if let Ok(import) = description.cast_exact::<Import>() {
            Kind::Import(import.get().0.clone())
        } else if let Ok(code) = description.cast::<Code>() {
            return Ok(Value::Function(Kind::Def(code.get().source.clone()), object, code.clone()));
        } else if !description.is_none() {
            return Value::new(description, role);
        } else if let Ok(list) = object.cast::<PyList>() {
            Kind::List(list.len())
        } else if object.is_exact_instance(METHOD.import(py, "types", "MethodType")?) {
            Kind::Method
        } else {
            Kind::Other(object.get_type().name()?.to_string().into())
        };
        Ok(Value::Plain(kind, object))
    }

    fn find(&self, key: &Key) -> PyResult<Option<Bound<'py, PyAny>>> {
        match (self, key) {
            (Value::Function(_, function, code), Key::Name(name)) => code.get().name(function, name),
            (Value::Function(_, function, code), Key::Default(param)) => code.get().default(function, param),
            (Value::Variables([locals, globals]), Key::Name(name)) => {
                let name = PyString::new(locals.py(), name);
                variable(locals, &name)?.map_or_else(|| variable(globals, &name), |found| Ok(Some(found)))
            }
            (Value::Plain(Kind::Slice, slice), Key::Item(place)) => part(slice, &["start", "stop", "step"], *place),
            (Value::Plain(Kind::Method, method), Key::Item(place)) => part(method, &["__func__", "__self__"], *place),
            (Value::Plain(_, object), Key::Attribute(name)) => object.getattr_opt(&**name),
            (Value::Plain(_, object), Key::Item(place)) => item(object.py(), object.get_item(place)),
            (Value::Plain(_, object), Key::Entry(name)) => item(object.py(), object.get_item(&**name)),
            _ => Ok(None),
        }
    }
}

impl Object for Value<'_> {
    #[inline]
    fn kind(&self) -> &Kind {
        match self {
            Value::Data(_) => &Kind::Data,
            Value::Plain(kind, _) | Value::Function(kind, ..) => kind,
            Value::Variables(_) => &Kind::None,
        }
    }

    #[inline]
    fn input(&self) -> Option<&Input<'_>> {
        if let Value::Data(held) = self { Some(held.get()) } else { None }
    }

    fn output(&self) -> Option<Output<'_>> {
        if let Value::Data(held) = self { held.output() } else { None }
    }

    fn member(&self, key: &Key) -> cinn_jit::Result<Option<Self>> {
        let role = if matches!(self, Value::Variables(_)) { Role::Variable } else { Role::Member };
        let Some(found) = self.find(key).map_err(errors::from_python)? else { return Ok(None) };
        match Value::new(found, role).map_err(errors::from_python)? {
            Value::Function(..) if role == Role::Variable => {
                Err(Error::new(ErrorKind::Type, "a variable of an expression cannot be a function"))
            }
            value => Ok(Some(value)),
        }
    }
}

/// What `describe` has said before about this object, or about its code if it is a function.
fn known<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    static KNOWN: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    static FUNCTION: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = object.py();
    let address = match object.is_exact_instance(FUNCTION.import(py, "types", "FunctionType")?) {
        true => object.getattr(intern!(py, "__code__"))?.as_ptr(),
        false => object.as_ptr(),
    };
    KNOWN.import(py, "cinn_jit._objects", "KNOWN")?.get_item(address.addr())
}

fn variable<'py>(mapping: &Bound<'py, PyAny>, name: &Bound<'py, PyString>) -> PyResult<Option<Bound<'py, PyAny>>> {
    if let Ok(dict) = mapping.cast_exact::<PyDict>() {
        return dict.get_item(name);
    }
    match mapping.get_item(name) {
        Err(error) if error.is_instance_of::<PyKeyError>(mapping.py()) => Ok(None),
        found => found.map(Some),
    }
}

fn part<'py>(object: &Bound<'py, PyAny>, names: &[&str], place: usize) -> PyResult<Option<Bound<'py, PyAny>>> {
    names.get(place).map(|name| object.getattr(*name)).transpose()
}

fn item<'py>(py: Python<'py>, found: PyResult<Bound<'py, PyAny>>) -> PyResult<Option<Bound<'py, PyAny>>> {
    match found {
        Err(error) if error.is_instance_of::<PyLookupError>(py) || error.is_instance_of::<PyTypeError>(py) => Ok(None),
        found => found.map(Some),
    }
}

fn too_wide(py: Python<'_>) -> PyErr {
    errors::named(py, "OverflowError", "an int may have at most 128 bits; pass a float")
}
