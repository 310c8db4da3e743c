//! `explain` says nothing that the fusion table or a call would contradict, and its picture is well-formed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use cinn_jit::OpPatternKind::{self, Broadcast, ElementWise, Injective, NonFusible, OutFusible, Reduction};
use cinn_jit::{
    Compiler, DType, Input, Isa, Kernel, OpRegistry, Operator, Options, Stage, Tensor, TensorView, compile, inputs,
};

/// The kernel of the README's picture.
const PICTURED: &str = "\
def classify(x: f32[rows, n], w: f32[n, k], bias: f32[k]):
    centred = x - x.mean(axis=0)
    scores = relu(centred @ w + bias)
    return softmax(scores), sort(scores)
";

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let all = paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|extension| extension == "cinn")).collect()
}

/// The table of docs/architecture.md.
fn may_fuse(producer: OpPatternKind, consumer: OpPatternKind) -> bool {
    producer != NonFusible && consumer != NonFusible
}

/// Gives each reason, without the value that it is about.
fn check_reasons(kernel: &Kernel, is_fused: bool) -> Vec<String> {
    let explanation = kernel.explain();
    let check = |cut: &cinn_jit::Cut| {
        let [from, to] = [cut.from(), cut.to()].map(|group| &explanation.groups()[group]);
        let (subject, reason) = cut.reason().rsplit_once('`').unwrap();
        let (reason, kinds) = (reason.trim_start_matches([',', ' ']), [from.kind(), to.kind()]);
        let says = |words: &str| reason.contains(words);
        let is_between_runs = says("loop that reads") || says("in a loop") || says("fusion stops");
        let op = subject.rsplit('`').next().unwrap();
        for (is_claimed, holds) in [
            (true, cut.from() < cut.to()),
            (!is_between_runs, from.ops().iter().any(|own| own.split('.').next() == op.split('.').next())),
            (says("kind"), !may_fuse(kinds[0], kinds[1])),
            (!may_fuse(kinds[0], kinds[1]), says("kind") || is_between_runs),
            (says("is NonFusible"), kinds[0] == NonFusible),
            (says("by a NonFusible"), kinds[1] == NonFusible),
            (says("is a product"), kinds[0] == OutFusible),
            (says("of a product") || says("into a product") || says("tiles of another"), kinds[1] == OutFusible),
            (says("a reduction"), kinds[0] >= Reduction),
            (says("earlier group"), cut.to() > cut.from() + 1 || from.ops().len() > 1 || op.contains('.')),
            (says("turned off"), !is_fused),
        ] {
            assert!(!is_claimed || holds, "{}\nin\n{explanation}", cut.reason());
        }
        reason.to_owned()
    };
    explanation.cuts().iter().map(check).collect()
}

/// Its texts, once it is found to be plain SVG in which no box covers another.
fn check_picture(svg: &str) -> Vec<String> {
    let document = roxmltree::Document::parse(svg).unwrap_or_else(|error| panic!("{error} in\n{svg}"));
    let number = |node: roxmltree::Node<'_, '_>, name| node.attribute(name).and_then(|own| own.parse::<f64>().ok());
    let size = ["width", "height"].map(|name| number(document.root_element(), name).unwrap());
    let (mut boxes, mut texts) = (Vec::<[f64; 3]>::new(), Vec::new());
    for node in document.descendants().filter(roxmltree::Node::is_element) {
        assert!(["svg", "title", "rect", "path", "text", "tspan"].contains(&node.tag_name().name()));
        assert!(node.attributes().all(|own| !own.value().contains("NaN") && !own.value().contains("inf")));
        if let [Some(x), Some(y), Some(width), Some(height)] =
            ["x", "y", "width", "height"].map(|own| number(node, own))
        {
            assert!(x >= 0.0 && y >= 0.0 && x + width <= size[0] && y + height <= size[1], "{node:?} in\n{svg}");
            if height == 36.0 {
                assert!(
                    boxes.iter().all(|own| own[0] != y || own[2] <= x || x + width <= own[1]),
                    "{node:?} in\n{svg}"
                );
                boxes.push([y, x, x + width]);
            }
        } else if node.has_tag_name("text") {
            let pieces = node.descendants().filter(roxmltree::Node::is_text).filter_map(|own| own.text());
            texts.push(String::from_iter(pieces).replace('\u{a0}', " "));
        }
    }
    texts
}

