//! Moves lanes within and between vectors, and packs them into narrower elements.

use iced_x86::Code::*;

use super::Emitter;
use super::assembler::{Operand, Pair, Vector};
use super::opcodes::{FROM_HALF, HIGH_HALF, MIDDLE_EXCHANGED, NEAREST, TO_HALF};
use crate::backend::steps::{NOTHING, Step};
use crate::ir::lane::Format;

const WITHIN_BLOCKS: Pair = Pair(VEX_Vshufps_ymm_ymm_ymmm256_imm8, EVEX_Vshufps_zmm_k1z_zmm_zmmm512b32_imm8);
const ACROSS_BLOCKS: Pair = Pair(VEX_Vpermps_ymm_ymm_ymmm256, EVEX_Vpermps_zmm_k1z_zmm_zmmm512b32);

/// The place of each word that a table of [`Action::Permute`](crate::backend::steps::Action) names, and the word.
fn words_of(table: &[u8]) -> impl Iterator<Item = (usize, usize)> {
    table.iter().step_by(4).map(|&word| usize::from(word)).enumerate().filter(|(_, word)| *word != NOTHING.into())
}

/// The immediate for [`WITHIN_BLOCKS`], if that can do what the table says.
pub(super) fn pattern_within_blocks(table: &[u8]) -> Option<u8> {
    let first = words_of(table).take_while(|(at, _)| *at < 4);
    let (pattern, count) = (first.fold(0, |pattern, (at, word)| pattern | (word % 4) << (2 * at)), table.len() / 4);
    let is_right = |(at, word)| word == at % 4 / 2 * count + at / 4 * 4 + (pattern >> (at % 4 * 2) & 3);
    words_of(table).all(is_right).then_some(pattern as u8)
}

