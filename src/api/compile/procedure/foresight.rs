//! Finds the layouts that a call gives each run, without running anything.
//!
//! It follows the scalars and the layouts that the inputs tell, and never reads an element. A loop is followed through its
//! first round. Whatever that changes is then forgotten, and the loop is followed again until nothing more does.

use hashbrown::{HashMap, HashSet};

use super::{Compiled, Run};
use crate::api::compile::explain::{Known, sizes_for};
use crate::base::tensor::{Layout, Scalar, Tensor};
use crate::ir::graph::{Form, Graph, IndexMap};
use crate::ir::procedure::{Action, BlockId, Computation, End, Flow, Loop, Pick, Place, Procedure, Statement, Step};
use crate::runtime::{evaluate, pick_layout};

/// Each level of a nest doubles the work. After this many statements, a loop's first round is no longer told apart.
const MOST_STATEMENTS: usize = 200_000;

/// What a run is given and what it gives, the first time that it may be reached.
#[derive(Clone, Default)]
pub(super) struct Foreseen {
    pub inputs: Vec<Option<Known>>,
    pub outputs: Vec<Option<Known>>,
}

struct Foresight<'a> {
    compiled: &'a Compiled,
    inputs: &'a [Option<Known>],
    flow: Flow<'a>,
    /// The number of blocks in the loop of each head.
    lengths: HashMap<BlockId, usize>,
    known: HashMap<Place, Known>,
    reached: HashSet<BlockId>,
    statements: usize,
    runs: &'a mut [Option<Foreseen>],
}

/// A routine's blocks, with those of each loop together after its head.
pub(super) fn by_loops(flow: &Flow<'_>, loops: &[&Loop]) -> Vec<BlockId> {
    let mut heads = HashMap::<BlockId, Vec<BlockId>>::new();
    for own in loops {
        own.blocks.iter().for_each(|&block| heads.entry(block).or_default().push(own.head));
    }
    let mut blocks = flow.blocks.clone();
    blocks.sort_by_cached_key(|block| [heads.get(block).map_or(&[][..], Vec::as_slice), &[*block]].concat());
    blocks
}

/// An item for each run, unless this call cannot reach it.
pub(super) fn foresee(compiled: &Compiled, inputs: &[Option<Known>]) -> Vec<Option<Foreseen>> {
    let (procedure, mut runs) = (&compiled.composite.procedure, vec![None; compiled.runs.len()]);
    for routine in 0..procedure.routines.len() {
        let flow = Flow::of(procedure, routine);
        let loops = Loop::all(procedure, &flow);
        let blocks = by_loops(&flow, &Vec::from_iter(&loops));
        let lengths = loops.iter().map(|own| (own.head, own.blocks.len())).collect();
        let (known, reached) = Default::default();
        Foresight { compiled, inputs, flow, lengths, known, reached, statements: 0, runs: &mut runs }.walk(&blocks);
    }
    runs
}

