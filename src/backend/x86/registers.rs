//! A linear-scan allocator for the vector and the mask registers.
//!
//! Between two loop markers the code is straight, and the value whose next use is furthest away gives up its register.
//! Across a marker only accumulators stay in registers, and the invariants that an innermost loop has room for. Any
//! other value has a home in memory by then, which x86 can use as an operand at no cost in instructions.

use hashbrown::HashMap;
use iced_x86::{MemoryOperand, Register};

use super::assembler::{Assembler, FIRST_MASK, Operand, Vector, at, pooled};
use crate::backend::steps::{Action, Reg, Step, Steps};

/// A set of registers, as bits.
pub(super) type Set = u64;

const LOW_VECTORS: Set = 0xffff;
const ALL_VECTORS: Set = 0xffff_ffff;
/// The first cannot select lanes.
const MASKS: Set = 0xfe << FIRST_MASK;
/// The vector registers that no accumulator takes, which are enough for any one step.
const UNPINNED: u32 = 7;
/// The same for steps that take only the registers that they name.
const UNPINNED_FOR_SIMPLE: u32 = 4;
/// How soon a value in memory must be needed again to be worth a free register.
const SOON: u32 = 12;
const NEVER: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
struct Value {
    register: Option<Vector>,
    home: Option<MemoryOperand>,
    /// Whether `home` is a stack slot to give back when the value dies.
    owns_slot: bool,
    /// Whether it is needed beyond the next loop marker.
    escapes: bool,
    is_stored: bool,
    is_constant: bool,
    /// Whether it goes in a mask register.
    is_mask: bool,
    /// Whether it keeps its register, as an accumulator or for the whole of a loop.
    is_pinned: bool,
    /// The next step before that marker that needs it.
    next_use: u32,
}

pub(super) struct Registers {
    values: Vec<Value>,
    holders: [Reg; 40],
    vectors: Set,
    /// Those that have a holder; those that it keeps; those that the current step is using; and all that ever had one.
    held: Set,
    pinned: Set,
    locked: Set,
    used: Set,
    accumulators: u32,
    /// How many registers are not given to a value that could stay in memory.
    kept_free: u32,
    invariants: Vec<Reg>,
    /// The next use of each argument of each step, in order, and how many have been consumed.
    next_uses: Vec<u32>,
    cursor: usize,
    now: u32,
    width: usize,
    frame_size: usize,
    free_slots: Vec<MemoryOperand>,
}

fn is_marker(step: &Step) -> bool {
    matches!(step.action, Action::Begin(_) | Action::End(_))
}

pub(super) fn members(mut set: Set) -> impl Iterator<Item = Vector> {
    std::iter::from_fn(move || {
        let first = (set != 0).then(|| Vector(set.trailing_zeros() as u8));
        set &= set.wrapping_sub(1);
        first
    })
}

impl Registers {
    /// Also lays out the constants.
    pub fn new(steps: &Steps, asm: &mut Assembler) -> Self {
        let mut values = vec![Value { next_use: NEVER, ..Value::default() }; steps.registers as usize];
        let mut next_uses = Vec::with_capacity(2 * steps.list.len());
        let mut block_end = steps.list.len() as u32;
        for (now, step) in steps.list.iter().enumerate().rev() {
            let mut settle = |register: Reg| {
                let value = &mut values[register as usize];
                if value.next_use != NEVER && value.next_use > block_end {
                    (value.escapes, value.next_use) = (true, NEVER);
                }
                value.next_use
            };
            step.results().for_each(|result| _ = settle(result));
            next_uses.extend(step.args.iter().rev().map(|&arg| settle(arg)));
            for &arg in &step.args {
                let value = &mut values[arg as usize];
                value.next_use = now as u32;
                value.is_stored |= matches!(step.action, Action::Store { .. } | Action::Pack(_));
            }
            if is_marker(step) {
                block_end = now as u32;
            }
            let value = &mut values[step.to as usize];
            value.is_mask = step.ty.is_mask() && asm.is_512();
            let place = match step.action {
                Action::Const(bits) => {
                    asm.constant(&bits.to_le_bytes()[..if step.ty.is_64() { 8 } else { steps.width.lane_bytes }])
                }
                Action::Table(table) => asm.constant(&steps.tables[table as usize]),
                _ => continue,
            };
            (value.home, value.is_constant) = (Some(pooled(place)), true);
        }
        next_uses.reverse();
        let mut registers = Registers {
            values,
            holders: [0; 40],
            vectors: if asm.is_512() { ALL_VECTORS } else { LOW_VECTORS },
            held: 0,
            pinned: 0,
            locked: 0,
            used: 0,
            accumulators: steps.accumulators,
            kept_free: u32::from(!steps.is_register_tile),
            invariants: vec![],
            next_uses,
            cursor: 0,
            now: 0,
            width: asm.width,
            frame_size: 0,
            free_slots: vec![],
        };
        let is_simple = |step: &Step| match step.action {
            Action::Permute(table) => super::shuffles::pattern_within_blocks(&steps.tables[table as usize]).is_some(),
            action => !matches!(action, Action::Gather { .. } | Action::Patch(_) | Action::Pack(_)),
        };
        let unpinned =
            if steps.is_register_tile && steps.list.iter().all(is_simple) { UNPINNED_FOR_SIMPLE } else { UNPINNED };
        for accumulator in 0..steps.accumulators {
            if registers.unpinned() > unpinned {
                registers.pin(accumulator);
            } else {
                registers.values[accumulator as usize].home = Some(registers.reserve(asm.width));
            }
        }
        registers
    }

