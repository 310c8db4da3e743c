//! The classes that Python calls.

use cinn_jit::host::Kind;
use cinn_jit::testkit::Check;
use cinn_jit::{Allowed, BenchmarkPart, BoundCall, Compiler, Isa, Options, Stage};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit};
use smallvec::SmallVec;

use crate::array::Array;
use crate::code::{Code, Scope};
use crate::errors::{self, OrRaise};
use crate::run::{self, Objects, Order};
use crate::threads;
use crate::value::{Role, Value};

/// A text and its kernels.
#[pyclass(frozen, module = "cinn_jit._native")]
pub struct Function {
    inner: cinn_jit::Function,
    /// Whether its options settle the number of threads.
    has_threads: bool,
}

#[pymethods]
impl Function {
    #[staticmethod]
    fn of_text(py: Python<'_>, text: &str, options: &str) -> PyResult<Self> {
        let function = Function::new(options, |compiler| compiler.function(text)).or_raise(py)?;
        errors::warn(py, function.inner.kernel().map(cinn_jit::Kernel::warnings).unwrap_or_default())?;
        Ok(function)
    }

    #[staticmethod]
    fn of_code(py: Python<'_>, code: &Code, options: &str) -> PyResult<Self> {
        Function::new(options, |compiler| Ok(compiler.host_function(&code.source))).or_raise(py)
    }

    #[staticmethod]
    fn of_expression(py: Python<'_>, text: &str) -> PyResult<Self> {
        Function::new("", |compiler| compiler.host_expression(text)).or_raise(py)
    }

    /// Each parameter's name and dtype, if all have types.
    fn dtypes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let dtypes = PyDict::new(py);
        for param in self.inner.kernel().map_or(&[][..], |kernel| kernel.params()) {
            dtypes.set_item(param.name(), param.dtype().numpy_name())?;
        }
        Ok(dtypes)
    }

    fn params(&self) -> Vec<String> {
        self.inner.params().to_vec()
    }

    /// The text and the picture of its typed kernel, or else the text of each that it has compiled.
    fn explain(&self, py: Python<'_>) -> PyResult<(String, Option<String>)> {
        let typed = |kernel: &cinn_jit::Kernel| {
            let params = Vec::from_iter(kernel.params().iter().map(ToString::to_string));
            format!("{}({})\n{}", kernel.name(), params.join(", "), kernel.explain())
        };
        let picture = self.inner.kernel().map(|kernel| kernel.emit(Stage::Svg)).transpose().or_raise(py)?;
        Ok((self.inner.kernel().map_or_else(|| self.inner.explain(), typed), picture))
    }

    /// Evaluates an expression on the variables of two mappings. Unless it is to `run`, it only checks, and gives `None`.
    fn evaluate<'py>(
        &self,
        locals: Bound<'py, PyAny>,
        globals: Bound<'py, PyAny>,
        out: Option<Bound<'py, PyAny>>,
        order: &str,
        casting: &str,
        run: bool,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let py = locals.py();
        let order = Order::parse(py, order)?;
        self.bind(py, Some(&Value::Variables([locals, globals])), &[], &[], |call, objects| match (out, run) {
            (None, true) => run::into_new(py, call, order, self.threads(), objects).map(Some),
            (Some(out), true) => run::into_given(call, &out, Some(casting), self.threads()).map(|()| Some(out)),
            (Some(out), false) => run::targets(call, &out, Some(casting)).map(|_| None),
            (None, false) => Ok(None),
        })
    }
}

impl Function {
    fn new(
        options: &str,
        make: impl FnOnce(Compiler) -> cinn_jit::Result<cinn_jit::Function>,
    ) -> cinn_jit::Result<Self> {
        let inner = make(Compiler::new().with_options(options.parse::<Options>()?))?;
        Ok(Function { inner, has_threads: options.split_whitespace().any(|option| option.starts_with("threads=")) })
    }

    fn threads(&self) -> Option<usize> {
        threads::limit().filter(|_| !self.has_threads)
    }

    #[inline]
    fn bind<'py, T>(
        &self,
        py: Python<'py>,
        scope: Option<&Value<'py>>,
        args: &[Value<'py>],
        keywords: &[(&str, Value<'py>)],
        then: impl FnOnce(&BoundCall<'_>, &Objects<'_, 'py>) -> PyResult<T>,
    ) -> PyResult<T> {
        let bound = self.inner.bind_objects(scope, args, keywords, |call, objects| {
            if call.is_first() && self.inner.kernel().is_none() {
                errors::warn(py, call.kernel().warnings())?;
            }
            then(call, objects)
        });
        bound.or_raise(py)?
    }
}

/// A [`Function`] that can be called: the base of kernels and jitted functions.
#[pyclass(frozen, subclass, module = "cinn_jit._native")]
pub struct Caller {
    function: Py<Function>,
    scope: Option<Scope>,
}

type Part = (String, Vec<usize>, f64, f64, String);
type Keywords<'a, 'py> = Option<&'a Bound<'py, PyDict>>;

#[pymethods]
impl Caller {
    #[new]
    fn new(function: Py<Function>, scope: Option<Scope>) -> Self {
        Caller { function, scope }
    }

    #[pyo3(signature = (*args, **keywords))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if self.scope.is_some() {
            crate::errstate::check(args.py())?;
        }
        self.bind(args, keywords, |call, objects| {
            run::into_new(args.py(), call, Order::Keep, self.function.get().threads(), objects)
        })
    }

    fn _call_into<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        keywords: Keywords<'_, 'py>,
        out: &Bound<'py, PyAny>,
    ) -> PyResult<()> {
        self.bind(args, keywords, |call, _| run::into_given(call, out, None, self.function.get().threads()))
    }

