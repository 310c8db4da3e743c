//! Loops, and the named sizes that get their values only while a call runs.

use super::{Form, Graph, Requirement, Size};
use crate::error::Result;

/// Called now and then between iterations. An error ends the call.
pub(crate) type Poll = fn() -> Result<()>;

/// What is worked out and checked as soon as a loop's index, or a measured size, has a value.
#[derive(Clone, Default)]
pub(crate) struct Checks {
    /// As in a [`Graph`].
    pub abbreviations: Vec<(usize, Size)>,
    pub requirements: Vec<Requirement>,
}

/// A named size that a [`Form::Measure`] node sets.
#[derive(Clone)]
pub(crate) struct Measure {
    pub size: usize,
    pub checks: Checks,
}

/// The values that a loop's index takes.
#[derive(Clone)]
pub(crate) struct Iterations {
    /// A place in [`Graph::size_names`]. It starts at `first` and moves by 1, and is never negative.
    pub index: usize,
    pub first: Size,
    pub is_reversed: bool,
    pub count: Size,
}

/// What a [`Form::Loop`] node runs.
pub(crate) struct Loop {
    pub iterations: Iterations,
    pub checks: Checks,
    /// Whether no size that it uses is measured, so that it can be checked before anything runs.
    pub is_foreseen: bool,
    /// Its parameters are the node's inputs. Its outputs replace the first of them for the next iteration, and are the
    /// node's results after the last. It has the named sizes of the graph around it.
    pub body: Graph,
}

impl Checks {
    #[inline]
    pub fn apply(&self, sizes: &mut [i64]) -> Result<()> {
        for (place, value) in &self.abbreviations {
            sizes[*place] = value.eval(sizes)?;
        }
        self.requirements.iter().try_for_each(|requirement| requirement.check(sizes))
    }
}

impl Iterations {
    /// The index in each iteration.
    pub fn values(&self, sizes: &[i64]) -> Result<impl DoubleEndedIterator<Item = i64> + Clone + use<>> {
        let (first, step) = (self.first.eval(sizes)?, if self.is_reversed { -1 } else { 1 });
        Ok((0..self.count.eval(sizes)?).map(move |done| first.saturating_add(step * done)))
    }
}

impl Graph {
    /// Whether it only computes values, and so can be fused as a whole.
    pub fn is_straight(&self) -> bool {
        !self.nodes.iter().any(|node| matches!(node.form, Form::Update(_) | Form::Loop(_) | Form::Measure(_)))
    }

    /// Checks the first iteration of each loop, or the last. What fails at all mostly fails in one of those.
    pub fn check_iterations(&self, sizes: &mut [i64], is_last: bool) -> Result<()> {
        for Loop { iterations, checks, body, .. } in self.loops.iter().map(|own| &**own).filter(|own| own.is_foreseen) {
            let mut values = iterations.values(sizes)?;
            if let Some(value) = if is_last { values.next_back() } else { values.next() } {
                sizes[iterations.index] = value;
                checks.apply(sizes)?;
                body.check_iterations(sizes, is_last)?;
            }
        }
        Ok(())
    }
}
