"""Pydantic's JSON Schema of a type, with the rules added that make every instance validate."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaValidator, ValidationError

from ..outline import DERIVED
from ..texts.numbers import MAX_DIGITS
from .basics import SCALARS, Core, Rule, Unenforceable, any_of, counts, matching
from .notes import notes_of_fields
from .numeric import DOUBLE_DIGITS, decimal_texts
from .rules import MAPPINGS, Rules, choices_of

#: The standard formats would forbid valid values, such as a time with no offset. These names are
#: not standard, so they describe the type to the model without being enforced.
_FORMATS = {"datetime": "iso-date-time", "time": "iso-time", "timedelta": "iso-duration"}
_WRAPPERS = ("function-after", "function-before", "function-wrap", "default", "custom-error")
_UNHASHABLE = {"list", "set", "deque", *MAPPINGS, "typed-dict"}
#: The types whose different values in JSON are different in Python.
_ONE_TO_ONE = {"str", "bytes", "int", "float", "bool", "none", "date", "enum", "literal"}
_CASE_CHANGES = ("to_lower", "to_upper", "strip_whitespace")


class Generator(GenerateJsonSchema):
    """Titles, descriptions and the user's own changes to the schema stay as Pydantic makes them."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._nodes: dict[str, Core] = {}
        self._settings: Core = {}
        self._field_names: dict[int, str] = {}

    def generate_inner(self, schema: Any) -> Rule:
        outer = self._settings
        self._settings = schema.get("config") or outer
        self._nodes |= {node["ref"]: node for node in schema.get("definitions", ())}
        fields = _fields_of(schema)
        self._field_names |= {id(field): name for name, field in fields.items()}
        try:
            rule = Rules(self._nodes, self._settings).of(schema, {})
            result = super().generate_inner(schema)
            own = self.resolve_ref_schema(result) if "ref" in schema and rule else result
            _add(own, rule)
            self._check_fields(schema, fields, result)
            return result
        except Unenforceable as error:
            name = self._field_names.get(id(schema)) or getattr(schema.get("cls"), "__name__", "")
            error.place[:0] = [name] if name else []
            raise
        finally:
            self._settings = outer

    def model_schema(self, schema: Any) -> Rule:
        return _with_notes(super().model_schema(schema), schema)

    def dataclass_schema(self, schema: Any) -> Rule:
        return _with_notes(super().dataclass_schema(schema), schema)

    def typed_dict_schema(self, schema: Any) -> Rule:
        return _with_notes(super().typed_dict_schema(schema), schema)

    def str_schema(self, schema: Any) -> Rule:
        result = super().str_schema(schema)
        # Pydantic's regex syntax is not JSON Schema's. Keep the original as `x-pattern`, for
        # prompts; `string_rule` adds a translation that is enforced.
        return {("x-pattern" if key == "pattern" else key): value for key, value in result.items()}

    def decimal_schema(self, schema: Any) -> Rule:
        return {"type": ["number", "string"], "format": "decimal"}

    def datetime_schema(self, schema: Any) -> Rule:
        return {"type": "string", "format": _FORMATS[schema["type"]]}

    time_schema = timedelta_schema = datetime_schema

    def url_schema(self, schema: Any) -> Rule:
        return {"type": "string", "format": "url"}

    def tagged_union_schema(self, schema: Any) -> Rule:
        """Pydantic needs the tag even where it has a default."""
        result = super().tagged_union_schema(schema)
        result["anyOf"] = result.pop("oneOf")
        if not callable(paths := schema["discriminator"]):
            found = result.get("discriminator", {}).get("propertyName")
            result["required"] = [found or (paths if isinstance(paths, str) else paths[-1][0])]
        return result

    def set_schema(self, schema: Any) -> Rule:
        result = super().set_schema(schema)
        items = schema.get("items_schema", {"type": "any"})
        self._check_distinct(schema, items)
        for leaf in self._leaves(items):
            is_frozen = getattr(leaf.get("cls"), "__hash__", True) is not None
            if leaf["type"] in _UNHASHABLE or not is_frozen:
                raise Unenforceable("a set of values that cannot be hashed", "use a list")
            if leaf["type"] == "any":
                _add(result["items"], SCALARS)
        return result

    frozenset_schema = set_schema

    def dict_schema(self, schema: Any) -> Rule:
        keys = schema.get("keys_schema", {"type": "any"})
        self._check_distinct(schema, keys)
        values = self.generate_inner(schema.get("values_schema", {"type": "any"}))
        result = {"type": "object", "additionalProperties": values or True}
        names = any_of([self._key(leaf) for leaf in self._leaves(keys, through_validators=False)])
        is_free = names in ({}, {"type": "string"})
        return result | counts(schema, "Properties") | ({} if is_free else {"propertyNames": names})

    ordered_dict_schema = counter_schema = frozendict_schema = dict_schema

    def _key(self, core: Core) -> Rule:
        """The keys of JSON are strings, from which Pydantic reads numbers and booleans too."""
        kind = core["type"]
        if kind in ("int", "float", "decimal") and core.get("multiple_of") is None:
            if kind == "decimal":
                return self.generate_inner(core)
            layout = (MAX_DIGITS, 0) if kind == "int" else (DOUBLE_DIGITS - 6, 6)
            return _described(kind, matching(decimal_texts(core, *layout)))
        if kind in ("bool", "enum", "literal"):
            values = Rules({}, self._settings).of(core, {}).get("enum", [True, False])
            keys = [value if isinstance(value, str) else json.dumps(value) for value in values]
            if usable := [key for key in keys if self._takes_key(core, key)]:
                return {"enum": usable}
        elif kind == "any" or (rule := self.generate_inner(core)).get("type") == "string":
            return {} if kind == "any" else rule
        raise Unenforceable(f"a key of the type {kind}", "use strings or plain integers as keys")

    def _takes_key(self, core: Core, key: str) -> bool:
        mapping: Any = {"type": "dict", "keys_schema": core}
        try:
            SchemaValidator(mapping, self._settings).validate_json(json.dumps({key: 0}))  # type: ignore[arg-type]
        except ValidationError:
            return False
        return True

    def _leaves(self, core: Core, through_validators: bool = True) -> list[Core]:
        """The alternatives of a node, looking through unions, references and wrappers."""
        found, pending, seen = [], [core], set()
        for node in pending:
            kind = node["type"]
            if kind == "definition-ref":
                pending += [] if node["schema_ref"] in seen else [self._nodes[node["schema_ref"]]]
                seen.add(node["schema_ref"])
            elif kind == "union":
                pending += choices_of(node)
            elif kind == "nullable" or (kind in _WRAPPERS and through_validators):
                pending.append(node["schema"])
            else:
                found.append(node)
        return found

    def _check_distinct(self, container: Core, parts: Core) -> None:
        """Parts that differ in JSON, such as "1.0" and "1.00", may become one in Python."""
        if (container.get("min_length") or 0) < 2:
            return
        leaves = self._leaves(parts)
        kinds = {leaf["type"] for leaf in leaves}
        changes = [leaf.get(name) for leaf in leaves for name in _CASE_CHANGES]
        changes += [self._settings.get(f"str_{name}") for name in _CASE_CHANGES if "str" in kinds]
        is_float_key = "float" in kinds and container["type"] in MAPPINGS
        if kinds - _ONE_TO_ONE or any(changes) or is_float_key or {"bool", "int"} <= kinds:
            raise Unenforceable("min_length, where two spellings can be one value,", "use a list")

    def _check_fields(self, core: Core, fields: dict[str, Core], result: Rule) -> None:
        by_name = self._settings.get("validate_by_name") or self._settings.get("populate_by_name")
        for name, field in fields.items():
            alias = field.get("validation_alias", name)
            paths = [[alias]] if isinstance(alias, str) else alias
            paths = paths if isinstance(paths[0], list) else [paths]
            if all(len(path) > 1 for path in paths) and not by_name:
                raise Unenforceable(f"the AliasPath of {name}", "nest a model instead")
        if core["type"] in ("model-fields", "dataclass-args"):
            needed = sum(self.field_is_required(field, True) for field in fields.values())  # type: ignore[arg-type]
            if len(result.get("required", ())) < needed:
                raise Unenforceable("a required field that the schema skips", "give it a default")


