//! A plan as text.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use super::model::{Base, Cursor, Known, Located, Nest, Part, Plan, PlannedGroup, PlannedTask, SHAPES};
use crate::backend::Access;
use crate::base::error::counted;
use crate::base::threads;
use crate::ir::graph::{Form, Graph};

/// What a plan's text needs to know besides.
#[derive(Clone, Copy)]
pub(crate) struct Legend<'a> {
    /// The names of the arguments.
    pub arguments: &'a [String],
    /// A heading for each group and each host kernel, in order.
    pub groups: &'a [String],
    /// The most that the call may use.
    pub threads: Option<usize>,
}

struct Printer<'a> {
    plan: &'a Plan,
    graph: &'a Graph,
    legend: Legend<'a>,
    text: String,
}

impl Plan {
    pub fn show(&self, graph: &Graph, legend: Legend<'_>) -> String {
        let mut printer = Printer { plan: self, graph, legend, text: String::new() };
        // Writing to a string cannot fail.
        let _ = printer.plan();
        printer.text
    }
}

impl Printer<'_> {
    fn plan(&mut self) -> fmt::Result {
        let plan = self.plan;
        let (shared, own) = (plan.scratch.iter().sum::<usize>(), plan.tile_bytes + plan.staging_bytes);
        let threads = match plan.useful_threads {
            useful @ 2.. => threads::available(self.legend.threads).min(useful),
            _ => 1,
        };
        let users = if threads == 1 { "its one thread".into() } else { format!("each of up to {threads} threads") };
        writeln!(self.text, "scratch: {shared} bytes, and {own} for {users}")?;
        let mut headings = self.legend.groups.iter();
        for task in &plan.tasks {
            if let PlannedTask::Host { .. } | PlannedTask::Group(_) = task {
                headings.next().map_or(Ok(()), |heading| writeln!(self.text, "{heading}"))?;
            }
            let line = match task {
                PlannedTask::Set { value: Known::Constant(value), to } => {
                    format!("set {} to {value}", self.located(to))
                }
                PlannedTask::Set { value: Known::Variable(variable), to } => {
                    format!("set {} to `{}`", self.located(to), self.graph.variables[*variable].name)
                }
                PlannedTask::Copy { from, to } => format!("copy {} to {}", self.located(from), self.located(to)),
                PlannedTask::Host { call, inputs, results } => {
                    let node = self.graph.nodes.iter().find(|node| node.form == Form::Host(*call));
                    let name = node.map_or("", |node| self.graph.op(node).name.trim_start_matches('_'));
                    let [from, to] = [inputs, results].map(|views| self.list(&plan.host_views[views.clone()]));
                    format!(" host kernel `{name}`, from {from} to {to}")
                }
                PlannedTask::Group(group) => {
                    self.group(group, " over", "tile")?;
                    continue;
                }
            };
            writeln!(self.text, "{line}")?;
        }
        Ok(())
    }

    fn group(&mut self, group: &PlannedGroup, title: &str, tiles: &str) -> fmt::Result {
        let (plan, tiling) = (self.plan, &group.tiling);
        let [extents, tile] =
            [0, 1].map(|at| Vec::from_iter(tiling.axes.iter().map(|axis| [axis.extent, axis.tile][at])));
        let half = if tiling.is_triangular { ", mirrored below the diagonal" } else { "" };
        writeln!(self.text, "{title} {extents:?}, in {} of {tile:?}{half}", counted(tiling.count, tiles))?;
        (0..SHAPES).flat_map(|shape| plan.parts(group, shape)).try_for_each(|part| match part {
            Part::Nest(nest) => self.nest(&plan.nests[nest]),
            Part::Product(product) => self.group(&product.group, " product over", "block"),
        })
    }

    fn nest(&mut self, nest: &Nest) -> fmt::Result {
        let loops = nest.loops.iter().map(|own| {
            let (blocks, reduced) = (format!(" by {}", own.block), if own.is_reduced { " reduced" } else { "" });
            format!("{}{}{reduced}", own.extent, if own.block > 1 && own.blocks > 1 { &blocks } else { "" })
        });
        let (width, members) = (nest.width, nest.members.len());
        write!(self.text, "  nest [{}], {:?}", Vec::from_iter(loops).join(", "), nest.order)?;
        let dtypes = BTreeSet::from_iter(self.plan.cursors(nest).iter().map(|cursor| cursor.port.dtype.name()));
        write!(self.text, ", {} in {}-bit vectors", Vec::from_iter(dtypes).join(" and "), 8 * width.vector_bytes)?;
        let remarks = [
            (width.lane_bytes < 4, &format!("lanes of {} bits", 8 * width.lane_bytes)[..]),
            (members > 1, &format!("{members} members")[..]),
            (nest.tile_copies > 0, &format!("a register tile {} wide", nest.tile_copies)),
            (nest.is_folded, "rows end to end"),
            (nest.has_partials, "through partial results"),
            (nest.adds_to_outputs, "adding to its outputs"),
            (nest.bypasses_cache, "past the cache"),
        ];
        remarks.iter().filter(|(applies, _)| *applies).try_for_each(|(_, remark)| write!(self.text, ", {remark}"))?;
        writeln!(self.text)?;
        self.plan.cursors(nest).iter().try_for_each(|cursor| self.cursor(cursor, nest.loops.len()))
    }

    fn cursor(&mut self, cursor: &Cursor, rank: usize) -> fmt::Result {
        let access = match cursor.access {
            Access::Zipped { place, count, .. } => format!("Zipped({place} of {count})"),
            Access::TableRow { .. } => "TableRow".into(),
            access => format!("{access:?}"),
        };
        let (place, strides) = (self.place(cursor.base, cursor.offset), &cursor.strides[..rank]);
        write!(self.text, "    {:?} {} {place}: {access}, strides {strides:?}", cursor.port.role, cursor.port.dtype)?;
        if cursor.lookahead > 0 {
            write!(self.text, ", prefetched {} ahead", cursor.lookahead)?;
        }
        writeln!(self.text)
    }

    fn place(&self, base: Base, offset: isize) -> String {
        let name = match base {
            Base::Table(entry) => {
                let names = self.legend.arguments;
                names.get(entry).cloned().unwrap_or_else(|| format!("scratch{}", entry - names.len()))
            }
            Base::Tile => "tile".into(),
            Base::Status => "status".into(),
            Base::Zero => return offset.to_string(),
        };
        if offset == 0 { name } else { format!("{name}{offset:+}") }
    }

    fn located(&self, view: &Located) -> String {
        format!("{}: {}{:?}", self.place(view.base, view.offset), view.dtype, view.layout.shape())
    }

    fn list(&self, views: &[Located]) -> String {
        Vec::from_iter(views.iter().map(|view| self.located(view))).join(" and ")
    }
}
