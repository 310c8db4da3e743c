//! A linear-scan allocator for the vector registers.
//!
//! Between two loop markers the code is straight, and the value whose next use is furthest away gives up its register.
//! Across a marker only accumulators stay in registers. Any other value has a home in memory by then, which x86 can
//! use as an operand at no cost in instructions.

use hashbrown::HashMap;
use iced_x86::{MemoryOperand, Register};

use super::assembler::{Assembler, Operand, STORE, Vector, at, pooled};
use crate::backend::steps::{Action, Reg, Step, Steps};

pub(super) const COUNT: usize = 16;
/// The rest must be enough for any one step.
const MAX_PINNED: usize = 9;
/// How soon a value in memory must be needed again to be worth a free register.
const SOON: u32 = 12;
const NEVER: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Value {
    register: Option<Vector>,
    home: Option<MemoryOperand>,
    /// Whether `home` is a stack slot to give back when the value dies.
    owns_slot: bool,
    /// Whether it is needed beyond the next loop marker.
    escapes: bool,
    is_stored: bool,
    /// The next step before that marker that needs it.
    next_use: u32,
}

pub(super) struct Registers {
    values: Vec<Value>,
    holders: [Option<Reg>; COUNT],
    /// The registers of accumulators, and those that the current step is using, as bits.
    pinned: u16,
    locked: u16,
    accumulators: u32,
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

impl Registers {
    /// Also lays out the constants.
    pub fn new(steps: &Steps, lane_bytes: usize, asm: &mut Assembler) -> Self {
        let blank =
            Value { register: None, home: None, owns_slot: false, escapes: false, is_stored: false, next_use: NEVER };
        let mut values = vec![blank; steps.registers as usize];
        let mut next_uses = Vec::with_capacity(2 * steps.list.len());
        let mut pool = HashMap::new();
        let mut block_end = steps.list.len() as u32;
        for (now, step) in steps.list.iter().enumerate().rev() {
            let mut settle = |register: Reg| {
                let value = &mut values[register as usize];
                if value.next_use != NEVER && value.next_use > block_end {
                    (value.escapes, value.next_use) = (true, NEVER);
                }
                value.next_use
            };
            settle(step.to);
            if matches!(step.action, Action::Call { .. }) && step.ty.is_64() {
                settle(step.to + 1);
            }
            next_uses.extend(step.args.iter().rev().map(|&arg| settle(arg)));
            step.args.iter().for_each(|&arg| values[arg as usize].next_use = now as u32);
            if matches!(step.action, Action::Store { .. }) {
                step.args.iter().for_each(|&arg| values[arg as usize].is_stored = true);
            }
            if is_marker(step) {
                block_end = now as u32;
            }
            if let Action::Const(bits) = step.action {
                let bits = match lane_bytes {
                    2 => (bits & 0xffff) * 0x0001_0001_0001_0001,
                    _ if step.ty.is_64() => bits,
                    _ => bits << 32 | bits,
                };
                values[step.to as usize].home = Some(pooled(*pool.entry(bits).or_insert_with(|| asm.constant(bits))));
            }
        }
        next_uses.reverse();
        let mut registers = Registers {
            values,
            holders: [None; COUNT],
            pinned: 0,
            locked: 0,
            accumulators: steps.accumulators,
            next_uses,
            cursor: 0,
            now: 0,
            width: asm.width,
            frame_size: 0,
            free_slots: vec![],
        };
        for accumulator in 0..steps.accumulators as usize {
            if accumulator < MAX_PINNED {
                registers.values[accumulator].register = Some(Vector((COUNT - 1 - accumulator) as u8));
                registers.pinned |= 1 << (COUNT - 1 - accumulator);
            } else {
                registers.values[accumulator].home = Some(registers.reserve(asm.width));
            }
        }
        registers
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

    pub fn enter(&mut self, now: usize, step: &Step) {
        (self.now, self.locked) = (now as u32, 0);
        for &arg in &step.args {
            let value = &mut self.values[arg as usize];
            value.next_use = self.next_uses[self.cursor];
            self.cursor += 1;
            self.locked |= value.register.map_or(0, |register| 1 << register.0);
        }
    }

    pub fn leave(&mut self, asm: &mut Assembler, step: &Step) {
        let result = self.values[step.to as usize];
        if let Some(register) = result.register {
            match result.home {
                Some(home) if step.to < self.accumulators => asm.op2(STORE, home, register),
                None if result.escapes && step.to >= self.accumulators => self.spill(asm, step.to, register),
                _ => {}
            }
        }
        for &value in step.args.iter().chain([&step.to]) {
            let is_homeless_accumulator = value < self.accumulators && value as usize >= MAX_PINNED;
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
        value >= self.accumulators && self.values[value as usize].next_use == NEVER
    }

    fn release(&mut self, value: Reg) {
        if let Some(register) = self.values[value as usize].register.take() {
            self.holders[usize::from(register.0)].take_if(|holder| *holder == value);
        }
    }

    fn spill(&mut self, asm: &mut Assembler, value: Reg, register: Vector) {
        // An escaping value's slot must stay its own through every turn of the loops that follow.
        let reused = if self.values[value as usize].escapes { None } else { self.free_slots.pop() };
        let home = reused.unwrap_or_else(|| self.reserve(self.width));
        asm.op2(STORE, home, register);
        let value = &mut self.values[value as usize];
        (value.home, value.owns_slot) = (Some(home), true);
    }

    fn available(&self) -> impl Iterator<Item = usize> + '_ {
        (0..COUNT).filter(|register| (self.pinned | self.locked) >> register & 1 == 0)
    }

    /// A register that is the current step's alone.
    pub fn temporary(&mut self, asm: &mut Assembler) -> Vector {
        let free = self.available().find(|&register| self.holders[register].is_none());
        let chosen = free.or_else(|| {
            self.available().max_by_key(|&register| {
                let value = self.holders[register].map(|holder| &self.values[holder as usize]);
                value.map(|value| (value.home.is_some(), value.next_use))
            })
        });
        let register = Vector(chosen.expect("no step needs every register") as u8);
        if let Some(evicted) = self.holders[usize::from(register.0)] {
            if self.values[evicted as usize].home.is_none() {
                self.spill(asm, evicted, register);
            }
            self.release(evicted);
        }
        self.locked |= 1 << register.0;
        register
    }

    /// Gives `register` to `value`.
    pub fn assign(&mut self, value: Reg, register: Vector) -> Vector {
        self.holders[usize::from(register.0)] = Some(value);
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
                let register = self.temporary(asm);
                asm.copy(register, home);
                self.assign(value, register)
            }
        }
    }

    /// An argument, in a register or in memory.
    pub fn source(&mut self, asm: &mut Assembler, value: Reg) -> Operand {
        let is_needed_soon = self.values[value as usize].next_use <= self.now + SOON;
        if is_needed_soon && self.available().filter(|&register| self.holders[register].is_none()).count() > 1 {
            return self.register(asm, value).into();
        }
        self.location(value)
    }

    /// The register for the step's result. It may be that of an argument, so write it only after reading them all.
    pub fn result(&mut self, asm: &mut Assembler, step: &Step) -> Vector {
        if let Some(register) = self.values[step.to as usize].register {
            return register;
        }
        let vacated =
            step.args.iter().filter(|&&arg| self.dies(arg)).find_map(|&arg| self.values[arg as usize].register);
        let register = vacated.unwrap_or_else(|| self.temporary(asm));
        self.assign(step.to, register)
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
