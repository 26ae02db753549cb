import random
import tomllib
from pathlib import Path

import pytest
from support import PERSON, Driver, run_at_random

from structured_output import Constraint, ManagerConfig, StructuredOutputManager

PACKAGE = Path(__file__).parents[2] / "examples/backend"


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """As pip would leave it."""
    project = tomllib.loads((PACKAGE / "pyproject.toml").read_text())["project"]
    ((group, entries),) = project["entry-points"].items()
    (folder := tmp_path / "eager_backend-1.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: eager-backend\nVersion: 1\n")
    (folder / "entry_points.txt").write_text(f"[{group}]\neager = {entries['eager']}\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(PACKAGE)


@pytest.mark.parametrize(
    "constraint", [Constraint.json_schema(PERSON), Constraint.regex("é+[ab]")], ids=repr
)
def test_the_example_backend_gives_the_masks_of_ours(installed, drivers, awkward, constraint):
    ours = drivers(awkward, "llguidance")
    with StructuredOutputManager(ManagerConfig(awkward, "eager")) as manager:
        theirs = Driver(manager)
        first, second = (on.grammar(constraint, max_tokens=30) for on in (ours, theirs))
        for token in run_at_random(ours, first.fork(), random.Random(0)):
            assert ours.allowed(first) == theirs.allowed(second)
            assert first.accept([token]) and second.accept([token])
        assert second.is_finished and not second.error
