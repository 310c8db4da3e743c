//! How many vectors one turn of the wide loop takes.
//!
//! A CPU overlaps the turns of a short loop by itself. It cannot see past a long chain of dependent instructions, so
//! there the copies are interleaved, even at the cost of a few spills.

use super::Rate;
use crate::backend::body::Body;
use crate::backend::steps::part_count;
use crate::backend::{Target, Width};
use crate::ir::lane::{Format, Inst, Prim, ValueId};

pub(super) const MAX_COPIES: usize = 12;
/// The registers that are not left for values.
const SPARE_REGISTERS: usize = 2;
/// The most vectors that an interleaved body may ask for, in registers and in spills.
const REGISTERS_AND_SPILLS: usize = 32;
/// The longest chain that the CPU overlaps unaided.
const SHORT_CHAIN: usize = 8;
/// The instructions in one turn, which bounds the time to compile it.
const MAX_TURN: usize = 800;

pub(super) struct Unroll {
    pub copies: usize,
    /// Whether the copies advance together, an instruction at a time, or follow one another.
    pub interleaves: bool,
}

/// One copy of a body, counted in machine vectors.
#[derive(Default)]
struct Footprint {
    instructions: usize,
    longest_chain: usize,
    most_live: usize,
    stored: usize,
    accumulators: usize,
    /// The vectors of its widest value.
    parts: usize,
}

impl Footprint {
    fn measure(whole: &Body, rates: &[Option<Rate>]) -> Self {
        let code = &whole.code;
        // An element that is loaded as it is can be read again from memory, so it needs no register of its own.
        let vectors = |value: ValueId| match code.inst(value) {
            _ if rates[value as usize] != Some(Rate::Run) => 0,
            Inst::Load { format: Format::Bits32 | Format::Bits64, .. } => 0,
            _ => part_count(code.ty(value)),
        };
        let parts = |value: ValueId| part_count(code.ty(value));
        let mut body = Footprint {
            parts: 1,
            stored: whole.stores.iter().map(|store| parts(store.value)).sum(),
            accumulators: whole.totals.iter().map(|total| parts(total.to.value)).sum::<usize>()
                + whole.searches.iter().map(|search| 2 * parts(search.key.value)).sum::<usize>(),
            ..Footprint::default()
        };
        // For each value that is needed, the instructions from it to a store.
        let mut chains: Vec<Option<usize>> = vec![None; code.values.len()];
        let mut live = 0;
        for result in whole.results() {
            live += chains[result as usize].replace(0).map_or(vectors(result), |_| 0);
        }
        for (id, (_, inst)) in (0..code.values.len() as ValueId).zip(&code.values).rev() {
            let Some(chain) = chains[id as usize] else { continue };
            let instructions = if matches!(inst, Inst::Op(Prim::Bitcast, _)) { 0 } else { vectors(id) };
            let chain = chain + instructions.min(1);
            body.instructions += instructions;
            body.longest_chain = body.longest_chain.max(chain);
            body.most_live = body.most_live.max(live);
            body.parts = body.parts.max(instructions);
            live -= vectors(id);
            for value in inst.uses() {
                live += chains[value as usize].map_or(vectors(value), |_| 0);
                chains[value as usize] = chains[value as usize].max(Some(chain));
            }
        }
        body
    }
}

impl Unroll {
    pub fn choose(whole: &Body, rates: &[Option<Rate>], width: Width, target: &Target) -> Self {
        let (body, registers) = (Footprint::measure(whole, rates), target.registers(width));
        let interleaves = body.longest_chain > SHORT_CHAIN;
        let by_registers = match interleaves {
            true => REGISTERS_AND_SPILLS / (body.most_live + body.accumulators).max(1),
            false => {
                let free = (registers - SPARE_REGISTERS + body.stored).saturating_sub(body.most_live);
                free / (body.stored + body.accumulators).max(1)
            }
        };
        let most = match body.accumulators {
            // Enough chains already, and more would only be more to add up after each row.
            _ if whole.totals.len() >= 4 => 1,
            1.. => (registers / 2 / body.accumulators).min(4),
            _ if !interleaves => 4,
            // One bare chain needs a copy for each cycle of latency in each pipe. Only a long run fills so many.
            _ if body.most_live == 1 && whole.is_flat => MAX_COPIES,
            _ if width.is_cranelift() => 4 / body.parts,
            _ => 8 / body.parts,
        };
        let copies = by_registers.min(most).min(MAX_TURN / body.instructions.max(1)).max(1);
        // Totals are folded in pairs, and most rows are a multiple of a power of two.
        Unroll { copies: if copies == MAX_COPIES { copies } else { 1 << copies.ilog2() }, interleaves }
    }
}
