"""Batch jobs: reading rows, writing results, and resuming."""

from .call import run_batch
from .outputs.table import Table

__all__ = ["Table", "run_batch"]
