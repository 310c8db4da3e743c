"""Lists, dicts, sets, namedtuples and generators whose items only the call knows."""

import bisect
import collections
import heapq
import itertools
from typing import NamedTuple

import cinn_jit
import numpy as np
import pytest
from cases import Cases
from cinn_jit import jit

X = np.array([3.0, -1.0, 4.0, -1.5, 5.0, 9.0, 2.0])
K = np.array([3, 1, 4, 1, 5, 0, 3])
VECTORS = (X,), (-abs(X),), (X[:1],), (X[:0],), (K,)
KEYS = (K,), (K[:0],), (K.astype("u1"),), (X,)
COUNTS = (0,), (1,), (7,), (-2,)
CASES = Cases()
on = CASES.on
Point = collections.namedtuple("Point", "x y weight", defaults=[1])


class Span(NamedTuple):
    start: int
    stop: int


@on(*VECTORS)
def appended(x):
    found = []
    for i in range(len(x)):
        if x[i] > 0:
            found.append(i)
    return found, np.array(found), np.array(found, np.int16), len(found), bool(found)


@on(*VECTORS)
def mixed_items(x):
    items = [0, None]
    for value in x:
        items.append(value if value > 2 else 0.5)
    return items, items[-1], items[2:], items[::-1]


@on(*VECTORS)
def comprehensions(x):
    return [v * 2 for v in x if v > 0], [(i, j) for i in range(len(x)) for j in range(i) if x[i] < x[j]]


@on(*COUNTS)
def nested_lists(n):
    table = [[0] * n for _ in range(n)]
    for i in range(n):
        for j in range(n):
            table[i][j] = i * j + (table[i - 1][j] if i else 0)
    return table, np.array(table)


@on(*COUNTS)
def rows_that_are_one_list(n):
    table = [[0] * 2] * n
    for i in range(n):
        table[i][0] += 1
    return table


@on(*VECTORS)
def every_list_method(x):
    items = list(x)
    items.insert(1, 7)
    items.extend(items)
    items += [1.5, 2]
    items.remove(7)
    items.reverse()
    last, first = items.pop(), items.pop(0)
    del items[0]
    copy = items.copy()
    items.clear()
    return items, copy, last, first, copy.count(7), 7 in copy, 8 not in copy, copy + [1], 2 * copy


@on(*VECTORS)
def slices_of_a_list(x):
    items = list(x)
    items[1:3] = [0, 0, 0]
    del items[-2:]
    return items


@on((X, 2), (X, 7), (X, -7), (X, -8))
def index_out_of_range(x, k):
    return [v for v in x][k]


