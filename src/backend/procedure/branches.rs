//! The ends of blocks: jumps, the polls on the way back in a loop, and diamonds, which become straight code.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{BlockArg, InstBuilder, Value, types};
use hashbrown::HashMap;

use super::scalars::access;
use super::{Emitter, Parts, ROUNDS_BETWEEN_POLLS, Request};
use crate::ir::lane::Ty;
use crate::ir::procedure::{BlockId, Diamond, End, Place};

/// When a block is entered, and what its scalar parameters then get.
type Entrance = (Value, Vec<Parts>);

impl Emitter<'_> {
    pub(super) fn end(&mut self, id: BlockId) {
        let procedure = self.unit.procedure;
        match procedure.blocks[id].end {
            End::Stop => _ = self.builder.ins().jump(self.exit, &[]),
            End::Branch(..) if let Some(diamond) = self.diamonds.remove(&id) => self.diamond(id, &diamond),
            End::Branch(condition, yes, no) => {
                let own = self.loops.get(&id).copied().filter(|own| own.counted.is_some() || own.threads.is_ok());
                let (condition, first) = (self.get(condition), own.map(|_| self.builder.create_block()));
                self.builder.ins().brif(condition, first.unwrap_or(self.blocks[&yes]), &[], self.blocks[&no], &[]);
                if let Some((own, first)) = own.zip(first) {
                    self.builder.switch_to_block(first);
                    let until = own.threads.as_ref().ok().map(|threads| self.offer_to_threads(threads));
                    if let Some(counted) = &own.counted {
                        self.start_stretch(counted, until, own.vectors.as_ref().ok());
                    }
                    self.builder.ins().jump(self.blocks[&yes], &[]);
                }
            }
            End::Jump(to, ref args) => {
                let params = &procedure.blocks[to].params;
                if params.iter().zip(args).any(|(param, arg)| param.variable().is_none() && *arg != Some(*param)) {
                    self.request(Request::Pass(id));
                }
                let values = self.arguments(to, args);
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
        self.poll_and_jump(to, args);
    }

    /// It polls only if that is due.
    pub(super) fn poll_and_jump(&mut self, to: BlockId, args: &[BlockArg]) {
        let (rounds, zero, polling) = (self.builder.use_var(self.rounds), self.integer(0), self.cold_block());
        let goes_on = self.builder.ins().icmp(IntCC::SignedGreaterThan, rounds, zero);
        self.builder.ins().brif(goes_on, self.blocks[&to], args, polling, &[]);
        self.builder.switch_to_block(polling);
        let (words, _) = self.word(0);
        self.builder.ins().call(self.poller.expect("a procedure with a loop has a poller"), &[self.session, words]);
        let has_failed = self.builder.ins().load(types::I32, access(), words, 0);
        self.refill();
        self.builder.ins().brif(has_failed, self.exit, &[], self.blocks[&to], args);
    }

    /// Runs all its blocks. Each fails and stores only under its **guard**, which says that a branch would have reached it.
    fn diamond(&mut self, start: BlockId, Diamond { blocks, meeting }: &Diamond) {
        let (procedure, mut entrances) = (self.unit.procedure, HashMap::<BlockId, Entrance>::new());
        let mut guard = self.constant(Ty::M64, 1);
        for &id in [start].iter().chain(blocks) {
            if let Some((condition, values)) = entrances.remove(&id) {
                (guard, self.guard) = (condition, Some(condition));
                self.values.extend(procedure.blocks[id].params.iter().copied().zip(values));
                procedure.blocks[id].statements.iter().for_each(|statement| self.statement(statement));
            }
            match procedure.blocks[id].end {
                End::Branch(condition, yes, no) => {
                    let condition = self.get(condition);
                    let taken = if id == start { condition } else { self.builder.ins().band(guard, condition) };
                    let passed = self.builder.ins().bxor(guard, taken);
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
        self.guard = None;
        self.start_loop(*meeting);
        let args = self.pass(*meeting, entrances.remove(meeting).map(|entrance| entrance.1).unwrap_or_default());
        self.builder.ins().jump(self.blocks[meeting], &args);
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
