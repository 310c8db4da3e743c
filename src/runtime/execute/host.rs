//! Runs a host kernel.

use smallvec::SmallVec;

use super::walk::Bases;
use crate::base::error::Result;
use crate::base::tensor::{DType, RawView, Tensor, TensorView, TensorViewMut};
use crate::ir::graph::HostCall;
use crate::runtime::plan::Located;

type Few<T> = SmallVec<[T; 4]>;

/// A host kernel gets dense tensors, so anything else goes through a copy. So do `bool`s, which C may spell with any byte.
///
/// # Safety
/// The inputs must be readable and the results writable, and nothing else may touch the results meanwhile.
pub(super) unsafe fn run(call: &HostCall, inputs: &[Located], results: &[Located], bases: Bases<'_>) -> Result<()> {
    let is_mask = |at: usize| at == 0 && call.takes_mask;
    // SAFETY: this function's own condition.
    let view = |(at, input): (usize, &Located)| unsafe {
        let dtype = if is_mask(at) { DType::U8 } else { input.dtype };
        TensorView::from_raw(RawView { dtype, ..bases.view(input) })
    };
    let inputs: Few<TensorView<'_>> = inputs.iter().enumerate().map(view).collect();
    let needs_copy = |&at: &usize| {
        let may_stay = inputs[at].raw().layout.is_dense() || (call.takes_strides && !is_mask(at));
        !may_stay || inputs[at].dtype() == DType::Bool
    };
    let copy = |at: usize| Ok((at, inputs[at].to_tensor()?));
    let copies = (0..inputs.len()).filter(needs_copy).map(copy).collect::<Result<Vec<_>>>()?;
    let mut dense: Few<_> = inputs.iter().copied().collect();
    copies.iter().for_each(|(at, copy)| dense[*at] = copy.view());

    let strided = || results.iter().filter(|result| !result.layout.is_dense());
    let mut stand_ins =
        strided().map(|result| Tensor::zeros(result.dtype, result.layout.shape())).collect::<Result<Vec<_>>>()?;
    let mut unused = stand_ins.iter_mut();
    let view = |result: &Located| match result.layout.is_dense() {
        false if let Some(stand_in) = unused.next() => stand_in.view_mut(),
        // SAFETY: a dense result is its own bytes and no others, and is zeroed before the host sees it.
        _ => unsafe {
            bases.view(result).data.write_bytes(0, result.bytes());
            TensorViewMut::from_raw(bases.view(result))
        },
    };
    (call.run)(&dense, &mut results.iter().map(view).collect::<Few<_>>())?;
    for (result, stand_in) in strided().zip(&stand_ins) {
        // SAFETY: the stand-in has the result's dtype and shape, and memory of its own.
        unsafe { bases.view(result).copy_from(stand_in.raw()) };
    }
    Ok(())
}
