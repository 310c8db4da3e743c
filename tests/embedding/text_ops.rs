//! Ops that are defs, keywords of expansions, and how the built-in ops stand to a user's names.

use cinn_jit::OpPatternKind::{ElementWise, Injective, NonFusible, Reduction};
use cinn_jit::testkit::Check;
use cinn_jit::{CinnValuePack, Compiler, DType, Expr, OpRegistry, Operator, Result, RuntimeSymbols, named};

fn compiler_with(op: Operator) -> Result<Compiler> {
    let compiler = Compiler::new().with_ops(OpRegistry::with_builtins()).with_symbols(RuntimeSymbols::new());
    compiler.ops().register(op).map(|_| compiler.clone())
}

const NORMALISE: &str = "TINY = 1e-30
def length(x, axis): return sqrt(sum(x * x, axis=axis, keepdims=True))
def normalise(x, axis=-1, *, to=1):
    return x * to / (length(x, axis) + TINY)";

#[test]
fn a_def_is_an_op_with_keywords_and_defaults() -> Result<()> {
    let compiler = compiler_with(Operator::new("unit").set_def(NORMALISE)?.set_pattern(Reduction))?;
    let eval = |text| compiler.eval(text, &named![x = &[3f32, 4.0]]).and_then(|result| result.into_vec::<f32>());
    assert_eq!([eval("unit(x)")?, eval("x.unit(0, to=10)")?], [[0.6, 0.8], [6.0, 8.0]]);
    for (text, phrase) in
        [("unit(x, 0, 2)", "takes 2 positional"), ("unit(x, too=2)", "`to`"), ("unit(x, 3)", "`unit`, line 2")]
    {
        let error = eval(text).unwrap_err();
        assert!(error.message().contains(phrase) && error.to_string().contains(text), "{error}");
    }
    let check = || Check::op("unit", &[DType::F32]).compiler(&compiler).most_elements(300);
    check().attribute("axis", 0).attribute("to", 2.5).behaves_exactly_as(Reduction).assert();
    assert!(check().attribute("axis", 2).run().is_err());
    let groups = |body| {
        compiler.compile(&format!("def k(x: f32[n]): return {body}")).map(|kernel| kernel.explain().groups().len())
    };
    assert_eq!(groups("unit(x + 1) * 2")?, groups("unit(x)")?);
    Ok(())
}

#[test]
fn a_def_is_held_to_its_kind_and_to_its_own_names() -> Result<()> {
    let error = |source: &str, kind| -> Result<String> {
        let compiler = compiler_with(Operator::new("f").set_def(source)?.set_pattern(kind))?;
        Ok(compiler.compile("def k(x: f32[n]): return f(x)").unwrap_err().message().into())
    };
    assert!(error("def f(x): return sum(x)", ElementWise)?.contains("declared ElementWise"));
    assert!(error("def f(x): return x * n", ElementWise)?.contains("unknown name `n`"));
    assert!(error("def g(x): return f(x)", ElementWise)?.contains("recursive"));
    assert!(error("def f(x): return x +", ElementWise).unwrap_err().to_string().starts_with("1:21"));
    assert!(error("x = 1", ElementWise).is_err());

    let compiler = compiler_with(Operator::new("twice").set_def("def twice(x): return x + x")?)?;
    let check =
        |kind| Check::op("twice", &[DType::I32]).compiler(&compiler).most_elements(50).behaves_exactly_as(kind).run();
    assert!(check(ElementWise).is_ok() && check(Injective).unwrap_err().to_string().contains("exactly Injective"));
    Ok(())
}

