//! The order in memory that NumPy would give each output: that of the arrays which it is computed from.

use smallvec::SmallVec;

use super::{Form, Graph, Node};
use crate::base::tensor::{Layout, MAX_AXES};

/// Further arrays seldom settle anything that this many have left open.
const MOST_VOTES: usize = 16;

/// An array whose strides have a say in a node's order.
#[derive(Clone, PartialEq)]
struct Vote {
    /// A parameter, or else a new array in row-major order.
    param: Option<usize>,
    /// For each axis of the node, the array's axis that it runs along.
    axes: SmallVec<[Option<u8>; 8]>,
}

/// The votes on each output.
pub(crate) struct Orders(Vec<Vec<Vote>>);

impl Orders {
    pub fn new(graph: &Graph) -> Self {
        if graph.outputs.iter().all(|&id| graph.nodes[id].shape.len() < 2) {
            return Orders(vec![Vec::new(); graph.outputs.len()]);
        }
        let mut is_fresh = vec![false; graph.nodes.len()];
        graph.row_major.iter().for_each(|&id| is_fresh[id] = true);
        let mut votes: Vec<Vec<Vote>> = Vec::with_capacity(graph.nodes.len());
        for (id, (node, is_fresh)) in graph.nodes.iter().zip(is_fresh).enumerate() {
            let own = |param| vec![Vote { param, axes: (0..node.shape.len() as u8).map(Some).collect() }];
            votes.push(match node.form {
                _ if is_fresh => own(None),
                _ if let Some(&(_, model)) = graph.ordered_like.iter().find(|known| known.0 == id) => {
                    votes[model].clone()
                }
                Form::Param(param) => own(Some(param)),
                _ => inherited(graph, node, &votes).unwrap_or_else(|| own(None)),
            });
        }
        Orders(graph.outputs.iter().map(|&id| votes[id].clone()).collect())
    }

    /// The parameters whose order an output takes, unless it has their axes in some other way.
    pub fn models(&self, graph: &Graph, output: usize) -> Option<Vec<usize>> {
        let is_plain = |vote: &Vote| {
            let rank =
                |param| graph.nodes.iter().find(|node| node.form == Form::Param(param)).map(|own| own.shape.len());
            (0..).zip(&vote.axes).all(|(axis, own)| *own == Some(axis))
                && vote.param.is_none_or(|param| rank(param) == Some(vote.axes.len()))
        };
        self.0[output].iter().all(is_plain).then(|| self.0[output].iter().filter_map(|vote| vote.param).collect())
    }

    /// The layout without gaps of an output, whose `shape` must be that of some [`Layout`]. `stride` gives a parameter's
    /// along an axis, or 0 if that stretches.
    pub fn layout(&self, output: usize, shape: &[usize], stride: impl Fn(usize, usize) -> usize) -> Layout {
        let (mut strides, mut step) = ([0; MAX_AXES], 1);
        for &axis in self.axes(output, shape.len(), stride).iter().rev() {
            strides[axis] = step;
            step *= shape[axis].max(1) as isize;
        }
        Layout::from_parts(shape, &strides[..shape.len()])
    }

    /// Its axes, from the outermost in.
    ///
    /// An axis moves outside another only if some array says so, and none says otherwise.
    fn axes(&self, output: usize, rank: usize, stride: impl Fn(usize, usize) -> usize) -> SmallVec<[usize; 8]> {
        let stride = |vote: &Vote, axis: usize| match (vote.param, vote.axes[axis]) {
            (_, None) => 0,
            (None, Some(own)) => usize::from(u8::MAX - own),
            (Some(param), Some(own)) => stride(param, own.into()),
        };
        let is_inside = |a: usize, b: usize| {
            let pairs = self.0[output].iter().map(|vote| (stride(vote, a), stride(vote, b)));
            pairs.filter(|&(a, b)| a != 0 && b != 0).map(|(a, b)| a < b).reduce(|all, this| all && this)
        };
        let mut order = SmallVec::<[usize; 8]>::new();
        for axis in (0..rank).rev() {
            let verdicts = order.iter().map(|&inner| is_inside(axis, inner)).take_while(|&says| says != Some(false));
            let place = verdicts.enumerate().filter(|(_, says)| says.is_some()).last().map_or(0, |(at, _)| at + 1);
            order.insert(place, axis);
        }
        order
    }
}

/// The votes of a node's inputs, on its own axes; or `None` if NumPy would make a row-major array.
fn inherited(graph: &Graph, node: &Node, votes: &[Vec<Vote>]) -> Option<Vec<Vote>> {
    let (rank, mut found) = (node.shape.len(), Vec::new());
    let inputs = match node.form {
        Form::Reshape | Form::Gather { .. } | Form::Dot(_) | Form::Iota | Form::Compress(_) => return None,
        Form::Host(_) | Form::Control(_) => return None,
        Form::HostResult(_) => graph.nodes[node.inputs[0]].inputs.get(..1)?,
        _ => &node.inputs,
    };
    for &input in inputs {
        let input_rank = graph.nodes[input].shape.len();
        // For each of the node's axes, that of the input.
        let sources: SmallVec<[Option<usize>; 8]> = match &node.form {
            Form::View(map) if map.0.iter().any(|index| index.terms.len() > 1) => return None,
            Form::View(map) => {
                let source = |axis| map.0.iter().position(|index| index.terms.iter().any(|term| term.0 == axis));
                (0..rank).map(source).collect()
            }
            Form::Reduce { axes, .. } => (0..input_rank)
                .filter(|&axis| rank == input_rank || !axes.contains(axis))
                .map(|axis| (!axes.contains(axis)).then_some(axis))
                .collect(),
            Form::HostResult(_) if input_rank != rank => return None,
            _ => (0..rank).map(|axis| (axis + input_rank).checked_sub(rank)).collect(),
        };
        for Vote { param, axes } in &votes[input] {
            let vote = Vote { param: *param, axes: sources.iter().map(|source| axes[(*source)?]).collect() };
            if vote.axes.iter().flatten().count() > 1 && found.len() < MOST_VOTES && !found.contains(&vote) {
                found.push(vote);
            }
        }
    }
    Some(found)
}
