//! Runs a program's instructions against the builder. A call of a def runs its body, and so inlines it.

use std::rc::Rc;
use std::sync::Arc;

use hashbrown::HashMap;

use super::arrays::{ArrayId, Arrays};
use super::budget::Budget;
use super::flow::Running;
use super::generators::{Generators, Watched};
use super::native::{Mode, Native};
use super::outside::Outside;
use super::position::{Calls, Position};
use super::read::ReadId;
use super::sites::Sites;
use super::value::{Closure, ListId, Value};
use crate::base::error::{Error, ErrorKind, Result, bail};
use crate::base::sketch::{Container, Holder, Record};
use crate::front::builder::{Arg, Builder, Expr};
use crate::front::parse::program::{Action, CHOICE, Def, Instruction, Program, Routine};
use crate::front::parse::{MAX_NESTING, too_deep};

pub(super) type Scope<'p> = HashMap<&'p str, Value<'p>>;

/// A place in [`Machine::envs`].
pub(super) type EnvId = usize;

/// How many calls of one def may be running at once in a graph.
const MOST_INLINED: u32 = 16;

/// The variables of one call or comprehension.
pub(super) struct Env<'p> {
    pub variables: Scope<'p>,
    pub parent: Option<EnvId>,
}

/// A def that is running.
pub(super) struct Frame<'p> {
    def: &'p Def<'p>,
    /// How many statements were running when it was called.
    controls: usize,
    /// What its caller has left to do, in which program, and with which names.
    resume: (&'p [Instruction<'p>], usize, &'p Program<'p>, Option<ReadId>, Option<EnvId>),
    position: Position,
}

pub(super) struct Machine<'p> {
    /// That of the innermost frame.
    pub program: &'p Program<'p>,
    /// That of the kernel's own text.
    pub root: &'p Program<'p>,
    pub position: Position,
    pub calls: Calls,
    pub sites: Sites,
    pub builder: Builder,
    /// That of the parameters. In a procedure it is another, since `builder` has only the current run.
    pub signature: Builder,
    pub mode: Mode,
    pub native: Native<'p>,
    pub budget: Budget,
    pub globals: Scope<'p>,
    /// Present for a text without types.
    pub outside: Option<Outside<'p>>,
    /// The object that stands in for `globals`, while a host's text runs.
    pub scope: Option<ReadId>,
    /// The named sizes, to suggest for a misspelt name.
    pub size_names: Vec<&'p str>,
    /// The sizes that annotations have named, each as an axis of a parameter.
    pub named_axes: HashMap<String, (ArrayId, usize)>,
    /// Whether the function is a host's own, whose results may differ in type from call to call.
    pub is_python: bool,
    /// Whether this is the body of an op, whose text is not the kernel's.
    pub is_op: bool,
    /// Whether the kernel is a bare expression.
    pub is_expression: bool,
    pub last_def: Option<Rc<Closure<'p>>>,
    /// The last def that has ended without a `return`.
    pub fell_off: Option<&'p Def<'p>>,
    pub frames: Vec<Frame<'p>>,
    /// How many frames each def has.
    running: HashMap<*const Def<'p>, u32>,
    /// The innermost frame's instructions, and the place of the next.
    pub code: &'p [Instruction<'p>],
    pub at: usize,
    pub envs: Vec<Env<'p>>,
    pub env: Option<EnvId>,
    pub controls: Vec<Running<'p>>,
    pub arrays: Arrays,
    pub lists: Vec<Vec<Value<'p>>>,
    /// The class of each namedtuple, by the address of its items, with those items to keep that address theirs.
    pub records: HashMap<*const Value<'p>, (Arc<Record>, Rc<[Value<'p>]>)>,
    pub generators: Generators<'p>,
    pub stack: Vec<Value<'p>>,
    pub keywords: Vec<(&'p str, Value<'p>)>,
    /// The lengths of `stack` and `keywords` at each `Open`.
    pub marks: Vec<(usize, usize)>,
}

