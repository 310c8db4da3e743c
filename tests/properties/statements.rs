//! Random right-hand sides, a function for each family of ops.

use cinn_jit::DType;

use crate::case::{Generator, ONE, Ops, Size, Value, elements};

type Family = fn(&mut Generator<'_, '_>, &Value) -> String;

pub fn any(g: &mut Generator<'_, '_>, ops: Ops) -> String {
    let families: &[Family] = match ops {
        Ops::Everything => &[
            unary, binary, binary, binary, slice, slice, axes, reshape, join, join, gather, reduce, reduce, centre,
            matmul, host, in_steps,
        ],
        Ops::Elementwise => &[unary, math, math, math, binary, binary, slice, axes],
    };
    let x = g.operand();
    g.choices.pick(families)(g, &x)
}

fn tuple<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    format!("({})", String::from_iter(items.into_iter().map(|item| item.to_string() + ", ")))
}

fn any_axis(g: &mut Generator<'_, '_>, x: &Value) -> usize {
    g.choices.below(x.shape.len())
}

/// Fills in one of `templates`, in which `X` and `Y` stand for operands and `#` for an axis.
fn fill(g: &mut Generator<'_, '_>, templates: &[&str], x: &Value, y: &Value, axis: usize) -> String {
    g.choices.pick(templates).replace('X', &x.name).replace('Y', &y.name).replace('#', &axis.to_string())
}

/// A value that broadcasts with `x`.
fn companion(g: &mut Generator<'_, '_>, x: &Value) -> Value {
    let mut shape = x.shape[if g.choices.one_in(3) { g.choices.below(x.shape.len() + 1) } else { 0 }..].to_vec();
    for size in &mut shape {
        match *size {
            ONE if g.choices.one_in(2) => *size = g.size(&x.shape),
            _ if g.choices.one_in(5) => *size = ONE,
            _ => {}
        }
    }
    g.partner(shape, |other| {
        other.iter().rev().zip(x.shape.iter().rev()).all(|(a, b)| a == b || *a == ONE || *b == ONE)
    })
}

fn unary(g: &mut Generator<'_, '_>, x: &Value) -> String {
    if g.choices.one_in(3) {
        return format!("{}({x})", g.choices.pick(DType::ALL));
    }
    let templates = [
        "-X",
        "abs(X)",
        "X + 1",
        "X * 2",
        "X // 3",
        "X % 5",
        "X > 1",
        "~X",
        "sign(X)",
        "relu(X)",
        "clip(X, 1, 5)",
        "full_like(X, 3)",
        "X + X.shape[#] % 4",
        "X + arange(X.shape[-1]) % 7",
        "rint(tanh(f32(X)) * 4)",
    ];
    let axis = any_axis(g, x);
    fill(g, &templates, x, x, axis)
}

fn math(g: &mut Generator<'_, '_>, x: &Value) -> String {
    const OF_ONE: &str = "square reciprocal sqrt rsqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin \
        arccos arctan sinh cosh tanh arcsinh arccosh arctanh erf erfc sigmoid silu gelu softplus floor ceil trunc rint \
        isnan isinf isfinite bitwise_count logical_not";
    const OF_TWO: &str = "divide floor_divide remainder fmod power arctan2 hypot logaddexp left_shift right_shift";
    match g.choices.one_in(3) {
        true => format!("{}({x}, {})", g.choices.pick(&Vec::from_iter(OF_TWO.split(' '))), companion(g, x)),
        false => format!("{}({x})", g.choices.pick(&Vec::from_iter(OF_ONE.split(' ')))),
    }
}

fn binary(g: &mut Generator<'_, '_>, x: &Value) -> String {
    let templates = [
        "X + Y",
        "Y + X",
        "X - Y",
        "Y - X",
        "X * Y",
        "X * Y + X",
        "maximum(X, Y)",
        "minimum(Y, X)",
        "X < Y",
        "X == Y",
        "X ^ Y",
        "where(Y > 0, X, Y)",
        "where(X, Y, 2)",
    ];
    let y = companion(g, x);
    fill(g, &templates, x, &y, 0)
}