@on(*VECTORS)
def sorted_by_keys(x):
    pairs = [(abs(v), i) for i, v in enumerate(x)]
    pairs.sort(reverse=True)
    return pairs, sorted(x), sorted(range(len(x)), key=lambda i: -int(x[i]) // 2), sorted(pairs, key=lambda p: p[1] % 2)


@on((X,), (K,))
def sorted_few(x):
    low, high = sorted((x[0], x[1]))
    return low, high, np.zeros(sorted([3, 1, 2])).shape


@on(*VECTORS)
def builtins_of_lists(x):
    items = [v - 1 for v in x]
    return sum(items), any(items), all(items), min(items, default=None), max(items, key=abs, default=0)


@on(*VECTORS)
def heap(x):
    items = [(v, i) for i, v in enumerate(x)]
    heapq.heapify(items)
    for i in range(len(x)):
        heapq.heappush(items, (x[i] % 3, -i))
    layout, order = items.copy(), []
    heapq.heappushpop(items, (1, 1))
    while items:
        order.append(heapq.heappop(items))
    return layout, order


@on(*VECTORS)
def bisected(x):
    items = []
    for v in x:
        bisect.insort(items, v)
    return items, bisect.bisect_left(items, 3)


@on((K, 0), (K, 4))
def a_list_that_grows_under_its_loop(successor, start):
    order, seen = [start], {start}
    for node in order:
        if successor[node] not in seen:
            seen.add(successor[node])
            order.append(successor[node])
    return order, seen


@on(*COUNTS)
def swapped_lists(n):
    old, new = [1], []
    for i in range(n):
        new.clear()
        for v in old:
            new.append(v * 0.5)
        new.append(i)
        old, new = new, old
    return old, new, old is new, old == new


@on(*COUNTS)
def rebound_list(n):
    items = []
    for i in range(n):
        items = items + [i]
    return items


@on((X,), (X[:1],), (X[:0],))
def lists_of_arrays(x):
    parts = [x[:i] * 2 for i in range(1, len(x) + 1)]
    rows = [x + v for v in x]
    return parts, np.concatenate(parts), np.stack(rows, 1), np.vstack(rows), np.hstack(parts), np.array(rows)


@on((X,))
def views_in_a_list_are_views(x):
    parts = [x[i:] for i in range(len(x))]
    for part in parts:
        part[0] += len(part)
    return parts


@on(*VECTORS)
def a_list_as_an_operand(x):
    places = [i for i in range(len(x)) if i % 2 == 0]
    values = [v for v in x]
    return np.sum(values), x + values, x[places] if places else None


@on(*KEYS)
def counted(keys):
    counts = {}
    for key in keys:
        counts[key] = counts.get(key, 0) + 1
    return counts, len(counts), list(counts), list(counts.values()), [k * v for k, v in counts.items()]


@on(*KEYS)
def grouped(keys):
    groups = {}
    for i, key in enumerate(keys):
        groups.setdefault((key % 2, key > 2), []).append(i)
    return groups


@on(*KEYS)
def keys_keep_their_order(keys):
    table = {key: i for i, key in enumerate(keys)}
    for key in keys[:2]:
        table.pop(key, None)
    for key in keys[:1]:
        table[key] = -1
    last = table.popitem() if table else None
    return table, last, table | {9: 9}, 4 in table, 4.0 in table.keys(), 2 in table.values()


@on((K, 4), (K, 2))
def missing_key(keys, wanted):
    return {key: 1.5 for key in keys}[wanted]


@on((K,))
def dict_changed_in_a_loop(keys):
    table = dict(zip(keys, keys))
    for key in table:
        table[key + 10] = 0


@on(*KEYS)
def sets(keys):
    a, b = set(keys), {k + 1 for k in keys}
    a.discard(3)
    return a, sorted(a | b), a & b, a - b, a ^ b, a <= b, len(a), max(b, default=0), a.isdisjoint(b)


@on((X, "a"), (X, "c"))
def dicts_of_constants(x, key):
    ops = {"a": np.negative, "b": np.abs}
    sizes = dict(rows=1, **{"columns": len(x)})
    return ops.get(key, np.square)(x).reshape(sizes["rows"], sizes["columns"]), key in {"a", "b"}, {key: x[0]}


@on((X, 0), (X, 2), (X, -3), (X, 3))
def a_tuple_by_a_late_index(x, k):
    return [(1, 2.5, x[0])[k + i - i] for i in range(len(x))]


@on(([1, 2], X), ([], X), ([0.5] * 40, K), ([(1, 2)], X[:0]))
def argument_is_changed(items, x):
    for v in x:
        items.append(v)
    return items


@on(([[1], [2, 3]], {1: [2.0]}, {4}))
def nested_arguments_are_changed(rows, table, seen):
    for i, row in enumerate(rows):
        row.append(i)
        table.setdefault(i, []).append(0.5)
        seen.add(len(row))
    return rows[0]


@on(([1, 2, 3], 5))
def an_error_leaves_the_changes(items, n):
    for _ in range(n):
        items.pop()


SHARED = [1, 2]


@on((SHARED, SHARED), ([1, 2], [1, 2]))
def one_list_twice(a, b):
    a.append(3)
    return len(b), sum(b)


@on(([X, X[:3], X[1:]], K % 3))
def argument_by_a_late_index(arrays, picks):
    return [arrays[k][-1] for k in picks]


@on(({1: 0.5, 3: 2.0, 9: 1.0}, K), ({}, K))
def dict_argument_by_a_late_key(table, keys):
    return sum(table.get(key, 0) for key in keys)


@on(({"a": 1.0, "b": 2.0},), ({"b": 3.0},))
def dict_argument_by_constants(table):
    return [(key, value * 2) for key, value in table.items()], table.get("a", 7), "a" in table, len(table)


@on(*VECTORS)
def namedtuples(x):
    best, points = Point(0, y=0.0), []
    for i, v in enumerate(x):
        if v > best.y:
            best = best._replace(x=i, y=v)
        points.append(Span(i, stop=i + best.weight))
    return best, points, [p.stop for p in points], best._asdict()


@on((Point(1, 2.0), X))
def namedtuple_argument(point, x):
    return [point] * len(x), point._replace(x=5)


def runs_of(x):
    start = 0
    for i in range(1, len(x) + 1):
        if i == len(x) or (x[i] > 0) != (x[start] > 0):
            yield start, i
            start = i


def endless(buffer):
    while True:
        buffer[0] += 1
        yield buffer


@on(*VECTORS)
def generator_function(x):
    total = 0
    for start, stop in runs_of(x):
        if start == 2:
            continue
        total += x[start:stop].sum()
        if total > 100:
            break
    else:
        total = -total
    return total, list(runs_of(x)), [i * a for i, (a, _) in enumerate(runs_of(x))]


@on(*COUNTS)
def generator_without_end(n):
    seen = []
    for buffer in endless(np.zeros(1)):
        if buffer[0] > n:
            return seen
        seen.append(buffer[0])


@on((X, K), (X[:5], K))
def generators_stop_early(x, k):
    return any(x[i] > 3 for i in k), next(i for i in k if x[i] < 0), next((v for v in x if v > 99), None)


@on(*VECTORS)
def a_generator_sees_changes(x):
    scale, found = 1, []
    for v in (v * scale for v in x):
        scale += 1
        found.append(v)
    return found


@on(*VECTORS)
def iteration_tools(x):
    return (
        list(map(abs, filter(lambda v: v < 4, x))),
        [a - b for a, b in itertools.pairwise(x)],
        list(itertools.accumulate(x)),
        sum(i * j for i, j in itertools.product(range(len(x)), repeat=2)),
        len(list(itertools.combinations(x, 2))),
    )


@on(*COUNTS)
def recursion_with_a_list(n):
    def visit(k, found):
        if k > 0:
            visit(k - 2, found)
            found.append(k)

    found = []
    visit(n, found)
    return found


@on(*COUNTS, (40,))
def appended_numbers_change_their_type(n):
    grown, changed, emptied = [], [], []
    for i in range(n):
        grown.append(i if i < 5 else np.int8(i) if i < 20 else i / 2)
        changed.append(i)
        changed[i // 2] = changed[-1] + 0.5 if i > 5 else changed[0] + 1
        emptied.append(i if i % 3 else 0.25)
        if i < 30:
            grown.append(emptied.pop())
    return grown, changed, emptied, np.array(changed), grown == changed, sorted(emptied)


@on((3,), (300,))
def a_list_that_is_a_shape(n):
    shape = []
    for i in range(3):
        shape.append(i + 1)
    return np.zeros(shape + [n]).shape


@on((X,))
def a_list_changes_while_it_is_reversed(x):
    popped, halved, grown, seen = [1, 2, 3, 4], [1, 2, 3, 4], [1, 2], []
    for item in reversed(popped):
        seen.append(item + popped.pop())
    for place, item in enumerate(reversed(halved)):
        seen.append(10 * item + place)
        del halved[2:]
    for item in reversed(grown):
        grown.append(item)
    return seen, popped, halved, grown, x + len(seen)


@on((X,), (K,))
def a_product_has_the_items_from_before_its_loop(x):
    items, y, total = [1, 2], x[:3].copy(), 0
    for a, b, c in itertools.product(items, items, y):
        total = total * 2 + a + b + c
        items[0], y[0] = 5, 7
    return total


@pytest.mark.parametrize(("function", "inputs"), CASES)
def test_as_in_python(function, inputs, behaves_as_python):
    behaves_as_python(function, inputs)


def test_a_new_length_compiles_nothing():
    function = jit(argument_is_changed)
    for n in (1, 5, 50, 500):
        function([1.5] * n, X)
    before = function.explain()
    assert function([2.5] * 77, X)[76:78] == [2.5, 3.0] and function.explain() == before


def test_an_argument_comes_back_as_itself():
    inner = [1]
    rows = [inner, inner]
    assert jit(nested_arguments_are_changed)(rows, {}, set()) is inner and rows[1] is inner and inner == [1, 0, 1]


def test_kernel_text_has_containers():
    text = """
def k(keys: i32[n]):
    seen, firsts = set(), []
    for i in range(n):
        if keys[i] not in seen:
            seen.add(keys[i])
            firsts.append(i)
    return array(firsts, i64)
"""
    assert cinn_jit.compile(text)(K.astype("i4")).tolist() == [0, 1, 2, 4, 5]


def test_a_change_is_never_missed_under_another_name(refuses):
    def f(rows, row, k):
        for i in k:
            rows[i].append(0)
        return len(row)

    inner = [1]
    refuses(NotImplementedError, "pass it only once", f, [inner], inner, K[:2] * 0)
    assert inner == [1] and jit(f)([[1]], inner, K[:2] * 0) == 1


def test_a_dict_cannot_shrink_under_a_loop(refuses):
    def f(x):
        table = {"a": 1, "b": 2}
        for key in table:
            del table[key]
        return x + len(table)

    refuses(NotImplementedError, "changed while a loop went over it", f, X)


def holds_itself(x):
    items = []
    for v in x:
        if v > 0:
            items.append(items)


@pytest.mark.parametrize(
    ("words", "function"),
    [
        ("order of a set", lambda x: [v for v in set(x)]),
        ("order of a set", lambda x: sum(set(x))),
        ("NaN cannot be", lambda x: sorted(x * np.nan)),
        ("NaN cannot be", lambda x: set(x * np.nan)),
        ("cannot hold itself", holds_itself),
        ("use a `set`", lambda x: len(frozenset(x))),
    ],
)
def test_refused(words, function, refuses):
    refuses(NotImplementedError, words, function, X)


def test_a_frozenset_is_not_taken_for_a_set(refuses):
    def grow(frozen, n):
        joined = frozen | {n}
        same = joined
        joined |= {9}
        return len(same)

    refuses(TypeError, "of type `frozenset`", grow, frozenset((1, 2)), 5)
    assert jit(lambda frozen: frozen)(frozenset((1, 2))).__class__ is frozenset


@pytest.mark.parametrize("length", [20, 33, 300])
@pytest.mark.parametrize("kind", [list, tuple])
def test_long_sequences_compare(length, kind, behaves):
    items = [float(at % 7) for at in range(length)]
    others = [items, items[:-1], [*items[:-1], 9.0], [-1.0, *items[1:]]]
    calls = [(kind(items), kind(other)) for other in others]
    behaves(lambda a, b: (a == b, a != b, a < b, a >= b, a == a[::-1], b[-1] in a), *calls)


def test_a_long_list_compares_with_any_other(behaves):
    calls = ([list(range(40))], [list(range(40, 0, -1))], [[np.int8(1)] * 40])
    behaves(lambda a: (a == sorted(a), a == [0, 1], [0, 1] < a, a > [a[0]]), *calls)


@pytest.mark.parametrize("length", [2, 40])
@pytest.mark.parametrize("function", [lambda a: np.nan in a, lambda a: a.count(a[1]), lambda a: a == a[:]])
def test_a_nan_is_not_looked_for(function, length, behaves, refuses):
    """Python finds one only if it is the same object."""
    behaves(function, ([1.0] * length,))
    refuses(NotImplementedError, "NaN", function, [1.0] + [np.nan] * (length - 1))


def test_an_intersection_keeps_the_items_that_cpython_does(behaves):
    calls = ({1, 2}, {1.0, 2.0}), ({1, 2}, {1.0, 2.0, 3.0}), ({1, 2, 3}, {1.0, 2.0})
    behaves(lambda a, b: (sorted(a & b), sorted(a.intersection(sorted(b)))), *calls)


def test_a_dict_gets_its_changes_back_in_their_order(behaves):
    def reorder(table, key):
        table[key] = table.pop(key) + 1
        table[7], table[2] = 0, -1
        del table[0]

    behaves(reorder, *(({0: 0, 1: 1, 2: 2, 3: 3}, key) for key in range(4)))


def test_a_long_list_of_several_types_is_not_unrolled(behaves):
    def doubled(items):
        out = []
        for item in items:
            out.append(item * 2)
        return out

    items = [1, 2.5, np.float32(3), True] * 10
    behaves(doubled, (items,), (items[::-1] * 2,))
    assert "loop at line" in str(jit(doubled).explain(items))


def test_the_callers_containers_compare_with_any_other(behaves):
    behaves(lambda a, items: (a <= set(items), a == set(items)), ({1}, [1, 2]), ({1, 2}, [1, 2]), ({3}, [1, 2]))
    behaves(lambda a, b: (max(a, b), min(a, b)), (list(range(40)), [0, 2] * 20))
