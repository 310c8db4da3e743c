//! The commonest operations, which take and give only numbers, straight on the words that machine code has for those.
//!
//! A shortcut either does all that its step would, or nothing, and then the step is taken.

use std::rc::Rc;

use smallvec::SmallVec;

use super::{Datum, Quick};
use crate::base::sketch::Sketch;
use crate::base::tensor::{DType, Scalar};
use crate::ir::procedure::{Action, ObjectId, Operation, Place, Step};
use crate::runtime::frame::Frame;

pub(in crate::runtime::frame) struct Shortcut {
    operation: Operation,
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

/// The bits of a result, and whether it is one of Python's numbers.
type Given = (u64, bool);

impl Operand {
    #[inline(always)]
    fn number(self, word: impl Fn(usize) -> u64) -> Scalar {
        match self {
            Operand::Variable(place, dtype, _) => Scalar::from_bits(dtype, word(place)),
            Operand::Constant(number, _) => number,
        }
    }

    #[inline(always)]
    fn integer(self, word: impl Fn(usize) -> u64) -> Option<i64> {
        let number = self.number(word);
        match number.dtype() {
            DType::I64 => Some(number.to_bits() as i64),
            dtype => number.to_i128().try_into().ok().filter(|_| dtype.is_integer()),
        }
    }

    #[inline(always)]
    fn datum(self, word: impl Fn(usize) -> u64 + Copy) -> Datum {
        let is_weak = match self {
            Operand::Variable(place, _, is_weak) => is_weak.unwrap_or_else(|| word(place + 1) as u8 != 0),
            Operand::Constant(_, is_weak) => is_weak,
        };
        if is_weak { Datum::Number(self.number(word)) } else { Datum::Scalar(self.number(word)) }
    }
}

impl Shortcut {
    pub fn of(step: &Step) -> Option<Self> {
        let Action::Apply(application) = &step.action else { return None };
        let object = if let Some(&Place::Object(object)) = step.inputs.first() { Some(object) } else { None };
        let first = match (&application.operation, &application.args[..]) {
            (Operation::Host { .. }, [_, Sketch::Opaque(_), ..]) => 2,
            (_, [Sketch::Import(_) | Sketch::Argument(_) | Sketch::Container(..), ..]) => 1,
            _ => return None,
        };
        let (mut numbers, mut place) = (SmallVec::new(), 0);
        for arg in &application.args[first..] {
            numbers.push(match *arg {
                Sketch::Int(value) => Operand::Constant(i64::try_from(value).ok()?.into(), true),
                Sketch::Number(number, is_weak) => Operand::Constant(number, is_weak),
                Sketch::Scalar(dtype, is_weak) if !dtype.is_complex() => {
                    let next = place + 1 + usize::from(is_weak.is_none());
                    Operand::Variable(std::mem::replace(&mut place, next), dtype, is_weak)
                }
                _ => return None,
            });
        }
        let result = match application.result {
            Sketch::None => None,
            Sketch::Scalar(dtype, is_weak) if !dtype.is_complex() => Some((dtype, is_weak)),
            _ => return None,
        };
        Some(Shortcut { operation: application.operation.clone(), object, numbers, result })
    }

    #[inline(always)]
    fn given(&self, item: &Datum) -> Option<Given> {
        match (self.result?, item) {
            ((dtype, None | Some(true)), Datum::Number(number)) if number.dtype() == dtype => {
                Some((number.to_bits(), true))
            }
            ((dtype, None | Some(false)), Datum::Scalar(number)) if number.dtype() == dtype => {
                Some((number.to_bits(), false))
            }
            _ => None,
        }
    }

    #[inline(always)]
    pub fn take(&self, frame: &Frame<'_>, step: usize, word: impl Fn(usize) -> u64 + Copy) -> Option<Given> {
        let object = self.object.and_then(|object| frame.objects[frame.object(object)].as_ref());
        let place = |index: &Operand, len: usize| {
            index.integer(word).map(|index| (index as usize).wrapping_add(if index < 0 { len } else { 0 }))
        };
        match (&self.operation, object, &self.numbers[..]) {
            (Operation::Len, Some(Datum::List(list)), []) => return Some((list.borrow().len() as u64, true)),
            (Operation::Len, Some(Datum::Table(table)), []) => return Some((table.borrow().len() as u64, true)),
            (Operation::Get, Some(Datum::List(list)), [index]) => {
                let items = list.borrow();
                return self.given(items.get(place(index, items.len())?)?);
            }
            (Operation::Get, Some(Datum::Table(table)), [key]) => {
                return self.given(table.borrow().value_of_whole(key.integer(word)?)?);
            }
            (Operation::Contains, Some(Datum::Table(table)), [key]) => {
                return Some((table.borrow().has_whole(key.integer(word)?)?.into(), true));
            }
            (Operation::Pop, Some(Datum::List(list)), [index]) if index.integer(word) == Some(-1) => {
                let given = self.given(list.borrow().last()?)?;
                return list.borrow_mut().pop().map(|_| given);
            }
            (Operation::Set, Some(Datum::List(list)), [index, item]) => {
                let items = &mut *list.borrow_mut();
                let place = place(index, items.len())?;
                *items.get_mut(place)? = item.datum(word);
            }
            (Operation::Set, Some(Datum::Table(table)), [key, value]) => {
                *table.borrow_mut().value_of_whole_mut(key.integer(word)?)? = value.datum(word)
            }
            (Operation::Add, Some(Datum::List(list)), [item]) => {
                let items = &mut *list.borrow_mut();
                (items.len() < items.capacity()).then(|| items.extend(std::iter::once_with(|| item.datum(word))))?;
            }
            (Operation::Host { .. }, _, numbers) => {
                return self.call_host(frame.quick.get(step)?.as_ref()?, object, numbers, word);
            }
            _ => return None,
        }
        Some((0, false))
    }

    #[inline(always)]
    fn call_host(
        &self,
        (subject, quick): &(Option<Datum>, Quick),
        object: Option<&Datum>,
        numbers: &[Operand],
        word: impl Fn(usize) -> u64 + Copy,
    ) -> Option<Given> {
        if let (Some(Datum::Opaque(known)), Some(Datum::Opaque(own))) = (subject, object)
            && !Rc::ptr_eq(known, own)
        {
            return None;
        }
        let (dtype, is_weak) = (self.result?.0, self.result?.1?);
        let bits = match numbers {
            [] => quick(dtype, &[]),
            [a] => quick(dtype, &[a.number(word)]),
            [a, b] => quick(dtype, &[a.number(word), b.number(word)]),
            _ => None,
        };
        bits.map(|bits| (bits, is_weak))
    }
}
