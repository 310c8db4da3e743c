//! Finds a kernel's pattern kind from outside, by changing one input element at a time and seeing which outputs follow.

use std::collections::BTreeMap;

use super::cases::{Cases, Fill};
use super::layout::indices;
use super::values::same;
use crate::OpPatternKind::{self, Broadcast, ElementWise, Injective, Reduction};
use crate::{ErrorKind, Group, Input, Result, Scalar, Tensor};

/// The boldest kind that fits what was seen, and the evidence against any bolder one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Observation {
    pub kind: OpPatternKind,
    pub evidence: String,
}

/// What each element is changed to. A maximum notices only the large values, and an index takes only the small ones.
const PROBES: [f64; 5] = [0.0, 1.0, 100.0, -100.0, 0.25];
/// The most elements of one input that are changed.
const MOST_PROBED: usize = 64;

pub(super) fn are_of_kinds(groups: &[Group], kinds: &[OpPatternKind]) -> bool {
    groups.len() == kinds.len() && groups.iter().zip(kinds).all(|(group, &kind)| group.is(kind))
}

pub(super) fn observe(cases: &mut Cases<'_>) -> Result<Option<Observation>> {
    let mut worst = None;
    for last in [3, 4, 5] {
        let fits = |most| cases.sizes(last, most);
        let Some(sizes) = [40, 600, usize::MAX].into_iter().find_map(fits) else { continue };
        // A size of 1 hides an axis, so larger ones are better if the kernel takes them.
        let larger = Vec::from_iter(sizes.iter().map(|&size| size.max(2)));
        let sizes = if cases.elements(&larger).is_some() { larger } else { sizes };
        let mut case = cases.case(&sizes, Fill::Uniform, false)?;
        let tensors = |case: &super::cases::Case| Vec::from_iter(case.inputs.iter().map(|input| input.0.clone()));
        if call(cases, &tensors(&case)).is_err_and(|error| error.kind() == ErrorKind::Index) {
            case = cases.with_good_indices(&case)?;
        }
        worst = worst.max(around(cases, tensors(&case))?);
    }
    Ok(worst)
}

fn call(cases: &Cases<'_>, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    cases.kernel.call_on_copies(&Vec::from_iter(inputs.iter().map(Input::from)))
}

fn around(cases: &Cases<'_>, mut inputs: Vec<Tensor>) -> Result<Option<Observation>> {
    let Ok(base) = call(cases, &inputs) else { return Ok(None) };
    let mut worst = Observation { kind: ElementWise, evidence: String::new() };
    for (which, param) in cases.kernel.params().iter().enumerate().filter(|(_, param)| !param.shape().is_empty()) {
        let (original, values) = (inputs[which].clone(), Vec::from_iter(inputs[which].scalars()));
        let name = |place| format!("{}{:?}", param.name(), indices(place, original.shape()));
        // For each output element, the first element of this input that it followed.
        let mut sources = BTreeMap::new();
        for (place, probe) in (0..values.len().min(MOST_PROBED)).flat_map(|place| PROBES.map(|probe| (place, probe))) {
            let changed = |at: usize| if at == place { Scalar::from(probe) } else { values[at] };
            inputs[which] = Tensor::from_fn(original.dtype(), original.shape(), changed)?;
            let Ok(outputs) = call(cases, &inputs) else { continue };
            for (output, (old, new)) in base.iter().zip(&outputs).enumerate() {
                for (at, _) in old.scalars().zip(new.scalars()).enumerate().filter(|(_, (a, b))| !same(*a, *b)) {
                    let first = *sources.entry((output, at)).or_insert(place);
                    let kind = if first == place { link(&original, place, old, at) } else { Reduction };
                    if kind > worst.kind {
                        let target =
                            format!("output {output} at {:?}, of shape {:?}", indices(at, old.shape()), old.shape());
                        let source = if first == place {
                            name(place)
                        } else {
                            format!("both {} and {}", name(first), name(place))
                        };
                        worst = Observation { kind, evidence: format!("{target}, depends on {source}") };
                    }
                }
            }
        }
        inputs[which] = original;
    }
    Ok(Some(worst))
}

/// The boldest kind under which this element of an output may depend on that one of an input.
fn link(input: &Tensor, from: usize, output: &Tensor, to: usize) -> OpPatternKind {
    let (source, target) = (indices(from, input.shape()), indices(to, output.shape()));
    let input_axes = input.shape().iter().zip(source).rev();
    let mut axes = input_axes.zip(output.shape().iter().zip(target).rev());
    if input.shape() == output.shape() && from == to {
        ElementWise
    } else if input.shape().len() <= output.shape().len()
        && axes.all(|(source, target)| *source.0 == 1 || source == target)
    {
        Broadcast
    } else {
        Injective
    }
}
