"""Small helpers that know nothing of constraints."""
