"""A prompt with places for the cells of a row."""

import re
from collections.abc import Mapping
from typing import Any

from ..answers.messages import Data, Parts
from ..errors import UsageError
from .inputs.rows import as_text

_NAME = r"""\s*([^\s{}"':][^{}"':\n]*?)\s*"""
# Other braces are text, so that a template can show JSON.
_PLACE = re.compile(rf"\{{\{{{_NAME}\}}\}}|\{{{_NAME}\}}")


class Template:
    """`{name}` and `{{name}}` stand for a cell. What a cell holds is never read as a place."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.names = list(dict.fromkeys(first or second for first, second in _PLACE.findall(text)))

    def fill(self, row: Mapping[str, Any]) -> Parts:
        pieces = _PLACE.split(self.text)
        parts: list[str | Data] = [pieces[0]]
        for first, second, after in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
            parts += Data(cell(row, first or second)), after
        return Parts(tuple(parts))


def cell(row: Mapping[str, Any], name: str) -> str:
    if name not in row:
        raise UsageError(f"the row has no {name!r}, which the template needs")
    return as_text(row[name])
