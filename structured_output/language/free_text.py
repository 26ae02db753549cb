"""Text that may be anything but a few markers."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from .expr import (
    ANY_CHAR,
    ANY_TEXT,
    NOTHING,
    Expr,
    Text,
    alt,
    both,
    containing,
    literals,
    negate,
    repeat,
    seq,
    text,
    token,
    tokens,
)
from .markers import Markers


class FreeText:
    """Runs of text with control tokens between them, which hold nothing that is `banned`.

    A banned marker is a text, which may name control tokens, or the id of a token. `triggers` are
    banned too, since they end the text.
    """

    def __init__(
        self, markers: Markers, banned: Iterable[str | int], triggers: Sequence[str] = ()
    ) -> None:
        self._markers, self._triggers = markers, triggers
        self._banned = [*banned, *triggers]
        self._texts = [one for one in self._banned if isinstance(one, str)]
        #: One run of text.
        self.run = text_without(self._texts)

    def split_at(self, marker: str) -> tuple[Expr, Expr]:
        """Free text followed by `marker`, which starts with a trigger, as two expressions.

        The first is the text's last run, with the trigger if that is text. It is regular, and a
        greedy lexer finds its end. The second is the rest of the marker.
        """
        trigger = min(filter(marker.startswith, self._triggers), key=len)
        first, *rest = self._markers.pieces(marker)
        if not isinstance(first, Text):
            return self.run, seq(first, *rest)
        if not first.value.startswith(trigger):
            return seq(self.run, first), seq(*rest)
        # Nor may a banned text start in the run and end in the trigger.
        unbroken = text_without(one for one in self._texts if one not in trigger)
        run = both(seq(self.run, text(trigger)), ends_at_first(text(trigger)), unbroken)
        return run, seq(text(first.value[len(trigger) :]), *rest)

    @cached_property
    def _after(self) -> dict[Expr, Expr]:
        """For each class of control tokens, the runs that may follow one."""
        vocabulary, banned, texts = self._markers.vocabulary, self._banned, self._texts
        ids = {one for one in banned if isinstance(one, int)}
        ids.update(i for name, i in vocabulary.control_ids.items() if any(t in name for t in texts))
        # To ban "<|channel|>analysis" is to ban one word after that token, and not the token.
        words: dict[int, list[str]] = {}
        for pieces in map(vocabulary.split_controls, texts):
            match pieces:
                case [int(control), str(word), *_]:
                    words.setdefault(control, []).append(word)
                case [int(control), *_] | [str(), int(control), *_]:
                    ids.add(control)
        after = {tokens(set(vocabulary.control_ids.values()) - ids - words.keys()): ANY_TEXT}
        for control in words.keys() - ids:
            after[token(control)] = negate(seq(literals(words[control]), ANY_TEXT))
        after.pop(NOTHING, None)
        return after

    def ending_in(self, last: Expr, greedy: Callable[[Expr], Expr] = seq) -> Expr:
        """Free text whose last run, after any control tokens, is in the language `last`.

        Pass `lexeme` as `greedy` where a backend's lexer may take each run as one terminal.
        """

        def after_a_control(run: Expr) -> Expr:
            return alt(*(seq(c, greedy(both(run, start))) for c, start in self._after.items()))

        longer = seq(greedy(self.run), repeat(after_a_control(self.run)), after_a_control(last))
        return alt(greedy(last), longer)

    def with_parts(
        self,
        parts: Iterable[tuple[str, Expr]],
        is_single: bool,
        greedy: Callable[[Expr], Expr] = seq,
    ) -> Expr:
        """Free text in which each trigger must go on as one of `parts`: a marker, then a language.

        With `is_single`, the output ends after the first part.
        """
        by_last_run: dict[Expr, list[Expr]] = {}
        for begin, language in parts:
            last, rest = self.split_at(begin)
            by_last_run.setdefault(last, []).append(seq(rest, language))
        part = alt(*(seq(self.ending_in(r, greedy), alt(*on)) for r, on in by_last_run.items()))
        return alt(part, self.whole(greedy)) if is_single else seq(repeat(part), self.whole(greedy))

    def whole(self, greedy: Callable[[Expr], Expr] = seq) -> Expr:
        return self.ending_in(self.run, greedy)


def text_without(banned: Iterable[str]) -> Expr:
    return negate(containing(literals(banned)))


def ends_at_first(marker: Expr) -> Expr:
    """The texts in which nothing follows a marker."""
    return negate(seq(ANY_TEXT, marker, ANY_CHAR, ANY_TEXT))
