//! What the compiler did, for people. It speaks of the user's lines, names and ops, and runs nothing.

mod explainer;
mod groups;
mod known;
mod picture;
mod stages;

use std::fmt::{self, Write};
use std::sync::Arc;

pub(super) use self::explainer::{Explainer, Operand, Setting};
pub(super) use self::known::{Known, sizes_for};
pub use self::stages::Stage;
use crate::base::error::Span;
use crate::base::source::Source;
use crate::ir::graph::OpPatternKind;

/// How a kernel's ops were fused, and how its loops run.
#[derive(Clone, Debug, Default)]
pub struct Explanation {
    groups: Vec<Group>,
    cuts: Vec<Cut>,
    /// All that the kernel does, in order, each with the number of sections around it.
    outline: Vec<(usize, Item)>,
    sources: Arc<[Source]>,
}

/// Ops that run together, in one pass over memory.
#[derive(Clone, Debug)]
pub struct Group {
    kind: OpPatternKind,
    /// Whether some op of it spreads a tensor over a larger shape.
    broadcasts: bool,
    ops: Vec<String>,
    lines: Vec<usize>,
    passes: usize,
    /// Each comes after those that it reads.
    values: Vec<Value>,
    /// The innermost one around it, as a place in the outline.
    section: Option<usize>,
    /// The address of its graph, and its place among the groups of that.
    pub(super) home: (usize, usize),
}

/// A value that one group stores for another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cut {
    from: usize,
    to: usize,
    /// Its place among those of the first group.
    value: usize,
    reason: String,
}

/// A group, and a place among its values.
pub(super) type ValueId = (usize, usize);

/// An input, an output, or what one use of an op computes in one group.
#[derive(Clone, Debug)]
struct Value {
    role: Role,
    name: Option<String>,
    /// There are several for a sweep, which has its producers in it.
    ops: Vec<String>,
    spans: Vec<Span>,
    dtype_and_shape: String,
    inputs: Vec<ValueId>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    Input,
    Op(OpPatternKind),
    Output,
    /// An array that is assigned to.
    Target,
}

#[derive(Clone, Debug)]
enum Item {
    Group(usize),
    /// A loop, or a function that calls itself. The deeper items that follow are inside it.
    Section {
        title: String,
        span: Option<Span>,
        remarks: Vec<String>,
    },
    Note(String),
}

impl Group {
    /// The highest kind of its ops.
    pub fn kind(&self) -> OpPatternKind {
        self.kind
    }

    /// Whether a test may call it `kind`. `x * x` has a Broadcast op, and is ElementWise all the same.
    pub(crate) fn is(&self, kind: OpPatternKind) -> bool {
        self.kind == kind
            || (self.kind, kind, self.broadcasts) == (OpPatternKind::Broadcast, OpPatternKind::ElementWise, false)
    }

    /// The names of its ops, in order, as the kernel has called them. Where a later group finishes an op, this one has
    /// the step that it comes to, as in `var.sum`.
    pub fn ops(&self) -> &[String] {
        &self.ops
    }

    /// The numbers of the lines that its ops are written in, in rising order.
    pub fn lines(&self) -> &[usize] {
        &self.lines
    }
}

/// As in `lines 2-4, 7`.
pub(super) fn show_lines(lines: &[usize]) -> Option<String> {
    let ranges = lines.chunk_by(|line, next| line + 1 == *next).map(|range| match range {
        [first, .., last] => format!("{first}-{last}"),
        _ => range[0].to_string(),
    });
    let noun = if lines.len() == 1 { "line" } else { "lines" };
    (!lines.is_empty()).then(|| format!("{noun} {}", Vec::from_iter(ranges).join(", ")))
}

impl Cut {
    /// The group that stores the value.
    pub fn from(&self) -> usize {
        self.from
    }

    /// The group that reads it.
    pub fn to(&self) -> usize {
        self.to
    }

    /// Why the two are not one, in words.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl Value {
    /// What a sentence calls it.
    fn subject(&self) -> String {
        match (&self.name, self.ops.last()) {
            (Some(name), Some(op)) => format!("`{name}`, from `{op}`,"),
            (Some(word), None) | (None, Some(word)) => format!("`{word}`"),
            (None, None) => "an array that is assigned to".into(),
        }
    }
}

impl Explanation {
    /// The groups, in the order in which they run.
    pub fn groups(&self) -> &[Group] {
        &self.groups
    }

    /// The edges between them.
    pub fn cuts(&self) -> &[Cut] {
        &self.cuts
    }

    fn heading(&self, id: usize) -> String {
        format!("group {id} ({}): {}", self.groups[id].kind, self.groups[id].ops.join(", "))
    }

    fn dot(&self) -> String {
        let mut text = String::from("digraph groups {\n  node [shape=box];\n");
        for (id, group) in self.groups.iter().enumerate() {
            let label = group
                .ops
                .chunks(4)
                .fold(format!("{id}: {}", group.kind), |label, line| label + "\n" + &line.join(", "));
            let _ = writeln!(text, "  g{id} [label={label:?}];");
        }
        for cut in &self.cuts {
            let _ = writeln!(text, "  g{} -> g{} [label={:?}];", cut.from, cut.to, cut.reason);
        }
        text + "}\n"
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (0..self.groups.len()).try_for_each(|id| writeln!(f, "{}", self.heading(id)))?;
        self.cuts.iter().try_for_each(|cut| writeln!(f, "cut {} -> {}: {}", cut.from, cut.to, cut.reason))?;
        for (depth, item) in &self.outline {
            let indent = "  ".repeat(*depth);
            match item {
                Item::Group(_) if *depth == 0 => {}
                Item::Group(id) => {
                    let place =
                        show_lines(&self.groups[*id].lines).map_or(String::new(), |place| format!(", for {place}"));
                    writeln!(f, "{indent}runs group {id}{place}")?;
                }
                Item::Section { title, span, remarks } => {
                    let text = span.and_then(|span| span.whole_line(&self.sources));
                    let text = text.map_or(String::new(), |text| format!(": {}", explainer::brief(text)));
                    writeln!(f, "{indent}{title}{text}")?;
                    remarks.iter().try_for_each(|remark| writeln!(f, "{indent}  {remark}"))?;
                }
                Item::Note(note) => writeln!(f, "{indent}{note}")?,
            }
        }
        Ok(())
    }
}
