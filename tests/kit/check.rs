//! The kit passes what is right, and fails what is wrong.

use std::sync::atomic::{AtomicU32, Ordering};

use cinn_jit::OpPatternKind::{self, Broadcast, ElementWise, Injective, NonFusible, Reduction};
use cinn_jit::testkit::Check;
use cinn_jit::{Compiler, DType, Expr, Isa, OpRegistry, Operator, Result, RuntimeSymbols};

#[track_caller]
fn fails(check: Check<'_>, words: &[&str]) {
    let failure = check.run().unwrap_err().to_string();
    assert!(words.iter().all(|word| failure.contains(word)), "{failure}");
}

fn with_function(function: extern "C" fn(f32) -> f32) -> Result<Compiler> {
    let symbols = RuntimeSymbols::new();
    symbols.register_fn("mine", function)?;
    Ok(Compiler::new().with_symbols(symbols))
}

fn with_op(kind: OpPatternKind, body: fn(Expr) -> Expr) -> Result<Compiler> {
    let ops = OpRegistry::with_builtins();
    ops.register(Operator::new("mine").set_pattern(kind).set_formula(move |args| body(args[0].clone())))?;
    Ok(Compiler::new().with_ops(ops))
}

#[test]
fn a_wrong_value_is_shown_on_the_smallest_input() -> Result<()> {
    /// Right but for one value, where it is never the same twice in a row.
    extern "C" fn unsteady(x: f32) -> f32 {
        static CALLS: AtomicU32 = AtomicU32::new(0);
        if x == 2.5 { f32::from_bits(x.to_bits() + CALLS.fetch_add(1, Ordering::Relaxed) % 1009) } else { x }
    }
    let check = Check::new("def k(x: f32[rows, n]): return mine(x)").compiler(&with_function(unsteady)?);
    fails(check, &["output 0 at [0, 0] is 2.5", "ULP apart", "x: f32[1, 1] = [2.5]"]);
    Ok(())
}

#[test]
fn a_declared_range_is_kept_to() -> Result<()> {
    extern "C" fn unsteady_below_one(x: f32) -> f32 {
        static CALLS: AtomicU32 = AtomicU32::new(0);
        if x >= 1.0 { x } else { CALLS.fetch_add(1, Ordering::Relaxed) as f32 }
    }
    let (compiler, kernel) = (with_function(unsteady_below_one)?, "def k(x: f32[n]): return mine(x)");
    Check::new(&format!("# values: x=1:9\n{kernel}")).compiler(&compiler).assert();
    fails(Check::new(kernel).compiler(&compiler), &["smallest failing input"]);
    Ok(())
}

#[test]
fn wrong_groups_are_shown() {
    let source = "def k(x: f32[n]): return sort(x + 1)";
    Check::new(source).groups([Broadcast, NonFusible]).most_elements(100).assert();
    fails(Check::new(source).groups([NonFusible]), &["[NonFusible]", "group 0 (Broadcast): add", "cut 0 -> 1"]);
}

#[test]
fn each_kind_is_observed() {
    let observe = |body: &str| {
        let source = format!("def k(x: f32[m, n], y: f32[n], s: f32): return {body}");
        Check::new(&source).behaves_as(NonFusible).most_elements(100).assert().observed_kind().unwrap()
    };
    let bodies = ["exp(x) * s", "x + y", "x.T", "x[::-1]", "x[1:] - x[:-1]", "max(x, axis=0)", "cumsum(y)"];
    assert_eq!(bodies.map(observe), [ElementWise, Broadcast, Injective, Injective, Reduction, Reduction, Reduction]);
}

#[test]
fn an_op_that_is_bolder_than_it_behaves_fails() -> Result<()> {
    let difference = |x: Expr| x.index(1..) - x.index(..-1);
    let check = |kind| with_op(kind, difference).map(|compiler| Check::op("mine", &[DType::F32]).compiler(&compiler));
    fails(check(Injective)?, &["should be Injective, but behaves as Reduction", "depends on both x0["]);
    check(Reduction)?.assert();
    fails(Check::new("def k(x: f32[n]): return flip(x)").behaves_as(Broadcast), &["behaves as Injective"]);
    Ok(())
}

