//! The groups of one straight graph, with its nodes gathered into the ops that the user has written.

use std::collections::BTreeSet;

use hashbrown::HashMap;

use super::{Explainer, Group, Item, Known, Role, Setting, Value, ValueId, sizes_for};
use crate::api::compile::fused::Fused;
use crate::base::error::Result;
use crate::ir::graph::{Form, Graph, Node, NodeId, OpId, OpPatternKind, Origin, Size};
use crate::passes::fuse::{Engine, Fusion, Reason};

/// A longer formula for a size says nothing at a glance.
const LONGEST_SIZE: usize = 16;

struct Straight<'a> {
    graph: &'a Graph,
    fusion: &'a Fusion,
    setting: &'a Setting,
    sizes: Option<&'a [i64]>,
    /// The number of its first group.
    first: usize,
    /// The last node of each use of an op.
    ends: HashMap<u32, NodeId>,
    /// For each stored node and each group that reads it, why that is another one.
    reasons: HashMap<(NodeId, usize), (OpPatternKind, Reason)>,
    /// The value of each stored node, and whether it is the last node of that.
    stored: HashMap<NodeId, (ValueId, bool)>,
}

impl Explainer {
    /// Gives the value of each output.
    pub fn straight(&mut self, fused: &Fused, setting: &Setting) -> Result<Vec<Vec<ValueId>>> {
        let (graph, fusion, first) = (&*fused.graph, &fused.fusion, self.explanation.groups.len());
        let operands = Vec::from_iter(setting.inputs.iter().map(|input| input.known));
        let sizes = sizes_for(graph, &operands, None).filter(|_| self.has_call);
        let (ends, reasons, stored) = Default::default();
        let mut straight = Straight { graph, fusion, setting, sizes: sizes.as_deref(), first, ends, reasons, stored };
        let members = straight.members();
        for &id in members.iter().flat_map(|own| &own.1) {
            if let Some((_, call)) = straight.origin(id).and_then(|origin| origin.call) {
                straight.ends.entry(call).and_modify(|end| *end = id.max(*end)).or_insert(id);
            }
        }
        // Of several readers in a group, that of the highest kind is what keeps a value out.
        for cut in &fusion.cuts {
            let known = straight.reasons.entry((cut.node, cut.to)).or_insert((cut.reader, cut.reason));
            *known = if cut.reader > known.0 { (cut.reader, cut.reason) } else { *known };
        }
        members.iter().for_each(|(group, nodes)| straight.add_group(self, *group, nodes));
        self.list(fused, setting, (&operands, sizes.is_some()), first)?;
        Ok(graph.outputs.iter().map(|output| Vec::from_iter(straight.stored.get(output).map(|own| own.0))).collect())
    }
}

