//! Writes the steps that take and give whole values.

use std::sync::Arc;

use super::classes::{KEYS, VALUES};
use super::extents::Extent;
use super::types::Type;
use crate::base::error::{Result, bail, error};
use crate::base::sketch::{Holder, Length, Sketch};
use crate::base::tensor::DType;
use crate::front::builder::{Arg, Expr};
use crate::front::parse::{MAX_NESTING, too_deep};
use crate::front::trace::machine::Machine;
use crate::front::trace::read::{ReadId, place_of};
use crate::front::trace::sites::Site;
use crate::front::trace::value::Value;
use crate::ir::procedure::{Action, Application, Operation, Slot, nan_has_no_place};

fn length(extent: &Extent) -> Length {
    match *extent {
        Extent::Fixed(size) => Length::Fixed(size),
        Extent::AtMostOne => Length::AtMostOne,
        Extent::Any | Extent::Formula(_) => Length::Any,
    }
}

impl<'p> Machine<'p> {
    /// What an operation gives, which is `None` unless it has a type of `result`.
    pub fn operate(
        &mut self,
        operation: Operation,
        args: &[Value<'p>],
        result: Option<&Type<'p>>,
    ) -> Result<Value<'p>> {
        if !self.is_native() {
            return Err(self.outgrow());
        } else if self.native.is_dead {
            return Ok(Value::none());
        }
        if operation.depends_on_time() {
            self.generators.note_effect();
        }
        let args = args.iter().map(|arg| self.settled(arg.clone(), usize::MAX)).collect::<Result<Vec<_>>>()?;
        self.end_run()?;
        let (mut inputs, mut outputs) = (Some(Vec::new()), Vec::new());
        let args = args.iter().map(|arg| self.sketch(arg, &mut inputs, 0)).collect::<Result<_>>()?;
        let value = result.map_or(Value::none(), |result| self.receive(result, &mut outputs));
        let result = result.map_or(Ok(Sketch::None), |result| self.sketch_of_type(result))?;
        self.native.writer.take(
            Action::Apply(Arc::new(Application { operation, args, result })),
            inputs.unwrap_or_default(),
            outputs,
        );
        Ok(value)
    }

    /// The same for one that gives an item. If there can be none so far, it has failed.
    pub(super) fn operate_on_items(
        &mut self,
        operation: Operation,
        args: &[Value<'p>],
        item: Option<Type<'p>>,
    ) -> Result<Value<'p>> {
        let value = self.operate(operation, args, item.as_ref())?;
        if item.is_none() {
            self.fail(error!(Type as NotImplementedError, "this container has an item that it was not compiled for"));
        }
        Ok(value)
    }

    pub fn sketch_of_slot(&self, slot: Slot) -> Sketch {
        Sketch::Array(self.type_of_slot(slot).0, self.native.arrays[slot].extents.iter().map(length).collect())
    }

    fn sketch_of_type(&mut self, own: &Type<'p>) -> Result<Sketch> {
        let mut all =
            |parts: &[Type<'p>]| parts.iter().map(|part| self.sketch_of_type(part)).collect::<Result<Vec<_>>>();
        Ok(match own {
            Type::Items { items, holder } => Sketch::Items(holder.clone(), all(items)?),
            Type::Either(options) => Sketch::Either(all(options)?),
            Type::Same(value) => self.sketch(value, &mut None, 0)?,
            &Type::Scalar(dtype, is_weak) => Sketch::Scalar(dtype, is_weak),
            Type::Array(dtype, extents) => Sketch::Array(*dtype, extents.iter().map(length).collect()),
            Type::Collection(class) => Sketch::Container(class.container(), Box::new([Sketch::NEVER; 2])),
            Type::Opaque(class) => Sketch::Opaque(class.clone()),
            Type::Lost => bail!(Type as NotImplementedError, "the items of a container may have 8 types at most"),
        })
    }

    /// `None` if no value has it. Its containers are made at `site`, inside `depth` others.
    pub fn type_of_sketch(&mut self, sketch: &Sketch, site: Site, depth: usize) -> Result<Option<Type<'p>>> {
        let mut all = |parts: &[Sketch]| {
            parts.iter().map(|part| self.type_of_sketch(part, site, depth)).collect::<Result<Vec<_>>>()
        };
        Ok(Some(match sketch {
            Sketch::Either(options) => return Ok(all(options)?.into_iter().flatten().reduce(Type::or)),
            Sketch::Items(holder @ (Holder::Tuple | Holder::Record(_)), items) => {
                return Ok(all(items)?
                    .into_iter()
                    .collect::<Option<_>>()
                    .map(|items| Type::Items { items, holder: holder.clone() }));
            }
            &Sketch::Scalar(dtype, is_weak) => Type::Scalar(dtype, is_weak),
            Sketch::Array(dtype, lengths) => {
                let extent = |length: &Length| match *length {
                    Length::Any => Extent::Any,
                    Length::Fixed(size) => Extent::Fixed(size),
                    Length::AtMostOne => Extent::AtMostOne,
                };
                Type::Array(*dtype, lengths.iter().map(extent).collect())
            }
            Sketch::Container(container, parts) => {
                let class = self.native.classes.at(site, *container, depth);
                for part in [KEYS, VALUES] {
                    self.type_of_sketch(&parts[part], site, depth + 1)?
                        .into_iter()
                        .for_each(|own| class.widen(part, own));
                }
                Type::Collection(class)
            }
            Sketch::Opaque(class) => Type::Opaque(class.clone()),
            constant => Type::Same(self.constant(constant)?),
        }))
    }

