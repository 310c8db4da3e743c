//! The ways through a function: parting, waiting, failing, and meeting again.

use std::rc::Rc;

use super::types::Type;
use crate::base::error::{Error, ErrorKind, Result, bail};
use crate::front::trace::machine::{EnvId, Machine, Scope};
use crate::front::trace::value::{ListId, Value};
use crate::ir::procedure::{BlockId, End, Slot, Statement, Variable};

/// A way that has been left at the end of a block, to go on or be joined later.
pub(super) struct Way<'p> {
    block: BlockId,
    pub variables: Scope<'p>,
    /// What an expression or a call gives on it.
    pub value: Value<'p>,
    _lists: Rc<ListId>,
}

/// How far the machine's stacks went. A way that ends in the middle of an expression leaves more on them.
#[derive(Clone, Copy)]
pub(super) struct Height {
    stack: usize,
    keywords: usize,
    marks: usize,
    controls: usize,
    comprehensions: usize,
    env: Option<EnvId>,
}

impl<'p> Machine<'p> {
    pub(super) fn height(&self) -> Height {
        Height {
            stack: self.stack.len(),
            keywords: self.keywords.len(),
            marks: self.marks.len(),
            controls: self.controls.len(),
            comprehensions: self.generators.depth(),
            env: self.env,
        }
    }

    pub(super) fn lower_to(&mut self, height: Height) {
        self.stack.truncate(height.stack);
        self.keywords.truncate(height.keywords);
        self.marks.truncate(height.marks);
        self.controls.truncate(height.controls);
        self.generators.close_to(height.comprehensions);
        self.env = height.env;
    }

    /// Leaves the current way, if there is one, with what it gives.
    pub(super) fn leave_way(&mut self, value: Value<'p>) -> Option<Way<'p>> {
        (!std::mem::replace(&mut self.native.is_dead, true)).then(|| self.way(self.native.writer.block, value))
    }

    fn way(&mut self, block: BlockId, value: Value<'p>) -> Way<'p> {
        Way { block, variables: self.variables().clone(), value, _lists: self.hold_lists() }
    }

    /// Goes on where `condition` holds, and gives the other way.
    pub(super) fn fork(&mut self, condition: Variable) -> Result<Way<'p>> {
        self.end_run()?;
        self.budget.work(self.envs.last().map_or(0, |env| env.variables.len()))?;
        let writer = &mut self.native.writer;
        let [yes, no] = [(); 2].map(|()| writer.new_block(Vec::new()));
        writer.end(End::Branch(condition, yes, no));
        writer.block = yes;
        self.native.forks += 1;
        Ok(self.way(no, Value::none()))
    }

    /// The run belongs to the block that was written last, and lasts only if that goes on.
    pub(super) fn resume(&mut self, way: Way<'p>) -> Result<Value<'p>> {
        if way.block != self.native.writer.block {
            self.end_run()?;
        }
        (self.native.writer.block, self.native.is_dead) = (way.block, false);
        *self.variables() = way.variables;
        Ok(way.value)
    }

    /// Goes on where the ways meet, if there are any, and gives what they do.
    pub(super) fn join(&mut self, mut ways: Vec<Way<'p>>) -> Result<Option<Value<'p>>> {
        if ways.len() < 2 {
            return ways.pop().map(|way| self.resume(way)).transpose();
        }
        self.end_run()?;
        let mut names = Vec::from_iter(ways.iter().flat_map(|way| way.variables.keys().copied()));
        self.budget.work(names.len())?;
        names.sort_unstable();
        names.dedup();
        let row = |way: &Way<'p>| Vec::from_iter(values_of(&way.variables, &names).chain([way.value.clone()]));
        let rows = Vec::from_iter(ways.iter().map(row));
        let mut types = Vec::from_iter(rows[0].iter().cloned().map(Type::Same));
        for row in &rows[1..] {
            types.iter_mut().zip(row).for_each(|(own, value)| *own = self.widened(own, value));
        }
        let mut params = Vec::new();
        let mut values = Vec::from_iter(types.iter().map(|own| self.receive(own, &mut params)));
        let block = self.native.writer.new_block(params);
        for (way, row) in ways.iter().zip(&rows) {
            self.native.writer.block = way.block;
            self.jump(block, &types, row)?;
        }
        (self.native.writer.block, self.native.is_dead) = (block, false);
        let value = values.pop();
        self.set_variables(&names, values);
        if let Some(Value::Lost) = value {
            bail!(Type as NotImplementedError, "only the call can tell what this gives, and {CARRIED}");
        }
        Ok(value)
    }

    /// Ends the block with a jump to one whose parameters carry these types.
    pub(super) fn jump(&mut self, to: BlockId, types: &[Type<'p>], values: &[Value<'p>]) -> Result<()> {
        let args = self.send_all(types, values)?;
        self.native.writer.end(End::Jump(to, args));
        Ok(())
    }

    pub(super) fn set_variables(&mut self, names: &[&'p str], values: Vec<Value<'p>>) {
        for (&name, value) in names.iter().zip(values) {
            match value {
                Value::Unbound => _ = self.variables().remove(name),
                Value::Array(slot) => {
                    self.label(slot, name);
                    self.variables().insert(name, value);
                }
                _ => _ = self.variables().insert(name, value),
            }
        }
    }

    /// Names an array for messages, unless it has a name.
    pub fn label(&mut self, slot: Slot, name: &str) {
        if !name.contains(' ') {
            self.native.arrays[slot].label.get_or_insert_with(|| name.into());
        }
    }

    /// Ends the way with an error at the call.
    pub fn fail(&mut self, error: Error) {
        if self.catch(&error) {
            return;
        }
        self.drop_run();
        if self.native.is_dead {
            return;
        }
        let step = self.native.writer.failure(&[], move |_| error.clone());
        self.native.writer.push(Statement::Step(step));
        self.native.writer.end(End::Stop);
        self.native.is_dead = true;
    }

    /// Follows one side of a branch to its end.
    pub(super) fn follow(&mut self, side: impl FnOnce(&mut Self) -> Result<Value<'p>>) -> Result<Option<Way<'p>>> {
        let (height, exits) = (self.height(), self.native.exits.len());
        let outcome = side(self);
        self.lower_to(height);
        match outcome {
            Ok(value) => Ok(self.leave_way(value)),
            Err(error) if self.native.depth == 0 || error.kind() == ErrorKind::Limit => Err(error),
            Err(error) => {
                self.native.exits.truncate(exits);
                self.native.postponed.get_or_insert_with(|| error.clone());
                self.fail(error);
                Ok(None)
            }
        }
    }
}

pub(super) const CARRIED: &str =
    "a loop or a branch passes on only numbers, arrays, containers and constants, of 8 types at most";

pub(super) fn values_of<'a, 'p>(
    variables: &'a Scope<'p>,
    names: &'a [&'p str],
) -> impl Iterator<Item = Value<'p>> + 'a {
    names.iter().map(|name| variables.get(name).cloned().unwrap_or(Value::Unbound))
}
