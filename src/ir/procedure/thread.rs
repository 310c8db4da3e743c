//! Lets the ways into an `and`, an `or` or a chain of comparisons branch for themselves.

use hashbrown::HashMap;

use super::{Computation, End, Place, Procedure, Statement};

impl Procedure {
    /// Passes by each block that only branches on its one parameter.
    pub fn thread_jumps(&mut self) {
        let (mut uses, mut constants) = (HashMap::<Place, usize>::new(), HashMap::new());
        for statement in self.statements() {
            self.effects(statement).0.into_iter().for_each(|place| *uses.entry(place).or_default() += 1);
            if let Statement::Assign(to, Computation::Const(value)) = statement {
                constants.insert(*to, value.to_bits() != 0);
            }
        }
        self.moves().for_each(|(_, arg)| *uses.entry(arg).or_default() += 1);
        for (id, block) in self.blocks.iter().enumerate() {
            match &block.end {
                End::Branch(condition, ..) => *uses.entry(Place::Scalar(*condition)).or_default() += 1,
                // The head of a loop stays.
                End::Jump(to, _) if *to <= id => uses.extend(self.blocks[*to].params.iter().map(|param| (*param, 2))),
                _ => {}
            }
        }
        for id in (0..self.blocks.len()).rev() {
            let End::Jump(to, args) = &self.blocks[id].end else { continue };
            let (target, &[Some(Place::Scalar(arg))]) = (&self.blocks[*to], &args[..]) else { continue };
            let End::Branch(condition, yes, no) = target.end else { continue };
            if *to > id
                && target.statements.is_empty()
                && target.params == [Place::Scalar(condition)]
                && uses[&target.params[0]] == 1
            {
                self.blocks[id].end = match constants.get(&arg) {
                    Some(&holds) => End::Jump(if holds { yes } else { no }, Vec::new()),
                    None => End::Branch(arg, yes, no),
                };
            }
        }
    }
}
