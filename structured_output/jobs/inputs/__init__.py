"""A job's rows, one at a time, from a file or from Python."""
