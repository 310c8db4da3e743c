//! Generators that run as Python's do, an item at a time. The body of the loop that **consumes** one is written at each
//! `yield`, and the generator's own loops and branches carry the consumer's variables beside its own.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::LazyLock;

use super::control::{Activation, Keyword};
use super::ways::values_of;
use crate::base::error::{Result, bail};
use crate::front::parse::program::{Action, Instruction, Program};
use crate::front::trace::machine::{EnvId, Machine, Scope};
use crate::front::trace::position::Position;
use crate::front::trace::read::ReadId;
use crate::front::trace::value::{Closure, Value};

const MOST_NESTED: usize = 24;

const MOST_CARRIED: usize = 256;

/// What a generator calls each of its consumer's variables.
fn aliases<'p>() -> impl Iterator<Item = &'p str> {
    static ALIASES: LazyLock<Vec<String>> =
        LazyLock::new(|| (0..MOST_CARRIED).map(|place| format!("its consumer's {place}")).collect());
    ALIASES.iter().map(String::as_str)
}

/// Some instructions, and what they run in.
#[derive(Clone)]
struct Passage<'p> {
    code: &'p [Instruction<'p>],
    range: Range<usize>,
    program: &'p Program<'p>,
    scope: Option<ReadId>,
    env: Option<EnvId>,
    position: Position,
    activation: Option<Activation<'p>>,
}

pub(in crate::front::trace) struct Generator<'p> {
    passage: Passage<'p>,
    locals: Scope<'p>,
    /// What the first `for` of an expression goes over, which Python finds at once.
    first: Option<Value<'p>>,
    /// How many loops were open when it was made.
    depth: usize,
    is_spent: Cell<bool>,
}

pub(super) struct Consumer<'p> {
    passage: Passage<'p>,
    /// Its variables before the loop, and the names of those that the loop passes on.
    variables: Scope<'p>,
    names: Vec<&'p str>,
    generator_env: Option<EnvId>,
    guards: usize,
    /// Its own, if it is a generator too.
    outer: Option<Rc<Consumer<'p>>>,
}

