"""Tries an installed copy. It needs only NumPy and regex, and so no tokenizer."""

from importlib.metadata import entry_points
from importlib.util import find_spec

import numpy as np

from structured_output import Constraint
from structured_output.matcher import native

assert Constraint.json_schema({"type": "boolean"})
assert find_spec("structured_output.kernels._cpu")
backends = entry_points(group="structured_output.backends")
assert {"llguidance", "xgrammar"} <= backends.names
assert all(find_spec(backend.module) for backend in backends)


class Holder:
    def __init__(self, request):
        self.request = request


builder, cache = native.AutomatonBuilder(False, native.Alphabet([])), native.MaskCache(1 << 20)
program = native.Program(builder.finish(builder.text("ab")), [], [], False)
context = native.Context(native.Vocabulary([b"a", b"b", b"ab", b""], 4), cache, [3])
request = native.Request(context, program, None, [], None, None, 0, 0, 0, None)
bitmask = np.zeros((1, 1), np.int32)
native.Batch([Holder(request)], Holder, "request", cache, []).write(bitmask)
assert bitmask[0, 0] == 0b101
assert request.accept([2, 3]) and request.is_finished
