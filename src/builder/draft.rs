//! A graph under construction: each distinct node once, and what is known about its sizes.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::{DefaultHashBuilder, HashMap, HashSet, HashTable};

use super::Dim;
use super::apply::Op;
use super::deferred::Terms;
use crate::error::{Error, Exception, Result, Span, bail, error, shorten};
use crate::graph::{Form, Graph, Node, NodeId, OpId, OpInfo, OpPatternKind, Param, Requirement, Shape, Size, Variable};
use crate::tensor::{DType, MAX_RANK};

const MAX_PARAMS: usize = 1024;
const MAX_OPS: usize = 100_000;

/// Counts what ops expand into as well, so that expansions that branch cannot run for ever.
const MAX_EXPANDED_OPS: usize = 20 * MAX_OPS;

/// The op of the nodes that no call made: parameters, constants, sizes and variables.
const LEAF: OpId = OpId(0);

/// What must hold of two sizes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Condition {
    Equal(Size, Size),
    AtMost(Size, Size),
}

#[derive(Default)]
pub(crate) struct Draft {
    pub graph: Graph,
    pub(super) span: Option<Span>,
    /// The ops used so far, by name and by alias.
    pub(super) ops: HashMap<Arc<str>, Op>,
    /// The ops that the user applied, and those with everything that they expanded into.
    applied: usize,
    expanded: usize,
    /// Lengths of slices such as `x[:1]`, which are 1 unless the axis is too short.
    pub at_most_one: HashSet<Size>,
    /// The nodes that the text asks to have in row-major order, should they be results.
    pub row_major: Vec<NodeId>,
    pub(super) terms: Terms,
    nodes: HashTable<(u64, NodeId)>,
    hasher: DefaultHashBuilder,
    size_places: HashMap<String, usize>,
    abbreviated: HashMap<Size, Size>,
    required: HashSet<Condition>,
    /// Leads from a size to a simpler one that it is required to equal.
    simpler: HashMap<Size, Size>,
}

pub(super) fn invalid_size() -> Error {
    error!(Limit, "a size overflows 64 bits, or is too complex")
}

impl Draft {
    pub(super) fn new(name: &str) -> Self {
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
    pub(super) fn push(&mut self, node: Node) -> NodeId {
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
        nodes.push(node);
        nodes.len() - 1
    }

    pub(super) fn leaf(&mut self, form: Form, dtype: DType, shape: Shape) -> NodeId {
        self.push(Node { op: LEAF, kind: OpPatternKind::ElementWise, form, inputs: Default::default(), dtype, shape })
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

    pub(super) fn named_size(&self, name: &str) -> Option<Size> {
        self.size_places.get(name).map(|place| Size::named(*place))
    }

    /// Gives an unwieldy length a name, so that a chain of slices does not build ever larger sizes.
    pub fn abbreviate(&mut self, length: Size) -> Size {
        if !length.is_unwieldy() || length == Size::Invalid || self.graph.is_measured(&length) {
            return length;
        }
        let Graph { size_names, abbreviations, .. } = &mut self.graph;
        let name = self.abbreviated.entry(length).or_insert_with_key(|length| {
            abbreviations.push((size_names.len(), length.clone()));
            size_names.push(format!("({})", shorten(&length.show(size_names), 30, 10)));
            Size::named(size_names.len() - 1)
        });
        name.clone()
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

    /// The size that stands for all those that `size` must equal.
    pub fn representative(&self, size: &Size) -> Size {
        let mut size = size;
        while let Some(simpler) = self.simpler.get(size) {
            size = simpler;
        }
        size.clone()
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
        if equal {
            // Constants sort first, and then the sizes with the fewest operations.
            // No size may give way to one that is measured later than it is known.
            let [a, b] = [&left, &right].map(|size| (self.graph.latest_measured(size), size));
            self.simpler.insert(a.max(b).1.clone(), a.min(b).1.clone());
        }
        let shown = shown.iter().map(|&size| size.clone()).collect();
        let (span, exception) = (self.span, Exception::ValueError);
        self.graph.requirements.push(Requirement { left, right, equal, message, shown, span, exception });
        self.required.insert(condition);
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

    /// Requirements hold before anything runs, so even the nodes that came before one may rely on it.
    pub(super) fn finish(&self, outputs: Vec<NodeId>) -> Graph {
        let mut graph = Graph { outputs, ..self.graph.clone() };
        let requirements = std::mem::take(&mut graph.requirements).into_iter();
        (graph.late_requirements, graph.requirements) =
            requirements.partition(|requirement| requirement.sizes().any(|size| self.graph.is_measured(size)));
        if !self.simpler.is_empty() {
            let results = graph.host_calls.iter_mut().flat_map(|call| &mut call.results).map(|result| &mut result.1);
            for size in graph.nodes.iter_mut().map(|node| &mut node.shape).chain(results).flatten() {
                *size = self.representative(size);
            }
        }
        graph
    }
}