#[test]
fn the_freedoms_of_the_language_raise_no_alarm() {
    for body in [
        "1 / maximum(x, y), 1 / max(x, axis=1), 1 / relu(x)",
        "signbit(x + y), (x * y).view(u32), copysign(1, x - y)",
        "log(sigmoid(x)), silu(x) * 1e30",
        "exp(x) - exp(y), floor(exp(x)) > y, sin(exp(x)), exp(x) % y, exp(x).view(i32) & 7",
        "argmax(x @ y.T, axis=1), sum(x, axis=0) > 0, sum(tanh(x) > y)",
        "sum(x * y, axis=1), prod(x, axis=0), var(x), softmax(x)",
        "argsort(exp(x)), cumsum(x - mean(x))",
    ] {
        Check::new(&format!("def k(x: f32[m, n], y: f32[m, n]): return {body}")).most_elements(2500).assert();
    }
}

#[test]
fn sizes_and_indices_are_found_that_fit() {
    for source in [
        "def k(x: f32[n]): return reshape(x, (-1, 12)) + 1",
        "def k(x: f32[n], y: f32[m]): return x[1:] + y",
        "def k(x: f32[n]): return sum(x[:, None] * x)",
        "def k(x: f32[n, d], i: i64[m]): return x[i] + 1",
        "def k(a: f64, b: i8): return a * b",
        "# sizes: n=1001\ndef k(x: u8[n]): return reshape(x, (7, 11, 13)).T",
    ] {
        assert!(Check::new(source).most_elements(2000).assert().cases() >= 3, "{source}");
    }
    fails(Check::new("def k(x: u8[n]): return reshape(x, (7, 11, 13))"), &["# sizes:"]);
    fails(Check::new("# values: i=5:9\ndef k(x: u8[2], i: i32[n]): return x[i + 9]"), &["none of the inputs", "range"]);
}

#[test]
fn a_built_kernel_is_checked_and_the_report_names_what_was_skipped() {
    let report = Check::built(|builder| vec![builder.tensor("x", DType::I16, ["n"]) * 3]).groups([Broadcast]).assert();
    for isa in Isa::ALL {
        assert_eq!(report.skipped().contains(isa), !isa.is_available());
        assert!(report.to_string().contains(&isa.to_string()));
    }
}

/// Whether each of the results is allowed for the only element of `body`.
fn allows<const N: usize>(body: &str, x: &[f32], results: [f32; N]) -> Result<[bool; N]> {
    let allowed = cinn_jit::compile(&format!("def k(x: f32[n]): return {body}"))?.allowed(&[x.into()])?[0][0];
    Ok(results.map(|result| allowed.contains(result.into())))
}

#[test]
fn bounds_are_as_tight_as_the_language() -> Result<()> {
    let above = |value: f32, ulps: [u32; 2]| ulps.map(|ulps| f32::from_bits(value.to_bits() + ulps));
    assert_eq!(allows("x * 3 + 1", &[0.5], above(2.5, [0, 1]))?, [true, false]);
    assert_eq!(allows("x * 0", &[-1.0], [-0.0, 0.0, f32::NAN])?, [true, false, false]);
    assert_eq!(allows("exp2(x)", &[3.0], above(8.0, [2, 3]))?, [true, false]);
    assert_eq!(allows("cbrt(x)", &[27.0], above(3.0, [4, 5]))?, [true, false]);
    assert_eq!(allows("sigmoid(x)", &[-85.0], [0.0, 1e-36])?, [true, false]);
    assert_eq!(allows("maximum(x, 0)", &[-0.0], [-0.0, 0.0, 1e-45])?, [true, true, false]);
    assert_eq!(allows("sum(x)", &[1e8, 1.0, -1e8], [0.0, 1.0, 1e3])?, [true, true, false]);
    assert_eq!(allows("sum(x)", &[1.0, f32::INFINITY], [f32::INFINITY, f32::NAN])?, [true, false]);
    assert_eq!(allows("f32(argmax(exp(x)))", &[0.0, 1.0, 0.5], [0.0, 1.0, 2.0])?, [false, true, false]);
    assert_eq!(allows("softmax(x)", &[1.0; 4], above(0.25, [4, 100]))?, [true, false]);
    Ok(())
}

fn with_binary_op(kind: OpPatternKind, body: fn(&[Expr]) -> Result<Expr>) -> Result<Check<'static>> {
    let ops = OpRegistry::with_builtins();
    ops.register(Operator::new("mine").set_num_inputs(2).set_pattern(kind).set_formula(body))?;
    Ok(Check::op("mine", &[DType::F32; 2]).compiler(&Compiler::new().with_ops(ops)).most_elements(100))
}

