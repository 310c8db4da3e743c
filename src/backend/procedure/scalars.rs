//! Lane code at width 1. A mask is one of Cranelift's truth values here, so that a branch can take it as it is.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Type, Value, types};

use super::Emitter;
use crate::backend::instruction;
use crate::base::tensor::DType;
use crate::ir::graph::OpInfo;
use crate::ir::lane::{Code, Format, Inst, Lane, Lanes, Prim, Signature, Ty, ValueId};

pub(super) fn type_of(ty: Ty) -> Type {
    match ty {
        Ty::F32 => types::F32,
        Ty::F64 => types::F64,
        Ty::I32 => types::I32,
        Ty::I64 => types::I64,
        Ty::M32 | Ty::M64 => types::I8,
    }
}

/// Lane code that is being emitted, as far as its result needs it.
struct Splice<'c> {
    code: &'c Code,
    args: &'c [Value],
    /// Where its one operand is, if it loads one.
    address: Option<(Value, i32)>,
    values: Vec<Option<Value>>,
}

impl Emitter<'_> {
    /// What `build` makes of `args`, which have these dtypes.
    pub(super) fn splice(
        &mut self,
        args: &[(Value, DType)],
        address: Option<(Value, i32)>,
        build: impl for<'l> FnOnce(&'l Lanes, &[Lane<'l>]) -> Lane<'l>,
    ) -> Value {
        let lanes = Lanes::new(self.unit.features);
        let inputs = Vec::from_iter((0..).zip(args).map(|(place, arg)| lanes.push(Ty::of(arg.1), Inst::Arg(place))));
        let result = build(&lanes, &inputs).id;
        let (code, args) = (lanes.finish(), Vec::from_iter(args.iter().map(|arg| arg.0)));
        self.lane(&mut Splice { code: &code, args: &args, address, values: vec![None; code.values.len()] }, result)
    }

    pub(super) fn map(&mut self, op: &OpInfo, args: &[(Value, DType)], output: DType) -> Value {
        if let Some(value) = (!op.is_custom).then(|| self.unlike_vectors(&op.name, args, output)).flatten() {
            return value;
        }
        let inputs = Vec::from_iter(args.iter().map(|arg| arg.1));
        self.splice(args, None, |_, args| {
            op.lanes.map_or(args[0], |body| body(args, Signature { inputs: &inputs, output }))
        })
    }

    /// The exact ops for which a CPU has a scalar instruction and no vector one.
    fn unlike_vectors(&mut self, op: &str, args: &[(Value, DType)], output: DType) -> Option<Value> {
        Some(match (op, args) {
            ("multiply", &[(a, DType::I64 | DType::U64), (b, _)]) => self.multiply(a, b),
            ("astype", &[(a, DType::I64)]) if output == DType::F64 => self.builder.ins().fcvt_from_sint(types::F64, a),
            ("astype", &[(a, DType::F64)]) if output == DType::I64 => {
                self.builder.ins().fcvt_to_sint_sat(types::I64, a)
            }
            ("remainder", &[(a, DType::I64), (b, _)]) if self.known(b).is_none() => self.remainder(a, b),
            ("floor_divide" | "remainder", &[(a, DType::I64), (b, _)]) => {
                self.floor_divmod(a, b)[usize::from(op == "remainder")]
            }
            _ => return None,
        })
    }

    /// An index that is taken round a ring is seldom outside it, and a division takes long.
    fn remainder(&mut self, a: Value, b: Value) -> Value {
        let ([dividing, after], zero) = ([(); 2].map(|()| self.builder.create_block()), self.integer(0));
        let size = self.builder.ins().smax(b, zero);
        let is_inside = self.builder.ins().icmp(IntCC::UnsignedLessThan, a, size);
        self.builder.ins().brif(is_inside, after, &[a.into()], dividing, &[]);
        self.builder.switch_to_block(dividing);
        let [_, rest] = self.floor_divmod(a, b);
        self.builder.ins().jump(after, &[rest.into()]);
        self.builder.switch_to_block(after);
        self.builder.append_block_param(after, types::I64)
    }

    /// Both are 0 for a divisor of 0, and the quotient wraps for one of -1. Cranelift's division would trap on either.
    fn floor_divmod(&mut self, a: Value, b: Value) -> [Value; 2] {
        if let Some(divisor) = self.known(b).filter(|&divisor| divisor > 0 && divisor.count_ones() == 1) {
            let (count, mask) = (self.integer(divisor.ilog2().into()), self.integer(divisor - 1));
            return [self.builder.ins().sshr(a, count), self.builder.ins().band(a, mask)];
        }
        let (zero, one) = (self.integer(0), self.integer(1));
        let successor = self.builder.ins().iadd(b, one);
        let is_special = self.builder.ins().icmp(IntCC::UnsignedLessThanOrEqual, successor, one);
        let divisor = self.builder.ins().select(is_special, one, b);
        let truncated = self.builder.ins().sdiv(a, divisor);
        let product = self.builder.ins().imul(truncated, divisor);
        let rest = self.builder.ins().isub(a, product);
        let signs = self.builder.ins().bxor(rest, divisor);
        let (differ, is_left) = (
            self.builder.ins().icmp(IntCC::SignedLessThan, signs, zero),
            self.builder.ins().icmp(IntCC::NotEqual, rest, zero),
        );
        let is_past = self.builder.ins().band(differ, is_left);
        let all = self.builder.ins().bmask(types::I64, is_past);
        let (floored, step, scaled) = (
            self.builder.ins().iadd(truncated, all),
            self.builder.ins().band(divisor, all),
            self.builder.ins().imul(a, b),
        );
        [self.builder.ins().select(is_special, scaled, floored), self.builder.ins().iadd(rest, step)]
    }

    pub(super) fn load(&mut self, dtype: DType, address: (Value, i32)) -> Value {
        self.splice(&[], Some(address), |lanes, _| lanes.load(0, dtype))
    }

    pub(super) fn store(&mut self, value: Value, dtype: DType, (address, offset): (Value, i32)) {
        let (bits, flags) = (self.splice(&[(value, dtype)], None, |_, args| args[0].encode(dtype).0), access());
        match dtype.size() {
            1 => self.builder.ins().istore8(flags, bits, address, offset),
            2 => self.builder.ins().istore16(flags, bits, address, offset),
            _ => self.builder.ins().store(flags, bits, address, offset),
        };
    }

    /// Emits what `result` needs, in order, without recursing for its many steps.
    fn lane(&mut self, splice: &mut Splice<'_>, result: ValueId) -> Value {
        let mut pending = vec![result];
        loop {
            let id = pending[pending.len() - 1];
            let (ty, inst) = &splice.code.values[id as usize];
            let is_eager = |&(at, _): &(usize, ValueId)| at != 1 || !matches!(inst, Inst::Op(Prim::Rarely, _));
            if let Some((_, waiting)) =
                inst.uses().enumerate().filter(is_eager).find(|used| splice.values[used.1 as usize].is_none())
            {
                pending.push(waiting);
                continue;
            }
            let value = match splice.values[id as usize] {
                Some(value) => value,
                None => self.instruction(splice, *ty, inst),
            };
            splice.values[id as usize] = Some(value);
            pending.pop();
            if pending.is_empty() {
                return value;
            }
        }
    }

    fn instruction(&mut self, splice: &mut Splice<'_>, ty: Ty, inst: &Inst) -> Value {
        let args = Vec::from_iter(inst.uses().filter_map(|used| splice.values[used as usize]));
        match (inst, splice.address) {
            (Inst::Const(bits), _) => self.constant(ty, *bits),
            (Inst::Arg(place), _) => splice.args[*place as usize],
            (Inst::Load { format, .. }, Some((address, offset))) => {
                let (ins, flags) = (self.builder.ins(), access());
                match format {
                    Format::I8 => ins.sload8(types::I32, flags, address, offset),
                    Format::U8 => ins.uload8(types::I32, flags, address, offset),
                    Format::I16 => ins.sload16(types::I32, flags, address, offset),
                    Format::U16 | Format::F16 => ins.uload16(types::I32, flags, address, offset),
                    Format::Bits32 | Format::Bits64 => ins.load(type_of(ty), flags, address, offset),
                }
            }
            (Inst::Op(Prim::Rarely, choice), _) => {
                let (rare, after) = (self.cold_block(), self.builder.create_block());
                let (result, usual) =
                    (self.builder.append_block_param(after, type_of(ty)), self.as_type(args[args.len() - 1], ty));
                self.builder.ins().brif(args[0], rare, &[], after, &[usual.into()]);
                self.builder.switch_to_block(rare);
                let patched = self.lane(&mut Splice { values: splice.values.clone(), ..*splice }, choice[1]);
                let patched = self.as_type(patched, ty);
                self.builder.ins().jump(after, &[patched.into()]);
                self.builder.switch_to_block(after);
                result
            }
            (Inst::Op(prim, operands), _) => self.primitive(*prim, ty, splice.code.ty(operands[0]), &args),
            (Inst::Call { callee, .. }, _) => {
                let callee = &splice.code.callees[*callee as usize];
                let params = Vec::from_iter(callee.params.iter().copied().map(type_of));
                let function = self.import(&callee.name, &params, type_of(callee.result));
                let call = self.builder.ins().call(function, &args);
                self.builder.inst_results(call)[0]
            }
            _ => unreachable!("an op's lane code touches no memory"),
        }
    }

    pub(super) fn constant(&mut self, ty: Ty, bits: u64) -> Value {
        let ins = self.builder.ins();
        match ty {
            Ty::F32 => ins.f32const(f32::from_bits(bits as u32)),
            Ty::F64 => ins.f64const(f64::from_bits(bits)),
            Ty::I32 => ins.iconst(types::I32, i64::from(bits as u32)),
            Ty::I64 => ins.iconst(types::I64, bits as i64),
            Ty::M32 | Ty::M64 => ins.iconst(types::I8, i64::from(bits != 0)),
        }
    }

    /// A choice between floats would be a branch.
    pub(super) fn select_bits(&mut self, condition: Value, yes: Value, no: Value) -> Value {
        let ty = match self.builder.func.dfg.value_type(yes) {
            types::F32 => Ty::F32,
            types::F64 => Ty::F64,
            _ => return self.builder.ins().select(condition, yes, no),
        };
        let [yes, no] = [yes, no].map(|value| self.as_type(value, ty.int()));
        let bits = self.builder.ins().select(condition, yes, no);
        self.as_type(bits, ty)
    }

    /// The same bits as another type of their width.
    fn as_type(&mut self, value: Value, ty: Ty) -> Value {
        let (from, to) = (self.builder.func.dfg.value_type(value), type_of(ty));
        match (from, to) {
            _ if from == to => value,
            (types::I8, _) => {
                let bits = self.builder.ins().bmask(to.as_int(), value);
                self.as_type(bits, ty)
            }
            (_, types::I8) => {
                let (bits, zero) = (self.as_type(value, ty.int()), self.constant(ty.int(), 0));
                self.builder.ins().icmp(IntCC::NotEqual, bits, zero)
            }
            _ => self.builder.ins().bitcast(to, MemFlagsData::new(), value),
        }
    }

    /// `from` is the type of the first operand.
    fn primitive(&mut self, prim: Prim, ty: Ty, from: Ty, args: &[Value]) -> Value {
        match prim {
            Prim::Bitcast => return self.as_type(args[0], ty),
            Prim::Convert => return self.convert(args[0], from, ty),
            Prim::Select => {
                let [yes, no] = [1, 2].map(|at| self.as_type(args[at], ty));
                return self.builder.ins().select(args[0], yes, no);
            }
            _ => {}
        }
        let ty = if prim.compares() { from } else { ty };
        let [mut a, mut b, mut c] = [0, 1, 2].map(|at| self.as_type(args[at.min(args.len() - 1)], ty));
        let is_float = ty.is_float();
        match prim {
            Prim::Fnma => a = self.builder.ins().fneg(a),
            Prim::Fms => c = self.builder.ins().fneg(c),
            Prim::AndNot if ty.is_mask() => a = self.not(a),
            Prim::Xor if ty.is_mask() && self.known(b) == Some(1) => return self.not(a),
            Prim::AndNot => a = self.builder.ins().bnot(a),
            Prim::MulHalves => {
                let low = self.constant(ty, 0xffff_ffff);
                (a, b) = (self.builder.ins().band(a, low), self.builder.ins().band(b, low));
            }
            Prim::MulHigh => (a, b) = (self.builder.ins().imul(a, b), self.constant(ty, 16)),
            Prim::ShlBy(count) | Prim::ShrBy(count) | Prim::SarBy(count) => b = self.constant(ty, count.into()),
            Prim::Min | Prim::Max if is_float => {
                let (less, more) = if prim == Prim::Min { (a, b) } else { (b, a) };
                c = self.builder.ins().fcmp(FloatCC::LessThan, less, more);
            }
            Prim::Shl | Prim::Shr => {
                let (width, zero) = (self.constant(ty, ty.bits().into()), self.constant(ty, 0));
                let is_within = self.builder.ins().icmp(IntCC::UnsignedLessThan, b, width);
                a = self.builder.ins().select(is_within, a, zero);
            }
            _ => {}
        }
        let ins = self.builder.ins();
        match prim {
            Prim::Min | Prim::Max if is_float => ins.select(c, a, b),
            _ => instruction::last_of(ins, prim, is_float, [a, b, c]),
        }
    }

    fn convert(&mut self, value: Value, from: Ty, to: Ty) -> Value {
        let (ins, wanted) = (self.builder.ins(), type_of(to));
        match (from.is_float(), to.is_float()) {
            _ if type_of(from) == wanted => value,
            (true, true) if to.is_64() => ins.fpromote(wanted, value),
            (true, true) => ins.fdemote(wanted, value),
            (true, false) => ins.fcvt_to_sint_sat(wanted, value),
            (false, true) => ins.fcvt_from_sint(wanted, value),
            (false, false) if to.is_64() => ins.sextend(wanted, value),
            (false, false) => ins.ireduce(wanted, value),
        }
    }
}

/// Every address has been checked.
pub(super) fn access() -> MemFlagsData {
    MemFlagsData::new().with_notrap()
}
