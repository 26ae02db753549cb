"""Give freed memory back to the system while a model runs on the CPU.

A KV cache is allocated anew, a little larger, in every pass. glibc cannot reuse the holes that this
leaves and does not return them, so a long job would take many times the memory that it needs.
"""

import ctypes
import sys
from pathlib import Path

# Taking pages back from the system is slow, so trim only after the process has grown by this
# factor.
_GROWTH = 1.5

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
_pages_in_use = 0


def trim_if_grown() -> None:
    global _pages_in_use
    if _trim and (pages := _resident_pages()):
        if pages > _GROWTH * _pages_in_use:
            _trim(0)
            _pages_in_use = _resident_pages()
        else:
            _pages_in_use = min(_pages_in_use, pages)


def _resident_pages() -> int:
    try:
        return int(Path("/proc/self/statm").read_bytes().split()[1])
    except OSError:
        return 0
