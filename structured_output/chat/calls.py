"""Learn the marks around a model's calls, between them, and around its text."""

import re
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

from ..formats.named import FORMATS
from ..formats.styles import Brackets
from ..formats.tool_calls import BLANKS, Choice, Format, Placement, options
from ..tools.parser import ToolCall
from .arguments import Notation
from .dialects import Ids, numbered_id
from .pieces import leading_blanks, trailing_blanks
from .probes import CALL, NAME, OTHER_CALL, OTHER_NAME, TEXT, Unlearnable
from .turns import Turns

#: From a call's first slot to its last.
_CORE = re.compile(r"(?s)\$(?:name|arguments).*\$(?:name|arguments)")
_NUMBER = re.compile(r"(?<![A-Za-z0-9.])[0-9]+(?![A-Za-z0-9])")


class _Marks(NamedTuple):
    """Two calls are written `head core between core tail`."""

    head: str
    core: str
    #: `None` if the template cannot show two calls.
    between: str | None
    tail: str


def learn_calls(turns: Turns, notation: Notation) -> Format:
    """Raises `Unlearnable`."""
    return _with_known_variants(_Learner(turns, notation).format())


class _Learner:
    def __init__(self, turns: Turns, notation: Notation) -> None:
        self._turns, self._pieces, self._notation = turns, turns.pieces, notation
        one, two = self._with_slots(turns.output([CALL])), turns.output([CALL, OTHER_CALL])
        two = self._with_slots(two) if OTHER_NAME in two and NAME in two else ""
        first, second = set(_NUMBER.findall(one)), set(_NUMBER.findall(two))
        counted = {number for number in first if str(int(number) + 1) in second - first}
        #: The numbers that count calls.
        self._indexes = counted | {str(int(number) + 1) for number in counted}
        self._one, self._two = self._with_indexes(one), self._with_indexes(two)

    def format(self) -> Format:
        marks, style = self._marks(), self._notation.style
        before, _, after = self._turns.output(content=TEXT).partition(TEXT)
        is_call = isinstance(style, Brackets) and style.is_call
        form = Format(
            "",
            "",
            style=style,
            gap=self._notation.gap,
            thinking=self._turns.thinking
            and (self._turns.thinking[0].strip(), self._turns.thinking[1]),
            name_ends=FORMATS["pythonic"].name_ends if is_call else "[" * ("$name[" in marks.core),
        )
        if before.strip() or not marks.tail.rstrip(BLANKS).endswith(after.strip(BLANKS)):
            return self._among_frames(form, marks, before, after)
        return self._among_free_text(form, marks, after)

    def _marks(self) -> _Marks:
        core = _CORE.search(self._one)
        if not core or "$arguments" not in core[0]:
            raise Unlearnable("it leaves out a call's name or its arguments")
        head, tail = self._one.split(core[0])
        if len(parts := self._two.split(core[0])) == 3 and parts[0] == head:
            # Some templates close the calls only after a second one.
            return _Marks(head, core[0], parts[1], max(tail, parts[2], key=len))
        return _Marks(head, core[0], None, tail)

    def _among_free_text(self, form: Format, marks: _Marks, after_text: str) -> Format:
        """Text has no marks of its own, so a marker must tell where the calls start."""
        tail = marks.tail.rstrip(BLANKS).removesuffix(after_text.strip(BLANKS)).rstrip(BLANKS)
        head = marks.head.lstrip(BLANKS)
        leads = map(leading_blanks, (marks.head, self._turns.output([CALL], thinks=True)))
        form = self._with_calls(form, marks._replace(head=head, tail=tail))._replace(
            lead=_choice(short for blanks in leads for short in _shortened(blanks)),
            ending=self._endings(marks.tail.removeprefix(tail), after_text),
        )
        marker = self._marker(str(form.opening or form.call))
        with_text = self._output([CALL], content=TEXT)
        start = f"{form.opening}{form.call}".partition("$")[0].rstrip(BLANKS + '"')
        is_json = re.match(r"\[?\s*\{", start)
        if (
            marker in ("{", "[")
            and re.search(r"\w", start)
            and ("$text" in with_text or not is_json)
        ):
            marker = re.split(r"(?<=:)", start)[0]  # A bracket alone would ban too much text.
        if marker in ("{", "["):
            reserved = form.thinking or ()
            return form._replace(
                marker=marker, placement=Placement.INSTEAD_OF_TEXT, reserved=reserved
            )
        has_text_after = "$text" in with_text.partition(marks.core)[2]
        stands_alone = not (form.opening or form.closing or "".join(form.separator).strip())
        is_closed = not str(form.call).endswith("$arguments")
        is_among = has_text_after or (stands_alone and is_closed and form.separator != ())
        placement = Placement.AMONG_TEXT if is_among else Placement.AFTER_TEXT
        return form._replace(marker=marker, placement=placement)

    def _among_frames(self, form: Format, marks: _Marks, before: str, after: str) -> Format:
        """Text has marks around it, as a message of its own does."""
        head, leads = marks.head, [marks.head]
        bare = self._output([CALL], content=None)
        if marks.core in bare and head.endswith(shorter := bare.partition(marks.core)[0]):
            head, leads = shorter, [shorter, head]
        with_text = self._output([CALL], content=TEXT).partition(marks.core)[0]
        start, has_text, rest = with_text.partition("$text")
        if has_text and head == start + rest:
            # The calls follow an empty text.
            head = rest.removeprefix(self._pieces.prefix(after, rest))
        head = head.lstrip("\n")
        form = self._with_calls(form, marks._replace(head=head, tail=marks.tail.rstrip(BLANKS)))
        form = form._replace(
            placement=Placement.INSTEAD_OF_TEXT,
            lead=_choice(s for lead in leads for s in _shortened(lead.removesuffix(head))),
            answer=_choice(f"{one}$text{after.rstrip(BLANKS)}" for one in _shortened(before)),
            ending=self._endings(trailing_blanks(marks.tail), trailing_blanks(after)),
        )
        is_a_thought = form.thinking and start.strip() == form.thinking[0]
        if not (has_text and rest.endswith(head)) or is_a_thought:
            return form
        end = rest.removesuffix(head)
        preambles = (f"{one}$text{end if end.strip() else ''}" for one in _shortened(start))
        form = form._replace(preamble=_choice(preambles))
        if end.strip():
            return form
        marker = self._marker(head)
        return form._replace(marker=marker, reserved=(marker,), placement=Placement.AFTER_TEXT)

    def _with_calls(self, form: Format, marks: _Marks) -> Format:
        """A call's own marks are those that come again between two calls."""
        head, core, between, tail = marks
        if between is None:
            return form._replace(call=head + core + tail, separator=())
        start = self._pieces.suffix(head, between).lstrip(BLANKS)
        end = self._pieces.prefix(tail, between.removesuffix(start)).rstrip(BLANKS)
        return form._replace(
            opening=head.removesuffix(start),
            call=start + core + end,
            separator=between.removesuffix(start).removeprefix(end),
            closing=tail.removeprefix(end),
        )

    def _marker(self, start: str) -> str:
        first = self._pieces.split(start.partition("$")[0])[:1]
        if not first:
            raise Unlearnable("nothing tells its calls from text")
        if self._pieces.is_marker(first[0]) or first[0] in "{[":
            return first[0]
        return start[0] + re.split(r"[\n\[{$]", start[1:])[0].rstrip(BLANKS)

    def _endings(self, *endings: str) -> Choice:
        """Each is optional, and may be cut short by a token that a request stops at."""
        found, template = ["", *endings], self._turns.probes.template
        for pieces in map(self._pieces.split, endings):
            controls = (at for at, piece in enumerate(pieces) if template.tokens.get(piece))
            found += ("".join(pieces[:at]) for at in controls)
        # A request need not know the stop tokens that only the template shows.
        unknown = [stop for stop in self._turns.stops if stop not in template.known_stops]
        stopped = product(endings, unknown, ("", "\n", "\n\n"))
        return _choice([*found, *map("".join, stopped)])

    def _output(self, calls: Sequence[ToolCall], content: str | None) -> str:
        return self._with_indexes(self._with_slots(self._turns.output(calls, content)))

    def _with_slots(self, output: str) -> str:
        dialect = self._turns.probes.dialect
        label = "$id" if dialect and dialect.ids is Ids.NINE else "$label"
        slots = {self._notation.written: "$arguments", NAME: "$name", OTHER_NAME: "$name"}
        slots |= {TEXT: "$text", numbered_id(0): label, numbered_id(1): label}
        for written, slot in slots.items():
            output = output.replace(written, slot)
        return output

    def _with_indexes(self, text: str) -> str:
        return _NUMBER.sub(lambda found: "$index" if found[0] in self._indexes else found[0], text)


def _with_known_variants(form: Format) -> Format:
    """A template writes a call in one way. Where a named format knows of more, they hold too."""
    for known in (one for named in FORMATS.values() for one in (named, named.older) if one):
        is_alike = known.marker == form.marker and form.opening in options(known.opening)
        if is_alike and form.call in options(known.call):
            return form._replace(
                call=_choice([*options(form.call), *options(known.call)]),
                lead=_choice([*options(form.lead), *options(known.lead)]),
                preamble=form.preamble or (known.preamble if form.is_framed else ()),
                rare_tokens=tuple(name for name in known.rare_tokens if name not in str(form.call)),
            )
    return form


def _shortened(text: str) -> list[str]:
    """The text, and the same with less of the whitespace that it starts with."""
    blanks = text if not text.strip(BLANKS) else text.removesuffix(text.lstrip("\n"))
    return [text[at:] for at in range(len(blanks), -1, -1)]


def _choice(templates: Iterable[str]) -> Choice:
    found = tuple(dict.fromkeys(templates))
    return found[0] if len(found) == 1 else found