    /// The text and the picture.
    fn _explain<'py>(&self, args: &Bound<'py, PyTuple>, keywords: Keywords<'_, 'py>) -> PyResult<(String, String)> {
        self.bind(args, keywords, |call, _| {
            Ok((call.explain(), call.kernel().emit_for(Stage::Svg, call.inputs()).or_raise(args.py())?))
        })
    }

    fn _emit<'py>(&self, stage: &str, args: &Bound<'py, PyTuple>, keywords: Keywords<'_, 'py>) -> PyResult<String> {
        let stage = stage.parse().or_raise(args.py())?;
        self.bind(args, keywords, |call, _| call.kernel().emit_for(stage, call.inputs()).or_raise(args.py()))
    }

    /// Makes the call, and says where its time has gone: each part's name, lines, seconds, share and printed row.
    fn _profile<'py>(&self, args: &Bound<'py, PyTuple>, keywords: Keywords<'_, 'py>) -> PyResult<Vec<Part>> {
        self.bind(args, keywords, |call, objects| {
            let run = || run::into_new(args.py(), call, Order::Keep, self.function.get().threads(), objects);
            let (result, parts) = cinn_jit::host::profile(call.kernel(), run);
            let part = |part: &BenchmarkPart| {
                (part.name.clone(), part.lines.clone(), part.seconds, part.share, part.to_string())
            };
            result.map(|_| parts.iter().map(part).collect())
        })
    }

    /// Runs the test kit on this call. For a procedure, it gives the options of the other ways to run that.
    fn _check<'py>(&self, args: &Bound<'py, PyTuple>, keywords: Keywords<'_, 'py>) -> PyResult<Vec<String>> {
        let available = Isa::ALL.iter().filter(|isa| isa.is_available());
        let ways = available.map(|isa| format!("isa={isa}")).chain(["backend=interp".into()]);
        let py = args.py();
        self.bind(args, keywords, |call, _| match Check::call(call).or_raise(py)?.run() {
            Ok(_) if call.procedure().is_some() => Ok(ways.collect()),
            Ok(_) => Ok(Vec::new()),
            Err(failure) => Err(errors::named(py, "AssertionError", &failure.to_string())),
        })
    }

    /// For each element of `values`, whether the language's error bounds allow it where this call gives `ours`.
    fn _allows<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        keywords: Keywords<'_, 'py>,
        ours: &Bound<'py, PyAny>,
        values: &Bound<'py, PyAny>,
    ) -> PyResult<Vec<bool>> {
        let py = args.py();
        let tensor = |array: &Bound<'py, PyAny>| {
            let array = Array::of(array).ok_or_else(|| errors::named(py, "TypeError", "expected a plain array"))?;
            array.view().and_then(|view| view.to_tensor()).or_raise(py)
        };
        let (ours, values) = (tensor(ours)?, tensor(values)?);
        let outputs = self.bind(args, keywords, |call, _| call.kernel().allowed(call.inputs()).or_raise(py))?;
        let is_ours = |allowed: &&Vec<Allowed>| {
            allowed.len() == ours.len()
                && allowed.iter().zip(ours.scalars()).all(|(allowed, value)| allowed.contains(value))
        };
        let pairs = outputs.iter().find(is_ours).into_iter().flatten().zip(values.scalars());
        Ok(pairs.map(|(allowed, value)| allowed.contains(value)).collect())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.scope.as_ref().map_or(Ok(()), |scope| visit.call(&scope.function))
    }
}

impl Caller {
    #[inline]
    fn bind<'py, T>(
        &self,
        args: &Bound<'py, PyTuple>,
        keywords: Keywords<'_, 'py>,
        then: impl FnOnce(&BoundCall<'_>, &Objects<'_, 'py>) -> PyResult<T>,
    ) -> PyResult<T> {
        let py = args.py();
        let scope = self.scope.as_ref();
        if let Some(successor) = scope.map_or(Ok(None), |scope| scope.successor(py))? {
            return successor.cast::<Caller>()?.get().bind(args, keywords, then);
        }
        let scope = scope.map(|Scope { function, code, .. }| {
            Value::Function(Kind::None, function.bind(py).clone(), code.bind(py).clone())
        });
        let role = if scope.is_some() { Role::Python } else { Role::Text };
        let mut values = SmallVec::<[Value<'py>; 6]>::new();
        for arg in args {
            values.push(Value::new(arg, role)?);
        }
        let Some(keywords) = keywords else { return self.function.get().bind(py, scope.as_ref(), &values, &[], then) };
        let given = Vec::from_iter(keywords);
        let named = given
            .iter()
            .map(|(name, value)| Ok((name.cast::<PyString>()?.to_str()?, Value::new(value.clone(), role)?)));
        self.function.get().bind(py, scope.as_ref(), &values, &named.collect::<PyResult<Vec<_>>>()?, then)
    }
}
