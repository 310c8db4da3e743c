//! Every op in the registry, on every dtype that it has code for.

use cinn_jit::OpPatternKind::{self, Broadcast, ElementWise, Injective, NonFusible, OutFusible, Reduction};
use cinn_jit::testkit::Check;
use cinn_jit::{Compiler, DType, Isa, OpRegistry, Operator, Options, Result, RuntimeSymbols};

/// Ops, and after a colon the calls that test each. `F` stands for the op and `T` for the dtype.
const CALLS: &str = "
    view: F(x, SIGNED), F(x, UNSIGNED), F(F(x, UNSIGNED), T)
    arange: F(n, dtype=T), F(n, 0, -2, dtype=T)
    full: F((m, n), 1, T)
    zeros ones: F((m, n), T)
    full_like: F(x, 1)
    eye tri: F(m, n, 1, T)
    identity: F(m, T)
    indices: F((m, n), T)
    diag_indices bartlett blackman hamming hanning: F(n)
    tril_indices triu_indices: F(m, 1, n)
    linspace logspace: F(x, y, 3)
    clip: F(x, y, row)
    broadcast_to: F(row, (m, n))
    array hstack vstack dstack column_stack: F([x, y])
    concatenate stack: F((x, y)), F((x, y), axis=1)
    expand_dims: F(x, 1)
    squeeze: F(x[:, None], 1)
    getitem: x[1:, ::-2], x[None, ..., 1::3]
    moveaxis swapaxes: F(x, 0, 1)
    pad: F(x, ((1, 0), (2, 3)))
    reshape: F(x, (n, m))
    roll: F(x, 2, 1), F(x, -1)
    split: F(x, 2, 1)
    array_split hsplit vsplit tile repeat top_k partition: F(x, 2)
    argpartition: take_along_axis(x, F(x, 0), 1)[:, 0] == x.min(1)
    take: F(row, i), F(x, i, axis=0, mode='clip')
    take_along_axis: F(x, i, 1)
    put_along_axis: F(x, i, y, 1)
    scatter: F(row, i, x)
    scatter_add scatter_assign: F(x, y, i[:, 0])
    slice_assign: F(x, y[:, ::2], [1], [0], [n], [2])
    insert: F(x, 0, row, 0), F(row, [1, 0], row[0])
    delete: F(x, [0, -1], 1)
    choose: F(i & 1, [x, y])
    compress: F(row, x, 1)
    bincount: F(ravel(i) & 7, ravel(x))
    unravel_index: F(x & 7, (2, 4))
    one_hot: F(i & 3, 3, dtype=T)
    lookup_table: F(x, i[..., None])
    ldexp: F(x, i)
    batch_norm: F(x, row, row, row, row)
    meshgrid ix_: F(row, row[:3])
    diag vander: F(row[:5])
    kron outer: F(x[:, :1], row)
    cross: F(x[:, :3], y[:, :3])
    convolve correlate: F(row, x[0, :3]), F(row, x[0, :3], 'full')
    polyval: F(row[:3], x)
    interp: F(x, arange(n), row)
    searchsorted: F(sort(row), x)
    digitize: F(x, [0, 1, 5])
    histogram: F(x, [0, 1, 5]) + F(i & 7, 3, weights=x)
    unique: F(x, True, True, True)
    quantile percentile nanquantile nanpercentile: F(x, 0.25, 1)
    trace diff gradient unwrap trapezoid argwhere nonzero flatnonzero: F(x)
    cumulative_sum cumulative_prod: F(x, axis=0), F(row, include_initial=True)
    matmul dot: F(x, y.T), F(x, row), F(row, y.T)
    einsum: F('ij,kj->ki', x, y), F('ij,j,ij', x, row, y), F('ij->j', x)
    tensordot: F(x, y, (1, 1)), F(x, y)
    sliding_window_view: F(x, 2, 1)
    conv2d: F(x[None, None], y[1:3, None, None, 1:4], padding=2)
    max_pool2d avg_pool2d: F(x[None, None], 2, 1, 1), F(x[None, None], (1, 3), 2)
    linalg.norm: F(x), F(x, 1, 0), F(x, inf)
    ufunc.reduce: maximum.reduce(x), add.reduce(x, 1)
    ufunc.accumulate: maximum.accumulate(x), add.accumulate(x, 1)
    ufunc.outer: maximum.outer(row[:3], x)
    ufunc.at: maximum.at(row, i, x)";

/// An op that [`CALLS`] leaves out takes matrices of one shape.
fn calls(op: &Operator) -> String {
    let name = op.name();
    let mut lines = CALLS.lines().filter_map(|line| line.split_once(": "));
    match lines.find(|(ops, _)| ops.split(' ').any(|own| own == name)) {
        Some((_, calls)) => calls.replace("F(", &format!("{name}(")),
        None if name == "astype" => String::from_iter(DType::ALL.iter().map(|to| format!("astype(x, {to}), "))),
        None if op.num_inputs() == 1 && matches!(op.pattern(), Some(Reduction | NonFusible)) => {
            format!("{name}(x, axis=0), {name}(x, axis=1), {name}(x, axis=None)")
        }
        None => format!("{name}({})", ["x", "y", "z"][..op.num_inputs()].join(", ")),
    }
}

