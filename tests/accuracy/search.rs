//! Looks for the worst `f32` inputs inside one kernel, which compares a function with its own `f64` version.

use cinn_jit::{Compiler, Options, Result};

use crate::Function;
use crate::bound::{Bound, Format};

/// The consecutive bit patterns that share one figure.
const BLOCK: u32 = 1 << 10;
/// The blocks in one call, which bounds the memory.
const BATCH: usize = 1 << 12;
const KEPT_BLOCKS: usize = 8;

/// The rules of `Bound::verdict` and `Bound::ulp`, for each block. A wrong NaN or infinity gives one of those.
fn source(Function { text, bound, .. }: &Function) -> String {
    let (floor, flushed) = (bound.floor(Format::F32), bound.flushed(Format::F32));
    let signed = if let Bound::Absolute(_) = bound { "False" } else { "True" };
    format!(
        "
def function(x):
    return {text}

def search(starts: u32[blocks], offsets: u32[n]):
    x = (starts[:, None] + offsets).view(f32)
    got, truth = function(x), function(f64(x))
    rounded = f32(truth)
    binade = (maximum(abs(truth), {floor:e}).view(u64) & 0x7ff0_0000_0000_0000).view(f64)
    ulps = abs(f32((got - truth) / binade)) * 2 ** 23
    flipped = (signbit(got) != signbit(rounded)) & {signed}
    right = (isnan(got) & isnan(rounded)) | (isinf(got) & (got == rounded)) | ((got == 0) & (abs(rounded) < {flushed:e}))
    return max(where(right, 0, where(flipped | isinf(rounded), inf, ulps)), axis=1)
"
    )
}

/// The worst error, and every input of the worst few blocks.
pub fn worst_blocks(function: &Function, block_stride: usize) -> Result<(f64, Vec<[f64; 2]>)> {
    let kernel = Compiler::new().with_options(Options::default().threads(1)).compile(&source(function))?;
    let starts = Vec::from_iter((0..=u32::MAX).step_by(BLOCK as usize * block_stride));
    let offsets = Vec::from_iter(0..BLOCK);
    let mut worst: Vec<(f32, u32)> = vec![];
    for batch in starts.chunks(BATCH) {
        let errors = kernel.call(&[batch.into(), (&offsets).into()])?.remove(0);
        let least = worst.get(KEPT_BLOCKS - 1).map_or(-1.0, |block| block.0);
        let blocks = errors.as_slice::<f32>()?.iter().map(|ulps| ulps.abs()).zip(batch.iter().copied());
        worst.extend(blocks.filter(|block| block.0.total_cmp(&least).is_gt()));
        worst.sort_by(|a, b| b.0.total_cmp(&a.0));
        worst.truncate(KEPT_BLOCKS);
    }
    let patterns = worst.iter().flat_map(|&(_, start)| offsets.iter().map(move |offset| start + offset));
    Ok((worst[0].0.into(), patterns.map(|bits| [f32::from_bits(bits).into(); 2]).collect()))
}
