//! What a kernel takes.

use std::fmt;

use crate::base::arguments::Input;
use crate::base::error::Result;
use crate::base::tensor::DType;
use crate::front::builder::Dim;
use crate::ir::graph::{Graph, Size};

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

    /// One that takes just such an argument.
    pub(crate) fn like(name: &str, argument: &Input<'_>) -> Result<Parameter> {
        let view = argument.view(&[])?;
        let shape = view.shape().iter().map(|&size| Dim::Fixed(size)).collect();
        Ok(Parameter { name: name.into(), dtype: view.dtype(), shape, is_updated: false, is_size: false })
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
