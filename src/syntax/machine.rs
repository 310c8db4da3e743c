//! Runs a program's instructions against the builder. A call of a def runs its body, and so inlines it.

use std::sync::Arc;

use hashbrown::HashMap;

use super::budget::Budget;
use super::program::{Action, Instruction, Program, Routine};
use super::value::{self, Value};
use crate::builder::{Arg, Builder, Expr};
use crate::error::{Result, bail, error};

pub(super) type Scope<'p> = HashMap<&'p str, Value<'p>>;

/// A def that is running.
pub(super) struct Frame<'p> {
    pub def: usize,
    pub locals: Scope<'p>,
    /// What its caller has left to do.
    resume: Routine,
}

#[derive(Clone, Default)]
pub(super) struct DefState<'p> {
    /// One for each parameter that has one.
    pub defaults: Vec<Value<'p>>,
    is_running: bool,
}

pub(super) struct Machine<'p> {
    pub program: &'p Program<'p>,
    pub builder: Builder,
    pub budget: Budget,
    pub globals: Scope<'p>,
    /// The named sizes, to suggest for a misspelt name.
    pub size_names: Vec<&'p str>,
    pub frames: Vec<Frame<'p>>,
    pub defs: Vec<DefState<'p>>,
    /// The instructions that the innermost frame has left.
    routine: Routine,
    pub stack: Vec<Value<'p>>,
    pub keywords: Vec<(&'p str, Value<'p>)>,
    /// The lengths of `stack` and `keywords` at each `Open`.
    marks: Vec<(usize, usize)>,
    /// The items of a sequence are [`Arg`]s, which have no lists. So the lists among them are remembered by address.
    nested_lists: HashMap<*const Arg, Arc<[Arg]>>,
}

impl<'p> Machine<'p> {
    pub fn new(program: &'p Program<'p>, builder: Builder) -> Self {
        Machine {
            program,
            builder,
            budget: Budget::default(),
            globals: Scope::new(),
            size_names: Vec::new(),
            frames: Vec::new(),
            defs: vec![DefState::default(); program.defs.len()],
            routine: 0..0,
            stack: Vec::with_capacity(8),
            keywords: Vec::new(),
            marks: Vec::new(),
            nested_lists: HashMap::new(),
        }
    }

    /// Runs statements that are outside any def.
    pub fn execute(&mut self, routine: &Routine) -> Result<()> {
        self.routine = routine.clone();
        self.run()
    }

