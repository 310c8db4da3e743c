//! Loads and stores. Narrow elements move as one scalar, so that no access is wider than its elements.

use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value, types};

use super::{Emitter, lane_type, vector_type};
use crate::backend::steps::Reg;
use crate::lane::{Format, Ty};

const UNALIGNED: MemFlagsData = MemFlagsData::new().with_notrap();

impl Emitter<'_> {
    fn element_address(&mut self, row: Value, format: Format) -> Value {
        let position = self.builder.use_var(self.position);
        let offset = self.builder.ins().ishl_imm_u(position, i64::from(format.size().ilog2()));
        self.builder.ins().iadd(row, offset)
    }

    pub(super) fn load(&mut self, row: Value, format: Format, at: u32, ty: Ty) -> Value {
        let (address, offset) = (self.element_address(row, format), (at as usize * format.size()) as i32);
        let (packed, holder, mut narrow) = match format.size() {
            1 => (types::I32, types::I32X4, types::I8X16),
            2 => (types::I64, types::I64X2, types::I16X8),
            _ => return self.builder.ins().load(vector_type(ty), UNALIGNED, address, offset),
        };
        let bits = self.builder.ins().load(packed, UNALIGNED, address, offset);
        let mut vector = self.builder.ins().scalar_to_vector(holder, bits);
        vector = self.cast(vector, narrow);
        while narrow != types::I32X4 {
            vector = match format {
                Format::I8 | Format::I16 => self.builder.ins().swiden_low(vector),
                _ => self.builder.ins().uwiden_low(vector),
            };
            narrow = self.builder.func.dfg.value_type(vector);
        }
        vector
    }

    pub(super) fn store(&mut self, row: Value, format: Format, at: u32, register: Reg, ty: Ty) {
        let (address, offset) = (self.element_address(row, format), (at as usize * format.size()) as i32);
        let mut value = self.get(register, vector_type(ty));
        let size = format.size() as u8;
        if size < 4 {
            let packed = self.shuffle(value, value, |byte| (byte / size * 4 + byte % size) % 16);
            let packed = self.cast(packed, if size == 1 { types::I32X4 } else { types::I64X2 });
            value = self.builder.ins().extractlane(packed, 0);
        }
        self.builder.ins().store(UNALIGNED, value, address, offset);
    }

    pub(super) fn load_element(&mut self, address: Value, format: Format, ty: Ty) -> Value {
        let ins = self.builder.ins();
        match format {
            Format::I8 => ins.sload8(types::I32, UNALIGNED, address, 0),
            Format::U8 => ins.uload8(types::I32, UNALIGNED, address, 0),
            Format::I16 => ins.sload16(types::I32, UNALIGNED, address, 0),
            Format::U16 | Format::F16 => ins.uload16(types::I32, UNALIGNED, address, 0),
            Format::Bits32 | Format::Bits64 => ins.load(lane_type(ty), UNALIGNED, address, 0),
        }
    }

    pub(super) fn store_element(&mut self, address: Value, format: Format, element: Value) {
        match format.size() {
            1 => self.builder.ins().istore8(UNALIGNED, element, address, 0),
            2 => self.builder.ins().istore16(UNALIGNED, element, address, 0),
            _ => self.builder.ins().store(UNALIGNED, element, address, 0),
        };
    }
}
