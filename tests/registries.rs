//! `Registry<Entry>`, and the symbol, op and kernel registries.

use std::ffi::c_void;
use std::sync::Arc;
use std::thread;

use cinn_jit::{
    Attributes, DType, Error, ErrorKind, FunctionEntry, KernelFrame, KernelRegistry, OpPatternKind, OpRegistry,
    Operator, Registry, Result, RuntimeSymbols, TensorView, register_op,
};

fn on_threads(count: usize, work: impl Fn(usize) + Sync) {
    let work = &work;
    thread::scope(|scope| (0..count).for_each(|thread| drop(scope.spawn(move || work(thread)))));
}

#[test]
fn a_registry_lists_entries_in_order_and_names_sorted() -> Result<()> {
    let registry = Registry::new();
    let first = registry.register("b", 1)?;
    assert!(Arc::ptr_eq(&first, &registry.register_or_get("b", || 2)));
    assert_eq!(*registry.register_or_get("a", || 3), 3);
    assert_eq!(registry.register("a", 4).unwrap_err().kind(), ErrorKind::Name);
    assert_eq!(registry.list(), [Arc::new(1), Arc::new(3)]);
    assert_eq!(registry.list_all_names(), ["a", "b"]);
    assert_eq!(registry.find("c"), None);
    Ok(())
}

#[test]
fn an_alias_follows_its_entry() -> Result<()> {
    let registry = Registry::new();
    registry.register("a", 1)?;
    registry.register("b", 2)?;
    registry.add_alias("a", "first")?;
    registry.add_alias("a", "first")?;
    assert!(registry.add_alias("b", "first").is_err() && registry.add_alias("missing", "other").is_err());
    registry.update("a", |_| 10);
    assert_eq!((registry.find("first"), registry.len()), (Some(Arc::new(10)), 2));
    assert_eq!(registry.list_all_names(), ["a", "b", "first"]);
    Ok(())
}

#[test]
fn each_entry_type_has_one_global() -> Result<()> {
    struct Mine;
    struct Yours;
    Registry::global().register("entry", Mine)?;
    assert!(Registry::<Mine>::global().find("entry").is_some());
    assert!(Registry::<Yours>::global().is_empty() && Registry::<Mine>::new().is_empty());
    Ok(())
}

#[test]
fn a_function_entry_is_visible_only_after_its_setters() {
    let registry = Registry::<FunctionEntry<fn(i32) -> i32>>::new();
    let first = registry.register_function("f", |entry| {
        assert!(registry.find("f").is_none());
        assert_eq!((entry.name(), entry.description(), entry.return_type()), ("f", "", ""));
        entry.set_body(|x| x + 1).describe("old")
    });
    let second = registry.register_function("f", |entry| entry.describe("new").set_return_type("i32"));
    assert_eq!((second.description(), second.return_type(), second.body().unwrap()(1)), ("new", "i32", 2));
    assert_eq!((first.description(), registry.len()), ("old", 1));
}

#[test]
fn racing_updates_lose_nothing() {
    let registry = Registry::<usize>::new();
    on_threads(4, |thread| {
        for step in 0..200 {
            registry.update("count", |count| {
                thread::yield_now();
                count.unwrap_or(&0) + 1
            });
            registry.register_or_get(&format!("entry{step}"), || thread);
        }
    });
    assert_eq!((*registry.find("count").unwrap(), registry.len()), (800, 201));
}

extern "C" fn halve(x: f32) -> f32 {
    x / 2.0
}

extern "C" fn negate(x: f32) -> f32 {
    -x
}

const HALVE: extern "C" fn(f32) -> f32 = halve;
const NEGATE: extern "C" fn(f32) -> f32 = negate;

#[test]
fn a_symbol_keeps_its_address() -> Result<()> {
    let (symbols, function) = (RuntimeSymbols::new(), HALVE);
    symbols.register_fn("f", function)?;
    symbols.register_fn("f", function)?;
    assert_eq!(symbols.register_fn("f", NEGATE).unwrap_err().kind(), ErrorKind::Name);
    let symbol = symbols.lookup("f").unwrap();
    assert_eq!(symbol.address(), function as *const c_void);
    assert_eq!(symbol.signature(), Some((&[DType::F32][..], DType::F32)));
    assert!(symbols.lookup("g").is_none());
    Ok(())
}

