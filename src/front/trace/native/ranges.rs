//! The counts and items of what a loop goes over, where only the call knows them.

use std::rc::Rc;

use crate::base::error::{Result, bail, error};
use crate::base::tensor::DType;
use crate::front::builder::Arg;
use crate::front::trace::iterable::{Iterable, Kind};
use crate::front::trace::machine::Machine;
use crate::front::trace::value::Value;
use crate::ir::graph::Size;
use crate::ir::procedure::{Arithmetic, Variable};

impl<'p> Machine<'p> {
    /// What `range`, `enumerate`, `zip` or `ndindex` makes, if it needs code at the call.
    pub fn late_iterable(
        &mut self,
        name: &str,
        args: &[Value<'p>],
        keywords: &[(&str, Value<'p>)],
    ) -> Result<Option<Kind<'p>>> {
        let is_late = |arg: &Value<'_>| !matches!(arg, Value::Data(Arg::Expr(x)) | Value::Derived(_, x) if x.as_index().is_some());
        Ok(Some(match (name, args, keywords) {
            ("range", [_] | [_, _] | [_, _, _], []) if args.iter().any(is_late) => self.span(args)?,
            ("enumerate", [items, start], []) | ("enumerate", [items], [("start", start)]) if is_late(start) => {
                let (part, start, step) =
                    (self.iterable(items)?, self.integer(start)?, self.native.writer.constant(1i64));
                let count = self.count_natively(&part)?;
                // The last number must fit.
                self.native.writer.exact(Arithmetic::Add, start, count);
                Kind::Zip(vec![Iterable::new(Kind::Span { start, step, count }, None)?, part])
            }
            ("zip", [_, _, ..], [("strict", Value::Data(Arg::Expr(strict)))]) if strict.as_constant() != Some(0.0) => {
                let parts = args.iter().map(|part| self.iterable(part)).collect::<Result<Vec<_>>>()?;
                let counts = parts.iter().map(|part| self.count_natively(part)).collect::<Result<Vec<_>>>()?;
                let is_strict = self.variable(strict).map(|strict| self.native.writer.cast(strict, DType::Bool))?;
                for pair in counts.windows(2) {
                    let differ = self.native.writer.test("not_equal", pair);
                    let fails = self.native.writer.and(differ, is_strict);
                    self.native
                        .writer
                        .fail_if(fails, &[], |_| error!(Argument, "the arguments of `zip` must be equally long"));
                }
                Kind::Zip(parts)
            }
            ("ndindex", _, []) => {
                let sizes = if let [Value::Tuple(shape)] = args { shape } else { args };
                let sizes = sizes.iter().map(|size| self.integer(size)).collect::<Result<Vec<_>>>()?;
                for &size in &sizes {
                    let is_negative = self.native.writer.compare("less", size, 0);
                    self.native
                        .writer
                        .fail_if(is_negative, &[], |_| error!(Argument, "`ndindex` takes no negative size"));
                }
                Kind::Cells(sizes)
            }
            _ => return Ok(None),
        }))
    }

    fn integer(&mut self, value: &Value<'p>) -> Result<Variable> {
        match self.unboxed(value.clone())?.underived() {
            Value::Data(Arg::Expr(x)) if x.element().is_integer() || (x.element() == DType::Bool && x.is_weak()) => {
                self.lasting(&x).and_then(|x| self.variable(&x)).map(|variable| self.native.writer.widened(variable))
            }
            _ => bail!(Type, "expected an integer, but this is {}", value.describe()),
        }
    }

    fn span(&mut self, args: &[Value<'p>]) -> Result<Kind<'p>> {
        let bounds = args.iter().map(|arg| self.integer(arg)).collect::<Result<Vec<_>>>()?;
        let writer = &mut self.native.writer;
        let zero = writer.constant(0i64);
        let (start, stop) = if let [start, stop, ..] = bounds[..] { (start, stop) } else { (zero, bounds[0]) };
        let mut count = if start == zero { stop } else { writer.exact(Arithmetic::Subtract, stop, start) };
        let step = bounds.get(2).copied().unwrap_or_else(|| writer.constant(1i64));
        if bounds.len() > 2 {
            let is_zero = writer.compare("equal", step, 0);
            writer.fail_if(is_zero, &[], |_| error!(Argument, "the step of a `range` cannot be 0"));
            // Rounded up, as the negation of a quotient that is rounded down.
            let back = writer.exact(Arithmetic::Subtract, zero, count);
            let quotient = writer.apply("floor_divide", &[back, step]);
            count = writer.exact(Arithmetic::Subtract, zero, quotient);
        }
        Ok(Kind::Span { start, step, count: writer.apply("maximum", &[count, zero]) })
    }

    pub fn count_natively(&mut self, iterable: &Iterable<'p>) -> Result<Variable> {
        if let Some(count) = self.count(iterable).as_const() {
            return Ok(self.native.writer.constant(count));
        }
        Ok(match &iterable.kind {
            Kind::Span { count, .. } => *count,
            Kind::Live(own, first) => self.count_live(own, first.as_ref()).and_then(|count| self.integer(&count))?,
            Kind::Cells(sizes) => {
                let one = self.native.writer.constant(1i64);
                sizes.iter().fold(one, |count, &size| self.native.writer.exact(Arithmetic::Multiply, count, size))
            }
            Kind::Rows(rows, _) => self.length_of(rows).and_then(|count| self.integer(&count))?,
            kind => {
                let counts = kind.parts().iter().map(|part| self.count_natively(part)).collect::<Result<Vec<_>>>()?;
                let least = counts.into_iter().reduce(|a, b| self.native.writer.apply("minimum", &[a, b]));
                least.ok_or_else(|| error!(Internal, "an iterable has no count"))?
            }
        })
    }

    /// The item at a position that is less than the count. No arithmetic on the way to it can overflow for good.
    pub(super) fn item_natively(&mut self, iterable: &Rc<Iterable<'p>>, position: Variable) -> Result<Value<'p>> {
        let constant =
            |this: &mut Self, size: &Size| Ok::<_, crate::Error>(this.native.writer.constant(size.eval(&[])?));
        let nth = |this: &mut Self, start: Variable, step: Variable| {
            let writer = &mut this.native.writer;
            let distance =
                if writer.bounds(step) == (1..=1) { position } else { writer.apply("multiply", &[position, step]) };
            let number =
                if writer.bounds(start) == (0..=0) { distance } else { writer.apply("add", &[start, distance]) };
            Value::from(this.outer(number, true))
        };
        let items = match &iterable.kind {
            &Kind::Span { start, step, .. } => return Ok(nth(self, start, step)),
            Kind::Range { start, step, .. } => {
                let (start, step) = (constant(self, start)?, constant(self, step)?);
                return Ok(nth(self, start, step));
            }
            Kind::Rows(rows, _) => {
                let item = self.index(rows.clone(), self.outer(position, true).into())?;
                return self.settled(item, usize::MAX);
            }
            Kind::Reversed(part) => {
                let count = self.count_natively(part)?;
                let left = self.native.writer.apply("subtract", &[count, position]);
                let position = self.native.writer.plus(left, -1);
                return self.item_natively(part, position);
            }
            Kind::Zip(parts) => parts.iter().map(|part| self.item_natively(part, position)).collect::<Result<_>>()?,
            Kind::Enumerate(part, first) => {
                let number = self.native.writer.plus(position, first.eval(&[])?);
                vec![self.outer(number, true).into(), self.item_natively(part, position)?]
            }
            Kind::Cells(sizes) => {
                let (mut rest, mut indices) = (position, Vec::new());
                for (axis, &size) in sizes.iter().enumerate().rev() {
                    let index = if axis == 0 { rest } else { self.native.writer.apply("remainder", &[rest, size]) };
                    rest = self.native.writer.apply("floor_divide", &[rest, size]);
                    indices.insert(0, self.outer(index, true).into());
                }
                indices
            }
            Kind::Live(own, _) => return self.item_live(own, position),
            Kind::Items(..) | Kind::List(..) | Kind::Entries(..) => {
                bail!(Internal, "a sequence has no item at a position that is not known")
            }
        };
        self.sequence(items, false)
    }

    /// A `range` as an array.
    pub fn span_as_array(&mut self, start: Variable, step: Variable, count: Variable) -> Result<Value<'p>> {
        let [start, step, count] = [start, step, count].map(|variable| self.outer(variable, true));
        let positions = self.builder.call_op("arange", &[count.into()])?;
        (positions * step + start).checked().map(Value::from)
    }

    /// `a, b = rows`, an array or a late list, which is on the stack.
    pub(super) fn unpack_rows(&mut self, count: usize) -> Result<()> {
        let rows = self.pop();
        let found = self.length_of(&rows).and_then(|found| self.integer(&found))?;
        let differs = self.native.writer.compare("not_equal", found, count as i64);
        let error = move |found: &[_]| error!(Argument, "cannot unpack {} values into {count} names", found[0]);
        self.native.writer.fail_if(differs, &[found], error);
        for place in (0..count).rev() {
            let row = self.index(rows.clone(), self.builder.int(place as i128).into())?;
            self.stack.push(row);
        }
        Ok(())
    }
}
