//! The commonest operations, which take and give only numbers, straight on the words that machine code has for those.
//!
//! A shortcut either does all that its step would, or nothing, and then the step is taken.

use crate::backend::Exchange;
use crate::runtime::frame::words::Words;
use std::cell::RefMut;
use std::rc::Rc;

use smallvec::SmallVec;

use super::{Datum, Real, Table};
use crate::base::sketch::{Container, Sketch};
use crate::base::tensor::{DType, Scalar};
use crate::ir::procedure::{Action, ObjectId, Operation, Place, Step, StepId};
use crate::runtime::frame::Frame;

pub(in crate::runtime::frame) struct Shortcut {
    take: Take,
    step: StepId,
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

type Take = fn(&Shortcut, &Frame<'_>, &Words) -> Option<()>;

impl Operand {
    #[inline(always)]
    fn real(self, words: &Words) -> Real {
        let word = |place: usize| words.get(Exchange::scalar(place));
        match self {
            Operand::Variable { place, dtype, is_weak, mask } => {
                Real { dtype, is_weak: is_weak.unwrap_or_else(|| word(place + 1) as u8 != 0), bits: word(place) & mask }
            }
            Operand::Constant(real) => real,
        }
    }

    #[inline(always)]
    fn number(self, words: &Words) -> Scalar {
        let real = self.real(words);
        Scalar::of_real(real.dtype, real.bits)
    }

    #[inline(always)]
    fn integer(self, words: &Words) -> Option<i64> {
        let number = self.number(words);
        match number.dtype() {
            DType::I64 => Some(number.to_bits() as i64),
            dtype => number.to_i128().try_into().ok().filter(|_| dtype.is_integer()),
        }
    }

    /// As an index into a list.
    #[inline(always)]
    fn place(self, words: &Words, len: usize) -> Option<usize> {
        self.integer(words).map(|index| (index as usize).wrapping_add(if index < 0 { len } else { 0 }))
    }
}

/// Leaves a result's bits, and whether it is one of Python's numbers.
#[inline(always)]
fn give(words: &Words, bits: u64, is_weak: bool) {
    words.set(Exchange::scalar(0), bits);
    words.set(Exchange::scalar(1), is_weak.into());
}

impl Shortcut {
    pub fn of((id, step): (StepId, &Step)) -> Option<Self> {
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
        let is_list = matches!(application.args[0], Sketch::Container(Container::List, _));
        let take: Take = match (&application.operation, is_list, numbers.len()) {
            (Operation::Len, _, 0) => Shortcut::len,
            (Operation::Get, true, 1) => Shortcut::item,
            (Operation::Get, false, 1) => Shortcut::value,
            (Operation::Contains, false, 1) => Shortcut::contains,
            (Operation::Pop, true, 1) => Shortcut::pop,
            (Operation::Set, true, 2) => Shortcut::set_item,
            (Operation::Set, false, 2) => Shortcut::set_value,
            (Operation::Add, true, 1) => Shortcut::append,
            (Operation::Host { .. }, _, 0..=2) => Shortcut::call_host,
            _ => return None,
        };
        Some(Shortcut { take, step: id, object, numbers, result })
    }

    /// It needs no poll, since the loop around it counts its rounds.
    #[inline(always)]
    pub fn take(&self, frame: &Frame<'_>, words: &Words) -> Option<()> {
        (self.take)(self, frame, words)
    }

    #[inline(always)]
    fn subject<'f>(&self, frame: &'f Frame<'_>) -> Option<&'f Datum> {
        frame.objects.get(frame.object(self.object?))?.as_ref()
    }

    #[inline(always)]
    fn list<'f>(&self, frame: &'f Frame<'_>) -> Option<RefMut<'f, Vec<Datum>>> {
        if let Datum::List(list) = self.subject(frame)? { list.try_borrow_mut().ok() } else { None }
    }

    #[inline(always)]
    fn table<'f>(&self, frame: &'f Frame<'_>) -> Option<RefMut<'f, Table>> {
        if let Datum::Table(table) = self.subject(frame)? { table.try_borrow_mut().ok() } else { None }
    }

    #[inline(always)]
    fn give_item(&self, item: &Datum, words: &Words) -> Option<()> {
        let (Datum::Real(real), (dtype, is_weak)) = (item, self.result?) else { return None };
        (real.dtype == dtype && is_weak != Some(!real.is_weak)).then(|| give(words, real.bits, real.is_weak))
    }

    fn len(&self, frame: &Frame<'_>, words: &Words) -> Option<()> {
        let len = self.list(frame).map(|list| list.len()).or_else(|| Some(self.table(frame)?.len()));
        len.map(|len| give(words, len as u64, true))
    }

    fn item(&self, frame: &Frame<'_>, words: &Words) -> Option<()> {
        let items = self.list(frame)?;
        self.give_item(items.get(self.numbers[0].place(words, items.len())?)?, words)
    }

    fn value(&self, frame: &Frame<'_>, words: &Words) -> Option<()> {
        self.give_item(self.table(frame)?.value_of_whole(self.numbers[0].integer(words)?)??, words)
    }

    fn contains(&self, frame: &Frame<'_>, words: &Words) -> Option<()> {
        self.table(frame)?
            .place_of_whole(self.numbers[0].integer(words)?)
            .map(|place| give(words, place.is_some().into(), true))
    }

    fn pop(&self, frame: &Frame<'_>, words: &Words) -> Option<()> {
        let mut items = self.list(frame).filter(|_| self.numbers[0].integer(words) == Some(-1))?;
        self.give_item(items.last()?, words)?;
        // A real number owns nothing.
        items.pop().map(std::mem::forget)
    }

    fn set_item(&self, frame: &Frame<'_>, words: &Words) -> Option<()> {
        let mut items = self.list(frame)?;
        let place = self.numbers[0].place(words, items.len())?;
        let Datum::Real(item) = items.get_mut(place)? else { return None };
        *item = self.numbers[1].real(words);
        Some(())
    }

    fn set_value(&self, frame: &Frame<'_>, words: &Words) -> Option<()> {
        let mut table = self.table(frame)?;
        let Datum::Real(value) = table.value_of_whole(self.numbers[0].integer(words)?)?? else { return None };
        *value = self.numbers[1].real(words);
        Some(())
    }

    fn append(&self, frame: &Frame<'_>, words: &Words) -> Option<()> {
        let items = &mut *self.list(frame)?;
        // `push` would build the item elsewhere, a field at a time, and then wait to load that whole.
        items.spare_capacity_mut().first_mut()?.write(Datum::Real(self.numbers[0].real(words)));
        // SAFETY: the next item has just been written.
        unsafe { items.set_len(items.len() + 1) };
        Some(())
    }

    fn call_host(&self, frame: &Frame<'_>, words: &Words) -> Option<()> {
        let (subject, quick) = frame.quick.get(self.step)?.as_ref()?;
        if let Some(Datum::Opaque(known)) = subject
            && let Some(Datum::Opaque(own)) = self.subject(frame)
            && !Rc::ptr_eq(known, own)
        {
            return None;
        }
        let (dtype, is_weak) = (self.result?.0, self.result?.1?);
        let bits = match &self.numbers[..] {
            [a] => quick(dtype, &[a.number(words)]),
            [a, b] => quick(dtype, &[a.number(words), b.number(words)]),
            _ => quick(dtype, &[]),
        };
        bits.map(|bits| give(words, bits, is_weak))
    }
}
