//! `run` and `eval`.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;

use cinn_jit::{Compiler, Input, Kernel, Options, Output, Parameter, Tensor};
use clap::Args;

use crate::arguments::{Argument, Arguments, is_in_name};
use crate::arrays::{Destination, output_name};
use crate::call::Call;
use crate::source::Source;
use crate::{Context, Result, terminal};

#[derive(Args)]
#[command(after_help = "\
Examples:
  cinn-jit run swiglu.cinn gate=[1,2,3] up=[4,5,6]
  cinn-jit run layer_norm.cinn x=x.npy weights.npz eps=1e-5 -o y.npy
  cinn-jit run untyped.py x=x.npy axis=None \"mode='wrap'\"
  cinn-jit run linear.cinn x=x.npy w=model.safetensors:dense.weight -o out.safetensors")]
pub struct Run {
    /// A .cinn file, whose last `def` is the kernel
    kernel: PathBuf,
    #[command(flatten)]
    data: Data,
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  cinn-jit eval 'a * b + 1' a=a.npy b=[1,2,3]
  cinn-jit eval 'softmax(x / t)' x=[[1,2],[3,5]] t=0.5
  cinn-jit eval 'x.mean(axis=0), x.std(axis=0)' data.npz -o moments.npz")]
pub struct Eval {
    /// An expression of the kernel language
    #[arg(allow_hyphen_values = true)]
    expression: String,
    #[command(flatten)]
    data: Data,
}

#[derive(Args)]
struct Data {
    /// NAME=NUMBER, NAME=[LIST], NAME=FILE, NAME=FILE:KEY, or a FILE whose arrays go by their own names
    #[arg(value_name = "ARGUMENT")]
    arguments: Vec<Argument>,

    /// Write a .npy, .npz or .safetensors file instead of printing; the outputs are named out0, out1, ...
    #[arg(short, long, value_name = "FILE")]
    output: Option<Destination>,
}

impl Run {
    pub fn execute(self, options: Options, out: &mut impl Write) -> Result<()> {
        let source = Source::read(&self.kernel)?;
        let call = Call::given(&source.function(options)?, self.data.arguments)?;
        let results = call.with_kernel(&source, |kernel, inputs| {
            if let Some(destination) = &self.data.output {
                destination.check_room(kernel.output_dtypes().len())?;
            }
            outputs(kernel, inputs).map_err(|error| source.locate(error).into())
        })?;
        deliver(&results, self.data.output, out)
    }
}

/// What the parameters that are assigned to hold at the end, and then the results.
fn outputs(kernel: &Kernel, inputs: &[Input<'_>]) -> cinn_jit::Result<Vec<Tensor>> {
    if !kernel.params().iter().any(Parameter::is_updated) {
        return kernel.call(inputs);
    }
    let types = kernel.output_shapes(inputs)?.into_iter().zip(kernel.output_dtypes());
    let mut tensors =
        types.map(|(shape, &dtype)| Tensor::zeros(dtype, &shape)).collect::<cinn_jit::Result<Vec<_>>>()?;
    kernel.call_into(inputs, &mut Vec::from_iter(tensors.iter_mut().map(Output::from)))?;
    Ok(tensors)
}

impl Eval {
    pub fn execute(self, options: Options, out: &mut impl Write) -> Result<()> {
        let mut arguments = Arguments::load(self.data.arguments)?;
        let given: Vec<_> = arguments.names().map(String::from).collect();
        let names: BTreeSet<_> = given.iter().map(String::as_str).chain(variables(&self.expression)).collect();
        let mut values = Vec::new();
        for name in names {
            values.extend(arguments.take_untyped(name)?.map(|value| (name, value)));
        }
        let inputs = values.iter().map(|(name, value)| Ok((*name, value.input().context(format_args!("`{name}`"))?)));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let kernel = Compiler::new().with_options(options).expression(&self.expression, &inputs)?;
        kernel.warnings().iter().for_each(terminal::warning);
        deliver(&kernel.call(&Vec::from_iter(inputs.iter().map(|(_, input)| *input)))?, self.data.output, out)
    }
}

/// The words that may be variables: those that are neither called nor attributes. An archive's other arrays must not
/// hide an op, and need not be readable.
fn variables(expression: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    expression.split_inclusive(|letter| !is_in_name(letter)).filter_map(move |piece| {
        let word = piece.trim_end_matches(|letter| !is_in_name(letter));
        let (before, after) = (&expression[..start], &expression[start + word.len()..]);
        start += piece.len();
        (!word.is_empty() && !before.ends_with('.') && !after.trim_start().starts_with('(')).then_some(word)
    })
}

fn deliver(outputs: &[Tensor], destination: Option<Destination>, out: &mut impl Write) -> Result<()> {
    match (destination, outputs) {
        (Some(destination), _) => destination.write(outputs)?,
        (None, _) if outputs.iter().any(|output| output.dtype().is_complex()) => {
            return Err("a complex output is not printed; save it with `-o`, or return `z.real, z.imag`".into());
        }
        (None, [only]) => writeln!(out, "{only}")?,
        (None, _) => {
            for (place, output) in outputs.iter().enumerate() {
                writeln!(out, "{}: {}{:?}\n{output}", output_name(place), output.dtype(), output.shape())?;
            }
        }
    }
    Ok(())
}
