//! A def that calls itself becomes a routine, which is written again until the types that it takes and gives settle.

use std::rc::Rc;

use super::loops::MOST_ROUNDS;
use super::types::Type;
use super::ways::CARRIED;
use crate::base::error::{Result, bail};
use crate::front::builder::Arg;
use crate::front::trace::machine::{EnvId, Machine, Scope};
use crate::front::trace::value::{Closure, Value};
use crate::ir::procedure::{Action, End, Place};

pub(super) struct Routine<'p> {
    closure: Rc<Closure<'p>>,
    /// The variables around a nested def, which it takes after its parameters.
    outer: Vec<(EnvId, &'p str)>,
    params: Vec<Type<'p>>,
    /// `None` while no way is known to return.
    result: Option<Type<'p>>,
    is_open: bool,
    /// Whether a call has widened `params` since it was begun.
    is_stale: bool,
}

impl<'p> Machine<'p> {
    /// Calls a def, and leaves its result on the stack.
    pub fn call_natively(&mut self, closure: &Rc<Closure<'p>>, variables: Scope<'p>) -> Result<()> {
        let candidates = self
            .native
            .activations
            .iter()
            .filter(|running| std::ptr::eq(running.closure.def, closure.def) && !closure.program.is_prelude);
        let mut outermost = None;
        for (other, forks) in Vec::from_iter(candidates.map(|running| (running.closure.clone(), running.forks))) {
            if self.is_same_def(&other, closure)? {
                outermost = Some((other, forks));
                break;
            }
        }
        let open = self.open_routine(closure)?;
        let result = match (open, outermost) {
            (Some(open), _) => self.call_routine(open, &variables)?,
            (None, Some((closure, forks))) if forks < self.native.forks || self.budget.recursion() => {
                self.end_run()?;
                let routine = self.write_routine(closure, &variables)?;
                self.call_routine(routine, &variables)?
            }
            _ => self.inline_natively(closure, variables, false)?,
        };
        self.stack.extend(result);
        Ok(())
    }

    pub fn is_same_def(&mut self, a: &Closure<'p>, b: &Closure<'p>) -> Result<bool> {
        Ok(std::ptr::eq(a.def, b.def)
            && a.env == b.env
            && match (a.outside, b.outside) {
                (Some(a), Some(b)) if a != b => self.outside()?.is_same(a, b),
                (a, b) => a == b,
            })
    }

    fn open_routine(&mut self, closure: &Closure<'p>) -> Result<Option<usize>> {
        for place in 0..self.native.routines.len() {
            let Routine { closure: other, is_open, .. } = &self.native.routines[place];
            if *is_open && self.is_same_def(&other.clone(), closure)? {
                return Ok(Some(place));
            }
        }
        Ok(None)
    }

