"""One request's state in its constraint."""

from codecs import utf_8_decode
from collections.abc import Iterable, Sequence

from ._util import checks
from .compile.compiled import Compiled
from .decoding.admission import Options, admit
from .decoding.drafting.drafter import Draft, Drafter
from .errors import UsageError
from .matcher import native

Drafts = Sequence[Sequence[int] | None]


class Grammar:
    """Follows the tokens of one output. Get one from `StructuredOutputManager.grammar_init`.

    Any thread may call it.
    """

    __slots__ = ("__weakref__", "_compiled", "_drafter", "_options", "_request")

    def __init__(self, request: native.Request, compiled: Compiled, options: Options) -> None:
        self._request, self._compiled, self._options = request, compiled, options
        #: Made by the first draft.
        self._drafter: Drafter | None = None

    @property
    def is_finished(self) -> bool:
        """Whether a stop token was accepted or the grammar failed."""
        return self._request.is_finished

    @property
    def error(self) -> str | None:
        """Why decoding failed. The output of a grammar with an error is not valid."""
        return self._request.error

    @property
    def is_thinking(self) -> bool:
        """Whether the marker that ends the model's reasoning is still to come."""
        return self._request.is_thinking

    @property
    def budget_forced(self) -> bool:
        """Whether `max_tokens` took away choices from any token that was accepted.

        The output is then valid, but the model may have had more to say.
        """
        return self._request.was_forced

    @property
    def undecided_masks(self) -> int:
        """How many of its masks may have banned a valid token, at a limit on the matcher's work.

        The output is valid all the same. Masks of drafts, and those that were rolled back, count.
        """
        return self._request.undecided

    def accept(self, tokens: Iterable[int]) -> bool:
        """Advance over all of `tokens`, or return `False` and stay put."""
        try:
            is_legal = self._request.accept(tokens)
        except TypeError:
            raise checks.not_tokens(tokens) from None
        if self._drafter and self._request.is_finished:
            self._drafter.finish()
        return is_legal

    def validate(self, tokens: Iterable[int]) -> int:
        """How many of `tokens`, from the first on, could be accepted."""
        return self._request.validate(checks.token_list(tokens))

    def rollback(self, n: int) -> None:
        """Undo the last `n` accepted tokens, and the error that they led to, if any."""
        if (count := checks.integer("n", n, 0)) > (accepted := self._request.accepted):
            raise UsageError(f"cannot roll back {n} tokens: {accepted} were accepted")
        self._request.rollback(count)

    def fork(self) -> "Grammar":
        """An independent copy, which can also roll back what this grammar accepted."""
        request, drafter = self._drafter.forked() if self._drafter else (self._request.fork(), None)
        twin = Grammar(request, self._compiled, self._options)
        twin._drafter = drafter
        return twin

    def draft(self, limit: int) -> list[int]:
        """Up to `limit` legal tokens that probably come next, for the model to verify in one pass.

        It ends where its odds fall too low, so it may be empty. The grammar does not advance.
        """
        return draft_of(self, checks.integer("limit", limit, 0)).tokens

    def forced_tokens(self) -> list[int]:
        """The tokens that must come next, for an engine to accept and feed in one forward pass.

        They are split as the tokenizer would split them, and end with a stop token if nothing else
        can follow. The grammar does not advance.
        """
        forced, ends = self._request.forced_text()
        try:
            text = utf_8_decode(forced, "strict", False)[0]
        except UnicodeDecodeError:
            return []  # The output is in the middle of a character.
        tokens = self._options.stops.vocabulary.encode(text) if text else []
        return self._request.forced_tokens(tokens, len(forced), ends)


# The rest is for the library's own engine and integrations, and is no part of the public class.


def options_of(grammar: Grammar) -> Options:
    return grammar._options


def draft_of(grammar: Grammar, limit: int) -> Draft:
    drafter = grammar._drafter = grammar._drafter or Drafter(grammar._request, grammar._options)
    return drafter.draft(limit)


def with_prompt(grammar: Grammar, prompt: Sequence[int]) -> Grammar:
    """A fork whose drafts copy from `prompt`."""
    options = grammar._options._replace(prompt=prompt)
    return Grammar(grammar._request.fork(), grammar._compiled, options)


def answer_tokens(grammar: Grammar) -> list[int]:
    """Tokens that spell what has come after the end of thinking."""
    return grammar._request.answer_tokens()


def accepted_count(grammar: Grammar) -> int:
    return grammar._request.accepted


def forced_text(grammar: Grammar) -> bytes:
    """What every continuation starts with, up to 64 bytes."""
    return grammar._request.forced_text()[0]


def grammar_for(compiled: Compiled, options: Options) -> Grammar:
    """Raises `ConstraintError`."""
    return Grammar(admit(compiled, options), compiled, options)


def without_budget(grammar: Grammar) -> Grammar:
    """The grammar at its start, with no `max_tokens`."""
    return grammar_for(grammar._compiled, grammar._options._replace(max_tokens=None))


def batch_of(
    grammars: Sequence[Grammar | None], drafts: Drafts | None, cache: native.MaskCache | None
) -> native.Batch:
    """The grammars as they stand. All must belong to the manager that has `cache`."""
    items = grammars if type(grammars) is list else list(grammars)
    if drafts is not None and len(drafts) != len(items):
        raise UsageError(f"there are {len(drafts)} drafts for {len(items)} grammars")
    ahead = [[] if d is None else checks.token_list(d) for d in (() if drafts is None else drafts)]
    try:
        return native.Batch(items, Grammar, "_request", cache, ahead)
    except IndexError as index:
        raise UsageError(f"grammars[{index}] is not a Grammar of this manager, or None") from None
