//! The JIT against the interpreter, at the sizes that fit in cache: `cargo bench --bench speed [WORKLOAD...]`.

mod common;

use cinn_jit::testkit::Workload;
use cinn_jit::{Backend, Compiler, Input, Isa, Options, Output, Tensor};
use common::timing::best;
use common::{Result, workloads};

fn time(source: &str, options: &Options) -> Result<f64> {
    let kernel = Compiler::new().with_options(options.clone()).compile(source)?;
    let tensors = Workload::parse(source)?.inputs(&kernel)?;
    let inputs = Vec::from_iter(tensors.iter().map(Input::from));
    let mut results: Vec<Tensor> = kernel.call(&inputs)?;
    let mut outputs = Vec::from_iter(results.iter_mut().map(Output::from));
    Ok(best(|| kernel.call_into(&inputs, &mut outputs))?)
}

fn main() -> Result {
    let serial = Options::default().threads(1);
    let mut columns = vec![("interpreter".to_owned(), serial.clone().backend(Backend::Interp))];
    let available = Isa::ALL.iter().filter(|isa| isa.is_available());
    columns.extend(available.map(|&isa| (isa.to_string(), serial.clone().isa(isa))));
    columns.push(("all threads".to_owned(), Options::default()));

    let row = |name: &str, cells: Vec<String>| {
        println!("{name:18}{}", String::from_iter(cells.iter().map(|cell| format!("{cell:>13}"))));
    };
    row("µs", columns.iter().map(|column| column.0.clone()).collect());
    let mut rows = vec![];
    for (name, source) in workloads()? {
        let times = columns.iter().map(|column| time(&source, &column.1)).collect::<Result<Vec<_>>>()?;
        row(&name, times.iter().map(|seconds| format!("{:.0}", seconds * 1e6)).collect());
        rows.push(times);
    }
    let speed_up =
        |at: usize| rows.iter().map(|times| (times[0] / times[at]).ln() / rows.len() as f64).sum::<f64>().exp();
    row("geometric mean", (0..columns.len()).map(|at| format!("{:.1}x", speed_up(at))).collect());
    Ok(())
}
