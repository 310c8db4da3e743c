//! Applying an op by name: finding it, keeping a snapshot of it, and holding it to the limits and to its kind.

use std::cell::Cell;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Arg, Builder, Call, Elementwise, Expr, Rule};
use crate::error::{Result, bail, error};
use crate::graph::{Leeway, OpId, OpInfo, OpPatternKind, Shape};
use crate::registry::Operator;
use crate::tensor::MAX_RANK;

const MAX_EXPANSION_DEPTH: usize = 48;

/// An op, as it stood when this builder first used it.
#[derive(Clone)]
pub(super) struct Op {
    pub id: OpId,
    pub name: Arc<str>,
    pub num_inputs: usize,
    pub rule: Rule,
    declared: Option<OpPatternKind>,
    /// Whether a user's body has replaced that of a built-in elementwise op.
    replaces_elementwise: bool,
    /// The kind that was declared, if that is more cautious than the body needs; else the boldest.
    pub caution: OpPatternKind,
}

/// The ops that are being applied on this thread, one inside another.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    depth: usize,
    /// Whether the innermost one is built in.
    is_built_in: bool,
    /// Whether it is a def of the library, whose steps no name of the user's hides.
    is_text: bool,
    /// Whether one of them was declared `NonFusible`, which then holds for all its nodes.
    unfused: bool,
    /// The most cautious kind that a node of the innermost one has needed.
    needed: OpPatternKind,
}

thread_local! {
    static SCOPE: Cell<Scope> =
        const { Cell::new(Scope { depth: 0, is_built_in: false, is_text: false, unfused: false, needed: OpPatternKind::ElementWise }) };
}

/// Returns to the scope that it holds, when it is dropped.
struct Outer(Scope);

impl Drop for Outer {
    fn drop(&mut self) {
        SCOPE.set(Scope { needed: self.0.needed.max(SCOPE.get().needed), ..self.0 });
    }
}

impl Scope {
    fn enter(op: &Op) -> Outer {
        let outer = SCOPE.get();
        let unfused = outer.unfused || op.caution == OpPatternKind::NonFusible;
        let (is_built_in, is_text) = (!matches!(op.rule, Rule::Custom { .. }), matches!(op.rule, Rule::Text { .. }));
        SCOPE.set(Scope { depth: outer.depth + 1, is_built_in, is_text, unfused, needed: OpPatternKind::ElementWise });
        Outer(outer)
    }

    /// Whether the op that is being applied is not a step of another.
    pub fn is_outermost() -> bool {
        SCOPE.get().depth == 1
    }

    /// Notes that a node `needs` a kind, and gives the one that it gets.
    pub fn kind_of_node(needs: OpPatternKind) -> OpPatternKind {
        let scope = SCOPE.get();
        SCOPE.set(Scope { needed: scope.needed.max(needs), ..scope });
        if scope.unfused { OpPatternKind::NonFusible } else { needs }
    }
}

impl Builder {
    /// Whether `name` is an op, an alias or a registered function.
    pub(crate) fn knows(&self, name: &str) -> bool {
        let is_used = self.draft().ops.contains_key(name);
        is_used || self.library_step(name).is_some() || self.find(name).is_some()
    }

    /// How many operands an op has, if it is like a ufunc, whose next argument is its `out`.
    pub(crate) fn operands_of_ufunc(&self, name: &str) -> Option<usize> {
        let signature = self.find(name)?.attr::<Rule>(Rule::ATTRIBUTE)?.signature()?;
        (matches!(signature.required, ["x"] | ["x1", "x2"]) && signature.optional.is_empty())
            .then_some(signature.required.len())
    }

    /// The names of all ops, aliases and symbols.
    pub(crate) fn names(&self) -> Vec<String> {
        let mut names = self.registries().ops.list_all_names();
        names.extend(self.registries().symbols.all().iter().map(|symbol| symbol.name().to_owned()));
        names
    }

    /// NumPy's function of this name.
    pub(crate) fn apply(&self, name: &str, args: &[Arg], keywords: &[(&str, Arg)]) -> Result<Arg> {
        self.apply_found(name, self.library_step(name), args, keywords)
    }

    /// The library's op of this name, whatever the user has called so.
    pub(crate) fn library_op(&self, name: &str, args: &[Arg]) -> Result<Expr> {
        let result = self.apply_found(name, self.registries().ops.in_library(name), args, &[])?;
        result.as_expr().cloned().ok_or_else(|| error!(Type, "`{name}` gives several results"))
    }

    /// `step` is the op, if it is to come from the library.
    fn apply_found(
        &self,
        name: &str,
        step: Option<Arc<Operator>>,
        args: &[Arg],
        keywords: &[(&str, Arg)],
    ) -> Result<Arg> {
        args.iter().filter_map(Arg::as_expr).try_for_each(|arg| self.admit(arg))?;
        let Scope { depth, is_built_in: is_step_of_built_in, .. } = SCOPE.get();
        if depth == MAX_EXPANSION_DEPTH {
            bail!(Limit, "expansions nest more than {MAX_EXPANSION_DEPTH} deep at `{name}`; is one of them recursive?");
        }
        let mut op = self.counted(name, step, depth)?;
        if let Some(name) = op.for_complex(args, keywords) {
            let step = self.registries().ops.in_library(&name).ok_or_else(|| op.undefined_for_complex())?;
            op = self.counted(&name, Some(step), depth + 1)?;
        }
        let _outer = Scope::enter(&op);
        let call = Call { builder: self, args, keywords, op: &op };
        let result = op.rule.apply(&call)?;
        if op.replaces_elementwise && is_step_of_built_in {
            check_broadcast_shape(&call, &result)?;
        }
        // An expansion's body shows only now. Whether it broadcasts depends on its arguments, and changes no grouping.
        if let (None, Some(declared)) = (op.rule.needs(), op.declared)
            && SCOPE.get().needed > declared.max(OpPatternKind::Broadcast)
        {
            bail!(Type, "{}", too_bold(&op.name, declared, SCOPE.get().needed));
        }
        let rank = result.items().iter().filter_map(Arg::as_expr).map(Expr::rank).max().unwrap_or(0);
        if depth == 0 && rank > MAX_RANK {
            bail!(Limit, "`{name}` would give a tensor of rank {rank}, and the limit is rank {MAX_RANK}");
        }
        Ok(result)
    }

