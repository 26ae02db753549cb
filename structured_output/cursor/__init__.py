"""Follow an output's text, name its position, and guard what no grammar can express."""
