//! Threads with the smallest stack that Python allows.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use cinn_jit::DType::{F32, I32};
use cinn_jit::{Compiler, Error, ErrorKind, Input, Operator, Output, Stage, Tensor, TensorView};

use crate::support::{alone, compilers, inputs, interpreter, kernels, measure, whole};

const SMALL: usize = 32 << 10;
/// Only just enough to stay on.
const SUFFICIENT: usize = 400 << 10;

fn on_a_small_stack(work: impl FnOnce() + Send) {
    on_a_stack(SMALL, work);
}

fn on_a_stack(bytes: usize, work: impl FnOnce() + Send) {
    #[cfg(windows)]
    let (bytes, work) = (bytes.max(1 << 20), move || leaving(bytes, work));
    thread::scope(|scope| thread::Builder::new().stack_size(bytes).spawn_scoped(scope, work).unwrap().join().unwrap());
}

/// Wine gives a thread no less than a megabyte. Windows is asked for as much, and the rest is used up first.
#[cfg(windows)]
fn leaving(bytes: usize, work: impl FnOnce()) {
    /// Its guard pages, and what Rust keeps for reporting an overflow.
    const UNUSABLE: usize = 40 << 10;
    let (mut start, mut end, ballast) = (0, 0, [0u8; 4096]);
    // SAFETY: it writes those two words.
    unsafe { windows_sys::Win32::System::Threading::GetCurrentThreadStackLimits(&mut start, &mut end) };
    if stack_address() - start > UNUSABLE + bytes {
        leaving(bytes, work)
    } else {
        work()
    }
    std::hint::black_box(&ballast);
}

fn sources() -> Vec<String> {
    let loops = String::from_iter((1..=30).map(|depth| format!("\n{:depth$}for i{depth} in range(n // 50):", "")));
    let terms = String::from_iter((0..200).map(|at| format!(" + (x ^ {at})")));
    let bodies = [
        "return cumsum(sort(x[:, None] * x @ (x[:, None] - x), 0), 1), i32(sin(f32(x)) > 2)".to_owned(),
        "return median(x[x > 3]), unique(x), abs((x + 1j) * 0j)".to_owned(),
        format!("return {}x{}", "abs(1 - (".repeat(99), "))".repeat(99)),
        format!("return x{}", " + x * 3".repeat(2000)),
        // All the terms are alive at once, in the frame of the generated code.
        format!("return (x{terms}) * (x{})", terms.replace('+', "|")),
        format!("\n y = x + 1{loops}\n{:31}y = y * 2\n return y", ""),
    ];
    Vec::from_iter(bodies.map(|body| format!("def k(x: i32[n]): {body}")))
}

#[test]
fn it_is_enough_to_compile_call_explain_and_drop() {
    alone("stacks::it_is_enough_to_compile_call_explain_and_drop", || {
        let x = whole(I32, &[150]);
        // Its code is compiled by the call.
        let strided = TensorView::strided(x.as_slice::<i32>().unwrap(), 0, &[50], &[3]).unwrap().into();
        for (source, bytes) in sources().iter().flat_map(|source| [(source, SMALL), (source, SUFFICIENT)]) {
            for compiler in compilers().chain([interpreter()]) {
                let mut found = vec![];
                on_a_stack(bytes, || {
                    let kernel = compiler.compile(source).unwrap();
                    found = kernel.call(&[strided]).unwrap();
                    let mut again = found.clone();
                    kernel.call_within(&[strided], &mut Vec::from_iter(again.iter_mut().map(Output::from))).unwrap();
                    assert!(again == found && kernel.output_shapes(&[strided]).unwrap()[0] == found[0].shape());
                    assert!(kernel.call(&[]).is_err() && !kernel.explain().to_string().is_empty());
                    assert!(kernel.emit(Stage::Graph).unwrap().contains("x"));
                });
                assert!(found == interpreter().compile(source).unwrap().call(&[strided]).unwrap(), "{source:.80}");
            }
        }
    });
}

