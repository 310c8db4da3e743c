//! The last def: its parameters, its results, and their annotations.

use std::rc::Rc;

use super::machine::{Machine, Scope};
use super::program::{Action, Instruction, Routine, Signature, Type};
use super::value::{Closure, Value, integer};
use crate::builder::{Arg, Dim, Expr};
use crate::error::{Result, bail, error};
use crate::graph::Graph;
use crate::tensor::DType;

impl<'p> Machine<'p> {
    pub fn kernel(mut self, signature: &Signature<'_>) -> Result<Graph> {
        let kernel = self.run_top_level()?;
        let mut locals = Scope::with_capacity(2 * kernel.def.params.len() + 4);
        for (param, annotation) in kernel.def.params.iter().zip(signature.params.iter().flatten()) {
            let value = self.declare(&param.name, annotation).map_err(|error| error.at(annotation.span))?;
            locals.insert(&param.name, value.into());
        }
        let returned = kernel.place_of_return();
        let result = self.inline(kernel, locals)?;
        let outputs = self.outputs(result).map_err(|error| error.at(returned))?;
        let checked = self.check_results(&outputs, signature.results.as_deref());
        checked.and_then(|()| self.builder.finish(&outputs)).map_err(|error| error.at(returned))
    }

    /// Runs what is outside the defs, and gives the last of them.
    pub fn run_top_level(&mut self) -> Result<Rc<Closure<'p>>> {
        self.program.top_level.iter().try_for_each(|routine| self.execute(routine))?;
        self.last_def.take().ok_or_else(|| error!(Internal, "the parser let through a file without a def"))
    }

    pub fn check_results(&mut self, outputs: &[Expr], types: Option<&[Type<'_>]>) -> Result<()> {
        let Some(types) = types else { return Ok(()) };
        if types.len() != outputs.len() {
            bail!(Type, "the annotation has {} results, but this returns {}", types.len(), outputs.len());
        }
        let check =
            |(output, annotation)| self.check_result(output, annotation).map_err(|error| error.at(annotation.span));
        outputs.iter().zip(types).try_for_each(check)
    }

    pub fn outputs(&mut self, result: Value<'p>) -> Result<Vec<Expr>> {
        let output = |value: Value<'_>| match value {
            Value::Data(Arg::Expr(expr)) => Ok(expr),
            _ => bail!(Type, "a result must be a number or a tensor, but this is {}", value.describe()),
        };
        match result.items() {
            Some(items) if items.is_empty() => bail!(Type, "a kernel must return at least one value"),
            Some(items) => {
                items.iter().map(|item| self.budget.work(16).and(output(Value::Data(item.clone())))).collect()
            }
            None => Ok(vec![output(result)?]),
        }
    }

    fn declare(&mut self, name: &str, annotation: &Type<'_>) -> Result<Expr> {
        let dtype = self.dtype(&annotation.dtype)?;
        let shape = annotation.sizes.iter().map(|size| self.dim(size)).collect::<Result<Vec<_>>>()?;
        self.builder.declare(name, dtype, &shape)
    }

    fn check_result(&mut self, output: &Expr, annotation: &Type<'_>) -> Result<()> {
        let dtype = self.dtype(&annotation.dtype)?;
        let shape = annotation.sizes.iter().map(|size| self.evaluate(size).and_then(|size| self.tensor(size)));
        let shape = shape.collect::<Result<Vec<_>>>()?;
        self.builder.set_span(Some(annotation.span));
        self.builder.check_result(output, dtype, &shape)
    }

    pub fn dtype(&self, name: &str) -> Result<DType> {
        match (self.globals.get(name), name) {
            (Some(Value::Data(Arg::DType(dtype))), _) => Ok(*dtype),
            (_, "float") => Ok(DType::F64),
            (_, "int") => Ok(DType::I64),
            _ => DType::aliased(name).map_or_else(|| name.parse(), Ok),
        }
    }

    /// A size in a parameter's annotation: a name that each call binds, or a constant.
    pub fn dim(&mut self, routine: &Routine) -> Result<Dim> {
        let instructions = &self.program.instructions[routine.clone()];
        let is_constant =
            |name: &str| matches!(self.globals.get(name), Some(Value::Data(arg)) if integer(arg).is_some());
        if let [_, Instruction { action: Action::Load { name, .. }, .. }] = instructions
            && !is_constant(name)
        {
            self.size_names.push(name);
            return Ok(Dim::Named(name.to_string()));
        }
        let is_named = |instruction: &Instruction<'_>| matches!(&instruction.action, Action::Load { name, called: false } if !is_constant(name));
        let value =
            if instructions.iter().any(is_named) { None } else { integer(&self.evaluate(routine)?.into_arg()?) };
        match value.map(|value| i64::try_from(value).ok().and_then(|value| usize::try_from(value).ok())) {
            Some(Some(size)) => Ok(Dim::Fixed(size)),
            Some(None) => Err(error!(Type, "a size cannot be negative, or overflow 64 bits").at(instructions[0].span)),
            None => {
                Err(error!(Type, "a parameter's size must be one name or a constant integer").at(instructions[0].span))
            }
        }
    }
}
