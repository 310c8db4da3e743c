//! The pool of scratch memory, which all kernels and threads share.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering};
use std::thread;

use cinn_jit::DType::I32;
use cinn_jit::{Compiler, Kernel, Output, Tensor};

use crate::support::{alone, inputs, interpreter, measure, whole};

const POOL_BYTES: isize = 64 << 20;

/// It stores a value of the size of `x`.
fn storing(number: usize) -> Kernel {
    cinn_jit::compile(&format!("def k(x: i32[n]): return (x + {number})[x]")).unwrap().with_threads(1)
}

fn is_right(kernel: &Kernel, number: usize, x: &Tensor) -> bool {
    let (found, x) = (kernel.call(&[x.into()]).unwrap(), x.as_slice::<i32>().unwrap());
    let mut pairs = found[0].as_slice::<i32>().unwrap().iter().zip(x).step_by(97);
    pairs.all(|(&found, &at)| found == x[at as usize] + number as i32)
}

#[test]
fn kernels_take_turns_with_the_same_memory() {
    alone("scratch::kernels_take_turns_with_the_same_memory", || {
        let (jit, given) = (Compiler::new(), [whole(I32, &[1 << 18])]);
        for (compiler, body) in [
            (&jit, "return (x + #)[x]"),
            (&jit, "return cumsum((x + #)[x] * x, dtype=i32)"),
            (&jit, "\n y = x + #\n for i in range(n // 100000): y = roll(y, 1) + x\n return y * 2"),
            (&interpreter(), "return (x + #) * x + x"),
        ] {
            let source = |number: usize| format!("def k(x: i32[n]): {}", body.replace('#', &number.to_string()));
            let kernels = Vec::from_iter((1..=20).map(|at| compiler.compile(&source(at)).unwrap().with_threads(1)));
            let mut result = Tensor::zeros(I32, given[0].shape()).unwrap();
            let mut call = |kernel: &Kernel| kernel.call_into(&inputs(&given), &mut [Output::from(&mut result)]);
            let ((), usage) = measure(|| kernels.iter().try_for_each(&mut call).unwrap());
            assert!(usage.held < 8 << 20, "{body}: {usage:?}");
            let ((), usage) = measure(|| kernels.iter().try_for_each(&mut call).unwrap());
            assert!(usage.total < 1 << 19, "{body}: {usage:?}");
        }
    });
}

#[test]
fn one_cap_holds_for_all_sizes_and_threads() {
    alone("scratch::one_cap_holds_for_all_sizes_and_threads", || {
        let (held, all_done) = (AtomicIsize::new(0), Barrier::new(8));
        let work = |number: usize| {
            let kernel = storing(number);
            let ((), usage) = measure(|| {
                for millions in 1..=3 {
                    assert!(is_right(&kernel, number, &whole(I32, &[millions << 20])));
                }
            });
            held.fetch_add(usage.held, Ordering::Relaxed);
            all_done.wait();
        };
        thread::scope(|scope| (1..=8).for_each(|number| drop(scope.spawn(move || work(number)))));
        assert!((1 << 20..POOL_BYTES + (1 << 20)).contains(&held.into_inner()));

        // A full pool makes room for whoever comes next.
        let (kernel, x) = (storing(1), whole(I32, &[3 << 20]));
        let mut result = x.clone();
        let mut call = || kernel.call_into(&[(&x).into()], &mut [Output::from(&mut result)]).unwrap();
        call();
        assert_eq!(measure(call).1.allocations, 0);
    });
}

#[test]
fn a_child_may_be_forked_while_other_threads_use_the_pool() {
    alone("scratch::a_child_may_be_forked_while_other_threads_use_the_pool", || {
        let (x, is_done, kernels) = (whole(I32, &[5000]), AtomicBool::new(false), [1, 2, 3].map(storing));
        assert!((1..).zip(&kernels).all(|(number, kernel)| is_right(kernel, number, &x)));
        let churn = |number: usize| {
            while !is_done.load(Ordering::Relaxed) {
                assert!(is_right(&kernels[number - 1], number, &x));
            }
        };
        // SAFETY: the child calls a kernel that no other thread does, and leaves without running any destructor.
        let fork = |_| unsafe {
            let (child, mut status) = (libc::fork(), -1);
            if child == 0 {
                libc::alarm(120);
                libc::_exit(if is_right(&kernels[2], 3, &x) { 42 } else { 1 });
            }
            libc::waitpid(child, &mut status, 0) == child && libc::WIFEXITED(status) && libc::WEXITSTATUS(status) == 42
        };
        thread::scope(|scope| {
            (1..=2).for_each(|number| drop(scope.spawn(move || churn(number))));
            let are_right = (0..50).all(fork);
            is_done.store(true, Ordering::Relaxed);
            assert!(are_right);
        });
    });
}