impl<'p> Machine<'p> {
    pub fn new(program: &'p Program<'p>, builder: Builder, mode: Mode) -> Self {
        let signature = match mode {
            Mode::Graph => builder.clone(),
            _ => {
                let name = builder.draft().graph.name.clone();
                Builder::with_registries(&name, builder.registries())
            }
        };
        Machine {
            program,
            root: program,
            position: Position::default(),
            calls: Calls::default(),
            sites: Sites::default(),
            records: HashMap::new(),
            builder,
            signature,
            mode,
            native: if mode == Mode::Graph { Native::default() } else { Native::start() },
            budget: Budget::default(),
            globals: Scope::new(),
            outside: None,
            scope: None,
            size_names: Vec::new(),
            named_axes: HashMap::new(),
            is_python: false,
            is_op: false,
            is_expression: false,
            last_def: None,
            fell_off: None,
            frames: Vec::new(),
            running: HashMap::new(),
            code: &[],
            at: 0,
            envs: Vec::new(),
            env: None,
            controls: Vec::new(),
            arrays: Arrays::default(),
            lists: Vec::new(),
            generators: Generators::default(),
            stack: Vec::with_capacity(8),
            keywords: Vec::new(),
            marks: Vec::new(),
        }
    }

    /// Runs statements that are outside any def.
    pub fn execute(&mut self, routine: Routine) -> Result<()> {
        self.run(&self.program.routines[routine])
    }

