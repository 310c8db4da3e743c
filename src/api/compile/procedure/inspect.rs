//! What people and the test kit ask of a procedure.

use crate::ir::procedure::Role;
use crate::passes::loops::{Obstacle, Sharing, Survey};
use std::cell::{Cell, OnceCell};
use std::fmt::Write;

use super::{Compiled, Form, Limits, Runner};
use crate::api::compile::{Backend, Explanation, Stage};
use crate::backend::Listing;
use crate::base::arguments::Input;
use crate::base::error::{Result, Span, bail};

use crate::interp::{Allowed, Ledger};
use crate::ir::graph::Graph;
use crate::runtime::Datum;

/// What the rounds between two polls count for, in elements.
const ELEMENTS_OF_A_POLL: usize = 256;

impl Compiled {
    /// The groups of all its runs, and then its text, unless that only takes them in order.
    pub fn explain(&self) -> Explanation {
        let (mut all, mut text) = (Explanation::empty(), self.composite.procedure.to_string());
        for (place, run) in self.runs.iter().enumerate() {
            let first = all.groups().len();
            let _ = match run.kernel(&self.compiler) {
                Ok(kernel) => {
                    all = all.then(kernel.explain());
                    writeln!(text, "run {place}: groups {:?}", Vec::from_iter(first..all.groups().len()))
                }
                Err(error) => writeln!(text, "run {place}: {error}"),
            };
        }
        text += &self.loops();
        if self.composite.procedure.only_runs() { all } else { all.then(Explanation::empty().with_steps(text)) }
    }

    /// Of each loop, whether it runs in vectors and on threads, or what prevents that.
    fn loops(&self) -> String {
        let (procedure, sharing, mut text) =
            (self.procedure(Form::Dense), Sharing::Open(&self.composite.runs), String::new());
        let line = |span: Option<Span>| span?.line_in(self.source.as_deref()?);
        for own in (0..procedure.routines.len()).flat_map(|routine| Survey::of(procedure, sharing, routine).loops) {
            if procedure.blocks[own.shape.head].role == Role::Elements {
                continue;
            }
            let top = line(procedure.blocks[own.shape.head].span);
            let _ = writeln!(text, "loop{}", top.map_or(String::new(), |top| format!(" at line {top}")));
            for (way, obstacle) in [("in vectors", own.vectors.err()), ("on threads", own.threads.err())] {
                let _ = match obstacle
                    .map(|Obstacle { reason, span }| (reason, line(span).filter(|&own| Some(own) != top)))
                {
                    None => writeln!(text, "  runs {way}, if it is long enough and its arrays do not overlap"),
                    Some((reason, None)) => writeln!(text, "  does not run {way}: {reason}"),
                    Some((reason, Some(line))) => writeln!(text, "  does not run {way}: {reason} (line {line})"),
                };
            }
        }
        text
    }

    pub(super) fn listing(&self) -> Result<Listing> {
        let mut listing = Listing::default();
        self.machine_code(Form::Dense, Some(&mut listing)).map(|_| listing)
    }

    /// Its own text or code, and then that of each run. Only without a loop is it run, to find what `inputs` give those.
    pub fn emit(&self, stage: Stage, signature: &Graph, inputs: Option<&[Input<'_>]>) -> Result<String> {
        let procedure = &self.composite.procedure;
        let mut text = match stage {
            Stage::Clif if procedure.needs_code() => self.listing()?.clif,
            Stage::Asm if procedure.needs_code() => self.listing()?.asm,
            Stage::Clif | Stage::Asm => String::new(),
            _ => procedure.to_string(),
        };
        let found = Vec::from_iter(self.runs.iter().map(|_| OnceCell::new()));
        if let Some(inputs) = inputs.filter(|_| !procedure.has_loops() && self.composite.is_typed) {
            let observe = |run: usize, inputs: &[Input<'_>]| {
                let listing = self.runs[run].kernel(&self.compiler)?.emit_for(stage, inputs)?;
                found[run].get_or_init(|| listing);
                Ok(())
            };
            Runner { observe: Some(&observe), ..self.runner(Limits::NONE) }.outputs(signature, inputs, &[])?;
        }
        for (place, (run, found)) in self.runs.iter().zip(found).enumerate() {
            let listing = found.into_inner().map_or_else(|| run.kernel(&self.compiler)?.emit(stage), Ok)?;
            let _ = write!(text, "\nrun {place}:\n{listing}");
        }
        Ok(text)
    }

    /// What is allowed for each element of each output. The interpreter runs it for that.
    pub fn bounded(
        &self,
        signature: &Graph,
        inputs: &[Input<'_>],
        ledger: &Ledger,
        limits: Limits<'_>,
    ) -> Result<Vec<Vec<Allowed>>> {
        let options = self.compiler.options().clone().backend(Backend::Interp);
        let own = Compiled::new(&self.compiler.clone().with_options(options), self.composite.clone(), signature)?;
        let observe = |run: usize, inputs: &[Input<'_>]| {
            own.runs[run].kernel(&own.compiler)?.bounded(inputs, ledger, false).map(drop)
        };
        let runner = Runner { observe: Some(&observe), ledger: Some(ledger), ..own.runner(limits) };
        let allowed = |result: Datum| ledger.of_result(result.into_array()?.view());
        runner.outputs(signature, inputs, &[])?.into_iter().map(allowed).collect()
    }

    /// The most elements that any run has as its largest values in all its rounds together. It stops after `most`.
    pub fn largest_value(&self, signature: &Graph, inputs: &[Input<'_>], most: usize) -> Result<usize> {
        let totals = vec![Cell::new(0usize); self.runs.len() + 1];
        let count = |at: usize, elements: usize| {
            totals[at].set(totals[at].get().saturating_add(elements.max(1)));
            if totals[at].get() > most {
                bail!(Limit, "it has more than {most} elements");
            }
            Ok(())
        };
        let observe = |run: usize, inputs: &[Input<'_>]| {
            count(run, self.runs[run].kernel(&self.compiler)?.largest_value(inputs, most)?)
        };
        let limits = Limits { threads: None, host: &super::Poll(|| count(self.runs.len(), ELEMENTS_OF_A_POLL)) };
        let outcome = Runner { observe: Some(&observe), ..self.runner(limits) }.outputs(signature, inputs, &[]);
        let largest = totals.iter().map(Cell::get).fold(0, usize::max);
        if largest > most { Ok(largest) } else { outcome.map(|_| largest) }
    }
}
