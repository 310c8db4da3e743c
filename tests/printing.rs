//! Tensors print as NumPy prints them.

use cinn_jit::{DType, Result, Tensor, TensorView, bf16};

/// Reads `DTYPE;SHAPE;HEX`, or `DTYPE;SHAPE;step=STEP` for elements that count up.
fn tensor(description: &str) -> Result<Tensor> {
    let [dtype, shape, data] = description.split(';').collect::<Vec<_>>()[..] else { panic!("{description}") };
    let dtype: DType = dtype.parse()?;
    let shape: Vec<usize> = shape.split_terminator(',').map(|size| size.parse().unwrap()).collect();
    if let Some(step) = data.strip_prefix("step=") {
        return Tensor::from_fn(dtype, &shape, |at| (at as f64 * step.parse::<f64>().unwrap()).into());
    }
    let bytes = (0..data.len()).step_by(2).map(|at| u8::from_str_radix(&data[at..at + 2], 16).unwrap());
    Tensor::from_bytes(dtype, &shape, &bytes.collect::<Vec<_>>())
}

#[test]
fn matches_what_numpy_printed() -> Result<()> {
    let cases: Vec<_> = include_str!("../fixtures/arrays/printed.txt").split("# ").skip(1).collect();
    assert!(cases.len() > 50);
    let mut wrong = Vec::new();
    for case in cases {
        let (description, expected) = case.split_once('\n').unwrap();
        let printed = format!("{}\n", tensor(description)?);
        if printed != expected {
            wrong.push(format!("{description}\n{printed}but NumPy prints\n{expected}"));
        }
    }
    assert!(wrong.is_empty(), "{} differ:\n{}", wrong.len(), wrong.join("\n"));
    Ok(())
}

#[test]
fn views_print_in_index_order() -> Result<()> {
    let transposed = TensorView::strided(&[1, 2, 3, 4, 5, 6], 0, &[3, 2], &[1, 3])?;
    assert_eq!(transposed.to_string(), "[[1 4]\n [2 5]\n [3 6]]");
    let huge = TensorView::strided(&[7u8], 0, &[1 << 40], &[0])?;
    assert_eq!(huge.to_string(), "[7 7 7 ... 7 7 7]");
    Ok(())
}

#[test]
fn precision_caps_the_digits() {
    assert_eq!(format!("{:.3}", Tensor::from(vec![1.0 / 3.0, 0.5])), "[0.333 0.5  ]");
}

#[test]
fn bf16_takes_the_digits_that_it_needs() {
    assert_eq!(Tensor::from([0.1, 2.25].map(bf16::from_f32).to_vec()).to_string(), "[0.1  2.25]");
}

#[test]
fn debug_adds_the_type() {
    assert_eq!(format!("{:?}", Tensor::from(vec![1.5f32, 2.0])), "f32[2] [1.5 2. ]");
}
