//! What the test kit asks of a procedure.

use std::cell::Cell;

use super::{Compiled, Limits, Runner};
use crate::api::compile::Backend;
use crate::base::arguments::Input;
use crate::base::error::{Result, bail};
use crate::interp::{Allowed, Ledger};
use crate::ir::graph::Graph;
use crate::runtime::Datum;

/// What the rounds between two polls count for, in elements.
const ELEMENTS_OF_A_POLL: usize = 256;

impl Compiled {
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
