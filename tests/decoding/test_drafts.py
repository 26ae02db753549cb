"""`Grammar.draft`: it is legal, it foresees structure, and it keeps no values between requests."""

import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from families import FAMILIES, tokenizer_for
from support import PERSON, Driver

from structured_output import (
    Constraint,
    ManagerConfig,
    Reasoning,
    StructuredOutputManager,
    ToolCall,
)
from structured_output.errors import UsageError
from structured_output.formats.named import FORMATS
from structured_output.grammar import options_of
from structured_output.tools.writer import write_calls

TRIP = {
    "type": "object",
    "properties": {
        "destination_city": {"type": "string"},
        "number_of_nights": {"type": "integer"},
        "class_of_travel": {"enum": ["economy saver", "business flexible", "first"]},
        "travellers": {"type": "array", "items": PERSON},
    },
    "required": ["destination_city", "number_of_nights", "class_of_travel"],
}
BOOKED = {"destination_city": "Buenos Aires", "number_of_nights": 12, "class_of_travel": "first"}
QUESTION = "Please book a trip to Buenos Aires for 12 nights."
KINDS = [
    Constraint.json_schema(TRIP),
    Constraint.json_schema({"type": "array", "items": {"enum": [1, 2, 3]}, "uniqueItems": True}),
    Constraint.json_object(),
    Constraint.regex(r"Order (shipped|delayed) on [0-9]{4}-[0-9]{2}-é好"),
    Constraint.choice(["strongly agree", "strongly disagree"]),
    Constraint.grammar('root ::= "SELECT " item " FROM users;"\nitem ::= "(" item ")" | [a-z]+'),
    Constraint.tools([{"name": "book", "parameters": TRIP}], format="hermes"),
    Constraint.tools([{"name": "book", "parameters": TRIP}], format="pythonic", tool_choice="book"),
    Constraint.structural_tag({"type": "const_string", "value": "Nothing to add."}),
]


@pytest.fixture
def fresh(tokenizer):
    """It has learnt nothing yet."""
    with StructuredOutputManager(ManagerConfig(tokenizer, synchronous=True)) as manager:
        yield Driver(manager)


def replay(on, constraint, text, prompt="", **options):
    """Each pass's draft, as text, for a model that writes `text`."""
    grammar = on.grammar(constraint, prompt_token_ids=on.encode(prompt), **options)
    left, drafts = [*on.encode(text), on.stop], []
    while left:
        draft = grammar.draft(8)
        drafts.append(on.tokenizer.decode(draft))
        right = next(n for n in range(len(draft), -1, -1) if draft[:n] == left[:n])
        assert grammar.accept(left[: right + 1])
        del left[: right + 1]
    return drafts


@pytest.mark.parametrize("constraint", KINDS, ids=range(len(KINDS)))
def test_a_draft_is_allowed_by_the_masks_and_changes_nothing(driver, constraint):
    drafted = 0
    for seed in range(6):
        rng = random.Random(seed)
        options = {
            "max_tokens": rng.choice([None, 60]),
            "reasoning": rng.choice([None, Reasoning("</think>", max_tokens=4)]),
            "bad_words": rng.choice([None, ["Aires", " FROM admins"]]),
            "prompt_token_ids": driver.encode(QUESTION),
        }
        grammar, twin = (driver.grammar(constraint, **options) for _ in range(2))
        for _ in range(12):
            before, draft = driver.row(grammar), grammar.draft(limit := rng.randint(0, 9))
            assert len(draft) <= limit and (driver.row(grammar) == before).all()
            for token in draft:
                assert token in driver.allowed(twin) and twin.accept([token])
            drafted += len(draft)
            twin.rollback(len(draft))
            if grammar.is_finished:
                break
            step = draft[: rng.randint(0, 9)] or [rng.choice(sorted(driver.allowed(grammar)))]
            assert grammar.accept(step) and twin.accept(step)
    assert drafted > 0


@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"indent": "\t"}, {"separators": ",:"}])
def test_a_first_document_takes_few_passes_in_any_layout(fresh, layout):
    text = json.dumps(BOOKED, **layout)
    assert len(replay(fresh, KINDS[0], text, QUESTION)) < len(fresh.encode(text)) / 3


@pytest.mark.parametrize("name", sorted(FORMATS))
def test_a_call_takes_few_passes_in_every_format(drivers, tokenizer, name):
    needs_tokens = name == "functiongemma"
    on = drivers(tokenizer_for(FAMILIES[name].tokens) if needs_tokens else tokenizer, "auto")
    text = write_calls(FORMATS[name], [ToolCall("book", BOOKED)])
    tools = Constraint.tools([{"name": "book", "parameters": TRIP}], format=name)
    assert len(replay(on, tools, text, QUESTION)) < len(on.encode(text)) / 2.5


def test_control_tokens_are_drafted(drivers):
    on = drivers(tokenizer_for("<tool_call> </tool_call>"), "auto")
    tools = Constraint.tools([{"name": "ping"}], format="hermes", tool_choice="ping")
    draft = on.grammar(tools).draft(100)
    assert draft == [
        *on.encode('<tool_call>\n{"name": "ping", "arguments": {}}\n</tool_call>'),
        on.stop,
    ]


def test_sentencepiece_gets_its_own_tokens(drivers, sentencepiece):
    on = drivers(sentencepiece, "auto")
    text = "the object café 好, and 12 more"
    assert on.grammar(Constraint.choice([text])).draft(99) == [*on.encode(text), on.stop]


