//! Collects lane code, with each distinct instruction once.

use std::cell::RefCell;

use hashbrown::HashMap;

use super::range::Range;
use super::{Callee, Code, Inst, Lane, Ty, ValueId};
use crate::base::tensor::DType;

/// The optional primitives that a target has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Features {
    /// Fused multiply-add. It changes results, so it is a property of the CPU and the same for every emitter.
    pub fma: bool,
    /// Conversions between `f32` and `f16`.
    pub f16: bool,
    /// Scaling by a power of two in one step.
    pub scale: bool,
    /// There is one lane, so a branch is quicker than a choice whose result is waited for.
    pub is_scalar: bool,
}

/// Lane code under construction.
pub(crate) struct Lanes {
    pub features: Features,
    pub(super) state: RefCell<State>,
}

#[derive(Default)]
pub(super) struct State {
    code: Code,
    pub ranges: Vec<Range>,
    known: HashMap<(Ty, Inst), ValueId>,
    /// The 16 bits that a half float was widened from.
    pub half_bits: HashMap<(ValueId, DType), ValueId>,
    /// The value that a half float was rounded from.
    pub unrounded: HashMap<(ValueId, DType), ValueId>,
}

impl Lanes {
    pub fn new(features: Features) -> Self {
        let mut state = State::default();
        state.code.values.reserve(64);
        state.ranges.reserve(64);
        state.known.reserve(64);
        Lanes { features, state: RefCell::new(state) }
    }

    pub fn push(&self, ty: Ty, inst: Inst) -> Lane<'_> {
        let State { code, known, ranges, .. } = &mut *self.state.borrow_mut();
        let id = *known.entry((ty, inst)).or_insert_with_key(|value| {
            code.values.push(value.clone());
            ranges.push(code.next_range(ranges));
            code.values.len() as ValueId - 1
        });
        Lane { lanes: self, id, ty }
    }

    pub fn lane(&self, id: ValueId) -> Lane<'_> {
        Lane { lanes: self, id, ty: self.state.borrow().code.ty(id) }
    }

    pub fn inst(&self, id: ValueId) -> Inst {
        self.state.borrow().code.inst(id).clone()
    }

    /// A constant with these bits; a 32-bit type takes the low ones.
    pub fn bits(&self, ty: Ty, bits: u64) -> Lane<'_> {
        self.push(ty, Inst::Const(if ty.is_64() { bits } else { bits & 0xffff_ffff }))
    }

    /// A constant of a float type, rounded to it.
    pub fn float(&self, ty: Ty, value: f64) -> Lane<'_> {
        debug_assert!(ty.is_float());
        self.bits(ty, if ty.is_64() { value.to_bits() } else { (value as f32).to_bits().into() })
    }

    /// A constant mask.
    pub fn boolean(&self, value: bool) -> Lane<'_> {
        self.bits(Ty::M32, if value { u64::MAX } else { 0 })
    }

    /// Calls the symbol `name` for each lane.
    pub fn call<'a>(&'a self, name: &str, args: &[Lane<'a>], result: Ty) -> Lane<'a> {
        let wanted = Callee { name: name.into(), params: args.iter().map(|arg| arg.ty).collect(), result };
        let callee = self.state.borrow_mut().code.callee(&wanted);
        self.push(result, Inst::Call { callee, args: args.iter().map(|arg| arg.id).collect() })
    }

    pub fn finish(self) -> Code {
        self.state.into_inner().code
    }
}
