//! Kernels among other threads.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use cinn_jit::DType::{F32, I32};
use cinn_jit::{KernelRegistry, OpRegistry, Operator, RuntimeSymbols, Tensor};
use rayon::prelude::*;

use crate::support::{compilers, inputs, interpreter, kernels, whole};

/// Touches all six kinds, and so scratch buffers, symbols and a host kernel.
const MIXED: &str = "def k(x: f32[m, n], w: f32[n, 8], i: i32[m]):
    y = relu(x @ w - 100)[i % m]
    return cumsum(y - max(y, axis=1, keepdims=True), 0), sum(x.T * 2, 1)";

/// Inputs for [`MIXED`], and its outputs.
fn mixed_case(m: usize, n: usize) -> ([Tensor; 3], Vec<Tensor>) {
    let given = [whole(F32, &[m, n]), whole(F32, &[n, 8]), whole(I32, &[m])];
    let wanted = interpreter().compile(MIXED).unwrap().call(&inputs(&given)).unwrap();
    (given, wanted)
}

extern "C" fn twice(x: f32) -> f32 {
    x + x
}

#[test]
fn one_kernel_serves_8_threads_while_others_compile_register_and_clear() {
    let cases =
        [(1, 1), (3, 40), (40, 3), (17, 17), (9, 1), (1, 90), (64, 64), (700, 900)].map(|(m, n)| mixed_case(m, n));
    for compiler in compilers() {
        let compiler = compiler.with_symbols(RuntimeSymbols::new()).with_ops(OpRegistry::with_builtins());
        let compiler = compiler.with_kernels(KernelRegistry::with_builtins());
        compiler.symbols().register_fn("twice", twice as extern "C" fn(f32) -> f32).unwrap();
        compiler.symbols().register_var("two", 2f32).unwrap();
        let kernel = compiler.compile(&MIXED.replace("x.T * 2", "twice(x.T) * two / 2")).unwrap();
        let is_done = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                for round in (0..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                    compiler.symbols().clear();
                    compiler.symbols().register_var("two", round).unwrap();
                    compiler.ops().register(Operator::new(format!("op{round}"))).unwrap();
                    compiler.kernels().add_kernel(&format!("kernel{round}"), |_| Ok(())).unwrap();
                    thread::sleep(std::time::Duration::from_micros(200));
                }
            });
            let (compiler, kernel, cases) = (&compiler, &kernel, &cases);
            let mut threads = Vec::from_iter((0..8).map(|first| {
                scope.spawn(move || {
                    for (given, wanted) in cases.iter().cycle().skip(first).take(32) {
                        assert!(kernel.call(&inputs(given)).unwrap() == *wanted);
                    }
                })
            }));
            threads.extend(cases[..2].iter().map(|(given, wanted)| {
                scope.spawn(move || {
                    for _ in 0..10 {
                        assert_eq!(&compiler.compile(MIXED).unwrap().call(&inputs(given)).unwrap(), wanted);
                    }
                })
            }));
            let outcomes = Vec::from_iter(threads.into_iter().map(|thread| thread.join()));
            is_done.store(true, Ordering::Relaxed);
            assert!(outcomes.iter().all(Result::is_ok));
        });
    }
}

#[test]
fn every_thread_of_a_rayon_pool_may_make_a_large_call() {
    let (given, wanted) = mixed_case(700, 900);
    for kernel in kernels(MIXED) {
        for threads in [1, 4] {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            assert!(pool.install(|| (0..8).into_par_iter().all(|_| kernel.call(&inputs(&given)).unwrap() == wanted)));
        }
    }
}
