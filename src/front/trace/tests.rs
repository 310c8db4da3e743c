use super::*;
use crate::base::error::Result;
use crate::base::tensor::DType;
use crate::front::builder::{Dim, Registries};
use crate::front::parse::MAX_SOURCE;
use crate::ir::graph::Graph;

const HEAD: &str = "def k(x: f32[m, n], y: f32[m, n], i: i32[n], s: f32)";

/// A body stands for a kernel with the parameters of [`HEAD`].
fn kernel(text: &str) -> String {
    if text.contains("def") { text.replace("def k(..)", HEAD) } else { format!("{HEAD}: {text}") }
}

fn graph(text: &str) -> Result<String> {
    let simplified = |graph: Graph| if graph.is_straight() { crate::passes::simplify::simplify(graph) } else { graph };
    parse(&kernel(text), &Registries::global()).map(|graph| simplified(graph).to_string())
}

#[track_caller]
fn same(text: &str, plain: &str) {
    assert_eq!(graph(text).unwrap(), graph(&format!("return {plain}")).unwrap());
}

#[track_caller]
fn refused(text: &str, words: &str) {
    let error = graph(text).unwrap_err();
    let shown = error.to_string();
    assert!(shown.starts_with(|first: char| first.is_ascii_digit()) && shown.len() < 2000, "{shown}");
    assert!(shown.lines().next().unwrap().contains(words), "no {words:?} in {shown}");
}

#[test]
fn precedence_is_pythons() {
    same("return x - y - s", "subtract(subtract(x, y), s)");
    same("return x + y * s", "add(x, multiply(y, s))");
    same("return -x ** y", "negative(power(x, y))");
    same("return x ** -y ** s * x", "multiply(power(x, negative(power(y, s))), x)");
    same("return x * -2 ** 2", "x * -4");
    same("return x * (-2) ** 2", "x * 4");
    same("return i + 1 << 2 & 6 ^ i | 1 == i", "(((((i + 1) << 2) & 6) ^ i) | 1) == i");
    same("return ~i % 3 // +i", "floor_divide(remainder(invert(i), 3), positive(i))");
    same("return -x.T[0] @ y", "matmul(negative(transpose(x)[0]), y)");
}

#[test]
fn literals_are_pythons() {
    same("return i + 0x_fF, i + 0o17, i + 0B1_01, i + 1_000, i + 00", "i + 255, i + 15, i + 5, i + 1000, i + 0");
    same("return x * 1., x * .5, x * 1_0.2_5e-1, x * 2E+2, x * 01.5", "x * 1, x * 0.5, x * 1.025, x * 200, x * 1.5");
    same("return i + 0xe+1", "i + 14 + 1");
    same("return x * 1e999, x * float('-inf')", "x * inf, x * -inf");
    same("return take(x, i, mode=r'cl' \"ip\")", "take(x, i, mode='''clip''')");
    for bad in ["1__0", "1_", "1_.5", "1._5", "0x", "0b2", "1e", "1e_5", "2x", "0x1e5g"] {
        refused(&format!("return x + {bad}"), "not a valid number");
    }
    refused("return x + 017", "0o");
    refused("return x + 0x2j", "not a valid number");
    refused(&format!("return x + {}", "9".repeat(50)), "too large");
}

#[test]
fn layout_changes_nothing() {
    same("\u{feff}def k(..):\r\n\tt = x\r\n        return t\r\n", "x");
    same("def k(..):\r  t = x # é\r\r\x0c\r  return t", "x");
    same("def k(..):\n  '''a\n'b' # \\''' '''\n  return (x + # c\n\ny) * \\\n s", "(x + y) * s");
    same("t = x; u = t + y; pass; return u;", "x + y");
    same("import numpy as np; from a import (b,\n c)\n  # note\ndef k(..): return x", "x");
    same("\n    A = 2\n    def k(..):\n        return x * A\n    ", "x * 2");
    same("größe = x; \u{b5} = y; return größe + \u{3bc}", "x + y");
}

#[test]
fn tuples_and_lists() {
    same("a, (b, c), = x, [y, s]; return [c, b, a]", "s, y, x");
    same("a = b = x + y; a, b = b * s, a; return a, b", "(x + y) * s, x + y");
    same("*a, b = x, y, s; c, *d = a; return (*d, b, c)", "y, s, x");
    same("t = (x,) + (y, s); return t[::-1] + t[-2:9] + t[1:1] + (t[-3],) * 2", "s, y, x, y, s, x, x");
    same("t: tuple[int, int] = x.shape; return len(t), len(x), t[1], add(*t)", "2, m, n, add(m, n)");
    same("a, b = stack((x, y)); return b", "stack((x, y))[1]");
    same("return x[[1, 0]], x[(1, 0)]", "x[array((1, 0))], x[1, 0]");
    same("return x[1:, ::2], x[:, None, ..., :-1:]", "x[1:None:None, None:None:2], x[:, newaxis, ..., :-1]");
    refused("a, b = x, y, s; return a", "3 values into 2");
    refused("a, b = x; return a", "split");
    refused("return x.shape[2]", "out of range");
    refused("return x.shape[::0]", "step");
    refused("return (x, y), s", "a tuple");
    refused("return ()", "at least one");
}

