//! A graph under construction: each distinct node once, and what is known about its sizes.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::{DefaultHashBuilder, HashMap, HashSet, HashTable};

use super::Dim;
use super::apply::Op;
use super::deferred::Terms;
use crate::base::error::{Exception, Result, Span, bail, shorten};
use crate::base::tensor::{DType, MAX_RANK};
use crate::ir::graph::{
    Control, Form, Graph, Node, NodeId, OpId, OpInfo, OpPatternKind, Param, Requirement, Shape, Size, Variable,
    invalid_size,
};
use crate::ir::procedure::Place;

const MAX_PARAMS: usize = 1024;
const MAX_OPS: usize = 100_000;

/// Counts what ops expand into as well, so that expansions that branch cannot run for ever.
const MAX_EXPANDED_OPS: usize = 20 * MAX_OPS;

/// What must hold of two sizes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Condition {
    Equal(Size, Size),
    AtMost(Size, Size),
}

#[derive(Default)]
pub(crate) struct Draft {
    pub graph: Graph,
    pub span: Option<Span>,
    /// As in the origin of the nodes that are being added.
    pub(super) call: Option<(OpId, u32)>,
    /// The ops used so far, by name and by alias.
    pub(super) ops: HashMap<Arc<str>, Op>,
    /// The ops that the user applied, and those with everything that they expanded into.
    applied: usize,
    expanded: usize,
    /// Lengths of slices such as `x[:1]`, which are 1 unless the axis is too short.
    pub at_most_one: HashSet<Size>,
    /// For each parameter, its sizes or its value in the call that the kernel is made for, if there is one.
    pub example: Option<Vec<Vec<i64>>>,
    /// The last value of each parameter that is assigned to.
    pub(super) updates: BTreeMap<usize, NodeId>,
    /// What a requirement raises, if not a `ValueError`.
    pub(super) exception: Option<Exception>,
    /// How many loops and branches are being built.
    pub(super) depth: usize,
    pub terms: Terms,
    /// Whether the text is a host's, whose floats raise where Python's do.
    pub is_python: bool,
    /// In a run of a procedure: what each parameter stands for, and the value of each variable that has one here.
    pub inputs: Vec<Place>,
    pub outer: HashMap<usize, super::Value>,
    pub(super) nodes: HashTable<(u64, NodeId)>,
    hasher: DefaultHashBuilder,
    size_places: HashMap<String, usize>,
    abbreviated: HashMap<Size, usize>,
    pub(super) required: HashSet<Condition>,
    /// Leads from a size to a simpler one that it is required to equal.
    pub(super) simpler: HashMap<Size, Size>,
}

/// The size that stands for all those that `size` must equal.
fn simplest(simpler: &HashMap<Size, Size>, size: &Size) -> Size {
    let mut size = size;
    while let Some(next) = simpler.get(size) {
        size = next;
    }
    size.clone()
}

/// Requirements hold before anything around them runs, so even the nodes from `first` on that came before one may rely on it.
pub(super) fn unify(graph: &mut Graph, first: NodeId, simpler: &HashMap<Size, Size>) {
    if simpler.is_empty() {
        return;
    }
    for node in &mut graph.nodes[first..] {
        let results = if let Form::Host(call) = node.form { &mut graph.host_calls[call].results[..] } else { &mut [] };
        for size in results.iter_mut().flat_map(|result| &mut result.1).chain(&mut node.shape) {
            *size = simplest(simpler, size);
        }
    }
}

impl Draft {
    pub fn new(name: &str) -> Self {
        let leaf = OpInfo::without_body("value");
        let graph = Graph { name: name.into(), nodes: Vec::with_capacity(32), ops: vec![leaf], ..Graph::default() };
        Draft { graph, nodes: HashTable::with_capacity(32), ops: HashMap::with_capacity(14), ..Draft::default() }
    }

    pub(super) fn count(&mut self, applied: usize, expanded: usize) -> Result<()> {
        self.applied += applied;
        self.expanded += expanded;
        if self.applied > MAX_OPS || self.expanded.max(self.graph.nodes.len()) > MAX_EXPANDED_OPS {
            bail!(Limit, "a kernel may have at most 100,000 ops");
        }
        Ok(())
    }

    /// Adds `node`, unless an equal one is there. Only a `Map` takes its meaning from its op.
    pub(super) fn push(&mut self, mut node: Node) -> NodeId {
        fn key(node: &Node) -> impl std::hash::Hash + PartialEq {
            let op = (node.form == Form::Map).then_some(node.op);
            let shape = (node.form != Form::Map).then_some(&node.shape);
            (op, node.kind, &node.form, &node.inputs, node.dtype, shape)
        }
        let hash = self.hasher.hash_one(key(&node));
        let nodes = &mut self.graph.nodes;
        if let Some((_, id)) = self.nodes.find(hash, |entry| entry.0 == hash && key(&nodes[entry.1]) == key(&node)) {
            return *id;
        }
        self.nodes.insert_unique(hash, (hash, nodes.len()), |entry| entry.0);
        // A node that is made again from other inputs, as a selection may be, stays one of its own call.
        if node.origin.call.is_none() && !matches!(node.form, Form::Param(_)) {
            (node.origin.call, node.origin.span) = (self.call, self.span);
        }
        node.origin.name = None;
        nodes.push(node);
        nodes.len() - 1
    }

