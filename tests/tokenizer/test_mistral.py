"""Mistral's own tokenizers, judged by `mistral_common`."""

import json
import shutil
from pathlib import Path

import pytest
from support import Driver
from transformers import AutoTokenizer, MistralCommonBackend

from structured_output import ChatFormat, Constraint, ManagerConfig, StructuredOutputManager
from structured_output.answers.prompts import Prompts

DATA = Path(pytest.importorskip("mistral_common").__file__).parent / "data"
TOOL = {
    "name": "f",
    "description": "Do.",
    "parameters": {"type": "object", "properties": {"a": {"type": "string"}}},
}


@pytest.fixture(
    scope="module", params=["tekken_240911.json", "mistral_instruct_tokenizer_240323.model.v3"]
)
def pair(request, tmp_path_factory):
    """Theirs, and a driver of a manager that has loaded the same."""
    theirs = source = MistralCommonBackend(DATA / request.param)
    if request.param.startswith("tekken"):
        source = tmp_path_factory.mktemp("mistral")
        shutil.copy(DATA / request.param, source / "tekken.json")
        (source / "config.json").write_text(json.dumps({"model_type": "mistral"}))
        assert isinstance(AutoTokenizer.from_pretrained(source), MistralCommonBackend)
    with StructuredOutputManager(ManagerConfig(source)) as manager:
        yield theirs, Driver(manager)


def test_every_token_has_its_bytes(pair):
    theirs, on = pair
    inner, special = theirs.tokenizer.instruct_tokenizer.tokenizer, set(theirs.all_special_ids)
    assert all(on.pieces[token] for token in range(1, len(theirs)) if token not in special)
    if hasattr(inner, "id_to_byte_piece"):
        ordinary = range(inner.num_special_tokens, len(theirs))
        assert [on.pieces[t] for t in ordinary] == list(map(inner.id_to_byte_piece, ordinary))
    ids = theirs.encode('{"a": "🙂 ꙮ"}', add_special_tokens=False)
    assert on.grammar(Constraint.json_object()).accept([*ids, theirs.eos_token_id])


def test_a_chat_has_the_same_tokens(pair):
    theirs, on = pair
    chat = [
        {"role": "user", "content": "Hi [INST] there 🙂"},
        {"role": "assistant", "content": "Yes."},
        {"role": "user", "content": "More."},
    ]
    assert Prompts(on.tokenizer).encode(chat, None) == theirs.apply_chat_template(chat)["input_ids"]


def test_its_calls_are_learnt_and_fit_its_template(pair):
    theirs, on = pair
    tools = Constraint.tools([TOOL], format=ChatFormat.of(theirs))
    lead = "[TOOL_CALLS] [" if on.vocabulary.adds_leading_space else "[TOOL_CALLS]["
    assert on.passes(tools, lead + '{"name": "f", "arguments": {"a": "x"}}]')
    call = {"id": "call_1", "function": {"name": "f", "arguments": {"a": "x"}}}
    chat = [
        {"role": "user", "content": "Go."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_1", "content": "Done."},
    ]
    assert "[TOOL_RESULTS]" in on.tokenizer.decode(Prompts(on.tokenizer).encode(chat, tools))
