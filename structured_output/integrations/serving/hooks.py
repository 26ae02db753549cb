"""Check that a server still has the names and signatures that a plugin relies on."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import version
from typing import Any

from ...errors import StructuredOutputError, summarise


def find(path: str) -> Any:
    """The object at a path such as `module:Class.method`."""
    module, _, names = path.partition(":")
    found: Any = import_module(module)
    for name in names.split("."):
        found = getattr(found, name)
    return found


def check(hooks: Mapping[str, str | None]) -> None:
    """Each path must exist and, where its parameters are given, take those after `self`."""
    for path, wanted in hooks.items():
        found = find(path)
        if wanted is None:
            continue
        signature = inspect.signature(found)
        if [name for name in signature.parameters if name != "self"] != wanted.split():
            raise TypeError(f"{path} now takes {signature}")


@contextmanager
def made_for(server: str, tested: str, way_out: str) -> Iterator[None]:
    """Turn a hook that is missing or changed into an error that says what to do."""
    try:
        yield
    except (ImportError, AttributeError, TypeError) as error:
        raise StructuredOutputError(
            f"structured-output cannot run inside {server} {version(server.lower())}: "
            f"{summarise(error)}. It is made for {server} {tested}; install that, or {way_out}"
        ) from error
