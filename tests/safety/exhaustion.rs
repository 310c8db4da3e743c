//! Memory that the system refuses is an error, after which the kernel still works.

use std::fs;

use cinn_jit::DType::{F32, I32};
use cinn_jit::{Error, ErrorKind, Output, Result, TensorView};

use crate::support::{alone, compilers, interpreter, whole};

/// The error of `body`, when the process may map only `spare` more bytes.
#[track_caller]
fn is_refused<T>(spare: usize, body: impl FnOnce() -> Result<T>) -> Error {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let mapped = status.split_once("VmSize:").unwrap().1.split_whitespace().next().unwrap().parse::<u64>().unwrap();
    let mut old = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: each call gets a valid record.
    let outcome = unsafe {
        assert_eq!(libc::getrlimit(libc::RLIMIT_AS, &mut old), 0);
        assert_eq!(
            libc::setrlimit(libc::RLIMIT_AS, &libc::rlimit { rlim_cur: 1024 * mapped + spare as u64, ..old }),
            0
        );
        let outcome = body();
        assert_eq!(libc::setrlimit(libc::RLIMIT_AS, &old), 0);
        outcome
    };
    let error = outcome.err().expect("it should run out of memory");
    assert_eq!((error.kind(), &*error.python_exception()), (ErrorKind::Limit, "MemoryError"), "{error}");
    error
}

#[test]
fn intermediate_results() {
    alone("exhaustion::intermediate_results", || {
        let bodies = [
            "return sum((x + 1)[x])",
            "return cumsum(x)[-1]",
            "\n y = x + 1\n for i in range(n // 50): y = roll(y, 1) + x\n return y[0]",
            "return sum(sort(x[x > 0]))",
        ];
        let ones = |len| TensorView::strided(&[1i32], 0, &[len], &[0]).unwrap().into();
        for (body, wanted) in bodies.into_iter().zip([200, 100, 4, 100]) {
            for compiler in compilers().chain([interpreter()]) {
                let kernel = compiler.compile(&format!("def k(x: i32[n]): {body}")).unwrap().with_threads(1);
                is_refused(16 << 20, || kernel.call(&[ones(1 << 28)]));
                assert_eq!(kernel.call(&[ones(100)]).unwrap()[0].scalars().next().unwrap().to_f64(), f64::from(wanted));
            }
        }
    });
}

#[test]
fn error_bounds_and_appended_outputs() {
    alone("exhaustion::error_bounds_and_appended_outputs", || {
        let (kernel, x) = (interpreter().compile("def k(x: f32[n]): return exp(x)").unwrap(), whole(F32, &[1 << 22]));
        is_refused(40 << 20, || kernel.allowed(&[(&x).into()]));
        is_refused(16 << 20, || Output::append(&mut Vec::<f32>::new(), &[1 << 28]).map(drop));
    });
}

#[test]
fn machine_code_stacks_and_threads() {
    alone("exhaustion::machine_code_stacks_and_threads", || {
        // This thread's heap is mapped ahead, so only a mapping of our own is refused.
        let (source, x) = ("def k(x: i32[n]): return sum(x * 2)", whole(I32, &[1 << 22]));
        let kernel = cinn_jit::compile(source).unwrap();
        assert!(is_refused(0, || cinn_jit::compile(source)).message().contains("machine code"));
        let small = std::thread::Builder::new().stack_size(64 << 10);
        let error = small.spawn(|| is_refused(0, || cinn_jit::compile(source))).unwrap().join().unwrap();
        assert!(error.message().contains("stack"));

        let wanted = kernel.with_threads(1).call(&[(&x).into()]).unwrap();
        is_refused(0, || {
            assert_eq!(kernel.with_threads(4).call(&[(&x).into()]).unwrap(), wanted);
            cinn_jit::compile(source)
        });
    });
}
