//! Places a graph's values in rows, so that each edge leads down to the next row.
//!
//! A value that is read further down has a **lane**: a narrow slot in each row between, so that no edge crosses a box.

use hashbrown::HashMap;

use crate::api::compile::explain::{Group, ValueId};

const GAP: f64 = 14.0;
const LANE_WIDTH: f64 = 4.0;
const SWEEPS: usize = 8;

pub(super) struct Slot {
    pub value: ValueId,
    pub row: usize,
    pub is_lane: bool,
    pub width: f64,
    /// Of its middle.
    pub x: f64,
    /// The slots of the row before from which an edge leads to it.
    pub above: Vec<usize>,
    below: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Layout {
    pub slots: Vec<Slot>,
    /// The slots of each row, from left to right, and its group.
    pub rows: Vec<(Vec<usize>, usize)>,
    /// Where a value is in a row, as a box or in its lane.
    places: HashMap<(ValueId, usize), usize>,
    pub width: f64,
}

/// The row of each value within its group. Each stands as close as it can to its first reader.
fn rows_of(id: usize, group: &Group, count: usize) -> Vec<usize> {
    let inputs = |at: usize| group.values[at].inputs.iter().filter(|input| input.0 == id).map(|input| input.1);
    let mut rows = Vec::<usize>::new();
    for at in 0..count {
        rows.push(inputs(at).map(|input| rows[input] + 1).max().unwrap_or(0));
    }
    let mut lowest = vec![None; count];
    for at in (0..count).rev() {
        rows[at] = lowest[at].unwrap_or(rows[at]);
        inputs(at).for_each(|input| lowest[input] = Some(lowest[input].unwrap_or(usize::MAX).min(rows[at] - 1)));
    }
    rows
}

impl Layout {
    /// `widths` has those of the boxes of the first values of the first groups.
    pub fn new(groups: &[Group], widths: &[Vec<f64>]) -> Self {
        let (mut layout, mut homes) = (Layout::default(), HashMap::<ValueId, usize>::new());
        for (id, (group, widths)) in groups.iter().zip(widths).enumerate() {
            let (first, rows) = (layout.rows.len(), rows_of(id, group, widths.len()));
            layout.rows.resize(first + rows.iter().max().map_or(0, |last| last + 1), (Vec::new(), id));
            for (at, (row, &width)) in rows.into_iter().zip(widths).enumerate() {
                let inputs = group.values[at].inputs.iter().filter_map(|input| homes.get(input));
                let above = inputs.map(|&home| layout.lead_down(home, first + row - 1)).collect();
                homes.insert((id, at), layout.add((id, at), first + row, Some(width), above));
            }
        }
        layout.arrange();
        layout
    }

    pub fn slot(&self, value: ValueId, row: usize) -> Option<&Slot> {
        self.places.get(&(value, row)).map(|&slot| &self.slots[slot])
    }

    /// How far sideways any edge to these slots goes.
    pub fn longest_reach(&self, slots: &[usize]) -> f64 {
        let edges = slots.iter().flat_map(|&to| self.slots[to].above.iter().map(move |&from| [from, to]));
        edges.map(|[from, to]| (self.slots[from].x - self.slots[to].x).abs()).fold(0.0, f64::max)
    }

    /// A lane has no `width`.
    fn add(&mut self, value: ValueId, row: usize, width: Option<f64>, above: Vec<usize>) -> usize {
        let (id, is_lane, width) = (self.slots.len(), width.is_none(), width.unwrap_or(LANE_WIDTH));
        above.iter().for_each(|&source| self.slots[source].below.push(id));
        self.slots.push(Slot { value, row, is_lane, width, x: 0.0, above, below: Vec::new() });
        self.rows[row].0.push(id);
        self.places.insert((value, row), id);
        id
    }

    /// The slot in row `last` of the value whose box is `home`.
    fn lead_down(&mut self, home: usize, last: usize) -> usize {
        let Slot { value, row, .. } = self.slots[home];
        (row + 1..=last).fold(home, |above, row| {
            self.places.get(&(value, row)).copied().unwrap_or_else(|| self.add(value, row, None, vec![above]))
        })
    }

    /// Moves each slot towards its neighbours, down the rows and up again.
    fn arrange(&mut self) {
        let rows = 0..self.rows.len();
        rows.clone().for_each(|row| self.settle(row, |_| &[]));
        for _ in 0..SWEEPS {
            rows.clone().for_each(|row| self.settle(row, |slot| &slot.above));
            rows.clone().rev().for_each(|row| self.settle(row, |slot| &slot.below));
            // Parts that no edge joins would drift apart.
            self.slots.iter_mut().for_each(|slot| slot.x *= 0.7);
        }
        rows.clone().rev().for_each(|row| self.settle(row, |slot| &slot.below));
        rows.for_each(|row| self.settle(row, |slot| &slot.above));
        let left = self.slots.iter().map(|slot| slot.x - slot.width / 2.0).fold(f64::INFINITY, f64::min);
        self.slots.iter_mut().for_each(|slot| slot.x = (slot.x - left).round());
        self.width = self.slots.iter().map(|slot| slot.x + slot.width / 2.0).fold(0.0, f64::max);
    }

    /// Puts each slot of a row as close to the middle of its `neighbours` as the others let it.
    fn settle(&mut self, row: usize, neighbours: fn(&Slot) -> &[usize]) {
        let wish = |&id: &usize| {
            let (slot, own) = (&self.slots[id], neighbours(&self.slots[id]));
            let x = if own.is_empty() {
                slot.x
            } else {
                own.iter().map(|&own| self.slots[own].x).sum::<f64>() / own.len() as f64
            };
            // A slot that nothing pulls gives way, and a lane keeps straight.
            (
                id,
                x,
                if own.is_empty() {
                    0.05
                } else if slot.is_lane {
                    3.0
                } else {
                    1.0
                },
            )
        };
        let mut wishes = Vec::from_iter(self.rows[row].0.iter().map(wish));
        wishes.sort_by(|a, b| a.1.total_cmp(&b.1));
        // Slots that would overlap move as one block: its count, its weight, and the weighted sum of its wishes.
        let (mut blocks, mut offsets, mut end) = (Vec::<(usize, f64, f64)>::new(), Vec::new(), 0.0);
        for &(id, x, weight) in &wishes {
            let offset = end + self.slots[id].width / 2.0;
            end += self.slots[id].width + GAP;
            offsets.push(offset);
            let mut block = (1, weight, weight * (x - offset));
            while let Some(last) = blocks.pop_if(|last| last.2 / last.1 > block.2 / block.1) {
                block = (last.0 + block.0, last.1 + block.1, last.2 + block.2);
            }
            blocks.push(block);
        }
        let starts = blocks.iter().flat_map(|block| std::iter::repeat_n(block.2 / block.1, block.0));
        for ((wish, offset), start) in wishes.iter().zip(offsets).zip(starts) {
            self.slots[wish.0].x = start + offset;
        }
        self.rows[row].0 = wishes.into_iter().map(|wish| wish.0).collect();
    }
}
