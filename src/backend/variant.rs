//! What the code for a strip assumes about the layout of a call.

use crate::lower::{Role, Strip};

/// How an operand moves within a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Class {
    /// One value.
    Fixed,
    /// One value for each row.
    Row,
    /// Consecutive elements along the run.
    Run,
    /// Every second element along the run. Only for reading 32-bit elements, with AVX2.
    Alternate,
}

/// Which way a tile is walked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Order {
    /// Row by row. A reduction gives one total for each row.
    #[default]
    AlongRun,
    /// A few vectors of columns at a time, down all the rows. A reduction gives one total for each column.
    DownRows,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Variant {
    pub order: Order,
    pub classes: Vec<Class>,
    /// For each gather, whether it reads consecutive elements from the address in its first lane.
    pub contiguous: Vec<bool>,
    /// For each operand, how many bytes ahead to prefetch it, or 0. May be shorter than `classes`.
    pub lookahead: Vec<u32>,
    /// Whether stores bypass the cache. The outputs must then be equally far from a vector boundary in every row,
    /// and the caller must fence before another thread reads them.
    pub streams: bool,
}

impl Variant {
    /// Finds the contiguous gathers, given whether each `Address` operand steps by one element along the run.
    /// Only the start of each row is then needed of it.
    pub fn find_contiguous(&mut self, strip: &Strip, steps_by_one: impl Fn(usize) -> bool) {
        self.contiguous.clear();
        for (address, others) in &strip.gathers {
            let is_uniform = others.iter().all(|&operand| self.classes[operand as usize] < Class::Run);
            self.contiguous.push(is_uniform && steps_by_one(*address as usize));
        }
        for ((address, _), _) in strip.gathers.iter().zip(&self.contiguous).filter(|(_, contiguous)| **contiguous) {
            self.classes[*address as usize] = Class::Row;
        }
    }

    pub fn class_of(&self, role: Role, is_fixed: bool, moves_along_run: bool) -> Class {
        match role {
            Role::Reduce(_) if self.order == Order::AlongRun => Class::Row,
            Role::Reduce(_) | Role::Write => Class::Run,
            _ if is_fixed => Class::Fixed,
            _ if moves_along_run => Class::Run,
            _ => Class::Row,
        }
    }
}
