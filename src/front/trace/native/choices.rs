//! Values whose type only the call can tell. An instruction that uses one is written once for each type.

use std::rc::Rc;

use super::control::Truth;
use crate::base::error::{ErrorKind, Result, bail};
use crate::base::sketch::Holder;
use crate::base::tensor::DType;
use crate::front::builder::{Arg, Expr, common_dtype, is_comparison, promote};
use crate::front::parse::program::{Action, Instruction};
use crate::front::trace::machine::Machine;
use crate::front::trace::value::{Module, Value};
use crate::ir::procedure::Variable;

/// The most combinations of types that the operands of one instruction may have.
const MOST_CASES: usize = 64;
/// Deeper in tuples and lists than this, a value that has several types is an error to use.
const MOST_NESTED: usize = 8;

/// One of several values, as a variable says.
pub(in crate::front::trace) struct Either<'p> {
    pub tag: Variable,
    pub options: Vec<Value<'p>>,
    /// The tag of each option. Without any, the options are one number as NumPy's and as Python's, and the tag is a `bool`.
    tags: Vec<i64>,
}

impl<'p> Either<'p> {
    pub(super) fn tagged(tag: Variable, cases: Vec<(i64, Value<'p>)>) -> Self {
        let (tags, options) = cases.into_iter().unzip();
        Either { tag, options, tags }
    }

    /// `number`, which is one of Python's where `is_weak` holds.
    pub(super) fn maybe(number: Expr, is_weak: Variable) -> Value<'p> {
        let options = [false, true].map(|is_weak| number.clone().weakened(is_weak).into()).into();
        Value::Either(Rc::new(Either { tag: is_weak, options, tags: Vec::new() }))
    }

    pub fn as_maybe(&self) -> Option<(&Expr, Variable)> {
        match &self.options[0] {
            Value::Data(Arg::Expr(number)) if self.tags.is_empty() => Some((number, self.tag)),
            _ => None,
        }
    }

    pub fn cases(&self) -> impl Iterator<Item = (i64, &Value<'p>)> {
        self.options.iter().enumerate().map(|(at, option)| (self.tags.get(at).copied().unwrap_or(at as i64), option))
    }

    pub(super) fn without(&self, tag: i64) -> Value<'p> {
        let mut cases =
            Vec::from_iter(self.cases().filter(|case| case.0 != tag).map(|(tag, option)| (tag, option.clone())));
        if cases.len() == 1 { cases.remove(0).1 } else { Value::Either(Rc::new(Either::tagged(self.tag, cases))) }
    }
}

/// How far into an operand an instruction looks.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    /// It only moves it.
    None,
    Outside,
    Items,
    /// It takes all its numbers, and means the same whether they are Python's or NumPy's.
    Numbers,
}