    /// Counts the nodes from here on as those of one use of `op`.
    pub(super) fn begin_call(&mut self, op: OpId) {
        self.call = Some((op, self.applied as u32));
    }

    pub(super) fn leaf(&mut self, form: Form, dtype: DType, shape: Shape) -> NodeId {
        self.push(Node::new(OpId::LEAF, OpPatternKind::ElementWise, form, &[], dtype, shape))
    }

    pub(super) fn declare(&mut self, name: &str, dtype: DType, dims: &[Dim]) -> Result<NodeId> {
        if self.graph.params.len() == MAX_PARAMS {
            bail!(Limit, "a kernel may have at most {MAX_PARAMS} parameters");
        }
        if dims.len() > MAX_RANK {
            bail!(Limit, "`{name}` has rank {}, and the limit is rank {MAX_RANK}", dims.len());
        }
        let param = |name: &str| self.graph.params.iter().find(|param| param.name == name);
        if param(name).is_some() {
            bail!(Name, "two parameters are named `{name}`");
        }
        // A tensor may share a size's name, as in `x: f32[b, n], b: f32[n]`, and then hides it.
        let is_scalar = |name: &str| param(name).is_some_and(|param| param.shape.is_empty());
        let is_size = dims.is_empty() && self.size_places.contains_key(name);
        for dim in dims {
            match dim {
                Dim::Fixed(size) if i64::try_from(*size).is_err() => return Err(invalid_size()),
                Dim::Named(size) if !self.size_places.contains_key(size) && is_scalar(size) => {
                    bail!(Name, "`{size}` names both a parameter and a size; a parameter cannot set a size")
                }
                _ => {}
            }
        }
        if is_size {
            bail!(Name, "`{name}` names both a parameter and a size; a parameter cannot set a size");
        }
        let shape: Shape = dims.iter().map(|dim| self.declare_size(dim)).collect();
        self.graph.params.push(Param { name: name.into(), dtype, shape: shape.clone() });
        Ok(self.leaf(Form::Param(self.graph.params.len() - 1), dtype, shape))
    }

    fn declare_size(&mut self, dim: &Dim) -> Size {
        match dim {
            Dim::Fixed(size) => Size::Const(*size as i64),
            Dim::Named(name) => Size::named(*self.size_places.entry_ref(name).or_insert_with(|| {
                self.graph.size_names.push(name.clone());
                self.graph.size_names.len() - 1
            })),
        }
    }

    pub(super) fn name_size(&mut self, name: String) -> usize {
        self.graph.size_names.push(name);
        self.graph.size_names.len() - 1
    }

    /// The named size that an `i64` node of rank 0 holds when it has been computed.
    pub(super) fn measure(&mut self, id: NodeId, name: String) -> usize {
        self.graph.measured.iter().find(|measured| measured.1 == id).map(|measured| measured.0).unwrap_or_else(|| {
            let place = self.name_size(name);
            self.graph.measured.push((place, id));
            place
        })
    }

    /// It is never taken for an earlier node, since it may give other values.
    pub(super) fn control(&mut self, control: Control, inputs: &[NodeId]) -> NodeId {
        let (op, kind, form) = (OpId::LEAF, OpPatternKind::NonFusible, Form::Control(control));
        self.graph.nodes.push(Node::new(op, kind, form, inputs, DType::Bool, Shape::new()));
        self.graph.nodes.len() - 1
    }

    pub(super) fn finish(&self, outputs: Vec<NodeId>) -> Graph {
        let mut graph = Graph { outputs, ..self.graph.clone() };
        unify(&mut graph, 0, &self.simpler);
        graph
    }

    pub(super) fn named_size(&self, name: &str) -> Option<Size> {
        self.size_places.get(name).map(|place| Size::named(*place))
    }

    /// Gives an unwieldy length a name, so that a chain of slices does not build ever larger sizes.
    pub fn abbreviate(&mut self, length: Size) -> Size {
        self.abbreviate_as(length, Size::named)
    }

    /// The same for a size that may be negative.
    pub fn abbreviate_signed(&mut self, size: Size) -> Size {
        let named = if size.is_unwieldy() && size.is_never_negative() { Size::named } else { Size::signed };
        self.abbreviate_as(size, named)
    }

    fn abbreviate_as(&mut self, size: Size, named: fn(usize) -> Size) -> Size {
        if !size.is_unwieldy() || size == Size::Invalid || self.graph.is_measured(&size) {
            return size;
        }
        if let Some(&place) = self.abbreviated.get(&size) {
            return named(place);
        }
        let place = self.name_size(format!("({})", shorten(&size.show(&self.graph.size_names), 30, 10)));
        self.graph.abbreviations.push((place, size.clone()));
        self.abbreviated.insert(size, place);
        named(place)
    }