    /// Runs all of `code`, in whichever mode the machine is.
    pub fn run(&mut self, code: &'p [Instruction<'p>]) -> Result<()> {
        (self.code, self.at) = (code, 0);
        if self.is_native() { self.walk(0..code.len()) } else { self.run_down_to(self.frames.len()) }
    }

    pub fn evaluate(&mut self, routine: Routine) -> Result<Value<'p>> {
        self.execute(routine).map(|()| self.pop_result())
    }

    /// What a def returns.
    pub fn inline(&mut self, closure: Rc<Closure<'p>>, locals: Scope<'p>) -> Result<Value<'p>> {
        let depth = self.frames.len();
        self.enter(&closure, locals)?;
        self.run_down_to(depth).map(|()| self.pop())
    }

    /// Makes a def's body the next thing to run.
    pub fn enter(&mut self, closure: &Closure<'p>, variables: Scope<'p>) -> Result<()> {
        let &Closure { program, def, outside, env, .. } = closure;
        let running = self.running.entry(def).or_default();
        *running += 1;
        let depth = *running;
        // Whether it goes on calling itself may be up to the call.
        let is_specialised = self.outside.as_ref().is_some_and(|outside| !outside.conditions.is_empty());
        if depth > 1 && !program.is_prelude && (self.budget.recursion() || is_specialised || depth > MOST_INLINED) {
            return Err(self.outgrow());
        }
        let resume = (self.code, self.at, self.program, self.scope, self.env);
        let position = self.go_into(closure);
        self.frames.push(Frame { def, controls: self.controls.len(), resume, position });
        (self.code, self.at, self.program, self.scope) = (&program.routines[def.body], 0, program, outside);
        self.open_env(variables, env);
        Ok(())
    }

    pub fn open_env(&mut self, variables: Scope<'p>, parent: Option<EnvId>) {
        self.env = Some(self.envs.len());
        self.envs.push(Env { variables, parent });
    }

    fn leave_frame(&mut self) {
        if let Some(frame) = self.frames.pop() {
            self.controls.truncate(frame.controls);
            self.running.entry(frame.def).and_modify(|running| *running -= 1);
            (self.code, self.at, self.program, self.scope, self.env) = frame.resume;
            self.position = frame.position;
        }
    }

    /// Runs until the instructions end with so many frames left.
    fn run_down_to(&mut self, depth: usize) -> Result<()> {
        loop {
            match (self.code.get(self.at), self.frames[depth..].last()) {
                (Some(instruction), _) => {
                    self.at += 1;
                    let span = self.come_to(instruction);
                    self.perform(instruction).map_err(|error| self.unless_in_generator(error.at(span)))?;
                }
                (None, Some(frame)) => {
                    self.fell_off = Some(frame.def);
                    self.stack.push(Value::none());
                    self.leave_frame();
                }
                (None, None) => return Ok(()),
            }
        }
    }

    pub fn pop(&mut self) -> Value<'p> {
        self.stack.pop().expect("the parser emits an operand for each instruction that takes one")
    }

    /// What an expression has given. It is `None` if no way has come to its end.
    pub fn pop_result(&mut self) -> Value<'p> {
        if self.native.is_dead { Value::none() } else { self.pop() }
    }

    fn close(&mut self) -> (usize, usize) {
        self.marks.pop().expect("the parser emits an `Open` before the items")
    }

    /// Those that an assignment goes to.
    pub fn variables(&mut self) -> &mut Scope<'p> {
        self.env.map_or(&mut self.globals, |env| &mut self.envs[env].variables)
    }

    /// The variables of the running def, and of those that it is inside.
    pub fn scopes(&self) -> impl Iterator<Item = &Scope<'p>> {
        std::iter::successors(self.env, |&env| self.envs[env].parent).map(|env| &self.envs[env].variables)
    }

    /// The variable of that name in the running def or one that it is inside.
    pub fn read_local(&mut self, name: &'p str) -> Option<Value<'p>> {
        let mut envs = std::iter::successors(self.env, |&env| self.envs[env].parent);
        let (env, variable) = envs.find_map(|env| Some((env, self.envs[env].variables.get(name)?.clone())))?;
        self.generators.note_read(Watched::Variable(Some(env), name));
        Some(variable)
    }

    pub fn local(&self, name: &str) -> Option<&Value<'p>> {
        self.scopes().chain(self.env.is_none().then_some(&self.globals)).find_map(|scope| scope.get(name))
    }

    pub fn perform(&mut self, instruction: &'p Instruction<'p>) -> Result<()> {
        // Hashing a name takes time in proportion to its length.
        self.budget.work(1 + (instruction.span.end - instruction.span.start) as usize / 256)?;
        let action = &instruction.action;
        if matches!(
            action,
            Action::Unary(_)
                | Action::Binary(_)
                | Action::InPlace(_)
                | Action::Index
                | Action::StoreItem { .. }
                | Action::Call
        ) {
            self.budget.op()?;
        }
        if !self.is_op {
            self.builder.set_span(self.position.span);
        }
        let value = match action {
            Action::Int(value) => self.builder.int(*value).into(),
            Action::Float(value) => self.builder.float(*value).into(),
            Action::Imaginary(value) => self.builder.imaginary(*value).into(),
            Action::Bool(value) => self.builder.boolean(*value).into(),
            Action::Text(value) => Value::Data(Arg::Str(value.clone())),
            Action::None => Value::none(),
            Action::Ellipsis => Value::Data(Arg::Ellipsis),
            Action::Unbound => Value::Unbound,
            Action::Lost => Value::Lost,
            Action::Keep if self.is_native() => self.stack[self.stack.len() - 1].clone(),
            Action::Keep | Action::Try { .. } | Action::RaiseAgain => return Err(self.outgrow()),
            Action::Lacking(problem) => bail!(Syntax as NotImplementedError, "{problem}"),
            Action::Pair => {
                let pair = self.stack.split_off(self.stack.len() - 2);
                self.sequence(pair, false)?
            }
            &Action::Builtin(name, count) => {
                let args = self.stack.split_off(self.stack.len() - count);
                self.call_prelude(name, &args, &[])?
            }
            Action::Load { name, called } => self.load(name, *called)?,
            Action::LoadLocal(name) => match self.variables().get(&**name).cloned() {
                Some(variable) => self.resolve(name, variable)?,
                None => bail!(
                    Name,
                    "`{name}` has no value in this `def` yet; to change an outer array, write `{name}[...]`"
                ),
            },
            Action::TakeChoice => {
                let variable = self.variables().remove(CHOICE).unwrap_or(Value::Lost);
                self.resolve(CHOICE, variable)?
            }
            Action::Attribute { name, called } => {
                let owner = self.pop();
                self.attribute(owner, name, *called)?
            }
            Action::Import { path, is_member } => {
                self.import(&Vec::from_iter(path.iter().map(|name| &**name)), *is_member)
            }
            Action::Unary(op) => {
                let operand = self.pop();
                self.unary(op, operand)?
            }
            Action::Binary(_) | Action::InPlace(_) | Action::Index | Action::Is | Action::In => {
                let (right, left) = (self.pop(), self.pop());
                match action {
                    Action::Binary(op) => self.binary(op, left, right),
                    Action::InPlace(op) => self.in_place(op, left, right),
                    Action::Is => self.identity(left, right),
                    Action::In => self.membership(right, left),
                    _ => self.index(left, right),
                }?
            }
            Action::Slice => {
                let (step, stop, start) = (self.pop(), self.pop(), self.pop());
                Value::Data(Arg::Slice(Arc::new([self.bound(&start)?, self.bound(&stop)?, self.bound(&step)?])))
            }
            Action::Tuple | Action::List => {
                let (first, _) = self.close();
                let items = self.stack.split_off(first);
                self.sequence(items, *action == Action::List)?
            }
            Action::Call => {
                let (first, first_keyword) = self.close();
                return self.call(first, first_keyword);
            }
            &Action::Define(index) => {
                let (program, def) = (self.program, &self.program.defs[index]);
                let count = def.params.iter().filter(|param| param.has_default).count();
                let defaults = self.stack.split_off(self.stack.len() - count);
                self.budget.walk(&defaults, 0)?;
                let closure = Rc::new(Closure { defaults, env: self.env, ..Closure::new(program, def, self.scope) });
                if program.last_def == Some(index) {
                    self.last_def = Some(closure.clone());
                }
                Value::Def(closure)
            }
            _ => return self.shuffle(instruction),
        };
        self.stack.push(value);
        Ok(())
    }

    /// The instructions that give no one value.
    fn shuffle(&mut self, instruction: &'p Instruction<'p>) -> Result<()> {
        let len = self.stack.len();
        match &instruction.action {
            Action::Nothing | Action::LoopElse { .. } => {}
            Action::Open => self.marks.push((len, self.keywords.len())),
            Action::ImportAll(path) => self.import_all(&Vec::from_iter(path.iter().map(|name| &**name)))?,
            Action::Duplicate(count) => self.stack.extend_from_within(len - count..),
            Action::Tuck => self.stack.insert(len - 2, self.stack[len - 1].clone()),
            Action::Chain { .. } => self.stack.swap(len - 1, len - 2),
            Action::Discard => _ = self.pop(),
            Action::Enter => {
                if !matches!(self.pop(), Value::Context) {
                    bail!(Type as NotImplementedError, "`with` takes only `np.errstate(...)`");
                }
            }
            Action::Keyword(name) => {
                let value = self.pop();
                self.keywords.push((name, value));
            }
            Action::SpreadKeywords => {
                let pairs = self.pop();
                self.spread_keywords(&pairs)?;
            }
            Action::Store(name) | Action::StoreBack(name) => {
                let mut value = self.pop();
                if let Some(&(_, dtype)) = self.program.manner.locals.iter().find(|local| local.0 == *name) {
                    value = self.call_prelude("_as_type", &[value, Value::Class(dtype)], &[])?;
                }
                self.note_name(&value, name);
                self.generators.note_change(Watched::Variable(self.env, name));
                self.variables().insert(name, value);
            }
            Action::StoreItem { is_last } => {
                let (third, second, first) = (self.pop(), self.pop(), self.pop());
                if *is_last { self.store_item(first, second, third)? } else { self.store_item(second, third, first)? }
            }
            Action::StoreAttribute { name, is_last } => {
                let (second, first) = (self.pop(), self.pop());
                if *is_last {
                    self.store_attribute(first, name, second)?
                } else {
                    self.store_attribute(second, name, first)?
                }
            }
            Action::Spread => {
                let value = self.pop();
                let values = self.items(&value)?;
                self.stack.extend(values);
            }
            &Action::Unpack { count, rest } => {
                let value = self.pop();
                let mut values = self.items(&value)?;
                if self.is_native() && self.native.is_dead {
                    return Ok(());
                }
                let found = values.len();
                if let Some(at) = rest.filter(|_| found + 1 >= count) {
                    let others = self.sequence(values.drain(at..at + found + 1 - count).collect(), true)?;
                    values.insert(at, others);
                }
                if values.len() != count {
                    bail!(Type as ValueError, "cannot unpack {found} values into {count} names");
                }
                self.stack.extend(values.into_iter().rev());
            }
            Action::Return => {
                self.fell_off = self.fell_off.filter(|_| self.stack.last().is_some_and(Value::is_none));
                self.leave_frame();
            }
            Action::Raise { other: Some(_), .. } if self.has_host() => return Err(self.outgrow()),
            Action::Raise { exception, other, message, has_fields } => {
                return Err(Error::new(ErrorKind::Argument, self.full_message(other.as_deref(), message, *has_fields))
                    .raising(*exception));
            }
            &Action::Collect { len, is_generator } => self.open_comprehension(len, is_generator)?,
            Action::Yield if self.is_generating() => {
                let item = self.pop();
                self.yield_to_consumer(item)?;
            }
            Action::Append | Action::Yield => {
                let item = self.pop();
                self.collect(item)?;
            }
            Action::Collected { is_generator } if let Some(Running::Collecting(list, env)) = self.controls.pop() => {
                let made = self.close_comprehension(list, *is_generator)?;
                self.env = env;
                self.stack.push(made);
            }
            _ => self.steer(instruction)?,
        }
        Ok(())
    }

    pub fn sequence(&mut self, items: Vec<Value<'p>>, is_list: bool) -> Result<Value<'p>> {
        self.holding(if is_list { Holder::Container(Container::List) } else { Holder::Tuple }, items)
    }

    pub fn list(&mut self, list: ListId) -> &[Value<'p>] {
        self.generators.note_read(Watched::List(list));
        &self.lists[list]
    }

    pub fn list_mut(&mut self, list: ListId) -> Result<&mut Vec<Value<'p>>> {
        if self.object_of(&Value::List(list)).is_some() {
            return Err(self.want_late(&Value::List(list), "cannot change"));
        }
        if !self.native.may_change(list) {
            let site = self.sites.of_lists.get(&list).copied();
            return Err(self.want_site(site, "a list or a dict that is needed while compiling, as a shape is, cannot change in a branch or a loop that only the call decides"));
        }
        self.generators.note_change(Watched::List(list));
        Ok(&mut self.lists[list])
    }

    /// A part of a slice.
    fn bound(&mut self, value: &Value<'p>) -> Result<Arg> {
        match value {
            Value::Data(Arg::Expr(_) | Arg::None) | Value::Array(_) => self.argument(value),
            Value::Derived(_, number) => Ok(number.into()),
            _ => bail!(Type, "a slice is made of integers, but this is {}", value.describe()),
        }
    }

    /// What an op gets for a value, with what each array in it holds now.
    pub fn argument(&mut self, value: &Value<'p>) -> Result<Arg> {
        self.nested_arg(value, 0, false)
    }

    /// The same for one of Python's own functions, which convert nothing.
    pub fn python_argument(&mut self, value: &Value<'p>) -> Result<Arg> {
        self.nested_arg(value, 0, true)
    }

    fn nested_arg(&mut self, value: &Value<'p>, depth: usize, is_for_python: bool) -> Result<Arg> {
        let items = match self.unwrapped_arg(value, is_for_python)? {
            Value::Data(arg) => return Ok(arg),
            Value::Tuple(items) if depth < MAX_NESTING => items,
            _ => return Err(too_deep()),
        };
        self.budget.work(items.len())?;
        let mut args = Vec::with_capacity(items.len());
        for item in items.iter() {
            args.push(self.nested_arg(item, depth + 1, is_for_python)?);
        }
        Ok(Arg::Tuple(args.into()))
    }

    /// `value` as data or as a tuple. It is apart from the recursion, to keep that small on the stack.
    #[inline(never)]
    fn unwrapped_arg(&mut self, value: &Value<'p>, is_for_python: bool) -> Result<Value<'p>> {
        let simpler = match value {
            Value::Data(_) | Value::Tuple(_) => return Ok(value.clone()),
            Value::Array(array) => return self.read(*array).map(Value::from),
            Value::List(list) => Value::Tuple(self.list(*list).into()),
            Value::Numbers(_) if is_for_python => self.spelt_out(value.clone())?,
            Value::Numbers(numbers) => self.numbers_as_array(numbers)?,
            Value::Foreign(_) => self.plain(value.clone(), "this")?,
            Value::Derived(..) if is_for_python => {
                bail!(Type, "this number is of a class of its own; write `int(...)` or `float(...)` around it")
            }
            Value::Derived(_, number) => self.builder.strong(number)?.into(),
            Value::Iterable(iterable) if !iterable.is_iterator() || is_for_python || self.reads_plainly() => {
                self.iterable_as_arg(value)?
            }
            Value::Method(array, "flat") => self.call_value(Value::Method(array.clone(), "ravel"), &[], &[])?,
            Value::Iterable(_) | Value::Generator(_) => {
                bail!(Type, "NumPy takes no generator or other iterator; write `list(...)` around it")
            }
            Value::Collection(_) | Value::Opaque(..) => {
                bail!(Type as NotImplementedError, "this cannot be {}", value.describe())
            }
            _ if let Some(dtype) = value.as_dtype() => Value::Data(Arg::DType(dtype)),
            _ => bail!(Type, "expected a value, but this is {}", value.describe()),
        };
        self.unwrapped_arg(&simpler, is_for_python)
    }

    /// An operand. As in NumPy, a sequence of numbers stands for an array.
    pub fn tensor(&mut self, value: Value<'p>) -> Result<Expr> {
        use Value::{Array, Data, Derived, Foreign, Iterable};
        let is_data = matches!(
            value,
            Data(_)
                | Array(_)
                | Iterable(_)
                | Foreign(_)
                | Derived(..)
                | Value::Method(_, "flat")
                | Value::Collection(_)
        ) || value.sequence().is_some();
        match is_data.then(|| self.argument(&value)).transpose()? {
            Some(Arg::Expr(x)) => Ok(x),
            Some(Arg::Tuple(items)) => {
                (0..items.len()).try_for_each(|_| self.budget.op())?;
                self.builder.call_op("array", &[Arg::Tuple(items)])
            }
            _ => bail!(Type, "expected a number or a tensor, but this is {}", value.describe()),
        }
    }
}