fn slice(g: &mut Generator<'_, '_>, x: &Value) -> String {
    const KEYS: &str = ": : : : : : 1: :-1 2: 1:-1 :3 -5: ::2 1::2 ::3 ::-1 ::-1 ::-2 -2:0:-1 0 -1 1 :1 2:2 \
        :N//2 N//2: :N-3 N-2: :,None None,:";
    let keys = Vec::from_iter(KEYS.split(' '));
    if g.choices.one_in(4) {
        let before = ":, ".repeat(any_axis(g, x));
        let [a, b] = g.choices.pick(&[["1:", ":-1"], ["2:", ":-2"], [":", "::-1"], [":", ":1"], ["0", "-1"]]);
        return format!("{x}[{before}{a}] + {x}[{before}{b}]");
    }
    let key = |axis| g.choices.pick(&keys).replace('N', &format!("{x}.shape[{axis}]"));
    format!("{x}[{}]", Vec::from_iter((0..x.shape.len()).map(key)).join(", "))
}

fn axes(g: &mut Generator<'_, '_>, x: &Value) -> String {
    let axis = any_axis(g, x);
    match g.choices.below(4) {
        0 | 1 => format!("transpose({x}, {})", tuple(g.choices.permutation(x.shape.len()))),
        2 => {
            let mut sizes = Vec::from_iter((0..x.shape.len()).map(|axis| format!("{x}.shape[{axis}]")));
            let place = g.choices.below(sizes.len() + 1);
            sizes.insert(place, g.choices.pick(&[2, 3, 9, 40]).to_string());
            format!("broadcast_to(expand_dims({x}, {place}), {})", tuple(sizes))
        }
        _ => fill(
            g,
            &["X.T", "X + X.T", "flip(X, #)", "expand_dims(X, #)", "X[..., None] - X[..., None, :]"],
            x,
            x,
            axis,
        ),
    }
}

fn reshape(g: &mut Generator<'_, '_>, x: &Value) -> String {
    let mut sizes = Vec::from_iter((0..x.shape.len()).map(|axis| format!("{x}.shape[{axis}]")));
    let (axis, mut source) = (any_axis(g, x), x.name.clone());
    match g.choices.below(5) {
        _ if sizes.is_empty() => sizes.push("1".into()),
        0 => sizes = vec!["-1".into()],
        1 => sizes.reverse(),
        2 if axis > 0 => sizes[axis - 1] = format!("{} * {}", sizes.remove(axis), sizes[axis - 1]),
        _ => {
            let (factor, size) = (g.choices.pick(&[2, 3, 4, 8]), sizes[axis].clone());
            source = format!("{x}[{}:{size} // {factor} * {factor}]", ":, ".repeat(axis));
            sizes[axis] = format!("{size} // {factor}");
            sizes.insert(axis + g.choices.below(2), factor.to_string());
        }
    }
    format!("reshape({source}, {})", tuple(sizes))
}

fn join(g: &mut Generator<'_, '_>, x: &Value) -> String {
    let axis = any_axis(g, x);
    match g.choices.below(5) {
        0 => {
            let widths = x.shape.iter().map(|_| g.choices.pick(&["(0, 0)", "(0, 0)", "(1, 1)", "(2, 0)", "(0, 9)"]));
            format!("pad({x}, {}, constant_values=2)", tuple(widths))
        }
        1 => fill(g, &["roll(X, 1, #)", "roll(X, -3, #)", "roll(X, 2)", "roll(X, 1, #) + roll(X, -1, #)"], x, x, axis),
        2 => {
            let y = g.partner(x.shape.clone(), |other| other == x.shape);
            fill(g, &["stack((X, Y), #)", "stack((Y, X, Y), -1)", "stack((X, X * Y), -1)"], x, &y, axis)
        }
        _ if x.shape.is_empty() => format!("stack(({x}, {x} + 1))"),
        _ => {
            let with = |shape: &[Size], size| [&shape[..axis], &[size], &shape[axis + 1..]].concat();
            let others = with(&x.shape, ONE);
            let shape = with(&x.shape, g.size(&others));
            let y = g.partner(shape, |other| other.len() == others.len() && with(other, ONE) == others);
            fill(g, &["concatenate((X, Y), #)", "concatenate((Y, X), #)", "concatenate((X, Y * 2, X), #)"], x, &y, axis)
        }
    }
}

