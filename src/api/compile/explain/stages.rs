//! The stages of a compile, as text.

use std::fmt::Write;
use std::str::FromStr;

use super::{Explainer, Item, Known, Setting, sizes_for};
use crate::api::compile::fused::Fused;
use crate::base::error::{Error, Result, bail, error};
use crate::base::tensor::Layout;
use crate::ir::graph::Graph;
use crate::passes::lower::{Program, Role};
use crate::runtime::{Layouts, Legend, TYPICAL_SIZE};

/// A stage of the compile that can be printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// The typed graph, after simplifying.
    Graph,
    /// The passes, with their lane code.
    Lanes,
    /// Cranelift's IR.
    Clif,
    /// The machine code.
    Asm,
    /// The groups, for Graphviz.
    Dot,
    /// The tiles, the loops and how each operand is reached, which depend on a call's sizes and strides.
    Plan,
    /// A picture of the source, the graph, the loops and the cuts, as one SVG file that needs no other.
    Svg,
}

impl FromStr for Stage {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "graph" => Stage::Graph,
            "lanes" => Stage::Lanes,
            "clif" => Stage::Clif,
            "asm" => Stage::Asm,
            "dot" => Stage::Dot,
            "plan" => Stage::Plan,
            "svg" => Stage::Svg,
            _ => bail!(Option, "unknown stage `{name}`; the stages are graph, lanes, plan, clif, asm, dot and svg"),
        })
    }
}

impl Explainer {
    /// Adds the text of its stage for one straight graph, which has the groups from `first` on. `has_sizes` says
    /// whether the operands tell all of those.
    pub(super) fn list(
        &mut self,
        fused: &Fused,
        setting: &Setting,
        (operands, has_sizes): (&[Option<Known>], bool),
        first: usize,
    ) -> Result<()> {
        let Some(stage) = self.stage.filter(|stage| !matches!(stage, Stage::Dot | Stage::Svg)) else { return Ok(()) };
        let (graph, names) = (&*fused.graph, names(&fused.graph, setting));
        if graph.outputs.is_empty() && setting.run.is_some() && stage != Stage::Graph {
            return Ok(());
        }
        let executable = fused.executable.as_deref();
        let executable =
            executable.ok_or_else(|| error!(Option, "with `backend=interp` there is no generated code to show"));
        let sizes = sizes_for(graph, operands, Some(TYPICAL_SIZE)).filter(|_| self.has_call);
        let call = sizes.as_deref().map(|sizes| Layouts { sizes, arguments: layouts(graph, setting) });
        let text = match stage {
            Stage::Lanes => lanes(graph, &executable?.program, &names),
            Stage::Clif => executable?.listing(graph, call)?.clif,
            Stage::Asm => executable?.listing(graph, call)?.asm,
            Stage::Plan => {
                let groups =
                    Vec::from_iter((first..self.explanation.groups.len()).map(|id| self.explanation.heading(id)));
                executable?.show_plan(
                    graph,
                    call,
                    Legend { arguments: &names, groups: &groups, threads: self.threads },
                )?
            }
            _ => graph.to_string(),
        };
        if let Some(run) = setting.run {
            let needs_sizes = matches!(stage, Stage::Plan | Stage::Clif | Stage::Asm) && self.has_call;
            let heading = self.heading((run, setting.is_skipped), first, needs_sizes.then_some(has_sizes));
            self.listing += &format!("{}{heading}:\n", if self.listing.is_empty() { "" } else { "\n" });
        }
        self.listing += &text;
        Ok(())
    }

    /// `has_sizes` is present if the text depends on those of the call.
    fn heading(&self, (run, is_skipped): (usize, bool), first: usize, has_sizes: Option<bool>) -> String {
        let mut lines = Vec::from_iter(self.explanation.groups[first..].iter().flat_map(|group| group.lines.clone()));
        lines.sort_unstable();
        lines.dedup();
        let mut text = format!("run {run}");
        text.extend(super::show_lines(&lines).map(|place| format!(", for {place}")));
        if let Some((_, Item::Section { title, .. })) = self.open.last().map(|&at| &self.explanation.outline[at]) {
            let _ = write!(
                text,
                ", in the {title}{}",
                if has_sizes == Some(true) { ", as of its first round" } else { "" }
            );
        }
        if has_sizes == Some(false) {
            let cause =
                if is_skipped { "this call does not reach it" } else { "the inputs alone do not tell its sizes" };
            let _ = write!(text, "; {cause}, so {TYPICAL_SIZE} stands in for each size that is not known");
        }
        text
    }
}

/// Those of the inputs, and then of the outputs.
fn names(graph: &Graph, setting: &Setting) -> Vec<String> {
    let inputs = graph.params.iter().zip(&setting.inputs);
    let inputs = inputs.enumerate().map(|(at, (param, input))| {
        input.name.clone().unwrap_or_else(|| format!("{}{at}", if param.shape.is_empty() { "number" } else { "array" }))
    });
    let name = |at: usize| setting.outputs.get(at).and_then(|output| output.name.clone());
    inputs.chain((0..graph.outputs.len()).map(|at| name(at).unwrap_or_else(|| format!("out{at}")))).collect()
}

/// Likewise, for the arrays that are known. The graph takes a complex one as its parts.
fn layouts(graph: &Graph, setting: &Setting) -> Vec<Option<Layout>> {
    let ranks = graph.params.iter().map(|param| param.shape.len());
    let ranks = ranks.chain(graph.outputs.iter().map(|&id| graph.nodes[id].shape.len()));
    let layout = |(known, rank): (Option<Known>, usize)| match known? {
        Known::Number(_) => None,
        Known::Array(layout) if layout.shape().len() == rank => Some(layout),
        Known::Array(layout) => Some(layout.split_complex()),
    };
    setting.inputs.iter().chain(&setting.outputs).map(|operand| operand.known).zip(ranks).map(layout).collect()
}

fn lanes(graph: &Graph, program: &Program, names: &[String]) -> String {
    let buffer = |id: usize| names.get(id).cloned().unwrap_or_else(|| format!("buffer{id}"));
    let mut text = String::new();
    for group in program.groups() {
        let _ = writeln!(text, "group, tiled over {}", graph.show_shape(&group.shared));
        for (pass, piece) in group.passes.iter().flat_map(|pass| pass.pieces.iter().map(move |piece| (pass, piece))) {
            let reduced = if pass.reduced.is_empty() {
                String::new()
            } else {
                format!(", reducing {:?}", Vec::from_iter(pass.reduced.iter()))
            };
            let _ = writeln!(text, "pass over {}{reduced}", graph.show_shape(&pass.space));
            for (id, operand) in piece.operands.iter().enumerate() {
                let name = if matches!(operand.role, Role::Index | Role::Position | Role::Status) {
                    String::new()
                } else {
                    buffer(operand.buffer)
                };
                let _ = writeln!(text, "  operand{id}: {:?} {name}{}", operand.role, graph.show_index(&operand.index));
            }
            let _ = write!(text, "{}", program.strips[piece.strip]);
        }
    }
    text
}
