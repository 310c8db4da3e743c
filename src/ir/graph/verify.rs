//! Checks that each node's dtype and shape follow from its inputs'.
//!
//! The later stages trust the types. The builder alone cannot vouch for them, since a built-in op's rule applies other
//! ops by name, and a user may have registered anything under those names.
//!
//! Sizes that are equal have one form by now, so they are compared as they stand. What takes arithmetic on the named
//! sizes, such as whether a view stays in range, is left to the plan of each call.

use smallvec::SmallVec;

use super::{Affine, Axes, Form, Graph, IndexMap, Monoid, Node, NodeId, Shape, Size};
use crate::base::error::{Error, Result, error};
use crate::base::tensor::{DType, MAX_AXES};

impl Graph {
    /// Fails at the first node that is not well typed.
    pub fn verify(&self) -> Result<()> {
        if let Some(id) = (0..self.nodes.len()).find(|&id| !self.is_well_typed(id)) {
            return Err(self.ill_typed(id));
        }
        let is_value = |&id: &NodeId| self.nodes.get(id).is_some_and(|node| !has_results(node));
        if self.outputs.iter().all(is_value) { Ok(()) } else { Err(error!(Internal, "an output is not a value")) }
    }

    fn is_well_typed(&self, id: NodeId) -> bool {
        let node = &self.nodes[id];
        let takes_host = matches!(node.form, Form::HostResult(_));
        let is_usable = |&input: &NodeId| input < id && has_results(&self.nodes[input]) == takes_host;
        if node.shape.len() > MAX_AXES || !node.inputs.iter().all(is_usable) {
            return false;
        }
        let inputs: SmallVec<[&Node; 3]> = node.inputs.iter().map(|&input| &self.nodes[input]).collect();
        let dtypes: SmallVec<[DType; 3]> = inputs.iter().map(|input| input.dtype).collect();
        let (dtype, shape) = (node.dtype, &node.shape[..]);
        let keeps_dtype = || dtypes.iter().all(|&input| input == dtype);
        let is_elementwise = || inputs.iter().all(|input| broadcasts(&input.shape, shape));
        match (&node.form, &inputs[..]) {
            (Form::Param(place), []) => {
                self.params.get(*place).is_some_and(|param| param.dtype == dtype && param.shape.len() == shape.len())
            }
            (Form::Const(value), []) => value.dtype() == dtype && shape.is_empty(),
            (Form::Size(_), []) => dtype == DType::I64 && shape.is_empty(),
            (Form::Variable(place), []) => {
                self.variables.get(*place).is_some_and(|variable| variable.dtype == dtype) && shape.is_empty()
            }
            (Form::Iota, []) => dtype == DType::I64 && shape.len() == 1,
            (Form::Map, _) => self.op(node).accepts.is_some_and(|accepts| accepts(&dtypes, dtype)) && is_elementwise(),
            (Form::Call(place), _) => self.functions.get(*place).is_some_and(|function| {
                function.params[..] == dtypes[..] && function.result == dtype && is_elementwise()
            }),
            (Form::View(map), [input]) => {
                let mut terms = map.0.iter().flat_map(|index| &index.terms);
                keeps_dtype() && map.0.len() == input.shape.len() && terms.all(|(axis, _)| *axis < shape.len())
            }
            (Form::Reshape, [input]) => keeps_dtype() && may_equal(fixed_count(&input.shape), fixed_count(shape)),
            (Form::Concat(axis), [_, ..]) => keeps_dtype() && joins(&inputs, *axis, shape),
            (Form::Gather { axis, .. }, [source, indices]) => {
                dtypes[..] == [dtype, DType::I64] && gathers(&source.shape, &indices.shape, *axis, shape)
            }
            (Form::Reduce { monoid, axes }, [input]) => {
                folds(*monoid, input.dtype, dtype) && reduces(&input.shape, *axes, shape)
            }
            (Form::Scan { axis, .. }, [input]) => keeps_dtype() && *axis < shape.len() && input.shape == node.shape,
            (Form::Scatter { axis, .. }, [base, indices, values]) => {
                (dtypes[..] == [dtype, DType::I64, dtype]
                    || dtypes[..] == [dtype, DType::I32, dtype] && *axis + 1 == shape.len())
                    && (&base.shape, &indices.shape) == (&node.shape, &values.shape)
                    && differ_only_along(&values.shape, shape, *axis)
            }
            (Form::Compress(axis), [source, mask]) => {
                dtypes[..] == [dtype, DType::Bool]
                    && differ_only_along(&source.shape, shape, *axis)
                    && mask.shape[..] == source.shape[*axis..=*axis]
            }
            (Form::Dot(dot), [a, b]) => {
                let multiplies =
                    |space: Shape| reads(&dot.maps[0], &a.shape, &space) && reads(&dot.maps[1], &b.shape, &space);
                keeps_dtype() && dtype.size() >= 4 && dot.checked_space(self, node).is_some_and(multiplies)
            }
            (Form::Host(place), _) => *place < self.host_calls.len(),
            (Form::HostResult(result), [Node { form: Form::Host(place), .. }]) => {
                self.host_calls[*place].results.get(*result).is_some_and(|made| made.0 == dtype && made.1 == node.shape)
            }
            _ => false,
        }
    }

