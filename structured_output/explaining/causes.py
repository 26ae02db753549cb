"""Why a JSON text is rejected at some offset: a keyword, its syntax, or the way it is written."""

import json
from typing import Any, NamedTuple

from .._util.spans import Path, Token, pointer_to, steps_of, tokens_of, value_so_far
from ..constraint.specs import Schema
from ..schema.faults import Level, broken_keywords, descend, reason_for
from ..schema.read.keywords import DEPENDENCIES
from ..schema.read.reader import Reader

#: A container breaks these by lacking something. They are blamed only at a key or a closing
#: bracket, since until then the missing part could still come.
_LACKS = {"required", "minItems", "minProperties", "contains", *DEPENDENCIES}


class Cause(NamedTuple):
    pointer: str | None = None
    keyword: str | None = None
    schema_pointer: str | None = None
    #: Empty if there is no more to say than that the character cannot come there.
    reason: str = ""


def cause_in_document(options: Schema, text: str, offset: int) -> Cause:
    earlier, token = _tokens_around(text, offset)
    value, syntax_error = _read(text)
    here = token or (earlier[-1] if earlier else None)
    path = here.path if here else None
    if syntax_error is not None and syntax_error <= offset:
        path = path.parent if path and here and here.kind == "key" else path
        return Cause(pointer_to(path), reason="this is not JSON" if offset < len(text) else "")
    reader = Reader(options.schema, options.documents, listing=True)
    is_blank = text[offset : offset + 1].isspace() and (token is None or offset < token.start)
    for suspect in _suspects(text, offset, earlier, None if is_blank else token):
        levels = descend(reader, value, steps_of(suspect.path))
        if cause := _broken_keyword(reader, levels, suspect):
            return cause
        if suspect.kind == "key" and levels:
            return _cause_in_a_key(options, levels, suspect, earlier)
    if is_blank:
        return Cause(pointer_to(path), reason="this whitespace is not allowed")
    return Cause(pointer_to(path), reason="it is never written in this way" if token else "")


def _tokens_around(text: str, offset: int) -> tuple[list[Token], Token | None]:
    """The JSON tokens before the offset, and the one at it. A comma yields to the next token."""
    earlier: list[Token] = []
    for token in tokens_of(text):
        if token.end > offset and token.kind != "comma":
            return earlier, token
        earlier += [token] if token.end <= offset else []
    return earlier, None


def _read(text: str) -> tuple[Any, int | None]:
    """The value as far as it can be read, and the offset from which it cannot."""
    try:
        return json.loads(text), None
    except json.JSONDecodeError as error:
        end = len(text) if error.msg.startswith("Unterminated") else error.pos
        return value_so_far(text[:end]), end
    except (ValueError, RecursionError):  # A huge integer, or very deep nesting.
        return None, 0


def _suspects(text: str, offset: int, earlier: list[Token], token: Token | None) -> list[Token]:
    """The tokens that may be at fault: the one at the offset, and a number just before it.

    A number that is too small is rejected only at the character after it.
    """
    last = earlier[-1] if earlier else None
    is_number = last and last.kind == "value" and last.end == offset and text[offset - 1].isdigit()
    return [each for each in (last if is_number else None, token) if each]


def _broken_keyword(reader: Reader, levels: list[Level], token: Token) -> Cause | None:
    """The keyword that the token's value breaks, or else the nearest container around it."""
    depth = len(steps_of(token.path))
    lacking = {"close": depth, "key": depth - 1}.get(token.kind)
    for index, level in reversed(list(enumerate(levels))):
        for place, keyword in broken_keywords(reader, level):
            is_forbidden_key = place.schema is False
            is_of_the_key = token.kind != "key" or index < depth or is_forbidden_key
            if is_of_the_key and (keyword not in _LACKS or index == lacking):
                source = place.pointer if is_forbidden_key else f"{place.pointer}/{keyword}"
                return Cause(
                    pointer_to(level.path), keyword, source, reason_for(place, keyword, level)
                )
    return None


def _cause_in_a_key(
    options: Schema, levels: list[Level], token: Token, earlier: list[Token]
) -> Cause:
    path = token.path
    assert path is not None
    if any(other.kind == "key" and _is_same(other.path, path) for other in earlier):
        return Cause(pointer_to(path), reason="this key has come before")
    holder = next((level for level in levels[::-1] if level.depth < len(steps_of(path))), levels[0])
    schemas = [place for place in holder.places if isinstance(place.schema, dict)]
    listing = [place for place in schemas if "properties" in place.schema]
    is_listed = any(path.step in place.schema["properties"] for place in listing)
    if options.closed and listing and not is_listed:
        reason = "the object is closed, and does not list this key"
        return Cause(pointer_to(path), "additionalProperties", listing[0].pointer, reason)
    if options.any_order:
        return Cause(pointer_to(path))
    reason = "the keys are out of the schema's order, which only any_order=True allows"
    return Cause(pointer_to(path), reason=reason)


def _is_same(first: Path | None, second: Path) -> bool:
    return first is not None and first.step == second.step and first.parent is second.parent
