"""The keywords that constrain a value: their groups, their drafts and their well-formedness."""

from collections.abc import Callable
from typing import Any

from ...errors import ConstraintError
from .documents import UNDECLARED, Place

NUMBER = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
STRING = {"minLength", "maxLength", "pattern", "format", "x-verbatim"}
ARRAY = {"items", "prefixItems", "additionalItems", "minItems", "maxItems", "uniqueItems"}
ARRAY |= {"contains", "minContains", "maxContains"}
OBJECT = {"properties", "patternProperties", "additionalProperties", "propertyNames", "required"}
OBJECT |= {"minProperties", "maxProperties"}
SHAPING = NUMBER | STRING | ARRAY | OBJECT | {"type", "nullable"}
REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
DEPENDENCIES = ("dependencies", "dependentRequired", "dependentSchemas")
TYPES = ("null", "boolean", "integer", "number", "string", "array", "object")
#: Keywords that constrain nothing: those that hold a schema together, and those that describe.
STRUCTURAL = {"$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$defs"}
STRUCTURAL |= {"definitions", "components", "$comment", "$vocabulary"}
ANNOTATIONS = {"title", "description", "default", "examples", "example", "deprecated", "readOnly"}
ANNOTATIONS |= {"writeOnly", "contentEncoding", "contentMediaType", "contentSchema"}
_SINCE = {
    **dict.fromkeys(["const", "contains", "propertyNames"], 6),
    **dict.fromkeys(["if", "then", "else"], 7),
    **dict.fromkeys(["minContains", "maxContains", "$recursiveRef", *DEPENDENCIES[1:]], 2019),
    **dict.fromkeys(["unevaluatedItems", "unevaluatedProperties"], 2019),
    **dict.fromkeys(["prefixItems", "$dynamicRef"], 2020),
    "nullable": UNDECLARED,
}


def _is(*kinds: type) -> Callable[[Any], bool]:
    return lambda value: type(value) in kinds


def _is_count(value: Any) -> bool:
    return type(value) in (int, float) and value >= 0 and value == int(value)


def _is_names(value: Any) -> bool:
    return type(value) is list and all(type(name) is str for name in value)


def _is_dependencies(value: Any) -> bool:
    return type(value) is dict and all(
        type(v) in (dict, bool) or _is_names(v) for v in value.values()
    )


def _is_types(value: Any) -> bool:
    return value in TYPES or (type(value) is list and all(name in TYPES for name in value))


_FORMS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "type": (f"one of {', '.join(TYPES)}, or a list of them", _is_types),
    "const": ("a value", lambda _: True),
    "enum allOf anyOf oneOf prefixItems": ("a list", _is(list)),
    "minimum maximum": ("a number", _is(int, float)),
    "exclusiveMinimum exclusiveMaximum": ("a number", _is(int, float, bool)),
    "multipleOf": ("a number above 0", lambda v: type(v) in (int, float) and v > 0),
    "minLength maxLength minItems maxItems minContains maxContains minProperties maxProperties": (
        "a whole number of at least 0",
        _is_count,
    ),
    "pattern format $ref $dynamicRef $recursiveRef": ("a string", _is(str)),
    "uniqueItems nullable x-verbatim": ("true or false", _is(bool)),
    "required": ("a list of property names, on the object that has them", _is_names),
    "properties patternProperties": ("an object of schemas", _is(dict)),
    " ".join(DEPENDENCIES): ("an object of schemas or of lists of names", _is_dependencies),
    "items": ("a schema", _is(dict, bool, list)),
    "additionalItems contains additionalProperties propertyNames not if then else "
    "unevaluatedItems unevaluatedProperties": ("a schema", _is(dict, bool)),
}
FORMS = {keyword: form for keywords, form in _FORMS.items() for keyword in keywords.split()}


def in_force(place: Place) -> dict[str, Any]:
    """The keywords of a schema that constrain its values. Raises for a malformed one."""
    schema, pointer, scope = place
    if type(schema) is not dict:
        raise ConstraintError(f'{pointer}: expected a schema, such as {{"type": "string"}}')
    if scope.draft <= 7 and "$ref" in schema:
        # Up to draft 7, keywords beside `$ref` are ignored. `x-verbatim` is ours, so it is kept.
        schema = {k: value for k, value in schema.items() if k in ("$ref", "x-verbatim")}
    draft = scope.draft
    found = {k: value for k, value in schema.items() if k in FORMS and _SINCE.get(k, 4) <= draft}
    for keyword, value in found.items():
        expected, is_well_formed = FORMS[keyword]
        if not is_well_formed(value):
            raise ConstraintError(
                f"{pointer}/{keyword}: {value!r:.60} is not valid; give {expected}"
            )
    return found
