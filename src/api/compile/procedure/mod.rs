//! A compiled procedure, and how it is run.

mod call;
mod describe;
mod foresight;
mod inspect;
mod outputs;
mod run;
mod timed;

use std::cell::{Cell, RefCell};
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

pub use self::call::ProcedureCall;
pub(super) use self::outputs::Fit;
use self::outputs::Rooms;
use self::run::Run;
use super::compiler::built_in_symbol;
use super::{Backend, Compiler};
use crate::backend::{Listing, Target};
use crate::base::arguments::{Input, Output};
use crate::base::error::Result;
use crate::base::source::Source;
use crate::base::threads::{DefaultFloatMode, on_hosts_stack, with_room, with_room_if_any};
use crate::interp::{self, Ledger};
use crate::ir::graph::Graph;
use crate::ir::procedure::{Action, Composite, Place, Procedure, Step};
use crate::passes::loops::{Sharing, with_free_totals};
use crate::passes::small::with_small_forms;
use crate::runtime::{self, Crew, Datum, Engine, Frame, Host, Lease, Linker, MachineCode, Results, Spare, stopwatch};

pub(super) struct Compiled {
    pub composite: Arc<Composite>,
    /// What the machine code is made of, if that is not the procedure as it was written.
    tuned: OnceLock<Option<Procedure>>,
    /// For each [`Form`]. `None` where the interpreter runs the blocks.
    native: [OnceLock<Result<Option<MachineCode>>>; 3],
    /// For each form that a call is measured in.
    timed: [OnceLock<Result<Box<timed::Timed>>>; 3],
    runs: Vec<Run>,
    /// For each result, the run that gives it and its place among that one's outputs, if it comes straight from one.
    origins: Vec<Option<(usize, usize)>>,
    /// What compiles a run, when that is first reached.
    compiler: Compiler,
    source: Option<Arc<[Source]>>,
}

/// What a procedure's machine code is for.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// Inputs whose last axes have no gaps.
    Dense,
    Strided,
    /// A call in which every run is a step, and so can be watched.
    Watched,
}

/// What a caller has a say in while a call runs.
#[derive(Clone, Copy)]
pub(super) struct Limits<'a> {
    pub threads: Option<usize>,
    pub host: &'a dyn Host,
}

/// A host that is only polled.
pub(super) struct Poll<F>(pub F);

impl<F: Fn() -> Result<()>> Host for Poll<F> {
    fn poll(&self, _is_alone: bool) -> Result<()> {
        self.0()
    }
}

impl Limits<'_> {
    const NONE: Limits<'static> = Limits { threads: None, host: &Poll(|| Ok(())) };
}

/// A procedure's signature, and its named sizes in one call.
type Bound<'a> = (&'a Graph, &'a [i64]);

/// Is shown each run's inputs before it starts.
type Observer<'a> = dyn Fn(usize, &[Input<'_>]) -> Result<()> + 'a;

type Leases<'a> = SmallVec<[Option<(&'a Graph, Lease<'a>)>; 4]>;

/// One call.
struct Runner<'a> {
    compiled: &'a Compiled,
    /// That of the procedure which is running.
    code: Cell<Option<&'a MachineCode>>,
    limits: Limits<'a>,
    rooms: Option<&'a Rooms<'a>>,
    observe: Option<&'a Observer<'a>>,
    ledger: Option<&'a Ledger>,
    /// For each run that it has come to, so that no round of a loop takes a lock.
    leases: RefCell<Leases<'a>>,
}

impl Compiled {
    pub fn new(compiler: &Compiler, composite: Arc<Composite>, signature: &Graph) -> Result<Box<Self>> {
        let Composite { procedure, runs, .. } = &*composite;
        let mut steps = Vec::from_iter(procedure.taken_steps().into_iter().map(|step| &procedure.steps[step]));
        steps.sort_by_key(|step| if let Action::Run { kernel, .. } = step.action { Some(kernel) } else { None });
        let run = |step: &&Step| {
            let Action::Run { kernel, has_target, .. } = step.action else { return None };
            Some(Run::new(runs[kernel].clone(), has_target, &step.outputs))
        };
        let origin = |result: &Place| {
            steps.iter().find_map(|step| {
                let Action::Run { kernel, has_target, .. } = step.action else { return None };
                Some((kernel, usize::from(has_target) + step.outputs.iter().position(|output| output == result)?))
            })
        };
        let is_the_end = |step: &&&Step| {
            composite.is_typed && procedure.routines.len() == 1 && matches!(step.action, Action::Return { .. })
        };
        let compiled = Box::new(Compiled {
            tuned: OnceLock::new(),
            native: Default::default(),
            timed: Default::default(),
            runs: steps.iter().filter_map(run).collect(),
            origins: steps.iter().filter(is_the_end).flat_map(|step| &step.inputs).map(origin).collect(),
            compiler: compiler.lazy(),
            source: signature.source.clone(),
            composite: composite.clone(),
        });
        // Beside a straight graph, it is seldom needed.
        if !signature.is_straight() {
            compiled.native(Form::Dense)?;
        }
        Ok(compiled)
    }

    fn procedure(&self, form: Form) -> &Procedure {
        let Composite { procedure, runs, .. } = &*self.composite;
        let tune = || {
            let loosened = with_free_totals(procedure);
            with_small_forms(loosened.as_ref().unwrap_or(procedure), runs).or(loosened)
        };
        let is_tuned = form != Form::Watched && self.compiler.options().backend == Backend::Jit;
        is_tuned.then(|| self.tuned.get_or_init(tune).as_ref()).flatten().unwrap_or(procedure)
    }

