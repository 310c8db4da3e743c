//! A compiled kernel, and how it is called.

use std::fmt;
use std::sync::Arc;

use super::{Explanation, Stage, explain};
use crate::builder::Dim;
use crate::error::{Result, excerpt};
use crate::fuse::Fusion;
use crate::graph::{Graph, Size};
use crate::interp::{self, Allowed};
use crate::runtime::{self, DefaultFloatMode, Executable, Input, Output, Sizes};
use crate::tensor::{DType, Tensor};

/// A compiled kernel, for all sizes and strides.
///
/// It can be called from many threads at once. Clones share the code, which is freed with the last of them.
#[derive(Clone)]
pub struct Kernel {
    shared: Arc<Compiled>,
    threads: Option<usize>,
}

struct Compiled {
    /// The graph from before `simplify`. The interpreter runs this one, so that it can judge that stage too.
    written: Graph,
    graph: Graph,
    fusion: Fusion,
    /// `None` for the interpreter.
    executable: Option<Executable>,
    pool: interp::Pool,
    params: Vec<Parameter>,
    output_dtypes: Vec<DType>,
}

/// One of a kernel's parameters. It prints as it is declared: `x: f32[rows, 3]`.
#[derive(Clone, Debug)]
pub struct Parameter {
    name: String,
    dtype: DType,
    shape: Vec<Dim>,
}

impl Parameter {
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
    pub(super) fn new(
        written: Graph,
        graph: Graph,
        fusion: Fusion,
        executable: Option<Executable>,
        threads: Option<usize>,
    ) -> Self {
        let dim = |size: &Size| {
            size.as_const().map_or_else(|| Dim::Named(size.show(&graph.size_names)), |size| Dim::Fixed(size as usize))
        };
        let params = graph
            .params
            .iter()
            .map(|param| Parameter {
                name: param.name.clone(),
                dtype: param.dtype,
                shape: param.shape.iter().map(dim).collect(),
            })
            .collect();
        let output_dtypes = graph.outputs.iter().map(|&output| graph.nodes[output].dtype).collect();
        Kernel {
            shared: Arc::new(Compiled {
                written,
                graph,
                fusion,
                executable,
                pool: interp::Pool::default(),
                params,
                output_dtypes,
            }),
            threads,
        }
    }

    /// The name of its `def`.
    pub fn name(&self) -> &str {
        &self.shared.graph.name
    }

    /// What it takes, in order.
    pub fn params(&self) -> &[Parameter] {
        &self.shared.params
    }

    /// The dtype of each output.
    pub fn output_dtypes(&self) -> &[DType] {
        &self.shared.output_dtypes
    }