    fn unpinned(&self) -> u32 {
        (self.vectors & !self.pinned).count_ones()
    }

    /// From the top down, since some instructions can name only the first 16.
    fn pin(&mut self, value: Reg) -> Vector {
        let register = self.assign(value, Vector((self.vectors & !self.pinned).ilog2() as u8));
        self.pinned |= 1 << register.0;
        self.values[value as usize].is_pinned = true;
        register
    }

    /// Loads what an innermost loop reads most often into the registers that its own values leave free.
    /// `steps` start with the loop's marker.
    pub fn hold_invariants(&mut self, asm: &mut Assembler, steps: &[Step]) {
        let (first, length) = (steps[0].to, steps[1..].iter().take_while(|step| !is_marker(step)).count());
        if !matches!(steps[length + 1].action, Action::End(_)) {
            return;
        }
        let mut uses = HashMap::<Reg, u32>::new();
        let (mut is_live, mut live, mut most_live) = (vec![false; (steps[length + 1].to - first) as usize], 0, 0);
        for step in steps[1..=length].iter().rev() {
            for result in step.results().filter(|&result| result > first) {
                live -= u32::from(std::mem::take(&mut is_live[(result - first) as usize]));
            }
            for &arg in step.args.iter().filter(|&&arg| arg >= self.accumulators && !self.values[arg as usize].is_mask)
            {
                match arg < first || self.values[arg as usize].is_constant {
                    true => *uses.entry(arg).or_default() += 1,
                    false => live += u32::from(!std::mem::replace(&mut is_live[(arg - first) as usize], true)),
                }
            }
            most_live = most_live.max(live);
        }
        let mut candidates = Vec::from_iter(uses);
        candidates.sort_unstable_by_key(|&(value, uses)| (std::cmp::Reverse(uses), value));
        let room = self.unpinned().saturating_sub(UNPINNED.max(most_live + 2));
        for &(value, _) in candidates.iter().take(room as usize) {
            let (home, register) = (self.location(value), self.pin(value));
            asm.copy(register, home);
            self.invariants.push(value);
        }
    }

    pub fn release_invariants(&mut self) {
        while let Some(value) = self.invariants.pop() {
            self.values[value as usize].is_pinned = false;
            self.release(value);
        }
        self.pinned &= self.held;
    }

    /// Stack space that is never reused, aligned to its size or to a vector.
    pub fn reserve(&mut self, bytes: usize) -> MemoryOperand {
        let offset = self.frame_size.next_multiple_of(bytes.min(self.width));
        self.frame_size = offset + bytes;
        at(Register::RSP, offset as i32)
    }

    pub fn frame_size(&self) -> usize {
        self.frame_size
    }

    pub fn used(&self) -> Set {
        self.used
    }

    pub fn enter(&mut self, now: usize, step: &Step) {
        self.now = now as u32;
        for &arg in &step.args {
            self.values[arg as usize].next_use = self.next_uses[self.cursor];
            self.cursor += 1;
        }
        self.unlock_all_but(&step.args);
    }

    pub fn unlock_all_but(&mut self, values: &[Reg]) {
        let registers = values.iter().filter_map(|&value| self.values[value as usize].register);
        self.locked = registers.fold(0, |set, register| set | 1 << register.0);
    }

    pub fn leave(&mut self, asm: &mut Assembler, step: &Step) {
        for to in step.results() {
            let result = self.values[to as usize];
            match (result.register, result.home) {
                (Some(register), Some(home)) if to < self.accumulators => asm.store(home, register),
                (Some(register), None) if result.escapes && to >= self.accumulators => self.spill(asm, to, register),
                _ => {}
            }
        }
        for value in step.args.iter().copied().chain(step.results()) {
            let is_homeless_accumulator = value < self.accumulators && !self.values[value as usize].is_pinned;
            if self.dies(value) || is_homeless_accumulator {
                self.release(value);
                let value = &mut self.values[value as usize];
                if !value.escapes && std::mem::take(&mut value.owns_slot) {
                    self.free_slots.extend(value.home.take());
                }
            }
        }
    }

    /// Whether the value's register is free after this step.
    pub fn dies(&self, value: Reg) -> bool {
        let Value { is_pinned, next_use, .. } = self.values[value as usize];
        value >= self.accumulators && !is_pinned && next_use == NEVER
    }

