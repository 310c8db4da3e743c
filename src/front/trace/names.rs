//! What names and attributes mean.

use std::f64::consts;

use super::advice::{lacking, stays_out, unknown};
use super::builtins::BUILTINS;
use super::containers::{ITERATION, STATEMENTS, own_methods};
use super::foreign::CONVERTERS;
use super::generators::Watched;
use super::grids::GRIDS;
use super::import::{MATH, SPECIAL};
use super::libraries::{NDARRAY, NUMEXPR, NUMPY, PYTHON};
use super::machine::Machine;
use super::value::{Module, Value};
use crate::base::error::{Error, Exception, Result, bail, error};
use crate::base::objects::Key;
use crate::base::tensor::{DType, Scalar};
use crate::front::builder::{Arg, Expr};

pub(super) const CONSTANTS: [(&str, f64); 5] =
    [("pi", consts::PI), ("e", consts::E), ("tau", consts::TAU), ("inf", f64::INFINITY), ("nan", f64::NAN)];
/// Python's own functions, which have no op.
pub(super) const PYTHON_FUNCTIONS: [&str; 5] = ["len", "float", "int", "tuple", "list"];
const ATTRIBUTES: [&str; 8] = ["T", "mT", "real", "imag", "shape", "dtype", "ndim", "size"];
/// NumPy's functions that ask about a type, and so have no op.
const INQUIRIES: [&str; 7] = ["finfo", "iinfo", "shape", "ndim", "size", "dtype", "result_type"];
/// The methods that have no op of their name.
const METHODS: [&str; 5] = ["copy", "fill", "flatten", "item", "ravel"];

fn constant_named(name: &str) -> Option<f64> {
    CONSTANTS.iter().find(|constant| constant.0 == name).map(|constant| constant.1)
}

/// Whether a host's expression may use this name though its scope lacks it. `e` is too likely to be a missing variable.
fn needs_no_binding(name: &str) -> bool {
    matches!(name, "np" | "numpy" | "math" | "pi" | "inf" | "nan" | "newaxis" | "float" | "int" | "complex")
        || DType::named(name).is_some()
}

