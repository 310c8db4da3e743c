//! What the compiler did, for people.

use std::fmt::{self, Write};
use std::str::FromStr;

use crate::base::arguments::Input;
use crate::base::error::{Error, Result, bail, error};
use crate::ir::graph::{Form, Graph, OpPatternKind};
use crate::passes::fuse::{Engine, Fusion};
use crate::passes::lower::{Program, Role};
use crate::runtime::Executable;

/// How a kernel's ops were fused.
#[derive(Clone, Debug)]
pub struct Explanation {
    groups: Vec<Group>,
    cuts: Vec<Cut>,
    /// For a procedure, its text.
    steps: String,
}

/// Ops that run together, in one pass over memory.
#[derive(Clone, Debug)]
pub struct Group {
    kind: OpPatternKind,
    /// Whether some op of it spreads a tensor over a larger shape.
    broadcasts: bool,
    ops: Vec<String>,
}

/// A value that one group stores for another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cut {
    from: usize,
    to: usize,
    reason: String,
}

impl Group {
    /// The highest kind of its ops.
    pub fn kind(&self) -> OpPatternKind {
        self.kind
    }

    /// Whether a test may call it `kind`. `x * x` has a Broadcast op, and is ElementWise all the same.
    pub(crate) fn is(&self, kind: OpPatternKind) -> bool {
        self.kind == kind
            || (self.kind, kind, self.broadcasts) == (OpPatternKind::Broadcast, OpPatternKind::ElementWise, false)
    }

    /// The names of its ops, in order. An op that is an expansion appears as what it expands to, and a step that
    /// is no op by itself after the op that took it: `softmax.max`, `subtract`, `exp`, `softmax.sum`, ...
    pub fn ops(&self) -> &[String] {
        &self.ops
    }
}

impl Cut {
    /// The group that stores the value.
    pub fn from(&self) -> usize {
        self.from
    }

    /// The group that reads it.
    pub fn to(&self) -> usize {
        self.to
    }

    /// Why the two are not one, in words.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl Explanation {
    pub(super) fn new(graph: &Graph, fusion: &Fusion) -> Self {
        // A reshape is no group to the user, since it mostly costs nothing. It takes the number of its source's group.
        let is_reshape = |group: usize| fusion.passes[fusion.groups[group][0]].engine == Engine::Reshape;
        let (mut groups, mut numbers) = (vec![], vec![None; fusion.groups.len()]);
        for (id, members) in fusion.groups.iter().enumerate().filter(|(id, _)| !is_reshape(*id)) {
            let passes = || members.iter().map(|&pass| &fusion.passes[pass]);
            let mut nodes: Vec<_> = passes().flat_map(|pass| &pass.nodes).collect();
            nodes.sort_unstable();
            nodes.dedup();
            let is_op = |id: usize| {
                !graph.nodes[id].inputs.is_empty() || matches!(graph.nodes[id].form, Form::Iota | Form::Host(_))
            };
            let name = |&id: &usize| {
                if id >= fusion.first_copy { "copy".into() } else { graph.label(&graph.nodes[id]) }
            };
            numbers[id] = Some(groups.len());
            let kind = passes().map(|pass| pass.kind).max().unwrap_or(OpPatternKind::ElementWise);
            let broadcasts = nodes.iter().any(|&&id| {
                let mut operands = graph.nodes[id].inputs.iter().map(|&input| &graph.nodes[input].shape);
                operands.any(|shape| !shape.is_empty() && *shape != graph.nodes[id].shape)
            });
            let absorbed = |id: &usize| {
                let form = graph.nodes[*id].form.clone();
                graph.absorbed.iter().filter(move |own| form == Form::Host(own.0)).map(|own| graph.label(&own.1))
            };
            let ops =
                nodes.into_iter().filter(|&&id| is_op(id)).flat_map(|id| absorbed(id).chain([name(id)])).collect();
            groups.push(Group { kind, broadcasts, ops });
        }
        let mut edges: Vec<_> = fusion.cuts.iter().collect();
        edges.sort_by_key(|cut| cut.to);
        let mut cuts = vec![];
        for cut in edges {
            match (numbers[cut.from], numbers[cut.to]) {
                (from, _) if is_reshape(cut.to) => numbers[cut.to] = from,
                (Some(from), Some(to)) => {
                    let node = &graph.nodes[cut.node];
                    let producer = if is_reshape(cut.from) { &graph.nodes[node.inputs[0]] } else { node };
                    cuts.push(Cut { from, to, reason: format!("`{}` {}", graph.label(producer), cut.reason) });
                }
                _ => {}
            }
        }
        cuts.sort();
        cuts.dedup();
        Explanation { groups, cuts, steps: String::new() }
    }

    /// The groups, in the order in which they run.
    pub fn groups(&self) -> &[Group] {
        &self.groups
    }

    /// The edges between them.
    pub fn cuts(&self) -> &[Cut] {
        &self.cuts
    }

    pub(super) fn empty() -> Self {
        Explanation { groups: Vec::new(), cuts: Vec::new(), steps: String::new() }
    }

    pub(super) fn with_steps(self, steps: String) -> Self {
        Explanation { steps, ..self }
    }

    /// This, followed by a later run.
    pub(super) fn then(mut self, later: Explanation) -> Self {
        let first = self.groups.len();
        self.cuts.extend(later.cuts.into_iter().map(|cut| Cut { from: first + cut.from, to: first + cut.to, ..cut }));
        self.groups.extend(later.groups);
        self.steps += &later.steps;
        self
    }

    pub(super) fn dot(&self) -> String {
        let mut text = String::from("digraph groups {\n  node [shape=box];\n");
        for (id, group) in self.groups.iter().enumerate() {
            let label = group
                .ops
                .chunks(4)
                .fold(format!("{id}: {}", group.kind), |label, line| label + "\n" + &line.join(", "));
            let _ = writeln!(text, "  g{id} [label={label:?}];");
        }
        for cut in &self.cuts {
            let _ = writeln!(text, "  g{} -> g{} [label={:?}];", cut.from, cut.to, cut.reason);
        }
        text + "}\n"
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (id, group) in self.groups.iter().enumerate() {
            writeln!(f, "group {id} ({}): {}", group.kind, group.ops.join(", "))?;
        }
        self.cuts.iter().try_for_each(|cut| writeln!(f, "cut {} -> {}: {}", cut.from, cut.to, cut.reason))?;
        f.write_str(&self.steps)
    }
}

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
            _ => bail!(Option, "unknown stage `{name}`; the stages are graph, lanes, plan, clif, asm and dot"),
        })
    }
}

pub(super) fn emit(
    stage: Stage,
    graph: &Graph,
    fusion: &Fusion,
    executable: Option<&Executable>,
    inputs: Option<&[Input<'_>]>,
) -> Result<String> {
    let executable =
        || executable.ok_or_else(|| error!(Option, "with `backend=interp` there is no generated code to show"));
    let listing = || executable()?.listing(graph, inputs);
    Ok(match stage {
        Stage::Graph => graph.to_string(),
        Stage::Dot => Explanation::new(graph, fusion).dot(),
        Stage::Lanes => lanes(graph, &executable()?.program),
        Stage::Plan => executable()?.show_plan(graph, inputs)?,
        Stage::Clif => listing()?.clif,
        Stage::Asm => listing()?.asm,
    })
}

fn lanes(graph: &Graph, program: &Program) -> String {
    let buffer = |id: usize| match id.checked_sub(graph.params.len()) {
        None => graph.params[id].name.clone(),
        Some(output) if output < graph.outputs.len() => format!("out{output}"),
        Some(_) => format!("buffer{id}"),
    };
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