    fn native(&self, form: Form) -> Result<Option<&MachineCode>> {
        let compile = || match self.compiler.options().backend {
            Backend::Jit if self.composite.procedure.needs_code() => self.machine_code(form, None).map(Some),
            _ => self.composite.procedure.verify().map(|()| None),
        };
        self.native[form as usize].get_or_init(compile).as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    fn machine_code(&self, form: Form, listing: Option<&mut Listing>) -> Result<MachineCode> {
        self.code_of(self.procedure(form), form, listing)
    }

    fn code_of(&self, procedure: &Procedure, form: Form, listing: Option<&mut Listing>) -> Result<MachineCode> {
        let runs = &self.composite.runs;
        let linker = Linker { target: Target::host(self.compiler.options().isa), find: built_in_symbol };
        MachineCode::new(
            procedure,
            (Sharing::Open(runs), procedure.dense_slots(runs, |_| form == Form::Dense)),
            linker,
            listing,
        )
    }

    fn runner<'a>(&'a self, limits: Limits<'a>) -> Runner<'a> {
        Runner {
            compiled: self,
            code: Cell::new(None),
            limits,
            rooms: None,
            observe: None,
            ledger: None,
            leases: RefCell::new(self.runs.iter().map(|_| None).collect()),
        }
    }
}

impl Runner<'_> {
    #[inline]
    fn threads(&self) -> Option<usize> {
        self.limits.threads.or(self.compiled.compiler.options().threads)
    }

    /// Calls the kernel of a straight run.
    #[inline]
    fn compute(&self, run: usize, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<()> {
        let lease = &mut self.leases.borrow_mut()[run];
        if lease.is_none() {
            let kernel = self.compiled.runs[run].kernel(&self.compiled.compiler)?;
            let Some((graph, executable)) = kernel.executable() else {
                return self
                    .limits
                    .threads
                    .map_or_else(|| kernel.clone(), |count| kernel.with_threads(count))
                    .call_into(inputs, outputs);
            };
            *lease = Some((graph, executable.lease()));
        }
        lease.as_mut().map_or(Ok(()), |(graph, lease)| lease.call(graph, inputs, outputs, self.threads()))
    }

    fn call(&self, inputs: &[Datum]) -> Result<Vec<Option<Datum>>> {
        let (Compiled { source, .. }, _mode) = (self.compiled, DefaultFloatMode::enter());
        let is_dense = inputs.iter().all(|input| !matches!(input, Datum::Array(array) if !array.has_dense_rows()));
        let form = if self.observe.is_some() {
            Form::Watched
        } else if is_dense {
            Form::Dense
        } else {
            Form::Strided
        };
        let (procedure, code) = if stopwatch::claim_for_procedure()
            && let Some((marked, code)) = with_room(|| self.compiled.timed(form))?
        {
            (marked, Some(code))
        } else {
            let code = with_room(|| self.compiled.native(form))?;
            (self.compiled.procedure(form), code)
        };
        self.code.set(code);
        Frame::call(procedure, self, inputs).map_err(|error| match source {
            Some(source) => with_room_if_any(|| error.clone().in_source(source)),
            None => error,
        })
    }
}

impl Engine for Runner<'_> {
    fn routine(&self, routine: usize, frame: &mut Frame<'_>) -> Result<()> {
        match self.code.get() {
            Some(native) => native.routine(routine, frame),
            None => interp::run_routine(routine, frame, self.ledger),
        }
    }

    fn run(
        &self,
        kernel: usize,
        inputs: &[Input<'_>],
        target: Option<runtime::Target<'_>>,
        made: (&mut Results, &mut Spare),
    ) -> Result<()> {
        self.observe.map_or(Ok(()), |observe| observe(kernel, inputs))?;
        self.compiled.runs[kernel].call((self, kernel), inputs, target, made)
    }

    fn crew(&self) -> (Option<usize>, &dyn Crew) {
        (if self.observe.is_some() { Some(1) } else { self.threads() }, self.compiled)
    }
}

impl Crew for Compiled {
    fn runs(&self) -> &[Graph] {
        &self.composite.runs
    }

    fn call(
        &self,
        (procedure, code): (&Procedure, &MachineCode),
        inputs: &[Datum],
        poll: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<Option<Datum>>> {
        let host = &Poll(poll);
        Frame::call(
            procedure,
            &Runner { code: Some(code).into(), ..self.runner(Limits { threads: Some(1), host }) },
            inputs,
        )
    }
}

impl Host for Runner<'_> {
    fn poll(&self, is_alone: bool) -> Result<()> {
        on_hosts_stack(|| self.limits.host.poll(is_alone))
    }

    fn argument(&self, place: usize) -> Result<Datum> {
        on_hosts_stack(|| self.limits.host.argument(place))
    }

    fn call(&self, name: &str, args: &[Datum], keywords: &[Arc<str>]) -> Result<Datum> {
        if name == timed::MARK {
            return Ok(timed::pass_mark(args));
        }
        on_hosts_stack(|| self.limits.host.call(name, args, keywords))
    }

    fn quick(&self, name: &str, args: &[Datum], keywords: &[Arc<str>]) -> Option<runtime::Quick> {
        if name == timed::MARK { None } else { self.limits.host.quick(name, args, keywords) }
    }
}
