//! The proof must refuse what is wrong, whoever made the plan.

use super::model::{Aliasing, Argument, Base, Plan, PlannedTask, ROW, RUN};
use super::{CheckedPlan, Checker, Drafts, Request};
use crate::backend::{Access, Isa, Target};
use crate::base::error::Result;
use crate::base::tensor::DType;
use crate::cinn::registry::{OpRegistry, Operator};
use crate::cinn::value::CinnValuePack;
use crate::front::builder::Registries;
use crate::front::trace;
use crate::ir::graph::Graph;
use crate::passes::fuse;
use crate::passes::lower;
use crate::passes::lower::Role;
use crate::passes::simplify;
use crate::runtime::sizes::evaluate;

/// Plans `graph`, with no verifier, for row-major arguments whose named sizes are all `size`; spoils it; and proves it.
fn prove(graph: Graph, size: i64, spoil: impl FnOnce(&mut Plan)) -> Result<()> {
    let (mut graph, target) = (simplify::simplify(graph), Target::host(Isa::Cranelift));
    let mut fusion = fuse::fuse(&mut graph, true);
    let (program, sizes) =
        (&lower::lower(&graph, &mut fusion, target.features(), false), &vec![size; graph.size_names.len()]);
    let arguments = program.buffers[..graph.params.len() + graph.outputs.len()].iter().map(|buffer| {
        evaluate(buffer.dtype, &buffer.shape, sizes).map(|layout| Argument { dtype: buffer.dtype, layout })
    });
    let (arguments, aliasing) = (&arguments.collect::<Result<Vec<_>>>()?, &vec![Aliasing::None; graph.params.len()]);
    let request = Request { program, target: &target, sizes, arguments, aliasing };
    let make = |plan: &mut Plan| super::plan(request, plan, &mut Drafts::default()).map(|()| spoil(plan));
    CheckedPlan::default().remake(make, request, &mut Checker::default())
}

#[track_caller]
fn is_refused(body: &str, flaw: &str, spoil: impl FnOnce(&mut Plan)) {
    let source = format!("def k(x: f32[m, n], i: i32[m]): return {body}");
    let graph = trace::parse(&source, &Registries::global()).unwrap();
    prove(graph.clone(), 300, |_| {}).unwrap();
    let error = prove(graph, 300, spoil).unwrap_err();
    assert!(error.message().contains(flaw), "{error}");
}

fn first(plan: &mut Plan, role: Role) -> &mut super::Cursor {
    plan.cursors.iter_mut().find(|cursor| cursor.port.role == role).unwrap()
}

#[test]
fn a_cast_that_does_nothing_cannot_make_a_product_write_past_its_output() -> Result<()> {
    let ops = OpRegistry::with_builtins();
    ops.register(
        Operator::new("astype").set_expansion(|args| CinnValuePack::make([args.get(0)?.get::<crate::Expr>()?])),
    )?;
    let registries = Registries { ops: ops.into(), ..Registries::global() };
    let graph = trace::parse("def k(a: u8[m, p], b: f32[p, n]): return a @ b", &registries)?;
    assert!(graph.verify().is_err());
    let error = prove(graph, 64, |_| {}).unwrap_err();
    assert!(error.message().contains("the call was not run"), "{error}");
    Ok(())
}

#[test]
fn an_operand_must_stay_inside_its_buffer_at_its_dtype() {
    is_refused("x + 1", "leave its buffer", |plan| first(plan, Role::Read).offset += 4);
    is_refused("x[::-1] + 1", "leave its buffer", |plan| first(plan, Role::Read).offset -= 4);
    is_refused("x[1:] + 1", "not aligned", |plan| first(plan, Role::Read).offset -= 2);
    is_refused("x + 1", "another dtype", |plan| first(plan, Role::Read).base = Base::Table(1));
    is_refused("x + 1", "another kind", |plan| first(plan, Role::Write).port.dtype = DType::U8);
    is_refused("x + 1", "an input would be written", |plan| first(plan, Role::Write).base = Base::Table(0));
    is_refused("x[i]", "leave its buffer", |plan| first(plan, Role::Index).offset += 1);
    is_refused("x[i]", "leave its buffer", |plan| first(plan, Role::GatherStride).offset += 4);
}

#[test]
fn an_access_must_match_the_strides() {
    is_refused("x + 1", "where it lies", |plan| first(plan, Role::Read).access = Access::Step(2));
    is_refused("x.T + 1", "where it lies", |plan| first(plan, Role::Read).access = Access::Step(1));
    is_refused("x[0, :3] + 1", "where it lies", |plan| first(plan, Role::Write).access = Access::Step(1));
    is_refused("stack((x, -x), -1)", "where it lies", |plan| plan.cursors.last_mut().unwrap().access = Access::Step(2));
}

#[test]
fn scratch_must_be_large_enough() {
    is_refused("sort(x + 1) * 2", "leave its buffer", |plan| plan.scratch.iter_mut().for_each(|bytes| *bytes -= 4));
    is_refused("softmax(x)", "leave its buffer", |plan| plan.tile_bytes /= 2);
    is_refused("x[:, ::5] + 1", "too small", |plan| plan.staging_bytes -= 64);
    is_refused("sum(x)", "too small", |plan| plan.nests[0].level_bytes = 0);
    is_refused("x[:, ::5] + x[::-1, ::5]", "overlap", |plan| plan.cursors[1].staging = 0);
}

#[test]
fn the_blocks_of_a_product_must_be_all_of_its_result() {
    is_refused("x @ x.T[::-1]", "leave its buffer", |plan| plan.tile_bytes /= 2);
    is_refused("x @ x.T[::-1]", "blocks are not those", |plan| plan.products[0].group.tiling.axes[0].extent -= 1);
    is_refused("x @ x.T[::-1]", "would not be written", |plan| {
        let nest = plan.nests.iter_mut().find(|nest| nest.tile_copies > 0).unwrap();
        (nest.loops[RUN].extent, nest.loops[RUN].block) = (nest.loops[RUN].extent - 1, nest.loops[RUN].block - 1);
    });
}

#[test]
fn every_element_of_an_output_must_be_written() {
    let unwritten = "would not be written";
    is_refused("x + 1, sort(x)", unwritten, |plan| plan.tasks.retain(|task| matches!(task, PlannedTask::Group(_))));
    is_refused("x[:9] + 1", unwritten, |plan| {
        let run = &mut plan.nests[0].loops[RUN];
        (run.extent, run.block) = (run.extent - 300, run.block - 300);
    });
    is_refused("x + x[0]", unwritten, |plan| first(plan, Role::Write).strides[ROW] = 0);
    is_refused("pad(x, 1)", unwritten, |plan| {
        let Some(PlannedTask::Group(group)) = plan.tasks.last_mut() else { panic!() };
        group.bounds[1] -= 1;
    });
    is_refused("x + x[0]", "miss the elements", |plan| first(plan, Role::Write).strides[ROW] -= 4);
}
