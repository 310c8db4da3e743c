//! A lightweight JIT: NumPy-like text in, fused, vectorised and threaded machine code out, in about a millisecond.
//!
//! The text means what NumPy 2 computes for it: values, dtypes and shapes.
//!
//! # One line
//!
//! [`eval!`] compiles a bare expression on first use, and [`eval_into!`] writes it into memory of your own. With the
//! `ndarray` feature, arrays and views of any strides are arguments too.
//!
//! ```
//! use cinn_jit::{eval, eval_into};
//!
//! let (x, mut y) = (vec![3f32, 5.0], vec![4f32, 12.0]);
//! assert_eq!(eval!("sqrt(x * x + y * y)", x, y)?.as_slice::<f32>()?, [5.0, 13.0]);
//!
//! eval_into!(y = &mut y, "y - rate * x", x, rate = 2f32)?;
//! assert_eq!(y, [-2.0, 2.0]);
//! # Ok::<(), cinn_jit::Error>(())
//! ```
//!
//! # Kernels
//!
//! [`compile()`] gives a [`Kernel`] that serves all sizes and strides, from any thread. It takes [`Input`]s, and gives new
//! [`Tensor`]s or fills [`Output`]s. A [`Compiler`] does the same with other [`Options`].
//!
//! ```
//! use cinn_jit::{TensorView, inputs};
//!
//! let kernel = cinn_jit::compile(
//!     "def standardise(x: f32[rows, n], eps: f32):
//!         d = x - mean(x, axis=-1, keepdims=True)
//!         return d / sqrt(mean(d * d, axis=-1, keepdims=True) + eps)",
//! )?;
//! assert_eq!(kernel.explain().groups().len(), 1); // All of it is fused.
//!
//! let x = TensorView::new(&[1f32, 3.0, 50.0, 10.0], &[2, 2])?;
//! let outputs = kernel.call(&inputs![x, 0f32])?;
//! assert_eq!(outputs[0].as_slice::<f32>()?, [-1.0, 1.0, 1.0, -1.0]);
//! # Ok::<(), cinn_jit::Error>(())
//! ```
//!
//! A [`Function`] is a `def` without types. It takes them from each call, and keeps the kernels that it has needed.
//!
//! # Without text
//!
//! A [`Builder`] makes the same kernels from [`Expr`]s, for a program that has a tree of its own.
//!
//! ```
//! use cinn_jit::{Compiler, DType, inputs};
//!
//! let compiler = Compiler::new();
//! let builder = compiler.builder("large_total");
//! let price = builder.tensor("price", DType::I64, ["rows"]);
//! let kernel = compiler.build(&builder, &[price.gt(100).select(&price, 0).sum(0)])?;
//! assert_eq!(kernel.call(&inputs![&[50i64, 200, 300]])?[0].item::<i64>()?, 500);
//! # Ok::<(), cinn_jit::Error>(())
//! ```
//!
//! # Ops of your own
//!
//! An op is a `def` ([`Operator::set_def`]), a formula of other ops ([`Operator::set_formula`]), an `extern "C"` function
//! ([`RuntimeSymbols`]) or a host kernel ([`Operator::set_host_kernel`]). The [`testkit`] checks it against the interpreter.
//!
//! ```
//! use cinn_jit::{DType, OpPatternKind, eval, register_op, testkit::Check};
//!
//! register_op!("cube", set_pattern(OpPatternKind::ElementWise), set_formula(|x| &x[0] * &x[0] * &x[0]))?;
//! assert_eq!(eval!("sum(cube(x))", x = &[1.0, 2.0])?.item::<f64>()?, 9.0);
//! Check::op("cube", &[DType::F32]).assert();
//! # Ok::<(), cinn_jit::Error>(())
//! ```
//!
//! # Errors
//!
//! Bad text or bad arguments give an [`Error`] that says what is wrong and where, and never a panic.
//!
//! ```
//! let error = cinn_jit::compile("def k(x: f32[n]): return sqr(x)").unwrap_err();
//! assert!(error.to_string().starts_with("1:26") && error.message().contains("sqrt"));
//! ```

// In the order of the pipeline. Each uses only those before it.
mod base;

mod ir;

mod cinn;

mod front;

mod passes;

mod backend;

mod runtime;

mod interp;

mod api;

#[doc(hidden)]
pub mod host;
pub mod testkit;

#[cfg(all(doctest, feature = "ndarray"))]
mod manual;

pub use api::capi::{Buffers, PackedEntry};
// These serve the macros, the command and the Python binding, and may change in any release.
#[doc(hidden)]
pub use api::compile::{Argument, BoundCall, LendAsInput, OutputLayout};
pub use api::compile::{
    Backend, Benchmark, BenchmarkPart, Compiler, Cut, Explanation, Function, Group, Kernel, Options, Parameter, Stage,
    compile, eval, eval_into,
};
pub use backend::Isa;
pub use base::arguments::{Input, Output};
pub use base::error::{Error, ErrorKind, Result};
pub use base::tensor::{DType, Element, Scalar, Tensor, TensorView, TensorViewMut};
pub use cinn::registry::{
    Attributes, ExternFn, ExternScalar, FunctionEntry, HostKernel, KernelFrame, KernelRegistry, OpRegistry,
    OpValueType, Operator, Registry, RuntimeSymbols, Symbol,
};
pub use cinn::value::{Buffer, BufferType, CinnValue, CinnValuePack, PodValue, TypeCode};
pub use front::builder::{Arg, Builder, Dim, Expr, Var};
pub use half::{bf16, f16};
pub use interp::Allowed;
pub use ir::graph::OpPatternKind;
