"""Check that a server still has the names and signatures that a plugin relies on."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pkgutil import resolve_name

from ...errors import StructuredOutputError, summarise


def check(hooks: Mapping[str, str | None]) -> None:
    """Each `module:name` must exist and take the parameters, if any are given, after `self`."""
    for path, wanted in hooks.items():
        found = resolve_name(path)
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
