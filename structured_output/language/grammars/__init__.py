"""GBNF, EBNF and Lark."""
