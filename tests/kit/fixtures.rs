//! The files in `fixtures/`, and their format.

use std::fs;
use std::path::{Path, PathBuf};

use cinn_jit::testkit::{Check, bless};
use cinn_jit::{Compiler, DType, Tensor};

fn kernels(folder: &Path, recursive: bool) -> Vec<PathBuf> {
    let entry = |path: PathBuf| match path.extension() {
        _ if recursive && path.is_dir() => kernels(&path, true),
        Some(extension) if extension == "cinn" => vec![path],
        _ => vec![],
    };
    fs::read_dir(folder).unwrap().flat_map(|found| entry(found.unwrap().path())).collect()
}

fn check_all(paths: Vec<PathBuf>, most_elements: usize) {
    assert!(!paths.is_empty());
    let failure = |path: &PathBuf| {
        let failure = Check::new(&fs::read_to_string(path).unwrap()).most_elements(most_elements).run().err()?;
        Some(format!("{}:{failure}\n", path.display()))
    };
    let failures = String::from_iter(paths.iter().filter_map(failure));
    assert!(failures.is_empty(), "{failures}");
}

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures")
}

#[test]
fn showcase() {
    check_all(kernels(&fixtures(), false), 20_000);
}

#[test]
fn values() {
    let reductions = fixtures().join("values/reduction");
    check_all(
        kernels(&fixtures().join("values"), true).into_iter().filter(|path| !path.starts_with(&reductions)).collect(),
        100,
    );
}

/// Apart from the other values, since some have millions of elements, which is too many for an emulator.
#[test]
fn reductions() {
    check_all(kernels(&fixtures().join("values/reduction"), true), 100);
}

/// The rest are about fusion, whose faults show only across several tiles.
#[test]
fn groups() {
    let is_other = |path: &PathBuf| path.parent() != Some(&fixtures()) && !path.starts_with(fixtures().join("values"));
    check_all(kernels(&fixtures(), true).into_iter().filter(is_other).collect(), 12_000);
}

#[test]
fn an_output_of_the_wrong_dtype_or_size_is_refused() -> cinn_jit::Result<()> {
    let kernel = cinn_jit::compile("def k(x: f32[n]): return x + 1")?;
    for (dtype, size, words) in [(DType::F64, 17, ["f32", "f64"]), (DType::F32, 16, ["16", "17"])] {
        let mut output = Tensor::zeros(dtype, &[size])?;
        let error = kernel.call_into(&[(&[0f32; 17]).into()], &mut [(&mut output).into()]).unwrap_err();
        assert!(words.iter().all(|word| error.message().contains(word)), "{error}");
        assert_eq!(output, Tensor::zeros(dtype, &[size])?);
    }
    Ok(())
}

const KERNEL: &str = "def k(x: f32[n], by: u8): return max(x) * by\n";

fn run(comments: &str) -> Result<(), String> {
    Check::new(&format!("{KERNEL}{comments}")).most_elements(8).run().map(drop).map_err(|failure| failure.to_string())
}

#[test]
fn a_wrong_expectation_fails_at_its_line() {
    for (comments, message) in [
        ("#@ call: [1, 2], 3\n#@ gives: f32(6.0000005)", "3: output 0 is 6.0 with the interpreter, but 6.0000005"),
        ("#@ call: [0], 3\n#@ gives: f32(-0.0)", "3: output 0 is 0.0"),
        ("#@ call: [1, 2], 3\n#@ near: f32(6.001)", "2097 ULP apart"),
        ("#@ call: [1, 2], 3\n#@ gives: 6.0", "3: expected f64[], but the kernel gives f32[]"),
        ("#@ call: [1, 2], 3\n#@ error: max", "3: expected an error"),
        ("#@ call: [], 3\n#@ error: max banana", "3: expected `banana`"),
        ("#@ call: [], 3\n#@ gives: f32(0)", "2: the call fails"),
        ("#@ call: [1, 2]\n#@ gives: f32(0)", "2: cannot read"),
        ("#@ call: [1, 2], 300\n#@ gives: f32(0)", "2: cannot read"),
        ("#@ call: [1, 2], 3", "2: a `call` needs"),
        ("#@ gives: 1", "2: this `gives` follows no `call`"),
        ("#@ error: anything", "2: expected an error, but compiling succeeded"),
        ("#@ groups: Broadcast", "--bless"),
        ("#@ explain: group 0 (Reduction): max", "--bless"),
        ("#@ options: fuse=false\n#@ groups: Reduction", "cut 0 -> "),
        ("#@ group: Reduction", "2: unknown expectation `group`"),
    ] {
        let failure = run(comments).expect_err(comments);
        assert!(failure.contains(message), "{comments}\n{failure}");
    }
}