impl Straight<'_> {
    /// The pass of a reshape, which is no group to the user, since it mostly costs nothing.
    fn reshape_of(&self, id: NodeId) -> Option<&[NodeId]> {
        let pass = &self.fusion.passes[self.fusion.home[id]?];
        (pass.engine == Engine::Reshape).then_some(&pass.nodes)
    }

    /// Each group with its nodes, in order. A reshape goes with its readers, or with its source if it is an output.
    fn members(&self) -> Vec<(usize, Vec<NodeId>)> {
        let Straight { graph, fusion, .. } = *self;

        let mut all = Vec::new();
        for (group, passes) in fusion.groups.iter().enumerate() {
            if fusion.passes[passes[0]].engine == Engine::Reshape {
                continue;
            }
            let passes = passes.iter().map(|&pass| &fusion.passes[pass]);
            let mut pending = Vec::from_iter(passes.flat_map(|pass| pass.nodes.iter().chain(&pass.roots)).copied());
            let mut nodes = BTreeSet::new();
            while let Some(id) = pending.pop() {
                let node = &graph.nodes[id];
                let is_op = !node.inputs.is_empty() || node.form == Form::Iota || self.group_of(id) == Some(group);
                if is_op && nodes.insert(id) {
                    pending.extend(node.inputs.iter().filter_map(|&input| self.reshape_of(input)).flatten());
                    nodes.extend(self.is_reshaped_output(id).then_some(id + 1));
                }
            }
            all.push((group, Vec::from_iter(nodes)));
        }
        all
    }

    fn group_of(&self, id: NodeId) -> Option<usize> {
        self.fusion.home[id].map(|pass| self.fusion.passes[pass].group)
    }

    /// Whether it is the copy that a reshape gets, if that is an output. The reshape is then the next node.
    fn is_reshaped_output(&self, id: NodeId) -> bool {
        id >= self.fusion.first_copy && self.graph.nodes.get(id + 1).is_some_and(|next| next.form == Form::Reshape)
    }

    /// `None` for a mere copy.
    fn origin(&self, id: NodeId) -> Option<&Origin> {
        let node = &self.graph.nodes[id + usize::from(self.is_reshaped_output(id))];
        (id < self.fusion.first_copy || node.form == Form::Reshape).then_some(&node.origin)
    }

    fn add_group(&mut self, explainer: &mut Explainer, group: usize, nodes: &[NodeId]) {
        let (graph, number) = (self.graph, explainer.explanation.groups.len());
        let passes = &self.fusion.groups[group];
        let kind = passes.iter().map(|&pass| self.fusion.passes[pass].kind).max().unwrap_or(OpPatternKind::ElementWise);
        let (mut values, mut places) = (Vec::new(), HashMap::<NodeId, usize>::new());
        for &input in nodes.iter().flat_map(|&id| &graph.nodes[id].inputs) {
            if !places.contains_key(&input)
                && let Some(value) = self.input(&graph.nodes[input])
            {
                for &producer in &value.inputs {
                    explainer.add_cut((producer, None), number, explainer.reason_between_runs(producer));
                }
                places.insert(input, values.len());
                values.push(value);
            }
        }
        // The nodes of one use of an op are one value, unless that would have to read a later one.
        let (first_op, mut uses, mut by_call) = (values.len(), Vec::<Vec<NodeId>>::new(), HashMap::new());
        for &id in nodes {
            let call = self.origin(id).and_then(|origin| origin.call).map(|call| call.1);
            let latest = graph.nodes[id].inputs.iter().filter_map(|input| places.get(input)).max().copied();
            let place = by_call.get(&call).copied().filter(|&place| call.is_some() && latest <= Some(place));
            let place = place.unwrap_or(first_op + uses.len());
            uses.resize(uses.len().max(place + 1 - first_op), Vec::new());
            uses[place - first_op].push(id);
            by_call.insert(call, place);
            places.insert(id, place);
        }
        for (place, own) in (first_op..).zip(&uses) {
            let mut value = self.op(own, nodes);
            for (id, &input) in own.iter().flat_map(|&id| graph.nodes[id].inputs.iter().map(move |input| (id, input))) {
                let stored = self.stored.get(&input).filter(|_| !places.contains_key(&input)).copied();
                if let Some((stored, is_last)) = stored {
                    let reason = match self.reasons.get(&(input, group)).filter(|_| self.reshape_of(id).is_none()) {
                        Some(known) => known.1,
                        None => Reason::of_kinds(graph.nodes[input].kind, kind).unwrap_or(Reason::Reshaped),
                    };
                    let step = (!is_last).then(|| self.label(&graph.nodes[input], false));
                    explainer.add_cut((stored, step), number, &reason.to_string());
                }
                value.inputs.extend(
                    stored.map(|own| own.0).or(places.get(&input).filter(|at| **at != place).map(|&at| (number, at))),
                );
            }
            value.inputs.sort_unstable();
            value.inputs.dedup();
            values.push(value);
        }
        let is_stored = |&&id: &&NodeId| self.group_of(id) == Some(group) || id >= self.fusion.first_copy;
        let is_last = |id: &NodeId| {
            uses[places[id] - first_op].last() == Some(id) || graph.nodes[*id].kind == OpPatternKind::NonFusible
        };
        let stored =
            Vec::from_iter(nodes.iter().filter(is_stored).map(|id| (*id, ((number, places[id]), is_last(id)))));
        self.stored.extend(stored);

        let spans = values.iter().flat_map(|value| &value.spans);
        let mut lines = Vec::from_iter(spans.filter_map(|&span| explainer.line(Some(span))));
        lines.sort_unstable();
        lines.dedup();
        let (ops, section) =
            (values.iter().flat_map(|value| value.ops.clone()).collect(), explainer.open.last().copied());
        let broadcasts = nodes.iter().map(|&id| &graph.nodes[id]).any(|node| {
            let mut operands = node.inputs.iter().map(|&input| &graph.nodes[input].shape);
            operands.any(|shape| !shape.is_empty() && *shape != node.shape)
        });
        let home = (std::ptr::from_ref(graph).addr(), number - self.first);
        explainer.explanation.groups.push(Group {
            home,
            kind,
            broadcasts,
            ops,
            lines,
            passes: passes.len(),
            values,
            section,
        });
        explainer.add(Item::Group(number));
    }

    /// The value of a parameter, unless that is only a number which a procedure has worked out.
    fn input(&self, node: &Node) -> Option<Value> {
        let Form::Param(param) = node.form else { return None };
        let operand = self.setting.inputs.get(param)?;
        let is_shown = operand.name.is_some() || !operand.producers.is_empty() || !node.shape.is_empty();
        let shape = operand.known.filter(|_| self.sizes.is_none()).map(Known::layout);
        is_shown.then(|| Value {
            role: Role::Input,
            name: operand.name.clone(),
            ops: Vec::new(),
            spans: Vec::new(),
            dtype_and_shape: match shape.filter(|layout| !layout.shape().is_empty()) {
                Some(layout) => format!("{}{:?}", node.dtype, layout.shape()),
                None => self.type_of(node),
            },
            inputs: operand.producers.clone(),
        })
    }

    /// The value of `own`, which are some of a group's `nodes`. It has no inputs yet.
    fn op(&self, own: &[NodeId], nodes: &[NodeId]) -> Value {
        let (graph, id) = (self.graph, own[own.len() - 1]);
        let (last, origin) = (&graph.nodes[id], self.origin(id));
        let call = origin.and_then(|origin| origin.call);
        let is_finished = call.is_none_or(|call| nodes.binary_search(&self.ends[&call.1]).is_ok());
        let is_swept = |call: usize| own.iter().any(|&id| graph.nodes[id].form == Form::Host(call));
        let mut swept = Vec::from_iter(graph.absorbed.iter().filter(|own| is_swept(own.0)).map(|own| &own.1));
        swept.retain(|node| node.origin.call != call);
        swept.dedup_by_key(|node| node.origin.call);
        let label = if origin.is_some() { self.label(last, is_finished) } else { "copy".into() };
        Value {
            role: Role::Op(own.iter().map(|&id| graph.nodes[id].kind).max().unwrap_or(last.kind)),
            name: own.iter().rev().find_map(|&id| self.origin(id)?.name.as_deref()).map(String::from),
            ops: swept.iter().map(|node| self.label(node, true)).chain([label]).collect(),
            spans: swept.iter().map(|node| &node.origin).chain(origin).filter_map(|origin| origin.span).collect(),
            dtype_and_shape: self.type_of(last),
            inputs: Vec::new(),
        }
    }

    fn label(&self, node: &Node, is_finished: bool) -> String {
        let own = self.graph.label(node);
        let step = own.rsplit('.').next().unwrap_or_default().trim_start_matches('_');
        let called = node.origin.call.map(|(op, _)| self.graph.ops[op.0 as usize].name.trim_start_matches('_'));
        let label = match called {
            _ if matches!(node.form, Form::Const(_) | Form::Size(_)) => "constant".into(),
            // Python's exact arithmetic is worked out for whichever op first needs it, and is no step of that.
            _ if own == "int" => own.clone(),
            Some(op) if is_finished || op == step => op.into(),
            Some(op) => format!("{op}.{step}"),
            None if node.op == OpId::LEAF => step.into(),
            None => own.clone(),
        };
        self.setting.op.as_ref().map_or_else(|| label.clone(), |op| format!("{op}.{label}"))
    }

    fn type_of(&self, node: &Node) -> String {
        let show = |size: &Size| match self.sizes.and_then(|sizes| size.eval(sizes).ok()) {
            Some(value) => value.to_string(),
            // A run tells its own sizes from the signature's by a prime, and numbers those that have no name.
            None => Some(
                unclamped(self.graph, size).as_ref().unwrap_or(size).show(&self.graph.size_names).replace('\'', ""),
            )
            .filter(|text| !text.contains(['#', '%']) && (text.len() <= LONGEST_SIZE || !text.contains('(')))
            .unwrap_or_else(|| "?".into()),
        };
        let shape = Vec::from_iter(node.shape.iter().map(show)).join(", ");
        if shape.is_empty() { node.dtype.to_string() } else { format!("{}[{shape}]", node.dtype) }
    }
}

/// A size as a user would write it, such as `n - 2`: without the clamps that slices need only on short axes.
fn unclamped(graph: &Graph, size: &Size) -> Option<Size> {
    const LONG: i64 = 1 << 20;
    let (&[named], None) = (&size.names()[..], size.as_named()) else { return None };
    let at = |length: i64| size.eval(&vec![length; graph.size_names.len()]).ok();
    let slope = at(LONG + 1)?.checked_sub(at(LONG)?)?;
    let offset = at(LONG)?.checked_sub(slope.checked_mul(LONG)?)?;
    let line = &(&Size::named(named) * &Size::Const(slope)) + &Size::Const(offset);
    let agrees = |length: i64| at(length) == slope.checked_mul(length).and_then(|own| own.checked_add(offset));
    [65, 1000, 3 * LONG + 7].into_iter().all(agrees).then_some(line)
}
