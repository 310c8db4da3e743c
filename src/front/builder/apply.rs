//! Applying an op by name: finding it, keeping a snapshot of it, and holding it to the limits and to its kind.

use std::cell::Cell;
use std::sync::Arc;

use smallvec::SmallVec;

use super::complex::undefined_for_complex;
use super::{Arg, Builder, Call, Elementwise, Expr, Registries, Rule};
use crate::base::error::{Error, Result, bail, error};
use crate::base::tensor::MAX_RANK;
use crate::cinn::registry::{Operator, Symbol};
use crate::ir::graph::{Leeway, OpId, OpInfo, OpPatternKind, Shape};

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
    /// Whether their caller is a text, which spells a dtype as NumPy does. Rust spells it as `DType` prints it.
    is_from_text: bool,
    /// Whether one of them was declared `NonFusible`, which then holds for all its nodes.
    unfused: bool,
    /// The most cautious kind that a node of the innermost one has needed.
    needed: OpPatternKind,
}

thread_local! {
    static SCOPE: Cell<Scope> =
        const { Cell::new(Scope { depth: 0, is_built_in: false, is_from_text: false, unfused: false, needed: OpPatternKind::ElementWise }) };
}

/// Returns to the scope that it holds, when it is dropped.
struct Outer(Scope);

impl Drop for Outer {
    fn drop(&mut self) {
        SCOPE.set(Scope { needed: self.0.needed.max(SCOPE.get().needed), ..self.0 });
    }
}

impl Scope {
    fn enter(op: &Op, is_from_text: bool) -> Outer {
        let outer = SCOPE.get();
        let unfused = outer.unfused || op.caution == OpPatternKind::NonFusible;
        let is_built_in = op.rule.is_built_in();
        SCOPE.set(Scope {
            depth: outer.depth + 1,
            is_built_in,
            is_from_text,
            unfused,
            needed: OpPatternKind::ElementWise,
        });
        Outer(outer)
    }

    /// Whether no op is being applied.
    pub fn is_outermost() -> bool {
        SCOPE.get().depth == 0
    }

    pub fn is_from_text() -> bool {
        SCOPE.get().is_from_text
    }

    /// Whether the code that is running is a built-in op's.
    pub fn is_built_in() -> bool {
        SCOPE.get().is_built_in
    }

    /// Notes that a node `needs` a kind, and gives the one that it gets.
    pub fn kind_of_node(needs: OpPatternKind) -> OpPatternKind {
        let scope = SCOPE.get();
        SCOPE.set(Scope { needed: scope.needed.max(needs), ..scope });
        if scope.unfused { OpPatternKind::NonFusible } else { needs }
    }
}

impl Call<'_> {
    /// Whether a host's text has made this call, and so gets NumPy's errors for values.
    pub fn raises_as_python(&self) -> bool {
        SCOPE.get().depth == 1 && self.builder.draft().is_python
    }

    /// Says which language this op's own body is in, for the dtypes that it names by strings.
    pub fn set_body_is_text(&self, is_text: bool) {
        SCOPE.set(Scope { is_from_text: is_text, ..SCOPE.get() });
    }
}

