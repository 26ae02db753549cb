"""The speculative algorithm, as far as SGLang's worker runs without its GPU kernels."""

import json
from array import array
from types import SimpleNamespace

import cpu_server  # noqa: F401
import pytest
import torch
from sglang.srt.plugins import load_plugins
from sglang.srt.runtime_context import SpawnRanks, get_spec, publish
from sglang.srt.sampling.grammar_mask import build_verify_grammar_mask
from sglang.srt.sampling.sampling_params import SamplingParams
from sglang.srt.server_args import ServerArgs
from sglang.srt.speculative.ngram_worker import _derive_tree_links
from sglang.srt.speculative.spec_info import SpeculativeAlgorithm
from support import MODEL, PERSON

from structured_output.integrations.sglang import worker as module
from structured_output.integrations.sglang.hooks import create_backend

ANSWER = '{"name": "Ada Lovelace", "age": 36}'


def published(**settings):
    load_plugins()
    usual = {
        "device": "cpu",
        "attention_backend": "torch_native",
        "grammar_backend": "structured_output",
    }
    arguments = ServerArgs(MODEL, speculative_algorithm="STRUCTURED_OUTPUT", **usual | settings)
    publish(arguments, role="scheduler", ranks=SpawnRanks(0))
    return arguments


@pytest.fixture
def parts(tokenizer, monkeypatch):
    arguments = published()
    alone = SimpleNamespace(is_first_rank=True, broadcast_object=lambda drafts: drafts)
    monkeypatch.setattr(module, "get_tp_group", lambda: alone)
    kind = SpeculativeAlgorithm.from_string(get_spec().speculative_algorithm).create_worker(
        arguments
    )
    worker = kind(arguments, 0, 0, SimpleNamespace(model_runner=None))
    return worker, create_backend(arguments, tokenizer, len(tokenizer), None)


def request_for(backend, name, prompt, schema=None):
    ids = array("q", prompt)
    request = SimpleNamespace(
        rid=name,
        origin_input_ids=ids,
        origin_input_ids_unpadded=ids,
        output_ids=array("q"),
        inflight_steps=1,
        sampling_params=SamplingParams(),
        eos_token_ids=None,
        grammar=None,
    )
    if schema:
        with backend.admitting(request):
            future, _ = backend.get_cached_or_future_value(("json", json.dumps(schema)), False)
        request.grammar = future.result(60)
    return request


def steps_for(worker, request, answer, width):
    """Verify drafts against `answer` under SGLang's own masks, as its scheduler would."""
    batch, steps, taken = SimpleNamespace(reqs=[request], chunked_req=None), 1, answer[:1]
    worker.insert_prompt_tails(batch)
    while True:
        request.output_ids.extend(taken)
        for token in taken if request.grammar else ():
            request.grammar.accept_token(token)
        if not (left := answer[len(request.output_ids) :]):
            return steps
        tokens, ancestors = worker._prepare_draft_tokens(batch)
        children, siblings = _derive_tree_links(ancestors, 1, len(tokens))
        assert tokens[0] == request.output_ids[-1]
        right = next(n for n in range(len(tokens) - 1, -1, -1) if [*tokens[1 : n + 1]] == left[:n])
        taken, steps = left[: right + 1], steps + 1
        if request.grammar:
            assert children[0].tolist() == [*range(1, len(tokens)), -1]
            tree = torch.stack([children, siblings, torch.tensor(tokens.tolist())[None]])
            links = SimpleNamespace(resolve=lambda tree=tree: tree)
            options = {"tree": links, "vocab_size": width, "device": "cpu"}
            mask = build_verify_grammar_mask(grammars=[request.grammar], **options)
            mask.apply(logits := torch.zeros(len(tokens), width))
            assert logits[range(len(taken)), taken].isfinite().all()
        worker._update_ngram_corpus(batch)


def test_it_stands_for_ngram_everywhere_else():
    published()
    ours = SpeculativeAlgorithm.from_string("structured_output")
    traits = [n for n in vars(SpeculativeAlgorithm) if n.startswith(("is_", "has_", "supports_"))]
    for name in [*traits, "need_topk", "carries_draft_hidden_states", "uses_block_verify"]:
        assert getattr(ours, name)() == getattr(SpeculativeAlgorithm.NGRAM, name)(), name
    assert (get_spec().speculative_num_draft_tokens, get_spec().speculative_eagle_topk) == (9, 1)


def test_it_needs_the_grammar_backend():
    with pytest.raises(ValueError, match="--grammar-backend structured_output"):
        published(grammar_backend="xgrammar")


def test_a_constrained_request_gets_the_grammars_drafts(parts, tokenizer):
    worker, backend = parts
    answer = [*tokenizer.encode(ANSWER), tokenizer.eos_token_id]
    request = request_for(backend, "a", tokenizer.encode("She is Ada Lovelace, at 36."), PERSON)
    assert steps_for(worker, request, answer, len(tokenizer)) < len(answer) / 3
    request.grammar.finished = True
    counters = backend._service.meter.take_report()["counters"]
    assert counters["drafts"] < counters["accepted_draft_tokens"] <= counters["draft_tokens"]


@pytest.mark.parametrize("schema", [None, PERSON])
def test_only_a_free_request_feeds_the_shared_corpus(parts, tokenizer, schema):
    worker, backend = parts
    answer, width = [*tokenizer.encode(ANSWER), tokenizer.eos_token_id], len(tokenizer)
    steps_for(worker, request_for(backend, "a", tokenizer.encode(ANSWER), schema), answer, width)
    steps = steps_for(worker, request_for(backend, "b", tokenizer.encode("Who?")), answer, width)
    assert (steps < len(answer) / 2) == (schema is None)