impl<'p> Machine<'p> {
    /// Performs an instruction that decides nothing, for each type that its operands may have.
    pub(super) fn compute(&mut self, instruction: &'p Instruction<'p>) -> Result<()> {
        self.end_long_run()?;
        let (action, first_list) = (&instruction.action, self.lists.len());
        if self.postpone_method(action) {
            return Ok(());
        }
        let reaches = self.operands(action);
        let first = self.stack.len() - reaches.len();
        let first_keyword =
            if *action == Action::Call { self.marks.last().map_or(0, |mark| mark.1) } else { self.keywords.len() };
        self.stack_operands(action, (first, first_keyword))?;
        if self.native.is_dead {
            return Ok(());
        }
        let is_weak = self.drop_weakness(action, first, &reaches);
        let named = if matches!(self.stack.get(first), Some(Value::Def(_))) { Reach::None } else { Reach::Items };
        let operands = self.stack[first..]
            .iter()
            .zip(reaches)
            .chain(self.keywords[first_keyword..].iter().map(|own| (&own.1, named)));
        if let Some(choice) =
            Vec::from_iter(operands).into_iter().find_map(|(operand, reach)| self.choice_in(operand, reach))
        {
            return self.split(instruction, (first, first_keyword), &choice);
        }
        // These hold sizes of the run while they ask for truths, which must not end it.
        if matches!(action, Action::In | Action::Is)
            || (matches!(action, Action::Binary(_)) && self.stack[first..].iter().all(Value::is_sequence))
        {
            self.settle_truths(first)?;
        }
        match (action, &self.stack[first..]) {
            (
                Action::Binary("power") | Action::InPlace("power"),
                [Value::Data(Arg::Expr(base)), Value::Data(Arg::Expr(exponent))],
            ) if self.native.depth > 0 && exponent.is_late_int() && base.is_weak() && base.element() == DType::I64 => {
                let operands = [base.clone(), exponent.clone()];
                self.stack.truncate(first);
                self.power_of_ints(operands)?;
            }
            _ => self.perform_natively(instruction)?,
        }
        let makes_lists =
            !matches!(action, Action::Tuple | Action::List | Action::Open | Action::Duplicate(_) | Action::Tuck);
        // These take their operands without looking at them.
        let first = if matches!(action, Action::List | Action::Builtin(..)) {
            self.stack.len().saturating_sub(1)
        } else {
            first
        };
        for place in (first..self.stack.len()).filter(|_| makes_lists && !self.native.is_dead).collect::<Vec<_>>() {
            self.stack[place] = self.settled(self.stack[place].clone(), first_list)?;
        }
        let is_new = matches!(
            action,
            Action::List
                | Action::Call
                | Action::Binary(_)
                | Action::Index
                | Action::Builtin(..)
                | Action::Unpack { .. }
        );
        for place in (first..self.stack.len()).filter(|_| is_new && !self.native.is_dead).collect::<Vec<_>>() {
            self.stack[place] = self.sited(self.stack[place].clone(), first_list)?;
        }
        if let (Some(is_weak), Some(Value::Data(Arg::Expr(result)))) = (is_weak, self.stack.last().cloned()) {
            self.stack[first] = Either::maybe(result, is_weak);
        }
        Ok(())
    }

    /// No place can carry a method, so that of a choice is looked up when it is called.
    fn postpone_method(&mut self, action: &'p Action<'p>) -> bool {
        let (Action::Attribute { name, called: true }, Some(owner @ Value::Either(_))) =
            (action, self.stack.last().cloned())
        else {
            return false;
        };
        self.pop();
        self.stack.push(Value::Method(owner.into(), name));
        true
    }

    /// Python's `**` gives a float for a negative exponent.
    fn power_of_ints(&mut self, operands: [Expr; 2]) -> Result<()> {
        let [base, exponent] =
            [self.variable(&operands[0])?, self.variable(&operands[1])?].map(|own| self.native.writer.widened(own));
        let is_negative = self.native.writer.compare("less", exponent, 0);
        let natural = self.fork(is_negative)?;
        let float = self.native.writer.cast(base, DType::F64);
        let inverse = self.builder.operator("power", &[self.outer(float, true), self.outer(exponent, true)])?;
        let inverse = self.lasting(&inverse)?;
        let mut ways = Vec::from_iter(self.leave_way(inverse.into()));
        self.resume(natural)?;
        let power = self.native.writer.natural_power(base, exponent);
        ways.extend(self.leave_way(self.outer(power, true).into()));
        let result = self.join(ways)?;
        self.stack.extend(result);
        Ok(())
    }

    fn settle_truths(&mut self, first: usize) -> Result<()> {
        let has_pending =
            self.stack[first..].iter().any(|operand| self.any_within(operand, 0, &|item| self.is_pending(item)));
        if has_pending { self.end_run() } else { Ok(()) }
    }

