//! What is known of the sizes of a slot's array. Each run has sizes of its own, so only this is passed on.

use smallvec::SmallVec;

use crate::base::error::Result;
use crate::front::builder::{Condition, Draft, Expr, Value as Built};
use crate::front::trace::machine::Machine;
use crate::ir::graph::{Operation, Shape, Size};
use crate::ir::procedure::{Place, Slot, Variable, slice_of};

#[derive(Clone, Copy, PartialEq)]
pub(in crate::front::trace) enum Extent {
    Any,
    Fixed(usize),
    /// It broadcasts, as the length of `x[:1]` does.
    AtMostOne,
    /// The place of a formula of the signature's named sizes. It tells a caller what to allocate, so a host's own
    /// function has none.
    Formula(usize),
}

pub(super) type Extents = SmallVec<[Extent; 4]>;

/// Where a named size of a graph is: as an axis of an array, as a variable, or as a formula of others.
pub(super) fn place_of_size(draft: &Draft, named: usize) -> Option<Result<(Place, usize), Size>> {
    let formula = || draft.graph.abbreviations.iter().find(|known| known.0 == named).map(|known| Err(known.1.clone()));
    draft.graph.origin_of(named).map(|(param, axis)| Ok((draft.inputs[param], axis))).or_else(formula)
}

impl<'p> Machine<'p> {
    /// For a size in the signature's terms, if one is known.
    pub(super) fn extent(&mut self, formula: Option<Size>) -> Extent {
        let formulas = &mut self.native.formulas;
        match formula {
            Some(Size::Const(size)) => Extent::Fixed(size.max(0) as usize),
            Some(formula @ Size::Symbolic(_)) if !self.is_python && !formula.is_unwieldy() => {
                Extent::Formula(formulas.iter().position(|known| *known == formula).unwrap_or_else(|| {
                    formulas.push(formula);
                    formulas.len() - 1
                }))
            }
            _ => Extent::Any,
        }
    }

    pub(super) fn formula_of(&self, extent: Extent) -> Option<Size> {
        match extent {
            Extent::Fixed(size) => Some(Size::Const(size as i64)),
            Extent::Formula(place) => Some(self.native.formulas[place].clone()),
            Extent::Any | Extent::AtMostOne => None,
        }
    }

    /// The sizes of an array in the signature's terms. Those that are not known are invalid.
    pub fn formulas_of(&self, slot: Slot) -> Shape {
        self.native.arrays[slot]
            .extents
            .iter()
            .map(|&extent| self.formula_of(extent).unwrap_or(Size::Invalid))
            .collect()
    }

    /// The same for a lasting integer.
    pub fn formula_natively(&self, x: &Expr) -> Option<Size> {
        match x.value {
            Built::Outer { variable, .. } => self.native.writer.formula(variable),
            _ => x.as_index()?.try_into().ok().map(Size::Const),
        }
    }

    /// The same for a size of the run.
    fn in_signature(&self, size: &Size) -> Option<Size> {
        size.substituted(&mut |named| {
            let place = place_of_size(&self.builder.draft(), named)?;
            match place {
                Ok((Place::Array(slot), axis)) => self.formula_of(self.native.arrays[slot].extents[axis]),
                Ok((place, _)) => self.native.writer.formula(place.variable()?),
                Err(formula) => self.in_signature(&formula),
            }
        })
    }

    /// Has a typed kernel check, before it writes anything, what every call requires of its arguments' sizes in this run.
    pub(super) fn require_early(&mut self) -> Result<()> {
        if self.outside.is_some() || self.is_op || self.native.waiting.iter().any(|way| way.strong_count() > 0) {
            return Ok(());
        }
        let requirements = self.builder.draft().graph.requirements.clone();
        for requirement in requirements {
            let Some(sizes) = requirement.sizes().map(|size| self.in_signature(size)).collect::<Option<Vec<_>>>()
            else {
                continue;
            };
            let condition = if requirement.equal { Condition::Equal } else { Condition::AtMost }(
                sizes[0].clone(),
                sizes[1].clone(),
            );
            self.signature.set_span(requirement.span);
            let require = || {
                self.signature.draft().require(condition, &Vec::from_iter(&sizes[2..]), |_| requirement.message.clone())
            };
            self.signature.raising(requirement.exception, require).map_err(|error| error.at(requirement.span))?;
        }
        Ok(())
    }

