//! Kernels, inputs and instruments for the tests.

mod counting;
mod pages;

use cinn_jit::{Backend, Compiler, DType, Input, Isa, Kernel, Options, Tensor};
pub use counting::measure;
pub use pages::Pages;

/// A compiler for each instruction set that the CPU has.
pub fn compilers() -> impl Iterator<Item = Compiler> {
    let available = Isa::ALL.iter().filter(|isa| isa.is_available());
    available.map(|&isa| Compiler::new().with_options(Options::default().isa(isa)))
}

pub fn kernels(source: &str) -> Vec<Kernel> {
    compilers().map(|compiler| compiler.compile(source).unwrap()).collect()
}

pub fn interpreter() -> Compiler {
    Compiler::new().with_options(Options::default().backend(Backend::Interp))
}

pub fn inputs(tensors: &[Tensor]) -> Vec<Input<'_>> {
    tensors.iter().map(Input::from).collect()
}

/// Whole numbers from 0 to 10, whose sums are exact in any order.
pub fn whole(dtype: DType, shape: &[usize]) -> Tensor {
    let count: usize = shape.iter().product();
    let period = Tensor::from_fn(dtype, &[count.min(1021)], |at| ((at * at / 3 + at) as i64 % 11).into()).unwrap();
    let bytes = period.as_bytes().repeat(count.div_ceil(1021));
    Tensor::from_bytes(dtype, shape, &bytes[..count * dtype.size()]).unwrap()
}

/// Runs `body` in a process where no other test runs. `test` is the full name of the caller.
pub fn alone(test: &str, body: impl FnOnce()) {
    const MARK: &str = "CINN_JIT_TEST_ALONE";
    if std::env::var_os(MARK).is_some() {
        return body();
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    let output = command.args([test, "--exact", "--include-ignored", "--nocapture"]).env(MARK, "1").output().unwrap();
    let [report, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && report.contains(" 1 passed"), "{}\n{report}{errors}", output.status);
}
