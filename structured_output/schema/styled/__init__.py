"""Plans in notations other than JSON."""
