//! The commonest operations, which take and give only numbers, straight on the words that machine code has for those.
//!
//! A shortcut either does all that its step would, or nothing, and then the step is taken.

use std::cell::RefMut;
use std::rc::Rc;

use smallvec::SmallVec;

use super::items::Items;
use super::{Datum, Real, Table};
use crate::backend::Exchange;
use crate::base::sketch::{Container, Sketch};
use crate::base::tensor::{DType, Scalar, place_among};
use crate::ir::procedure::{Action, Operation, Place, Procedure, StepId};
use crate::runtime::frame::Frame;
use crate::runtime::frame::words::Words;

pub(in crate::runtime::frame) struct Shortcut {
    pub errand: Errand,
    step: StepId,
    /// The container, or what the host is to call a method of, as its distance from the end of the frame's objects; or 0.
    object: usize,
    /// The arguments after that, as far as its errand has any.
    numbers: [Operand; 2],
    /// The dtype of the result and whether it is one of Python's, unless it is `None`.
    result: Option<(DType, Option<bool>)>,
}

#[derive(Clone, Copy)]
enum Operand {
    /// With its place among the step's scalars. If only the call knows whether it is weak, the next says so.
    Variable {
        place: usize,
        dtype: DType,
        /// That of the dtype, which each call would otherwise look up.
        size: usize,
        is_weak: Option<bool>,
    },
    Constant(Real),
}

/// What a shortcut does. The code calls a function of its own for each.
#[derive(Clone, Copy)]
pub(in crate::runtime::frame) enum Errand {
    Len,
    Item,
    SetItem,
    Append,
    Pop,
    Value,
    SetValue,
    Contains,
    Add,
    HostOfNone,
    HostOfOne,
    HostOfTwo,
}

impl Operand {
    #[inline(always)]
    fn real(&self, words: &Words) -> Real {
        let bits = |place: usize, size: usize| words.bits(Exchange::scalar(place), size);
        match *self {
            Operand::Variable { place, dtype, size, is_weak } => {
                Real { dtype, is_weak: is_weak.unwrap_or_else(|| bits(place + 1, 1) != 0), bits: bits(place, size) }
            }
            Operand::Constant(real) => real,
        }
    }

    #[inline(always)]
    fn number(&self, words: &Words) -> Scalar {
        let real = self.real(words);
        Scalar::of_real(real.dtype, real.bits)
    }

    #[inline(always)]
    fn integer(&self, words: &Words) -> Option<i64> {
        let number = self.number(words);
        match number.dtype() {
            DType::I64 => Some(number.to_bits() as i64),
            dtype => number.to_i128().try_into().ok().filter(|_| dtype.is_integer()),
        }
    }

    /// As an index into a list.
    #[inline(always)]
    fn place(&self, words: &Words, len: usize) -> Option<usize> {
        place_among(self.integer(words)?, len)
    }
}

/// Leaves a result's bits, and whether it is one of Python's numbers.
#[inline(always)]
fn give(words: &Words, bits: u64, is_weak: bool) {
    words.set(Exchange::scalar(0), bits);
    words.set(Exchange::scalar(1), is_weak.into());
}

