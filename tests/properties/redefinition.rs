//! Random kernels, under registries in which built-in ops and symbols mean something else.

use std::sync::atomic::{AtomicUsize, Ordering};

use cinn_jit::{
    Arg, Backend, CinnValuePack, Compiler, DType, Error, ErrorKind, Expr, OpPatternKind, OpRegistry, Operator, Options,
    RuntimeSymbols,
};

use crate::array::Data;
use crate::case::{CALLS, Case, Ops};
use crate::choices::Choices;
use crate::laws::{Verdict, arguments, available_isas, call, call_into_strided, compare, describe, keeps_to_bounds};

/// What operators and built-in rules apply, though a text seldom names it.
const IMPLIED: &str = "astype astype astype multiply add subtract divide square equal where exp maximum minimum
    remainder isnan bitwise_or stack array transpose getitem";

const SYMBOLS: &str = "cinn_report_index cinn_matmul cinn_power_i64 cinn_power_i32 cinn_fmod_f32 cinn_sin_f32 floorf";

/// Each takes the op's first argument, and changes its dtype, its shape or neither.
const BODIES: &[fn(Expr, DType) -> Expr] = &[
    |x, _| x,
    |x, _| x,
    |x, dtype| x.call("zeros_like", &[dtype.into()], &[]),
    |x, dtype| x.call("view", &[dtype.into()], &[]),
    |x, dtype| x.cast(dtype),
    |x, _| x.ne(1),
    |x, _| x.call("expand_dims", &[0.into()], &[]),
    |x, _| x.call("swapaxes", &[0.into(), (-1).into()], &[]),
    |x, _| x.index(1..),
    |x, _| x.max(Arg::None),
    |_, _| 3.into(),
];

extern "C" fn scramble(x: i64) -> i64 {
    x.wrapping_mul(0x1_0000_0001)
}

extern "C" fn scramble_pair(x: i64, y: i64) -> i64 {
    scramble(x) ^ y
}

/// A compiler with up to three ops redefined, and a note of which.
fn redefine(choices: &mut Choices<'_>, source: &str) -> cinn_jit::Result<(Compiler, String)> {
    let (ops, symbols, mut note) = (OpRegistry::with_builtins(), RuntimeSymbols::new(), String::new());
    let named = source.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let names = Vec::from_iter(named.chain(IMPLIED.split_whitespace()).filter(|name| ops.find(name).is_some()));
    let mut unused = Vec::from_iter(SYMBOLS.split_whitespace());
    for _ in 0..=choices.below(3) {
        let old = ops.get(choices.pick(&names))?;
        let op = Operator::new(old.name().to_owned());
        let op = if choices.one_in(3) { op.set_pattern(OpPatternKind::NonFusible) } else { op };
        if choices.one_in(4) {
            let symbol = unused.remove(choices.below(unused.len()));
            match old.num_inputs() {
                1 => symbols.register_fn(symbol, scramble as extern "C" fn(i64) -> i64)?,
                _ => symbols.register_fn(symbol, scramble_pair as extern "C" fn(i64, i64) -> i64)?,
            }
            note += &format!("# {} is the symbol {symbol}\n", old.name());
            ops.register(op.set_symbol(symbol))?;
        } else {
            let (body, dtype) = (choices.below(BODIES.len()), choices.pick(DType::ALL));
            note += &format!("# {} is body {body} with {dtype}\n", old.name());
            ops.register(
                op.set_expansion(move |args| CinnValuePack::make([BODIES[body](args.get(0)?.get()?, dtype)])),
            )?;
        }
    }
    Ok((Compiler::new().with_ops(ops).with_symbols(symbols), note))
}

/// A refusal must be one that the user can act on, and not a panic that was caught.
fn is_clear(error: &Error) -> bool {
    error.kind() != ErrorKind::Internal && !error.message().contains("panicked")
}

/// The kernel is refused, or else its code gives the interpreter's results and writes nowhere else.
/// `compared` counts the calls that give results.
pub fn redefined_kernels_are_sound(choices: &mut Choices<'_>, room: usize, compared: &AtomicUsize) -> Verdict {
    let case = Case::random(choices, Ops::Everything, room);
    let (compiler, note) = redefine(choices, &case.source()).map_err(|error| error.to_string())?;
    let (source, options) = (note + &case.source(), Options::default().isa(choices.pick(&available_isas())));
    let compile = |options: Options| compiler.clone().with_options(options).compile(&source);
    let (kernel, reference) = match (compile(options.clone()), compile(Options::default().backend(Backend::Interp))) {
        (Ok(kernel), Ok(reference)) => (kernel, reference),
        (Err(error), Err(other)) if is_clear(&error) && error.message() == other.message() => return Ok(()),
        outcomes => return Err(describe(&source, &options, &[], &format!("{outcomes:?}"))),
    };
    (0..CALLS).try_for_each(|sizes| {
        let arrays = arguments(choices, &case, sizes, Data::Whole, true);
        let verdict = match (call_into_strided(choices, &kernel, &arrays, false), call(&reference, &arrays)) {
            (Ok(found), Ok(wanted)) => {
                compared.fetch_add(1, Ordering::Relaxed);
                compare(&found, &wanted, false).or_else(|_| keeps_to_bounds(&found, &reference, &arrays))
            }
            // A bad index that reaches no output may be reported or not.
            (Err(error), _) if error.kind() == ErrorKind::Index => Ok(()),
            (Err(error), Err(other)) if is_clear(&error) && error.kind() == other.kind() => Ok(()),
            (found, wanted) => Err(format!("the JIT gives {:?}, and the interpreter {:?}", found.err(), wanted.err())),
        };
        verdict.map_err(|problem| describe(&source, &options, &arrays, &problem))
    })
}
