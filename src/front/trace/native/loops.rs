//! Loops. One that stays a loop is written again until the types at its head stop growing.

use std::ops::Range;
use std::rc::Rc;

use super::consumers::Generator;
use super::control::{Keyword, Truth};
use super::liveness::Successors;
use super::types::Type;
use super::ways::{Height, values_of};
use crate::base::error::{Error, ErrorKind, Result, bail};
use crate::base::tensor::DType;
use crate::front::builder::Arg;
use crate::front::parse::program::Action;
use crate::front::trace::flow::{WHERE, is_short};
use crate::front::trace::iterable::Iterable;
use crate::front::trace::machine::{Machine, Scope};
use crate::front::trace::value::Value;
use crate::ir::graph::Size;
use crate::ir::procedure::{Block, BlockId, Place, Progress, Role, Variable};

/// Types that still grow after this many rounds are nesting without end.
pub(super) const MOST_ROUNDS: usize = 24;

/// What decides whether a loop goes round again.
enum Head<'p> {
    Items(Rc<Iterable<'p>>),
    Condition(Range<usize>),
    Generator(Rc<Generator<'p>>),
}

/// All that has to be taken back to write something again.
pub(super) struct Checkpoint<'p> {
    progress: Progress,
    height: Height,
    variables: Scope<'p>,
    exits: usize,
    results: usize,
    postponed: Option<Error>,
}

