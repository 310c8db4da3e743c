//! Looks for the worst `f32` inputs with two kernels, which compare a function with its own `f64` version.
//!
//! Both give a figure for each block of consecutive bit patterns. The cheap one bounds the error from above, and only
//! the blocks that it cannot clear go to the exact one.

use cinn_jit::{Compiler, Kernel, Options, Result};

use crate::Function;
use crate::bound::{Bound, Format};

const BLOCK: u32 = 1 << 9;
/// The blocks in one call, which bounds the memory.
const BATCH: usize = 1 << 12;
/// A stride through the blocks that soon meets a typical error.
pub const QUICK_STRIDE: usize = 8191;

const HELPERS: &str = "
def ulp(truth, floor):
    return (maximum(abs(truth), floor).view(u64) & 0x7ff0_0000_0000_0000).view(f64) * 2 ** -23

def place(x):
    return where(isnan(x), nan, x).view(i32)
";

/// The rules of `Bound::verdict` and `Bound::ulp`.
const EXACT: &str = "
def exact(starts: u32[blocks], offsets: u32[n]):
    x = (starts[:, None] + offsets).view(f32)
    got, truth = function(x), function(f64(x))
    rounded = f32(truth)
    ulps = abs(f32((got - truth) / ulp(truth, FLOOR)))
    flipped = (signbit(got) != signbit(rounded)) & SIGNED
    flushed = (got == 0) & (abs(rounded) < FLUSHED)
    right = (isnan(got) & isnan(rounded)) | (isinf(got) & (got == rounded)) | flushed
    return max(where(right, 0, where(flipped | ~isfinite(rounded) | isnan(got), inf, ulps)), axis=1)
";

/// Measures from the chord between a block's ends. A function that bends one way is nowhere further from its chord
/// than twice as far as in the middle. Within one binade, floats are as many ULP apart as their bits are.
const CHEAP: &str = "
def cheap(starts: u32[blocks], offsets: u32[n]):
    low, high = f64(starts.view(f32)), f64((starts + u32(n - 1)).view(f32))
    first, middle, last = function(low), function((low + high) / 2), function(high)
    base, unit = f32(first), ulp(first, 2 ** -126)
    is_limit = ~isfinite(base) & (place(base) == place(f32(last)))
    height = where(is_limit, 0, f32((abs(first) - abs(base)) / unit))
    slope = where(is_limit, 0, f32((abs(last) - abs(first)) / unit / (n - 1)))
    got = function((starts[:, None] + offsets).view(f32))
    steps = f32(place(got) - place(base)[:, None])
    off_chord = max(abs(steps - height[:, None] - slope[:, None] * f32(i32(offsets))), axis=1)
    bend, rounding = f32(abs(first + last - 2 * middle) / unit), abs(slope) * n * 2 ** -22
    is_even = (unit == ulp(last, 2 ** -126)) & (signbit(first) == signbit(last))
    return where(is_limit, where(off_chord == 0, off_chord, inf), where(is_even, off_chord + bend + rounding, inf))
";

struct Search {
    exact: Kernel,
    cheap: Kernel,
    offsets: Vec<u32>,
    /// The worst error so far, and the start of its block.
    worst: (f32, u32),
}

impl Search {
    fn new(Function { text, bound, .. }: &Function) -> Result<Self> {
        let (floor, flushed) = (bound.floor(Format::F32), bound.flushed(Format::F32));
        let signed = if let Bound::Absolute(_) = bound { "False" } else { "True" };
        let head = format!("FLOOR, FLUSHED, SIGNED = {floor:e}, {flushed:e}, {signed}\ndef function(x): return {text}");
        let compiler = Compiler::new().with_options(Options::default().threads(1));
        let compile = |kernel| compiler.compile(&format!("{head}{HELPERS}{kernel}"));
        Ok(Search { exact: compile(EXACT)?, cheap: compile(CHEAP)?, offsets: (0..BLOCK).collect(), worst: (0.0, 0) })
    }

    /// The blocks whose figure is a NaN or past the worst error so far.
    fn above(&self, kernel: &Kernel, starts: &[u32]) -> Result<Vec<(f32, u32)>> {
        let figures = kernel.call(&[starts.into(), (&self.offsets).into()])?.remove(0).into_vec::<f32>()?;
        let above = (0..starts.len()).filter(|&at| figures[at] > self.worst.0 || figures[at].is_nan());
        Ok(above.map(|at| (figures[at], starts[at])).collect())
    }

    fn measure(&mut self, starts: &[u32]) -> Result<()> {
        let blocks = self.above(&self.exact, starts)?;
        self.worst = blocks.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or(self.worst);
        Ok(())
    }

    fn screen(&mut self, starts: &[u32]) -> Result<()> {
        // Where no chord fits, as for the sine of large arguments, the cheap kernel would be wasted.
        let probes = Vec::from_iter(starts.iter().step_by(BATCH / 8).copied());
        if self.above(&self.cheap, &probes)?.len() == probes.len() {
            return self.measure(starts);
        }
        self.measure(&Vec::from_iter(self.above(&self.cheap, starts)?.iter().map(|block| block.1)))
    }
}

/// The worst error in every `stride`th block, and all the inputs of the block that has it.
pub fn worst_block(function: &Function, stride: usize) -> Result<(f64, Vec<[f64; 2]>)> {
    let starts = |stride: usize| Vec::from_iter((0..=u32::MAX).step_by(BLOCK as usize * stride));
    let mut search = Search::new(function)?;
    // The higher the error to beat, the fewer blocks are measured.
    search.measure(&starts(8 * QUICK_STRIDE)[1..])?;
    starts(stride).chunks(BATCH).try_for_each(|batch| search.screen(batch))?;
    let (ulps, start) = search.worst;
    Ok((ulps.into(), search.offsets.iter().map(|offset| [f32::from_bits(start + offset).into(); 2]).collect()))
}
