//! What a graph keeps of the ops, symbols and host kernels that it uses.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Shape;
use crate::base::error::Result;
use crate::base::tensor::{DType, Scalar, TensorView, TensorViewMut};
use crate::ir::lane::LaneBody;

/// How an op's outputs depend on its inputs, which decides what it fuses with. The numbers are CINN's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum OpPatternKind {
    /// One to one, with the axes in order.
    ElementWise = 0,
    /// One to many, with the axes in order.
    Broadcast = 1,
    /// Each output is one input element, at a remapped index.
    Injective = 2,
    /// Many to one.
    Reduction = 3,
    /// Complex, but elementwise ops may join its output.
    OutFusible = 4,
    /// Never fused.
    NonFusible = 8,
}

impl OpPatternKind {
    pub(crate) const ALL: [Self; 6] =
        [Self::ElementWise, Self::Broadcast, Self::Injective, Self::Reduction, Self::OutFusible, Self::NonFusible];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::ElementWise => "ElementWise",
            Self::Broadcast => "Broadcast",
            Self::Injective => "Injective",
            Self::Reduction => "Reduction",
            Self::OutFusible => "OutFusible",
            Self::NonFusible => "NonFusible",
        }
    }
}

impl fmt::Display for OpPatternKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A place in [`Graph::ops`](super::Graph).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct OpId(pub u32);

impl OpId {
    /// The op of the nodes that no call made: parameters, constants, sizes and variables.
    pub const LEAF: OpId = OpId(0);
}

/// The meaning of an elementwise op, as a typed loop. All views have rank 1, no gaps and one length.
pub(crate) type Reference = fn(&[TensorView<'_>], &mut TensorViewMut<'_>) -> Result<()>;

/// Whether an elementwise op has code for inputs of these dtypes, and a result of that one.
pub(crate) type Accepts = fn(&[DType], DType) -> bool;

/// How far an elementwise op's result may be from the true one, and what else a bound on it must know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Leeway {
    /// None for an exact op, else 4 ULP.
    Usual,
    /// Within 2 ULP.
    Tight,
    /// A ULP is that of the result or of 1, whichever is larger.
    Absolute,
    /// A result under 1,000 times the smallest normal number may be 0.
    Flushes,
    /// It chooses between -0 and +0 freely.
    EitherZero,
    /// It shows the sign or the payload of a NaN, which other ops set freely.
    ReadsNanBits,
    /// Its results at the ends of a wide range do not bound those inside.
    Periodic,
}

/// The attributes of an op, as they stood when the graph first used it.
#[derive(Clone)]
pub(crate) struct OpInfo {
    pub name: Arc<str>,
    /// Roughly the vector instructions that it takes: 1 for `add`, 5 for `divide`, 12 for `exp`.
    pub cost: u32,
    /// Whether `reference` and `lanes` agree bit for bit, so that the op may be folded.
    pub exact: bool,
    pub leeway: Leeway,
    /// Whether a view is what the op is for, rather than one of its steps.
    pub is_view: bool,
    /// Whether a user gave it its body.
    pub is_custom: bool,
    /// Present for the op of a [`Form::Map`](super::Form) node, as are `reference` and `accepts`.
    pub lanes: Option<LaneBody>,
    pub reference: Option<Reference>,
    pub accepts: Option<Accepts>,
}

impl OpInfo {
    /// For nodes that no registered op has made.
    pub fn without_body(name: &str) -> Self {
        OpInfo {
            name: name.into(),
            cost: 0,
            exact: true,
            leeway: Leeway::Usual,
            is_view: false,
            is_custom: false,
            lanes: None,
            reference: None,
            accepts: None,
        }
    }
}

/// A pure `extern "C"` function from the symbol registry. Its dtypes are 32 or 64 bits wide.
#[derive(Clone, Debug)]
pub(crate) struct Function {
    pub name: Arc<str>,
    pub address: usize,
    pub params: Vec<DType>,
    pub result: DType,
    /// Calls `address` with arguments, and for a result, in the form of [`Scalar::to_bits`].
    pub invoke: unsafe fn(address: usize, args: &[u64]) -> u64,
}

/// A variable from the symbol registry.
#[derive(Debug)]
pub(crate) struct Variable {
    pub name: Arc<str>,
    pub dtype: DType,
    pub bits: AtomicU64,
}

impl Variable {
    pub fn read(&self) -> Scalar {
        Scalar::from_bits(self.dtype, self.bits.load(Ordering::Acquire))
    }
}

/// Runs a host kernel on inputs and zeroed results, all in row-major order without gaps. It does not panic.
type HostBody = dyn Fn(&[TensorView<'_>], &mut [TensorViewMut<'_>]) -> Result<()> + Send + Sync;

/// A host kernel, bound to its attributes.
#[derive(Clone)]
pub(crate) struct HostCall {
    pub run: Arc<HostBody>,
    pub results: Vec<(DType, Shape)>,
    /// Whether its inputs may have any strides after all.
    pub takes_strides: bool,
    /// Whether its first input, which has `bool`s, comes as dense bytes of any value, and so seldom needs a copy.
    pub takes_mask: bool,
}

impl HostCall {
    /// One that needs its inputs dense.
    pub fn new(run: Arc<HostBody>, results: Vec<(DType, Shape)>) -> Self {
        HostCall { run, results, takes_strides: false, takes_mask: false }
    }
}