    pub fn next_use(&self, value: Reg) -> u32 {
        self.values[value as usize].next_use
    }

    fn release(&mut self, value: Reg) {
        if let Some(register) = self.values[value as usize].register.take()
            && self.holders[usize::from(register.0)] == value
        {
            self.held &= !(1 << register.0);
        }
    }

    fn spill(&mut self, asm: &mut Assembler, value: Reg, register: Vector) {
        // An escaping value's slot must stay its own through every turn of the loops that follow.
        let reused = if self.values[value as usize].escapes { None } else { self.free_slots.pop() };
        let home = reused.unwrap_or_else(|| self.reserve(self.width));
        asm.store(home, register);
        let value = &mut self.values[value as usize];
        (value.home, value.owns_slot) = (Some(home), true);
    }

    /// One of `kind` that is the current step's alone.
    fn take(&mut self, asm: &mut Assembler, kind: Set) -> Vector {
        let available = kind & !(self.pinned | self.locked);
        let register = members(available & !self.held).next().unwrap_or_else(|| {
            let least_missed = members(available).max_by_key(|register| {
                let value = &self.values[self.holders[usize::from(register.0)] as usize];
                (value.home.is_some(), value.next_use)
            });
            let register = least_missed.expect("no step needs every register");
            let evicted = self.holders[usize::from(register.0)];
            if self.values[evicted as usize].home.is_none() {
                self.spill(asm, evicted, register);
            }
            self.release(evicted);
            register
        });
        self.locked |= 1 << register.0;
        self.used |= 1 << register.0;
        register
    }

    fn kind(&self, value: Reg) -> Set {
        if self.values[value as usize].is_mask { MASKS } else { self.vectors }
    }

    pub fn temporary(&mut self, asm: &mut Assembler) -> Vector {
        self.take(asm, self.vectors)
    }

    pub fn low_temporary(&mut self, asm: &mut Assembler) -> Vector {
        self.take(asm, LOW_VECTORS)
    }

    pub fn temporary_mask(&mut self, asm: &mut Assembler) -> Vector {
        self.take(asm, MASKS)
    }

    /// Gives `register` to `value`.
    pub fn assign(&mut self, value: Reg, register: Vector) -> Vector {
        self.holders[usize::from(register.0)] = value;
        self.held |= 1 << register.0;
        self.used |= 1 << register.0;
        self.values[value as usize].register = Some(register);
        register
    }

    pub fn location(&self, value: Reg) -> Operand {
        let Value { register, home, .. } = self.values[value as usize];
        register.map(Operand::Vector).or(home.map(Operand::Memory)).expect("a value is defined before it is used")
    }

    pub fn is_in_register(&self, value: Reg) -> bool {
        self.values[value as usize].register.is_some()
    }

    /// An argument, in a register.
    pub fn register(&mut self, asm: &mut Assembler, value: Reg) -> Vector {
        match self.location(value) {
            Operand::Vector(register) => register,
            home => {
                let register = self.take(asm, self.kind(value));
                asm.copy(register, home);
                self.assign(value, register)
            }
        }
    }

    /// An argument, in a register or in memory.
    pub fn source(&mut self, asm: &mut Assembler, value: Reg) -> Operand {
        let is_needed_soon = self.values[value as usize].next_use <= self.now + SOON;
        if is_needed_soon && (self.vectors & !(self.held | self.locked)).count_ones() > self.kept_free {
            return self.register(asm, value).into();
        }
        self.location(value)
    }

    /// The register for the step's result. It may be that of an argument, so write it only after reading them all.
    pub fn result(&mut self, asm: &mut Assembler, step: &Step) -> Vector {
        if let Some(register) = self.values[step.to as usize].register {
            return register;
        }
        let kind = self.kind(step.to);
        let mut dying = step.args.iter().filter(|&&arg| self.dies(arg) && self.kind(arg) == kind);
        let vacated = dying.find_map(|&arg| self.values[arg as usize].register);
        let register = vacated.unwrap_or_else(|| self.take(asm, kind));
        self.assign(step.to, register)
    }

    /// The register for `result`, for an instruction that finds argument `value` there and overwrites it.
    pub fn overwritable(&mut self, asm: &mut Assembler, value: Reg, result: Reg) -> Vector {
        let own = self.values[value as usize]
            .register
            .filter(|register| (self.dies(value) || value == result) && self.holders[usize::from(register.0)] == value);
        let register = own.unwrap_or_else(|| self.temporary(asm));
        asm.copy(register, self.location(value));
        self.assign(result, register)
    }

    /// Says that a value is in memory, and will stay there unchanged for as long as it is needed.
    pub fn define_in_memory(&mut self, value: Reg, home: MemoryOperand) {
        self.values[value as usize].home = Some(home);
    }

    /// Whether a store takes the value as it is.
    pub fn is_stored(&self, value: Reg) -> bool {
        self.values[value as usize].is_stored
    }
}
