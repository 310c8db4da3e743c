//! The ends of blocks: jumps, the polls on the way back in a loop, and diamonds, which become straight code.

use crate::passes::loops::Surveyed;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, BlockArg, InstBuilder, Value, types};
use hashbrown::HashMap;

use super::scalars::access;
use super::{Emitter, Parts, ROUNDS_BETWEEN_POLLS, Request};
use crate::ir::lane::Ty;
use crate::ir::procedure::{BlockId, Diamond, Element, End, Place, Refill, Statement};

/// When a block is entered, and what its scalar parameters then get.
type Entrance = (Value, Vec<Parts>);

impl<'a> Emitter<'a> {
    pub(super) fn end(&mut self, id: BlockId) {
        let procedure = self.unit.procedure;
        match procedure.blocks[id].end {
            End::Stop => _ = self.builder.ins().jump(self.exit, &[]),
            End::Branch(..) if let Some(diamond) = self.diamonds.remove(&id) => self.diamond(id, &diamond),
            End::Branch(condition, yes, no) => {
                let own = self.loops.get(&id).copied().filter(|own| own.counted.is_some() || own.threads.is_ok());
                let (condition, first) = (self.get(condition), own.map(|_| self.builder.create_block()));
                let (taken, passed) = (first.unwrap_or(self.blocks[&yes]), self.blocks[&no]);
                // Cranelift puts the second of the two next, which should be the one that stays in a loop.
                if self.loops.get(&id).is_some_and(|own| own.shape.contains(yes)) {
                    let leaves = self.not(condition);
                    self.branch(leaves, passed, taken);
                } else {
                    self.branch(condition, taken, passed);
                }
                if let Some((own, first)) = own.zip(first) {
                    self.builder.switch_to_block(first);
                    let until = own.threads.as_ref().ok().map(|threads| self.offer_to_threads(threads));
                    if let Some(counted) = &own.counted {
                        self.start_stretch(counted, until, own);
                    }
                    self.builder.ins().jump(self.blocks[&yes], &[]);
                }
            }
            End::Jump(to, ref args) => {
                let params = &procedure.blocks[to].params;
                if let Some(own) = self.loops.get(&to).copied().filter(|own| to <= id && !own.refills.is_empty()) {
                    self.refill_vectors(own, id);
                } else if params.iter().zip(args).any(|(param, arg)| param.variable().is_none() && *arg != Some(*param))
                {
                    self.request(Request::Pass(id));
                }
                let mut values = self.arguments(to, args);
                if let Some(&further) = self.further_rows.get(&id) {
                    let further = self.builder.use_var(further);
                    values[0][0] = self.builder.ins().iadd(values[0][0], further);
                }
                let args = self.pass(to, values);
                if to > id {
                    self.start_loop(to);
                    self.builder.ins().jump(self.blocks[&to], &args);
                } else {
                    self.go_back(id, to, &args);
                }
            }
        }
    }

    /// The first round packs its vectors and passes them on. Each later one stores to those.
    fn refill_vectors(&mut self, own: &Surveyed<'_>, latch: BlockId) {
        let (procedure, has_packed) = (self.unit.procedure, self.has_packed[&own.shape.head]);
        let (first, [later, after]) = (self.cold_block(), [(); 2].map(|()| self.builder.create_block()));
        let is_later = self.builder.use_var(has_packed);
        self.branch(is_later, later, first);
        self.builder.switch_to_block(first);
        own.refills.iter().for_each(|refill| self.take_step(refill.pack));
        self.request(Request::Pass(latch));
        let yes = self.constant(Ty::M64, 1);
        self.builder.def_var(has_packed, yes);
        self.builder.ins().jump(after, &[]);
        self.builder.switch_to_block(later);
        for &Refill { pack, param } in &own.refills {
            let (address, size) = (self.described(param, |home| home.address), procedure.slots[param].0.size());
            for (place, element) in super::scalars(&procedure.steps[pack].inputs) {
                self.store_variable(element, (address, (place * size) as i32));
            }
        }
        self.builder.ins().jump(after, &[]);
        self.builder.switch_to_block(after);
    }

    fn arguments(&mut self, to: BlockId, args: &[Option<Place>]) -> Vec<Parts> {
        let params = &self.unit.procedure.blocks[to].params;
        let scalar = |(param, arg): (&Place, &Option<Place>)| match (*param, *arg) {
            (Place::Array(_) | Place::Object(_), _) => None,
            (_, Some(Place::Scalar(variable))) => Some(self.parts_of(variable)),
            (Place::Scalar(variable), _) => {
                Some(self.parts(variable).map(|(dtype, _)| self.constant(Ty::of(dtype), 0)).collect())
            }
        };
        params.iter().zip(args).filter_map(scalar).collect()
    }

    /// Gives a block's parameters their values, and says which of them a jump has to pass.
    pub(super) fn pass(&mut self, to: BlockId, values: Vec<Parts>) -> Vec<BlockArg> {
        let mut args = Vec::new();
        for ((_, param), parts) in super::scalars(&self.unit.procedure.blocks[to].params).zip(values) {
            match self.registers.get(&param) {
                Some(registers) => {
                    registers.iter().zip(parts).for_each(|(&register, part)| self.builder.def_var(register, part))
                }
                None => args.extend(parts.into_iter().map(BlockArg::from)),
            }
        }
        args
    }

    pub(super) fn refill(&mut self) {
        let rounds = self.integer(ROUNDS_BETWEEN_POLLS);
        self.builder.def_var(self.rounds, rounds);
    }

