//! A random kernel with the sizes of its calls, grown one statement at a time.
//!
//! The front end is the judge of each statement: one that does not type, or does not fit some call, is dropped.

use std::fmt;

use cinn_jit::{Backend, Compiler, DType, ErrorKind, Input, Options, TensorView};

use crate::choices::Choices;
use crate::statements;

/// How often each kernel is called with other sizes.
pub const CALLS: usize = 3;

/// An axis's length in each call.
pub type Size = [usize; CALLS];
pub const ONE: Size = [1; CALLS];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ops {
    /// All six kinds, with results that do not depend on how a math function rounds.
    Everything,
    /// Elementwise ops, math included, and views.
    Elementwise,
}

#[derive(Clone)]
pub struct Value {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<Size>,
}

#[derive(Default)]
pub struct Case {
    pub params: Vec<Value>,
    declarations: Vec<String>,
    body: Vec<String>,
    outputs: Vec<String>,
    /// The terms of float sums, whose order is free unless they are small whole numbers.
    pub summands: Vec<String>,
    /// Whether some index may be out of range.
    pub has_wild_indices: bool,
}

pub struct Generator<'a, 'c> {
    pub choices: &'a mut Choices<'c>,
    pub case: Case,
    values: Vec<Value>,
    named_sizes: Vec<Size>,
    /// The most elements in any tensor.
    pub room: usize,
    usual_dtype: DType,
}