    /// The type that `value` has when it is read from a container.
    pub(super) fn type_as_item(&mut self, value: &Value<'p>, depth: usize) -> Result<Type<'p>> {
        let mut all = |parts: &[Value<'p>]| {
            parts.iter().map(|part| self.type_as_item(part, depth + 1)).collect::<Result<Vec<_>>>()
        };
        Ok(match value {
            _ if depth == MAX_NESTING / 8 => return Err(too_deep()),
            Value::Tuple(items) => {
                Type::Items { items: all(items)?, holder: self.true_holder(value)?.unwrap_or(Holder::Tuple) }
            }
            Value::Either(either) if either.as_maybe().is_none() => {
                all(&either.options)?.into_iter().reduce(Type::or).unwrap_or(Type::Lost)
            }
            Value::Data(Arg::Str(_)) => Type::Opaque(Sketch::STR.into()),
            Value::Collection(_) => self.general(value),
            _ if self.container(value).is_some() => {
                return Err(self.want_late(value, "cannot be an item of one that is not"));
            }
            Value::Data(Arg::Expr(_) | Arg::None | Arg::DType(_))
            | Value::Array(_)
            | Value::Either(_)
            | Value::Opaque(..)
            | Value::Object(..) => self.general(value),
            _ => bail!(
                Type as NotImplementedError,
                "a container that changes at run time cannot hold {}",
                value.describe()
            ),
        })
    }

    /// One of the caller's containers, which each routine that uses it takes as it starts.
    pub fn late_argument(&mut self, id: ReadId) -> Result<Value<'p>> {
        let (place, mut outputs) = (place_of(id), Vec::new());
        let layout = self.known_of("cinn_jit.layout", vec![Sketch::Argument(place)])?;
        let own = self.type_of_sketch(&layout, Site::Outside(id), 0)?.unwrap_or(Type::Lost);
        let (value, result) = (self.receive(&own, &mut outputs), self.sketch_of_type(&own)?);
        let application = Application { operation: Operation::Argument(place), args: Vec::new(), result };
        let step = self.native.writer.step(Action::Apply(Arc::new(application)), Vec::new(), outputs);
        self.native.inputs.push(step);

        Ok(value)
    }

    /// `value` as one object, for the host to give back.
    pub fn boxed(&mut self, value: Value<'p>) -> Result<Value<'p>> {
        match value {
            Value::Collection(ref own) if own.is_whole() => Ok(Value::Opaque(own.object, "".into())),
            Value::Opaque(..) => Ok(value),
            _ => self.operate(Operation::Make, &[value], Some(&Type::Opaque("".into()))),
        }
    }

    /// `x.strides`.
    pub fn strides(&mut self, array: Slot) -> Result<Value<'p>> {
        let rank = self.peek(array)?.rank();
        self.operate(
            Operation::Strides,
            &[Value::Array(array)],
            Some(&Type::Items { items: vec![Type::python(DType::I64); rank], holder: Holder::Tuple }),
        )
    }

    /// An operator that compares two values of any types, or `is`.
    pub fn compare_late(&mut self, op: Option<&'static str>, operands: [Value<'p>; 2]) -> Result<Value<'p>> {
        self.operate(op.map_or(Operation::Is, Operation::Compare), &operands, Some(&Type::python(DType::Bool)))
    }

    /// Fails the call if two items that are compared are both NaN.
    pub fn refuse_two_nans(&mut self, items: [&Expr; 2]) -> Result<()> {
        let may_be_nan =
            |x: &&Expr| (x.element().is_float() || x.element().is_complex()) && x.as_constant().is_none_or(f64::is_nan);
        if !items.iter().all(may_be_nan) {
            return Ok(());
        } else if !self.is_native() {
            return Err(self.outgrow());
        }
        let [a, b] = items.map(|x| self.builder.op("isnan", std::slice::from_ref(x)));
        let are_both = self.builder.op("logical_and", &[a?, b?]).and_then(|both| self.lasting(&both))?;
        let are_both = self.variable(&are_both)?;
        self.native.writer.fail_if(are_both, &[], |_| nan_has_no_place());
        Ok(())
    }
}
