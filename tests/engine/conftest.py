import pytest

from structured_output import Engine


@pytest.fixture
def engine(model, tokenizer):
    with Engine(model, tokenizer=tokenizer, max_batch_size=4) as engine:
        yield engine
