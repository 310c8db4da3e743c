//! What an op's rule works with: the arguments of one call, and the means to add nodes.

use smallvec::SmallVec;

use super::apply::{Op, Scope};
use super::{Arg, Builder, Condition, Expr, Value};
use crate::base::error::{Error, Exception, Result, bail, error};
use crate::base::tensor::{DType, MAX_AXES, MAX_RANK};
use crate::ir::graph::{Affine, Axes, Form, Graph, IndexMap, Node, OpPatternKind, Shape, Size, invalid_size};

/// One application of an op.
pub(crate) struct Call<'a> {
    pub builder: &'a Builder,
    pub args: &'a [Arg],
    pub keywords: &'a [(&'a str, Arg)],
    pub(super) op: &'a Op,
}

/// Reading the arguments.
impl Call<'_> {
    pub fn name(&self) -> &str {
        &self.op.name
    }

    /// The number of inputs that the op is registered with.
    pub fn num_inputs(&self) -> usize {
        self.op.num_inputs
    }

    pub fn without_keywords(&self) -> Call<'_> {
        Call { keywords: &[], ..*self }
    }

    /// For an op without a signature, which takes `count` arguments by position.
    pub fn check_count(&self, count: usize) -> Result<()> {
        if let Some((keyword, _)) = self.keywords.first() {
            bail!(Type, "`{}` takes its arguments by position, and has no `{keyword}`", self.name());
        }
        if self.args.len() != count {
            bail!(Type, "`{}` is registered with {count} input(s), but got {}", self.name(), self.args.len());
        }
        Ok(())
    }

    /// Refuses the keyword at this place if an earlier one has its name.
    pub fn check_keyword_is_new(&self, place: usize) -> Result<()> {
        let name = self.keywords[place].0;
        if self.keywords[..place].iter().any(|earlier| earlier.0 == name) {
            bail!(Type, "`{}` got its argument `{name}` twice", self.name());
        }
        Ok(())
    }

    /// An error that says what this op needs, and what it got.
    pub fn needs(&self, what: &str, found: &Arg) -> Error {
        error!(Type, "`{}` needs {what}, not {}", self.name(), found.describe())
    }

    /// The argument for a parameter of the op's signature, be it given by position or by keyword.
    pub fn given(&self, param: &str) -> Option<&Arg> {
        let positional = self.op.rule.signature().and_then(|signature| self.args.get(signature.position(param)?));
        positional.or_else(|| self.keywords.iter().find(|keyword| keyword.0 == param).map(|keyword| &keyword.1))
    }

    /// Like [`Call::given`], but `None` counts as left out.
    pub fn get(&self, param: &str) -> Option<&Arg> {
        self.given(param).filter(|arg| !matches!(arg, Arg::None))
    }

    pub fn required(&self, param: &str) -> Result<&Arg> {
        self.given(param).ok_or_else(|| error!(Type, "`{}` needs its argument `{param}`", self.name()))
    }

    /// A tensor or a number, which may be weak. A tuple of them is an array, as in NumPy.
    pub fn value(&self, arg: &Arg) -> Result<Expr> {
        match arg {
            Arg::Expr(value) => self.builder.admit(value).map(|()| value.clone()),
            Arg::Tuple(_) => self.builder.call_op("array", std::slice::from_ref(arg)),
            _ => Err(self.needs("a tensor or a number", arg)),
        }
    }

    /// A required argument, which may be weak.
    pub fn operand(&self, param: &str) -> Result<Expr> {
        self.value(self.required(param)?)
    }

    /// The same, as a node.
    pub fn tensor(&self, param: &str) -> Result<Expr> {
        self.builder.strong(&self.operand(param)?)
    }

    /// The values of all the required parameters.
    pub fn operands(&self) -> Result<SmallVec<[Expr; 3]>> {
        let params = self.op.rule.signature().map_or(&[][..], |signature| signature.required);
        let operand = |(place, param): (usize, &&str)| match self.args.get(place) {
            Some(arg) => self.value(arg),
            None => self.operand(param),
        };
        params.iter().enumerate().map(operand).collect()
    }

    /// An integer, as a size.
    pub fn size(&self, arg: &Arg) -> Result<Size> {
        match arg.as_expr().map(|value| self.builder.size_of(value)).transpose()?.flatten() {
            Some(Size::Invalid) => Err(invalid_size()),
            Some(size) => Ok(size),
            None => Err(self.needs("an integer", arg)),
        }
    }

    /// A shape whose sizes are not negative.
    pub fn shape(&self, arg: &Arg) -> Result<Shape> {
        arg.items().iter().map(|size| self.length(self.size(size)?)).collect()
    }

    /// `size`, which must not be negative.
    pub fn length(&self, size: Size) -> Result<Size> {
        self.at_most(&Size::ZERO, &size, &[&size], "cannot take {} as a size, since it is negative")?;
        Ok(size)
    }

    /// An axis among `rank`, where negative ones count from the end.
    pub fn axis(&self, arg: &Arg, rank: usize) -> Result<usize> {
        arg.as_expr().map_or(Ok(()), |value| self.builder.admit(value))?;
        let axis = arg.as_expr().and_then(Expr::as_index).ok_or_else(|| self.needs("a literal integer axis", arg))?;
        if !(-(rank as i128)..rank as i128).contains(&axis) {
            bail!(Type as AxisError, "`{}`: axis {axis} is out of range for rank {rank}", self.name());
        }
        Ok(axis.rem_euclid(rank as i128) as usize)
    }

    /// One axis or a tuple of different ones, in the order given.
    pub fn axis_list(&self, arg: &Arg, rank: usize) -> Result<Vec<usize>> {
        let mut axes = Vec::new();
        for item in arg.items() {
            let axis = self.axis(item, rank)?;
            if axes.contains(&axis) {
                bail!(Type as ValueError, "`{}`: axis {axis} is given twice", self.name());
            }
            axes.push(axis);
        }
        Ok(axes)
    }

    /// The axes that the parameter `axis` names; without it, all.
    pub fn axes(&self, rank: usize) -> Result<Axes> {
        match self.get("axis") {
            Some(arg) => Ok(self.axis_list(arg, rank)?.into_iter().collect()),
            None => Ok((0..rank).collect()),
        }
    }

    /// The parameter `dtype`, if it is given.
    pub fn dtype(&self) -> Result<Option<DType>> {
        match self.get("dtype") {
            None => Ok(None),
            Some(Arg::DType(dtype)) => Ok(Some(*dtype)),
            Some(Arg::Str(name)) if Scope::is_from_text() => DType::quoted(name).map(Some),
            Some(Arg::Str(name)) => name.parse().map(Some),
            Some(other) => Err(self.needs("a dtype", other)),
        }
    }

    /// A literal truth value, which is false if left out.
    pub fn flag(&self, param: &str) -> Result<bool> {
        let Some(arg) = self.get(param) else { return Ok(false) };
        let value = arg.as_expr().and_then(Expr::as_constant);
        Ok(value.ok_or_else(|| self.needs(&format!("True or False for `{param}`"), arg))? != 0.0)
    }

    /// The parameter `mode`, which is one of `modes`, and by default the first.
    pub fn mode(&self, modes: &[&'static str]) -> Result<&'static str> {
        let Some(arg) = self.get("mode") else { return Ok(modes[0]) };
        let found = modes.iter().find(|mode| matches!(arg, Arg::Str(text) if **text == ***mode));
        let unknown =
            || self.needs(&format!("the mode '{}'", modes.join("' or '")), arg).raising(Exception::ValueError);
        found.copied().ok_or_else(unknown)
    }
}

/// Conditions on sizes. Each message continues a sentence that starts with the op's name.
impl Call<'_> {
    /// Requires `left <= right`. The message has a `{}` for each of `shown`.
    pub fn at_most(&self, left: &Size, right: &Size, shown: &[&Size], message: &str) -> Result<()> {
        self.require(Condition::AtMost(left.clone(), right.clone()), shown, message)
    }

    pub fn require(&self, condition: Condition, shown: &[&Size], message: &str) -> Result<()> {
        self.builder.draft().require(condition, shown, |_| format!("`{}` {message}", self.name()))
    }

    /// Requires two sizes, from these shapes, to be equal, and gives the one that stands for both.
    pub fn agree(&self, a: &Size, b: &Size, verb: &str, shapes: [&[Size]; 2]) -> Result<Size> {
        self.builder.draft().agree(a, b, |graph| self.conflict(graph, verb, shapes))
    }

    /// An error that says that this op cannot `verb` two shapes.
    pub fn cannot(&self, verb: &str, shapes: [&[Size]; 2], reason: &str) -> Error {
        error!(Type as ValueError, "{}: {reason}", self.conflict(&self.builder.draft().graph, verb, shapes))
    }

    fn conflict(&self, graph: &Graph, verb: &str, [a, b]: [&[Size]; 2]) -> String {
        format!("`{}` cannot {verb} the shapes {} and {}", self.name(), graph.show_shape(a), graph.show_shape(b))
    }

    /// Whether an axis of `size` may be repeated to fill `target`. If it need not be, their sizes must agree.
    pub fn stretches(&self, size: &Size, target: &Size) -> Result<bool> {
        if size == target || *size == Size::ONE {
            return Ok(size != target);
        }
        let draft = self.builder.draft();
        let is_single = draft.at_most_one.contains(size) && !draft.at_most_one.contains(target) && *target != Size::ONE;
        drop(draft);
        if is_single {
            self.at_most(&target.smaller(&Size::ONE), size, &[size, target], "cannot broadcast the sizes {} and {}")?;
        }
        Ok(is_single)
    }

    /// The shape that two shapes broadcast to.
    pub fn broadcast(&self, a: &[Size], b: &[Size]) -> Result<Shape> {
        let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        let mut shape: Shape = long.iter().cloned().collect();
        for (size, other) in shape.iter_mut().rev().zip(short.iter().rev()) {
            if self.stretches(size, other)? {
                *size = other.clone();
            } else if size != other && !self.stretches(other, size)? {
                *size = self.agree(size, other, "broadcast", [a, b])?;
            }
        }
        Ok(shape)
    }
}

