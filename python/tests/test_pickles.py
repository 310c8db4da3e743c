"""A pickle holds the values that names have when it is made, and needs none of the user's modules."""

import collections
import copy
import dataclasses
import enum
import inspect
import logging
import os
import pickle
import subprocess
import sys
import threading
import types
import typing
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import cinn_jit
import numpy as np
import pytest
from cinn_jit import jit
from numpy.testing import assert_array_equal

GAIN = 2


def elsewhere(functions, dumps=pickle.dumps, before=""):
    """What each gives for 1.0, in a process that cannot import this file."""
    script = f"import cinn_jit, pickle, sys\n{before}\nfunctions = pickle.load(sys.stdin.buffer)\n"
    script += "again = pickle.loads(pickle.dumps(functions))\n"
    script += "pickle.dump([[f(1.0) for f in each] for each in (functions, again)], sys.stdout.buffer)"
    done = subprocess.run([sys.executable, "-c", script], input=dumps(functions), capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()
    first, again = pickle.loads(done.stdout)
    assert first == again
    return first


def as_dask_does(value):
    return pytest.importorskip("cloudpickle").dumps(value)


def module(name, **members):
    made = types.ModuleType(name)
    vars(made).update(members)
    return made


class Pair(typing.NamedTuple):
    weight: float
    other: object

    def apply(self, x):
        return x * self.weight + self[0]


class Mode(enum.IntEnum):
    FAST = 3


class Name(enum.StrEnum):
    ADD = "add"


class Colour(enum.Enum):
    RED = 4


class Metres(float):
    pass


@dataclasses.dataclass(slots=True)
class Slots:
    k: float


class Layers:
    def __init__(self, *layers):
        self.layers = layers

    def __len__(self):
        return len(self.layers)

    def __getitem__(self, place):
        return self.layers[place]


class Model:
    shift = 0

    def __init__(self, k):
        self.__k, self.itself, self.lock, self.stored = k, self, threading.Lock(), self.plain

    @property
    def twice(self):
        return 2 * self.__k

    @property
    def T(self):
        return Model(-self.__k)

    @classmethod
    def shifted(cls, x):
        return x + cls.shift

    @staticmethod
    def gained(x):
        return x * GAIN

    def plain(self, x):
        return self.gained(x) * self.itself.__k + self.__class__.shift

    @jit
    def decorated(self, x):
        return self.plain(x) + 0.5


@pytest.mark.parametrize("dumps", [pickle.dumps, as_dask_does, ForkingPickler.dumps])
def test_names_travel_as_their_values(dumps, monkeypatch):
    monkeypatch.setitem(globals(), "GAIN", 10)
    monkeypatch.setattr(Model, "shift", 100)
    settings = module("settings", K=7, TABLE=np.arange(3.0), unused=threading.Lock())
    helpers = module("helpers", scaled=lambda x, source: x * source.K, np=np, jitted=jit(Model.gained))
    package = module("package", inner=module("package.inner", settings=settings, helpers=helpers))
    package.inner.package = package
    held = {"all": [(settings,)], Name.ADD: collections.OrderedDict(a=types.SimpleNamespace(f=Model.gained))}
    model, pair, slots, layers = Model(3), Pair(2.0, settings), Slots(5.0), Layers(Slots(6.0))
    name, metres, cycle = Name.ADD, Metres(2.5), [8]
    cycle.append(cycle)

    def by_default(x, first=settings, *, second=helpers):
        return second.scaled(x, first)

    cases = [
        (lambda x: x * settings.K + settings.TABLE.sum(), 10),
        (lambda x: helpers.np.negative(helpers.jitted(x)), -10),
        (lambda x: package.inner.package.inner.helpers.scaled(x, package.inner.settings), 7),
        (lambda x: held["all"][0][0].K + held["add"]["a"].f(x), 17),
        (by_default, 7),
        (lambda x: pair.apply(x) + pair.other.K + len(pair), 13),
        (lambda x: slots.k + layers[0].k, 11),
        (lambda x: Mode.FAST + Colour.RED.value if name == "add" else 0, 7),
        (lambda x: x * metres, 2.5),
        (lambda x: Model.shifted(x) + Model.shift, 201),
        (lambda x: model.twice + model.T.T.T.twice * 2, -6),
        (lambda x: model.stored(x), 130),
        (lambda x: x if x is not None else cycle, 1),
        (model.plain, 130),
    ]
    functions, expected = [jit(function) for function, _ in cases], [value for _, value in cases]
    assert [function(1.0) for function, _ in cases] == expected
    assert elsewhere([*functions, model.decorated], dumps) == [*expected, 130.5]


def test_a_decorated_method_as_a_helper():
    model = Model(3)
    f = jit(lambda x: model.decorated(x))
    assert [f(1.0)] == elsewhere([f]) == [6.5]


def test_later_changes_do_not_reach_a_pickle():
    settings = module("settings", K=2)
    f = jit(lambda x: x * settings.K)
    loaded, settings.K = pickle.loads(pickle.dumps(f)), 3
    assert (loaded(1), f(1), loaded.__qualname__) == (2, 3, f.__qualname__)
    cinn_jit.check(loaded, np.ones(2))
    f.__wrapped__.__code__ = (lambda x: x - settings.K).__code__
    assert pickle.loads(pickle.dumps(f))(1) == -2


def test_shared_objects_stay_shared():
    state = np.zeros(2)
    holder = types.SimpleNamespace(state=state)

    def add(x):
        holder.state[:] += x

    add, read = pickle.loads(pickle.dumps((jit(add), jit(lambda: state.sum()))))
    add(2.0)
    assert (read(), state.sum()) == (4, 0)


def test_what_is_never_called_does_no_harm():
    log, no_source = logging.getLogger(__name__), eval("lambda x: x + 17")

    def f(x, mode=None):
        if mode is not None:
            log.info(os.path.join(mode, mode))
            return no_source(x)
        return x + 1

    blob = pickle.dumps(jit(f))
    assert len(blob) < 10_000 and pickle.loads(blob)(1) == 2
    with pytest.raises(cinn_jit.Error):
        pickle.loads(blob)(1, "log")


def test_what_cannot_travel_is_refused():
    class Table:
        def __getitem__(self, key):
            return GAIN

    table = Table()
    with pytest.raises(TypeError, match="cannot pickle.*`Table`"):
        pickle.dumps(jit(lambda x: x * table["k"]))
    with pytest.raises(TypeError, match="whole environment"):
        pickle.dumps(jit(lambda x: os.environ["MODE"] == "fast"))


def test_registered_ops_travel():
    cinn_jit.register_op("def travels_inside(x): return x + 1", "ElementWise")
    cinn_jit.register_op("def travels(x): return travels_inside(x) * 3", "ElementWise")
    cinn_jit.register_op("def stays(x): return x", "ElementWise")
    kernel = cinn_jit.compile("def k(x: f64): return travels(x)")
    assert elsewhere([kernel]) == elsewhere([jit(lambda x: np.travels(x))]) == [6]
    assert b"stays" not in pickle.dumps(kernel)
    blob = pickle.dumps(kernel)
    cinn_jit.register_op("def travels_inside(x): return x + 2", "ElementWise")
    assert elsewhere([kernel]) == [kernel(1.0)] == [9]
    with pytest.raises(ValueError, match="`travels_inside`.*another"):
        pickle.loads(blob)


def test_an_op_that_replaces_the_languages_travels():
    script = "import cinn_jit, pickle, sys\n"
    script += "cinn_jit.register_op('def negative(x): return x + 5', 'ElementWise')\n"
    script += (
        "k = cinn_jit.compile('def k(x: f64): return -x'); pickle.dump((k(1.0), pickle.dumps([k])), sys.stdout.buffer)"
    )
    there, blob = pickle.loads(subprocess.check_output([sys.executable, "-c", script], timeout=120))
    assert elsewhere(blob, dumps=bytes) == [there] == [6]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copies_follow_the_globals(duplicate, monkeypatch):
    kernel = cinn_jit.compile("def k(x): return x + 1")
    holder = duplicate(types.SimpleNamespace(f=jit(Model.gained), kernel=kernel))
    f, kernel = duplicate(holder.f), duplicate(holder.kernel)
    monkeypatch.setitem(globals(), "GAIN", 10)
    assert (f(1), kernel(1)) == (10, 2)


def test_a_jitted_method_acts_as_a_method():
    class Scale:
        k = 2

        def __init__(self):
            self.fast = jit(self.apply)

        @jit
        def apply(self, x):
            """Scales."""
            return x * self.k

    first = Scale()
    second = copy.deepcopy(first)
    second.k = 3
    assert (first.fast(1), second.fast(1), copy.copy(second.apply)(1)) == (2, 3, 3)
    assert first.apply == first.apply != second.apply and len({first.apply, first.apply}) == 1
    assert inspect.ismethod(first.apply) and str(inspect.signature(first.apply)) == "(x)"
    assert (first.apply.__name__, first.apply.__doc__) == ("apply", "Scales.")
    cinn_jit.check(first.apply, np.ones(2))


def test_format_1_still_loads():
    """These were made by version 0.1.0."""

    def load(name):
        return pickle.loads((Path(__file__).parent / f"pickles/1-{name}.pickle").read_bytes())

    x = np.array([-1.0, 1.0])
    assert_array_equal(load("closure")(x), [14.5, 184.5])
    assert_array_equal(load("recursive_lambda")(2 * x), [-8, 8])
    assert_array_equal(load("method")(Slots(3.0), x), [-3, 3])
    assert load("kernel")(x) == 2


def test_a_derived_number_is_not_weak_elsewhere_either():
    level = enum.IntEnum("Level", {"HIGH": 200}).HIGH
    assert elsewhere([jit(lambda x: np.uint8(100) + level + x * level.value)]) == [500]


class Table:
    weight = 3.0

    def __array__(self, dtype=None, copy=None):
        return np.full(2, GAIN)


class Access(enum.IntFlag):
    READ = 4


def test_classes_with_meanings_of_their_own_are_not_needed_either(monkeypatch):
    monkeypatch.setitem(globals(), "GAIN", 10)
    table, flag, queue = Table(), Access.READ, collections.deque([1, 2])
    assert elsewhere([jit(lambda x: x * np.asarray(table).sum() + table.weight + flag.value + len(queue))]) == [29]
