"""Keep the digits of a `Decimal` that is written as a JSON number.

Pydantic reads such a number as a double first. It reads a string exactly, so it is given one.
"""

from ..._util.spans import tokens_of
from ..outline import Schema, keyword_of, parts_of


def with_quoted_decimals(text: str, schema: Schema) -> str:
    pieces: list[str] = []
    copied = 0
    #: What the schema says of each open array or object.
    opened: list[list[Schema]] = []
    for token in tokens_of(text):
        if token.kind == "close":
            opened.pop()
        elif token.kind == "value":
            own = [_for_part(p, token.path.step) for p in opened[-1]] if token.path else [schema]
            parts = list({id(p): p for each in own for p in parts_of(each, schema)}.values())
            written = text[token.start : token.end]
            if written in ("[", "{"):
                opened.append(parts)
            elif (
                written[0] in "-0123456789"
                and _is_decimal(parts)
                and not written.lstrip("-").isdigit()
            ):
                pieces += text[copied : token.start], f'"{written}"'
                copied = token.end
    return "".join([*pieces, text[copied:]])


def _for_part(schema: Schema, step: str | int) -> object:
    if isinstance(step, str):
        return keyword_of(schema, "properties", dict).get(step, schema.get("additionalProperties"))
    prefix = keyword_of(schema, "prefixItems", list)
    return prefix[step] if step < len(prefix) else schema.get("items")


def _is_decimal(parts: list[Schema]) -> bool:
    """In a union with `str` or `float`, quotes would change which type the value gets."""
    has_rivals = any(part.get("type") in ("string", "number") for part in parts)
    return not has_rivals and any(part.get("format") == "decimal" for part in parts)
