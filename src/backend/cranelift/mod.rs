//! Emits a strip as Cranelift IR, with 128-bit vectors.

mod calls;
mod loops;
mod memory;
mod primitives;
#[cfg(target_arch = "x86_64")]
pub(super) mod sse2;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, Endianness, FuncRef, Function, InstBuilder, MemFlagsData, Type, Value, types};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use cranelift_jit::JITModule;
use cranelift_module::Module;

use super::module::Links;
use super::steps::{Action, NOTHING, Reg, Step, Steps};
use super::{HEADER_VALUES, ROWS, RUN, Target, address_of, row_stride_of};
use crate::ir::lane::{Callee, Ty};

pub(super) fn scalar_type(ty: Ty) -> Type {
    match ty {
        Ty::F32 => types::F32,
        Ty::F64 => types::F64,
        Ty::I32 | Ty::M32 => types::I32,
        Ty::I64 | Ty::M64 => types::I64,
    }
}

/// The vector of integers of `bytes` each.
fn integers(bytes: usize) -> Type {
    [types::I8X16, types::I16X8, types::I32X4, types::I64X2][bytes.ilog2() as usize]
}

#[derive(Clone, Copy)]
enum Slot<'a> {
    Empty,
    Value(Value),
    Accumulator(Variable, Type),
    /// Made again wherever it is used, since the block that came first may have been skipped.
    Constant(&'a Step),
}

/// A constant, and the block in which it was made.
type ConstantKey = (Reg, Option<Block>);

struct Emitter<'a> {
    builder: FunctionBuilder<'a>,
    steps: &'a Steps,
    is_x86: bool,
    /// Whether x86's own byte shuffle, and its blends that look at one bit, are there.
    has_sse4: bool,
    needs_aligned_operands: bool,
    callees: Vec<(FuncRef, &'a Callee)>,
    routines: Vec<FuncRef>,
    values: Vec<Slot<'a>>,
    recent_constants: [Option<(ConstantKey, Value)>; 2],
    rows: Value,
    run: Value,
    /// Each operand's address in the current row, and in the first, and its row stride if it has one.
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
    callees: &[Callee],
    links: &Links,
    target: &Target,
) {
    let callees = links.callees.iter().map(|&id| jit.declare_func_in_func(id, function)).zip(callees).collect();
    let routines = links.routines.iter().map(|routine| jit.declare_func_in_func(routine.id, function)).collect();
    // Even the functions of one module are mapped apart, and may be beyond the reach of a direct call.
    function.dfg.ext_funcs.values_mut().for_each(|callee| callee.colocated = false);
    let mut context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(function, &mut context);
    let [entry, start, exit] = [(); 3].map(|()| builder.create_block());
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let (args, count) = (builder.block_params(entry)[0], builder.block_params(entry)[1]);
    let expected = builder.ins().icmp_imm_s(IntCC::Equal, count, (HEADER_VALUES + 2 * steps.pointers.len()) as i64);
    builder.ins().brif(expected, start, &[], exit, &[]);
    builder.switch_to_block(start);

    let is_routine = steps.pointers.is_empty();
    let unpack = |builder: &mut FunctionBuilder<'_>, at: i32| match is_routine {
        true => args,
        false => builder.ins().load(types::I64, MemFlagsData::trusted(), args, at),
    };
    let (rows, run) = (unpack(&mut builder, ROWS), unpack(&mut builder, RUN));
    let mut pointers = vec![];
    for (operand, has_rows) in (0..).zip(
        steps.pointers.iter().map(|pointer| pointer.has_rows && !pointer.is_in_step).chain(is_routine.then_some(false)),
    ) {
        let (current, first) = (builder.declare_var(types::I64), unpack(&mut builder, address_of(operand)));
        builder.def_var(current, first);
        pointers.push((current, first, has_rows.then(|| unpack(&mut builder, row_stride_of(operand)))));
    }
    // The offset of the operands that are in step moves like one more address, from 0.
    if let Some(operand) = steps.row_offset() {
        let (current, zero) = (builder.declare_var(types::I64), builder.ins().iconst(types::I64, 0));
        pointers.push((current, zero, Some(unpack(&mut builder, row_stride_of(operand)))));
    }
    let mut emitter = Emitter {
        rows_left: builder.declare_var(types::I64),
        position: builder.declare_var(types::I64),
        builder,
        steps,
        is_x86: target.is_x86(),
        has_sse4: jit.isa().has_blendv_lowering(types::I8X16),
        needs_aligned_operands: target.needs_aligned_operands(),
        callees,
        routines,
        values: vec![Slot::Empty; steps.registers as usize],
        recent_constants: [None; 2],
        rows,
        run,
        pointers,
        stale: run,
        loops: vec![],
    };
    emitter.all_steps();
    let mut builder = emitter.builder;
    builder.ins().jump(exit, &[]);
    builder.switch_to_block(exit);
    builder.ins().return_(&[]);
    builder.seal_all_blocks();
    builder.finalize(jit.target_config());
}

