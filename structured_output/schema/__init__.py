"""JSON Schema, lowered to a plan that the matcher runs.

schema → formula (`reader`) → alternatives (`normal_form`) → plan (`planner`). For a backend,
`rules` makes a grammar of the plan.
"""
