"""Faults that users reported, each as a small constraint with texts that it must take or refuse."""

import json
from pathlib import Path

import pytest

from structured_output import Constraint

LINES = (Path(__file__).parents[1] / "data/reports.jsonl").read_text("utf-8").splitlines()


@pytest.mark.parametrize("case", list(map(json.loads, LINES)), ids=lambda case: case["id"])
def test_a_reported_case(auto, case):
    constraint = getattr(Constraint, case["kind"])(case["spec"], **case["options"])
    assert [text for text in case["accept"] if not auto.passes(constraint, text)] == []
    assert [text for text in case["reject"] if auto.passes(constraint, text)] == []
