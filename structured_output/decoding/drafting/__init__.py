"""Guess an output's next tokens, so that a model can verify several of them in one pass."""
