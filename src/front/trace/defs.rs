//! Calls of defs: naming their arguments, and calling from inside an instruction.

use std::rc::Rc;

use super::advice::unknown;
use super::machine::{Machine, Scope};
use super::value::{Closure, Value};
use crate::base::error::{Exception, Result, bail, error};
use crate::base::objects::Key;
use crate::base::sketch::{Container, Holder};
use crate::base::threads::with_room;
use crate::front::builder::Arg;
use crate::front::parse::program::{Action, Instruction};

static CALL: [Instruction<'static>; 1] = [Instruction::of(Action::Call)];

impl<'p> Machine<'p> {
    /// What any function gives. It is `None` too if no way comes back from it.
    pub fn call_value(
        &mut self,
        function: Value<'p>,
        args: &[Value<'p>],
        named: &[(&'p str, Value<'p>)],
    ) -> Result<Value<'p>> {
        self.stack.push(function);
        self.marks.push((self.stack.len(), self.keywords.len()));
        self.stack.extend_from_slice(args);
        self.keywords.extend_from_slice(named);
        self.perform_aside(&CALL)
    }

    /// What some instructions that are not the text's make of what is on the stack.
    pub fn perform_aside(&mut self, code: &'p [Instruction<'p>]) -> Result<Value<'p>> {
        let outer = (self.code, self.at);
        let outcome = with_room(|| self.run(code));
        (self.code, self.at) = outer;
        outcome.map(|()| self.pop_result())
    }

    /// Starts a def whose arguments are on the stacks from these places on.
    pub fn call_def(&mut self, closure: &Rc<Closure<'p>>, first: usize, first_keyword: usize) -> Result<()> {
        let locals = self.bind(closure, first, first_keyword)?;
        let (closure, locals) = self.with_signatures(closure.clone(), locals)?;
        match (self.is_native(), closure.def.is_generator) {
            (false, true) => Err(self.outgrow()),
            (false, false) => self.enter(&closure, locals),
            (true, true) => self.generator_of(&closure, locals).map(|generator| self.stack.push(generator)),
            (true, false) => self.call_natively(&closure, locals),
        }
    }

    /// The call to make instead, if a decorator has given the def types.
    pub fn with_signatures(
        &mut self,
        closure: Rc<Closure<'p>>,
        mut locals: Scope<'p>,
    ) -> Result<(Rc<Closure<'p>>, Scope<'p>)> {
        let Some(signatures) =
            closure.program.manner.signatures.clone().filter(|_| closure.env.is_none() && !closure.has_its_types)
        else {
            return Ok((closure, locals));
        };
        let args = closure.def.params.iter().filter_map(|param| locals.remove(&*param.name)).collect();
        let function = Value::Def(Rc::new(Closure { has_its_types: true, receiver: None, ..Closure::clone(&closure) }));
        let locals =
            [("function", function), ("signatures", Value::Data(Arg::Str(signatures))), ("args", Value::Tuple(args))];
        Ok((
            self.prelude_closure("_call_typed")?.ok_or_else(|| error!(Internal, "the prelude lacks a def"))?,
            locals.into(),
        ))
    }

    /// Takes a def's arguments off the stacks, and names them.
    pub fn bind(&mut self, closure: &Closure<'p>, first: usize, first_keyword: usize) -> Result<Scope<'p>> {
        let def = closure.def;
        if let Some(receiver) = &closure.receiver {
            self.stack.insert(first, receiver.clone());
        }
        let (name, given) = (
            def.name.rsplit("__").next().filter(|_| closure.program.is_prelude).unwrap_or(&def.name),
            self.stack.len() - first,
        );
        if given > def.positional && def.rest.is_none() {
            bail!(Type, "`{name}` takes {} positional arguments, but got {given}", def.positional);
        }
        self.budget.work(def.params.iter().map(|param| 1 + param.name.len() / 256).sum())?;
        let (names, given) = (|| def.params.iter().map(|param| &*param.name), given.min(def.positional));
        let rest = self.stack.split_off(first + given);
        let mut locals: Scope<'_> = names().zip(self.stack.drain(first..)).collect();
        if let Some(name) = &def.rest {
            locals.insert(name, self.sequence(rest, false)?);
        }
        let mut keywords = self.keywords.split_off(first_keyword);
        let (mut defaults, mut missing) = (closure.defaults.iter(), None);
        for (at, param) in def.params.iter().enumerate() {
            let default = param.has_default.then(|| defaults.next()).flatten();
            let place = keywords
                .iter()
                .position(|keyword| keyword.0 == param.name)
                .filter(|_| at >= def.unnamed || def.keywords.is_none());
            match place.map(|place| keywords.remove(place).1) {
                Some(_) if at < def.unnamed => bail!(Type, "`{name}` takes `{}` only by position", param.name),
                Some(_) if at < given => bail!(Type, "`{name}` got two values for `{}`", param.name),
                None if at < given => {}
                Some(value) => _ = locals.insert(&param.name, value),
                None => {
                    let default = match closure.outside.filter(|_| closure.env.is_none() && !closure.program.is_prelude)
                    {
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
        if let Some(name) = &def.keywords {
            let pairs = keywords.drain(..).map(|(key, value)| Value::Tuple([Value::Data(key.into()), value].into()));
            locals.insert(name, self.held_by(Holder::Container(Container::Dict), pairs.collect()));
        }
        match (keywords.iter().map(|keyword| keyword.0).min(), missing) {
            (Some(keyword), _) => Err(unknown("keyword", keyword, names()).raising(Exception::TypeError)),
            (_, Some(param)) => Err(error!(Type, "`{name}` needs an argument for `{param}`")),
            _ => Ok(locals),
        }
    }

    /// Makes keyword arguments of some pairs.
    pub fn spread_keywords(&mut self, pairs: &Value<'p>) -> Result<()> {
        for pair in self.items(pairs)? {
            let [Value::Data(Arg::Str(key)), value] = pair.tuple_items() else {
                bail!(Type, "a keyword must be a string that is known while compiling")
            };
            // One that no text spells can only go on to another `**`.
            let name = match self.outside.as_mut() {
                Some(outside) => outside.keep(key.clone()),
                None => self.root.spelling_of(key).ok_or_else(|| error!(Type, "no parameter is called `{key}`"))?,
            };
            self.keywords.push((name, value.clone()));
        }
        Ok(())
    }
}
