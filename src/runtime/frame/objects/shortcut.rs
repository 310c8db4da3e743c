//! The commonest operations, which take and give only numbers, straight on the words that machine code has for those.
//!
//! A shortcut either does all that its step would, or nothing, and then the step is taken.

use std::rc::Rc;

use smallvec::SmallVec;

use super::{Datum, Quick, Real};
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
    Variable {
        place: usize,
        dtype: DType,
        is_weak: Option<bool>,
        mask: u64,
    },
    Constant(Real),
}

/// The bits of a result, and whether it is one of Python's numbers.
type Given = (u64, bool);

impl Operand {
    #[inline(always)]
    fn real(self, word: impl Fn(usize) -> u64) -> Real {
        match self {
            Operand::Variable { place, dtype, is_weak, mask } => {
                Real { dtype, is_weak: is_weak.unwrap_or_else(|| word(place + 1) as u8 != 0), bits: word(place) & mask }
            }
            Operand::Constant(real) => real,
        }
    }

    #[inline(always)]
    fn number(self, word: impl Fn(usize) -> u64) -> Scalar {
        let real = self.real(word);
        Scalar::of_real(real.dtype, real.bits)
    }

    #[inline(always)]
    fn integer(self, word: impl Fn(usize) -> u64) -> Option<i64> {
        let number = self.number(word);
        match number.dtype() {
            DType::I64 => Some(number.to_bits() as i64),
            dtype => number.to_i128().try_into().ok().filter(|_| dtype.is_integer()),
        }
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
                Sketch::Int(value) => Operand::Constant(Real {
                    dtype: DType::I64,
                    is_weak: true,
                    bits: i64::try_from(value).ok()? as u64,
                }),
                Sketch::Number(number, is_weak) if let Datum::Real(real) = Datum::number(number, is_weak) => {
                    Operand::Constant(real)
                }
                Sketch::Scalar(dtype, is_weak) if !dtype.is_complex() => {
                    let next = place + 1 + usize::from(is_weak.is_none());
                    Operand::Variable {
                        place: std::mem::replace(&mut place, next),
                        dtype,
                        is_weak,
                        mask: u64::MAX >> (64 - 8 * dtype.size()),
                    }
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
        let (&Datum::Real(real), (dtype, is_weak)) = (item, self.result?) else { return None };
        (real.dtype == dtype && is_weak != Some(!real.is_weak)).then_some((real.bits, real.is_weak))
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
                *items.get_mut(place)? = Datum::Real(item.real(word));
            }
            (Operation::Set, Some(Datum::Table(table)), [key, value]) => {
                *table.borrow_mut().value_of_whole_mut(key.integer(word)?)? = Datum::Real(value.real(word))
            }
            (Operation::Add, Some(Datum::List(list)), [item]) => {
                let items = &mut *list.borrow_mut();
                (items.len() < items.capacity()).then(|| items.push(Datum::Real(item.real(word))))?;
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
