//! Measures a compiled function against the interpreter's `f64`, and then its worst results in high precision.

use std::fmt;

use cinn_jit::{Backend, Compiler, DType, Options, Result, Tensor};

use crate::Function;
use crate::bound::Format;

pub struct Worst {
    pub ulps: f64,
    /// The arguments, as text that reads back exactly.
    at: String,
}

impl fmt::Display for Worst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2} ULP at {}", (self.ulps * 100.0).ceil() / 100.0, self.at)
    }
}

fn evaluate(function: &Function, backend: Backend, dtype: DType, points: &[[f64; 2]]) -> Result<Vec<f64>> {
    let source =
        format!("def k(p: f64[n, 2]):\n x, y = {dtype}(p[:, 0]), {dtype}(p[:, 1])\n return f64({})", function.text);
    let kernel = Compiler::new().with_options(Options::default().backend(backend).threads(1)).compile(&source)?;
    let points = Tensor::new(points.as_flattened().to_vec(), &[points.len(), 2])?;
    kernel.call(&[(&points).into()])?.remove(0).into_vec()
}

pub fn worst(function: &Function, format: Format, points: &[[f64; 2]], confirmed: usize) -> Result<Worst> {
    let (bound, points) = (function.bound, Vec::from_iter(points.iter().map(|point| point.map(|x| format.round(x)))));
    let got = evaluate(function, Backend::Jit, format.dtype, &points)?;
    let truth = evaluate(function, Backend::Interp, DType::F64, &points)?;
    let verdict = |at: usize| bound.verdict(format, points[at], got[at], truth[at]);
    let rough = |at: usize| verdict(at).unwrap_or_else(|| (got[at] - truth[at]).abs() / bound.ulp(format, truth[at]));
    let precise = |at: usize| {
        if verdict(at).is_some() || points[at].iter().any(|x| *x == 0.0 || !x.is_finite()) {
            return rough(at);
        }
        let truth = (function.precise)(points[at][0].into(), points[at][1].into());
        let ulp = bound.ulp(format, truth.to_f64());
        ((truth - got[at]) / ulp).to_f64().abs()
    };

    let mut ranked = Vec::from_iter((0..points.len()).map(|at| (rough(at), at)));
    let confirmed = confirmed.min(ranked.len() - 1);
    let (suspects, ..) = ranked.select_nth_unstable_by(confirmed, |a, b| b.0.total_cmp(&a.0));
    let measured = suspects.iter().map(|&(_, at)| (precise(at), at));
    let (ulps, at) = measured.max_by(|a, b| a.0.total_cmp(&b.0)).expect("some results are confirmed");
    let show = |x: &f64| if format.dtype == DType::F64 { format!("{x:?}") } else { format!("{:?}", *x as f32) };
    Ok(Worst { ulps, at: Vec::from_iter(points[at][..1 + usize::from(function.binary)].iter().map(show)).join(", ") })
}
