//! Results do not depend on a thread's floating-point mode, which is left as it was.
#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

use std::arch::asm;

use cinn_jit::{Compiler, DType, Tensor};

use crate::support::{alone, compilers, inputs, interpreter};

/// Flushing subnormals, and rounding down, up and towards zero.
#[cfg(target_arch = "x86_64")]
const MODES: [u64; 4] = [0x9fc0, 0x3f80, 0x5f80, 0xffc0];
#[cfg(target_arch = "aarch64")]
const MODES: [u64; 4] = [1 << 24, 2 << 22, 1 << 22, 7 << 22];

/// Gives the mode that the thread had, without the bits that only record what has happened.
#[cfg(target_arch = "x86_64")]
fn swap_mode(mode: u64) -> u64 {
    let mut old = 0u32;
    // SAFETY: it touches only the two variables. The tests do no arithmetic of their own in a changed mode.
    unsafe { asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &(mode as u32)) };
    u64::from(old) & !0x3f
}

#[cfg(target_arch = "aarch64")]
fn swap_mode(mode: u64) -> u64 {
    let old;
    // SAFETY: it touches no memory. The tests do no arithmetic of their own in a changed mode.
    unsafe { asm!("mrs {}, fpcr", "msr fpcr, {}", out(reg) old, in(reg) mode) };
    old
}

fn in_mode<R>(mode: u64, body: impl FnOnce() -> R) -> R {
    let usual = swap_mode(mode);
    let result = body();
    assert_eq!(swap_mode(usual), mode, "the mode was not left as it was");
    result
}

/// It rounds and meets subnormals in literals, strips, merged totals, a product and a host kernel.
const SOURCE: &str = "def k(x: f32[m, n], y: f32[m, n]):
    return x * 2, y / 3 + 0.1 / 3, x + 1e-40, sum(y / 7), y[:9] @ y[:9].T, sort(x[0]), cumsum(y[0]), f16(y)";

fn arguments(rows: usize) -> [Tensor; 2] {
    let subnormal = |at: usize| f32::from_bits(1 + (at * 7919 % 0x7f_0000) as u32).into();
    let inexact = |at: usize| (0.1 + (at % 977) as f32 / 13.0).into();
    [Tensor::from_fn(DType::F32, &[rows, 1000], subnormal), Tensor::from_fn(DType::F32, &[rows, 1000], inexact)]
        .map(Result::unwrap)
}

fn bits(compiler: &Compiler, given: &[Tensor], threads: usize) -> Vec<Vec<u8>> {
    let results = compiler.compile(SOURCE).unwrap().with_threads(threads).call(&inputs(given)).unwrap();
    results.iter().map(|result| result.as_bytes().to_vec()).collect()
}

#[test]
fn the_callers_mode_changes_no_result() {
    let given = arguments(9);
    for compiler in compilers().chain([interpreter()]) {
        let wanted = bits(&compiler, &given, 1);
        assert_eq!(wanted[0][..4], 2u32.to_le_bytes());
        for mode in MODES {
            assert!(in_mode(mode, || bits(&compiler, &given, 1)) == wanted, "{compiler:?} in mode {mode:x}");
        }
    }
}

#[test]
fn a_call_that_fails_leaves_the_mode_too() {
    for compiler in compilers().chain([interpreter()]) {
        let kernel = compiler.compile("def k(x: f32[n], i: i64[1]): return x[i]").unwrap();
        in_mode(MODES[3], || {
            kernel.call(&[(&[1f32]).into(), (&[7i64]).into()]).unwrap_err();
            compiler.compile("def k(x: f32[n]): return y").unwrap_err();
        });
    }
}

#[test]
fn the_mode_of_a_pools_workers_changes_no_result() {
    let given = arguments(1000);
    for (compiler, mode) in compilers().zip(MODES.into_iter().rev()) {
        let wanted = bits(&compiler, &given, 1);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(4).start_handler(move |_| _ = swap_mode(mode));
        let pool = pool.build().unwrap();
        assert!((0..5).all(|_| pool.install(|| bits(&compiler, &given, 4)) == wanted));
        assert_eq!(pool.broadcast(|_| swap_mode(mode)), [mode; 4]);
    }
}

/// A new thread inherits the mode of the one that starts it.
#[test]
fn nor_does_the_mode_in_which_the_global_pool_was_started() {
    alone("float_mode::nor_does_the_mode_in_which_the_global_pool_was_started", || {
        let (given, compiler) = (arguments(1000), Compiler::new());
        let wanted = bits(&compiler, &given, 1);
        in_mode(MODES[3], || rayon::ThreadPoolBuilder::new().num_threads(3).build_global().unwrap());
        assert!((0..5).all(|_| bits(&compiler, &given, 4) == wanted));
    });
}