impl Value {
    pub fn shape_in(&self, call: usize) -> Vec<usize> {
        self.shape.iter().map(|size| size[call]).collect()
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// The most elements that `shape` has in any call, were none of its axes empty.
pub fn elements(shape: &[Size]) -> usize {
    let count = |call| shape.iter().fold(1usize, |count, size: &Size| count.saturating_mul(size[call]).max(count));
    (0..CALLS).map(count).max().unwrap_or(1)
}

impl Case {
    pub fn random(choices: &mut Choices<'_>, ops: Ops, room: usize) -> Case {
        let usual_dtype = if choices.one_in(2) { choices.pick(DType::ALL) } else { DType::F32 };
        let mut generator =
            Generator { choices, case: Case::default(), values: vec![], named_sizes: vec![], room, usual_dtype };
        let rank = generator.choices.pick(&[1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4, 6]);
        let mut shape = vec![ONE; rank];
        for axis in generator.choices.permutation(rank) {
            shape[axis] = generator.size(&shape);
        }
        let dtype = generator.dtype();
        let first = generator.param(dtype, shape);
        generator.values.push(first);
        for _ in 0..generator.choices.pick(&[1, 2, 3, 4, 5, 6, 8, 10, 14, 30]) {
            generator.add_statement(ops);
        }
        generator.case.outputs.extend(generator.values.last().map(Value::to_string));
        for _ in 0..generator.choices.pick(&[0, 0, 0, 1, 1, 2, 3, 12]) {
            let (output, place) = (generator.choices.pick(&generator.values), generator.choices.below(2));
            generator.case.outputs.insert(place, output.name);
        }
        generator.case
    }

    pub fn source(&self) -> String {
        self.returning(&self.outputs.join(", "))
    }

    pub fn returning(&self, results: &str) -> String {
        let body = self.body.concat();
        let helpers = statements::helpers(&body);
        format!("{helpers}def k({}):\n{body}    return {results}\n", self.declarations.join(", "))
    }
}

impl Generator<'_, '_> {
    pub fn dtype(&mut self) -> DType {
        if self.choices.one_in(4) { self.choices.pick(DType::ALL) } else { self.usual_dtype }
    }

    /// A size that still fits when joined to `others`.
    pub fn size(&mut self, others: &[Size]) -> Size {
        const LENGTHS: &[usize] = &[
            2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 24, 31, 33, 64, 65, 100, 130, 257, 300, 520, 1025, 2100, 9001, 70_001,
        ];
        let most = self.room / elements(others);
        let fitting = &LENGTHS[..LENGTHS.partition_point(|&length| length <= most)];
        let known = Vec::from_iter(self.named_sizes.iter().copied().filter(|&size| elements(&[size]) <= most));
        match self.choices.below(8) {
            _ if fitting.is_empty() => ONE,
            0 => [self.choices.pick(&[1, 1, 2, 3, 4]).min(most); CALLS],
            1 => [self.choices.pick(fitting); CALLS],
            2 if !known.is_empty() => self.choices.pick(&known),
            _ => {
                // The first call fills the room, and the last tries the smallest sizes.
                let near_most = fitting[fitting.len().saturating_sub(1 + self.choices.below(12))];
                [near_most, self.choices.pick(fitting), self.choices.pick(&[0, 1, 1, 2, 3, 5, 11]).min(most)]
            }
        }
    }

    pub fn param(&mut self, dtype: DType, shape: Vec<Size>) -> Value {
        let name = format!("p{}", self.case.params.len());
        let sizes = Vec::from_iter(shape.iter().map(|size| {
            if *size == [size[0]; CALLS] {
                return size[0].to_string();
            }
            if !self.named_sizes.contains(size) {
                self.named_sizes.push(*size);
            }
            format!("n{}", self.named_sizes.iter().position(|known| known == size).unwrap())
        }));
        let brackets = if sizes.is_empty() { String::new() } else { format!("[{}]", sizes.join(", ")) };
        self.case.declarations.push(format!("{name}: {dtype}{brackets}"));
        self.case.params.push(Value { name, dtype, shape });
        self.case.params[self.case.params.len() - 1].clone()
    }

    /// Mostly the latest value, so that chains grow long.
    pub fn operand(&mut self) -> Value {
        if self.choices.one_in(4) {
            self.choices.pick(&self.values)
        } else {
            self.values[self.values.len() - 1].clone()
        }
    }

    /// An earlier value whose shape `fits`, or else a new parameter of `shape`.
    pub fn partner(&mut self, shape: Vec<Size>, fits: impl Fn(&[Size]) -> bool) -> Value {
        let known = Vec::from_iter(self.values.iter().filter(|value| fits(&value.shape)).cloned());
        if known.is_empty() || self.choices.one_in(3) {
            let dtype = self.dtype();
            return self.param(dtype, shape);
        }
        self.choices.pick(&known)
    }

    fn add_statement(&mut self, ops: Ops) {
        let Case { params, summands, body, .. } = &self.case;
        let before = (params.len(), summands.len(), body.len());
        let name = format!("v{}", body.len());
        let expression = statements::any(self, ops);
        self.case.body.push(format!("    {name} = {expression}\n"));
        match self.describe(name) {
            Some(value) => self.values.push(value),
            None => {
                self.case.params.truncate(before.0);
                self.case.declarations.truncate(before.0);
                self.case.summands.truncate(before.1);
                self.case.body.truncate(before.2);
            }
        }
    }

    fn describe(&self, name: String) -> Option<Value> {
        static ZERO: u64 = 0;
        let source = self.case.returning(&name);
        let compiler = Compiler::new().with_options(Options::default().backend(Backend::Interp));
        let kernel = compiler.compile(&source);
        let kernel =
            kernel.inspect_err(|error| assert_ne!(error.kind(), ErrorKind::Internal, "{source}{error}")).ok()?;
        let mut shape = vec![];
        for call in 0..CALLS {
            let input = |param: &Value| {
                let (shape, strides) = (param.shape_in(call), vec![0; param.shape.len()]);
                // SAFETY: every element is `ZERO`, which is as large and as aligned as any.
                let view =
                    unsafe { TensorView::from_raw_parts(param.dtype, (&raw const ZERO).cast(), &shape, &strides) };
                view.ok().map(Input::from)
            };
            let inputs: Vec<_> = self.case.params.iter().map(input).collect::<Option<_>>()?;
            let lengths = kernel.output_shapes(&inputs).ok()?.remove(0);
            // What a loop requires is checked only as it runs.
            if kernel.emit(cinn_jit::Stage::Graph).is_ok_and(|text| text.contains("routine")) {
                kernel.call(&inputs).ok()?;
            }
            shape.resize(lengths.len(), ONE);
            shape.iter_mut().zip(lengths).for_each(|(size, length)| size[call] = length);
        }
        let fits = |shape: &[Size]| elements(shape) <= 4 * self.room;
        let all_fit = fits(&shape) && self.case.params.iter().all(|param| fits(&param.shape));
        all_fit.then(|| Value { name, dtype: kernel.output_dtypes()[0], shape })
    }
}
