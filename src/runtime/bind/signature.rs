//! Checks a call's arguments against a kernel's signature, and finds the named sizes.

use crate::base::arguments::{Found, Input, Output};
use crate::base::error::{Result, bail, counted, error};
use crate::base::tensor::{DType, Layout, RawView};
use crate::ir::graph::{Graph, NodeId, Orders};
use crate::runtime::sizes::{Sizes, evaluate};

fn show(dtype: DType, shape: &[usize]) -> String {
    if shape.is_empty() { format!("a scalar of {dtype}") } else { format!("{dtype}{shape:?}") }
}

/// Fills `sizes`, and checks all that the kernel requires of them.
pub(crate) fn bind_inputs(
    graph: &Graph,
    inputs: &[Input<'_>],
    outputs: &[Output<'_>],
    sizes: &mut Sizes,
) -> Result<()> {
    const UNBOUND: i64 = -1;
    if inputs.len() != graph.params.len() {
        let names: Vec<&str> = graph.params.iter().take(20).map(|param| &param.name[..]).collect();
        let (wanted, more) =
            (counted(graph.params.len(), "input"), if names.len() < graph.params.len() { ", ..." } else { "" });
        bail!(Argument, "`{}` takes {wanted} ({}{more}), but got {}", graph.name, names.join(", "), inputs.len());
    }
    sizes.clear();
    sizes.resize(graph.size_names.len(), UNBOUND);
    for (param, input) in graph.params.iter().zip(inputs) {
        let Found { dtype, shape, .. } = input.resolve(outputs)?;
        let mismatch = |detail: String| {
            let wanted = if param.shape.is_empty() {
                show(param.dtype, &[])
            } else {
                graph.show_type(param.dtype, &param.shape)
            };
            error!(Argument, "parameter `{}` must be {wanted}, but got {}{detail}", param.name, show(dtype, shape))
        };
        if shape.len() != param.shape.len() {
            return Err(mismatch(format!(": rank {}, not {}", shape.len(), param.shape.len())));
        }
        if dtype != param.dtype {
            return Err(mismatch(String::new()));
        }
        for (size, &found) in param.shape.iter().zip(shape) {
            match size.as_named() {
                Some(named) if sizes[named] == UNBOUND => sizes[named] = found as i64,
                Some(named) if sizes[named] != found as i64 => {
                    let first = graph.params.iter().find(|param| param.shape.contains(size)).unwrap_or(param);
                    return Err(mismatch(format!(
                        ", and `{}` has set {} to {}",
                        first.name, graph.size_names[named], sizes[named]
                    )));
                }
                None if size.as_const() != Some(found as i64) => return Err(mismatch(String::new())),
                _ => {}
            }
        }
    }
    for &(place, param) in &graph.size_params {
        let name = &graph.params[param].name;
        sizes[place] =
            size_in(&inputs[param], outputs).ok_or_else(|| error!(Limit, "the size `{name}` overflows 64 bits"))?;
    }
    for (place, length) in &graph.abbreviations {
        sizes[*place] = length.eval(sizes)?;
    }
    graph.check_requirements(sizes)
}

/// The value of a scalar that sets a size.
pub(super) fn size_in(input: &Input<'_>, outputs: &[Output<'_>]) -> Option<i64> {
    input.view(outputs).ok()?.get(&[])?.to_i128().try_into().ok()
}

fn layout_of(graph: &Graph, id: NodeId, sizes: &[i64]) -> Result<Layout> {
    evaluate(graph.nodes[id].dtype, &graph.nodes[id].shape, sizes)
}

pub(crate) fn output_shapes<'a>(graph: &'a Graph, sizes: &'a [i64]) -> impl Iterator<Item = Result<Layout>> + 'a {
    graph.outputs.iter().map(|&id| layout_of(graph, id, sizes))
}

/// The layout without gaps that keeps the inputs' order of axes, as NumPy's results do.
pub(crate) fn ordered(orders: &Orders, output: usize, shape: &[usize], inputs: &[Input<'_>]) -> Layout {
    let stride = |param: usize, axis: usize| match inputs[param].resolve(&[]) {
        Ok(Found { shape, strides, .. }) if shape[axis] > 1 => strides[axis].unsigned_abs(),
        _ => 0,
    };
    orders.layout(output, shape, stride)
}

pub(crate) fn check_outputs(graph: &Graph, outputs: &[Output<'_>], sizes: &[i64]) -> Result<()> {
    if outputs.len() != graph.outputs.len() {
        bail!(
            Argument,
            "`{}` gives {}, but the call has room for {}",
            graph.name,
            counted(graph.outputs.len(), "output"),
            outputs.len()
        );
    }
    for (index, (&id, output)) in graph.outputs.iter().zip(outputs).enumerate() {
        output.check()?;
        if !graph.is_late(index) {
            check_output(index, output.raw(), graph.nodes[id].dtype, layout_of(graph, id, sizes)?.shape())?;
        }
    }
    Ok(())
}

pub(crate) fn check_output(index: usize, found: &RawView, dtype: DType, shape: &[usize]) -> Result<()> {
    if found.dtype != dtype || found.layout.shape() != shape {
        bail!(Argument, "output {index} must be {dtype}{shape:?}, but got {}{:?}", found.dtype, found.layout.shape());
    }
    if found.layout.may_overlap_itself() {
        bail!(
            Argument,
            "the elements of output {index} overlap each other: its strides are {:?}",
            found.layout.strides()
        );
    }
    Ok(())
}
