//! Loops, branches and checks.

use super::draft::unify;
use super::{Builder, Expr, Value};
use crate::base::error::{Result, bail, error};
use crate::base::tensor::DType;
use crate::ir::graph::{Control, Form, Node, NodeId, OpId, OpPatternKind, Shape, Size};

/// Each level copies what is known of the sizes.
const MAX_DEPTH: usize = 32;

impl Builder {
    /// A loop of `count` iterations, which is compiled once whatever the count.
    ///
    /// `body` gets the index, which acts as a size, and the values that start as `initial`. It gives their next values,
    /// of the same dtypes and shapes, and this gives the last. What else the body makes cannot be used outside it.
    ///
    /// ```
    /// use cinn_jit::{Compiler, DType, inputs};
    ///
    /// let compiler = Compiler::new();
    /// let builder = compiler.builder("running_total");
    /// let x = builder.tensor("x", DType::I32, ["n"]);
    /// let totals = builder.repeat(builder.size("n") - 1, &[x], |i, carried| {
    ///     let total = carried[0].index(i) + carried[0].index(i + 1);
    ///     vec![carried[0].assigned(i + 1, total)]
    /// })?;
    /// assert_eq!(compiler.build(&builder, &totals)?.call(&inputs![&[1, 2, 3]])?[0].as_slice::<i32>()?, [1, 3, 6]);
    /// # Ok::<(), cinn_jit::Error>(())
    /// ```
    pub fn repeat(
        &self,
        count: impl Into<Expr>,
        initial: &[Expr],
        body: impl FnOnce(&Expr, &[Expr]) -> Vec<Expr>,
    ) -> Result<Vec<Expr>> {
        let count = self.size_of(&count.into())?.ok_or_else(|| error!(Type, "a loop's count must be an integer"))?;
        let count = self.strong(&self.integer(count))?;
        let round = |carried: &[Expr]| {
            let (id, name) = (self.node_of(&carried[0])?, format!("index{}", self.draft().depth));
            let index = Size::named(self.draft().measure(id, name));
            let mut next = self.carried_on(&carried[1..], body(&self.integer(index), &carried[1..]), CARRIES)?;
            next.insert(0, &carried[0] + 1);
            Ok(next)
        };
        let initial = [&[self.constant(0i64)], initial].concat();
        Ok(self.write_loop(&initial, |carried| carried[0].lt(&count), round)?.split_off(1))
    }

    /// A loop that goes on for as long as `condition` is true of what it carries. It is otherwise like [`Builder::repeat`].
    ///
    /// ```
    /// use cinn_jit::{Compiler, DType, inputs};
    ///
    /// let compiler = Compiler::new();
    /// let builder = compiler.builder("halve");
    /// let x = builder.scalar("x", DType::F64);
    /// let small = builder.repeat_while(&[x], |carried| carried[0].gt(1), |carried| vec![&carried[0] / 2])?;
    /// assert_eq!(compiler.build(&builder, &small)?.call(&inputs![12.0])?[0].item::<f64>()?, 0.75);
    /// # Ok::<(), cinn_jit::Error>(())
    /// ```
    pub fn repeat_while(
        &self,
        initial: &[Expr],
        condition: impl FnOnce(&[Expr]) -> Expr,
        body: impl FnOnce(&[Expr]) -> Vec<Expr>,
    ) -> Result<Vec<Expr>> {
        self.write_loop(initial, condition, |carried| self.carried_on(carried, body(carried), CARRIES))
    }

    /// What `then` gives if the scalar `condition` is true, and else what `otherwise` does, in the same dtypes and shapes.
    /// Only that side runs, and nothing else that it makes can be used outside it.
    ///
    /// ```
    /// use cinn_jit::{Compiler, DType, inputs};
    ///
    /// let compiler = Compiler::new();
    /// let builder = compiler.builder("first");
    /// let x = builder.tensor("x", DType::I32, ["n"]);
    /// let first = builder.branch(builder.size("n").gt(0), || vec![x.index(0)], || vec![(-1).into()])?;
    /// assert_eq!(compiler.build(&builder, &first)?.call(&inputs![&[0i32; 0]])?[0].item::<i32>()?, -1);
    /// # Ok::<(), cinn_jit::Error>(())
    /// ```
    pub fn branch(
        &self,
        condition: impl Into<Expr>,
        then: impl FnOnce() -> Vec<Expr>,
        otherwise: impl FnOnce() -> Vec<Expr>,
    ) -> Result<Vec<Expr>> {
        self.control(Control::If, &[self.truth(&condition.into())?])?;
        let first = self.in_region(|| self.all_strong(&then()))?;
        self.control(Control::Else, &first)?;
        let second = self.in_region(|| self.carried_on(&first, otherwise(), ["a branch gives", "its other side"]))?;
        Ok(self.results_like(self.control(Control::Join, &second)?, &first))
    }

