//! Rust calls to a graph. The text language is built on the same calls.

mod apply;
mod arg;
mod assign;
mod call;
mod callee;
mod complex;
mod control;
mod deferred;
mod draft;
mod expr;
mod function;
mod masks;
mod number;
mod outer;
mod overloads;
mod packed;
mod promote;
mod rule;
mod sizes;
#[cfg(test)]
mod tests;
mod weak;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use arg::{Arg, Dim};
pub(crate) use call::Call;
pub(crate) use deferred::{Term, TermId};
pub(crate) use draft::{Condition, Draft};
pub use expr::Expr;
pub(crate) use expr::Value;
pub(crate) use number::{NEGATIVE_POWER, is_comparison, refusal, unfit};
pub use packed::Var;
pub(crate) use promote::{common_dtype, common_float, promote};
pub(crate) use rule::{Elementwise, Results, Rule, RuleOfMany, RuleOfOne, Signature};

use crate::base::error::{Exception, Result, Span, bail, error};
use crate::base::tensor::{DType, Scalar};
use crate::cinn::registry::{KernelRegistry, OpRegistry, RuntimeSymbols};
use crate::ir::graph::{Form, Graph, IndexMap, Node, NodeId, OpId, OpPatternKind, Origin, Shape, Size};

/// Where a kernel's names are looked up.
#[derive(Clone)]
pub(crate) struct Registries {
    pub ops: Arc<OpRegistry>,
    pub symbols: Arc<RuntimeSymbols>,
    pub kernels: Arc<KernelRegistry>,
}

/// Builds a kernel from Rust. Clones share one kernel.
///
/// No step returns a `Result`: a mistake gives an [`Expr`] that carries the error, which compiling then reports.
///
/// ```
/// use cinn_jit::{Builder, DType};
///
/// let builder = Builder::new("discounted");
/// let price = builder.tensor("price", DType::F32, ["n"]);
/// let rate = builder.scalar("rate", DType::F32);
/// let total = price.gt(100).select(&price * (1.0 - rate), &price).sum(0);
/// assert_eq!(total.dtype()?, DType::F32);
/// # Ok::<(), cinn_jit::Error>(())
/// ```
#[derive(Clone)]
pub struct Builder(Arc<Shared>);

struct Shared {
    registries: Registries,
    /// Never held while a rule runs, since a user's expansion calls back in.
    draft: Mutex<Draft>,
}

impl Builder {
    /// Adds a parameter that is passed by value.
    pub fn scalar(&self, name: &str, dtype: DType) -> Expr {
        self.declare(name, dtype, &[]).into()
    }

    /// Adds a tensor parameter. Its sizes are fixed, or named and bound at each call: `[8, 3]`, `["rows", "3"]`.
    /// One may be a formula of the others, such as `"(rows + 7) // 8"`, to which each call is then held.
    pub fn tensor(&self, name: &str, dtype: DType, shape: impl IntoIterator<Item = impl Into<Dim>>) -> Expr {
        self.declare(name, dtype, &Vec::from_iter(shape.into_iter().map(Into::into))).into()
    }

    /// A constant that keeps its dtype. A bare Rust number beside an [`Expr`] is weak instead, like Python's.
    pub fn constant(&self, value: impl Into<Scalar>) -> Expr {
        let value = value.into();
        self.leaf(Form::Const(value), value.dtype())
    }

    /// A size that some parameter names, as a weak integer.
    pub fn size(&self, name: &str) -> Expr {
        self.named_size(name).ok_or_else(|| error!(Name, "no parameter has a size named `{name}`")).into()
    }

    /// A variable of the symbol registry, which is read once in each call.
    pub fn symbol(&self, name: &str) -> Expr {
        self.variable(name).ok_or_else(|| error!(Name, "no variable is registered as `{name}`")).into()
    }

    /// Calls an op or a registered function by name, with NumPy's arguments. A function hides a built-in op.
    pub fn call(&self, name: &str, args: &[Arg], keywords: &[(&str, Arg)]) -> Expr {
        self.apply(name, args, keywords).and_then(|result| apply::single(name, result)).into()
    }

    /// Like [`Builder::call`], for an op such as `split` that gives several results.
    pub fn call_many(&self, name: &str, args: &[Arg], keywords: &[(&str, Arg)]) -> Result<Vec<Expr>> {
        let results = self.apply(name, args, keywords)?;
        Ok(results.items().iter().filter_map(Arg::as_expr).cloned().collect())
    }
}

