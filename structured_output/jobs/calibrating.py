"""Measure a job's correction once, and keep it for when the job is resumed."""

import json
import random
from functools import partial
from pathlib import Path

from ..answers.calibration import FEWEST_INPUTS, Correction
from ..engine.blocking import Engine, results_of
from ..errors import UsageError
from .inputs.rows import Row
from .ledger import Ledger
from .outputs.journal import replacing
from .requests import Job

_SAMPLED_ROWS = 100


def stored_correction(path: Path) -> Correction | bool:
    """`True` stands for that of an empty input."""
    try:
        biases = json.loads(path.read_bytes())
        return biases is True or Correction({p: dict(own) for p, own in biases.items()})
    except (OSError, ValueError, TypeError, AttributeError):
        raise UsageError(
            f"cannot read {path}, the correction that the earlier results were made with; "
            "put it back, or name another output"
        ) from None


def store(correction: Correction | bool, path: Path) -> None:
    with replacing(path) as spare:
        spare.write_text(
            json.dumps(correction.biases if isinstance(correction, Correction) else True)
        )


def measured_correction(job: Job, ledger: Ledger, engine: Engine) -> Correction | bool:
    """The mean over rows from all of the input, which may be sorted by class."""
    sample: list[Row] = []
    rows = (row for row, _ in ledger.in_order() if not (row.problem or job.is_empty(row.fields)))
    draws = random.Random(0)
    for count, row in enumerate(rows if job.template else ()):
        if count < _SAMPLED_ROWS:
            sample.append(row)
        elif (place := draws.randrange(count + 1)) < _SAMPLED_ROWS:
            sample[place] = row
    if len(sample) < FEWEST_INPUTS:
        return True
    requests = ((row.line, partial(job.request, row.fields)) for row in sample)
    results = [
        result
        for _, result in sorted(results_of(engine, requests, is_raw=True), key=lambda p: p[0])
    ]
    errors = [result.error for result in results if result.error]
    # A correction from the few rows that got through would be kept for good.
    if sum(result.finish_reason == "stop" for result in results) < len(results) / 2:
        raise next(
            iter(errors), UsageError("too few answers are whole to calibrate by; raise max_tokens")
        )
    return Correction.of(results)
