//! Tagged values, lists of them, and the C layouts that they share with CINN.

mod buffer;
mod pack;
mod pod;
mod tagged;

pub use buffer::{Buffer, BufferType};
pub use pack::CinnValuePack;
pub use pod::{PodValue, TypeCode};
pub use tagged::CinnValue;
