//! The time from text to a callable kernel: `cargo bench --bench compile [WORKLOAD...]`.

mod common;

use std::process::Command;

use common::timing::{median, samples, seconds};
use common::{Result, workloads};

const COMPILES: usize = 51;
const PROCESSES: usize = 9;
const CHAIN_COMPILES: usize = 11;
/// Ten times the ops may take this many times as long.
const MOST_GROWTH: f64 = 12.0;
/// With a kernel's text in this variable, the benchmark only prints the seconds of its one compile.
const FIRST_SOURCE: &str = "CINN_JIT_BENCH_SOURCE";

fn compile(source: &str) -> Result<f64> {
    Ok(seconds(|| cinn_jit::compile(source))?)
}

/// Also pays for the registries, the detection of the CPU, and the page faults of the compiler's own code.
fn compile_in_new_process(source: &str) -> Result<f64> {
    let output = Command::new(std::env::current_exe()?).env(FIRST_SOURCE, source).output()?;
    Ok(String::from_utf8(output.stdout)?.parse()?)
}

/// A kernel of `ops` dependent ops, four to a line.
fn chain(ops: usize) -> String {
    let lines = String::from_iter((0..ops / 4).map(|line| format!("    x = maximum(x * y + {line}.5, y) - x\n")));
    format!("def chain(x: f32[n], y: f32[n]):\n{lines}    return x")
}

fn main() -> Result {
    if let Ok(source) = std::env::var(FIRST_SOURCE) {
        print!("{}", compile(&source)?);
        return Ok(());
    }
    let row = |name: &str, [warm, first]: [f64; 2]| println!("{name:18} {:10.0} {:20.0}", warm * 1e6, first * 1e6);
    println!("{:18} {:>10} {:>20}", "median µs", "compile", "first in a process");
    let mut rows = vec![];
    for (name, source) in workloads()? {
        let warm = median(samples(COMPILES, || compile(&source))?);
        let first = median(samples(PROCESSES, || compile_in_new_process(&source))?);
        row(&name, [warm, first]);
        rows.push([warm, first]);
    }
    let column = |at: usize| median(rows.iter().map(|times| times[at]).collect());
    row("median", [column(0), column(1)]);

    println!("\n{:>6} {:>12} {:>10}", "ops", "median ms", "µs an op");
    let time_chain = |ops: usize| -> Result<f64> {
        let source = chain(ops);
        let time = median(samples(CHAIN_COMPILES, || compile(&source))?);
        println!("{ops:6} {:12.2} {:10.2}", time * 1e3, time * 1e6 / ops as f64);
        Ok(time)
    };
    let [_, short, long] = [time_chain(100)?, time_chain(1_000)?, time_chain(10_000)?];
    let growth = long / short;
    println!("10,000 ops take {growth:.1} times as long as 1,000");
    if growth > MOST_GROWTH { Err(format!("that is more than {MOST_GROWTH} times").into()) } else { Ok(()) }
}
