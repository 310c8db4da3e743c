//! Follows a def's instructions through its branches and calls.

use std::rc::Rc;

use super::ways::{CARRIED, Way};
use crate::base::error::{Result, bail, error};
use crate::base::tensor::DType;
use crate::base::threads::with_room;
use crate::front::builder::{Arg, Value as Built};
use crate::front::parse::program::{Action, Instruction};
use crate::front::trace::flow::{LOGIC, NEGATION, WHERE};
use crate::front::trace::iterable::Kind;
use crate::front::trace::machine::{Machine, Scope};
use crate::front::trace::value::{Closure, Value};
use crate::ir::procedure::Variable;

/// A def that is running.
#[derive(Clone)]
pub(super) struct Activation<'p> {
    pub closure: Rc<Closure<'p>>,
    /// How many branches had been written when it was called.
    pub forks: usize,
    /// Whether it is the function itself, whose `return` ends the call.
    pub is_entry: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keyword {
    Return,
    Break,
    Continue,
    Raise { guard: usize, handler: usize },
}

/// A way that is on its way out of a loop or a def.
pub(super) struct Exit<'p> {
    pub keyword: Keyword,
    pub way: Way<'p>,
    /// Inside how many generators it is, whose statements it passes by.
    pub hidden: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Truth {
    Known(bool),
    Late(Variable),
}

impl<'p> Machine<'p> {
    /// Runs these instructions of the innermost def, for as long as a way leads on. It then stands after them.
    pub fn walk(&mut self, range: std::ops::Range<usize>) -> Result<()> {
        self.at = range.start;
        with_room(|| {
            while self.at < range.end && !self.native.is_dead {
                let instruction = &self.code[self.at];
                self.at += 1;
                let span = self.come_to(instruction);
                match self.take(instruction).map_err(|error| self.unless_in_generator(error.at(span))) {
                    Err(error) if self.catch(&error) => {}
                    Err(error) if error.mistake().is_some_and(|own| self.native.mistakes.contains(&own)) => {
                        self.fail(error)
                    }
                    outcome => outcome?,
                }
            }
            Ok(())
        })?;
        self.at = range.end;
        Ok(())
    }

