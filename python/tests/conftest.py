import copy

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
