"""Drafts on vLLM's own model runner, and several engines."""

import json
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import jsonschema
import openai
import pytest
from live_servers import ADA, document
from servers import ON, REAL_RUNNER, REAL_RUNNER_OPTIONS, serve
from support import PERSON

CARD = {
    "type": "object",
    "properties": {"full_name": {"type": "string"}, "home_city": {"type": "string"}},
    "required": ["full_name", "home_city"],
    "additionalProperties": False,
}
ALAN, GRACE, ECHO = (
    [{"role": "user", "content": text}]
    for text in (
        "This is Alan Turing from Wilmslow. Describe him as JSON.",
        "This is Grace Hopper from New York. Describe her as JSON.",
        "Repeat this three times: the quick brown fox jumps over the lazy dog",
    )
)


def job(has_drafts, is_async, is_pickled):
    from offline import Offline

    engine = Offline(has_drafts, is_async)
    if is_pickled:  # As for a worker in another process.
        execute = engine.core.model_executor.execute_model
        engine.core.model_executor.execute_model = lambda plan, **options: execute(
            pickle.loads(pickle.dumps(plan)), **options
        )
    alone = engine.answers([(ALAN, CARD)])
    free = engine.answers([(ECHO, None)], max_tokens=32)
    mixed = engine.answers([(GRACE, CARD), (ECHO, None), (ALAN, PERSON)], max_tokens=32)
    return alone, free, mixed, engine.core.structured_output_manager.take_report()["counters"]


def in_a_new_process(*arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


@pytest.fixture(scope="module")
def plain():
    return in_a_new_process(False, True, False)


@pytest.mark.parametrize(("is_async", "is_pickled"), [(True, False), (False, True)])
def test_drafts_save_steps_and_change_no_text(plain, is_async, is_pickled):
    *runs, counters = in_a_new_process(True, is_async, is_pickled)
    assert [texts for texts, _ in runs] == [texts for texts, _ in plain[:3]]
    jsonschema.validate(json.loads(runs[0][0][0]), CARD)
    assert runs[0][1] < plain[0][1] / 2
    assert runs[1][1] < plain[1][1], "a request with no constraint has n-gram drafts"
    assert counters["drafts"] < counters["accepted_draft_tokens"] <= counters["draft_tokens"]


def test_a_server_reports_its_drafts():
    options = [
        *REAL_RUNNER_OPTIONS,
        *("--speculative-config", '{"method": "structured_output", "num_speculative_tokens": 5}'),
    ]
    with serve(*options, env=ON | REAL_RUNNER) as server:
        assert document(server.under(ALAN[0]["content"], json=CARD, temperature=0.3), CARD)
        metrics = server.metrics()
    assert 0 < metrics["accepted_draft_tokens"] <= metrics["draft_tokens"] <= 5 * metrics["drafts"]


class TestTwoRanksWithBudgets:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls):
        ranks = "--data-parallel-size", "2", "--data-parallel-address", "127.0.0.1"
        budgets = {"STRUCTURED_OUTPUT_VLLM_BUDGETS": "1", "OMP_NUM_THREADS": "1"}
        with serve(*ranks, env=ON | budgets) as server:
            yield server

    def test_each_rank_constrains_and_reports(self, server):
        def ask(rank):
            headers = {"X-data-parallel-rank": str(rank)}
            return document(server.under(ADA, json=PERSON, extra_headers=headers), PERSON)

        with ThreadPoolExecutor(4) as clients:
            assert all(clients.map(ask, [0, 1, 1, 0, 1]))
        assert [server.metrics(engine)["completions"] for engine in "01"] == [2, 3]

    @pytest.mark.parametrize("extra", [{}, {"kv_transfer_params": {"do_remote_decode": True}}])
    def test_the_prefill_leg_of_a_split_request_is_not_refused(self, server, extra):
        reply = server.under(ADA, json=PERSON, max_tokens=1, extra=extra)
        assert reply.finish_reason == "length" and reply.message.content.startswith("{")
        with pytest.raises(openai.BadRequestError, match="too small"):
            server.under(ADA, json=PERSON, max_tokens=2)
