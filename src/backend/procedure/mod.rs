//! A procedure's routines as Cranelift's functions, each with CINN's packed signature.

mod branches;
mod checks;
mod elements;
mod exchange;
mod offers;
mod recursion;
mod scalars;
mod stretches;

use std::rc::Rc;

use crate::passes::loops::{Survey, Surveyed};
use cranelift_codegen::ir::{
    AbiParam, Block, FuncRef, Function, InstBuilder, InstructionData, Signature, StackSlot, StackSlotData,
    StackSlotKind, Type, Value, types,
};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_module::{FuncId, Linkage, Module};
use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;

use self::elements::Known;
pub(crate) use self::exchange::{Exchange, Offer, Request};
use self::recursion::Entered;
use self::scalars::{access, type_of};
use self::stretches::Stretch;
use crate::base::tensor::DType;
use crate::cinn::value::PodValue;
use crate::ir::lane::{Features, Ty};
use crate::ir::procedure::{
    BlockId, Computation, Diamond, Element, End, Flow, Place, Procedure, Role, Statement, StepId, Variable,
};

/// How often loops go round between two polls: a few milliseconds at most, of which a poll takes a millionth.
const ROUNDS_BETWEEN_POLLS: i64 = 1 << 15;

pub(super) const POLLER_SYMBOL: &str = "cinn_poll";

type Parts = SmallVec<[Value; 2]>;

/// What all of a procedure's routines are compiled with.
pub(super) struct Unit<'a> {
    pub procedure: &'a Procedure,
    /// By their routines.
    pub surveys: &'a [Survey<'a>],
    pub exchange: &'a Exchange,
    pub features: Features,
    /// The function to call for a request. That for a poll serves any other too.
    pub symbol_of: &'a dyn Fn(Request) -> &'static str,
    /// How many general registers the CPU has for our values.
    pub registers: usize,
}

struct Emitter<'a> {
    builder: FunctionBuilder<'a>,
    module: &'a mut dyn Module,
    unit: &'a Unit<'a>,
    flow: &'a Flow<'a>,
    entered: Option<Entered<'a>>,
    /// For the blocks of some loops, the words that have been loaded before those.
    held: HashMap<BlockId, Rc<[(usize, Value)]>>,
    /// The same for the variables from before those, so that a call outside the loop does not get them spilled inside.
    copies: HashMap<BlockId, Rc<[(Variable, Value)]>>,
    /// For each loop that refills vectors, whether it has made them.
    has_packed: HashMap<BlockId, cranelift_frontend::Variable>,
    /// By the latch of each loop whose rounds are rows, how many of the next ones have been taken already.
    further_rows: HashMap<BlockId, cranelift_frontend::Variable>,
    known: Known<'a>,
    /// What was known at the end of each block.
    left: HashMap<BlockId, Known<'a>>,
    /// Inside a diamond, the tests of groups that have been put off: each with its stretch, its leader and its guard.
    deferred: Vec<(usize, StepId, Value)>,
    current: BlockId,
    imports: HashMap<String, FuncRef>,
    /// Each variable's parts.
    values: HashMap<Place, Parts>,
    /// The same for the parameters of a counted loop's head, which most rounds pass by.
    registers: HashMap<Variable, SmallVec<[cranelift_frontend::Variable; 2]>>,
    blocks: HashMap<BlockId, Block>,
    /// By their heads.
    loops: HashMap<BlockId, &'a Surveyed<'a>>,
    /// Those that are still to come, by the blocks whose branches start them.
    diamonds: HashMap<BlockId, Diamond>,
    stretches: Vec<Stretch<'a>>,
    /// Inside a diamond, whether a branch would have reached the next statement.
    guard: Option<Value>,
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
    import(module, function, name, &signature)
}

fn import(module: &mut dyn Module, function: &mut Function, name: &str, signature: &Signature) -> FuncRef {
    let id = module.declare_function(name, Linkage::Import, signature).expect("a symbol has one signature");
    let callee = module.declare_func_in_func(id, function);
    function.dfg.ext_funcs[callee].colocated = false;
    callee
}

/// The variables among `places`, each with its place among them.
fn scalars(places: &[Place]) -> impl Iterator<Item = (usize, Variable)> {
    places.iter().filter_map(Place::variable).enumerate()
}

