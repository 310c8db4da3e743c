//! A procedure's routines as Cranelift's functions, each with CINN's packed signature.

mod exchange;
mod scalars;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    AbiParam, Block, BlockArg, FuncRef, Function, InstBuilder, InstructionData, Signature, StackSlot, StackSlotData,
    StackSlotKind, Type, Value, types,
};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_module::{FuncId, Linkage, Module};
use hashbrown::HashMap;
use smallvec::SmallVec;

pub(crate) use self::exchange::{Exchange, Request};
use self::scalars::{access, type_of};
use crate::lane::{Features, Ty};
use crate::procedure::{Arithmetic, BlockId, Computation, Element, End, Place, Procedure, Statement, StepId, Variable};
use crate::tensor::DType;
use crate::value::PodValue;

/// How often loops go round between two polls: a few milliseconds at most, of which a poll takes a millionth.
const ROUNDS_BETWEEN_POLLS: i64 = 1 << 15;

/// What all of a procedure's routines are compiled with.
pub(super) struct Unit<'a> {
    pub procedure: &'a Procedure,
    pub exchange: &'a Exchange,
    pub features: Features,
    pub step_symbol: &'a str,
}

struct Emitter<'a> {
    builder: FunctionBuilder<'a>,
    module: &'a mut dyn Module,
    unit: &'a Unit<'a>,
    features: Features,
    imports: HashMap<String, FuncRef>,
    /// Each variable's parts, and the words that describe each slot.
    values: HashMap<Place, SmallVec<[Value; 2]>>,
    blocks: HashMap<BlockId, Block>,
    session: Value,
    words: StackSlot,
    rounds: cranelift_frontend::Variable,
    poller: Option<FuncRef>,
    /// Takes a request that fails.
    failure: Block,
    exit: Block,
}

/// The signature of the function that polls. It keeps every register, so that a loop need not spill around its call.
pub(super) fn poller_signature() -> Signature {
    let mut signature = Signature::new(CallConv::PreserveAll);
    signature.params.extend([types::I64; 2].map(AbiParam::new));
    signature
}

fn declare(module: &mut dyn Module, function: &mut Function, name: &str, params: &[Type], result: Type) -> FuncRef {
    let mut signature = module.make_signature();
    signature.params.extend(params.iter().copied().map(AbiParam::new));
    signature.returns.push(AbiParam::new(result));
    let id = module.declare_function(name, Linkage::Import, &signature).expect("a symbol has one signature");
    let callee = module.declare_func_in_func(id, function);
    function.dfg.ext_funcs[callee].colocated = false;
    callee
}

/// The variables among `places`, each with its place among them.
fn scalars(places: &[Place]) -> impl Iterator<Item = (usize, Variable)> {
    places
        .iter()
        .filter_map(|place| if let Place::Scalar(variable) = place { Some(*variable) } else { None })
        .enumerate()
}

impl Unit<'_> {
    /// It leaves whether the poll has failed in the first word.
    pub fn emit_poller(&self, module: &mut dyn Module, function: &mut Function) {
        let step = declare(module, function, self.step_symbol, &[types::I64; 3], types::I32);
        let mut context = FunctionBuilderContext::new();
        let mut builder = FunctionBuilder::new(function, &mut context);
        let entry = builder.create_block();
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        let (session, words) = (builder.block_params(entry)[0], builder.block_params(entry)[1]);
        let request = builder.ins().iconst(types::I64, Request::Poll.encode());
        let call = builder.ins().call(step, &[session, words, request]);
        let has_failed = builder.inst_results(call)[0];
        builder.ins().store(access(), has_failed, words, 0);
        builder.ins().return_(&[]);
        builder.seal_all_blocks();
        builder.finalize(module.target_config());
    }

    pub fn emit_routine(
        &self,
        module: &mut dyn Module,
        function: &mut Function,
        routine: usize,
        poller: Option<FuncId>,
    ) {
        let poller = poller.map(|poller| module.declare_func_in_func(poller, function));
        poller.into_iter().for_each(|poller| function.dfg.ext_funcs[poller].colocated = false);
        let mut context = FunctionBuilderContext::new();
        let mut builder = FunctionBuilder::new(function, &mut context);
        let [entry, failure, exit] = [(); 3].map(|()| builder.create_block());
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        let args = builder.block_params(entry)[0];
        let session = builder.ins().load(types::I64, access(), args, PodValue::PAYLOAD_OFFSET as i32);
        let room = StackSlotData::new(StackSlotKind::ExplicitSlot, 8 * self.exchange.words as u32, 3);
        let (words, rounds) = (builder.create_sized_stack_slot(room), builder.declare_var(types::I64));
        let (imports, values, blocks) = Default::default();
        let features = self.features;
        let emitter = Emitter {
            builder,
            module,
            unit: self,
            features,
            imports,
            values,
            blocks,
            session,
            words,
            rounds,
            poller,
            failure,
            exit,
        };
        emitter.routine(routine);
    }
}

