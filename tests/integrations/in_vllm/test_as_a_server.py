"""An engine on `vllm serve`, with and without the plugin."""

import pytest
from behaviour import ADA, TEMPLATE_WITH_TOOLS, Behaviour, Person
from servers import ON, REAL_RUNNER, REAL_RUNNER_OPTIONS, serve

from structured_output import Engine, Server, StructuredOutputError


def engine_on(environment):
    options = ["--enable-auto-tool-choice", "--tool-call-parser", "hermes", *REAL_RUNNER_OPTIONS]
    options += ["--chat-template", TEMPLATE_WITH_TOOLS]
    with serve(*options, env=environment | REAL_RUNNER) as live, Engine(Server(live.url)) as engine:
        yield engine


class TestStock(Behaviour):
    enforces_quotes = False

    @pytest.fixture(scope="class")
    @classmethod
    def engine(cls):
        yield from engine_on({})

    def test_a_budget_is_refused(self, engine):
        with pytest.raises(StructuredOutputError, match="budget=True needs"):
            engine.generate(ADA, Person, budget=True)


class TestPlugin(Behaviour):
    @pytest.fixture(scope="class")
    @classmethod
    def engine(cls):
        yield from engine_on(ON)

    def test_a_budget_is_enforced_there(self, engine):
        result = engine.generate("Tell a long story.", dict[str, str], max_tokens=9, budget=True)
        assert result.budget_forced and isinstance(result.parsed, dict)
