//! Nodes, and the graph that orders them.

use std::any::Any;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Control, Dot, Function, HostCall, IndexMap, OpId, OpInfo, OpPatternKind, Origin, Size, Variable};
use crate::base::error::{Error, ErrorKind, Exception, Result, Span};
use crate::base::source::Source;
use crate::base::tensor::{DType, Scalar};

/// A place in [`Graph::nodes`]. A node comes after its inputs.
pub(crate) type NodeId = usize;

pub(crate) type Shape = SmallVec<[Size; 3]>;

/// A set of axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Axes(u16);

impl Axes {
    pub fn contains(self, axis: usize) -> bool {
        self.0 >> axis & 1 != 0
    }

    pub fn with(self, axis: usize) -> Self {
        Axes(self.0 | 1 << axis)
    }

    pub fn union(self, other: Axes) -> Self {
        Axes(self.0 | other.0)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// In rising order.
    pub fn iter(self) -> AxisIter {
        AxisIter(self.0)
    }
}

#[derive(Clone)]
pub(crate) struct AxisIter(u16);

impl Iterator for AxisIter {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        let axis = (self.0 != 0).then(|| self.0.trailing_zeros())?;
        self.0 &= self.0 - 1;
        Some(axis as usize)
    }
}

impl DoubleEndedIterator for AxisIter {
    fn next_back(&mut self) -> Option<usize> {
        let axis = self.0.checked_ilog2()?;
        self.0 ^= 1 << axis;
        Some(axis as usize)
    }
}

impl FromIterator<usize> for Axes {
    fn from_iter<I: IntoIterator<Item = usize>>(axes: I) -> Self {
        axes.into_iter().fold(Axes::default(), Axes::with)
    }
}

/// The ways to reduce. Every other reduction is written with these: `all` is the `Min` of `bool`s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Monoid {
    /// Integers, `f32` and `f64`, as is `Product`.
    Sum,
    Product,
    /// Any dtype, and a NaN wins, as for `Min`.
    Max,
    Min,
    /// From `bool`s to the least row-major place, as an `i64`, at which one is true. The reduced axes are neighbours.
    First,
}

impl Monoid {
    /// The op that combines two terms.
    pub fn op(self) -> &'static str {
        match self {
            Monoid::Sum => "add",
            Monoid::Product => "multiply",
            Monoid::Max => "maximum",
            Monoid::Min | Monoid::First => "minimum",
        }
    }

    /// The term that changes no bit of a total. For a sum of floats that is -0, since -0 + 0 is 0.
    pub fn neutral(self, dtype: DType) -> Scalar {
        if self == Monoid::Sum { Scalar::from_f64(dtype, -0.0) } else { self.identity(dtype) }
    }

    pub fn identity(self, dtype: DType) -> Scalar {
        match self {
            Monoid::Sum => Scalar::from_f64(dtype, 0.0),
            Monoid::Product => Scalar::from_f64(dtype, 1.0),
            Monoid::Max if dtype == DType::Bool => false.into(),
            Monoid::Max => Scalar::from_f64(dtype, f64::NEG_INFINITY),
            Monoid::Min | Monoid::First => Scalar::from_f64(dtype, f64::INFINITY),
        }
    }
}

/// Evaluates `$body` with `$combine` naming the monoid's function on two elements.
macro_rules! with_monoid {
    ($monoid:expr, $combine:ident => $body:expr) => {
        $crate::ir::graph::with_monoid!(@cases $monoid, $combine, $body, Sum plus, Product times, Max larger, Min smaller, First smaller)
    };
    (@cases $monoid:expr, $combine:ident, $body:expr, $($variant:ident $method:ident),+) => {
        match $monoid {
            $($crate::ir::graph::Monoid::$variant => {
                let $combine = $crate::base::tensor::Combine::$method;
                $body
            })+
        }
    };
}

pub(crate) use with_monoid;

