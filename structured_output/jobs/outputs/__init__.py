"""A job's results: a journal of records as they end, and a flat table in the order of the input."""
