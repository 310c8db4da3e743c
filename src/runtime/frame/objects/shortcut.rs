//! The commonest operations, which take and give only numbers, straight on the words that machine code has for those.

use std::rc::Rc;

use smallvec::SmallVec;

use super::{Datum, lists, table};
use crate::base::error::Result;
use crate::base::sketch::Sketch;
use crate::base::tensor::{DType, Scalar};
use crate::ir::procedure::{Action, Application, ObjectId, Operation, Place, Step};
use crate::runtime::frame::Frame;
use std::sync::Arc;

pub(in crate::runtime::frame) struct Shortcut {
    application: Arc<Application>,
    /// The container, or what the host is to call a method of.
    object: Option<ObjectId>,
    /// The arguments after that.
    numbers: SmallVec<[Operand; 2]>,
    /// The dtype of the result and whether it is one of Python's, unless it is `None`.
    result: Option<(DType, Option<bool>)>,
}

#[derive(Clone, Copy)]
enum Operand {
    /// With its place among the step's scalars. If only the call knows whether it is weak, the next says so.
    Variable(usize, DType, Option<bool>),
    Constant(Scalar, bool),
}

impl Operand {
    #[inline(always)]
    fn datum(self, word: impl Fn(usize) -> u64) -> Datum {
        let (number, is_weak) = match self {
            Operand::Variable(place, dtype, is_weak) => {
                (Scalar::from_bits(dtype, word(place)), is_weak.unwrap_or_else(|| word(place + 1) as u8 != 0))
            }
            Operand::Constant(number, is_weak) => (number, is_weak),
        };
        if is_weak { Datum::Number(number) } else { Datum::Scalar(number) }
    }
}

impl Shortcut {
    pub fn of(step: &Step) -> Option<Self> {
        let Action::Apply(application) = &step.action else { return None };
        let object = if let Some(&Place::Object(object)) = step.inputs.first() { Some(object) } else { None };
        let first = match (&application.operation, &application.args[..]) {
            (Operation::Host { .. }, [_, Sketch::Opaque(_), ..]) => 2,
            (Operation::Host { .. }, [Sketch::Import(_) | Sketch::Argument(_), ..]) => 1,
            (
                Operation::Len
                | Operation::Get
                | Operation::Set
                | Operation::Add
                | Operation::Pop
                | Operation::Contains,
                [Sketch::Container(..), ..],
            ) => 1,
            _ => return None,
        };
        let (mut numbers, mut place) = (SmallVec::new(), 0);
        for arg in &application.args[first..] {
            numbers.push(match *arg {
                Sketch::Int(value) => Operand::Constant(i64::try_from(value).ok()?.into(), true),
                Sketch::Number(number, is_weak) => Operand::Constant(number, is_weak),
                Sketch::Scalar(dtype, is_weak) if !dtype.is_complex() => {
                    place += 1 + usize::from(is_weak.is_none());
                    Operand::Variable(place - 1 - usize::from(is_weak.is_none()), dtype, is_weak)
                }
                _ => return None,
            });
        }
        let result = match application.result {
            Sketch::None => None,
            Sketch::Scalar(dtype, is_weak) if !dtype.is_complex() => Some((dtype, is_weak)),
            _ => return None,
        };
        (numbers.len() <= 2).then(|| Shortcut { application: application.clone(), object, numbers, result })
    }

    /// Gives the bits of the result, and whether it is one of Python's. `callee` keeps a host's function between calls.
    #[inline(always)]
    pub fn take(
        &self,
        frame: &Frame<'_>,
        callee: &mut Option<Datum>,
        word: impl Fn(usize) -> u64 + Copy,
    ) -> Result<(u64, bool)> {
        let object = self.object.and_then(|object| frame.objects[frame.object(object)].as_ref());
        let number = |place: usize| self.numbers.get(place).map_or(Datum::None, |operand| operand.datum(word));
        // Numbers hold nothing that has to be freed.
        let mut numbers = std::mem::ManuallyDrop::new([number(0), number(1)]);
        let (operation, args) = (&self.application.operation, &mut numbers[..self.numbers.len()]);
        let result = match (object, operation) {
            (Some(Datum::List(list)), _) => lists::apply(operation, list, args),
            (Some(Datum::Table(own)), _) => table::apply(operation, own, args),
            _ => self.call_host(frame, callee, object, args),
        }?;
        match (self.result, &result) {
            (Some((dtype, None | Some(true))), Datum::Number(number)) if number.dtype() == dtype => {
                Ok((number.to_bits(), true))
            }
            (Some((dtype, None | Some(false))), Datum::Scalar(number)) if number.dtype() == dtype => {
                Ok((number.to_bits(), false))
            }
            (None, _) => Ok((0, false)),
            _ => Err(super::boxing::unexpected(&result)),
        }
    }

    #[inline]
    fn call_host(
        &self,
        frame: &Frame<'_>,
        callee: &mut Option<Datum>,
        object: Option<&Datum>,
        numbers: &[Datum],
    ) -> Result<Datum> {
        let callee = callee.get_or_insert_with(|| Datum::Constant(Rc::new(self.application.args[0].clone())));
        let Operation::Host { name, keywords, .. } = &self.application.operation else {
            return Err(super::unfit(&self.application.operation));
        };
        if object.is_none() && numbers.is_empty() {
            return frame.engine.call(name, std::slice::from_ref(callee), keywords);
        }
        let mut args = SmallVec::<[Datum; 4]>::new();
        std::iter::once(&*callee).chain(object).chain(numbers).for_each(|arg| args.push(arg.clone()));
        frame.engine.call(name, &args, keywords)
    }
}
