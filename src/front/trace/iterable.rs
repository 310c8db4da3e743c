//! What a `for` can go over.

use std::cell::Cell;
use std::rc::Rc;

use super::budget::Budget;
use super::generators::{Watch, Watched};
use super::machine::Machine;
use super::native::{Collection, Part};
use super::value::{ListId, Value};
use crate::base::error::{Error, Result, bail, error};
use crate::base::objects::Sequence;
use crate::base::sketch::Container;
use crate::front::builder::Arg;
use crate::front::parse::too_deep;
use crate::ir::graph::Size;
use crate::ir::procedure::Variable;

/// Each step to an item recurses.
const MOST_NESTED: usize = 16;

pub(super) struct Iterable<'p> {
    pub kind: Kind<'p>,
    depth: usize,
    /// For an iterator, which Python can go over only once: how many loops were open when it was made.
    made: Option<usize>,
    is_spent: Cell<bool>,
    /// Whether it is a `prange`.
    pub is_parallel: Cell<bool>,
}

pub(super) enum Kind<'p> {
    /// For a generator, with what must not change while it is in use.
    Items(Rc<[Value<'p>]>, Option<Rc<Watch<'p>>>),
    /// With the length that `reversed` has found, if it goes over that.
    List(ListId, Option<usize>),
    /// A view of a dict that is not late, and its length when that was made.
    Entries(ListId, Part, usize),
    /// A late container, and its length at the start if that matters.
    Live(Rc<Collection<'p>>, Option<Value<'p>>),
    Range {
        start: Size,
        stop: Size,
        step: Size,
        count: Size,
    },
    /// A range whose `i64`s are in a procedure's variables.
    Span {
        start: Variable,
        step: Variable,
        count: Variable,
    },
    /// The indices of an array that has these sizes.
    Cells(Vec<Variable>),
    /// An array, and its first size. In a procedure that is a constant, or else invalid.
    Rows(Value<'p>, Size),
    Zip(Vec<Rc<Iterable<'p>>>),
    Enumerate(Rc<Iterable<'p>>, Size),
    Reversed(Rc<Iterable<'p>>),
}

impl<'p> Iterable<'p> {
    pub fn new(kind: Kind<'p>, made: Option<usize>) -> Result<Rc<Self>> {
        let depth = 1 + kind.parts().iter().map(|part| part.depth).max().unwrap_or(0);
        if depth > MOST_NESTED {
            Err(too_deep())
        } else {
            Ok(Rc::new(Iterable { kind, depth, made, is_spent: Cell::new(false), is_parallel: Cell::new(false) }))
        }
    }

    pub fn walk(&self, budget: &mut Budget, depth: usize) -> Result<()> {
        budget.walk(if let Kind::Items(items, _) = &self.kind { items } else { &[] }, depth)?;
        budget.work(self.kind.parts().len())?;
        self.kind.parts().iter().try_for_each(|part| part.walk(budget, depth + 1))
    }

    pub fn is_iterator(&self) -> bool {
        self.made.is_some()
    }

    /// Fails for a generator that has missed a change which Python's, being lazy, would see.
    pub fn check_fresh(&self) -> Result<()> {
        self.watches().into_iter().try_for_each(Watch::check)
    }

    /// Those of the generators that it goes over.
    pub fn watches(&self) -> Vec<&Watch<'p>> {
        match &self.kind {
            Kind::Items(_, Some(watch)) => vec![watch],
            kind => kind.parts().iter().flat_map(|part| part.watches()).collect(),
        }
    }

    /// The first list that it goes over, if any is not late.
    pub fn listed(&self) -> Option<Value<'p>> {
        if let Kind::List(list, _) | Kind::Entries(list, ..) = self.kind {
            Some(Value::List(list))
        } else {
            self.kind.parts().iter().find_map(|part| part.listed())
        }
    }

    /// Whether its count may change while a loop goes over it.
    pub fn is_live(&self) -> bool {
        matches!(self.kind, Kind::Live(..)) || self.kind.parts().iter().any(|part| part.is_live())
    }

    /// Whether an item can be had for a position that is known only at the call.
    pub fn can_stay(&self) -> bool {
        !matches!(self.kind, Kind::Items(..) | Kind::List(..) | Kind::Entries(..))
            && self.kind.parts().iter().all(|part| part.can_stay())
    }
}

impl<'p> Kind<'p> {
    pub fn parts(&self) -> &[Rc<Iterable<'p>>] {
        match self {
            Kind::Zip(parts) => parts,
            Kind::Enumerate(part, _) | Kind::Reversed(part) => std::slice::from_ref(part),
            _ => &[],
        }
    }
}

impl<'p> Machine<'p> {
    /// Python's `iter(value)`.
    pub fn iterable(&mut self, value: &Value<'p>) -> Result<Rc<Iterable<'p>>> {
        let kind = match value {
            Value::Iterable(iterable) => {
                if iterable.made.is_some_and(|depth| iterable.is_spent.replace(true) || depth != self.native.depth) {
                    bail!(
                        Type as NotImplementedError,
                        "an iterator must be used once, where it is made; write `list(...)` around it"
                    );
                }
                return Ok(iterable.clone());
            }
            Value::Tuple(items) => Kind::Items(items.clone(), None),
            Value::List(list) => {
                self.generators.note_read(Watched::List(*list));
                Kind::List(*list, None)
            }
            Value::Numbers(numbers) if numbers.is_uniform() => self.rows(value)?,
            Value::Numbers(_)
                if value.sequence() == Some(Sequence::List)
                    && self.is_python
                    && self.object_of(value).is_some()
                    && self.sites.permit() =>
            {
                return Err(self.want_late(value, "cannot be long and hold several types"));
            }
            Value::Numbers(_) => return self.spelt_out(value.clone()).and_then(|items| self.iterable(&items)),
            Value::Foreign(_) => return self.plain(value.clone(), "iteration").and_then(|rows| self.iterable(&rows)),
            Value::Array(_) | Value::Method(_, "flat") => self.rows(value)?,
            _ if self.container(value) == Some(Container::Set) => {
                bail!(Type as NotImplementedError, "the order of a set is CPython's own; write `sorted(...)` around it")
            }
            Value::Collection(own) => self.go_over(own, false)?,
            _ if self.is_table(value) => self.view_of(value, Part::Keys)?,
            Value::Data(Arg::Str(text)) => {
                Kind::Items(text.chars().map(|own| Value::Data(own.to_string().as_str().into())).collect(), None)
            }
            Value::Generator(_) => bail!(
                Type as NotImplementedError,
                "this cannot take its items from a generator; write `list(...)` around that"
            ),
            Value::Data(Arg::Expr(_) | Arg::None) => {
                return Err(error!(Type, "cannot unpack or go over {}", value.describe()).certain());
            }
            _ => bail!(Type, "cannot unpack or go over {}", value.describe()),
        };
        Iterable::new(kind, None)
    }

    /// A generator, whose items have all been computed.
    pub fn generator(&mut self, items: Vec<Value<'p>>, watch: Rc<Watch<'p>>) -> Result<Value<'p>> {
        self.budget.walk(&items, 0)?;
        Iterable::new(Kind::Items(items.into(), Some(watch)), Some(self.native.depth)).map(Value::Iterable)
    }

    fn rows(&mut self, value: &Value<'p>) -> Result<Kind<'p>> {
        let count = self.count_rows(value)?;
        Ok(Kind::Rows(
            value.clone(),
            if self.is_native() && count.as_const().is_none() { Size::Invalid } else { count },
        ))
    }

    fn count_rows(&mut self, value: &Value<'p>) -> Result<Size> {
        match value {
            Value::Numbers(numbers) => self.count_numbers(numbers),
            Value::Method(array, _) => Ok(Size::product(&self.tensor(Value::clone(array))?.sizes())),
            _ => self
                .tensor(value.clone())?
                .sizes()
                .first()
                .cloned()
                .ok_or_else(|| error!(Type, "an array of rank 0 has no `len`, and no rows")),
        }
    }

    /// Python's `len(value)`.
    pub fn length_of(&mut self, value: &Value<'p>) -> Result<Value<'p>> {
        let count = match value {
            Value::Numbers(_) | Value::Array(_) | Value::Method(_, "flat") => self.count_rows(value)?,
            Value::Collection(own) => return self.length_of_collection(own),
            &Value::Table(_, list) => Size::Const(self.list(list).len() as i64),
            Value::Iterable(range) if let Kind::Span { count, .. } = range.kind => {
                return Ok(self.outer(count, true).into());
            }
            Value::Data(Arg::Expr(_) | Arg::None) => return Err(error!(Type, "a scalar has no `len`").certain()),
            Value::Iterable(iterable) if iterable.is_iterator() && !self.reads_plainly() => {
                bail!(Type, "an iterator has no `len`")
            }
            _ => {
                let iterable = self.iterable(value).map_err(|_| error!(Type, "{} has no `len`", value.describe()))?;
                self.count(&iterable)
            }
        };
        self.number(count)
    }

    pub fn count(&self, iterable: &Iterable<'p>) -> Size {
        match &iterable.kind {
            Kind::Items(items, _) => Size::Const(items.len() as i64),
            Kind::List(_, Some(len)) => Size::Const(*len as i64),
            Kind::List(list, None) | Kind::Entries(list, ..) => Size::Const(self.lists[*list].len() as i64),
            Kind::Range { count, .. } | Kind::Rows(_, count) => self.builder.draft().representative(count),
            Kind::Span { .. } | Kind::Cells(_) | Kind::Live(..) => Size::Invalid,
            kind => {
                let least = |a: Size, b: Size| self.builder.draft().abbreviate(a.smaller(&b));
                kind.parts().iter().map(|part| self.count(part)).reduce(least).unwrap_or(Size::ZERO)
            }
        }
    }

    /// Whether a loop that is unrolled ends after `done` rounds, which may have changed what it goes over.
    pub fn is_over(&self, iterable: &Iterable<'p>, done: &Size) -> Result<bool> {
        let is_cut_short = match iterable.kind {
            Kind::Entries(list, _, len) if self.lists[list].len() != len => return Err(has_changed()),
            // Python stops if the place that it has come to is past the end.
            Kind::List(list, Some(len)) => *done < Size::Const(len as i64 - self.lists[list].len() as i64),
            ref kind => {
                kind.parts().iter().try_fold(false, |any, part| Result::Ok(any || self.is_over(part, done)?))?
            }
        };
        Ok(is_cut_short || self.count(iterable) <= *done)
    }

    pub fn item_at(&mut self, iterable: &Iterable<'p>, position: &Size) -> Result<Value<'p>> {
        self.budget.work(1)?;
        let at = |items: &[Value<'p>]| {
            let item = position.as_const().and_then(|place| items.get(place as usize)).cloned();
            item.ok_or_else(has_changed)
        };
        match &iterable.kind {
            Kind::Items(items, _) => at(items),
            Kind::List(list, _) => at(self.list(*list)),
            &Kind::Entries(list, part, len) => {
                at(Some(self.list(list)).filter(|pairs| pairs.len() == len).unwrap_or_default())
                    .map(|pair| part.of(pair))
            }
            Kind::Span { .. } | Kind::Cells(_) | Kind::Live(..) => {
                Err(error!(Internal, "a range that the call decides is unrolled"))
            }
            Kind::Range { start, step, .. } => self.number(start + &(step * position)),
            Kind::Rows(array, _) => self.index(array.clone(), self.number(position.clone())?),
            Kind::Zip(parts) => {
                let items = parts.iter().map(|part| self.item_at(part, position)).collect::<Result<_>>()?;
                self.sequence(items, false)
            }
            Kind::Enumerate(part, first) => {
                let pair = vec![self.number(first + position)?, self.item_at(part, position)?];
                self.sequence(pair, false)
            }
            Kind::Reversed(part) => self.item_at(part, &(&(&self.count(part) - &Size::ONE) - position)),
        }
    }

    /// Whether [`Machine::items`] can give those of `value`, and had better.
    pub fn has_constant_count(&mut self, value: &Value<'p>) -> Result<bool> {
        let count = match value {
            Value::Collection(_) | Value::Generator(_) => return Ok(false),
            Value::Iterable(iterable) if iterable.can_stay() => self.count(iterable),
            Value::Iterable(iterable) => return Ok(self.count(iterable).as_const().is_some()),
            Value::Array(_) | Value::Numbers(_) | Value::Method(_, "flat") => self.count_rows(value)?,
            _ => return Ok(true),
        };
        Ok(count.as_const().is_some_and(|count| !self.is_too_long(count)))
    }

    /// All the items of a sequence, or the rows of a tensor.
    pub fn items(&mut self, value: &Value<'p>) -> Result<Vec<Value<'p>>> {
        match value {
            Value::Generator(_) => {
                return self.call_prelude("list", std::slice::from_ref(value), &[]).and_then(|list| self.items(&list));
            }
            Value::Collection(_) => bail!(
                Type as NotImplementedError,
                "this needs to know the items of {}, as `tuple` and `*` do",
                value.describe()
            ),
            _ => {}
        }
        let iterable = self.iterable(value)?;
        let Some(count) = self.count(&iterable).as_const() else {
            bail!(
                Type,
                "only a tuple, or a tensor or range whose length is fixed, can be unpacked or unrolled; use `split` or an index"
            );
        };
        // The items are copied, and mostly once more from there.
        self.budget.work((count as usize).saturating_mul(3))?;
        iterable.check_fresh()?;
        let is_listed = !iterable.can_stay();
        let item = |place| {
            if is_listed { Ok(()) } else { self.budget.op() }
                .and_then(|()| self.item_at(&iterable, &Size::Const(place)))
        };
        (0..count).map(item).collect()
    }

    /// The same for a search, which stops at the item that it wants.
    pub fn items_to_search(&mut self, value: &Value<'p>) -> Result<Vec<Value<'p>>> {
        if let Value::Iterable(iterable) = value {
            self.allow_early_stop(iterable)?;
        }
        self.items(value)
    }

    pub fn number(&self, size: Size) -> Result<Value<'p>> {
        Ok(Value::Data(self.builder.integer(size).checked()?.into()))
    }

    /// Calls `range`, `prange`, `zip`, `enumerate`, `reversed` or `ndindex`.
    pub fn make_iterable(
        &mut self,
        name: &str,
        args: &[Value<'p>],
        keywords: &[(&str, Value<'p>)],
    ) -> Result<Value<'p>> {
        self.budget.walk(args, 0)?;
        let (is_parallel, name) = if name == "prange" { (true, "range") } else { (false, name) };
        let late = if self.is_native() { self.late_iterable(name, args, keywords)? } else { None };
        let kind = match (name, args, keywords) {
            _ if let Some(kind) = late => kind,
            ("ndindex", ..) if !self.is_native() => return Err(self.outgrow()),
            ("range", [stop], []) => self.range(Size::ZERO, self.size(stop)?, Size::ONE)?,
            ("range", [start, stop], []) => self.range(self.size(start)?, self.size(stop)?, Size::ONE)?,
            ("range", [start, stop, step], []) => self.range(self.size(start)?, self.size(stop)?, self.size(step)?)?,
            ("enumerate", [items], []) => Kind::Enumerate(self.iterable(items)?, Size::ZERO),
            ("enumerate", [items, first], []) | ("enumerate", [items], [("start", first)]) => {
                Kind::Enumerate(self.iterable(items)?, self.size(first)?)
            }
            ("reversed", [Value::Collection(own)], []) if own.class.container() != Container::Set => {
                Kind::Reversed(Iterable::new(self.go_over(own, true)?, None)?)
            }
            ("reversed", &[Value::List(list)], []) => {
                let len = self.list(list).len();
                Kind::Reversed(Iterable::new(Kind::List(list, Some(len)), None)?)
            }
            ("reversed", [items], []) => Kind::Reversed(self.iterable(items)?),
            ("zip", _, [] | [("strict", _)]) => {
                let parts = args.iter().map(|part| self.iterable(part)).collect::<Result<Vec<_>>>()?;
                let is_strict = keywords.first().is_some_and(
                    |strict| matches!(&strict.1, Value::Data(Arg::Expr(x)) if x.as_constant() != Some(0.0)),
                );
                for pair in parts.windows(2).filter(|_| is_strict) {
                    let (a, b) = (self.count(&pair[0]), self.count(&pair[1]));
                    self.builder.draft().agree(&a, &b, |_| "the arguments of `zip` must be equally long".into())?;
                }
                if parts.windows(2).any(|pair| self.count(&pair[0]) != self.count(&pair[1])) {
                    parts.iter().try_for_each(|part| self.allow_early_stop(part))?;
                }
                Kind::Zip(parts)
            }
            _ => bail!(Type, "`{name}` cannot take these arguments"),
        };
        let iterable = Iterable::new(kind, (name != "range").then_some(self.native.depth))?;
        iterable.is_parallel.set(is_parallel);
        Ok(Value::Iterable(iterable))
    }

    fn size(&self, value: &Value<'p>) -> Result<Size> {
        let size =
            if let Value::Data(Arg::Expr(x)) | Value::Derived(_, x) = value { self.builder.size_of(x)? } else { None };
        size.ok_or_else(|| error!(Type, "expected an integer, but this is {}", value.describe()))
    }

    fn range(&mut self, start: Size, stop: Size, step: Size) -> Result<Kind<'p>> {
        let negated = &Size::ZERO - &step;
        let is_backwards = step != Size::ZERO && negated.is_never_negative();
        let (distance, stride) = if is_backwards { (&start - &stop, negated) } else { (&stop - &start, step.clone()) };
        if step == Size::ZERO {
            bail!(Type as ValueError, "the step of a `range` cannot be 0");
        }
        if !(&stride - &Size::ONE).is_never_negative() {
            return Err(self.outgrow());
        }
        let count = (&distance.positive_part() + &(&stride - &Size::ONE)).floor_div(&stride);
        let count = self.builder.draft().abbreviate(count);
        self.number(count.clone())?;
        Ok(Kind::Range { start, stop, step, count })
    }

    /// An iterable where an op wants a sequence.
    pub fn iterable_as_arg(&mut self, value: &Value<'p>) -> Result<Value<'p>> {
        if let Value::Iterable(iterable) = value
            && let Kind::Span { start, step, count } = iterable.kind
        {
            return self.span_as_array(start, step, count);
        } else if let Value::Iterable(iterable) = value
            && let Kind::Range { start, stop, step, count } = &iterable.kind
            && count.as_const().is_none_or(|count| count > 64)
        {
            let bounds = [start, stop, step].map(|size| self.builder.integer(size.clone()).into());
            return self.builder.apply_op("arange", &bounds, &[]).map(Value::Data);
        }
        self.items(value).map(|items| Value::Tuple(items.into()))
    }
}

fn has_changed() -> Error {
    error!(Type as NotImplementedError, "a list or a dict has changed while a loop went over it")
}