impl<'p> Machine<'p> {
    pub fn load(&mut self, name: &'p str, called: bool) -> Result<Value<'p>> {
        // A generator may read the variables of the def that consumes it.
        if self.is_consumed() && !self.variables().contains_key(name) {
            self.update_consumers();
        }
        if let Some(local) = self.read_local(name) {
            return self.resolve(name, local);
        } else if self.program.is_prelude {
            return self.load_in_prelude(name);
        }
        if let Some(scope) = self.scope {
            let is_expression = self.is_in_expression();
            let found = match is_expression && called {
                true if NUMEXPR.has(name) => None,
                true => self.member(scope, Key::Function(name.into()))?,
                false => self.member(scope, Key::Name(name.into()))?,
            };
            match found {
                Some(value) => return value.present(),
                None if is_expression && (called || needs_no_binding(name)) => {}
                None if is_expression => bail!(Name as KeyError, "no variable is called `{name}`"),
                None => return Err(self.undefined(name)),
            }
        }
        // A def and a size may share a name, as in `def k(x: f32[k])`, since only one of them can be called.
        let global = self.globals.get(name).cloned();
        self.generators.note_read(Watched::Variable(None, name));
        if !called
            && matches!(global, None | Some(Value::Def(_) | Value::Missing(_)))
            && let Some(size) = self.named_size(name)
        {
            return Ok(size.into());
        }
        let found = global.or_else(|| match name {
            // What the user has registered comes before what is built in.
            _ if !called && let Some(variable) = self.builder.variable(name) => Some(variable.into()),
            _ if self.builder.has_function(name) && (called || constant_named(name).is_none()) => {
                Some(Value::Function(Some(Module::Symbols), name))
            }
            _ if called && constant_named(name).is_some() && self.builder.knows(name) => {
                Some(Value::Function(None, name))
            }
            "np" | "numpy" => Some(Value::Module(Module::Numpy)),
            "math" => Some(Value::Module(Module::Math)),
            _ if PYTHON_FUNCTIONS.contains(&name) => Some(Value::Function(None, name)),
            _ => self.built_in(None, name).or_else(|| self.builder.variable(name).map(Value::from)).or_else(|| {
                (ITERATION.contains(&name) && self.named_size(name).is_none())
                    .then_some(Value::Function(Some(Module::Python), name))
            }),
        });
        match found.or_else(|| self.named_size(name).map(Value::from)) {
            Some(value) => self.resolve(name, value),
            None if let Some(function) = self.prelude("builtins", name)?.or(self.prelude("numpy", name)?) => {
                Ok(function)
            }
            None if called && let Some(error) = lacking("function", name, &[NUMPY, PYTHON]) => Err(error),
            None => Err(self.unknown(if called { "function" } else { "name" }, name, true)),
        }
    }

    /// The error for a name that a host's def uses, and that its scope does not have.
    fn undefined(&self, name: &str) -> Error {
        match self.builder.knows(name) && NUMPY.has(name) {
            true => error!(Name, "unknown name `{name}`; did you mean `np.{name}`?"),
            false => unknown("name", name, self.scopes().flat_map(|scope| scope.keys().copied())),
        }
    }

    pub fn built_in(&mut self, prefix: Option<Module>, name: &'p str) -> Option<Value<'p>> {
        if let Some(value) = constant_named(name) {
            return Some(self.builder.float(value).into());
        }
        let of_dtype = |dtype| if prefix.is_some() { Value::Class(dtype) } else { Value::Data(Arg::DType(dtype)) };
        match name {
            // The builder knows which functions `math` has.
            _ if prefix == Some(Module::Math) => (!self.has_host()
                || (MATH.split_ascii_whitespace().any(|own| own == name) && name != "remainder"))
                .then_some(Value::Function(prefix, name)),
            "newaxis" => Some(Value::none()),
            "ndindex" => Some(Value::Function(Some(Module::Python), name)),
            "linalg" => Some(Value::Module(Module::Linalg)),
            _ if let Some(dtype) = DType::named(name) => Some(of_dtype(dtype)),
            _ if prefix == Some(Module::Numpy) && GRIDS.contains(&name) => Some(Value::Function(prefix, name)),
            _ if [&INQUIRIES[..], &STATEMENTS, &CONVERTERS].iter().any(|names| names.contains(&name))
                || self.builder.knows(name) =>
            {
                Some(Value::Function(prefix, name))
            }
            _ => DType::aliased(name).map(of_dtype),
        }
    }

    pub fn attribute(&mut self, owner: Value<'p>, name: &'p str, called: bool) -> Result<Value<'p>> {
        let error = match self.own_attribute(owner.clone(), name, called) {
            Err(error) if matches!(error.exception(), Exception::AttributeError | Exception::NotImplementedError) => {
                error
            }
            found => return found,
        };
        let found = match &owner {
            Value::Module(Module::Lib) if name == "array_utils" || name == "scimath" => {
                self.library("numpy.lib", name)?
            }
            Value::Module(module) => self.library(module.path(), name)?,
            Value::Data(Arg::DType(_)) | Value::Class(_) if self.has_host() => {
                Some(self.hosted_attribute(owner.clone(), name, called)?)
            }
            &Value::Limits(dtype) if self.has_host() => {
                Some(self.call_step("_limit", &[Value::Class(dtype), Value::Data(name.into())])?)
            }
            &Value::Function(prefix, function) => {
                self.library(&format!("{}.{function}", prefix.unwrap_or(Module::Python).path()), name)?
            }
            Value::Tuple(_) => self.prelude_method("tuple", name, &owner)?,
            _ if owner.is_numpys()
                && let Some(property) = self.prelude("ndarray__property", name)? =>
            {
                Some(self.call_value(property, std::slice::from_ref(&owner), &[])?)
            }
            _ if owner.is_numpys() => self.prelude_method("ndarray", name, &owner)?,
            _ if owner.is_python_number() => self.prelude_method("number", name, &owner)?,
            _ => None,
        };
        match found {
            Some(found) => Ok(found),
            None if self.is_guarded()
                && self.has_host()
                && !self.host_holds("builtins.hasattr", &[owner, Value::Data(name.into())])? =>
            {
                Err(error.certain())
            }
            None => Err(error),
        }
    }

    /// The same, without the prelude's and the host's.
    fn own_attribute(&mut self, owner: Value<'p>, name: &'p str, called: bool) -> Result<Value<'p>> {
        if let Some(container) = self.container(&owner) {
            let own = own_methods(container).contains(&name).then(|| Value::Method(owner.clone().into(), name));
            let lacks = || {
                error!(Type as NotImplementedError, "`{name}` of a {} is left out, if Python has it", container.name())
            };
            return own.map_or_else(|| self.prelude_method(container.name(), name, &owner)?.ok_or_else(lacks), Ok);
        } else if let Value::Tuple(items) = &owner
            && let Some(record) = self.record_of(items).cloned()
        {
            let field =
                record.fields.iter().position(|field| field == name).and_then(|place| items.get(place).cloned());
            let fields =
                || Value::Tuple(record.fields.iter().map(|field| Value::Data(field.as_str().into())).collect());
            return field
                .or_else(|| (name == "_fields").then(fields))
                .ok_or_else(|| error!(Type as NotImplementedError, "`{name}` is no field of this namedtuple"));
        } else if let Some(member) = self.object_attribute(&owner, name)? {
            // The methods that a namedtuple has of itself are the prelude's.
            return self
                .prelude_method("tuple", name, &owner)?
                .filter(|_| matches!(owner, Value::Tuple(_)))
                .unwrap_or(member)
                .present();
        }
        Ok(match (owner, name) {
            (owner @ (Value::Hosted(_) | Value::Opaque(..) | Value::Data(Arg::Str(_))), _)
                if self.has_host() || matches!(owner, Value::Hosted(_)) =>
            {
                self.hosted_attribute(owner, name, called)?
            }
            (owner @ Value::Array(_), "flat") => Value::Method(owner.into(), name),
            (Value::Foreign(foreign), _) => self.foreign_attribute(foreign, name, called)?,
            (Value::Module(Module::Python), "getattr" | "hasattr") => Value::Function(Some(Module::Python), name),
            (Value::Module(Module::Python), "complex") => Value::Function(None, name),
            (Value::Module(Module::Python), _) if PYTHON_FUNCTIONS.contains(&name) => Value::Function(None, name),
            (Value::Module(Module::Python), _) if BUILTINS.contains(&name) || ITERATION.contains(&name) => {
                Value::Function(Some(Module::Python), name)
            }
            (Value::Module(Module::Python), _) => {
                let error =
                    lacking("function", name, &[PYTHON]).unwrap_or_else(|| unknown("function", name, [].into_iter()));
                return Err(error.raising(Exception::NotImplementedError));
            }
            (Value::Function(_, ufunc), "reduce" | "accumulate" | "outer" | "at") => Value::Ufunc(ufunc, name),

            (Value::Module(Module::Numpy), "lib") | (Value::Module(Module::Lib), "stride_tricks") => {
                Value::Module(Module::Lib)
            }
            (Value::Module(Module::Lib), "sliding_window_view") => Value::Function(Some(Module::Numpy), name),
            (Value::Module(Module::Lib), _) => {
                bail!(Name as NotImplementedError, "of `numpy.lib`, the kernel language has only `sliding_window_view`")
            }
            (Value::Module(Module::Linalg), "norm") => Value::Function(Some(Module::Numpy), "linalg.norm"),
            (Value::Module(Module::Linalg), _) => return Err(stays_out(&format!("linalg.{name}"))),
            (Value::Module(Module::Numpy), "fft" | "random" | "strings" | "char") => return Err(stays_out(name)),
            (Value::Module(Module::Scipy), "special") => Value::Module(Module::Special),
            (Value::Module(Module::Special), _) if SPECIAL.contains(&name) => {
                Value::Function(Some(Module::Special), name)
            }
            (Value::Module(Module::Scipy | Module::Special), _) => {
                bail!(Name as NotImplementedError, "the kernel language does not have SciPy's `{name}`")
            }
            (Value::Module(module), _) => match self.built_in(Some(module), name) {
                Some(value) => value,
                None => {
                    let what = if called { "function" } else { "name" };
                    let misspelt = || self.unknown(what, name, false).raising(Exception::AttributeError);
                    return Err(lacking(what, name, &[NUMPY]).unwrap_or_else(misspelt));
                }
            },
            (number, _)
                if number.is_python_number()
                    && !self.reads_plainly()
                    && !matches!(name, "real" | "imag" | "conjugate") =>
            {
                bail!(Type as AttributeError, "this is one of Python's numbers, which has no `{name}` here")
            }
            (owner, _) if owner.is_tensor() && ATTRIBUTES.contains(&name) => {
                let (source, tensor) = (owner.as_array(), self.tensor(owner)?);
                let result = self.builder.attribute(&tensor, name)?;
                let op = match name {
                    "shape" | "dtype" | "ndim" | "size" => return Ok(self.adopt(result)),
                    "T" => "transpose",
                    "mT" => "matrix_transpose",
                    _ => name,
                };
                self.budget.op()?;
                self.result_of(op, source, (&[tensor.into()], &[]), result)?
            }
            (owner, _) if owner.is_tensor() && (METHODS.contains(&name) || self.builder.knows(name)) => {
                Value::Method(owner.into(), name)
            }
            (owner, _) if owner.is_tensor() => {
                let misspelt = || match called {
                    true => self.unknown("method", name, false),
                    false => unknown("attribute", name, ATTRIBUTES.into_iter()),
                };
                let lacks = lacking("attribute", name, &[NDARRAY, NUMPY]);
                return Err(lacks.unwrap_or_else(|| misspelt().raising(Exception::AttributeError)));
            }
            (Value::Data(Arg::DType(dtype)), "type") => Value::Class(dtype),
            (Value::Class(dtype), "itemsize" | "kind" | "type") if self.reads_plainly() => {
                self.attribute(Value::Data(Arg::DType(dtype)), name, called)?
            }
            (Value::Data(Arg::DType(dtype)), "itemsize") => self.builder.int(dtype.size() as i128).into(),
            (Value::Data(Arg::DType(dtype)), "kind") => Value::Data(dtype.kind().into()),
            (Value::Limits(dtype), _) => self.limit(dtype, name)?.into(),

            (owner, _) => bail!(Type as AttributeError, "{} has no attribute `{name}`", owner.describe()),
        })
    }

