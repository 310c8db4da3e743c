//! A strip: the lane code for one element of a pass.

use std::fmt;

use super::Role;
use crate::base::tensor::DType;
use crate::ir::graph::Monoid;
use crate::ir::lane::{Code, Format, Inst, Narrowing, ValueId};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Strip {
    pub code: Code,
    /// They happen after every load, which is what makes an update in place safe.
    pub stores: Vec<Store>,
    pub ports: Vec<Port>,
    pub gathers: Vec<Gather>,
    /// Roughly the vector instructions for one element.
    pub cost: usize,
    /// Whether its pass has one axis, so that a run is likely to be long.
    pub is_flat: bool,
    /// The bytes of the narrowest lanes that would do for all of it: 1, 2 or 4.
    pub lane_bytes: usize,
}

/// What a strip's code takes one of its operands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Port {
    pub role: Role,
    pub dtype: DType,
    /// Whether it is one value for the whole pass.
    pub is_fixed: bool,
    /// Whether it has half floats whose bits the code never sees, so that `f32`s would serve as well.
    pub may_widen: bool,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Store {
    pub operand: u32,
    pub value: ValueId,
    pub sink: Sink,
}

/// What becomes of a stored value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Sink {
    Element(Format),
    /// Only the total is stored. With `is_fused`, a value that is a product is added to it without being rounded.
    Total {
        monoid: Monoid,
        is_fused: bool,
    },
    /// Only the place of the first greatest or least value, of `dtype`, is stored.
    Place {
        monoid: Monoid,
        dtype: DType,
        position: u32,
    },
}

/// The operands that go with an [`Inst::Gather`].
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Gather {
    pub source: u32,
    /// The length of the axis that it reads along, and the source's stride along that.
    pub size: u32,
    pub stride: u32,
    /// Where to report an index that is out of range. Without it, such an index is clamped.
    pub status: Option<u32>,
    /// The operands that its index comes from.
    pub index_from: Vec<u32>,
}

impl Strip {
    pub fn new(code: Code, stores: Vec<Store>, mut ports: Vec<Port>, mut gathers: Vec<Gather>, is_flat: bool) -> Self {
        let results = || stores.iter().map(|store| store.value);
        let mut cost = stores.len();
        for ((ty, inst), is_hot) in code.values.iter().zip(code.hot_values(results())) {
            cost += (usize::from(is_hot) << usize::from(ty.is_64()))
                * match inst {
                    Inst::Const(_) => 0,
                    Inst::Gather { .. } => 16,
                    Inst::Call { .. } => 200,
                    _ => 1,
                };
            if let Inst::Gather { operand, at, .. } = inst
                && let Some(gather) = gathers.iter_mut().find(|gather| gather.source == *operand)
            {
                gather.index_from.extend(code.values.iter().zip(code.needed_by([*at])).filter_map(
                    |((_, inst), is_needed)| match inst {
                        Inst::Load { operand, .. } | Inst::Gather { operand, .. } if is_needed => Some(*operand),
                        _ => None,
                    },
                ));
            }
        }
        if ports.iter().any(|port| port.dtype == DType::F16) {
            let loads =
                code.values.iter().zip(code.needed_by(results())).filter_map(|((_, inst), is_needed)| match *inst {
                    Inst::Load { operand, format } if is_needed => Some((operand, format)),
                    _ => None,
                });
            let stored = stores.iter().filter_map(|store| match store.sink {
                Sink::Element(format) => Some((store.operand, format)),
                _ => None,
            });
            let moved = Vec::from_iter(loads.chain(stored));
            for (operand, port) in (0..).zip(&mut ports) {
                port.may_widen = moved.contains(&(operand, Format::F16)) && !moved.contains(&(operand, Format::U16));
            }
        }
        let stored_bytes = |store: &Store| match store.sink {
            Sink::Element(format) => format.size(),
            Sink::Total { monoid: Monoid::Sum | Monoid::Product, .. } => 4,
            Sink::Total { .. } => ports[store.operand as usize].dtype.size(),
            Sink::Place { dtype, .. } => dtype.size(),
        };
        let fits = |&bytes: &usize| {
            stores.iter().all(|store| stored_bytes(store) <= bytes)
                && Narrowing::new(&code, results(), 8 * bytes as u32).is_some()
        };
        let lane_bytes = [1, 2].into_iter().find(fits).unwrap_or(4);
        Strip { code, stores, ports, gathers, cost, is_flat, lane_bytes }
    }
}

impl fmt::Display for Strip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.code)?;
        for Store { operand, value, sink } in &self.stores {
            let action = match sink {
                Sink::Element(format) => format!("store.{format:?}"),
                Sink::Total { monoid, .. } => format!("{monoid:?}"),
                Sink::Place { monoid, .. } => format!("arg{monoid:?}"),
            };
            writeln!(f, "  {} operand{operand} v{value}", action.to_lowercase())?;
        }
        Ok(())
    }
}