    pub(super) fn extents_of(&mut self, x: &Expr) -> Extents {
        let extent = |size: &Size| match size.as_const() {
            Some(size) => Extent::Fixed(size.max(0) as usize),
            None if self.builder.draft().at_most_one.contains(size) => Extent::AtMostOne,
            None if self.is_python => Extent::Any,
            // A run that took a size for any other would not broadcast it.
            None => self.extent(self.in_signature(size).filter(|formula| *formula != Size::ONE)),
        };
        x.sizes().iter().map(extent).collect()
    }

    pub(super) fn sliced(&mut self, extent: Extent, parts: [Option<&Expr>; 3]) -> Extent {
        let literals = parts.map(|part| {
            part.and_then(Expr::as_index).map(|value| value.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
        });
        let are_literal = parts.iter().zip(literals).all(|(part, literal)| part.is_none() || literal.is_some());
        let variables =
            parts.map(|part| if let Built::Outer { variable, .. } = part?.value { Some(variable) } else { None });
        let is_single = match (literals, variables) {
            _ if parts[2].is_some() && literals[2] != Some(1) => false,
            (_, [Some(start), Some(stop), _]) => self.native.offsets.get(&stop) == Some(&(start, 1)),
            ([start, Some(stop), _], _) => are_literal && stop != 0 && stop.checked_sub(start.unwrap_or(0)) == Some(1),
            ([start, ..], _) => are_literal && start == Some(-1),
        };
        match extent {
            Extent::Fixed(size) if are_literal && let Ok((_, count, _)) = slice_of(size, literals) => {
                Extent::Fixed(count)
            }
            Extent::Fixed(0 | 1) | Extent::AtMostOne => Extent::AtMostOne,
            _ if is_single => Extent::AtMostOne,
            _ if self.is_python => Extent::Any,
            _ => self.extent(self.slice_length(extent, parts)),
        }
    }

    fn slice_length(&self, extent: Extent, [start, stop, step]: [Option<&Expr>; 3]) -> Option<Size> {
        let (size, step) = (self.formula_of(extent)?, step.map_or(Some(1), Expr::as_index)?);
        if step != 1 {
            let stride = i64::try_from(step.unsigned_abs()).ok().filter(|_| start.or(stop).is_none())?;
            return Some((&size + &Size::Const(stride - 1)).floor_div(&Size::Const(stride)));
        }
        let place = |bound: &Expr| match self.formula_natively(bound)? {
            bound if bound.is_never_negative() => Some(bound.smaller(&size)),
            bound @ Size::Const(_) => Some((&bound + &size).positive_part()),
            _ => None,
        };
        Some((&stop.map_or(Some(size.clone()), place)? - &start.map_or(Some(Size::ZERO), place)?).positive_part())
    }

    /// The size of an axis, as a lasting number.
    pub fn size_natively(&mut self, slot: Slot, axis: usize) -> Expr {
        if let Extent::Fixed(size) = self.native.arrays[slot].extents[axis] {
            return self.builder.int(size as i128);
        }
        let variable = self.size_of_axis(slot, axis);
        self.outer(variable, true)
    }

    pub(super) fn has_places(&self, size: &Size) -> bool {
        let has_place = |named| {
            let place = place_of_size(&self.builder.draft(), named);
            place.is_some_and(|place| place.err().is_none_or(|own| self.has_places(&own)))
        };
        size.names().into_iter().all(has_place)
    }

    /// Works out a size of the run, or else of the signature.
    pub(super) fn write_size(&mut self, size: &Size, is_of_run: bool) -> Option<Variable> {
        size.compute(&mut |operation| {
            Some(match operation {
                Operation::Const(value) => self.native.writer.constant(value),
                Operation::Named(named) => {
                    let place = place_of_size(&if is_of_run { &self.builder } else { &self.signature }.draft(), named)?;
                    match place {
                        Ok((Place::Array(slot), axis)) => self.size_of_axis(slot, axis),
                        Ok((place, _)) => self.native.writer.widened(place.variable()?),
                        Err(formula) => self.write_size(&formula, is_of_run)?,
                    }
                }
                Operation::Apply(op, a, b) => self.native.writer.on_sizes(op, a, b),
            })
        })
    }
}