#[test]
fn it_is_enough_for_expressions_and_their_mistakes() {
    on_a_small_stack(|| {
        let x = [1, 2, 3];
        assert_eq!(cinn_jit::eval!("x * 2", x).unwrap(), Tensor::from(vec![2, 4, 6]));
        assert!(cinn_jit::eval!("x * y", x).unwrap_err().to_string().contains("x * y"));
        let error = cinn_jit::eval!("x[x]", x).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Index);
    });
}

#[test]
fn it_is_enough_for_functions_ops_and_the_builder() {
    on_a_small_stack(|| {
        let blocks = String::from_iter((1..=35).map(|depth| format!("\n{:depth$}if True:", "")));
        let (source, x) = (format!("def middle(x):{blocks}\n{:36}return median(x)", ""), [3f32, 1.0, 2.0]);
        let compiler = Compiler::new();
        let found = compiler.function(&source).unwrap().call(&[Input::from(&x)], &[]).unwrap();
        assert_eq!(found[0].item::<f32>().unwrap(), 2.0);
        assert_eq!(Operator::new("middle").set_def(&source).unwrap().name(), "middle");

        let builder = compiler.builder("middle");
        let kernel = compiler.build(&builder, &[builder.tensor("x", F32, ["n"]).apply("median")]).unwrap();
        assert_eq!(kernel.call(&[(&x).into()]).unwrap(), found);
    });
}

#[test]
fn it_is_enough_for_the_threads_of_a_pool() {
    let (source, given) = ("def k(x: f32[n, n]): return x @ x, cumsum(x * 2, 1), sort(x)", [whole(F32, &[400, 400])]);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).stack_size(SMALL).build().unwrap();
    let wanted = interpreter().compile(source).unwrap().call(&inputs(&given)).unwrap();
    for kernel in kernels(source) {
        assert!(pool.install(|| kernel.call(&inputs(&given))).unwrap() == wanted);
    }
}

#[test]
fn a_warm_call_on_it_allocates_nothing() {
    on_a_small_stack(|| {
        let (kernel, mut result) = (cinn_jit::compile("def k(x: i32[n]): return x + 1").unwrap(), [0; 40]);
        let mut call = || kernel.call_into(&[(&[1; 40]).into()], &mut [(&mut result).into()]).unwrap();
        call();
        assert_eq!((measure(call).1.allocations, result), (0, [2; 40]));
    });
}

fn stack_address() -> usize {
    let here = 0u8;
    std::hint::black_box(&raw const here).addr()
}

#[test]
fn a_poll_runs_on_the_threads_own_stack_and_may_compile_fail_or_panic() {
    thread_local!(static TOP: Cell<usize> = const { Cell::new(0) });
    fn stop() -> cinn_jit::Result<()> {
        assert!((TOP.get() - SMALL..TOP.get()).contains(&stack_address()));
        assert_eq!(Compiler::new().eval("x + 1", &[("x", 1i32.into())])?.item::<i32>()?, 2);
        Err(Error::new(ErrorKind::Host, "enough"))
    }
    let source = "def k(x: f32, steps: i64):\n for i in range(steps): x = x + 1\n return x";
    for compiler in [Compiler::new(), interpreter()] {
        let (kernel, endless) = (compiler.compile(source).unwrap(), [Input::from(0f32), i64::MAX.into()]);
        on_a_small_stack(|| {
            TOP.set(stack_address());
            let panics = kernel.with_poll(|| std::panic::resume_unwind(Box::new(())));
            assert!(catch_unwind(AssertUnwindSafe(|| panics.call(&endless))).is_err());
            assert_eq!(kernel.with_poll(stop).call(&endless).unwrap_err().message(), "enough");
            assert_eq!(kernel.call(&[0f32.into(), 3i64.into()]).unwrap()[0].item::<f32>().unwrap(), 3.0);
        });
    }
}
