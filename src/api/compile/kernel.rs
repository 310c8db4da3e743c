//! A compiled kernel, and how it is called.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use super::complex::ComplexSignature;
use super::explain::{Explainer, Setting, ValueId};
use super::fused::Fused;
use super::procedure::{self, Fit, Limits};
use super::{Backend, Compiler, Explanation, Parameter, Stage};
use crate::base::arguments::{Input, Output};
use crate::base::error::{Result, bail, error, excerpt};
use crate::base::tensor::{DType, Tensor, scratch};
use crate::base::threads::{DefaultFloatMode, with_room, with_room_if_any};
use crate::interp::{self, Allowed, Ledger};
use crate::ir::graph::Graph;
use crate::runtime::{self, Datum, Executable, Sizes};

/// A compiled kernel, for all sizes and strides.
///
/// It can be called from many threads at once. Clones share the code, which is freed with the last of them.
///
/// Results do not depend on a thread's rounding or flush-to-zero mode, which is left as it was. If the system refuses
/// threads, the caller does all the work. Scratch memory comes from one pool, which keeps at most 64 MiB for the whole
/// process, and no piece over 16 MiB.
///
/// A thread's stack may be as small as 32 KiB. With under 384 KiB left, compiling and running move to a 2 MiB stack, which
/// the thread keeps until it ends. A poll is still called on the thread's own stack.
#[derive(Clone)]
pub struct Kernel {
    shared: Arc<Shared>,
    threads: Option<usize>,
    poll: Option<Arc<dyn Fn() -> Result<()> + Send + Sync>>,
    /// Present if it has complex values. All else here is then about their parts.
    complex: Option<Arc<ComplexSignature>>,
}

/// What its clones have in common.
struct Shared {
    /// The graph from before `simplify`. The interpreter runs this one, so that it can judge that stage too.
    written: Graph,
    /// Absent for a procedure.
    fused: Option<Fused>,
    /// Beside fused code, it serves only for arguments that overlap one which is assigned to.
    procedure: Option<Box<procedure::Compiled>>,
    backend: Backend,
    params: Vec<Parameter>,
    output_dtypes: Vec<DType>,
}

impl Kernel {
    pub(super) fn new(
        written: Graph,
        (fused, procedure): (Option<Fused>, Option<Box<procedure::Compiled>>),
        complex: Option<ComplexSignature>,
        (backend, threads): (Backend, Option<usize>),
    ) -> Self {
        let params = Parameter::all_of(&written);
        let output_dtypes = written.outputs.iter().map(|&output| written.nodes[output].dtype).collect();
        let shared = Arc::new(Shared { written, fused, procedure, backend, params, output_dtypes });
        Kernel { shared, threads, poll: None, complex: complex.map(Arc::new) }
    }

    /// What `compiler` makes of the same graph.
    pub(super) fn again_by(&self, compiler: &Compiler) -> Result<Kernel> {
        let Shared { written, fused, procedure, .. } = &*self.shared;
        let again = |old: &procedure::Compiled| procedure::Compiled::new(compiler, old.composite.clone(), written);
        let parts = with_room(|| {
            let _mode = DefaultFloatMode::enter();
            let fused = fused.as_ref().map(|_| compiler.fused(written.clone())).transpose()?;
            Ok((fused, procedure.as_deref().map(again).transpose()?))
        })?;
        let Kernel { shared, .. } = Kernel::new(written.clone(), parts, None, (compiler.options().backend, None));
        Ok(Kernel { shared, ..self.clone() })
    }

    pub(super) fn backend(&self) -> Backend {
        self.shared.backend
    }

    /// The same kernel, with each complex argument as a real one whose last axis is 2.
    pub(crate) fn on_parts(&self) -> Kernel {
        Kernel { complex: None, ..self.clone() }
    }

    /// The inputs as [`Kernel::on_parts`] takes them.
    fn parts_of<'a>(&self, inputs: &'a [Input<'_>]) -> Result<SmallVec<[Input<'a>; 6]>> {
        self.complex.as_ref().map_or_else(|| Ok(inputs.into()), |complex| complex.inputs(inputs, &[]))
    }

