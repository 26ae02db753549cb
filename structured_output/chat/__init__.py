"""What a model's chat template says of its calls, its thinking and the end of its turn.

All of it is learnt by rendering conversations that differ in one thing, and reading the difference.
"""
