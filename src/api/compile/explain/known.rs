//! What is known of a value without running anything, and what follows from that for a kernel.

use crate::base::arguments::Input;
use crate::base::error::Result;
use crate::base::tensor::{Layout, Scalar};
use crate::ir::graph::Graph;
use crate::runtime::Sizes;

#[derive(Clone, Copy, PartialEq)]
#[allow(clippy::large_enum_variant)] // Few are kept, and none for long.
pub(in crate::api::compile) enum Known {
    Number(Scalar),
    Array(Layout),
}

impl Known {
    pub fn of(input: &Input<'_>) -> Result<Self> {
        let view = input.view(&[])?;
        Ok(view.get(&[]).map_or(Known::Array(view.raw().layout), Known::Number))
    }

    pub fn number(self) -> Option<Scalar> {
        if let Known::Number(number) = self { Some(number) } else { None }
    }

    pub fn integer(self) -> Option<i64> {
        self.number()?.to_i128().try_into().ok()
    }

    pub fn layout(self) -> Layout {
        if let Known::Array(layout) = self { layout } else { Layout::default() }
    }
}

/// The named sizes of `graph` for these operands, if it takes them. `guess` stands in for any that they do not tell.
pub(in crate::api::compile) fn sizes_for(
    graph: &Graph,
    operands: &[Option<Known>],
    guess: Option<i64>,
) -> Option<Sizes> {
    let mut told = vec![None; graph.size_names.len()];
    for (param, operand) in graph.params.iter().zip(operands) {
        let layout = operand.map(Known::layout).unwrap_or_default();
        for (size, &found) in param.shape.iter().zip(layout.shape()) {
            let Some(named) = size.as_named() else { continue };
            (*told[named].get_or_insert(found as i64) == found as i64).then_some(())?;
        }
    }
    for &(named, param) in &graph.size_params {
        told[named] = operands.get(param).and_then(|operand| (*operand)?.integer());
    }
    let size =
        |(named, told): (usize, Option<i64>)| told.or(if graph.origin_of(named).is_some() { guess } else { Some(-1) });
    let mut sizes = told.into_iter().enumerate().map(size).collect::<Option<Sizes>>()?;
    for (named, length) in &graph.abbreviations {
        sizes[*named] = length.eval(&sizes).ok()?;
    }
    graph.check_requirements(&sizes).ok().map(|()| sizes)
}
