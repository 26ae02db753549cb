"""Find the constraint in a request's body, whichever API it is for."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ...errors import ConstraintError
from ..definitions.repairs import Repair, repaired
from ..reading import plain

#: The fields of vLLM's `structured_outputs`.
KINDS = {"json": "json_schema"} | {k: k for k in ("regex", "choice", "grammar", "structural_tag")}
OPTIONS = {"disable_any_whitespace": "compact", "disable_additional_properties": "closed"}

#: Fields that hold a constraint and nothing else: SGLang's, llama.cpp's and vLLM's older ones.
_FIELDS = {
    **{name: name for name in ("json_schema", "regex", "grammar", "structural_tag")},
    **{f"guided_{name}": kind for name, kind in KINDS.items()},
    "ebnf": "grammar",
}
#: Fields that change what a constraint means, in ways that are not followed here.
_REFUSED = ("grammar_lazy", "guided_whitespace_pattern")
#: Objects whose fields count as the body's own: those of OpenAI's client, SGLang, TGI and Gemini.
_HOLDERS = ("extra_body", "sampling_params", "parameters", "config")
#: vLLM's object of options, by its name and by its older one.
_SETTINGS = ("structured_outputs", "guided_decoding")
_SCHEMA_KEYS = ("schema", "json_schema")
_JSON_TYPES = ("object", "array", "string", "number", "integer", "boolean", None)
_ANY_OBJECT = {"type": "object"}


class Found(NamedTuple):
    field: str
    #: The name of a `Constraint` method, or `call_list`; and its arguments.
    kind: str
    source: Any
    options: Mapping[str, bool] = {}


def merged(body: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that are set, with those of the objects that only group them."""
    fields = {name: value for name, value in body.items() if value is not None}
    for holder in _HOLDERS:
        parts = plain(fields.get(holder))
        if isinstance(parts, list) and holder == "sampling_params":
            parts = _shared_by_a_batch(parts)
        if holder == "extra_body":
            parts = object_in(fields, holder)
        for name, value in parts.items() if isinstance(parts, Mapping) else ():
            is_contested = name in _FIELDS and fields.get(name, value) != value
            if value is not None and is_contested and holder != "extra_body":
                raise ConstraintError(f"the request has both {name} and {holder}.{name}; keep one")
            if name in _SETTINGS and value is not None:
                fields[name] = _joined(object_in(fields, name), object_in(parts, name))
            elif value is not None:
                fields.setdefault(name, value)
    return fields


def find_constraint(body: Mapping[str, Any]) -> Found | None:
    """The constraint in a body that `merged` has flattened, not counting its tools."""
    for name in _REFUSED:
        if body.get(name):
            raise ConstraintError(f"{name} is not supported; remove it")
    found = [*_in_settings(body), *_in_fields(body), *_in_formats(body), *_of_gemini(body)]
    if len(found) > 1:
        fields = ", ".join(one.field for one in found)
        raise ConstraintError(f"the request has several constraints ({fields}); keep one")
    if found and found[0].kind == "json_schema":
        return found[0]._replace(options={**found[0].options, **json_options(body)})
    return found[0] if found else None


def json_options(body: Mapping[str, Any]) -> dict[str, bool]:
    settings = _settings(body)
    return {ours: True for theirs, ours in OPTIONS.items() if settings.get(theirs)}