    #[cold]
    fn ill_typed(&self, id: NodeId) -> Error {
        let (node, show) = (&self.nodes[id], |node: &Node| self.show_type(node.dtype, &node.shape));
        let inputs = Vec::from_iter(node.inputs.iter().take(8).filter_map(|&input| self.nodes.get(input)).map(show));
        let problem = format!("`{}` cannot make {} from ({})", self.label(node), show(node), inputs.join(", "));
        let suspects = Vec::from_iter(self.ops.iter().filter(|op| op.is_custom).take(8).map(|op| &*op.name));
        if suspects.is_empty() {
            return error!(Internal, "{problem}");
        }
        let rule = "an op that replaces a built-in one must give the same dtypes and shapes";
        error!(Type, "{problem}; {rule}, so check `{}`", suspects.join("`, `"))
    }
}

fn has_results(node: &Node) -> bool {
    matches!(node.form, Form::Host(_))
}

fn stretches(size: &Size, target: &Size) -> bool {
    size == target || *size == Size::ONE
}

fn broadcasts(shape: &[Size], target: &[Size]) -> bool {
    let mut pairs = shape.iter().rev().zip(target.iter().rev());
    shape.len() <= target.len() && pairs.all(|(size, target)| stretches(size, target))
}

/// `None` stands for a number that is known only at the call.
fn may_equal(a: Option<i64>, b: Option<i64>) -> bool {
    a.zip(b).is_none_or(|(a, b)| a == b)
}

fn fixed_count(shape: &[Size]) -> Option<i64> {
    shape.iter().try_fold(1i64, |count, size| count.checked_mul(size.as_const()?))
}

fn differ_only_along(a: &[Size], b: &[Size], axis: usize) -> bool {
    axis < a.len() && a.len() == b.len() && (0..a.len()).all(|at| at == axis || a[at] == b[at])
}

fn joins(parts: &[&Node], axis: usize, shape: &[Size]) -> bool {
    let total = || parts.iter().try_fold(0i64, |total, part| total.checked_add(part.shape[axis].as_const()?));
    parts.iter().all(|part| differ_only_along(&part.shape, shape, axis)) && may_equal(total(), shape[axis].as_const())
}

fn gathers(source: &[Size], indices: &[Size], axis: usize, shape: &[Size]) -> bool {
    axis < shape.len()
        && [source.len(), indices.len()] == [shape.len(); 2]
        && broadcasts(indices, shape)
        && (0..shape.len()).all(|at| at == axis || stretches(&source[at], &shape[at]))
}

fn folds(monoid: Monoid, input: DType, result: DType) -> bool {
    match monoid {
        Monoid::Sum | Monoid::Product => input == result && input != DType::Bool && !input.is_half(),
        Monoid::Max | Monoid::Min => input == result,
        Monoid::First => (input, result) == (DType::Bool, DType::I64),
    }
}

fn reduces(input: &[Size], axes: Axes, shape: &[Size]) -> bool {
    let reduced = (shape.len() == input.len()).then_some(&Size::ONE);
    let left =
        input.iter().enumerate().filter_map(|(axis, size)| if axes.contains(axis) { reduced } else { Some(size) });
    axes.iter().all(|axis| axis < input.len()) && left.eq(shape)
}

/// Whether `map` leads from `space` to a tensor of `shape`. An axis that it walks plainly is walked whole.
fn reads(map: &IndexMap, shape: &[Size], space: &[Size]) -> bool {
    let fits = |(index, size): (&Affine, &Size)| {
        index.terms.iter().all(|(axis, _)| *axis < space.len())
            && index.plain_axis().is_none_or(|axis| may_equal(size.as_const(), space[axis].as_const()))
    };
    space.len() <= MAX_AXES && map.0.len() == shape.len() && map.0.iter().zip(shape).all(fits)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::front::builder::Registries;
    use crate::front::trace::parse;

    /// Each ends in a node of another form.
    const BODIES: [&str; 14] = [
        "cumsum(a, 1)",
        "put_along_axis(a, i, v, 1)",
        "a[:, v > 0]",
        "a + v",
        "a < v",
        "isnan(a)",
        "where(i > 0, a, v)",
        "a.T",
        "a.ravel()",
        "concatenate((a, a))",
        "take_along_axis(a, i, 1)",
        "sum(a, axis=0)",
        "a @ a.T",
        "sort(a)",
    ];

    fn verify_changed(body: &str, change: impl Fn(&mut Node)) -> Result<()> {
        let source = format!("def k(a: f32[2, 3], v: f32[3], i: i64[2, 3]): return {body}");
        let mut graph = parse(&source, &Registries::global()).unwrap();
        change(&mut graph.nodes[graph.outputs[0]]);
        graph.verify()
    }

    #[test]
    fn a_wrong_dtype_rank_or_input_is_refused_in_every_form() {
        for body in BODIES {
            verify_changed(body, |_| {}).unwrap();
            assert!(verify_changed(body, |node| node.dtype = DType::F64).is_err(), "{body}");
            assert!(verify_changed(body, |node| node.shape.clear()).is_err(), "{body}");
            assert!(verify_changed(body, |node| node.inputs[0] = 2).is_err(), "{body}");
            assert!(verify_changed(body, |node| node.inputs[0] = 99).is_err(), "{body}");
        }
    }

    #[test]
    fn a_wrong_size_is_refused_in_all_but_a_view() {
        for body in BODIES.into_iter().filter(|body| *body != "a.T") {
            assert!(verify_changed(body, |node| node.shape[0] = Size::Const(7)).is_err(), "{body}");
        }
    }
}