def test_choices_and_whitespace_are_learnt_from_earlier_outputs(fresh):
    fields = {name: {"enum": ["low", "medium", "high"]} for name in ("risk", "cost", "urgency")}
    schema = Constraint.json_schema({"type": "object", "properties": fields})
    text = json.dumps({"risk": "medium", "urgency": "low"}, indent=4)
    for _ in range(4):
        replay(fresh, schema, text)
    assert fresh.grammar(schema).draft(99) == [*fresh.encode(text), fresh.stop]


SECRETS = [
    (
        KINDS[0],
        lambda s: json.dumps(BOOKED | {"destination_city": s, "number_of_nights": int(s[-4:])}),
    ),
    (Constraint.json_object(), lambda s: json.dumps({s: [s, int(s[-4:])]})),
    (Constraint.regex("[a-z]{6}[0-9]{4}"), str),
    (Constraint.regex("(a|b|c|[d-z]){6}(1|2|3|4|[5-9]){4}"), str),
    (Constraint.grammar('root ::= "(" root ")" | [a-z]+ [0-9]+'), str),
    (Constraint.regex("(abc|zyx|wvu){2}(12|34|98|76){2}"), str),
    (KINDS[6], lambda s: f"It is {s}."),
]


@pytest.mark.parametrize(("constraint", "written"), SECRETS, ids=range(len(SECRETS)))
def test_drafts_do_not_depend_on_the_values_of_other_requests(tokenizer, constraint, written):
    seen = []
    for secret in ("abcabc1234", "zyxwvu9876"):
        with StructuredOutputManager(ManagerConfig(tokenizer, synchronous=True)) as manager:
            on = Driver(manager)
            for _ in range(5):
                replay(on, constraint, written(secret), f"The code is {secret}.")
            seen.append(replay(on, constraint, written("abcabc1234")))
    assert seen[0] == seen[1]


def test_a_draft_that_was_rolled_back_teaches_nothing(fresh):
    choice = Constraint.json_schema({"enum": ["north", "south"]})
    first = fresh.grammar(choice).draft(8)
    other = fresh.encode('"south"' if "north" in fresh.tokenizer.decode(first) else '"north"')
    for _ in range(5):
        (grammar := fresh.grammar(choice)).draft(8)
        assert grammar.accept([*other, fresh.stop])
        grammar.rollback(len(other) + 1)
    assert fresh.grammar(choice).draft(8) == first


def test_what_is_learnt_is_bounded(drivers, awkward):
    on = drivers(awkward, "auto")
    for start in range(0, 24_000, 200):
        names = [f"k{number}" for number in range(start, start + 200)]
        properties = {name: {"enum": ["a", "b"]} for name in names}
        grammar = on.grammar(Constraint.json_schema({"type": "object", "properties": properties}))
        assert grammar.accept(on.encode(json.dumps(dict.fromkeys(names, "a"))))
        grammar.draft(1)
    assert 16_384 <= options_of(grammar).stops.habits.counts.size <= 32_768


def test_thinking_copies_itself_and_its_forced_end_is_drafted(fresh):
    sentence = "First I must check the number of nights again."
    grammar = fresh.grammar(KINDS[0], reasoning=Reasoning("</think>", max_tokens=30))
    assert grammar.accept(fresh.encode(f"{sentence} First I must check the number"))
    assert fresh.tokenizer.decode(grammar.draft(4)) == " of nights again."
    while not grammar.forced_tokens():
        assert grammar.accept(fresh.encode(" hm")[:1])
    assert fresh.tokenizer.decode(grammar.draft(8)) == "</think>"


def test_a_batch_gets_a_draft_for_each_grammar(auto):
    grammars = [auto.grammar(KINDS[0]), None, auto.grammar(KINDS[3])]
    drafts = auto.manager.drafts(grammars, 3)
    assert drafts == [grammars[0].draft(3), [], grammars[2].draft(3)] and all(drafts[::2])
    assert len(auto.manager.grammar_bitmask(grammars, drafts)) == 3 * 4
    with pytest.raises(UsageError, match=r"grammars\[1\]"):
        auto.manager.drafts([None, "{}"], 3)
    for limit in (-1, 1.5, None):
        with pytest.raises(UsageError, match="limit"):
            grammars[0].draft(limit)
    assert grammars[0].draft(10**30)


def test_any_prompt_is_harmless(auto):
    prompt = [-5, 2**70, 49_151, *auto.encode("\ufffd 'é" * 3000)]
    assert auto.grammar(KINDS[0], prompt_token_ids=prompt).draft(8)
    assert auto.grammar(KINDS[0], prompt_token_ids=None).draft(8)


def test_threads_may_share_a_grammar(auto):
    grammar = auto.grammar(KINDS[0], prompt_token_ids=auto.encode(QUESTION))
    with ThreadPoolExecutor(4) as pool:
        drafts = list(pool.map(grammar.draft, [8] * 2000))
    assert all(grammar.validate(draft) == len(draft) for draft in drafts)


def test_a_fork_outlives_a_grammar_that_was_drafting_on_another_thread(auto):
    def write(grammar):
        for _ in range(300):
            grammar.accept(auto.encode("a"))
            grammar.draft(8)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        for _ in range(20):
            grammar, forks = auto.grammar(Constraint.json_schema({"type": "string"})), []
            assert grammar.accept(auto.encode('"'))
            with ThreadPoolExecutor(1) as pool:
                writing = pool.submit(write, grammar)
                while not (forks and writing.done()):
                    forks.append(grammar.fork())
            del grammar
            while forks:
                fork = forks.pop()
                assert fork.validate(draft := fork.draft(8)) == len(draft)
    finally:
        sys.setswitchinterval(interval)
