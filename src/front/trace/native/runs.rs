//! Array statements stay lazy, as one graph, until a write, a branch or a scalar needs what they compute.
//!
//! Every array and every pending scalar gets its place at once, as an output of the run. Pruning takes away those that
//! nothing uses afterwards, and so decides what is stored.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::extents::{Extent, Extents};
use super::scalars::Source;
use crate::base::error::{Result, Span, bail};
use crate::base::tensor::DType;
use crate::front::builder::{Arg, Dim, Draft, Expr};
use crate::front::trace::generators;
use crate::front::trace::machine::Machine;
use crate::front::trace::value::Value;
use crate::front::trace::views::View;
use crate::ir::graph::{Form, Graph, NodeId, Origin, retain};
use crate::ir::procedure::{Action, Pick, Place, Sharing, Slot, Statement, StepId, Variable};

/// A run ends before it has as many parameters as a kernel may.
const MOST_INPUTS: usize = 512;
/// An array that takes no more instructions than this is computed a second time, rather than copied.
const CHEAP: u32 = 8;

/// Whose memory an array is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Root {
    Caller,
    /// That of the array which was made in this slot.
    Own(Slot),
    Unknown,
}

pub(super) struct Array {
    pub extents: Extents,
    pub root: Root,
    /// The first name that it was given.
    pub label: Option<String>,
    /// The array and the key that it is a view of.
    pub picked: Option<(Slot, Vec<Pick>, Vec<Expr>)>,
    has_views: bool,
    /// The array that it is any kind of view of, and the text that makes it.
    parent: Option<(Slot, Option<Span>)>,
}

#[derive(Default)]
pub(super) struct Run {
    /// What each array that it has used or made holds.
    arrays: HashMap<Slot, Expr>,
    outputs: Vec<Place>,
    /// Those, and the views of them.
    pending: HashSet<Place>,
    /// The steps that make those views.
    views: Vec<StepId>,
    pub is_scalar_code: HashMap<Source, bool>,
    pub written: HashMap<Source, Variable>,
}

impl Run {
    pub fn add(&mut self, output: Place) {
        self.outputs.push(output);
        self.pending.insert(output);
    }

    pub fn is_pending(&self, place: Place) -> bool {
        self.pending.contains(&place)
    }
}

impl<'p> Machine<'p> {
    pub(super) fn new_slot(&mut self, dtype: DType, extents: Extents, root: Option<Root>) -> Slot {
        let slot = self.native.writer.slot(dtype, extents.len());
        let root = root.unwrap_or(Root::Own(slot));
        self.native.arrays.push(Array { extents, root, label: None, picked: None, has_views: false, parent: None });
        slot
    }

    pub(super) fn type_of_slot(&self, slot: Slot) -> (DType, usize) {
        self.native.writer.procedure.slots[slot]
    }

    /// An array of its own, which the run computes.
    pub fn lazy_array(&mut self, value: Expr) -> Slot {
        let extents = self.extents_of(&value);
        let slot = self.new_slot(value.element(), extents, None);
        self.native.run.arrays.insert(slot, value);
        self.native.run.add(Place::Array(slot));
        slot
    }

    /// What an array holds now, in the run.
    pub fn value_of(&mut self, slot: Slot) -> Result<Expr> {
        if let Some(value) = self.native.run.arrays.get(&slot) {
            return Ok(value.clone());
        }
        let param = self.declare_array(slot)?;
        self.native.run.arrays.insert(slot, param.clone());
        Ok(param)
    }

    /// The same, if the run has used or made it.
    pub fn value_in_run(&self, slot: Slot) -> Option<&Expr> {
        self.native.run.arrays.get(&slot)
    }

    /// The name of an array, or else of the one that it is a view of.
    fn origin_of(&self, slot: Slot) -> Origin {
        let (mut array, mut span) = (&self.native.arrays[slot], None);
        while let (None, Some((parent, text))) = (&array.label, array.parent) {
            // No one text makes a view of a view.
            (array, span) = (&self.native.arrays[parent], text.filter(|_| span.is_none()).or(Some(Span::NOWHERE)));
        }
        Origin { call: None, span, name: array.label.as_deref().map(Arc::from) }
    }

