//! Branches and loops in one graph, which has only those that are decided or unrolled while compiling.

use std::rc::Rc;

use super::iterable::{Iterable, Kind};
use super::machine::{EnvId, Machine};
use super::value::Value;
use crate::base::error::{Error, Result, bail, error};
use crate::base::tensor::DType;
use crate::front::builder::Arg;
use crate::front::parse::program::{Action, Instruction};
use crate::ir::graph::Size;

/// A loop of a constant count is unrolled, so that it fuses, up to this many iterations; and nested ones up to this
/// many in all.
const MOST_UNROLLED: i64 = 16;
const MOST_UNROLLED_IN_ALL: i64 = 64;

/// A statement that is running.
pub(super) enum Running<'p> {
    Loop(Loop<'p>),
    /// With its list, and the variables around it.
    Collecting(Value<'p>, Option<EnvId>),
}

pub(super) struct Loop<'p> {
    iterable: Rc<Iterable<'p>>,
    /// Where its body starts and ends.
    body: std::ops::Range<usize>,
    /// How many iterations are behind it.
    done: i64,
    /// How often its body is built, with those around it.
    copies: i64,
}

pub(super) const WHERE: &str = "write `where(condition, a, b)`";
pub(super) const LOGIC: &str = "write `&` or `|`, with each comparison in brackets: `(a < b) & (b < c)`";
pub(super) const NEGATION: &str = "write `logical_not(a)`, or `~` before a comparison";

/// Whether to unroll a loop of this count, whose body is built `copies` times as it is.
pub(super) fn is_short(count: i64, copies: i64) -> bool {
    count <= 1 || (count <= MOST_UNROLLED && count * copies <= MOST_UNROLLED_IN_ALL)
}

impl<'p> Machine<'p> {
    /// The truth of a value, as a size that is 0 or 1. The error names `what` needs it, and gives `advice`.
    pub fn condition(&mut self, value: &Value<'p>, what: &str, advice: &str) -> Result<Size> {
        let truth = match value {
            Value::Data(Arg::Expr(x)) if let Some(value) = x.as_constant() => value != 0.0,
            Value::Data(Arg::Expr(x)) if self.is_native() => {
                let truth = self.builder.cast(x, DType::Bool).and_then(|truth| self.lasting(&truth))?;
                return self
                    .builder
                    .formula(&truth)
                    .ok_or_else(|| error!(Type as NotImplementedError, "{what} cannot take this value; {advice}"));
            }
            Value::Data(Arg::Expr(x)) if let Some(size) = self.builder.formula(x) => {
                let truth = if x.element() == DType::Bool { size } else { size.magnitude().smaller(&Size::ONE) };
                return Ok(self.builder.draft().abbreviate(truth));
            }
            Value::Data(Arg::Expr(_)) | Value::Array(_) => {
                // A function is specialised on a flag, so that each side fuses with what is around it.
                if matches!(value, Value::Data(Arg::Expr(x)) if x.element() != DType::Bool || !self.builder.is_param(x))
                {
                    return Err(self.outgrow());
                }
                bail!(Type as NotImplementedError, "{what} on a tensor's values is left out; {advice}")
            }
            Value::Data(Arg::None) => false,
            Value::Data(Arg::Str(text)) => !text.is_empty(),
            Value::Tuple(items) => !items.is_empty(),
            Value::List(list) | Value::Table(_, list) => !self.list(*list).is_empty(),
            Value::Object(..) | Value::Hosted(_) if self.has_host() => {
                self.host_holds("operator.truth", std::slice::from_ref(value))?
            }
            Value::Collection(_) | Value::Opaque(..) => {
                bail!(Type as NotImplementedError, "{what} cannot take {}", value.describe())
            }
            Value::Iterable(view)
                if !view.is_iterator()
                    && let Some(count) = self.count(view).as_const() =>
            {
                count > 0
            }
            Value::Numbers(numbers) => return Ok(self.count_numbers(numbers)?.smaller(&Size::ONE)),
            Value::Derived(..) => return self.condition(&value.clone().underived(), what, advice),
            Value::Foreign(foreign) => return Err(self.refusal(foreign, what)),
            Value::Iterable(range) if let Kind::Range { count, .. } = &range.kind => {
                return Ok(count.smaller(&Size::ONE));
            }
            Value::Object(_, description) => {
                bail!(Type as NotImplementedError, "cannot tell the truth of {description}")
            }
            _ => true,
        };
        Ok(Size::Const(truth.into()))
    }

