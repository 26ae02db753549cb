"""Texts that can also hold control tokens."""

import re

# The id of a control token stands between two of these, which encode as 0xFF.
_MARK = "\udcff"

#: Splits a text into ordinary text and the ids of control tokens, by turns.
CONTROL = re.compile(rf"{_MARK}(\d+){_MARK}")
#: A control token, a JSON escape or a character.
UNIT = re.compile(rf"(?s){_MARK}\d+{_MARK}|\\u[dD][89abAB][\\\w]{{8}}|\\u\w{{4}}|\\[\"\\/a-z]|.")


def control(token: int) -> str:
    return f"{_MARK}{token}{_MARK}"


def to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
