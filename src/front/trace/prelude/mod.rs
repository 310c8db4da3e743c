//! The prelude: the functions and methods of Python's and NumPy's that are a few lines of Python themselves.
//!
//! Unlike an op, such a def runs as part of its caller, so it can take a function, or change a list or an array. Its
//! name is a path with `__` for each dot. Of the other names in it, those that start with `_` are [`steps`].

mod steps;

use std::rc::Rc;
use std::sync::{LazyLock, OnceLock};

use hashbrown::HashMap;

use super::machine::Machine;
use super::value::{Closure, Module, Value};
use crate::base::error::{Result, Span, error};
use crate::front::parse::Parser;
use crate::front::parse::program::{Action, Program};

static FILES: [&str; 4] = [
    include_str!("builtins.cinn"),
    include_str!("containers.cinn"),
    include_str!("numpy.cinn"),
    include_str!("ufuncs.cinn"),
];

/// One def, which is parsed when it is first needed.
struct Entry {
    text: &'static str,
    start: usize,
    program: OnceLock<Result<Program<'static>>>,
}

/// Defs are two blank lines apart.
static ENTRIES: LazyLock<HashMap<&str, Entry>> = LazyLock::new(|| {
    let mut start = Span::FIRST_HIDDEN as usize;
    let entry = |text: &'static str| {
        start += text.len() + 1;
        let name = text.lines().find_map(|line| line.strip_prefix("def "))?.split_once('(')?.0;
        Some((name, Entry { text, start: start - text.len(), program: OnceLock::new() }))
    };
    FILES.iter().flat_map(|file| file.split("\n\n\n")).filter_map(entry).collect()
});

impl Entry {
    fn program(&self) -> Result<&Program<'static>> {
        let parse = || {
            let mut parser = Parser::starting_at(self.text, self.start)?;
            parser.file().map(|()| Program { is_prelude: true, ..parser.into_program() })
        };
        self.program.get_or_init(parse).as_ref().map_err(Clone::clone)
    }
}

impl<'p> Machine<'p> {
    pub fn prelude_closure(&mut self, name: &str) -> Result<Option<Rc<Closure<'p>>>> {
        let Some(program) = ENTRIES.get(name).map(Entry::program).transpose()? else { return Ok(None) };
        let (first, code) = (self.stack.len(), &program.routines[program.top_level[0]]);
        // Its defaults are literals.
        let position = self.position;
        code.iter().take_while(|own| !matches!(own.action, Action::Define(_))).try_for_each(|own| self.perform(own))?;
        self.position = position;
        let (def, defaults) = (&program.defs[program.defs.len() - 1], self.stack.split_off(first));
        Ok(Some(Rc::new(Closure { defaults, ..Closure::new(program, def, self.scope) })))
    }

    /// The def for the member `name` of a module or a class.
    pub fn prelude(&mut self, owner: &str, name: &str) -> Result<Option<Value<'p>>> {
        Ok(self.prelude_closure(&format!("{}__{name}", owner.replace('.', "__")))?.map(Value::Def))
    }

    /// The same as a method of `receiver`.
    pub fn prelude_method(&mut self, class: &str, name: &str, receiver: &Value<'p>) -> Result<Option<Value<'p>>> {
        let bound = |closure: Rc<Closure<'p>>| {
            Value::Def(Rc::new(Closure { receiver: Some(receiver.clone()), ..Rc::unwrap_or_clone(closure) }))
        };
        Ok(self.prelude_closure(&format!("{class}__{name}"))?.map(bound))
    }

    /// What a name means in the prelude.
    pub fn load_in_prelude(&mut self, name: &'p str) -> Result<Value<'p>> {
        match name {
            "np" => Ok(Value::Module(Module::Numpy)),
            "math" => Ok(Value::Module(Module::Math)),
            _ if let Some(closure) = self.prelude_closure(name)? => Ok(Value::Def(closure)),
            _ if name.starts_with('_') => Ok(Value::Function(Some(Module::Steps), name)),
            // A variable that nothing has assigned to is read only on a way that no call takes.
            _ if self.is_native()
                && self.code.iter().any(|own| matches!(&own.action, Action::Store(own) if own == name)) =>
            {
                self.fail(error!(Internal, "`{name}` has no value"));
                Ok(Value::none())
            }
            _ => self.attribute(Value::Module(Module::Python), name, false),
        }
    }

    pub fn call_prelude(
        &mut self,
        name: &'p str,
        args: &[Value<'p>],
        named: &[(&'p str, Value<'p>)],
    ) -> Result<Value<'p>> {
        let function = self.load_in_prelude(name).map_err(|_| error!(Internal, "the prelude lacks `{name}`"))?;
        self.call_value(function, args, named)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_def_parses_and_stands_alone() {
        for (name, entry) in super::ENTRIES.iter() {
            assert_eq!(entry.program().map(|program| program.top_level.len()).ok(), Some(1), "{name}");
        }
    }
}
