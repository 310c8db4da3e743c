"""Runs the README's first example with the installed package, and holds what it prints to its comments."""

import contextlib
import io
import re
import runpy
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
example = readme.split("```python\n")[1].split("```")[0]
wanted = re.findall(r"^print\(.*  # (.*)$", example, re.MULTILINE)
with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()) as printed:
    (script := Path(folder, "example.py")).write_text(example, encoding="utf-8")
    runpy.run_path(str(script))
if not wanted or printed.getvalue().splitlines() != wanted:
    sys.exit(f"the README's first example prints {printed.getvalue()!r}, not {wanted}")
print(f"The first example runs on {sysconfig.get_platform()}, NumPy {np.__version__}, Python {sys.version}")
