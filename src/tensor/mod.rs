//! Dtypes, scalars, owned tensors and strided views.

mod copy;
mod dtype;
mod layout;
mod owned;
mod print;
mod scalar;
mod view;

pub(crate) use copy::{Plane, copy_plane};
pub(crate) use dtype::with_element;
pub use dtype::{DType, Element};
pub(crate) use layout::{Layout, MAX_AXES, MAX_RANK};
pub use owned::Tensor;
pub use scalar::Scalar;
pub(crate) use view::RawView;
pub use view::{TensorView, TensorViewMut};