    /// An attribute of `finfo(dtype)`, which has that dtype, or of `iinfo(dtype)`, which is weak.
    fn limit(&self, dtype: DType, name: &str) -> Result<Expr> {
        if !dtype.is_float() || name == "bits" {
            return Ok(self.builder.int(match name {
                "bits" => dtype.bits().into(),
                "min" => dtype.integer_range().0,
                "max" => dtype.integer_range().1,
                _ => bail!(Name as AttributeError, "`iinfo` has no attribute `{name}`; it has min, max and bits"),
            }));
        }
        let [one, infinity] = [1.0, f64::INFINITY].map(|value| Scalar::from_f64(dtype, value).to_bits());
        let value = |bits| Scalar::from_bits(dtype, bits).to_f64();
        let limit = match name {
            "max" => value(infinity - 1),
            "min" => -value(infinity - 1),
            "eps" => value(one + 1) - 1.0,
            "tiny" | "smallest_normal" => value(1 << infinity.trailing_zeros()),
            "smallest_subnormal" => value(1),
            _ => {
                bail!(Name as AttributeError, "`finfo` has no attribute `{name}`; it has min, max, eps, tiny and bits")
            }
        };
        Ok(self.builder.constant(Scalar::from_f64(dtype, limit)))
    }

    /// The error for a name, which was looked for among the built-in ones, and also the text's own if `in_scope`.
    fn unknown(&self, what: &str, name: &str, in_scope: bool) -> Error {
        let registered = self.builder.names();
        let dtypes = DType::ALL.iter().flat_map(|dtype| [dtype.name(), dtype.numpy_name()]);
        let scopes = self.scopes().chain([&self.globals]);
        let own = scopes.flat_map(|scope| scope.keys().copied()).chain(self.size_names.iter().copied());
        let built_in = registered.iter().map(String::as_str).chain(dtypes).chain(["newaxis"]);
        unknown(what, name, built_in.chain(own.chain(PYTHON_FUNCTIONS).filter(|_| in_scope)))
    }
}
