"""One representation of a set of texts, and the parsers that produce it.

Every constraint becomes an `Expr` before a backend sees it, so it means the same on all of them.
"""
