"""An agent of Pydantic AI whose answer must quote its input, and is asked again if it does not.

It needs pydantic-ai-slim[openai], and a server at the address in the variable SERVER_URL.
"""

import os

from pydantic import BaseModel
from pydantic_ai import Agent, ModelRetry, TextOutput
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from structured_output import Constraint, Verbatim

TEXT = "Ada is 36."


class Person(BaseModel):
    name: Verbatim
    age: int


constraint = Constraint.json_schema(Person, source=TEXT)


def checked(text: str) -> Person:
    try:
        return constraint.parse(text)
    except ValueError as error:
        raise ModelRetry(str(error)) from None


provider = OpenAIProvider(base_url=os.environ["SERVER_URL"], api_key="none")
agent = Agent(
    OpenAIChatModel(os.environ.get("SERVER_MODEL", "model"), provider=provider),
    output_type=TextOutput(checked),
    model_settings={"extra_body": constraint.to_request()},
)
print(repr(agent.run_sync(f"{TEXT} Describe her as JSON.").output))