def _fields_of(core: Core) -> dict[str, Core]:
    fields = core.get("fields", core.get("arguments_schema"))
    if core["type"] in ("dataclass-args", "named-tuple"):
        return {field["name"]: field for field in fields}
    if core["type"] == "arguments":
        return {argument["name"]: argument["schema"] for argument in fields}
    return fields if core["type"] in ("model-fields", "typed-dict") else {}


def _with_notes(result: Rule, core: Core) -> Rule:
    """Describe a class's fields as its docstring and plain annotations do, which Pydantic skips."""
    notes = notes_of_fields(core["cls"]) if "cls" in core else {}
    while notes and "fields" not in core and "schema" in core:
        core = core["schema"]
    for name, field in _fields_of(core).items() if notes else ():
        alias = field.get("validation_alias")
        member = result.get("properties", {}).get(alias if isinstance(alias, str) else name)
        if member is not None and name in notes:
            member.setdefault("description", notes[name])
    return result


def _add(schema: Rule, rule: Rule) -> None:
    """Add the keywords of `rule` that `schema` lacks, as a part of its `allOf`."""
    news = {keyword: value for keyword, value in rule.items() if schema.get(keyword, ()) != value}
    part = {"$comment": DERIVED, **news}
    if "enum" in news and "const" in schema and news["enum"] == [schema["const"]]:
        return
    if news and part not in schema.get("allOf", ()):
        schema["allOf"] = [*schema.get("allOf", ()), part]


def _described(kind: str, rule: Rule) -> Rule:
    schema: Rule = {"type": "string", "format": kind}
    _add(schema, rule)
    return schema