impl Emitter<'_> {
    fn routine(mut self, routine: usize) {
        let procedure = self.unit.procedure;
        let ids = procedure.blocks_of(routine);
        for &id in &ids {
            let block = self.builder.create_block();
            for param in &procedure.blocks[id].params {
                if let Place::Scalar(variable) = *param {
                    let parts = self
                        .parts(variable)
                        .map(|(dtype, _)| self.builder.append_block_param(block, type_of(Ty::of(dtype))));
                    self.values.insert(*param, parts.collect());
                }
            }
            self.blocks.insert(id, block);
        }
        self.refill();
        self.builder.ins().jump(self.blocks[&ids[0]], &[]);
        for id in ids {
            self.builder.switch_to_block(self.blocks[&id]);
            self.fetch_arrays(&procedure.blocks[id].params);
            procedure.blocks[id].statements.iter().for_each(|statement| self.statement(statement));
            self.end(id);
        }
        let request = self.builder.append_block_param(self.failure, types::I64);
        self.builder.set_cold_block(self.failure);
        self.builder.switch_to_block(self.failure);
        self.ask(request);
        self.builder.ins().jump(self.exit, &[]);
        self.builder.switch_to_block(self.exit);
        self.builder.ins().return_(&[]);
        self.builder.seal_all_blocks();
        self.builder.finalize(self.module.target_config());
    }

    /// The dtype of each of a variable's parts, and its offset in memory.
    fn parts(&self, variable: Variable) -> impl Iterator<Item = (DType, i32)> + use<> {
        let dtype = self.unit.procedure.variables[variable];
        (0..1 + i32::from(dtype.is_complex())).map(move |part| (dtype.part(), part * dtype.part().size() as i32))
    }

    fn get(&self, variable: Variable) -> Value {
        self.values[&Place::Scalar(variable)][0]
    }

    fn integer(&mut self, value: i64) -> Value {
        self.builder.ins().iconst(types::I64, value)
    }

    /// The value of an integer that is a constant.
    fn known(&self, value: Value) -> Option<i64> {
        let dfg = &self.builder.func.dfg;
        if let InstructionData::UnaryImm { imm, .. } = dfg.insts[dfg.value_def(value).inst()?] {
            Some(imm.bits())
        } else {
            None
        }
    }

    fn cold_block(&mut self) -> Block {
        let block = self.builder.create_block();
        self.builder.set_cold_block(block);
        block
    }

    fn import(&mut self, name: &str, params: &[Type], result: Type) -> FuncRef {
        *self.imports.entry_ref(name).or_insert_with(|| declare(self.module, self.builder.func, name, params, result))
    }

    fn word(&mut self, place: usize) -> (Value, i32) {
        (self.builder.ins().stack_addr(types::I64, self.words, 0), 8 * place as i32)
    }

    fn statement(&mut self, statement: &Statement) {
        match statement {
            Statement::Assign(to, computation) => {
                let parts = self.compute(*to, computation);
                self.values.insert(Place::Scalar(*to), parts);
            }
            Statement::Load(to, element) => {
                let address = self.address(element, false);
                self.load_variable(*to, (address, 0));
            }
            Statement::Store(element, value) => {
                let address = self.address(element, true);
                self.store_variable(*value, (address, 0));
            }
            Statement::FailIf(condition, step) => self.check(self.get(*condition), false, *step, None),
            Statement::Step(id) => {
                let step = &self.unit.procedure.steps[*id];
                self.hand_over(*id);
                self.request(Request::Step(*id));
                for (place, variable) in scalars(&step.outputs) {
                    let address = self.word(Exchange::scalar(place));
                    self.load_variable(variable, address);
                }
                self.fetch_arrays(&step.outputs);
            }
        }
    }

    /// Stores a step's scalars where the runtime looks for them.
    fn hand_over(&mut self, step: StepId) {
        for (place, variable) in scalars(&self.unit.procedure.steps[step].inputs) {
            let address = self.word(Exchange::scalar(place));
            self.store_variable(variable, address);
        }
    }

    fn compute(&mut self, to: Variable, computation: &Computation) -> SmallVec<[Value; 2]> {
        let variables = &self.unit.procedure.variables;
        let value = match computation {
            Computation::Const(value) if value.dtype().is_complex() => {
                return value.parts().iter().map(|part| self.constant(Ty::of(part.dtype()), part.to_bits())).collect();
            }
            Computation::Const(value) if value.dtype().size() >= 4 => {
                self.constant(Ty::of(value.dtype()), value.to_bits())
            }
            Computation::Const(value) => self.splice(&[], None, |lanes, _| lanes.scalar(*value)),
            Computation::Map(op, operands) => {
                let args = SmallVec::<[_; 3]>::from_iter(operands.iter().map(|&own| (self.get(own), variables[own])));
                self.map(op, &args, variables[to])
            }
            Computation::Exact(arithmetic, operands, step) => {
                let [a, b] = operands.map(|operand| self.get(operand));
                let (result, overflows) = match arithmetic {
                    Arithmetic::Add => self.builder.ins().sadd_overflow(a, b),
                    Arithmetic::Subtract => self.builder.ins().ssub_overflow(a, b),
                    Arithmetic::Multiply => self.builder.ins().smul_overflow(a, b),
                };
                self.check(overflows, false, *step, None);
                result
            }
            Computation::Size(slot, axis) => self.described(*slot, |home| home.size(*axis)),
            Computation::Complex(parts) => return parts.iter().map(|&part| self.get(part)).collect(),
            Computation::Part(z, part) => self.values[&Place::Scalar(*z)][*part],
        };
        SmallVec::from_slice(&[value])
    }

    fn load_variable(&mut self, variable: Variable, (address, first): (Value, i32)) {
        let parts = self.parts(variable).map(|(dtype, offset)| self.load(dtype, (address, first + offset))).collect();
        self.values.insert(Place::Scalar(variable), parts);
    }

    fn store_variable(&mut self, variable: Variable, (address, first): (Value, i32)) {
        for ((dtype, offset), value) in self.parts(variable).zip(self.values[&Place::Scalar(variable)].clone()) {
            self.store(value, dtype, (address, first + offset));
        }
    }

    /// Loads what the runtime has just said of the slots among `places`. Cranelift drops the loads that nothing uses.
    fn fetch_arrays(&mut self, places: &[Place]) {
        for &place in places {
            let Place::Array(slot) = place else { continue };
            let (home, rank) = (self.unit.exchange.home(slot), self.unit.procedure.slots[slot].1);
            let (base, _) = self.word(0);
            let load = |word: usize| self.builder.ins().load(types::I64, access(), base, 8 * word as i32);
            let words = (home.address..home.size(rank)).map(load).collect();
            self.values.insert(place, words);
        }
    }

    fn described(&self, slot: usize, word: impl FnOnce(exchange::Home) -> usize) -> Value {
        let home = self.unit.exchange.home(slot);
        self.values[&Place::Array(slot)][word(home) - home.address]
    }

    fn address(&mut self, Element { slot, indices, failure }: &Element, is_store: bool) -> Value {
        let mut address = self.described(*slot, |home| home.address);
        for (axis, &index) in indices.iter().enumerate() {
            let size = self
                .described(*slot, |home| if is_store && axis == 0 { home.writable_rows() } else { home.size(axis) });
            let index = self.get(index);
            let from_end = |this: &mut Self| {
                let place = this.builder.ins().iadd(index, size);
                let (is_inside, axis) =
                    (this.builder.ins().icmp(IntCC::UnsignedLessThan, place, size), this.integer(axis as i64));
                this.check(is_inside, true, *failure, Some([index, axis]));
                place
            };
            let place = if self.known(index).is_some_and(|index| index < 0) {
                from_end(self)
            } else {
                // One comparison lets the usual index through, and a negative one goes the long way.
                let (rare, after) = (self.cold_block(), self.builder.create_block());
                let is_inside = self.builder.ins().icmp(IntCC::UnsignedLessThan, index, size);
                self.builder.ins().brif(is_inside, after, &[index.into()], rare, &[]);
                self.builder.switch_to_block(rare);
                let place = from_end(self);
                if let Some(block) = self.builder.current_block() {
                    self.builder.set_cold_block(block);
                }
                self.builder.ins().jump(after, &[place.into()]);
                self.builder.switch_to_block(after);
                self.builder.append_block_param(after, types::I64)
            };
            let stride = self.described(*slot, |home| home.stride(axis));
            let offset = self.builder.ins().imul(place, stride);
            address = self.builder.ins().iadd(address, offset);
        }
        address
    }

    /// Goes on if `condition` is as `wanted`, and otherwise takes a step that fails.
    fn check(&mut self, condition: Value, wanted: bool, step: StepId, integers: Option<[Value; 2]>) {
        let (failing, after) = (self.cold_block(), self.builder.create_block());
        let (yes, no) = if wanted { (after, failing) } else { (failing, after) };
        self.builder.ins().brif(condition, yes, &[], no, &[]);
        self.builder.switch_to_block(failing);
        self.hand_over(step);
        for (place, value) in integers.into_iter().flatten().enumerate() {
            let address = self.word(Exchange::scalar(place));
            self.store(value, DType::I64, address);
        }
        let request = self.integer(Request::Step(step).encode());
        self.builder.ins().jump(self.failure, &[request.into()]);
        self.builder.switch_to_block(after);
    }

    fn ask(&mut self, request: Value) -> Value {
        let (step, (words, _)) = (self.import(self.unit.step_symbol, &[types::I64; 3], types::I32), self.word(0));
        let call = self.builder.ins().call(step, &[self.session, words, request]);
        self.builder.inst_results(call)[0]
    }

    fn request(&mut self, request: Request) {
        let request = self.integer(request.encode());
        let (has_failed, after) = (self.ask(request), self.builder.create_block());
        self.builder.ins().brif(has_failed, self.exit, &[], after, &[]);
        self.builder.switch_to_block(after);
    }

    fn refill(&mut self) {
        let rounds = self.integer(ROUNDS_BETWEEN_POLLS);
        self.builder.def_var(self.rounds, rounds);
    }

    fn end(&mut self, id: BlockId) {
        let procedure = self.unit.procedure;
        let (to, args) = match &procedure.blocks[id].end {
            End::Stop => {
                self.builder.ins().jump(self.exit, &[]);
                return;
            }
            End::Branch(condition, yes, no) => {
                let condition = self.get(*condition);
                self.builder.ins().brif(condition, self.blocks[yes], &[], self.blocks[no], &[]);
                return;
            }
            End::Jump(to, args) => (*to, args),
        };
        let (params, mut values) = (&procedure.blocks[to].params, Vec::<BlockArg>::new());
        for (param, arg) in params.iter().zip(args) {
            match (*param, arg) {
                (Place::Array(_), _) => {}
                (_, Some(arg)) => values.extend(self.values[arg].iter().map(|&part| BlockArg::from(part))),
                (Place::Scalar(variable), None) => {
                    values
                        .extend(self.parts(variable).map(|(dtype, _)| BlockArg::from(self.constant(Ty::of(dtype), 0))));
                }
            }
        }
        if params.iter().zip(args).any(|(param, arg)| matches!(param, Place::Array(_)) && *arg != Some(*param)) {
            self.request(Request::Pass(id));
        }
        let Some(poller) = self.poller.filter(|_| to <= id) else {
            self.builder.ins().jump(self.blocks[&to], &values);
            return;
        };
        let (rounds, one, polling) = (self.builder.use_var(self.rounds), self.integer(1), self.cold_block());
        let rounds = self.builder.ins().isub(rounds, one);
        self.builder.def_var(self.rounds, rounds);
        self.builder.ins().brif(rounds, self.blocks[&to], &values, polling, &[]);
        self.builder.switch_to_block(polling);
        let (words, _) = self.word(0);
        self.builder.ins().call(poller, &[self.session, words]);
        let has_failed = self.builder.ins().load(types::I32, access(), words, 0);
        self.refill();
        self.builder.ins().brif(has_failed, self.exit, &[], self.blocks[&to], &values);
    }
}
