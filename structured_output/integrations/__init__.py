"""Adapters for other engines. Each imports its engine only when it is itself imported."""