    pub(super) fn variable(&mut self, variable: Arc<Variable>) -> usize {
        let variables = &mut self.graph.variables;
        variables.iter().position(|known| Arc::ptr_eq(known, &variable)).unwrap_or_else(|| {
            variables.push(variable);
            variables.len() - 1
        })
    }

    pub(super) fn warn(&mut self, message: String) {
        let warning = (message, self.span);
        if self.graph.warnings.last() != Some(&warning) {
            self.graph.warnings.push(warning);
        }
    }

    pub fn representative(&self, size: &Size) -> Size {
        simplest(&self.simpler, size)
    }

    pub(super) fn shape(&self, id: NodeId) -> Shape {
        self.graph.nodes[id].shape.iter().map(|size| self.representative(size)).collect()
    }

    /// Settles `condition` now if it can, and else leaves it to each call. The message has a `{}` for each of `shown`.
    pub fn require(
        &mut self,
        condition: Condition,
        shown: &[&Size],
        message: impl FnOnce(&Graph) -> String,
    ) -> Result<()> {
        let (Condition::Equal(left, right) | Condition::AtMost(left, right)) = &condition;
        let equal = matches!(condition, Condition::Equal(..));
        let (left, right) = (self.representative(left), self.representative(right));
        if left == Size::Invalid || right == Size::Invalid {
            return Err(invalid_size());
        }
        if left == right || self.required.contains(&condition) || (!equal && (&right - &left).is_never_negative()) {
            return Ok(());
        }
        let exceeds = |a: &Size, b: &Size| (&(a - b) - &Size::ONE).is_never_negative();
        let mut message = message(&self.graph);
        if exceeds(&left, &right) || (equal && exceeds(&right, &left)) {
            for size in shown {
                message = message.replacen("{}", &self.representative(size).show(&self.graph.size_names), 1);
            }
            bail!(Type as ValueError, "{message}");
        }
        // The size that has a value sooner stands for both. Then constants sort first, and those with few operations.
        let (a, b) = ((self.graph.latest_measured(&left), &left), (self.graph.latest_measured(&right), &right));
        if equal {
            self.simpler.insert(a.max(b).1.clone(), a.min(b).1.clone());
        }
        let shown = shown.iter().map(|&size| size.clone()).collect();
        let (span, exception) = (self.span, self.exception.unwrap_or(Exception::ValueError));
        let requirement = Requirement { left, right, equal, message, shown, span, exception };
        if self.depth > 0 || requirement.sizes().any(|size| self.graph.is_measured(size)) {
            self.control(Control::Check(self.graph.late_requirements.len()), &[]);
            self.graph.late_requirements.push(requirement);
        } else {
            self.graph.requirements.push(requirement);
        }
        self.required.insert(condition);
        Ok(())
    }

    /// Requires `left <= right` of each call, whichever loops it runs.
    pub(super) fn require_always(&mut self, left: Size, right: Size, message: &str) {
        let (message, shown, span, exception) = (message.into(), Vec::new(), self.span, Exception::ValueError);
        self.required.insert(Condition::AtMost(left.clone(), right.clone()));
        self.graph.requirements.push(Requirement { left, right, equal: false, message, shown, span, exception });
    }

    pub(super) fn require_divisor(&mut self, divisor: &Size) -> Result<()> {
        let message = |graph: &Graph| format!("division by zero: `{}` is 0", divisor.show(&graph.size_names));
        let outer = self.exception.replace(Exception::ZeroDivisionError);
        let outcome = self.require(Condition::AtMost(Size::ONE, divisor.magnitude()), &[], message);
        self.exception = outer;
        outcome.map_err(|error| error.raising(Exception::ZeroDivisionError))
    }

    pub(super) fn require_fit(&mut self, size: &Size, dtype: DType) -> Result<()> {
        let (least, greatest) = dtype.integer_range();
        let message = |_: &_| format!("{{}} does not fit {dtype}, which holds {least} to {greatest}");
        if dtype != DType::I64 {
            self.require(Condition::AtMost(Size::Const(least as i64), size.clone()), &[size], message)?;
        }
        if dtype.size() < 8 {
            self.require(Condition::AtMost(size.clone(), Size::Const(greatest as i64)), &[size], message)?;
        }
        Ok(())
    }

    /// Requires two sizes to be equal, and gives the one that stands for both.
    pub fn agree(&mut self, a: &Size, b: &Size, problem: impl FnOnce(&Graph) -> String) -> Result<Size> {
        if a != b {
            let message = |graph: &Graph| problem(graph) + ": the sizes {} and {} differ";
            self.require(Condition::Equal(a.clone(), b.clone()), &[a, b], message)?;
        }
        Ok(self.representative(a))
    }
}
