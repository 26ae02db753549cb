import pytest

from structured_output import Constraint

SURVEY = {
    "type": "object",
    "properties": {
        "is_the_sky_blue_at_noon": {"type": "boolean"},
        "favourite_colour_of_the_respondent": {"enum": ["ultramarine blue", "vermilion red"]},
    },
    "required": ["is_the_sky_blue_at_noon", "favourite_colour_of_the_respondent"],
    "additionalProperties": False,
}


def test_forced_tokens_are_the_tokenizers_own_and_change_nothing(driver):
    grammar = driver.grammar(Constraint.json_schema(SURVEY, compact=True))
    forced = grammar.forced_tokens()
    assert driver.tokenizer.decode(forced).startswith('{"is_the_sky_blue_at_noon')
    assert forced == driver.encode('{"is_the_sky_blue_at_noon":true')[: len(forced)]
    assert grammar.forced_tokens() == forced and grammar.accept(forced)


def test_a_token_that_could_reach_past_the_forced_text_is_left_to_the_model(driver):
    grammar = driver.grammar(Constraint.regex("Hello wor(ld|k)"))
    assert driver.tokenizer.decode(grammar.forced_tokens()) == "Hello"
    assert driver.grammar(Constraint.regex("(ab)?")).forced_tokens() == []


@pytest.mark.parametrize("vocabulary", ["tokenizer", "sentencepiece"])
def test_a_wholly_forced_output_ends_with_the_stop_token(drivers, request, vocabulary):
    on = drivers(request.getfixturevalue(vocabulary), "auto")
    grammar = on.grammar(Constraint.choice(["the café 好"]))
    assert grammar.forced_tokens() == [*on.encode("the café 好"), on.stop]
    assert grammar.accept(grammar.forced_tokens()) and grammar.forced_tokens() == []
