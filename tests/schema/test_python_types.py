"""Whatever a random sampler writes for a Python type, Pydantic validates."""

import collections
import dataclasses
import enum
import ipaddress
import json
import pickle
import random
import re
import typing
import uuid
import zoneinfo
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
import pytest
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, TypeAdapter
from support import run_at_random

from structured_output import Constraint, ConstraintError
from structured_output.constraint import parsers_of


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 5


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Point(typing.NamedTuple):
    x: int
    label: str = ""


class Tree(BaseModel):
    price: Annotated[Decimal, Field(ge=0, decimal_places=2)]
    children: list["Tree"] = []


def limited(kind, **limits):
    return Annotated[kind, Field(**limits)]


def same(value):
    return value


def model_of(kind, **config):
    return pydantic.create_model("Record", __config__=ConfigDict(**config), field=(kind, ...))


PARIS = timezone(timedelta(hours=1))
NOON = datetime(2024, 2, 28, 12, 0, 0, 500)
# Each type, with values that must stay possible.
TYPES = [
    (Decimal, 1.5, "120.00", "-3"),
    (limited(Decimal, gt=0, le=Decimal("99.99"), decimal_places=2), 99.99, "0.01", "5"),
    (limited(Decimal, max_digits=5, decimal_places=2), "999.99", -12.5),
    (limited(Decimal, max_digits=2, decimal_places=2), "0.25"),
    (limited(Decimal, max_digits=3), "1.25", 999, 0.125),
    (limited(Decimal, multiple_of=Decimal("0.25"), lt=Decimal("1.0000000000000000001")), 0.75),
    (limited(float, multiple_of=0.01), 19.99, 5000000),
    (limited(float, multiple_of=0.7, gt=0), 2.1),
    (limited(float, multiple_of=0.25, le=float("inf")), 12345678.75),
    (limited(int, multiple_of=7, gt=-20, lt=10**20), 14),
    (limited(int | float, gt=1, lt=3), 2, 1.5),
    (Annotated[int, AfterValidator(same), Field(gt=3, le=9)], 9),
    (Annotated[str, AfterValidator(same), Field(pattern="^a+$", max_length=3)], "aa"),
    (Fraction, "1/3", "-0.5"),
    (limited(Fraction, gt=0, le=Fraction(1, 3)), "0.25"),
    (complex, "1+2j"),
    (limited(str, pattern=r"^\w+$"), "José"),
    (limited(str, pattern=r"^\W\D\S[^\d\s]\s\p{Lu}$"), "-aaa É"),
    (limited(str, pattern=r"^[[:alpha:]][a-z&&[^aeiou]]$"), "Ab"),
    (limited(str, pattern=r"^.\bx\b.$"), " x."),
    (limited(str, pattern=re.compile(r"^ a \W $", re.I | re.X)), "A-"),
    (Annotated[str, StringConstraints(strip_whitespace=True, min_length=2, max_length=3)], "a b"),
    (limited(bytes, min_length=1, max_length=3), "abc"),
    (limited(pydantic.SecretStr, min_length=3), "abc"),
    (limited(pydantic.SecretBytes, max_length=2), "ab"),
    (pydantic.Secret[pydantic.PositiveInt], 3),
    (pydantic.Base64Str, "aGVsbG8="),
    (pydantic.Base64UrlBytes, "_-8="),
    (limited(pydantic.Base64Bytes, min_length=2, max_length=8), "aGVsbG8="),
    (pydantic.ByteSize, 10, "1.5 GiB"),
    (limited(pydantic.ByteSize, le=100), 100),
    (uuid.UUID, "00000000-0000-0000-0000-000000000000"),
    (pydantic.UUID4, "9f1c2d3e-4b5a-4c6d-8e7f-0a1b2c3d4e5f"),
    (pydantic.UUID1,),
    (pydantic.UUID7,),
    (Path, "/tmp/a b"),
    (re.Pattern, r"^a+\d$"),
    (zoneinfo.ZoneInfo, "Europe/Paris"),
    (date, "2024-02-29"),
    (limited(date, gt=date(2023, 12, 30), le=date(2024, 3, 1)), "2023-12-31", "2024-03-01"),
    (pydantic.PastDate, "1999-01-01"),
    (pydantic.FutureDate, "2999-01-01"),
    (datetime, "2024-05-01T15:00:00", "2024-05-01T15:00:00.25+02:00"),
    (pydantic.NaiveDatetime, "2024-05-01T15:00:00"),
    (pydantic.AwareDatetime, "2024-05-01T15:00:00Z"),
    (pydantic.PastDatetime, "2020-05-01T15:00:00-07:00"),
    (pydantic.FutureDatetime, "2999-05-01T15:00:00"),
    (limited(datetime, gt=NOON, lt=NOON + timedelta(seconds=3)), "2024-02-28T12:00:01.5Z"),
    (
        limited(datetime, ge=NOON.replace(tzinfo=PARIS), le=datetime(2024, 3, 2, tzinfo=UTC)),
        *("2024-02-28T12:00:01+01:00", "2024-03-02T00:00:00Z", "2024-02-29T20:00:00-05:00"),
    ),
    (time, "09:30:00", "09:30:00Z"),
    (limited(time, ge=time(9), lt=time(17)), "09:00:00", "16:59:59"),
    (limited(time, ge=time(9, tzinfo=PARIS), le=time(10, tzinfo=PARIS)), "08:30:00Z"),
    (timedelta, "P1Y2M3D", "PT90M", "-P3DT4H5M6.5S", "PT0S"),
    (limited(timedelta, gt=timedelta(minutes=30), le=timedelta(hours=2)), "PT1H30M", "PT2H"),
    (limited(timedelta, ge=timedelta(days=-400), lt=timedelta(seconds=0.5)), "-P1Y", "PT0.25S"),
    (pydantic.HttpUrl, "https://user@www.example.com:8080/a/b%20c?q=1&r=2#top", "http://[::1]"),
    (pydantic.AnyUrl, "s3://bucket/key", "mailto:ada@example.com", "file:///etc/hosts"),
    (limited(pydantic.HttpUrl, max_length=16), "http://a.co/b"),
    (pydantic.FileUrl, "file:///a/b.txt"),
    (pydantic.PostgresDsn, "postgresql+asyncpg://me:pw@a:5432,b:5433/db"),
    *((getattr(pydantic.networks, name),) for name in pydantic.networks.__all__ if "Dsn" in name),
    (pydantic.WebsocketUrl, "wss://example.com/feed"),
    (pydantic.EmailStr, "ada.lovelace+maths@mail.example.co.uk"),
    (limited(pydantic.EmailStr, max_length=9), "a@b.co"),
    (pydantic.NameEmail, "Ada Lovelace <ada@example.com>"),
    (pydantic.IPvAnyAddress, "10.0.0.1", "2001:db8::1"),
    (pydantic.IPvAnyInterface, "10.0.0.1/8", "::1/128"),
    (pydantic.IPvAnyNetwork, "10.128.0.0/9", "2001:db8::/32", "fe80::/10"),
    (ipaddress.IPv4Network, "192.168.1.0/24"),
    (ipaddress.IPv6Interface, "2001:db8::1/64"),
    (dict[int, str], {"-3": "a"}),
    (
        limited(dict[limited(int, ge=0, lt=3), bool], min_length=3),
        {"0": True, "1": True, "2": True},
    ),
    (dict[float, int], {"1.5": 1}),
    (dict[bool | Level | Colour, int], {"true": 1, "5": 2, "red": 3}),
    (dict[limited(str, pattern="^k"), int], {"key": 1}),
    (dict[pydantic.UUID4 | date | Decimal, None], {"2024-01-01": None}),
    (collections.Counter[Literal["a", "b"]], {"a": 1}),
    (collections.defaultdict[int, int], {"1": 1}),
    (collections.OrderedDict[int, int], {"1": 1}),
    (limited(collections.deque[int], max_length=2), [1, 2]),
    (limited(typing.Sequence[int], min_length=1), [1]),
    (limited(set[limited(int, ge=0, le=3)], min_length=3), [0, 1, 3]),
    (set[Any], ["a", 1]),
    (frozenset[tuple[int, int]], [[1, 2]]),
    (tuple[int, str], [1, "a"]),
    (Point, [1], [1, "a"]),
    (typing.Hashable, "a"),
    (pydantic.JsonValue, {"a": [1]}),
    (Literal[1, "a", None, b"x", Colour.RED], 1, "a", None),
    (limited(Level, gt=1), 5),
    (Annotated[Cat | Dog, Field(discriminator="kind")], {"kind": "cat", "lives": 1}),
    (Tree, {"price": "1.50", "children": [{"price": 2}]}),
]
CONFIGURED = [
    model_of(str, str_strip_whitespace=True, str_min_length=1, str_max_length=2),
    model_of(limited(bytes, min_length=1, max_length=4), val_json_bytes="base64"),
    model_of(limited(bytes, max_length=4), val_json_bytes="hex"),
    model_of(limited(str, pattern=r"^(?!a)\W\w$"), regex_engine="python-re"),
    model_of(tuple[pydantic.HttpUrl, Decimal, datetime, timedelta, uuid.UUID, Level], strict=True),
    model_of(dict[int, ipaddress.IPv4Address], strict=True),
]


