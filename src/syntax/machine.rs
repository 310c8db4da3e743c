//! Runs a program's instructions against the builder. A call of a def runs its body, and so inlines it.

use std::rc::Rc;
use std::sync::Arc;

use hashbrown::HashMap;

use super::budget::Budget;
use super::outside::Outside;
use super::program::{Action, Def, Instruction, Program, Routine};
use super::read::ReadId;
use super::value::{self, Closure, Value};
use crate::builder::{Arg, Builder, Expr};
use crate::error::{Result, bail, error};
use crate::graph::Size;

pub(super) type Scope<'p> = HashMap<&'p str, Value<'p>>;

/// How many of a host's closures that share one text may be running at once. More is taken for recursion.
const MOST_NESTED_CLOSURES: u32 = 16;

/// A def that is running.
pub(super) struct Frame<'p> {
    def: &'p Def<'p>,
    pub locals: Scope<'p>,
    /// What its caller has left to do, in which program, and with which scope.
    resume: (Routine, &'p Program<'p>, Option<ReadId>),
}

pub(super) struct Machine<'p> {
    /// That of the innermost frame.
    pub program: &'p Program<'p>,
    pub builder: Builder,
    pub budget: Budget,
    pub globals: Scope<'p>,
    /// Present for a text without types.
    pub outside: Option<Outside<'p>>,
    /// The object that stands in for `globals`, while a host's text runs.
    pub scope: Option<ReadId>,
    /// The named sizes, to suggest for a misspelt name.
    pub size_names: Vec<&'p str>,
    /// The sizes that annotations have named, in a def whose parameters were declared by its call.
    pub held_sizes: HashMap<String, Size>,
    /// Whether this is the body of an op, whose text is not the kernel's.
    pub is_op: bool,
    pub last_def: Option<Rc<Closure<'p>>>,
    pub frames: Vec<Frame<'p>>,
    /// How many frames each def has.
    running: HashMap<*const Def<'p>, u32>,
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
            outside: None,
            scope: None,
            size_names: Vec::new(),
            held_sizes: HashMap::new(),
            is_op: false,
            last_def: None,
            frames: Vec::new(),
            running: HashMap::new(),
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
    pub fn inline(&mut self, closure: Rc<Closure<'p>>, locals: Scope<'p>) -> Result<Value<'p>> {
        self.enter(&closure, locals)?;
        self.run().map(|()| self.pop())
    }

    /// Makes a def's body the next thing to run.
    pub fn enter(&mut self, closure: &Closure<'p>, locals: Scope<'p>) -> Result<()> {
        let &Closure { program, def, outside, .. } = closure;
        let (name, running) = (&def.name, self.running.entry(def).or_default());
        *running += 1;
        if *running > if outside.is_some() { MOST_NESTED_CLOSURES } else { 1 } {
            let advice = if self.builder.knows(name) {
                format!("for the op, write `np.{name}`")
            } else {
                "write the steps out".into()
            };
            bail!(Syntax as NotImplementedError, "`{name}` calls itself, and recursion is left out; {advice}");
        }
        let resume = (self.routine.clone(), self.program, self.scope);
        (self.routine, self.program, self.scope) = (def.body.clone(), program, outside);
        self.frames.push(Frame { def, locals, resume });
        Ok(())
    }

    fn run(&mut self) -> Result<()> {
        while let Some(at) = self.routine.next() {
            let instruction = &self.program.instructions[at];
            self.perform(instruction).map_err(|error| error.at(instruction.span))?;
        }
        match self.frames.last().map(|frame| frame.def) {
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
        if !self.is_op {
            self.builder.set_span(Some(instruction.span));
        }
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
            Action::Import { path, is_member } => {
                self.import(&Vec::from_iter(path.iter().map(|name| &**name)), *is_member)
            }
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
            Action::ImportAll(path) => self.import_all(&Vec::from_iter(path.iter().map(|name| &**name)))?,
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
                let values = self.pop_items()?;
                self.stack.extend(values);
            }
            &Action::Unpack { count, rest } => {
                let mut values = self.pop_items()?;
                let found = values.len();
                if let Some(at) = rest.filter(|_| found + 1 >= count) {
                    let others =
                        values.drain(at..at + found + 1 - count).map(Value::into_arg).collect::<Result<_>>()?;
                    values.insert(at, Value::List(others));
                }
                if values.len() != count {
                    bail!(Type as ValueError, "cannot unpack {found} values into {count} names");
                }
                self.stack.extend(values.into_iter().rev());
            }
            &Action::Define(index) => {
                let (program, def) = (self.program, &self.program.defs[index]);
                let count = def.params.iter().filter(|param| param.has_default).count();
                let defaults = self.stack.split_off(self.stack.len() - count);
                let closure = Rc::new(Closure { program, def, defaults, outside: None, receiver: None });
                self.globals.insert(&def.name, Value::Def(closure.clone()));
                self.last_def = Some(closure);
            }
            Action::Return if let Some(frame) = self.frames.pop() => {
                self.running.entry(frame.def).and_modify(|running| *running -= 1);
                (self.routine, self.program, self.scope) = frame.resume;
            }
            _ => {}
        }
        Ok(())
    }

    pub fn sequence(&mut self, values: Vec<Value<'p>>) -> Result<Arc<[Arg]>> {
        for value in &values {
            if let Value::List(items) = value {
                self.nested_lists.insert(items.as_ptr(), items.clone());
            }
        }
        values.into_iter().map(Value::into_arg).collect()
    }

    /// An item of a sequence, as the value that was put there.
    pub fn item(&self, item: &Arg) -> Value<'p> {
        match item {
            Arg::Tuple(items) if self.nested_lists.contains_key(&items.as_ptr()) => Value::List(items.clone()),
            _ => Value::Data(item.clone()),
        }
    }

    /// Takes a tuple, or the rows of a tensor, as Python would iterate over them.
    fn pop_items(&mut self) -> Result<Vec<Value<'p>>> {
        let value = self.pop();
        if let Some(items) = value.items() {
            // The items are copied onto the stack, and at least once more from there.
            return self.budget.work(4 * items.len()).map(|()| items.iter().map(|item| self.item(item)).collect());
        }
        if let Value::Object(id, _) = value
            && let Some(items) = self.object_items(id)?
        {
            return self.budget.work(4 * items.len()).map(|()| items);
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
            self.builder.index(tensor, &key).map(Value::from)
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
        if let Value::Object(id, description) = indexed {
            return self.object_item(id, description, &key.into_arg()?);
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
