//! Drops the parameters that a graph does not need.

use super::{Form, Graph, Node, NodeId, Requirement, Size};

impl Graph {
    /// Those that the outputs need.
    pub(super) fn needed_nodes(&self) -> Vec<bool> {
        self.live_nodes(self.outputs.iter().copied())
    }

    fn live_nodes(&self, outputs: impl IntoIterator<Item = NodeId>) -> Vec<bool> {
        let mut is_live = vec![false; self.nodes.len()];
        outputs.into_iter().for_each(|id| is_live[id] = true);
        for (id, node) in self.nodes.iter().enumerate().rev() {
            if is_live[id] {
                let models = self.ordered_like.iter().filter(|known| known.0 == id).map(|known| &known.1);
                node.inputs.iter().chain(models).for_each(|&input| is_live[input] = true);
            }
        }
        is_live
    }

    pub fn has_gather(&self) -> bool {
        self.nodes.iter().any(is_gather)
    }

    pub fn has_unused_gather(&self) -> bool {
        self.has_gather()
            && self.nodes.iter().zip(self.needed_nodes()).any(|(node, is_live)| is_gather(node) && !is_live)
    }

    /// Also keeps each output whose indices nothing that is kept would check.
    pub fn keep_gathers(&self, is_kept: &mut [bool]) {
        for place in (0..self.outputs.len()).rev().filter(|_| self.has_gather()) {
            let source = |&id: &NodeId| {
                self.nodes[id]
                    .inputs
                    .first()
                    .copied()
                    .filter(|_| matches!(self.nodes[id].form, Form::View(_) | Form::Reshape))
            };
            if let Some(id) =
                std::iter::successors(Some(self.outputs[place]), source).find(|&id| is_gather(&self.nodes[id]))
            {
                let kept = self.outputs.iter().zip(&*is_kept).filter(|output| *output.1).map(|output| *output.0);
                is_kept[place] |= !self.live_nodes(kept)[id];
            }
        }
    }

    /// Removes what no output needs, and says which parameters are left. One also stays for a size that it gives.
    pub fn trim(&mut self) -> Vec<bool> {
        self.forget_unused_measures();
        if !self.is_straight() {
            return vec![true; self.params.len()];
        }
        let (mut is_live, mut is_used) = (self.needed_nodes(), vec![false; self.size_names.len()]);
        let live = self.nodes.iter().zip(&is_live).filter(|node| *node.1).flat_map(|(node, _)| self.sizes_of(node));
        for size in live.chain(self.requirements.iter().flat_map(Requirement::sizes)) {
            size.visit_names(&mut |named| is_used[named] = true);
        }
        for (place, size) in self.abbreviations.iter().rev() {
            if is_used[*place] {
                size.visit_names(&mut |named| is_used[named] = true);
            }
        }
        self.abbreviations.retain(|known| is_used[known.0]);
        self.size_params.retain(|known| is_used[known.0]);
        let mut is_kept = Vec::from_iter(
            self.params.iter().map(|param| param.shape.iter().flat_map(Size::names).any(|named| is_used[named])),
        );
        self.size_params.iter().for_each(|known| is_kept[known.1] = true);
        for (node, is_live) in self.nodes.iter().zip(&mut is_live) {
            if let Form::Param(param) = node.form {
                is_kept[param] |= *is_live;
                *is_live = is_kept[param];
            }
        }
        let (params, nodes) = (places(&is_kept), places(&is_live));
        self.row_major.retain(|&id| is_live[id]);
        self.ordered_like.retain(|known| is_live[known.0]);
        self.ordered_like.iter_mut().for_each(|known| *known = (nodes[known.0], nodes[known.1]));
        retain(&mut self.params, &is_kept);
        retain(&mut self.nodes, &is_live);
        self.size_params.iter_mut().for_each(|known| known.1 = params[known.1]);
        self.outputs.iter_mut().chain(&mut self.row_major).for_each(|id| *id = nodes[*id]);
        for node in &mut self.nodes {
            node.inputs.iter_mut().for_each(|id| *id = nodes[*id]);
            if let Form::Param(param) = &mut node.form {
                *param = params[*param];
            }
        }
        is_kept
    }
}

fn is_gather(node: &Node) -> bool {
    matches!(node.form, Form::Gather { clip: false, .. })
}

/// Where each item is once those before it that are not kept have gone.
fn places(is_kept: &[bool]) -> Vec<usize> {
    is_kept.iter().scan(0, |next, &is_kept| Some(std::mem::replace(next, *next + usize::from(is_kept)))).collect()
}

pub(crate) fn retain<T>(items: &mut Vec<T>, is_kept: &[bool]) {
    let mut is_kept = is_kept.iter();
    items.retain(|_| is_kept.next().is_none_or(|is_kept| *is_kept));
}