/// `CINN_JIT_KERNELS` names a further folder to check.
#[test]
fn no_fixture_or_workload_contradicts_the_table_and_each_has_a_picture() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folders = ["fixtures", "benches/workloads", "examples"].map(|folder| root.join(folder));
    let folders = folders.into_iter().chain(std::env::var_os("CINN_JIT_KERNELS").map(PathBuf::from));
    let (mut reasons, mut count) = (BTreeSet::new(), 0);
    for path in folders.flat_map(|folder| files(&folder)) {
        let source = fs::read_to_string(&path).unwrap();
        for fuse in [true, false] {
            let options = Options::default().backend(cinn_jit::Backend::Interp).fuse(fuse);
            let kernel = match Compiler::new().with_options(options).compile(&source) {
                Err(_) if source.contains("#@ error") => continue,
                outcome => outcome.unwrap_or_else(|error| panic!("{}: {error}", path.display())),
            };
            reasons.extend(check_reasons(&kernel, fuse));
            let (words, explanation) = (check_picture(&kernel.emit(Stage::Svg).unwrap()).join(" "), kernel.explain());
            for (id, group) in explanation.groups().iter().enumerate().filter(|_| !words.contains("too large to draw"))
            {
                assert!(words.contains(&format!("Group {id} · {}", group.kind())), "{}", path.display());
                for cut in explanation.cuts().iter().filter(|cut| cut.to() == id) {
                    assert!(words.contains(&cut.reason().replace('`', "")), "{}: {words}", path.display());
                }
            }
            count += 1;
        }
    }
    assert!(count > 300 && reasons.len() >= 15, "{count} kernels gave {reasons:#?}");
}

#[test]
fn only_the_kinds_that_the_table_keeps_apart_are_blamed() {
    let bodies = [
        (ElementWise, "exp(X)"),
        (Broadcast, "(X * v)"),
        (Injective, "X.T"),
        (Injective, "take(X, i, axis=0)"),
        (Injective, "X.T.reshape(-1).reshape(n, n)"),
        (Reduction, "softmax(X)"),
        (Reduction, "(X - X.sum(axis=0))"),
        (OutFusible, "(X @ w)"),
        (OutFusible, "(w @ X)"),
        (NonFusible, "sort(X)"),
    ];
    let compiler = Compiler::new().with_options(Options::default().backend(cinn_jit::Backend::Interp));
    for ((first, producer), (second, consumer)) in bodies.iter().flat_map(|own| bodies.map(|other| (*own, other))) {
        for (_, other) in [(ElementWise, "x")].into_iter().chain(bodies) {
            let [value, result, other] =
                [(producer, "x"), (consumer, "y"), (other, "y")].map(|own| own.0.replace('X', own.1));
            let source = format!(
                "def k(x: f32[n, n], w: f32[n, n], v: f32[n], i: i64[n]):\n y = {value}\n return {result}, {other}"
            );
            let kernel = compiler.compile(&source).unwrap();
            let is_blamed = check_reasons(&kernel, true).iter().any(|reason| reason.contains("kind"));
            assert!(!is_blamed || source.contains("sort"), "{source}");
            assert!(is_blamed || may_fuse(first, second) || producer.contains(".T") || result == "y.T", "{source}");
        }
    }
}

#[test]
fn a_costly_operand_of_a_product_is_cut_for_its_cost() {
    let kernel = compile("def k(x: f32[m, n], w: f32[n, k]):\n p = softmax(x)\n return p @ w").unwrap();
    let cut = "cut 0 -> 1: `p`, from `softmax`, is too costly to repeat for each block of a product";
    assert!(
        kernel
            .explain()
            .to_string()
            .starts_with(&format!("group 0 (Reduction): softmax\ngroup 1 (OutFusible): matmul\n{cut}"))
    );
    assert_eq!(Vec::from_iter(kernel.explain().groups().iter().map(|group| group.lines().to_vec())), [[2], [3]]);
}