#[test]
fn functions_and_variables_share_one_namespace() -> Result<()> {
    let symbols = RuntimeSymbols::new();
    symbols.register_var("v", 1i32)?;
    symbols.register_fn("f", HALVE)?;
    assert!(symbols.register_var("f", 1i32).is_err() && symbols.register_fn("v", HALVE).is_err());
    assert_eq!(symbols.all().iter().map(|symbol| symbol.name()).collect::<Vec<_>>(), ["f", "v"]);
    Ok(())
}

#[test]
fn a_variable_is_overwritten_in_place_by_its_own_dtype_only() -> Result<()> {
    let symbols = RuntimeSymbols::new();
    symbols.register_var("gain", 1f32)?;
    let address = symbols.lookup("gain").unwrap().address();
    symbols.register_var("gain", 2f32)?;
    assert!(symbols.register_var("gain", 3f64).is_err() && symbols.register_var("gain", 3i32).is_err());
    let symbol = symbols.lookup("gain").unwrap();
    assert_eq!((symbol.address(), symbol.value()), (address, Some(2f32.into())));
    Ok(())
}

#[test]
fn a_held_variable_survives_a_clear() -> Result<()> {
    let symbols = RuntimeSymbols::new();
    symbols.register_var("gain", 2f32)?;
    let held = symbols.lookup("gain").unwrap();
    symbols.clear();
    assert!(symbols.all().is_empty());
    symbols.register_var("gain", 7u8)?;
    // SAFETY: `held` keeps the storage alive, and nothing writes to it.
    assert_eq!(unsafe { *held.address().cast::<f32>() }, 2.0);
    Ok(())
}

#[test]
fn raw_addresses_are_checked() -> Result<()> {
    let (symbols, address) = (RuntimeSymbols::new(), HALVE as *const c_void);
    // SAFETY: the accepted registrations describe `halve` truly, and nothing calls the others.
    unsafe {
        symbols.register_address("opaque", address)?;
        symbols.register_raw_fn("typed", address, &[DType::F32], DType::F32)?;
        assert!(symbols.register_address("null", std::ptr::null()).is_err());
        assert!(symbols.register_raw_fn("narrow", address, &[DType::U8], DType::F32).is_err());
        assert!(symbols.register_raw_fn("long", address, &[DType::F32; 4], DType::F32).is_err());
        assert!(symbols.register_raw_fn("typed", address, &[DType::F64], DType::F32).is_err());
    }
    assert_eq!(symbols.lookup("opaque").unwrap().signature(), None);
    assert_eq!(symbols.all().len(), 2);
    Ok(())
}

#[test]
fn the_global_symbols_are_one_table() -> Result<()> {
    RuntimeSymbols::global().register_var("registries_test", 5i64)?;
    assert_eq!(RuntimeSymbols::global().lookup("registries_test").unwrap().value(), Some(5i64.into()));
    assert!(RuntimeSymbols::new().lookup("registries_test").is_none());
    Ok(())
}

#[test]
fn a_second_registration_extends_an_op() -> Result<()> {
    let ops = OpRegistry::new();
    let plain = register_op!(ops, "plain")?;
    assert_eq!((plain.description(), plain.num_inputs(), plain.num_outputs(), plain.support_level()), ("", 1, 1, 10));
    register_op!(ops, "mix", describe("Blends."), set_num_inputs(3), set_attr("Flops", 1u32), add_alias("lerp"))?;
    register_op!(ops, "lerp", set_num_outputs(2), set_support_level(4), set_attr("Flops", 3u32))?;
    let mix = ops.get("lerp")?;
    assert_eq!((mix.name(), mix.index(), mix.description()), ("mix", 1, "Blends."));
    assert_eq!((mix.num_inputs(), mix.num_outputs(), mix.support_level()), (3, 2, 4));
    assert_eq!((mix.attr("Flops"), mix.aliases().collect::<Vec<_>>()), (Some(&3u32), vec!["lerp"]));
    assert_eq!((ops.list().len(), ops.list_all_names().join(" ")), (2, "lerp mix plain".into()));
    assert_eq!(ops.get("missing").unwrap_err().kind(), ErrorKind::Name);
    Ok(())
}

