//! Python's objects, as the compiler sees them. What an object is goes by its exact type, never by what it converts to.

use cinn_jit::host::{Answer, Container, Conversion, Items, Key, Kind, Object, Question, Sequence};
use cinn_jit::{DType, Error, ErrorKind, Input, Output, Scalar};
use numpy::PyArrayDescr;
use pyo3::exceptions::{PyKeyError, PyLookupError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyComplex, PyDict, PyFloat, PyInt, PySlice, PyString, PyType};

use crate::array::{self, Array, HeldInput};
use crate::code::{Code, Found, Import};
use crate::errors;
use crate::sequence;
use crate::sketch;

/// Where an object was found, which decides which sequences stand for arrays.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// An argument of a jitted function, or a member of any object: none does.
    Python,
    /// An argument of kernel text: a list of numbers does, and so do `bytes`.
    Text,
    /// A variable of `evaluate`: any list or tuple does, and so do `bytes` and a `range`.
    Variable,
}

/// What `describe` says of an object that is not to be replaced by another.
#[pyclass(frozen, from_py_object, module = "cinn_jit._native")]
#[derive(Clone, Copy)]
pub enum Sort {
    Derived,
    Foreign,
    Other,
    Series,
    Str,
    Tuple,
}

/// A conversion, and the dtype that it is asked for.
type Way = (Conversion, Option<DType>);

