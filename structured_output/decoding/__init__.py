"""What one request adds to its constraint, and the masks of a batch."""
