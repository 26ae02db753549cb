"""A forked child has one thread, so it must not keep the locks or the work of the others."""

import os
from typing import Protocol
from weakref import WeakSet


class Resettable(Protocol):
    def reset_after_fork(self) -> None: ...


_owners: WeakSet[Resettable] = WeakSet()


def reset_in_child(owner: Resettable) -> None:
    """Have `owner.reset_after_fork` called in every child, for as long as it lives."""
    _owners.add(owner)


def _reset_all() -> None:
    for owner in list(_owners):
        owner.reset_after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