impl<'p> Machine<'p> {
    fn passage(&self, range: Range<usize>) -> Passage<'p> {
        let Machine { code, program, scope, env, position, .. } = *self;
        Passage { code, range, program, scope, env, position, activation: self.native.activations.last().cloned() }
    }

    /// Runs `body` in another passage, and comes back.
    fn within<T>(&mut self, passage: &Passage<'p>, body: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (own, running) = (self.passage(self.at..self.at), self.native.activations.len());
        let go_to = |this: &mut Self, to: &Passage<'p>| {
            (this.code, this.at, this.program, this.scope, this.env, this.position) =
                (to.code, to.range.start, to.program, to.scope, to.env, to.position);
        };
        go_to(self, passage);
        self.native.activations.extend(passage.activation.clone());
        let outcome = body(self);
        self.native.activations.truncate(running);
        go_to(self, &own);
        outcome
    }

    /// What a call of a def that yields gives.
    pub fn generator_of(&mut self, closure: &Rc<Closure<'p>>, locals: Scope<'p>) -> Result<Value<'p>> {
        let (outer, code) = (self.go_into(closure), &closure.program.routines[closure.def.body]);
        let position = std::mem::replace(&mut self.position, outer);
        let activation = Some(Activation { closure: closure.clone(), forks: self.native.forks, is_entry: false });
        let passage = Passage {
            code,
            range: 0..code.len(),
            program: closure.program,
            scope: closure.outside,
            env: closure.env,
            position,
            activation,
        };
        Ok(self.new_generator(passage, locals, None))
    }

    /// The generator expression whose `len` instructions come next.
    pub fn generator_here(&mut self, len: usize) -> Result<Value<'p>> {
        let (end, mut at) = (self.at + len, self.at);
        while !matches!(self.code[at].action, Action::Iterate { .. }) {
            at += if let Action::Collect { len, .. } = self.code[at].action { 1 + len } else { 1 };
        }
        let (passage, first) = (self.passage(at..end - 1), Some(self.walk_to_value(self.at..at)?));
        self.at = end;
        Ok(self.new_generator(passage, Scope::new(), first))
    }

    fn new_generator(&self, passage: Passage<'p>, locals: Scope<'p>, first: Option<Value<'p>>) -> Value<'p> {
        let (depth, is_spent) = (self.native.depth, Cell::new(false));
        Value::Generator(Rc::new(Generator { passage, locals, first, depth, is_spent }))
    }

    /// Whether the variables that are in use are those of a generator that is being consumed.
    pub fn is_generating(&self) -> bool {
        self.native.consumer.as_ref().is_some_and(|consumer| consumer.generator_env == self.env)
    }

    /// Those under which the generator that is running has its consumer's variables.
    pub(super) fn names_for_consumer(&self) -> impl Iterator<Item = &'p str> + use<'p> {
        let count =
            self.native.consumer.as_ref().filter(|_| self.is_generating()).map_or(0, |consumer| consumer.names.len());
        aliases().take(count)
    }

    /// Runs a loop over a generator, up to where it has no more items.
    pub(super) fn consume(&mut self, generator: &Generator<'p>, body: &Range<usize>) -> Result<()> {
        if generator.is_spent.replace(true) || generator.depth != self.native.depth {
            bail!(
                Type as NotImplementedError,
                "a generator must be used once, where it is made; write `list(...)` around it"
            );
        }
        let (names, first) = (self.carried_names(body, body.start - 1)?, self.native.exits.len());
        if names.len() > MOST_CARRIED || self.native.consumers == MOST_NESTED {
            bail!(Type as NotImplementedError, "generators nest {MOST_NESTED} deep at most, so one cannot call itself");
        }
        let (variables, mut locals) = (self.variables().clone(), generator.locals.clone());
        locals.extend(aliases().zip(values_of(&variables, &names)));
        let (passage, guards, outer) =
            (self.passage(body.clone()), self.native.guards.len(), self.native.consumer.clone());
        let consumer =
            Rc::new(Consumer { passage, variables, names, generator_env: Some(self.envs.len()), guards, outer });
        (self.native.consumer, self.native.consumers) = (Some(consumer.clone()), self.native.consumers + 1);
        let outcome = self.within(&generator.passage, |this| {
            this.open_env(locals, this.env);
            let height = this.height();
            this.stack.extend(generator.first.clone());
            this.walk(generator.passage.range.clone())?;
            this.lower_to(height);
            let mut ways = this.exits(first, Keyword::Return);
            ways.extend(this.leave_way(Value::none()));
            ways.iter_mut().for_each(|way| way.value = Value::none());
            this.join(ways).map(|_| this.update_consumers())
        });
        (self.native.consumer, self.native.consumers) = (consumer.outer.clone(), self.native.consumers - 1);
        self.native.exits.iter_mut().skip(first).for_each(|exit| exit.hidden = exit.hidden.saturating_sub(1));
        outcome
    }

    /// Gives each consumer's variables the values that its generator has for them on this way.
    pub fn update_consumers(&mut self) {
        let own = self.env;
        for consumer in std::iter::successors(self.native.consumer.clone(), |consumer| consumer.outer.clone()) {
            self.env = consumer.generator_env;
            let carried = Vec::from_iter(aliases().take(consumer.names.len()));
            let values = Vec::from_iter(values_of(self.variables(), &carried));
            self.env = consumer.passage.env;
            self.variables().clone_from(&consumer.variables);
            self.set_variables(&consumer.names, values);
        }
        self.env = own;
    }

    /// Runs the consumer's body for one item.
    pub fn yield_to_consumer(&mut self, item: Value<'p>) -> Result<()> {
        let Some(consumer) = self.native.consumer.clone() else { return Ok(()) };
        self.update_consumers();
        let (first, guards) = (self.native.exits.len(), self.native.guards.split_off(consumer.guards));
        self.native.consumer = consumer.outer.clone();
        let values = self.within(&consumer.passage, |this| {
            this.round(&consumer.passage.range, Some(item))?;
            Ok(Vec::from_iter(values_of(this.variables(), &consumer.names)))
        });
        self.native.guards.extend(guards);
        self.native.consumer = Some(consumer);
        // The generator's own loops are not what the consumer's `break` leaves.
        self.native.exits.iter_mut().skip(first).for_each(|exit| exit.hidden += 1);
        self.variables().extend(aliases().zip(values?));
        Ok(())
    }
}
