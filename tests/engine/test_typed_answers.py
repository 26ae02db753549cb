"""What the model is shown of a type or a function, and what comes back."""

import dataclasses
import functools
import json
import typing
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, TypeVar

import pydantic
import pydantic.v1
import pytest
from pydantic import BaseModel, BeforeValidator, Field

from structured_output import Constraint, ConstraintError, Verbatim

T = TypeVar("T")


def call(name, arguments):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'


class Size(typing.TypedDict):
    width: int


@dataclasses.dataclass(frozen=True)
class Crate:
    size: Size
    inner: "list[Crate]" = dataclasses.field(default_factory=list)
    count: int = Field(3, gt=0)


@dataclasses.dataclass
class Box(Generic[T]):
    content: T
    size: Size

    def __post_init__(self):
        self.area = self.size["width"] ** 2


def test_dataclasses_around_a_typed_dict_stay_what_they_are(puppet):
    text = '{"size": {"width": 4}, "inner": [{"size": {"width": 1}}]}'
    parsed = puppet.wants(text).generate("Go.", Crate).parsed
    assert parsed == Crate({"width": 4}, [Crate({"width": 1}, [], 3)], 3)
    assert Constraint.json_schema(Crate).explain('{"size": {"width": 4}, "count": 0}')
    text = '[{"content": 2, "size": {"width": 4}}]'
    (box,) = puppet.wants(text).generate("Go.", list[Box[int]]).parsed
    assert (type(box), box.content, box.area) == (Box, 2, 16)


def test_a_function_may_take_typed_dicts_and_name_types_that_are_not_imported(puppet):
    def plan(sizes: "list[Size]", crate: Crate, link: "Database") -> "DataFrame":  # noqa: F821
        """Plan a load."""

    tools = Constraint.tools([functools.partial(plan, link=None)])
    text = call("plan", '{"sizes": [{"width": 1}], "crate": {"size": {"width": 2}}}')
    wanted = {"sizes": [{"width": 1}], "crate": Crate({"width": 2}, [], 3)}
    assert puppet.wants(text).generate("Go.", tools).parsed == (wanted,)
    assert tools.explain(text.replace("1", '"1"'))


def test_partials_and_generic_models_are_tools(puppet):
    def convert(amount: int, unit: str):
        """Convert a length."""

    class Reply(BaseModel, Generic[T]):
        body: T

    miles, feet = functools.partial(convert, unit="mi"), functools.partial(convert, unit="ft")
    miles.__name__, feet.__name__, feet.__doc__ = "to_miles", "to_feet", "Give it in feet."
    result = puppet.wants(call("to_feet", '{"amount": 2}')).generate(
        "Go.", Constraint.tools([miles, feet])
    )
    assert result.tool_calls[0].name == "to_feet"
    assert "to_miles: Convert a length." in puppet.prompt and "Give it in feet." in puppet.prompt
    kind = Reply[Literal[7]]
    tools = Constraint.tools([kind], format="mistral", tool_choice=kind)
    engine = puppet.wants('[TOOL_CALLS]Reply_Literal_7[ARGS]{"body": 7}')
    assert engine.generate("Go.", tools).parsed == (kind(body=7),)


class Glossary:
    """Words of the sea."""

    def __call__(self, word: Annotated[str, "A nautical word"] | None, *, most: int = 3):
        """Explain a word.

        Args:
            other: Not a parameter.

        Keyword Args:
            most: Upper bound on the hits.
        """


class Shelf(BaseModel):
    """A board on a wall.

    Attributes:
        height: Above the floor.
    """

    depth: Annotated[int, "In millimetres"] = Field(alias="deep")
    height: int
    size: tuple[Annotated[int, "Across"], Annotated[int, "Along"]]


class Room(BaseModel):
    """One room of a house."""

    shelves: dict[str, Shelf] = Field(description="By their colours")
    corner: tuple[Annotated[int, Field(description="From the west")], int]
    doors: list[Annotated[str, Field(description="Where it leads")]]


