//! Makes doctests of the Rust examples in the README and in `docs/`. Some use the `ndarray` feature.

macro_rules! pages {
    ($($name:ident $path:literal,)+) => {$(
        #[doc = include_str!(concat!("../", $path))]
        mod $name {}
    )+};
}

pages! {
    readme "README.md",
    accuracy "docs/accuracy.md",
    architecture "docs/architecture.md",
    command "docs/command.md",
    embedding "docs/embedding.md",
    extending "docs/extending.md",
    language "docs/language.md",
    ops "docs/ops.md",
    performance "docs/performance.md",
    testing "docs/testing.md",
}