/// Adding nodes.
impl Call<'_> {
    /// An op's steps may have more axes than its result.
    pub fn check_rank(&self, rank: usize) -> Result<()> {
        if rank > MAX_AXES {
            bail!(Limit, "`{}` would give a tensor of rank {rank}, and the limit is rank {MAX_RANK}", self.name());
        }
        Ok(())
    }

    pub fn push(&self, form: Form, inputs: &[Expr], dtype: DType, shape: Shape) -> Result<Expr> {
        let rank = shape.len();
        self.check_rank(rank)?;
        if shape.iter().chain(form.maps().iter().flat_map(IndexMap::sizes)).any(|size| *size == Size::Invalid) {
            return Err(invalid_size());
        }
        self.check_complex(&form, inputs, dtype)?;
        let has_selections = !self.builder.draft().graph.measured.is_empty();
        if has_selections && let Some(result) = self.before_selection(&form, inputs, dtype, &shape)? {
            return Ok(result);
        }
        let inputs = inputs.iter().map(|input| self.builder.node_of(input)).collect::<Result<SmallVec<[_; 3]>>>()?;
        let mut draft = self.builder.draft();
        // Each part of a long concatenation is a loop to compile, even if it is the same value again.
        draft.count(inputs.len().saturating_sub(3), 0)?;
        let by_op = self.op.rule.needs().unwrap_or(OpPatternKind::ElementWise).min(OpPatternKind::Broadcast);
        let needs = match &form {
            Form::View(map) => match &draft.graph.nodes[inputs[0]].shape {
                source if source.is_empty() => by_op,
                source if source.len() <= rank && is_broadcast(map, source, &shape) => OpPatternKind::Broadcast,
                _ => OpPatternKind::Injective,
            },
            Form::Reshape | Form::Concat(_) | Form::Gather { .. } => OpPatternKind::Injective,
            Form::Reduce { .. } => OpPatternKind::Reduction,
            Form::Dot(_) => OpPatternKind::OutFusible,
            Form::Host(_) | Form::HostResult(_) => OpPatternKind::NonFusible,
            _ if form.is_sweep() => OpPatternKind::NonFusible,
            Form::Map | Form::Call(_) => by_op,
            _ => OpPatternKind::ElementWise,
        };
        let kind = Scope::kind_of_node(needs).max(self.op.caution);
        let id = draft.push(Node::new(self.op.id, kind, form, &inputs, dtype, shape));
        Ok(self.builder.wrap(Value::Node { id, dtype, rank, weak: false }))
    }

    /// This op's lane code, or a function, over inputs that broadcast.
    pub fn elementwise(&self, form: Form, inputs: &[Expr], dtype: DType) -> Result<Expr> {
        let mut shapes = inputs.iter().map(Expr::sizes);
        let first = shapes.next().unwrap_or_default();
        let shape = shapes.try_fold(first, |shape, other| match other.is_empty() || other == shape {
            true => Ok(shape),
            false => self.broadcast(&shape, &other),
        })?;
        if self.builder.draft().at_most_one.is_empty() {
            return self.push(form, inputs, dtype, shape);
        }
        let inputs = inputs.iter().map(|input| self.pin_single_axes(input, &shape)).collect::<Result<Vec<_>>>()?;
        self.push(form, &inputs, dtype, shape)
    }

    /// The graph stretches only a constant 1, so any other axis that stretches to `shape` needs a view.
    pub fn pin_single_axes(&self, x: &Expr, shape: &[Size]) -> Result<Expr> {
        let mut sizes = x.sizes();
        let mut map = IndexMap::identity(&sizes);
        for ((size, index), target) in sizes.iter_mut().zip(&mut map.0).rev().zip(shape.iter().rev()) {
            let target = self.builder.draft().representative(target);
            if *size != Size::ONE && self.stretches(size, &target)? {
                (*size, *index) = (target, Affine::fixed(Size::ZERO));
            }
        }
        self.view(x, map, sizes)
    }

    /// `x` at other indices. A view of a view is one node, and a view that changes nothing is none.
    pub fn view(&self, x: &Expr, mut map: IndexMap, shape: Shape) -> Result<Expr> {
        let shape: Shape = shape.iter().map(|size| self.builder.draft().representative(size)).collect();
        let mut source = self.builder.strong(x)?;
        map.0.iter_mut().for_each(|index| index.terms.retain(|term| shape[term.0] != Size::ONE));
        loop {
            if source.sizes() == shape && map == IndexMap::identity(&shape) {
                return Ok(source);
            }
            match self.producer(&source) {
                Some((Form::View(inner), input))
                    if let composed = inner.after(&map)
                        && !composed.sizes().any(Size::is_unwieldy) =>
                {
                    (map, source) = (composed, input);
                }
                _ => break,
            }
        }
        self.push(Form::View(map), std::slice::from_ref(&source), x.element(), shape)
    }

    /// The form and input of the view or reshape that made `x`, unless it must stay a node of its own.
    pub fn producer(&self, x: &Expr) -> Option<(Form, Expr)> {
        let Value::Node { id, dtype, .. } = x.value else { return None };
        let draft = self.builder.draft();
        let node = &draft.graph.nodes[id];
        if !matches!(node.form, Form::View(_) | Form::Reshape) || node.kind > OpPatternKind::Injective {
            return None;
        }
        let (id, rank) = (node.inputs[0], draft.graph.nodes[node.inputs[0]].shape.len());
        Some((node.form.clone(), self.builder.wrap(Value::Node { id, dtype, rank, weak: false })))
    }
}

fn is_broadcast(map: &IndexMap, source: &[Size], shape: &[Size]) -> bool {
    let is_whole = |(size, target): (&Size, &Size)| size == target || *size == Size::ONE;
    source.iter().rev().zip(shape.iter().rev()).all(is_whole) && *map == IndexMap::broadcast(source, shape.len())
}