impl<'p> Machine<'p> {
    /// Nothing may be pending.
    pub(super) fn checkpoint(&mut self) -> Checkpoint<'p> {
        Checkpoint {
            progress: self.native.writer.progress(),
            height: self.height(),
            variables: self.variables().clone(),
            exits: self.native.exits.len(),
            results: self.native.results.len(),
            postponed: self.native.postponed.take(),
        }
    }

    pub(super) fn go_back_to(&mut self, checkpoint: &Checkpoint<'p>) {
        self.drop_run();
        self.lower_to(checkpoint.height);
        self.variables().clone_from(&checkpoint.variables);
        let native = &mut self.native;
        native.writer.go_back_to(checkpoint.progress);
        native.routines.truncate(checkpoint.progress.routines - 1);
        native.exits.truncate(checkpoint.exits);
        native.results.truncate(checkpoint.results);
        (native.postponed, native.is_dead) = (None, false);
    }

    /// Ends what has been written since a checkpoint, whose types are final. An error in it is then real.
    pub(super) fn pass(&mut self, checkpoint: &Checkpoint<'p>, outcome: Result<()>) -> Result<()> {
        let postponed = std::mem::replace(&mut self.native.postponed, checkpoint.postponed.clone());
        outcome.and(postponed.map_or(Ok(()), Err))
    }

    pub(super) fn loop_over(&mut self, len: usize, may_stay: bool) -> Result<()> {
        let (items, body) = (self.pop(), self.at..self.at + len);
        self.generators.start_loop();
        if let Value::Generator(generator) = items {
            return self.write_loop(&Head::Generator(generator), body, false, false);
        }
        let iterable = self.iterable(&items)?;
        self.start_consuming(&iterable, &self.code[body.clone()])?;
        let may_stay = may_stay || self.is_generating() || self.collecting().is_some_and(|list| list.is_late_list());
        let (count, may_stay) = (self.count(&iterable).as_const(), may_stay && iterable.can_stay());
        let is_loop =
            |action: &Action<'_>| matches!(action, Action::Iterate { may_stay: true, .. } | Action::While { .. });
        let nests = self.code[body.clone()].iter().any(|instruction| is_loop(&instruction.action));
        let stays = match count {
            Some(count) if !may_stay && iterable.can_stay() && self.is_too_long(count) => {
                return Err(self.cannot_unroll(&iterable));
            }
            Some(count) => may_stay && (!is_short(count, self.native.copies as i64) || (nests && count > 1)),
            None if may_stay => true,
            None => return Err(self.cannot_unroll(&iterable)),
        };
        self.write_loop(&Head::Items(iterable), body, stays, count.is_some())
    }

    pub(super) fn loop_while(&mut self, test: usize, len: usize) -> Result<()> {
        self.write_loop(&Head::Condition(self.at..self.at + test), self.at + test..self.at + len, true, true)
    }

    /// One that cannot stay a loop, say because it appends to a list, is unrolled if it `may_unroll`.
    fn write_loop(&mut self, head: &Head<'p>, body: Range<usize>, stays: bool, may_unroll: bool) -> Result<()> {
        let (first, height, copies) = (self.native.exits.len(), self.height(), self.native.copies);
        let mut outcome;
        if stays {
            self.end_run()?;
            let (start, wanted) = (self.checkpoint(), self.sites.wanted.len());
            self.native.depth += 1;
            let rolled = self.roll(head, &body, &start);
            self.native.depth -= 1;
            outcome = self.pass(&start, rolled);
            let is_brief = matches!(head, Head::Items(own) if self.count(own).as_const().is_some_and(|count| !self.is_too_long(count)));
            let may_unroll = may_unroll && (is_brief || self.sites.wanted.len() == wanted);
            if may_unroll && outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::Limit) {
                let wishes = self.sites.wanted.split_off(wanted);
                self.go_back_to(&start);
                self.native.postponed = start.postponed;
                // Why the loop could not stay says more than that it is too long to unroll.
                outcome = self
                    .unroll(head, &body)
                    .or_else(|error| if error.mistake().is_some() { Err(error) } else { outcome });
                self.sites.wanted.extend(wishes.into_iter().filter(|_| outcome.is_err()));
            }
        } else if let Head::Generator(generator) = head {
            outcome = self.consume(generator, &body);
        } else {
            outcome = self.unroll(head, &body);
        }
        self.native.copies = copies;
        outcome?;
        self.lower_to(height);
        let (mut ways, mut end) = (self.exits(first, Keyword::Break), body.end + 1);
        if let Some(&Action::LoopElse { len }) = self.code.get(end).map(|next| &next.action) {
            self.walk(end + 1..end + 1 + len)?;
            end += 1 + len;
            self.lower_to(height);
        }
        ways.extend(self.leave_way(Value::none()));
        self.join(ways)?;
        self.at = end;
        Ok(())
    }

    /// Runs the body once, and goes on from its end and from each `continue`.
    pub(super) fn round(&mut self, body: &Range<usize>, item: Option<Value<'p>>) -> Result<()> {
        self.budget.op()?;
        let (first, height) = (self.native.exits.len(), self.height());
        self.stack.extend(item);
        self.walk(body.clone())?;
        self.lower_to(height);
        let mut ways = self.exits(first, Keyword::Continue);
        if !ways.is_empty() {
            ways.extend(self.leave_way(Value::none()));
            self.join(ways)?;
        }
        Ok(())
    }

    fn holds(&mut self, test: &Range<usize>) -> Result<Truth> {
        let condition = self.walk_to_value(test.clone())?;
        self.truth_of(&condition, "`while`", WHERE)
    }

    fn unroll(&mut self, head: &Head<'p>, body: &Range<usize>) -> Result<()> {
        let (copies, forks) = (self.native.copies, self.native.forks);
        for done in (0..).map(Size::Const) {
            let item = match head {
                _ if self.native.is_dead => break,
                Head::Items(iterable) if self.is_over(iterable, &done)? => break,
                Head::Items(iterable) => {
                    let count = self.count(iterable).as_const().unwrap_or(1);
                    self.native.copies = copies.saturating_mul(count as usize).min(u16::MAX.into());
                    iterable.check_fresh()?;
                    let (first_list, item) = (self.lists.len(), self.item_at(iterable, &done)?);
                    Some(self.settled(item, first_list)?)
                }
                Head::Generator(_) => break,
                Head::Condition(test) => match self.holds(test)? {
                    Truth::Known(false) => break,
                    Truth::Known(true) if self.native.forks == forks => None,
                    _ => bail!(Type as NotImplementedError, "only the call can tell how often this loop runs"),
                },
            };
            self.round(body, item)?;
        }
        Ok(())
    }

    /// The names that a loop has to pass from round to round. `top` is the place of its own instruction.
    pub(super) fn carried_names(&mut self, body: &Range<usize>, top: usize) -> Result<Vec<&'p str>> {
        let (code, successors) = (&self.code[body.clone()], Successors::of(self.code));
        let mut names = Vec::from_iter(code.iter().filter_map(|instruction| match &instruction.action {
            Action::Store(name) | Action::StoreBack(name) => Some(&**name),
            _ => None,
        }));
        names.sort_unstable();
        names.dedup();
        self.budget.work(body.len() + self.code.len() * names.len() / 16)?;
        // What is outside any def is read by all of them.
        names.retain(|name| self.env.is_none() || successors.may_read((self.program, self.code), top, name));
        if code.iter().any(|own| own.action == Action::Yield) {
            names.extend(self.names_for_consumer());
        }
        Ok(names)
    }

    /// What `body` gives and the blocks that it writes, which are taken back; and the last of those. The run goes on.
    pub(super) fn aside<T>(
        &mut self,
        body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(NumberedBlocks, T, BlockId)> {
        let (run, draft, guards) =
            (std::mem::take(&mut self.native.run), self.take_draft(), std::mem::take(&mut self.native.guards));
        let (start, first) = (self.checkpoint(), self.native.writer.new_block(Vec::new()));
        (self.native.writer.block, self.native.depth) = (first, self.native.depth + 1);
        let outcome = body(self).and_then(|value| self.end_run().map(|()| value));
        let outcome = self.native.postponed.take().map_or(outcome, Err);
        let (blocks, last) = (
            Vec::from_iter((first..).zip(self.native.writer.procedure.blocks.split_off(first))),
            self.native.writer.block,
        );
        self.go_back_to(&start);
        (self.native.run, *self.builder.draft(), self.native.guards) = (run, draft, guards);
        (self.native.postponed, self.native.depth) = (start.postponed, self.native.depth - 1);
        Ok((blocks, outcome?, last))
    }

    fn roll(&mut self, head: &Head<'p>, body: &Range<usize>, start: &Checkpoint<'p>) -> Result<()> {
        let names =
            self.carried_names(body, if let Head::Condition(test) = head { test.start } else { body.start } - 1)?;
        let initial = Vec::from_iter(values_of(&start.variables, &names));
        // What is assigned to seldom stays the same, unless it is an array that only operators such as `+=` change.
        let guess = |(value, name): (&Value<'p>, &&str)| {
            let is_rebound =
                || self.code[body.clone()].iter().any(|own| matches!(&own.action, Action::Store(own) if own == name));
            match value {
                Value::Data(Arg::Expr(_)) | Value::Either(_) => self.general(value),
                Value::Array(_) if is_rebound() => self.general(value),
                _ => Type::Same(value.clone()),
            }
        };
        let mut types = Vec::from_iter(initial.iter().zip(&names).map(guess));
        let (_lists, top) = (self.hold_lists(), self.position.span);
        for _ in 0..MOST_ROUNDS {
            // The last try has left it at the end of the body.
            (self.position.span, self.native.writer.span) = (top, top);
            let changes = self.native.classes.changes();
            if self.try_round(head, body, (&names, &initial), &mut types)? && changes == self.native.classes.changes() {
                return Ok(());
            }
            self.go_back_to(start);
        }
        bail!(Type as NotImplementedError, "the types of this loop's variables do not settle")
    }

    /// Writes the loop for these types of its names, or else widens them and says that it has not.
    fn try_round(
        &mut self,
        head: &Head<'p>,
        body: &Range<usize>,
        (names, initial): (&[&'p str], &[Value<'p>]),
        types: &mut Vec<Type<'p>>,
    ) -> Result<bool> {
        let count = match head {
            Head::Items(iterable) if !iterable.is_live() => Some(self.count_natively(iterable)?),
            _ => None,
        };
        let position = self.native.writer.variable(DType::I64);
        let last = count.map(|count| *self.native.writer.bounds(count).end());
        self.native.writer.bounds.extend(last.map(|last| (position, 0..=last.max(0))));
        let mut params = Vec::new();
        let values = Vec::from_iter(types.iter().map(|own| self.receive(own, &mut params)));
        params.push(Place::Scalar(position));
        let top = self.native.writer.new_block(params);
        if matches!(head, Head::Items(iterable) if iterable.is_parallel.get()) {
            self.native.writer.procedure.blocks[top].role =
                Role::Parallel { is_trusted: self.program.manner.trusts_prange };
        }
        self.jump_to_head(top, types, initial, None)?;
        self.native.writer.block = top;
        self.set_variables(names, values);
        let holds = match (head, count) {
            (Head::Condition(test), _) => self.holds(test)?,
            (Head::Items(iterable), None) => {
                let count = self.count_natively(iterable)?;
                Truth::Late(self.native.writer.test("less", &[position, count]))
            }
            (_, count) => Truth::Late(self.native.writer.test("less", &[position, count.unwrap_or(position)])),
        };
        let after = match holds {
            _ if self.native.is_dead => None,
            Truth::Known(true) => None,
            Truth::Known(false) => self.leave_way(Value::none()),
            Truth::Late(holds) => Some(self.fork(holds)?),
        };
        if !self.native.is_dead {
            let item =
                if let Head::Items(iterable) = head { Some(self.item_natively(iterable, position)?) } else { None };
            self.round(body, item)?;
        }
        if !self.native.is_dead {
            let next = Vec::from_iter(values_of(self.variables(), names));
            let wider = Vec::from_iter(types.iter().zip(&next).map(|(own, value)| self.widened(own, value)));
            if !wider.iter().zip(types.iter()).all(|(new, old)| new.is(old)) {
                *types = wider;
                return Ok(false);
            }
            self.end_run()?;
            self.jump_to_head(top, types, &next, Some(position))?;
            self.native.is_dead = true;
        }
        after.map(|after| self.resume(after)).transpose().map(|_| true)
    }

    /// The head's last parameter counts the rounds.
    fn jump_to_head(
        &mut self,
        top: BlockId,
        types: &[Type<'p>],
        values: &[Value<'p>],
        done: Option<Variable>,
    ) -> Result<()> {
        let writer = &mut self.native.writer;
        let position = match done {
            Some(done) => writer.plus(done, 1),
            None => writer.constant(0i64),
        };
        let (counter, position) = (Type::python(DType::I64), self.outer(position, true).into());
        self.jump(top, &[types, &[counter]].concat(), &[values, &[position]].concat())
    }
}

pub(super) type NumberedBlocks = Vec<(BlockId, Block)>;