    /// An op whose arguments are all values.
    pub(crate) fn op<'a>(&self, name: &str, args: impl IntoIterator<Item = &'a Expr>) -> Result<Expr> {
        self.call(name, &args.into_iter().map(Arg::from).collect::<SmallVec<[_; 3]>>(), &[]).checked()
    }

    fn counted(&self, name: &str, step: Option<Arc<Operator>>, depth: usize) -> Result<Op> {
        let mut draft = self.draft();
        draft.count(usize::from(depth == 0), 1)?;
        // No name has a space in it, so these keys are apart from the user's.
        let key =
            |name: &str| -> Arc<str> { if step.is_some() { format!("library {name}").into() } else { name.into() } };
        if let Some(op) = if step.is_some() { draft.ops.get(&key(name)) } else { draft.ops.get(name) } {
            return Ok(op.clone());
        }
        let operator = step.clone().or_else(|| self.find(name));
        let operator = operator.ok_or_else(|| error!(Name, "no op or function is called `{name}`"))?;
        let own_key = key(operator.name());
        let op = match draft.ops.get(&own_key) {
            Some(op) => op.clone(),
            None => {
                let (op, info) = snapshot(&operator, OpId(draft.graph.ops.len() as u32))?;
                draft.graph.ops.push(info);
                draft.ops.insert(own_key, op.clone());
                op
            }
        };
        if name != operator.name() {
            draft.ops.insert(key(name), op.clone());
        }
        Ok(op)
    }

    fn library_step(&self, name: &str) -> Option<Arc<Operator>> {
        SCOPE.get().is_text.then(|| self.registries().ops.in_library(name)).flatten()
    }

    /// A registered op comes first, then a symbol, and last an op of the library.
    fn find(&self, name: &str) -> Option<Arc<Operator>> {
        let ops = &self.registries().ops;
        match ops.registered(name) {
            // A registration without a body only changes the attributes of the library's op.
            Some(own)
                if own.attr::<Rule>(Rule::ATTRIBUTE).is_none()
                    && let Some(library) = ops.in_library(name) =>
            {
                Some(Arc::new(Operator::clone(&library).extended(Operator::clone(&own))))
            }
            None if self.registries().symbols.lookup(name).is_some() => self.function(name),
            None => ops.find(name),
            own => own,
        }
    }

    /// A function of the symbol registry, as an op.
    fn function(&self, name: &str) -> Option<Arc<Operator>> {
        self.registries().symbols.lookup(name)?.function()?;
        Some(Arc::new(Operator::new(name.to_owned()).set_symbol(name)))
    }
}

/// A built-in rule goes on to use the axes that it expects, and so cannot wait for the graph to be verified.
fn check_broadcast_shape(call: &Call<'_>, result: &Arg) -> Result<()> {
    let mut operands = call.args.iter().filter_map(Arg::as_expr);
    let shape = operands.try_fold(Shape::new(), |shape, operand| call.broadcast(&shape, &operand.sizes()))?;
    if result.as_expr().is_none_or(|result| result.sizes() != shape) {
        let (name, found, wanted) = (call.name(), result.describe(), call.builder.draft().graph.show_shape(&shape));
        bail!(
            Type,
            "`{name}` is registered to give {found}, but the built-in op that uses it needs the shape {wanted}"
        );
    }
    Ok(())
}

fn snapshot(operator: &Operator, id: OpId) -> Result<(Op, OpInfo)> {
    let name: Arc<str> = operator.name().into();
    let Some(rule) = operator.attr::<Rule>(Rule::ATTRIBUTE).cloned() else {
        bail!(Name, "the op `{name}` has no body; give it one with `set_expansion` or `set_symbol`");
    };
    let declared = operator.pattern();
    let caution = match (declared, rule.needs()) {
        (Some(declared), Some(needs)) if declared < needs => bail!(Type, "{}", too_bold(&name, declared, needs)),
        (Some(declared), Some(needs)) if declared > needs => declared,
        (Some(OpPatternKind::NonFusible), None) => OpPatternKind::NonFusible,
        _ => OpPatternKind::ElementWise,
    };
    let body = operator.attr::<Elementwise>(Elementwise::ATTRIBUTE);
    let info = OpInfo {
        name: name.clone(),
        cost: operator.attr(Operator::COST).copied().unwrap_or_else(|| rule.default_cost()),
        exact: body.is_some_and(|body| body.exact),
        leeway: body.map_or(Leeway::Usual, |body| body.leeway),
        is_view: rule.needs().is_some_and(|kind| kind <= OpPatternKind::Injective),
        is_custom: matches!(rule, Rule::Custom { .. }),
        lanes: body.map(|body| body.lanes),
        reference: body.map(|body| body.reference),
        accepts: body.map(|body| body.accepts),
    };
    let replaces_elementwise = info.is_custom && body.is_some();
    Ok((Op { id, name, num_inputs: operator.num_inputs(), rule, declared, replaces_elementwise, caution }, info))
}

fn too_bold(name: &str, declared: OpPatternKind, needs: OpPatternKind) -> String {
    format!("the op `{name}` is declared {declared}, but its body needs {needs} or a more cautious kind")
}
