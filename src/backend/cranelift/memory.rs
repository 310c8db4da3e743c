//! Loads and stores. Less than a vector moves as one scalar, so that no access is wider than its elements.

use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Type, Value, types};
use smallvec::SmallVec;

use super::{Emitter, integers};
use crate::backend::steps::{At, Reg};
use crate::ir::lane::{Format, Ty};

const UNALIGNED: MemFlagsData = MemFlagsData::new().with_notrap();

/// A base, and a constant that an instruction can add to it.
type Address = (Value, i32);

impl Emitter<'_> {
    /// The first lane of `offset`, if there is one, is added.
    pub(super) fn address(&mut self, at: At, offset: &[Reg]) -> Address {
        let mut base = self.builder.use_var(self.pointers[at.operand as usize].0);
        if self.steps.pointers.get(at.operand as usize).is_some_and(|pointer| pointer.is_in_step) {
            let row_offset = self.builder.use_var(self.pointers[self.steps.pointers.len()].0);
            base = self.builder.ins().iadd(base, row_offset);
        }
        if !offset.is_empty() {
            let bytes = self.lane(offset, Ty::I64, 0);
            base = self.builder.ins().iadd(base, bytes);
        }
        if at.stride != 0 {
            let position = self.builder.use_var(self.position);
            let bytes = match u32::try_from(at.stride).is_ok_and(u32::is_power_of_two) {
                true => self.builder.ins().ishl_imm_u(position, i64::from(at.stride.ilog2())),
                false => self.builder.ins().imul_imm_s(position, i64::from(at.stride)),
            };
            base = self.builder.ins().iadd(base, bytes);
        }
        (base, at.offset)
    }

    pub(super) fn load_bytes(&mut self, (base, offset): Address, bytes: usize, whole: Type) -> Value {
        // As floats, which go straight to a vector register on every target.
        let holder = match bytes {
            16 if self.needs_aligned_operands => {
                // Cranelift 0.135 folds an unaligned load into `cmpps` and `cmppd`, but not through a cast.
                let other = if whole == types::I8X16 { types::I16X8 } else { types::I8X16 };
                let loaded = self.builder.ins().load(other, UNALIGNED, base, offset);
                return self.cast(loaded, whole);
            }
            16 => return self.builder.ins().load(whole, UNALIGNED, base, offset),
            8 => types::F64X2,
            _ => types::F32X4,
        };
        let bits = self.builder.ins().load(holder.lane_type(), UNALIGNED, base, offset);
        self.builder.ins().scalar_to_vector(holder, bits)
    }

    pub(super) fn load(&mut self, at: At, offset: &[Reg], format: Format, ty: Ty, is_single: bool) -> Value {
        let (address, wanted) = (self.address(at, offset), self.vector_type(ty));
        if is_single {
            let element = self.load_element(address, format, wanted.lane_type());
            return self.builder.ins().splat(wanted, element);
        }
        let mut vector = self.load_bytes(address, wanted.lane_count() as usize * format.size(), wanted);
        for size in (format.size().ilog2()..wanted.lane_type().bytes().ilog2()).map(|level| 1 << level) {
            vector = self.cast(vector, integers(size));
            vector = match format {
                Format::I8 | Format::I16 => self.builder.ins().swiden_low(vector),
                _ => self.builder.ins().uwiden_low(vector),
            };
        }
        vector
    }

    fn load_element(&mut self, (base, offset): Address, format: Format, lane: Type) -> Value {
        let ins = self.builder.ins();
        match format {
            _ if format.size() == lane.bytes() as usize => ins.load(lane, UNALIGNED, base, offset),
            Format::I8 => ins.sload8(lane, UNALIGNED, base, offset),
            Format::U8 => ins.uload8(lane, UNALIGNED, base, offset),
            Format::I16 => ins.sload16(lane, UNALIGNED, base, offset),
            _ => ins.uload16(lane, UNALIGNED, base, offset),
        }
    }

    pub(super) fn gather(&mut self, table: Option<u32>, places: &[Reg], format: Format, [ty, from]: [Ty; 2]) -> Value {
        // Through integers, since a lane of those can be loaded in one instruction.
        let lane_type = self.vector_type(ty.int()).lane_type();
        self.each_lane(ty.int(), |this, lane| {
            let mut address = this.lane(places, from, lane);
            if let Some(operand) = table {
                let row = this.builder.use_var(this.pointers[operand as usize].0);
                let place = if from.is_64() { address } else { this.builder.ins().uextend(types::I64, address) };
                let bytes = this.builder.ins().ishl_imm_u(place, i64::from(format.size().ilog2()));
                address = this.builder.ins().iadd(row, bytes);
            }
            this.load_element((address, 0), format, lane_type)
        })
    }

    /// Narrowing saturates, which changes no value that is in its dtype's range.
    pub(super) fn pack(&mut self, args: &[Reg], format: Format) -> Value {
        let mut size = self.steps.width.lane_bytes;
        let mut vectors: SmallVec<[Value; 4]> = args.iter().map(|&arg| self.get(arg, integers(size))).collect();
        while size > format.size() {
            size /= 2;
            let is_unsigned = size == format.size() && matches!(format, Format::U8 | Format::U16);
            let narrow = |pair: &[Value]| match is_unsigned {
                true => self.builder.ins().unarrow(pair[0], pair[pair.len() - 1]),
                false => self.builder.ins().snarrow(pair[0], pair[pair.len() - 1]),
            };
            vectors = vectors.chunks(2).map(narrow).collect();
        }
        vectors[0]
    }

    /// The whole vector, or one of its lanes of `bytes`.
    pub(super) fn store(&mut self, at: At, register: Reg, ty: Ty, bytes: usize, lane: u8) {
        let (base, offset) = self.address(at, &[]);
        let value = if bytes == 16 {
            self.get(register, self.vector_type(ty))
        } else {
            let vector = self.get(register, integers(bytes));
            self.builder.ins().extractlane(vector, lane)
        };
        self.builder.ins().store(UNALIGNED, value, base, offset);
    }
}