/// It leaves whether the poll has failed in the first word.
pub(super) fn emit_poller(module: &mut dyn Module, function: &mut Function, step_symbol: &str) {
    let step = declare(module, function, step_symbol, &[types::I64; 3], types::I32);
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

impl Unit<'_> {
    pub fn polls(&self) -> bool {
        self.surveys.iter().any(|survey| !survey.loops.is_empty() || survey.recursion.is_some())
    }

    pub fn emit_routine(&self, module: &mut dyn Module, function: &mut Function, (routine, id): (usize, FuncId)) {
        let poller = self.polls().then(|| import(module, function, POLLER_SYMBOL, &poller_signature()));
        let Survey { flow, loops, recursion } = &self.surveys[routine];
        let recursion = recursion.as_ref().map(|recursion| (recursion, module.declare_func_in_func(id, function)));
        let mut context = FunctionBuilderContext::new();
        let mut builder = FunctionBuilder::new(function, &mut context);
        let [entry, failure, exit] = [(); 3].map(|()| builder.create_block());
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        let (args, count) = (builder.block_params(entry)[0], builder.block_params(entry)[1]);
        let entered = recursion.map(|(recursion, own)| Entered { recursion, own, args, count });
        let session = builder.ins().load(types::I64, access(), args, PodValue::PAYLOAD_OFFSET as i32);
        let room = StackSlotData::new(StackSlotKind::ExplicitSlot, 8 * self.exchange.words as u32, 3);
        let (words, rounds) = (builder.create_sized_stack_slot(room), builder.declare_var(types::I64));
        let (imports, values, registers, blocks, diamonds, stretches, guard) = Default::default();

        let loops = loops.iter().map(|own| (own.shape.head, own)).collect();
        let emitter = Emitter {
            builder,
            module,
            unit: self,
            flow,
            entered,
            held: HashMap::new(),
            copies: HashMap::new(),
            has_packed: HashMap::new(),
            further_rows: HashMap::new(),
            known: Known::default(),
            left: HashMap::new(),
            deferred: Vec::new(),
            current: 0,
            imports,
            values,
            registers,
            blocks,
            loops,
            diamonds,
            stretches,
            guard,
            session,
            words,
            rounds,
            poller,
            failure,
            exit,
        };
        emitter.routine();
    }
}

