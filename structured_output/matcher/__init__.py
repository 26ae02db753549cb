"""The matcher: one transition function in C++ (`cpp/`), and the builders of what it runs."""

import os

from . import _native as native

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=native.before_fork,
        after_in_parent=native.after_fork_in_parent,
        after_in_child=native.after_fork_in_child,
    )

__all__ = ["native"]
