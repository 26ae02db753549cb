"""Learn the markers around a model's thinking."""

import re
from typing import NamedTuple

from .pieces import Pieces
from .probes import CALL, QUESTION, TEXT, THOUGHT, THOUGHTS, WORD, Probes, Unlearnable

_PARTS = [{"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": TEXT}]
_EMPTY_THOUGHT = re.compile(r"(<([^<>/]+)>)\s*(</\2>)")
_MAX_CANDIDATES = 100


class Thinking(NamedTuple):
    start: str
    end: str


def learn_thinking(probes: Probes) -> Thinking | None:
    plain = probes.turn([], {"content": TEXT})
    found = _from_a_thought(probes, plain) or _from_the_prompt(probes, plain)
    return found if found and found.start.strip() and found.end else None


def _from_a_thought(probes: Probes, plain: str) -> Thinking | None:
    """From a turn that shows its thought. Some templates show one only before a call."""
    try:
        has_calls = probes.dialect is not None
    except Unlearnable:
        has_calls = False
    before_text = probes.turn([], {"content": TEXT} | THOUGHTS)
    if THOUGHT not in before_text:
        in_parts = probes.turn([], {"content": _PARTS})
        before_text = "" if "'type'" in in_parts or '"type"' in in_parts else in_parts
    before_a_call = probes.turn([CALL], {"content": ""} | THOUGHTS) if has_calls else ""
    shown = [turn for turn in (before_text, before_a_call) if THOUGHT in turn]
    if not shown:
        return None
    pieces = probes.pieces
    without = _head(plain if THOUGHT in before_text else probes.turn([CALL], {"content": ""}))
    before, afters = _head(shown[0]), [_head(turn.rpartition(THOUGHT)[2]) for turn in shown]
    header = pieces.prefix(pieces.prefix(before, without), probes.prompt)
    # The end is what a turn with a thought has more than one without. If that one has an empty
    # thought, the end is what comes before both text and calls.
    after, usual = afters[0].strip(), without.removeprefix(header).strip()
    end = after.removesuffix(usual).strip() if after.endswith(usual) else ""
    if after and not re.search(r"\w", end):
        is_alone = has_calls and len(afters) == 1
        end = pieces.split(after)[0] if is_alone else pieces.prefix(afters[0], afters[-1]).strip()
    # The start is what this turn has more, or else what the prompt has more, or else is in both.
    in_the_prompt = probes.prompt.removeprefix(header).partition(end or "\0")[0]
    start = before.removeprefix(header).rstrip() or in_the_prompt.strip()
    # Markers that are no tokens may start with the same signs, which then seem to be the header's.
    signs = re.split(r"[\w\s/]", end)[0]
    start = signs + start if header.endswith(signs) and start[:1].isalnum() else start
    return Thinking(start or _last_marker(pieces, before.rstrip(), end), end)


def _from_the_prompt(probes: Probes, plain: str) -> Thinking | None:
    """For a template that shows no thought: it may open one, write an empty one, or drop one."""
    if empty := _EMPTY_THOUGHT.search(probes.prompt) or _EMPTY_THOUGHT.search(_head(plain)):
        return Thinking(empty[1], empty[3])
    extra = probes.prompt.removeprefix(probes.pieces.prefix(probes.prompt, plain)).strip()
    if end := _end_of_what_is_dropped(probes):
        start = extra.removesuffix(end).strip() or ("/" in end) * end.replace("/", "", 1)
        return Thinking(start, end)
    closing = f"</{extra[1:]}"
    is_a_tag = re.fullmatch(r"<\w+>", extra) or (extra and closing in probes.template.source)
    return Thinking(extra, closing) if is_a_tag and TEXT in plain else None


def _end_of_what_is_dropped(probes: Probes) -> str:
    """The marker before which a template drops an earlier turn's text."""
    literals = re.findall(r"""split\(\s*['"]([^'"\\]+)['"]""", probes.template.source)
    for marker in list(dict.fromkeys(literals))[:_MAX_CANDIDATES]:
        later = [{"role": "user", "content": QUESTION}]
        turn = probes.turn([], {"content": THOUGHT + marker + TEXT}, later)
        if TEXT in turn and THOUGHT not in turn:
            return str(marker)
    return ""


def _head(turn: str) -> str:
    """What comes before the assistant's first word."""
    return WORD.split(turn, maxsplit=1)[0]


def _last_marker(pieces: Pieces, text: str, end: str) -> str:
    """The end of the last line, from its last marker on."""
    line = pieces.split(text.rpartition("\n")[2])
    starts = [at for at, piece in enumerate(line) if pieces.is_marker(piece)] or [0]
    # In `<open>think<sep>`, the word that the end has too belongs to the marker.
    is_named = starts[-2:] == [len(line) - 3, len(line) - 1] and line[-2] in pieces.split(end)
    return "".join(line[starts[-2 if is_named else -1] :])