    pub(super) fn any_within(&self, value: &Value<'p>, depth: usize, is_it: &dyn Fn(&Value<'p>) -> bool) -> bool {
        is_it(value)
            || (depth < MOST_NESTED
                && self.items_within(value).iter().any(|item| self.any_within(item, depth + 1, is_it)))
    }

    /// One for each operand on the stack.
    fn operands(&self, action: &Action<'p>) -> Vec<Reach> {
        let top = |depth: usize| &self.stack[self.stack.len() - 1 - depth];
        let (key, item) = (Reach::Numbers, |target: &Value<'_>| {
            if let Value::List(_) | Value::Table(..) | Value::Collection(_) = target {
                Reach::None
            } else {
                Reach::Items
            }
        });
        match action {
            Action::Unary(_)
            | Action::Attribute { .. }
            | Action::Iterate { .. }
            | Action::Unpack { .. }
            | Action::Spread
            | Action::SpreadKeywords
            | Action::Enter => vec![Reach::Outside],
            Action::Binary("add") | Action::InPlace("add") if top(0).is_sequence() && top(1).is_sequence() => {
                vec![Reach::Outside; 2]
            }
            Action::Binary("multiply")
                if [top(0), top(1)].iter().all(|own| own.is_sequence() || own.is_python_number()) =>
            {
                vec![Reach::Outside; 2]
            }
            Action::In if matches!(top(0), Value::Collection(_)) => vec![Reach::None; 2],
            Action::Binary(_) | Action::InPlace(_) | Action::In | Action::StoreAttribute { .. } => {
                vec![Reach::Items; 2]
            }
            Action::Is => vec![if top(0).is_none() { Reach::Numbers } else { Reach::Outside }, Reach::Outside],
            Action::Index
                if matches!(top(1), Value::Collection(_))
                    && !matches!(top(0), Value::Either(own) if own.as_maybe().is_none()) =>
            {
                vec![Reach::None; 2]
            }
            Action::StoreItem { is_last } if matches!(top(1 + usize::from(*is_last)), Value::Collection(own) if !own.is_list()) =>
            {
                vec![Reach::None; 3]
            }
            Action::Index => vec![Reach::Outside, key],
            Action::Slice => vec![key; 3],
            Action::StoreItem { is_last: true } => vec![Reach::Outside, key, item(top(2))],
            Action::StoreItem { is_last: false } => vec![item(top(1)), Reach::Outside, key],
            Action::Call => {
                let first = self.marks.last().map_or(1, |mark| mark.0);
                let count = self.stack.len() - first;
                let is_scalar = |arg: &Value<'_>| matches!(arg, Value::Data(Arg::Expr(_)) | Value::Either(_));
                let is_alone = count == 1 && self.marks.last().is_some_and(|mark| mark.1 == self.keywords.len());
                let reach = match &self.stack[first - 1] {
                    Value::Def(_) | Value::Method(_, "append") => Reach::None,
                    Value::Method(owner, "add") if matches!(**owner, Value::Collection(_)) => Reach::None,
                    Value::Function(Some(Module::Python), "max" | "min")
                        if count > 1 && self.stack[first..].iter().all(is_scalar) =>
                    {
                        Reach::None
                    }
                    Value::Function(Some(Module::Python), "range" | "prange")
                    | Value::Function(
                        Some(Module::Math),
                        "sqrt" | "exp" | "log" | "sin" | "cos" | "floor" | "ceil" | "fabs",
                    ) => key,
                    Value::Function(None, "int" | "float") | Value::Function(Some(Module::Numpy), _) if is_alone => key,
                    Value::Function(None, "len" | "tuple" | "list")
                    | Value::Function(Some(Module::Python), "zip" | "enumerate" | "reversed" | "isinstance") => {
                        Reach::Outside
                    }
                    _ => Reach::Items,
                };
                [Reach::Outside].into_iter().chain(std::iter::repeat_n(reach, count)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Takes numbers that may be Python's for NumPy's, wherever that gives the same value. If the result is Python's when
    /// they are, it gives the variable that says so.
    fn drop_weakness(&mut self, action: &Action<'p>, first: usize, reaches: &[Reach]) -> Option<Variable> {
        for (place, _) in (first..).zip(reaches).filter(|operand| *operand.1 == Reach::Numbers) {
            while let Some(either) = self.find_within(&self.stack[place], 0, &|either| either.as_maybe().is_some()) {
                self.stack[place] = self.substituted(&self.stack[place].clone(), &either, &either.options[0], 0);
            }
        }
        let maybe = |value: &Value<'p>| {
            if let Value::Either(either) = value { either.as_maybe().map(|own| (own.0.clone(), own.1)) } else { None }
        };
        let (op, places) = match *action {
            Action::Unary(op) => (op, first..first + 1),
            Action::Binary(op) | Action::InPlace(op) => (op, first..first + 2),
            Action::Call if let [Value::Function(Some(Module::Python), "abs"), _] = self.stack[first..] => {
                ("abs", first + 1..first + 2)
            }
            Action::StoreItem { is_last } => {
                let (target, place) = if is_last { (first, first + 2) } else { (first + 1, first) };
                let ((number, _), target) = maybe(&self.stack[place]).zip(self.stack[target].as_array())?;
                let dtype = self.type_of_slot(target).0;
                if dtype == number.element() || !(dtype.is_integer() || number.element().is_complex()) {
                    self.stack[place] = number.into();
                }
                return None;
            }
            _ => return None,
        };
        let (mut numbers, mut flags, mut strong) = (Vec::new(), Vec::new(), None);
        for operand in &self.stack[places.clone()] {
            match (operand, maybe(operand)) {
                (_, Some((number, is_weak))) => {
                    flags.push(is_weak);
                    numbers.push(number);
                }
                (Value::Data(Arg::Expr(x)), _) if x.is_weak() => numbers.push(x.clone()),
                (Value::Data(Arg::Expr(x)), _) => strong = Some(x.element()),
                (Value::Array(slot), _) => strong = Some(self.type_of_slot(*slot).0),
                _ => return None,
            }
        }
        let is_same = match (strong, &numbers[..]) {
            _ if flags.is_empty() || numbers.iter().any(|number| number.element().is_complex()) => false,
            (Some(dtype), [number]) => {
                let other = self.builder.wrap(crate::front::builder::Value::Fixed {
                    value: crate::Scalar::from_i128(dtype, 0),
                    weak: false,
                });
                op != "power"
                    && common_dtype(&[number.clone().weakened(true), other]) == promote(number.element(), dtype)
            }
            _ => agree_with_python(op, &numbers),
        };
        if !is_same {
            return None;
        }
        for operand in &mut self.stack[places] {
            *operand = maybe(operand).map_or_else(|| operand.clone(), |(number, _)| number.into());
        }
        flags.into_iter().filter(|_| strong.is_none()).reduce(|a, b| self.native.writer.and(a, b))
    }

    fn choice_in(&self, operand: &Value<'p>, reach: Reach) -> Option<Rc<Either<'p>>> {
        match reach {
            Reach::None => None,
            Reach::Outside => self.find_within(operand, MOST_NESTED, &|_| true),
            Reach::Items | Reach::Numbers => self.find_within(operand, 0, &|_| true),
        }
    }

    fn find_within(
        &self,
        value: &Value<'p>,
        depth: usize,
        is_it: &dyn Fn(&Either<'p>) -> bool,
    ) -> Option<Rc<Either<'p>>> {
        match value {
            Value::Either(either) => is_it(either).then(|| either.clone()),
            Value::Method(owner, _) if matches!(**owner, Value::Either(_)) => self.find_within(owner, depth, is_it),
            _ if depth == MOST_NESTED => None,
            _ => self.items_within(value).iter().find_map(|item| self.find_within(item, depth + 1, is_it)),
        }
    }

    /// `value` with `option` wherever it has `choice`.
    fn substituted(
        &mut self,
        value: &Value<'p>,
        choice: &Rc<Either<'p>>,
        option: &Value<'p>,
        depth: usize,
    ) -> Value<'p> {
        if self.find_within(value, depth, &|either| std::ptr::eq(either, &**choice)).is_none() {
            return value.clone();
        }
        let items = self.items_within(value).to_vec();
        let items = items.iter().map(|item| self.substituted(item, choice, option, depth + 1)).collect();
        match value {
            Value::Either(_) => option.clone(),
            Value::Method(_, name) => Value::Method(option.clone().into(), name),
            _ => {
                if let Value::List(list) | Value::Table(_, list) = value {
                    self.sites.suspects.extend(self.sites.of_lists.get(list));
                }
                self.frozen(self.holder(value).unwrap_or(Holder::Tuple), items)
            }
        }
    }

    /// Performs an instruction for each option of a choice among its operands, which start at these places.
    fn split(
        &mut self,
        instruction: &'p Instruction<'p>,
        (first, first_keyword): (usize, usize),
        choice: &Rc<Either<'p>>,
    ) -> Result<()> {
        let (operands, keywords) = (self.stack.split_off(first), self.keywords.split_off(first_keyword));
        let mark = (instruction.action == Action::Call).then(|| self.marks.pop()).flatten();
        let (start, mut end) = (self.at, self.at);
        let results = self.each_case(choice, &mut |this, option| {
            for operand in &operands {
                let operand = this.substituted(operand, choice, option, 0);
                this.stack.push(operand);
            }
            for (name, value) in &keywords {
                let value = this.substituted(value, choice, option, 0);
                this.keywords.push((name, value));
            }
            if let (Some(Value::Method(owner, name)), Some(_)) = (this.stack.get(first).cloned(), mark)
                && !matches!(*owner, Value::Either(_))
            {
                this.stack[first] = this.attribute(Value::clone(&owner), name, true)?;
            }
            this.marks.extend(mark);
            this.at = start;
            this.come_to(instruction);
            this.take(instruction)?;
            end = this.at;
            Ok(Value::Tuple(this.stack.split_off(first).into()))
        })?;
        self.stack.extend(results.iter().flat_map(Value::tuple_items).cloned());
        self.at = end;
        Ok(())
    }

    /// Gives what `case` does for the option that the call has. An option that it cannot take fails if it is met.
    pub(super) fn each_case(
        &mut self,
        choice: &Either<'p>,
        case: &mut dyn FnMut(&mut Self, &Value<'p>) -> Result<Value<'p>>,
    ) -> Result<Option<Value<'p>>> {
        let (outer, span, count) = (self.native.cases, self.native.writer.span, choice.options.len());
        if outer * count > MOST_CASES {
            bail!(
                Type as NotImplementedError,
                "only the call can tell the types of these operands, in more than {MOST_CASES} combinations; start each \
                 variable with the type that it ends with, as in `total = np.float64(0)`"
            );
        }
        let (mut ways, mut errors) = (Vec::new(), Vec::new());
        for (done, (tag, option)) in choice.cases().enumerate() {
            let is_it = self.native.writer.compare("equal", choice.tag, tag);
            let others = (done + 1 < count).then(|| self.fork(is_it)).transpose()?;
            let (height, exits) = (self.height(), self.native.exits.len());
            self.native.cases = outer * count;
            let outcome = case(self, option);
            self.native.cases = outer;
            self.lower_to(height);
            match outcome {
                Ok(value) => ways.extend(self.leave_way(value)),
                // A `break` or a `return` in a loop that has been given up would be lost.
                Err(error) if error.kind() == ErrorKind::Limit || self.native.exits.len() > exits => {
                    return Err(error);
                }
                Err(error) => {
                    errors.push(error.at(span));
                    self.fail(errors[errors.len() - 1].clone());
                }
            }
            others.map(|others| self.resume(others)).transpose()?;
        }
        if errors.len() == count { Err(errors.remove(0)) } else { self.join(ways) }
    }

    /// Python's `max` or `min` of numbers, which gives one of them as it is.
    pub fn choose(&mut self, name: &str, numbers: &[Value<'p>]) -> Result<Value<'p>> {
        static BEATS: [Instruction<'static>; 2] =
            [Instruction::of(Action::Binary("less")), Instruction::of(Action::Binary("greater"))];
        let mut best = numbers[0].clone();
        for item in &numbers[1..] {
            self.stack.extend([item.clone(), best.clone()]);
            self.compute(&BEATS[usize::from(name == "max")])?;
            let wins = self.pop();
            best = match (self.truth_of(&wins, name, "")?, &best, item) {
                (Truth::Known(wins), ..) => {
                    if wins {
                        item.clone()
                    } else {
                        best
                    }
                }
                (Truth::Late(wins), ..) if let Some(chosen) = self.select(wins, [item, &best])? => chosen,
                (Truth::Late(wins), ..) => {
                    let mut other = self.fork(wins)?;
                    other.value = best;
                    let ways = Vec::from_iter(self.leave_way(item.clone()).into_iter().chain([other]));
                    self.join(ways)?.unwrap_or_else(|| item.clone())
                }
            };
        }
        Ok(best)
    }

    /// Python's `sum` of an array's rows, which is `start` itself if there are none.
    pub fn sum_of_rows(&mut self, rows: &Value<'p>, start: Value<'p>) -> Result<Value<'p>> {
        let add_up = |this: &mut Self| {
            let args = [this.argument(rows)?, this.python_argument(&start)?];
            this.builtin("sum", &args, &[]).and_then(|total| this.settled(total, usize::MAX))
        };
        let count = self.length_of(rows).and_then(|count| self.settled(count, usize::MAX))?;
        let Truth::Late(has_rows) = self.truth_of(&count, "`sum`", "")? else { return add_up(self) };
        let mut none = self.fork(has_rows)?;
        none.value = start.clone();
        let total = add_up(self)?;
        let ways = Vec::from_iter(self.leave_way(total).into_iter().chain([none]));
        Ok(self.join(ways)?.unwrap_or(start))
    }

    /// The first of two numbers where `condition` holds and else the second, if they are of one dtype.
    fn select(&mut self, condition: Variable, values: [&Value<'p>; 2]) -> Result<Option<Value<'p>>> {
        let parts = values.map(|value| match value {
            Value::Data(Arg::Expr(x)) => Some((x, Truth::Known(x.is_weak()))),
            Value::Either(either) => either.as_maybe().map(|(x, is_weak)| (x, Truth::Late(is_weak))),
            _ => None,
        });
        let [Some(a), Some(b)] = parts else { return Ok(None) };
        if a.0.element() != b.0.element() {
            return Ok(None);
        }
        let operands = [condition, self.variable(a.0)?, self.variable(b.0)?];
        let writer = &mut self.native.writer;
        let number = writer.apply("where", &operands);
        Ok(Some(match (a.1, b.1) {
            (Truth::Known(a), Truth::Known(b)) if a == b => self.outer(number, a).into(),
            (a, b) => {
                let [a, b] = [a, b].map(|is_weak| match is_weak {
                    Truth::Known(is_weak) => writer.constant(is_weak),
                    Truth::Late(is_weak) => is_weak,
                });
                let is_weak = writer.apply("where", &[condition, a, b]);
                Either::maybe(self.outer(number, false), is_weak)
            }
        }))
    }
}

/// Whether NumPy's operator gives the value that Python's does, where some of these numbers are NumPy's.
fn agree_with_python(op: &str, numbers: &[Expr]) -> bool {
    let is_exact =
        |x: &Expr| x.element() == DType::F64 || x.as_int().is_some_and(|literal| literal.unsigned_abs() < 1 << 53);
    let are_plain = numbers.iter().all(|x| matches!(x.element(), DType::F64 | DType::I64));
    let has_float = numbers.iter().any(|x| x.element() == DType::F64);
    are_plain
        && match op {
            "add" | "subtract" | "multiply" | "negative" | "positive" | "abs" => has_float,
            "divide" => has_float && numbers[1].as_float().is_some_and(|divisor| divisor != 0.0),
            _ => is_comparison(op) && (!has_float || numbers.iter().all(is_exact)),
        }
}
