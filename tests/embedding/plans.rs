//! The plan of a call shows that each fast path is taken. That each is right is tested in `tests/safety`.

use cinn_jit::{Compiler, DType, Input, Isa, Options, Stage, Tensor, TensorView};

/// The plan on each instruction set, for named sizes of `size`.
fn plans(source: &str, size: usize) -> Vec<(Isa, String)> {
    let plan = |&isa: &Isa| {
        let kernel = Compiler::new().with_options(Options::default().isa(isa)).compile(source).unwrap();
        let tensors = Vec::from_iter(kernel.params().iter().map(|param| {
            let shape = Vec::from_iter(param.shape().iter().map(|dim| dim.to_string().parse().unwrap_or(size)));
            Tensor::zeros(param.dtype(), &shape).unwrap()
        }));
        (isa, kernel.emit_for(Stage::Plan, &Vec::from_iter(tensors.iter().map(Input::from))).unwrap())
    };
    Isa::ALL.iter().filter(|isa| isa.is_available()).map(plan).collect()
}

/// For every dtype `T`, the plan has each of `phrases`, and nothing is staged or stored on the way.
#[track_caller]
fn is_direct(template: &str, phrases: &[&str]) {
    for dtype in DType::ALL {
        for (isa, plan) in plans(&template.replace("T[", &format!("{dtype}[")), 1001) {
            let is_direct = plan.starts_with("scratch: 0 bytes") && !plan.contains("Staged") && !plan.contains("tile:");
            assert!(is_direct && phrases.iter().all(|phrase| plan.contains(phrase)), "{dtype} on {isa}:\n{plan}");
        }
    }
}

#[test]
fn a_reversed_operand_is_read_where_it_lies() {
    is_direct("def k(x: T[n]): return x[::-1] * x", &["Step(-1)"]);
    is_direct("def k(x: T[m, n]): return x[:, ::-1] * x", &["Step(-1)"]);
}

#[test]
fn the_strides_of_the_inputs_count() {
    let (kernel, data) = (cinn_jit::compile("def k(x: f32[n]): return x + 1").unwrap(), [0f32; 900]);
    for (offset, stride, access) in [(0, 1, "x: Step(1)"), (99, -1, "x: Step(-1)"), (0, 3, "Step(3)"), (0, 9, "Staged")]
    {
        let x = TensorView::strided(&data, offset, &[100], &[stride]).unwrap();
        let plan = kernel.emit_for(Stage::Plan, &[x.into()]).unwrap();
        assert!(plan.contains(access), "{plan}");
    }
    assert!(kernel.emit_for(Stage::Plan, &[(&[1i32]).into()]).is_err());
}

#[test]
fn interleaved_operands_are_read_and_written_where_they_lie() {
    for count in 2..=4 {
        let (step, last) = (format!("Step({count})"), format!("Zipped({} of {count})", count - 1));
        is_direct(&format!("def k(x: T[n]): return x[::{count}]"), &[&step]);
        is_direct(&format!("def k(x: T[m, n, {count}]): return x[..., 1] * x[..., 0]"), &[&step]);
        is_direct(&format!("def k(x: T[n, {count}]): return max(x, axis=1)"), &[&step, "Elementwise"]);
        is_direct(&format!("def k(x: T[n], y: T[n]): return stack((x, y, x * y, y)[:{count}], -1)"), &[&last]);
        is_direct(&format!("def k(x: T[n, {count}]): return x[:, ::-1] * x"), &[&step, &last]);
    }
}

#[test]
fn a_table_is_read_with_narrow_indices() {
    is_direct("def k(table: T[m], i: u8[n]): return table[i]", &["table: Table"]);
}

#[test]
fn rolls_and_pads_cost_no_temporary() {
    let shifts = [-1, 0, 1].into_iter().flat_map(|down| [-1, 0, 1].map(|across| (down, across)));
    let life =
        Vec::from_iter(shifts.map(|(down, across)| format!("roll(roll(x, {down}, 0), {across}, 1)"))).join(" + ");
    let many = Vec::from_iter((1..=64).map(|by| format!("roll(x, {by}, 1)"))).join(" + ");
    let padded = "pad(x, 1)[:-2, 1:-1] + pad(x, 1)[2:, 1:-1] + pad(x, 1)[1:-1, :-2] + pad(x, 1)[1:-1, 2:]";
    for body in [&life, &many, padded, "sum(pad(x, 2))", "sum(roll(x, 1, 1) * x, 1)"] {
        for (isa, plan) in plans(&format!("def k(x: f32[m, n]): return {body}"), 1001) {
            // The value of a border is the only thing in scratch memory.
            let has_no_buffer = ["scratch: 0 bytes", "scratch: 4 bytes"].iter().any(|start| plan.starts_with(start));
            assert!(has_no_buffer && !plan.contains("f32 tile"), "{body} on {isa}:\n{plan:.2000}");
        }
    }
}

#[test]
fn a_search_is_one_pass() {
    for body in ["argmax(x)", "argmin(x, 0)", "argmax(x, 1)", "argmax(x * x, 1)"] {
        for dtype in DType::ALL {
            for (isa, plan) in plans(&format!("def k(x: {dtype}[m, n]): return {body}"), 1001) {
                let counts = ["nest", "Read", "Locate", "Reduce"].map(|word| plan.matches(word).count());
                assert_eq!(counts, [1, 1, 1, 0], "{body} of {dtype} on {isa}:\n{plan}");
            }
        }
    }
}

#[test]
fn narrow_integers_get_narrow_lanes() {
    for (dtype, bits) in [("u8", 8), ("i8", 8), ("u16", 16), ("i16", 16)] {
        for body in ["max(x)", "min(x, axis=0)", "argmax(x, 1)", "maximum(x, x[0]) + 1"] {
            for (isa, plan) in plans(&format!("def k(x: {dtype}[m, n]): return {body}"), 1001) {
                assert!(plan.contains(&format!("lanes of {bits} bits")), "{body} of {dtype} on {isa}:\n{plan}");
            }
        }
    }
}

#[test]
fn short_reduced_rows_go_several_at_a_time() {
    for (isa, plan) in plans("def k(x: f32[m, 32]): return sum(x * x, 1)", 1000) {
        assert!(plan.contains("4 members"), "{isa}:\n{plan}");
    }
}
