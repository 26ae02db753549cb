"""Read a tool's schema as it was meant, where that is evident.

Few repairs change the meaning of a valid schema. Most apply to what the standard calls malformed,
such as `"type": "dict"`, or silently ignores, such as `min_items`.
"""

import json
import marshal
import re
from collections.abc import Callable, Mapping
from hashlib import blake2b
from typing import Any, NamedTuple

from ..._util.pointers import escape, unescape
from ..._util.sized_cache import SizedCache
from ...errors import ConstraintError
from ...schema.read.keywords import ARRAY, FORMS, NUMBER, OBJECT, STRING
from ..reading import parse_json
from .type_names import schema_of_name

_TABLES = ("$defs", "definitions", "defs")
_MAPS = {"properties", "patternProperties", "dependentSchemas", "dependencies", *_TABLES}
_LISTS = {"allOf", "anyOf", "oneOf", "prefixItems"}
_SINGLES = {k for k, (expected, _) in FORMS.items() if expected == "a schema"}
_HOLDERS = {*_MAPS, *_LISTS, *_SINGLES, "items"}
_NUMERIC = NUMBER | {k for k in STRING | ARRAY | OBJECT if k.startswith(("min", "max"))}
_FLAGS = {"uniqueItems", "nullable", "additionalProperties", "required"}
_FLAGS |= {"exclusiveMinimum", "exclusiveMaximum"}
#: As Python SDKs spell them.
_SNAKE_CASE = {re.sub("([A-Z])", r"_\1", k).lower(): k for k in (*FORMS, "propertyOrdering")}
_SNAKE_CASE = {ours: theirs for ours, theirs in _SNAKE_CASE.items() if ours != theirs}
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
_TABLE_ENTRY = re.compile(r"#/(\$defs|definitions|defs)/([^/]+)")

Schema = dict[str, Any]

#: The fingerprints of schemas that need no repair. The same tools come in many lists.
_sound: SizedCache[bytes, bool] = SizedCache(16_384, 1 << 20, int)


class Repair(NamedTuple):
    """One repair: where it was made, and what that place was taken to mean."""

    pointer: str
    meaning: str


def with_subschemas(schema: Mapping[str, Any], change: Callable[[Any, str], Any]) -> Schema:
    """A copy, with `change(subschema, relative pointer)` in the place of each direct one."""
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _MAPS and isinstance(value, Mapping):
            copy[keyword] = {k: change(v, f"{keyword}/{escape(str(k))}") for k, v in value.items()}
        elif (keyword in _LISTS or keyword == "items") and isinstance(value, list | tuple):
            copy[keyword] = [change(v, f"{keyword}/{i}") for i, v in enumerate(value)]
        elif keyword in _SINGLES:
            copy[keyword] = change(value, keyword)
    return copy


def subschemas(schema: Mapping[str, Any]) -> list[Any]:
    """The direct ones, which `with_subschemas` would change."""
    found: list[Any] = []
    for keyword in [] if _HOLDERS.isdisjoint(schema) else filter(_HOLDERS.__contains__, schema):
        value = schema[keyword]
        if keyword in _MAPS:
            found += value.values() if isinstance(value, Mapping) else ()
        else:
            found += value if isinstance(value, list | tuple) else [value]
    return found


def fingerprint(schema: Any) -> bytes | None:
    """Equal only for schemas that are alike in every type and order. `None` unless it is plain."""
    try:
        # From version 3 on, the bytes also depend on which objects are shared.
        return blake2b(marshal.dumps(schema, 2), digest_size=16).digest()
    except ValueError:
        return None


def repaired(schema: Any, pointer: str, repairs: list[Repair]) -> Any:
    """Adds to `repairs`. Raises `ConstraintError` for what could mean more than one thing.

    One that needs no repair may come back as it is, and not as a copy.
    """
    if (key := fingerprint(schema)) and _sound.get(key):
        return schema
    count = len(repairs)
    result = _repaired(schema, pointer, repairs)
    if key and len(repairs) == count and fingerprint(result) == key:
        _sound.put(key, True)
    return result


def _repaired(schema: Any, pointer: str, repairs: list[Repair]) -> Any:
    repairer = _Repairer(pointer, repairs)
    try:
        return repairer.with_definitions(repairer.schema(schema, pointer), pointer)
    except RecursionError:
        raise ConstraintError(f"{pointer}: the schema is nested too deeply; flatten it") from None