impl<'a> Emitter<'a> {
    fn step(&mut self, step: &'a Step) {
        let (ty, args) = (step.ty, &step.args[..]);
        let value = match step.action {
            Action::Begin(kind) => return self.begin(kind),
            Action::End(kind) => return self.end(kind),
            Action::Prefetch(_) => return,
            Action::Rewind => {
                let zero = self.builder.ins().iconst(types::I64, 0);
                return self.builder.def_var(self.position, zero);
            }
            Action::Const(_) | Action::Table(_) => return self.values[step.to as usize] = Slot::Constant(step),
            Action::Load { at, format, is_single } => self.load(at, args, format, ty, is_single),
            Action::LoadBytes { at, bytes } => {
                let address = self.address(at, &[]);
                self.load_bytes(address, bytes as usize, self.vector_type(ty))
            }
            Action::Gather { table, format, from } => self.gather(table, args, format, [ty, from]),
            Action::Op(prim, from) => self.primitive(prim, from, args),
            Action::Widen { from, high } => self.widen(args[0], from, ty, high),
            Action::Narrow(from) => self.narrow(args, from, ty),
            Action::Swap(bytes) => {
                let value = self.get(args[0], types::I8X16);
                self.shuffle(value, value, |byte| byte ^ bytes as u8)
            }
            Action::Permute(table) => {
                let ([a, b], table) =
                    ([0, 1].map(|at| self.get(args[at], types::I8X16)), &self.steps.tables[table as usize]);
                let word = |at: u8| Some(table[usize::from(at) * 4]).filter(|&word| word != NOTHING).unwrap_or(at);
                self.shuffle(a, b, |byte| word(byte / 4) * 4 + byte % 4)
            }
            Action::ShuffleBytes(_) => {
                let [a, table] = [0, 1].map(|at| self.get(args[at], types::I8X16));
                if self.has_sse4 {
                    self.builder.ins().x86_pshufb(a, table)
                } else {
                    self.builder.ins().swizzle(a, table)
                }
            }
            Action::LoadHalves { .. } | Action::UnpackHalves | Action::PermuteBytes => {
                unreachable!("only a wider target gets {step:?}")
            }
            Action::Pack(format) => self.pack(args, format),
            Action::Fresh => {
                let stale = self.builder.ins().ireduce(types::I32, self.stale);
                let (ramp, stale) =
                    (self.constant(types::I32X4, |lane| lane + 1), self.builder.ins().splat(types::I32X4, stale));
                self.builder.ins().icmp(IntCC::SignedGreaterThan, ramp, stale)
            }
            Action::Copy => self.get(args[0], self.vector_type(ty)),
            Action::Call(callee) => return self.call(step, callee as usize),
            Action::Patch(routine) => return self.patch(step, routine as usize),
            Action::Store { at, bytes, .. } => return self.store(at, args[0], ty, bytes as usize, 0),
            Action::StoreLane { at, bytes, lane } => return self.store(at, args[0], ty, bytes as usize, lane),
        };
        let slot = step.to as usize;
        if step.to < self.steps.accumulators && matches!(self.values[slot], Slot::Empty) {
            self.values[slot] = Slot::Accumulator(self.builder.declare_var(self.vector_type(ty)), self.vector_type(ty));
        }
        match self.values[slot] {
            Slot::Accumulator(variable, ty) => {
                let value = self.cast(value, ty);
                self.builder.def_var(variable, value);
            }
            _ => self.values[slot] = Slot::Value(value),
        }
    }

    fn vector_type(&self, ty: Ty) -> Type {
        match ty {
            Ty::F32 => types::F32X4,
            Ty::F64 => types::F64X2,
            Ty::I32 | Ty::M32 => integers(self.steps.width.lane_bytes),
            Ty::I64 | Ty::M64 => types::I64X2,
        }
    }

    /// The vector in `register`, as `ty`.
    fn get(&mut self, register: Reg, ty: Type) -> Value {
        let value = match self.values[register as usize] {
            Slot::Value(value) => value,
            Slot::Accumulator(variable, _) => self.builder.use_var(variable),
            Slot::Constant(step) => self.remake(step),
            Slot::Empty => unreachable!("the schedule defines a vector before it uses it"),
        };
        self.cast(value, ty)
    }

    /// Interleaved copies want a constant one after another, and share it. Kept for longer, it would be spilled.
    fn remake(&mut self, step: &Step) -> Value {
        let wanted = (step.to, self.builder.current_block());
        if let Some(&(_, value)) = self.recent_constants.iter().flatten().find(|(made, _)| *made == wanted) {
            return value;
        }
        let value = match step.action {
            Action::Table(table) => {
                let table = &self.steps.tables[table as usize];
                self.constant(types::I8X16, |byte| table[byte as usize].into())
            }
            Action::Const(bits) => self.constant(self.vector_type(step.ty), |_| bits),
            _ => unreachable!("{step:?} is not a constant"),
        };
        self.recent_constants = [Some((wanted, value)), self.recent_constants[0]];
        value
    }

    fn cast(&mut self, value: Value, ty: Type) -> Value {
        if self.builder.func.dfg.value_type(value) == ty {
            return value;
        }
        self.builder.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    /// One lane of a value whose vectors start `parts`.
    fn lane(&mut self, parts: &[Reg], ty: Ty, lane: u8) -> Value {
        let per_vector = self.vector_type(ty).lane_count() as u8;
        let vector = self.get(parts[usize::from(lane / per_vector)], self.vector_type(ty));
        self.builder.ins().extractlane(vector, lane % per_vector)
    }

    fn each_lane(&mut self, ty: Ty, mut element: impl FnMut(&mut Self, u8) -> Value) -> Value {
        let (first, vector) = (element(self, 0), self.vector_type(ty));
        let start = self.builder.ins().splat(vector, first);
        (1..self.vector_type(ty).lane_count() as u8).fold(start, |vector, lane| {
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
