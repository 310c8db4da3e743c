//! A lightweight JIT for NumPy-like arithmetic.

mod error;
mod tensor;

mod lane;

mod graph;

mod value;

mod builder;
mod ops;

mod syntax;

mod interp;
mod registry;
mod simplify;

mod fuse;

mod lower;

mod backend;

mod runtime;

mod compile;

mod capi;

pub mod testkit;

pub use backend::Isa;
pub use builder::{Arg, Builder, Dim, Expr, Var};
#[doc(hidden)]
pub use compile::LendAsInput;
pub use compile::{
    Backend, Compiler, Cut, Explanation, Group, Kernel, Options, Parameter, Stage, compile, eval, eval_into,
};
pub use error::{Error, ErrorKind, Result};
pub use graph::OpPatternKind;
pub use half::{bf16, f16};
pub use interp::Allowed;
pub use registry::{
    Attributes, ExternFn, ExternScalar, FunctionEntry, HostKernel, KernelFrame, KernelRegistry, OpRegistry,
    OpValueType, Operator, Registry, RuntimeSymbols, Symbol,
};
pub use runtime::{Input, Output};
pub use tensor::{DType, Element, Scalar, Tensor, TensorView, TensorViewMut};
pub use value::{Buffer, BufferType, CinnValue, CinnValuePack, PodValue, TypeCode};