pub enum Value<'py> {
    Data(HeldInput<'py>),
    /// One of Python's or NumPy's numbers.
    Number(HeldInput<'py>),
    /// The array that was made of another object in this way.
    Converted(HeldInput<'py>, Bound<'py, PyAny>, Way),
    /// Anything whose members, if it has any, are its attributes and items.
    Plain(Kind, Bound<'py, PyAny>),
    Function(Kind, Bound<'py, PyAny>, Bound<'py, Code>),
    /// The two mappings that `evaluate` takes its variables from.
    Variables([Bound<'py, PyAny>; 2]),
}

impl<'py> Value<'py> {
    #[inline(always)]
    pub fn new(object: Bound<'py, PyAny>, role: Role) -> PyResult<Self> {
        match Array::of(&object) {
            Some(array) => Ok(Value::Data(HeldInput::array(array)?)),
            None => Value::other(object, role),
        }
    }

    /// The object that a function gives back where it returns this.
    pub fn object(&self) -> Option<&Bound<'py, PyAny>> {
        match self {
            Value::Converted(_, object, (Conversion::Plain, _))
            | Value::Plain(_, object)
            | Value::Function(_, object, _) => Some(object),
            Value::Data(held) | Value::Converted(held, ..) => held.object(),
            _ => None,
        }
    }

    /// The array that its elements are in.
    pub fn array(&self) -> Option<&Bound<'py, PyAny>> {
        if let Value::Data(held) | Value::Converted(held, ..) = self { held.object() } else { None }
    }

    fn other(object: Bound<'py, PyAny>, role: Role) -> PyResult<Self> {
        let number = |input| Ok(Value::Number(HeldInput::number(input)));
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
        } else if let Ok(text) = object.cast_exact::<PyString>() {
            Kind::Str(text.to_string_lossy().into())
        } else if let Some(array) = Array::of_scalar(&object)? {
            return Ok(Value::Number(HeldInput::array(array)?));
        } else if let Some((own, len)) = sequence::exactly(&object) {
            let is_array = role == Role::Variable || (role == Role::Text && own == Sequence::List);
            match sequence::as_numbers(&object, if is_array { 0 } else { sequence::SHORT + 1 }) {
                Some(numbers) => numbers,
                None if role == Role::Variable || (is_array && len == 0) => {
                    Kind::Numbers { layers: vec![own], items: Items::Mixed }
                }
                None if own == Sequence::List => Kind::List(len),
                None => Kind::Tuple(len),
            }
        } else if role != Role::Variable && object.is_exact_instance_of::<PyDict>() {
            Kind::Container(Container::Dict)
        } else if role == Role::Python && object.is_exact_instance_of::<PyBytes>() {
            Kind::Numbers { layers: vec![Sequence::Bytes], items: Items::Python }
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
        let type_name = || PyResult::Ok(object.get_type().name()?.to_string().into());
        let kind = if let Ok(import) = description.cast_exact::<Import>() {
            Kind::Import(import.get().0.clone())
        } else if let Ok(code) = description.cast::<Code>() {
            return Ok(Value::Function(Kind::Def(code.get().source.clone()), object, code.clone()));
        } else if let Ok(sort) = description.cast_exact::<Sort>() {
            match sort.get() {
                Sort::Derived => Kind::Derived,
                Sort::Foreign => Kind::Foreign(type_name()?),
                Sort::Series => Kind::Series,
                Sort::Str => Kind::Str(object.cast::<PyString>()?.to_string_lossy().into()),
                Sort::Tuple => Kind::Tuple(object.len()?),
                Sort::Other if object.is_instance(METHOD.import(object.py(), "types", "MethodType")?)? => Kind::Method,
                Sort::Other if let Some(container) = sketch::container_of(&object)? => Kind::Container(container),
                Sort::Other => Kind::Other(type_name()?),
            }
        } else if description.is_callable() {
            return Value::new(description, role);
        } else {
            return Value::converted(object, &description, (Conversion::Plain, None));
        };
        Ok(Value::Plain(kind, object))
    }

    fn converted(object: Bound<'py, PyAny>, array: &Bound<'py, PyAny>, way: Way) -> PyResult<Self> {
        let Some(array) = Array::of(array) else {
            let message = object
                .py()
                .import("cinn_jit._objects")?
                .call_method1("refusal_of", (array.getattr("dtype")?,))?
                .to_string();
            return Err(errors::named(object.py(), "TypeError", &message));
        };
        Ok(Value::Converted(HeldInput::array(array)?, object, way))
    }

    fn find(&self, key: &Key) -> Found<'py> {
        match (self, key) {
            (Value::Function(_, function, code), Key::Name(name)) => code.get().name(function, name),
            (Value::Function(_, function, code), Key::Default(param)) => code.get().default(function, param),
            (Value::Function(_, function, _), Key::Import(path)) => {
                let found = function.py().import("cinn_jit._objects")?.call_method1("imported", (&**path, function))?;
                Ok(Some(found).filter(|found| !found.is_none()))
            }
            (Value::Variables([locals, globals]), Key::Name(name) | Key::Function(name)) => {
                let name = PyString::new(locals.py(), name);
                let is_wanted = |found: &Bound<'py, PyAny>| matches!(key, Key::Name(_)) || found.is_callable();
                match variable(locals, &name)?.filter(is_wanted) {
                    None => Ok(variable(globals, &name)?.filter(is_wanted)),
                    found => Ok(found),
                }
            }
            (Value::Plain(Kind::Slice, slice), Key::Item(place)) => part(slice, &["start", "stop", "step"], *place),
            (Value::Plain(Kind::Method, method), Key::Item(place)) => part(method, &["__func__", "__self__"], *place),
            (Value::Plain(Kind::Derived, number), Key::Item(_)) => {
                number.py().import("cinn_jit._objects")?.call_method1("underived", (number,)).map(Some)
            }
            (Value::Plain(_, object), Key::Callee) => {
                static CALLEE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
                CALLEE.import(object.py(), "cinn_jit._objects", "callee")?.call1((object,)).map(Some)
            }
            (Value::Plain(_, object) | Value::Function(_, object, _), Key::Attribute(name)) => {
                object.getattr_opt(&**name)
            }
            (Value::Plain(_, object), Key::Item(place)) => item(object.py(), object.get_item(place)),
            (Value::Plain(_, object), Key::Entry(name)) => item(object.py(), object.get_item(&**name)),
            (Value::Plain(_, object), Key::Length) => {
                item(object.py(), object.len().map(|len| PyInt::new(object.py(), len).into_any()))
            }
            _ => Ok(None),
        }
    }

    fn try_member(&self, key: &Key) -> PyResult<Option<Self>> {
        if let (Value::Plain(_, object), &Key::Array(conversion, dtype)) = (self, key) {
            let way = (conversion, dtype);
            return Value::converted(object.clone(), &convert(object, way)?, way).map(Some);
        }
        let role =
            if matches!((self, key), (Value::Variables(_), Key::Name(_))) { Role::Variable } else { Role::Python };
        self.find(key)?.map(|found| Value::new(found, role)).transpose()
    }
}

impl<'py> Object for Value<'py> {
    #[inline]
    fn kind(&self) -> &Kind {
        match self {
            Value::Data(_) | Value::Number(_) | Value::Converted(..) => &Kind::Data,
            Value::Plain(kind, _) | Value::Function(kind, ..) => kind,
            Value::Variables(_) => &Kind::None,
        }
    }

    #[inline]
    fn input(&self) -> Option<&Input<'_>> {
        if let Value::Data(held) | Value::Number(held) | Value::Converted(held, ..) = self {
            Some(held.get())
        } else {
            None
        }
    }

    fn is_array(&self) -> bool {
        self.array().is_some()
    }

    fn is_same(&self, other: &Self) -> bool {
        matches!((self, other), (Value::Function(_, a, _), Value::Function(_, b, _)) | (Value::Plain(_, a), Value::Plain(_, b)) if a.is(b))
    }

    fn output(&self) -> Option<Output<'_>> {
        match self {
            Value::Data(held) => held.output(),
            // A conversion that copies gives other memory each time, and a write to that would be lost.
            Value::Converted(held, object, way) => {
                let again = convert(object, *way).ok().as_ref().and_then(Array::of)?;
                held.output().filter(|_| held.is_at(&again))
            }
            _ => None,
        }
    }

    fn member(&self, key: &Key) -> cinn_jit::Result<Option<Self>> {
        match (self, key, self.try_member(key).map_err(errors::from_python)?) {
            (Value::Variables(_), Key::Name(_), Some(Value::Function(..))) => {
                Err(Error::new(ErrorKind::Type, "a variable of an expression cannot be a function"))
            }
            (.., member) => Ok(member),
        }
    }

    fn answer<'a>(question: &Question, objects: &dyn Fn(usize) -> Option<&'a Self>) -> cinn_jit::Result<Option<Answer>>
    where
        Self: 'a,
    {
        // SAFETY: a call is bound while its thread is attached, which is what its objects' lifetime stands for.
        let py: Python<'py> = unsafe { Python::assume_attached() };
        sketch::answer(py, question, &|place| objects(place)).map(Some).map_err(errors::from_python)
    }

    fn check_aligned(arrays: &[&Self]) -> cinn_jit::Result<()> {
        static CHECK: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let objects = Vec::from_iter(arrays.iter().filter_map(|array| array.object()));
        let Some(py) = objects.first().map(|first| first.py()) else { return Ok(()) };
        let checked = CHECK.import(py, "cinn_jit._series", "check_aligned").and_then(|check| check.call1((objects,)));
        checked.map(drop).map_err(errors::from_python)
    }
}

