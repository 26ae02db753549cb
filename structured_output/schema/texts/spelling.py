"""The strings and keys that a document may hold, whatever its schema says."""

from collections.abc import Iterable, Iterator

from ...language.expr import ANY_TEXT, NOTHING, Expr, both, containing, literals, negate, text
from ..logic.shapes import String, intersect
from .strings import simplified, spell

#: Each character that JSON escapes, by its escape.
_ESCAPES = {spell(c)[1:-1]: c for c in (*map(chr, range(0x20)), '"', "\\")}


class Spelling:
    """Limits on strings that come from the format, and not from the schema.

    No string or key holds a `banned` text. None holds an `excluded` text either, unless it has a
    pattern or a format.

    Strings, but not keys, are also in the language `strings`.
    """

    def __init__(
        self, banned: Iterable[str] = (), excluded: Iterable[str] = (), strings: Expr = ANY_TEXT
    ) -> None:
        self._banned = set(banned)
        self._all = self._banned.union(*({one, *_spelled_with(one)} for one in excluded))
        self._strings = strings
        self._for_patterns = _without(self._banned)
        #: The language of a string or a key of which the schema says nothing.
        self.free = _without(self._all)
        self.is_plain = self.free is ANY_TEXT and strings is ANY_TEXT

    def allows(self, name: str) -> bool:
        is_text = name.isascii() or text(name) is not NOTHING
        return is_text and not any(one in name for one in self._all)

    def string(self, shape: String) -> String | None:
        """`shape` within these limits, or `None` if no string is left."""
        if self.is_plain:
            return simplified(shape)
        if shape.values is not None:
            shape = String(values=frozenset(filter(self.allows, shape.values)))
            if not shape.values or self._strings is ANY_TEXT:
                return simplified(shape)
        allowed = self.free if shape.language is ANY_TEXT else self._for_patterns
        kept = intersect(shape, String(both(allowed, self._strings)))
        return simplified(kept) if isinstance(kept, String) else None


def _without(banned: set[str]) -> Expr:
    return negate(containing(literals(banned)))


def _spelled_with(part: str) -> Iterator[str]:
    """The shortest strings whose JSON text has `part` in it, perhaps inside an escape."""
    pending = [("", part)]
    for escape, character in _ESCAPES.items():
        for tail in (escape[start:] for start in range(1, len(escape))):
            if tail.startswith(part) or part.startswith(tail):
                pending.append((character, part[len(tail) :]))
    for decoded, rest in pending:
        plain, backslash, rest = rest.partition("\\")
        if not backslash:
            yield decoded + plain
        for escape, character in _ESCAPES.items() if backslash else ():
            if escape[1:].startswith(rest) or rest.startswith(escape[1:]):
                pending.append((decoded + plain + character, rest[len(escape) - 1 :]))
