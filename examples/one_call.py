"""Get a parsed, schema-valid value from one call."""

from pathlib import Path

from structured_output import Constraint, generate

schema = Constraint.json_schema(Path(__file__).with_name("person.json"))
result = generate("Ada is 36 and lives in London. Describe her as JSON.", schema)
print(result.finish_reason, result.value)
