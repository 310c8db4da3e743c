//! Between a step's places, and the values that they are the parts of.

use std::cell::RefCell;
use std::rc::Rc;
use std::slice::Iter;

use super::{Datum, Table, Tuple};
use crate::base::error::{Error, Result, error};
use crate::base::sketch::{Container, Holder, Length, Sketch};
use crate::base::tensor::{DType, Scalar};
use crate::ir::procedure::Place;
use crate::runtime::frame::Frame;

/// The inputs of a step that are still to be used.
pub(in crate::runtime::frame) struct Boxer<'b, 'f> {
    pub frame: &'b Frame<'f>,
    pub places: Iter<'b, Place>,
    pub scalars: Iter<'b, Scalar>,
}

fn misplaced() -> Error {
    error!(Internal, "a step's inputs do not make its arguments")
}

#[cold]
fn unexpected(datum: &Datum) -> Error {
    error!(
        Type as NotImplementedError,
        "this gives a `{}` of another type or shape than it was compiled for",
        datum.class()
    )
}

/// How many places it has.
fn width(sketch: &Sketch) -> usize {
    match sketch {
        Sketch::Scalar(_, is_weak) => 1 + usize::from(is_weak.is_none()),
        Sketch::Array(..) | Sketch::Container(..) | Sketch::Opaque(_) => 1,
        Sketch::Items(_, items) => items.iter().map(width).sum(),
        Sketch::Either(options) => 1 + options.iter().map(width).sum::<usize>(),
        _ => 0,
    }
}

impl Boxer<'_, '_> {
    #[inline]
    pub fn value(&mut self, sketch: &Sketch) -> Result<Datum> {
        match *sketch {
            Sketch::Scalar(_, is_weak) => {
                let number = self.scalar()?;
                let is_weak = is_weak.map_or_else(|| self.scalar().map(|flag| flag.to_bits() != 0), Ok)?;
                Ok(Datum::number(number, is_weak))
            }
            Sketch::Array(..) | Sketch::Container(..) | Sketch::Opaque(_) => {
                self.places.next().and_then(|&place| self.frame.datum(place)).ok_or_else(misplaced)
            }
            _ => self.other(sketch),
        }
    }

    #[inline]
    fn scalar(&mut self) -> Result<Scalar> {
        self.places.next().and(self.scalars.next()).copied().ok_or_else(misplaced)
    }

    fn other(&mut self, sketch: &Sketch) -> Result<Datum> {
        Ok(match *sketch {
            Sketch::None => Datum::None,
            Sketch::Int(value) if let Ok(value) = i64::try_from(value) => Datum::python(value),
            Sketch::Number(number, is_weak) => Datum::number(number, is_weak),
            Sketch::Items(ref holder, ref items) => {
                let items = items.iter().map(|item| self.value(item)).collect::<Result<Vec<_>>>()?;
                match holder {
                    Holder::Tuple => Datum::Tuple(Rc::new(Tuple { record: None, items })),
                    Holder::Record(record) => Datum::Tuple(Rc::new(Tuple { record: Some(record.clone()), items })),
                    Holder::Container(Container::List) => Datum::list(items),
                    &Holder::Container(container) => Datum::Table(Rc::new(RefCell::new(Table::of(container, items)?))),
                }
            }
            Sketch::Either(ref options) => {
                let (tag, mut chosen) = (self.scalar()?.to_bits() as usize, None);
                for (place, option) in options.iter().enumerate() {
                    if place == tag {
                        chosen = Some(self.value(option)?);
                    } else {
                        let scalars = self.places.by_ref().take(width(option)).filter_map(Place::variable).count();
                        self.scalars.by_ref().take(scalars).for_each(drop);
                    }
                }
                chosen.ok_or_else(misplaced)?
            }
            _ => Datum::Constant(Rc::new(sketch.clone())),
        })
    }
}