impl<'a> Emitter<'a> {
    fn routine(mut self) {
        let procedure = self.unit.procedure;
        let (mut ids, mut merged, mut loops) = (Vec::new(), HashSet::<BlockId>::new(), Vec::new());
        for &id in &self.flow.blocks {
            if let End::Jump(to, _) = procedure.blocks[id].end
                && to <= id
            {
                loops.push(to..id);
            }
        }
        for &id in &self.flow.blocks {
            if merged.contains(&id) {
                continue;
            }
            let is_hot = loops.iter().any(|own| own.contains(&id)) && !self.is_counted(id);
            if let Some(diamond) =
                is_hot.then(|| Diamond::after(procedure, self.flow, id, |own| self.is_stream(own))).flatten()
            {
                merged.extend(&diamond.blocks);
                self.diamonds.insert(id, diamond);
            }
            ids.push(id);
        }
        for &id in &ids {
            let block = self.builder.create_block();
            for (_, param) in scalars(&procedure.blocks[id].params) {
                let types = self.parts(param).map(|(dtype, _)| type_of(Ty::of(dtype)));
                if self.is_counted(id) {
                    self.registers.insert(param, types.map(|ty| self.builder.declare_var(ty)).collect());
                } else {
                    self.values.insert(
                        Place::Scalar(param),
                        types.map(|ty| self.builder.append_block_param(block, ty)).collect(),
                    );
                }
            }
            if procedure.blocks[id].role == Role::Rare {
                self.builder.set_cold_block(block);
            }
            self.blocks.insert(id, block);
        }
        // The runtime reads whole words, of which a narrow scalar fills only a part.
        for place in 0..self.unit.exchange.scalars {
            let zero = self.integer(0);
            self.set_word(Exchange::scalar(place), zero);
        }
        for pause in Vec::from_iter(ids.iter().filter_map(|&id| self.unit.exchange.pause(id))) {
            let zero = self.integer(0);
            self.set_word(pause.skips, zero);
        }
        self.refill();
        self.builder.ins().jump(self.blocks[&ids[0]], &[]);
        for id in ids {
            self.builder.switch_to_block(self.blocks[&id]);
            (self.current, self.known) = (id, self.known_at(id));
            let entered = self.entered.filter(|_| id == self.flow.blocks[0]);
            let (opening, rest) =
                procedure.blocks[id].statements.split_at(entered.map_or(0, |own| own.recursion.opening.len()));
            entered.into_iter().for_each(|entered| self.open(entered, opening));
            rest.iter().for_each(|statement| self.statement(statement));
            self.end(id);
            self.left.insert(id, std::mem::take(&mut self.known));
        }
        let request = self.builder.append_block_param(self.failure, types::I64);
        self.builder.set_cold_block(self.failure);
        self.builder.switch_to_block(self.failure);
        self.ask((self.unit.symbol_of)(Request::Poll), request);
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

    fn parts_of(&mut self, variable: Variable) -> Parts {
        if let Some(copy) =
            self.copies.get(&self.current).and_then(|copies| copies.iter().find(|own| own.0 == variable))
        {
            return Parts::from_slice(&[copy.1]);
        }
        match self.registers.get(&variable) {
            Some(registers) => registers.iter().map(|&register| self.builder.use_var(register)).collect(),
            None => self.values[&Place::Scalar(variable)].clone(),
        }
    }

    fn get(&mut self, variable: Variable) -> Value {
        self.parts_of(variable)[0]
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

    /// One that is as cold as the current one.
    fn next_block(&mut self) -> Block {
        let is_cold = self.builder.current_block().is_some_and(|current| self.builder.func.layout.is_cold(current));
        if is_cold { self.cold_block() } else { self.builder.create_block() }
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

    fn get_word(&mut self, place: usize) -> Value {
        let (words, offset) = self.word(place);
        self.builder.ins().load(types::I64, access(), words, offset)
    }

    fn set_word(&mut self, place: usize, value: Value) {
        let (words, offset) = self.word(place);
        self.builder.ins().store(access(), value, words, offset);
    }

    fn is_stream(&self, element: &Element) -> bool {
        self.loops
            .values()
            .filter_map(|own| own.counted.as_ref())
            .any(|own| own.stream_of.contains_key(&element.failure))
    }

    fn is_counted(&self, head: BlockId) -> bool {
        self.loops.get(&head).is_some_and(|own| own.counted.is_some())
    }

    fn statement(&mut self, statement: &'a Statement) {
        match statement {
            Statement::Assign(to, computation) => {
                let parts = self.compute(*to, computation);
                self.values.insert(Place::Scalar(*to), parts);
            }
            Statement::Load(to, element) => self.load_element(*to, element),
            Statement::Store(element, value) => self.store_element(element, *value),
            Statement::FailIf(condition, step) => {
                let condition = self.get(*condition);
                self.settle_checks();
                self.fail_if(condition, *step, None);
            }
            Statement::Step(id)
                if self.loops.values().flat_map(|own| &own.refills).any(|refill| refill.pack == *id) => {}
            Statement::Step(id) => {
                let step = &self.unit.procedure.steps[*id];
                self.known.forget_values();
                match self.entered {
                    Some(entered) => self.recurse(entered, *id),
                    None => self.take_step(*id),
                }
                for (place, variable) in scalars(&step.outputs) {
                    let address = self.word(Exchange::scalar(place));
                    self.load_variable(variable, address);
                }
            }
        }
    }

    fn take_step(&mut self, id: StepId) {
        self.hand_over(id);
        self.request(Request::Step(id));
    }

    /// Stores a step's scalars where the runtime looks for them.
    fn hand_over(&mut self, step: StepId) {
        for (place, variable) in scalars(&self.unit.procedure.steps[step].inputs) {
            let address = self.word(Exchange::scalar(place));
            self.store_variable(variable, address);
        }
    }

    fn compute(&mut self, to: Variable, computation: &Computation) -> Parts {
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
                let operands = operands.map(|operand| self.get(operand));
                self.settle_checks();
                self.exact(to, *arithmetic, operands, *step)
            }
            Computation::Size(slot, axis) => self.described(*slot, |home| home.size(*axis)),
            Computation::Spares(slots) => self.spares(*slots),
            Computation::Complex(parts) => return parts.iter().map(|&part| self.get(part)).collect(),
            Computation::Part(z, part) => self.parts_of(*z)[*part],
        };
        SmallVec::from_slice(&[value])
    }

    fn load_variable(&mut self, variable: Variable, (address, first): (Value, i32)) {
        let parts = self.parts(variable).map(|(dtype, offset)| self.load(dtype, (address, first + offset))).collect();
        self.values.insert(Place::Scalar(variable), parts);
    }

    fn store_variable(&mut self, variable: Variable, (address, first): (Value, i32)) {
        for ((dtype, offset), value) in self.parts(variable).zip(self.parts_of(variable)) {
            self.store(value, dtype, (address, first + offset));
        }
    }

    /// A word of what the runtime has said of a slot. Unless a loop holds it, it is loaded where it is used.
    fn described(&mut self, slot: usize, word: impl FnOnce(exchange::Home) -> usize) -> Value {
        let word = word(self.unit.exchange.home(slot));
        let held = self.held.get(&self.current).and_then(|held| held.iter().find(|own| own.0 == word)).copied();
        held.map_or_else(|| self.get_word(word), |held| held.1)
    }

    /// In bytes.
    fn stride(&mut self, slot: usize, axis: usize) -> Value {
        match self.unit.procedure.slots[slot] {
            (dtype, rank) if axis + 1 == rank && self.unit.exchange.is_dense[slot] => self.integer(dtype.size() as i64),
            _ => self.described(slot, |home| home.stride(axis)),
        }
    }

    fn ask(&mut self, symbol: &str, request: Value) -> Value {
        let (step, (words, _)) = (self.import(symbol, &[types::I64; 3], types::I32), self.word(0));
        let call = self.builder.ins().call(step, &[self.session, words, request]);
        self.builder.inst_results(call)[0]
    }

    fn request(&mut self, request: Request) {
        let (symbol, request) = ((self.unit.symbol_of)(request), self.integer(request.encode()));
        let (has_failed, after) = (self.ask(symbol, request), self.next_block());
        self.builder.ins().brif(has_failed, self.exit, &[], after, &[]);
        self.builder.switch_to_block(after);
    }
}
