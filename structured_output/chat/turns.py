"""Cut a rendered turn down to what the model writes between its thinking and its stop token."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from ..tools.parser import ToolCall
from .probes import (
    CALL,
    OTHER_CALL,
    OTHER_NAME,
    QUESTION,
    RESULT,
    TEXT,
    THOUGHT,
    THOUGHTS,
    WORD,
    Probes,
    Unlearnable,
)
from .thinking import Thinking


class Turns:
    def __init__(self, probes: Probes, thinking: Thinking | None) -> None:
        self.probes, self.pieces, self.thinking = probes, probes.pieces, thinking
        prompt, start = probes.prompt, thinking.start.strip() if thinking else ""
        #: The prompt up to any thinking in it, and what it has after that.
        self._header, self._after_thinking = prompt, ""
        self.opens_thinking = False
        if thinking and start in prompt:
            self._header, _, thought = prompt.rpartition(start)
            self._after_thinking = thought.partition(thinking.end)[2]
            self.opens_thinking = thinking.end not in thought

    def output(
        self, calls: Sequence[ToolCall] = (), content: str | None = "", thinks: bool = False
    ) -> str:
        """Empty if the template refuses the message."""
        fields = ({} if content is None else {"content": content}) | (THOUGHTS if thinks else {})
        turn = self._after_the_prompt(self.probes.turn(calls, fields))
        last_word = max((found.end() for found in WORD.finditer(turn)), default=0)
        ends = (turn.find(stop, last_word) for stop in self.stops)
        return turn[: min((at for at in ends if at >= 0), default=len(turn))]

    @cached_property
    def stops(self) -> tuple[str, ...]:
        """The control tokens that end a turn of text, and one of calls."""
        known, probes = self.probes.template.known_stops, self.probes
        calls = ""
        with suppress(Unlearnable):
            if probes.dialect:
                calls = probes.turn([CALL, OTHER_CALL], {"content": ""})
                calls = calls if OTHER_NAME in calls else probes.turn([CALL], {"content": ""})
        *inside, after_calls = WORD.split(self._after_the_prompt(calls))
        inside += self.thinking or ()
        of_text = self._stop_in(WORD.split(probes.turn([], {"content": TEXT}))[-1], known, inside)
        if of_text:
            of_text = self._unless_it_ends_the_whole(of_text)
            found = [of_text, self._stop_in(after_calls, {*known, of_text}, inside)]
        else:
            # The turn has no end of its own, so the model stops by starting the next one.
            found = [self._next_turn([], {"role": "user", "content": QUESTION})]
            found += [self._next_turn([CALL], {"role": "tool", "content": RESULT})] if calls else []
        is_free = (stop for stop in found if stop in known or stop not in "".join(inside))
        return tuple(dict.fromkeys(filter(None, is_free)))

    def _stop_in(self, tail: str, known: set[str], inside: list[str]) -> str:
        pieces = self.pieces.split(tail.rstrip())
        if listed := [piece for piece in pieces if piece in known]:
            return listed[0]
        last = "".join(pieces[-1:])
        return last if self.probes.template.tokens.get(last) and last not in "".join(inside) else ""

    def _unless_it_ends_the_whole(self, stop: str) -> str:
        """A template may write a stop token after its last turn alone, which has its own end."""
        fields, question = {"content": TEXT}, {"role": "user", "content": QUESTION}
        last, earlier = (self.probes.turn([], fields, then) for then in ([], [question]))
        own = "".join(self.pieces.split(last.partition(TEXT)[2].partition(stop)[0].rstrip())[-1:])
        is_every_turns = stop in earlier.partition(TEXT)[2].partition(QUESTION)[0]
        return (
            own if earlier and not is_every_turns and self.probes.template.tokens.get(own) else stop
        )

    def _next_turn(self, calls: list[ToolCall], message: dict[str, Any]) -> str:
        fields = {"content": "" if calls else TEXT}
        alone = WORD.split(self.probes.turn(calls, fields))[-1].rstrip()
        followed = self.probes.turn(calls, fields, [message]).partition(message["content"])
        rest = WORD.split(followed[0])[-1].removeprefix(alone).lstrip()
        first = "".join(self.pieces.split(rest)[:1])
        return first if self.probes.template.tokens.get(first) else ""

    def _after_the_prompt(self, turn: str) -> str:
        rest = turn.removeprefix(self.pieces.prefix(self._header, turn))
        last = "".join(self.pieces.split(self._header.rstrip())[-1:])
        if not turn.startswith(self._header.rstrip()) and self.pieces.is_marker(last):
            # The prompt has something after the messages, such as a last instruction.
            head = WORD.split(rest, maxsplit=1)[0]
            rest = rest.partition(last)[2] if last in head else rest
        if self.thinking:
            start = self.thinking.start.strip()
            thought, end, after = rest.partition(self.thinking.end)
            is_opened = thought.lstrip().startswith(start)
            is_a_thought = is_opened or thought.strip() in ("", THOUGHT)
            if end and is_a_thought and set(WORD.findall(thought)) <= {THOUGHT}:
                rest = after
            elif is_opened and self.opens_thinking:
                rest = rest.partition(start)[2]
        written = self._after_thinking
        return rest.removeprefix(written) if written.strip() else rest