    /// The procedure that a call has to run, if any. Fails if its arguments overlap in a way that nothing can follow.
    #[inline]
    pub(super) fn procedure_for(
        &self,
        inputs: &[Input<'_>],
        outputs: &[Output<'_>],
    ) -> Result<Option<&procedure::Compiled>> {
        let Shared { written, fused, procedure, .. } = &*self.shared;
        if !written.updated.is_empty()
            && (fused.is_some() || written.body.is_none())
            && let Err(error) = runtime::check_updates(written, inputs, outputs)
        {
            return procedure.as_deref().filter(|_| written.body.is_some()).map(Some).ok_or(error);
        }
        Ok(procedure.as_deref().filter(|_| fused.is_none()))
    }

    pub(super) fn procedure(&self) -> Option<&procedure::Compiled> {
        self.shared.procedure.as_deref().filter(|_| self.shared.fused.is_none())
    }

    /// Gives `then` the threads and the poll of a call.
    pub(super) fn limited<T>(&self, then: impl FnOnce(Limits<'_>) -> T) -> T {
        then(Limits {
            threads: self.threads,
            host: &procedure::Poll(|| self.poll.as_ref().map_or(Ok(()), |poll| poll())),
        })
    }

    /// Whether only running it tells the shape of some output.
    pub(super) fn is_late(&self) -> bool {
        self.shared.fused.is_none() && (0..self.written().outputs.len()).any(|output| self.written().is_late(output))
    }

    /// The named sizes of a call, which is checked.
    fn sizes(&self, inputs: &[Input<'_>], outputs: &[Output<'_>]) -> Result<Sizes> {
        let mut sizes = Sizes::new();
        runtime::bind_inputs(self.written(), inputs, outputs, &mut sizes).map(|()| sizes)
    }

    pub(crate) fn written(&self) -> &Graph {
        &self.shared.written
    }

    /// The rank of an output as the caller sees it.
    pub(super) fn output_rank(&self, output: usize) -> usize {
        let is_complex = self.output_dtypes()[output].is_complex();
        self.written().nodes[self.written().outputs[output]].shape.len() - usize::from(is_complex)
    }

    /// The name of its `def`.
    pub fn name(&self) -> &str {
        &self.shared.written.name
    }

    /// As in `scale(x: f32[n], by: f32)`.
    pub(super) fn heading(&self) -> String {
        format!("{}({})", self.name(), Vec::from_iter(self.params().iter().map(Parameter::to_string)).join(", "))
    }

    /// What it takes, in order.
    pub fn params(&self) -> &[Parameter] {
        self.complex.as_ref().map_or(&self.shared.params, |complex| &complex.params)
    }

    /// The dtype of each output.
    pub fn output_dtypes(&self) -> &[DType] {
        self.complex.as_ref().map_or(&self.shared.output_dtypes, |complex| &complex.output_dtypes)
    }

    /// The shape of each output for these inputs, which are checked as in a call.
    ///
    /// Where a size depends on values, as that of `x[mask]` does, this runs the kernel on copies.
    /// [`Kernel::call_within`] saves that.
    pub fn output_shapes(&self, inputs: &[Input<'_>]) -> Result<Vec<Vec<usize>>> {
        with_room(|| {
            if let Some(complex) = &self.complex {
                return Ok(complex.shapes(self.on_parts().output_shapes(&complex.inputs(inputs, &[])?)?));
            }
            if self.is_late() {
                return Ok(self.call_on_copies(inputs)?.iter().map(|output| output.shape().to_vec()).collect());
            }
            runtime::output_shapes(self.written(), &self.sizes(inputs, &[])?)
                .map(|layout| Ok(layout?.shape().to_vec()))
                .collect()
        })
    }

    /// The same kernel, on at most `count` threads. Nothing is compiled, so this can be done for one call.
    #[must_use]
    pub fn with_threads(&self, count: usize) -> Kernel {
        Kernel { threads: Some(count.max(1)), ..self.clone() }
    }

    /// The same kernel, which calls `poll` every few milliseconds at least while it loops, though not during one array
    /// statement. An error from that ends the call, and leaves the outputs with unspecified values. Nothing is compiled, so
    /// each call can have its own.
    ///
    /// ```
    /// use std::time::{Duration, Instant};
    /// use cinn_jit::{Error, ErrorKind, inputs};
    ///
    /// let kernel = cinn_jit::compile("def spin(x: f64):\n  while x > 0: x = sqrt(x)\n  return x")?;
    /// let deadline = Instant::now() + Duration::from_millis(1);
    /// let poll = move || if Instant::now() < deadline { Ok(()) } else { Err(Error::new(ErrorKind::Host, "too slow")) };
    /// assert_eq!(kernel.with_poll(poll).call(&inputs![2.0]).unwrap_err().message(), "too slow");
    /// # Ok::<(), cinn_jit::Error>(())
    /// ```
    #[must_use]
    pub fn with_poll(&self, poll: impl Fn() -> Result<()> + Send + Sync + 'static) -> Kernel {
        Kernel { poll: Some(Arc::new(poll)), ..self.clone() }
    }

    /// Runs the kernel into new tensors. One that assigns to a parameter needs [`Kernel::call_mut`].
    pub fn call(&self, inputs: &[Input<'_>]) -> Result<Vec<Tensor>> {
        if self.written().updated.is_empty() { self.call_on_copies(inputs) } else { self.call_mut(inputs, &mut []) }
    }

    /// Runs a kernel that assigns to some parameters, and gives its results in new tensors. The argument for each such
    /// parameter is an [`Input::output`], which stands for one of `arrays`.
    ///
    /// ```
    /// use cinn_jit::{Input, inputs, outputs};
    ///
    /// let store = cinn_jit::compile("def store(cache: f32[slots, 2], slot: i64, row: f32[2]): cache[slot] = row")?;
    /// let mut cache = cinn_jit::Tensor::zeros(cinn_jit::DType::F32, &[3, 2])?;
    /// store.call_mut(&inputs![Input::output(0), 1i64, &[5f32, 6.0]], &mut outputs![&mut cache])?;
    /// assert_eq!(cache.as_slice::<f32>()?, [0.0, 0.0, 5.0, 6.0, 0.0, 0.0]);
    /// # Ok::<(), cinn_jit::Error>(())
    /// ```
    pub fn call_mut(&self, inputs: &[Input<'_>], arrays: &mut [Output<'_>]) -> Result<Vec<Tensor>> {
        with_room(|| {
            // SAFETY: `arrays` is borrowed until this returns, and a call allows its inputs to overlap its outputs.
            let views = inputs.iter().map(|input| unsafe { input.detached(arrays) }).collect::<Result<Vec<_>>>()?;
            let mut updated = Vec::new();
            for (param, input) in self.params().iter().zip(inputs).filter(|(param, _)| param.is_updated()) {
                let Some(array) = input.as_output().and_then(|index| arrays.get(index)) else {
                    bail!(
                        Argument,
                        "`{}` is assigned to, but is read-only; pass it to `call_mut` as an `Input::output`",
                        param.name()
                    );
                };
                // SAFETY: as above, and `detached` has found it to be initialised.
                updated.push(unsafe { array.alias() });
            }
            self.call_updating(&views, updated)
        })
    }

    /// Runs it into `updated`, which are its first outputs, and into new tensors for the others.
    pub(super) fn call_updating(&self, inputs: &[Input<'_>], updated: Vec<Output<'_>>) -> Result<Vec<Tensor>> {
        if updated.is_empty() {
            return self.call_on_copies(inputs);
        }
        if let Some(procedure) = self.procedure() {
            let inputs = self.parts_of(inputs)?;
            self.sizes(&inputs, &[])?;
            let results = self.procedure_for(&inputs, &[]).and_then(|_| {
                self.limited(|limits| procedure.results(self.written(), &inputs, (&updated, None), limits))
            })?;
            return self.tensors(results, updated.len());
        }
        let types = self.output_shapes(inputs)?.into_iter().zip(self.output_dtypes()).skip(updated.len());
        let mut results = types.map(|(shape, &dtype)| Tensor::zeros(dtype, &shape)).collect::<Result<Vec<_>>>()?;
        let shorter = updated.iter().map(|output| {
            // SAFETY: `updated` is not used otherwise.
            unsafe { output.alias() }
        });
        self.call_into(inputs, &mut Vec::from_iter(shorter.chain(results.iter_mut().map(Output::from))))?;
        Ok(results)
    }

    /// A procedure's outputs from this one on.
    fn tensors(&self, results: Vec<Datum>, first: usize) -> Result<Vec<Tensor>> {
        let tensor = |(result, dtype): (Datum, &DType)| {
            let tensor = match result {
                _ if let Some((number, _)) = result.as_number() => number.into(),
                other => other.into_array()?.into_tensor()?,
            };
            Ok(if dtype.is_complex() { tensor } else { tensor.into_parts() })
        };
        results.into_iter().zip(self.output_dtypes()).skip(first).map(tensor).collect()
    }

    /// All the outputs of a procedure, with no argument changed, as it gives them.
    pub(super) fn run_procedure(&self, inputs: &[Input<'_>], limits: Limits<'_>) -> Result<Vec<Datum>> {
        let inputs = self.parts_of(inputs)?;
        let procedure = self.sizes(&inputs, &[]).and_then(|_| self.procedure_for(&inputs, &[]))?;
        procedure.ok_or_else(|| error!(Internal, "a graph is no procedure"))?.results(
            self.written(),
            &inputs,
            (&[], None),
            limits,
        )
    }

    /// Gives all its outputs in new tensors, and so changes no argument.
    pub(crate) fn call_on_copies(&self, inputs: &[Input<'_>]) -> Result<Vec<Tensor>> {
        with_room(|| {
            if let Some(complex) = &self.complex {
                let results = self
                    .on_parts()
                    .call_on_copies(&complex.inputs(inputs, &[])?)?
                    .into_iter()
                    .zip(&complex.output_dtypes);
                return results
                    .map(|(result, dtype)| if dtype.is_complex() { result.into_complex() } else { Ok(result) })
                    .collect();
            }
            let (graph, sizes) = (self.written(), self.sizes(inputs, &[])?);
            if self.procedure_for(inputs, &[])?.is_some() {
                return self.tensors(self.limited(|limits| self.run_procedure(inputs, limits))?, 0);
            } else if self.shared.backend == Backend::Interp {
                return self.interpret(&sizes, inputs, &[]);
            }
            let shapes = runtime::output_shapes(graph, &sizes).zip(self.output_dtypes());
            let mut tensors = Vec::with_capacity(graph.outputs.len());
            for (layout, &dtype) in shapes {
                // SAFETY: a call that succeeds writes every element, and after one that fails the tensors are only dropped.
                tensors.push(unsafe { Tensor::uninit(dtype, layout?.shape()) }?);
            }
            match &mut tensors[..] {
                [only] => self.call_into(inputs, &mut [Output::unwritten(only)])?,
                several => self.call_into(inputs, &mut Vec::from_iter(several.iter_mut().map(Output::unwritten)))?,
            }
            Ok(tensors)
        })
    }

    /// Runs the kernel into the caller's memory. The result is as if all inputs were read before any output is written.
    ///
    /// If the kernel assigns to parameters, those are its first outputs. With [`Input::output`] they are updated in place.
    ///
    /// A call with wrong arguments writes nothing. After a bad index or a failed host kernel, the outputs hold
    /// unspecified values.
    pub fn call_into(&self, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<()> {
        with_room(|| {
            if let Some(complex) = &self.complex {
                return self.on_parts().call_into(&complex.inputs(inputs, outputs)?, &mut complex.outputs(outputs)?);
            }
            match (self.procedure_for(inputs, outputs)?, &self.shared.fused) {
                (Some(procedure), _) => {
                    return self.procedure_into(procedure, inputs, (outputs, Fit::Exactly)).map(drop);
                }
                (_, Some(Fused { graph, executable: Some(executable), .. })) => {
                    executable.call(graph, inputs, outputs, self.threads)?
                }
                _ => self.interpret_into(inputs, outputs)?,
            }
            // SAFETY: a call that succeeds writes every element.
            outputs.iter_mut().for_each(|output| unsafe { output.finish() });
            Ok(())
        })
    }

    #[inline(never)]
    fn procedure_into(
        &self,
        procedure: &procedure::Compiled,
        inputs: &[Input<'_>],
        (outputs, fit): (&mut [Output<'_>], Fit),
    ) -> Result<Vec<Vec<usize>>> {
        // SAFETY: `outputs` is borrowed until this returns, and a call allows its inputs to overlap its outputs.
        let inputs = inputs.iter().map(|input| unsafe { input.detached(outputs) }).collect::<Result<Vec<_>>>()?;
        let sizes = self.sizes(&inputs, &[])?;
        self.limited(|limits| procedure.call_into((self.written(), &sizes), &inputs, (outputs, fit), limits))
    }

    /// Its code, where a call needs nothing around that.
    pub(super) fn executable(&self) -> Option<(&Graph, &Executable)> {
        let Fused { graph, executable, .. } = self.shared.fused.as_ref().filter(|_| self.complex.is_none())?;
        Some((graph, executable.as_ref()?))
    }

    /// Like [`Kernel::call_into`], for outputs that may be larger than the results, and gives the results' shapes.
    ///
    /// Each result is written at the start of its output, whose rest is left as it was. If one has too little room,
    /// nothing is written.
    ///
    /// ```
    /// use cinn_jit::{inputs, outputs};
    ///
    /// let kernel = cinn_jit::compile("def positive(x: i32[n]): return x[x > 0]")?;
    /// let mut room = [0; 4];
    /// assert_eq!(kernel.call_within(&inputs![&[3, -1, 4, -1]], &mut outputs![&mut room])?, [[2]]);
    /// assert_eq!(room, [3, 4, 0, 0]);
    /// # Ok::<(), cinn_jit::Error>(())
    /// ```
    pub fn call_within(&self, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<Vec<Vec<usize>>> {
        with_room(|| {
            if let Some(complex) = self.complex.as_ref().filter(|_| self.is_late()) {
                let shapes =
                    self.on_parts().call_within(&complex.inputs(inputs, outputs)?, &mut complex.outputs(outputs)?)?;
                return Ok(complex.shapes(shapes));
            } else if self.is_late()
                && let Some(procedure) = self.procedure_for(inputs, outputs)?
            {
                return self.procedure_into(procedure, inputs, (outputs, Fit::Within));
            }
            // SAFETY: `outputs` is borrowed until this returns, and a call allows its inputs to overlap its outputs.
            let inputs = inputs.iter().map(|input| unsafe { input.detached(outputs) }).collect::<Result<Vec<_>>>()?;
            let shapes = self.output_shapes(&inputs)?;
            let fronts =
                outputs.iter_mut().enumerate().map(|(at, output)| output.front(at, shapes.get(at).map(Vec::as_slice)));
            self.call_into(&inputs, &mut fronts.collect::<Result<Vec<_>>>()?).map(|()| shapes)
        })
    }

    fn interpret(&self, sizes: &[i64], inputs: &[Input<'_>], outputs: &[Output<'_>]) -> Result<Vec<Tensor>> {
        let views = inputs.iter().map(|input| input.view(outputs)).collect::<Result<Vec<_>>>()?;
        let _mode = DefaultFloatMode::enter();
        interp::run(self.written(), sizes, &views)
    }

    fn interpret_into(&self, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<()> {
        let (graph, sizes) = (self.written(), self.sizes(inputs, outputs)?);
        runtime::check_outputs(graph, outputs, &sizes)?;
        runtime::check_disjoint(outputs, 0, &mut vec![])?;
        for (result, output) in self.interpret(&sizes, inputs, outputs)?.into_iter().zip(outputs) {
            // SAFETY: the output was checked to have the result's dtype and shape, and the result is new memory.
            unsafe { output.raw().copy_from(result.raw()) };
            scratch::give(result);
        }
        Ok(())
    }

    /// The values that the language allows for each element of each output, in row-major order.
    ///
    /// The interpreter finds them, by carrying every op's error bound through the kernel. It is slow, and meant for tests.
    /// A complex element counts as its two parts.
    pub fn allowed(&self, inputs: &[Input<'_>]) -> Result<Vec<Vec<Allowed>>> {
        with_room(|| self.bounded(inputs, &Ledger::default(), true))
    }

    /// The same, where inputs that are not the caller's own have the doubts that `ledger` holds.
    pub(super) fn bounded(&self, inputs: &[Input<'_>], ledger: &Ledger, are_given: bool) -> Result<Vec<Vec<Allowed>>> {
        if let Some(complex) = &self.complex {
            return self.on_parts().bounded(&complex.inputs(inputs, &[])?, ledger, are_given);
        }
        let (sizes, _mode) = (self.sizes(inputs, &[])?, DefaultFloatMode::enter());
        if let Some(procedure) = self.procedure() {
            return self.limited(|limits| procedure.bounded(self.written(), inputs, ledger, limits));
        }
        ledger.of_graph(
            self.written(),
            &sizes,
            &inputs.iter().map(|input| input.view(&[])).collect::<Result<Vec<_>>>()?,
            are_given,
        )
    }

    /// The most elements that any of its values has for these inputs, which are checked as in a call. Generated code
    /// may never store such a value, but the interpreter does. In a loop those of all the rounds count, up to `most`.
    pub(crate) fn largest_value(&self, inputs: &[Input<'_>], most: usize) -> Result<usize> {
        if let Some(complex) = &self.complex {
            return self.on_parts().largest_value(&complex.inputs(inputs, &[])?, most);
        }
        let sizes = self.sizes(inputs, &[])?;
        match self.procedure() {
            Some(procedure) => procedure.largest_value(self.written(), inputs, most),
            None => interp::largest_value(self.written(), &sizes),
        }
    }

    /// What the compiler thinks may be a mistake, each with its line.
    pub fn warnings(&self) -> Vec<String> {
        let graph = &self.shared.written;
        let show = |(message, span): &(String, _)| match (&graph.source, span) {
            (Some(source), Some(span)) => excerpt(message, source, *span),
            _ => message.clone(),
        };
        with_room_if_any(|| graph.warnings.iter().map(show).collect())
    }

    /// The groups that the ops were fused into, and why each cut between them was made.
    pub fn explain(&self) -> Explanation {
        // Only the text of a stage, and inputs, can fail.
        with_room_if_any(|| Explainer::of(self, None, None).map(Explainer::into_explanation).unwrap_or_default())
    }

    /// One stage of the compile, as text for people. Its form may change between releases.
    ///
    /// The plan and the machine code are those for row-major arguments whose named sizes are all 192.
    pub fn emit(&self, stage: Stage) -> Result<String> {
        with_room(|| Ok(Explainer::of(self, Some(stage), None)?.into_text(self)))
    }

    /// Like [`Kernel::emit`], with the shapes, the plan and the machine code of a [`Kernel::call`] on these inputs. Nothing
    /// is run: a statement in a loop gets the sizes of the first round, and one whose sizes depend on elements says so.
    pub fn emit_for(&self, stage: Stage, inputs: &[Input<'_>]) -> Result<String> {
        with_room(|| {
            self.sizes(&self.parts_of(inputs)?, &[])?;
            Ok(Explainer::of(self, Some(stage), Some(inputs))?.into_text(self))
        })
    }

    /// Tells `explainer` what it does, and gives the values that each output may be.
    pub(super) fn describe(&self, explainer: &mut Explainer, setting: &Setting) -> Result<Vec<Vec<ValueId>>> {
        match (&self.shared.fused, &self.shared.procedure) {
            (Some(fused), _) => explainer.straight(fused, setting),
            (_, Some(procedure)) => procedure.describe(self.written(), explainer, setting),
            _ => Ok(Vec::new()),
        }
    }

    pub(super) fn thread_limit(&self) -> Option<usize> {
        self.threads
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({})", self.heading())
    }
}
