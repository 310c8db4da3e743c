import copy
import functools
import warnings

import cinn_jit
import numpy as np
import pytest


def assert_same(found, wanted):
    assert type(found) is type(wanted)
    if isinstance(wanted, list | tuple | bytes):
        assert len(found) == len(wanted)
        for pair in zip(found, wanted):
            assert_same(*pair)
    else:
        found, wanted = np.asarray(found), np.asarray(wanted)
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "fc":
            np.testing.assert_allclose(found, wanted, rtol=4 * np.finfo(wanted.dtype).eps)
        else:
            np.testing.assert_array_equal(found, wanted)


@pytest.fixture
def agrees():
    """Asserts that a function compiles, and gives what it does in Python."""

    def agrees(function, *args):
        assert_same(cinn_jit.jit(function)(*copy.deepcopy(args)), function(*copy.deepcopy(args)))

    return agrees


@pytest.fixture
def refuses():
    """Asserts that a function raises one of the package's errors, of this class and with these words."""

    def refuses(kind, words, function, *args):
        with pytest.raises(kind, match=words or None) as caught:
            cinn_jit.jit(function)(*args)
        assert isinstance(caught.value, cinn_jit.Error)

    return refuses


def leaves(value):
    if isinstance(value, list | tuple):
        yield f"{type(value).__name__} of {len(value)}"
        for item in value:
            yield from leaves(item)
    elif isinstance(value, dict | set):
        yield type(value).__name__
        yield from leaves(list(value.items()) if isinstance(value, dict) else sorted(value))
    elif isinstance(value, np.random.Generator):
        yield str(value.bit_generator.state)
    else:
        yield value


def outcome(function, args):
    """All that a caller can see after a call, in lines, and the exception. `repr` tells -0.0 from 0.0."""
    with warnings.catch_warnings(action="ignore"):
        try:
            result, error = function(*args), None
        except Exception as caught:
            kind = next(k for k in type(caught).__mro__ if k.__module__ == "builtins")
            result, error = f"raises {kind.__name__}", caught
    lines, arrays = [], {}
    for place, value in enumerate([*leaves(args), *leaves(result)]):
        if isinstance(value, np.ndarray):
            shared = [at for at, other in arrays.items() if np.shares_memory(value, other)]
            lines.append(f"{place}: {value.dtype}{list(value.shape)} {value.tolist()}, overlaps {shared}")
            arrays[place] = value
        else:
            # On Windows, NumPy has a second class for int32.
            name = "int32" if type(value) is np.intc else type(value).__name__
            lines.append(f"{place}: {name} {value if isinstance(value, str) else repr(value)}")
    return lines, error


@pytest.fixture
def outcome_of():
    return outcome


@pytest.fixture
def behaves():
    """Asserts that a function does exactly what it does in Python, compiled and interpreted, for each call.

    That covers values, types, shared memory, the class of an error, and what is left in the arguments. A call is a
    tuple of arguments, or a function that makes one.
    """

    def behaves(function, *calls):
        for options in {}, {"backend": "interp"}:
            jitted = cinn_jit.jit(function, **options)
            for call in calls:
                make = call if callable(call) else functools.partial(copy.deepcopy, call)
                (found, error), (wanted, _) = outcome(jitted, make()), outcome(function, make())
                differences = [(a, b) for a, b in zip(found, wanted) if a != b]
                assert found == wanted, f"{differences} for {make()} with {options}: {error}"
                assert error is None or isinstance(error, cinn_jit.Error), repr(error)

    return behaves


@pytest.fixture
def behaves_as_python():
    """Asserts that each call leaves and gives just what it does in Python, or raises the same class of error."""

    def behaves_as_python(function, inputs):
        for options in ({}, {"backend": "interp"}):
            jitted = cinn_jit.jit(function, **options)
            for args in inputs:
                found, error = outcome(jitted, copy.deepcopy(args))
                assert found == outcome(function, copy.deepcopy(args))[0], (args, options, str(error))

    return behaves_as_python
