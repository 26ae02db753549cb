"""Turn a model's output into tool calls, whole or as it streams."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from .._util.overlap import overlap
from ..constraint import Constraint
from ..constraint.specs import Tool, Tools
from ..errors import UsageError, summarise
from ..formats.named import FALLBACK, FORMATS, ModelsOwn, format_of
from ..formats.styles import JSON, Elements
from ..formats.tool_calls import BLANKS, Placement, frames, options
from .elements import ElementScanner
from .patterns import Head, Pattern, any_of, first_of, heads
from .scanners import BracketScanner, JsonScanner, Scanner
from .schemas import is_valid, slot_of


@dataclass(frozen=True)
class ToolCall:
    """A function's name and its parsed arguments."""

    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class ToolCallDelta:
    """A piece of a stream: ordinary text, or more of one call.

    Attributes:
        content: Text outside calls.
        index: The number of the call, from 0; `None` for ordinary text.
        name: The function's name, in the first piece of a call.
        arguments: More of the arguments, as JSON text.
    """

    content: str = ""
    index: int | None = None
    name: str | None = None
    arguments: str = ""


class ToolCallParser:
    """For one output, decoded with its special tokens and without its stop token.

    Make it from the `Constraint.tools` of the request, or from a format. A call that is malformed
    or cut off raises `StructuredOutputError`; the calls before it stay in `calls`.

    Args:
        thinking: Whether the prompt has left the model's thinking open. If that is not known, the
            calls before a first end of thinking are taken back from `calls` when it comes.
    """

    def __init__(
        self, source: Constraint | str | ModelsOwn, *, thinking: bool | None = None
    ) -> None:
        if isinstance(source, Constraint):
            spec = source.spec
        else:
            spec = Tools(format_of(source) or FORMATS[FALLBACK])
        if not isinstance(spec, Tools):
            raise UsageError(f"expected a Constraint.tools, not {source!r}")
        self._source, self._format, form = source, spec.format, spec.format
        self._has_otherwise = spec.otherwise is not None
        self._tools: dict[str | None, Tool] = {
            tool["name"]: {**tool, "strict": tool["strict"] or spec.closed} for tool in spec.tools
        }
        marks = frames(form.answer, form.preamble)
        self._text_start = any_of(
            tuple(s + start for start, _ in marks if start for s in ("", *options(form.separator)))
        )
        self._endings = [ending for ending in options(form.ending) if ending.strip(BLANKS)]
        self._text_ends = [end for _, end in marks if end]
        # An ending that starts with the marker is told from a call only there.
        self._text_ends += (
            e for e in self._endings if not (form.marker and e.startswith(form.marker))
        )
        self._is_instead = form.placement is Placement.INSTEAD_OF_TEXT
        #: The marker that ends the thinking, while what has come may turn out to be a thought.
        is_unknown = thinking is None and not (form.is_framed or self._has_otherwise)
        self._late_end = form.thinking[1] if form.thinking and is_unknown else ""
        self._fed: list[str] = []
        #: The calls that are complete.
        self.calls: list[ToolCall] = []
        self._content: list[str] = []
        #: What has yet to be read.
        self._text = ""
        #: What has been read but may turn out to be text: whitespace, or the start of a call.
        self._held: list[str] = []
        self._deltas: list[ToolCallDelta] = []
        #: The last call's head, until its section is closed, and its scanner.
        self._head: Head | None = None
        self._scanner = Scanner()
        #: How many of the scanner's pieces have been sent. `None` before the call's first delta.
        self._sent: int | None = None
        #: The current state, as a method. It consumes some of `_text`, and returns `False` if it
        #: must wait for more.
        self._state = self._in_thought if thinking and form.thinking else self._at_start
        self._is_over = False

    @property
    def content(self) -> str:
        """The text outside calls."""
        self._content[:] = ["".join(self._content)]
        return self._content[0]

    def parse(self, text: str) -> Self:
        """Read a whole output. The results are `content` and `calls`."""
        self.feed(text)
        self.finish()
        return self

    def feed(self, text: str) -> list[ToolCallDelta]:
        """Read more of the output. What may be the start of a marker is held back."""
        if not isinstance(text, str):
            raise UsageError(f"the output must be text, not {type(text).__name__}")
        self._text += text
        if self._late_end:
            self._fed.append(text)
        try:
            while self._text and self._state():
                pass
        except (ValueError, RecursionError) as error:
            self._state, self._text, self._held = self._in_content, "", []
            raise UsageError(
                f"tool call {len(self.calls)} is malformed: {summarise(error)}"
            ) from None
        deltas, self._deltas = self._deltas, []
        return deltas

    def finish(self) -> list[ToolCallDelta]:
        """End the stream, and return what was held back. Raises if it ends inside a call."""
        if self._state == self._in_call and self._sent is None and not self._starts_like_a_call():
            self._state = self._in_content
        if self._state == self._in_thought and self._held:
            self._state = self._after_an_open_thought
        if self._state != self._in_call:
            self._put_back()
        self._is_over = True
        deltas = self.feed("")
        if self._state in (self._at_marker, self._in_call):
            raise UsageError(
                f"the output ends inside tool call {len(self.calls)}; allow more tokens"
            )
        return deltas

    @property
    def _may_be_text(self) -> bool:
        """Whether this call could still turn out to be text, as no marker has opened it."""
        return self._is_instead and not self.calls and not self._format.is_framed

    def _starts_like_a_call(self) -> bool:
        keys = self._head and self._head.keys
        if not (keys and isinstance(self._scanner, JsonScanner) and self._may_be_text):
            return True
        start, usual = "".join("".join(self._scanner.source).split()), f'{{"{keys.name}"'
        return usual.startswith(start[: len(usual)])

    def _holds_blanks(self) -> bool:
        """Whether there is only whitespace so far, whose meaning depends on what follows."""
        if self._is_over or self._text.strip(BLANKS):
            self._put_back()
            return False
        self._held.append(self._text)
        self._text = ""
        return True

    def _at_start(self) -> bool:
        if self._holds_blanks():
            return False
        start = any_of(self._format.thinking[0] if self._format.thinking else ())
        if found := start.match(self._text):
            self._say(found.end())
        elif self._may_match(start) and not self._is_over:
            return False
        self._state = self._in_thought if found else self._between_calls
        return True

    def _in_thought(self) -> bool:
        """From its first call on, a thought is held back, since the model may never close it."""
        assert self._format.thinking is not None
        end, marker = self._format.thinking[1], "" if self._is_instead else self._format.marker
        if end in self._text:
            self._put_back()
            self._say(self._text.index(end) + len(end))
            self._state, self._late_end = self._between_calls, ""
            return True
        if marker and not self._held:
            at = self._text.find(marker)
            if at >= 0:
                self._say(at)
                self._held.append("")
        unsure = 0 if self._is_over else max(overlap(self._text, m) for m in (end, marker) if m)
        sure = len(self._text) - unsure
        if self._held:
            self._held.append(self._text[:sure])
            self._text = self._text[sure:]
        else:
            self._say(sure)
        return False

    def _after_an_open_thought(self) -> bool:
        """Calls that end the output are no drafts, though the thinking was not closed first."""
        self._state = self._in_content
        with suppress(UsageError):
            if not ToolCallParser(self._source, thinking=False).parse(self._text).content.strip():
                self._state = self._between_calls
        return True

    def _between_calls(self) -> bool:
        """The state before the first call, and after each one."""
        if self._holds_blanks():
            return False
        form, last = self._format, self._head
        in_section = last is not None and bool(last.format.closing)
        candidates = heads(last.format, False) if last else ()
        if not in_section:
            candidates += heads(form, True)
        ends = (last.format.closing if last else "", *self._endings)
        closings, longest_first = any_of(ends), sorted(ends, key=len, reverse=True)
        # A mark may be the start of a call or of a longer mark, so it waits for those before it.
        patterns = [self._text_start, *(h.pattern for h in candidates), *map(any_of, longest_first)]
        matches = (pattern.match(self._text, partial=not self._is_over) for pattern in patterns)
        if (first := next(filter(None, matches), None)) and first.partial:
            return False
        if self._skip(self._text_start):
            self._head, self._state = None, self._in_text
            return True
        if self._open(candidates):
            return True
        may_open = any(self._may_match(head.pattern) for head in candidates)
        if self._skip(closings):
            self._head = None
            return True
        may_close = self._may_match(closings) or self._may_match(self._text_start)
        rest = self._text.strip(BLANKS)
        if (last or self.calls) and (not rest or rest in map(str.strip, options(form.separator))):
            return False
        if in_section and may_close:
            return False
        is_cut_off = may_open and not (self._may_be_text or form.marker.startswith(rest))
        self._state = self._at_marker if in_section or is_cut_off else self._in_text
        return True

    def _in_content(self) -> bool:
        self._say(len(self._text))
        return False

    def _in_text(self) -> bool:
        # With `otherwise`, the text is a JSON document, and a marker in one of its strings opens no
        # call.
        marker = "" if self._is_instead or self._has_otherwise else self._format.marker
        stops = tuple(stop for stop in (marker, self._late_end, *self._text_ends) if stop)
        found = first_of(stops).search(self._text)
        held = 0 if self._is_over else max((overlap(self._text, s) for s in stops), default=0)
        if not found or len(self._text) - held <= found.start():
            self._say(len(self._text) - held)
            return False
        stop = found[0]
        self._say(found.end() if stop == self._late_end else found.start())
        self._head, self._state = None, self._at_marker if stop == marker else self._between_calls
        if stop == self._late_end:
            self._content[:] = ["".join(self._fed).removesuffix(self._text)]
            self._late_end = ""
            self.calls.clear()
        elif stop != marker:
            self._text = self._text[len(stop) :]
        return True

    def _at_marker(self) -> bool:
        """A call must start here."""
        candidates = heads(self._head.format if self._head else self._format, not self._head)
        if self._open(candidates):
            return True
        if any(ending.startswith(self._text) for ending in self._endings):
            if self._is_over:
                self._text, self._state = "", self._between_calls
            return False
        if any(self._may_match(head.pattern) for head in candidates + heads(self._format, True)):
            return False
        raise ValueError(f"it cannot start with {self._text[:40]!r}")

    def _in_call(self) -> bool:
        scanner = self._scanner
        may_be_text = self._may_be_text and isinstance(scanner, JsonScanner)
        try:
            taken = scanner.scan(self._text)
            if scanner.is_done and may_be_text and self._has_otherwise:
                self._check(scanner)
        except ValueError:
            if not may_be_text or (scanner.name is not None and not self._has_otherwise):
                raise
            self._put_back()
            self._state = self._in_content
            return True
        if may_be_text:
            self._held.append(self._text[:taken])
        self._text = self._text[taken:]
        # Until it ends, what looks like a call may turn out to be the `otherwise` document.
        if scanner.is_done or not (may_be_text and self._has_otherwise):
            self._send(scanner)
        if scanner.is_done:
            self.calls.append(ToolCall(scanner.name or "", json.loads("".join(scanner.pieces))))
            self._held, self._state = [], self._at_end
        return scanner.is_done

    def _at_end(self) -> bool:
        assert self._head is not None
        if self._skip(self._head.tail):
            self._state = self._between_calls
            return True
        if not self._may_match(self._head.tail):
            self.calls.pop()
            raise ValueError(f"{self._head.end} should follow it")
        return False

    def _open(self, candidates: tuple[Head, ...]) -> bool:
        """Start a call, if one of these heads is here."""
        for head in candidates:
            if found := head.pattern.match(self._text):
                groups = found.groupdict()
                if self._late_end and not any(text.strip(BLANKS) for text in self._content):
                    self._late_end = ""  # No thought starts with a call.
                end = found.start("next") if "next" in groups else found.end()
                self._held = [self._text[:end]] if self._may_be_text and head.keys else []
                self._text, self._head, self._sent = self._text[end:], head, None
                self._scanner, self._state = self._scanner_for(head, groups), self._in_call
                return True
        return False

    def _scanner_for(self, head: Head, groups: dict[str, str]) -> Scanner:
        style, name = self._format.style, groups.get("name")
        if style == JSON or name is None:
            return JsonScanner(name, head.keys)
        if isinstance(style, Elements):
            return ElementScanner(
                name, style, slot_of(None if style.labels else self._tools.get(name))
            )
        return BracketScanner(name, style)

    def _put_back(self) -> None:
        self._text, self._held = "".join(self._held) + self._text, []

    def _skip(self, pattern: Pattern) -> bool:
        if found := pattern.match(self._text):
            self._text = self._text[found.end() :]
        return bool(found)

    def _may_match(self, pattern: Pattern) -> bool:
        return bool(pattern.match(self._text, partial=True))

    def _check(self, scanner: Any) -> None:
        call, tool = json.loads("".join(scanner.source)), self._tools.get(scanner.name)
        keys = self._head and self._head.keys
        if not (tool and keys and tuple(call) == keys and is_valid(tool, call[keys.arguments])):
            raise ValueError("it is not a valid call of any tool")

    def _send(self, scanner: Scanner) -> None:
        arguments = "".join(scanner.pieces[self._sent :])
        if scanner.name is not None and (arguments or self._sent is None):
            name = scanner.name if self._sent is None else None
            self._deltas.append(
                ToolCallDelta(index=len(self.calls), name=name, arguments=arguments)
            )
            self._sent = len(scanner.pieces)

    def _say(self, length: int) -> None:
        said, self._text = self._text[:length], self._text[length:]
        if said:
            self._content.append(said)
            self._deltas.append(ToolCallDelta(content=said))
