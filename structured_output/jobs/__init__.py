"""Batch jobs: reading rows, writing results, and resuming."""