#[test]
fn an_op_written_as_a_def_keeps_its_name() {
    let ops = OpRegistry::with_builtins();
    for (name, text) in [
        ("leaky", "def leaky(x): return where(x > 0, x, x * 0.1)"),
        ("ranked", "def ranked(x): return sort(exp(x))"),
        ("halved", "def halved(x):\n while x.max() > 1: x = x / 2\n return x"),
    ] {
        ops.register(Operator::new(name).set_def(text).unwrap()).unwrap();
    }
    let compiler = Compiler::new().with_ops(ops);
    let explain = |body: &str| compiler.compile(&format!("def k(x: f32[n]): return {body}")).unwrap().explain();
    assert_eq!(explain("leaky(x + 1) * leaky(x)").groups()[0].ops(), ["add", "leaky", "leaky", "multiply"]);
    assert_eq!(
        Vec::from_iter(explain("ranked(x)").groups().iter().flat_map(|own| own.ops())),
        ["ranked.exp", "ranked"]
    );
    let text = explain("halved(x)").to_string();
    assert!(text.contains("loop in `halved`\n") && text.contains("halved.divide"), "{text}");
}

fn plan(body: &str, options: Options) -> String {
    let source = format!("def k(x: f64[m, n], steps: i64):\n{body}");
    let (kernel, x) = (
        Compiler::new().with_options(options).compile(&source).unwrap(),
        Tensor::zeros(DType::F64, &[50, 70]).unwrap(),
    );
    kernel.emit_for(Stage::Plan, &inputs![&x, i64::MAX]).unwrap()
}

/// None of these loops would end, if it were run.
#[test]
fn a_plan_in_a_loop_has_the_sizes_of_the_call_and_nothing_is_run() {
    let unknown = "the inputs alone do not tell its sizes";
    for (body, expected) in [
        (
            " for s in range(steps): x[1:-1, 1:-1] += x[2:, 2:]",
            &["as of its first round", "over [48, 68]", "x[2:, 2:]"][..],
        ),
        (" for s in range(steps): x[s + 5:, 0] *= 2", &["over [45]", "strides [560"]),
        (" y = x.T * 2\n for s in range(steps): y = y[1:] + 1\n return y.sum()", &["over [69, 50]", unknown]),
        (" y = x * 2\n for s in range(steps): y = y + 1\n return y.sum(axis=0)", &["for line 4:\n", "over [70]"]),
        (" for s in range(steps): x[:int(x[0, 0])] += 1", &[unknown]),
        (" for s in range(steps): x[0] = sort(x[1])", &["host kernel `sort`, from x[1]", "f64[70]"]),
        (" for s in range(steps):\n  if s > 0: x[:s] += 1", &[unknown]),
        (" for s in range(steps):\n  if m > 99: x[1:] += 1", &["this call does not reach it"]),
        (" return exp(x[x > 0]).reshape(-1, 1) * x[0]", &["nest [3500", "over [192, 70]", unknown]),
    ] {
        let plan = plan(body, Options::default());
        assert!(expected.iter().all(|phrase| plan.contains(phrase)), "{body}\n{plan}");
        assert_eq!(plan.contains(unknown), expected.contains(&unknown), "{body}\n{plan}");
    }
}

/// The type of `total` changes, so the body is traced twice.
#[test]
fn a_loop_is_told_by_its_own_line() {
    let source = "def k(x: f64[n]):\n total = 0\n for i in range(n):\n  t = x[i]\n  total += t\n return total";
    let text = compile(source).unwrap().explain().to_string();
    assert!(text.starts_with("loop at line 3: for i in range(n)\n"), "{text}");
}

