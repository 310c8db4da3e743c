//! Which names a loop has to carry. Each that it need not saves the rounds in which that one's type would settle.

use std::ops::Range;

use crate::front::parse::program::{Action, Instruction, Program};

/// The places that may run after each instruction of a def.
pub(super) struct Successors(Vec<[usize; 2]>);

impl Successors {
    pub fn of(code: &[Instruction<'_>]) -> Self {
        // Each open loop as its own place and that of its `Next`.
        let mut loops = Vec::<Range<usize>>::new();
        let next = |(at, instruction): (usize, &Instruction<'_>)| match instruction.action {
            Action::If { skip } => [at + 1, at + skip + 2],
            Action::Else { skip } => [at + skip + 1; 2],
            Action::ShortCircuit { skip, .. } | Action::Chain { skip } => [at + 1, at + skip + 1],
            Action::Iterate { len, .. } | Action::While { len, .. } => {
                loops.push(at..at + len + 1);
                [at + 1, at + len + 2]
            }
            Action::Next => [loops.pop().map_or(at + 1, |own| own.start); 2],
            Action::Continue => [loops.last().map_or(at + 1, |own| own.start); 2],
            Action::Break => {
                let after = loops.last().map_or(at, |own| own.end) + 1;
                let has_else = code.get(after).map(|own| &own.action);
                [if let Some(Action::LoopElse { len }) = has_else { after + len + 1 } else { after }; 2]
            }
            Action::Return | Action::Raise { .. } => [code.len(); 2],
            _ => [at + 1; 2],
        };
        Successors(code.iter().enumerate().map(next).collect())
    }

    /// Whether some way from `start` may read `name` before it assigns to it.
    pub fn may_read(&self, (program, code): (&Program<'_>, &[Instruction<'_>]), start: usize, name: &str) -> bool {
        let reads = |instruction: &Instruction<'_>| match &instruction.action {
            Action::Load { name: own, .. } | Action::LoadLocal(own) => own == name,
            Action::Raise { message, other, .. } => message.contains(name) || other.as_deref() == Some(name),
            _ => false,
        };
        // A nested def reads it whenever that is called.
        let has_defs = code.iter().any(|own| matches!(own.action, Action::Define(_)));
        let others = program.routines.iter().filter(|own| has_defs && !std::ptr::eq(&own[..], code));
        // So may a generator, and a handler follows any statement.
        let is_tangled = code
            .iter()
            .any(|own| matches!(own.action, Action::Try { .. } | Action::Collect { is_generator: true, .. }));
        if others.flatten().chain(code.iter().filter(|_| is_tangled)).any(reads) {
            return true;
        }
        // A comprehension's names are its own, so the search goes on past what is assigned there.
        let (mut is_seen, mut pending) = (vec![false; code.len()], vec![(start, 0)]);
        while let Some((at, comprehensions)) = pending.pop() {
            let Some(instruction) = code.get(at).filter(|_| !std::mem::replace(&mut is_seen[at], true)) else {
                continue;
            };
            let comprehensions = match &instruction.action {
                _ if reads(instruction) => return true,
                Action::Store(own) if own == name && comprehensions == 0 => continue,
                Action::Collect { .. } => comprehensions + 1,
                Action::Collected { .. } => comprehensions - 1,
                _ => comprehensions,
            };
            pending.extend(self.0[at].map(|next| (next, comprehensions)));
        }
        false
    }
}