    fn declare_array(&self, slot: Slot) -> Result<Expr> {
        let Array { extents, label, .. } = &self.native.arrays[slot];
        let is_free = |label: &&String| self.builder.draft().graph.params.iter().all(|param| param.name != **label);
        let name = label.as_ref().filter(is_free).map_or_else(|| format!("array#{slot}"), String::clone);
        let dim = |(axis, extent): (usize, &Extent)| match extent {
            Extent::Fixed(size) => Dim::Fixed(*size),
            Extent::Formula(place) => {
                Dim::Named(self.native.formulas[*place].show(&self.signature.draft().graph.size_names))
            }
            // A formula may have this name, from when it was another array's.
            _ => Dim::Named(format!("{name}.shape[{axis}]{}", if self.is_python { "" } else { "'" })),
        };
        let dims = Vec::from_iter(extents.iter().enumerate().map(dim));
        let param = self.builder.declare(&name, self.type_of_slot(slot).0, &dims)?;
        self.builder.with_origin(&param, |origin| *origin = self.origin_of(slot));
        let short = param.sizes().into_iter().zip(extents).filter(|axis| *axis.1 == Extent::AtMostOne);
        let draft = &mut *self.builder.draft();
        draft.at_most_one.extend(short.map(|axis| axis.0));
        draft.inputs.push(Place::Array(slot));
        Ok(param)
    }

    /// Adds the step that makes a view of its first input, which `value` is if the run has it.
    pub(super) fn add_view(
        &mut self,
        action: Action,
        inputs: Vec<Place>,
        view: (DType, Extents),
        value: Option<Expr>,
    ) -> Slot {
        let Place::Array(parent) = inputs[0] else { unreachable!("a view is of an array") };
        let slot = self.new_slot(view.0, view.1, Some(self.native.arrays[parent].root));
        self.native.arrays[parent].has_views = true;
        self.native.arrays[slot].parent = Some((parent, self.position.span));
        let (run, writer) = (&mut self.native.run, &mut self.native.writer);
        let waits = inputs.iter().any(|&input| run.is_pending(input));
        let step = writer.step(action, inputs, vec![Place::Array(slot)]);
        run.arrays.extend(value.map(|value| (slot, value)));
        if waits {
            run.views.push(step);
            run.pending.insert(Place::Array(slot));
        } else {
            writer.push(Statement::Step(step));
        }
        slot
    }

    /// The view that an op has just given as `value`; or a new array, if that does more than rearrange.
    pub fn rearranged(&mut self, value: Expr, view: &View<'_>, sharing: Sharing) -> Result<Slot> {
        let run = self.take_draft();
        let rearrange = || {
            let mut args = view.args.to_vec();
            args[usize::from(view.op == "einsum")] = self.declare_array(view.parent)?.into();
            let result = self.builder.apply_op(view.op, &args, view.keywords)?;
            let result = result.items().get(view.item.unwrap_or(0)).and_then(Arg::as_expr).cloned();
            self.builder.finish_any(result.as_slice())
        };
        let graph = rearrange();
        let (inputs, graph) = (std::mem::replace(&mut *self.builder.draft(), run).inputs, graph?);
        if !only_rearranges(&graph) {
            return Ok(self.lazy_array(value));
        }
        let (action, view) =
            (Action::Rearrange { graph: Arc::new(graph), sharing }, (value.element(), self.extents_of(&value)));
        Ok(self.add_view(action, inputs, view, Some(value)))
    }

    /// Assigns to all of an array.
    pub fn write_slot(&mut self, slot: Slot, value: &Expr) -> Result<()> {
        let old = self.value_of(slot)?;
        let mut value = self.builder.fitted(value, &old)?;
        let Array { root, has_views, .. } = self.native.arrays[slot];
        if root == Root::Own(slot) && !has_views && self.native.run.is_pending(Place::Array(slot)) {
            let id = self.builder.node_of(&old)?;
            let is_row_major = self.builder.draft().graph.row_major.contains(&id);
            self.native.run.arrays.insert(slot, if is_row_major { self.builder.row_major_copy(value) } else { value });
            return Ok(());
        }
        if self.native.run.is_pending(Place::Array(slot)) && !self.store_early(slot)? {
            let result = self.lazy_array(value);
            self.end_run()?;
            let (result, old) = (self.value_of(result)?, self.value_of(slot)?);
            value = self.builder.fitted(&result, &old)?;
        }
        self.end_run_into(Some((value, slot)))
    }

