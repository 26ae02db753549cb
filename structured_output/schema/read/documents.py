"""Schema documents: their dialects, their identifiers, and where a reference leads.

Nothing is ever fetched. Another document is known only if the caller supplied it.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote, urldefrag, urljoin

from ..._util.pointers import escape, unescape
from ...errors import ConstraintError
from ...language.limits import checkpoint

#: The dialect of a schema that names none: 2020-12, older spellings, and OpenAPI's `nullable`.
UNDECLARED = 9999

_BASE = "https://structured-output.invalid/schema"
_DRAFT = re.compile(r"json-schema\.org/draft[-/](\d+)")
_NAMED_SCHEMAS = ("properties", "patternProperties", "definitions", "$defs", "dependentSchemas")
_DATA = ("enum", "const", "default", "examples", "example")


class Scope(NamedTuple):
    """What the meaning of a schema depends on, apart from its own keywords."""

    base: str
    draft: int
    #: For each dynamic anchor, the outermost resource on the way here that defines it.
    dynamic: tuple[tuple[str, str], ...] = ()


class Place(NamedTuple):
    schema: Any
    pointer: str
    scope: Scope


class Documents:
    def __init__(self, schema: Any, others: Mapping[str, Any]) -> None:
        self.root = _document(schema, "#", Scope(_BASE, UNDECLARED))
        self._others = others
        self._resources: dict[str, Place] = {}
        self._anchors: dict[tuple[str, str], Place] = {}
        self._dynamic: dict[str, set[str]] = {}

    def descend(self, parent: Place, schema: Any, path: str) -> Place:
        scope = parent.scope
        if type(schema) is dict and ("$id" in schema or "id" in schema):
            scope = self._entering(_scope_of(schema, parent.pointer, scope), scope)
        return Place(schema, f"{parent.pointer}/{path}", scope)

    def resolve(self, place: Place, keyword: str) -> Place:
        reference = place.schema[keyword]
        base, fragment = _join(place.scope.base, reference)
        target = self._find(base, fragment)
        if target is None and reference.startswith("#/"):
            # Many schemas put an `id` on a part and still mean the whole document by "#".
            target = self._follow(self.root, fragment)
        if target is None:
            way_out = "correct it" if base in self._resources else "supply it in `documents`"
            raise ConstraintError(
                f"{place.pointer}/{keyword}: cannot find {reference!r}, and nothing is fetched; "
                f"{way_out}"
            )
        if keyword != "$ref" and fragment in self._dynamic_anchors(base):
            top = self.root.scope.base
            outermost = dict(place.scope.dynamic) | dict.fromkeys(self._dynamic_anchors(top), top)
            target = self._find(outermost.get(fragment, base), fragment) or target
        return target._replace(scope=self._entering(target.scope, place.scope))

    def source_of(self, place: Place) -> Any:
        """The `x-source` beside the nearest `$id` around `place`, or else that of the root."""
        self._index()
        roots = (self._resources.get(place.scope.base, self.root).schema, self.root.schema)
        sources = (root.get("x-source") for root in roots if type(root) is dict)
        return next((source for source in sources if source is not None), None)

    def _entering(self, scope: Scope, previous: Scope) -> Scope:
        """`scope`, with the dynamic anchors of `previous` and any new ones that it defines.

        Those of the root document are not recorded, since `resolve` always gives them priority.
        """
        outside = scope.base != self.root.scope.base and scope.draft > 7
        fresh = self._dynamic_anchors(scope.base) - dict(previous.dynamic).keys() if outside else ()
        added = ((name, scope.base) for name in sorted(fresh))
        return Scope(scope.base, scope.draft, (*previous.dynamic, *added))

    def _dynamic_anchors(self, base: str) -> set[str]:
        self._index()
        return self._dynamic.get(base, set())

    def _find(self, base: str, fragment: str) -> Place | None:
        is_pointer = fragment[:1] in ("", "/")
        if base == self.root.scope.base and is_pointer:
            return self._follow(self.root, fragment)
        self._index()
        if base not in self._resources:
            return None
        if is_pointer:
            return self._follow(self._resources[base], fragment)
        return self._anchors.get((self._resources[base].scope.base, fragment))

    def _follow(self, place: Place, fragment: str) -> Place | None:
        for step in fragment.split("/")[1:]:
            key: Any = unescape(step)
            if type(place.schema) is list and key.isdecimal() and int(key) < len(place.schema):
                key = int(key)
            elif type(place.schema) is not dict or key not in place.schema:
                return None
            child = place.schema[key]
            place = Place(child, f"{place.pointer}/{step}", _scope_of(child, "", place.scope))
        return place

    def _index(self) -> None:
        """Find every identifier. Most schemas never need this."""
        if self._resources:
            return
        tops = {_BASE: self.root}
        for uri, schema in self._others.items():
            base = _join(self.root.scope.base, uri)[0]
            tops[base] = _document(schema, f"{uri}#", Scope(base, self.root.scope.draft))
        self._resources.update(tops)
        for top in tops.values():
            for place in _subschemas(top):
                self._register(place)

    def _register(self, place: Place) -> None:
        schema, base = place.schema, place.scope.base
        self._resources.setdefault(base, place)
        dynamic = "" if schema.get("$recursiveAnchor") is True else schema.get("$dynamicAnchor")
        old_style = _identifier(schema, place.scope.draft).partition("#")[2]
        for name in (schema.get("$anchor"), dynamic, old_style):
            if name and type(name) is str:
                self._anchors.setdefault((base, name), place)
        if type(dynamic) is str:
            self._dynamic.setdefault(base, set()).add(dynamic)


def _document(schema: Any, pointer: str, scope: Scope) -> Place:
    scope = scope._replace(draft=_draft(schema, pointer, scope.draft))
    return Place(schema, pointer, _scope_of(schema, pointer, scope))


def _draft(schema: Any, pointer: str, default: int) -> int:
    declared = schema.get("$schema") if type(schema) is dict else None
    if type(declared) is not str:
        return default
    draft = int(found[1]) if (found := _DRAFT.search(declared)) else 2020
    if draft < 4:
        raise ConstraintError(f"{pointer}/$schema: draft {draft} is not supported; use 4 or later")
    return draft


def _identifier(schema: Any, draft: int) -> str:
    if type(schema) is not dict or (draft <= 7 and "$ref" in schema):
        return ""
    value = schema.get("$id")
    if value is None and draft in (4, UNDECLARED):
        value = schema.get("id")
    return value if type(value) is str else ""


def _scope_of(schema: Any, pointer: str, scope: Scope) -> Scope:
    identifier = _identifier(schema, scope.draft)
    if not identifier or identifier.startswith("#"):
        return scope
    return Scope(
        _join(scope.base, identifier)[0], _draft(schema, pointer, scope.draft), scope.dynamic
    )


def _join(base: str, reference: str) -> tuple[str, str]:
    if reference.startswith("#"):
        return base, unquote(reference[1:])
    try:
        address, fragment = urldefrag(urljoin(base, reference))
    except ValueError:
        return reference, ""
    return address, unquote(fragment)


def _subschemas(top: Place) -> Iterator[Place]:
    """Every object that may be a schema, a resource before the schemas inside it."""
    pending = [top]
    while pending:
        checkpoint()
        place = schema, pointer, scope = pending.pop()
        children: list[tuple[str, Any]] = []
        if type(schema) is list:
            children = [(str(index), item) for index, item in enumerate(schema)]
        elif type(schema) is dict:
            yield place
            for keyword, value in schema.items():
                if keyword in _NAMED_SCHEMAS and type(value) is dict:
                    children += [(f"{keyword}/{escape(k)}", v) for k, v in value.items()]
                elif keyword not in _DATA and type(value) in (dict, list):
                    children.append((escape(keyword), value))
        for path, child in reversed(children):
            pending.append(Place(child, f"{pointer}/{path}", _scope_of(child, pointer, scope)))
