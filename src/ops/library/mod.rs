//! The library: the built-in ops that are a few lines in the kernel language, in this folder.

use super::text;
use crate::registry::Operator;

static FILES: &[&str] = &[
    include_str!("arranging.cinn"),
    include_str!("cinn.cinn"),
    include_str!("complex.cinn"),
    include_str!("elementwise.cinn"),
    include_str!("making.cinn"),
    include_str!("signals.cinn"),
    include_str!("statistics.cinn"),
];

pub(super) fn operators() -> Vec<Operator> {
    FILES.iter().flat_map(|file| text::operators(file)).collect()
}
