"""Random programs and token streams. `scripts/fuzz` runs this under the sanitizers."""

import contextlib
import itertools
import json
import random
import sys
import time

import jsonschema
import numpy as np
from support import AWKWARD, Driver, allowed_in, byte_tokenizer

from structured_output import Constraint, ConstraintError, ManagerConfig, StructuredOutputManager
from structured_output.matcher import native

KEYS = ["a", "b", "ab", "", "é"]
ATOMS = ["a", "b", "[ab]", "[^a]", ".", "é", r"\d", '"', r"\\", r"\n"]
VALUES = [0, 1, 10, 1.5, "a", "ab", "", None, True, [], [1, 1], {}, {"a": 1}]
REFUSALS = (ValueError, IndexError, TypeError, native.LimitError)


def random_regex(rng, depth=3):
    if depth == 0 or rng.random() < 0.25:
        return rng.choice(ATOMS)
    shape = rng.choice(["{}{}", "(?:{}|{})", "(?:{})*{}", "(?:{})?{}", "(?:{}){{1,3}}{}"])
    return shape.format(random_regex(rng, depth - 1), random_regex(rng, depth - 1))


def random_schema(rng, depth=3):
    def inner():
        return random_schema(rng, depth - 1) if depth else rng.random() < 0.8

    makers = {
        ("type",): lambda: rng.choice(["object", "array", "string", "integer", "number", "null"]),
        ("enum",): lambda: rng.sample(VALUES, 3),
        ("pattern",): lambda: random_regex(rng, 2).replace(r"\d", "[0-9]").replace(".", "[a-c]"),
        ("minLength", "minItems", "minProperties", "minimum"): lambda: rng.randrange(3),
        ("maxLength", "maxItems", "maxProperties", "maximum"): lambda: rng.randrange(4),
        ("uniqueItems",): lambda: True,
        ("required",): lambda: rng.sample(KEYS, rng.randrange(3)),
        ("properties",): lambda: {key: inner() for key in rng.sample(KEYS, 2)},
        ("items", "contains", "additionalProperties", "propertyNames", "not"): inner,
        ("anyOf", "oneOf", "allOf", "prefixItems"): lambda: [inner(), inner()],
    }
    chosen = rng.sample(list(makers), rng.randint(1, 4))
    return {rng.choice(names): makers[names]() for names in chosen}


def stream_tokens(on, rng):
    """Whatever is accepted, refused, forked or rolled back, the masks stay true."""
    schema, budget = random_schema(rng), rng.choice([None, 8, 20, 40])
    constraint = Constraint.json_schema(schema, any_order=rng.random() < 0.5)
    if rng.random() < 0.2:
        schema, constraint = None, Constraint.regex(random_regex(rng, 4))
    try:
        grammar = on.grammar(constraint, max_tokens=budget)
    except ConstraintError:
        return
    ids = []
    for _ in range(80):
        if grammar.is_finished:
            break
        allowed = allowed_in(on.row(grammar)).tolist()
        assert allowed and not grammar.error, (constraint, budget, on.tokenizer.decode(ids))
        any_token = rng.randrange(len(on.pieces))
        assert grammar.validate([any_token]) == (any_token in allowed), (constraint, budget, ids)
        closers = [t for t in allowed if t == on.stop or set(on.pieces[t]) & set(b'"]},')]
        ids.append(rng.choice(closers if closers and rng.random() < 0.5 else allowed))
        assert grammar.accept(ids[-1:]), (constraint, budget, ids)
        if rng.random() < 0.1:
            grammar, count = grammar.fork(), rng.randint(1, len(ids))
            grammar.rollback(count)
            del ids[-count:]
    assert budget is None or len(ids) <= budget
    if grammar.is_finished and schema is not None:
        jsonschema.validate(json.loads(on.tokenizer.decode(ids[:-1])), schema)


class Holder:
    def __init__(self, request):
        self.request = request


