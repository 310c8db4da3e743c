//! A loop offers its next rounds to vectors or to threads, and goes on from wherever the runtime has stopped.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, BlockArg, InstBuilder, Value, types};
use smallvec::SmallVec;

use super::stretches::Start;
use super::{Emitter, Parts, Request};
use crate::ir::procedure::{BlockId, Variable};
use crate::passes::loops::{Carried, Rows, Threads, Vectors};

impl Emitter<'_> {
    /// Comes before each jump forwards. A loop that starts there makes its first offer at once, unless it is to skip that.
    pub(super) fn start_loop(&mut self, head: BlockId) {
        let Some(&own) = self.loops.get(&head) else { return };
        if !own.refills.is_empty() {
            let (has_packed, no) = (self.builder.declare_var(types::I8), self.builder.ins().iconst(types::I8, 0));
            self.builder.def_var(has_packed, no);
            self.has_packed.insert(head, has_packed);
        }
        if let Ok(Vectors { rows: Some(rows), .. }) = &own.vectors {
            let (further, none) = (self.builder.declare_var(types::I64), self.integer(0));
            self.builder.def_var(further, none);
            self.further_rows.insert(rows.counter.latch, further);
        }
        let has_one_entry = self.flow.sources(head).iter().filter(|&&source| source < head).count() == 1;
        if has_one_entry && own.counted.is_none() {
            self.hold_descriptions(&own.shape, &own.shape.blocks);
        }
        let Some((threads, pause)) = own.threads.as_ref().ok().zip(self.unit.exchange.pause(head)) else { return };
        let (skips, count, one) = (self.get_word(pause.skips), self.get(threads.counter.count), self.integer(1));
        let (fewer, least) = (self.builder.ins().isub(skips, one), self.integer(threads.least_rounds as i64));
        self.set_word(pause.skips, fewer);
        let is_due = self.builder.ins().icmp(IntCC::SignedLessThan, skips, one);
        let is_long = self.builder.ins().icmp(IntCC::SignedGreaterThanOrEqual, count, least);
        let (offers, [now, never]) =
            (self.builder.ins().band(is_due, is_long), [i64::MIN, i64::MAX].map(|own| self.integer(own)));
        let until = self.builder.ins().select(offers, now, never);
        self.set_word(pause.until, until);
    }

    /// It goes on only before the position of the next offer, which it gives.
    pub(super) fn offer_to_threads(&mut self, threads: &Threads) -> Value {
        let (head, counter) = (threads.shape.head, threads.counter);
        let until = self.get_word(self.unit.exchange.pause(head).expect("such a loop has a pause").until);
        let (position, offering, after) = (self.get(counter.position), self.cold_block(), self.builder.create_block());
        let is_early = self.builder.ins().icmp(IntCC::SignedLessThan, position, until);
        self.builder.ins().brif(is_early, after, &[], offering, &[]);
        self.builder.switch_to_block(offering);
        let count = self.get(counter.count);
        let rounds = self.builder.ins().isub(count, position);
        self.hand_over_loop(position, rounds, threads.handed());
        self.request(Request::Threads(head));
        let reached = self.get_word(self.unit.exchange.offer.position);
        let args = self.resume(head, reached, &threads.carried);
        self.builder.ins().jump(self.blocks[&head], &args);
        self.builder.switch_to_block(after);
        until
    }

    /// Moves `starts` and the head's parameters past the rounds that are taken, and gives how many more the scalar code is to
    /// take of `length`. With none, it goes to `finished`.
    pub(super) fn offer_to_vectors(
        &mut self,
        vectors: &Vectors,
        starts: &mut [Start],
        (length, finished): (Value, Block),
    ) -> Value {
        let (head, offer) = (vectors.shape.head, self.unit.exchange.offer);
        let [refused, after] = [(); 2].map(|()| self.builder.create_block());
        let mut is_long = self.compare(IntCC::UnsignedGreaterThanOrEqual, length, vectors.least_rounds() as i64);
        if let Some(rows) = vectors.rows.as_ref().filter(|_| vectors.least_rounds() > Vectors::FEWEST_ROUNDS) {
            let fills = self.compare(IntCC::UnsignedGreaterThanOrEqual, length, Vectors::FEWEST_ROUNDS as i64);
            self.expect(fills, true, refused);
            let is_due = self.are_rows_due(rows);
            is_long = self.builder.ins().bor(is_long, is_due);
        }
        [is_long]
            .into_iter()
            .chain(starts.iter().filter_map(|own| own.is_inside))
            .for_each(|own| self.expect(own, true, refused));
        self.aside(refused, |this| {
            let none = this.integer(0);
            this.builder.ins().jump(after, &[none.into(), length.into()]);
        });
        let position = self.get(vectors.counter.position);
        let first = self.hand_over_loop(position, length, vectors.handed());
        for (place, track) in (first..).zip(&vectors.tracks) {
            let Start { address, advance, .. } = starts[track.stream];
            let advance = advance.unwrap_or_else(|| self.integer(0));
            self.set_word(offer.item(place), address);
            self.set_word(offer.item(place) + 1, advance);
        }
        if let Some(rows) = &vectors.rows {
            self.hand_over_rows(rows, length, vectors.counter.count);
        }
        let place = self.unit.exchange.vector_loops.iter().position(|&own| own == head);
        self.request(Request::Vectors(place.expect("the exchange lists such a loop")));
        if let Some(rows) = &vectors.rows {
            let further = self.get_word(offer.further_rows());
            self.builder.def_var(self.further_rows[&rows.counter.latch], further);
        }
        let [reached, left] = [offer.position, offer.rounds()].map(|place| self.get_word(place));
        let done = self.builder.ins().isub(reached, position);
        self.resume(head, reached, &vectors.carried);
        self.count_rounds(done);
        self.builder.ins().brif(left, after, &[done.into(), left.into()], finished, &[]);

        self.builder.switch_to_block(after);
        let [done, left] = [(); 2].map(|()| self.builder.append_block_param(after, types::I64));
        for start in starts {
            let distance = start.advance.map(|advance| self.builder.ins().imul(advance, done));
            start.address = distance.map_or(start.address, |distance| self.builder.ins().iadd(start.address, distance));
        }
        left
    }

    /// Whether short rows are to make an offer.
    fn are_rows_due(&mut self, rows: &Rows) -> Value {
        let ([position, count], apart) =
            ([rows.counter.position, rows.counter.count].map(|own| self.get(own)), Vectors::ROWS_APART as i64);
        let (left, phase) =
            (self.builder.ins().isub(count, position), self.builder.ins().band_imm_u(position, apart - 1));
        let (is_turn, has_more) =
            (self.compare(IntCC::Equal, phase, 0), self.compare(IntCC::SignedGreaterThanOrEqual, left, apart));
        self.builder.ins().band(is_turn, has_more)
    }

    /// Offers the rows before the outer loop's next offer to threads, if this stretch is a whole one.
    fn hand_over_rows(&mut self, rows: &Rows, length: Value, whole: Variable) {
        let [position, mut end, whole] = [rows.counter.position, rows.counter.count, whole].map(|own| self.get(own));
        if let Some(pause) = self.unit.exchange.pause(rows.head) {
            let until = self.get_word(pause.until);
            end = self.builder.ins().smin(end, until);
        }
        let (left, is_whole) =
            (self.builder.ins().isub(end, position), self.builder.ins().icmp(IntCC::Equal, length, whole));
        let (offer, [none, one]) = (self.unit.exchange.offer, [0, 1].map(|own| self.integer(own)));
        let offered = self.builder.ins().select(is_whole, left, one);
        self.set_word(offer.rows(), offered);
        self.set_word(offer.further_rows(), none);
    }

    /// Gives the number of variables.
    fn hand_over_loop(&mut self, position: Value, rounds: Value, handed: impl Iterator<Item = Variable>) -> usize {
        let offer = self.unit.exchange.offer;
        self.set_word(offer.position, position);
        self.set_word(offer.rounds(), rounds);
        let store = |place: usize, variable: Variable| {
            let address = self.word(offer.item(place));
            self.store_variable(variable, address);
            place + 1
        };
        handed.fold(0, store)
    }

    /// Gives the head's parameters the position that has been reached, and what the runtime has left of the others.
    fn resume(&mut self, head: BlockId, reached: Value, carried: &[(Variable, Carried)]) -> Vec<BlockArg> {
        let mut values = Vec::<Parts>::new();
        for (_, param) in super::scalars(&self.unit.procedure.blocks[head].params) {
            values.push(match carried.iter().position(|own| own.0 == param) {
                Some(place) => {
                    let (words, first) = self.word(self.unit.exchange.offer.item(place));
                    self.parts(param).map(|(dtype, offset)| self.load(dtype, (words, first + offset))).collect()
                }
                None => SmallVec::from_slice(&[reached]),
            });
        }
        self.pass(head, values)
    }
}
