"""Keep OpenAI's client, and let a constraint write the request and check the reply.

It needs openai, and a server at the address in the variable SERVER_URL.
"""

import os

from openai import OpenAI
from pydantic import BaseModel, Field

from structured_output import Constraint


class Person(BaseModel):
    name: str
    age: int = Field(ge=0, le=120)


constraint = Constraint.json_schema(Person)
with OpenAI(base_url=os.environ["SERVER_URL"], api_key="none") as client:
    reply = client.chat.completions.create(
        model=client.models.list().data[0].id,
        messages=[{"role": "user", "content": "Ada is 36. Describe her as JSON."}],
        extra_body=constraint.to_request(),
    )
(choice,) = reply.choices
# A text that was cut off can still be valid, as a number is.
if choice.finish_reason == "length":
    raise SystemExit("the answer was cut off")
print(repr(constraint.parse(choice.message)))
