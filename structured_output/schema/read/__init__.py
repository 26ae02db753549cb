"""Read a schema's keywords and references into a formula."""