#[test]
fn ordinary_comments_are_not_expectations() {
    let ordinary =
        "# error: none\n# call: x\n#@todo: more\n#@ see the notes: here\n# #@ gives: 1\nA = 1  #@ error: x\n";
    assert_eq!(
        Check::new(&format!("{ordinary}{KERNEL}")).most_elements(8).run().map(|report| report.cases() > 0).ok(),
        Some(true)
    );
    assert_eq!(run("#@ call: [1, 2], 3\n# A comment between.\n  #@ near: f32(6.00001)\n#@ groups: Reduction"), Ok(()));
}

#[test]
fn blessing_rewrites_the_snapshots_alone() {
    let kernel = "def k(x: f32[n]):\r\n  return sort(-x)\r\n#@ call: [1]\r\n#@ gives: f32([7])\r\n";
    let stale = format!("\u{feff}#@ groups:\r\n{kernel}  #@ explain: old\r\n#@ explain: older\r\n# end");
    let blessed = bless(&stale, &Compiler::new()).unwrap();
    let start = format!(
        "\u{feff}#@ groups: ElementWise, NonFusible\r\n{kernel}  #@ explain: group 0 (ElementWise): negative\r\n"
    );
    assert!(blessed.starts_with(&start) && blessed.ends_with("\r\n# end") && !blessed.contains("old"), "{blessed}");
    assert_eq!(bless(&blessed, &Compiler::new()).unwrap(), blessed);
    assert!(Check::new(&blessed).run().unwrap_err().to_string().starts_with("5: output 0 at [0] is -1.0"));
    Check::new(&blessed.replace("[7]", "[-1]")).most_elements(8).assert();
}

#[test]
fn a_bare_list_is_one_result_of_that_results_dtype() {
    let run = |body: &str, gives: &str| {
        let text = format!("def k(x: i32[n]): return {body}\n#@ call: [1, 2] # a remark\n#@ gives: {gives}");
        Check::new(&text).most_elements(8).run().map(drop).map_err(|failure| failure.to_string())
    };
    for (body, gives) in [
        ("sum(x)", "[3]"),
        ("x * 2", "[i32([2, 4])]"),
        ("x * 2", "[2,4]"),
        ("x * 2", "[2, 4], # a remark"),
        ("f32(x) / 10", "[0.1, 0.2]"),
        ("x[:, None] > 1", "[[False], [True]]"),
        ("x[:0]", "[]"),
        ("x, sum(x)", "[1, 2], 3"),
        ("sum(x), sum(x * x)", "[3, 5]"),
        ("sum(x), sum(x * x)", "divmod(23, 6)"),
    ] {
        assert_eq!(run(body, gives), Ok(()), "{body}: {gives}");
    }
    for (body, gives, message) in [
        ("x * 2", "[2, 5]", "output 0 at [1] is 4"),
        ("x * 2", "[2, 4.5]", "expected f64[2], but the kernel gives i32[2]"),
        ("u8(x)", "[1, 258]", "expected i64[2], but the kernel gives u8[2]"),
        ("x > 0", "[1, 2]", "expected i64[2], but the kernel gives bool[2]"),
        ("x * 2", "i64([2, 4])", "expected i64[2], but the kernel gives i32[2]"),
        ("x * 2", "2, 4", "expected i64[], i64[], but"),
        ("x[0], x[1]", "i32([1, 2])", "expected i32[2], but"),
    ] {
        let failure = run(body, gives).expect_err(gives);
        assert!(failure.contains(message), "{body}: {gives}\n{failure}");
    }
}
