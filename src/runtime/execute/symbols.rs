//! The host functions that the runtime itself registers.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use crate::backend::BAD_INDEX_SYMBOL;
use crate::base::error::Result;
use crate::cinn::registry::RuntimeSymbols;
use crate::ir::graph::Graph;
use crate::passes::lower::Program;
use crate::runtime::frame::STEP_SYMBOL;

/// The first bad index of a call.
#[derive(Default)]
pub(super) struct Status {
    failed: AtomicBool,
    index: AtomicI64,
    size: AtomicI64,
}

impl Status {
    #[inline]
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

pub(crate) fn register_symbols(symbols: &RuntimeSymbols) -> Result<()> {
    // SAFETY: these are the functions that their importers expect, and they are never unloaded.
    unsafe {
        symbols.register_address(BAD_INDEX_SYMBOL, report_index as *const _)?;
        symbols.register_address(STEP_SYMBOL.0, STEP_SYMBOL.1 as *const _)
    }
}

/// The names that a program imports. Some may come twice.
pub(crate) fn symbols_used(program: &Program) -> impl Iterator<Item = &str> {
    let reports = program.strips.iter().flat_map(|strip| &strip.gathers).any(|gather| gather.status.is_some());
    let callees = program.strips.iter().flat_map(|strip| &strip.code.callees);
    callees.map(|callee| &callee.name[..]).chain(reports.then_some(BAD_INDEX_SYMBOL))
}
