"""Tool calls: the language of each format, and its parser."""
