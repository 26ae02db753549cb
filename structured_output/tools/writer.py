"""Write calls as a model would, for the prompts of models whose chat template does not."""

import json
import re
from collections.abc import Sequence
from typing import Any

from ..formats.styles import JSON, JSON_CONSTANTS, Brackets, Elements
from ..formats.tool_calls import Format, options
from .parser import ToolCall

_TYPES = {str: "string", bool: "boolean", dict: "object", list: "array", type(None): "null"}


def write_calls(form: Format, calls: Sequence[ToolCall]) -> str:
    """An output that has only these calls."""
    written = (
        _fill(
            options(form.call)[0],
            name=call.name,
            arguments=_arguments(form, call.arguments),
            index=str(index),
            **dict.fromkeys(["id", "label"], f"call{index:05}"),
        )
        for index, call in enumerate(calls)
    )
    start = options(form.lead)[0] + options(form.opening)[0]
    separator = (*options(form.separator), "\n")[0]
    return start + separator.join(written) + form.closing + options(form.ending)[0]


def _fill(template: str, **parts: str) -> str:
    # In one pass, so that a part may itself hold "$name".
    return re.sub(rf"\$({'|'.join(parts)})", lambda found: parts[found[1]], template)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _arguments(form: Format, arguments: dict[str, Any]) -> str:
    style = form.style
    if style == JSON:
        return _json(arguments)
    if isinstance(style, Elements):
        gap = "\n" if re.fullmatch(form.gap, "\n") and not re.fullmatch(form.gap, "") else ""
        return gap + "".join(_element(style, *pair) + gap for pair in arguments.items())
    if style.is_call:
        return f"({', '.join(f'{k}={_in_brackets(style, v)}' for k, v in arguments.items())})"
    return _in_brackets(style, arguments)


def _in_brackets(style: Brackets, value: Any) -> str:
    comma, colon = (", ", ": ") if style.is_call else (",", ":")
    if isinstance(value, dict):
        keys = map(_json if style.is_call else str, value)
        members = zip(keys, value.values(), strict=True)
        return "{" + comma.join(k + colon + _in_brackets(style, v) for k, v in members) + "}"
    if isinstance(value, list):
        return "[" + comma.join(_in_brackets(style, item) for item in value) + "]"
    if isinstance(value, str) and not style.has_escapes:
        return style.quotes[0] + value + style.quotes[0]
    return dict(zip(JSON_CONSTANTS, style.constants, strict=True)).get(_json(value), _json(value))


def _element(style: Elements, key: str | None, value: Any) -> str:
    """With no `key`, an item of an array."""
    if style.item and isinstance(value, dict):
        inner = "".join(_element(style, *pair) for pair in value.items())
    elif style.item and isinstance(value, list):
        inner = "".join(_element(style, None, item) for item in value)
    else:
        inner = value if isinstance(value, str) else _json(value)
    return _fill(
        style.item if key is None else style.member,
        key=key or "",
        value=f"\n{inner}\n" if style.trims else inner,
        type="".join(style.labels_of(_TYPES.get(type(value), "number"))[:1]),
        gap="",
    )
