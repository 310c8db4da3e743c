//! Runs lane code on one lane, so that the math can be tested with any features on any CPU.

use super::{HOST_F32_1, HOST_F32_2, HOST_F64_1, HOST_F64_2};
use crate::ir::lane::{Code, Features, Inst, Lane, Lanes, Prim, Ty, ValueId};

/// The code of a function of two floats.
pub struct Evaluator {
    code: Code,
    result: ValueId,
    pub ty: Ty,
    pub fma: bool,
}

impl Evaluator {
    /// The function on each float type, with and without FMA.
    pub fn variants(function: impl for<'a> Fn(Lane<'a>, Lane<'a>) -> Lane<'a>) -> [Self; 4] {
        [(Ty::F32, true), (Ty::F32, false), (Ty::F64, true), (Ty::F64, false)]
            .map(|(ty, fma)| Self::new(&function, ty, Features { fma, ..Features::default() }))
    }

    pub fn new(function: impl for<'a> Fn(Lane<'a>, Lane<'a>) -> Lane<'a>, ty: Ty, features: Features) -> Self {
        let lanes = Lanes::new(features);
        let result = function(lanes.push(ty, Inst::Arg(0)), lanes.push(ty, Inst::Arg(1))).id;
        Evaluator { code: lanes.finish(), result, ty, fma: features.fma }
    }

    pub fn calls_host(&self) -> bool {
        !self.code.callees.is_empty()
    }

    pub fn smallest_normal(&self) -> f64 {
        if self.ty.is_64() { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() }
    }

    /// The nearest float of this function's type.
    pub fn round(&self, value: f64) -> f64 {
        decode(self.ty, encode(self.ty, value))
    }

    pub fn at(&self, x: f64, y: f64) -> f64 {
        decode(self.ty, self.values(x, y)[self.result as usize])
    }

    /// How many steps of arithmetic give a subnormal. Rare paths count, since a neighbouring lane may take them.
    pub fn subnormal_steps(&self, x: f64, y: f64) -> usize {
        use Prim::{Add, Convert, Div, Fma, Fms, Fnma, Mul, Scale, Sub};
        let is_slow = |((ty, inst), bits): &(&(Ty, Inst), u64)| {
            matches!(inst, Inst::Op(Add | Sub | Mul | Div | Fma | Fms | Fnma | Scale | Convert, _))
                && match ty {
                    Ty::F32 => f32::from_bits(*bits as u32).is_subnormal(),
                    Ty::F64 => f64::from_bits(*bits).is_subnormal(),
                    _ => false,
                }
        };
        self.code.values.iter().zip(self.values(x, y)).filter(is_slow).count()
    }

    fn values(&self, x: f64, y: f64) -> Vec<u64> {
        let mut values: Vec<u64> = Vec::with_capacity(self.code.values.len());
        for (ty, inst) in &self.code.values {
            let bits = match inst {
                Inst::Const(bits) => *bits,
                Inst::Arg(index) => encode(*ty, [x, y][*index as usize]),
                Inst::Op(prim, args) => {
                    let bits = |place: usize| values[args[place.min(args.len() - 1)] as usize];
                    apply(*prim, self.code.ty(args[0]), *ty, [bits(0), bits(1), bits(2)])
                }
                Inst::Call { callee, args, .. } => {
                    let arg = |place: usize| decode(*ty, values[args[place.min(args.len() - 1)] as usize]);
                    encode(*ty, call(&self.code.callees[*callee as usize].name, arg(0), arg(1)))
                }
                _ => panic!("math code does not touch memory"),
            };
            values.push(bits & (u64::MAX >> (64 - ty.bits())));
        }
        values
    }
}

/// Knuth's linear congruential generator. Only its high bits are good.
pub fn random_bits(seed: u64) -> impl Iterator<Item = u64> {
    let step = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(seed), step).skip(2)
}

fn encode(ty: Ty, value: f64) -> u64 {
    if ty.is_64() { value.to_bits() } else { (value as f32).to_bits().into() }
}

pub fn decode(ty: Ty, bits: u64) -> f64 {
    if ty.is_64() { f64::from_bits(bits) } else { f32::from_bits(bits as u32).into() }
}

fn call(name: &str, x: f64, y: f64) -> f64 {
    fn find<F: Copy>(symbols: &[(&str, F)], name: &str) -> Option<F> {
        symbols.iter().find(|symbol| symbol.0 == name).map(|symbol| symbol.1)
    }
    (find(HOST_F32_1, name).map(|f| f(x as f32).into()))
        .or_else(|| find(HOST_F32_2, name).map(|f| f(x as f32, y as f32).into()))
        .or_else(|| find(HOST_F64_1, name).map(|f| f(x)))
        .or_else(|| find(HOST_F64_2, name).map(|f| f(x, y)))
        .expect("every callee is a listed symbol")
}

/// `f32` arithmetic goes through `f64`: the second rounding changes nothing, except for a fused product.
fn apply(prim: Prim, from: Ty, to: Ty, [a, b, c]: [u64; 3]) -> u64 {
    let (x, y, z) = (decode(from, a), decode(from, b), decode(from, c));
    let signed = |bits: u64| if from.is_64() { bits as i64 } else { (bits as i32).into() };
    let mask = |set: bool| if set { u64::MAX } else { 0 };
    let fused = |x: f64, z: f64| match from {
        Ty::F32 => libm::fmaf(x as f32, y as f32, z as f32).to_bits().into(),
        _ => libm::fma(x, y, z).to_bits(),
    };
    match (prim, from.is_float()) {
        (Prim::Add, true) => encode(to, x + y),
        (Prim::Sub, true) => encode(to, x - y),
        (Prim::Mul, true) => encode(to, x * y),
        (Prim::Div, true) => encode(to, x / y),
        (Prim::Sqrt, true) => encode(to, x.sqrt()),
        (Prim::Scale, true) => encode(to, libm::scalbn(x, y as i32)),
        (Prim::Trunc, true) => encode(to, x.trunc()),
        (Prim::Rint, true) => encode(to, x.round_ties_even()),
        (Prim::Fma, true) => fused(x, z),
        (Prim::Fms, true) => fused(x, -z),
        (Prim::Fnma, true) => fused(-x, z),
        (Prim::Min, true) => [b, a][usize::from(x < y)],
        (Prim::Max, true) => [b, a][usize::from(x > y)],
        (Prim::Eq, true) => mask(x == y),
        (Prim::Ne, true) => mask(x != y),
        (Prim::Lt, true) => mask(x < y),
        (Prim::Le, true) => mask(x <= y),
        (Prim::Convert, true) if to.is_float() => encode(to, x),
        (Prim::Convert, false) if to.is_float() => encode(to, signed(a) as f64),
        (Prim::Add, false) => a.wrapping_add(b),
        (Prim::Sub, false) => a.wrapping_sub(b),
        (Prim::Lt, false) => mask(signed(a) < signed(b)),
        (Prim::ShlBy(count), false) => a << count,
        (Prim::ShrBy(count), false) => a >> count,
        (Prim::SarBy(count), false) => (signed(a) >> count) as u64,
        (Prim::And, _) => a & b,
        (Prim::Or, _) => a | b,
        (Prim::Xor, _) => a ^ b,
        (Prim::AndNot, _) => !a & b,
        (Prim::Select | Prim::Rarely, _) => (a & b) | (!a & c),
        (Prim::Bitcast, _) => a,
        _ => panic!("math code has no {prim:?} on {from:?}"),
    }
}
