//! What only the host can do. It answers while compiling if it can, and otherwise says what a call of it will give.

use std::sync::Arc;

use super::machine::Machine;
use super::value::{Module, Value};
use crate::base::error::{Error, ErrorKind, Exception, Result, bail, error};
use crate::base::objects::Key;
use crate::base::sketch::{Answer, Container, Effect, Question, Sketch};
use crate::front::builder::Arg;
use crate::ir::procedure::Operation;

impl<'p> Machine<'p> {
    /// Whether the text that is running is a host's def.
    pub fn has_host(&self) -> bool {
        self.is_python && !self.reads_plainly()
    }

    fn ask(&mut self, question: Question) -> Result<Answer> {
        let answer = if self.has_host() { self.outside()?.ask(question)? } else { None };
        match answer {
            Some(Answer::Raises(class, message)) => {
                let error = Error::new(ErrorKind::Type, message).raising(Exception::named(&class));
                Err(if class == "NotImplementedError" { error } else { error.certain() })
            }
            Some(answer) => Ok(answer),
            None => bail!(Type as NotImplementedError, "only a function that Python calls can do this"),
        }
    }

    /// The constant that the function at `path` gives.
    pub fn known(&mut self, path: &str, args: &[Value<'p>]) -> Result<Sketch> {
        let args = args.iter().map(|arg| self.sketch(arg, &mut None, 0)).collect::<Result<_>>()?;
        self.known_of(path, args)
    }

    pub fn known_of(&mut self, path: &str, mut args: Vec<Sketch>) -> Result<Sketch> {
        args.insert(0, Sketch::Import(path.into()));
        match self.ask(Question { args, keywords: Vec::new() })? {
            Answer::Known(sketch) => Ok(sketch),
            _ => bail!(Type as NotImplementedError, "only the call can tell what `{path}` gives here"),
        }
    }

    pub fn host_holds(&mut self, path: &str, args: &[Value<'p>]) -> Result<bool> {
        Ok(self.known(path, args)? == Sketch::Number(true.into(), true))
    }

    /// The member of a module or a class that the language itself lacks, if the prelude or the host has it.
    pub fn library(&mut self, owner: &str, name: &str) -> Result<Option<Value<'p>>> {
        if let found @ Some(_) = self.prelude(owner, name)? {
            return Ok(found);
        }
        let path = Arc::<str>::from(format!("{owner}.{name}"));
        if self.registered_as(&path).is_some() || &*path == "numpy.fft" {
            return Ok(Some(Value::Hosted(path)));
        } else if !self.has_host() {
            return Ok(None);
        }
        match self.known_of("cinn_jit.find", vec![Sketch::Text(path.clone())]) {
            Ok(Sketch::Import(own)) if own == path => Ok(Some(Value::Hosted(path))),
            Ok(found) => self.constant(&found).map(Some),
            // SciPy's own Python is like the user's.
            Err(error) if error.kind() == ErrorKind::Type && path.starts_with("scipy.") => {
                self.import_of_users(&[&path]).transpose()
            }
            Err(error) if error.kind() == ErrorKind::Type => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The op that the user has registered for a library's function, such as `fft.rfft`.
    fn registered_as<'a>(&self, path: &'a str) -> Option<&'a str> {
        Some(path.strip_prefix("numpy.").unwrap_or(path)).filter(|op| op.contains('.') && self.builder.knows(op))
    }

    /// A call of one of the caller's objects that is no def.
    pub fn call_object(
        &mut self,
        object: &Value<'p>,
        args: &[Value<'p>],
        named: &[(&'p str, Value<'p>)],
    ) -> Result<Value<'p>> {
        let callee = self.object_of(object).map(|id| self.member(id, Key::Callee)).transpose()?.flatten();
        match callee {
            Some(Value::Def(closure)) if closure.program.is_prelude => {
                self.call_value(Value::Def(closure), &[std::slice::from_ref(object), args].concat(), named)
            }
            Some(callee @ Value::Def(_)) => self.call_value(callee, args, named),
            _ if self.has_host() => self.call_host(object, args, named),
            _ => bail!(
                Type as NotImplementedError,
                "cannot compile a call of {}; call it first, and pass the result",
                object.describe()
            ),
        }
    }

    pub fn call_host(
        &mut self,
        function: &Value<'p>,
        args: &[Value<'p>],
        named: &[(&'p str, Value<'p>)],
    ) -> Result<Value<'p>> {
        if let Value::Hosted(path) = function
            && let Some(op) = self.registered_as(path)
        {
            let args = args.iter().map(|arg| self.argument(arg)).collect::<Result<Vec<_>>>()?;
            let keywords =
                named.iter().map(|(name, value)| Ok((*name, self.argument(value)?))).collect::<Result<Vec<_>>>()?;
            return self.builder.apply_op(op, &args, &keywords).map(|result| self.adopt(result));
        }
        let mut values = vec![function.clone()];
        for arg in args.iter().chain(named.iter().map(|keyword| &keyword.1)) {
            values.push(match arg {
                Value::Numbers(numbers) if self.object_of(arg).is_none() => self.numbers_as_array(numbers)?,
                _ => arg.clone(),
            });
        }
        let keywords = Vec::from_iter(named.iter().map(|keyword| Arc::from(keyword.0)));
        let sketches = values.iter().map(|value| self.sketch(value, &mut None, 0)).collect::<Result<_>>()?;
        match self.ask(Question { args: sketches, keywords: keywords.clone() })? {
            Answer::Late { effect: Effect::Writes, .. }
                if let Some(list) = args.iter().find(|arg| self.is_list(arg)) =>
            {
                self.shuffle_list(function, args, list, named)
            }
            Answer::Known(sketch) => self.constant(&sketch),
            Answer::Late { name, result, effect } if self.is_native() => {
                for value in &mut values {
                    if let Value::Iterable(_) | Value::Generator(_) = value {
                        *value = self.call_prelude("list", std::slice::from_ref(value), &[])?;
                    }
                }
                let result = self.type_of_sketch(&result, self.site(), 0)?;
                self.operate(Operation::Host { name, keywords, effect }, &values, result.as_ref())
            }
            _ => Err(self.outgrow()),
        }
    }

    /// The host would change only its own copy of a list, so it is given the list's places instead.
    fn shuffle_list(
        &mut self,
        function: &Value<'p>,
        args: &[Value<'p>],
        list: &Value<'p>,
        named: &[(&'p str, Value<'p>)],
    ) -> Result<Value<'p>> {
        let places = self.call_prelude("_places_in", std::slice::from_ref(list), &[])?;
        let args = Vec::from_iter(args.iter().map(|arg| if self.is_list(arg) { &places } else { arg }).cloned());
        self.call_host(function, &args, named)?;
        self.call_prelude("_reorder", &[list.clone(), places], &[])
    }

    fn is_list(&self, value: &Value<'p>) -> bool {
        self.container(value) == Some(Container::List)
    }

    /// Python's operator, by the name of its op, where the host has to say what it means.
    pub fn host_operator(&mut self, op: &str, operands: &[Value<'p>]) -> Result<Value<'p>> {
        let name = match op {
            "equal" => "eq",
            "not_equal" => "ne",
            "less" => "lt",
            "less_equal" => "le",
            "greater" => "gt",
            "greater_equal" => "ge",
            "multiply" => "mul",
            "remainder" => "mod",
            "add" | "getitem" | "contains" => op,
            _ => bail!(Type, "{} has no `{op}`", operands[0].describe()),
        };
        self.call_host(&Value::Hosted(format!("operator.{name}").into()), operands, &[])
    }

    /// `owner.name` for a string, a dtype or an object that only the host knows.
    pub fn hosted_attribute(&mut self, owner: Value<'p>, name: &'p str, called: bool) -> Result<Value<'p>> {
        match &owner {
            Value::Hosted(path) => {
                let found = self.library(path, name)?;
                found.ok_or_else(|| {
                    error!(
                        Name as NotImplementedError,
                        "`{path}.{name}` is left out; compute it outside, and pass the result in"
                    )
                })
            }
            _ if called => Ok(Value::Method(owner.into(), name)),
            _ => self.call_host(
                &Value::Function(Some(Module::Python), "getattr"),
                &[owner, Value::Data(name.into())],
                &[],
            ),
        }
    }

    /// The first of `values` is the owner.
    pub fn call_hosted_method(
        &mut self,
        name: &str,
        values: &[Value<'p>],
        named: &[(&'p str, Value<'p>)],
    ) -> Result<Value<'p>> {
        let class = match &values[0] {
            Value::Opaque(_, class) => class,
            Value::Data(Arg::Str(_)) => Sketch::STR,
            other => bail!(Type as NotImplementedError, "`{name}` of {} is left out", other.describe()),
        };
        let (path, mut values) = (format!("{class}.{name}"), values.to_vec());
        // The host would try it on an iterator of its own, which has no strings.
        if let ("join", [_, items @ (Value::Iterable(_) | Value::Generator(_))]) = (name, &mut values[..]) {
            *items = self.call_prelude("list", std::slice::from_ref(items), &[])?;
        }
        self.call_host(&Value::Hosted(path.into()), &values, named)
    }
}
