//! A function of numbers as an op on arrays. It is written for scalars; if that has no loop and touches no memory, each
//! statement becomes a node, and each branch a mask.

use hashbrown::HashMap;

use crate::base::error::{Result, bail};
use crate::base::tensor::DType;
use crate::front::builder::{Arg, Expr};
use crate::front::trace::machine::Machine;
use crate::front::trace::value::Value;
use crate::ir::procedure::{Action, Block, BlockId, Computation, End, Place, Statement, Variable};

/// The arrays that stand for some blocks' variables, and where the blocks would fail.
struct Lifter<'m, 'p> {
    machine: &'m Machine<'p>,
    values: HashMap<Variable, Expr>,
    /// For each block, the elements that come to it, unless all do.
    masks: HashMap<BlockId, Option<Expr>>,
    fails: Option<Expr>,
}

impl<'p> Machine<'p> {
    /// For a function and arrays of one shape: the dtypes that it may give; all its results, if they can be had so; and
    /// then where it may fail, if anywhere.
    pub fn lifted(&mut self, function: &Value<'p>, arrays: &[Value<'p>]) -> Result<Value<'p>> {
        if !self.is_native() {
            return Err(self.outgrow());
        }
        let operands = arrays.iter().map(|array| self.tensor(array.clone())).collect::<Result<Vec<_>>>()?;
        let params = Vec::from_iter(operands.iter().map(|x| self.native.writer.variable(x.element())));
        let (blocks, (options, result), last) = self.aside(|this| {
            let args = Vec::from_iter(params.iter().map(|&param| Value::from(this.outer(param, false))));
            let result = this.call_value(function.clone(), &args, &[]).and_then(|result| this.unboxed(result))?;
            let mut numbers = Vec::new();
            for option in
                if let Value::Either(either) = &result { &either.options[..] } else { std::slice::from_ref(&result) }
            {
                match option {
                    Value::Data(Arg::Expr(x)) => numbers.push(x.clone()),
                    _ if this.native.is_dead || (option.is_none() && !result.is_none()) => {}
                    _ => bail!(
                        Type as NotImplementedError,
                        "a vectorised function must give one number, not {}",
                        option.describe()
                    ),
                }
            }
            let is_one = !matches!(&result, Value::Either(either) if either.as_maybe().is_none());
            let result = numbers.first().filter(|_| is_one).map(|x| this.variable(x)).transpose()?;
            Ok((numbers, result))
        })?;
        let mut lifter = Lifter {
            machine: self,
            values: params.into_iter().zip(operands).collect(),
            masks: HashMap::new(),
            fails: None,
        };
        let whole = result
            .filter(|_| blocks.iter().all(|(id, block)| lifter.block(*id, block, &blocks, *id == last).is_some()));
        let (whole, fails) = (whole.map(|result| lifter.value(result)), lifter.fails);
        let mut dtypes = Vec::from_iter(options.iter().map(Expr::element));
        dtypes.dedup();
        let parts =
            [whole.clone(), whole.and(fails)].map(|part| part.map_or(Ok(Arg::None), |x| x.checked().map(Arg::from)));
        let [whole, fails] = parts;
        Ok(self.adopt([dtypes.into(), whole?, fails?].into()))
    }
}

impl Lifter<'_, '_> {
    fn value(&self, variable: Variable) -> Expr {
        self.values.get(&variable).cloned().unwrap_or_else(|| self.machine.outer(variable, false))
    }

    fn may_fail(&mut self, mask: &Option<Expr>, condition: Expr) {
        let fails = mask.iter().fold(condition, |condition, mask| condition & mask);
        self.fails = Some(self.fails.iter().fold(fails, |fails, earlier| fails | earlier));
    }

    /// `None` if it cannot be lifted.
    fn block(&mut self, id: BlockId, block: &Block, all: &[(BlockId, Block)], is_last: bool) -> Option<()> {
        let (builder, procedure) = (&self.machine.builder, &self.machine.native.writer.procedure);
        let mask = self.masks.get(&id).cloned().flatten();
        for statement in &block.statements {
            match statement {
                Statement::Assign(to, computation) => {
                    let value = self.compute(computation, procedure.variables[*to], &mask)?;
                    self.values.insert(*to, value);
                }
                Statement::FailIf(condition, _) => self.may_fail(&mask, self.value(*condition)),
                Statement::Step(step) if matches!(procedure.steps[*step].action, Action::Fail(_)) => {
                    self.may_fail(&mask, builder.constant(true))
                }
                _ => return None,
            }
        }
        match &block.end {
            _ if is_last => {}
            End::Stop => {}
            &End::Branch(condition, yes, no) => {
                for (to, holds) in [(yes, self.value(condition)), (no, !self.value(condition))] {
                    self.masks.insert(to, Some(mask.iter().fold(holds, |holds, mask| holds & mask)));
                }
            }
            End::Jump(to, args) => {
                for (param, arg) in all.iter().find(|own| own.0 == *to && *to > id)?.1.params.iter().zip(args) {
                    if let Some(arg) = arg {
                        let (param, new) = (param.variable()?, self.value(Place::variable(arg)?));
                        let chosen = mask
                            .as_ref()
                            .zip(self.values.get(&param))
                            .map_or(new.clone(), |(mask, old)| mask.select(new, old));
                        self.values.insert(param, chosen);
                    }
                }
                let earlier = self.masks.remove(to);
                self.masks.insert(*to, earlier.map_or(mask.clone(), |earlier| Some(earlier? | mask?)));
            }
        }
        Some(())
    }

    fn compute(&mut self, computation: &Computation, dtype: DType, mask: &Option<Expr>) -> Option<Expr> {
        let builder = &self.machine.builder;
        let all = |operands: &[Variable]| Vec::from_iter(operands.iter().map(|&operand| self.value(operand)));
        match computation {
            Computation::Const(value) => Ok(builder.constant(*value)),
            Computation::Map(op, operands) => builder.map_by(op, &all(operands), dtype),
            Computation::Exact(arithmetic, operands, _) => {
                let ints = all(operands);
                // It need only rule out an overflow, since a loop over the elements has the last word.
                let estimate =
                    builder.op(arithmetic.name(), &Vec::from_iter(ints.iter().map(|x| x.cast(DType::F64)))).ok()?;
                self.may_fail(mask, estimate.apply("abs").gt(i64::MAX as f64 / 2.0));
                builder.op(arithmetic.name(), &ints)
            }
            &Computation::Part(z, part) => builder.op(["real", "imag"][part], &all(&[z])),
            Computation::Complex(parts) => builder.op("complex", &all(parts)).and_then(|z| builder.cast(&z, dtype)),
            Computation::Size(..) | Computation::Spares(_) => return None,
        }
        .ok()
    }
}
