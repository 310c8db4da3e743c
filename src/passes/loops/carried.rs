//! What each variable is that one round of a loop leaves to the next.

use hashbrown::HashSet;

use super::{Verdict, refuse};
use crate::base::tensor::Scalar;
use crate::ir::graph::Monoid;
use crate::ir::procedure::{BlockId, Computation, Counter, End, Flow, Loop, Place, Procedure, Statement, Variable};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Carried {
    /// No round changes it.
    Same,
    /// Every round leaves this in it, as for the tag that says `total` is no longer Python's `0`.
    Settled(Scalar),
    /// No round reads it, so only the last one's value counts.
    Last,
    /// Rounds only add to it, or only multiply it. `is_exact` for one of Python's ints. With `restarts`, some ways give it
    /// another value, even once the other variables have settled. `is_once` if no round gives it more than one term.
    Total { monoid: Monoid, is_exact: bool, restarts: bool, is_once: bool },
    /// Some ways leave it as it is, as they do the greatest value so far. It may say the one value that all others give it.
    Kept(Option<Scalar>),
}

/// One loop, and the variables that it carries.
struct Rounds<'r, 'p> {
    procedure: &'p Procedure,
    flow: &'r Flow<'p>,
    shape: &'r Loop,
    inner: &'r [&'r Loop],
    /// Each parameter of a block after the head, with each argument that it gets.
    moves: Vec<(Variable, Variable)>,
    /// The variables that the head gets from the last round.
    nexts: Vec<Variable>,
    /// The blocks that no round reaches once its tags have settled.
    passed: Vec<BlockId>,
}

impl Carried {
    /// For each parameter of the head but the position.
    pub fn all(
        procedure: &Procedure,
        flow: &Flow<'_>,
        (shape, inner): (&Loop, &[&Loop]),
        counter: Counter,
    ) -> Verdict<Vec<(Variable, Self)>> {
        let params = &procedure.blocks[shape.head].params;
        let End::Jump(_, args) = &procedure.blocks[counter.latch].end else {
            return refuse("it has no way back", None);
        };
        if params.len() == 1 {
            return Ok(Vec::new());
        }
        let (mut moves, mut used) = (Vec::new(), HashSet::new());
        for id in shape.blocks[1..].iter().copied().chain(shape.early_exits(procedure)) {
            procedure.visit_uses(id, |place| _ = used.insert(place));
            if let End::Jump(to, args) = &procedure.blocks[id].end
                && *to != shape.head
            {
                let pairs = procedure.blocks[*to].params.iter().zip(args);
                moves.extend(pairs.filter_map(|(param, arg)| param.variable().zip((*arg)?.variable())));
            }
        }
        let nexts = args.iter().flatten().filter_map(Place::variable).collect();
        let mut rounds = Rounds { procedure, flow, shape, inner, moves, nexts, passed: Vec::new() };
        rounds.find_passed(params, args);
        let runs_through = shape.early_exits(procedure).all(|exit| procedure.only_fails(exit));
        let classify = |(param, arg): (&Place, &Option<Place>)| {
            let (Some(own), next) = (param.variable(), arg.as_ref().and_then(Place::variable)) else {
                return refuse("a round leaves an array or a container to the next", None);
            };
            let kind = match next.filter(|&next| next != own) {
                None => Carried::Same,
                Some(next) if let Some(&Computation::Const(value)) = flow.definition(next) => Carried::Settled(value),
                Some(_) if runs_through && !used.contains(param) => Carried::Last,
                Some(next) if let Some(total) = rounds.total(own, next) => total,
                Some(next) if rounds.may_keep(own, next, 8) => Carried::Kept(rounds.only_value(own, next, 8).flatten()),
                Some(_) => return refuse("a round needs a variable that the last one has computed", None),
            };
            Ok((own, kind))
        };
        params.iter().zip(args).filter(|pair| *pair.0 != Place::Scalar(counter.position)).map(classify).collect()
    }
}

impl Rounds<'_, '_> {
    fn find_passed(&mut self, params: &[Place], args: &[Option<Place>]) {
        let settled = |tag: Variable| {
            let next = args[params.iter().position(|param| *param == Place::Scalar(tag))?]?.variable()?;
            self.only_value(tag, next, 8)?.map(|value| value.to_bits() as i64)
        };
        let is_open = |from: BlockId, to: BlockId| match self.procedure.blocks[from].end {
            End::Branch(condition, yes, _)
                if let Some(("equal", &[tag, option])) =
                    self.flow.definition(condition).and_then(Computation::as_builtin)
                    && let Some((option, value)) = self.flow.constant(option).zip(settled(tag)) =>
            {
                (option == value) == (to == yes)
            }
            _ => true,
        };
        let mut passed = Vec::new();
        for &id in &self.shape.blocks[1..] {
            let is_reached =
                self.flow.sources(id).iter().any(|&from| from < id && !passed.contains(&from) && is_open(from, id));
            passed.extend((!is_reached).then_some(id));
        }
        self.passed = passed;
    }

