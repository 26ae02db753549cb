"""The public names and signatures. Breaking one needs an upgrade step in CHANGELOG.md."""

import dataclasses
import inspect
from importlib import import_module
from pathlib import Path

from structured_output.cli.arguments import make_parser

MODULES = ["", ".backend", ".integrations.llama_cpp", ".integrations.transformers"]
MADE_FOR_YOU = {"Constraint", "Delta", "Grammar", "MaskBatch", "Matcher", "Table"}
OPAQUE = {"Language", "Verbatim", "Vocabulary"}


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(plain))


def describe(name, value):
    if name in OPAQUE:
        yield name
    elif not inspect.isclass(value):
        yield name + signature(value)
    elif issubclass(value, Exception):
        yield f"{name}: {', '.join(base.__name__ for base in value.__bases__)}"
    else:
        yield name + ("" if name in MADE_FOR_YOU else signature(value.__init__))
        fields = value.__dataclass_fields__ if dataclasses.is_dataclass(value) else ()
        for member, found in inspect.getmembers(value):
            if not member.startswith("_") and member not in (*fields, "spec"):
                yield f"{name}.{member}{signature(found) if callable(found) else ''}"


def surface():
    for suffix in MODULES:
        module = import_module(f"structured_output{suffix}")
        yield f"[{module.__name__}]"
        for name in sorted(module.__all__):
            yield from describe(name, getattr(module, name))
    for name, command in make_parser()._subparsers._group_actions[0].choices.items():
        yield f"[structured-output {name}]"
        yield from sorted(" ".join(a.option_strings) or a.dest for a in command._actions)


def test_the_public_surface_is_the_recorded_one():
    assert list(surface()) == (Path(__file__).parent / "data/api.txt").read_text().splitlines()
