"""`--tokenizer-mode mistral`."""

import json
from pathlib import Path
from types import SimpleNamespace

import mistral_common
import pytest
from mistral_common.tokens.tokenizers.tekken import Tekkenizer
from parser_templates import LOCK
from support import Driver
from transformers import MistralCommonBackend
from vllm.config import StructuredOutputsConfig
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.parser import ParserManager
from vllm.tokenizers.mistral import MistralTokenizer

from structured_output import Constraint, StructuredOutputManager
from structured_output.integrations.serving.own_calls import read_tag
from structured_output.integrations.vllm.settings import constraint_of, is_ours, manager_config
from structured_output.integrations.vllm.tools import constraining

SETTINGS = StructuredOutputsConfig()


@pytest.fixture(scope="module", params=["v3", "v13"])
def theirs(request, tmp_path_factory):
    """The newer version has a grammar of Mistral's own. Only its special tokens differ."""
    path = Path(mistral_common.__file__).parent / "data" / "tekken_240718.json"
    if request.param == "v13":
        table = json.loads(path.read_bytes())
        names = [token["token_str"] for token in Tekkenizer.DEPRECATED_SPECIAL_TOKENS]
        names = [*(getattr(name, "value", name) for name in names), "[ARGS]", "[CALL_ID]"]
        table["config"]["version"] = "v13"
        table["special_tokens"] = [
            {"rank": rank, "token_str": name, "is_control": True} for rank, name in enumerate(names)
        ]
        path = tmp_path_factory.mktemp("mistral") / "tekken.json"
        path.write_text(json.dumps(table))
    return MistralTokenizer(MistralCommonBackend(path))


def test_its_requests_are_ours_and_their_calls_are_constrained(theirs):
    model = SimpleNamespace(is_diffusion=False, get_vocab_size=lambda: theirs.vocab_size)
    assert is_ours(model, SETTINGS, theirs)
    stock = ParserManager.get_parser("mistral", enable_auto_tools=True)
    kind = constraining(stock, "mistral", theirs, model, None, {})
    messages = [{"role": "user", "content": "Lock it."}]
    request = ChatCompletionRequest(model="m", messages=messages, tools=[LOCK], tool_choice="auto")
    wanted = kind(theirs, request.tools).adjust_request(request).structured_outputs
    constraint = (read_tag(wanted.structural_tag) or [constraint_of(wanted, SETTINGS)])[0]
    call = '[TOOL_CALLS]lock[ARGS]{"code": "zq-481"}'
    if theirs.version < 11:
        call = '[TOOL_CALLS][{"name": "lock", "arguments": {"code": "zq-481"}}]'
    with StructuredOutputManager(manager_config(model, theirs)) as manager:
        on = Driver(manager)
        assert on.passes(constraint, call) and on.passes(constraint, "It is locked.")
        assert not on.passes(constraint, call.replace("481", "482"))
        grammar = on.grammar(Constraint.json_object())
        assert grammar.accept([*theirs.encode('{"a": "🙂"}', add_special_tokens=False), on.stop])
