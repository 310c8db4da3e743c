//! Calls: of defs, of ops, and of Python's own functions.

use std::slice;

use smallvec::SmallVec;

use super::advice::unknown;
use super::import::as_in_scipy;
use super::machine::{Machine, Scope};
use super::names::PYTHON_FUNCTIONS;
use super::value::{Closure, Module, Value};
use crate::builder::{Arg, Expr, common_dtype};
use crate::error::{Exception, Result, bail, error};
use crate::host::Key;
use crate::tensor::DType;

type Args = SmallVec<[Arg; 4]>;
type Keywords<'p> = SmallVec<[(&'p str, Arg); 2]>;

impl<'p> Machine<'p> {
    /// Calls the function under `first` on the stack, with what is above it, and the keywords from `first_keyword` on.
    pub fn call(&mut self, first: usize, first_keyword: usize) -> Result<()> {
        let function = self.stack.remove(first - 1);
        let keyword_count = self.keywords.len() - first_keyword;
        self.budget.work(keyword_count.saturating_pow(2) / 16)?;
        for (at, (name, _)) in self.keywords.iter().enumerate().skip(first_keyword) {
            if self.keywords[first_keyword..at].iter().any(|earlier| earlier.0 == *name) {
                bail!(Syntax, "the keyword `{name}` is given twice");
            }
        }
        if let Value::Def(closure) = &function {
            let locals = self.bind(closure, first - 1, first_keyword)?;
            return self.enter(closure, locals);
        }
        if let (Value::Function(None, "len"), &[Value::Object(id, _)]) = (&function, &self.stack[first - 1..])
            && let Some(items) = self.object_items(id)?
        {
            self.stack[first - 1] = self.builder.int(items.len() as i128).into();
            return Ok(());
        }
        // As a key, a list is one tensor of indices, where a tuple has an item for each axis.
        if let (Value::Ufunc(_, "at") | Value::Function(_, "scatter"), Some(key @ Value::List(_))) =
            (&function, self.stack.get_mut(first))
        {
            *key = Value::Data([key.clone().into_arg()?].into());
        }
        let args = self.stack.drain(first - 1..).map(Value::into_arg).collect::<Result<Args>>()?;
        let keywords = self.keywords.drain(first_keyword..).map(|(name, value)| Ok((name, value.into_arg()?)));
        let mut keywords = keywords.collect::<Result<Keywords<'_>>>()?;
        for arg in args.iter().chain(keywords.iter().map(|keyword| &keyword.1)) {
            if let Arg::Tuple(items) = arg {
                self.budget.walk(items)?;
            }
        }
        let result = match function {
            Value::Method(tensor, name) => self.method(tensor, name, args, keywords)?,
            Value::Ufunc(ufunc, method) => {
                self.apply(&format!("ufunc.{method}"), [ufunc.into()].into_iter().chain(args).collect(), keywords)?
            }
            Value::Function(_, "where") if args.len() == 1 && keywords.is_empty() => {
                self.apply("nonzero", args, keywords)?
            }
            Value::Data(Arg::DType(dtype)) => {
                let value = only(dtype.name(), &args, &keywords)?.clone();
                Value::Data(self.builder.apply("astype", &[value, Arg::DType(dtype)], &[])?)
            }
            Value::Function(None, name) if PYTHON_FUNCTIONS.contains(&name) => {
                self.python(name, only(name, &args, &keywords)?)?
            }
            // NumPy would take the second argument as an axis, which is seldom what `max(x, 0)` is meant to say.
            Value::Function(None, name @ ("max" | "min")) if matches!(args.get(1), Some(Arg::Expr(_))) => {
                bail!(Type, "`{name}(a, b)` is left out; write `{name}imum(a, b)`, or `{name}(a, axis=b)` to reduce");
            }
            Value::Function(Some(Module::Python), name) => self.builtin(name, &args, &keywords)?,
            Value::Function(Some(Module::Math), name) => self.math(name, args, &keywords)?.into(),
            Value::Function(_, name @ ("finfo" | "iinfo")) => match only(name, &args, &keywords)? {
                Arg::DType(dtype) if name == "finfo" && dtype.is_float() => Value::Limits(*dtype),
                Arg::DType(dtype) if name == "iinfo" && dtype.is_integer() => Value::Limits(*dtype),
                _ => bail!(Type, "`finfo` takes a float dtype, and `iinfo` an integer dtype"),
            },
            Value::Function(_, name @ ("shape" | "ndim" | "size")) if !self.builder.knows(name) => {
                let x = self.tensor(Value::Data(only(name, &args, &keywords)?.clone()))?;
                Value::Data(self.builder.attribute(&x, name)?)
            }
            Value::Function(_, name @ ("dtype" | "result_type")) if !self.builder.knows(name) => {
                Value::Data(self.result_type(name, &args, &keywords)?.into())
            }
            Value::Function(Some(Module::Numpy), "select") if matches!(args.first(), Some(Arg::Expr(_))) => {
                bail!(Type, "`np.select` needs a list of conditions; for one, write `where(condition, a, b)`")
            }
            Value::Function(prefix, name) => {
                match prefix {
                    None if name == "sum" && is_pythons_sum(&args, &keywords) => self.builder.warn(
                        "this is NumPy's `sum`, which adds all the elements, where Python's would add the tensors; \
                         write `np.sum(...)` for the one, or `a + b` for the other",
                    ),
                    Some(Module::Special) => keywords.extend(as_in_scipy(name, &args, &keywords)?),
                    Some(Module::Unknown) => self.builder.warn(format!(
                        "this is the kernel language's `{name}`, which may differ from that of the module it is from"
                    )),
                    _ => {}
                }
                self.apply(name, args, keywords)?
            }
            Value::Object(_, description) => {
                bail!(
                    Type as NotImplementedError,
                    "cannot compile a call of {description}; call it first, and pass the result"
                )
            }
            _ => bail!(Type, "only a function can be called, and this is {}", function.describe()),
        };
        self.stack.push(result);
        Ok(())
    }

