"""For one node of Pydantic's core schema, a JSON Schema of values that it is sure to accept.

Pydantic's own JSON Schema describes a type, and allows much that the type rejects. The parts of a
container are nodes too, and get rules of their own.
"""

import functools
import json
import operator
import re
import zoneinfo
from collections.abc import Callable, Set
from typing import Any, NamedTuple

from pydantic import types
from pydantic_core import SchemaValidator, ValidationError, to_jsonable_python

from . import addresses, moments, numeric, texts
from .basics import BOUNDS, LENGTHS, SCALARS, Core, Rule, Unenforceable, any_of, counts


class _Kind(NamedTuple):
    rule: Callable[[Core, Core], Rule]
    #: The limits that the rule reads, such as `gt`.
    limits: Set[str] = frozenset()


@functools.cache
def _time_zones() -> list[str]:
    return sorted(zoneinfo.available_timezones())


def _sized(name: str, noun: str) -> _Kind:
    return _Kind(lambda core, _: {"type": name, **counts(core, noun)}, LENGTHS)


_NUMBER = BOUNDS | {"multiple_of"}
_ARRAYS = ("list", "tuple", "set", "frozenset", "deque", "generator")
MAPPINGS = ("dict", "ordered-dict", "counter", "frozendict")
_KINDS = {
    "str": _Kind(texts.string_rule, LENGTHS | {"pattern", "strip_whitespace", "ascii_only"}),
    "bytes": _Kind(texts.bytes_rule, LENGTHS),
    "uuid": _Kind(texts.uuid_rule),
    "int": _Kind(numeric.number_rule, _NUMBER),
    "float": _Kind(numeric.number_rule, _NUMBER),
    "decimal": _Kind(numeric.decimal_rule, _NUMBER | {"max_digits", "decimal_places"}),
    "fraction": _Kind(numeric.fraction_rule, BOUNDS),
    "complex": _Kind(numeric.complex_rule),
    "date": _Kind(moments.date_rule, BOUNDS),
    "time": _Kind(moments.moment_rule, BOUNDS),
    "datetime": _Kind(moments.moment_rule, BOUNDS),
    "timedelta": _Kind(moments.duration_rule, BOUNDS),
    "url": _Kind(addresses.url_rule),
    "multi-host-url": _Kind(addresses.url_rule),
    **dict.fromkeys(_ARRAYS, _sized("array", "Items")),
    **dict.fromkeys(MAPPINGS, _sized("object", "Properties")),
}
#: By the class that Pydantic's validator belongs to, or by the validator's own name.
_VALIDATORS = {
    "EmailStr": _Kind(lambda core, _: addresses.email_rule(core, False), LENGTHS),
    "NameEmail": _Kind(lambda core, _: addresses.email_rule(core, True)),
    "ByteSize": _Kind(numeric.byte_size_rule, BOUNDS),
    "fraction_validator": _Kind(numeric.fraction_rule, BOUNDS),
    "validate_str_is_valid_iana_tz": _Kind(lambda *_: {"enum": _time_zones()}),
    **dict.fromkeys(
        [f"pattern_{kind}_validator" for kind in ("either", "str", "bytes")],
        _Kind(lambda *_: {"type": "string", "format": "regex"}),
    ),
}
#: Pydantic's validators that reject nothing more than the node inside them does.
_HARMLESS = {"Secret", "SecretStr", "SecretBytes", "_SecretField", "forbid_inf_nan_check"}
_HARMLESS |= {"defaultdict_validator", "deque_validator", "sequence_validator"}
_OWN_MODULES = ("types", "networks", "color", "_internal._validators")
_PUBLIC_NAMES = {"import_string": "ImportString", "PathType": "a path that depends on the disk"}
_IP = re.compile(r"(?i)ip_?v(4|6|any)_?(address|interface|network)(?:_validator)?")
_BASE64 = {types.Base64Encoder: "+/", types.Base64UrlEncoder: "-_"}
#: For each node that stands for another, the key of that one.
_INNER = {"json-or-python": "json_schema", "lax-or-strict": "lax_schema"}
_INNER |= dict.fromkeys(["custom-error", "default"], "schema")
_TIGHTER = dict.fromkeys(["gt", "ge", "min_length"], max)
_TIGHTER |= dict.fromkeys(["lt", "le", "max_length", "max_digits", "decimal_places"], min)
_USE_STR = "use str, with a validator of your own"