impl Shortcut {
    pub fn of(procedure: &Procedure, id: StepId) -> Option<Self> {
        let step = &procedure.steps[id];
        let Action::Apply(application) = &step.action else { return None };
        let object =
            if let Some(&Place::Object(object)) = step.inputs.first() { procedure.objects - object } else { 0 };
        let first = match (&application.operation, &application.args[..]) {
            (Operation::Host { .. }, [_, Sketch::Opaque(_), ..]) => 2,
            (_, [Sketch::Import(_) | Sketch::Argument(_) | Sketch::Container(..), ..]) => 1,
            _ => return None,
        };
        let (mut numbers, mut place) = (SmallVec::<[_; 2]>::new(), 0);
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
                    Operand::Variable { place: std::mem::replace(&mut place, next), dtype, size: dtype.size(), is_weak }
                }
                _ => return None,
            });
        }
        let result = match application.result {
            Sketch::None => None,
            Sketch::Scalar(dtype, is_weak) if !dtype.is_complex() => Some((dtype, is_weak)),
            _ => return None,
        };
        let is_list = matches!(application.args[0], Sketch::Container(Container::List, _));
        let errand = match (&application.operation, is_list, numbers.len()) {
            (Operation::Len, _, 0) => Errand::Len,
            (Operation::Get, true, 1) => Errand::Item,
            (Operation::Set, true, 2) => Errand::SetItem,
            (Operation::Add, true, 1) => Errand::Append,
            (Operation::Pop, true, 1) => Errand::Pop,
            (Operation::Get, false, 1) => Errand::Value,
            (Operation::Set, false, 2) => Errand::SetValue,
            (Operation::Contains, false, 1) => Errand::Contains,
            (Operation::Add, false, 1) => Errand::Add,
            (Operation::Host { .. }, _, 0) => Errand::HostOfNone,
            (Operation::Host { .. }, _, 1) => Errand::HostOfOne,
            (Operation::Host { .. }, _, 2) => Errand::HostOfTwo,
            _ => return None,
        };
        numbers.resize(2, Operand::Constant(Real { dtype: DType::I64, is_weak: true, bits: 0 }));
        Some(Shortcut { errand, step: id, object, numbers: [numbers[0], numbers[1]], result })
    }

    /// `errand` is its own, as a constant. It needs no poll, since the loop around it counts its rounds.
    #[inline(always)]
    pub fn take(&self, errand: Errand, frame: &Frame<'_>, words: &Words) -> Option<()> {
        let [first, second] = &self.numbers;
        match errand {
            Errand::Len => {
                let len = self.list(frame).map(|list| list.len()).or_else(|| Some(self.table(frame)?.len()));
                len.map(|len| give(words, len as u64, true))
            }
            Errand::Item => {
                let items = self.list(frame)?;
                self.give_item(items.real(first.place(words, items.len())?)?, words)
            }
            Errand::SetItem => {
                let mut items = self.list(frame)?;
                let place = first.place(words, items.len())?;
                items.replace(place, second.real(words))
            }
            Errand::Append => self.list(frame)?.push(first.real(words)),
            Errand::Pop => {
                let mut items = self.list(frame).filter(|_| first.integer(words) == Some(-1))?;
                self.give_item(items.real(items.len().checked_sub(1)?)?, words).map(|()| items.forget_last())
            }
            Errand::Value => match self.table(frame)?.value_of_whole(first.integer(words)?)?? {
                Datum::Real(real) => self.give_item(*real, words),
                _ => None,
            },
            Errand::SetValue => {
                let (mut table, key, real) = (self.table(frame)?, first.integer(words)?, second.real(words));
                match table.value_of_whole(key)? {
                    Some(Datum::Real(value)) => *value = real,
                    Some(_) => return None,
                    None => table.add_whole(key, first.real(words), Datum::Real(real))?,
                }
                Some(())
            }
            Errand::Contains => {
                let place = self.table(frame)?.place_of_whole(first.integer(words)?)?;
                give(words, place.is_some().into(), true);
                Some(())
            }
            Errand::Add => {
                let (mut table, key) = (self.table(frame)?, first.integer(words)?);
                table.place_of_whole(key)?.map(drop).or_else(|| table.add_whole(key, first.real(words), Datum::None))
            }
            Errand::HostOfNone => self.call_host(frame, words, &[]),
            Errand::HostOfOne => self.call_host(frame, words, &[first.number(words)]),
            Errand::HostOfTwo => self.call_host(frame, words, &[first.number(words), second.number(words)]),
        }
    }

    #[inline(always)]
    fn subject<'f>(&self, frame: &'f Frame<'_>) -> Option<&'f Datum> {
        frame.objects.get(frame.objects.len().wrapping_sub(self.object))?.as_ref()
    }

    #[inline(always)]
    fn list<'f>(&self, frame: &'f Frame<'_>) -> Option<RefMut<'f, Items>> {
        if let Datum::List(list) = self.subject(frame)? { list.as_it_is() } else { None }
    }

    #[inline(always)]
    fn table<'f>(&self, frame: &'f Frame<'_>) -> Option<RefMut<'f, Table>> {
        if let Datum::Table(table) = self.subject(frame)? { table.try_borrow_mut().ok() } else { None }
    }

    #[inline(always)]
    fn give_item(&self, real: Real, words: &Words) -> Option<()> {
        let (dtype, is_weak) = self.result?;
        (real.dtype == dtype && is_weak != Some(!real.is_weak)).then(|| give(words, real.bits, real.is_weak))
    }

    #[inline(always)]
    fn call_host(&self, frame: &Frame<'_>, words: &Words, numbers: &[Scalar]) -> Option<()> {
        let (subject, quick) = frame.quick.get(self.step)?.as_ref()?;
        if let Some(Datum::Opaque(known)) = subject
            && let Some(Datum::Opaque(own)) = self.subject(frame)
            && !Rc::ptr_eq(known, own)
        {
            return None;
        }
        let (dtype, is_weak) = (self.result?.0, self.result?.1?);
        quick(dtype, numbers).map(|bits| give(words, bits, is_weak))
    }
}