    /// Takes a def's arguments off the stacks, and names them.
    pub fn bind(&mut self, closure: &Closure<'p>, first: usize, first_keyword: usize) -> Result<Scope<'p>> {
        let def = closure.def;
        if let Some(receiver) = &closure.receiver {
            self.stack.insert(first, receiver.clone());
        }
        let (name, given) = (&def.name, self.stack.len() - first);
        if given > def.positional {
            bail!(Type, "`{name}` takes {} positional arguments, but got {given}", def.positional);
        }
        self.budget.work(def.params.iter().map(|param| 1 + param.name.len() / 256).sum())?;
        let names = || def.params.iter().map(|param| &*param.name);
        let mut locals: Scope<'_> = names().zip(self.stack.drain(first..)).collect();
        let mut keywords: Scope<'_> = self.keywords.drain(first_keyword..).collect();
        let (mut defaults, mut missing) = (closure.defaults.iter(), None);
        for (at, param) in def.params.iter().enumerate() {
            let default = param.has_default.then(|| defaults.next()).flatten();
            match keywords.remove(&*param.name) {
                Some(_) if at < given => bail!(Type, "`{name}` got two values for `{}`", param.name),
                None if at < given => {}
                Some(value) => _ = locals.insert(&param.name, value),
                None => {
                    let default = match closure.outside {
                        Some(owner) => self.member(owner, Key::Default((*param.name).into()))?,
                        None => default.cloned(),
                    };
                    match default {
                        Some(value) => _ = locals.insert(&param.name, value),
                        None => missing = missing.or(Some(&param.name)),
                    }
                }
            }
        }
        match (keywords.keys().min(), missing) {
            (Some(keyword), _) => Err(unknown("keyword", keyword, names()).raising(Exception::TypeError)),
            (_, Some(param)) => Err(error!(Type, "`{name}` needs an argument for `{param}`")),
            _ => Ok(locals),
        }
    }

    fn apply(&mut self, name: &str, args: Args, keywords: Keywords<'p>) -> Result<Value<'p>> {
        let result = self.builder.apply(name, &args, &keywords)?;
        if let Arg::Tuple(parts) = &result {
            parts.iter().skip(1).try_for_each(|_| self.budget.op())?;
        }
        Ok(Value::Data(result))
    }

    fn method(
        &mut self,
        tensor: Expr,
        mut name: &str,
        mut args: Args,
        mut keywords: Keywords<'p>,
    ) -> Result<Value<'p>> {
        match (name, &args[..]) {
            ("copy" | "flatten" | "item" | "ravel", _) if !args.is_empty() || !keywords.is_empty() => {
                bail!(Type, "`{name}` takes no arguments")
            }
            ("copy", _) => return Ok(self.builder.row_major(tensor).into()),
            ("item", _) => {
                let element = tensor.reshape(Arg::Tuple([].into())).checked()?;
                return match element.element() {
                    DType::Bool => Ok(element.weakened(true).into()),
                    dtype => self.python(if dtype.is_float() { "float" } else { "int" }, &element.into()),
                };
            }
            ("flatten" | "ravel", _) => {
                args.push(Arg::Tuple([Arg::Expr(self.builder.int(-1))].into()));
                name = "reshape";
            }
            ("partition", _) => bail!(Type, "`x.partition(k)` works in place; write `partition(x, k)`"),
            ("compress", [_, ..]) => {
                args.insert(1, Arg::Expr(tensor));
                return self.apply(name, args, keywords);
            }
            ("sort", _) => bail!(Type, "`x.sort()` sorts in place; write `sort(x)`"),
            ("reshape" | "transpose", [Arg::Expr(_), ..]) => {
                let packed = Arg::Tuple(args.drain(..).collect());
                args.push(packed);
            }
            ("astype", _) => keywords.retain(|keyword| keyword.0 != "copy"),
            _ => {}
        }
        args.insert(0, Arg::Expr(tensor));
        self.apply(name, args, keywords)
    }

    /// `np.result_type`, and `np.dtype`, which is that of one dtype.
    fn result_type(&mut self, name: &str, args: &[Arg], keywords: &Keywords<'p>) -> Result<DType> {
        if args.is_empty()
            || !keywords.is_empty()
            || (name == "dtype" && !matches!(args, [Arg::DType(_) | Arg::Str(_)]))
        {
            bail!(Type, "`{name}` takes dtypes, by position");
        }
        let example = |arg: &Arg| match arg {
            Arg::DType(dtype) => self.builder.cast(&self.builder.int(0), *dtype),
            Arg::Str(text) => self.builder.cast(&self.builder.int(0), DType::quoted(text)?),
            _ => self.tensor(Value::Data(arg.clone())),
        };
        Ok(common_dtype(&args.iter().map(example).collect::<Result<Vec<_>>>()?))
    }

    fn math(&mut self, name: &str, args: Args, keywords: &Keywords<'p>) -> Result<Expr> {
        if let Some((keyword, _)) = keywords.first() {
            bail!(Type, "`math.{name}` has no keyword `{keyword}`");
        }
        if let ("prod", [Arg::Tuple(items)]) = (name, &args[..]) {
            return items.iter().try_fold(self.builder.int(1), |product, item| {
                self.budget.op()?;
                let factor = self.tensor(Value::Data(item.clone()))?;
                self.builder.operator("multiply", &[product, factor])
            });
        }
        let args = args.into_iter().map(|arg| self.tensor(Value::Data(arg))).collect::<Result<SmallVec<[_; 2]>>>()?;
        self.builder.math(name, &args)
    }

    fn python(&mut self, name: &str, arg: &Arg) -> Result<Value<'p>> {
        Ok(match (name, arg) {
            ("len", Arg::Tuple(items)) => self.builder.int(items.len() as i128).into(),
            ("len", Arg::Expr(tensor)) => match self.first_size(tensor)? {
                Some(size) => Value::Data(size),
                None => bail!(Type, "a scalar has no `len`"),
            },
            // These copy, since a list is told from a tuple by its address.
            ("tuple", Arg::Tuple(items)) => Value::Data(Arg::Tuple(items[..].into())),
            ("list", Arg::Tuple(items)) => Value::List(items[..].into()),
            ("float", Arg::Str(text)) => match text.trim().parse() {
                Ok(value) => self.builder.float(value).into(),
                Err(_) => bail!(Type, "`{text}` is not a number"),
            },
            ("float" | "int", Arg::Expr(tensor)) if self.first_size(tensor)?.is_some() => {
                bail!(Type, "`{name}` takes one number; cast a tensor with `{}64(x)`", &name[..1])
            }
            ("int", Arg::Expr(number)) => self.builder.math("trunc", slice::from_ref(number))?.into(),
            ("float", Arg::Expr(number)) if number.is_weak() => {
                self.builder.operator("multiply", &[number.clone(), self.builder.float(1.0)])?.into()
            }
            ("float", Arg::Expr(number)) => number.cast(DType::F64).checked()?.weakened(true).into(),
            _ => bail!(Type, "`{name}` cannot take {}", Value::Data(arg.clone()).describe()),
        })
    }
}

/// Whether Python's own `sum` would take these arguments too, and give something else.
fn is_pythons_sum(args: &[Arg], keywords: &Keywords<'_>) -> bool {
    let is_tensor = |item: &Arg| item.as_expr().is_none_or(|item| item.rank() > 0);
    keywords.is_empty() && matches!(args.first(), Some(Arg::Tuple(items)) if items.iter().any(is_tensor))
}

/// The argument of a function that takes one.
fn only<'a>(name: &str, args: &'a [Arg], keywords: &Keywords<'_>) -> Result<&'a Arg> {
    match args {
        [arg] if keywords.is_empty() => Ok(arg),
        _ => bail!(Type, "`{name}` takes one argument, by position"),
    }
}
