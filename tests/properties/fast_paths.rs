//! The layouts that have code of their own, at the sizes where it starts and ends.

use crate::regressions::{agrees, agrees_on};

#[test]
fn narrow_integers_give_the_same_in_any_lane_width() {
    let bodies = [
        "maximum(a, b) - (a >> 1), minimum(a, b), a * b + s, a << 3, ~a | b ^ s",
        "a < b, a == b, (a > 100) & (b != s), where(a <= b, a, s)",
        "u8(minimum(u16(a) + u16(b), 255)), u8((u16(a) * u16(b)) >> 8)",
        "i16(a) - i16(b), i8(clip(i16(a) - i16(b), -128, 127))",
        "u16(a) * u16(b) > 40000",
        "(i32(a) * i32(b) + 30000) >> 4 == 3000",
    ];
    for (dtype, body) in ["u8", "i8", "u16", "i16"].iter().flat_map(|dtype| bodies.map(|body| (dtype, body))) {
        let source = format!("def k(a: {dtype}[m], b: {dtype}[m], s: {dtype}): return {body}");
        // Every pair of bytes, which a 16-bit element repeats.
        agrees_on(&source, &[(1 << 16) + 21], |param, at| [at, at >> 8, 201][param] as u8 as i64 * 0x101);
        agrees(&source, &[15]);
    }
}

#[test]
fn every_second_element() {
    for n in [2, 14, 16, 18, 66, 1030] {
        agrees("def k(x: f32[m, n]): return x[:, ::2] * 2 - x[:, 1::2], sum(x[:, 1::2], axis=1)", &[3, n]);
        agrees("def k(x: i32[m, n]): return max(x[:, ::2], axis=0)", &[70, n]);
    }
}

#[test]
fn transposes_and_short_rows_of_every_element_size() {
    for (dtype, sizes) in ["u8", "i16", "f32", "f64"]
        .iter()
        .flat_map(|dtype| [[33, 47], [130, 67], [301, 3], [2, 301]].map(|sizes| (dtype, sizes)))
    {
        agrees_on(
            &format!("def k(x: {dtype}[m, n]): return x.T + 1, x[::-1, ::-1] + x[:, :1] + x[0]"),
            &sizes,
            |_, at| at as i64 % 127,
        );
    }
}

#[test]
fn short_reduced_rows() {
    for n in [7, 8, 10, 15, 16, 64, 65] {
        agrees("def k(x: f32[m, n]): return x - max(x, axis=1, keepdims=True), argmin(x, axis=1)", &[301, n]);
        agrees("def k(x: f32[m, n], c: f32[k, n]): return sum((x[:, None] - c) ** 2, axis=2)", &[37, n, 19]);
    }
}

#[test]
fn the_first_extreme_is_found_in_any_block() {
    let source = "def k(x: f32[m, n]): return argmax(x), argmax(x, axis=0), argmax(x, axis=1), argmax(x[:, 1:].T)";
    for (m, n, first) in [(3, 5000, 9001), (5000, 3, 9001), (150, 130, 19_000), (150, 130, 0)] {
        agrees_on(source, &[m, n], |_, at| i64::from(at >= first && (at - first) % 211 == 0));
    }
}

#[test]
fn batches_of_small_matrix_products() {
    for (n, k) in [(2, 3), (4, 4), (5, 8), (16, 16), (17, 3), (3, 0)] {
        agrees("def k(x: f32[m, n, k], y: f32[m, k, n]): return x @ y + 1, y @ x, x @ y[0]", &[1501, n, k]);
        agrees("def k(x: f64[m, 3, n, k], y: f64[3, n, k]): return x @ y.mT * 2", &[5, n, k]);
    }
}

#[test]
fn a_returned_reshape_is_written_into_the_output() {
    let source = "def k(x: f32[m, n]): return stack((x, -x), axis=-1).reshape(m, -1), x.T.reshape(-1)";
    agrees(source, &[5, 19]);
    agrees("def k(x: f32[m, n]):\n y = (x @ x.T).reshape(-1)\n return y, y, y + 1, x.reshape(-1)", &[5, 19]);
    assert_eq!(cinn_jit::compile(source).unwrap().explain().cuts(), []);
}