#[test]
fn an_op_is_tried_on_operands_that_broadcast() -> Result<()> {
    let add = || Check::op("add", &[DType::F32; 2]).most_elements(100);
    assert_eq!(add().behaves_exactly_as(Broadcast).assert().observed_kind(), Some(Broadcast));
    fails(add().behaves_as(ElementWise), &["should be ElementWise, but behaves as Broadcast"]);
    fails(
        Check::op("exp", &[DType::F32]).most_elements(100).behaves_exactly_as(Broadcast),
        &["behaves as ElementWise"],
    );
    with_binary_op(ElementWise, |x| Ok(&x[0] * &x[1]))?.behaves_exactly_as(ElementWise).assert();

    let flips_a_row = |x: &[Expr]| Ok(&x[0] + if x[1].shape()?.len() == 1 { x[1].apply("flip") } else { x[1].clone() });
    fails(with_binary_op(Injective, flips_a_row)?.behaves_as(Broadcast), &["behaves as Injective", "x1["]);

    let needs_one_shape = |x: &[Expr]| match format!("{:?}", x[0]) == format!("{:?}", x[1]) {
        true => Ok(&x[0] + &x[1]),
        false => Err(cinn_jit::Error::new(cinn_jit::ErrorKind::Type, "the shapes differ")),
    };
    with_binary_op(Broadcast, needs_one_shape)?.assert();
    fails(with_binary_op(Broadcast, needs_one_shape)?.behaves_exactly_as(Broadcast), &["behaves as ElementWise"]);
    Ok(())
}

#[test]
fn a_group_that_broadcasts_nothing_is_elementwise() -> Result<()> {
    let square = with_op(ElementWise, |x| &x * &x)?;
    Check::op("mine", &[DType::F32]).compiler(&square).groups([ElementWise]).most_elements(100).assert();
    let check =
        |body: &str| Check::new(&format!("def k(x: f32[m, n], row: f32[n], s: f32): return {body}")).most_elements(100);
    check("x * x + s\n#@ groups: ElementWise").groups([ElementWise]).assert();
    check("x * x + s\n#@ groups: Broadcast").groups([Broadcast]).assert();
    fails(check("exp(x)").groups([Broadcast]), &["expected the groups"]);
    for body in ["x * row", "broadcast_to(row, (m, n))", "x[::-1] * x", "sum(x * x)"] {
        fails(check(body).groups([ElementWise]), &["expected the groups"]);
        fails(check(&format!("{body}\n#@ groups: ElementWise")), &["--bless"]);
    }
    Ok(())
}

#[test]
fn a_formula_refuses_what_is_no_value() -> Result<()> {
    let error = with_op(ElementWise, |x| x)?.compile("def k(x: f32[n]): return mine('x')").unwrap_err();
    assert!(error.message().contains("only tensors and numbers, but got a string"), "{error}");
    Ok(())
}

#[test]
fn a_builders_size_may_be_a_formula() -> Result<()> {
    let masked = |size: &'static str| {
        move |builder: &cinn_jit::Builder| {
            let (bits, x) = (builder.tensor("bits", DType::U8, [size]), builder.tensor("x", DType::F32, ["n"]));
            vec![x * bits.apply("unpackbits").index(..builder.size("n"))]
        }
    };
    let build = |size| {
        let (compiler, builder) = (Compiler::new(), Compiler::new().builder("masked"));
        compiler.build(&builder, &masked(size)(&builder))
    };
    for size in ["(n + 7) // 8", "(n+7)//8"] {
        let kernel = build(size)?;
        let results = kernel.call(&cinn_jit::inputs![&[0xffu8, 0x80], &[2f32; 10]])?;
        assert_eq!(results[0].as_slice::<f32>()?[7..], [2.0, 2.0, 0.0]);
        let error = kernel.call(&cinn_jit::inputs![&[0u8; 3], &[2f32; 10]]).unwrap_err();
        assert!(error.message().contains(&format!("`bits` must have the size {size}")), "{error}");
        assert!(Check::built(masked(size)).most_elements(300).assert().cases() > 10);
    }
    for (size, words) in [("(m + 7) // 8", "`m`"), ("n / 8", "must be an integer"), ("n +", "expected")] {
        let error = build(size).unwrap_err().to_string();
        assert!(error.contains(&format!("the size `{size}` of `bits`")) && error.contains(words), "{error}");
    }
    Ok(())
}
