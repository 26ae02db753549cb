"""A schema as logic: shapes, the formulas over them, and whether a value satisfies one."""