impl Builder {
    pub(crate) fn with_registries(name: &str, registries: &Registries) -> Builder {
        Builder(Arc::new(Shared { registries: registries.clone(), draft: Mutex::new(Draft::new(name)) }))
    }

    pub(crate) fn registries(&self) -> &Registries {
        &self.0.registries
    }

    pub(crate) fn draft(&self) -> MutexGuard<'_, Draft> {
        self.0.draft.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds a parameter; an empty shape makes it a scalar.
    pub(crate) fn declare(&self, name: &str, dtype: DType, shape: &[Dim]) -> Result<Expr> {
        let id = self.draft().declare(name, dtype, shape)?;
        Ok(self.wrap(Value::Node { id, dtype, rank: shape.len(), weak: false }))
    }

    pub(crate) fn named_size(&self, name: &str) -> Option<Expr> {
        let size = self.draft().named_size(name)?;
        Some(self.wrap(Value::Size(size)))
    }

    pub(crate) fn int(&self, value: i128) -> Expr {
        self.wrap(Value::Int(value))
    }

    pub(crate) fn float(&self, value: f64) -> Expr {
        self.wrap(Value::Float(value))
    }

    pub(crate) fn boolean(&self, value: bool) -> Expr {
        self.wrap(Value::Bool(value))
    }

    /// A literal of this value.
    pub(crate) fn number(&self, value: Scalar) -> Expr {
        if value.dtype().is_complex() {
            return self.constant(value).weakened(true);
        }
        self.wrap(number::Number::from(value).into())
    }

    /// A size as a weak integer.
    pub(crate) fn integer(&self, size: Size) -> Expr {
        self.wrap(Value::from(size))
    }

    /// Sets the place in the text for the requirements and warnings that follow.
    pub(crate) fn set_span(&self, span: Option<Span>) {
        self.draft().span = span;
    }

    /// Lets `change` say more about where `x` comes from, if that is a node.
    pub(crate) fn with_origin(&self, x: &Expr, change: impl FnOnce(&mut Origin)) {
        if let Value::Node { id, .. } = x.value
            && let Some(node) = self.draft().graph.nodes.get_mut(id)
        {
            change(&mut node.origin);
        }
    }

    /// Makes what `require` requires raise `exception`, whether it fails now or at the call.
    pub(crate) fn raising(&self, exception: Exception, require: impl FnOnce() -> Result<()>) -> Result<()> {
        let outer = self.draft().exception.replace(exception);
        let outcome = require().map_err(|error| error.raising(exception));
        self.draft().exception = outer;
        outcome
    }

    /// `x`, which is to be in row-major order wherever the order of a result is the compiler's to choose.
    pub(crate) fn row_major(&self, x: Expr) -> Expr {
        if let Value::Node { id, .. } = x.value {
            self.draft().graph.row_major.push(id);
        }
        x
    }

    /// The same for a copy of `x`. That needs a node of its own, or what else is computed from `x` would take its order.
    pub(crate) fn row_major_copy(&self, x: Expr) -> Expr {
        let is_python = self.draft().is_python;
        let (&Value::Node { id, rank: 2.., .. }, true) = (&x.value, is_python) else { return self.row_major(x) };
        let Node { dtype, shape, .. } = self.draft().graph.nodes[id].clone();
        let (op, kind, form) = (OpId::LEAF, OpPatternKind::Injective, Form::View(IndexMap::identity(&shape)));
        let copy = self.draft().push(Node::new(op, kind, form, &[id], dtype, shape));
        self.row_major(self.node(copy))
    }

    /// Says that `x`, as a result, is to have the order in memory that `model` would.
    pub(crate) fn order_like(&self, x: &Expr, model: &Expr) {
        if let (&Value::Node { id, rank, .. }, &Value::Node { id: earlier, .. }) = (&x.value, &model.value)
            && (earlier < id && rank > 1 && rank == model.rank())
        {
            self.draft().graph.ordered_like.push((id, earlier));
        }
    }

    pub(crate) fn warn(&self, message: impl Into<String>) {
        self.draft().warn(message.into());
    }

