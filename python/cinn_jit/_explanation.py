"""What `explain` gives."""

from __future__ import annotations

import html
from typing import Any


class Explanation(str):
    """The text of an explanation, which a notebook shows as a picture."""

    svg: str | None
    """The picture, as a whole SVG file. There is none unless the arguments or the types say which kernel is meant."""

    def __new__(cls, text: str, svg: str | None = None) -> Explanation:  # noqa: PYI034
        self = super().__new__(cls, text)
        self.svg = svg
        return self

    def _repr_html_(self) -> str:
        # MathJax leaves `pre` alone, and would take two dollars in a picture's source for a formula.
        text = f"<pre>{html.escape(self)}</pre>"
        if self.svg is None:
            return text
        picture = f'<div class="tex2jax_ignore mathjax_ignore" style="overflow-x: auto">{self.svg}</div>'
        return f"{picture}<details><summary>As text</summary>{text}</details>"

    def _repr_pretty_(self, printer: Any, _is_cycle: bool) -> None:
        printer.text(str(self))
