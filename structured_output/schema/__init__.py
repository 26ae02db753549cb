"""JSON Schema, lowered to a plan that a grammar and the cursor both follow.

schema → formula (`reader`) → alternatives (`normal_form`) → plan (`planner`) → grammar (`rules`)
"""
