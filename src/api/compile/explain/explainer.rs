//! Goes through a kernel and those that it calls, and writes down what each does.

use std::borrow::Cow;

use super::{Cut, Explanation, Item, Known, Role, Stage, Value, ValueId, picture};
use crate::api::compile::{Kernel, Parameter};
use crate::base::arguments::Input;
use crate::base::error::{Result, Span, shorten};
use crate::ir::graph::Origin;

pub(in crate::api::compile) struct Explainer {
    pub(super) explanation: Explanation,
    /// The stage whose text it is to collect in `listing` as well.
    pub stage: Option<Stage>,
    pub listing: String,
    /// Whether it has been given the inputs of a call.
    pub has_call: bool,
    pub(super) threads: Option<usize>,
    /// The sections that it is in, as places in the outline.
    pub(super) open: Vec<usize>,
}

/// What surrounds one kernel.
#[derive(Default)]
pub(in crate::api::compile) struct Setting {
    pub inputs: Vec<Operand>,
    /// It may have fewer than the kernel has.
    pub outputs: Vec<Operand>,
    /// The op whose body it is part of.
    pub op: Option<String>,
    /// If it is a run of a procedure, its place there.
    pub run: Option<usize>,
    /// Whether the call is known not to reach it.
    pub is_skipped: bool,
}

#[derive(Clone, Default)]
pub(in crate::api::compile) struct Operand {
    /// The user's, if they have given it one.
    pub name: Option<String>,
    pub known: Option<Known>,
    /// The values of earlier runs that it may hold.
    pub producers: Vec<ValueId>,
}

/// A piece of the user's text, fit to stand in a line.
pub(super) fn brief(text: &str) -> Cow<'_, str> {
    shorten(text.trim().trim_end_matches(':'), 70, 10)
}

impl Explainer {
    /// Goes through `kernel`, for a call on `inputs` or else for any.
    pub fn of(kernel: &Kernel, stage: Option<Stage>, inputs: Option<&[Input<'_>]>) -> Result<Self> {
        let graph = kernel.written();
        let explanation = Explanation { sources: graph.source.clone().unwrap_or_default(), ..Explanation::default() };
        let (listing, has_call, threads) = (String::new(), inputs.is_some(), kernel.thread_limit());
        let mut explainer = Explainer { explanation, stage, listing, has_call, threads, open: Vec::new() };
        let operand = |(at, param): (usize, &Parameter)| {
            let known = inputs.and_then(|inputs| inputs.get(at)).map(Known::of).transpose()?;
            Ok(Operand { name: Some(param.name().into()), known, producers: Vec::new() })
        };
        let inputs = kernel.params().iter().enumerate().map(operand).collect::<Result<_>>()?;
        let outputs = kernel.describe(&mut explainer, &Setting { inputs, ..Setting::default() })?;
        for (output, producers) in outputs.iter().enumerate() {
            let (role, name) = match graph.updated.get(output) {
                Some(&param) => (Role::Target, graph.params[param].name.clone()),
                None if graph.outputs.len() < graph.updated.len() + 2 => (Role::Output, "result".into()),
                None => (Role::Output, format!("result {}", output - graph.updated.len())),
            };
            producers.iter().for_each(|&value| _ = explainer.add_end(value, role, Some(name.clone())));
        }
        if explainer.explanation.outline.is_empty() {
            explainer.note("it has no array statement to fuse".into());
        }
        explainer.explanation.cuts.sort();
        explainer.explanation.cuts.dedup();
        Ok(explainer)
    }

    pub fn into_explanation(self) -> Explanation {
        self.explanation
    }

    /// That of its stage.
    pub fn into_text(self, kernel: &Kernel) -> String {
        match self.stage {
            Some(Stage::Dot) => self.explanation.dot(),
            Some(Stage::Svg) => picture::draw(&self.explanation, kernel.name()),
            _ => self.listing,
        }
    }

    pub fn line(&self, span: Option<Span>) -> Option<usize> {
        span?.line_in(&self.explanation.sources)
    }

    /// What the user calls an operand of a run, such as `u[1:-1]`.
    pub fn name(&self, origin: &Origin) -> Option<String> {
        let name = origin.name.as_deref()?;
        let text = |span: Span| span.text(&self.explanation.sources);
        Some(match origin.span.map(text) {
            None => name.into(),
            Some(key) if key.starts_with('[') && key.ends_with(']') && !key.contains(['\n', '\r']) => {
                format!("{name}{}", brief(key))
            }
            Some(_) => format!("a view of {name}"),
        })
    }

    pub(super) fn add(&mut self, item: Item) {
        self.explanation.outline.push((self.open.len(), item));
    }

    pub fn note(&mut self, note: String) {
        self.add(Item::Note(note));
    }

    pub fn open_section(&mut self, title: String, span: Option<Span>, remarks: Vec<String>) {
        self.add(Item::Section { title, span, remarks });
        self.open.push(self.explanation.outline.len() - 1);
    }

    pub fn close_section(&mut self) {
        self.open.pop();
    }

    /// Shows that a value is written to an array, and gives what that then holds.
    pub fn add_target(&mut self, value: ValueId, name: Option<String>) -> ValueId {
        self.add_end(value, Role::Target, name)
    }

    fn add_end(&mut self, id @ (group, value): ValueId, role: Role, name: Option<String>) -> ValueId {
        let values = &mut self.explanation.groups[group].values;
        let dtype_and_shape = values[value].dtype_and_shape.clone();
        values.push(Value { role, name, ops: Vec::new(), spans: Vec::new(), dtype_and_shape, inputs: vec![id] });
        (group, values.len() - 1)
    }

    /// `reason` completes a sentence about the value, or about the `step` of it that is stored.
    pub(super) fn add_cut(&mut self, ((from, value), step): (ValueId, Option<String>), to: usize, reason: &str) {
        let subject =
            step.map_or_else(|| self.explanation.groups[from].values[value].subject(), |step| format!("`{step}`"));
        self.explanation.cuts.push(Cut { from, to, value, reason: format!("{subject} {reason}") });
    }

    /// Why a value of an earlier run is not fused with the one that it has come to.
    pub(super) fn reason_between_runs(&self, (from, _): ValueId) -> &'static str {
        match self.explanation.groups[from].section {
            section if section == self.open.last().copied() => {
                "is read after a loop, a branch, a call, an assignment to an array or a size that depends on values, \
                 and fusion stops at those"
            }
            Some(section) if !self.open.contains(&section) => "is computed in a loop, and read after that",
            _ => "is computed before the loop that reads it",
        }
    }
}
