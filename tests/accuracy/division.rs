//! Quotients and remainders are exact on every instruction set, whatever the sizes of their operands.

use cinn_jit::{Backend, Compiler, DType, Isa, Options, Result};

use crate::inputs::Random;

/// Operands of every length, half of them at or beside a multiple of the divisor, and then the extremes.
fn operands() -> (Vec<u64>, Vec<u64>) {
    let mut random = Random(1);
    let mut value = || {
        let magnitude = (random.bits() ^ random.bits() >> 32) >> random.below(64);
        if random.below(2) == 0 { magnitude } else { magnitude.wrapping_neg() }
    };
    let pairs = (0..20_000u64).map(|at| match (value(), value()) {
        (a, b) if at % 2 == 0 => (a, b),
        (a, b) => ((a - a % b.max(1)).wrapping_add(at % 3).wrapping_sub(1), b),
    });
    let extremes = [0, 1, 3, 1 << 32, 1 << 51, (1 << 63) - 1, 1 << 63].map(|x: u64| [x, x.wrapping_neg()]).concat();
    pairs.chain(extremes.iter().flat_map(|&a| extremes.iter().map(move |&b| (a, b)))).unzip()
}

#[test]
fn every_isa_agrees_with_the_interpreter() -> Result<()> {
    let (a, b) = operands();
    for dtype in [DType::I64, DType::U64, DType::F64, DType::F32] {
        let word = if dtype.size() == 8 { "u64" } else { "u32" };
        let source = format!(
            "def bits(x): return u64(where(x != x, 1, x).view({word}))
def k(a: u64[n], b: u64[n]):
    x, y = {word}(a).view({dtype}), {word}(b).view({dtype})
    return bits(x // y), bits(x % y), bits(fmod(x, y))"
        );
        let results = |options: Options| -> Result<Vec<Vec<u64>>> {
            let kernel = Compiler::new().with_options(options.threads(1)).compile(&source)?;
            kernel.call(&[(&a).into(), (&b).into()])?.into_iter().map(|result| result.into_vec()).collect()
        };
        let wanted = results(Options::default().backend(Backend::Interp))?;
        for &isa in Isa::ALL.iter().filter(|isa| isa.is_available()) {
            for ((name, got), wanted) in
                ["//", "%", "fmod"].iter().zip(results(Options::default().isa(isa))?).zip(&wanted)
            {
                let wrong = (0..a.len()).find(|&at| got[at] != wanted[at]).map(|at| (a[at], b[at]));
                assert_eq!(wrong, None, "{name} of {dtype} on {isa}");
            }
        }
    }
    Ok(())
}
