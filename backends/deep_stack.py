"""Compile on a large stack.

xgrammar and llguidance recurse once for each rule of a chain, and a stack overflow kills the
process.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from structured_output.errors import ConstraintError

_T = TypeVar("_T")
_SAFE_RULES = 200
_MAX_RULES = 100_000
_BYTES_A_RULE = 32 << 10  # Address space: only what is used is backed by memory.
_lock = threading.Lock()


def with_stack_for(grammar: str, compile_it: Callable[[], _T]) -> _T:
    """Run a compile on a stack that is deep enough for a grammar with one rule a line."""
    rules = grammar.count("\n")
    if rules <= _SAFE_RULES:
        return compile_it()
    if rules > _MAX_RULES:
        raise ConstraintError(f"#: its grammar has more than {_MAX_RULES:,} rules; simplify it")
    with ThreadPoolExecutor(1) as pool:
        with _lock:
            previous = threading.stack_size((8 << 20) + rules * _BYTES_A_RULE)
            try:
                future = pool.submit(compile_it)
            finally:
                threading.stack_size(previous)
        return future.result()
