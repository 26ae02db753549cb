"""The texts that spell numbers and strings."""
