//! What the language allows in place of each value that a call has computed so far.
//!
//! A procedure moves its values through variables, views and copies, and none of those changes their bits. So the ledger
//! goes by value: it holds all that was allowed wherever those bits were computed. That errs only by allowing more.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use hashbrown::HashMap;

use super::bounds::{Bounded, collect, elementwise};
use super::{Allowed, Call, Faults, Value};
use crate::base::error::Result;
use crate::base::tensor::{DType, Scalar, TensorView};
use crate::ir::graph::{Graph, OpInfo};

#[derive(Default)]
pub(crate) struct Ledger {
    doubts: RefCell<HashMap<(DType, u64), Allowed>>,
    /// Whether a scalar that may be a condition, an index or a size is in doubt, after which anything may happen.
    is_lost: Cell<bool>,
}

impl Ledger {
    /// What is allowed for each element of each output of a straight graph, for arguments as in [`super::run`].
    pub fn of_graph(
        &self,
        graph: &Graph,
        sizes: &[i64],
        inputs: &[TensorView<'_>],
        are_given: bool,
    ) -> Result<Vec<Vec<Allowed>>> {
        let (variables, pool) =
            (&Vec::from_iter(graph.variables.iter().map(|variable| variable.read())), &Default::default());
        let params = inputs.iter().map(|&input| self.bounded(Value::of_input(input)?)).collect::<Result<_>>()?;
        let call = Call { graph, sizes, variables, faults: Faults::default(), pool };
        let keep = |output: Bounded<'_>| {
            if !are_given {
                self.note(output.value.view(), &output.allowed)?;
            }
            Rc::try_unwrap(output.allowed).or_else(|shared| collect(shared.iter().copied()))
        };
        call.bound_all(params, are_given)?.into_iter().map(keep).collect()
    }

    /// Takes note of an op on scalars.
    pub(super) fn note_map(&self, op: &OpInfo, operands: &[Scalar], result: Scalar) -> Result<()> {
        let inputs = operands.iter().map(|&operand| self.bounded(operand.into())).collect::<Result<Vec<_>>>()?;
        let result = result.into();
        let allowed = elementwise(op, &Vec::from_iter(&inputs), &result, false)?;
        self.note(result.view(), &allowed)
    }

    /// What is allowed for each element of a result.
    pub fn of_result(&self, result: TensorView<'_>) -> Result<Vec<Allowed>> {
        let result = result.to_tensor()?.into_parts();
        let anything = Allowed::anything(result.dtype()).reproducible_if(false);
        collect(result.scalars().map(|value| if self.is_lost.get() { anything } else { self.allowed(value) }))
    }

    fn allowed(&self, value: Scalar) -> Allowed {
        self.doubts.borrow().get(&(value.dtype(), value.to_bits())).copied().unwrap_or_else(|| Allowed::only(value))
    }

    fn bounded<'a>(&self, value: Value<'a>) -> Result<Bounded<'a>> {
        Ok(Bounded {
            allowed: collect(value.view().to_tensor()?.scalars().map(|value| self.allowed(value)))?.into(),
            value,
        })
    }

    fn note(&self, values: TensorView<'_>, allowed: &[Allowed]) -> Result<()> {
        for (value, allowed) in
            values.to_tensor()?.scalars().zip(allowed).filter(|(value, allowed)| **allowed != Allowed::only(*value))
        {
            let all = self.allowed(value).or(*allowed);
            self.doubts.borrow_mut().insert((value.dtype(), value.to_bits()), all);
            if values.shape().is_empty() && !value.dtype().is_float() && !allowed.is_certain() {
                self.is_lost.set(true);
            }
        }
        Ok(())
    }
}
