//! The library: the ops that are looked for last, and made only then, so that they cost a process nothing at its start.
//!
//! Most are a few lines in the kernel language, in this folder. Those that add a form or a host call are in Rust.

use std::sync::LazyLock;

use super::{Definition, axes, complex, compress, contraction, fma, order, scan, scatter, steps, text, ufunc, windows};
use crate::registry::OpRegistry;

static FAMILIES: &[&[Definition]] = &[
    fma::OPS,
    scan::LIBRARY,
    scatter::OPS,
    compress::OPS,
    order::OPS,
    ufunc::OPS,
    complex::OPS,
    steps::OPS,
    axes::LIBRARY,
    contraction::OPS,
    windows::OPS,
];

static FILES: &[&str] = &[
    include_str!("arranging.cinn"),
    include_str!("cinn.cinn"),
    include_str!("complex.cinn"),
    include_str!("elementwise.cinn"),
    include_str!("making.cinn"),
    include_str!("signals.cinn"),
    include_str!("statistics.cinn"),
];

pub(super) static LIBRARY: LazyLock<OpRegistry> = LazyLock::new(|| {
    let registry = OpRegistry::new();
    let in_rust = FAMILIES.iter().copied().flatten().map(Definition::operator);
    for operator in in_rust.chain(FILES.iter().flat_map(|file| text::operators(file))) {
        registry.register(operator).expect("the library's names are distinct");
    }
    registry
});