    /// The Python bool of a size that is 0 or 1.
    pub fn flag(&mut self, truth: Size) -> Result<Value<'p>> {
        let operands = [self.builder.integer(truth), self.builder.int(0)];
        Ok(Value::Data(self.builder.operator("greater", &operands)?.into()))
    }

    /// The same truth as a small formula, since each one that is joined to it would double its size.
    pub fn short_truth(&mut self, truth: Size) -> Result<Size> {
        match self.is_native() && truth.is_unwieldy() {
            true => self.flag(truth).and_then(|flag| self.condition(&flag, "this", LOGIC)),
            false => Ok(self.builder.draft().abbreviate(truth)),
        }
    }

    /// Whether a condition holds, if that is known, or the kernel can be specialised on it.
    fn decide(&mut self, truth: &Size) -> Option<bool> {
        if let Some(value) = truth.as_const() {
            return Some(value > 0);
        }
        let decided = self.builder.decide(truth);
        if let (Some(outcome), Some(outside), Some(span)) = (decided, &mut self.outside, self.position.span) {
            outside.conditions.push((span, outcome));
        }
        decided
    }

    /// The instructions that decide what runs next.
    pub fn steer(&mut self, instruction: &'p Instruction<'p>) -> Result<()> {
        match instruction.action {
            Action::If { skip } => self.branch(skip)?,
            Action::Else { skip } => self.at += skip,
            Action::ShortCircuit { stops_on, skip } => {
                let left = self.pop();
                let truth = self.condition(&left, if stops_on { "`or`" } else { "`and`" }, LOGIC)?;
                let decided = self.decide(&truth);
                self.at += if decided == Some(stops_on) { skip } else { 0 };
                self.stack.push(if decided == Some(!stops_on) { Value::none() } else { left });
            }
            Action::Join { stops_on } => {
                let (right, left) = (self.pop(), self.pop());
                let is_bool =
                    |value: &Value<'_>| matches!(value, Value::Data(Arg::Expr(x)) if x.element() == DType::Bool);
                if left.is_none() {
                    self.stack.push(right);
                } else if is_bool(&left) && is_bool(&right) {
                    self.connect([left, right], stops_on, "`and` or `or`", LOGIC)?;
                } else {
                    return Err(self.outgrow());
                }
            }
            Action::Both => {
                let sides = [self.pop(), self.pop()];
                self.connect(sides, false, "a chain of comparisons", LOGIC)?;
            }
            Action::Not => {
                let operand = self.pop();
                let truth = self.condition(&operand, "`not`", NEGATION)?;
                let negated = self.flag(&Size::ONE - &truth)?;
                self.stack.push(negated);
            }
            Action::Iterate { len, may_stay } => self.start_loop(len, may_stay)?,
            Action::While { .. } | Action::Break => return Err(self.outgrow()),
            Action::Next => self.next_iteration()?,
            Action::Continue => {
                if let Some(Running::Loop(own)) = self.controls.last() {
                    self.at = own.body.end;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn connect(&mut self, sides: [Value<'p>; 2], is_either: bool, what: &str, advice: &str) -> Result<()> {
        let (a, b) = (self.condition(&sides[0], what, advice)?, self.condition(&sides[1], what, advice)?);
        let joined = self.flag(if is_either { a.larger(&b) } else { a.smaller(&b) })?;
        self.stack.push(joined);
        Ok(())
    }

    fn branch(&mut self, skip: usize) -> Result<()> {
        let value = self.pop();
        let truth = self.condition(&value, "`if`", WHERE)?;
        let raised = [self.at, self.at + skip + 1].map(|first| match &self.code[first].action {
            Action::Raise { exception, other, message, has_fields }
                if truth.as_const().is_none() && (other.is_none() || !self.has_host()) =>
            {
                Some((*exception, self.full_message(other.as_deref(), message, *has_fields)))
            }
            _ => None,
        });
        // A side that raises is only a condition on the call.
        let is_taken = match raised {
            [Some((exception, message)), _] => {
                self.builder.demand(Size::ONE, &Size::ONE - &truth, exception, &message).map(|()| Some(false))?
            }
            [_, Some((exception, message))] => {
                self.builder.demand(Size::ONE, truth.clone(), exception, &message).map(|()| Some(true))?
            }
            _ => self.decide(&truth),
        };
        let Some(is_taken) = is_taken else { return Err(self.outgrow()) };
        self.at += if is_taken { 0 } else { skip + 1 };
        Ok(())
    }

    /// The message of a `raise`. A field of an f-string is filled in if it is the name of a string or a number.
    pub fn message(&self, text: &str, has_fields: bool) -> String {
        let fill = |piece: &str| {
            let (field, rest) = piece.split_once('}')?;
            let shown = match self.local(field.split(['!', ':']).next()?)? {
                Value::Data(Arg::Str(text)) if field.ends_with("!r") => format!("'{text}'"),
                Value::Data(Arg::Str(text)) => text.to_string(),
                Value::Data(Arg::Expr(x)) if x.as_float().is_some() => format!("{x:?}"),
                Value::Data(Arg::None) => "None".into(),
                _ => return None,
            };
            Some(shown + rest)
        };
        let mut pieces = text.split('{');
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(first, |text, piece| {
            text + &fill(piece).filter(|_| has_fields).unwrap_or_else(|| format!("{{{piece}"))
        })
    }

    /// The same for a `raise` that may name an `other` class than the language has.
    pub fn full_message(&self, other: Option<&str>, text: &str, has_fields: bool) -> String {
        let message = self.message(text, has_fields);
        match other.and_then(|path| path.rsplit('.').next()) {
            Some(class) if class != message => format!("{class}: {message}"),
            _ => message,
        }
    }

    /// The error for a loop that must be unrolled, but has too many rounds or does not know how many.
    pub fn cannot_unroll(&mut self, iterable: &Iterable<'p>) -> Error {
        let listed = iterable.listed();
        match listed.or_else(|| self.collecting().filter(|_| iterable.can_stay())) {
            Some(list) => self.want_late(&list, "needs a loop of a constant count"),
            None => error!(
                Type as NotImplementedError,
                "a loop over a tuple needs a constant count; write a `for` over a `range`"
            ),
        }
    }

    fn start_loop(&mut self, len: usize, may_stay: bool) -> Result<()> {
        let items = self.pop();
        let iterable = self.iterable(&items)?;
        self.start_consuming(&iterable, &self.code[self.at..self.at + len])?;
        self.generators.start_loop();
        let may_stay = may_stay && iterable.can_stay();
        let copies = |control: &Running<'_>| if let Running::Loop(outer) = control { Some(outer.copies) } else { None };
        let outer = self.controls.iter().rev().take(64).find_map(copies).unwrap_or(1);
        let copies = match self.count(&iterable).as_const() {
            Some(count) if !may_stay && iterable.can_stay() && self.is_too_long(count) => {
                return Err(self.cannot_unroll(&iterable));
            }
            Some(count) if !may_stay || is_short(count, outer) => {
                outer.saturating_mul(count).min(MOST_UNROLLED_IN_ALL + 1)
            }
            _ if may_stay => return Err(self.outgrow()),
            _ => return Err(self.cannot_unroll(&iterable)),
        };
        self.controls.push(Running::Loop(Loop { iterable, body: self.at..self.at + len, done: 0, copies }));
        self.next_iteration()
    }

    /// Runs the innermost loop's body for its next item, or else goes on after it.
    fn next_iteration(&mut self) -> Result<()> {
        let Some(Running::Loop(own)) = self.controls.last_mut() else { return Ok(()) };
        let (iterable, body, done) = (own.iterable.clone(), own.body.clone(), Size::Const(own.done));
        own.done += 1;
        self.budget.op()?;
        if self.is_over(&iterable, &done)? {
            self.controls.pop();
            self.at = body.end + 1;
            return Ok(());
        }
        let item = iterable.check_fresh().and_then(|()| self.item_at(&iterable, &done))?;
        self.stack.push(item);
        self.at = body.start;
        Ok(())
    }
}
