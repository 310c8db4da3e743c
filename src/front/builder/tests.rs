use std::sync::Arc;

use super::{Arg, Builder, Expr, Registries, Var};
use crate::base::error::ErrorKind;
use crate::base::tensor::DType::{self, *};
use crate::cinn::registry::{OpRegistry, Operator, RuntimeSymbols};
use crate::cinn::value::{CinnValue, CinnValuePack};
use crate::ir::graph::{Form, Graph, OpPatternKind};

fn vector(builder: &Builder, dtype: DType) -> Expr {
    let name = format!("x{}", builder.draft().graph.params.len());
    builder.tensor(&name, dtype, ["n"])
}

fn graph(result: &Expr) -> Graph {
    result.builder().expect("a value, not an error").finish(std::slice::from_ref(result)).unwrap()
}

fn message(result: Expr) -> String {
    result.checked().unwrap_err().message().to_owned()
}

fn with_op(op: Operator) -> Builder {
    let ops = Arc::new(OpRegistry::with_builtins());
    ops.register(op).unwrap();
    Builder::with_registries("k", &Registries { ops, symbols: Arc::new(RuntimeSymbols::new()), ..Registries::global() })
}

fn expansion(name: &'static str, kind: OpPatternKind, body: fn(Expr) -> Expr) -> Builder {
    let expand = move |args: &CinnValuePack| CinnValuePack::make([body(args.get(0)?.get()?)]);
    with_op(Operator::new(name).set_pattern(kind).set_expansion(expand))
}

#[test]
fn tensors_promote_as_in_numpy() {
    let builder = Builder::new("k");
    let table = [
        (Bool, I8, I8),
        (I8, U8, I16),
        (I32, U16, I32),
        (I32, U32, I64),
        (I8, U64, F64),
        (U8, F16, F16),
        (I8, BF16, BF16),
        (I16, F16, F32),
        (I32, F32, F64),
        (F16, BF16, F32),
    ];
    for (a, b, expected) in table {
        let (a, b) = (vector(&builder, a), vector(&builder, b));
        assert_eq!([(&a + &b).dtype().unwrap(), (b + a).dtype().unwrap()], [expected; 2]);
    }
}

#[test]
fn numbers_and_sizes_are_weak_until_a_function_takes_them() {
    let builder = Builder::new("k");
    let [half, byte, flag] = [BF16, U8, Bool].map(|dtype| vector(&builder, dtype));
    let n = builder.size("n");
    let table = [
        (0.5 * &half, BF16),
        (&half * (1 / &n), BF16),
        (&half * builder.math("sqrt", std::slice::from_ref(&n)).unwrap(), BF16),
        (&half * n.apply("sqrt"), F64),
        (&half * builder.constant(0.5f32), F32),
        (&byte + &n, U8),
        (&byte * 0.5, F64),
        (&byte / 256, F64),
        (byte.apply("exp"), F16),
        (byte.lt(-1), Bool),
        (byte.sum(0), U64),
        (&flag + 1, I64),
        (flag.pow(2), I8),
    ];
    for (place, (value, dtype)) in table.into_iter().enumerate() {
        assert_eq!(value.dtype().unwrap(), dtype, "row {place}");
    }
    assert!(message(&byte + 300).contains("300 does not fit u8"));
    assert_eq!((Expr::from(-7).floor_div(2) % 3).as_int(), Some(2));
}

#[test]
fn only_an_unwritten_cast_to_f64_warns() {
    let builder = Builder::new("k");
    let (narrow, wide) = (vector(&builder, F32), vector(&builder, F64));
    assert!(graph(&(narrow.cast(F64) + &wide)).warnings.is_empty());
    assert_eq!(graph(&(narrow + wide)).warnings.len(), 1);
}

#[test]
fn an_error_is_carried_to_the_result() {
    let builder = Builder::new("k");
    let x = vector(&builder, F32);
    let result = (&x + x.apply("nonesuch") * 2).sum(0);
    assert_eq!(builder.finish(&[result]).err().map(|error| error.kind()), Some(ErrorKind::Name));
    assert!(message(&x + vector(&Builder::new("other"), F32)).contains("another"));
    assert!(message(x.call("sum", &[], &[("axes", 0.into())])).contains("no argument `axes`"));
}

#[test]
fn equal_nodes_are_shared_and_views_compose() {
    let builder = Builder::new("k");
    let x = builder.tensor("x", F32, ["rows", "n"]);
    let same = x.apply("transpose").apply("flip").apply("transpose").apply("flip").cast(F32);
    assert_eq!(builder.node_of(&x.apply("exp")).unwrap(), builder.node_of(&same.apply("exp")).unwrap());
}

