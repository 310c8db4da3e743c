//! A procedure with the arguments of one call, for a host that takes its results as they come.

use std::cell::OnceCell;
use std::fmt;

use smallvec::SmallVec;

use super::{Compiled, Limits, Runner};
use crate::base::arguments::Input;
use crate::base::error::Result;
use crate::base::objects::Returned;
use crate::ir::graph::Graph;
use crate::runtime::{Array, Datum, Host, Sizes, bind_inputs};

/// A function that has control flow, writes to parts of arrays or finds sizes as it runs, with the arguments of one call.
pub struct ProcedureCall<'a> {
    pub(in crate::api::compile) compiled: &'a Compiled,
    pub(in crate::api::compile) inputs: SmallVec<[Datum; 4]>,
}

impl ProcedureCall<'_> {
    /// Runs it, and gives the results that [`Returned`](crate::host::Returned) counts. `threads` overrides the option.
    pub fn run(&self, threads: Option<usize>, host: &dyn Host) -> Result<Vec<Option<Datum>>> {
        self.compiled.runner(Limits { threads, host }).call(&self.inputs)
    }

    /// Runs it on copies, and gives what `note` makes of each run that computes something, and of the first inputs
    /// that it has taken. Those that an error keeps it from reaching are left out.
    pub(crate) fn rehearse<T>(&self, note: fn(&Graph, &[Input<'_>]) -> Result<T>) -> Result<Vec<T>> {
        let copy = |input: &Datum| match input {
            Datum::Array(array) => array.view().to_tensor().map(Array::new).map(Datum::Array),
            number => Ok(number.clone()),
        };
        let (compiled, inputs) = (self.compiled, self.inputs.iter().map(copy).collect::<Result<Vec<_>>>()?);
        let notes = Vec::from_iter(compiled.runs.iter().map(|_| OnceCell::new()));
        let observe = |run: usize, inputs: &[Input<'_>]| {
            let graph = &compiled.runs[run].graph;
            if !graph.outputs.is_empty() && bind_inputs(graph, inputs, &[], &mut Sizes::new()).is_ok() {
                notes[run].get_or_init(|| note(graph, inputs));
            }
            Ok(())
        };
        let _ = Runner { observe: Some(&observe), ..compiled.runner(Limits::NONE) }.call(&inputs);
        notes.into_iter().filter_map(OnceCell::into_inner).collect()
    }
}

impl fmt::Debug for ProcedureCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProcedureCall").field("inputs", &self.inputs).finish_non_exhaustive()
    }
}

impl Returned {
    /// What it stands for in a call that has given these results. That is no [`Returned::Choice`].
    pub fn chosen(&self, results: &[Option<Datum>]) -> &Returned {
        let Returned::Choice(place, options) = self else { return self };
        let Some((tag, _)) = results.get(*place).and_then(|tag| tag.as_ref()?.as_number()) else {
            return &Returned::None;
        };
        options.get(tag.to_i128() as usize).map_or(&Returned::None, |option| option.chosen(results))
    }

    /// The places of the results that it is made of, in order.
    pub(crate) fn outputs(&self, results: &[Option<Datum>]) -> Vec<usize> {
        match self.chosen(results) {
            Returned::Tuple(items) | Returned::List(items) => {
                items.iter().flat_map(|item| item.outputs(results)).collect()
            }
            Returned::Output(place)
            | Returned::Number(place)
            | Returned::Numbers(place, ..)
            | Returned::Series(place, _) => vec![*place],
            _ => Vec::new(),
        }
    }
}