    /// The same for those of an expression, whose value it takes off the stack.
    pub(super) fn walk_to_value(&mut self, range: std::ops::Range<usize>) -> Result<Value<'p>> {
        self.walk(range).map(|()| self.pop_result())
    }

    pub(super) fn take(&mut self, instruction: &'p Instruction<'p>) -> Result<()> {
        self.native.writer.span = self.position.span;
        self.budget.work(1)?;
        match instruction.action {
            Action::If { skip } => self.branch_natively(skip),
            Action::ShortCircuit { stops_on, skip } => self.short_circuit(stops_on, skip, 0),
            Action::Chain { skip } => self.short_circuit(false, skip, 1),
            Action::While { test, len } => self.loop_while(test, len),
            Action::Break | Action::Continue => {
                let keyword = if instruction.action == Action::Break { Keyword::Break } else { Keyword::Continue };
                self.exit(keyword, Value::none());
                Ok(())
            }
            Action::Return => {
                let value = self.pop();
                self.return_natively(value)
            }
            Action::Not => {
                let operand = self.pop();
                let negated = match self.truth_of(&operand, "`not`", NEGATION)? {
                    Truth::Known(holds) => self.builder.boolean(!holds),
                    Truth::Late(holds) => {
                        let fails = self.native.writer.not(holds);
                        self.outer(fails, true)
                    }
                };
                self.stack.push(negated.into());
                Ok(())
            }
            Action::Raise { exception, ref other, ref message, has_fields } => {
                self.raise(exception, other.as_deref(), (message, has_fields))
            }
            Action::RaiseAgain => self.raise_again(),
            Action::Try { len, ref handlers, otherwise } => self.attempt(len, handlers, otherwise),
            _ => self.compute(instruction),
        }
    }

    /// Performs an instruction whose operands each have one type.
    pub(super) fn perform_natively(&mut self, instruction: &'p Instruction<'p>) -> Result<()> {
        match instruction.action {
            Action::Iterate { len, may_stay } => self.loop_over(len, may_stay),
            Action::Unpack { count, rest: None }
                if self.stack.last().is_some_and(|rows| rows.as_array().is_some() || rows.is_late_list()) =>
            {
                self.unpack_rows(count)
            }
            _ => self.perform(instruction),
        }
    }

    /// The error names `what` needs it, and gives `advice`.
    pub(super) fn truth_of(&mut self, value: &Value<'p>, what: &str, advice: &str) -> Result<Truth> {
        let number = match self.unboxed(value.clone())?.underived() {
            Value::Data(Arg::Expr(number)) => number,
            Value::Either(ref either) if let Some((number, _)) = either.as_maybe() => number.clone(),
            Value::Either(either) => {
                let truth = self.each_case(&either, &mut |this, option| {
                    Ok(match this.truth_of(option, what, advice)? {
                        Truth::Known(holds) => this.builder.boolean(holds).into(),
                        Truth::Late(holds) => this.outer(holds, true).into(),
                    })
                })?;
                return truth.map_or(Ok(Truth::Known(false)), |truth| self.truth_of(&truth, what, advice));
            }
            Value::Iterable(range) if let Kind::Span { count, .. } = range.kind => self.outer(count, true),
            Value::Collection(own) => {
                return self.length_of_collection(&own).and_then(|count| self.truth_of(&count, what, advice));
            }
            text @ Value::Opaque(..) if text.is_text() => {
                let holds = self.compare_late(Some("not_equal"), [text, Value::Data("".into())])?;
                return self.truth_of(&holds, what, advice);
            }
            other => {
                let truth = self.condition(&other, what, advice)?;
                self.lasting(&self.builder.integer(truth))?
            }
        };
        if let Some(value) = number.as_constant() {
            return Ok(Truth::Known(value != 0.0));
        }
        let holds = if number.element() == DType::Bool { number } else { self.builder.cast(&number, DType::Bool)? };
        self.lasting(&holds).and_then(|holds| self.variable(&holds)).map(Truth::Late)
    }

    fn branch_natively(&mut self, skip: usize) -> Result<()> {
        let Action::Else { skip: other } = self.code[self.at + skip].action else {
            bail!(Internal, "an `if` has no `else`")
        };
        let (yes, no) = (self.at..self.at + skip, self.at + skip + 1..self.at + skip + 1 + other);
        let (condition, end) = (self.pop(), no.end + 1);
        match self.truth_of(&condition, "`if`", WHERE)? {
            Truth::Known(holds) => self.walk(if holds { yes } else { no })?,
            Truth::Late(holds) => {
                let otherwise = self.fork(holds)?;
                let mut ways = Vec::from_iter(self.follow(|this| this.walk(yes).map(|()| Value::none()))?);
                self.resume(otherwise)?;
                ways.extend(self.follow(|this| this.walk(no).map(|()| Value::none()))?);
                self.join(ways)?;
            }
        }
        self.at = end;
        Ok(())
    }

    /// The right side is the next instructions but the last of `len`. It takes `shared` operands from under the left.
    fn short_circuit(&mut self, stops_on: bool, len: usize, shared: usize) -> Result<()> {
        let (mut left, right, end) = (self.pop(), self.at..self.at + len - 1, self.at + len);
        let shared = self.stack.split_off(self.stack.len() - shared);
        let go_on = |this: &mut Self| {
            this.stack.extend(shared);
            this.walk_to_value(right)
        };
        let what = if stops_on {
            "`or`"
        } else if self.code[end - 1].action == Action::Both {
            "a chain of comparisons"
        } else {
            "`and`"
        };
        let value = match self.truth_of(&left, what, LOGIC)? {
            Truth::Known(holds) if holds == stops_on => Some(left),
            Truth::Known(_) => Some(go_on(self)?),
            Truth::Late(holds) => {
                // A constant lets this way pass by the branch that mostly follows.
                if let Value::Data(Arg::Expr(x)) = &left
                    && x.element() == DType::Bool
                {
                    left = self.builder.wrap(Built::Fixed { value: stops_on.into(), weak: x.is_weak() }).into();
                }
                let mut other = self.fork(holds)?;
                if stops_on {
                    let stopped = self.leave_way(Value::none());
                    other =
                        self.resume(other).and_then(|_| stopped.ok_or_else(|| error!(Internal, "a way has ended")))?;
                }
                other.value = left;
                let ways = Vec::from_iter([other].into_iter().chain(self.follow(go_on)?));
                self.join(ways)?
            }
        };
        self.stack.extend(value);
        self.at = end;
        Ok(())
    }

    pub(super) fn exit(&mut self, keyword: Keyword, value: Value<'p>) {
        let way = self.leave_way(value);
        self.native.exits.extend(way.map(|way| Exit { keyword, way, hidden: 0 }));
    }

    /// Takes the ways that have left by `keyword`, from the exit at `first` on.
    pub(super) fn exits(&mut self, first: usize, keyword: Keyword) -> Vec<Way<'p>> {
        self.native
            .exits
            .extract_if(first.., |exit| exit.keyword == keyword && exit.hidden == 0)
            .map(|exit| exit.way)
            .collect()
    }

    fn return_natively(&mut self, value: Value<'p>) -> Result<()> {
        match self.native.activations.last() {
            _ if self.native.is_dead => {}
            Some(Activation { is_entry: true, .. }) => self.give_result(value)?,
            _ => self.exit(Keyword::Return, value),
        }
        Ok(())
    }

    /// Writes a def's body here, and gives its result, if it returns at all.
    pub fn inline_natively(
        &mut self,
        closure: &Rc<Closure<'p>>,
        variables: Scope<'p>,
        is_entry: bool,
    ) -> Result<Option<Value<'p>>> {
        let (caller, height, first) =
            ((self.code, self.at, self.program, self.scope), self.height(), self.native.exits.len());
        let position = self.go_into(closure);
        self.native.activations.push(Activation { closure: closure.clone(), forks: self.native.forks, is_entry });
        (self.code, self.program, self.scope) =
            (&closure.program.routines[closure.def.body], closure.program, closure.outside);
        self.open_env(variables, closure.env);
        let own = self.height();
        let outcome = self.walk(0..self.code.len()).and_then(|()| {
            self.fell_off = Some(closure.def).filter(|_| !self.native.is_dead);
            self.return_natively(Value::none())
        });
        self.lower_to(own);
        let ways = self.exits(first, Keyword::Return);
        let result = outcome.and_then(|()| self.join(ways));
        self.native.activations.pop();
        (self.position, self.native.writer.span) = (position, position.span);
        (self.code, self.at, self.program, self.scope) = caller;
        self.lower_to(height);
        result
    }

    /// What a variable stands for. If only some ways have given it a value, the others fail here.
    pub fn resolve(&mut self, name: &str, variable: Value<'p>) -> Result<Value<'p>> {
        let unbound =
            || error!(Name as UnboundLocalError, "`{name}` has no value, since nothing that assigns to it has run");
        match variable {
            Value::Lost => bail!(Type as NotImplementedError, "`{name}` cannot be used here, since {CARRIED}"),
            Value::Unbound => Err(unbound()),
            Value::Either(ref either)
                if let Some((tag, _)) = either.cases().find(|case| matches!(case.1, Value::Unbound)) =>
            {
                let (is_unbound, error) = (self.native.writer.compare("equal", either.tag, tag), unbound());
                self.native.writer.fail_if(is_unbound, &[], move |_| error.clone());
                Ok(either.without(tag))
            }
            _ => variable.present(),
        }
    }
}
