//! Calls: of defs, of ops, and of Python's own functions.

use super::assign::Target;
use std::slice;

use smallvec::SmallVec;

use super::arrays::ArrayId;
use super::builtins::python_operand;
use super::import::as_in_scipy;
use super::libraries::UFUNCS;
use super::machine::Machine;
use super::names::PYTHON_FUNCTIONS;
use super::value::{Module, Value};
use crate::base::error::{Result, bail};
use crate::base::objects::{Items, Sequence};
use crate::base::tensor::DType;
use crate::front::builder::{Arg, Expr, common_dtype};

type Args = SmallVec<[Arg; 4]>;
type Keywords<'p> = SmallVec<[(&'p str, Arg); 2]>;
pub(super) type Values<'p> = SmallVec<[Value<'p>; 4]>;
pub(super) type Named<'p> = SmallVec<[(&'p str, Value<'p>); 2]>;

/// The functions that are Python's own in a bare expression, where they get only Python's numbers.
const ON_NUMBERS: [&str; 3] = ["abs", "pow", "round"];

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
            return self.call_def(closure, first - 1, first_keyword);
        }
        let mut values = Values::from_iter(self.stack.drain(first - 1..));
        let named = Named::from_iter(self.keywords.drain(first_keyword..));
        if let Value::Method(owner, _) = &function {
            values.insert(0, Value::clone(owner));
        }
        let result = self.call_function(function, values, named)?;
        self.stack.push(result);
        Ok(())
    }

    /// Calls anything but a def. A method's owner is the first of `values`.
    pub fn call_function(
        &mut self,
        function: Value<'p>,
        mut values: Values<'p>,
        mut named: Named<'p>,
    ) -> Result<Value<'p>> {
        if let Some(result) = self.call_elsewhere(&function, &values, &named)? {
            return Ok(result);
        }
        if let Some(result) = self.convert(&function, &values, &named)? {
            return Ok(result);
        }
        if let Value::Function(prefix, name) = function
            && values.iter().any(|value| value.as_foreign().is_some())
            && (self.reads_plainly()
                || (named.is_empty()
                    && prefix != Some(Module::Math)
                    && UFUNCS.has(name)
                    && self.builder.operands_of_ufunc(name).is_none_or(|count| count == values.len())))
        {
            return self
                .on_foreign(name, &values, |machine, plain| machine.call_function(function, plain.into(), named));
        }
        // Python's own arithmetic sees the number in a derived one, but `max` would give the object itself.
        let takes_numbers = match function {
            Value::Function(Some(Module::Math), _) => true,
            Value::Function(Some(Module::Python), name) => !matches!(name, "min" | "max"),
            Value::Function(None, name) => self.is_expression && ON_NUMBERS.contains(&name),
            _ => false,
        } && !values.iter().any(Value::is_numpys);
        for value in values.iter_mut().chain(named.iter_mut().map(|keyword| &mut keyword.1)) {
            match value {
                Value::Foreign(_) => *value = self.plain(value.clone(), &function.as_called())?,
                Value::Derived(..) if takes_numbers => *value = value.clone().underived(),
                _ => {}
            }
        }
        if let Some(result) = self.call_on_values(&function, &values, &named)? {
            return Ok(result);
        }
        let target = self.take_target(&function, &mut values, &mut named)?;
        if let Some(Target::Picked(array)) = target
            && self.is_exposed(array)
        {
            return self.call_on_picked(array, function, values, &named);
        }
        let result = self.call_on_args(function, values, &named)?;
        self.deliver(result, target)
    }

    /// Calls `add.at` or the like, and makes the same call on `bool`s to find which elements of `array` that changes.
    fn call_on_picked(
        &mut self,
        array: ArrayId,
        function: Value<'p>,
        mut values: Values<'p>,
        named: &[(&'p str, Value<'p>)],
    ) -> Result<Value<'p>> {
        let changed = self.call_on_args(function.clone(), values.clone(), named)?;
        let (changed, yes) = (self.tensor(changed)?, Value::from(self.builder.boolean(true)));
        let dtype = self.peek(array)?.element();
        let changed = self.builder.cast(&changed, dtype)?;
        let function = if let Value::Ufunc(..) = function { Value::Function(None, "scatter") } else { function };
        let mut named = named.to_vec();
        let by_keyword = named.iter_mut().find(|keyword| keyword.0 == "values").map(|keyword| &mut keyword.1);
        values.get_mut(2).or(by_keyword).into_iter().for_each(|given| *given = yes.clone());
        self.write_part(array, changed, |this, unset| {
            values[0] = this.adopt(unset.into());
            this.call_on_args(function, values, &named).and_then(|mask| this.tensor(mask))
        })?;
        Ok(Value::none())
    }

    /// Calls a function that takes only what its arguments hold now.
    fn call_on_args(
        &mut self,
        function: Value<'p>,
        mut values: Values<'p>,
        named: &[(&'p str, Value<'p>)],
    ) -> Result<Value<'p>> {
        // As a key, a list is one tensor of indices, where a tuple has an item for each axis.
        if let (Value::Ufunc(_, "at") | Value::Function(_, "scatter"), Some(key)) = (&function, values.get_mut(1)) {
            *key = match key.sequence() {
                Some(Sequence::List) => Value::Tuple([key.clone()].into()),
                _ => self.spelt_out(key.clone())?,
            };
        }
        let source =
            values.get(usize::from(matches!(function, Value::Function(_, "einsum")))).and_then(Value::as_array);
        let is_generator = matches!(values.first(), Some(Value::Iterable(_)));
        let is_pythons = matches!(function, Value::Function(Some(Module::Python | Module::Math), _));
        let mut argument = |value| if is_pythons { self.python_argument(value) } else { self.argument(value) };
        let args = values.iter().map(&mut argument).collect::<Result<Args>>()?;
        let mut keywords =
            named.iter().map(|(name, value)| Ok((*name, argument(value)?))).collect::<Result<Keywords<'_>>>()?;
        let is_number = |arg: &Arg| arg.as_expr().is_some_and(|x| x.rank() == 0);
        let result = match function {
            Value::Method(_, name) => self.method(name, source, args, keywords)?,
            Value::Function(None, name @ ("sum" | "max" | "min" | "any" | "all")) if is_generator => {
                self.builtin(name, &args, &keywords)?
            }
            Value::Function(None, name @ ("max" | "min")) if args.len() > 1 && args.iter().all(is_number) => {
                self.builtin(name, &args, &keywords)?
            }
            Value::Function(None, name)
                if ((self.is_expression && ON_NUMBERS.contains(&name)) || name == "divmod")
                    && !values.is_empty()
                    && values.iter().all(Value::is_python_number) =>
            {
                self.builtin(name, &args, &keywords)?
            }
            Value::Function(Some(Module::Symbols), name) => Value::Data(self.builder.apply(name, &args, &keywords)?),
            Value::Ufunc(ufunc, method) => {
                let args = Args::from_iter([ufunc.into()].into_iter().chain(args));
                Value::Data(self.builder.apply_op(&format!("ufunc.{method}"), &args, &keywords)?)
            }
            Value::Function(_, "where") if args.len() == 1 && keywords.is_empty() => {
                self.apply("nonzero", None, args, keywords)?
            }
            Value::Data(Arg::DType(dtype)) | Value::Class(dtype) => {
                let value = only(dtype.name(), &args, &keywords)?.clone();
                match (source, value.as_expr()) {
                    (Some(array), Some(x)) if x.element() == dtype && x.rank() > 0 && !self.reads_plainly() => {
                        Value::Array(array)
                    }
                    (_, Some(x))
                        if x.is_weak() && x.element().is_float() && dtype.is_integer() && !self.reads_plainly() =>
                    {
                        self.builder.cast(&self.builder.math("trunc", slice::from_ref(x))?, dtype)?.into()
                    }
                    _ => Value::Data(self.builder.apply_op("astype", &[value, Arg::DType(dtype)], &[])?),
                }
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
                Arg::DType(dtype) if name == "finfo" && dtype.part().is_float() => Value::Limits(dtype.part()),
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
                    None if name == "sum" && is_pythons_sum(&values, &args, &keywords) => bail!(
                        Type,
                        "NumPy's `sum` would add all the elements, and Python's the tensors; write `np.sum(...)` for \
                         the one, or `a + b` for the other"
                    ),
                    Some(Module::Special) => keywords.extend(as_in_scipy(name, &args, &keywords)?),
                    _ => {}
                }
                self.apply(name, source, args, keywords)?
            }

            _ => bail!(Type, "only a function can be called, and this is {}", function.describe()),
        };
        Ok(if let Value::Data(result) = result { self.adopt(result) } else { result })
    }

    /// `source` is the array that comes first, which the result may be a view of.
    fn apply(
        &mut self,
        name: &'p str,
        source: Option<ArrayId>,
        args: Args,
        keywords: Keywords<'p>,
    ) -> Result<Value<'p>> {
        if let ("astype" | "array" | "asarray", Some((_, Arg::Expr(copy)))) =
            (name, keywords.iter().find(|keyword| keyword.0 == "copy"))
            && copy.as_constant().is_none()
        {
            bail!(Type, "`{name}` needs True or False for `copy`");
        }
        let is_for_op = |keyword: &&(&str, Arg)| keyword.0 != "copy" || !matches!(name, "astype" | "array" | "asarray");
        let result =
            self.builder.apply_op(name, &args, &Keywords::from_iter(keywords.iter().filter(is_for_op).cloned()))?;
        if let Arg::Tuple(parts) = &result {
            parts.iter().skip(1).try_for_each(|_| self.budget.op())?;
        }
        self.result_of(name, source, (&args, &keywords), result)
    }

    fn method(
        &mut self,
        name: &'p str,
        source: Option<ArrayId>,
        mut args: Args,
        keywords: Keywords<'p>,
    ) -> Result<Value<'p>> {
        let tensor = self.tensor(Value::Data(args.remove(0)))?;
        match (name, &args[..]) {
            ("conjugate", []) if tensor.is_weak() && !self.reads_plainly() => {
                return Ok(if tensor.element().is_complex() {
                    tensor.apply(name).checked()?.weakened(true)
                } else {
                    tensor
                }
                .into());
            }
            ("copy" | "flatten" | "item" | "ravel", _) if !args.is_empty() || !keywords.is_empty() => {
                bail!(Type, "`{name}` takes no arguments")
            }
            ("copy", _) => {
                return Ok(if source.is_some() {
                    self.row_major_array(self.builder.row_major_copy(tensor))
                } else {
                    tensor.into()
                });
            }
            ("conj" | "conjugate", [])
                if !tensor.element().is_complex()
                    && let Some(array) = source =>
            {
                return Ok(Value::Array(array));
            }
            ("item", _) => {
                let element = tensor.reshape(Arg::Tuple([].into())).checked()?;
                return self.python_number(element).map(Value::from);
            }
            ("flatten" | "ravel", _) => {
                let flat = self.builder.apply_op("reshape", &[tensor.clone().into(), [-1].into()], &[])?;
                return self.result_of(name, source, (&[tensor.into()], &[]), flat);
            }
            ("compress", [_, ..]) => {
                args.insert(1, Arg::Expr(tensor));
                return self.apply(name, None, args, keywords);
            }
            ("sort" | "partition", _) if !self.is_statement() && self.reads_plainly() => {
                bail!(Type, "`x.{name}(...)` works in place, and gives nothing; write `{name}(x, ...)`")
            }
            ("reshape" | "transpose", [Arg::Expr(_), ..]) => {
                let packed = Arg::Tuple(args.drain(..).collect());
                args.push(packed);
            }
            _ => {}
        }
        args.insert(0, Arg::Expr(tensor));
        self.apply(name, source, args, keywords)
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
                let factor = python_operand("math.prod", item)?;
                self.builder.operator("multiply", &[product, factor])
            });
        }
        let args = args.into_iter().map(|arg| self.tensor(Value::Data(arg))).collect::<Result<SmallVec<[_; 2]>>>()?;
        self.builder.math(name, &args)
    }

    fn python(&mut self, name: &str, arg: &Arg) -> Result<Value<'p>> {
        Ok(match (name, arg) {
            ("int", Arg::Str(text)) if let Ok(value) = text.trim().parse() => self.builder.int(value).into(),
            ("float", Arg::Str(text)) => match text.trim().parse() {
                Ok(value) => self.builder.float(value).into(),
                Err(_) => bail!(Type, "`{text}` is not a number"),
            },
            ("float" | "int", Arg::Expr(tensor)) if tensor.rank() > 0 => {
                bail!(Type, "`{name}` takes one number; cast a tensor with `{}64(x)`", &name[..1])
            }
            ("float", Arg::Expr(number)) if number.is_weak() && number.element().is_complex() => {
                bail!(Type, "`float` takes no complex number; write `.real` or `abs(...)`")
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
fn is_pythons_sum(values: &[Value<'_>], args: &[Arg], keywords: &Keywords<'_>) -> bool {
    let is_tensor = |item: &Arg| item.as_expr().is_none_or(|item| item.rank() > 0);
    keywords.is_empty()
        && match (values.first(), args.first()) {
            (_, Some(Arg::Tuple(items))) => items.iter().any(is_tensor),
            (Some(Value::Numbers(list)), Some(Arg::Expr(stacked))) => list.items == Items::Mixed && stacked.rank() > 1,
            _ => false,
        }
}

/// The argument of a function that takes one.
fn only<'a>(name: &str, args: &'a [Arg], keywords: &Keywords<'_>) -> Result<&'a Arg> {
    match args {
        [arg] if keywords.is_empty() => Ok(arg),
        _ => bail!(Type, "`{name}` takes one argument, by position"),
    }
}
