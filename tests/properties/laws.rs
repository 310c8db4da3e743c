//! What must hold for every kernel. Each law draws a case, and says how it was broken.

use cinn_jit::{Backend, Compiler, ErrorKind, Input, Isa, Kernel, Options, Output, Scalar, Tensor};

use crate::array::{Array, Data};
use crate::case::{CALLS, Case, Ops};
use crate::choices::Choices;

pub type Verdict = Result<(), String>;

pub fn available_isas() -> Vec<Isa> {
    Isa::ALL.iter().copied().filter(|isa| isa.is_available()).collect()
}

pub fn compile(source: &str, options: &Options) -> Result<Kernel, String> {
    Compiler::new().with_options(options.clone()).compile(source).map_err(|error| error.to_string())
}

pub fn arguments(choices: &mut Choices<'_>, case: &Case, call: usize, data: Data, may_repeat: bool) -> Vec<Array> {
    case.params
        .iter()
        .map(|param| Array::random(choices, param.dtype, &param.shape_in(call), data, may_repeat))
        .collect()
}

pub fn call(kernel: &Kernel, arrays: &[Array]) -> cinn_jit::Result<Vec<Tensor>> {
    kernel.call(&Vec::from_iter(arrays.iter().map(|array| array.view().into())))
}

pub fn describe(source: &str, options: &Options, arrays: &[Array], problem: &str) -> String {
    let layout = |array: &Array| format!("{:?} by {:?}", array.view().shape(), array.strides);
    format!("{source}{options:?}\ninputs {}\n{problem}", Vec::from_iter(arrays.iter().map(layout)).join(", "))
}

/// Compares values: all NaNs are alike, and so are the two zeros unless `signed_zeros`.
pub fn compare(found: &[Tensor], wanted: &[Tensor], signed_zeros: bool) -> Verdict {
    for (index, (found, wanted)) in found.iter().zip(wanted).enumerate().filter(|(_, (a, b))| a != b) {
        if (found.dtype(), found.shape()) != (wanted.dtype(), wanted.shape()) {
            return Err(format!("output {index} is {}{:?}", found.dtype(), found.shape()));
        }
        for (at, (a, b)) in found.scalars().zip(wanted.scalars()).enumerate() {
            let (x, y) = (a.to_f64(), b.to_f64());
            if a.to_bits() != b.to_bits() && !(x.is_nan() && y.is_nan()) && (signed_zeros || x != 0.0 || y != 0.0) {
                return Err(format!("output {index} of shape {:?} has {a} at {at}, not {b}", found.shape()));
            }
        }
    }
    Ok(())
}

/// Whether every float sum of this call is exact, and so the same in any order.
fn has_exact_sums(case: &Case, arrays: &[Array]) -> bool {
    let test = |terms: &String| format!("all(f64({terms}) == rint(f64({terms}))) & (sum(abs(f64({terms}))) < 2 ** 24)");
    case.summands.iter().all(|terms| {
        let kernel = compile(&case.returning(&test(terms)), &Options::default().backend(Backend::Interp));
        kernel.is_ok_and(|kernel| call(&kernel, arrays).is_ok_and(|exact| exact[0].as_bytes() == [1]))
    })
}

/// Holds each element to the range that the interpreter allows it. As in [`compare`], the two zeros are alike.
pub fn keeps_to_bounds(found: &[Tensor], reference: &Kernel, arrays: &[Array]) -> Verdict {
    let inputs = Vec::from_iter(arrays.iter().map(|array| array.view().into()));
    let allowed = reference.allowed(&inputs).map_err(|error| error.to_string())?;
    for (index, (found, allowed)) in found.iter().zip(allowed).enumerate() {
        if found.len() != allowed.len() {
            return Err(format!("output {index} has {} elements, not {}", found.len(), allowed.len()));
        }
        for (at, (value, allowed)) in found.scalars().zip(allowed).enumerate() {
            let other_zero = (value.to_f64() == 0.0).then(|| Scalar::from(-value.to_f64()).cast(value.dtype()));
            if !allowed.contains(value) && !other_zero.is_some_and(|zero| allowed.contains(zero)) {
                return Err(format!("output {index} of shape {:?} has {value} at {at}, not {allowed}", found.shape()));
            }
        }
    }
    Ok(())
}

