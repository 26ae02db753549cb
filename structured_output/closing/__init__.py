"""How an output can be brought to its end from any position, and in how few tokens."""
