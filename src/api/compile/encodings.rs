//! Checks the wide strips' machine code against GNU `objdump`, which needs no CPU that can run it.

use std::collections::BTreeSet;
use std::process::Command;

use crate::backend::{Imports, Isa, Target};
use crate::base::tensor::DType;
use crate::front::builder::Registries;
use crate::front::trace;
use crate::passes::fuse;
use crate::passes::lower;
use crate::passes::simplify;
use crate::runtime::{self, Executable};

const BODIES: &[&str] = &[
    "x * y + x - y, x / y, x // y, x % y, maximum(x, y), minimum(x, y), where(x <= y, x, y), x == y, x != y, x < y",
    "f16(x), bf16(x), f32(x), f64(x), i8(x), u8(x), i16(x), u16(x), i32(x), u32(x), i64(x), u64(x)",
    "sin(x), tanh(x), log(x), x ** y, sqrt(x), floor(x), ceil(x), trunc(x), rint(x), x * y[0]",
    "x << y, x >> y, x & y, x | y, x ^ y",
    "sum(x, axis=1), prod(x, axis=1), max(x, axis=1), argmin(y, axis=1)",
    "sum(x, axis=0), min(x, axis=0)",
    "x[i] + y[i], x[0][i]",
    "stack((x[:, ::-1], y, x), -1), x[:, ::3]",
];

/// The bytes and the mnemonic of each instruction that a kernel compiles to.
fn instructions(source: &str, isa: Isa) -> Vec<(Vec<u8>, String)> {
    // Some of the bodies do not apply to some dtypes.
    let Ok(graph) = trace::parse(source, &Registries::global()) else { return vec![] };
    let mut graph = simplify::simplify(graph);
    let mut fusion = fuse::fuse(&mut graph, true);
    let target = Target::host(isa);
    let program = lower::lower(&graph, &mut fusion, target.features(), false);
    let never_called: Imports = runtime::symbols_used(&program).map(|name| (name.into(), 1)).collect();
    let listing = Executable::new(&graph, program, target, never_called).unwrap().listing(&graph, None).unwrap();
    let parse = |line: &str| {
        let [_, hex, mnemonic, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { panic!("{line}") };
        let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap());
        (bytes.collect(), mnemonic.to_string())
    };
    listing.asm.lines().filter(|line| line.starts_with("  0x")).map(parse).collect()
}

#[test]
fn objdump_reads_each_vector_instruction_as_it_was_meant() {
    for (isa, register) in [(Isa::Avx2, "ymm"), (Isa::Avx512, "zmm")] {
        let mut distinct = BTreeSet::new();
        for (dtype, body) in DType::ALL.iter().flat_map(|dtype| BODIES.iter().map(move |body| (dtype, body))) {
            let source = format!("def k(x: {dtype}[m, n], y: {dtype}[m, n], i: i64[j]): return {body}");
            distinct.extend(instructions(&source, isa).into_iter().filter(|(_, name)| name.starts_with(['v', 'k'])));
        }
        let path = std::env::temp_dir().join(format!("cinn-jit-{}-{isa}.bin", std::process::id()));
        std::fs::write(&path, distinct.iter().flat_map(|(bytes, _)| bytes.clone()).collect::<Vec<_>>()).unwrap();
        let arguments = ["-D", "-b", "binary", "-m", "i386:x86-64", "-M", "intel", "--no-show-raw-insn"];
        let output = Command::new("objdump").args(arguments).arg(&path).output().expect("binutils is installed");
        std::fs::remove_file(path).unwrap();

        let text = String::from_utf8(output.stdout).unwrap();
        let theirs: Vec<&str> = text.lines().filter_map(|line| line.split('\t').nth(1)).collect();
        assert_eq!(theirs.len(), distinct.len());
        for (line, (bytes, ours)) in theirs.iter().zip(&distinct) {
            assert!(
                line.split_whitespace().any(|word| word == ours) && !line.contains("(bad)"),
                "{bytes:02x?}: {line}, not {ours}"
            );
        }
        let full_width: BTreeSet<_> =
            theirs.iter().filter(|line| line.contains(register)).filter_map(|line| line.split(' ').next()).collect();
        assert!(full_width.len() > 80, "{isa}: only {full_width:?}");
    }
}
