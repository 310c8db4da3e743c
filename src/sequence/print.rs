//! The steps as text.

use std::fmt::Write;

use super::{Action, Operand, Repeat, Sequence, Step, Transfer, Window};
use crate::graph::Graph;

impl Sequence {
    /// `graph` is the one that it was made from, and `name` gives what to call a segment.
    pub fn show(&self, graph: &Graph, name: &dyn Fn(usize) -> String) -> String {
        let mut text = String::new();
        Printer { sequence: self, graph, name }.show_steps(&self.steps, 0, &mut text);
        text
    }
}

struct Printer<'a> {
    sequence: &'a Sequence,
    graph: &'a Graph,
    name: &'a dyn Fn(usize) -> String,
}

impl Printer<'_> {
    fn show_steps(&self, steps: &[Step], depth: usize, text: &mut String) {
        let (graph, margin) = (self.graph, "  ".repeat(depth));
        for step in steps {
            match step {
                Step::Transfer(transfer) => {
                    let _ = writeln!(text, "{margin}{}", self.show_transfer(&self.sequence.transfers[*transfer]));
                }
                Step::Loop(repeat) => {
                    let Repeat { iterations, entry, body, .. } = &**repeat;
                    let (count, index) =
                        (iterations.count.show(&graph.size_names), &graph.size_names[iterations.index]);
                    let _ = writeln!(text, "{margin}{count} times, by {index}:");
                    if !entry.is_empty() {
                        let _ = writeln!(text, "{margin}  the first time:");
                        self.show_steps(entry, depth + 2, text);
                    }
                    self.show_steps(body, depth + 1, text);
                }
            }
        }
    }

    fn show_transfer(&self, Transfer { action, inputs, outputs, .. }: &Transfer) -> String {
        let graph = self.graph;
        let window = |Window { store, index, .. }: &Window| {
            let name = match self.sequence.stores[*store].argument {
                Some(param) if param < graph.params.len() => graph.params[param].name.clone(),
                Some(output) => format!("out{}", output - graph.params.len()),
                None => format!("store{store}"),
            };
            name + &index.as_ref().map_or(String::new(), |index| graph.show_index(index))
        };
        let operand = |operand: &Operand| match operand {
            Operand::Window(own) => window(own),
            Operand::Size(size) => size.show(&graph.size_names),
        };
        let inputs = Vec::from_iter(inputs.iter().map(operand)).join(", ");
        let outputs = Vec::from_iter(outputs.iter().map(window)).join(", ");
        match action {
            Action::Compute(segment) => format!("{outputs} = {} on ({inputs})", (self.name)(*segment)),
            Action::Copy => format!("{outputs} = {inputs}"),
            Action::Move => format!("{outputs} = move({inputs})"),
            Action::Measure(measure) => format!("{} = {inputs}", graph.size_names[measure.size]),
        }
    }
}