fn kernel(op: &Operator, dtype: DType) -> String {
    let (calls, bits) = (calls(op), 8 * dtype.size());
    let uses = |name: &str| calls.split(|letter: char| !letter.is_alphanumeric()).any(|word| word == name);
    let params = [("x", "T[m, n]"), ("y", "T[m, n]"), ("z", "T[m, n]"), ("row", "T[n]"), ("i", "i32[m, n]")];
    let params = params.iter().filter(|(name, _)| *name == "x" || uses(name));
    let params =
        String::from_iter(params.map(|(name, shape)| format!("{name}: {}, ", shape.replace('T', dtype.name()))));
    format!("def k({params}):\n  T, SIGNED, UNSIGNED = {dtype}, i{bits}, u{bits}\n  return {calls}")
}

/// These fuse as their kinds say, but an element depends on a few others, or is a pair of reals.
const NOT_ONE_TO_ONE: [&str; 6] = ["complex", "cross", "diff", "ediff1d", "gradient", "packbits"];

/// The text of all the ops that are defs.
fn library() -> String {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/front/library")).unwrap();
    files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect()
}

/// Checks the ops of one kind, and that the kind holds.
fn check_all(kind: OpPatternKind) {
    let (library, mut checked) = (library(), 0);
    for op in OpRegistry::with_builtins().list().iter().filter(|op| op.pattern() == Some(kind)) {
        // A def has no code of its own for any dtype, so one float and one integer serve.
        let is_def = library.contains(&format!("def {}(", op.name().replace('.', "__")));
        let (dtypes, least) = if is_def { (&[DType::U8, DType::F32][..], 1) } else { (DType::ALL, 4) };
        let mut taken = 0;
        for &dtype in dtypes {
            let source = kernel(op, dtype);
            if cinn_jit::compile(&source).is_err_and(|error| error.python_exception() == "TypeError") {
                continue;
            }
            // Enough for every edge value, or for every pair of them.
            let edges = if dtype.is_float() { 50 } else { 24 };
            let most = if kind == Broadcast && !is_def { edges * edges } else { 2 * edges };
            let shows_kind = if is_def { taken == 0 } else { matches!(dtype, DType::I32 | DType::F32) };
            let check = Check::new(&source).most_elements(most);
            let check = if shows_kind && !NOT_ONE_TO_ONE.contains(&op.name()) { check.behaves_as(kind) } else { check };
            check.run().unwrap_or_else(|failure| panic!("{source}\n{failure}"));
            taken += 1;
        }
        assert!(taken >= least, "`{}` takes only {taken} dtypes; does it need a line in `CALLS`?", op.name());
        checked += 1;
    }
    assert!(checked > 0);
}

#[test]
fn elementwise_ops() {
    check_all(ElementWise);
}

#[test]
fn broadcast_ops() {
    check_all(Broadcast);
}

#[test]
fn injective_ops() {
    check_all(Injective);
}

#[test]
fn reductions() {
    check_all(Reduction);
}

#[test]
fn out_fusible_ops() {
    check_all(OutFusible);
}

#[test]
fn non_fusible_ops() {
    check_all(NonFusible);
}

#[test]
fn every_op_has_a_kind_that_is_tested() {
    let tested = [ElementWise, Broadcast, Injective, Reduction, OutFusible, NonFusible];
    for op in OpRegistry::with_builtins().list() {
        assert!(op.pattern().is_some_and(|kind| tested.contains(&kind)), "{op:?}");
    }
}

#[test]
fn a_more_cautious_kind_gives_more_groups_and_the_same_values() -> Result<()> {
    let source = "def k(x: f32[n]): return exp(x * 2) + 1";
    let ops = OpRegistry::with_builtins();
    ops.register(Operator::new("exp").set_pattern(NonFusible))?;
    let cautious = Compiler::new().with_ops(ops);
    Check::new(source).groups([Broadcast]).most_elements(100).assert();
    Check::new(source).compiler(&cautious).groups([Broadcast, NonFusible, Broadcast]).most_elements(100).assert();
    let x = Vec::from_iter((-500..500).map(|step| step as f32 / 7.0));
    assert_eq!(cautious.compile(source)?.call(&[(&x).into()])?, cinn_jit::compile(source)?.call(&[(&x).into()])?);
    Ok(())
}

#[test]
fn registered_symbols_give_their_values_on_every_isa() -> Result<()> {
    extern "C" fn weigh(x: f32, count: i64) -> f64 {
        f64::from(x) * 100.0 + count as f64
    }
    let symbols = RuntimeSymbols::new();
    symbols.register_fn("weigh", weigh as extern "C" fn(f32, i64) -> f64)?;
    symbols.register_var("offset", 0.5f64)?;
    let (compiler, source) =
        (Compiler::new().with_symbols(symbols), "def k(x: f32[n]): return weigh(x, arange(n)) + offset");
    let x = Vec::from_iter((0..37u8).map(f32::from));
    for &isa in Isa::ALL.iter().filter(|isa| isa.is_available()) {
        let outputs =
            compiler.clone().with_options(Options::default().isa(isa)).compile(source)?.call(&[(&x).into()])?;
        assert_eq!(
            outputs[0].as_slice::<f64>()?,
            Vec::from_iter((0..37).map(|at| f64::from(at) * 101.0 + 0.5)),
            "{isa}"
        );
    }
    Check::new(source).compiler(&compiler).most_elements(1000).assert();
    Ok(())
}