#[test]
fn a_complex_plan_has_the_strides_of_the_call() {
    let parts = [0f32; 80];
    let z = TensorView::new(&parts, &[40, 2]).unwrap().to_tensor().unwrap().into_complex().unwrap();
    for body in ["return z[::2] * 2", "for s in range(n): z[::2] *= 2"] {
        let plan =
            compile(&format!("def k(z: complex64[n]):\n {body}")).unwrap().emit_for(Stage::Plan, &inputs![&z]).unwrap();
        assert!(plan.contains("over [20") && plan.contains("strides [16"), "{plan}");
    }
}

#[test]
fn a_plan_offers_only_the_threads_that_a_call_would_use() {
    let x = Tensor::zeros(DType::F32, &[1 << 24]).unwrap();
    let threads = |kernel: &Kernel| {
        let plan = kernel.emit_for(Stage::Plan, &[Input::from(&x)]).unwrap();
        plan.split_once("up to ").map_or(1, |own| own.1.split(' ').next().unwrap().parse().unwrap())
    };
    let kernel = compile("def k(x: f32[n]): return sin(x)").unwrap();
    assert!(threads(&kernel) <= std::thread::available_parallelism().unwrap().get());
    assert_eq!(threads(&kernel.with_threads(1)), 1);
}

#[test]
fn assembly_has_functions_and_every_label_that_it_jumps_to() {
    for &isa in Isa::ALL.iter().filter(|isa| isa.is_available()) {
        let compiler = Compiler::new().with_options(Options::default().isa(isa));
        let asm = compiler.compile("def k(x: f32[n]): return sin(x)").unwrap().emit(Stage::Asm).unwrap();
        let functions = Vec::from_iter(asm.split_terminator("\n\n").filter(|own| own.starts_with("function")));
        assert!(functions.len() > 1 && asm.matches("; end of function").count() == functions.len(), "{asm}");
        for function in functions.into_iter().filter(|_| isa != Isa::Cranelift) {
            let mut jumps = function.lines().filter(|line| line.contains(" j")).peekable();
            assert!(jumps.peek().is_some(), "{function}");
            jumps.for_each(|line| {
                assert!(function.contains(&format!("\n{}:\n", line.rsplit(' ').next().unwrap())), "{line}")
            });
        }
    }
}

#[test]
fn names_stay_text_in_a_picture() {
    let name = "</text><script>&amp;\"\u{1}";
    let compiler = Compiler::new();
    let builder = compiler.builder(name);
    let x = builder.tensor(name, DType::F32, [3]);
    let texts = check_picture(&compiler.build(&builder, &[x.apply("exp")]).unwrap().emit(Stage::Svg).unwrap());
    assert_eq!(texts.iter().filter(|text| **text == name.replace('\u{1}', "\u{fffd}")).count(), 2, "{texts:?}");

    let source = "\u{feff}def k(größe: f32[n]):\r\n\t数 = größe < 1  # <b> & \u{c}x\r\treturn sort(数)";
    let texts = check_picture(&compile(source).unwrap().emit(Stage::Svg).unwrap());
    assert!(
        ["    数 = größe < 1  # <b> & \u{fffd}x", "数 = less", "Line 3: runs by itself"]
            .iter()
            .all(|own| texts.contains(&own.to_string())),
        "{texts:?}"
    );
}

#[test]
fn a_picture_of_a_huge_kernel_is_cut_short() {
    let source = format!("def k(x: f32[n]):\n{} return x", " x = sort(x) + 1\n".repeat(500));
    let compiler = Compiler::new().with_options(Options::default().backend(cinn_jit::Backend::Interp));
    let svg = compiler.compile(&source).unwrap().emit(Stage::Svg).unwrap();
    assert!(svg.len() < 1 << 20 && check_picture(&svg).join(" ").contains("too large to draw"));
}

#[test]
fn the_readmes_picture_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/explain.svg");
    let svg = compile(PICTURED).unwrap().emit(Stage::Svg).unwrap();
    if std::env::var_os("CINN_BLESS").is_some() {
        fs::write(&path, &svg).unwrap();
    }
    let kept = fs::read_to_string(path).unwrap_or_default();
    assert!(kept.lines().eq(svg.lines()), "docs/explain.svg is stale; run this test with CINN_BLESS=1");
}
