"""Learn from one of vLLM's reasoning parsers which markers end a model's thinking."""

from collections.abc import Callable, Iterator
from typing import Any

from ...decoding.reasoning import Reasoning
from ..serving.service import server_reasoning


def reasoning_of(new_parser: Callable[[], Any], tokenizer: Any) -> Reasoning | None:
    """`None` if no fixed text ends the thinking for this parser."""

    def encode(text: str) -> list[int]:
        return list(tokenizer.encode(text, add_special_tokens=False))

    def decode(ids: list[int]) -> str:
        return str(tokenizer.decode(ids, spaces_between_special_tokens=False))

    parser, ends = new_parser(), []
    thought = encode(f"{parser.reasoning_start_str or ''}Hm.")
    for ids in _candidates(parser, encode):
        # The parser has the last word: it may end the thinking early in a marker, or not at all.
        judge = new_parser()
        for count in range(1, len(ids) + 1):
            if judge.is_reasoning_end_streaming(thought + ids[:count], [ids[count - 1]]):
                ends.append(decode(ids[:count]))
                break
    openers = [decode([token]) for token in sorted(parser.implicit_reasoning_end_token_ids)]
    return server_reasoning(ends, openers) if ends else None


def _candidates(parser: Any, encode: Callable[[str], list[int]]) -> Iterator[list[int]]:
    if parser.reasoning_end_str:
        yield encode(parser.reasoning_end_str)
    # Some parsers keep their markers only as token ids, under names of their own.
    if (token := getattr(parser, "end_token_id", None)) is not None:
        yield [token]
    yield list(getattr(parser, "response_start_ids_fast", ()))
    yield from map(list, getattr(parser, "_reasoning_end_ids", None) or ())
