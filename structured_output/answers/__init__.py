"""What is asked of a model and what comes back, on any runtime. Nothing here does I/O."""
