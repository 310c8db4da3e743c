//! Argument lists without `.into()`, and one-line evaluation.

use crate::base::arguments::Input;
use crate::base::tensor::{Element, Scalar, Tensor, TensorView, TensorViewMut};

/// An array of [`Input`]s, for [`Kernel::call`](crate::Kernel::call) and its kin.
///
/// ```
/// use cinn_jit::inputs;
///
/// let kernel = cinn_jit::compile("def scale(x: f32[n], by: f32): return x * by")?;
/// let outputs = kernel.call(&inputs![&[1f32, 2.0], 10f32])?;
/// assert_eq!(outputs[0].as_slice::<f32>()?, [10.0, 20.0]);
/// # Ok::<(), cinn_jit::Error>(())
/// ```
#[macro_export]
macro_rules! inputs {
    ($($input:expr),* $(,)?) => {
        [$($crate::Input::from($input)),*]
    };
}

/// An array of [`Output`](crate::Output)s, for [`Kernel::call_into`](crate::Kernel::call_into).
///
/// ```
/// use cinn_jit::{inputs, outputs};
///
/// let kernel = cinn_jit::compile("def divmod(x: i32[n], by: i32): return x // by, x % by")?;
/// let (mut quotient, mut rest) = ([0; 2], [0; 2]);
/// kernel.call_into(&inputs![&[7, -7], 2], &mut outputs![&mut quotient, &mut rest])?;
/// assert_eq!((quotient, rest), ([3, -4], [1, 1]));
/// # Ok::<(), cinn_jit::Error>(())
/// ```
#[macro_export]
macro_rules! outputs {
    ($($output:expr),* $(,)?) => {
        [$($crate::Output::from($output)),*]
    };
}

/// An array of named [`Input`]s, for the bare expressions of a [`Compiler`](crate::Compiler).
///
/// As in `format!`, an item is `name = value`, or the name of a variable, which is then borrowed.
///
/// ```
/// use cinn_jit::{Compiler, Options, named};
///
/// let serial = Compiler::new().with_options(Options::default().threads(1));
/// let x = vec![3.0, 4.0];
/// assert_eq!(serial.eval("sum(x ** p)", &named![x, p = 2.0])?.item::<f64>()?, 25.0);
/// # Ok::<(), cinn_jit::Error>(())
/// ```
#[macro_export]
macro_rules! named {
    (@input $name:ident) => {{
        use $crate::LendAsInput as _;
        $name.lend_as_input()
    }};
    (@input $name:ident $value:expr) => {
        $crate::Input::from($value)
    };
    ($($name:ident $(= $value:expr)?),* $(,)?) => {
        [$((::core::stringify!($name), $crate::named!(@input $name $($value)?))),*]
    };
}

/// Evaluates a bare expression into a new [`Tensor`]. The arguments are those of [`named!`].
///
/// The first call compiles, and later ones find the kernel in a cache. A number keeps its Rust type, so an `f64` widens
/// an `f32` array; [`Input::weak`] makes one that does not.
///
/// ```
/// let (a, x) = (vec![1f32, 2.0], [0f32, 3.0, 4.0]);
/// let result = cinn_jit::eval!("a * b + 1", a, b = &x[1..])?;
/// assert_eq!(result.into_vec::<f32>()?, [4.0, 9.0]);
/// # Ok::<(), cinn_jit::Error>(())
/// ```
#[macro_export]
macro_rules! eval {
    ($text:expr $(, $name:ident $(= $value:expr)?)* $(,)?) => {
        $crate::eval($text, &$crate::named![$($name $(= $value)?),*])
    };
}

/// Like [`eval!`], into the memory that comes first. If that is given a name, the expression can read what it held.
///
/// ```
/// use cinn_jit::eval_into;
///
/// let (x, rate, mut y) = ([1f32, 2.0], 0.5f32, [0f32; 2]);
/// eval_into!(&mut y, "x * x", x)?;
/// eval_into!(y = &mut y, "y - rate * x", rate, x)?;
/// assert_eq!(y, [0.5, 3.0]);
/// # Ok::<(), cinn_jit::Error>(())
/// ```
#[macro_export]
macro_rules! eval_into {
    ($updated:ident = $output:expr, $text:expr $(, $name:ident $(= $value:expr)?)* $(,)?) => {
        $crate::eval_into!($output, $text, $updated = $crate::Input::output(0) $(, $name $(= $value)?)*)
    };
    ($output:expr, $text:expr $(, $name:ident $(= $value:expr)?)* $(,)?) => {
        $crate::eval_into($text, &$crate::named![$($name $(= $value)?),*], $output)
    };
}

/// How [`named!`] borrows a variable. As a method, it reaches through references, `Vec`, `Arc` and any other `Deref`.
#[doc(hidden)]
pub trait LendAsInput {
    fn lend_as_input(&self) -> Input<'_>;
}

macro_rules! lend {
    ($($(#[$attribute:meta])* [$($generics:tt)*] |$value:ident: $type:ty| $lent:expr;)+) => {$(
        $(#[$attribute])*
        impl<$($generics)*> LendAsInput for $type {
            #[inline]
            fn lend_as_input(&self) -> Input<'_> {
                let $value = self;
                Input::from($lent)
            }
        }
    )+};
}

lend! {
    [T: Element] |number: T| *number;
    [T: Element] |slice: [T]| slice;
    [] |scalar: Scalar| *scalar;
    [] |tensor: Tensor| tensor;
    [] |view: TensorView<'_>| *view;
    [] |view: TensorViewMut<'_>| view.view();
    [] |input: Input<'_>| *input;
    #[cfg(feature = "ndarray")]
    [T: Element, D: ndarray::Dimension] |array: ndarray::ArrayRef<T, D>| array;
}
