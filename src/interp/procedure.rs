//! Runs a procedure's blocks a statement at a time, with each op's reference.

use super::Ledger;
use crate::base::error::{Result, error};
use crate::base::tensor::{Scalar, Tensor};
use crate::ir::procedure::{Computation, Element, End, Place, Statement, StepId};
use crate::runtime::{Array, Frame, Scalars};

const ROUNDS_BETWEEN_POLLS: usize = 1 << 10;

struct Interpreter<'i, 'f> {
    frame: &'i mut Frame<'f>,
    variables: Vec<Scalar>,
    ledger: Option<&'i Ledger>,
}

pub(crate) fn run_routine(routine: usize, frame: &mut Frame<'_>, ledger: Option<&Ledger>) -> Result<()> {
    let procedure = frame.procedure;
    let variables = procedure.variables.iter().map(|&dtype| Scalar::from_i128(dtype, 0)).collect();
    let (mut own, mut block) =
        (Interpreter { frame, variables, ledger }, &procedure.blocks[procedure.routines[routine]]);
    for round in 1.. {
        block.statements.iter().try_for_each(|statement| own.statement(statement))?;
        block = match &block.end {
            End::Stop => break,
            &End::Branch(condition, yes, no) => &procedure.blocks[if own.holds(condition) { yes } else { no }],
            End::Jump(to, args) => {
                own.pass(&procedure.blocks[*to].params, args);
                &procedure.blocks[*to]
            }
        };
        if round % ROUNDS_BETWEEN_POLLS == 0 {
            own.frame.poll()?;
        }
    }
    Ok(())
}

impl Interpreter<'_, '_> {
    fn holds(&self, condition: usize) -> bool {
        self.variables[condition].to_bits() != 0
    }

    fn pass(&mut self, params: &[Place], args: &[Option<Place>]) {
        self.frame.pass(params, args);
        let scalar = |pair: (&Place, &Option<Place>)| match pair {
            (Place::Scalar(to), Some(Place::Scalar(from))) => Some((*to, self.variables[*from])),
            _ => None,
        };
        for (to, value) in Vec::from_iter(params.iter().zip(args).filter_map(scalar)) {
            self.variables[to] = value;
        }
    }

    fn statement(&mut self, statement: &Statement) -> Result<()> {
        match statement {
            Statement::Assign(to, computation) => self.variables[*to] = self.compute(*to, computation)?,
            Statement::Load(to, element) => {
                let value = self.with_element(element, |found| Ok(found.view().get(&[])))?;
                self.variables[*to] = value.ok_or_else(|| error!(Internal, "an element has axes"))?;
            }
            Statement::Store(element, value) => {
                self.with_element(element, |found| found.set(self.variables[*value]))?
            }
            Statement::FailIf(condition, _) if !self.holds(*condition) => {}
            Statement::FailIf(_, step) | Statement::Step(step) => self.step(*step)?,
        }
        Ok(())
    }

    fn with_element<T>(&self, element: &Element, then: impl FnOnce(Array) -> Result<T>) -> Result<T> {
        let indices = Scalars::from_iter(element.indices.iter().map(|&index| self.variables[index]));
        let outcome = self.frame.array(element.slot)?.element(&indices).and_then(then);
        outcome.map_err(|error| self.frame.placed(error, element.failure))
    }

    fn step(&mut self, id: StepId) -> Result<()> {
        let step = &self.frame.procedure.steps[id];
        let mut scalars = step.inputs.iter().filter_map(Place::variable).map(|input| self.variables[input]).collect();
        self.frame.step(id, &mut scalars)?;
        step.outputs.iter().filter_map(Place::variable).zip(scalars).for_each(|(to, value)| self.variables[to] = value);
        Ok(())
    }

    fn compute(&mut self, to: usize, computation: &Computation) -> Result<Scalar> {
        let dtype = self.frame.procedure.variables[to];
        Ok(match computation {
            Computation::Const(value) => *value,
            Computation::Map(op, operands) => {
                let operands = Scalars::from_iter(operands.iter().map(|&operand| self.variables[operand]));
                let inputs = Vec::from_iter(operands.iter().copied().map(Tensor::from));
                let mut result = Tensor::zeros(dtype, &[])?;
                let reference = op.reference.ok_or_else(|| error!(Internal, "`{}` has no reference", op.name))?;
                reference(&Vec::from_iter(inputs.iter().map(Tensor::view)), &mut result.view_mut())?;
                let result = result.scalars().next().unwrap_or(self.variables[to]);
                if let Some(ledger) = self.ledger {
                    ledger.note_map(op, &operands, result)?;
                }
                result
            }
            Computation::Exact(arithmetic, operands, step) => {
                let [a, b] = operands.map(|operand| self.variables[operand].to_i128());
                let result = arithmetic.apply(a, b);
                if i64::try_from(result).is_err() {
                    self.step(*step)?;
                }
                Scalar::from_i128(dtype, result)
            }
            Computation::Size(slot, axis) => (self.frame.array(*slot)?.view().shape()[*axis] as i64).into(),
            Computation::Spares(_) => false.into(),
            Computation::Complex([real, imaginary]) => {
                Scalar::complex(self.variables[*real].to_f64(), self.variables[*imaginary].to_f64()).cast(dtype)
            }
            Computation::Part(z, part) => self.variables[*z].parts()[*part],
        })
    }
}