fn gather(g: &mut Generator<'_, '_>, x: &Value) -> String {
    let axis = any_axis(g, x);
    let is_along = g.choices.one_in(3) && !x.shape.is_empty();
    let mut others = x.shape.clone();
    others.iter_mut().skip(axis).take(1).for_each(|size| *size = ONE);
    let mut shape = if is_along { others.clone() } else { vec![ONE; g.choices.pick(&[0, 1, 1, 1, 2])] };
    if let Some(size) = shape.get_mut(if is_along { axis } else { 0 }) {
        *size = g.size(&others);
    }
    let y = g.partner(shape.clone(), |other| other == shape || (!is_along && other.len() <= 2));
    let is_wild = g.choices.one_in(8);
    g.case.has_wild_indices |= is_wild;
    let templates: &[&str] = match (is_along, is_wild) {
        (true, true) => &["take_along_axis(X, i32(Y), #)"],
        (true, false) => &["take_along_axis(X, i64(Y) * 7 % X.shape[#], #)"],
        (false, true) => &["take(X, i8(Y), #)"],
        (false, false) => &[
            "take(X, i64(Y) * 5 % X.shape[#], #)",
            "take(X, i64(Y) % X.shape[#] - X.shape[#], #)",
            "take(X, i32(Y), #, mode='clip')",
            "take(X, arange(X.shape[#]) // 2, #)",
            "X[i64(Y) % X.shape[0], i64(Y) * 3 % X.shape[1]]",
        ],
    };
    fill(g, templates, x, &y, axis)
}

fn reduction(g: &mut Generator<'_, '_>, x: &Value, keepdims: &str) -> String {
    let axis = any_axis(g, x);
    let axes = match g.choices.below(6) {
        0 => "None".into(),
        1 => tuple((0..x.shape.len()).filter(|_| g.choices.one_in(2))),
        2 => "-1".into(),
        _ => axis.to_string(),
    };
    let call = g.choices.pick(&[
        "sum(X",
        "sum(X",
        "sum(X",
        "sum(X",
        "mean(X",
        "max(X",
        "min(X",
        "any(X > 7",
        "all(X",
        "argmax(X",
        "argmin(X",
        "prod(i32(X) | 1",
        "prod(sign(X)",
    ]);
    if call.starts_with("sum") || call.starts_with("mean") {
        g.case.summands.push(x.name.clone());
    }
    format!("{}, axis={axes}, keepdims={keepdims})", call.replace('X', &x.name))
}

fn reduce(g: &mut Generator<'_, '_>, x: &Value) -> String {
    let keepdims = g.choices.pick(&["False", "True"]);
    reduction(g, x, keepdims)
}

/// A reduction that is used together with its own operand, or with another of the same operand.
fn centre(g: &mut Generator<'_, '_>, x: &Value) -> String {
    match g.choices.below(6) {
        0 => format!("floor(softmax(f64({x} % 8), axis={}) * 7.31)", any_axis(g, x)),
        1 | 2 => format!("{} + {}", reduction(g, x, "True"), reduction(g, x, "True")),
        _ => format!("{x} + {}", reduction(g, x, "True")),
    }
}

