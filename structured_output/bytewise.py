"""Follow a constraint one byte at a time, which needs no tokenizer."""

import threading
from codecs import utf_8_decode
from collections.abc import Iterable, Iterator
from itertools import islice

from .compile.builder import Builder
from .config import ManagerConfig
from .constraint import Constraint
from .constraint.specs import Tools
from .decoding.admission import Options, Stops, admit
from .decoding.drafting.habits import Habits
from .errors import ConstraintError
from .matcher import native
from .matcher.deadline import CompileLimit
from .tokenizer.vocabulary import Vocabulary

_CACHE_BYTES = 4 << 20
_STOP = 256
# At most this many non-ASCII characters are listed for each first byte.
_MAX_EXAMPLES = 8


class Bytewise:
    """Raises `ConstraintError` for a constraint that cannot be enforced."""

    def __init__(
        self, constraint: Constraint, backend: str = "auto", controls: Iterable[str] = ()
    ) -> None:
        """`controls` are the names of control tokens, besides those that a tool format needs."""
        config, names = ManagerConfig(None, backend), {*controls, *_control_names(constraint)}
        pieces = [bytes([byte]) for byte in range(_STOP)] + [b""] * (1 + len(names))
        ids = {name: token for token, name in enumerate(sorted(names), _STOP + 1)}
        self._vocabulary = vocabulary = Vocabulary(
            pieces, ids, len(pieces), False, is_a_models=False
        )
        builder = Builder(vocabulary, config.backend, 1)
        with CompileLimit(config.compile_timeout, threading.Event()):
            self._compiled = builder.build(constraint)
        context = native.Context(builder.native_vocabulary, native.MaskCache(_CACHE_BYTES), [_STOP])
        self._options = Options(Stops((_STOP,), vocabulary, context, Habits(vocabulary)))

    def first_fault(self, text: str) -> int | None:
        """The offset of the first character that cannot stand where it does."""
        found = self._follow(text)
        return found and found[0]

    def rejection(self, text: str) -> tuple[int, tuple[str, ...]] | None:
        """That offset, and what could stand there."""
        found = self._follow(text)
        return found and (found[0], tuple(self._continuations(found[1])))

    def _follow(self, text: str) -> tuple[int, native.Request] | None:
        request, tokens = admit(self._compiled, self._options), self._tokens(text)
        count = request.validate([*tokens, _STOP])
        if request.error:
            raise ConstraintError(request.error)
        if count > len(tokens):
            return None
        while count < len(tokens) and 0x80 <= tokens[count] < 0xC0:
            count -= 1  # Back to the start of its character.
        request.accept(tokens[:count])
        offset = len(self._vocabulary.spell(tokens[:count]).decode(errors="surrogatepass"))
        return offset, request

    def _tokens(self, text: str) -> list[int]:
        parts = self._vocabulary.split_controls(text)
        spelled = ([p] if isinstance(p, int) else p.encode(errors="surrogatepass") for p in parts)
        return [token for part in spelled for token in part]

    def _continuations(self, request: native.Request) -> Iterator[str]:
        """Each character that may come next, with the text that it forces. "" is the end."""
        for token in range(self._vocabulary.size):
            for tokens in islice(self._characters(request, [token]), _MAX_EXAMPLES):
                fork = request.fork()
                fork.accept(tokens)
                spelled = self._vocabulary.spell(tokens) + fork.forced_text()[0]
                yield spelled.decode(errors="ignore")

    def _characters(self, request: native.Request, start: list[int]) -> Iterator[list[int]]:
        if request.validate(start) < len(start):
            return
        spelled = self._vocabulary.spell(start)
        try:
            is_whole = utf_8_decode(spelled, "strict", False)[1] == len(spelled)
        except UnicodeDecodeError:
            return
        if is_whole:
            yield start
            return
        for byte in range(0x80, 0xC0):
            yield from self._characters(request, [*start, byte])


def _control_names(constraint: Constraint) -> tuple[str, ...]:
    """The markers that the constraint's tool format requires to be control tokens."""
    if not isinstance(constraint.spec, Tools):
        return ()
    form = constraint.spec.format
    return (*(() if form.older else form.needs), *form.rare_tokens)