    /// The shape of each output for these inputs, which are checked as in a call.
    pub fn output_shapes(&self, inputs: &[Input<'_>]) -> Result<Vec<Vec<usize>>> {
        let (graph, mut sizes) = (&self.shared.graph, Sizes::new());
        runtime::bind_inputs(graph, inputs, &[], &mut sizes)?;
        runtime::output_shapes(graph, &sizes).map(|layout| Ok(layout?.shape().to_vec())).collect()
    }

    /// The same kernel, on at most `count` threads. Nothing is compiled, so this can be done for one call.
    #[must_use]
    pub fn with_threads(&self, count: usize) -> Kernel {
        Kernel { shared: self.shared.clone(), threads: Some(count.max(1)) }
    }

    /// Runs the kernel into new tensors.
    pub fn call(&self, inputs: &[Input<'_>]) -> Result<Vec<Tensor>> {
        let (graph, mut sizes) = (&self.shared.graph, Sizes::new());
        runtime::bind_inputs(graph, inputs, &[], &mut sizes)?;
        if self.shared.executable.is_none() {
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
    }

    /// Runs the kernel into the caller's memory. The result is as if all inputs were read before any output is written.
    ///
    /// A call with wrong arguments writes nothing. After a bad index or a failed host kernel, the outputs hold
    /// unspecified values.
    pub fn call_into(&self, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<()> {
        match &self.shared.executable {
            Some(executable) => executable.call(&self.shared.graph, inputs, outputs, self.threads)?,
            None => self.interpret_into(inputs, outputs)?,
        }
        // SAFETY: a call that succeeds writes every element.
        outputs.iter_mut().for_each(|output| unsafe { output.finish() });
        Ok(())
    }

    fn interpret(&self, sizes: &[i64], inputs: &[Input<'_>], outputs: &[Output<'_>]) -> Result<Vec<Tensor>> {
        let views = inputs.iter().map(|input| input.view(outputs)).collect::<Result<Vec<_>>>()?;
        let _mode = DefaultFloatMode::enter();
        interp::run(&self.shared.written, sizes, &views, &self.shared.pool)
    }

    fn interpret_into(&self, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<()> {
        let (graph, mut sizes) = (&self.shared.graph, Sizes::new());
        runtime::bind_inputs(graph, inputs, outputs, &mut sizes)?;
        runtime::check_outputs(graph, outputs, &sizes)?;
        runtime::check_disjoint(outputs, &mut vec![])?;
        for (result, output) in self.interpret(&sizes, inputs, outputs)?.into_iter().zip(outputs) {
            // SAFETY: the output was checked to have the result's dtype and shape, and the result is new memory.
            unsafe { output.raw().copy_from(result.raw()) };
            self.shared.pool.give(result);
        }
        Ok(())
    }

    /// The values that the language allows for each element of each output, in row-major order.
    ///
    /// The interpreter finds them, by carrying every op's error bound through the kernel. It is slow, and meant for tests.
    pub fn allowed(&self, inputs: &[Input<'_>]) -> Result<Vec<Vec<Allowed>>> {
        let (graph, mut sizes) = (&self.shared.written, Sizes::new());
        runtime::bind_inputs(graph, inputs, &[], &mut sizes)?;
        let _mode = DefaultFloatMode::enter();
        interp::allowed(graph, &sizes, &inputs.iter().map(|input| input.view(&[])).collect::<Result<Vec<_>>>()?)
    }

    /// The most elements that any of its values has for these inputs, which are checked as in a call. Generated code
    /// may never store such a value, but the interpreter does.
    pub(crate) fn largest_value(&self, inputs: &[Input<'_>]) -> Result<usize> {
        let (graph, mut sizes) = (&self.shared.written, Sizes::new());
        runtime::bind_inputs(graph, inputs, &[], &mut sizes)?;
        interp::largest_value(graph, &sizes)
    }

    /// What the compiler thinks may be a mistake, each with its line.
    pub fn warnings(&self) -> Vec<String> {
        let graph = &self.shared.graph;
        let show = |(message, span): &(String, _)| match (&graph.source, span) {
            (Some(source), Some(span)) => excerpt(message, source, *span),
            _ => message.clone(),
        };
        graph.warnings.iter().map(show).collect()
    }

    /// The groups that the ops were fused into, and why each cut between them was made.
    pub fn explain(&self) -> Explanation {
        Explanation::new(&self.shared.graph, &self.shared.fusion)
    }

    /// One stage of the compile, as text for people. Its form may change between releases.
    ///
    /// The plan and the machine code are those for row-major arguments whose named sizes are all 192.
    pub fn emit(&self, stage: Stage) -> Result<String> {
        explain::emit(stage, &self.shared.graph, &self.shared.fusion, self.shared.executable.as_ref(), None)
    }

    /// Like [`Kernel::emit`], with the plan and the machine code of a [`Kernel::call`] on these inputs. Nothing is run.
    pub fn emit_for(&self, stage: Stage, inputs: &[Input<'_>]) -> Result<String> {
        explain::emit(stage, &self.shared.graph, &self.shared.fusion, self.shared.executable.as_ref(), Some(inputs))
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