fn matmul(g: &mut Generator<'_, '_>, x: &Value) -> String {
    let Some((&depth, outer)) = x.shape.split_last() else { return format!("outer({x}, arange(3))") };
    let batch = &outer[..outer.len().saturating_sub(1)];
    let columns = g.size(if elements(outer) > elements(&[depth]) { outer } else { &x.shape[outer.len()..] });
    let (template, shape) = match g.choices.below(7) {
        _ if elements(&x.shape) * elements(&[columns]) > 40 * g.room => ("X @ Y", vec![depth]),
        0 => ("X @ Y", vec![depth]),
        1 => ("X @ Y.T", vec![columns, depth]),
        2 => ("Y @ swapaxes(X, -1, -2)", vec![columns, depth]),
        3 => ("X @ Y", [batch, &[depth, columns]].concat()),
        _ => ("X @ Y", vec![depth, columns]),
    };
    let y = g.partner(shape.clone(), |other| other == shape);
    let product = fill(g, &[template], x, &y, 0);
    let magnitudes = template.replace('X', &format!("abs(f64({x}))")).replace('Y', &format!("abs(f64({y}))"));
    g.case.summands.extend([x.name.clone(), y.name, format!("max(pad({magnitudes}, 1))")]);
    g.choices.pick(&["P", "P", "relu(P)", "(P) % 7", "i32(P) + 1"]).replace('P', &product)
}

/// What [`in_steps`] calls, with an empty line between two.
const HELPERS: &str = "
def put(x, y, k):
    x = x.copy()
    old = x[-1:]
    x[k:] = y[k:]
    x[1:] = x[:-1]
    x[..., ::2] *= 2
    return where(old > 0, x, y)

def running(x, y):
    x = x.copy()
    for i in range(1, min(len(x), 20)):
        x[i] = where(y[i] > 0, x[i - 1], x[i])
        if i % 3 == 0:
            x[:i] = x[:i][::-1]
    return x

def carried(x, y):
    for i in reversed(range(min(x.shape[-1], 20))):
        x, y = where(y[..., i, None] > 0, roll(x, 1, 0), x), flip(y)
    return x

def by_element(x, y):
    a, b = x.flatten(), y.flatten()
    for i in range(min(len(a), 300)):
        if b[i] > 3:
            a[i] = b[len(a) - 1 - i]
        elif b[i] == 1:
            continue
        elif i > 200 and a[i] == 7:
            break
    return a.reshape(x.shape)

def halvings(x):
    a, steps = x.flatten(), 0
    for i in prange(min(len(a), 100)):
        left = i % 50 if a[i] > 2 else 3
        while left > 1:
            left //= 2
            steps += 1
    return roll(x, steps % 5)

def by_row(x, y):
    x, last = x.copy(), y[-1].copy()
    for i in range(min(len(x), 20)):
        if sum(x[i] > y[i]) % 2 == 0:
            x[i] = where(y[i] > 0, last, x[i])
        last = where(last > 3, y[i], last)
    return x

def counted(x):
    a, places, counts = x.flatten(), [], {}
    for i in range(min(len(a), 300)):
        if a[i] > 2:
            places.append(i)
            counts[i % 7] = counts.get(i % 7, 0) + 1
    while len(places) > len(counts):
        a[places.pop()] = a[0]
    return a.reshape(x.shape)

def filtered(x):
    return roll(x, sum(convolve(i64(x.flatten() > 2), arange(3))[::2]) % 5)
";

/// The helpers that `body` calls.
pub fn helpers(body: &str) -> String {
    let is_called = |text: &&str| body.contains(&text["def ".len()..=text.find('(').unwrap()]);
    String::from_iter(HELPERS.trim().split("\n\n").filter(is_called).map(|text| format!("{text}\n\n")))
}

fn in_steps(g: &mut Generator<'_, '_>, x: &Value) -> String {
    let y = g.partner(x.shape.clone(), |other| other == x.shape);
    let calls = [
        "put(X, Y, 1)",
        "put(X, Y, len(X) // 2)",
        "running(X, Y)",
        "carried(X, Y)",
        "by_element(X, Y)",
        "halvings(X)",
        "by_row(X, Y)",
        "counted(X)",
        "filtered(X)",
    ];
    fill(g, &calls, x, &y, 0)
}

fn host(g: &mut Generator<'_, '_>, x: &Value) -> String {
    let axis = any_axis(g, x);
    fill(g, &["sort(X, axis=#)", "argsort(X, axis=#, kind='stable')", "cumsum(X, axis=#)"], x, x, axis)
}
