//! What an iteration costs, and that the count has no say in the time to compile.

mod common;

use std::hint::black_box;
use std::time::Instant;

use cinn_jit::{Compiler, DType, Input, Options, Output, Tensor};
use common::Result;

const STEPS: usize = 2000;
const WIDTH: usize = 100;

const LOOPS: [(&str, &str); 5] = [
    ("a carried vector", "y = x[0]\n for _ in range(m): y = y * 0.5 + 1\n out[0] = y"),
    ("a row from the last", "for t in range(1, m): out[t] = 0.1 * x[t] + 0.9 * out[t - 1]"),
    ("a stencil in place", "y = out[0]\n for _ in range(m): y[1:-1] = (y[:-2] + y[2:]) / 2"),
    ("one element", "for t in range(1, m): out[t, 0] = x[t, 0] + out[t - 1, 0]"),
    ("a sum of another length each time", "for t in range(m): out[t, 0] = x[t, : t % n] @ x[0, : t % n]"),
];

/// The least seconds of many runs.
fn best(mut run: impl FnMut() -> Result) -> Result<f64> {
    let mut once = || {
        let start = Instant::now();
        run().map(|()| start.elapsed().as_secs_f64())
    };
    (0..200).try_fold(f64::INFINITY, |least, _| Ok(least.min(once()?)))
}

fn main() -> Result {
    let compiler = Compiler::new().with_options(Options::default().threads(1));
    let x = Tensor::from_fn(DType::F32, &[STEPS, WIDTH], |at| (at as f32).sin().into())?;
    let mut out = x.clone();
    for (name, body) in LOOPS {
        let kernel = compiler.compile(&format!("def k(x: f32[m, n], out: f32[m, n]):\n {body}"))?;
        let seconds = best(|| Ok(kernel.call_into(&[(&x).into(), Input::output(0)], &mut [Output::from(&mut out)])?))?;
        println!("{name:36}{:6.0} ns an iteration, over {WIDTH} elements", seconds * 1e9 / STEPS as f64);
    }
    for steps in [10, 100_000] {
        let text = format!("def k(x: f32[n]):\n for _ in range({steps}): x = x * 0.5 + 1\n return x");
        let seconds = best(|| Ok(compiler.compile(&text).map(|kernel| drop(black_box(kernel)))?))?;
        println!("{:36}{:6.0} µs", format!("compiling {steps} steps"), seconds * 1e6);
    }
    Ok(())
}
