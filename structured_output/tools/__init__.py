"""Tool calls: their definitions, their languages and their parsers."""
