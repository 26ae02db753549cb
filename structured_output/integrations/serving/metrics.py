"""Counts and times for a server's `/metrics`.

A `Meter` gathers them where the masks are made. Its reports are plain data, since they may have to
reach `export` in another process.
"""

import threading
import time
from collections import Counter, deque
from functools import cache
from typing import Any, TypedDict

from ...manager import StructuredOutputManager

#: How often a server passes a report on.
REPORT_SECONDS = 1.0

_COUNTERS = {
    "requests": "Requests with a constraint.",
    "refusals": "Requests whose constraint or budget was refused.",
    "bypasses": "Requests that were left to the server's own manager.",
    "open_tools": "Requests with a tool that is not strict, whose schema could not be enforced.",
    "completions": "Outputs that ended with their constraint satisfied.",
    "forced_endings": "Completions that a token budget cut short.",
    "failures": "Outputs that were ended with an error while decoding.",
    "drafts": "Drafts that the model verified for requests with a constraint.",
    "draft_tokens": "The tokens of those drafts, up to the first that the constraint bans.",
    "accepted_draft_tokens": "Those of them that the model accepted.",
    "compiles": "Constraints that were compiled, or refused while compiling.",
    "compile_seconds": "The time that those compiles took.",
    "masks_served": "Masks that were asked for.",
    "masks_computed": "Masks that were not in the cache.",
    "undecided_masks": "Masks that may have banned a valid token, at a limit of the matcher.",
}
_GAUGES = {
    "hit_rate": "The share of masks that were in the cache, since start-up.",
    "cache_bytes": "The size of the cache of masks.",
}
_HISTOGRAMS = {
    "admission": "The time that an admitted request waited for its grammar.",
    "mask": "The time that one call for masks took.",
}
#: The counters that the manager keeps itself, under these names in its `Stats`.
_FROM_STATS = ("compiles", "compile_seconds", "masks_served", "masks_computed", "undecided_masks")
_BUCKETS = [digit * 10.0**power for power in range(-5, 2) for digit in (1, 3)]
# Where nobody takes reports, as in offline use, older times are dropped.
_MAX_TIMES = 100_000


class Report(TypedDict):
    """What has happened since the last report, and the gauges as they stand."""

    engine: int
    counters: dict[str, float]
    gauges: dict[str, float]
    times: dict[str, list[float]]


class Meter:
    """Any thread may call it."""

    def __init__(self, manager: StructuredOutputManager, engine: int) -> None:
        self._manager, self._engine = manager, engine
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._times = {name: deque[float](maxlen=_MAX_TIMES) for name in _HISTOGRAMS}
        self._reported = manager.stats()

    def count(self, name: str, more: int = 1) -> None:
        with self._lock:
            self._counts[name] += more

    def time(self, name: str, began: float) -> None:
        """`began` is a reading of `time.perf_counter`."""
        self._times[name].append(time.perf_counter() - began)

    def take_report(self) -> Report:
        with self._lock:
            before, stats = self._reported, self._manager.stats()
            counts, self._counts, self._reported = self._counts, Counter(), stats
            times = {
                n: [kept.popleft() for _ in range(len(kept))] for n, kept in self._times.items()
            }
        # A manager that has closed reports zeros.
        grown = {n: max(getattr(stats, n) - getattr(before, n), 0) for n in _FROM_STATS}
        gauges = {name: getattr(stats, name) for name in _GAUGES}
        return Report(engine=self._engine, counters={**counts, **grown}, gauges=gauges, times=times)


def export(report: Report) -> None:
    """Add a report to this process's Prometheus metrics."""
    of_engine = {name: metric.labels(report["engine"]) for name, metric in _metrics().items()}
    for name, count in report["counters"].items():
        of_engine[name].inc(count)
    for name, value in report["gauges"].items():
        of_engine[name].set(value)
    for name, times in report["times"].items():
        for seconds in times:
            of_engine[name].observe(seconds)


@cache
def _metrics() -> dict[str, Any]:
    # On import it decides whether to share metrics between processes, which servers set up late.
    import prometheus_client as prometheus

    shared: dict[str, Any] = {"namespace": "structured_output", "labelnames": ["engine"]}
    metrics: dict[str, Any] = {}
    for name, meaning in _COUNTERS.items():
        metrics[name] = prometheus.Counter(name, meaning, **shared)
    for name, meaning in _GAUGES.items():
        metrics[name] = prometheus.Gauge(name, meaning, multiprocess_mode="mostrecent", **shared)
    for name, meaning in _HISTOGRAMS.items():
        metrics[name] = prometheus.Histogram(f"{name}_seconds", meaning, buckets=_BUCKETS, **shared)
    return metrics
