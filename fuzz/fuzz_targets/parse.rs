//! Any text gives a kernel or a short error, and any kernel can be explained and called.

#![no_main]

use cinn_jit::{Backend, Compiler, Dim, Error, ErrorKind, Input, Options, Tensor};

fn check(error: &Error) {
    assert_ne!(error.kind(), ErrorKind::Internal, "{error}");
    assert!(error.to_string().chars().count() < 2000, "{error}");
}

fn exercise(source: &str) -> Result<(), Error> {
    let compile =
        |backend| Compiler::new().with_options(Options::default().threads(1).backend(backend)).compile(source);
    let kernel = compile(Backend::Interp)?;
    kernel.warnings();
    kernel.explain();
    let kernel = compile(Backend::Jit)?;
    // A text can ask for any amount of time and memory, so only one with small numbers and few ways to grow is run.
    let has_large_number = source.as_bytes().windows(3).any(|digits| digits.iter().all(u8::is_ascii_digit));
    if has_large_number || ["**", "<<", "0x", "_0", "info"].iter().any(|growth| source.contains(growth)) {
        return Ok(());
    }
    let length = |dim: &Dim| if let Dim::Fixed(length) = dim { *length } else { source.len() % 5 };
    let shapes = Vec::from_iter(kernel.params().iter().map(|param| Vec::from_iter(param.shape().iter().map(length))));
    let is_small = |shapes: &[Vec<usize>]| shapes.iter().all(|shape| shape.iter().product::<usize>() < 100_000);
    if !is_small(&shapes) {
        return Ok(());
    }
    let tensors = kernel.params().iter().zip(&shapes);
    let tensors = tensors.map(|(param, shape)| Tensor::from_fn(param.dtype(), shape, |at| (at as i64 % 3).into()));
    let tensors = tensors.collect::<Result<Vec<_>, _>>()?;
    let inputs = Vec::from_iter(tensors.iter().map(Input::from));
    if is_small(&kernel.output_shapes(&inputs)?) {
        kernel.call(&inputs)?;
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|source: &str| {
    exercise(source).unwrap_or_else(|error| check(&error));
});
