//! Makes use of a `prange`'s leave to add up its floats in any order. The order then depends on the loop's sizes alone.

use super::Carried;
use super::carried::partials;
use crate::ir::graph::Monoid;
use crate::ir::procedure::{
    Computation, Counter, End, Flow, Loop, Place, Procedure, Role, Statement, Variable, Writer,
};

/// The procedure with those orders, if it has such a total.
pub(crate) fn with_free_totals(procedure: &Procedure) -> Option<Procedure> {
    let is_float = |param: &Place| param.variable().is_some_and(|own| procedure.variables[own].is_float());
    let is_parallel = |head: usize| {
        matches!(procedure.blocks[head].role, Role::Parallel { .. })
            && procedure.blocks[head].params.iter().any(is_float)
    };
    (0..procedure.blocks.len()).find(|&head| is_parallel(head))?;
    let mut writer = Writer { procedure: procedure.clone(), ..Writer::default() };
    for flow in (0..procedure.routines.len()).map(|routine| Flow::of(procedure, routine)) {
        let shapes = Loop::all(procedure, &flow);
        for (at, shape) in shapes.iter().enumerate().filter(|own| is_parallel(own.1.head)) {
            let (Some(counter), inner) = (shape.counter(procedure, &flow), shape.inner(&shapes[at + 1..])) else {
                continue;
            };
            for (total, kind) in Carried::all(procedure, &flow, (shape, &inner), counter).unwrap_or_default() {
                let Carried::Total { monoid, restarts: false, is_once, .. } = kind else { continue };
                if !is_float(&Place::Scalar(total)) {
                    continue;
                }
                let own = partials(procedure, &flow, shape, total);
                let heads = inner
                    .iter()
                    .copied()
                    .chain(inner.is_empty().then_some(shape))
                    .flat_map(|own| &procedure.blocks[own.head].params);
                writer
                    .procedure
                    .unordered
                    .extend(heads.filter_map(Place::variable).filter(|param| own.contains(param)));
                let restarts = own
                    .iter()
                    .any(|&param| param != total && flow.arguments(param).iter().any(|arg| !own.contains(arg)));
                if !inner.is_empty() && !is_once && !restarts {
                    add_once(&mut writer, (shape, counter), total, monoid);
                }
            }
        }
    }
    Some(writer.procedure)
}

/// Lets each round work out a total of its own, which is then its one term.
fn add_once(writer: &mut Writer, (shape, counter): (&Loop, Counter), total: Variable, monoid: Monoid) {
    let (dtype, place) = (
        writer.dtype(total),
        writer.procedure.blocks[shape.head].params.iter().position(|&own| own == Place::Scalar(total)),
    );
    let start = writer.variable(dtype);
    for &id in &shape.blocks[1..] {
        let block = &mut writer.procedure.blocks[id];
        for statement in &mut block.statements {
            if let Statement::Assign(_, Computation::Map(_, operands)) = statement {
                operands.iter_mut().filter(|operand| **operand == total).for_each(|operand| *operand = start);
            }
        }
        if let End::Jump(_, args) = &mut block.end {
            args.iter_mut()
                .flatten()
                .filter(|arg| **arg == Place::Scalar(total))
                .for_each(|arg| *arg = Place::Scalar(start));
        }
    }
    let neutral = Computation::Const(monoid.neutral(dtype));
    writer.procedure.blocks[counter.body].statements.insert(0, Statement::Assign(start, neutral));
    writer.block = counter.latch;
    if let (End::Jump(head, mut args), Some(place)) = (writer.procedure.blocks[counter.latch].end.clone(), place) {
        let term = args[place].and_then(|own| own.variable()).unwrap_or(start);
        args[place] = Some(Place::Scalar(writer.apply(monoid.op(), &[total, term])));
        writer.end(End::Jump(head, args));
    }
}
