//! The last def: its parameters, its results, and their annotations.

use std::rc::Rc;

use super::machine::{Machine, Scope};
use super::program::{Action, Instruction, Routine, Signature, Type};
use super::value::{Closure, Value, integer};
use crate::builder::{Arg, Dim, Expr};
use crate::error::{Error, Result, bail, error};
use crate::graph::Graph;
use crate::tensor::DType;

impl<'p> Machine<'p> {
    pub fn kernel(mut self, signature: &Signature<'_>) -> Result<Graph> {
        let kernel = self.run_top_level()?;
        let (mut locals, mut params) = (Scope::with_capacity(2 * kernel.def.params.len() + 4), Vec::new());
        for (param, annotation) in kernel.def.params.iter().zip(signature.params.iter().flatten()) {
            let value = self.declare(&param.name, annotation).map_err(|error| error.at(annotation.span))?;
            locals.insert(&param.name, self.adopt_param(value.clone()));
            params.push((&param.name, value, annotation));
        }
        for (name, value, annotation) in params {
            self.hold_to_formulas(name, &value, annotation).map_err(|error| error.at(annotation.span))?;
        }
        let returned = kernel.place_of_return().or(Some(kernel.def.span));
        let finish = |machine: &mut Self, result: Value<'p>| {
            machine.update_params()?;
            let is_procedure = result.is_none() && machine.builder.has_updates();
            let outputs = if is_procedure { Vec::new() } else { machine.outputs(result)? };
            machine.check_results(&outputs, signature.results.as_deref())?;
            machine.builder.finish(&outputs)
        };
        self.inline(kernel, locals).and_then(|result| finish(&mut self, result)).map_err(|error| error.at(returned))
    }

    /// Runs what is outside the defs, and gives the last of them.
    pub fn run_top_level(&mut self) -> Result<Rc<Closure<'p>>> {
        self.program.top_level.iter().try_for_each(|&routine| self.execute(routine))?;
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
        if let Some(def) = self.fell_off.filter(|_| result.is_none()) {
            return Err(error!(Syntax, "`{}` ends without a `return`", def.name).at(def.span));
        }
        let values = if result.is_sequence() { self.items(&result)? } else { vec![result] };
        if values.is_empty() {
            bail!(Type, "a kernel must return at least one value");
        }
        values.into_iter().map(|value| self.output(value)).collect()
    }

    pub fn output(&mut self, value: Value<'p>) -> Result<Expr> {
        self.budget.work(16)?;
        match value {
            Value::Data(Arg::Expr(_)) | Value::Array(_) | Value::Derived(..) => self.tensor(value),
            _ => bail!(Type, "a result must be a number or a tensor, but this is {}", value.describe()),
        }
    }

    fn declare(&mut self, name: &str, annotation: &Type<'_>) -> Result<Expr> {
        let dtype = self.dtype(&annotation.dtype)?;
        let shape = annotation.sizes.iter().map(|size| self.dim(size)).collect::<Result<Vec<_>>>()?;
        self.builder.declare(name, dtype, &shape)
    }

    fn check_result(&mut self, output: &Expr, annotation: &Type<'_>) -> Result<()> {
        let dtype = self.dtype(&annotation.dtype)?;
        let shape = annotation.sizes.iter().map(|size| self.evaluate(size.0).and_then(|size| self.tensor(size)));
        let shape = shape.collect::<Result<Vec<_>>>()?;
        self.builder.set_span(Some(annotation.span));
        self.builder.check_result(output, dtype, &shape)
    }

    pub fn dtype(&self, name: &str) -> Result<DType> {
        match (self.globals.get(name), name) {
            (Some(Value::Data(Arg::DType(dtype)) | Value::Class(dtype)), _) => Ok(*dtype),
            (_, "float") => Ok(DType::F64),
            (_, "complex") => Ok(DType::C128),
            (_, "int") => Ok(DType::I64),
            _ => DType::aliased(name).map_or_else(|| name.parse(), Ok),
        }
    }

    /// A size in a parameter's annotation: a constant, or a name that each call binds. A formula is such a name too.
    pub fn dim(&mut self, (routine, text): &(Routine, String)) -> Result<Dim> {
        let instructions = &self.program.routines[*routine];
        if let [_, Instruction { action: Action::Load { name, .. }, .. }] = &instructions[..]
            && !self.is_constant(name)
        {
            self.size_names.push(name);
            return Ok(Dim::Named(name.to_string()));
        }
        if self.is_formula(*routine) {
            return Ok(Dim::Named(text.clone()));
        }
        let value = self.evaluate(*routine).and_then(|value| self.argument(&value))?;
        match integer(&value).map(|value| i64::try_from(value).ok().and_then(|value| usize::try_from(value).ok())) {
            Some(Some(size)) => Ok(Dim::Fixed(size)),
            Some(None) => Err(error!(Type, "a size cannot be negative, or overflow 64 bits").at(instructions[0].span)),
            None => Err(not_a_size().at(instructions[0].span)),
        }
    }

    fn is_constant(&self, name: &str) -> bool {
        matches!(self.globals.get(name), Some(Value::Data(arg)) if integer(arg).is_some())
    }

    fn is_formula(&self, routine: Routine) -> bool {
        let is_named = |instruction: &Instruction<'_>| matches!(&instruction.action, Action::Load { name, called: false } if !self.is_constant(name));
        self.program.routines[routine].len() > 2 && self.program.routines[routine].iter().any(is_named)
    }

    /// Requires each size of a parameter that is written as a formula to be what that gives.
    pub fn hold_to_formulas(&mut self, name: &str, value: &Expr, annotation: &Type<'_>) -> Result<()> {
        for ((routine, text), size) in annotation.sizes.iter().zip(value.sizes()) {
            if self.is_formula(*routine) {
                let formula = self.evaluate(*routine).and_then(|value| self.tensor(value));
                let formula =
                    formula.map_err(|error| error!(Type, "{}: {}", not_a_size().message(), error.message()))?;
                let formula = self.builder.formula(&formula).ok_or_else(not_a_size)?;
                self.builder.set_span(Some(annotation.span));
                self.builder
                    .draft()
                    .agree(&size, &formula, |_| format!("parameter `{name}` must have the size {text}"))?;
            }
        }
        Ok(())
    }
}

fn not_a_size() -> Error {
    error!(Type, "a parameter's size must be one name or a constant integer, or a formula of the other sizes")
}
