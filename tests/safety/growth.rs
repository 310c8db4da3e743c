//! Below the limits, compiling and first calling a kernel takes memory in proportion to its size.

use crate::support::{inputs, interpreter, measure, whole};

fn each(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    Vec::from_iter((0..count).map(item)).join(separator)
}

/// A kernel that repeats `line`, in which `#` is its number.
fn chain(count: usize, line: &str) -> String {
    let body = each(count, "", |at| format!("    {}\n", line.replace('#', &at.to_string())));
    format!("def k(x: i32[n, n], y: i32[n, n]):\n{body}    return x")
}

/// A kernel that returns `whole`, in which `@` is a list of `item`s.
fn list(count: usize, whole: &str, separator: &str, item: &str) -> String {
    let items = each(count, separator, |at| item.replace('#', &at.to_string()));
    format!("def k(x: i32[n, n], y: i32[n, n]): return {}", whole.replace('@', &items))
}

type Shape = (&'static str, fn(usize) -> String);

const SHAPES: &[Shape] = &[
    ("chain", |count| chain(count, "x = x * y + #")),
    ("parameters", |count| {
        let names = each(count, " + ", |at| format!("p{at}"));
        format!("def k({}): return {names}", each(count, ", ", |at| format!("p{at}: i32[n{at}]")))
    }),
    ("outputs", |count| list(count, "@", ", ", "x + #")),
    ("repeated outputs", |count| list(count, "@", ", ", "x")),
    ("reductions", |count| list(count, "@", " + ", "sum(x ^ #, 1)")),
    ("reduced outputs", |count| list(count, "@", ", ", "max(x ^ #)")),
    ("nested reductions", |count| chain(count, "x = x - max(x, axis=# % 2, keepdims=True)")),
    ("slices", |count| chain(count, "x = x[::-1].T[1:] + 1")),
    ("slices of unknown sign", |count| chain(count, "x = x[:x.shape[0] - 3] + 1")),
    ("halvings", |count| chain(count, "x = concatenate((x[x.shape[0] // 2:], y))[::-2] + 1")),
    ("steps", |count| chain(count, "x = x[::2] + 1")),
    ("views of views", |count| chain(count, "x = x[-n - #:][::-1]")),
    ("uneven pieces", |count| {
        let names = each(count, ", ", |at| format!("p{at}"));
        format!("def k({}): return concatenate(({names}))", each(count, ", ", |at| format!("p{at}: i32[n{at}]")))
    }),
    ("stencils", |count| chain(count, "x = x[:, 1:] + x[:, :-1]")),
    ("padded stencils", |count| chain(count, "x = pad(x[2:] + x[:-2], ((1, 1), (0, 0)))")),
    ("rolls", |count| chain(count, "x = roll(x, 1, # % 2) + x")),
    ("pieces", |count| list(count, "concatenate((@)) * 2", ", ", "x + #")),
    ("stacked reductions", |count| list(count, "stack((@))", ", ", "sum(x ^ #)")),
    ("appended pieces", |count| chain(count, "x = concatenate((x, y[:1] + #))")),
    ("gathers", |count| list(count, "@", " + ", "x[(y[0] + #) % n]")),
    ("chained gathers", |count| chain(count, "x = take_along_axis(y, (x + #) % n, 1)")),
    ("windows", |count| list(count, "@", " + ", "sum(x.ravel()[#:# + 9])")),
    ("reshapes", |count| chain(count, "x = x.T.ravel().reshape(n, n) + 1")),
    ("matmuls", |count| chain(count, "x = i32(f32(x) @ f32(y)) % 5")),
    ("host kernels", |count| chain(count, "x = sort(x, # % 2) + y")),
];

/// Compiles and calls `source`, checks the result, and gives the bytes of all that was allocated meanwhile.
fn bytes_for(name: &str, source: &str) -> usize {
    let reference = interpreter().compile(source).unwrap_or_else(|error| panic!("{name}: {error}"));
    let given = reference.params().iter().map(|param| whole(param.dtype(), &vec![9; param.shape().len()]));
    let given = Vec::from_iter(given);
    let (found, usage) = measure(|| cinn_jit::compile(source)?.with_threads(1).call(&inputs(&given)));
    assert!(found.unwrap() == reference.call(&inputs(&given)).unwrap(), "{name}");
    usage.total
}

#[test]
fn memory_grows_linearly_for_every_shape_of_graph() {
    for (name, make) in SHAPES {
        let [small, large] = [70, 280].map(|count| bytes_for(name, &make(count)));
        assert!(large < 6 * small, "{name}: {small} bytes, then {large}");
    }
}
