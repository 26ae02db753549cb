"""A Python type that the command line names, as in `models.py:Ticket`."""

import re
import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from typing import Any

from ..errors import UsageError, summarise
from ..schema.python import is_python_type

_NAME = re.compile(r"(?P<place>[^{}\[\]\n]+\.py|[\w.]+):(?P<name>[\w.]+)")


def type_named(value: str) -> Any:
    """`None` if it names none. It runs the file or the module, as an import does."""
    if value.endswith(".py"):
        raise UsageError(f"name the type in that file too, as in {value}:Ticket")
    if not (found := _NAME.fullmatch(value)) or Path(value).exists():
        return None
    place, name = found["place"], found["name"]
    try:
        module = _run(Path(place)) if place.endswith(".py") else _import(place)
    except Exception as error:
        raise UsageError(
            f"cannot load {place}: {type(error).__name__}: {summarise(error)}"
        ) from None
    try:
        kind = attrgetter(name)(module)
    except AttributeError:
        raise UsageError(f"{place} has no {name}") from None
    if not is_python_type(kind):
        raise UsageError(f"{value} is {kind!r:.60}, and not a type")
    return kind


def _import(name: str) -> Any:
    sys.path.append(str(Path.cwd()))
    return import_module(name)


def _run(path: Path) -> Any:
    # Pydantic looks up forward references in the module. Its name must not hide another's.
    spec = spec_from_file_location(f"_schema_{path.stem}", path)
    assert spec and spec.loader
    sys.modules[spec.name] = module = module_from_spec(spec)
    sys.path.append(str(path.resolve().parent))
    spec.loader.exec_module(module)
    return module
