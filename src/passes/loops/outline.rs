//! A loop as a procedure of its own, which each thread calls for some of the rounds.

use super::{Carried, Threads};
use crate::base::tensor::DType;
use crate::ir::procedure::{Action, Block, Computation, End, Place, Procedure, Statement, Writer};

impl Threads {
    /// It takes the first position and the one after the last, then what is [handed](Threads::handed), and then the
    /// arrays. It gives the totals.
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
        let inputs =
            Vec::from_iter(scalars.map(Place::Scalar).chain(self.outside.slots.iter().copied().map(Place::Array)));
        inputs.iter().enumerate().for_each(|(at, &input)| writer.take(Action::Input(at), Vec::new(), vec![input]));
        writer.procedure.inputs = inputs;
        for &(variable, value) in &self.outside.constants {
            writer.push(Statement::Assign(variable, Computation::Const(value)));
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
