//! Loops and updates.

use super::stages::{Slot, Unknown};
use super::{Arg, Builder, Expr, Value};
use crate::error::{Result, bail, error};
use crate::graph::{Form, IndexMap, Shape, Size};
use crate::tensor::DType;

/// A loop whose body is being built.
pub(crate) struct Body {
    place: usize,
    pub index: Size,
}

/// What a loop takes from one iteration to the next. All three have one type.
pub(crate) struct Carry {
    pub initial: Expr,
    /// What the body has called it, if it reads it.
    pub current: Option<Expr>,
    pub next: Expr,
}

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
        let initial = initial.iter().map(|x| self.strong(x)).collect::<Result<Vec<_>>>()?;
        let open = self.open_loop(Size::ZERO, false)?;
        let current = Vec::from_iter(initial.iter().map(|x| self.unknown_like(x)));
        let next = body(&self.integer(open.index.clone()), &current);
        let carry = |((initial, current), next): ((Expr, Expr), &Expr)| {
            let next = if next.is_weak() { self.cast(next, current.element())? } else { next.clone() };
            self.admit(&next)?;
            if !self.keeps_type(&current, &next) {
                bail!(Type, "a loop carries {current:?}, but its body gives {next:?} for it");
            }
            Ok(Carry { initial, current: Some(current), next })
        };
        let carries: Result<Vec<Carry>> = match next.len() == initial.len() {
            true => initial.into_iter().zip(current).zip(&next).map(carry).collect(),
            false => Err(error!(Type, "a loop carries {} values, but its body gives {}", initial.len(), next.len())),
        };
        self.close_loop();
        self.loop_results(&open, count.positive_part(), &carries?)
    }

    /// Has each call replace the elements of `param` with `value`. The argument is then [passed
    /// mutably](crate::Kernel::call_mut), and the kernel needs no other result.
    pub fn update(&self, param: &Expr, value: &Expr) -> Result<()> {
        let id = self.node_of(param)?;
        let form = self.draft().graph.nodes[id].form.clone();
        let (Form::Param(place), 1..) = (form, param.rank()) else {
            bail!(Type, "only a tensor parameter can be updated, and {param:?} is none");
        };
        let value = self.node_of(&self.fitted(value, param)?)?;
        self.draft().updates.insert(place, value);
        Ok(())
    }
}

impl Arg {
    /// Whether this, as a key, has no mask and no tensor of indices.
    pub(crate) fn picks_view(&self) -> bool {
        self.items().iter().all(|item| match item {
            Arg::Expr(index) => index.rank() == 0 && index.element() != DType::Bool,
            _ => !matches!(item, Arg::Tuple(_)),
        })
    }
}

impl Expr {
    /// Whether both are one node.
    pub(crate) fn is_node(&self, other: &Expr) -> bool {
        matches!((&self.value, &other.value), (Value::Node { id, .. }, Value::Node { id: other, .. }) if id == other)
    }

    /// A tensor that is this one after Python's `self[key] = value`.
    ///
    /// For a key of integers and slices, it costs only the size of the slice, unless this one is used afterwards.
    pub fn assigned(&self, key: impl Into<Arg>, value: impl Into<Expr>) -> Expr {
        let assign = |builder: &Builder| {
            let key = builder.with_sizes(&key.into())?;
            match key.picks_view() {
                true => builder.assign(self, |whole| builder.index(whole, &key), &value.into()),
                false => builder.assign_scattered(self, &key, &value.into()),
            }
        };
        super::expr::builder_of([self], "assigned").and_then(assign).into()
    }
}

impl Builder {
    /// What is built from here on is a body. Its index starts at `first`.
    pub(crate) fn open_loop(&self, first: Size, is_reversed: bool) -> Result<Body> {
        let (place, index) = self.draft().open_loop(first, is_reversed)?;
        Ok(Body { place, index })
    }

    pub(crate) fn close_loop(&self) {
        self.draft().close_loop();
    }

