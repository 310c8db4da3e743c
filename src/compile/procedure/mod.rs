//! A compiled procedure, and how it is called.

mod run;

use std::cell::OnceCell;
use std::fmt::{self, Write};
use std::sync::Arc;

use smallvec::SmallVec;

use self::run::Run;
use super::compiler::built_in_symbol;
use super::{Backend, Compiler};
use crate::backend::{Listing, Target};
use crate::error::Result;
use crate::graph::Graph;
use crate::interp;
use crate::procedure::{Action, Place, Procedure, Step};
use crate::runtime::{self, Array, Datum, DefaultFloatMode, Engine, Frame, Input, Native, Results, Sizes, bind_inputs};
use crate::source::Source;
use crate::syntax::Composite;

pub(crate) struct Compiled {
    procedure: Procedure,
    /// `None` for the interpreter.
    native: Option<Native>,
    runs: Vec<Run>,
    /// What compiles a run, when that is first reached.
    compiler: Compiler,
    source: Option<Arc<[Source]>>,
    /// The parameters that it may assign to.
    pub written: Vec<usize>,
    /// Whether some sizes must agree, which a size of 1 need not.
    pub broadcasts: bool,
}

impl Compiled {
    pub fn new(
        compiler: &Compiler,
        Composite { procedure, runs, broadcasts }: Composite,
        signature: &Graph,
    ) -> Result<Self> {
        let native = match compiler.options().backend {
            Backend::Jit => {
                Some(Native::new(&procedure, &Target::host(compiler.options().isa), built_in_symbol, None)?)
            }
            Backend::Interp => procedure.verify().map(|()| None)?,
        };
        let results = |step: usize| {
            let Step { action: Action::Run { has_target, .. }, outputs, .. } = &procedure.steps[step] else {
                return None;
            };
            Some((*has_target, Vec::from_iter(outputs.iter().map(|place| matches!(place, Place::Scalar(_))))))
        };
        let targets = Vec::from_iter(procedure.taken_steps().into_iter().filter_map(results));
        Ok(Compiled {
            native,
            compiler: compiler.lazy(),
            source: signature.source.clone(),
            written: procedure.written_inputs(),
            broadcasts,
            runs: runs
                .into_iter()
                .zip(targets)
                .map(|(run, (has_target, gives_scalars))| Run::new(run, has_target, gives_scalars))
                .collect(),
            procedure,
        })
    }

    /// The procedure, and how each run is fused.
    pub fn explain(&self) -> String {
        let mut text = self.procedure.to_string();
        for (place, run) in self.runs.iter().enumerate() {
            let _ = write!(text, "run {place}\n{}", run.explain(&self.compiler));
        }
        text
    }

    pub fn listing(&self) -> Result<Listing> {
        let mut listing = Listing::default();
        Native::new(&self.procedure, &Target::host(self.compiler.options().isa), built_in_symbol, Some(&mut listing))?;
        Ok(listing)
    }
}

/// A function that branches, loops or assigns to its arguments, with the arguments of one call.
pub struct ProcedureCall<'a> {
    compiled: &'a Compiled,
    inputs: SmallVec<[Datum; 4]>,
}

impl<'a> ProcedureCall<'a> {
    pub(super) fn new(compiled: &'a Compiled, inputs: SmallVec<[Datum; 4]>) -> Self {
        ProcedureCall { compiled, inputs }
    }

    /// Runs it, and gives the results that [`Returned`](crate::host::Returned) counts. `threads` overrides the option.
    ///
    /// It calls `poll` every few milliseconds at least, but not during one array statement. An error from that ends it.
    pub fn run(&self, threads: Option<usize>, poll: &dyn Fn() -> Result<()>) -> Result<Vec<Option<Datum>>> {
        let (compiled, _mode) = (self.compiled, DefaultFloatMode::enter());
        let results =
            Frame::call(&compiled.procedure, &Runner { compiled, threads, poll, observe: None }, &self.inputs);
        results.map_err(|error| {
            crate::threads::with_room_if_any(|| error.clone().in_source(compiled.source.as_deref().unwrap_or_default()))
        })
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
        };
        let _mode = DefaultFloatMode::enter();
        let _ = Frame::call(
            &compiled.procedure,
            &Runner { compiled, threads: None, poll: &|| Ok(()), observe: Some(&observe) },
            &inputs,
        );
        notes.into_iter().filter_map(OnceCell::into_inner).collect()
    }

    /// Cranelift's IR of its control flow and scalars.
    pub fn cranelift_ir(&self) -> Result<String> {
        crate::threads::with_room(|| self.compiled.listing()).map(|listing| listing.clif)
    }
}

impl fmt::Debug for ProcedureCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProcedureCall").field("inputs", &self.inputs).finish_non_exhaustive()
    }
}

struct Runner<'a> {
    compiled: &'a Compiled,
    threads: Option<usize>,
    poll: &'a dyn Fn() -> Result<()>,
    observe: Option<&'a Observer<'a>>,
}

/// Is shown each run's inputs before it starts.
type Observer<'a> = dyn Fn(usize, &[Input<'_>]) + 'a;

impl Engine for Runner<'_> {
    fn routine(&self, routine: usize, frame: &mut Frame<'_>) -> Result<()> {
        match &self.compiled.native {
            Some(native) => native.routine(routine, frame),
            None => interp::run_routine(routine, frame),
        }
    }

    fn run(
        &self,
        kernel: usize,
        inputs: &[Input<'_>],
        target: Option<runtime::Target<'_>>,
        results: &mut Results,
    ) -> Result<()> {
        self.observe.into_iter().for_each(|observe| observe(kernel, inputs));
        self.compiled.runs[kernel].call(&self.compiled.compiler, self.threads, inputs, target, results)
    }

    fn poll(&self) -> Result<()> {
        crate::threads::on_hosts_stack(self.poll)
    }
}