    pub(super) fn count_rounds(&mut self, count: Value) {
        let before = self.builder.use_var(self.rounds);
        let after = self.builder.ins().isub(before, count);
        self.builder.def_var(self.rounds, after);
    }

    fn go_back(&mut self, from: BlockId, to: BlockId, args: &[BlockArg]) {
        let one = self.integer(1);
        match self.stretches.iter().position(|stretch| stretch.counted.counter.latch == from) {
            Some(stretch) => self.end_round(stretch),
            None => self.count_rounds(one),
        }
        self.poll_and_go(self.blocks[&to], args);
    }

    /// It polls only if that is due.
    pub(super) fn poll_and_go(&mut self, to: Block, args: &[BlockArg]) {
        let (rounds, zero, polling) = (self.builder.use_var(self.rounds), self.integer(0), self.cold_block());
        let goes_on = self.builder.ins().icmp(IntCC::SignedGreaterThan, rounds, zero);
        self.builder.ins().brif(goes_on, to, args, polling, &[]);
        self.builder.switch_to_block(polling);
        let (words, _) = self.word(0);
        self.builder
            .ins()
            .call(self.poller.expect("a procedure with a loop or a routine has a poller"), &[self.session, words]);
        let has_failed = self.builder.ins().load(types::I32, access(), words, 0);
        self.refill();
        self.builder.ins().brif(has_failed, self.exit, &[], to, args);
    }

    /// Runs all its blocks. Each fails and stores only under its **guard**, which says that a branch would have reached it.
    fn diamond(&mut self, start: BlockId, Diamond { blocks, meeting }: &Diamond) {
        let (procedure, mut entrances) = (self.unit.procedure, HashMap::<BlockId, Entrance>::new());
        let (mut guard, common, mut stored) =
            (self.constant(Ty::M64, 1), self.common_store(start, blocks, *meeting), None);
        for &id in [start].iter().chain(blocks) {
            if let Some((condition, values)) = entrances.remove(&id) {
                (guard, self.guard) = (condition, Some(condition));
                self.values.extend(procedure.blocks[id].params.iter().copied().zip(values));
                for statement in &procedure.blocks[id].statements {
                    match statement {
                        Statement::Store(element, value) if common.is_some() => {
                            self.check_stream(element);
                            let value = self.get(*value);
                            // The result takes the register of the last operand, and the later value is the likelier to be awaited.
                            let is_other = self.not(guard);
                            stored = Some(stored.map_or(value, |other| self.select_bits(is_other, other, value)));
                        }
                        _ => self.statement(statement),
                    }
                }
            }
            match procedure.blocks[id].end {
                End::Branch(condition, yes, no) => {
                    let condition = self.get(condition);
                    let taken = if id == start { condition } else { self.builder.ins().band(guard, condition) };
                    let passed = self.not(condition);
                    let passed = if id == start { passed } else { self.builder.ins().band(guard, passed) };
                    self.enter(&mut entrances, yes, (taken, Vec::new()));
                    self.enter(&mut entrances, no, (passed, Vec::new()));
                }
                End::Jump(to, ref args) => {
                    let values = self.arguments(to, args);
                    self.enter(&mut entrances, to, (guard, values));
                }
                End::Stop => {}
            }
        }
        self.settle_checks();
        self.guard = None;
        if stored.is_some() {
            self.known.forget_values();
        }
        self.left.extend(blocks.iter().map(|&id| (id, self.known.clone())));
        if let Some((element, value)) = common.zip(stored)
            && let Some(address) = self.cursor(element)
        {
            self.store(value, procedure.slots[element.slot].0, (address, 0));
            self.relayed(element).into_iter().for_each(|register| self.builder.def_var(register, value));
        }
        self.start_loop(*meeting);
        let args = self.pass(*meeting, entrances.remove(meeting).map(|entrance| entrance.1).unwrap_or_default());
        self.builder.ins().jump(self.blocks[meeting], &args);
    }

    /// The element of a stream that each way through a diamond ends with a store to, if it has no other store.
    fn common_store(&self, start: BlockId, blocks: &[BlockId], meeting: BlockId) -> Option<&'a Element> {
        let (procedure, mut common, mut have_stored) =
            (self.unit.procedure, None::<&Element>, HashMap::<_, _>::from_iter([(start, false)]));
        for &id in blocks.iter().chain([&meeting]) {
            let before = self.flow.sources(id).iter().filter_map(|source| have_stored.get(source).copied());
            let mut has_stored = before.map(Some).reduce(|a, b| a.filter(|_| a == b))??;
            if id == meeting {
                return common.filter(|own| has_stored && !procedure.slots[own.slot].0.is_complex());
            }
            for statement in &procedure.blocks[id].statements {
                (!has_stored).then_some(())?;
                if let Statement::Store(element, _) = statement {
                    (self.stream_of(element)? == self.stream_of(common.get_or_insert(element))?).then_some(())?;
                    has_stored = true;
                }
            }
            have_stored.insert(id, has_stored);
        }
        None
    }

    fn enter(
        &mut self,
        entrances: &mut HashMap<BlockId, Entrance>,
        block: BlockId,
        (mut condition, mut values): Entrance,
    ) {
        if let Some((other, earlier)) = entrances.remove(&block) {
            for (value, &before) in values.iter_mut().flatten().zip(earlier.iter().flatten()) {
                *value = self.builder.ins().select(other, before, *value);
            }
            condition = self.builder.ins().bor(condition, other);
        }
        entrances.insert(block, (condition, values));
    }
}