/// Calls `kernel` on outputs with random strides. With `in_place`, an input that looks like an output is that output.
pub fn call_into_strided(
    choices: &mut Choices<'_>,
    kernel: &Kernel,
    arrays: &[Array],
    in_place: bool,
) -> cinn_jit::Result<Vec<Tensor>> {
    let mut inputs = Vec::from_iter(arrays.iter().map(|array| Input::from(array.view())));
    let shapes = kernel.output_shapes(&inputs)?;
    let mut results = vec![];
    let mut unshared = Vec::from_iter((0..arrays.len()).filter(|_| in_place));
    for (index, (shape, &dtype)) in shapes.iter().zip(kernel.output_dtypes()).enumerate() {
        let mut result = Array::blank(choices, dtype, shape, false);
        let is_alike = |&input: &usize| (arrays[input].view().dtype(), arrays[input].view().shape()) == (dtype, shape);
        if let Some(input) = unshared.iter().position(is_alike).map(|at| unshared.remove(at)) {
            let interpreter = Compiler::new().with_options(Options::default().backend(Backend::Interp));
            interpreter.eval_into("x", &[("x", inputs[input])], result.view_mut())?;
            inputs[input] = Input::output(index);
        }
        results.push(result);
    }
    kernel.call_into(&inputs, &mut Vec::from_iter(results.iter_mut().map(|array| Output::from(array.view_mut()))))?;
    let tensors = results.iter().map(Array::to_tensor).collect();
    match results.iter_mut().position(Array::has_stray_writes) {
        Some(index) => Err(cinn_jit::Error::new(ErrorKind::Internal, format!("a write missed output {index}"))),
        None => Ok(tensors),
    }
}

/// One compiled kernel gives the interpreter's results through a row of calls with other sizes and layouts.
pub fn jit_matches_interpreter(choices: &mut Choices<'_>, room: usize) -> Verdict {
    let case = Case::random(choices, Ops::Everything, room);
    let options = Options::default().isa(choices.pick(&available_isas()));
    let (source, options) = (case.source(), options.fuse(!choices.one_in(8)).threads(choices.pick(&[1, 2, 5])));
    let reference = compile(&source, &Options::default().backend(Backend::Interp))?;
    let kernel = compile(&source, &options).map_err(|error| describe(&source, &options, &[], &error))?;
    for sizes in choices.permutation(CALLS).into_iter().chain([choices.below(CALLS)]) {
        let arrays = arguments(choices, &case, sizes, Data::Whole, true);
        let found = match choices.below(4) {
            0 => call(&kernel, &arrays),
            way => call_into_strided(choices, &kernel, &arrays, way == 1),
        };
        let verdict = match (found, call(&reference, &arrays)) {
            (Ok(found), Ok(wanted)) => compare(&found, &wanted, false).or_else(|problem| {
                if has_exact_sums(&case, &arrays) { Err(problem) } else { keeps_to_bounds(&found, &reference, &arrays) }
            }),
            // A bad index that reaches no output may be reported or not.
            (Err(error), _) if error.kind() == ErrorKind::Index && case.has_wild_indices => Ok(()),
            (Err(error), _) => Err(error.to_string()),
            (Ok(_), Err(error)) => Err(format!("only the interpreter fails: {error}")),
        };
        verdict.map_err(|problem| describe(&source, &options, &arrays, &problem))?;
    }
    Ok(())
}

/// An elementwise result has the same bits whatever the instruction set, the fusion and the layout.
pub fn elementwise_bits_never_vary(choices: &mut Choices<'_>, room: usize) -> Verdict {
    let case = Case::random(choices, Ops::Elementwise, room);
    let (source, sizes) = (case.source(), choices.below(CALLS));
    let arrays = arguments(choices, &case, sizes, Data::Awkward, true);
    let unfused = compile(&source, &Options::default().isa(Isa::Cranelift).fuse(false))?;
    let wanted = call(&unfused, &arrays).map_err(|error| format!("{source}{error}"))?;
    available_isas().into_iter().try_for_each(|isa| {
        let options = Options::default().isa(isa);
        let found = call_into_strided(choices, &compile(&source, &options)?, &arrays, true);
        // These three may give either zero.
        let signed_zeros = !["imum(", "relu(", "clip("].iter().any(|op| source.contains(op));
        let verdict = found.map_err(|error| error.to_string()).and_then(|found| compare(&found, &wanted, signed_zeros));
        verdict.map_err(|problem| describe(&source, &options, &arrays, &problem))
    })
}

/// Sums and products round alike at any thread count.
pub fn thread_count_changes_no_bit(choices: &mut Choices<'_>, room: usize) -> Verdict {
    let case = loop {
        let case = Case::random(choices, Ops::Everything, room);
        if !case.summands.is_empty() && !case.has_wild_indices {
            break case;
        }
    };
    let (source, options) = (case.source(), Options::default().isa(choices.pick(&available_isas())));
    let (kernel, arrays) = (compile(&source, &options)?, arguments(choices, &case, 0, Data::Fractions, false));
    let on = |threads| call(&kernel.with_threads(threads), &arrays).map_err(|error| format!("{source}{error}"));
    let wanted = on(1)?;
    [2, 3, 7].into_iter().try_for_each(|threads| {
        compare(&on(threads)?, &wanted, true)
            .map_err(|problem| describe(&source, &options.clone().threads(threads), &arrays, &problem))
    })
}
