//! The five systems that come from CINN, each by itself: `cargo run --example cinn_systems`.

use cinn_jit::OpPatternKind::{ElementWise, Reduction};
use cinn_jit::{
    Attributes, CinnValue, CinnValuePack, Compiler, FunctionEntry, KernelFrame, KernelRegistry, OpPatternKind,
    OpRegistry, Operator, PodValue, Registry, Result, RuntimeSymbols, TensorView, TensorViewMut, TypeCode, named,
    register_op,
};

/// `RuntimeSymbols`: functions and variables that generated code imports by name.
fn symbols() -> Result<()> {
    extern "C" fn gcd(a: u64, b: u64) -> u64 {
        if b == 0 { a } else { gcd(b, a % b) }
    }
    let compiler = Compiler::new().with_symbols(RuntimeSymbols::new());
    let symbols = compiler.symbols();
    symbols.register_fn("gcd", gcd as extern "C" fn(u64, u64) -> u64)?;
    symbols.register_var("base", 12u64)?;
    assert_eq!(compiler.eval("gcd(x, base)", &named![x = &[18u64, 35]])?.as_slice::<u64>()?, [6, 1]);

    assert_eq!(symbols.lookup("base").and_then(|symbol| symbol.value()), Some(12u64.into()));
    assert_eq!(symbols.all().len(), 2);
    symbols.clear();
    assert!(symbols.lookup("gcd").is_none());
    Ok(())
}

/// `Registry<Entry>` and `FunctionEntry`: a thread-safe table of anything.
fn registry() -> Result<()> {
    let registry = Registry::<FunctionEntry<fn(i32) -> i32>>::new();
    registry.register_function("double", |entry| entry.describe("Twice x.").set_return_type("i32").set_body(|x| 2 * x));
    registry.add_alias("double", "twice")?;
    assert_eq!(registry.list_all_names(), ["double", "twice"]);

    let entry = registry.find("twice").expect("it has just been added");
    assert_eq!((entry.description(), entry.return_type()), ("Twice x.", "i32"));
    assert_eq!(entry.body().map(|body| body(4)), Some(8));
    Ok(())
}

/// `OpRegistry`, `Operator`, `OpValueType` and `OpPatternKind`: ops with typed attributes.
fn ops() -> Result<()> {
    let ops = OpRegistry::with_builtins();
    register_op!(ops, "cube", describe("x * x * x"), add_alias("third_power"), set_pattern(ElementWise))?;
    // A second registration extends the op.
    register_op!(ops, "cube", set_support_level(4), set_attr("Flops", 2u32), set_formula(|x| x[0].pow(3)))?;

    let cube = ops.get("third_power")?;
    assert_eq!((cube.name(), cube.num_inputs(), cube.num_outputs()), ("cube", 1, 1));
    assert_eq!((cube.pattern(), cube.support_level()), (Some(ElementWise), 4));

    let flops = ops.attrs::<u32>("Flops")?;
    assert_eq!((flops.get("cube")?, flops.find("add"), flops.get_or("add", 1)), (2, None, 1));
    assert_eq!(ops.attrs::<OpPatternKind>(Operator::PATTERN)?.get("sum")?, Reduction);
    Ok(())
}

/// `CinnValue`, `CinnValuePack` and `PodValue`: tagged values, lists of them, and their form in C.
fn values() -> Result<()> {
    let pack = CinnValuePack::make([CinnValue::from(3i32), "same".into()])?;
    pack.push(CinnValuePack::make([0.5f32])?)?;
    assert!(pack.get(1)?.is_string() && pack.back()?.is_pack());
    assert_eq!((pack.get(0)?.get::<i32>()?, pack.get(1)?.as_str()?), (3, "same"));
    assert!(pack.get(0)?.get::<i64>().is_err(), "a read needs the exact tag");
    assert!(!CinnValue::default().defined());

    let pod: PodValue = pack.get(0)?.get()?;
    assert_eq!((pod.type_code(), pod.payload()), (TypeCode::I32, 3));
    Ok(())
}

/// `KernelRegistry` and `KernelFrame`: host kernels, which can also be called without compiling anything.
fn kernels() -> Result<()> {
    let kernels = KernelRegistry::new();
    kernels.add_kernel("offset", |frame| {
        let (x, by) = (frame.arg(0)?.as_slice::<i64>()?, frame.attr::<i64>("by")?);
        frame.result(0)?.as_mut_slice()?.iter_mut().zip(x).for_each(|(y, x)| *y = x + by);
        Ok(())
    })?;
    kernels.add_kernel_attr_names("offset", &["by"])?;
    assert_eq!(kernels.kernel_list(), ["offset"]);
    assert_eq!(kernels.kernel_attr_names("offset"), Some(vec!["by".into()]));

    let (args, attrs, mut y) =
        ([TensorView::new(&[1i64, 2], &[2])?], Attributes::from_iter([("by", 10i64)]), [0i64; 2]);
    let offset = kernels.get_kernel("offset").expect("it has just been added");
    offset.call(&mut KernelFrame::new(&args, &attrs, vec![TensorViewMut::new(&mut y, &[2])?]))?;
    assert_eq!(y, [11, 12]);
    Ok(())
}

fn main() -> Result<()> {
    symbols()?;
    registry()?;
    ops()?;
    values()?;
    kernels()
}
