//! A strip: the lane code for one element of a pass.

use std::fmt;

use crate::graph::Monoid;
use crate::lane::{Code, Features, Format, Inst, Lane, Lanes, Ty, ValueId};
use crate::tensor::DType;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Strip {
    pub code: Code,
    /// They happen after every load, which is what makes an update in place safe.
    pub stores: Vec<Store>,
    /// For each operand, whether it is one value for the whole pass.
    pub fixed: Vec<bool>,
    /// For each gather site, its `Address` operand, and the operands that the rest of its address comes from.
    pub gathers: Vec<(u32, Vec<u32>)>,
    /// Roughly the vector instructions for one element.
    pub cost: usize,
    /// Whether its pass has one axis, so that a run is likely to be long.
    pub is_flat: bool,
    /// Whether lanes of 16 bits would do for all of it.
    pub is_narrow: bool,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Store {
    pub operand: u32,
    pub format: Format,
    pub value: ValueId,
    /// If present, the values are accumulated, and only the total is stored.
    pub reducer: Option<Reducer>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reducer {
    pub monoid: Monoid,
    /// A value of the strip.
    pub identity: ValueId,
    /// Of an accumulator and a value, or of two accumulators.
    pub combine: Fragment,
    /// From an accumulator to what is stored.
    pub finish: Fragment,
}

/// A function in lane code, all of whose values have one width.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fragment {
    pub code: Code,
    pub result: ValueId,
}

impl Store {
    pub(super) fn plain(operand: u32, value: Lane<'_>, dtype: DType) -> Self {
        let (value, format) = value.encode(dtype);
        Store { operand, format, value: value.id, reducer: None }
    }

    pub(super) fn reducing(operand: u32, value: Lane<'_>, dtype: DType, monoid: Monoid) -> Self {
        let (ty, features) = (Ty::of(dtype), value.lanes.features);
        let (combine, ()) = Fragment::new(features, ty, |total, value| {
            let combined = match monoid {
                Monoid::Sum => total + value,
                Monoid::Product => total * value,
                Monoid::Max => total.maximum(value, dtype),
                Monoid::Min | Monoid::First => total.minimum(value, dtype),
            };
            (combined, ())
        });
        let (finish, format) = Fragment::new(features, ty, |total, _| match monoid {
            Monoid::Sum | Monoid::Product => total.round_to(dtype).encode(dtype),
            Monoid::Max | Monoid::Min | Monoid::First => total.encode(dtype),
        });
        let identity = value.lanes.scalar(monoid.identity(dtype)).id;
        Store {
            operand,
            format,
            value: value.convert(ty).id,
            reducer: Some(Reducer { monoid, identity, combine, finish }),
        }
    }
}

impl Fragment {
    fn new<T>(features: Features, ty: Ty, body: impl for<'a> FnOnce(Lane<'a>, Lane<'a>) -> (Lane<'a>, T)) -> (Self, T) {
        let lanes = Lanes::new(features);
        let (result, extra) = body(lanes.push(ty, Inst::Arg(0)), lanes.push(ty, Inst::Arg(1)));
        let result = result.id;
        (Fragment { code: lanes.finish(), result }, extra)
    }
}

impl Strip {
    pub(super) fn new(code: Code, stores: Vec<Store>, fixed: Vec<bool>, addresses: &[u32], is_flat: bool) -> Self {
        let mut gathers: Vec<_> = addresses.iter().map(|&operand| (operand, vec![])).collect();
        let mut cost = stores.len();
        for (ty, inst) in &code.values {
            cost += (1 + usize::from(ty.is_64()))
                * match inst {
                    Inst::Const(_) => 0,
                    Inst::Gather { .. } => 16,
                    Inst::Call { guard: None, .. } => 200,
                    _ => 1,
                };
            if let Inst::Gather { address, site, .. } = inst {
                let (own, others) = &mut gathers[*site as usize];
                let needed = code.needed_by([*address]);
                others.extend(code.values.iter().zip(needed).filter_map(|((_, inst), needed)| match inst {
                    Inst::Load { operand, .. } if needed && operand != own => Some(*operand),
                    _ => None,
                }));
            }
        }
        let stores_narrow = stores.iter().all(|store| store.reducer.is_none() && store.format.size() <= 2);
        Strip { is_narrow: stores_narrow && code.fits_16_bits(), code, stores, fixed, gathers, cost, is_flat }
    }

    pub fn reduces(&self) -> bool {
        self.stores.iter().any(|store| store.reducer.is_some())
    }
}

impl fmt::Display for Strip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.code)?;
        for Store { operand, format, value, reducer } in &self.stores {
            let action = reducer.as_ref().map_or("store".into(), |reducer| format!("{:?}", reducer.monoid));
            writeln!(f, "  {}", format!("{action}.{format:?} operand{operand} v{value}").to_lowercase())?;
        }
        Ok(())
    }
}