#[test]
fn helpers_are_inlined() {
    same("C = 3\ndef f(a, b=C, *, c: 'any' = 2): return a * b + c\nC = 5\ndef k(..): return f(x)", "x * 3 + 2");
    same("def f(a, /, b=1, c=2) -> np.ndarray | None: return a * b + c\ndef k(..): return f(x, c=y)", "x * 1 + y");
    same("def f(a): return g(a) / n\ndef g(a): return a * C\ndef k(..): return f(f(x))\nC = 2", "x * 2 / n * 2 / n");
    same("def twice(f, a): return f(f(a))\ndef k(..): return twice(np.exp, x)", "exp(exp(x))");
    same("def exp(a): return np.exp(-a)\ndef k(..): e = y; return exp(e)", "exp(-y)");
    same("def n(a): return -a\ndef k(..): return n(x) / n", "-x / n");
    refused("def f(a): return y\ndef k(..): return f(x)", "1:18: unknown name `y`");
    refused("def f(a): return a\ndef k(..): return f(x, y)", "takes 1");
    refused("def f(a): return a\ndef k(..): return f()", "argument for `a`");
    refused("def f(a): return a\ndef k(..): return f(x, a=x)", "two values");
    refused("def f(a, /): return a\ndef k(..): return f(a=x)", "only by position");
    refused("def f(scale): return scale\ndef k(..): return f(scael=x)", "did you mean `scale`");
    refused("def f(a): b = a\ndef k(..): return f(x)", "`f` ends without a `return`");
    refused("def f(a): return g(a)\ndef g(a): return f(a)\ndef k(..): return f(x)", "recursion");
    refused("def exp(x: f32): return exp(x)", "np.exp");
}

#[test]
fn what_is_known_decides_while_compiling() {
    same("return x if x.ndim == 1 else y if x.dtype == f32 else s", "y");
    same("return x * (0 or 2 and 3), x * (not None), x * (1 < 2 <= 2 != 3)", "x * 3, x * True, x * True");
    same("return x if 'a' in ('b', 'a') and s is not None and 3 not in [1] else y", "x");
    same("return x if x.shape == (m, n) and n >= 0 else y", "x");
    assert_eq!(
        graph("return sum(x * j for j in range(1, 4) if j != 2)").unwrap(),
        graph("a, b = x * 1, x * 3; return 0 + a + b").unwrap()
    );
    same("j = y; t = [a * j for j in (2, 3) for a in [x]]; return t + [j]", "x * 2, x * 3, y");
    same("f = lambda a, b=2: lambda c: a * b + c; return f(x)(y)", "x * 2 + y");
    same("def k(..):\n  def f(): return t\n  t = x\n  t = y\n  return f()", "y");
    same("def k(..):\n  for j, a in enumerate((x, y)):\n    if j: return a\n  return s", "y");
    same("def k(..):\n  t = x + y\n  for j in range(3, 0, -2): t *= j\n  return t", "(x + y) * 3 * 1");
    refused("def k(..):\n  if x.ndim > 1: raise ValueError(f'rank {x.ndim}')", "rank {x.ndim}");
    refused("mode = 'up'; assert mode == 'down', f'no {mode!r}'", "no 'up'");
}

#[test]
fn numpys_spellings() {
    same("return x.sum(axis=1), x.max(0), np.max(x, 0)", "sum(x, axis=1), max(x, axis=0), max(x, axis=0)");
    same("return x.reshape(n, m), x.transpose(1, 0), x.ravel()", "reshape(x, (n, m)), x.T, reshape(x, (-1,))");
    same("return x.astype(numpy.int8, copy=False), i.astype(x.dtype), i.astype(float)", "i8(x), f32(i), f64(i)");
    same("return x * math.pi, x * np.e, x * math.sqrt(4), x * int(2.5)", "x * pi, x * e, x * 2, x * 2");
    same("return x + np.finfo(x.dtype).eps, i & iinfo(u8).max", "x + 2 ** -23, i & 255");
    same("return finfo(f16).min, finfo(bf16).tiny", "f16(-65504), bf16(2 ** -126)");
    same("return x / float(n), x / math.prod(x.shape)", "x / (n * 1.0), x / x.size");
}

