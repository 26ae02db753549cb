"""The bodies of API requests."""
