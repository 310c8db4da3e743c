//! A kernel's complex arguments, as the pairs of reals that its graph takes.

use smallvec::SmallVec;

use super::Parameter;
use crate::base::arguments::{Found, Input, Output};
use crate::base::error::{Result, bail};
use crate::base::tensor::DType;
use crate::ir::graph::Graph;

/// A kernel's signature from before its complex values were split.
pub(super) struct ComplexSignature {
    pub params: Vec<Parameter>,
    pub output_dtypes: Vec<DType>,
    output_ranks: Vec<usize>,
}

impl ComplexSignature {
    pub fn of(graph: &Graph) -> Self {
        let outputs = graph.outputs.iter().map(|&output| &graph.nodes[output]);
        let (output_dtypes, output_ranks) = outputs.map(|node| (node.dtype, node.shape.len())).unzip();
        ComplexSignature { params: Parameter::all_of(graph), output_dtypes, output_ranks }
    }

    /// Any mistake in a real argument is left for the call to find.
    pub fn inputs<'a>(&self, inputs: &'a [Input<'_>], outputs: &[Output<'_>]) -> Result<SmallVec<[Input<'a>; 6]>> {
        let mut pairs = SmallVec::<[Input<'a>; 6]>::from_slice(inputs);
        for ((param, input), pair) in self.params.iter().zip(inputs).zip(&mut pairs) {
            let Found { dtype, shape, .. } = input.resolve(outputs)?;
            if (dtype.is_complex() || param.dtype().is_complex())
                && (dtype, shape.len()) != (param.dtype(), param.shape().len())
            {
                bail!(Argument, "parameter `{param}` got {dtype}{shape:?}");
            }
            *pair = input.as_parts();
        }
        Ok(pairs)
    }

    pub fn outputs<'a>(&self, outputs: &'a mut [Output<'_>]) -> Result<SmallVec<[Output<'a>; 4]>> {
        for (at, (output, (&dtype, &rank))) in
            outputs.iter().zip(self.output_dtypes.iter().zip(&self.output_ranks)).enumerate()
        {
            let (found, shape) = (output.raw().dtype, output.raw().layout.shape());
            if (found.is_complex() || dtype.is_complex()) && (found, shape.len()) != (dtype, rank) {
                bail!(Argument, "output {at} must be {dtype} of rank {rank}, but got {found}{shape:?}");
            }
        }
        Ok(outputs.iter_mut().map(Output::as_parts).collect())
    }

    pub fn shapes(&self, mut shapes: Vec<Vec<usize>>) -> Vec<Vec<usize>> {
        shapes.iter_mut().zip(&self.output_ranks).for_each(|(shape, &rank)| shape.truncate(rank));
        shapes
    }
}
