//! Gives each stored value a buffer, and lets buffers that are never live together share memory.

use hashbrown::HashMap;

use super::{Buffer, BufferId, Place, Task};
use crate::base::tensor::{DType, Scalar};
use crate::ir::graph::{Form, Graph, NodeId, Shape, Size};
use crate::passes::fuse::{Engine, Fusion};

pub(super) struct Buffers {
    list: Vec<Buffer>,
    of_node: Vec<BufferId>,
    constants: HashMap<Scalar, BufferId>,
    pub nowhere: BufferId,
}

impl Buffers {
    pub fn new(graph: &Graph, fusion: &Fusion) -> Self {
        let argument = |dtype, shape: &Shape| Buffer { place: Place::Argument, dtype, shape: shape.clone() };
        let mut list: Vec<Buffer> = graph.params.iter().map(|param| argument(param.dtype, &param.shape)).collect();
        let mut of_node = vec![None; graph.nodes.len()];
        for &output in &graph.outputs {
            of_node[output] = Some(list.len());
            list.push(argument(graph.nodes[output].dtype, &graph.nodes[output].shape));
        }
        let nowhere = list.len();
        list.push(Buffer { place: Place::Nowhere, dtype: DType::I64, shape: Shape::new() });

        let mut leaves_group = vec![false; graph.nodes.len()];
        fusion.cuts.iter().for_each(|cut| leaves_group[cut.node] = true);
        for (id, node) in graph.nodes.iter().enumerate() {
            let place = match (&node.form, fusion.home[id]) {
                (Form::Param(index), _) => {
                    of_node[id] = Some(*index);
                    continue;
                }
                (Form::Variable(index), _) => Place::Variable(*index),
                (Form::Host(_), _) | (_, None) => continue,
                _ if of_node[id].is_some() => continue,
                (form, Some(home)) => {
                    let pass = &fusion.passes[home];
                    let stored_axis = |&axis: &usize| match form {
                        Form::Reduce { axes, .. } if node.shape.len() < pass.space.len() => {
                            axis - axes.iter().filter(|&reduced| reduced < axis).count()
                        }
                        _ => axis,
                    };
                    let stays = !leaves_group[id] && matches!(pass.engine, Engine::Loops | Engine::Product);
                    Place::Scratch { slot: 0, tile_axes: stays.then(|| pass.shared.iter().map(stored_axis).collect()) }
                }
            };
            of_node[id] = Some(list.len());
            list.push(Buffer { place, dtype: node.dtype, shape: node.shape.clone() });
        }
        Buffers {
            list,
            of_node: of_node.into_iter().map(|buffer| buffer.unwrap_or(nowhere)).collect(),
            constants: HashMap::new(),
            nowhere,
        }
    }

    /// The buffer of a parameter, a variable or a stored node.
    pub fn of(&self, node: NodeId) -> BufferId {
        debug_assert_ne!(self.of_node[node], self.nowhere, "%{node} is not in memory");
        self.of_node[node]
    }

    pub fn constant(&mut self, value: Scalar) -> BufferId {
        *self.constants.entry(value).or_insert_with(|| {
            self.list.push(Buffer { place: Place::Constant(value), dtype: value.dtype(), shape: Shape::new() });
            self.list.len() - 1
        })
    }

    /// A buffer for a result that a host kernel must write, although nothing reads it.
    pub fn unread(&mut self, dtype: DType, shape: &Shape) -> BufferId {
        self.list.push(Buffer { place: Place::Scratch { slot: 0, tile_axes: None }, dtype, shape: shape.clone() });
        self.list.len() - 1
    }

    /// The panels of one product. Each plan gives them their shapes.
    pub fn panels(&mut self, dtype: DType) -> [BufferId; 3] {
        [(); 3].map(|()| self.unread(dtype, &Shape::new()))
    }

    /// Assigns the scratch slots, and says how many there are.
    pub fn share_slots(mut self, tasks: &[Task]) -> (Vec<Buffer>, usize) {
        let uses: Vec<Vec<BufferId>> = tasks.iter().map(Task::buffers).collect();
        let mut last_use = vec![0; self.list.len()];
        for (at, task) in tasks.iter().enumerate().rev() {
            uses[at].iter().for_each(|&buffer| last_use[buffer] = last_use[buffer].max(at));
            // A reshape may turn out to be its source's memory.
            if let Task::Reshape { source, buffer } = task {
                last_use[source.buffer] = last_use[source.buffer].max(last_use[*buffer]);
            }
        }
        let mut dying = vec![vec![]; tasks.len()];
        let mut placed = vec![false; self.list.len()];
        let mut free: Vec<(usize, BufferId)> = vec![];
        let mut slots = 0;
        for (at, buffers) in uses.iter().enumerate() {
            for &id in buffers {
                if !matches!(self.list[id].place, Place::Scratch { .. }) || std::mem::replace(&mut placed[id], true) {
                    continue;
                }
                // A slot is as large as its largest tenant, so look a short way for one of the same shape.
                let recent = || (0..free.len()).rev().take(16);
                let alike = recent().find(|&at| self.list[free[at].1].shape == self.list[id].shape);
                // Totals that wait in the slots of their terms would leave each later term to open a new one.
                let rank = |id: BufferId| self.list[id].shape.iter().filter(|size| **size != Size::ONE).count();
                let is_brief = last_use[id] <= at + 1;
                let found = alike.or_else(|| recent().find(|&at| is_brief || rank(free[at].1) <= rank(id)));
                let (chosen, largest) = found.map_or((slots, id), |at| free.remove(at));
                slots = slots.max(chosen + 1);
                dying[last_use[id]].push((chosen, std::cmp::max_by_key(largest, id, |&tenant| rank(tenant))));
                if let Place::Scratch { slot, .. } = &mut self.list[id].place {
                    *slot = chosen;
                }
            }
            free.append(&mut dying[at]);
        }
        (self.list, slots)
    }
}