def object_in(holder: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    value = plain(either_case(holder, name))
    if value is not None and not isinstance(value, Mapping):
        raise ConstraintError(f"{name} should be an object, not {type(value).__name__}")
    return value or {}


def either_case(holder: Mapping[str, Any], name: str) -> Any:
    """Gemini takes `responseSchema` for `response_schema`, and so on."""
    first, *others = name.split("_")
    value = holder.get(name)
    return holder.get(first + "".join(map(str.title, others))) if value is None else value


def _shared_by_a_batch(batch: list[Any]) -> dict[str, Any]:
    """SGLang takes a list of options, with one object for each prompt."""
    objects = [options for options in batch if isinstance(options, Mapping)]
    each = [{name: options.get(name) for name in (*_FIELDS, *_SETTINGS)} for options in objects]
    if any(fields != each[0] for fields in each):
        raise ConstraintError(
            "the prompts of sampling_params differ in constraint; send each alone"
        )
    return each[0] if each else {}


def _settings(body: Mapping[str, Any]) -> Mapping[str, Any]:
    return _joined(*(object_in(body, name) for name in _SETTINGS))


def _joined(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    joined = {name: value for name, value in first.items() if value is not None}
    for name, value in second.items():
        if value is not None and joined.setdefault(name, value) != value:
            raise ConstraintError(f"the request sets structured_outputs.{name} twice; keep one")
    return joined


def _in_settings(body: Mapping[str, Any]) -> Iterator[Found]:
    for name, value in _settings(body).items():
        field = f"structured_outputs.{name}"
        if name in KINDS and value is not None:
            yield Found(field, KINDS[name], value)
        elif name == "json_object" and value:
            yield Found(field, "json_schema", _ANY_OBJECT)
        elif value and name not in OPTIONS and not name.startswith("_"):
            raise ConstraintError(f"{field} is not supported; remove it")


def _in_fields(body: Mapping[str, Any]) -> Iterator[Found]:
    if body.get("guided_json_object"):
        yield Found("guided_json_object", "json_schema", _ANY_OBJECT)
    for name, kind in _FIELDS.items():
        value = body.get(name)
        if name == "grammar" and isinstance(value, Mapping):
            yield _typed(name, value)  # TGI's.
        elif value is not None and (value != "" or name.startswith("guided_")):
            yield Found(name, kind, value)
    if (value := body.get("format", "")) not in ("", "text"):  # Ollama's.
        if isinstance(value, str) and value != "json" and not value.lstrip().startswith("{"):
            raise ConstraintError(f"format is {value!r:.80}; give 'json' or a schema")
        yield Found("format", "json_schema", _ANY_OBJECT if value == "json" else value)


def _in_formats(body: Mapping[str, Any]) -> Iterator[Found]:
    text = body.get("text")  # A prompt for SGLang, and options for OpenAI's Responses.
    forms = {
        "response_format": {} if _interactions_format(body) else object_in(body, "response_format"),
        "text.format": object_in(text, "format") if isinstance(text, Mapping) else {},
        "output_format": object_in(body, "output_format"),
        "output_config.format": object_in(object_in(body, "output_config"), "format"),
    }
    for name, form in forms.items():
        if form and form.get("type") != "text":
            yield _typed(name, form)
        elif strays := [key for key in _SCHEMA_KEYS if form.get(key) is not None]:
            raise ConstraintError(
                f"{name} has the type text and also a {strays[0]}; use json_schema"
            )


def _interactions_format(body: Mapping[str, Any]) -> dict[str, Any]:
    """The `response_format` of Gemini's Interactions, as the fields of its older API."""
    form = plain(body.get("response_format"))
    if isinstance(form, list | tuple) and len(form) == 1:
        form = plain(form[0])
    if not isinstance(form, Mapping):
        return {}
    if form.get("type") in _JSON_TYPES and body.get("response_mime_type"):
        return {"response_json_schema": form}
    if form.get("type") != "text" or form.get("json_schema") is not None:
        return {}
    schema = form.get("schema_") if form.get("schema") is None else form["schema"]
    media = either_case(form, "mime_type") or body.get("response_mime_type")
    if schema is not None and media == "text/plain":
        raise ConstraintError(
            "response_format has a schema; give it the mime_type application/json"
        )
    return {"response_json_schema": schema, "response_mime_type": media}


def _typed(field: str, form: Mapping[str, Any]) -> Found:
    kind, value = form.get("type"), form.get("value")
    if value is not None and kind in ("json", "json_object", "json_schema", "regex"):  # TGI's.
        return Found(field, "regex" if kind == "regex" else "json_schema", value)
    if kind not in ("json_schema", "json_object", "structural_tag"):
        raise ConstraintError(
            f"{field}.type is {kind!r}; use text, json_object, json_schema or structural_tag"
        )
    return Found(field, "structural_tag" if kind == "structural_tag" else "json_schema", form)


def _of_gemini(body: Mapping[str, Any]) -> Iterator[Found]:
    config = object_in(body, "generation_config")
    if config and object_in(config, "response_format"):
        raise ConstraintError(
            "generationConfig.responseFormat is not supported; use responseSchema"
        )
    config = {
        **body,
        **config,
        **{k: v for k, v in _interactions_format(body).items() if v is not None},
    }
    media = either_case(config, "response_mime_type")
    if media not in (None, "", "text/plain", "application/json", "text/x.enum"):
        raise ConstraintError(
            f"responseMimeType is {media!r:.80}; use text/plain, application/json or text/x.enum"
        )
    fields = ("response_schema", "response_json_schema", "_responseJsonSchema")
    schemas = {field: s for field in fields if (s := either_case(config, field)) is not None}
    if not schemas and media in ("application/json", "text/x.enum"):
        schemas["response_mime_type"] = {}
    for field, source in schemas.items():
        repairs: list[Repair] = []
        schema = repaired(plain(source), "#", repairs)
        if media != "text/x.enum":
            is_ordered = any(pointer.endswith("/propertyOrdering") for pointer, _ in repairs)
            yield Found(field, "json_schema", schema, {"ordered": True} if is_ordered else {})
        elif isinstance(schema, Mapping) and isinstance(schema.get("enum"), list):
            yield Found(field, "choice", list(map(str, schema["enum"])))
        else:
            raise ConstraintError("responseMimeType is text/x.enum; give a schema with an 'enum'")
