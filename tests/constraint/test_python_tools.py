import enum
import functools
import json
from datetime import date
from typing import Literal

import pydantic
import pytest

from structured_output import Constraint, ConstraintError
from structured_output.constraint import parsers_of


class Unit(enum.Enum):
    CELSIUS = "C"
    FAHRENHEIT = "F"


def forecast(city: str, day: date, unit: Unit = Unit.CELSIUS, key: str = ""):
    """The weather on one day.

    Args:
        city: Its name in English.
    """
    raise AssertionError("a tool must not be called")


class Search(pydantic.BaseModel):
    """Search the web."""

    query: str = pydantic.Field(min_length=1)


def call(name, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def test_a_function_and_a_model_stand_for_their_definitions():
    tools = Constraint.tools([functools.partial(forecast, key="secret"), Search])
    first, second = tools.spec.tools
    assert [first["description"], second["description"]] == [
        "The weather on one day.",
        Search.__doc__,
    ]
    assert first["schema"]["properties"]["city"]["description"] == "Its name in English."
    assert tools.explain(call("forecast", day="2024-02-29", city="Oslo")) is None
    assert tools.explain(call("Search", query="x")) is None
    assert tools.explain(call("forecast", city="Oslo", day="2023-02-29")).pointer == "/0/day"
    assert tools.explain(call("forecast", city="Oslo", key="x")).pointer == "/0/key"
    assert tools.explain(call("Search", query="")).keyword == "minLength"
    arguments = parsers_of(tools)["forecast"]('{"city": "Oslo", "day": "2024-02-29"}')
    assert arguments == {"city": "Oslo", "day": date(2024, 2, 29), "unit": Unit.CELSIUS}


def test_a_function_can_be_the_tool_choice():
    tools = Constraint.tools([forecast, Search], tool_choice=Search)
    assert tools.explain(call("Search", query="x")) is None and tools.explain("Hello")


def test_a_parameter_that_cannot_be_named_is_refused():
    with pytest.raises(ConstraintError, match=r"#/1: \*numbers"):
        Constraint.tools([Search, lambda *numbers: None])


@pytest.mark.parametrize(
    ("choices", "texts"), [(Unit, ["C", "F"]), (Literal["a", 1, None], ["a", "1", "null"])]
)
def test_an_enum_or_a_literal_is_a_choice(choices, texts):
    assert Constraint.choice(choices) == Constraint.choice(texts)
