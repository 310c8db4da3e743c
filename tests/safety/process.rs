//! What kernels do to the process as a whole: its threads, its children and its pages.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use cinn_jit::DType::F32;
use cinn_jit::{Compiler, Options, Tensor};

use crate::support::{alone, compilers, inputs, kernels, measure, whole};

const LARGE: &str = "def k(x: f32[n, n]): return sum(x @ x + exp(x), 0), sort(x)";

fn thread_count() -> usize {
    fs::read_dir("/proc/self/task").unwrap().count()
}

/// The permissions and the size of each mapping.
fn mappings() -> Vec<(String, usize)> {
    let parse = |line: &str| {
        let fields = Vec::from_iter(line.split([' ', '-']).take(2).map(|at| usize::from_str_radix(at, 16).unwrap()));
        (line.split(' ').nth(1).unwrap().to_owned(), fields[1] - fields[0])
    };
    fs::read_to_string("/proc/self/maps").unwrap().lines().map(parse).collect()
}

fn executable_bytes() -> usize {
    mappings().iter().filter(|(permissions, _)| permissions.contains('x')).map(|(_, size)| size).sum()
}

#[test]
fn one_thread_means_that_none_is_started() {
    alone("process::one_thread_means_that_none_is_started", || {
        let (before, given) = (thread_count(), [whole(F32, &[600, 600])]);
        for compiler in compilers() {
            let options = compiler.options().clone().threads(1);
            compiler.with_options(options).compile(LARGE).unwrap().call(&inputs(&given)).unwrap();
        }
        let kernel = Compiler::new().with_options(Options::default().threads(2)).compile(LARGE).unwrap();
        kernel.with_threads(1).call(&inputs(&given)).unwrap();
        kernel.call(&inputs(&[whole(F32, &[8, 8])])).unwrap();
        assert_eq!(thread_count(), before);
        kernel.call(&inputs(&given)).unwrap();
        assert!(thread_count() > before);
    });
}

#[test]
fn a_forked_child_compiles_and_calls_on_threads_of_its_own() {
    alone("process::a_forked_child_compiles_and_calls_on_threads_of_its_own", || {
        let given = [whole(F32, &[600, 600])];
        for compiler in compilers() {
            let kernel = compiler.compile(LARGE).unwrap().with_threads(4);
            let wanted = kernel.call(&inputs(&given)).unwrap();
            let in_child = || {
                let kernels = [kernel.clone(), compiler.compile(LARGE)?.with_threads(4)];
                let results = kernels.iter().map(|kernel| kernel.call(&inputs(&given)));
                results.collect::<cinn_jit::Result<Vec<_>>>()
            };
            // SAFETY: no other thread is inside this crate, and the child leaves without running any destructor.
            unsafe {
                let (child, mut status) = (libc::fork(), -1);
                if child == 0 {
                    libc::alarm(120);
                    let is_right = in_child().is_ok_and(|results| results.iter().all(|found| *found == wanted));
                    libc::_exit(if is_right && thread_count() > 1 { 42 } else { 1 });
                }
                assert_eq!(libc::waitpid(child, &mut status, 0), child);
                assert!(libc::WIFEXITED(status) && libc::WEXITSTATUS(status) == 42, "status {status}");
            }
        }
    });
}

#[test]
fn no_page_is_writable_and_executable() {
    let is_clean = || mappings().iter().all(|(permissions, _)| !permissions.contains("wx"));
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                assert!(is_clean());
            }
        });
        let kept = std::panic::catch_unwind(|| {
            let kept = Vec::from_iter((0..10).flat_map(|_| kernels(LARGE)));
            kept.iter().for_each(|kernel| drop(kernel.call(&inputs(&[whole(F32, &[3, 3])])).unwrap()));
            assert!(is_clean());
        });
        is_done.store(true, Ordering::Relaxed);
        assert!(watcher.join().is_ok() && kept.is_ok());
    });
}

#[test]
fn code_may_be_mapped_far_from_the_routines_that_it_calls() {
    alone("process::code_may_be_mapped_far_from_the_routines_that_it_calls", || {
        const GAP: usize = 5 << 30;
        // SAFETY: it has no conditions.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let map = |bytes| {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
            // SAFETY: the mapping is a new one.
            let start = unsafe { libc::mmap(std::ptr::null_mut(), bytes, libc::PROT_NONE, flags, -1, 0) };
            assert_ne!(start, libc::MAP_FAILED);
            start
        };
        // Angles this large take the routines.
        let (source, x) = ("def k(x: f64[n]): return sin(x) + cos(x) * tan(x + 1)", [1e15f64; 40]);
        let wanted = x[0].sin() + x[0].cos() * (x[0] + 1.0).tan();
        for (compiler, pages) in compilers().flat_map(|compiler| (1..=4).map(move |pages| (compiler.clone(), pages))) {
            // Mappings go downwards. So the first pages of code land above the gap, and the rest below it.
            let gap = map(GAP);
            while map(page) > gap {}
            // SAFETY: these are the last pages of the gap, which nothing uses.
            assert_eq!(unsafe { libc::munmap(gap.byte_add(GAP - pages * page), pages * page) }, 0);
            let found = compiler.compile(source).unwrap().call(&[(&x).into()]).unwrap();
            assert!(found[0].as_slice::<f64>().unwrap().iter().all(|found| (found - wanted).abs() < 1e-12));
        }
    });
}

fn nothing_is_left_behind_by(kernels: i32) {
    let compilers = Vec::from_iter(compilers());
    let churn = |count: i32| {
        for round in 0..count {
            // The widest instruction set compiles soonest, so it does most of the rounds.
            let compiler = compilers.get(round as usize % 50).unwrap_or(&compilers[compilers.len() - 1]);
            let kernel = compiler.compile(&format!("def k(x: i32[n]): return x + {round}")).unwrap();
            if round % 100 < 3 {
                assert_eq!(kernel.call(&[(&[1]).into()]).unwrap(), [Tensor::from(vec![round + 1])]);
            }
        }
    };
    churn(100);
    let mapped = || mappings().iter().map(|(_, size)| size).sum::<usize>();
    let before = (executable_bytes(), mapped());
    let ((), usage) = measure(|| churn(kernels));
    assert!(usage.held <= 0 && usage.peak < 1 << 20, "{usage:?}");
    assert_eq!(executable_bytes(), before.0);
    assert!(mapped() < before.1 + (4 << 20));
}

#[test]
fn dropped_kernels_leave_nothing_behind() {
    alone("process::dropped_kernels_leave_nothing_behind", || nothing_is_left_behind_by(3000));
}

#[test]
#[ignore = "slow without optimisation; .ci/run runs it"]
fn nor_do_a_hundred_thousand() {
    alone("process::nor_do_a_hundred_thousand", || nothing_is_left_behind_by(100_000));
}