impl Builder {
    /// Whether `name` is an op, an alias or a registered function.
    pub(crate) fn knows(&self, name: &str) -> bool {
        self.find(name).is_some()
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

    /// A call by name. A function that the user has registered hides a built-in op.
    pub(crate) fn apply(&self, name: &str, args: &[Arg], keywords: &[(&str, Arg)]) -> Result<Arg> {
        if name.starts_with('_') && !self.knows(name) {
            return Err(unknown(name));
        }
        self.apply_found(name, self.symbol_for(name).and_then(|symbol| as_op(&symbol)), args, keywords)
    }

    /// The op behind an operator, a method, a step or a name of NumPy's, which no symbol hides.
    pub(crate) fn apply_op(&self, name: &str, args: &[Arg], keywords: &[(&str, Arg)]) -> Result<Arg> {
        self.apply_found(name, None, args, keywords)
    }

    /// The same for one that gives one result.
    pub(crate) fn call_op(&self, name: &str, args: &[Arg]) -> Result<Expr> {
        single(name, self.apply_op(name, args, &[])?)
    }

    /// Applies the user's `function`, or else the op.
    fn apply_found(
        &self,
        name: &str,
        function: Option<Arc<Operator>>,
        args: &[Arg],
        keywords: &[(&str, Arg)],
    ) -> Result<Arg> {
        args.iter().filter_map(Arg::as_expr).try_for_each(|arg| self.admit(arg))?;
        let Scope { depth, is_built_in: is_step_of_built_in, .. } = SCOPE.get();
        if depth == MAX_EXPANSION_DEPTH {
            bail!(Limit, "expansions nest more than {MAX_EXPANSION_DEPTH} deep at `{name}`; is one of them recursive?");
        }
        if depth == 0 && args.iter().chain(keywords.iter().map(|keyword| &keyword.1)).any(Arg::has_outer) {
            let args = args.iter().map(|arg| self.inner_arg(arg)).collect::<Result<Vec<_>>>()?;
            let keywords = keywords.iter().map(|(name, arg)| Ok((*name, self.inner_arg(arg)?)));
            return self.apply_found(name, function, &args, &keywords.collect::<Result<Vec<_>>>()?);
        }
        let mut op = self.counted(name, function, depth)?;
        let named = op.id;
        if let Some(name) = op.for_complex(args, keywords) {
            self.registries().ops.find_with_steps(&name).ok_or_else(|| undefined_for_complex(&op.name))?;
            op = self.counted(&name, None, depth + 1)?;
        }
        let _outer = Scope::enter(&op, if depth == 0 { self.draft().span.is_some() } else { Scope::is_from_text() });
        let call = Call { builder: self, args, keywords, op: &op };
        if depth == 0 {
            self.draft().begin_call(named);
        }
        let result = crate::base::threads::with_room(|| op.rule.apply(&call));
        self.draft().call.take_if(|_| depth == 0);
        let result = result?;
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
        self.call_op(name, &args.into_iter().map(Arg::from).collect::<SmallVec<[_; 3]>>())
    }

    fn counted(&self, name: &str, function: Option<Arc<Operator>>, depth: usize) -> Result<Op> {
        let mut draft = self.draft();
        draft.count(usize::from(depth == 0), 1)?;
        // A kernel may use both a function and the op that it hides.
        let key =
            |name: &str| -> Arc<str> { if function.is_some() { format!("{name}()").into() } else { name.into() } };
        if let Some(op) = if function.is_some() { draft.ops.get(&key(name)) } else { draft.ops.get(name) } {
            return Ok(op.clone());
        }
        let Registries { ops, symbols, .. } = self.registries();
        let operator = function.clone().or_else(|| ops.find_with_steps(name));
        let operator = operator.or_else(|| as_op(&*symbols.lookup(name)?)).ok_or_else(|| unknown(name))?;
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

    /// The op of this name, or else the function.
    fn find(&self, name: &str) -> Option<Arc<Operator>> {
        let ops = &self.registries().ops;
        let op = if Scope::is_built_in() { ops.find_with_steps(name) } else { ops.find(name) };
        op.or_else(|| as_op(&*self.symbol_for(name)?))
    }

    /// Whether the user has registered a function that a bare call of `name` means.
    pub(crate) fn has_function(&self, name: &str) -> bool {
        self.symbol_for(name).is_some_and(|symbol| symbol.function().is_some())
    }

    /// The user's symbol of this name, unless an op of theirs has the name too. Built-in ops see no symbols.
    fn symbol_for(&self, name: &str) -> Option<Arc<Symbol>> {
        let symbol = self.registries().symbols.lookup(name).filter(|_| !Scope::is_built_in())?;
        let is_built_in = |op: Arc<Operator>| op.attr(Rule::ATTRIBUTE).is_some_and(Rule::is_built_in);
        self.registries().ops.find(name).is_none_or(is_built_in).then_some(symbol)
    }
}

/// A function of the symbol registry, as an op.
fn as_op(symbol: &Symbol) -> Option<Arc<Operator>> {
    symbol.function().map(|_| Arc::new(Operator::new(symbol.name().to_owned()).set_symbol(symbol.name())))
}

fn unknown(name: &str) -> Error {
    error!(Name, "no op or function is called `{name}`")
}

pub(super) fn single(name: &str, result: Arg) -> Result<Expr> {
    match result {
        Arg::Expr(value) => Ok(value),
        _ => bail!(Type, "`{name}` gives several results; use `call_many`"),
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
        bail!(Name, "the op `{name}` has no body; give it one with `set_def`, `set_formula` or `set_symbol`");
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
        is_custom: !rule.is_built_in(),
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