RANKS = [{"const": "p1", "description": "The site is down"}, {"enum": [2], "description": "A flaw"}]


@pytest.mark.parametrize(
    ("constraint", "phrases"),
    [
        (
            Constraint.tools([Glossary()]),
            ["Words of the sea.", "Explain a word.", "A nautical word", "Upper bound on the hits."],
        ),
        (
            Room,
            [
                *("One room of a house.", "By their colours", "A board on a wall."),
                *("- deep (integer): In millimetres", "- height (integer): Above the floor."),
                *("From the west", "Where it leads", "Across; Along"),
            ],
        ),
        (
            Constraint.json_schema(
                {"properties": {"rank": {"anyOf": RANKS, "description": "How urgent"}}}
            ),
            [': How urgent\n  - "p1": The site is down\n  - 2: A flaw'],
        ),
    ],
)
def test_every_description_reaches_the_model(puppet, constraint, phrases):
    puppet.wants().generate("Go.", constraint, describe=True, max_tokens=1, budget=False)
    assert [phrase for phrase in phrases if phrase not in puppet.prompt] == []


def test_a_decimal_has_the_digits_that_the_model_wrote(puppet):
    class Transfer(BaseModel):
        ether: Decimal | None
        fees: dict[str, list[Decimal]]
        rate: float

    text = '{"ether": 1.000000000000000001, "fees": {"a": [120.50, 3]}, "rate": 0.1}'
    plain = puppet.wants(text).generate("Go.", Transfer).parsed
    (called,) = (
        puppet.wants(call("Transfer", text)).generate("Go.", Constraint.tools([Transfer])).parsed
    )
    other = puppet.wants(text).generate("Go.", Constraint.tools([Shelf], otherwise=Transfer)).parsed
    for parsed in (plain, called, other):
        assert [str(parsed.ether), *map(str, parsed.fees["a"])] == [
            "1.000000000000000001",
            "120.50",
            "3",
        ]
        assert parsed.rate == 0.1


def test_decimals_suit_unions_and_early_validators(puppet):
    class Exact(BaseModel):
        kind: Literal["exact"]
        amount: Annotated[Decimal, BeforeValidator(abs)] = Decimal(0)
        rate: Decimal = Decimal(0)

    class Loose(BaseModel):
        kind: Literal["loose"]
        amount: Any
        rate: float = 0

    def parsed(text):
        return puppet.wants(text).generate("Go.", Exact | Loose).parsed

    assert parsed('{"kind": "exact", "amount": -1.5}').amount == Decimal("1.5")
    assert str(parsed('{"kind": "exact", "rate": 1.000000000000000001}').rate)[-1] == "1"
    assert parsed('{"kind": "loose", "amount": 1.5}').amount == 1.5


def test_a_number_stays_in_a_stream_while_it_is_written(puppet):
    *deltas, _ = puppet.wants('{"a": -18.75e-1, "b": "1."}').stream("Go.", dict[str, float | str])
    seen = [delta.partial for delta in deltas if "1" in delta._so_far]
    assert [p["a"] for p in seen[:4]] == [-1, -18, -18, -18.7] and all("a" in p for p in seen)
    assert json.dumps(seen[-1]) == '{"a": -1.875, "b": "1."}'


def test_equal_quotes_in_two_calls_get_their_two_places(puppet):
    def take(pill: Verbatim):
        """Note a pill."""

    engine = puppet.wants(call("take", '{"pill": "zinc"}') * 2)
    result = engine.generate("Take zinc at noon and zinc at six.", Constraint.tools([take]))
    assert result.quotes == {"/0/pill": (5, 9), "/1/pill": (22, 26)}


def test_a_model_of_pydantic_1_is_refused_by_name():
    old = pydantic.v1.create_model("Old", count=(int, ...))
    holder = dataclasses.make_dataclass("Holder", [("old", old | None)])
    for make in (Constraint.json_schema, lambda kind: Constraint.tools([kind])):
        for kind in (old, list[old], holder):
            with pytest.raises(ConstraintError, match=r"Old is a pydantic\.v1 model"):
                make(kind)
