"""The logits processor with a Python type. `in_llama_cpp` has the tests that need no torch."""

import pydantic
import pytest

from structured_output import ManagerConfig, StructuredOutputManager
from structured_output.integrations.llama_cpp import ConstraintLogitsProcessor

llama_cpp = pytest.importorskip("llama_cpp", reason="scripts/setup-llama-cpp installs llama.cpp")


class Person(pydantic.BaseModel):
    name: str
    age: int


def test_a_type_is_a_constraint_and_replay_tells_whether_it_was_met(model_gguf):
    llama = llama_cpp.Llama(str(model_gguf), verbose=False, n_threads=1, n_threads_batch=1)
    messages = [{"role": "user", "content": "Ada is 36. Describe her as JSON."}]
    with StructuredOutputManager(ManagerConfig(model_gguf)) as manager:
        processor = ConstraintLogitsProcessor(manager, Person)
        options = {"temperature": 0, "logits_processor": llama_cpp.LogitsProcessorList([processor])}
        reply = llama.create_chat_completion(messages, **options)["choices"][0]["message"]
        assert Person.model_validate_json(reply["content"]) == Person(name="Ada", age=36)
        (grammar,) = processor.replay()
        assert grammar.is_finished and grammar.error is None
        llama.create_chat_completion(messages, max_tokens=3, **options)
        assert not processor.replay()[0].is_finished
