//! Emits a strip as Cranelift IR, with 128-bit vectors.

mod memory;
mod primitives;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, Endianness, FuncRef, Function, InstBuilder, MemFlagsData, Type, Value, types};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use cranelift_jit::JITModule;
use cranelift_module::{FuncId, Module};

use super::steps::{Action, Loop, Reg, Step, Steps, part_count};
use super::{Class, HEADER_VALUES, ROWS, RUN, Variant, address_of, row_stride_of};
use crate::lane::{Callee, Ty};
use crate::lower::Strip;

const LANES: i64 = 4;

pub(super) fn lane_type(ty: Ty) -> Type {
    match ty {
        Ty::F32 => types::F32,
        Ty::F64 => types::F64,
        Ty::I32 | Ty::M32 => types::I32,
        Ty::I64 | Ty::M64 => types::I64,
    }
}

fn vector_type(ty: Ty) -> Type {
    match ty {
        Ty::F32 => types::F32X4,
        Ty::F64 => types::F64X2,
        Ty::I32 | Ty::M32 => types::I32X4,
        Ty::I64 | Ty::M64 => types::I64X2,
    }
}

struct Emitter<'a> {
    builder: FunctionBuilder<'a>,
    callees: Vec<(FuncRef, &'a Callee)>,
    values: Vec<Option<Value>>,
    accumulators: Vec<Option<(Variable, Type)>>,
    rows: Value,
    run: Value,
    /// Each operand's address in the current row, and in the first, and its row stride unless it is fixed.
    pointers: Vec<(Variable, Value, Option<Value>)>,
    rows_left: Variable,
    position: Variable,
    /// The lanes of the current `Narrow` vector that an earlier one covered.
    stale: Value,
    /// The first block of each open loop, and the block after it.
    loops: Vec<(Block, Block)>,
}

pub(super) fn emit(
    jit: &mut JITModule,
    function: &mut Function,
    steps: &Steps,
    strip: &Strip,
    variant: &Variant,
    callees: &[FuncId],
) {
    let callees = callees.iter().map(|&id| jit.declare_func_in_func(id, function)).zip(&strip.code.callees).collect();
    let mut context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(function, &mut context);
    let [entry, start, exit] = [(); 3].map(|()| builder.create_block());
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let (args, count) = (builder.block_params(entry)[0], builder.block_params(entry)[1]);
    let expected = builder.ins().icmp_imm_s(IntCC::Equal, count, (HEADER_VALUES + 2 * variant.classes.len()) as i64);
    builder.ins().brif(expected, start, &[], exit, &[]);
    builder.switch_to_block(start);

    let unpack =
        |builder: &mut FunctionBuilder<'_>, at: i32| builder.ins().load(types::I64, MemFlagsData::trusted(), args, at);
    let (rows, run) = (unpack(&mut builder, ROWS), unpack(&mut builder, RUN));
    let mut pointers = vec![];
    for (operand, class) in (0..).zip(&variant.classes) {
        let (current, first) = (builder.declare_var(types::I64), unpack(&mut builder, address_of(operand)));
        builder.def_var(current, first);
        pointers.push((current, first, (*class != Class::Fixed).then(|| unpack(&mut builder, row_stride_of(operand)))));
    }
    let mut emitter = Emitter {
        rows_left: builder.declare_var(types::I64),
        position: builder.declare_var(types::I64),
        builder,
        callees,
        values: vec![None; steps.registers as usize],
        accumulators: vec![None; steps.accumulators as usize],
        rows,
        run,
        pointers,
        stale: run,
        loops: vec![],
    };
    steps.list.iter().for_each(|step| emitter.step(step));
    let mut builder = emitter.builder;
    builder.ins().jump(exit, &[]);
    builder.switch_to_block(exit);
    builder.ins().return_(&[]);
    builder.seal_all_blocks();
    builder.finalize(jit.target_config());
}

