//! Follows indices that were out of range, since one fails the call only if it reaches an output.
//!
//! A node that depends on such an index has marks: for each of its elements, the place in [`Faults::found`] of the
//! first bad index that the element depends on. A call without bad indices has none, and pays nothing.

use hashbrown::HashMap;

use super::chunks::for_each_chunk;
use super::value::Value;
use super::{loops, reduce};
use crate::base::error::Result;
use crate::base::tensor::{DType, Scalar, Tensor};
use crate::ir::graph::{Form, Graph, Monoid, Node, NodeId};

/// The mark of an element that depends on no bad index.
const CLEAN: u64 = u64::MAX;

#[derive(Default)]
pub(super) struct Faults {
    /// Each bad index, with the size of its axis.
    found: Vec<(i64, i64)>,
    marks: HashMap<NodeId, Value<'static>>,
    /// The marks that the current node has made itself.
    fresh: Option<Tensor>,
}

impl Faults {
    /// Records a bad index at `place` in the current node, which has `shape`.
    pub fn report(&mut self, shape: &[usize], place: usize, index: i64, size: usize) -> Result<()> {
        let fresh = match &mut self.fresh {
            Some(fresh) => fresh,
            empty => empty.insert(clean(shape)?.into_tensor()?),
        };
        fresh.as_mut_slice::<u64>()?[place] = self.found.len() as u64;
        self.found.try_reserve(1).map_err(|_| Graph::index_error(index, size as i64))?;
        self.found.push((index, size as i64));
        Ok(())
    }

    /// Carries marks from the inputs of a node that was just computed, and is not empty, to the node.
    pub fn follow(
        &mut self,
        id: NodeId,
        node: &Node,
        inputs: &[&Value<'_>],
        shape: &[usize],
        sizes: &[i64],
    ) -> Result<()> {
        if self.fresh.is_none() && !node.inputs.iter().any(|input| self.marks.contains_key(input)) {
            return Ok(());
        }
        let marks_of = |(id, value): (&NodeId, &&Value<'_>)| match self.marks.get(id) {
            Some(marks) => Ok(marks.clone()),
            None => clean(value.view().shape()),
        };
        let mut marks = node.inputs.iter().zip(inputs).map(marks_of).collect::<Result<Vec<_>>>()?;
        let result = match &node.form {
            Form::View(map) => marks[0].indexed(map, shape, sizes)?,
            Form::Reshape => marks[0].reshaped(shape)?,
            Form::Reduce { axes, .. } => reduce::reduce(&marks[0], Monoid::Min, *axes, shape)?,
            Form::Concat(axis) => {
                let mut joined = Tensor::zeros(DType::U64, shape)?;
                loops::concatenate(&Vec::from_iter(&marks), *axis, &mut joined)?;
                joined.into()
            }
            Form::Gather { axis, clip } => {
                let mut taken = Tensor::zeros(DType::U64, shape)?;
                loops::gather(&marks[0], inputs[1], (*axis, *clip), &mut taken, &mut |_, _| Ok(()))?;
                marks[0] = taken.into();
                marks.extend(self.fresh.take().map(Value::from));
                earliest(&marks, shape)?
            }
            Form::Map | Form::Call(_) => earliest(&marks, shape)?,
            // Any element of the result may depend on any element of the inputs.
            _ => return self.check(&node.inputs),
        };
        self.marks.insert(id, result);
        Ok(())
    }

    pub fn forget(&mut self, id: NodeId) {
        self.marks.remove(&id);
    }

    /// Fails if any element of these nodes depends on a bad index.
    pub fn check(&self, nodes: &[NodeId]) -> Result<()> {
        for marks in nodes.iter().filter_map(|id| self.marks.get(id)) {
            let all_axes = (0..marks.view().shape().len()).collect();
            let first = reduce::reduce(marks, Monoid::Min, all_axes, &[])?.view().as_slice::<u64>()?[0];
            if let Some(&(index, size)) = self.found.get(first as usize) {
                return Err(Graph::index_error(index, size));
            }
        }
        Ok(())
    }
}

fn clean(shape: &[usize]) -> Result<Value<'static>> {
    Value::from(Scalar::from(CLEAN)).broadcast(shape)
}

/// The least of the marks at each index of `shape`.
fn earliest(marks: &[Value<'_>], shape: &[usize]) -> Result<Value<'static>> {
    let mut result = clean(shape)?.into_tensor()?;
    for marks in marks {
        for_each_chunk(shape, &[marks.broadcast(shape)?.view()], &mut |start, runs| {
            let pairs = result.as_mut_slice::<u64>()?[start..].iter_mut().zip(runs[0].as_slice::<u64>()?);
            pairs.for_each(|(least, mark)| *least = *mark.min(least));
            Ok(())
        })?;
    }
    Ok(result.into())
}
