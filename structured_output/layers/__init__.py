"""What decides a request's tokens: its constraint, and the wrappers around that."""
