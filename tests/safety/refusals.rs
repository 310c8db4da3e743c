//! A process whose sandbox allows no threads, or no machine code.

use std::sync::atomic::{AtomicBool, Ordering};

use cinn_jit::{DType, ErrorKind};
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter};

use crate::support::{alone, compilers, inputs, interpreter, kernels, whole};

/// Makes a system call fail on this thread; with `flags`, only if its third argument has one of them.
fn refuse(call: c_long, flags: Option<i32>, error: i32) {
    let step = |code: u32, k: u32, skip: u8| sock_filter { code: code as u16, jt: 0, jf: skip, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, call as u32, 3),
        step(BPF_LD | BPF_W | BPF_ABS, 32, 0),
        step(BPF_JMP | BPF_JSET | BPF_K, flags.unwrap_or(0) as u32, flags.is_some().into()),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | error as u32, 0),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the filter outlives the call, which copies it.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as usize, &filter), 0);
    }
}

#[test]
fn without_threads_the_caller_does_the_work_and_nothing_panics() {
    static HAS_PANICKED: AtomicBool = AtomicBool::new(false);
    alone("refusals::without_threads_the_caller_does_the_work_and_nothing_panics", || {
        let print = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            HAS_PANICKED.store(true, Ordering::Relaxed);
            print(panic);
        }));
        [libc::SYS_clone, libc::SYS_clone3].into_iter().for_each(|call| refuse(call, None, libc::EAGAIN));
        assert!(std::thread::Builder::new().spawn(|| {}).is_err());
        let (source, given) = ("def k(x: f32[n, n]): return x @ x + x, sort(x)", [whole(DType::F32, &[400, 400])]);
        let wanted = interpreter().compile(source).unwrap().call(&inputs(&given)).unwrap();
        for kernel in kernels(source) {
            assert!((0..2).all(|_| kernel.with_threads(4).call(&inputs(&given)).unwrap() == wanted));
        }
        assert!(!HAS_PANICKED.load(Ordering::Relaxed));
    });
}

#[test]
fn without_executable_memory_the_error_names_the_cause_and_the_way_out() {
    alone("refusals::without_executable_memory_the_error_names_the_cause_and_the_way_out", || {
        let (source, x) = ("def k(x: f32[m, n]): return sum(x, 0)", [whole(DType::F32, &[50, 1])]);
        let compiled = kernels(source);
        [libc::SYS_mprotect, libc::SYS_mmap]
            .into_iter()
            .for_each(|call| refuse(call, Some(libc::PROT_EXEC), libc::EACCES));
        let of_compiles = compilers().map(|compiler| compiler.compile(source).unwrap_err());
        // A single column needs code that is compiled only at the call.
        for error in of_compiles.chain(compiled.iter().map(|kernel| kernel.call(&inputs(&x)).unwrap_err())) {
            let phrases = ["memory for machine code", "ermission denied", "backend=interp"];
            assert!(phrases.iter().all(|phrase| error.message().contains(phrase)), "{error}");
            assert_eq!(error.kind(), ErrorKind::Limit);
        }
        interpreter().compile(source).unwrap().call(&inputs(&x)).unwrap();
    });
}
