"""Tool definitions and schemas, as people write them."""
