//! What `import` statements bind.
//!
//! A name that cannot be imported is an error only where it is used, but `import *` from an unknown module is one at once.
//! Such a module may still give a registered variable, or a short dtype such as `f32`.

use super::libraries::NUMPY;
use super::machine::Machine;
use super::names::CONSTANTS;
use super::value::{Module, Value};
use crate::base::error::{Result, bail, error};
use crate::base::objects::Key;
use crate::base::tensor::DType;
use crate::front::builder::Arg;

/// The functions of `scipy.special` that are ops.
pub(super) const SPECIAL: [&str; 11] =
    ["cbrt", "erf", "erfc", "exp2", "expit", "expm1", "log1p", "log_softmax", "logsumexp", "softmax", "softplus"];

/// The modules whose members are all the prelude's or the host's.
const MODULES: [&str; 9] =
    ["bisect", "cmath", "copy", "functools", "heapq", "itertools", "numbers", "operator", "warnings"];

/// The functions of `math` that share a name with an op.
pub(super) const MATH: &str =
    "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh degrees erf erfc exp exp2 expm1
    fabs floor fmod hypot isfinite isinf isnan log log10 log1p log2 pow prod radians remainder sin sinh sqrt tan tanh
    trunc";

impl<'p> Machine<'p> {
    /// What a dotted path stands for. With `is_member`, its last name is taken from a module by `from`.
    pub fn import(&mut self, path: &[&'p str], is_member: bool) -> Value<'p> {
        let found = match path[0] {
            "numpy" => self.members(Module::Numpy, &path[1..]),
            "math" => self.members(Module::Math, &path[1..]),
            "cinn_jit"
                if let [_, step] = path
                    && step.starts_with('_') =>
            {
                self.load_in_prelude(step)
            }
            "builtins" => self.members(Module::Python, &path[1..]),
            "scipy" => self.members(Module::Scipy, &path[1..]),
            module if MODULES.contains(&module) => path[1..]
                .iter()
                .try_fold(Value::Hosted(module.into()), |owner, name| self.attribute(owner, name, false)),
            _ if self.has_host()
                && let Some(found) = self.import_of_users(path) =>
            {
                found
            }
            module => {
                // Another module may stand in for the host's variables, or for the dtypes that NumPy spells otherwise.
                // But its functions are its own.
                let name = path[path.len() - 1];
                let own = (is_member && !NUMPY.has(name)).then(|| {
                    let dtype = DType::named(name).map(|dtype| Value::Data(Arg::DType(dtype)));
                    self.builder.variable(name).map(Value::from).or(dtype)
                });
                let own = own.flatten();
                own.ok_or_else(|| {
                    error!(Name, "this comes from `{module:.80}`, and only numpy, math and scipy.special are known")
                })
            }
        };
        found.unwrap_or_else(Value::Missing)
    }

    /// What the host finds at a path that leads to nothing of the language's.
    pub fn import_of_users(&mut self, path: &[&str]) -> Option<Result<Value<'p>>> {
        self.member(self.scope?, Key::Import(path.join(".").into())).transpose()
    }

    fn members(&mut self, module: Module, names: &[&'p str]) -> Result<Value<'p>> {
        names.iter().try_fold(Value::Module(module), |owner, name| self.attribute(owner, name, false))
    }

    /// `from path import *`.
    pub fn import_all(&mut self, path: &[&'p str]) -> Result<()> {
        if !self.frames.is_empty() {
            bail!(Syntax, "`import *` is allowed only outside a `def`");
        }
        let function = |module| move |name| (name, Value::Function(Some(module), name));
        match self.import(path, false) {
            // A name that nothing binds already means what it does in NumPy.
            Value::Module(Module::Numpy) => {
                self.budget.work(NUMPY.names().count())?;
                NUMPY.names().for_each(|name| _ = self.globals.remove(name));
                self.globals.extend(["sum"].map(function(Module::Numpy)));
            }
            Value::Module(Module::Math) => {
                CONSTANTS.iter().for_each(|(name, _)| _ = self.globals.remove(name));
                self.globals.extend(MATH.split_ascii_whitespace().map(function(Module::Math)));
            }
            Value::Module(Module::Special) => self.globals.extend(SPECIAL.map(function(Module::Special))),
            _ => bail!(Name, "the names that this imports are not known; only numpy, math and scipy.special are"),
        }
        Ok(())
    }
}

/// Adapts a call of one of [`SPECIAL`] to the op of its name. It gives a keyword to add, if the defaults differ.
pub(super) fn as_in_scipy(name: &str, args: &[Arg], keywords: &[(&str, Arg)]) -> Result<Option<(&'static str, Arg)>> {
    if name.ends_with("softmax") {
        let has_axis = args.len() > 1 || keywords.iter().any(|keyword| keyword.0 == "axis");
        return Ok((!has_axis).then_some(("axis", Arg::None)));
    }
    if let Some(Arg::Expr(x)) = args.first().filter(|_| name != "logsumexp")
        && x.element().size() < 4
    {
        bail!(Type, "SciPy's `{name}` widens {}, and the op does not; cast it to a wider float first", x.element());
    }
    Ok(None)
}