/// Calls `give` for each place of `sketch`, with its part of `datum`.
#[inline]
pub(in crate::runtime::frame) fn unbox(
    sketch: &Sketch,
    datum: Datum,
    give: &mut dyn FnMut(Option<Datum>) -> Result<()>,
) -> Result<()> {
    match (sketch, datum) {
        (&Sketch::Scalar(dtype, Some(is_weak)), Datum::Real(real))
            if (real.dtype, real.is_weak) == (dtype, is_weak) =>
        {
            give(Some(Datum::Real(real)))
        }
        (Sketch::None, _) => Ok(()),
        (_, datum) if fits(sketch, &datum) => take_apart(sketch, &datum, give),
        (_, datum) => Err(unexpected(&datum)),
    }
}

fn fits(sketch: &Sketch, datum: &Datum) -> bool {
    match (sketch, datum) {
        (&Sketch::Scalar(dtype, wanted), _) => {
            datum.as_number().is_some_and(|(number, is_weak)| number.dtype() == dtype && wanted != Some(!is_weak))
        }
        (Sketch::Array(dtype, lengths), Datum::Array(array)) => {
            (array.dtype(), array.shape().len()) == (*dtype, lengths.len())
                && lengths.iter().zip(array.shape()).all(|(length, &size)| length.allows(size))
        }
        (Sketch::Items(holder, items), Datum::Tuple(tuple)) => {
            *holder == tuple.record.clone().map_or(Holder::Tuple, Holder::Record)
                && items.len() == tuple.items.len()
                && items.iter().zip(&tuple.items).all(|(sketch, item)| fits(sketch, item))
        }
        (Sketch::Container(container, _), Datum::List(_)) => *container == Container::List,
        (Sketch::Container(container, _), Datum::Table(table)) => *container == table.borrow().container(),
        (Sketch::Either(options), _) => options.iter().any(|option| fits(option, datum)),
        (Sketch::Opaque(class), Datum::Constant(constant)) if &**class == Sketch::STR => {
            matches!(**constant, Sketch::Text(_))
        }
        (Sketch::Opaque(class), _) => {
            class.is_empty() || (&**class != Sketch::STR && matches!(datum, Datum::Opaque(_)))
        }
        (Sketch::None, Datum::None) => true,
        (_, Datum::Constant(constant)) => **constant == *sketch,
        _ => false,
    }
}

/// `datum` fits.
fn take_apart(sketch: &Sketch, datum: &Datum, give: &mut dyn FnMut(Option<Datum>) -> Result<()>) -> Result<()> {
    match (sketch, datum) {
        (Sketch::Scalar(_, wanted), _) if let Some((_, is_weak)) = datum.as_number() => {
            give(Some(datum.clone()))?;
            if wanted.is_none() { give(Some(Datum::scalar(is_weak.into()))) } else { Ok(()) }
        }
        (Sketch::Items(_, items), Datum::Tuple(tuple)) => {
            items.iter().zip(&tuple.items).try_for_each(|(sketch, item)| take_apart(sketch, item, give))
        }
        (Sketch::Either(options), _) => {
            // An axis broadcasts only in the option that knows it to be short, and a constant is better than any string.
            let vagueness = |option: &Sketch| match option {
                Sketch::Array(_, lengths) => lengths.iter().filter(|length| **length == Length::Any).count(),
                _ => usize::from(!option.is_constant()),
            };
            let tag = (0..options.len())
                .filter(|&tag| fits(&options[tag], datum))
                .min_by_key(|&tag| vagueness(&options[tag]));
            give(tag.map(|tag| Datum::scalar(Scalar::from_i128(DType::I64, tag as i128))))?;
            options.iter().enumerate().try_for_each(|(place, option)| match Some(place) == tag {
                true => take_apart(option, datum, give),
                false => (0..width(option)).try_for_each(|_| give(None)),
            })
        }
        _ if sketch.is_constant() => Ok(()),
        _ => give(Some(datum.clone())),
    }
}
