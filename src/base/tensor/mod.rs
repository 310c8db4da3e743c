//! Dtypes, scalars, owned tensors and strided views.

mod address;
mod combine;
mod copy;
mod divmod;
mod dtype;
mod layout;
mod masked;
mod owned;
mod pages;
mod plane;
mod print;
mod scalar;
pub(crate) mod scratch;
mod spelling;
#[cfg(target_arch = "x86_64")]
mod transpose;
mod view;

pub(crate) use address::Address;
pub(crate) use combine::Combine;
pub(crate) use divmod::{float_divmod, int_quotient, narrow_divmod};
pub(crate) use dtype::with_element;
pub use dtype::{DType, Element};
pub(crate) use layout::{Layout, MAX_AXES, MAX_RANK, place_among};
pub(crate) use masked::copy_line_where;
pub use owned::Tensor;
use pages::ask_for_huge_pages;
pub(crate) use plane::{Plane, copy_plane};
pub use scalar::Scalar;
pub(crate) use scalar::cast_through;
pub(crate) use view::RawView;
pub use view::{TensorView, TensorViewMut};
