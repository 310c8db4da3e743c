//! When a bare expression is compiled again, and when it is not.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use cinn_jit::{
    Backend, CinnValuePack, Compiler, DType, Expr, Input, KernelRegistry, OpPatternKind, OpRegistry, Operator, Options,
    Result, RuntimeSymbols, Stage, Tensor, TensorView, named,
};

/// A compiler with registries of its own, and an op `seen` that counts the compiles that it is part of.
struct Counted {
    compiler: Compiler,
    compiles: Arc<AtomicUsize>,
}

impl Counted {
    fn new() -> Result<Self> {
        let compiler = Compiler::new()
            .with_ops(OpRegistry::with_builtins())
            .with_symbols(RuntimeSymbols::new())
            .with_kernels(KernelRegistry::with_builtins());
        let compiles = Arc::new(AtomicUsize::new(0));
        let counter = compiles.clone();
        let seen = Operator::new("seen").set_pattern(OpPatternKind::ElementWise).set_expansion(move |args| {
            counter.fetch_add(1, Ordering::Relaxed);
            Ok(args.clone())
        });
        compiler.ops().register(seen)?;
        Ok(Counted { compiler, compiles })
    }

    fn misses(&self, text: &str, inputs: &[(&str, Input<'_>)]) -> bool {
        let before = self.compiles.load(Ordering::Relaxed);
        self.compiler.eval(text, inputs).unwrap();
        self.compiles.load(Ordering::Relaxed) > before
    }
}

#[test]
fn the_key_has_dtypes_ranks_and_sizes_of_one_but_no_other_size() -> Result<()> {
    let counted = Counted::new()?;
    for (dtype, shape, misses) in [
        (DType::F32, &[5][..], true),
        (DType::F32, &[5], false),
        (DType::F32, &[0], false),
        (DType::F32, &[77], false),
        (DType::I32, &[5], true),
        (DType::F32, &[1], true),
        (DType::F32, &[], true),
        (DType::F32, &[5, 5], true),
        (DType::F32, &[1, 5], true),
        (DType::F32, &[5, 1], true),
        (DType::F32, &[9, 1], false),
        (DType::F32, &[5], false),
    ] {
        let x = Tensor::zeros(dtype, shape)?;
        assert_eq!(counted.misses("seen(x) + 1", &named![x]), misses, "{dtype}{shape:?}");
    }
    assert!(!counted.misses("seen(x) + 1", &named![x = TensorView::strided(&[0f32; 9], 8, &[3], &[-2])?]));
    Ok(())
}

#[test]
fn the_key_has_the_names_their_order_and_which_numbers_are_weak() -> Result<()> {
    let (compiler, x) = (Compiler::new(), [1f32]);
    assert_eq!(compiler.eval("a - b", &named![a = 5, b = 3])?.item::<i32>()?, 2);
    assert_eq!(compiler.eval("a - b", &named![b = 5, a = 3])?.item::<i32>()?, -2);
    assert_eq!(compiler.eval("x * k", &named![x, k = 2.0])?.item::<f64>()?, 2.0);
    assert_eq!(compiler.eval("x * k", &named![x, k = Input::weak(3.0)])?.item::<f32>()?, 3.0);
    assert_eq!(compiler.eval("x * k", &named![x, k = Input::weak(4.0)])?.item::<f32>()?, 4.0);
    Ok(())
}

#[test]
fn clones_share_the_cache_until_their_options_differ() -> Result<()> {
    let (counted, x) = (Counted::new()?, [1f32, 2.0]);
    assert!(counted.misses("seen(x) + 1", &named![x]));
    let clone = Counted { compiler: counted.compiler.clone(), compiles: counted.compiles.clone() };
    assert!(!clone.misses("seen(x) + 1", &named![x]));
    let interpreter = clone.compiler.with_options(Options::default().backend(Backend::Interp));
    assert!(interpreter.expression("seen(x) + 1", &named![x])?.emit(Stage::Lanes).is_err());
    assert!(counted.compiler.expression("seen(x) + 1", &named![x])?.emit(Stage::Lanes).is_ok());
    Ok(())
}

#[test]
fn a_change_to_any_registry_is_seen() -> Result<()> {
    let counted = Counted::new()?;
    let (compiler, text, inputs) = (&counted.compiler, "seen(x) * gain", named![x = 3]);
    compiler.symbols().register_var("gain", 2)?;
    assert_eq!(compiler.eval(text, &inputs)?.item::<i32>()?, 6);

    compiler.symbols().register_var("gain", 5)?;
    assert!(!counted.misses(text, &inputs));
    assert_eq!(compiler.eval(text, &inputs)?.item::<i32>()?, 15);

    compiler.kernels().add_kernel("idle", |_| Ok(()))?;
    assert!(counted.misses(text, &inputs));

    compiler.symbols().clear();
    assert!(compiler.eval(text, &inputs).is_err());
    compiler.symbols().register_var("gain", 0.5)?;
    assert_eq!(compiler.eval(text, &inputs)?.item::<f64>()?, 1.5);

    let negated = |args: &CinnValuePack| CinnValuePack::make([-args.get(0)?.get::<Expr>()?]);
    compiler.ops().register(Operator::new("seen").set_expansion(negated))?;
    assert_eq!(compiler.eval(text, &inputs)?.item::<f64>()?, -1.5);
    Ok(())
}

/// Compiling it registers a built-in symbol, which must not make its own entry stale.
#[test]
fn an_expression_that_imports_a_symbol_is_compiled_once() -> Result<()> {
    let (counted, x) = (Counted::new()?, Tensor::zeros(DType::F32, &[4, 4])?);
    assert!(counted.misses("sin(seen(x) @ x)", &named![x]));
    assert!(!counted.misses("sin(seen(x) @ x)", &named![x]));
    Ok(())
}

#[test]
fn the_cache_is_bounded_and_drops_the_stalest() -> Result<()> {
    let Counted { compiler, compiles } = Counted::new()?;
    let counted = Counted { compiler: compiler.with_options(Options::default().backend(Backend::Interp)), compiles };
    let misses = |number: usize| counted.misses(&format!("seen(x) + {number}"), &named![x = 1]);
    assert!(misses(0));
    for number in 1..300 {
        assert!(misses(number) && !misses(0));
    }
    assert!((45..300).all(|number| !misses(number)));
    assert!(misses(44));
    Ok(())
}

#[test]
fn threads_share_one_cache() {
    let compiler = &Compiler::new();
    std::thread::scope(|scope| {
        for x in 0..4 {
            scope.spawn(move || {
                for k in (0..5).cycle().take(100) {
                    assert_eq!(compiler.eval(&format!("x * {k}"), &named![x]).unwrap().item::<i32>().unwrap(), x * k);
                }
            });
        }
    });
}
