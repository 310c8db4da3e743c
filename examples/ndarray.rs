//! One-line arithmetic on `ndarray` arrays: `cargo run --example ndarray --features ndarray`.
#![allow(clippy::reversed_empty_ranges, reason = "in `s![1..-1]`, the end counts from the back")]

use cinn_jit::{Input, Result, eval, eval_into, inputs, outputs};
use ndarray::{Array1, Array2, array, s};

fn main() -> Result<()> {
    // Into a new array. Views are read where they lie, whatever their strides, and shapes broadcast as in NumPy.
    let (a, scale) = (array![[1f32, 2.0], [3.0, 4.0]], array![10f32, 100.0]);
    let mut y: Array2<f32> = eval!("(a - b) * scale + 1", a, b = a.t(), scale)?.into_array()?;
    assert_eq!(y, array![[1.0, -99.0], [11.0, 1.0]]);

    // In place, and then down to one number.
    eval_into!(y = &mut y, "maximum(y, floor)", floor = 0f32)?;
    assert_eq!(eval!("sum(y * y)", y)?.item::<f32>()?, 123.0);

    // Into the interior of a grid. Only the first of these calls compiles.
    let mut u = Array2::from_shape_fn((4, 4), |(row, _)| if row == 0 { 8.0 } else { 0.0 });
    let mut next = u.clone();
    for _ in 0..50 {
        let around = "(u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4";
        eval_into!(next.slice_mut(s![1..-1, 1..-1]), around, u)?;
        std::mem::swap(&mut u, &mut next);
    }
    assert!(eval!("all(abs(u[1:3, 1] - steady) < 1e-9)", u, steady = &[3.0, 1.0])?.item::<bool>()?);
    println!("{u:.3}");

    // A compiled kernel takes the same arguments. This one updates two arrays in one pass.
    let step = cinn_jit::compile(
        "def step(w: f32[n], momentum: f32[n], gradient: f32[n], rate: f32):
            momentum = 0.5 * momentum + gradient
            return w - rate * momentum, momentum",
    )?;
    let (mut w, mut momentum) = (array![1f32, 1.0], Array1::<f32>::ones(2));
    let (old_w, old_momentum) = (Input::output(0), Input::output(1));
    step.call_into(&inputs![old_w, old_momentum, a.column(0), 0.5f32], &mut outputs![&mut w, &mut momentum])?;
    assert_eq!((w, momentum), (array![0.25, -0.75], array![1.5, 3.5]));
    Ok(())
}
