//! Runs the kernels that find the sizes which depend on values.

use smallvec::SmallVec;

use super::Kernel;
use super::complex::ComplexSignature;
use crate::error::Result;
use crate::runtime::{Input, Output};
use crate::tensor::{Tensor, TensorView};

/// The kernel of each earlier [`Phase`](crate::graph::Phase), and how many of its outputs are counts.
pub(super) struct Phases(pub Vec<(Kernel, usize)>);

/// The further arguments that the phases have made for the last one.
#[derive(Default)]
pub(super) struct Findings(Vec<Finding>);

enum Finding {
    Length(usize),
    Value(Tensor),
}

impl Phases {
    pub fn run(
        &self,
        inputs: &[Input<'_>],
        outputs: &[Output<'_>],
        complex: Option<&ComplexSignature>,
        like: &Kernel,
    ) -> Result<Findings> {
        let views =
            inputs.iter().map(|input| input.view(outputs).map(Input::from)).collect::<Result<SmallVec<[_; 6]>>>()?;
        let parts = complex.map(|complex| complex.inputs(&views, &[])).transpose()?;
        let inputs = parts.as_deref().unwrap_or(&views);
        let mut findings = Findings::default();
        for (kernel, counts) in &self.0 {
            let kernel = kernel.run_like(like);
            let mut results = kernel.call(&findings.after(inputs)?)?.into_iter();
            for count in results.by_ref().take(*counts) {
                findings.0.push(Finding::Length(count.item::<i64>()?.max(0) as usize));
            }
            findings.0.extend(results.map(Finding::Value));
        }
        Ok(findings)
    }
}

impl Findings {
    /// `inputs`, and then these.
    pub fn after<'a>(&'a self, inputs: &[Input<'a>]) -> Result<SmallVec<[Input<'a>; 6]>> {
        let found = self.0.iter().map(|finding| match finding {
            Finding::Length(length) => TensorView::strided(&[0u8], 0, &[*length], &[0]).map(Input::from),
            Finding::Value(tensor) => Ok(tensor.into()),
        });
        inputs.iter().copied().map(Ok).chain(found).collect()
    }
}
