//! The function IR: control flow, scalars and memory.
//!
//! A **procedure** is blocks of statements in SSA form. A **variable** holds a scalar. A **slot** holds an array as it
//! is at run time: its owner, address, sizes and strides. Scalars, loads and stores become machine code. Whatever makes
//! an array or hands one on is a **step**, which that code asks the runtime to take.

mod bounds;
mod diamonds;
mod flow;
mod loops;
mod operation;
mod print;
mod prune;
mod recursion;
mod refills;
mod streams;
mod strides;
mod thread;
mod verify;
mod windows;
mod write;

use std::sync::Arc;

use smallvec::SmallVec;

pub(crate) use self::bounds::{Bounds, LONGEST_AXIS};
pub(crate) use self::diamonds::Diamond;
pub(crate) use self::flow::Flow;
pub(crate) use self::loops::{Counter, Linear, Loop, Outside};
pub(crate) use self::operation::{Application, Operation, nan_has_no_place};
pub(crate) use self::recursion::Recursion;
pub(crate) use self::refills::Refill;
pub(crate) use self::streams::{Counted, Stream};
pub(crate) use self::write::{Progress, Writer};
use crate::base::error::{Error, Result, Span, bail, error};
use crate::base::tensor::{DType, Scalar};
use crate::ir::graph::{Graph, OpInfo};

pub(crate) type Variable = usize;
pub(crate) type Slot = usize;
pub(crate) type ObjectId = usize;
pub(crate) type BlockId = usize;
pub(crate) type StepId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Scalar(Variable),
    Array(Slot),
    Object(ObjectId),
}

