//! One run of array statements: its kernel, and the memory for what it gives.

use std::sync::OnceLock;

use smallvec::SmallVec;

use crate::compile::{Compiler, Kernel};
use crate::error::Result;
use crate::graph::{Form, Graph, Orders, retain};
use crate::runtime::{self, Array, Input, Output, Results, Sizes};
use crate::tensor::Tensor;

pub(super) struct Run {
    pub graph: Graph,
    orders: Orders,
    /// For each output, whether the kernel gives it. The others are zeros, which the allocator gives for nothing.
    is_computed: Vec<bool>,
    /// Whether it may fail after it has begun to write.
    may_fail: bool,
    kernel: OnceLock<Result<Kernel>>,
}

impl Run {
    pub fn new(graph: Graph, has_target: bool) -> Self {
        let is_zeros = |id: usize| {
            let node = &graph.nodes[id];
            matches!(node.form, Form::View(_))
                && matches!(graph.nodes[node.inputs[0]].form, Form::Const(value) if value.to_bytes() == [0; 16])
        };
        let is_computed =
            |(place, &id): (usize, &usize)| (has_target && place == 0) || !has_known_sizes(&graph) || !is_zeros(id);
        Run {
            orders: Orders::new(&graph),
            is_computed: graph.outputs.iter().enumerate().map(is_computed).collect(),
            may_fail: graph.may_fail(),
            kernel: OnceLock::new(),
            graph,
        }
    }

    fn kernel(&self, compiler: &Compiler) -> Result<&Kernel> {
        let compile = || {
            let mut graph = self.graph.clone();
            retain(&mut graph.outputs, &self.is_computed);
            crate::threads::with_room(|| compiler.pipeline(graph))
        };
        self.kernel.get_or_init(compile).as_ref().map_err(Clone::clone)
    }

    pub fn explain(&self, compiler: &Compiler) -> String {
        self.kernel(compiler).map_or_else(|error| format!("{error}\n"), |kernel| kernel.explain().to_string())
    }

    /// The first output goes to `target`, if there is one, and the others to `results`.
    pub fn call(
        &self,
        compiler: &Compiler,
        threads: Option<usize>,
        inputs: &[Input<'_>],
        target: Option<&Array>,
        results: &mut Results,
    ) -> Result<()> {
        target.map_or(Ok(()), Array::check_writable)?;
        let is_apart = |target: &&Array| !self.may_fail && !inputs.iter().any(|input| target.is_shifted_in(input));
        let direct = target.filter(is_apart).filter(|_| has_known_sizes(&self.graph));
        if has_known_sizes(&self.graph) {
            self.allocate(inputs, usize::from(direct.is_some()), results)?;
            let computed = direct.into_iter().chain(results.iter()).zip(&self.is_computed).filter(|output| *output.1);
            let mut outputs =
                computed.map(|output| output.0.output()).collect::<Result<SmallVec<[Output<'_>; 2]>>>()?;
            if !outputs.is_empty() {
                self.kernel(compiler)?.call_on_threads(inputs, &mut outputs, threads)?;
            }
        } else {
            let kernel = self.kernel(compiler)?;
            let tensors =
                threads.map_or_else(|| kernel.call(inputs), |count| kernel.with_threads(count).call(inputs))?;
            results.extend(tensors.into_iter().map(Array::new));
        }
        target.filter(|_| direct.is_none()).map_or(Ok(()), |target| target.assign(&results.remove(0)))
    }

    /// Checks the inputs if no kernel is to, and makes an array for each output from `first` on.
    fn allocate(&self, inputs: &[Input<'_>], first: usize, results: &mut Results) -> Result<()> {
        let (graph, mut sizes) = (&self.graph, Sizes::new());
        if graph.outputs.is_empty() || graph.outputs[first..].iter().any(|&id| !graph.nodes[id].shape.is_empty()) {
            runtime::bind_inputs(graph, inputs, &[], &mut sizes)?;
        }
        for (output, layout) in runtime::output_shapes(graph, &sizes).enumerate().skip(first) {
            let (layout, dtype) = (layout?, graph.nodes[graph.outputs[output]].dtype);
            let array = Array::new(match self.is_computed[output] {
                // SAFETY: a call that succeeds writes every element, and after one that fails the arrays are only dropped.
                true => unsafe { Tensor::uninit(dtype, layout.shape()) }?,
                false => Tensor::zeros(dtype, layout.shape())?,
            });
            let ordered =
                (layout.shape().len() > 1).then(|| runtime::ordered(&self.orders, output, layout.shape(), inputs));
            results.push(match ordered.filter(|ordered| *ordered != layout) {
                Some(ordered) => array.remapped(0, ordered.shape(), ordered.strides())?,
                None => array,
            });
        }
        Ok(())
    }
}

/// Whether the outputs' shapes can be told before it runs.
fn has_known_sizes(graph: &Graph) -> bool {
    graph.measured.is_empty() && graph.measures.is_empty()
}