#[test]
fn a_stencil_needs_no_requirement() {
    let builder = Builder::new("k");
    let x = vector(&builder, F64);
    let sum = x.index(Arg::slice(1, builder.size("n") - 1, Arg::None))
        + x.index(2..)
        + x.index(..-2)
        + x.index(Arg::slice(1, -1, Arg::None));
    assert_eq!(format!("{sum:?}"), "f64[max(n - 2, 0)]");
    assert!(graph(&sum).requirements.is_empty());
}

#[test]
fn sizes_that_must_agree_become_one() {
    let builder = Builder::new("k");
    let (a, b) = (builder.tensor("a", F32, ["n"]), builder.tensor("b", F32, ["m"]));
    let graph = graph(&(b.apply("exp") + &a + &b));
    assert_eq!(graph.requirements.len(), 1);
    assert!(graph.nodes.iter().all(|node| node.shape == graph.nodes[0].shape));
    assert!(graph.check_requirements(&[17, 19]).unwrap_err().message().ends_with("the sizes 19 and 17 differ"));
}

#[test]
fn a_reshape_is_a_view_unless_axes_merge() {
    let builder = Builder::new("k");
    let x = builder.tensor("x", F32, ["rows", "n"]);
    let split = x.reshape((builder.size("rows"), -1, 4));
    assert_eq!(format!("{split:?}"), "f32[rows, n // 4, 4]");
    assert!(matches!(graph(&split).nodes.last().unwrap().form, Form::View(_)));
    assert_eq!(graph(&x.reshape(-1)).nodes.last().unwrap().form, Form::Reshape);
}

#[test]
fn limits_are_errors() {
    let builder = Builder::new("k");
    let deepest = builder.tensor("deepest", I32, [2; 8]);
    assert_eq!(deepest.matmul(&deepest).shape().unwrap().len(), 8);
    assert!(message(deepest.index(Arg::None)).contains("rank 8"));
    let x = vector(&builder, F32);
    assert!(message(builder.size("n") * i64::MAX * 2).contains("overflows"));
    assert!(message((0..100_000).fold(x, |x, _| -x)).contains("100,000"));
}

#[test]
fn a_kind_may_be_more_cautious_but_not_bolder() {
    let kinds = |result: Expr| Vec::from_iter(graph(&result).nodes[1..].iter().map(|node| node.kind));
    let cautious = with_op(Operator::new("exp").set_pattern(OpPatternKind::NonFusible));
    assert_eq!(kinds(-vector(&cautious, F32).apply("exp")), [OpPatternKind::NonFusible, OpPatternKind::ElementWise]);
    let unfused = expansion("cube", OpPatternKind::NonFusible, |x| &x * &x * &x);
    assert_eq!(kinds(vector(&unfused, F32).apply("cube")), [OpPatternKind::NonFusible; 2]);

    let bold = with_op(Operator::new("sum").set_pattern(OpPatternKind::Injective));
    assert!(message(vector(&bold, F32).sum(0)).contains("needs Reduction"));
    let bold = expansion("centre", OpPatternKind::ElementWise, |x| &x - x.mean(0));
    assert!(message(vector(&bold, F32).apply("centre")).contains("needs Reduction"));
}

#[test]
fn an_expansion_that_recurses_or_panics_is_an_error() {
    let endless = expansion("again", OpPatternKind::ElementWise, |x| x.apply("again"));
    assert!(message(vector(&endless, F32).apply("again")).contains("recursive"));
    let broken = expansion("broken", OpPatternKind::NonFusible, |_| panic!("no luck"));
    let x = vector(&broken, F32);
    assert!(message(x.apply("broken")).contains("no luck"));
    assert_eq!(graph(&-x).nodes[1].kind, OpPatternKind::ElementWise);
}

#[test]
fn a_symbol_is_an_op_that_casts_its_arguments() {
    extern "C" fn halve(x: f64) -> f32 {
        x as f32 / 2.0
    }
    let builder = with_op(Operator::new("half_of").set_symbol("halve"));
    builder.registries().symbols.register_fn("halve", halve as extern "C" fn(f64) -> f32).unwrap();
    let x = vector(&builder, U8);
    let graph = graph(&(x.apply("halve") + x.apply("half_of")));
    assert_eq!(Vec::from_iter(graph.nodes.iter().map(|node| node.dtype)), [U8, F64, F32, F32]);
    assert_eq!(graph.nodes[2].form, Form::Call(0));
}

#[test]
fn values_and_sizes_survive_packing() {
    let builder = Builder::new("k");
    let packed = CinnValue::from(vector(&builder, F32));
    assert!(packed.is_tensor() && packed.get::<Var>().is_err());
    assert_eq!(format!("{:?}", packed.get::<Expr>().unwrap()), "f32[n]");
    assert_eq!(CinnValue::from(Var::try_from(builder.size("n")).unwrap()).get::<Var>().unwrap().name(), "n");
    assert!(Var::try_from(builder.size("n") + 1).is_err());
}
