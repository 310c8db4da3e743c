"""The text that is compiled is the code that is loaded, and means what it does to Python."""

import contextlib
import importlib
import importlib.util
import linecache
import os
import select
import subprocess
import sys
import textwrap
import warnings

import cinn_jit
import numpy as np
import pytest
from cinn_jit import check, jit
from numpy.testing import assert_array_equal

X = np.array([1.0, -2.0, 4.0])


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return tmp_path / "edited.py"


def load(path, text):
    path.write_bytes(text.encode())
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def python(folder, *args, input=None):
    command = [sys.executable, "-B", *args]
    done = subprocess.run(command, input=input, cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


EDITS = [
    ("def f(a, b): return a - b", "def f(a, b): return b - a"),
    ("def f(a, b): return a - b", "def f(b, a): return a - b"),
    ("def f(a, b): return a - b", "def f(a, *, b): return a - b"),
    ("def f(a, b): return a - b", "def f(a, /, b): return a - b"),
    ("def f(a): return a[1:]", "def f(a): return a[:1]"),
    ("def f(a): return a.astype('f4')", "def f(a): return a.astype('f8')"),
    ("def f(a): return a.sum(axis=1, keepdims=0)", "def f(a): return a.sum(keepdims=1, axis=0)"),
    ("def f(a): return a + 1", "def f(a): return a + 1.0"),
    ("def f(a): return a + 1", "def f(a): return a + True"),
    ("def f(a): return a * 0.0", "def f(a): return a * -0.0"),
    ("def f(a): return a, (1, 0.0)", "def f(a): return a, (1, -0.0)"),
    ("def f(a): return a", "def f(a): return -a"),
    ("def f(a): a += 1; a *= 2", "def f(a): a *= 2; a += 1"),
    ("def f(a): return (lambda b: a - b)(2)", "def f(a): return (lambda b: b - a)(2)"),
    ("def f(a): return [a - b for b in a]", "def f(a): return [b - a for b in a]"),
    ("def f(a): return a.__b", "def f(a): return a.__c"),
    ("def f(a):\n if a:\n  a += 1\n  a += 2", "def f(a):\n if a:\n  a += 1\n a += 2"),
    ("def f(a): return a + 1", "def f(a):\n nonlocal b"),
    ("f = lambda a, b: a - b", "f = lambda a, b: b - a"),
    ("def f(a): return a", ""),
]


@pytest.mark.parametrize("old, new", EDITS)
def test_no_edit_gets_through(path, old, new):
    module = load(path, old)
    path.write_text(new + "\n")
    with pytest.raises(OSError, match="has changed"):
        jit(module.f)


@pytest.mark.parametrize("text", ["def f(a, b): return {}\n", "f = lambda a, b: {}\n"])
def test_each_version_of_a_file_runs_its_own_text(path, text):
    first, other = load(path, text.format("a - b")), load(path, text.format("a - b"))
    assert jit(first.f)(1, 3) == -2
    before = path.stat()
    second = load(path, text.format("b - a"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (jit(second.f)(1, 3), jit(other.f)(1, 3)) == (2, -2)


def test_a_stale_pyc_does_not_run_the_new_text(path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    load(path, "def f(a, b): return a - b\n")
    before = path.stat()
    path.write_bytes(b"def f(a, b): return b - a\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    assert module.f(1, 3) == -2
    with pytest.raises(OSError, match="has changed"):
        jit(module.f)


def test_an_edit_elsewhere_does_not_matter(path):
    text = "import numpy as np\ndef f(x):\n    return np.negative(x) + np.ones(3)\ng = lambda x: np.square(x)\n"
    module = load(path, text)
    path.write_text("def f(x): return x\n\n" + text)
    assert jit(module.g)(3) == 9
    linecache.clearcache()
    path.write_text("def f(x): return x\n\n\n" + text + "not valid (\n")
    assert_array_equal(jit(module.f)(X), 1 - X)
    with pytest.raises(ValueError, match="edited.py:6:"):
        jit(module.f)(np.ones(2))


SURROUNDINGS = [
    "from __future__ import annotations\ndef f(x):\n def g(y: Missing) -> int: return y + 1\n return g(x)",
    "def f(x):\n def g(y: int) -> int: return y + 1\n return g(x)",
    "from numpy import add\nimport numpy as np\ndef f(x): return np.abs(add.reduce(x + np.ones(1)))",
    "np = __import__('numpy')\ndef f(x): return np.add(x, 1)",
    "from os import sep as x\ndef f(x): return (lambda x: x.sum())(np.add(x, 1))\nimport numpy as np",
    "def make():\n import numpy as np\n def f(x): return np.add(x, 1)\n return f\nf = make()",
    "def f(x): return x + 1 if x > 1 else f(x + 1)",
    "def f(x): return x + 1 if x is not None else super()",
    "def make():\n def f(x): return x + 1 if x > 1 else f(x + 1)\n return f\nf = make()",
    "def make(k):\n global f\n def f(x): return x + k\nmake(1)",
    "class A:\n K = 1\n @staticmethod\n def f(x, g=lambda: 0): return x + A.K\nf = A.f",
    "def same(f): return f\n@same\n@(\n same\n)\ndef f(\n x\n):\n '''a\nb'''\n# c\n return x + \\\n1",
    "def \u00b5(x): return x + 1\nf = \u03bc",
    "\ufeffdef f(x):\r\n\treturn x + 1\r\n",
    "def f(x):\n\x0c  return x + 1",
    "def f(x):\n  if x < 0:\n    x = 0\n  \\\n  x += 1\n  return x",
    "f = [lambda x: x + k for k in [1]][0]",
    "f = ['\u00e9', lambda x: 1.5, lambda x: 3, lambda x: 2.5][2]",
    "f = (lambda x:\n  x  # a comment\n+ 1)",
    "f = (lambda g=lambda x: x + 1: g)()",
    "def f(x): return 1e0.real * 1j.imag + x",
    *["def f[T: (int, float), *U](x: T) -> T:\n def g[V](y: V): return y + 1\n return g(x)"]
    * (sys.version_info >= (3, 12)),
]


@pytest.mark.parametrize("text", SURROUNDINGS)
def test_a_function_is_found_wherever_it_stands(path, text):
    f = load(path, text).f
    assert jit(f)(2) == f(2) == 3


def test_what_is_left_out_is_not_taken_for_an_edit():
    count = 0

    def counts(x):
        nonlocal count
        count += 1

    def has_a_class(x):
        class Inner:
            pass

    for function, word in [(counts, "outside this `def`"), (has_a_class, "class")]:
        with pytest.raises(NotImplementedError, match=word):
            jit(function)(1)


def test_python_does_not_warn_twice(path):
    with warnings.catch_warnings(action="ignore"):
        module = load(path, "f = lambda x: x if '\\d' == r'\\d' else 0\n")
    with warnings.catch_warnings(action="error"):
        assert jit(module.f)(2) == 2


def test_a_local_without_a_value_is_not_the_global(path):
    module = load(path, "real = 1\ndef f(x):\n    real = real + x.real\n    return real\n")
    with pytest.raises(NameError):
        jit(module.f)(X)


@pytest.mark.parametrize("hook", ["false", "true"])
def test_assertions_that_pytest_has_rewritten(tmp_path, hook):
    text = """
        import pathlib, cinn_jit, numpy as np, pytest

        def kept(a, b):
            assert np.ndim(a) == 0 and b > 0, "no"
            return a - b

        def edited(a, b):
            assert b > 0
            return a - b  # here

        def test():
            path = pathlib.Path(__file__)
            path.write_text(path.read_text().replace("a - b  # here", "b - a  # here"))
            assert cinn_jit.jit(kept)(1, 3) == -2
            with pytest.raises(OSError, match="has changed"):
                cinn_jit.jit(edited)
    """
    (tmp_path / "test_edited.py").write_text(textwrap.dedent(text))
    assert "1 passed" in python(tmp_path, "-m", "pytest", "-o", f"enable_assertion_pass_hook={hook}")


@pytest.mark.parametrize("flag", ["-O", "-OO"])
def test_optimised_python_has_no_assertions(tmp_path, flag):
    text = """
        import cinn_jit

        class A:
            def f(x):
                "A docstring."
                assert '\u00e9' == (
                    x), "no"; x += 1; assert x < 0
                return x + 1

        print(cinn_jit.jit(A.f)(1))
    """
    (tmp_path / "main.py").write_bytes(textwrap.dedent(text).encode())
    assert python(tmp_path, flag, "main.py") == "3\n"


def test_tracing_and_warm_code_change_nothing(path):
    f, before = load(path, "def f(x):\n    y = x + 1\n    return y * 2\n").f, sys.gettrace()

    def trace(*_):
        return trace

    sys.settrace(trace)
    try:
        assert [f(1) for _ in range(100)][-1] == jit(f)(1) == 4
    finally:
        sys.settrace(before)


def test_replaced_code_is_followed():
    def helper(x):
        return x + 1

    def f(x):
        return helper(x) * 2

    jitted = jit(f)
    assert jitted(1) == 4
    helper.__code__ = (lambda x: x + 2).__code__
    assert jitted(1) == 6
    f.__code__ = (lambda y: np.exp(helper(y) * 0)).__code__
    assert jitted(y=1) == 1
    assert "exp" in jitted.explain() and "exp" in jitted.explain(X)
    check(jitted, X)
    jitted.__code__, jitted.__defaults__ = (lambda x: -helper(x)).__code__, (5,)
    assert jitted() == f() == -7


needs_kept_input = pytest.mark.skipif(sys.version_info < (3, 13), reason="older Pythons do not keep their input")
INPUT = "import cinn_jit, numpy as np\ndef f(x):\n    return np.add(x, 1)\n\n"
INPUT += "print(cinn_jit.jit(lambda x: f(x) * 2)(2))\n"


@needs_kept_input
def test_a_command(tmp_path):
    assert python(tmp_path, "-c", INPUT) == "6\n"


@needs_kept_input
def test_the_basic_repl(tmp_path):
    assert python(tmp_path, "-i", input=INPUT + INPUT.replace("1", "2")).split() == ["6", "8"]


@needs_kept_input
@pytest.mark.skipif(not hasattr(os, "openpty"), reason="it needs a pseudo-terminal")
def test_the_repl_of_a_terminal(tmp_path):
    keyboard, terminal = os.openpty()
    settings = {"TERM": "xterm", "PYTHON_HISTORY": str(tmp_path / "history")}
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    with subprocess.Popen([sys.executable, "-q"], env=os.environ | settings, **streams) as repl:
        os.close(terminal)
        text = "import cinn_jit, os\nf = lambda x: x + 20\ndef g(x): return f(x) * 2\n\n"
        os.write(keyboard, f"{text}os._exit(cinn_jit.jit(g)(1))\nos._exit(1)\n".encode())
        with contextlib.suppress(OSError), open(keyboard, "rb", buffering=0) as screen:
            while select.select([screen], [], [], 120)[0] and screen.read(4096):
                pass
        assert repl.wait(10) == 42


def notebook(folder, *cells):
    pytest.importorskip("IPython")
    script = f"""
        import os; os.environ["IPYTHONDIR"] = os.getcwd()
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        for cell in {cells!r}:
            shell.run_cell(cell).raise_error()
    """
    return [line[2:] for line in python(folder, "-c", textwrap.dedent(script)).splitlines() if line.startswith("= ")]


def test_notebook_cells_and_magics(tmp_path):
    cells = [
        "import numpy as np\nfrom cinn_jit import jit\ndef f(x): return np.add(x, 1)\nprint('=', jit(f)(1))",
        "%%time\n@jit\ndef f(x):\n    return np.add(x, 2)\nprint('=', f(1))",
        "%%time\nimport math\n%pwd\ndef f(x): return np.add(x, math.floor(3.5))\ng = lambda x: f(x) + 1",
        "print('=', jit(f)(1), jit(g)(1))",
        "%time print('=', jit(lambda x: x + 5)(1))",
        "%%timeit -n1 -r1\ndef f(x): return np.add(x, 6)\nprint('=', jit(f)(1))",
    ]
    assert notebook(tmp_path, *cells) == ["2", "3", "4 5", "6", "7"]


@pytest.mark.parametrize("mode", ["2", "2 --full"])
def test_autoreload(tmp_path, mode):
    text = "import cinn_jit, numpy as np\ndef helper(x):\n    return np.add(x,\n        1)\n"
    text += "@cinn_jit.jit\ndef f(x):\n    return helper(x) * 2\n"
    (tmp_path / "model.py").write_text(text)

    def edit(new, seconds):
        return f"open('model.py', 'w').write({new!r}); os.utime('model.py', (time.time() + {seconds},) * 2)"

    show = "print('=', held[0](1), model.f(1))"
    cells = ["%load_ext autoreload", f"%autoreload {mode}", "import os, time, model; held = [model.f]", show]
    cells += [edit(text := text.replace("1)", "2)"), 10), show]
    cells += [edit(text := text.replace("2)", "added(x))") + "def added(x): return 3\n", 20), show]
    cells += [edit(text.replace("* 2", "* 10"), 30), show]
    assert notebook(tmp_path, *cells) == ["4 4", "6 6", "8 8", "40 40"]


_Private__GAIN, __GAIN = 10, -1


def keywords(__by=0, _Private__by=0):
    return __by - _Private__by


class _Private:
    __shift = 100

    def __init__(self):
        self.__k, self.__k__ = 2, 5
        vars(self)["__k"] = -1

    def __scaled(self, __x, *, __times=3):
        def __inner(__y):
            return __y * self.__k * __times

        return __inner(__x)

    def apply(self, x):
        __local = self.__scaled(x) + keywords(__by=1000)
        return _Private__local + __GAIN + self.__shift + self.__k__  # noqa: F821

    def wrong(self, x):
        return self.__k + x.__nothing

    def closure(self):
        __k = 7
        return lambda x: x * __k + self.__k


def test_private_names():
    model = _Private()
    assert jit(model.apply)(1) == model.apply(1) == 1121
    assert jit(model.closure())(1) == 9
    with pytest.raises(AttributeError, match=r"(?s)`_Private__nothing`.*return self.__k \+ x.__nothing"):
        jit(model.wrong)(X)


STRINGS = [
    r"'a\x62\143\0\18\1234\u00e9\U0001F600'",
    r"'\a\b\f\n\r\t\v\\\'\"'",
    r"r'\x62\'' R'\\' u'\x62' '' U'''\''''",
    "'a\\\nb' r'c\\\nd'",
    "'a\\\r\nb' '''c\r\nd\re''' r'''f\r\ng'''",
    "'\\\\x62 \u00e9\\\\'",
]


@pytest.mark.parametrize("literal", STRINGS)
def test_a_string_is_pythons(literal):
    kernel = cinn_jit.compile(f"def k(text): return 1 if text == {literal} else 0")
    assert (kernel(eval(literal)), kernel("")) == (1, 0)


@pytest.mark.parametrize("literal", [r"'\N{DIGIT ONE}'", r"'\ud800'", r"'\x6'", "b'a'"])
def test_other_strings_are_refused(literal):
    with pytest.raises(cinn_jit.Error, match="left out|character|digits"):
        cinn_jit.compile(f"def k(x): return x == {literal}")


def test_docstrings_and_messages_may_hold_anything():
    kernel = cinn_jit.compile("def k(x):\n '\\xi \\N{DIGIT ONE}'\n assert x > 0, 'a \\N{DIGIT ONE}'\n return x")
    assert kernel(2) == 2


def test_an_op_has_the_defaults_of_its_function(path):
    module = load(path, "import numpy as np\ndef shifted(x, by=2, *, kind=np.float32): return kind(x) + by\n")
    cinn_jit.register_op(module.shifted, "ElementWise")
    assert cinn_jit.evaluate("shifted(1.0)") == 3
    module = load(path, "e = 5\ndef edited(x, by=2): return x + by\ndef outer(x, by=e): return x + by\n")
    path.write_text(path.read_text().replace("2", "30"))
    for function in (module.edited, module.outer):
        with pytest.raises(TypeError, match="defaults"):
            cinn_jit.register_op(function, "ElementWise")