#[test]
fn the_annotations_of_a_def_convert_nothing_and_name_no_size() -> Result<()> {
    let eval = |source: &str| {
        let compiler = compiler_with(Operator::new("f").set_def(source)?)?;
        compiler.eval("f(x)", &named![x = &[2f32, 4.0]])?.into_vec::<f32>()
    };
    assert_eq!(eval("def f(x: f64[n]) -> f64[n]: return x / 2")?, [1.0, 2.0]);
    assert_eq!(eval("N = 2\ndef f(x: f32[N]): return x / N")?, [1.0, 2.0]);
    assert_eq!(eval("def f(x: f32[e]):\n  e = len(x)\n  return x / e")?, [1.0, 2.0]);
    assert_eq!(eval("def f(x: Array[f32]): return x.astype(f32)")?, [2.0, 4.0]);
    for size in ["e", "tau", "n"] {
        let error = eval(&format!("def f(x: f32[{size}]): return x / {size}")).unwrap_err();
        assert!(error.message().contains(&format!("`{size}` is no size")), "{error}");
    }
    Ok(())
}

#[test]
fn an_expansion_may_take_keywords() -> Result<()> {
    let compiler = compiler_with(Operator::new("shift").set_expansion_with(&["by"], |args, keywords| {
        CinnValuePack::make([args.get(0)?.get::<Expr>()? + keywords.get::<Expr>("by").unwrap_or(1.into())])
    }))?;
    let eval = |text| compiler.eval(text, &named![x = 5]).and_then(|result| result.item::<i32>());
    assert_eq!([eval("shift(x)")?, eval("shift(x, by=None)")?, eval("shift(x, by=x)")?], [6, 6, 10]);
    assert!(eval("shift(x, bye=2)").unwrap_err().message().contains("(by)") && eval("shift(x, 2)").is_err());
    Ok(())
}

#[test]
fn an_op_of_the_library_is_extended_as_any_other() -> Result<()> {
    let negated = Operator::new("isin").set_expansion(|args| CinnValuePack::make([-args.get(0)?.get::<Expr>()?]));
    let compiler = compiler_with(negated.set_num_inputs(1))?;
    assert_eq!(compiler.eval("isin(x)", &named![x = 5])?.item::<i32>()?, -5);
    assert_eq!(compiler.ops().get("isin")?.pattern(), Some(NonFusible));
    assert_eq!(compiler.ops().list().len(), OpRegistry::with_builtins().list().len());
    assert!(OpRegistry::new().find("triu").is_none());

    let source = "def k(x: f32[n, n]): return triu(x)";
    assert_eq!(compiler.compile(source)?.explain().groups()[0].kind(), Injective);
    compiler.ops().register(Operator::new("triu").set_pattern(NonFusible))?;
    assert_eq!(compiler.compile(source)?.explain().groups()[0].kind(), NonFusible);
    Ok(())
}

#[test]
fn the_steps_of_built_in_ops_are_out_of_reach() -> Result<()> {
    let compiler = compiler_with(Operator::new("_own").set_def("def f(x): return x + 1")?)?;
    assert_eq!(compiler.eval("_own(x)", &named![x = 5])?.item::<i32>()?, 6);
    for step in ["_size", "_at_least"] {
        assert!(compiler.eval(&format!("{step}(x)"), &named![x = 5]).unwrap_err().message().contains("unknown"));
        assert!(compiler.builder("k").call(step, &[5.into()], &[]).checked().is_err());
        assert!(compiler.ops().register(Operator::new(step)).unwrap_err().message().contains("another name"));
        assert!(!compiler.ops().list_all_names().contains(&step.to_owned()));
    }
    Ok(())
}

#[test]
fn a_users_symbol_hides_a_built_in_op_but_not_from_operators_and_other_ops() -> Result<()> {
    extern "C" fn twice(x: i32) -> i32 {
        2 * x
    }
    let compiler = Compiler::new().with_symbols(RuntimeSymbols::new());
    for name in ["fma", "exp", "add", "sum", "tri", "astype"] {
        compiler.symbols().register_fn(name, twice as extern "C" fn(i32) -> i32)?;
    }
    compiler.symbols().register_var("diagonal", 100)?;
    let eval = |text| compiler.eval(text, &named![x = &[1, 2]])?.into_vec::<i32>();
    assert_eq!(eval("fma(exp(x)) + add(x) + diagonal")?, [106, 112]);
    assert_eq!(eval("trace(tril(outer(x, x)), dtype=i32) + tri(x)")?, [7, 9]);
    Ok(())
}
