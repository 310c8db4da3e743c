//! The built-in ops, a file to a family, and the ways to add one.
//!
//! An op is one [`Definition`] in its family's table. Its rule checks the arguments, inserts the casts, and adds nodes
//! or applies other ops. An elementwise op also has lane code, and a reference loop that shares nothing with it.

mod arithmetic;
mod axes;
mod bits;
mod cast;
mod complex;
mod compress;
mod contraction;
mod create;
mod definition;
mod division;
mod expansion;
mod fma;
mod gather;
mod host;
mod index;
mod join;
mod keys;
mod logic;
mod loops;

mod math;
mod matmul;
mod order;
mod power;
mod quotient;
mod reduce;
mod reshape;
mod runs;
mod scan;
mod scatter;
mod sort;
mod steps;
mod subscripts;
#[cfg(test)]
mod tests;
mod typing;
mod ufunc;
mod windows;

use std::sync::{Arc, LazyLock};

use hashbrown::HashMap;

use self::definition::Definition;
pub(crate) use self::quotient::python_quotient;
use crate::base::error::Result;
use crate::cinn::registry::{Operator, RuntimeSymbols};
use crate::ir::graph::OpInfo;
use crate::ir::lane;

static FAMILIES: &[&[Definition]] = &[
    cast::OPS,
    arithmetic::OPS,
    division::OPS,
    power::OPS,
    math::OPS,
    logic::OPS,
    bits::OPS,
    create::OPS,
    axes::OPS,
    reshape::OPS,
    index::OPS,
    gather::OPS,
    join::OPS,
    reduce::OPS,
    matmul::OPS,
    sort::OPS,
    scan::OPS,
    fma::OPS,
    scatter::OPS,
    compress::OPS,
    order::OPS,
    ufunc::OPS,
    complex::OPS,
    steps::OPS,
    contraction::OPS,
    windows::OPS,
];

fn definitions() -> impl Iterator<Item = &'static Definition> {
    FAMILIES.iter().copied().flatten()
}

pub(super) fn operators() -> impl Iterator<Item = Operator> {
    definitions().map(Definition::operator)
}

/// Registers the host functions that the built-in ops call for rare lanes.
pub(crate) fn register_symbols(symbols: &RuntimeSymbols) -> Result<()> {
    lane::math::HOST_F32_1.iter().try_for_each(|&(name, function)| symbols.register_fn(name, function))?;
    lane::math::HOST_F32_2.iter().try_for_each(|&(name, function)| symbols.register_fn(name, function))?;
    lane::math::HOST_F64_1.iter().try_for_each(|&(name, function)| symbols.register_fn(name, function))?;
    lane::math::HOST_F64_2.iter().try_for_each(|&(name, function)| symbols.register_fn(name, function))?;
    fma::register_symbols(symbols)?;
    quotient::register_symbols(symbols)?;
    power::register_symbols(symbols)
}

/// A built-in elementwise op, whatever the user has registered in its place. Python's own arithmetic is made of these.
pub(crate) fn primitive(name: &str) -> Arc<OpInfo> {
    static ALL: LazyLock<HashMap<Arc<str>, Arc<OpInfo>>> = LazyLock::new(|| {
        definitions().filter_map(Definition::primitive).map(|op| (op.name.clone(), Arc::new(op))).collect()
    });
    ALL.get(name).cloned().unwrap_or_else(|| Arc::new(OpInfo::without_body(name)))
}
