//! The clock of `Kernel::bench`. The command and the benchmarks include this file too, so that all figures are taken alike.

use std::hint::black_box;
use std::time::Instant;

const ROUNDS: usize = 7;
/// A round repeats a call for about this long, so that reading the clock does not count.
const ROUND_SECONDS: f64 = 0.02;
/// A measurement that has its three samples stops after this long.
const PATIENCE_SECONDS: f64 = 0.5;

/// How long `work` takes, without dropping what it gives.
pub fn seconds<T, E>(work: impl FnOnce() -> Result<T, E>) -> Result<f64, E> {
    let start = Instant::now();
    let _kept = black_box(work()?);
    Ok(start.elapsed().as_secs_f64())
}

/// The seconds of one warm call, in the best of several rounds.
pub fn best<T, E>(mut call: impl FnMut() -> Result<T, E>) -> Result<f64, E> {
    // The first call pays for page faults and for starting threads.
    call()?;
    let repeats = (ROUND_SECONDS / seconds(&mut call)?).clamp(1.0, 1e6) as usize;
    let rounds = samples(ROUNDS, || seconds(|| (0..repeats).try_for_each(|_| black_box(call()).map(drop))))?;
    Ok(rounds.into_iter().fold(f64::INFINITY, f64::min) / repeats as f64)
}

/// Up to `count` of the times that `measure` gives.
pub fn samples<E>(count: usize, mut measure: impl FnMut() -> Result<f64, E>) -> Result<Vec<f64>, E> {
    let mut times = Vec::new();
    while times.len() < count && (times.len() < 3 || times.iter().sum::<f64>() < PATIENCE_SECONDS) {
        times.push(measure()?);
    }
    Ok(times)
}

/// The middle of one value or more.
pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// Three digits and a unit.
pub fn duration(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (scale, unit) = units.into_iter().find(|(scale, _)| seconds >= 0.9995 * scale).unwrap_or((1e-9, "ns"));
    let value = seconds / scale;
    let digits = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.digits$} {unit}")
}
