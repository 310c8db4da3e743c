//! The workloads and the clock that the benchmarks share.
#![allow(dead_code)] // Each benchmark uses a part.

#[path = "../../src/base/timing.rs"]
pub mod timing;

use std::path::Path;

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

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