impl<'a> Foresight<'a> {
    fn procedure(&self) -> &'a Procedure {
        &self.compiled.composite.procedure
    }

    fn get(&self, place: Place) -> Option<Known> {
        self.known.get(&place).copied()
    }

    fn set(&mut self, place: Place, known: Option<Known>) {
        match known {
            Some(known) => self.known.insert(place, known),
            None => self.known.remove(&place),
        };
    }

    fn walk(&mut self, mut blocks: &[BlockId]) {
        while let Some(&first) = blocks.first() {
            let length = self.lengths.get(&first).copied();
            let own = blocks.split_off(..length.unwrap_or(1)).unwrap_or_default();
            let ways = self.ways(first, |source| source < first);
            if ways.is_empty() && !self.flow.sources(first).is_empty() {
                own.iter().for_each(|block| _ = self.reached.remove(block));
                continue;
            }
            self.reached.insert(first);
            for (at, &param) in self.procedure().blocks[first].params.iter().enumerate() {
                let mut values =
                    ways.iter().filter_map(|args| args.get(at).copied().flatten()).map(|arg| self.get(arg));
                let value = values.next().flatten().filter(|&value| values.all(|other| other == Some(value)));
                self.set(param, value.filter(|_| length.is_none() || self.statements < MOST_STATEMENTS));
            }
            loop {
                self.procedure().blocks[first].statements.iter().for_each(|statement| self.statement(statement));
                self.walk(&own[1..]);
                if length.is_none() || !self.forget_changes(first) {
                    break;
                }
            }
        }
    }

    /// The arguments on each way to `block` that may be taken from one of these sources.
    fn ways(&self, block: BlockId, is_source: impl Fn(BlockId) -> bool) -> Vec<&'a [Option<Place>]> {
        let way = |&source: &BlockId| match &self.procedure().blocks[source].end {
            _ if !is_source(source) || !self.reached.contains(&source) => None,
            End::Jump(_, args) => Some(&args[..]),
            &End::Branch(condition, yes, no) => {
                let taken = self.get(Place::Scalar(condition)).and_then(Known::number);
                taken.is_none_or(|taken| block == if taken.to_bits() != 0 { yes } else { no }).then_some(&[][..])
            }
            End::Stop => None,
        };
        self.flow.sources(block).iter().filter_map(way).collect()
    }

    /// Says whether a round has changed anything that was known at the loop's head.
    fn forget_changes(&mut self, head: BlockId) -> bool {
        let params = &self.procedure().blocks[head].params;
        let moves = self.ways(head, |source| source >= head).into_iter().flat_map(|args| params.iter().zip(args));
        let is_changed = |&(param, arg): &(&Place, &Option<Place>)| {
            self.get(*param).is_some_and(|old| arg.and_then(|arg| self.get(arg)) != Some(old))
        };
        let changed = Vec::from_iter(moves.filter(is_changed));
        changed.iter().for_each(|(param, _)| self.set(**param, None));
        !changed.is_empty()
    }

    fn statement(&mut self, statement: &Statement) {
        self.statements += 1;
        match statement {
            Statement::Assign(to, computation) => {
                self.set(Place::Scalar(*to), self.compute(*to, computation).map(Known::Number));
            }
            Statement::Step(step) => {
                let step = &self.procedure().steps[*step];
                let mut results = self.step(step).into_iter();
                step.outputs.iter().for_each(|&place| self.set(place, results.next().flatten()));
            }
            Statement::Load(..) | Statement::Store(..) | Statement::FailIf(..) => {}
        }
    }

    fn compute(&self, to: usize, computation: &Computation) -> Option<Scalar> {
        let (dtype, number) = (self.procedure().variables[to], |&own: &usize| self.get(Place::Scalar(own))?.number());
        match computation {
            Computation::Const(value) => Some(*value),
            Computation::Map(op, operands) => {
                let inputs = operands.iter().map(|own| number(own).map(Tensor::from)).collect::<Option<Vec<_>>>()?;
                let mut result = Tensor::zeros(dtype, &[]).ok()?;
                op.reference?(&Vec::from_iter(inputs.iter().map(Tensor::view)), &mut result.view_mut()).ok()?;
                result.scalars().next()
            }
            Computation::Exact(arithmetic, [a, b], _) => {
                i64::try_from(arithmetic.apply(number(a)?.to_i128(), number(b)?.to_i128())).ok().map(Scalar::from)
            }
            Computation::Size(slot, axis) => {
                Some((*self.get(Place::Array(*slot))?.layout().shape().get(*axis)? as i64).into())
            }
            _ => None,
        }
    }

    /// What is known of its outputs.
    fn step(&mut self, step: &Step) -> Vec<Option<Known>> {
        let vector = |length: i64| Some(Known::Array(Layout::vector(length.try_into().ok()?)));
        let only = match &step.action {
            Action::Inputs(places) => return places.iter().map(|&at| self.inputs.get(at).copied().flatten()).collect(),
            Action::Index { picks, .. } => self.picked(Some(picks), &step.inputs),
            Action::Rearrange { graph, .. } => {
                rearranged(graph, &Vec::from_iter(step.inputs.iter().map(|&input| self.get(input)))).map(Known::Array)
            }
            Action::Pack => vector(step.inputs.len() as i64),
            Action::Zeros => self.get(step.inputs[0]).and_then(Known::integer).and_then(vector),
            Action::Run { kernel, has_target, windows } => {
                let picked = step.operands(windows).map(|(picks, places)| self.picked(picks, places));
                let mut inputs = Vec::from_iter(picked);
                let target = has_target.then(|| inputs.pop()).flatten();
                let made = results(&self.compiled.runs[*kernel], &inputs).split_off(usize::from(*has_target));
                let outputs = target.into_iter().chain(made.iter().copied()).collect();
                self.runs[*kernel].get_or_insert(Foreseen { inputs, outputs });
                return made;
            }
            _ => None,
        };
        vec![only]
    }

    /// What `picks` make of the first place, with their numbers from the others.
    fn picked(&self, picks: Option<&[Pick]>, places: &[Place]) -> Option<Known> {
        let whole = self.get(places[0])?;
        let Some(picks) = picks else { return Some(whole) };
        // An integer's value does not change the layout, and so need not be known.
        let are_integers = picks.iter().flat_map(|&pick| std::iter::repeat_n(pick == Pick::Integer, pick.numbers()));
        let number = |(&place, is_integer): (&Place, bool)| {
            Some(Scalar::from(if is_integer { 0 } else { self.get(place)?.integer()? }))
        };
        let numbers = places[1..].iter().zip(are_integers).map(number).collect::<Option<Vec<_>>>()?;
        let mut view = Layout::default();
        pick_layout(&whole.layout(), picks, &mut numbers.iter(), &mut view).ok()?;
        Some(Known::Array(view))
    }
}

