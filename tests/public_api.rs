//! A snapshot of the public API, so that no change to it goes unseen.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use cinn_jit::{Builder, Compiler, Error, Expr, Input, Kernel, Output, Tensor, TensorView, TensorViewMut};

const SNAPSHOT: &str = "tests/public_api.txt";

/// Has rustdoc describe the library, and gives the file.
fn rustdoc_json() -> PathBuf {
    // Some build scripts watch `RUSTC_BOOTSTRAP`, so sharing the usual folder would rebuild them back and forth.
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("public-api");
    let status = Command::new(env!("CARGO"))
        .args(["rustdoc", "--quiet", "--lib", "--all-features", "--", "-Zunstable-options", "--output-format=json"])
        .env("CARGO_TARGET_DIR", &target)
        // This unlocks the format on a stable toolchain.
        .env("RUSTC_BOOTSTRAP", "cinn_jit")
        .status();
    assert!(status.unwrap().success());
    target.join("doc/cinn_jit.json")
}

#[test]
#[ignore = "rustdoc's JSON changes between releases, so this needs the toolchain that Cargo.toml names"]
fn the_public_api_is_as_recorded() {
    let api = public_api::Builder::from_rustdoc_json(rustdoc_json());
    let api = api.omit_blanket_impls(true).omit_auto_trait_impls(true).build().unwrap().to_string();
    if std::env::var_os("CINN_BLESS").is_some() {
        std::fs::write(SNAPSHOT, &api).unwrap();
    }
    let recorded = std::fs::read_to_string(SNAPSHOT).unwrap();
    let (recorded, found) = (BTreeSet::from_iter(recorded.lines()), BTreeSet::from_iter(api.lines()));
    let gone = recorded.difference(&found).map(|line| format!("- {line}\n"));
    let changes = String::from_iter(gone.chain(found.difference(&recorded).map(|line| format!("+ {line}\n"))));
    let advice = "A line that is gone may break users. To accept this, run the test again with CINN_BLESS=1.";
    assert!(changes.is_empty(), "the public API has changed:\n{changes}{advice}");
}

#[test]
fn every_page_with_rust_in_it_is_a_doctest() {
    let pages = Path::new("docs").read_dir().unwrap().map(|entry| entry.unwrap().path()).chain(["README.md".into()]);
    let listed = include_str!("../src/manual.rs");
    for page in pages.filter(|page| std::fs::read_to_string(page).is_ok_and(|text| text.contains("```rust"))) {
        let page = page.to_str().unwrap().replace('\\', "/");
        assert!(listed.contains(&format!("{page:?}")), "add {page:?} to src/manual.rs, so that its examples run");
    }
}

/// The snapshot leaves out the automatic traits, so the compiler checks them.
const _: () = {
    const fn crosses_threads<T: Send + Sync>() {}
    crosses_threads::<(Builder, Compiler, Error, Expr, Kernel, Tensor)>();
    crosses_threads::<(Input<'_>, Output<'_>, TensorView<'_>, TensorViewMut<'_>)>();
};