    pub(crate) fn variable(&self, name: &str) -> Option<Expr> {
        let variable =
            self.registries().symbols.lookup(name).filter(|_| !apply::Scope::is_built_in())?.variable()?.clone();
        let dtype = variable.dtype;
        let index = self.draft().variable(variable);
        Some(self.leaf(Form::Variable(index), dtype))
    }

    /// `x[key]`.
    pub(crate) fn index(&self, x: &Expr, key: &Arg) -> Result<Expr> {
        self.call_op("getitem", &[x.into(), key.clone()])
    }

    /// `x.name`, for the attributes of an array that are not methods.
    pub(crate) fn attribute(&self, x: &Expr, name: &str) -> Result<Arg> {
        self.admit(x)?;
        Ok(match name {
            "T" => self.op("transpose", [x])?.into(),
            "mT" => self.op("matrix_transpose", [x])?.into(),
            "real" | "imag" => self.op(name, [x])?.into(),
            "shape" => x.shape()?.into(),
            "dtype" => x.dtype()?.into(),
            "ndim" => self.int(x.rank() as i128).into(),
            "size" => self.integer(Size::product(&x.sizes())).checked()?.into(),
            _ => {
                bail!(Name, "a tensor has no attribute `{name}`; it has T, mT, real, imag, shape, dtype, ndim and size")
            }
        })
    }

    /// Holds a result to its annotation.
    pub(crate) fn check_result(&self, x: &Expr, dtype: DType, shape: &[Expr]) -> Result<()> {
        let size =
            |size: &Expr| size.as_size().ok_or_else(|| error!(Type, "a size must be an integer or a named size"));
        let wanted = shape.iter().map(size).collect::<Result<Shape>>()?;
        let x = self.strong(x)?;
        let found = x.sizes();
        let describe = |graph: &Graph| {
            let (found, wanted) = (graph.show_type(x.element(), &found), graph.show_type(dtype, &wanted));
            format!("the result is {found}, but is annotated as {wanted}")
        };
        let mut draft = self.draft();
        if x.element() != dtype || found.len() != wanted.len() {
            bail!(Type, "{}", describe(&draft.graph));
        }
        found.iter().zip(&wanted).try_for_each(|(found, wanted)| draft.agree(found, wanted, describe).map(drop))
    }

    /// The graph of these outputs, and of the updates. The builder stays usable.
    pub(crate) fn finish(&self, outputs: &[Expr]) -> Result<Graph> {
        if outputs.is_empty() && self.draft().updates.is_empty() {
            bail!(Type, "a kernel needs at least one result");
        }
        self.finish_any(outputs)
    }

    /// The same, even if it does nothing.
    pub(crate) fn finish_any(&self, outputs: &[Expr]) -> Result<Graph> {
        let outputs = outputs.iter().map(|output| self.node_of(&self.strong(output)?)).collect::<Result<Vec<_>>>()?;
        let draft = self.draft();
        let graph = draft.finish(draft.updates.values().copied().chain(outputs).collect());
        Ok(Graph { updated: draft.updates.keys().copied().collect(), ..graph })
    }

    /// Passes on the error that `x` carries, and refuses a value of another builder.
    pub(crate) fn admit(&self, x: &Expr) -> Result<()> {
        match (&x.value, &x.builder) {
            (Value::Error(error), _) => Err(error.clone()),
            (_, Some(other)) if !Arc::ptr_eq(&self.0, &other.0) => {
                bail!(Argument, "a value of one `Builder` cannot be used in another")
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn node_of(&self, x: &Expr) -> Result<NodeId> {
        self.admit(x)?;
        match x.value {
            Value::Node { id, .. } => Ok(id),
            _ => self.node_of(&self.strong(x)?),
        }
    }

    pub(crate) fn wrap(&self, value: Value) -> Expr {
        Expr { builder: Some(self.clone()), value }
    }

    fn node(&self, id: NodeId) -> Expr {
        let (dtype, rank) = {
            let node = &self.draft().graph.nodes[id];
            (node.dtype, node.shape.len())
        };
        self.wrap(Value::Node { id, dtype, rank, weak: false })
    }

    fn leaf(&self, form: Form, dtype: DType) -> Expr {
        let id = self.draft().leaf(form, dtype, Shape::new());
        self.wrap(Value::Node { id, dtype, rank: 0, weak: false })
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let graph = self.draft().graph.to_string();
        f.write_str(&graph)
    }
}
