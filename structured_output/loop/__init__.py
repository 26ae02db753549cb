"""The decoding loop, over any `Model`: schedule, run, sample."""
