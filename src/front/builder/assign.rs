//! Tensors with a part replaced, and updated parameters.

use super::{Arg, Builder, Expr, Value};
use crate::base::error::{Result, bail, error};
use crate::base::tensor::DType;
use crate::ir::graph::{Control, Form};

impl Arg {
    /// Whether this, as a key, is like `:` or `...`.
    pub(crate) fn picks_all(&self) -> bool {
        self.items().iter().all(|item| item.is_whole_axis() || matches!(item, Arg::Ellipsis))
    }

    pub(crate) fn is_whole_axis(&self) -> bool {
        matches!(self, Arg::Slice(parts) if parts.iter().all(|part| matches!(part, Arg::None)))
    }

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
    fn is_node(&self, other: &Expr) -> bool {
        matches!((&self.value, &other.value), (Value::Node { id, .. }, Value::Node { id: other, .. }) if id == other)
    }

    /// A tensor that is this one after Python's `self[key] = value`.
    ///
    /// For a key of integers and slices, it costs only the size of the slice, unless this one is used afterwards.
    pub fn assigned(&self, key: impl Into<Arg>, value: impl Into<Expr>) -> Expr {
        let assign = |builder: &Builder| {
            let key = builder.with_sizes(&key.into())?;
            match key.picks_view() {
                true => builder.assign(self, &key, &value.into()),
                false => builder.assign_scattered(self, &key, &value.into()),
            }
        };
        super::expr::builder_of([self], "assigned").and_then(assign).into()
    }
}

impl Builder {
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

    pub(crate) fn is_param(&self, x: &Expr) -> bool {
        matches!(x.value, Value::Node { id, .. } if matches!(self.draft().graph.nodes[id].form, Form::Param(_)))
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
        let (items, axis) = (key.items(), key.items().iter().take_while(|item| item.is_whole_axis()).count());
        let is_last = items.iter().skip(axis + 1).all(Arg::picks_all);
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

    /// `base`, with `value` in the view that `key` picks.
    fn assign(&self, base: &Expr, key: &Arg, value: &Expr) -> Result<Expr> {
        let base = self.strong(base)?;
        let window = self.index(&base, key)?;
        let value = self.fitted(value, &window)?;
        if base.rank() == 0 || window.is_node(&base) {
            return value.reshape(base.shape()?).checked();
        }
        // Each is a step with code of its own.
        self.draft().count(4, 0)?;
        let like = std::slice::from_ref(&base);
        let own = self.results_like(self.control(Control::Claim, like)?, like).remove(0);
        let window = self.index(&own, key)?;
        Ok(self.results_like(self.control(Control::Assign, &[own, window, value])?, like).remove(0))
    }
}