def from_text(value: Any, pointer: str, repairs: list[Repair]) -> Any:
    """The schema meant by a string, or by the `[]` that PHP writes for an empty object."""
    if value == [] or not value.strip():
        meant, meaning = {}, "an empty schema"
    elif schema_of_name(value) is not None:
        meant, meaning = {"type": value}, "the name of a type"
    else:
        try:
            meant, meaning = parse_json(value.removeprefix("\ufeff")), "a schema as JSON text"
        except ConstraintError as error:
            raise ConstraintError(f"{pointer}: this text is not a schema ({error})") from None
    repairs.append(Repair(pointer, meaning))
    return meant


class _Repairer:
    def __init__(self, root: str, repairs: list[Repair]) -> None:
        self._root, self._repairs = root, repairs
        #: Each reference to an entry of a table, with its place; and every such entry by its name.
        self._references: dict[tuple[str, str], str] = {}
        self._entries: dict[str, list[tuple[str, Any]]] = {}

    def _note(self, pointer: str, meaning: str) -> None:
        self._repairs.append(Repair(pointer, meaning))

    def schema(self, value: Any, pointer: str) -> Any:
        if isinstance(value, str) or value == []:
            value = from_text(value, pointer, self._repairs)
        if not isinstance(value, Mapping):
            return value
        if pointer != self._root and isinstance(value.get("$id"), str):
            return _repaired(value, pointer, self._repairs)  # Its references start from itself.
        schema = self._keywords(value, pointer)
        self._type(schema, pointer)
        self._required(schema, pointer)
        schema = with_subschemas(schema, lambda part, path: self.schema(part, f"{pointer}/{path}"))
        self._enum(schema, pointer)
        self._of_items(schema, pointer)
        if isinstance(order := schema.get("propertyOrdering"), list):
            self._reorder(schema, order, pointer)
        if isinstance(target := schema.get("$ref"), str) and (found := _TABLE_ENTRY.match(target)):
            self._references.setdefault((found[1], found[2]), f"{pointer}/$ref")
        for table in _TABLES:
            for name, entry in schema[table].items() if type(schema.get(table)) is dict else ():
                place = f"{pointer}/{table}/{escape(str(name))}"
                self._entries.setdefault(escape(str(name)), []).append((place, entry))
        return schema

    def _keywords(self, source: Mapping[str, Any], pointer: str) -> Schema:
        """Each one under its standard name, and with a value of the right kind."""
        schema = {}
        for written, value in source.items():
            keyword = _SNAKE_CASE.get(written, written)
            if written == "ref" and isinstance(value, str) and value.startswith("#/"):
                keyword = "$ref"
            if keyword != written and source.get(keyword) is not None:
                keyword = written
            if value is None and keyword in FORMS and self._is_unset(keyword, source, pointer):
                self._note(f"{pointer}/{written}", "not set")
            elif value is not None or keyword in ("const", "default"):
                schema[keyword] = meant = _well_formed(keyword, value)
                if keyword != written or meant is not value:
                    self._note(f"{pointer}/{written}", f"{keyword}: {meant!r:.60}")
        return schema

    def _is_unset(self, keyword: str, schema: Mapping[str, Any], pointer: str) -> bool:
        """Whether a keyword whose value is null is meant as unset.

        For `const` and `type`, null could also be the intended value. Raises if that is ambiguous.
        """
        if keyword not in ("const", "type"):
            return True
        others = {k: v for k, v in schema.items() if k != keyword and k in FORMS}
        has_unset = None in others.values()
        if keyword == "type" and others:
            return True
        if keyword == "const" and not has_unset:
            return False
        if keyword == "const" and others.get("type") and "null" not in str(others["type"]).lower():
            return True
        raise ConstraintError(
            f"{pointer}/{keyword}: null could mean that it is not set, or that the value is null; "
            'remove it, or write "type": "null"'
        )

    def _type(self, schema: Schema, pointer: str) -> None:
        name = schema.get("type")
        if name is None or FORMS["type"][1](name) or (meant := schema_of_name(name)) is None:
            return
        if any(k in schema for k in meant.keys() - {"type"}):
            others = [{"allOf": schema["allOf"]}] if "allOf" in schema else []
            meant = {"allOf": [meant, *others]}
        del schema["type"]
        schema |= meant
        self._note(f"{pointer}/type", f"{meant.get('type', meant) or 'any type'}")

    def _required(self, schema: Schema, pointer: str) -> None:
        """Gather the names from wherever they were put, and take strays out of `properties`."""
        if isinstance(schema.get("required"), bool):
            self._note(f"{pointer}/required", "nothing, since this is not a property")
            del schema["required"]
        properties, listed = schema.get("properties"), schema.get("required", [])
        if isinstance(properties, Mapping) and isinstance(listed, str) and listed in properties:
            self._note(f"{pointer}/required", f"[{listed!r:.60}]")
            listed = [listed]
        if not isinstance(properties, Mapping) or not isinstance(listed, list | tuple):
            return
        properties, names = dict(properties), list(listed)
        if FORMS["required"][1](properties.get("required")):
            names += properties.pop("required")
            self._note(f"{pointer}/properties/required", "the 'required' of this object")
        table = properties.get("$defs")
        if isinstance(table, Mapping) and not table.keys() & FORMS.keys() and "$defs" not in schema:
            schema["$defs"] = properties.pop("$defs")
            self._note(f"{pointer}/properties/$defs", "the '$defs' of this object")
        for name, part in properties.items():
            flag = part.get("required") if isinstance(part, Mapping) else None
            if not isinstance(flag := _well_formed("required", flag), bool):
                continue
            place = f"{pointer}/properties/{escape(str(name))}/required"
            if not flag and name in names:
                raise ConstraintError(f"{place}: it is false, but its object requires it; keep one")
            properties[name] = {k: v for k, v in part.items() if k != "required"}
            names += [name] * (flag and name not in names)
            self._note(place, "a required property" if flag else "an optional property")
        schema["properties"] = properties
        schema |= {"required": names} if names else {}

    def _enum(self, schema: Schema, pointer: str) -> None:
        """Convert an enum whose values all have the wrong type, such as "1" for an integer."""
        values, types = schema.get("enum"), _types_of(schema)
        if not isinstance(values, list) or len(types) != 1:
            return
        listed = [value for value in values if value is not None]
        if types == {"string"} and all(isinstance(value, int | float) for value in listed):
            meant = [value if value is None else json.dumps(value) for value in values]
        elif types <= {"integer", "number", "boolean"} and all(isinstance(v, str) for v in listed):
            like = "nullable" if types == {"boolean"} else "minimum"
            meant = [_well_formed(like, value) for value in values]
        else:
            return
        if meant != values:
            schema["enum"] = meant
            self._note(f"{pointer}/enum", f"values of the type {min(types)}")

    def _of_items(self, schema: Schema, pointer: str) -> None:
        """Move an array's `enum` or `required` to its `items`, if only they can satisfy it."""
        items, values, names = schema.get("items", {}), schema.get("enum"), schema.get("required")
        if _types_of(schema) != {"array"} or not isinstance(items, dict):
            return
        moved = []
        if isinstance(values, list) and not any(isinstance(value, list) for value in values):
            moved += ["enum"] * any(value is not None for value in values)
        known = items.get("properties")
        if names and isinstance(known, dict) and FORMS["required"][1](names):
            moved += ["required"] * all(name in known for name in names)
        for keyword in moved:
            said = {keyword: schema.pop(keyword)}
            schema["items"] = items = {"allOf": [items, said]} if keyword in items else items | said
            self._note(f"{pointer}/{keyword}", f"the '{keyword}' of its items")

    def _reorder(self, schema: Schema, order: list[Any], pointer: str) -> None:
        if isinstance(properties := schema.get("properties"), dict):
            first = {n: properties[n] for n in order if isinstance(n, str) and n in properties}
            schema["properties"] = first | properties
            self._note(f"{pointer}/propertyOrdering", "the order of the properties")

    def with_definitions(self, root: Any, pointer: str) -> Any:
        """Where a reference leads nowhere, add the one definition that has its name."""
        for (table, name), place in self._references.items():
            found = self._entries.get(name, [])
            if not found or any(at == f"{pointer}/{table}/{name}" for at, _ in found):
                continue
            if any(entry != found[0][1] for _, entry in found):
                raise ConstraintError(
                    f"{place}: it could mean {found[0][0]} or {found[-1][0]}; move the one that is "
                    f"meant to {pointer}/{table}"
                )
            if isinstance(entries := root.get(table, {}), dict):
                root[table] = entries | {unescape(name): found[0][1]}
                self._note(place, f"a reference to {found[0][0]}")
        return root


def _types_of(schema: Schema) -> set[str]:
    """The types that a schema declares, other than null."""
    declared = schema.get("type")
    names = declared if isinstance(declared, list) else [declared]
    return {name for name in names if isinstance(name, str) and name != "null"}


def _well_formed(keyword: str, value: Any) -> Any:
    """`value` converted to the kind that its keyword takes, as "10" to 10, or else `value`."""
    if isinstance(value, str):
        if keyword in _NUMERIC and _JSON_NUMBER.fullmatch(value.strip()):
            return parse_json(value)
        if keyword in _FLAGS and value.lower() in ("true", "false"):
            return value.lower() == "true"
    elif keyword in _MAPS and value == []:
        return {}
    elif keyword == "required" and value == {}:
        return []
    return value
