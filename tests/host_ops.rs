//! NonFusible ops in kernels: the built-in ones, and a user's.

use std::sync::Once;

use cinn_jit::{
    Backend, CinnValuePack, Compiler, DType, ErrorKind, KernelRegistry, OpPatternKind, OpRegistry, Operator, Options,
    Result, Tensor,
};

/// The outputs on `x = [[3, 1, 2], [6, 5, 4]]` as `i8`, on which both backends must agree.
fn printed(body: &str) -> Result<String> {
    static REGISTER: Once = Once::new();
    REGISTER.call_once(|| register_ops().unwrap());
    let x = Tensor::new(vec![3i8, 1, 2, 6, 5, 4], &[2, 3])?;
    let [jit, interpreted] = [Backend::Jit, Backend::Interp].map(|backend| {
        let compiler = Compiler::new().with_options(Options::default().backend(backend));
        let outputs = compiler.compile(&format!("def k(x: i8[rows, n]): return {body}"))?.call(&[(&x).into()])?;
        Ok(format!("{outputs:?}").split_whitespace().collect::<Vec<_>>().join(" "))
    });
    assert_eq!(format!("{jit:?}"), format!("{interpreted:?}"));
    jit
}

fn register_ops() -> Result<()> {
    let (ops, kernels) = (OpRegistry::global(), KernelRegistry::global());
    // chop(x, at=k) gives the first k elements of a vector, and the rest.
    kernels.add_kernel_attr_names("chop", &["at"])?;
    kernels.add_kernel("chop", |frame| {
        let (head, tail) = frame.arg(0)?.as_slice::<i8>()?.split_at(frame.attr::<i64>("at")? as usize);
        frame.result(0)?.as_mut_slice()?.copy_from_slice(head);
        frame.result(1)?.as_mut_slice()?.copy_from_slice(tail);
        Ok(())
    })?;
    ops.register(Operator::new("chop").set_host_kernel("chop", |args, attrs| {
        let (dtype, at) = (args[0].dtype()?, attrs.get::<i64>("at")?);
        Ok(vec![(dtype, vec![at.into()]), (dtype, vec![&args[0].shape()?[0] - at])])
    }))?;
    // `report` fails with what it was given.
    kernels.add_kernel("report", |frame| {
        let pair = frame.attr::<CinnValuePack>("pair")?;
        frame.report_error(format!("{:?} {:?} {pair:?}", frame.args(), Vec::from_iter(frame.attrs().iter())));
        Ok(())
    })?;
    for (op, kernel) in [("report", "report"), ("orphan", "unregistered")] {
        ops.register(Operator::new(op).set_host_kernel(kernel, |_, _| Ok(vec![(DType::F32, vec![])])))?;
    }
    ops.register(Operator::new("careless").set_host_kernel("chop", |_, _| panic!("no rule")))?;
    Ok(())
}

#[test]
fn built_ins_take_numpys_arguments() -> Result<()> {
    for (body, expected) in [
        ("sort(x) + x", "[i8[2, 3] [[ 4 3 5] [10 10 10]]]"),
        ("sort(-x.T, axis=0, kind='stable')", "[i8[3, 2] [[-3 -6] [-2 -5] [-1 -4]]]"),
        ("sort(x, axis=None)", "[i8[6] [1 2 3 4 5 6]]"),
        ("x.argsort()", "[i64[2, 3] [[1 2 0] [2 1 0]]]"),
        ("argsort(x[0, 0]), cumsum(x[0, 0])", "[i64[1] [0], i64[1] [3]]"),
        ("cumsum(x)", "[i64[6] [ 3 4 6 12 17 21]]"),
        ("cumsum(x > 2, axis=1)", "[i64[2, 3] [[1 1 1] [1 2 3]]]"),
        ("cumsum(u8(x), 0)[1], cumsum(x[0], dtype=f16)", "[u64[3] [9 6 6], f16[3] [3. 4. 6.]]"),
        ("sort(x[:0], axis=0)", "[i8[0, 3] []]"),
    ] {
        assert_eq!(printed(body)?, expected, "{body}");
    }
    Ok(())
}

#[test]
fn a_users_kernel_has_several_results_of_symbolic_sizes() -> Result<()> {
    assert_eq!(printed("chop(x[:, 0] + 1, at=1)")?, "[i8[1] [4], i8[1] [7]]");
    assert_eq!(printed("chop(x[1], at=1)[1] * 2")?, "[i8[2] [10 8]]");
    assert_eq!(OpRegistry::global().get("chop")?.pattern(), Some(OpPatternKind::NonFusible));
    Ok(())
}

#[test]
fn keywords_become_attributes() {
    let error = printed("report(n, flag=True, dtype=f16, unset=None, pair=(1, 0.5))").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Host);
    let given = r#"[i64[] 3] [("flag", bool(True)), ("dtype", "f16"), ("pair", pack of 2)] [i64(1), f64(0.5)]"#;
    assert!(error.message().ends_with(given), "{error}");
}

#[test]
fn misuse_is_an_error() {
    for (body, cause) in [
        ("sort(x, axis=2)", "axis 2"),
        ("sort(x, kind='bogo')", "'stable'"),
        ("chop(x[0], x[0], at=1)", "1 input"),
        ("chop(x[0])", "`at` is missing"),
        ("chop(x[0], at=n)", "by position"),
        ("chop(x[0], at=1, by=2)", "no attribute `by`"),
        ("chop(x[0], at=4)", "negative"),
        ("chop(f32(x[0]), at=1)", "f32"),
        ("orphan(x)", "`unregistered`"),
        ("careless(x)", "no rule"),
    ] {
        let error = printed(body).unwrap_err();
        assert!(error.message().contains(cause), "{body}: {error}");
    }
}
