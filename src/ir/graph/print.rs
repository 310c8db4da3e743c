//! The graph as text.

use std::fmt;

use super::{Affine, Form, Graph, IndexMap, Monoid, Node, Requirement, Size};
use crate::base::tensor::DType;

impl Graph {
    /// A dtype and shape as an annotation gives them, such as `f32[rows, 3]`.
    pub fn show_type(&self, dtype: DType, shape: &[Size]) -> String {
        if shape.is_empty() { dtype.to_string() } else { format!("{dtype}{}", self.show_shape(shape)) }
    }

    pub fn show_shape(&self, shape: &[Size]) -> String {
        format!("[{}]", shape.iter().map(|size| size.show(&self.size_names)).collect::<Vec<_>>().join(", "))
    }

    /// What to call a node. An op such as `softmax` adds several itself, so those say which part they are.
    pub fn label(&self, node: &Node) -> String {
        let op = self.op(node);
        let part = match node.form {
            Form::Reduce { monoid: Monoid::Sum, .. } => "sum",
            Form::Reduce { monoid: Monoid::Product, .. } => "prod",
            Form::Reduce { monoid: Monoid::Max, .. } => "max",
            Form::Reduce { monoid: Monoid::Min, .. } => "min",
            Form::Iota => "arange",
            Form::Compress(_) => "compress",
            Form::Scatter { .. } => "scatter",
            Form::Reshape => "reshape",
            Form::Concat(_) => "concatenate",
            Form::View(_) if !op.is_view => "view",
            _ => &op.name,
        };
        if *part == *op.name { part.into() } else { format!("{}.{part}", op.name) }
    }

    fn show_requirement(&self, Requirement { left, right, equal, .. }: &Requirement) -> String {
        let (left, right) = (left.show(&self.size_names), right.show(&self.size_names));
        format!("require {left} {} {right}", if *equal { "==" } else { "<=" })
    }

    /// An index map, over the indices `i0`, `i1`, ...
    pub fn show_index(&self, map: &IndexMap) -> String {
        let show = |affine: &Affine| {
            let terms = affine.terms.iter().map(|(axis, step)| match step {
                Size::Const(1) => format!("i{axis}"),
                Size::Const(step) => format!("{step} * i{axis}"),
                _ => format!("({}) * i{axis}", step.show(&self.size_names)),
            });
            let offset =
                (affine.offset != Size::ZERO || affine.terms.is_empty()).then(|| affine.offset.show(&self.size_names));
            terms.chain(offset).collect::<Vec<_>>().join(" + ").replace("+ -", "- ")
        };
        format!("[{}]", map.0.iter().map(show).collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |nodes: &[usize]| nodes.iter().map(|id| format!("%{id}")).collect::<Vec<_>>().join(", ");
        writeln!(f, "{}:", self.name)?;
        for (id, node) in self.nodes.iter().enumerate() {
            let call = format!("{}({})", self.label(node), list(&node.inputs));
            let value = match &node.form {
                Form::Param(index) => self.params[*index].name.clone(),
                Form::Const(value) => value.to_string(),
                Form::Size(size) => size.show(&self.size_names),
                Form::Variable(index) => self.variables[*index].name.to_string(),
                Form::View(map) => format!("{call} at {}", self.show_index(map)),
                Form::Concat(axis)
                | Form::Gather { axis, .. }
                | Form::Scan { axis, .. }
                | Form::Scatter { axis, .. }
                | Form::Compress(axis) => format!("{call} along {axis}"),
                Form::Reduce { axes, .. } => format!("{call} over {:?}", Vec::from_iter(axes.iter())),
                Form::Dot(dot) => {
                    format!("{call} at {} and {}", self.show_index(&dot.maps[0]), self.show_index(&dot.maps[1]))
                }
                Form::HostResult(index) => format!("result {index} of {}", list(&node.inputs)),
                _ => call,
            };
            match node.form {
                // Only its results have types.
                Form::Host(_) | Form::Control(_) => writeln!(f, "  %{id} = {value}")?,
                _ => writeln!(f, "  %{id}: {} = {value}", self.show_type(node.dtype, &node.shape))?,
            }
        }
        self.requirements.iter().try_for_each(|requirement| writeln!(f, "  {}", self.show_requirement(requirement)))?;
        writeln!(f, "  return {}", list(&self.outputs))
    }
}
