//! The host functions that the runtime itself registers.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use super::matmul;
use crate::error::Result;
use crate::graph::Graph;
use crate::lower::{BAD_INDEX_SYMBOL, Program, Stage};
use crate::registry::RuntimeSymbols;

/// The first bad index of a call.
#[derive(Default)]
pub(super) struct Status {
    failed: AtomicBool,
    index: AtomicI64,
    size: AtomicI64,
}

impl Status {
    pub fn take(&mut self) -> Result<()> {
        match std::mem::take(self.failed.get_mut()) {
            true => Err(Graph::index_error(*self.index.get_mut(), *self.size.get_mut())),
            false => Ok(()),
        }
    }
}

unsafe extern "C" fn report_index(status: *const Status, index: i64, size: i64) -> i64 {
    // SAFETY: generated code passes the address that the plan gave it, of a record that outlives the call.
    let status = unsafe { &*status };
    if !(-size..size).contains(&index) && !status.failed.swap(true, Ordering::Relaxed) {
        status.index.store(index, Ordering::Relaxed);
        status.size.store(size, Ordering::Relaxed);
    }
    0
}

/// Registers `name` if it is one of the runtime's, and says whether it is. It fails if the name holds something else.
pub(crate) fn register_symbols(symbols: &RuntimeSymbols, name: &str) -> Result<bool> {
    let address = match name {
        BAD_INDEX_SYMBOL => report_index as *const _,
        matmul::SYMBOL => matmul::multiply as *const _,
        _ => return Ok(false),
    };
    // SAFETY: these are the functions that their importers expect, and they are never unloaded.
    unsafe { symbols.register_address(name, address) }.map(|()| true)
}

/// The names that a program imports. Some may come twice.
pub(crate) fn symbols_used(program: &Program) -> impl Iterator<Item = &str> {
    let multiplies = program.stages.iter().any(|stage| matches!(stage, Stage::Group(group) if group.matmul.is_some()));
    let callees = program.strips.iter().flat_map(|strip| &strip.code.callees);
    callees.map(|callee| &callee.name[..]).chain(multiplies.then_some(matmul::SYMBOL))
}