#[test]
fn annotations() {
    same("def k(..) -> f32[m, n]: return x", "x");
    same("def k(..) -> tuple[np.float32[m * n], f32]: return x.ravel(), s", "x.ravel(), s");
    assert!(graph("D = 4\nT = f16\ndef k(x: T[D, 2 * D, k]): return x, k").unwrap().contains("f16[4, 8, k]"));
    assert!(graph("def k(x: f32[b, w], b: f32[w], w: f32[w]): return x * w + b").unwrap().contains("f32[b, w] = add"));
    refused("def k(..) -> f64[m, n]: return x", "f64[m, n]");
    refused("def k(..) -> (f32, f32): return s", "2 results");
    refused("def k(x): return x", "1:7: a kernel's parameter needs a type");
    refused("def k(x: f23[n]): return x", "unknown dtype `f23`");
    refused("def k(x: f32[n + 1]): return x", "one name or a constant");
    refused("def k(x: f32[-1]): return x", "negative");
    refused("def k(x: f32[]): return x", "expected an expression");
    refused("def k(x: f32, x: f32): return x", "1:15: duplicate");
    refused("def k(n: i32, x: f32[n]): return x", "cannot set a size");
}

#[test]
fn what_is_left_out_says_what_to_write() {
    refused("return x if x > 0 else y", "where");
    refused("def k(..):\n  if s > 0:\n    return x", "one gives `None`");
    refused("def k(..):\n  if x > 0:\n    return x", "2:3: `if` on a tensor's values is left out; write `where");
    refused("return x > 0 and y > 0", "`&`");
    refused("return (x > 0 or y > 0)", "`|`");
    refused("return not x", "`~`");
    refused("return 0 < x + 1 < 2", "(a < b) & (b < c)");
    refused("return max(x, y)", "maximum");
    refused("return min(x, 0)", "minimum");
    refused("x.T = 1; return x", "`.T[...] = `");
    refused("x() = 1; return x", "only a name");
    refused("sort(x); return x", "not used");
    refused("x + 1; return x", "not used");
    refused("def k(..):\n  t = []\n  for j in range(n): t.append(j)\n  return t", "array(items, dtype)");
    refused("def k(..):\n  for j in range(n): x = x[None]\n  return x", "rank");
    refused("return [x for j in y]", "array(items, dtype)");
    refused("t = zip(x.shape); return list(t)[0] + list(t)[0]", "used once");
    refused("def k(..):\n  with errstate(all='raise'): return x", "never raises");
    refused("@jit\ndef k(..): return x", "decorator");
}

#[test]
fn mistakes_are_named() {
    refused("return sigmod(x)", "did you mean `sigmoid`");
    refused("return np.sqtr(x)", "did you mean `sqrt`");
    refused("total = x; return totl", "did you mean `total`");
    refused("return x.shpae", "did you mean `shape`");
    refused("return x \u{2212} y", "minus sign");
    refused("return\u{a0}x", "no-break space");
    refused("return take(x, i, mode=\u{2018}clip\u{2019})", "smart quote");
    refused("return x\0", "U+0000");
    refused("return (x", "never closed");
    refused("return (x]", "does not match");
    refused("return 'x", "never closed");
    refused("return x +", "the line ends");
    refused("return x y", "found `y`");
    refused("return exp + 1", "not called");
    refused("return x(1)", "only a function");
    refused("return sum(axis=0, x)", "positional");
    refused("return sum(x, axis=0, axis=1)", "twice");
    refused("def k(..):\n    t = x\n  return t", "3:3: the indentation");
    refused("def k(..):\nreturn x", "indented");
    refused("# def", "no `def`");
}

#[test]
fn errors_show_the_line() {
    let error = graph("\u{feff}# a\r\n\rdef k(é: f32):\r\n\treturn é + größe\r\n").unwrap_err();
    assert_eq!(error.to_string(), "4:13: unknown name `größe`\n  |\n4 |  return é + größe\n  |             ^^^^^");
    refused(&format!("return {0}oops + {0}x", "x + ".repeat(5000)), "1:20062: unknown name");
    refused(&format!("return {}", "é".repeat(5000)), "unknown name");
}

