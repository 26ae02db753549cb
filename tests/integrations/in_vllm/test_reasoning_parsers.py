"""The library's gate ends the thinking where each of vLLM's reasoning parsers does."""

from functools import partial

import pytest
from test_tool_parsers import tokenizer_with_every_marker
from vllm.reasoning import ReasoningParserManager

from structured_output import Constraint
from structured_output.integrations.vllm.reasoning import reasoning_of

# Hunyuan's parser has the ids of its own vocabulary built in.
NAMES = sorted({*ReasoningParserManager.list_registered()} - {"hunyuan_a13b"})
#: These have no fixed marker, so their requests are left to vLLM's own manager.
WITHOUT_MARKERS = {"inkling", "muse", "muse_glimmer", "musespark"}


@pytest.mark.parametrize("name", NAMES)
def test_the_thinking_ends_where_the_parser_says(drivers, tokenizer, name):
    # OLMo's parser looks for the pieces that an ordinary tokenizer makes of its marker.
    tokenizer = tokenizer if name == "olmo3" else tokenizer_with_every_marker()
    on = drivers(tokenizer, "auto")
    options = {"chat_template_kwargs": {"thinking": True, "enable_thinking": True}}
    new_parser = partial(ReasoningParserManager.get_reasoning_parser(name), tokenizer, **options)
    thought = on.encode(f"{new_parser().reasoning_start_str or ''}Let me see.")
    if new_parser().is_reasoning_end(thought) is not False:
        pytest.skip("its constraints hold from the first token")
    reasoning = reasoning_of(new_parser, tokenizer)
    assert (reasoning is None) == (name in WITHOUT_MARKERS)
    for end in (reasoning.end, *reasoning.other_ends) if reasoning else ():
        parser, history = new_parser(), []
        grammar = on.grammar(Constraint.regex("a"), reasoning=reasoning)
        for token in thought + on.encode(end):
            history.append(token)
            assert grammar.accept([token])
            assert grammar.is_thinking != parser.is_reasoning_end_streaming(history, [token])
        assert on.takes(grammar, "a")
