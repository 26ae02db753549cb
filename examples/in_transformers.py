"""Give each prompt of a transformers batch a constraint of its own."""

from transformers import pipeline

from structured_output import Constraint, ManagerConfig, StructuredOutputManager
from structured_output.integrations.transformers import ConstraintLogitsProcessor

generator = pipeline("text-generation", "HuggingFaceTB/SmolLM2-135M-Instruct", dtype="float32")
generator.tokenizer.padding_side = "left"
prompts = ["The Second World War ended in ", "The sky is "]
constraints = [Constraint.regex(r"\d{4}"), Constraint.choice(["blue", "green"])]

with StructuredOutputManager(ManagerConfig(generator.tokenizer)) as manager:
    processor = ConstraintLogitsProcessor(manager, constraints, max_tokens=8)
    options = {"max_new_tokens": 8, "do_sample": False, "batch_size": len(prompts)}
    for (output,) in generator(prompts, logits_processor=[processor], **options):
        print(output["generated_text"])