#[test]
fn bare_expressions() {
    let param =
        |name, shape, weak| ExpressionParam { name, dtype: if weak { DType::F64 } else { DType::F32 }, shape, weak };
    let params = [param("a", vec![Dim::Fixed(3)], false), param("b", vec![], true)];
    let parsed = |text| parse_expression(text, &params, &Registries::global());
    let graph = parsed(" a * b, b\n").unwrap();
    assert_eq!(Vec::from_iter(graph.outputs.iter().map(|&id| graph.nodes[id].dtype)), [DType::F32, DType::F64]);
    for bad in ["", "a = b", "a\nb", "c", "None"] {
        assert!(parsed(bad).is_err_and(|error| error.to_string().starts_with("1:")), "{bad}");
    }
}

#[test]
fn limits_hold_on_a_small_stack() {
    let nested = |open: &str, close: &str, depth| format!("return {}x{}", open.repeat(depth), close.repeat(depth));
    let doubling = |first: &str, next: &str| format!("t = {first}; {}return x", format!("t = {next}; ").repeat(300));
    let helpers = |count: usize, body: &str| {
        let def = |at: usize| format!("def f{}(a): return {}\n", at + 1, body.replace('f', &format!("f{at}")));
        format!("def f0(a): return a\n{}def k(..): return f{count}(x)", String::from_iter((0..count).map(def)))
    };
    let checks = move || {
        for (open, close) in [("(", ")"), ("-", ""), ("abs(x + ", ")"), ("-(", ")"), ("y ** ", "")] {
            graph(&nested(open, close, 200)).unwrap();
            refused(&nested(open, close, 201), "nesting");
        }
        graph(&nested("", " + y", 100_000)).unwrap();
        refused(&nested("", " + y", 100_001), "100,000");
        same(&nested("", ".T[:]", 5000), "x");
        same(&helpers(20_000, "f(a)"), "x");
        refused(&helpers(60, "f(f(a))"), "100,000");
        refused(&doubling("x,", "t + t"), "too large");
        refused(&doubling("x,", "t, t"), "too large");
        refused(&doubling("x,", "*t, *t"), "too large");
        refused(&doubling("x,", "t,"), "nesting");
        refused(&doubling("3", "t * t"), "128 bits");
        refused("def k(..):\n  t = []\n  for j in range(10 ** 9): t.append(x)\n  return t", "array(items, dtype)");
        refused("return [x for j in range(1000) for l in range(1000)]", "100,000");
        refused("t = [x]; t.append(t); return array(t)", "nesting");
        refused(&nested("lambda: ", "", 101), "nesting");
        refused(&nested("[", " for j in y]", 199), "more than 12 deep");
        refused(&nested("[x for j in ", "]", 101), "nesting");
        refused(&nested("x if m else ", "", 201), "nesting");
        refused(&nested("not ", "", 201), "nesting");
        let blocks = |head: &str, depth| String::from_iter((1..=depth).map(|at| format!("\n{}{head}", " ".repeat(at))));
        graph(&format!("def k(..):{} x += 1", blocks("for j in range(n):", 32))).unwrap();
        refused(&format!("def k(..):{} x += 1", blocks("for j in range(n):", 101)), "nesting");
        refused(&format!("def k(..):{} x += 1", blocks("if True:", 101)), "nesting");
        refused("return (x,) * 10 ** 30", "too large");
        refused(&format!("return x #{}", " ".repeat(MAX_SOURCE)), "1 MiB");
        refused(&format!("def k({}): pass", String::from_iter((0..1025).map(|at| format!("a{at}: f32,")))), "1,024");
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(checks).unwrap().join().unwrap();
}

#[test]
fn no_mutation_panics() {
    let text = "def f(a, b=(1, [2]), *, c: t[1]=3): return a[*b[:1], ::2] ; \n\
                def k(x: f32[n, 4]) -> tuple[f32[2]]:\n 'é'\n p, *q = r = -x.T ** 2, x < 1e1\n return f(p, c=q),";
    let statements = "def k(x: f32[n, 4], j: i64):\n for i, (r,) in enumerate(zip(x)):\n  if 0 < i < j or not j: r[:j] += 1\n  \
                      else: x[i], t = 2, [a for a in (1,) if a]\n assert j, 'j'\n return (lambda: x if j else -x)()";
    [text, statements].into_iter().for_each(mutate);
}

fn mutate(text: &str) {
    graph(text).unwrap();
    let characters = Vec::from_iter(text.chars());
    for at in 0..characters.len() {
        let (before, after) = (String::from_iter(&characters[..at]), String::from_iter(&characters[at + 1..]));
        for other in ["", " ", "\n", "*", ",", ":", "=", ";", ".", "()", "[]", "0", "x", "'", "\\", "-"] {
            if let Err(error) = parse(&format!("{before}{other}{after}"), &Registries::global()) {
                assert!(error.to_string().contains(" | "), "{before}{other}{after}: {error}");
            }
        }
    }
}