/// How a node's elements come from its inputs'. This, never an op's name, is what the later stages match on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    /// A place in [`Graph::params`].
    Param(usize),
    /// Rank 0.
    Const(Scalar),
    /// A size as an `i64` of rank 0.
    Size(Size),
    /// A place in [`Graph::variables`]; rank 0.
    Variable(usize),
    /// 0, 1, 2, ... as `i64`; rank 1.
    Iota,
    /// The op's lane code. Inputs broadcast: their last axes line up, and a size that is the constant 1 stretches.
    Map,
    /// A place in [`Graph::functions`], called for each element. Inputs broadcast, and have its dtypes.
    Call(usize),
    /// The input at other indices, all of them in range unless this node is empty.
    View(IndexMap),
    /// The input's elements in row-major order, where no index map gives them: some axes merge.
    Reshape,
    /// The inputs, one after another along this axis.
    Concat(usize),
    /// `take_along_axis(source, indices)`. Both inputs have this node's rank, and broadcast to its shape, apart from
    /// the source along `axis`, which is not empty unless this node is. The indices are `i64`. With `clip` they are
    /// clamped; without, negative ones count from the end, and one out of range fails the call.
    Gather {
        axis: usize,
        clip: bool,
    },
    /// Keeps the input's dtype, but for [`Monoid::First`]. The reduced axes are either all dropped or all kept with size 1.
    Reduce {
        monoid: Monoid,
        axes: Axes,
    },
    /// The running totals along an axis, in order, in any dtype.
    Scan {
        monoid: Monoid,
        axis: usize,
    },
    /// The first input, with the third written along `axis` at the `i64` indices of the second, in row-major order. With a
    /// monoid, each is combined with what is there. The last two have one shape, which is the first's but along `axis`.
    /// A negative index counts from the end, and one out of range fails the call. Along the last axis, `i32`s will do.
    Scatter {
        monoid: Option<Monoid>,
        axis: usize,
        /// A narrower dtype that each combination is cast to, and then back. For complex numbers it is that of a part.
        through: Option<DType>,
    },
    /// The slices of the first input along this axis at which the second, a vector of `bool`s, is true.
    Compress(usize),
    /// Sums of products of two inputs of this node's dtype, which has 32 or 64 bits. Indices are in range, as for a view.
    Dot(Box<Dot>),
    /// A complex value from its two parts, which broadcast. It and `Part` are gone after [`Graph::split_complex`].
    Complex,
    /// The real part of a complex value for 0, and the imaginary one for 1.
    Part(usize),
    /// A place in [`Graph::host_calls`]. Only `HostResult` nodes read it, and its own dtype and shape mean nothing.
    Host(usize),
    /// One result of its input, a `Host` or a `Control` node.
    HostResult(usize),
    Control(Control),
}

impl Form {
    /// Whether the values that it is given can make a call fail.
    pub fn may_fail(&self) -> bool {
        matches!(self, Form::Gather { clip: false, .. } | Form::Scatter { .. } | Form::Host(_) | Form::Control(_))
    }

    /// Those through which it reads its inputs.
    pub fn maps(&self) -> &[IndexMap] {
        match self {
            Form::View(map) => std::slice::from_ref(map),
            Form::Dot(dot) => &dot.maps,
            _ => &[],
        }
    }

