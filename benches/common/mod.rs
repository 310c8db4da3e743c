//! The workloads and the clock that the benchmarks share.
#![allow(dead_code)] // Each benchmark uses a part.

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const ROUNDS: usize = 7;
/// A round repeats a call for about this long, so that reading the clock does not count.
const ROUND_SECONDS: f64 = 0.02;

/// The name and text of each kernel in benches/workloads, or of those that the command line names.
pub fn workloads() -> Result<Vec<(String, String)>> {
    let wanted = Vec::from_iter(std::env::args().skip(1).filter(|arg| !arg.starts_with('-')));
    let mut found = vec![];
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/workloads").read_dir()? {
        let path = entry?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if wanted.is_empty() || wanted.contains(&name) {
            found.push((name, std::fs::read_to_string(path)?));
        }
    }
    if found.is_empty() {
        return Err(format!("benches/workloads has none of {wanted:?}").into());
    }
    found.sort();
    Ok(found)
}

/// How long `work` takes, without dropping what it gives.
pub fn seconds<T>(work: impl FnOnce() -> cinn_jit::Result<T>) -> Result<f64> {
    let start = Instant::now();
    let _kept = black_box(work()?);
    Ok(start.elapsed().as_secs_f64())
}

/// The seconds of one warm call, in the best of several rounds.
pub fn best<T>(mut call: impl FnMut() -> cinn_jit::Result<T>) -> Result<f64> {
    call()?;
    let repeats = (ROUND_SECONDS / seconds(&mut call)?).clamp(1.0, 1e6) as usize;
    let mut round = || seconds(|| (0..repeats).try_for_each(|_| black_box(call()).map(drop)));
    (0..ROUNDS).try_fold(f64::INFINITY, |best, _| Ok(best.min(round()? / repeats as f64)))
}

pub fn median(samples: impl IntoIterator<Item = Result<f64>>) -> Result<f64> {
    let mut values = samples.into_iter().collect::<Result<Vec<_>>>()?;
    values.sort_by(f64::total_cmp);
    Ok((values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0)
}