    /// What a loop that has been closed leaves for each of `carries`.
    pub(crate) fn loop_results(&self, body: &Body, count: Size, carries: &[Carry]) -> Result<Vec<Expr>> {
        let slot = |Carry { initial, current, next }: &Carry| {
            let current = current.as_ref().map(|current| self.node_of(current)).transpose()?;
            Ok(Slot { initial: self.node_of(initial)?, current, next: self.node_of(next)? })
        };
        let slots = carries.iter().map(slot).collect::<Result<Vec<_>>>()?;
        let draft = &mut *self.draft();
        let own = draft.push_effect("for", Form::Loop(body.place), &[], DType::Bool, Shape::new());
        let result = |(slot, Slot { initial, current, .. }): (usize, &Slot)| {
            current.iter().for_each(|&current| draft.settle(current, Unknown::Carried { by: body.place, slot }));
            let (dtype, shape) = (draft.graph.nodes[*initial].dtype, draft.shape(*initial));
            let rank = shape.len();
            let id = draft.push_effect("for", Form::HostResult(slot), &[own], dtype, shape);
            self.wrap(Value::Node { id, dtype, rank, weak: false })
        };
        let results = slots.iter().enumerate().map(result).collect();
        let own = &mut draft.stages.loops[body.place];
        (own.slots, own.iterations.count) = (slots, count);
        Ok(results)
    }

    pub(crate) fn is_param(&self, x: &Expr) -> bool {
        matches!(x.value, Value::Node { id, .. } if matches!(self.draft().graph.nodes[id].form, Form::Param(_)))
    }

    pub(crate) fn has_updates(&self) -> bool {
        !self.draft().updates.is_empty()
    }

    /// Holds the argument for a parameter to row-major order.
    pub(crate) fn require_dense(&self, param: &Expr) -> Result<()> {
        let id = self.node_of(param)?;
        let graph = &mut self.draft().graph;
        match graph.nodes[id].form {
            Form::Param(place) if !graph.dense.contains(&place) => graph.dense.push(place),
            _ => {}
        }
        Ok(())
    }

    /// Whether `reshaped`, which has the elements of `x`, could not be made of every such tensor by an index map.
    pub(crate) fn merges_axes(&self, x: &Expr, reshaped: &Expr) -> bool {
        let is_reshape = |x: &Expr| self.node_of(x).is_ok_and(|id| self.draft().graph.nodes[id].form == Form::Reshape);
        x.rank() > 1 && !x.is_node(reshaped) && (is_reshape(reshaped) || is_reshape(x))
    }

    /// A value that has the type of `x`, and is not known to have its elements.
    pub(crate) fn unknown_like(&self, x: &Expr) -> Expr {
        // The sizes as they were made, since it may belong to a loop that does not know what the innermost one does.
        let (dtype, draft) = (x.element(), &mut *self.draft());
        let shape =
            if let Value::Node { id, .. } = x.value { draft.graph.nodes[id].shape.clone() } else { Shape::new() };
        let id = draft.unknown(dtype, shape);
        self.wrap(Value::Node { id, dtype, rank: x.rank(), weak: x.is_weak() })
    }

    /// Says that what [`Builder::unknown_like`] gave is `known` in every iteration.
    pub(crate) fn settle(&self, unknown: &Expr, known: &Expr) -> Result<()> {
        let (unknown, known) = (self.node_of(unknown)?, self.node_of(known)?);
        self.draft().settle(unknown, Unknown::Same(known));
        Ok(())
    }

    /// Whether `next` can follow `current` in a loop. Sizes that may be equal are then required to be.
    pub(crate) fn keeps_type(&self, current: &Expr, next: &Expr) -> bool {
        let pairs = Vec::from_iter(current.sizes().into_iter().zip(next.sizes()));
        let exceeds = |a: &Size, b: &Size| (&(a - b) - &Size::ONE).is_never_negative();
        let may_agree =
            |(a, b): &(Size, Size)| a == b || !(exceeds(a, b) || exceeds(b, a) || [a, b].contains(&&Size::ONE));
        let problem = |_: &_| "a value that a loop carries cannot change its shape".to_owned();
        (current.element(), current.rank()) == (next.element(), next.rank())
            && pairs.iter().all(may_agree)
            && pairs.iter().all(|(a, b)| self.draft().agree(a, b, problem).is_ok())
    }

    /// The last axis of its source that an axis of a view walks along. For any other tensor, that axis itself.
    pub(crate) fn source_axis(&self, x: &Expr, axis: usize) -> usize {
        let Ok(id) = self.node_of(x) else { return axis };
        let Form::View(map) = &self.draft().graph.nodes[id].form else { return axis };
        map.0.iter().rposition(|index| index.terms.iter().any(|term| term.0 == axis)).unwrap_or(0)
    }

    /// `key`, with each single integer as a size, so that it picks a view.
    pub(crate) fn with_sizes(&self, key: &Arg) -> Result<Arg> {
        let item = |item: &Arg| match item.as_expr().map(|index| self.size_of(index)).transpose()?.flatten() {
            Some(size) => self.integer(size).checked().map(Arg::from),
            None => Ok(item.clone()),
        };
        if let Arg::Tuple(items) = key {
            items.iter().map(item).collect::<Result<_>>().map(Arg::Tuple)
        } else {
            item(key)
        }
    }

