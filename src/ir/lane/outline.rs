//! Moves what is rarely needed out of a loop's code, into routines.

use smallvec::SmallVec;

use super::{Code, Fragment, Inst, Prim, ValueId};

impl Code {
    /// Turns each [`Prim::Rarely`] that `results` need into an [`Inst::Patch`], and gives the routines that those call.
    pub fn outline(&mut self, results: impl IntoIterator<Item = ValueId>) -> Vec<Fragment> {
        let mut routines = vec![];
        if !self.values.iter().any(|(_, inst)| matches!(inst, Inst::Op(Prim::Rarely, _))) {
            return routines;
        }
        let is_hot = self.hot_values(results);
        // Last first, so that a routine is copied from instructions that are still as they were built.
        for id in (0..self.values.len()).rev() {
            let (true, Inst::Op(Prim::Rarely, choice)) = (is_hot[id], &self.values[id].1) else { continue };
            let (guard, usual) = (choice[0], choice[2]);
            let (routine, args) = self.extract(id, usual, &is_hot);
            let place = routines.iter().position(|known| *known == routine).unwrap_or(routines.len());
            if place == routines.len() {
                routines.push(routine);
            }
            self.values[id].1 = Inst::Patch { routine: place as u32, args, guard };
        }
        routines
    }

    /// For each value, whether the loop itself computes it. A routine touches no operand, so it is handed its loads.
    pub fn hot_values(&self, results: impl IntoIterator<Item = ValueId>) -> Vec<bool> {
        let (mut is_hot, mut is_cold) = (vec![false; self.values.len()], vec![false; self.values.len()]);
        results.into_iter().for_each(|value| is_hot[value as usize] = true);
        for (id, (_, inst)) in self.values.iter().enumerate().rev() {
            is_hot[id] |= is_cold[id] && matches!(inst, Inst::Load { .. } | Inst::Gather { .. } | Inst::Arg(_));
            for (at, value) in inst.uses().enumerate() {
                is_hot[value as usize] |= is_hot[id] && !(at == 1 && matches!(inst, Inst::Op(Prim::Rarely, _)));
                is_cold[value as usize] |= is_hot[id] || is_cold[id];
            }
        }
        is_hot
    }

    /// The choice `id` as a function of the loop's values, of which `usual` is the first. Masks are computed again,
    /// since they may live in registers of another kind.
    fn extract(&self, id: usize, usual: ValueId, is_hot: &[bool]) -> (Fragment, SmallVec<[ValueId; 4]>) {
        let is_argument = |value: usize| {
            let (ty, inst) = &self.values[value];
            value == usual as usize
                || (value != id && is_hot[value] && !ty.is_mask() && !matches!(inst, Inst::Const(_)))
        };
        // In the order of a search from the result, which does not depend on what the loop has computed before.
        let (mut args, mut code) = (SmallVec::from_slice(&[usual]), Code::default());
        let mut moved = hashbrown::HashMap::new();
        let mut pending = vec![id];
        while let Some(&value) = pending.last() {
            let (ty, inst) = &self.values[value];
            let waiting = inst.uses().find(|used| !is_argument(value) && !moved.contains_key(used));
            if let Some(used) = waiting {
                pending.push(used as usize);
                continue;
            }
            let renamed = |uses: &[ValueId]| uses.iter().map(|used| moved[used]).collect();
            let copy = match inst {
                _ if value == usual as usize => Inst::Arg(0),
                _ if is_argument(value) => {
                    args.push(value as ValueId);
                    Inst::Arg(args.len() as u32 - 1)
                }
                Inst::Op(prim, uses) => Inst::Op(if value == id { Prim::Select } else { *prim }, renamed(uses)),
                Inst::Call { callee, args } => {
                    Inst::Call { callee: code.callee(&self.callees[*callee as usize]), args: renamed(args) }
                }
                _ => inst.clone(),
            };
            moved.insert(value as ValueId, code.values.len() as ValueId);
            code.values.push((*ty, copy));
            pending.pop();
        }
        (Fragment { result: code.values.len() as ValueId - 1, code }, args)
    }
}