impl Emitter<'_> {
    pub(super) fn permute(&mut self, step: &Step, table: &[u8]) {
        let (count, words) = (table.len() / 4, || words_of(table));
        let [a, b, indices] = [0, 1, 2].map(|at| step.args[at]);
        if let Some(pattern) = pattern_within_blocks(table) {
            let (a, b, to) = (self.register(a), self.source(b), self.result(step));
            return self.asm.op4(WITHIN_BLOCKS, to, a, b, pattern);
        }
        if a == b {
            let (indices, a, to) = (self.register(indices), self.source(a), self.result(step));
            return self.asm.op3(ACROSS_BLOCKS, to, indices, a);
        }
        if self.asm.is_512() {
            let (indices, b) = (self.register(indices), self.source(b));
            let to = self.registers.overwritable(&mut self.asm, a, step.to);
            return self.asm.op3(EVEX_Vpermt2ps_zmm_k1z_zmm_zmmm512b32, to, indices, b);
        }
        let [a, b] = [(a, 0), (b, count)].map(|(source, first)| {
            if words().all(|(at, word)| !(first..first + count).contains(&word) || word == first + at) {
                return self.register(source);
            }
            let (indices, source, moved) = (self.register(indices), self.source(source), self.temporary());
            self.asm.op3(ACROSS_BLOCKS, moved, indices, source);
            moved
        });
        let from_b = words().fold(0u8, |lanes, (at, word)| lanes | u8::from(word >= count) << at);
        let to = self.result(step);
        self.asm.op4(VEX_Vblendps_ymm_ymm_ymmm256_imm8, to, a, b, from_b);
    }

    pub(super) fn permute_bytes(&mut self, step: &Step) {
        let (indices, b) = (self.register(step.args[2]), self.source(step.args[1]));
        let (opcode, to) = match step.args[0] == step.args[1] {
            true => (EVEX_Vpermb_zmm_k1z_zmm_zmmm512, self.result(step)),
            false => {
                (EVEX_Vpermt2b_zmm_k1z_zmm_zmmm512, self.registers.overwritable(&mut self.asm, step.args[0], step.to))
            }
        };
        self.asm.op3(opcode, to, indices, b);
    }

    pub(super) fn shuffle_bytes(&mut self, step: &Step) {
        let (a, table, to) = (self.register(step.args[0]), self.source(step.args[1]), self.result(step));
        self.asm.op3(Pair(VEX_Vpshufb_ymm_ymm_ymmm256, EVEX_Vpshufb_zmm_k1z_zmm_zmmm512), to, a, table);
    }

    pub(super) fn unpack_halves(&mut self, step: &Step) {
        let (a, to) = (self.register(step.args[0]), self.result(step));
        self.asm.op2(FROM_HALF, to, self.asm.half(a));
    }

    pub(super) fn pack(&mut self, step: &Step, format: Format) {
        let lane_bytes = self.steps.width.lane_bytes;
        if format == Format::F16 || self.asm.is_512() {
            let (a, to) = (self.register(step.args[0]), self.result(step));
            return match (format, lane_bytes / format.size()) {
                (Format::F16, _) => self.asm.op3(TO_HALF, self.asm.half(to), a, NEAREST),
                (_, 4) => self.asm.op2(EVEX_Vpmovdb_xmmm128_k1z_zmm, to.xmm(), a),
                _ if lane_bytes == 4 => self.asm.op2(EVEX_Vpmovdw_ymmm256_k1z_zmm, to.ymm(), a),
                _ => self.asm.op2(EVEX_Vpmovwb_ymmm256_k1z_zmm, to.ymm(), a),
            };
        }
        // These saturate, which changes no value that is in its dtype's range. They work on each block alone.
        let to_16 = if format == Format::U16 { VEX_Vpackusdw_ymm_ymm_ymmm256 } else { VEX_Vpackssdw_ymm_ymm_ymmm256 };
        let to_8 = if format == Format::U8 { VEX_Vpackuswb_ymm_ymm_ymmm256 } else { VEX_Vpacksswb_ymm_ymm_ymmm256 };
        let (first, is_twice) = (if lane_bytes == 4 { to_16 } else { to_8 }, lane_bytes / format.size() == 4);
        let pair = |this: &mut Self, at: usize| -> Vector {
            let (a, packed) = (this.register(step.args[at]), this.temporary());
            let b = match step.args.get(at + 1) {
                Some(&b) => this.source(b),
                None => {
                    this.asm.op3(HIGH_HALF, packed.xmm(), a, 1u8);
                    Operand::Vector(packed)
                }
            };
            this.asm.op3(first, packed, a, b);
            packed
        };
        let packed = pair(self, 0);
        if is_twice {
            let rest = if step.args.len() > 1 { pair(self, 2) } else { packed };
            self.asm.op3(to_8, packed, packed, rest);
        }
        if step.args.len() > 1 {
            self.asm.op3(VEX_Vpermq_ymm_ymmm256_imm8, packed, packed, MIDDLE_EXCHANGED);
            if is_twice {
                self.asm.op3(VEX_Vpshufd_ymm_ymmm256_imm8, packed, packed, MIDDLE_EXCHANGED);
            }
        }
        self.registers.assign(step.to, packed);
    }

    pub(super) fn swap(&mut self, step: &Step, bytes: u32) {
        const NEIGHBOURS: u8 = 0b10_11_00_01;
        const PAIRS: u8 = 0b01_00_11_10;
        let (a, to) = (self.register(step.args[0]), self.result(step));
        match bytes {
            4 => self.asm.op4(WITHIN_BLOCKS, to, a, a, NEIGHBOURS),
            8 => self.asm.op4(WITHIN_BLOCKS, to, a, a, PAIRS),
            16 if !self.asm.is_512() => self.asm.op4(VEX_Vperm2f128_ymm_ymm_ymmm256_imm8, to, a, a, 1u8),
            16 => self.asm.op4(EVEX_Vshuff64x2_zmm_k1z_zmm_zmmm512b64_imm8, to, a, a, NEIGHBOURS),
            _ => self.asm.op4(EVEX_Vshuff64x2_zmm_k1z_zmm_zmmm512b64_imm8, to, a, a, PAIRS),
        }
    }
}
