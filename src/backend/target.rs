//! What the CPU offers.

use target_lexicon::{Architecture, Triple};

use super::{Isa, isa};
use crate::ir::lane::Features;

#[derive(Clone, Debug)]
pub(crate) struct Target {
    triple: Triple,
    /// Of the widest vectors.
    vector_bytes: usize,
    has_fma: bool,
    has_avx: bool,
    pub(super) permutes_bytes: bool,
    /// A guess at the last-level cache that one call can count on.
    pub cache_bytes: usize,
}

/// The vectors of one compiled strip.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Width {
    pub vector_bytes: usize,
    /// The bytes of a lane that the lane IR calls 32 bits wide.
    pub lane_bytes: usize,
}

impl Width {
    /// The lanes in a vector, which is also the shortest run that the strip takes.
    #[inline]
    pub fn lanes(self) -> usize {
        self.vector_bytes >> self.lane_bytes.trailing_zeros()
    }

    /// Whether Cranelift emits the code, and not our own emitter for x86-64.
    pub(super) fn is_cranelift(self) -> bool {
        self.vector_bytes == 16
    }

    /// Whether masks have registers of their own.
    pub(super) fn has_mask_registers(self) -> bool {
        self.vector_bytes == 64
    }
}

impl Target {
    /// This CPU, as far as `isa` uses it.
    pub fn host(isa: Isa) -> Self {
        let vector_bytes = match isa {
            Isa::Cranelift => 16,
            Isa::Avx2 => 32,
            Isa::Avx512 => 64,
        };
        Target {
            triple: Triple::host(),
            vector_bytes,
            has_fma: isa::host_has_fma(),
            has_avx: isa::host_has_avx(),
            permutes_bytes: isa::host_permutes_bytes(),
            cache_bytes: 32 << 20,
        }
    }

    /// What lane code may use. A narrower [`Width`] rewrites what it lacks.
    pub fn features(&self) -> Features {
        Features { f16: true, ..self.features_at(self.vector_bytes) }
    }

    pub(super) fn features_at(&self, vector_bytes: usize) -> Features {
        Features { fma: self.has_fma, f16: vector_bytes >= 32, scale: vector_bytes == 64, is_scalar: false }
    }

    /// The widths that can run a strip whose values fit `lane_bytes`, from the most lanes to the fewest.
    #[inline]
    pub fn widths(&self, lane_bytes: usize) -> [Width; 3] {
        let vector_bytes = self.vector_bytes.min(32);
        [
            Width { vector_bytes: self.vector_bytes, lane_bytes },
            Width { vector_bytes, lane_bytes },
            Width { vector_bytes, lane_bytes: 4 },
        ]
    }

    /// Whether the CPU converts half floats, but a strip cannot ask it to.
    pub fn widens_halves_apart(&self) -> bool {
        self.vector_bytes < 32 && (!self.is_x86() || self.has_fma)
    }

    /// Whether a strip can prefetch, and store past the cache.
    pub fn steers_cache(&self) -> bool {
        self.vector_bytes >= 32
    }

    pub fn registers(&self, width: Width) -> usize {
        if self.is_x86() && width.vector_bytes < 64 { 16 } else { 32 }
    }

    /// Those that Cranelift gives to integers and addresses.
    pub(super) fn general_registers(&self) -> usize {
        if self.is_x86() { 14 } else { 26 }
    }

    /// Whether an instruction faults on an operand in memory that is not aligned, as SSE's do.
    pub(super) fn needs_aligned_operands(&self) -> bool {
        self.is_x86() && !self.has_avx
    }

    pub(super) fn is_x86(&self) -> bool {
        self.triple.architecture == Architecture::X86_64
    }
}