    /// Whether it carries state from one element to the next.
    pub fn is_sweep(&self) -> bool {
        matches!(self, Form::Scan { .. } | Form::Scatter { .. } | Form::Compress(_))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Node {
    pub op: OpId,
    /// From the op registry. It may be more cautious than `form` needs.
    pub kind: OpPatternKind,
    pub form: Form,
    pub inputs: SmallVec<[NodeId; 3]>,
    pub dtype: DType,
    pub shape: Shape,
    pub origin: Origin,
}

impl Node {
    /// One that has no origin yet.
    pub fn new(op: OpId, kind: OpPatternKind, form: Form, inputs: &[NodeId], dtype: DType, shape: Shape) -> Self {
        Node { op, kind, form, inputs: inputs.into(), dtype, shape, origin: Origin::default() }
    }

    /// Every size that it depends on.
    pub fn sizes(&self) -> impl Iterator<Item = &Size> {
        let size = if let Form::Size(size) = &self.form { Some(size) } else { None };
        self.shape.iter().chain(self.form.maps().iter().flat_map(IndexMap::sizes)).chain(size)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Param {
    pub name: String,
    pub dtype: DType,
    /// Each size is a constant or one named size. Empty for a scalar.
    pub shape: Shape,
}

/// A condition on sizes that could not be settled at compile time, and so is checked before each call writes anything.
#[derive(Clone, Debug)]
pub(crate) struct Requirement {
    /// The call needs `left == right` if `equal`, else `left <= right`.
    pub left: Size,
    pub right: Size,
    pub equal: bool,
    /// The error, with a `{}` for the value of each of `shown`.
    pub message: String,
    pub shown: Vec<Size>,
    pub span: Option<Span>,
    pub exception: Exception,
}

impl Requirement {
    pub fn sizes(&self) -> impl Iterator<Item = &Size> {
        [&self.left, &self.right].into_iter().chain(&self.shown)
    }

    #[inline]
    pub fn check(&self, sizes: &[i64]) -> Result<()> {
        let (left, right) = (self.left.eval(sizes)?, self.right.eval(sizes)?);
        if left > right || (self.equal && left != right) { self.fail(sizes) } else { Ok(()) }
    }

    #[cold]
    fn fail(&self, sizes: &[i64]) -> Result<()> {
        Err(self.error(&self.values(sizes)?))
    }

    /// Those of its [sizes](Requirement::sizes).
    pub fn values(&self, sizes: &[i64]) -> Result<Vec<i64>> {
        self.sizes().map(|size| size.eval(sizes)).collect()
    }

    fn error(&self, values: &[i64]) -> Error {
        let message =
            values[2..].iter().fold(self.message.clone(), |text, value| text.replacen("{}", &value.to_string(), 1));
        Error::new(ErrorKind::Argument, message).raising(self.exception).at(self.span)
    }

    /// A run cannot be specialised on a size of 1, as a kernel can, and NumPy may have broadcast that.
    pub fn error_in_run(&self, values: &[i64]) -> Error {
        let error = self.error(values);
        if !values[..2].contains(&1) || !self.message.contains("cannot broadcast") {
            return error;
        }
        let advice = "a size of 1 that is found only as the function runs does not broadcast";
        Error::new(ErrorKind::Argument, format!("{}; {advice}", error.message())).raising(self.exception).at(self.span)
    }
}

#[derive(Clone, Default)]
pub(crate) struct Graph {
    pub name: String,
    /// The texts that spans point into.
    pub source: Option<Arc<[Source]>>,
    pub params: Vec<Param>,
    /// The names of [`Size::named`]. Each is the size of an axis of some parameter, the value of one, an
    /// abbreviation or a measured size.
    pub size_names: Vec<String>,
    /// Places in `size_names`, each with the scalar parameter that gives its value.
    pub size_params: Vec<(usize, usize)>,
    /// Places in `size_names` that stand for an unwieldy length, which may use those before it.
    pub abbreviations: Vec<(usize, Size)>,
    pub nodes: Vec<Node>,
    pub outputs: Vec<NodeId>,
    /// The parameters that it assigns to. The first outputs are what they hold at the end.
    pub updated: Vec<usize>,
    /// In a graph as it was written, the nodes that the text asks to have in row-major order, should they be results.
    pub row_major: Vec<NodeId>,
    /// Likewise those that are to have the order of an earlier node, as `zeros_like` has.
    pub ordered_like: Vec<(NodeId, NodeId)>,
    /// In the order in which they arose, so that each may rely on those before it.
    pub requirements: Vec<Requirement>,
    /// Places in `size_names`, in rising order, whose value is that of a node: an `i64` of rank 0.
    pub measured: Vec<(usize, NodeId)>,
    /// The requirements on those, and the ones inside loops and branches.
    pub late_requirements: Vec<Requirement>,
    pub ops: Vec<OpInfo>,
    pub functions: Vec<Function>,
    pub variables: Vec<Arc<Variable>>,
    pub host_calls: Vec<HostCall>,
    /// The nodes that a sweep has taken with it, each with the place of that among the host calls. Their inputs mean nothing.
    pub absorbed: Vec<(usize, Node)>,
    /// In a run whose first output is written to an array: that array, as if it were a parameter.
    pub target: Origin,
    /// The signatures of the ops that are procedures.
    pub callees: Vec<Arc<Graph>>,
    /// The procedure that it is the signature of. In a straight graph, it is one that computes the same, for a call whose
    /// arguments overlap. Its type is that of a later module.
    pub body: Option<Arc<dyn Any + Send + Sync>>,
    pub warnings: Vec<(String, Option<Span>)>,
}

impl Graph {
    pub fn op(&self, node: &Node) -> &OpInfo {
        &self.ops[node.op.0 as usize]
    }

    /// The parameter that sets a named size, and its axis unless it is a scalar.
    pub fn origin_of(&self, named: usize) -> Option<(usize, usize)> {
        let axis = |(at, param): (usize, &Param)| {
            Some((at, param.shape.iter().position(|size| size.as_named() == Some(named))?))
        };
        let value = self.size_params.iter().find(|known| known.0 == named).map(|known| (known.1, 0));
        value.or_else(|| self.params.iter().enumerate().find_map(axis))
    }

    /// Checks the requirements against the values of the named sizes.
    pub fn check_requirements(&self, sizes: &[i64]) -> Result<()> {
        self.requirements
            .iter()
            .try_for_each(|requirement| requirement.check(sizes))
            .map_err(|error| self.locate(error))
    }

    /// Whether a call may fail after it has begun to write.
    pub fn may_fail(&self) -> bool {
        self.nodes.iter().any(|node| node.form.may_fail())
    }

    /// Adds the line of the text that an error points at.
    #[cold]
    pub fn locate(&self, error: Error) -> Error {
        match &self.source {
            Some(source) => error.in_source(source),
            None => error,
        }
    }

    /// The error for an index that a [`Form::Gather`] or a [`Form::Scatter`] found out of range.
    pub fn index_error(index: i64, size: i64) -> Error {
        Error::new(ErrorKind::Index, format!("index {index} is out of range for an axis of size {size}"))
    }
}