    fn arguments(&self, closure: &Closure<'p>, outer: &[(EnvId, &'p str)], variables: &Scope<'p>) -> Vec<Value<'p>> {
        let own = closure.def.names().map(|name| variables.get(name));
        let outer = outer.iter().map(|(env, name)| self.envs[*env].variables.get(name));
        own.chain(outer).map(|value| value.cloned().unwrap_or(Value::Unbound)).collect()
    }

    /// Gives its place among the routines, which does not count the function itself.
    fn write_routine(&mut self, closure: Rc<Closure<'p>>, variables: &Scope<'p>) -> Result<usize> {
        let envs = std::iter::successors(closure.env, |&env| self.envs[env].parent);
        let mut outer =
            Vec::from_iter(envs.flat_map(|env| self.envs[env].variables.keys().map(move |name| (env, *name))));
        outer.sort_unstable();
        let args = self.arguments(&closure, &outer, variables);
        let guess = |arg: &Value<'p>| match arg {
            Value::Data(Arg::Expr(x)) if x.as_constant().is_some() => Type::Same(arg.clone()),
            _ => self.general(arg),
        };
        let (params, place) = (args.iter().map(guess).collect(), self.native.routines.len());
        let mut routine =
            Routine { closure, outer: outer.clone(), params, result: None, is_open: true, is_stale: false };
        let (start, block) = (self.checkpoint(), self.native.writer.block);
        let running = std::mem::take(&mut self.native.activations);
        let (guards, consumer) = (std::mem::take(&mut self.native.guards), self.native.consumer.take());
        self.native.depth += 1;
        let mut outcome = Ok(false);
        for _ in 0..MOST_ROUNDS {
            self.native.routines.push(Routine { is_stale: false, ..routine });
            let changes = self.native.classes.changes();
            outcome = self.try_routine(place).map(|is_enough| is_enough && changes == self.native.classes.changes());
            for ((env, name), value) in outer.iter().zip(&args[args.len() - outer.len()..]) {
                self.envs[*env].variables.insert(name, value.clone());
            }
            if !matches!(outcome, Ok(false)) {
                self.native.routines[place].is_open = false;
                break;
            }
            routine = self.native.routines.swap_remove(place);
            self.go_back_to(&start);
        }
        self.native.depth -= 1;
        (self.native.guards, self.native.consumer) = (guards, consumer);
        self.drop_run();
        (self.native.activations, self.native.writer.block, self.native.is_dead) = (running, block, false);
        let has_settled = matches!(outcome, Ok(true));
        self.pass(&start, outcome.map(drop))?;
        if !has_settled {
            bail!(Type as NotImplementedError, "the types that this function takes and gives do not settle");
        }
        if !self.is_python && self.native.routines[place].result.is_none() {
            let name = &self.native.routines[place].closure.def.name;
            let advice =
                if self.builder.knows(name) { format!("; for the op, write `np.{name}`") } else { String::new() };
            bail!(Syntax as RecursionError, "`{name}` calls itself on every way, so its recursion never ends{advice}");
        }
        Ok(place)
    }

    /// Writes a routine for the types that it has so far, and says whether those have been enough.
    fn try_routine(&mut self, place: usize) -> Result<bool> {
        let Routine { closure, outer, params, .. } = &self.native.routines[place];
        let (closure, outer, params) = (closure.clone(), outer.clone(), params.clone());
        let entry = self.native.writer.new_block(Vec::new());
        self.native.writer.block = entry;
        self.native.writer.procedure.routines.push(entry);
        let (mut places, _lists) = (Vec::new(), self.hold_lists());
        let mut values = Vec::from_iter(params.iter().map(|own| self.receive(own, &mut places))).into_iter();
        self.native.writer.take(Action::Enter, Vec::new(), places);
        let variables = closure.def.names().zip(values.by_ref()).collect();
        outer.into_iter().zip(values).for_each(|((env, name), value)| _ = self.envs[env].variables.insert(name, value));
        let Some(value) = self.inline_natively(&closure, variables, false)? else {
            return Ok(!self.native.routines[place].is_stale);
        };
        let (old, new) = (self.native.routines[place].result.clone(), self.general(&value));
        let result = old.as_ref().map_or(new, |old| self.widened(old, &value));
        if let Type::Lost = result {
            bail!(Type as NotImplementedError, "`{}` calls itself, and like a loop, {CARRIED}", closure.def.name);
        }
        let (present, inputs) = self.pack(std::slice::from_ref(&result), &[value])?;
        self.native.writer.take(Action::Return { present }, inputs, Vec::new());
        let (is_settled, routine) = (old.is_some_and(|old| old.is(&result)), &mut self.native.routines[place]);
        routine.result = Some(result);
        Ok(is_settled && !routine.is_stale)
    }

    /// The places that carry these values, and which of the types' places they are.
    fn pack(&mut self, types: &[Type<'p>], values: &[Value<'p>]) -> Result<(Vec<bool>, Vec<Place>)> {
        self.end_run()?;
        let args = self.send_all(types, values)?;
        Ok((args.iter().map(Option::is_some).collect(), args.into_iter().flatten().collect()))
    }

    fn call_routine(&mut self, place: usize, variables: &Scope<'p>) -> Result<Option<Value<'p>>> {
        let Routine { closure, outer, params, result, .. } = &self.native.routines[place];
        let (mut args, old, result) = (self.arguments(closure, outer, variables), params.clone(), result.clone());
        // An object that is passed on is reached by another path each time.
        for (arg, own) in args.iter_mut().zip(&old) {
            if let (&Value::Object(id, _), Type::Same(known @ Value::Object(first, _))) = (&*arg, own)
                && self.outside()?.is_same(*first, id)
            {
                *arg = known.clone();
            }
        }
        let params = Vec::from_iter(old.iter().zip(&args).map(|(own, arg)| self.widened(own, arg)));
        self.native.routines[place].is_stale |= !params.iter().zip(&old).all(|(new, old)| new.is(old));
        let (present, inputs) = self.pack(&params, &args)?;
        self.native.routines[place].params = params;
        let mut outputs = Vec::new();
        let value = result.map(|result| self.receive(&result, &mut outputs));
        self.native.writer.take(Action::Call { routine: place + 1, present }, inputs, outputs);
        self.native.writer.end(End::Stop);
        self.native.is_dead = value.is_none();
        Ok(value)
    }
}
