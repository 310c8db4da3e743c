//! A plan as text.

use std::fmt::{self, Write};

use super::model::{Base, Cursor, Located, Nest, Part, Plan, PlannedGroup, PlannedTask, SHAPES};
use crate::backend::Access;

struct Printer<'a> {
    plan: &'a Plan,
    /// Of the arguments.
    names: &'a [String],
    text: String,
}

impl Plan {
    /// `names` are those of the arguments.
    pub fn show(&self, names: &[String]) -> String {
        let mut printer = Printer { plan: self, names, text: String::new() };
        // Writing to a string cannot fail.
        let _ = printer.plan();
        printer.text
    }
}

impl Printer<'_> {
    fn plan(&mut self) -> fmt::Result {
        let plan = self.plan;
        let (shared, own) = (plan.scratch.iter().sum::<usize>(), plan.tile_bytes + plan.staging_bytes);
        writeln!(self.text, "scratch: {shared} bytes, and {own} for each of up to {} threads", plan.useful_threads)?;
        for task in &plan.tasks {
            let line = match task {
                PlannedTask::Set { value, to } => format!("set {} to {value:?}", self.located(to)),
                PlannedTask::Copy { from, to } => format!("copy {} to {}", self.located(from), self.located(to)),
                PlannedTask::Host { inputs, results, .. } => {
                    format!(
                        "host kernel from {} to {}",
                        self.list(&plan.host_views[inputs.clone()]),
                        self.list(&plan.host_views[results.clone()])
                    )
                }
                PlannedTask::Group(group) => {
                    self.group(group, "group", "tiles")?;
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
        writeln!(self.text, "{title} over {extents:?}, in {} {tiles} of {tile:?}{half}", tiling.count)?;
        (0..SHAPES).flat_map(|shape| plan.parts(group, shape)).try_for_each(|part| match part {
            Part::Nest(nest) => self.nest(&plan.nests[nest]),
            Part::Product(product) => self.group(&product.group, " product", "blocks"),
        })
    }

    fn nest(&mut self, nest: &Nest) -> fmt::Result {
        let loops = nest.loops.iter().map(|own| {
            let (blocks, reduced) = (format!(" by {}", own.block), if own.is_reduced { " reduced" } else { "" });
            format!("{}{}{reduced}", own.extent, if own.block > 1 && own.blocks > 1 { &blocks } else { "" })
        });
        let (width, members) = (nest.width, nest.members.len());
        write!(self.text, "  nest [{}], {:?}", Vec::from_iter(loops).join(", "), nest.order)?;
        write!(self.text, ", {} lanes of {} bits", width.lanes(), 8 * width.lane_bytes)?;
        let remarks = [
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
                self.names.get(entry).cloned().unwrap_or_else(|| format!("scratch{}", entry - self.names.len()))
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
