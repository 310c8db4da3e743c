//! A loop as a procedure of its own, which each thread calls for some of the rounds.

use super::{Carried, Threads};
use crate::base::tensor::DType;
use crate::ir::procedure::{Action, Block, Computation, End, Place, Procedure, Statement, Writer};

impl Threads {
    /// It takes the first position and the one after the last, then what is [handed](Threads::handed), and then the
    /// arrays. It gives the totals. Unless it has blocks, it also takes a vector for each total of floats, and stores each
    /// round's term there.
    pub fn outline(&self, whole: &Procedure) -> Procedure {
        let (head, counter) = (self.shape.head, self.counter);
        let mut writer = Writer { procedure: whole.clone(), ..Writer::default() };
        writer.procedure.routines = vec![0];
        for id in 0..whole.blocks.len() {
            if !self.shape.contains(id) && !self.shape.early_exits(whole).any(|exit| exit == id) {
                writer.procedure.blocks[id] = Block::default();
            }
        }
        let [first, end] = [(); 2].map(|()| writer.variable(DType::I64));
        let starts = Vec::from_iter(self.carried.iter().map(|own| writer.variable(whole.variables[own.0])));
        let scalars = [first, end].into_iter().chain(starts.iter().chain(&self.outside.variables).copied());
        let noted = self
            .float_totals(whole)
            .filter(|_| !self.has_blocks)
            .map(|(at, monoid)| (at, monoid, writer.slot(whole.variables[self.carried[at].0], 1)));
        let noted = Vec::from_iter(noted);
        let slots = self.outside.slots.iter().copied().chain(noted.iter().map(|own| own.2));
        let inputs = Vec::from_iter(scalars.map(Place::Scalar).chain(slots.map(Place::Array)));
        writer.take(Action::Inputs((0..inputs.len()).collect()), Vec::new(), inputs.clone());
        writer.procedure.inputs = inputs;
        for &(variable, value) in &self.outside.constants {
            writer.push(Statement::Assign(variable, Computation::Const(value)));
        }
        if let End::Jump(_, mut args) = whole.blocks[counter.latch].end.clone() {
            writer.block = counter.latch;
            for &(at, monoid, terms) in &noted {
                let neutral = writer.constant(monoid.neutral(writer.dtype(starts[at])));
                let params = whole.blocks[head].params.iter().zip(&mut args);
                for (_, arg) in params.filter(|pair| *pair.0 == Place::Scalar(self.carried[at].0)) {
                    let (round, term) =
                        (writer.apply("subtract", &[counter.position, first]), arg.replace(Place::Scalar(neutral)));
                    let element = writer.element(terms, [round][..].into());
                    writer.push(Statement::Store(element, term.and_then(|own| own.variable()).unwrap_or(neutral)));
                }
            }
            writer.end(End::Jump(head, args));
            writer.block = 0;
        }
        let mut starts = starts.into_iter();
        let start = |param: &Place| if *param == Place::Scalar(counter.position) { Some(first) } else { starts.next() };
        writer.end(End::Jump(
            head,
            whole.blocks[head].params.iter().map(start).map(|own| own.map(Place::Scalar)).collect(),
        ));
        if let Statement::Assign(_, Computation::Map(_, operands)) = &mut writer.procedure.blocks[head].statements[0] {
            operands[1] = end;
        }
        let totals = self.carried.iter().filter(|own| matches!(own.1, Carried::Total { .. }));
        let totals = Vec::from_iter(totals.map(|own| Place::Scalar(own.0)));
        writer.block = counter.exit;
        writer.take(Action::Return { present: vec![true; totals.len()] }, totals, Vec::new());
        writer.procedure
    }
}
