//! Random kernels, sizes, strides and options, held to the laws in `laws.rs`.
//!
//! `CINN_JIT_SEEDS=1000..50000` runs other seeds than the usual ones, such as the one that a failure names.

mod array;
mod case;
mod choices;
mod fast_paths;
mod laws;
mod redefinition;
mod regressions;
mod statements;
mod sweeps;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;

use choices::Choices;
use laws::Verdict;

/// Tries `law` on tensors of about `room` elements at most, in a pool with more threads than any case asks for.
/// Gives the number of cases.
fn check(law: impl Fn(&mut Choices<'_>, usize) -> Verdict + Sync, room: usize, cases: u64) -> usize {
    let seeds = std::env::var("CINN_JIT_SEEDS").map_or(0..cases, |text| {
        let (start, end) = text.split_once("..").expect("CINN_JIT_SEEDS is START..END");
        start.parse().unwrap()..end.parse().unwrap()
    });
    let pool = rayon::ThreadPoolBuilder::new().num_threads(7).build().unwrap();
    let fails = |&seed: &u64| {
        let run = || pool.install(|| law(&mut Choices::new(&[], seed << 24 | room as u64), room));
        let verdict = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Err("panicked".into()));
        verdict.inspect_err(|problem| eprintln!("seed {seed}:\n{problem}\n")).is_err()
    };
    let failed = Vec::from_iter(seeds.clone().filter(fails).take(10));
    assert!(failed.is_empty(), "seeds {failed:?} fail");
    seeds.count()
}

#[test]
fn jit_matches_interpreter_on_small_tensors() {
    check(laws::jit_matches_interpreter, 300, 300);
}

#[test]
fn jit_matches_interpreter_over_several_tiles() {
    check(laws::jit_matches_interpreter, 12_000, 80);
}

#[test]
fn jit_matches_interpreter_over_several_threads() {
    check(laws::jit_matches_interpreter, 250_000, 10);
}

#[test]
fn elementwise_bits_never_vary() {
    check(laws::elementwise_bits_never_vary, 600, 120);
}

#[test]
fn thread_count_changes_no_bit() {
    check(laws::thread_count_changes_no_bit, 400_000, 30);
}

#[test]
fn redefined_kernels_are_refused_or_sound() {
    let compared = AtomicUsize::new(0);
    let cases = check(|choices, room| redefinition::redefined_kernels_are_sound(choices, room, &compared), 100, 300);
    // A compiler that refused everything would be sound too.
    let (compared, least) = (compared.into_inner(), cases * case::CALLS / 3);
    assert!(compared >= least, "only {compared} calls gave results, and {least} must");
}