    /// `value`, cast and stretched as an assignment to `target` does.
    pub(crate) fn fitted(&self, value: &Expr, target: &Expr) -> Result<Expr> {
        let mut value = self.cast(value, target.element())?;
        if value.rank() > target.rank() {
            let extra = Arg::Tuple((0..value.rank() - target.rank()).map(Arg::from).collect());
            let squeezed = self.call_op("squeeze", &[value.clone().into(), extra]);
            value = squeezed.map_err(|_| error!(Type as ValueError, "cannot assign {value:?} to {target:?}"))?;
        }
        self.call_op("broadcast_to", &[value.into(), target.shape()?.into()])
    }

    /// `x` after `x[key] = value`, for a key with a mask or a tensor of indices.
    pub(crate) fn assign_scattered(&self, x: &Expr, key: &Arg, value: &Expr) -> Result<Expr> {
        let value = self.cast(value, x.element())?;
        match self.blend(x, key, &value)? {
            Some(blended) => Ok(blended),
            None => self.call_op("scatter", &[x.into(), key.clone(), value.into()]),
        }
    }

    /// The same as a `where`, if the key is one mask, and the value is the same for all that it selects or has been
    /// selected by it too.
    fn blend(&self, x: &Expr, key: &Arg, value: &Expr) -> Result<Option<Expr>> {
        let is_whole =
            |item: &&Arg| matches!(item, Arg::Slice(parts) if parts.iter().all(|part| matches!(part, Arg::None)));
        let (items, axis) = (key.items(), key.items().iter().take_while(is_whole).count());
        let is_last = items.iter().skip(axis + 1).all(|item| is_whole(&item) || matches!(item, Arg::Ellipsis));
        let Some(mask) = items.get(axis).and_then(Arg::as_expr).filter(|mask| is_last && mask.element() == DType::Bool)
        else {
            return Ok(None);
        };
        let selection = |x: &Expr| self.node_of(x).map(|id| self.draft().graph.nodes[id].clone());
        let (selected, given) = (selection(&self.index(x, key)?)?, selection(value)?);
        let after = x.rank() - axis - mask.rank();
        let whole = match (&selected.form, &given.form) {
            _ if value.rank() <= after => value.clone(),
            (Form::Compress(_), form) if *form == selected.form && given.inputs[1] == selected.inputs[1] => {
                let (source, like) = (self.node(given.inputs[0]), self.node(selected.inputs[0]));
                self.fitted(&source, &like)?.reshape(x.shape()?).checked()?
            }
            _ => return Ok(None),
        };
        let aligned = Arg::Tuple([Arg::Ellipsis].into_iter().chain(std::iter::repeat_n(Arg::None, after)).collect());
        self.index(mask, &aligned)?.select(self.fitted(&whole, x)?, x).checked().map(Some)
    }

    /// `base`, with `value` in the part that `select` picks from a tensor of its type.
    pub(crate) fn assign(&self, base: &Expr, select: impl FnOnce(&Expr) -> Result<Expr>, value: &Expr) -> Result<Expr> {
        let base = self.strong(base)?;
        let whole = self.unknown_like(&base);
        let target = select(&whole)?;
        let value = self.fitted(value, &target)?;
        let ids = [self.node_of(&whole)?, self.node_of(&target)?, self.node_of(&base)?, self.node_of(&value)?];
        let [whole_id, mut id, base_id, value_id] = ids;
        let draft = &mut *self.draft();
        if id == whole_id {
            return Ok(value);
        }
        let mut map = IndexMap::identity(&draft.graph.nodes[id].shape);
        while id != whole_id {
            let Form::View(inner) = &draft.graph.nodes[id].form else {
                bail!(Type as NotImplementedError, "only integers and slices can pick the part that is assigned to");
            };
            (map, id) = (inner.after(&map), draft.graph.nodes[id].inputs[0]);
            map.0.iter_mut().for_each(|index| index.offset = draft.abbreviate_signed(index.offset.clone()));
        }
        if map.sizes().any(|size| *size == Size::Invalid) {
            return Err(super::draft::invalid_size());
        }
        // Each is a step with code of its own.
        draft.count(4, 0)?;
        let (dtype, shape) = (base.element(), draft.shape(base_id));
        let id = draft.push_effect("setitem", Form::Update(map), &[base_id, value_id], dtype, shape);
        Ok(self.wrap(Value::Node { id, dtype, rank: base.rank(), weak: false }))
    }
}
