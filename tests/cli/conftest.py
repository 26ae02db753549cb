import pytest

from structured_output.cli import main
from structured_output.runtimes.transformers import weights


@pytest.fixture
def run(capsys, monkeypatch, model):
    monkeypatch.setattr(weights, "load", lambda *_: model)

    def run(*arguments):
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    return run