    fn total(&self, own: Variable, next: Variable) -> Option<Carried> {
        let partials = partials(self.procedure, self.flow, self.shape, own);
        let (mut monoids, mut is_exact) = (Vec::new(), false);
        let exits = self.shape.early_exits(self.procedure).filter(|&exit| self.procedure.only_fails(exit));
        for statement in
            self.shape.statements(self.procedure).chain(exits.flat_map(|id| &self.procedure.blocks[id].statements))
        {
            let is_partial = |place: &&Place| place.variable().is_some_and(|read| partials.contains(&read));
            match (self.procedure.effects(statement).0.iter().filter(is_partial).count(), statement) {
                (0, _) => {}
                (1, Statement::Assign(_, computation)) => {
                    monoids.push(match computation.as_builtin()? {
                        ("add", _) => Monoid::Sum,
                        ("subtract", [first, _]) if partials.contains(first) => Monoid::Sum,
                        ("multiply", _) => Monoid::Product,
                        _ => return None,
                    });
                    is_exact |= matches!(computation, Computation::Exact(..));
                }
                _ => return None,
            }
        }
        let (monoid, dtype) = (*monoids.first()?, self.procedure.variables[own]);
        let is_total = monoids.iter().all(|other| *other == monoid)
            && (dtype.is_float() && !dtype.is_half() || dtype.is_integer() && monoid == Monoid::Sum)
            && self.nexts.iter().filter(|&other| partials.contains(other)).eq([&next]);
        let is_partial = |place: &Place| place.variable().is_some_and(|own| partials.contains(&own));
        let restarts = self.shape.blocks[1..].iter().filter(|id| !self.passed.contains(id)).any(|&id| {
            let End::Jump(to, args) = &self.procedure.blocks[id].end else { return false };
            self.procedure.blocks[*to]
                .params
                .iter()
                .zip(args)
                .any(|(param, arg)| is_partial(param) && arg.is_some_and(|arg| !is_partial(&arg)))
        });
        let is_repeated = |inner: &&Loop| {
            self.procedure.blocks[inner.head]
                .params
                .iter()
                .filter_map(Place::variable)
                .any(|param| partials.contains(&param))
        };
        let is_once = monoids.len() == 1 && !self.inner.iter().any(is_repeated);
        is_total.then_some(Carried::Total { monoid, is_exact, restarts, is_once })
    }

    /// The constant that `value` is wherever it is not `own`, if it ever is one. `None` if it may be anything else.
    fn only_value(&self, own: Variable, value: Variable, depth: usize) -> Option<Option<Scalar>> {
        match self.flow.definition(value) {
            _ if value == own => Some(None),
            Some(&Computation::Const(constant)) => Some(Some(constant)),
            // So is the flag passed on that says whether a number is still one of Python's.
            Some(step)
                if let Some(("bitwise_and", operands)) = step.as_builtin()
                    && operands.contains(&own) =>
            {
                Some(Some(Scalar::from_i128(self.procedure.variables[own], 0)))
            }
            None if depth > 0 && self.shape.is_inside(value) && self.moves.iter().any(|known| known.0 == value) => {
                self.flow.arguments(value).iter().try_fold(None, |found, &source| {
                    match (found, self.only_value(own, source, depth - 1)?) {
                        (Some(a), Some(b)) if a != b => None,
                        (a, b) => Some(a.or(b)),
                    }
                })
            }
            _ => None,
        }
    }

    fn may_keep(&self, own: Variable, value: Variable, depth: usize) -> bool {
        let keeps = |source: Variable| depth > 0 && self.may_keep(own, source, depth - 1);
        value == own
            || match self.flow.definition(value).and_then(Computation::as_builtin) {
                // A choice between constants is how the tag of a variable that has either of two types is passed on.
                Some(("where", [_, sources @ ..])) => {
                    sources.iter().copied().any(keeps) || sources.iter().all(|&own| self.flow.constant(own).is_some())
                }
                Some(("maximum" | "minimum" | "fmax" | "fmin" | "bitwise_or" | "bitwise_and", sources)) => {
                    sources.iter().copied().any(keeps)
                }
                _ => self.moves.iter().any(|&(param, arg)| param == value && keeps(arg)),
            }
    }
}

/// All the variables in a loop whose values come from `own`, a parameter of its head.
pub(super) fn partials(procedure: &Procedure, flow: &Flow<'_>, shape: &Loop, own: Variable) -> HashSet<Variable> {
    let (mut found, mut before) = (HashSet::from([own]), 0);
    while std::mem::replace(&mut before, found.len()) < found.len() {
        for block in shape.blocks[1..].iter().map(|&id| &procedure.blocks[id]) {
            for param in block.params.iter().filter_map(Place::variable) {
                found.extend(flow.arguments(param).iter().any(|arg| found.contains(arg)).then_some(param));
            }
            for statement in &block.statements {
                if let Statement::Assign(to, computation) = statement
                    && computation.as_builtin().is_some_and(|op| op.1.iter().any(|read| found.contains(read)))
                {
                    found.insert(*to);
                }
            }
        }
    }
    found
}