fn convert<'py>(object: &Bound<'py, PyAny>, (conversion, dtype): Way) -> PyResult<Bound<'py, PyAny>> {
    static CONVERT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = object.py();
    let name = match conversion {
        Conversion::Plain => intern!(py, "plain"),
        Conversion::AsArray => intern!(py, "asarray"),
        Conversion::FromBuffer => intern!(py, "frombuffer"),
        Conversion::FromDlpack => intern!(py, "from_dlpack"),
        Conversion::ToNumpy => intern!(py, "to_numpy"),
        Conversion::Numpy => intern!(py, "numpy"),
    };
    let dtype = dtype.map(|dtype| array::descr_of(py, dtype)).transpose()?;
    CONVERT.import(py, "cinn_jit._arrays", "convert")?.call1((object, name, dtype))
}

/// What `describe` has said before about this object, or about its code if it is a function.
fn known<'py>(object: &Bound<'py, PyAny>) -> Found<'py> {
    static KNOWN: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    static FUNCTION: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = object.py();
    let address = match object.is_exact_instance(FUNCTION.import(py, "types", "FunctionType")?) {
        true => object.getattr(intern!(py, "__code__"))?.as_ptr(),
        false => object.as_ptr(),
    };
    KNOWN.import(py, "cinn_jit._objects", "KNOWN")?.get_item(address.addr())
}

fn variable<'py>(mapping: &Bound<'py, PyAny>, name: &Bound<'py, PyString>) -> Found<'py> {
    let py = mapping.py();
    if let Ok(dict) = mapping.cast_exact::<PyDict>() {
        return dict.get_item(name);
    }
    let lacks = || py.import("cinn_jit._objects")?.call_method1("lacks_column", (mapping, name))?.is_truthy();
    match mapping.get_item(name) {
        Err(error) if error.is_instance_of::<PyKeyError>(py) || lacks()? => Ok(None),
        found => found.map(Some),
    }
}

fn part<'py>(object: &Bound<'py, PyAny>, names: &[&str], place: usize) -> Found<'py> {
    names.get(place).map(|name| object.getattr(*name)).transpose()
}

fn item<'py>(py: Python<'py>, found: PyResult<Bound<'py, PyAny>>) -> Found<'py> {
    match found {
        Err(error) if error.is_instance_of::<PyLookupError>(py) || error.is_instance_of::<PyTypeError>(py) => Ok(None),
        found => found.map(Some),
    }
}

fn too_wide(py: Python<'_>) -> PyErr {
    errors::named(py, "OverflowError", "an int may have at most 128 bits; pass a float")
}
