//! Runs one case on every form of a kernel, and compares the results.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::cases::Case;
use super::layout::{Placed, indices};
use super::values::{same, ulps};
use crate::{ErrorKind, Input, Kernel, Result, Scalar, Tensor};

/// A compiled kernel, and the options that set it apart.
pub(super) struct Variant {
    pub options: String,
    pub kernel: Kernel,
}

/// The forms of one kernel. The first variant is not fused.
pub(super) struct Contest {
    pub interpreter: Kernel,
    pub variants: Vec<Variant>,
}

pub(super) enum Outcome {
    Agreed,
    /// All failed alike.
    Refused(crate::Error),
    Differed(String),
}

/// More threads than most cases have work for.
const THREADS: usize = 4;
/// Too few for a second thread to be worth trying.
const FEW_ELEMENTS: usize = 128;

/// An edge value may keep a `while` from ending, so the interpreter gives up after about a million rounds.
fn patience() -> impl Fn() -> Result<()> + Send + Sync {
    let polls = AtomicUsize::new(0);
    move || match polls.fetch_add(1, Ordering::Relaxed) {
        ..2048 => Ok(()),
        _ => Err(crate::Error::new(ErrorKind::Limit, "it does not seem to end")),
    }
}

impl Contest {
    pub fn run(&self, case: &Case) -> Result<Outcome> {
        let placed = Vec::from_iter(case.inputs.iter().map(|(tensor, layout)| Placed::new(tensor, *layout)));
        let inputs = placed.iter().map(|input| input.view().map(Input::from)).collect::<Result<Vec<_>>>()?;
        let expected = match self.interpreter.with_poll(patience()).call_on_copies(&inputs) {
            Ok(expected) => expected,
            Err(error) => return Ok(self.refusal(&inputs, error)),
        };
        let mut results = vec![];
        for Variant { options, kernel } in &self.variants {
            let (serial, parallel) = (kernel.with_threads(1), kernel.with_threads(THREADS));
            let both = call(&serial, &inputs, &expected, case)?.and_then(|serial| {
                if case.inputs.iter().map(|input| &input.0).chain(&expected).all(|tensor| tensor.len() < FEW_ELEMENTS) {
                    return Ok(serial);
                }
                let parallel = call(&parallel, &inputs, &expected, case).map_err(|error| error.to_string())??;
                match difference(&serial, &parallel, ["threads=1", &format!("threads={THREADS}")], |_, _| true) {
                    Some(difference) => Err(difference),
                    None => Ok(serial),
                }
            });
            match both {
                Ok(outputs) => results.push(outputs),
                Err(fault) => return Ok(Outcome::Differed(format!("with {options}, {fault}"))),
            }
        }
        if results.iter().all(|outputs| *outputs == expected) {
            return Ok(Outcome::Agreed);
        }
        let allowed = self.interpreter.allowed(&inputs)?;
        for (Variant { options, .. }, outputs) in self.variants.iter().zip(&results) {
            for (output, (found, allowed)) in outputs.iter().zip(&allowed).enumerate() {
                let mut elements = found.scalars().zip(expected[output].scalars()).zip(allowed).enumerate();
                if let Some((at, ((a, b), allowed))) =
                    elements.find(|(_, ((found, _), allowed))| !allowed.contains(*found))
                {
                    let difference = describe(output, found, at, [(a, options), (b, "the interpreter")]);
                    return Ok(Outcome::Differed(format!("{difference}; allowed: {allowed}")));
                }
            }
            let must_match = |output: usize, at: usize| allowed[output][at].is_reproducible();
            if let Some(difference) = difference(outputs, &results[0], [options, &self.variants[0].options], must_match)
            {
                return Ok(Outcome::Differed(difference));
            }
        }
        Ok(Outcome::Agreed)
    }

    fn refusal(&self, inputs: &[Input<'_>], error: crate::Error) -> Outcome {
        // Memory may suffice for generated code alone.
        let is_alike = |variant: &&Variant| {
            error.kind() == ErrorKind::Limit
                || variant.kernel.call_on_copies(inputs).is_err_and(|own| own.kind() == error.kind())
        };
        match self.variants.iter().find(|variant| !is_alike(variant)) {
            Some(Variant { options, .. }) => {
                Outcome::Differed(format!("with {options}, the call does not fail as in the interpreter: {error}"))
            }
            None => Outcome::Refused(error),
        }
    }
}

/// The outputs, which are shaped `like` these, or what went wrong.
fn call(kernel: &Kernel, inputs: &[Input<'_>], like: &[Tensor], case: &Case) -> Result<Result<Vec<Tensor>, String>> {
    let mut placed =
        Vec::from_iter(like.iter().map(|like| Placed::blank(like.dtype(), like.shape(), case.output_layout)));
    let mut outputs = placed.iter_mut().map(|output| output.view_mut().map(Into::into)).collect::<Result<Vec<_>>>()?;
    if let Err(error) = kernel.call_into(inputs, &mut outputs) {
        return Ok(Err(format!("the call fails, though not in the interpreter: {error}")));
    }
    let take = |(at, output): (usize, Placed)| Ok(output.take()?.map_err(|fault| format!("output {at} {fault}")));
    placed.into_iter().enumerate().map(take).collect()
}

/// The first element that must match and does not.
fn difference(
    a: &[Tensor],
    b: &[Tensor],
    names: [&str; 2],
    must_match: impl Fn(usize, usize) -> bool,
) -> Option<String> {
    a.iter().zip(b).enumerate().filter(|(_, (a, b))| a != b).find_map(|(output, (tensor, other))| {
        let mut pairs = tensor.scalars().zip(other.scalars()).enumerate();
        let (at, (a, b)) = pairs.find(|&(at, (a, b))| !same(a, b) && must_match(output, at))?;
        Some(describe(output, tensor, at, [(a, names[0]), (b, names[1])]))
    })
}

pub(super) fn describe(output: usize, tensor: &Tensor, at: usize, values: [(Scalar, &str); 2]) -> String {
    let [(a, first), (b, second)] = values;
    let place =
        if tensor.shape().is_empty() { String::new() } else { format!(" at {:?}", indices(at, tensor.shape())) };
    let distance = ulps(a, b).map_or(String::new(), |ulps| format!(", {ulps} ULP apart"));
    format!("output {output}{place} is {a} with {first}, but {b} with {second}{distance}")
}
