import pytest

from structured_output.cli import main
from structured_output.engine import model as engine_model


@pytest.fixture
def run(capsys, monkeypatch, model):
    monkeypatch.setattr(engine_model, "_load", lambda *_: model)

    def run(*arguments):
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    return run
