//! `bench`.

use std::io::Write;
use std::path::PathBuf;
use std::str::FromStr;

use cinn_jit::{Backend, Compiler, Input, Kernel, Options, Output, Tensor};
use clap::error::ErrorKind;
use clap::{Args, Command};
use serde_json::{Value, json};

use crate::Result;
use crate::arguments::split_name;
use crate::sizes::{self, NamedSize};
use crate::source::Source;
use crate::terminal::Align::{Left, Right};
use crate::terminal::{Progress, table};
use crate::timing::{best, median, samples, seconds};

const COMPILES: usize = 31;

#[derive(Args)]
#[command(after_help = "\
The inputs are made up, from comments in the file such as
  # sizes: rows=512 n=768
  # values: x=-1:1 eps=1e-5

Examples:
  cinn-jit bench *.cinn
  cinn-jit bench swiglu.cinn n=1000000 --options threads=1 --json")]
pub struct Bench {
    /// .cinn files, and NAME=SIZE to set a named size
    #[arg(required = true, value_name = "KERNEL|NAME=SIZE")]
    items: Vec<Item>,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone)]
enum Item {
    Kernel(PathBuf),
    Size(NamedSize),
}

impl FromStr for Item {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        match split_name(text).filter(|_| !text.ends_with(".cinn")) {
            Some(_) => text.parse().map(Item::Size),
            None => Ok(Item::Kernel(text.into())),
        }
    }
}

/// In seconds.
struct Timing {
    name: String,
    compile: f64,
    jit: f64,
    interp: f64,
}

impl Bench {
    pub fn execute(self, options: Options, out: &mut impl Write) -> Result<()> {
        let (mut sources, mut sizes) = (Vec::new(), Vec::new());
        for item in &self.items {
            match item {
                Item::Kernel(path) => sources.push(Source::read(path)?),
                Item::Size(size) => sizes.push(size.clone()),
            }
        }
        if sources.is_empty() {
            Command::new("cinn-jit bench").error(ErrorKind::MissingRequiredArgument, "no kernel file is given").exit();
        }
        let options = options.backend(Backend::Jit);
        let kernels = sources.iter().map(|source| source.compile(options.clone())).collect::<Result<Vec<_>>>()?;
        sizes::check(&sizes, &kernels)?;
        let mut timings = Vec::new();
        for (source, kernel) in sources.iter().zip(&kernels) {
            source.warn(kernel);
            let _progress = Progress::show(format_args!("{}/{} {}", timings.len() + 1, sources.len(), kernel.name()));
            timings.push(measure(source, kernel, &sizes, &options).map_err(|error| source.locate(error))?);
        }
        if self.json { write_json(&timings, out) } else { write_table(&timings, out) }
    }
}

fn measure(source: &Source<'_>, kernel: &Kernel, sizes: &[NamedSize], options: &Options) -> Result<Timing> {
    let tensors = sizes::inputs(source, kernel, sizes)?;
    let inputs = Vec::from_iter(tensors.iter().map(Input::from));
    let compiler = Compiler::new().with_options(options.clone());
    let interpreted = Compiler::new().with_options(options.clone().backend(Backend::Interp)).compile(&source.text)?;
    Ok(Timing {
        name: source.path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
        compile: median(samples(COMPILES, || seconds(|| compiler.compile(&source.text)))?),
        jit: best_call(kernel, &inputs)?,
        interp: best_call(&interpreted, &inputs)?,
    })
}

fn best_call(kernel: &Kernel, inputs: &[Input<'_>]) -> Result<f64> {
    let types = kernel.output_dtypes().iter().zip(kernel.output_shapes(inputs)?);
    let mut tensors =
        types.map(|(&dtype, shape)| Tensor::zeros(dtype, &shape)).collect::<cinn_jit::Result<Vec<_>>>()?;
    let mut outputs = Vec::from_iter(tensors.iter_mut().map(Output::from));
    Ok(best(|| kernel.call_into(inputs, &mut outputs))?)
}

fn write_json(timings: &[Timing], out: &mut impl Write) -> Result<()> {
    let entries = timings.iter().map(|Timing { name, compile, jit, interp }| {
        json!({"name": name, "compile_seconds": compile, "jit_seconds": jit, "interp_seconds": interp})
    });
    Ok(writeln!(out, "{:#}", Value::from_iter(entries))?)
}

fn write_table(timings: &[Timing], out: &mut impl Write) -> Result<()> {
    let rows = Vec::from_iter(timings.iter().map(|Timing { name, compile, jit, interp }| {
        [name.clone(), duration(*compile), duration(*jit), duration(*interp), format!("{:.1}x", interp / jit)]
    }));
    let columns = [("kernel", Left), ("compile", Right), ("JIT", Right), ("interpreter", Right), ("speed-up", Right)];
    table(out, columns, &rows)?;
    if timings.len() > 1 {
        let compile = duration(median(timings.iter().map(|timing| timing.compile).collect()));
        let logs: f64 = timings.iter().map(|timing| (timing.interp / timing.jit).ln()).sum();
        let speed_up = (logs / timings.len() as f64).exp();
        writeln!(out, "\nmedian compile {compile}, geometric mean speed-up {speed_up:.1}x")?;
    }
    Ok(())
}

/// Three digits and a unit.
fn duration(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (scale, unit) = units.into_iter().find(|(scale, _)| seconds >= 0.9995 * scale).unwrap_or((1e-9, "ns"));
    let value = seconds / scale;
    let digits = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.digits$} {unit}")
}
