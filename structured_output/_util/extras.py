"""Libraries that only some features need."""

from importlib.util import find_spec

from ..errors import UsageError


def require(module: str, purpose: str, package: str | None = None) -> None:
    if find_spec(module) is None:
        raise UsageError(f"{purpose} needs {module}; run: pip install '{package or module}'")
