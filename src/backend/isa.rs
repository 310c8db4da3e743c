//! The instruction sets, and which of them this CPU has.

use std::fmt;

use crate::lane::Features;
use crate::lower::Strip;

/// The vector instructions that a kernel's loops use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isa {
    /// 128-bit vectors, compiled by Cranelift. Every host has it.
    Cranelift,
    /// 256-bit vectors, with FMA and F16C.
    Avx2,
    /// 512-bit vectors, with the F, BW, DQ and VL extensions.
    Avx512,
}

macro_rules! cpu_has {
    ($($feature:tt),+) => {{
        #[cfg(target_arch = "x86_64")]
        let found = $(std::arch::is_x86_feature_detected!($feature))&&+;
        #[cfg(not(target_arch = "x86_64"))]
        let found = false;
        found
    }};
}

impl Isa {
    /// Every instruction set, narrowest first.
    pub const ALL: &'static [Isa] = &[Isa::Cranelift, Isa::Avx2, Isa::Avx512];

    /// Whether this CPU, and this build of the crate, can run it.
    pub fn is_available(self) -> bool {
        match self {
            Isa::Cranelift => true,
            Isa::Avx2 => cfg!(all(feature = "wide", unix)) && cpu_has!("avx2", "fma", "f16c"),
            Isa::Avx512 => Isa::Avx2.is_available() && cpu_has!("avx512f", "avx512bw", "avx512dq", "avx512vl"),
        }
    }

    pub(super) fn vector_bytes(self) -> usize {
        match self {
            Isa::Cranelift => 16,
            Isa::Avx2 => 32,
            Isa::Avx512 => 64,
        }
    }

    /// The bytes of a lane that the lane IR calls 32 bits wide.
    pub(super) fn lane_bytes(self, strip: &Strip) -> usize {
        if self == Isa::Avx2 && strip.is_narrow { 2 } else { 4 }
    }

    /// The lanes in a vector, which is also the shortest run that the strip takes.
    pub(crate) fn lanes(self, strip: &Strip) -> usize {
        self.vector_bytes() / self.lane_bytes(strip)
    }

    pub(crate) fn features(self) -> Features {
        let fma = cfg!(target_arch = "aarch64") || cpu_has!("avx", "fma");
        Features { fma, f16: self != Isa::Cranelift, scale: self == Isa::Avx512 }
    }
}

impl Default for Isa {
    /// The widest available one that has been tested on hardware, which leaves out AVX-512.
    fn default() -> Self {
        if Isa::Avx2.is_available() { Isa::Avx2 } else { Isa::Cranelift }
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
