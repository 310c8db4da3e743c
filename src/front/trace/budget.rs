//! Bounds the work that a text can ask for, which inlining and tuples can double at each line.

use super::value::Value;
use crate::base::error::{Result, bail};
use crate::front::parse::{MAX_NESTING, too_deep};

const MAX_OPS: usize = 100_000;
const MOST_RECURSIONS: usize = 64;
/// Instructions that add no op, such as moving a value or copying a tuple's item, are cheap but not free.
const MAX_WORK: usize = 20 * MAX_OPS;

#[derive(Default)]
pub(super) struct Budget {
    ops: usize,
    work: usize,
    recursions: usize,
}

impl Budget {
    /// Counts an op or a call.
    pub fn op(&mut self) -> Result<()> {
        self.ops += 1;
        if self.ops > MAX_OPS {
            bail!(Limit, "the kernel is too large; the limit is 100,000 ops and calls after inlining");
        }
        Ok(())
    }

    /// Counts a call of a def that is running, and says whether there have been too many to inline it.
    pub fn recursion(&mut self) -> bool {
        self.recursions += 1;
        self.recursions > MOST_RECURSIONS
    }

    pub fn work(&mut self, amount: usize) -> Result<()> {
        self.work = self.work.saturating_add(amount);
        if self.work > MAX_WORK {
            bail!(Limit, "the kernel is too large; its values and tuples pass the limit of 100,000 ops after inlining");
        }
        Ok(())
    }

    /// Counts a walk over `items` and the tuples in them. Each tuple passes through here when it is made, so that none
    /// is too large or too deep to walk or to drop.
    pub fn walk(&mut self, items: &[Value<'_>], depth: usize) -> Result<()> {
        if depth >= MAX_NESTING {
            return Err(too_deep());
        }
        self.work(items.len())?;
        items.iter().try_for_each(|item| match item {
            Value::Tuple(inner) => self.walk(inner, depth + 1),
            Value::Iterable(iterable) => iterable.walk(self, depth + 1),
            Value::Def(closure) => self.walk(&closure.defaults, depth + 1),
            _ => Ok(()),
        })
    }
}
