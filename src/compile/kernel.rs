//! A compiled kernel, and how it is called.

use std::fmt;
use std::sync::Arc;

use super::code::Code;
use super::complex::ComplexSignature;
use super::phases::{Findings, Phases};
use super::{Backend, Explanation, Stage};
use crate::builder::Dim;
use crate::error::{Result, bail, excerpt};
use crate::graph::{Graph, Poll, Size};
use crate::interp::{self, Allowed};
use crate::runtime::{self, DefaultFloatMode, Input, Output, Sizes};
use crate::tensor::{DType, Tensor, scratch};
use crate::threads::{with_room, with_room_if_any};

/// A compiled kernel, for all sizes and strides.
///
/// It can be called from many threads at once. Clones share the code, which is freed with the last of them.
#[derive(Clone)]
pub struct Kernel {
    shared: Arc<Compiled>,
    threads: Option<usize>,
    poll: Option<Poll>,
    /// What finds the sizes that depend on values. `shared` is then the last phase, and takes further parameters.
    phases: Option<Arc<Phases>>,
    /// Present if it has complex values. All else here is then about their parts.
    complex: Option<Arc<ComplexSignature>>,
}

struct Compiled {
    /// The graph from before `simplify`. The interpreter runs this one, so that it can judge that stage too.
    written: Graph,
    code: Code,
    backend: Backend,
    params: Vec<Parameter>,
    output_dtypes: Vec<DType>,
}

/// One of a kernel's parameters. It prints as it is declared: `x: f32[rows, 3]`.
#[derive(Clone, Debug)]
pub struct Parameter {
    name: String,
    dtype: DType,
    shape: Vec<Dim>,
    is_updated: bool,
    /// Whether its value is a size.
    pub(crate) is_size: bool,
}

impl Parameter {
    pub(super) fn all_of(graph: &Graph) -> Vec<Parameter> {
        let dim = |size: &Size| {
            size.as_const().map_or_else(|| Dim::Named(size.show(&graph.size_names)), |size| Dim::Fixed(size as usize))
        };
        graph
            .params
            .iter()
            .enumerate()
            .map(|(place, param)| Parameter {
                is_updated: graph.updated.contains(&place),
                is_size: graph.size_params.iter().any(|known| known.1 == place),
                name: param.name.clone(),
                dtype: param.dtype,
                shape: param.shape.iter().map(dim).collect(),
            })
            .collect()
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Its sizes; none for a scalar.
    pub fn shape(&self) -> &[Dim] {
        &self.shape
    }

    /// Whether the kernel assigns to it. The first outputs are what such parameters hold at the end, in order.
    pub fn is_updated(&self) -> bool {
        self.is_updated
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.dtype)?;
        if self.shape.is_empty() {
            return Ok(());
        }
        write!(f, "[{}]", self.shape.iter().map(Dim::to_string).collect::<Vec<_>>().join(", "))
    }
}

impl Kernel {
    pub(super) fn new(written: Graph, code: Code, backend: Backend, threads: Option<usize>) -> Self {
        let (graph, params) = (&written, Parameter::all_of(&written));
        let output_dtypes = graph.outputs.iter().map(|&output| graph.nodes[output].dtype).collect();
        Kernel {
            shared: Arc::new(Compiled { written, code, backend, params, output_dtypes }),
            threads,
            poll: None,
            phases: None,
            complex: None,
        }
    }

    pub(super) fn with_signature(self, signature: ComplexSignature) -> Self {
        Kernel { complex: Some(Arc::new(signature)), ..self }
    }

    /// The same kernel, with each complex argument as a real one whose last axis is 2.
    pub(crate) fn on_parts(&self) -> Kernel {
        Kernel { complex: None, ..self.clone() }
    }

    pub(super) fn after(self, phases: Phases) -> Self {
        Kernel { phases: (!phases.0.is_empty()).then(|| Arc::new(phases)), ..self }
    }

    /// If some sizes depend on values: the last phase, and what the others have found for it.
    #[inline]
    pub(super) fn settle(&self, inputs: &[Input<'_>], outputs: &[Output<'_>]) -> Result<Option<(Kernel, Findings)>> {
        let Some(phases) = &self.phases else { return Ok(None) };
        let findings = with_room(|| phases.run(inputs, outputs, self.complex.as_deref(), self))?;
        Ok(Some((Kernel { phases: None, ..self.clone() }, findings)))
    }