    /// Gives a pending array its memory ahead of the rest of the run, so that the run can write there, if that is cheap.
    fn store_early(&mut self, slot: Slot) -> Result<bool> {
        let Root::Own(root) = self.native.arrays[slot].root else { return Ok(false) };
        let (place, steps) = (Place::Array(root), &self.native.writer.procedure.steps);
        let run = &self.native.run;
        let is_own = |step: &StepId| matches!(steps[*step].outputs[0], Place::Array(view) if self.native.arrays[view].root == Root::Own(root));
        let (own, others): (Vec<_>, Vec<_>) = run.views.iter().copied().partition(is_own);
        let waits = own.iter().flat_map(|&step| &steps[step].inputs[1..]).any(|&input| run.is_pending(input));
        let Some(value) = run.arrays.get(&root).filter(|_| run.is_pending(place) && !waits).cloned() else {
            return Ok(false);
        };
        let id = self.builder.node_of(&value)?;
        if !is_cheap(&self.builder.draft().graph, id, &mut { CHEAP }) {
            return Ok(false);
        }
        self.add_run(&[value], vec![place], None)?;
        own.into_iter().for_each(|step| self.native.writer.push(Statement::Step(step)));
        self.native.run.outputs.retain(|output| *output != place);
        self.native.run.views = others;
        Ok(true)
    }

    /// Computes all that is pending. No node or size outlives this.
    pub(super) fn end_run(&mut self) -> Result<()> {
        self.end_run_into(None)
    }

    pub(super) fn end_long_run(&mut self) -> Result<()> {
        let is_long = self.builder.draft().inputs.len() > MOST_INPUTS;
        if is_long { self.end_run() } else { Ok(()) }
    }

    fn end_run_into(&mut self, target: Option<(Expr, Slot)>) -> Result<()> {
        if target.is_none() && self.native.run.outputs.is_empty() && self.builder.draft().graph.nodes.is_empty() {
            return Ok(());
        }
        let (mut values, mut outputs, mut vectors) = (Vec::new(), Vec::new(), Vec::new());
        let mut afterwards = Vec::new();
        let stored = target.as_ref().and_then(|(value, slot)| Some((*slot, self.short_vector(value)?)));
        let target = target.filter(|_| stored.is_none()).map(|(value, slot)| {
            values.push(value);
            slot
        });
        self.native.run.is_scalar_code.retain(|_, is_code| *is_code);
        for place in std::mem::take(&mut self.native.run.outputs) {
            let value = match place {
                Place::Array(slot) => self.native.run.arrays[&slot].clone(),
                Place::Scalar(variable)
                    if target.is_none()
                        && let Some(id) = self.follows_run(variable) =>
                {
                    afterwards.push((variable, id));
                    continue;
                }
                Place::Scalar(variable) => self.outer(variable, false),
                Place::Object(_) => continue,
            };
            // Its elements would be read after the run has written its target.
            match (place, target.is_none().then(|| self.short_vector(&value)).flatten()) {
                (Place::Array(slot), Some(elements)) => vectors.push((slot, elements)),
                _ => {
                    values.push(value);
                    outputs.push(place);
                }
            }
        }
        self.native.run.pending.clear();
        self.require_early()?;
        if !values.is_empty() || !self.check_sizes() {
            self.add_run(&values, outputs, target)?;
        }
        afterwards.into_iter().try_for_each(|(variable, id)| self.write_after_run(variable, id))?;
        vectors.into_iter().try_for_each(|(slot, elements)| self.pack_vector(slot, &elements))?;
        let stored =
            stored.map(|(slot, elements)| self.write_all(&elements).map(|values| (slot, values))).transpose()?;
        std::mem::take(&mut self.native.run)
            .views
            .into_iter()
            .for_each(|step| self.native.writer.push(Statement::Step(step)));
        self.take_draft();
        stored.map_or(Ok(()), |(slot, values)| self.store_vector(slot, values))
    }