def assert_outputs_validate(on, model, runs=25):
    constraint, rng = Constraint.json_schema(model, compact=True), random.Random(7)
    for run in range(runs):
        grammar = on.grammar(constraint, max_tokens=(130, 400)[run % 2])
        ids = run_at_random(on, grammar, rng)
        assert not grammar.error
        model.model_validate_json(on.vocabulary.decode(ids[:-1]))


@pytest.fixture(scope="module")
def on(drivers, awkward):
    return drivers(awkward, "auto")


@pytest.mark.parametrize("case", TYPES, ids=lambda case: repr(case[0])[-70:])
def test_random_outputs_validate_and_ordinary_values_stay_possible(on, case):
    kind, *values = case
    model = model_of(kind)
    assert_outputs_validate(on, model)
    for value in values:
        text = json.dumps({"field": value}, ensure_ascii=False)
        model.model_validate_json(text)
        assert on.takes(on.grammar(Constraint.json_schema(model)), text), text


@pytest.mark.parametrize("model", CONFIGURED, ids=lambda model: str(model.model_config))
def test_the_settings_of_a_model_hold(on, model):
    assert_outputs_validate(on, model)


def test_types_hold_on_every_backend(driver):
    model = model_of(tuple[Tree, pydantic.UUID4, pydantic.NaiveDatetime, dict[int, timedelta]])
    assert_outputs_validate(driver, model, runs=2)


