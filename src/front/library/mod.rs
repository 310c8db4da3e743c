//! The library: the built-in ops that are a few lines in the kernel language, in this folder; and the registry
//! that has them beside the others.

#[cfg(test)]
mod manual;
mod text;

use std::sync::{Arc, LazyLock};

use crate::cinn::registry::{KernelRegistry, OpRegistry, Operator, RuntimeSymbols};
use crate::front::builder::{Builder, Registries};
use crate::front::ops;

static FILES: &[&str] = &[
    include_str!("arranging.cinn"),
    include_str!("cinn.cinn"),
    include_str!("complex.cinn"),
    include_str!("elementwise.cinn"),
    include_str!("making.cinn"),
    include_str!("signals.cinn"),
    include_str!("statistics.cinn"),
];

fn operators() -> Vec<Operator> {
    FILES.iter().flat_map(|file| text::operators(file)).collect()
}

impl OpRegistry {
    /// The registry that kernels use unless they are given another. It starts with the built-in ops.
    pub fn global() -> Arc<OpRegistry> {
        static GLOBAL: LazyLock<Arc<OpRegistry>> = LazyLock::new(|| Arc::new(OpRegistry::with_builtins()));
        GLOBAL.clone()
    }

    /// A registry of its own, with the built-in ops.
    pub fn with_builtins() -> OpRegistry {
        OpRegistry::of(ops::operators(), operators)
    }
}

impl Registries {
    pub fn global() -> Self {
        Registries { ops: OpRegistry::global(), symbols: RuntimeSymbols::global(), kernels: KernelRegistry::global() }
    }
}

impl Builder {
    /// An empty kernel, on the global registries.
    pub fn new(name: &str) -> Builder {
        Builder::with_registries(name, &Registries::global())
    }
}
