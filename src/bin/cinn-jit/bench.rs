//! `bench`.

use std::io::Write;

use cinn_jit::{Backend, Benchmark, BenchmarkPart, Compiler, Function, Options};
use clap::Args;
use serde_json::{Value, json};

use crate::Result;
use crate::arguments::Argument;
use crate::call::{self, Call, Item};
use crate::source::Source;
use crate::terminal::Align::{Left, Right};
use crate::terminal::{Progress, table};
use crate::timing::{duration, median, samples, seconds};

const COMPILES: usize = 31;

#[derive(Args)]
#[command(after_help = "\
A parameter with a type is made up unless it is given, from comments in the file such as
  # sizes: rows=512 n=768
  # values: x=-1:1 eps=1e-5

Examples:
  cinn-jit bench *.cinn
  cinn-jit bench swiglu.cinn n=1000000 --options threads=1 --json
  cinn-jit bench untyped.py x=x.npy axis=0")]
pub struct Bench {
    /// .cinn files, NAME=SIZE to set a named size, and arguments as for `run`
    #[arg(required = true, value_name = "KERNEL|ARGUMENT")]
    items: Vec<Item>,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

struct Timing {
    name: String,
    sizes: Vec<(String, usize)>,
    compile_seconds: f64,
    calls: Benchmark,
}

impl Bench {
    pub fn execute(self, options: Options, out: &mut impl Write) -> Result<()> {
        let ((paths, arguments), options) = (Item::split(self.items), options.backend(Backend::Jit));
        let sources = paths.iter().map(|path| Source::read(path)).collect::<Result<Vec<_>>>()?;
        let functions = sources.iter().map(|source| source.function(options.clone())).collect::<Result<Vec<_>>>()?;
        call::check_names(&arguments, &functions)?;
        let mut timings = Vec::new();
        for (source, function) in sources.iter().zip(&functions) {
            let place = format!("{}/{} {}", timings.len() + 1, sources.len(), source.path.display());
            timings.push(measure(source, function, &arguments, &options, &place)?);
        }
        if self.json { write_json(&timings, out) } else { write_table(&timings, out) }
    }
}

fn measure(
    source: &Source<'_>,
    function: &Function,
    arguments: &[Argument],
    options: &Options,
    place: &str,
) -> Result<Timing> {
    let (call, compiler) =
        (Call::completed(source, function, arguments)?, Compiler::new().with_options(options.clone()));
    let compile = || match function.kernel() {
        Some(_) => seconds(|| compiler.compile(&source.text)),
        None => seconds(|| call.bind(&compiler.function(&source.text)?, |bound| bound.kernel().clone())),
    };
    call.with_kernel(source, |kernel, inputs| {
        let _progress = Progress::show(place);
        Ok(Timing {
            name: source.path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            sizes: call.sizes(),
            compile_seconds: median(samples(COMPILES, compile)?),
            calls: kernel.bench(inputs).map_err(|error| source.locate(error))?,
        })
    })
}

fn write_json(timings: &[Timing], out: &mut impl Write) -> Result<()> {
    let part = |part: &BenchmarkPart| json!({"name": part.name, "lines": part.lines, "seconds": part.seconds, "share": part.share});
    let entries = timings.iter().map(|Timing { name, sizes, compile_seconds, calls }| {
        json!({
            "name": name,
            "sizes": Value::from_iter(sizes.iter().cloned()),
            "compile_seconds": compile_seconds,
            "jit_seconds": calls.jit_seconds,
            "interp_seconds": calls.interp_seconds,
            "parts": Value::from_iter(calls.parts.iter().map(part)),
        })
    });
    Ok(writeln!(out, "{:#}", Value::from_iter(entries))?)
}

/// One kernel is followed by its parts, and several by their averages.
fn write_table(timings: &[Timing], out: &mut impl Write) -> Result<()> {
    let speed_up = |timing: &Timing| timing.calls.interp_seconds / timing.calls.jit_seconds;
    let rows = Vec::from_iter(timings.iter().map(|timing @ Timing { name, sizes, compile_seconds, calls }| {
        let [compile, jit, interp] = [*compile_seconds, calls.jit_seconds, calls.interp_seconds].map(duration);
        let sizes = Vec::from_iter(sizes.iter().map(|(name, size)| format!("{name}={size}"))).join(" ");
        [name.clone(), compile, jit, interp, format!("{:.1}x", speed_up(timing)), sizes]
    }));
    let columns = [
        ("kernel", Left),
        ("compile", Right),
        ("JIT", Right),
        ("interpreter", Right),
        ("speed-up", Right),
        ("sizes", Left),
    ];
    table(out, columns, &rows)?;
    writeln!(out)?;
    if let [only] = timings {
        return Ok(only.calls.parts.iter().try_for_each(|part| writeln!(out, "{part}"))?);
    }
    let compile = duration(median(timings.iter().map(|timing| timing.compile_seconds).collect()));
    let mean = (timings.iter().map(|timing| speed_up(timing).ln()).sum::<f64>() / timings.len() as f64).exp();
    Ok(writeln!(out, "median compile {compile}, geometric mean speed-up {mean:.1}x")?)
}
