//! The lane IR: straight-line code over a few primitives, with no vector width in it.
//!
//! An op's body is a function from [`Lane`]s to a [`Lane`]. What a target lacks is rewritten as the code is built, so
//! an emitter sees only primitives that it has an instruction for.

mod build;
mod dtypes;
mod ir;
pub(crate) mod math;
mod narrow;
mod outline;
mod primitives;
pub(crate) mod range;

pub(crate) use build::{Features, Lanes};
pub(crate) use ir::{Callee, Code, Format, Fragment, Inst, Prim, Ty, ValueId};
pub(crate) use narrow::Narrowing;
pub(crate) use primitives::{IntoLane, Lane};

use crate::base::tensor::DType;

/// The dtypes that an elementwise op is applied to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Signature<'a> {
    pub inputs: &'a [DType],
    pub output: DType,
}

/// An elementwise op in lane code. Arguments and result are in the form that [`Ty::of`] describes, so a body that
/// can leave its dtype's range ends with [`Lane::round_to`].
pub(crate) type LaneBody = for<'a> fn(&[Lane<'a>], Signature<'_>) -> Lane<'a>;
