//! What is worked out once about a function's code, or about one of NumPy's objects.

use std::sync::Arc;

use cinn_jit::host::{Manner, Source};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString, PyTuple};

/// The source of a code object, and where a function that has it finds its outer names and its defaults.
#[pyclass(frozen, subclass, module = "cinn_jit._native")]
pub struct Code {
    pub source: Source,
    globals: Vec<(String, Py<PyString>)>,
    cells: Vec<String>,
    positional: Vec<String>,
}

#[pymethods]
impl Code {
    #[new]
    fn new(
        text: &str,
        place: (String, u32, String),
        manner: (Option<String>, Vec<(String, String)>, bool, bool),
        globals: Vec<Bound<'_, PyString>>,
        cells: Vec<String>,
        positional: Vec<String>,
    ) -> Self {
        let ((file, line, class), (signatures, locals, divides_as_numpy, trusts_prange)) = (place, manner);
        let globals = globals.into_iter().map(|name| (name.to_string(), name.unbind())).collect();
        let locals = locals.into_iter().filter_map(|(name, dtype)| Some((name, dtype.parse().ok()?))).collect();
        let manner = Manner { signatures: signatures.map(Into::into), locals, divides_as_numpy, trusts_prange };
        Code { source: Source::new(text, &file, line).in_class(&class).in_manner(manner), globals, cells, positional }
    }
}

/// What a look-up gives.
pub type Found<'py> = PyResult<Option<Bound<'py, PyAny>>>;

impl Code {
    /// What `name` means in `function` just now.
    pub fn name<'py>(&self, function: &Bound<'py, PyAny>, name: &str) -> Found<'py> {
        let py = function.py();
        if let Some(place) = self.cells.iter().position(|cell| cell == name) {
            let cell = function.getattr(intern!(py, "__closure__"))?.get_item(place)?;
            // It fails for a variable that has no value yet.
            return Ok(cell.getattr(intern!(py, "cell_contents")).ok());
        }
        let Some((_, key)) = self.globals.iter().find(|global| global.0 == name) else { return Ok(None) };
        let among = |names| function.getattr(names)?.cast_into::<PyDict>()?.get_item(key);
        match among(intern!(py, "__globals__"))? {
            None => among(intern!(py, "__builtins__")),
            found => Ok(found),
        }
    }

    pub fn default<'py>(&self, function: &Bound<'py, PyAny>, param: &str) -> Found<'py> {
        let py = function.py();
        let Some(from_end) = self.positional.iter().rev().position(|name| name == param) else {
            let defaults = function.getattr(intern!(py, "__kwdefaults__"))?;
            return defaults.cast::<PyDict>().map_or(Ok(None), |defaults| defaults.get_item(param));
        };
        let Ok(defaults) = function.getattr(intern!(py, "__defaults__"))?.cast_into::<PyTuple>() else {
            return Ok(None);
        };
        defaults.len().checked_sub(from_end + 1).map(|place| defaults.get_item(place)).transpose()
    }
}

/// The Python function that a caller's text is the source of.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Scope {
    pub function: Py<PyAny>,
    pub code: Py<Code>,
    /// The `__code__` that `code` describes.
    loaded: Py<PyAny>,
    options: Py<PyString>,
}

impl Scope {
    /// The caller to use instead, if the function has been given another `__code__`.
    #[inline]
    pub fn successor<'py>(&self, py: Python<'py>) -> Found<'py> {
        static CALLER: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        if self.function.bind(py).getattr(intern!(py, "__code__"))?.is(&self.loaded) {
            return Ok(None);
        }
        CALLER.import(py, "cinn_jit._functions", "current_caller")?.call1((&self.function, &self.options)).map(Some)
    }
}

/// The dotted path of a module or function that the language may know.
#[pyclass(frozen, module = "cinn_jit._native")]
pub struct Import(pub Arc<str>);

#[pymethods]
impl Import {
    #[new]
    fn new(path: &str) -> Self {
        Import(path.into())
    }
}
