//! The instruction sets, and which of them this CPU has.

use std::fmt;

/// The vector instructions that a kernel's loops use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isa {
    /// 128-bit vectors, compiled by Cranelift. Every host has it.
    Cranelift,
    /// 256-bit vectors, with FMA and F16C.
    Avx2,
    /// 512-bit vectors, with the F, BW, DQ and VL extensions; 256-bit ones for short runs.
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
            Isa::Avx2 => cfg!(feature = "wide") && cpu_has!("avx2", "fma", "f16c"),
            Isa::Avx512 => Isa::Avx2.is_available() && cpu_has!("avx512f", "avx512bw", "avx512dq", "avx512vl"),
        }
    }
}

impl Default for Isa {
    /// The widest available one.
    fn default() -> Self {
        Isa::ALL.iter().copied().rfind(|isa| isa.is_available()).unwrap_or(Isa::Cranelift)
    }
}

/// Whether this CPU can move a byte to any place in a vector of 512 bits.
pub(super) fn host_permutes_bytes() -> bool {
    cpu_has!("avx512vbmi")
}

/// Whether this CPU rounds `a * b + c` once in one instruction.
pub(super) fn host_has_fma() -> bool {
    cfg!(target_arch = "aarch64") || cpu_has!("avx", "fma")
}

pub(super) fn host_has_avx() -> bool {
    cpu_has!("avx")
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
