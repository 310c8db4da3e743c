"""`explain` speaks of the user's lines and names, draws a picture, and runs nothing."""

import pickle
from xml.etree import ElementTree

import cinn_jit
import numpy as np
import pytest
from cinn_jit import jit, prange


def words(svg):
    return ["".join(text.itertext()).replace("\xa0", " ") for text in ElementTree.fromstring(svg).findall("{*}text")]


def scaled(x):
    return x * 2


def smooth(u, steps):
    for _ in range(steps):
        u[1:-1] = scaled(u[2:] + u[:-2])  # </text><script>alert("&")</script>
    return np.sort(u)


def test_a_notebook_shows_the_picture_and_a_users_text_stays_text():
    u = np.arange(50.0)
    explanation = jit(smooth).explain(u, 3)
    assert (u == np.arange(50.0)).all()
    shown = words(explanation.svg)
    assert {"into u[1:-1]", "u[2:]", "f64[48]", "result", "def scaled(x):", "test_explain.py"} <= set(shown)
    assert f"Loop at line {smooth.__code__.co_firstlineno + 1}" in shown
    assert any(line.endswith('# </text><script>alert("&")</script>') for line in shown)
    assert explanation.svg in explanation._repr_html_()
    assert "<script" not in explanation._repr_html_()


def test_it_is_a_string_with_the_users_lines():
    text = jit(smooth).explain(np.ones(9), 3)
    assert f"loop at line {smooth.__code__.co_firstlineno + 1}: for _ in range(steps)\n" in text
    assert "block" not in text
    copy = pickle.loads(pickle.dumps(text))
    assert (copy, copy.svg) == (text, text.svg)


def test_only_one_kernel_has_a_picture():
    function = jit(lambda x, tag: x + len(tag))
    function(np.ones(2), "<b>")
    assert function.explain().svg is None
    assert "tag = &#x27;&lt;b&gt;&#x27;" in function.explain()._repr_html_()
    assert "f32[n] · ElementWise" in words(cinn_jit.compile("def k(x: f32[n]): return exp(x)").explain().svg)


def test_a_plan_has_the_calls_sizes_and_strides():
    plan = jit(smooth).emit("plan", np.ones(2000)[::2], 10**18)
    assert "over [998]" in plan
    assert "Read f64 u[2:]: Step(2)" in plan
    assert "host kernel `sort`" in plan
    with pytest.raises(ValueError, match="svg"):
        jit(smooth).emit("llvm", np.ones(3), 1)


def test_it_says_where_the_order_of_a_total_is_free():
    def total(x, rounds):
        found = 0.0
        for i in rounds(len(x)):
            found += x[i]
        return found

    assert "another order" in jit(lambda x: total(x, prange)).explain(np.ones(3))
    assert "another order" not in jit(lambda x: total(x, range)).explain(np.ones(3))


def test_a_loop_in_pythons_library_has_its_name():
    text = jit(lambda x: sorted([value for value in x if value > 0], key=abs)).explain(np.ones(3))
    assert "loop in `sorted` at line" in text