    pub fn evaluate(&mut self, routine: &Routine) -> Result<Value<'p>> {
        self.execute(routine).map(|()| self.pop())
    }

    /// What a def returns.
    pub fn inline(&mut self, def: usize, locals: Scope<'p>) -> Result<Value<'p>> {
        self.enter(def, locals)?;
        self.run().map(|()| self.pop())
    }

    /// Makes a def's body the next thing to run.
    pub fn enter(&mut self, def: usize, locals: Scope<'p>) -> Result<()> {
        let name = &self.program.defs[def].name;
        if std::mem::replace(&mut self.defs[def].is_running, true) {
            let advice = if self.builder.knows(name) {
                format!("for the op, write `np.{name}`")
            } else {
                "write the steps out".into()
            };
            bail!(Syntax, "`{name}` calls itself, and recursion is left out; {advice}");
        }
        let resume = std::mem::replace(&mut self.routine, self.program.defs[def].body.clone());
        self.frames.push(Frame { def, locals, resume });
        Ok(())
    }

    fn run(&mut self) -> Result<()> {
        while let Some(at) = self.routine.next() {
            let instruction = &self.program.instructions[at];
            self.perform(instruction).map_err(|error| error.at(instruction.span))?;
        }
        match self.frames.last().map(|frame| &self.program.defs[frame.def]) {
            Some(def) => Err(error!(Syntax, "`{}` ends without a `return`", def.name).at(def.span)),
            None => Ok(()),
        }
    }

    fn pop(&mut self) -> Value<'p> {
        self.stack.pop().expect("the parser emits an operand for each instruction that takes one")
    }

    fn close(&mut self) -> (usize, usize) {
        self.marks.pop().expect("the parser emits an `Open` before the items")
    }

    fn perform(&mut self, instruction: &'p Instruction<'p>) -> Result<()> {
        // Hashing a name takes time in proportion to its length.
        self.budget.work(1 + (instruction.span.end - instruction.span.start) as usize / 256)?;
        if matches!(instruction.action, Action::Unary(_) | Action::Binary(_) | Action::Index | Action::Call) {
            self.budget.op()?;
        }
        self.builder.set_span(Some(instruction.span));
        let value = match &instruction.action {
            Action::Int(value) => self.builder.int(*value).into(),
            Action::Float(value) => self.builder.float(*value).into(),
            Action::Bool(value) => self.builder.boolean(*value).into(),
            Action::Text(value) => Value::Data(Arg::Str(value.clone())),
            Action::None => Value::Data(Arg::None),
            Action::Ellipsis => Value::Data(Arg::Ellipsis),
            Action::Load { name, called } => self.load(name, *called)?,
            Action::Attribute { name, called } => {
                let owner = self.pop();
                self.attribute(owner, name, *called)?
            }
            Action::Import { path, is_member } => self.import(path, *is_member),
            Action::Unary(op) => {
                let operand = self.pop();
                let operand = self.tensor(operand)?;
                self.builder.operator(op, &[operand])?.into()
            }
            Action::Binary(op) => {
                let (right, left) = (self.pop(), self.pop());
                self.binary(op, left, right)?
            }
            Action::Index => {
                let (key, indexed) = (self.pop(), self.pop());
                self.index(indexed, key)?
            }
            Action::Slice => {
                let (step, stop, start) = (self.pop(), self.pop(), self.pop());
                Value::Data(Arg::Slice(Arc::new([start.into_arg()?, stop.into_arg()?, step.into_arg()?])))
            }
            Action::Tuple | Action::List => {
                let (first, _) = self.close();
                let items = self.stack.split_off(first);
                let items = self.sequence(items)?;
                self.budget.walk(&items)?;
                if instruction.action == Action::List { Value::List(items) } else { Value::Data(Arg::Tuple(items)) }
            }
            Action::Call => {
                let (first, first_keyword) = self.close();
                return self.call(first, first_keyword);
            }
            action => return self.shuffle(action),
        };
        self.stack.push(value);
        Ok(())
    }

    /// The instructions that only move values about.
    fn shuffle(&mut self, action: &'p Action<'p>) -> Result<()> {
        match action {
            Action::Open => self.marks.push((self.stack.len(), self.keywords.len())),
            Action::ImportAll(path) => self.import_all(path)?,
            Action::Duplicate => self.stack.extend_from_within(self.stack.len() - 1..),
            Action::Keyword(name) => {
                let value = self.pop();
                self.keywords.push((name, value));
            }
            Action::Store(name) => {
                let value = self.pop();
                self.frames.last_mut().map_or(&mut self.globals, |frame| &mut frame.locals).insert(name, value);
            }
            Action::Spread => {
                let items = self.pop_items()?;
                let values = Vec::from_iter(items.iter().map(|item| self.item(item)));
                self.stack.extend(values);
            }
            &Action::Unpack { count, rest } => {
                let mut values = Vec::from_iter(self.pop_items()?.iter().map(|item| self.item(item)));
                let found = values.len();
                if let Some(at) = rest.filter(|_| found + 1 >= count) {
                    let others =
                        values.drain(at..at + found + 1 - count).map(Value::into_arg).collect::<Result<_>>()?;
                    values.insert(at, Value::List(others));
                }
                if values.len() != count {
                    bail!(Type, "cannot unpack {found} values into {count} names");
                }
                self.stack.extend(values.into_iter().rev());
            }
            &Action::Define(index) => {
                let def = &self.program.defs[index];
                let defaults = def.params.iter().filter(|param| param.has_default).count();
                self.defs[index].defaults = self.stack.split_off(self.stack.len() - defaults);
                self.globals.insert(&def.name, Value::Def(index));
            }
            Action::Return if let Some(frame) = self.frames.pop() => {
                self.defs[frame.def].is_running = false;
                self.routine = frame.resume;
            }
            _ => {}
        }
        Ok(())
    }

    fn sequence(&mut self, values: Vec<Value<'p>>) -> Result<Arc<[Arg]>> {
        for value in &values {
            if let Value::List(items) = value {
                self.nested_lists.insert(items.as_ptr(), items.clone());
            }
        }
        values.into_iter().map(Value::into_arg).collect()
    }

    /// An item of a sequence, as the value that was put there.
    fn item(&self, item: &Arg) -> Value<'p> {
        match item {
            Arg::Tuple(items) if self.nested_lists.contains_key(&items.as_ptr()) => Value::List(items.clone()),
            _ => Value::Data(item.clone()),
        }
    }

    /// Takes a tuple, or the rows of a tensor, as Python would iterate over them.
    fn pop_items(&mut self) -> Result<Arc<[Arg]>> {
        let value = self.pop();
        if let Some(items) = value.items() {
            // The items are copied onto the stack, and at least once more from there.
            return self.budget.work(4 * items.len()).map(|()| items.clone());
        }
        let Value::Data(Arg::Expr(tensor)) = &value else { bail!(Type, "cannot unpack {}", value.describe()) };
        let Some(rows) = self.first_size(tensor)?.as_ref().and_then(value::integer) else {
            bail!(
                Type,
                "only a tuple, or a tensor whose first size is fixed, can be unpacked; use `split` or an index"
            );
        };
        let row = |row| {
            self.budget.op()?;
            let key = Arg::Expr(self.builder.int(row));
            self.builder.index(tensor, &key).map(Arg::Expr)
        };
        (0..rows).map(row).collect()
    }

    pub fn first_size(&mut self, tensor: &Expr) -> Result<Option<Arg>> {
        let shape = Value::Data(self.builder.attribute(tensor, "shape")?);
        Ok(shape.items().and_then(|sizes| sizes.first().cloned()))
    }

    /// An operand. As in NumPy, a sequence of numbers stands for an array.
    pub fn tensor(&mut self, value: Value<'p>) -> Result<Expr> {
        match value {
            Value::Data(Arg::Expr(expr)) => Ok(expr),
            Value::List(items) | Value::Data(Arg::Tuple(items)) => self.vector(items),
            _ => bail!(Type, "expected a number or a tensor, but this is {}", value.describe()),
        }
    }

    fn vector(&mut self, items: Arc<[Arg]>) -> Result<Expr> {
        (0..items.len()).try_for_each(|_| self.budget.op())?;
        let array = self.builder.apply("array", &[Arg::Tuple(items)], &[])?;
        self.tensor(Value::Data(array))
    }

    fn binary(&mut self, op: &str, left: Value<'p>, right: Value<'p>) -> Result<Value<'p>> {
        let (like, parts, times) = match (op, left.items(), right.items()) {
            ("add", Some(first), Some(second)) => (&left, [&first[..], second], 1),
            ("multiply", Some(items), None) if let Some(times) = right.repeats()? => (&left, [&items[..], &[]], times),
            ("multiply", None, Some(items)) if let Some(times) = left.repeats()? => (&right, [&items[..], &[]], times),
            ("equal" | "not_equal", Some(_), None) | ("equal" | "not_equal", None, Some(_))
                if left.is_python_number() || right.is_python_number() =>
            {
                bail!(Type, "a tuple or a list never equals a number; to compare its items, write `array(items)`")
            }
            (_, Some(_), Some(_)) => bail!(Type, "tuples and lists have no `{op}`; `+` joins them"),
            _ => {
                let operands = [self.tensor(left)?, self.tensor(right)?];
                return Ok(self.builder.operator(op, &operands)?.into());
            }
        };
        let once = parts.concat();
        let len = once.len().saturating_mul(times.clamp(0, u32::MAX.into()) as usize);
        self.budget.work(len.saturating_mul(2).saturating_add(once.len()))?;
        let items: Arc<[Arg]> = (0..len).map(|at| once[at % once.len()].clone()).collect();
        self.budget.walk(&items)?;
        Ok(like.with_items(items))
    }

    fn index(&mut self, indexed: Value<'p>, key: Value<'p>) -> Result<Value<'p>> {
        if let Some(items) = indexed.items() {
            return Ok(match key.into_arg()? {
                Arg::Slice(parts) => {
                    self.budget.work(items.len())?;
                    indexed.with_items(value::slice(items, &parts)?)
                }
                key => self.item(&value::item(items, &key)?),
            });
        }
        let tensor = self.tensor(indexed)?;
        // A list, or a sequence inside the key, is a tensor of indices.
        let key = match key {
            Value::List(items) => Arg::Expr(self.vector(items)?),
            Value::Data(Arg::Tuple(parts)) if parts.iter().any(|part| matches!(part, Arg::Tuple(_))) => {
                let part = |part: &Arg| match part {
                    Arg::Tuple(items) => self.vector(items.clone()).map(Arg::Expr),
                    _ => Ok(part.clone()),
                };
                Arg::Tuple(parts.iter().map(part).collect::<Result<_>>()?)
            }
            key => key.into_arg()?,
        };
        Ok(self.builder.index(&tensor, &key)?.into())
    }
}