def build_blindly(rng):
    """Any calls on the binding are refused, or make a program that can be run."""

    def number(end=3):
        return rng.randrange(end) if rng.random() < 0.99 else rng.choice([-1, 99, 2**31, 2**32 - 1])

    def numbers(end=3):
        return [number(end) for _ in range(rng.randrange(3))]

    def maybe():
        return rng.choice([None, number()])

    def flag():
        return rng.random() < 0.3

    def try_some(calls, count):
        for _ in range(count):
            with contextlib.suppress(*REFUSALS):
                rng.choice(calls)()

    def automaton(documents=()):
        builder = native.AutomatonBuilder(flag(), native.Alphabet([97, 99] if flag() else []))
        made = [builder.text(text) for text in ("a", "1")]
        calls = [
            lambda: builder.set(sorted(rng.sample([0, 34, 48, 57, 98, 233, 0xD800, 0x110000], 4))),
            lambda: rng.choice([builder.seq, builder.alt, builder.both])(numbers(len(made))),
            lambda: builder.negate(number(len(made))),
            lambda: builder.repeat(number(len(made)), number(), maybe()),
            lambda: builder.call(number(1), rng.choice(documents)),
        ]
        has_rules = documents and flag()
        calls += [lambda: builder.rule(number(), number(), number())] * (3 if has_rules else 0)
        try_some([lambda: made.append(rng.choice(calls)())], 8)
        if has_rules:
            return builder.finish_grammar(made[:-4:-1], [None, None, maybe()])
        return builder.finish(made[-1])

    def mark(text):
        builder = native.AutomatonBuilder(False, native.Alphabet([]))
        return builder.finish(builder.text(text)) if rng.random() < 0.9 else automaton()

    def document():
        builder, forms = native.DocumentBuilder(3, number()), [None] * 4
        if flag():
            # A string, a scalar, an array and an object, with a mark of any kind here and there.
            usual = [
                ["'", "'", "", "", ""],
                [""] * 5,
                ["(", ")", "", ";", ""],
                ["<", ">", "", ";", "="],
            ]
            forms = [builder.form(list(map(mark, marks)), flag() and flag()) for marks in usual]

        def form(index):
            return forms[index] if rng.random() < 0.95 else maybe()

        builder.words(vocabulary, form(0), ["1", "true"])
        builder.words(vocabulary, form(0), rng.sample(KEYS, 2))
        steps = native.Multiples(
            number(9), numbers(9), number(), ("0", "99"), ("1", ""), rng.choice([None, number()])
        )
        if flag():
            builder.pattern(form(0), automaton(), maybe(), flag())
        else:
            builder.scalar(form(1), automaton(), steps if flag() else None)

        def shared():
            return number(), number(), maybe(), numbers() if flag() else [], flag()

        def array():
            states = [(not flag(), [(number(), number(2)) for _ in numbers()]) for _ in range(2)]
            builder.array(form(2), *shared(), states, flag(), flag())

        def record():
            members = [(key, maybe(), flag(), maybe()) for key in rng.sample(KEYS * 2, 2)]
            extras = [(number(), number(), maybe()) for _ in numbers()]
            builder.object(form(3), *shared(), members, extras, number(), flag())

        try_some([lambda: builder.lexemes(number(), numbers(), numbers()), array, record], 7)
        builder.seal()
        try_some([lambda: builder.prove(vocabulary, number(), []), builder.seal], 2)
        builder.seal()
        return builder.finish(vocabulary)

    pieces = [bytes([byte]) for byte in range(256)] + [text.encode() for text in AWKWARD] + [b""]
    vocabulary, cache = native.Vocabulary(pieces, len(pieces)), native.MaskCache(1 << 14)
    context = native.Context(vocabulary, cache, [len(pieces) - 1])
    with contextlib.suppress(*REFUSALS):
        documents = [document()]
        program = native.Program(automaton(documents) if flag() else None, documents, [], flag())
        budget = rng.choice([None, 5, 30])
        _, shortest = context.shortest_output(program, None, flag())
        request = native.Request(context, program, budget, shortest, None, None, 0, 0, 0, None)
        bitmask = np.zeros((1, -(-len(pieces) // 32)), np.int32)
        for _ in range(30):
            native.Batch([Holder(request)], Holder, "request", cache, []).write(bitmask)
            request.accept([rng.choice(allowed_in(bitmask[0]).tolist())])
            try_some([request.forced_text, lambda: request.validate(numbers(len(pieces)))], 1)


def run_round(on, seed):
    stream_tokens(on, random.Random(seed))
    for part in range(4):
        build_blindly(random.Random(f"{seed} {part}"))


def main(seconds=120, first_seed=0):
    config = ManagerConfig(byte_tokenizer(AWKWARD), synchronous=True)
    on, deadline = Driver(StructuredOutputManager(config)), time.monotonic() + seconds
    for seed in itertools.count(first_seed):
        print(f"seed {seed}", end="\r", flush=True)
        run_round(on, seed)
        if time.monotonic() > deadline:
            return print(f"seeds {first_seed} to {seed} passed")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
