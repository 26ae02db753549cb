"""Jump-forward: the tokens that must come next, so that no forward pass is spent choosing them."""

from codecs import utf_8_decode
from typing import TYPE_CHECKING

import numpy as np

from ..bitmask.cache import Mask
from ..bitmask.follower import Point
from ..bitmask.graph import Graph

if TYPE_CHECKING:
    from .walk import Walk

#: In bytes, and so in tokens.
_MAX_JUMP = 64


def forced_tokens(walk: "Walk", point: Point) -> list[int]:
    """The forced text, as the tokenizer splits it, up to where a token could reach past it."""
    graph = walk.graph
    forced, ends = _forced_bytes(walk, point)
    try:
        text = utf_8_decode(forced, "strict", False)[0]
    except UnicodeDecodeError:
        return []  # The output is in the middle of a character.
    tokens: list[int] = []
    at = 0
    for token in graph.vocabulary.encode(text):
        mask = walk.narrow(point, walk.shared_mask(point))
        after = walk.step(point, token)
        if after is None or (not ends and _outline(graph, mask)[1] > len(forced) - at):
            return tokens
        tokens.append(token)
        point, at = after, at + len(graph.vocabulary.tokens[token])
    if ends and at == len(forced) and walk.step(point, graph.stop_ids[0]):
        tokens.append(graph.stop_ids[0])
    return tokens


def _forced_bytes(walk: "Walk", point: Point) -> tuple[bytes, bool]:
    """The text that every continuation starts with, and whether the output must end after it."""
    graph, forced = walk.graph, bytearray()
    while len(forced) < _MAX_JUMP:
        mask = walk.narrow(point, walk.shared_mask(point))
        if mask.data == graph.stop_mask.data:
            return bytes(forced), True
        byte = _outline(graph, mask)[0]
        token = graph.index.by_text.get(bytes([byte])) if byte >= 0 else None
        if token is None or any(map(mask.allows, graph.stop_ids)):
            break
        if (after := walk.step(point, token)) is None:
            break
        forced.append(byte)
        point = after
    return bytes(forced), False


def _outline(graph: Graph, mask: Mask) -> tuple[int, int]:
    if mask.outline is None:
        firsts, lengths = graph.index.outlines
        tokens = mask.tokens()
        tokens = tokens[tokens < len(firsts)]
        starts = np.unique(firsts[tokens])
        mask.outline = (
            int(starts[0]) if len(starts) == 1 else -1,
            int(lengths[tokens].max(initial=0)),
        )
    return mask.outline
