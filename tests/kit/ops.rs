//! Every op in the registry, on every dtype that it takes.

use cinn_jit::OpPatternKind::{self, Broadcast, ElementWise, Injective, NonFusible, OutFusible, Reduction};
use cinn_jit::testkit::Check;
use cinn_jit::{Compiler, DType, ErrorKind, Isa, OpRegistry, Operator, Options, Result, RuntimeSymbols};

/// The calls that test an op, where `T` stands for the dtype. Unless it is listed here, it takes matrices of one shape.
fn calls(op: &Operator) -> String {
    let name = op.name();
    let casts = |to: &dyn Fn(&DType) -> String| String::from_iter(DType::ALL.iter().map(to));
    match name {
        "astype" => casts(&|to| format!("astype(x, {to}), ")),
        "view" => "view(x, SIGNED), view(x, UNSIGNED), view(view(x, UNSIGNED), T)".into(),
        "arange" => "arange(n, dtype=T), arange(n, 0, -2, dtype=T)".into(),
        "full" => "full((m, n), 1, T)".into(),
        "zeros" | "ones" => format!("{name}((m, n), T)"),
        "full_like" => "full_like(x, 1)".into(),
        "clip" => "clip(x, y, row)".into(),
        "broadcast_to" => "broadcast_to(row, (m, n))".into(),
        "array" => "array([x, y])".into(),
        "concatenate" | "stack" => format!("{name}((x, y)), {name}((x, y), axis=1)"),
        "expand_dims" => "expand_dims(x, 1)".into(),
        "squeeze" => "squeeze(x[:, None], 1)".into(),
        "getitem" => "x[1:, ::-2], x[None, ..., 1::3]".into(),
        "moveaxis" | "swapaxes" => format!("{name}(x, 0, 1)"),
        "pad" => "pad(x, ((1, 0), (2, 3)))".into(),
        "reshape" => "reshape(x, (n, m))".into(),
        "roll" => "roll(x, 2, 1), roll(x, -1)".into(),
        "split" => "split(x, 2, 1)".into(),
        "take" => "take(row, i), take(x, i, axis=0, mode='clip')".into(),
        "take_along_axis" => "take_along_axis(x, i, 1)".into(),
        "matmul" | "dot" => format!("{name}(x, y.T), {name}(x, row), {name}(row, y.T)"),
        "outer" => "outer(x[:, :1], row)".into(),
        _ if matches!(op.pattern(), Some(Reduction | NonFusible)) => {
            format!("{name}(x, axis=0), {name}(x, axis=1), {name}(x, axis=None)")
        }
        _ => format!("{name}({})", ["x", "y", "z"][..op.num_inputs()].join(", ")),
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

/// Checks the ops of one kind, and that the kind holds.
fn check_all(kind: OpPatternKind) {
    let mut checked = 0;
    for op in OpRegistry::with_builtins().list().iter().filter(|op| op.pattern() == Some(kind)) {
        let mut taken = 0;
        for &dtype in DType::ALL {
            let source = kernel(op, dtype);
            if cinn_jit::compile(&source).is_err_and(|error| error.kind() == ErrorKind::Type) {
                continue;
            }
            // Enough for every edge value, or for every pair of them.
            let edges = if dtype.is_float() { 50 } else { 24 };
            let check = Check::new(&source).most_elements(if kind == Broadcast { edges * edges } else { 2 * edges });
            let check = if matches!(dtype, DType::I32 | DType::F32) { check.behaves_as(kind) } else { check };
            check.run().unwrap_or_else(|failure| panic!("{source}\n{failure}"));
            taken += 1;
        }
        assert!(taken >= 4, "`{}` takes only {taken} dtypes; does it need a line in `calls`?", op.name());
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
fn contractions_and_windows() {
    let calls = [
        "einsum('ij,kj->ki', x, y), einsum('ij,j,ij', x, y[0], y), einsum('ij->j', x)",
        "tensordot(x, y, (1, 1)), tensordot(x, y), inner(x, y), vecdot(x, y)",
        "sliding_window_view(x, 2, 1), conv2d(x[None, None], y[1:3, None, None, 1:4], padding=2)",
        "max_pool2d(x[None, None], 2, 1, 1), avg_pool2d(y[None, None], (1, 3), 2)",
    ];
    for (dtype, calls) in DType::ALL.iter().flat_map(|dtype| calls.map(|calls| (dtype, calls))) {
        let padded = "x, y = pad(x, 2), pad(y, 2)";
        Check::new(&format!("def k(x: {dtype}[m, n], y: {dtype}[m, n]): {padded}; return {calls}"))
            .most_elements(50)
            .assert();
    }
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
