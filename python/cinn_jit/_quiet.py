"""Keeps back the warnings of what runs only while compiling."""

import contextlib
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def quietly(module: str = "") -> Iterator[None]:
    """Where threads share their filters, two `catch_warnings` that overlap would leave one's filter for good."""
    if getattr(sys.flags, "context_aware_warnings", False):
        with warnings.catch_warnings(action="ignore"):
            yield
        return
    filters: Any = warnings.filters
    filters.insert(0, silence := ("ignore", None, Warning, re.compile(module), 0))
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):
            filters.remove(silence)
