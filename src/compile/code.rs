//! What a graph is compiled to.

use super::{Explanation, Stage, explain};
use crate::error::{Result, error};
use crate::fuse::Fusion;
use crate::graph::Graph;
use crate::runtime::{Executable, Input, Sequencer};

/// A graph that only computes, after simplifying, with its groups and its code.
pub(super) struct Segment {
    pub graph: Box<Graph>,
    pub fusion: Fusion,
    /// `None` for the interpreter.
    pub executable: Option<Box<Executable>>,
}

pub(super) enum Code {
    Straight(Segment),
    /// For a graph with loops or updates.
    Steps(Sequencer, Vec<Segment>),
}

impl Segment {
    pub fn compiled(&self) -> Result<(&Graph, &Executable)> {
        Ok((&self.graph, self.executable.as_deref().ok_or_else(|| error!(Internal, "a segment has no code"))?))
    }

    fn emit(&self, stage: Stage, inputs: Option<&[Input<'_>]>) -> Result<String> {
        explain::emit(stage, &self.graph, &self.fusion, self.executable.as_deref(), inputs)
    }
}

impl Code {
    pub fn explain(&self, written: &Graph) -> Explanation {
        let own = |segment: &Segment| Explanation::new(&segment.graph, &segment.fusion);
        match self {
            Code::Straight(only) => own(only),
            Code::Steps(sequencer, segments) => {
                let mut groups = vec![0];
                let all = segments.iter().map(own).fold(Explanation::empty(), |all, next| {
                    groups.push(all.groups().len() + next.groups().len());
                    all.then(next)
                });
                let name = |segment: usize| match (groups[segment], groups[segment + 1].saturating_sub(1)) {
                    (first, last) if last > first => format!("groups {first} to {last}"),
                    (first, _) => format!("group {first}"),
                };
                all.with_steps(sequencer.sequence.show(written, &name))
            }
        }
    }

    /// A segment's plan and machine code depend on its iteration, so `inputs` play no part in them.
    pub fn emit(&self, stage: Stage, written: &Graph, inputs: Option<&[Input<'_>]>) -> Result<String> {
        match self {
            Code::Straight(only) => only.emit(stage, inputs),
            Code::Steps(..) if stage == Stage::Graph => Ok(written.to_string()),
            Code::Steps(sequencer, segments) => {
                let steps = sequencer.sequence.show(written, &|segment| format!("segment {segment}"));
                let emit =
                    |(at, segment): (usize, &Segment)| Ok(format!("\nsegment {at}:\n{}", segment.emit(stage, None)?));
                [Ok(steps)].into_iter().chain(segments.iter().enumerate().map(emit)).collect()
            }
        }
    }
}
