//! `Registry<Entry>`, and on it the symbol, op and kernel registries.

mod extern_fn;
mod frame;
mod function;
mod kernels;
mod operator;
mod ops;
mod symbols;
mod table;

pub use extern_fn::{ExternFn, ExternScalar};
pub use frame::{Attributes, KernelFrame};
pub use function::FunctionEntry;
pub use kernels::{HostKernel, KernelRegistry};
pub use operator::Operator;
pub use ops::{OpRegistry, OpValueType};
pub use symbols::{RuntimeSymbols, Symbol};
pub use table::Registry;