    /// Forgets the run, on a way that has failed.
    pub(super) fn drop_run(&mut self) {
        self.native.run = Run::default();
        self.take_draft();
    }

    fn add_run(&mut self, values: &[Expr], outputs: Vec<Place>, target: Option<Slot>) -> Result<()> {
        let mut graph = self.builder.finish_any(values)?;
        let mut inputs = self.builder.draft().inputs.clone();
        retain(&mut inputs, &graph.trim());
        inputs.extend(target.map(Place::Array));
        graph.target = target.map(|slot| self.origin_of(slot)).unwrap_or_default();
        let action =
            Action::Run { kernel: self.native.graphs.len(), has_target: target.is_some(), windows: Vec::new() };
        self.native.writer.take(action, inputs, outputs);
        self.native.broadcasts |=
            graph.requirements.iter().chain(&graph.late_requirements).any(|requirement| requirement.equal);
        self.native.graphs.push(graph);
        Ok(())
    }

    /// Gives the builder an empty graph. Literals, constants and variables stay good in it.
    pub(super) fn take_draft(&self) -> Draft {
        let draft = &mut *self.builder.draft();
        let mut next = Draft::new(&draft.graph.name);
        (next.span, next.is_python) = (draft.span, draft.is_python);
        std::mem::replace(draft, next)
    }

    /// Fails unless one variable is all that leads to an array, which can then change its shape by giving that another.
    pub fn require_only_name(&mut self, array: Slot) -> Result<()> {
        if !self.is_native() {
            return Err(self.outgrow());
        }
        let values =
            self.envs.iter().enumerate().filter(|env| Some(env.0) <= self.env).flat_map(|env| env.1.variables.values());
        let names = values.filter(|value| self.any_within(value, 0, &|own| own.as_array() == Some(array))).count();
        let Array { root, .. } = self.native.arrays[array];
        if names > 1
            || root == Root::Unknown
            || self.object_of(&Value::Array(array)).is_some()
            || self.native.writer.procedure.objects > 0
        {
            bail!(
                Type as NotImplementedError,
                "only an array that the function has made, and that has one name, can be given a `shape`; write `x = x.reshape(...)`"
            );
        }
        Ok(())
    }

    /// What a generator that reads an array has to watch, or else what a write to it may change.
    pub fn memory_of(&self, slot: Slot, is_write: bool) -> Vec<generators::Watched<'p>> {
        let place = |root: Root| match root {
            Root::Own(slot) => generators::Watched::Family(slot, false),
            Root::Caller => generators::Watched::Family(0, true),
            Root::Unknown => generators::Watched::Family(1, true),
        };
        match self.native.arrays[slot].root {
            Root::Unknown if is_write => self.native.arrays.iter().map(|array| place(array.root)).collect(),
            root if is_write => vec![place(root), place(Root::Unknown)],
            root => vec![place(root)],
        }
    }
}

fn only_rearranges(graph: &Graph) -> bool {
    let mut chain =
        std::iter::successors(graph.outputs.first(), |&&id| graph.nodes[id].inputs.first()).map(|&id| &graph.nodes[id]);
    graph.is_straight()
        && chain.clone().last().is_some_and(|node| node.form == Form::Param(0))
        && chain.all(|node| match node.form {
            Form::Param(_) | Form::View(_) | Form::Reshape | Form::Part(_) => true,
            Form::Map => &*graph.op(node).name == "view",
            _ => false,
        })
}

fn is_cheap(graph: &Graph, id: NodeId, budget: &mut u32) -> bool {
    let node = &graph.nodes[id];
    let cost = match node.form {
        Form::Param(_) | Form::Const(_) | Form::Size(_) | Form::Iota => 0,
        Form::View(_) => 1,
        Form::Map => graph.op(node).cost.max(1),
        _ => return false,
    };
    budget.checked_sub(cost).map(|left| *budget = left).is_some()
        && node.inputs.iter().all(|&input| is_cheap(graph, input, budget))
}
