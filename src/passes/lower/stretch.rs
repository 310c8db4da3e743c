//! Finds the programs whose plan can follow a change of length.

use super::{Buffer, LoweredGroup, LoweredPass, Operand, Piece, Role, Task};
use crate::ir::graph::{Affine, Graph, Requirement, Size};

/// How the arguments of a program that is one pointwise strip hang together. If a call is right, so is one that
/// differs only in that the first axes of these arguments have another common length, of 1 or more.
pub(crate) struct Stretch {
    /// For each argument.
    pub follows: Vec<bool>,
    /// The named sizes that are that length.
    pub sizes: Vec<usize>,
}

impl Stretch {
    pub(super) fn find(graph: &Graph, buffers: &[Buffer], tasks: &[Task]) -> Option<Self> {
        let [Task::Group(LoweredGroup { passes, .. })] = tasks else { return None };
        let [LoweredPass { space, pieces, product: None, .. }] = &passes[..] else { return None };
        let [Piece { bounds, operands, piecewise, .. }] = &pieces[..] else { return None };
        let arguments = &buffers[..graph.params.len() + graph.outputs.len()];
        let mut stretch = Stretch { follows: vec![false; arguments.len()], sizes: vec![space.first()?.as_named()?] };
        for Operand { role, buffer, index } in operands {
            let leaves_first_axis =
                |from: usize| index.0[from..].iter().all(|at| at.terms.iter().all(|term| term.0 != 0));
            match role {
                Role::Read | Role::Write if index.0.first() == Some(&Affine::axis(0)) && leaves_first_axis(1) => {
                    stretch.sizes.push(arguments.get(*buffer)?.shape[0].as_named()?);
                    stretch.follows[*buffer] = true;
                }
                Role::Read if leaves_first_axis(0) => {}
                Role::Reduce(_) if index.0.iter().all(|at| *at == Affine::fixed(Size::ZERO)) => {}
                _ => return None,
            }
        }
        stretch.sizes.sort_unstable();
        stretch.sizes.dedup();
        let is_length = |size: &Size| size.as_named().is_some_and(|named| stretch.sizes.contains(&named));
        let stays = |size: &Size| size.as_const().is_some() || (size.as_named().is_some() && !is_length(size));
        let still_holds = |Requirement { left, right, equal, .. }: &Requirement| match is_length(right) {
            true => is_length(left) || (!equal && *left == Size::ONE),
            false => stays(left) && stays(right),
        };
        let others_stay =
            |(argument, &follows): (&Buffer, &bool)| argument.shape[usize::from(follows)..].iter().all(stays);
        let is_plain = bounds.is_empty() && piecewise.is_empty() && graph.abbreviations.is_empty();
        let holds = is_plain
            && space[1..].iter().all(stays)
            && graph.size_params.iter().all(|(size, _)| !stretch.sizes.contains(size))
            && operands.iter().flat_map(|operand| operand.index.sizes()).all(stays)
            && arguments.iter().zip(&stretch.follows).all(others_stay)
            && graph.requirements.iter().all(still_holds);
        holds.then_some(stretch)
    }
}