impl Place {
    pub fn variable(&self) -> Option<Variable> {
        if let Place::Scalar(variable) = *self { Some(variable) } else { None }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Procedure {
    pub variables: Vec<DType>,
    /// The dtype and rank of each.
    pub slots: Vec<(DType, usize)>,
    /// How many places it has for containers and for the host's objects.
    pub objects: usize,
    /// Each comes after the blocks that define what it uses.
    pub blocks: Vec<Block>,
    pub steps: Vec<Step>,
    /// The first block of each. The first is the function itself, and the others are those that call themselves.
    pub routines: Vec<BlockId>,
    /// The steps in the body of each `try`, and the classes that its handlers name.
    pub guarded: Vec<(std::ops::Range<StepId>, Vec<Arc<str>>)>,
    /// What each argument is given as.
    pub inputs: Vec<Place>,
    /// The parameters of loops' heads that, if they are totals, may take their terms in any order.
    pub unordered: Vec<Variable>,
}

/// A procedure, and the graph of each of its runs.
pub(crate) struct Composite {
    pub procedure: Procedure,
    pub runs: Vec<Graph>,
    /// Whether some sizes must agree, which a size of 1 need not.
    pub broadcasts: bool,
    /// Whether it gives the outputs of its signature. Otherwise only the call can tell the types of its results.
    pub is_typed: bool,
}

impl Graph {
    pub fn composite(&self) -> Option<Arc<Composite>> {
        self.body.clone()?.downcast().ok()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Block {
    pub params: Vec<Place>,
    pub statements: Vec<Statement>,
    pub end: End,
    /// The place in the text that it was begun for.
    pub span: Option<Span>,
    pub role: Role,
}

/// What is known of a block beyond its statements.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Role {
    #[default]
    Plain,
    /// It is seldom reached, or takes long whatever its code is.
    Rare,
    /// The head of a `prange`, whose totals may be taken in any order. If it `is_trusted`, no round uses an element that
    /// another one stores, on the user's word.
    Parallel { is_trusted: bool },
    /// The head of a loop over the elements of a small array statement.
    Elements,
}

#[derive(Clone, Default)]
pub(crate) enum End {
    /// After a step that returns or fails.
    #[default]
    Stop,
    /// A parameter that gets `None` is not used on this way.
    Jump(BlockId, Vec<Option<Place>>),
    Branch(Variable, BlockId, BlockId),
}

#[derive(Clone)]
pub(crate) enum Statement {
    Assign(Variable, Computation),
    Load(Variable, Element),
    Store(Element, Variable),
    /// Takes the step, which fails, if the variable is true.
    FailIf(Variable, StepId),
    Step(StepId),
}

/// One element of an array. Each index is an `i64` that may count from the end, and is checked where it is used.
#[derive(Clone)]
pub(crate) struct Element {
    pub slot: Slot,
    pub indices: SmallVec<[Variable; 3]>,
    /// Whether the indices are known not to be negative. One that is would only be out of range.
    pub is_from_start: bool,
    /// An [`Action::BadElement`] that no other element has.
    pub failure: StepId,
}

#[derive(Clone)]
pub(crate) enum Computation {
    Const(Scalar),
    /// An elementwise op, which gives the bits that it does in an array.
    Map(Arc<OpInfo>, SmallVec<[Variable; 3]>),
    /// Python's arithmetic on `i64`s, and the step to take if the result does not fit.
    Exact(Arithmetic, [Variable; 2], StepId),
    /// The size of an axis.
    Size(Slot, usize),
    /// It is true only if the first array may be written, and a store to it changes no other element of either.
    Spares([Slot; 2]),
    Complex([Variable; 2]),
    Part(Variable, usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
}

#[derive(Clone)]
pub(crate) struct Step {
    pub action: Action,
    pub inputs: Vec<Place>,
    pub outputs: Vec<Place>,
    pub span: Option<Span>,
}

#[derive(Clone)]
pub(crate) enum Action {
    /// Gives these of the procedure's inputs.
    Inputs(Vec<usize>),
    /// Gives those of a routine's arguments that `Call` has passed.
    Enter,
    /// Calls a routine. `present` says which of its parameters get one of the inputs.
    Call {
        routine: usize,
        present: Vec<bool>,
    },
    /// Ends a routine. `present` says which of its results get one of the inputs.
    Return {
        present: Vec<bool>,
    },
    /// Runs array statements, as the kernel at this place. If it `has_target`, its first result is written to its last
    /// operand. `windows` has an item for each operand, which is one input, or else what those picks make of several.
    Run {
        kernel: usize,
        has_target: bool,
        windows: Vec<Option<Vec<Pick>>>,
    },
    /// The view that integers and slices pick of the first input. They take their numbers from the others.
    Index {
        picks: Vec<Pick>,
        may_fail: bool,
    },
    /// The view of the first input that this graph gives, whose parameters are the inputs.
    Rearrange {
        graph: Arc<Graph>,
        sharing: Sharing,
    },
    /// Gives a vector of its inputs.
    Pack,
    /// Gives a vector of as many zeros as its input says.
    Zeros,
    /// Writes the second input into the first, at the indices that the others hold for its leading axes. If the third is
    /// a mask of its shape, only the elements that this picks are copied, and the second has that shape too, or rank 0.
    Scatter,
    Apply(Arc<Application>),
    Fail(Arc<Failure>),
    /// Fails since its other inputs are no indices of the first, or that is read-only.
    BadElement,
}

/// Makes an error of a step's inputs.
pub(crate) type Failure = dyn Fn(&[Scalar]) -> Error + Send + Sync;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Pick {
    Integer,
    /// Which of its start, stop and step are given.
    Slice([bool; 3]),
    NewAxis,
}

impl Pick {
    /// How many numbers it takes.
    pub fn numbers(self) -> usize {
        match self {
            Pick::Integer => 1,
            Pick::Slice(given) => given.into_iter().map(usize::from).sum(),
            Pick::NewAxis => 0,
        }
    }
}

pub(crate) fn out_of_range(index: i64, axis: usize, size: usize) -> Error {
    error!(Index, "index {index} is out of range for axis {axis} of size {size}")
}

/// The first place, the count and the step of a slice of an axis.
pub(crate) fn slice_of(size: usize, [start, stop, step]: [Option<i64>; 3]) -> Result<(isize, usize, isize)> {
    let (size, step) = (size as i64, step.unwrap_or(1));
    if step == 0 {
        bail!(Argument, "a slice's step cannot be 0");
    }
    let (least, greatest) = if step < 0 { (-1, size - 1) } else { (0, size) };
    let clamp = |bound: i64| if bound < 0 { bound + size } else { bound }.clamp(least, greatest);
    let (first, end) = if step < 0 { (greatest, least) } else { (least, greatest) };
    let (first, end) = (start.map_or(first, clamp), stop.map_or(end, clamp));
    let distance = ((end - first) * step.signum()).max(0) as usize;
    let count = if step == 1 { distance } else { distance.div_ceil(step.unsigned_abs() as usize) };
    Ok((if count == 0 { 0 } else { first as isize }, count, if count < 2 { 1 } else { step as isize }))
}

/// What a view needs of the array that it is of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sharing {
    /// It is a copy only if the strides allow no view.
    Possible,
    ReadOnly,
    /// It is a copy unless the array is in row-major order without gaps.
    Dense,
}

impl Procedure {
    /// The blocks that a routine can reach, in their order.
    pub fn blocks_of(&self, routine: usize) -> Vec<BlockId> {
        let (mut is_reached, mut pending) = (vec![false; self.blocks.len()], vec![self.routines[routine]]);
        while let Some(block) = pending.pop() {
            if !std::mem::replace(&mut is_reached[block], true) {
                pending.extend(self.blocks[block].end.targets());
            }
        }
        (0..self.blocks.len()).filter(|&block| is_reached[block]).collect()
    }

    /// Whether it does more than take a few steps in order, which the interpreter does as fast without a compile.
    pub fn needs_code(&self) -> bool {
        let computes = |own: &&Statement| {
            !matches!(own, Statement::Step(_) | Statement::Assign(_, Computation::Const(_) | Computation::Size(..)))
        };
        self.blocks.len() > 1 || self.statements().filter(computes).nth(3).is_some()
    }

    pub fn input_dtype(&self, input: usize) -> DType {
        self.type_of(self.inputs[input]).0
    }

    pub fn has_loops(&self) -> bool {
        self.blocks.iter().enumerate().any(|(id, block)| matches!(block.end, End::Jump(to, _) if to <= id))
    }

    /// The places that a statement reads, and those that it gives a value.
    pub fn effects(&self, statement: &Statement) -> (SmallVec<[Place; 4]>, SmallVec<[Place; 2]>) {
        let scalars = |variables: &[Variable]| SmallVec::from_iter(variables.iter().copied().map(Place::Scalar));
        let of_element = |element: &Element, value: &[Variable]| {
            let mut places: SmallVec<[Place; 4]> = scalars(&element.indices);
            places.extend(scalars(value).into_iter().chain([Place::Array(element.slot)]));
            places
        };
        let one = |variable: Variable| SmallVec::from_slice(&[Place::Scalar(variable)]);
        match statement {
            Statement::Assign(to, computation) => {
                let reads = match computation {
                    Computation::Const(_) => SmallVec::new(),
                    Computation::Map(_, operands) => scalars(operands),
                    Computation::Exact(_, operands, _) | Computation::Complex(operands) => scalars(operands),
                    Computation::Size(slot, _) => SmallVec::from_slice(&[Place::Array(*slot)]),
                    Computation::Spares(slots) => SmallVec::from_slice(&slots.map(Place::Array)),
                    Computation::Part(z, _) => scalars(&[*z]),
                };
                (reads, one(*to))
            }
            Statement::Load(to, element) => (of_element(element, &[]), one(*to)),
            Statement::Store(element, value) => (of_element(element, &[*value]), SmallVec::new()),
            Statement::FailIf(condition, step) => {
                (self.steps[*step].inputs.iter().copied().chain([Place::Scalar(*condition)]).collect(), SmallVec::new())
            }
            Statement::Step(step) => (self.steps[*step].inputs[..].into(), self.steps[*step].outputs[..].into()),
        }
    }

    pub fn statements(&self) -> impl Iterator<Item = &Statement> {
        self.blocks.iter().flat_map(|block| &block.statements)
    }

    /// Puts the blocks in this order, which has each of them once.
    pub fn reorder(&mut self, order: &[BlockId]) {
        let mut places = vec![0; order.len()];
        order.iter().enumerate().for_each(|(place, &id)| places[id] = place);
        self.blocks = order.iter().map(|&id| std::mem::take(&mut self.blocks[id])).collect();
        self.routines.iter_mut().for_each(|first| *first = places[*first]);
        for block in &mut self.blocks {
            match &mut block.end {
                End::Stop => {}
                End::Jump(to, _) => *to = places[*to],
                End::Branch(_, yes, no) => (*yes, *no) = (places[*yes], places[*no]),
            }
        }
    }

    /// The steps that a statement takes for certain.
    pub fn taken_steps(&self) -> Vec<StepId> {
        self.statements().filter_map(|own| if let Statement::Step(step) = own { Some(*step) } else { None }).collect()
    }

    /// Each parameter of a block, with each place that it gets its value from.
    fn moves(&self) -> impl Iterator<Item = (Place, Place)> {
        self.blocks.iter().flat_map(|block| {
            let (params, args) = match &block.end {
                End::Jump(to, args) => (&self.blocks[*to].params[..], &args[..]),
                _ => (&[][..], &[][..]),
            };
            params.iter().zip(args).filter_map(|(param, arg)| Some((*param, (*arg)?)))
        })
    }
}