    /// The named sizes of a call, for a kernel without phases.
    pub(super) fn sizes(&self, inputs: &[Input<'_>]) -> Result<Sizes> {
        with_room(|| {
            if let Some(complex) = &self.complex {
                return self.on_parts().sizes(&complex.inputs(inputs, &[])?);
            }
            let mut sizes = Sizes::new();
            runtime::bind_inputs(&self.shared.written, inputs, &[], &mut sizes).map(|()| sizes)
        })
    }

    /// This, with the threads and the poll of `other`.
    pub(super) fn run_like(&self, other: &Kernel) -> Kernel {
        Kernel { threads: other.threads, poll: other.poll, ..self.clone() }
    }

    /// That of its last phase.
    pub(crate) fn written(&self) -> &Graph {
        &self.shared.written
    }

    /// The rank of an output as the caller sees it.
    pub(super) fn output_rank(&self, output: usize) -> usize {
        let is_complex = self.output_dtypes()[output].is_complex();
        self.written().nodes[self.written().outputs[output]].shape.len() - usize::from(is_complex)
    }

    fn earlier(&self) -> impl DoubleEndedIterator<Item = &Kernel> {
        self.phases.iter().flat_map(|phases| &phases.0).map(|(kernel, _)| kernel)
    }

    /// The name of its `def`.
    pub fn name(&self) -> &str {
        &self.shared.written.name
    }

    /// What it takes, in order.
    pub fn params(&self) -> &[Parameter] {
        self.complex.as_ref().map_or(&self.earlier().next().unwrap_or(self).shared.params, |complex| &complex.params)
    }

    /// The dtype of each output.
    pub fn output_dtypes(&self) -> &[DType] {
        self.complex.as_ref().map_or(&self.shared.output_dtypes, |complex| &complex.output_dtypes)
    }

    /// The shape of each output for these inputs, which are checked as in a call.
    ///
    /// Where a size depends on values, as that of `x[mask]` does, this reads them. [`Kernel::call_within`] saves that pass.
    pub fn output_shapes(&self, inputs: &[Input<'_>]) -> Result<Vec<Vec<usize>>> {
        with_room(|| {
            if let Some((last, findings)) = self.settle(inputs, &[])? {
                return last.output_shapes(&findings.after(inputs)?);
            }
            if let Some(complex) = &self.complex {
                return Ok(complex.shapes(self.on_parts().output_shapes(&complex.inputs(inputs, &[])?)?));
            }
            let (graph, mut sizes) = (&self.shared.written, Sizes::new());
            runtime::bind_inputs(graph, inputs, &[], &mut sizes)?;
            runtime::output_shapes(graph, &sizes).map(|layout| Ok(layout?.shape().to_vec())).collect()
        })
    }

    /// The same kernel, on at most `count` threads. Nothing is compiled, so this can be done for one call.
    #[must_use]
    pub fn with_threads(&self, count: usize) -> Kernel {
        Kernel { threads: Some(count.max(1)), ..self.clone() }
    }

    /// The same kernel, which calls `poll` between the iterations of its loops, about once for each 0.1 ms of work. An
    /// error from that ends the call, and leaves the outputs with unspecified values.
    #[must_use]
    pub fn with_poll(&self, poll: fn() -> Result<()>) -> Kernel {
        Kernel { poll: Some(poll), ..self.clone() }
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
            for (param, input) in self.params().iter().zip(inputs).filter(|(param, _)| param.is_updated) {
                let Some(array) = input.as_output().and_then(|index| arrays.get(index)) else {
                    bail!(
                        Argument,
                        "`{}` is assigned to, but is read-only; pass it to `call_mut` as an `Input::output`",
                        param.name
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
        let types = self.output_shapes(inputs)?.into_iter().zip(self.output_dtypes()).skip(updated.len());
        let mut results = types.map(|(shape, &dtype)| Tensor::zeros(dtype, &shape)).collect::<Result<Vec<_>>>()?;
        let shorter = updated.iter().map(|output| {
            // SAFETY: `updated` is not used otherwise.
            unsafe { output.alias() }
        });
        self.call_into(inputs, &mut Vec::from_iter(shorter.chain(results.iter_mut().map(Output::from))))?;
        Ok(results)
    }

    /// Gives all its outputs in new tensors, and so changes no argument.
    pub(crate) fn call_on_copies(&self, inputs: &[Input<'_>]) -> Result<Vec<Tensor>> {
        with_room(|| {
            if let Some((last, findings)) = self.settle(inputs, &[])? {
                return last.call_on_copies(&findings.after(inputs)?);
            }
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
            let (graph, mut sizes) = (&self.shared.written, Sizes::new());
            runtime::bind_inputs(graph, inputs, &[], &mut sizes)?;
            if self.shared.backend == Backend::Interp {
                runtime::check_updates(graph, inputs, &[])?;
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
            if let Some((last, findings)) = self.settle(inputs, outputs)? {
                return last.call_into(&findings.after(inputs)?, outputs);
            }
            if let Some(complex) = &self.complex {
                return self.on_parts().call_into(&complex.inputs(inputs, outputs)?, &mut complex.outputs(outputs)?);
            }
            let Compiled { written, code, backend, .. } = &*self.shared;
            if !written.updated.is_empty() {
                runtime::check_updates(written, inputs, outputs)?;
            }
            match code {
                Code::Straight(only) if let Some(executable) = &only.executable => {
                    executable.call(&only.graph, inputs, outputs, self.threads)?;
                }
                Code::Steps(sequencer, segments) if *backend == Backend::Jit => {
                    let segment = |segment: usize| segments[segment].compiled();
                    sequencer.call((written, &segment), inputs, outputs, (self.threads, self.poll))?;
                }
                _ => self.interpret_into(inputs, outputs)?,
            }
            // SAFETY: a call that succeeds writes every element.
            outputs.iter_mut().for_each(|output| unsafe { output.finish() });
            Ok(())
        })
    }

    /// The same for a run, whose outputs are views. `threads` overrides the option.
    pub(super) fn call_on_threads(
        &self,
        inputs: &[Input<'_>],
        outputs: &mut [Output<'_>],
        threads: Option<usize>,
    ) -> Result<()> {
        match (&self.shared.code, threads) {
            (Code::Straight(only), _)
                if let (Some(executable), None, None) = (&only.executable, &self.complex, &self.phases) =>
            {
                executable.call(&only.graph, inputs, outputs, threads.or(self.threads))
            }
            (_, Some(count)) => self.with_threads(count).call_into(inputs, outputs),
            (_, None) => self.call_into(inputs, outputs),
        }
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
            if let Some((last, findings)) = self.settle(inputs, outputs)? {
                return last.call_within(&findings.after(inputs)?, outputs);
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
        interp::run_polled(&self.shared.written, sizes, &views, &interp::Pool::default(), self.poll)
    }

    fn interpret_into(&self, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<()> {
        let (graph, mut sizes) = (&self.shared.written, Sizes::new());
        runtime::bind_inputs(graph, inputs, outputs, &mut sizes)?;
        runtime::check_outputs(graph, outputs, &sizes)?;
        runtime::check_disjoint(outputs, &mut vec![])?;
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
        with_room(|| {
            if let Some((last, findings)) = self.settle(inputs, &[])? {
                return last.allowed(&findings.after(inputs)?);
            }
            if let Some(complex) = &self.complex {
                return self.on_parts().allowed(&complex.inputs(inputs, &[])?);
            }
            let (graph, mut sizes) = (&self.shared.written, Sizes::new());
            runtime::bind_inputs(graph, inputs, &[], &mut sizes)?;
            let _mode = DefaultFloatMode::enter();
            interp::allowed(graph, &sizes, &inputs.iter().map(|input| input.view(&[])).collect::<Result<Vec<_>>>()?)
        })
    }

    /// The most elements that any of its values has for these inputs, which are checked as in a call. Generated code
    /// may never store such a value, but the interpreter does.
    pub(crate) fn largest_value(&self, inputs: &[Input<'_>]) -> Result<usize> {
        if let Some((last, findings)) = self.settle(inputs, &[])? {
            return last.largest_value(&findings.after(inputs)?);
        }
        let (graph, mut sizes) = (&self.shared.written, Sizes::new());
        runtime::bind_inputs(graph, inputs, &[], &mut sizes)?;
        interp::largest_value(graph, &sizes)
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
        let own = |phase: &Kernel| phase.shared.code.explain(phase.written());
        with_room_if_any(|| self.earlier().rfold(own(self), |later, phase| own(phase).then(later)))
    }

    /// One stage of the compile, as text for people. Its form may change between releases.
    ///
    /// The plan and the machine code are those for row-major arguments whose named sizes are all 192.
    pub fn emit(&self, stage: Stage) -> Result<String> {
        self.emit_phases(stage, None)
    }

    /// Like [`Kernel::emit`], with the plan and the machine code of a [`Kernel::call`] on these inputs. Nothing is run, but
    /// for what finds a size that depends on values.
    pub fn emit_for(&self, stage: Stage, inputs: &[Input<'_>]) -> Result<String> {
        with_room(|| {
            if let Some(complex) = &self.complex {
                return self.on_parts().emit_for(stage, &complex.inputs(inputs, &[])?);
            }
            let findings = self.settle(inputs, &[])?.map(|(_, findings)| findings).unwrap_or_default();
            self.emit_phases(stage, Some(&findings.after(inputs)?))
        })
    }

    fn emit_phases(&self, stage: Stage, inputs: Option<&[Input<'_>]>) -> Result<String> {
        if stage == Stage::Dot {
            return Ok(self.explain().dot());
        }
        let earlier = self.earlier().map(|phase| (phase, inputs.map(|inputs| &inputs[..phase.params().len()])));
        let emit = |(phase, inputs): (&Kernel, _)| phase.shared.code.emit(stage, phase.written(), inputs);
        with_room(|| earlier.chain([(self, inputs)]).map(emit).collect())
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Kernel({}({}))",
            self.name(),
            self.params().iter().map(Parameter::to_string).collect::<Vec<_>>().join(", ")
        )
    }
}
