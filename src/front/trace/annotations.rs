//! The types that a def's annotations give its parameters and its results.

use super::machine::Machine;
use super::value::{Value, integer};
use crate::base::error::{Error, Result, bail, error};
use crate::base::tensor::DType;
use crate::front::builder::{Arg, Dim, Expr};
use crate::front::parse::program::{Action, Instruction, Routine, Type};
use crate::ir::graph::{Shape, Size};

impl<'p> Machine<'p> {
    /// Adds a parameter of this type.
    pub fn declare_as(&mut self, name: &str, annotation: &Type<'p>) -> Result<Value<'p>> {
        let (dtype, dims) = (self.dtype(&annotation.dtype)?, self.dims(annotation)?);
        let value = self.adopt_param(self.signature.declare(name, dtype, &dims)?, name, !dims.is_empty());
        self.name_sizes(&value, &dims);
        Ok(value)
    }

    /// Holds an argument to its parameter's annotation, and gives that annotation's sizes their names.
    pub fn hold(&mut self, name: &str, value: Value<'p>, annotation: &Type<'p>) -> Result<Value<'p>> {
        [&self.builder, &self.signature].iter().for_each(|builder| builder.set_span(Some(annotation.span)));
        let value = self.plain(value, "a type")?;
        let (dtype, found, dims) =
            (self.dtype(&annotation.dtype)?, self.tensor(value.clone())?, self.dims(annotation)?);
        let sizes = Vec::from_iter(dims.iter().map(Dim::to_string)).join(", ");
        let wanted = if dims.is_empty() { dtype.to_string() } else { format!("{dtype}[{sizes}]") };
        let is_convertible = dims.is_empty()
            && (dtype.is_complex()
                || (!found.element().is_complex() && (dtype.is_float() || !found.element().is_float())));
        if found.rank() != dims.len() {
            bail!(Argument, "parameter `{name}` must be {wanted}, but got {found:?}");
        } else if found.element() != dtype && !is_convertible {
            bail!(Argument as TypeError, "parameter `{name}` must be {wanted}, but got {found:?}");
        }
        // As a Python int, an integer of another dtype must fit.
        let is_other_integer = found.element() != dtype && found.element().is_integer() && !found.is_weak();
        let found = if is_other_integer { self.builder.math("trunc", &[found])? } else { found };
        let value = match value {
            Value::Array(_) => value,
            _ => self.builder.cast(&found, dtype).map(|held| self.adopt(held.into()))?,
        };
        let value = if self.is_native() { self.settled(value, usize::MAX)? } else { value };

        self.name_sizes(&value, &dims);
        for (dim, size) in dims.into_iter().zip(self.declared_sizes(&value)?) {
            let known = match dim {
                Dim::Fixed(size) => Size::Const(size as i64),
                Dim::Named(name) => {
                    let (array, axis) = self.named_axes[&name];
                    self.declared_sizes(&Value::Array(array))?.remove(axis)
                }
            };
            self.signature.draft().agree(&size, &known, |_| format!("parameter `{name}` must be {wanted}"))?;
        }
        Ok(value)
    }

    fn name_sizes(&mut self, value: &Value<'p>, dims: &[Dim]) {
        for (axis, dim) in dims.iter().enumerate() {
            if let (Dim::Named(name), Some(array)) = (dim, value.as_array()) {
                self.named_axes.entry_ref(name).or_insert((array, axis));
            }
        }
    }

    /// A size that an annotation has named.
    pub fn named_size(&mut self, name: &str) -> Option<Expr> {
        let &(array, axis) = self.named_axes.get(name)?;
        if self.is_native() {
            return Some(self.size_natively(array, axis));
        }
        self.peek(array).ok().map(|x| self.builder.integer(x.sizes().remove(axis)))
    }

    /// Those of an argument, in the signature's terms.
    fn declared_sizes(&mut self, value: &Value<'p>) -> Result<Shape> {
        match value.as_array() {
            Some(array) if self.is_native() => Ok(self.formulas_of(array)),
            Some(array) => self.peek(array).map(|x| x.sizes()),
            None => Ok(Shape::new()),
        }
    }

    /// Requires each size of a parameter that is written as a formula to be what that gives.
    pub fn hold_to_formulas(&mut self, name: &str, value: &Value<'p>, annotation: &Type<'_>) -> Result<()> {
        for (axis, (routine, text)) in annotation.sizes.iter().enumerate() {
            if self.is_formula(*routine) {
                let formula = self.evaluate(*routine).and_then(|value| self.tensor(value));
                let formula =
                    formula.map_err(|error| error!(Type, "{}: {}", not_a_size().message(), error.message()))?;
                let formula =
                    if self.is_native() { self.formula_natively(&formula) } else { self.builder.formula(&formula) };
                let (formula, size) = (formula.ok_or_else(not_a_size)?, self.declared_sizes(value)?.remove(axis));
                self.signature.set_span(Some(annotation.span));
                self.signature
                    .draft()
                    .agree(&size, &formula, |_| format!("parameter `{name}` must have the size {text}"))?;
            }
        }
        Ok(())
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

    fn check_result(&mut self, output: &Expr, annotation: &Type<'_>) -> Result<()> {
        let dtype = self.dtype(&annotation.dtype)?;
        let shape = annotation.sizes.iter().map(|size| self.evaluate(size.0).and_then(|size| self.tensor(size)));
        let shape = shape.collect::<Result<Vec<_>>>()?;
        self.builder.set_span(Some(annotation.span));
        self.builder.check_result(output, dtype, &shape)
    }

    fn dtype(&self, name: &str) -> Result<DType> {
        match (self.globals.get(name), name) {
            (Some(Value::Data(Arg::DType(dtype)) | Value::Class(dtype)), _) => Ok(*dtype),
            (_, "float") => Ok(DType::F64),
            (_, "complex") => Ok(DType::C128),
            (_, "int") => Ok(DType::I64),
            _ => DType::aliased(name).map_or_else(|| name.parse(), Ok),
        }
    }

    fn dims(&mut self, annotation: &Type<'p>) -> Result<Vec<Dim>> {
        annotation.sizes.iter().map(|size| self.dim(size)).collect()
    }

    /// A size in a parameter's annotation: a constant, or a name that each call binds. A formula is such a name too.
    fn dim(&mut self, (routine, text): &(Routine, String)) -> Result<Dim> {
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
}

fn not_a_size() -> Error {
    error!(Type, "a parameter's size must be one name or a constant integer, or a formula of the other sizes")
}