/// The arrays that a run makes, whose axes are in the order of its inputs'.
fn results(Run { graph, orders, .. }: &Run, inputs: &[Option<Known>]) -> Vec<Option<Known>> {
    let sizes = sizes_for(graph, inputs, None);
    let stride = |param: usize, axis: usize| {
        let own = inputs[param].and_then(|own| own.layout().axes().nth(axis));
        own.filter(|own| own.0 > 1).map_or(0, |own| own.1.unsigned_abs())
    };
    let result = |(output, &id): (usize, &usize)| {
        let (node, sizes) = (&graph.nodes[id], sizes.as_ref().filter(|_| !graph.is_late(output))?);
        let dense = evaluate(node.dtype, &node.shape, sizes).ok().filter(|_| !node.shape.is_empty())?;
        Some(Known::Array(orders.layout(output, dense.shape(), stride)))
    };
    graph.outputs.iter().enumerate().map(result).collect()
}

/// The one output of `graph`, which only rearranges its first parameter.
fn rearranged(graph: &Graph, inputs: &[Option<Known>]) -> Option<Layout> {
    let (sizes, mut view) = (sizes_for(graph, inputs, None)?, inputs[0]?.layout());
    let through = |view: &Layout, map: &IndexMap, shape: &[usize]| {
        let mut strides = vec![0isize; shape.len()];
        for (index, &stride) in map.0.iter().zip(view.strides()) {
            for (axis, step) in index.terms.iter().filter(|term| shape[term.0] > 1) {
                strides[*axis] = strides[*axis].checked_add(stride.checked_mul(step.eval(&sizes).ok()? as isize)?)?;
            }
        }
        Some(Layout::from_parts(shape, &strides))
    };
    let chain = std::iter::successors(graph.outputs.first(), |&&id| graph.nodes[id].inputs.first());
    for node in Vec::from_iter(chain).into_iter().rev().map(|&id| &graph.nodes[id]) {
        let dense = evaluate(node.dtype, &node.shape, &sizes).ok()?;
        let shape = dense.shape();
        view = match &node.form {
            Form::View(map) => through(&view, map, shape)?,
            Form::Reshape => view.reshaped(node.dtype, shape).unwrap_or(dense),
            Form::Part(_) => Layout::from_parts(shape, &Vec::from_iter(view.axes().map(|own| own.1.wrapping_mul(2)))),
            _ => view,
        };
    }
    Some(view)
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::super::{Limits, Runner};
    use super::*;
    use crate::{DType, Input, inputs};

    /// Each run of each body has sizes that the inputs tell.
    #[test]
    fn a_call_gives_each_run_the_layouts_that_were_foreseen() {
        let x = Tensor::zeros(DType::F64, &[12, 20]).unwrap();
        let inputs = inputs![&x, 3i64];
        for body in [
            "for i in range(k): x[1:-1, ::-3] += x[2:, ::-3]",
            "for i in range(k, m):\n  for j in range(i + 1, n, 2): x[i - k:, j] *= 2",
            "y = x.T * 2\n for i in range(k): y = y[1:] + y[:-1]\n x[0, 0] = y[0, 0]",
            "y, z = x + 1, x * 2\n for i in range(k):\n  y[1:] = z[:-1]\n  y, z = z, y\n return y.sum(axis=0)",
            "y = x.reshape(-1)\n for i in range(k): y[i * n:(i + 1) * n] += 1",
            "y = x.T[:, None]\n while k > 0:\n  y[k:] += 1\n  k -= 1",
            "y = x[1:] if k > 2 else x[:3]\n y[:, k:] += 1\n x[0] = y.sum(axis=0)",
            "y = zeros((k * 4, n))\n for i in range(m): y[i] = sort(x[i])\n return y @ x.T",
            "for i in range(m):\n  if x[i, 0] == 0: x[int(x[i, 1]), 2:] += 1",
        ] {
            let kernel = crate::compile(&format!("def f(x: f64[m, n], k: i64):\n {body}")).unwrap();
            let (compiled, known) = (kernel.procedure().unwrap(), inputs.map(|input| Known::of(&input).ok()));
            let pending = RefCell::new(foresee(compiled, &known));
            assert!(pending.borrow().iter().all(Option::is_some), "{body}");
            let observe = |run: usize, inputs: &[Input<'_>]| {
                let Some(foreseen) = pending.borrow_mut()[run].take() else { return Ok(()) };
                assert!(sizes_for(&compiled.runs[run].graph, &foreseen.inputs, None).is_some(), "{body}");
                for (foreseen, input) in foreseen.inputs.into_iter().zip(inputs) {
                    let axes = |own: Known| {
                        Vec::from_iter(own.layout().axes().map(|own| (own.0, if own.0 > 1 { own.1 } else { 0 })))
                    };
                    assert_eq!(foreseen.map(axes).unwrap_or_default(), axes(Known::of(input)?), "run {run} of {body}");
                }
                Ok(())
            };
            let runner = Runner { observe: Some(&observe), ..compiled.runner(Limits::NONE) };
            runner.outputs(kernel.written(), &inputs, &[]).unwrap();
            assert!(!compiled.runs.is_empty() && pending.borrow().iter().all(Option::is_none), "{body}");
        }
    }
}