#[test]
fn the_macro_defaults_to_the_global_ops_which_have_the_built_ins() -> Result<()> {
    register_op!("exp", set_attr("RegistriesTest", 1u8))?;
    let exp = OpRegistry::global().get("exp")?;
    assert_eq!((exp.attr("RegistriesTest"), exp.pattern()), (Some(&1u8), Some(OpPatternKind::ElementWise)));
    assert_eq!(OpRegistry::with_builtins().attrs::<u8>("RegistriesTest")?.find("exp"), None);
    Ok(())
}

#[test]
fn a_gap_in_an_attribute_table_holds_nothing() -> Result<()> {
    let ops = OpRegistry::new();
    let kinds = ops.attrs::<OpPatternKind>("OpPattern")?;
    assert_eq!(kinds.size(), 0);
    register_op!(ops, "before")?;
    register_op!(ops, "set", set_pattern(OpPatternKind::Reduction))?;
    register_op!(ops, "after")?;
    assert_eq!((kinds.get("set")?, kinds.size()), (OpPatternKind::Reduction, 2));
    for op in ["before", "after", "missing"] {
        assert!(kinds.find(op).is_none() && kinds.get(op).is_err());
        assert_eq!(kinds.get_or(op, OpPatternKind::NonFusible), OpPatternKind::NonFusible);
    }
    Ok(())
}

#[test]
fn pattern_kinds_have_cinns_numbers() {
    use OpPatternKind::*;
    let kinds = [ElementWise, Broadcast, Injective, Reduction, OutFusible, NonFusible];
    assert_eq!(kinds.map(|kind| kind as i32), [0, 1, 2, 3, 4, 8]);
}

#[test]
fn the_first_use_fixes_an_attributes_type() -> Result<()> {
    let ops = OpRegistry::new();
    ops.attrs::<u32>("Read")?;
    register_op!(ops, "a", set_attr("Written", i32::abs as fn(i32) -> i32))?;
    assert_eq!(ops.attrs::<fn(i32) -> i32>("Written")?.get("a")?(-2), 2);
    assert_eq!(ops.attrs::<u32>("Written").unwrap_err().kind(), ErrorKind::Type);
    assert!(register_op!(ops, "b", set_attr("Read", 1i64)).is_err());
    assert!(register_op!(ops, "b", set_attr("OpPattern", 0)).is_err());
    Ok(())
}

#[test]
fn a_failed_registration_changes_nothing() -> Result<()> {
    let ops = OpRegistry::new();
    register_op!(ops, "a")?;
    assert!(register_op!(ops, "b", set_attr("New", 1u8), add_alias("fine"), add_alias("a")).is_err());
    assert_eq!(ops.list_all_names(), ["a"]);
    assert_eq!(ops.attrs::<String>("New")?.size(), 0);
    Ok(())
}

#[test]
fn threads_extend_one_op() -> Result<()> {
    let ops = OpRegistry::new();
    on_threads(4, |thread| {
        for step in 0..50 {
            ops.register(Operator::new("shared").set_attr(format!("{thread}/{step}"), step)).unwrap();
            ops.register(Operator::new(format!("{thread}/{step}"))).unwrap();
        }
    });
    let shared = ops.get("shared")?;
    assert!((0..4).all(|thread| (0..50).all(|step| shared.attr(&format!("{thread}/{step}")) == Some(&step))));
    assert!(ops.list().iter().map(|op| op.index()).eq(0..201));
    Ok(())
}

#[test]
fn kernels_and_their_attribute_names_are_separate_tables() -> Result<()> {
    let kernels = KernelRegistry::new();
    kernels.add_kernel_attr_names("b", &["axis"])?;
    assert!(kernels.is_empty() && kernels.get_kernel("b").is_none());
    kernels.add_kernel("b", |_| Ok(()))?;
    kernels.add_kernel("a", |_| Ok(()))?;
    assert!(kernels.add_kernel("a", |_| Ok(())).is_err() && kernels.add_kernel_attr_names("b", &[]).is_err());
    assert_eq!((kernels.len(), kernels.kernel_list().join(" ")), (2, "a b".into()));
    assert_eq!((kernels.kernel_attr_names("b"), kernels.kernel_attr_names("a")), (Some(vec!["axis".into()]), None));
    Ok(())
}

