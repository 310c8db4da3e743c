//! The inputs that are made up from a kernel's comments.

use cinn_jit::testkit::Workload;
use cinn_jit::{Compiler, Result, Tensor};

fn inputs(source: &str, adjust: fn(Workload) -> Workload) -> Result<Vec<Tensor>> {
    adjust(Workload::parse(source)?).inputs(&Compiler::new().compile(source)?)
}

fn extremes(tensor: &Tensor) -> (f64, f64) {
    let values = || tensor.scalars().map(|value| value.to_f64());
    (values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max))
}

#[test]
fn comments_set_sizes_and_ranges() -> Result<()> {
    let source = "\u{feff}# sizes: n=200/300\r\n# values: x=10:13 eps=1e-5\r\n\
        def k(x: i32[n, 2], mask: bool[n], y: f32[n], eps: f64, count: u8): return x";
    let made = inputs(source, |workload| workload)?;
    assert_eq!(made[0].shape(), [200, 2]);
    assert_eq!([0, 1, 3, 4].map(|at| extremes(&made[at])), [(10.0, 12.0), (0.0, 1.0), (1e-5, 1e-5), (1.0, 1.0)]);
    assert!(matches!(extremes(&made[2]), (-3.0..-2.0, 2.0..3.0)));
    assert_eq!(made, inputs(source, |workload| workload)?);
    assert_eq!(inputs(source, Workload::beyond_cache)?[0].shape(), [300, 2]);
    assert_eq!(inputs(source, |workload| workload.with_size("n", 7))?[0].shape(), [7, 2]);
    Ok(())
}

#[test]
fn unset_sizes_share_one_budget() -> Result<()> {
    let shape = |source| inputs(source, |workload| workload).map(|made| made[0].shape().to_vec());
    assert_eq!(shape("def k(x: u8[m, k], y: u8[k, n]): return x @ y")?, [128, 128]);
    assert_eq!(shape("def k(x: u8[m], y: u8[n]): return outer(x, y)")?, [1024]);
    assert_eq!(shape("# sizes: n=4096\ndef k(x: u8[rows, n]): return x")?, [256, 4096]);
    Ok(())
}

#[test]
fn a_wrong_comment_is_an_error() {
    for comment in ["# sizes: n=many", "# sizes: n", "# values: x=1:2:3"] {
        let error = Workload::parse(comment).unwrap_err();
        assert!(error.message().contains(comment.rsplit(' ').next().unwrap()), "{error}");
    }
}