class Rules:
    """`definitions` has the nodes that others refer to, and `config` the model's core settings."""

    def __init__(self, definitions: dict[str, Core], config: Core) -> None:
        self._definitions, self._config = definitions, config

    def of(self, core: Core, limits: Core) -> Rule:
        """`limits`, such as `gt`, are what the nodes around this one ask of its result."""
        kind = core["type"]
        if kind in _KINDS:
            return self._apply(_KINDS[kind], kind, core, limits)
        if kind in _INNER:
            return self.of(core[_INNER[kind]], limits)
        if kind.startswith("function-"):
            return self._validator(core, limits)
        if kind in ("enum", "literal"):
            return {"enum": self._choices(core, limits)}
        if kind == "chain":
            return self._chain(core["steps"], limits)
        if kind == "json":
            raise Unenforceable("Json", "use the type inside it")
        if not limits:
            return {}
        if kind == "definition-ref":
            return self.of(self._definitions[core["schema_ref"]], limits)
        if kind == "nullable":
            return any_of([self.of(core["schema"], limits), {"type": "null"}])
        if kind == "union":
            return any_of([self.of(choice, limits) for choice in choices_of(core)])
        raise _unknown_limit(limits, kind)

    def _apply(self, kind: _Kind, name: str, core: Core, limits: Core) -> Rule:
        if unknown := limits.keys() - kind.limits:
            raise _unknown_limit(unknown, name)
        return kind.rule(_merged(core, limits), self._config)

    def _validator(self, core: Core, limits: Core) -> Rule:
        function = core["function"]["function"]
        keywords = function.keywords if isinstance(function, functools.partial) else {}
        function = getattr(function, "func", function)
        name = getattr(function, "__qualname__", "").partition(".")[0]
        module = getattr(function, "__module__", None) or ""
        encoder = getattr(getattr(function, "__self__", None), "encoder", None)
        is_own = module.removeprefix("pydantic.") in _OWN_MODULES and module.startswith("pydantic.")
        if not is_own or (encoder and encoder not in _BASE64):
            return self._under_a_foreign_validator(core, limits)
        if name in _HARMLESS:
            return self.of(core["schema"], limits)
        if keywords and keywords.keys() <= {*_TIGHTER, "multiple_of"}:
            return self.of(core["schema"], _merged(keywords, limits))
        if encoder:
            is_text = core["schema"]["type"] == "str"
            rule = _Kind(lambda c, _: texts.base64_rule(c, _BASE64[encoder], is_text), LENGTHS)
            return self._apply(rule, "Base64", core, limits)
        if name in ("_BaseUrl", "_BaseMultiHostUrl"):
            return self._url(core["schema"], limits)
        if found := _IP.fullmatch(name):
            versions = (int(found[1]),) if found[1].isdigit() else (4, 6)
            rule = _Kind(lambda *_: addresses.ip_rule(found[2].lower(), versions))
            return self._apply(rule, "an IP address", core, limits)
        if name in _VALIDATORS:
            return self._apply(_VALIDATORS[name], name, core, limits)
        if name == "PathType":
            name = function.__name__.removeprefix("validate_").title() + "Path"
        raise Unenforceable(_PUBLIC_NAMES.get(name, name), _USE_STR)

    def _under_a_foreign_validator(self, core: Core, limits: Core) -> Rule:
        """The rule for a node inside a user's validator.

        The limits apply to the validator's result. Most validators return their input unchanged, so
        the limits are applied to the input where that is possible.
        """
        if "schema" not in core or "json_schema_input_schema" in core:
            return {}
        try:
            return self.of(core["schema"], limits) if limits else {}
        except Unenforceable:
            return {}

    def _url(self, core: Core, limits: Core) -> Rule:
        """A `max_length` around a URL applies after Pydantic adds defaults, so leave room."""
        if limits.keys() - {"max_length"}:
            raise _unknown_limit(limits.keys() - {"max_length"}, "a URL")
        room = {key: value - addresses.room_for_defaults(core) for key, value in limits.items()}
        return self.of(_merged(core, room), {})

    def _chain(self, steps: list[Core], limits: Core) -> Rule:
        """A later step checks the result of the first, as a string or as a `Hashable`."""
        later = [step.get("schema", step) for step in steps[1:]]
        if any(step["type"] == "is-instance" for step in later) and steps[0]["type"] == "any":
            return SCALARS
        rules = [self.of(steps[0], limits)]
        if strings := [step for step in later if step["type"] == "str"]:
            rules.append(
                texts.string_rule({k: v for s in strings for k, v in s.items()}, self._config)
            )
        return rules[0] if len(rules) == 1 else {"allOf": rules}

    def _choices(self, core: Core, limits: Core) -> list[Any]:
        """The values of an enum or a literal that validate as JSON. A date or a tuple may not."""
        validator, found = SchemaValidator(core, self._config), []  # type: ignore[arg-type]
        if unknown := limits.keys() - BOUNDS:
            raise _unknown_limit(unknown, "a choice")
        for choice in core.get("members") or core.get("expected", ()):
            value = to_jsonable_python(choice)
            try:
                read = validator.validate_json(json.dumps(value))
            except ValidationError:
                continue
            if all(getattr(operator, name)(read, bound) for name, bound in limits.items()):
                found.append(value)
        if not found:
            raise Unenforceable(
                "a choice with no value that JSON can give", "use strings or numbers"
            )
        return found


def choices_of(union: Core) -> list[Core]:
    return [each[0] if isinstance(each, tuple) else each for each in union["choices"]]


def _merged(core: Core, limits: Core) -> Core:
    merged = dict(core)
    for name, value in limits.items():
        if merged.get(name) is not None and name in _TIGHTER:
            value = _TIGHTER[name](merged[name], value)
        elif merged.get(name) not in (None, value):
            raise Unenforceable(f"a second {name}", "give one that says it all")
        merged[name] = value
    return merged


def _unknown_limit(names: Any, subject: str) -> Unenforceable:
    return Unenforceable(f"{min(names)} on {subject}", "check it in a validator of your own")