/// Calls `kernel` on `[1, 2]`, with the attribute `by=10`.
fn call(kernel: fn(&mut KernelFrame<'_>) -> Result<()>) -> Result<[i32; 2]> {
    let kernels = KernelRegistry::new();
    kernels.add_kernel("k", kernel)?;
    let (args, attrs) = ([TensorView::new(&[1, 2], &[2])?], Attributes::from_iter([("by", 10i32)]));
    let mut result = [0; 2];
    let mut frame = KernelFrame::new(&args, &attrs, vec![result.as_mut_slice().into()]);
    let outcome = kernels.get_kernel("k").unwrap().call(&mut frame);
    assert_eq!(frame.error().is_some(), outcome.is_err());
    outcome.map(|()| result)
}

#[test]
fn a_kernel_writes_results_while_it_reads_arguments() -> Result<()> {
    let scaled = call(|frame| {
        let (x, by) = (frame.arg(0)?.as_slice::<i32>()?, frame.attr::<i32>("by")?);
        frame.result(0)?.as_mut_slice()?.iter_mut().zip(x).for_each(|(y, x)| *y = x * by);
        Ok(())
    });
    assert_eq!(scaled?, [10, 20]);
    Ok(())
}

#[test]
fn a_frame_packs_its_arguments_and_then_its_results() -> Result<()> {
    let copied = call(|frame| {
        frame.with_packed(|packed| {
            // SAFETY: the buffers are valid during this closure, and the second is a result.
            let (x, mut y) = unsafe { ((*packed[0].to_buffer()?).view()?, (*packed[1].to_buffer()?).view_mut()?) };
            y.as_mut_slice::<i32>()?.copy_from_slice(x.as_slice()?);
            Ok(())
        })?
    });
    assert_eq!(copied?, [1, 2]);
    Ok(())
}

#[test]
fn every_failure_of_a_kernel_is_a_host_error() {
    let reports = |frame: &mut KernelFrame<'_>| {
        frame.report_error("reported");
        Ok(())
    };
    for (outcome, cause) in [
        (call(reports), "reported"),
        (call(|_| Err(Error::new(ErrorKind::Type, "returned"))), "returned"),
        (call(|_| panic!("on purpose")), "on purpose"),
        (call(|frame| frame.arg(1).map(drop)), "no argument 1"),
        (call(|frame| frame.result(1).map(drop)), "no result 1"),
        (call(|frame| frame.attr::<i32>("axis").map(drop)), "`axis` is missing"),
        (call(|frame| frame.attr::<f32>("by").map(drop)), "`by`"),
    ] {
        let error = outcome.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Host);
        assert!(error.message().contains("`k`") && error.message().contains(cause), "{error}");
    }
}

#[test]
fn a_symbol_hides_a_built_in_name_but_not_numpys() {
    extern "C" fn twice(x: f64) -> f64 {
        2.0 * x
    }
    let compiler = cinn_jit::Compiler::new().with_symbols(cinn_jit::RuntimeSymbols::new());
    for name in ["exp", "pi", "len", "f32", "range", "errstate"] {
        compiler.symbols().register_fn(name, twice as extern "C" fn(f64) -> f64).unwrap();
        assert_eq!(compiler.eval(&format!("{name}(3.0)"), &[]).unwrap().item::<f64>().unwrap(), 6.0, "{name}");
    }
    for name in ["tau", "e", "max", "u8", "inf"] {
        compiler.symbols().register_var(name, 5.0).unwrap();
        assert_eq!(compiler.eval(name, &[]).unwrap().item::<f64>().unwrap(), 5.0, "{name}");
    }
    compiler.symbols().register_var("gain", 5.0).unwrap();
    assert!(compiler.eval("gain(3.0)", &[]).unwrap_err().message().contains("only a function can be called"));
    let own = compiler.eval("np.exp(0.0) + f64(0).exp() + np.max([1, 2]) + np.log(np.e) + sigmoid(0.0)", &[]);
    assert_eq!(own.unwrap().item::<f64>().unwrap(), 5.5);
}