@pytest.mark.parametrize("module", [pydantic.types, pydantic.networks])
def test_each_type_that_pydantic_exports_validates_or_is_refused_by_name(on, module):
    for name in module.__all__:
        try:
            model = model_of(getattr(module, name))
        except (TypeError, NameError, pydantic.PydanticUserError):
            continue  # A function, or a note for `Annotated`.
        if dataclasses.is_dataclass(getattr(module, name)) or name[0].islower():
            continue
        try:
            assert_outputs_validate(on, model, runs=4)
        except ConstraintError as error:
            assert str(error).startswith(f"Record.field: {name} cannot be enforced")


def test_random_bounds_hold(on):
    rng = random.Random(3)

    def moment():
        zone = rng.choice([None, timezone(timedelta(minutes=30 * rng.randrange(-24, 24)))])
        return NOON.replace(tzinfo=zone) + timedelta(seconds=rng.uniform(0, 10 ** rng.randrange(9)))

    makers = {
        datetime: moment,
        date: lambda: moment().date(),
        time: lambda: moment().timetz(),
        timedelta: lambda: timedelta(seconds=rng.uniform(-1, 1) * 10 ** rng.randrange(9)),
        Decimal: lambda: Decimal(rng.randrange(-(10**20), 10**20)).scaleb(-rng.randrange(24)),
    }
    checked = 0
    for kind in list(makers) * 12:
        bounds = {rng.choice(names): makers[kind]() for names in (["gt", "ge"], ["lt", "le"])}
        try:
            assert_outputs_validate(on, model_of(limited(kind, **bounds)), runs=8)
            checked += 1
        except ConstraintError as error:
            assert "no value satisfies" in str(error)
    assert checked > 20


class Nested(BaseModel):
    first: int = Field(validation_alias=pydantic.AliasPath("names", 0))


@pytest.mark.parametrize(
    ("kind", "said"),
    [
        (list[pydantic.FilePath], "Record.field: FilePath cannot be enforced"),
        (pydantic.Json[list[int]], "Json cannot"),
        (set[Cat], "cannot be hashed"),
        (limited(set[Decimal], min_length=2), "two spellings can be one value"),
        (dict[tuple[int, int], int], "a key of the type tuple"),
        (limited(ipaddress.IPv4Address, gt=ipaddress.IPv4Address(5)), "gt on an IP address"),
        (Nested, "Record.field.Nested: the AliasPath of first"),
        (pydantic.json_schema.SkipJsonSchema[int], "a required field that the schema skips"),
        (typing.Callable, "has no JSON Schema"),
    ],
)
def test_what_cannot_be_enforced_is_refused_with_its_field(kind, said):
    with pytest.raises(ConstraintError, match=said):
        Constraint.json_schema(model_of(kind))


class Even(BaseModel):
    count: int

    @pydantic.field_validator("count")
    @classmethod
    def is_even(cls, count):
        assert count % 2 == 0
        return count


def test_a_pickled_constraint_keeps_its_type_or_fails_to_pickle():
    class Local(BaseModel):
        count: int

    for constraint, name in [
        (Constraint.json_schema(Even), ""),
        (Constraint.tools([Even]), "Even"),
    ]:
        copy = pickle.loads(pickle.dumps(constraint))
        assert copy == constraint and parsers_of(copy)[name]('{"count": 2}') == Even(count=2)
        with pytest.raises(pydantic.ValidationError):
            parsers_of(copy)[name]('{"count": 1}')
    with pytest.raises((AttributeError, pickle.PicklingError), match="Local"):
        pickle.dumps(Constraint.json_schema(Local))
    assert Constraint.json_schema(TypeAdapter(Local)) == Constraint.json_schema(Local)


@pytest.mark.parametrize(
    ("choices", "allowed", "banned"),
    [(Colour, "red", "RED"), (Level, "5", "HIGH"), (Literal["a", 1, None], "null", "None")],
)
def test_an_enum_or_a_literal_is_a_choice_of_its_values(auto, choices, allowed, banned):
    assert auto.passes(Constraint.choice(choices), allowed)
    assert not auto.passes(Constraint.choice(choices), banned)