    /// Has a call that comes here fail with `message`, unless the scalar `condition` is true.
    pub fn require(&self, condition: impl Into<Expr>, message: &str) -> Result<()> {
        self.control(Control::Require(message.into()), &[self.truth(&condition.into())?]).map(drop)
    }
}

/// For a message: what has a type, and what must keep to it.
const CARRIES: [&str; 2] = ["a loop carries", "its body"];

impl Builder {
    fn write_loop(
        &self,
        initial: &[Expr],
        condition: impl FnOnce(&[Expr]) -> Expr,
        body: impl FnOnce(&[Expr]) -> Result<Vec<Expr>>,
    ) -> Result<Vec<Expr>> {
        let initial = self.all_strong(initial)?;
        let carried = self.results_like(self.control(Control::Loop, &initial)?, &initial);
        let next = self.in_region(|| {
            self.control(Control::While, &[&[self.truth(&condition(&carried))?], &carried[..]].concat())?;
            body(&carried)
        })?;
        Ok(self.results_like(self.control(Control::Again, &next)?, &initial))
    }

    /// Nothing that `build` makes or learns is used again, since it may not run.
    fn in_region<T>(&self, build: impl FnOnce() -> Result<T>) -> Result<T> {
        let (first, required, simpler) = {
            let draft = &mut *self.draft();
            if draft.depth == MAX_DEPTH {
                bail!(Limit, "the nesting of loops and branches is too deep; the limit is {MAX_DEPTH}");
            }
            draft.count(8, (draft.required.len() + draft.graph.nodes.len() / 16) / 2)?;
            draft.depth += 1;
            (draft.graph.nodes.len(), draft.required.clone(), draft.simpler.clone())
        };
        let outcome = build();
        let draft = &mut *self.draft();
        unify(&mut draft.graph, first, &std::mem::replace(&mut draft.simpler, simpler));
        (draft.required, draft.depth) = (required, draft.depth - 1);
        draft.nodes.retain(|entry| entry.1 < first);
        draft.terms.forget_from(first);
        outcome
    }

    fn truth(&self, condition: &Expr) -> Result<Expr> {
        let truth = self.cast(condition, DType::Bool)?;
        if truth.rank() > 0 {
            bail!(Type, "a condition must be a scalar, but is {condition:?}; for each element, use `select`");
        }
        Ok(truth)
    }

    fn all_strong(&self, values: &[Expr]) -> Result<Vec<Expr>> {
        values.iter().map(|x| self.strong(x)).collect()
    }

    /// `next`, which must have the types of `current`. Sizes that may be equal are required to be.
    fn carried_on(&self, current: &[Expr], next: Vec<Expr>, [has, other]: [&str; 2]) -> Result<Vec<Expr>> {
        if next.len() != current.len() {
            bail!(Type, "{has} {} values, but {other} gives {}", current.len(), next.len());
        }
        let held = |(current, next): (&Expr, Expr)| {
            let next = if next.is_weak() { self.cast(&next, current.element())? } else { self.strong(&next)? };
            let problem = format!("{has} {current:?}, but {other} gives {next:?} for it");
            if (current.element(), current.rank()) != (next.element(), next.rank()) {
                bail!(Type, "{problem}");
            }
            for (a, b) in current.sizes().iter().zip(&next.sizes()) {
                self.draft().agree(a, b, |_| problem.clone())?;
            }
            Ok(next)
        };
        current.iter().zip(next).map(held).collect()
    }

    pub(super) fn control(&self, control: Control, inputs: &[Expr]) -> Result<NodeId> {
        let inputs = inputs.iter().map(|input| self.node_of(input)).collect::<Result<Vec<_>>>()?;
        Ok(self.draft().control(control, &inputs))
    }

    pub(super) fn result(&self, of: NodeId, place: usize, dtype: DType, shape: Shape) -> Expr {
        let (op, kind, form, rank) = (OpId::LEAF, OpPatternKind::NonFusible, Form::HostResult(place), shape.len());
        let id = self.draft().push(Node::new(op, kind, form, &[of], dtype, shape));
        self.wrap(Value::Node { id, dtype, rank, weak: false })
    }

    pub(super) fn results_like(&self, of: NodeId, models: &[Expr]) -> Vec<Expr> {
        models.iter().enumerate().map(|(place, model)| self.result(of, place, model.element(), model.sizes())).collect()
    }
}