impl Emitter<'_> {
    fn step(&mut self, step: &Step) {
        let (ty, args) = (step.ty, &step.args[..]);
        let value = match step.action {
            Action::Begin(kind) => return self.begin(kind),
            Action::End(kind) => return self.end(kind),
            Action::Prefetch { .. } => return,
            Action::LoadAlternate { .. } => unreachable!("the runtime stages such an operand for Cranelift"),
            Action::Rewind => {
                let zero = self.builder.ins().iconst(types::I64, 0);
                return self.builder.def_var(self.position, zero);
            }
            Action::Const(bits) => self.constant(vector_type(ty), |_| bits),
            Action::Splat { operand, format } => {
                let address = self.builder.use_var(self.pointers[operand as usize].0);
                let element = self.load_element(address, format, ty);
                self.builder.ins().splat(vector_type(ty), element)
            }
            Action::Load { operand, format, at } => {
                let row = self.builder.use_var(self.pointers[operand as usize].0);
                self.load(row, format, at, ty)
            }
            Action::LoadVia { format, at } => {
                let row = self.lane(args, Ty::I64, 0);
                self.load(row, format, at, ty)
            }
            Action::Gather(format) => self.each_lane(ty, |this, lane| {
                let address = this.lane(args, Ty::I64, lane);
                this.load_element(address, format, ty)
            }),
            Action::Op(prim, from) => self.primitive(prim, from, args),
            Action::Widen { from, high } => self.widen(args[0], from, ty, high),
            Action::Narrow(from) => self.narrow(args, from, ty),
            Action::Swap(bytes) => {
                let value = self.get(args[0], types::I8X16);
                self.shuffle(value, value, |byte| byte ^ bytes as u8)
            }
            Action::Fresh => {
                let stale = self.builder.ins().ireduce(types::I32, self.stale);
                let (ramp, stale) =
                    (self.constant(types::I32X4, |lane| lane + 1), self.builder.ins().splat(types::I32X4, stale));
                self.builder.ins().icmp(IntCC::SignedGreaterThan, ramp, stale)
            }
            Action::Copy => self.get(args[0], vector_type(ty)),
            Action::Call { callee, guarded } => return self.call(step, callee as usize, guarded),
            Action::Store { operand, format, at, .. } => {
                let row = self.builder.use_var(self.pointers[operand as usize].0);
                return self.store(row, format, at, args[0], ty);
            }
            Action::StoreFirst { operand, format } => {
                let (address, element) =
                    (self.builder.use_var(self.pointers[operand as usize].0), self.lane(args, ty, 0));
                return self.store_element(address, format, element);
            }
        };
        match self.accumulators.get_mut(step.to as usize) {
            Some(slot) => {
                let (variable, ty) =
                    *slot.get_or_insert_with(|| (self.builder.declare_var(vector_type(ty)), vector_type(ty)));
                let value = self.cast(value, ty);
                self.builder.def_var(variable, value);
            }
            None => self.values[step.to as usize] = Some(value),
        }
    }

    fn begin(&mut self, kind: Loop) {
        let (top, after) = (self.builder.create_block(), self.builder.create_block());
        self.loops.push((top, after));
        if kind == Loop::Rows {
            self.builder.def_var(self.rows_left, self.rows);
            self.pointers.iter().for_each(|&(current, first, _)| self.builder.def_var(current, first));
            self.builder.ins().jump(top, &[]);
        } else {
            self.continue_while(kind, top, after);
        }
        self.builder.switch_to_block(top);
        if kind == Loop::Narrow {
            let (position, last) =
                (self.builder.use_var(self.position), self.builder.ins().iadd_imm_s(self.run, -LANES));
            let moved = self.builder.ins().smin(position, last);
            self.stale = self.builder.ins().isub(position, moved);
            self.builder.def_var(self.position, moved);
        }
    }

    fn end(&mut self, kind: Loop) {
        let Some((top, after)) = self.loops.pop() else { return };
        let (counter, step) = match kind {
            Loop::Rows => (self.rows_left, -1),
            Loop::Wide(elements) => (self.position, elements.into()),
            Loop::Narrow | Loop::Head { .. } => (self.position, LANES),
        };
        let count = self.builder.use_var(counter);
        let count = self.builder.ins().iadd_imm_s(count, step);
        self.builder.def_var(counter, count);
        if kind == Loop::Rows {
            for &(current, _, row_stride) in &self.pointers {
                let Some(row_stride) = row_stride else { continue };
                let row = self.builder.use_var(current);
                let next = self.builder.ins().iadd(row, row_stride);
                self.builder.def_var(current, next);
            }
            self.builder.ins().brif(count, top, &[], after, &[]);
        } else {
            self.continue_while(kind, top, after);
        }
        self.builder.switch_to_block(after);
    }

    /// Cranelift has no streaming stores, so it never meets a `Head` loop.
    fn continue_while(&mut self, kind: Loop, top: Block, after: Block) {
        let needed = if let Loop::Wide(elements) = kind { elements.into() } else { 1 };
        let (position, last) = (self.builder.use_var(self.position), self.builder.ins().iadd_imm_s(self.run, -needed));
        let more = self.builder.ins().icmp(IntCC::SignedLessThanOrEqual, position, last);
        self.builder.ins().brif(more, top, &[], after, &[]);
    }

    fn call(&mut self, step: &Step, callee: usize, guarded: bool) {
        let (function, callee) = self.callees[callee];
        let parts = part_count(step.ty);
        let results: Vec<Variable> = (0..parts).map(|_| self.builder.declare_var(vector_type(step.ty))).collect();
        let (calls, after) = (self.builder.create_block(), self.builder.create_block());
        if guarded {
            let (guard, zero) =
                (self.get(step.args[step.args.len() - 1], types::I32X4), self.constant(vector_type(step.ty), |_| 0));
            results.iter().for_each(|&result| self.builder.def_var(result, zero));
            let any = self.builder.ins().vany_true(guard);
            self.builder.ins().brif(any, calls, &[], after, &[]);
            self.builder.set_cold_block(calls);
        } else {
            self.builder.ins().jump(calls, &[]);
        }
        self.builder.switch_to_block(calls);
        for (part, &result) in results.iter().enumerate() {
            let vector = self.each_lane(step.ty, |this, lane| {
                let (mut vectors, mut scalars) = (&step.args[..], vec![]);
                for &param in &callee.params {
                    scalars.push(this.lane(vectors, param, 2 * part as u8 + lane));
                    vectors = &vectors[part_count(param)..];
                }
                let call = this.builder.ins().call(function, &scalars);
                this.builder.inst_results(call)[0]
            });
            self.builder.def_var(result, vector);
        }
        self.builder.ins().jump(after, &[]);
        self.builder.switch_to_block(after);
        for (part, &result) in results.iter().enumerate() {
            self.values[step.to as usize + part] = Some(self.builder.use_var(result));
        }
    }

    /// The vector in `register`, as `ty`.
    fn get(&mut self, register: Reg, ty: Type) -> Value {
        let value = match self.accumulators.get(register as usize) {
            Some(Some((variable, _))) => self.builder.use_var(*variable),
            _ => self.values[register as usize].expect("the schedule defines a vector before it uses it"),
        };
        self.cast(value, ty)
    }

    fn cast(&mut self, value: Value, ty: Type) -> Value {
        if self.builder.func.dfg.value_type(value) == ty {
            return value;
        }
        self.builder.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    /// One lane of a value whose vectors start `parts`.
    fn lane(&mut self, parts: &[Reg], ty: Ty, lane: u8) -> Value {
        let per_vector = vector_type(ty).lane_count() as u8;
        let vector = self.get(parts[usize::from(lane / per_vector)], vector_type(ty));
        self.builder.ins().extractlane(vector, lane % per_vector)
    }

    fn each_lane(&mut self, ty: Ty, mut element: impl FnMut(&mut Self, u8) -> Value) -> Value {
        let first = element(self, 0);
        let start = self.builder.ins().splat(vector_type(ty), first);
        (1..vector_type(ty).lane_count() as u8).fold(start, |vector, lane| {
            let next = element(self, lane);
            self.builder.ins().insertlane(vector, next, lane)
        })
    }

    fn constant(&mut self, ty: Type, lane_bits: impl Fn(u64) -> u64) -> Value {
        let lane = |lane| lane_bits(lane).to_le_bytes().into_iter().take(ty.lane_bits() as usize / 8);
        let constant = self.builder.func.dfg.constants.insert((0..ty.lane_count().into()).flat_map(lane).collect());
        self.builder.ins().vconst(ty, constant)
    }

    /// Byte `n` of the result is byte `source(n)` of `low` followed by `high`.
    fn shuffle(&mut self, low: Value, high: Value, source: impl Fn(u8) -> u8) -> Value {
        let mask = self.builder.func.dfg.immediates.push((0..16).map(source).collect());
        let (low, high) = (self.cast(low, types::I8X16), self.cast(high, types::I8X16));
        self.builder.ins().shuffle(low, high, mask)
    }
}
