//! Builds C and C++ programs against `include/cinn_jit.h` and the shared library, and runs them.
#![cfg(target_os = "linux")]

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

const C99: (&str, &[&str]) = ("cc", &["-std=c99"]);
const CPP11: (&str, &[&str]) = ("c++", &["-std=c++11", "-xc++"]);

/// Cargo builds the shared library beside the tests.
fn library_folder() -> PathBuf {
    std::env::current_exe().unwrap().parent().unwrap().into()
}

fn stdout(command: &mut Command) -> String {
    let output =
        command.current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn build_and_run((compiler, language): (&str, &[&str]), source: &str) -> String {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{compiler}-{}.out", source.replace('/', "-")));
    let mut build = Command::new(compiler);
    build.args(language).args(["-Wall", "-Wextra", "-pedantic-errors", "-Werror", "-pthread", "-Iinclude", source]);
    stdout(build.arg("-L").arg(library_folder()).args(["-lcinn_jit", "-o"]).arg(&program));
    stdout(Command::new(program).env("LD_LIBRARY_PATH", library_folder()))
}

#[test]
fn the_checks_pass_in_c() {
    assert_eq!(build_and_run(C99, "tests/c_interface/checks.c"), concat!(env!("CARGO_PKG_VERSION"), " passed\n"));
}

#[test]
fn the_examples_run_as_c_and_as_cpp() {
    for language in [C99, CPP11] {
        assert_eq!(build_and_run(language, "examples/from_c.c"), "row_energy gives 3 values: 8.5 14.5 20\n");
        assert_eq!(build_and_run(language, "examples/host_op.c"), "16 8 6\n");
    }
}

#[test]
fn the_manuals_programs_run() {
    let blocks = include_str!("../docs/embedding.md").split("```c\n").skip(1);
    let run = |(number, block): (usize, &str)| {
        let source = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("manual{number}.c"));
        std::fs::write(&source, block.split("```").next().unwrap()).unwrap();
        build_and_run(C99, source.to_str().unwrap())
    };
    assert_eq!(Vec::from_iter(blocks.enumerate().map(run)), ["11 21 31\n"]);
}

#[test]
fn the_library_exports_what_the_header_declares_and_nothing_else() {
    let library = library_folder().join("libcinn_jit.so");
    let symbols = stdout(Command::new("nm").args(["--dynamic", "--defined-only"]).arg(library));
    let exported: BTreeSet<_> = symbols.lines().filter_map(|line| line.split_whitespace().last()).collect();
    let declared: BTreeSet<_> = include_str!("../include/cinn_jit.h")
        .lines()
        .filter(|line| ["int32_t ", "void ", "const char* "].iter().any(|result| line.starts_with(result)))
        .filter_map(|line| line.split('(').next()?.split(' ').next_back())
        .collect();
    assert_eq!(exported, declared);
    assert!(exported.iter().all(|name| name.starts_with("cinn_jit_")));
}
